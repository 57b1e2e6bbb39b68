"""Physical models of three public benchmarks: `python -m studies.grey_box [name ...]`.

FREERUN_DATA names the folder of records. Every choice is made on an estimation record, and a test
record is read only to score a finished model.
"""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

import freerun as fr
from studies.black_box import held_out_error

TANKS = """
pump = kp*max(u - u0, 0)
drain = k1*sqrt(max(upper, 0))
upper' = pump - drain
lower' = k2*drain + spill*(upper >= 10)*(pump - drain) - k3*sqrt(max(lower, 0))
upper <= 10
lower <= top
"""
BOWED = "y = min(lower + bias + bow*(lower - 5)^2, 10)"
STEPPED = "y = min(lower + bias + bow*(lower - 5)^2 + rise*tanh((lower - at)/width), 10)"
PLAY = """
wet' = (max(lower - wet - play, 0) + min(lower - wet + play, 0))/2
y = min(wet + bias + bow*(wet - 5)^2 + rise*tanh((wet - at)/width), 10)
"""
# Each sensor, with a start for what it adds to the one before. The first needs none.
SENSORS = {
    "bowed": (BOWED, {}),
    "with a step": (STEPPED, {"rise": 0.2, "at": 5.3, "width": 0.5}),
    "with play": (PLAY, {"play": 0.05}),
}
FRICTION = "position' = v; v' = (35.15065188*voltage - Fv*v - Fc*sign(v) - offset)/M"
ASYMMETRIC = FRICTION.replace("- offset", "- Fa*abs(v) - offset")
DUFFING = "y' = v; v' = (u - c*v - k*y - k2*y^2 - k3*y^3 - offset)/m"

WARMUP, EMPS_WARMUP = 50, 20  # the start-ups that the benchmarks allow
SEARCHED = 2000  # samples of Silverbox that are searched with no start
FINER = 8  # a ramp between samples this much closer is within 0.1% of the band-limited input
NO_EXTRAPOLATION = 32000  # the part of the arrow that stays within the estimation record's range


def refit(
    data: fr.Data, text: str, start: dict[str, float], initial: str | dict[str, float] = "auto"
) -> fr.Fit:
    return fr.fit_equation(data, text, method="single", start=start, initial=initial)


def opening(data: fr.Data) -> dict[str, float]:
    """Position and speed from the first three samples. If fitted, they would absorb the drift."""
    first = data.y[:3, 0]
    return {"position": first[0], "v": np.gradient(first, data.dt, edge_order=2)[0]}


def run_error(fit: fr.Fit, data: fr.Data) -> float:
    """The RMSE of a free run from the record's own opening, after the start-up."""
    errors = fit.simulate(data, initial=opening(data)).ravel() - data.y.ravel()
    return float(np.sqrt(np.mean(errors[EMPS_WARMUP:] ** 2)))


def band_limited(data: fr.Data) -> fr.Data:
    """The input interpolated onto a finer grid, where the output is missing between samples."""
    u = resample_poly(data.u[:, 0], FINER, 1, window=("kaiser", 8.0))
    y = np.full(len(u), np.nan)
    y[::FINER] = data.y[:, 0]
    return fr.Data(y, u, dt=data.dt / FINER, hold="foh")


def tanks(folder: Path) -> None:
    def read(name: str) -> fr.Data:
        return fr.read(folder / f"cascaded_tanks/{name}.csv", inputs="u", outputs="y", hold="zoh")

    data, fits = read("estimation"), {}
    fit = fr.fit_equation(data, TANKS + BOWED, plain=True)
    for name, (sensor, added) in SENSORS.items():
        fit = fits[name] = refit(data, TANKS + sensor, fit.params | added) if added else fit
    print(fit.summary())
    for name, fit in fits.items():
        again = partial(refit, text=fit.model.text, start=fit.params)
        held = np.sqrt(held_out_error(data, again))
        score = fit.validate(read("test"), warmup=WARMUP).rmse
        print(f"tanks, {name}: RMSE {fit.rmse:.3f} V, held out {held:.3f}, on the test {score:.3f}")


def emps(folder: Path) -> None:
    def read(name: str) -> fr.Data:
        path = folder / f"emps/{name}.csv"
        return fr.read(path, inputs="voltage", outputs="position", hold="zoh")

    data = read("estimation")
    plain = fr.fit_equation(data, FRICTION, initial=opening(data), plain=True)
    fit = refit(data, ASYMMETRIC, plain.params | {"Fa": 0.0}, opening(data))
    print(fit.summary())
    test = read("test")
    for name, each in {"symmetric": plain, "asymmetric": fit}.items():
        own, held, score = 1e3 * np.array(
            [each.rmse, second_half_error(data, each), run_error(each, test)]
        )
        print(f"EMPS, {name}: RMSE {own:.2f} mm, held out {held:.2f}, on the test {score:.2f}")
        print({key: round(value, 2) for key, value in each.params.items()})


def second_half_error(data: fr.Data, fit: fr.Fit) -> float:
    """The RMSE on the second half of a record, after a refit on the first."""
    first, second = data[: len(data) // 2], data[len(data) // 2 :]
    return run_error(refit(first, fit.model.text, fit.params, opening(first)), second)


def silverbox(folder: Path) -> None:
    def read(name: str) -> fr.Data:
        return fr.read(folder / f"silverbox/{name}.csv", inputs="u", outputs="y")

    data = read("estimation")
    rough = fr.fit_equation(data[:SEARCHED], DUFFING, plain=True)
    fit = refit(band_limited(data), DUFFING, rough.params)
    print(fit.summary())
    arrow = read("test_arrow")
    tests = {"multisine": read("test_multisine"), "arrow": arrow}
    for name, test in (tests | {"no extrapolation": arrow[:NO_EXTRAPOLATION]}).items():
        score = fit.validate(band_limited(test), warmup=WARMUP * FINER).rmse
        print(f"Silverbox, {name}: RMSE on the test {1e3 * score:.3f} mV")


STUDIES = {"tanks": tanks, "emps": emps, "silverbox": silverbox}

if __name__ == "__main__":
    names = sys.argv[1:] or list(STUDIES)
    if "FREERUN_DATA" not in os.environ or not set(names) <= set(STUDIES):
        sys.exit(f"set FREERUN_DATA to the folder of records, and name any of {', '.join(STUDIES)}")
    for each in names:
        STUDIES[each](Path(os.environ["FREERUN_DATA"]))
