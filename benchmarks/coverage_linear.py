"""How often `fit_tf`'s 95% intervals cover the truth, and how widely its estimates spread.

python -m benchmarks.coverage_linear [runs]
"""

import sys
import warnings

import numpy as np

import freerun as fr
from benchmarks.systems import noise_for, random_steps, response

TRUTH = {"a1": 4.0, "a2": 3.0, "b0": 2.0, "gain": 2 / 3, "tau2": 1.0}
SAMPLES, DT, DECIBELS = 2000, 0.2, 10
AT_REST = {"initial": "zero", "offset": False}
STUDIES = {
    "white": ("white", {}),
    "white, noise model": ("white", {"noise": (1, 0)}),
    "white, growing with the output": ("growing", {}),
    "coloured": ("coloured", {}),
    "coloured, plain": ("coloured", {"plain": True}),
    "coloured, noise model": ("coloured", {"noise": (2, 1)}),
    "coloured, orders by AIC": ("coloured", {"noise": "auto"}),
    "coloured, SRIVC": ("coloured", {"method": "srivc", **AT_REST}),
    "coloured, RIVC": ("coloured", {"method": "rivc", "noise": (2, 1), **AT_REST}),
    "coloured, taken as white": ("coloured", {"plain": True, "covariance": "white"}),
}


def errors_and_bars(runs, noise, options):
    """Each estimate less the truth, and its standard error, by run."""
    u = np.sign(random_steps(np.random.default_rng(3), SAMPLES))
    x = response([2.0], [1, 4, 3], u, np.arange(SAMPLES) * DT)
    rows = []
    for seed in range(runs):
        e = noise_for(x, DECIBELS, np.random.default_rng(seed), noise == "coloured")
        if noise == "growing":
            e *= 0.1 + (x - x.min()) ** 2
        fit = fr.fit_tf(fr.Data(x + e, u, dt=DT), 2, 0, **options)
        found = {name: (value, fit.stderr[name]) for name, value in fit.params.items()}
        found |= {name: (each.value, each.stderr) for name, each in fit.derived.items()}
        rows.append([np.subtract(found.get(n, (np.nan,) * 2), (v, 0)) for n, v in TRUTH.items()])
    return np.moveaxis(rows, 2, 0)


def main(runs="1000"):
    warnings.simplefilter("ignore", fr.FitWarning)
    print(f"{'coverage, %':32}", *(f"{name:>6}" for name in TRUTH), "  spread of a1")
    for label, study in STUDIES.items():
        errors, bars = errors_and_bars(int(runs), *study)
        covered = 100 * (np.abs(errors) < 1.96 * bars).mean(axis=0)
        print(f"{label:32}", *(f"{each:6.1f}" for each in covered), f"{errors[:, 0].std():8.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
