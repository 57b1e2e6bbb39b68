"""How right default fits are on plant-like records.

python -m benchmarks.reliability_plants [runs] [first seed] [estimator or study ...]

A gain is wrong when it is off by over 10% and by four of its standard errors; `fit_ss` states
none, so there the first is enough. The other columns are
median errors: of the gain, of the time constants' sum and of the delay (both as shares of the
plant's mean delay), and of the free run on new input, as a share of that output's spread, with its
95th percentile. "Told" is the gain's error when the fit is told the noise and the settled start.
"""

import sys
import time
import warnings

import numpy as np

import freerun as fr
from benchmarks.plant_like import INPUTS, LOADS, NOISE_ORDERS, plant_trial

OFF, STANDARD_ERRORS = 0.1, 4.0
STUDIES = {f"{kind}-{load}": (kind, load, ()) for kind in INPUTS for load in LOADS} | {
    f"{kind}-{load}-{feature.replace(' ', '-')}": (kind, load, (feature,))
    for kind, feature in (
        ("step", "wrong order"),
        ("staircase", "wrong order"),
        ("staircase", "nonlinear"),
        ("binary", "feedback"),
        ("binary", "idle input"),
        ("step", "short"),
    )
    for load in ("white", "walk")
}
ESTIMATORS = {
    "fit_process": lambda trial, **told: fr.fit_process(trial.record, trial.order, **told),
    "identify": lambda trial: fr.identify(trial.record, progress=False).best,
    "fit_ss": lambda trial: fr.fit_ss(trial.record, continuous=True),
}


def gain_of(fit):
    """From the first input, with its error where the fit states one."""
    name = "gain" if len(fit.inputs) == 1 else f"gain[{fit.outputs[0]},{fit.inputs[0]}]"
    error = fit.derived[name].stderr if name in fit.derived else fit.stderr.get(name, 0.0)
    return np.ravel(fit.model.gain)[0], error


def errors(trial, fit):
    """Whether the gain is wrong, then the errors of the gain, the lags, the delay and the run."""
    plant, (gain, stderr) = trial.plant, gain_of(fit)
    miss = abs(gain - plant.gain)
    is_wrong = not (miss <= OFF * abs(plant.gain) or miss <= STANDARD_ERRORS * stderr)
    path = fit.model[0, 0] if isinstance(fit.model, fr.TransferFunction) else fit.model
    lags = np.sum(-1 / path.poles).real / trial.dt - plant.lags.sum()
    delay = getattr(path, "delay", 0.0) / trial.dt - plant.delay
    run = (fit.simulate(trial.fresh.u) - trial.fresh.y).std() / trial.fresh.y.std()
    return is_wrong, miss / abs(plant.gain), *np.abs([lags, delay]) / plant.residence, run


def told_error(trial, load):
    told = {"initial": "steady", "offset": True, "noise": NOISE_ORDERS[load]}
    told |= {"trend": True} if load == "drift" else {}
    return errors(trial, ESTIMATORS["fit_process"](trial, plain=True, **told))[1]


def study(name, estimator, seeds):
    rows, told, seconds = [], [], []
    for seed in seeds:
        trial = plant_trial(seed, *STUDIES[name])
        began = time.perf_counter()
        fit = ESTIMATORS[estimator](trial)
        seconds.append(time.perf_counter() - began)
        rows.append(errors(trial, fit))
        told.append(told_error(trial, STUDIES[name][1]))
    wrong, *columns = np.transpose(rows)
    figures = (*np.median([told, *columns], axis=1), np.quantile(columns[-1], 0.95))
    print(
        f"{name:28}{wrong.mean():6.1%}",
        *(f"{each:7.2%}" for each in figures),
        f"{1e3 * np.median(seconds):5.0f} ms ",
        [seed for seed, flag in zip(seeds, wrong, strict=True) if flag][:6],
        flush=True,
    )


def main(runs="250", first="20000", *words):
    warnings.simplefilter("ignore", fr.FitWarning)
    seeds = range(int(first), int(first) + int(runs))
    for estimator in [name for name in ESTIMATORS if name in words] or ["fit_process"]:
        columns = ("told", "gain", "lags", "delay", "run", "run 95%")
        print(f"{estimator:28} wrong", *(f"{name:>7}" for name in columns), "    time  seeds")
        for name in [name for name in STUDIES if name in words] or STUDIES:
            study(name, estimator, seeds)


if __name__ == "__main__":
    main(*sys.argv[1:])
