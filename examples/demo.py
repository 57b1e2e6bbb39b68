"""Fit a transfer function and a chaotic map to generated data, with no starting guess."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import freerun as fr

LOGISTIC_MAP = "y[n] = r*y[n-1]*(1 - y[n-1])"


def resonant_plant(rng: np.random.Generator) -> fr.Data:
    """A valve that switches at random drives (2 s + 4) / (s^2 + 0.8 s + 4)."""
    valve = np.repeat(rng.choice([-1.0, 1.0], 60), 25)
    pressure = fr.TransferFunction([2, 4], [1, 0.8, 4]).simulate(valve, dt=0.05, hold="zoh")
    pressure = pressure + rng.normal(0, 0.3, pressure.shape)
    return fr.Data(pressure, valve, dt=0.05, inputs="valve", outputs="pressure", time_unit="s")


def chaotic_population(rng: np.random.Generator) -> fr.Data:
    """The logistic map at r = 3.78, measured with noise."""
    y = [0.3]
    for _ in range(149):
        y.append(3.78 * y[-1] * (1 - y[-1]))
    return fr.Data(y + rng.normal(0, 0.02, len(y)))


def main(picture: Path) -> None:
    warnings.simplefilter("ignore", fr.FitWarning)  # the summaries list them
    rng = np.random.default_rng(1)
    print("The first run compiles the kernels, which takes a while; later runs reuse them.")

    print("\n== A transfer function. True values: a1 = 0.8, a2 = 4, b0 = 2, b1 = 4\n", flush=True)
    plant = resonant_plant(rng)
    linear = fr.fit_tf(plant[:900], poles=2, zeros=1)
    validation = linear.validate(plant[900:])
    print(linear.summary(), validation.summary(), sep="\n\n")

    print("\n== A chaotic difference equation. True value: r = 3.78\n", flush=True)
    population = chaotic_population(rng)
    chaotic = fr.fit_equation(population, LOGISTIC_MAP)
    print(chaotic.summary())

    started = time.perf_counter()
    fr.fit_tf(plant[:900], poles=2, zeros=1)
    fr.fit_equation(population, LOGISTIC_MAP)
    print(
        f"\nOnce compiled, both fits together take {1e3 * (time.perf_counter() - started):.0f} ms."
    )

    figure = Figure((9, 6), layout="constrained")
    upper, lower = figure.subplots(2)
    validation.plot(upper)
    chaotic.plot(lower)
    figure.savefig(picture, dpi=120)
    print(f"The plots are in {picture.resolve()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png"))
