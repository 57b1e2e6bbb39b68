"""The experiments of Garnier and Young (2004), on the records in the folder FREERUN_DATA.

python -m studies.continuous_paper [river | winding | monte-carlo [runs]]
"""

import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import freerun as fr

PLAIN = {"plain": True, "initial": "zero", "offset": False}
WET_SEASON = slice(100, 281)
MINUTES = (5, 15, 30, 60, 120, 240, 360, 720, 1440)
NOISE = 0.2  # of the flow's standard deviation


def canning(folder):
    path = Path(folder) / "canning" / "canning.csv"
    return fr.read(path, inputs="effective_rainfall", outputs="flow", hold="zoh")


def direct(data):
    return fr.fit_tf(data, 2, 2, method="srivc", covariance="white", **PLAIN)


def indirect_routes(data):
    """Each discrete fit has two poles, and three coefficients from lag 0."""
    return {
        "SRIV": fr.fit_oe(data, 3, 2, 0, method="sriv", **PLAIN),
        "output error": fr.fit_oe(data, 3, 2, 0, method="pem", **PLAIN),
        "ARX": fr.fit_arx(data, 2, 3, 0, **PLAIN),
        "RIV, AR noise by AIC": fr.fit_bj(data, 3, 0, "auto", 2, 0, method="riv", **PLAIN),
        "MA(2) noise, as ARMAX": fr.fit_armax(data, 2, 3, 2, 0, **PLAIN),
        "AR(4) noise": fr.fit_bj(data, 3, 0, 4, 2, 0, method="pem", **PLAIN),
        "ARMA(2, 4) noise": fr.fit_bj(data, 3, 2, 4, 2, 0, method="pem", **PLAIN),
    }


def time_constants(fit):
    try:
        return ", ".join(f"{-1 / pole:.3g}" for pole in fit.model.to_continuous().poles)
    except fr.FitError:
        return f"none: z = {np.round(fit.model.poles, 2)}"


def river(folder):
    data = canning(folder)
    fit = direct(data[:365])
    print(fit.summary(), fit.modes().round(4), fit.validate(data[365:]).summary(), sep="\n\n")
    print("\nerrors for this noise:", fr.fit_tf(data[:365], 2, 2, **PLAIN).stderr, "\n")
    for name, route in indirect_routes(data[:365]).items():
        noise = route.details.get("noise", "")
        print(f"{name:24} RT2 {route.rt2:.3f}  days: {time_constants(route)}  {noise}")


def winding(folder):
    """Fitted on two thirds of the record, and run freely on the rest."""
    inputs = ["I1_setpoint", "S2_setpoint", "I3_setpoint"]
    data = fr.read(Path(folder) / "winding_captain/estimation.csv", inputs=inputs, outputs="S2")
    scores = {}
    for poles in (1, 2):
        for name, options in (
            ("shared", {"shared_poles": True}),
            ("SRIVC", {"method": "srivc"}),
            ("plain", {"plain": True}),
            ("default", {}),
        ):
            fit = fr.fit_tf(data[:2000], poles, **options)
            held_out = fit.validate(data[2000:]).rt2
            scores[poles, name] = (fit.rt2, held_out)
            print(f"{poles} pole(s), {name:8} RT2 {fit.rt2:.4f}, held out {held_out:.4f}")
    return scores


def one_run(model, rain, minutes, growing, seed):
    """Each arm's a1 (NaN where it has none), and the default's cost over the true system's."""
    warnings.simplefilter("ignore", fr.FitWarning)
    u, dt = np.repeat(rain, 1440 // minutes), minutes / 1440
    x = model.simulate(u, dt=dt)[:, 0]
    sizes = x / np.sqrt(np.mean(x**2)) if growing else 1.0
    e = NOISE * x.std() * sizes * np.random.default_rng([seed, minutes]).normal(size=len(x))
    data = fr.Data(x + e, u, dt=dt, hold="zoh")
    truth = dict(zip(("a1", "a2", "b0", "b1", "b2"), [*model.den[1:], *model.num], strict=True))
    default = fr.fit_tf(data, 2, 2, **PLAIN)
    arms = {
        "SRIVC": lambda: direct(data).model,
        "indirect RIV": lambda: fr.fit_oe(
            data, 3, 2, 0, method="sriv", **PLAIN
        ).model.to_continuous(),
        "indirect PEM": lambda: fr.fit_tf(data, 2, 2, method="indirect", **PLAIN).model,
        "default": lambda: default.model,
        "from the truth": lambda: fr.fit_tf(data, 2, 2, method="oe", start=truth, **PLAIN).model,
    }
    found = {}
    for name, arm in arms.items():
        try:
            found[name] = arm().den[1]
        except fr.FitError:
            found[name] = np.nan
    return found, (default.residuals**2).sum() / (e @ e)


def monte_carlo(folder, runs=500, intervals=MINUTES, mapper=map):
    """Failures by the paper's rule: a1 off by three standard deviations of the SRIVC estimates."""
    data, table = canning(folder), {}
    model, rain = direct(data[:365]).model, data.u[WET_SEASON, 0]
    for growing in (False, True):
        for minutes in intervals:
            results = list(
                mapper(partial(one_run, model, rain, minutes, growing), range(int(runs)))
            )
            errors = {n: np.array([r[n] for r, _ in results]) - model.den[1] for n in results[0][0]}
            limit = 3 * np.nanstd(errors["SRIVC"])
            row = {name: int((~(np.abs(each) <= limit)).sum()) for name, each in errors.items()}
            row["default above the true cost"] = sum(int(cost > 1) for _, cost in results)
            table[growing, minutes] = row
            print(
                "growing" if growing else "white  ",
                f"{minutes:4} min  sd {limit / 3:.4f}",
                row,
                flush=True,
            )
    return table


def main(study=None, runs=500):
    warnings.simplefilter("ignore", fr.FitWarning)
    folder = os.environ.get("FREERUN_DATA") or sys.exit("Set FREERUN_DATA to the records' folder.")
    for name, run in (("river", river), ("winding", winding)):
        if study in (None, name):
            run(folder)
    if study in (None, "monte-carlo"):
        with ProcessPoolExecutor() as pool:
            monte_carlo(folder, runs, mapper=partial(pool.map, chunksize=10))


if __name__ == "__main__":
    main(*sys.argv[1:])
