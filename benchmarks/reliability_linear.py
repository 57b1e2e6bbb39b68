"""How often `fit_tf` reaches the best minimum known, to one noise variance, on random systems.

python -m benchmarks.reliability_linear [runs] [first seed] [study ...]
"""

import sys
import time
import warnings
from functools import partial

import numpy as np

import freerun as fr
from benchmarks.best_known import shortfall
from benchmarks.systems import COMPLICATIONS, random_trial

# A free run is as good as the true system's when its sum of squares is at most this share above.
MARGIN = 1e-3
STUDIES = {"plain": (), **{name: (name,) for name in COMPLICATIONS}, "all": COMPLICATIONS}
STUDIES |= {"long": ("long",), "long-inputs": ("long", "inputs", "offset")}


def excess(trial, fit):
    """The free run's cost over the true system's, less 1."""
    return np.nansum(fit.residuals**2) / trial.cost - 1


def study(label, seeds, complications, **options):
    shortfalls, true_cost, seconds = [], [], []
    for seed in seeds:
        trial = random_trial(seed, complications)
        fit_tf = partial(fr.fit_tf, trial.records, **trial.structure)
        began = time.perf_counter()
        fit = fit_tf(**options)
        seconds.append(time.perf_counter() - began)
        shortfalls.append(shortfall(fit, partial(fit_tf, method="oe"), trial.truth))
        true_cost.append(excess(trial, fit) <= MARGIN)
    missed = {s: float(f"{e:.2g}") for s, e in zip(seeds, shortfalls, strict=True) if not e <= 1}
    print(
        f"{label:16} best known {1 - len(missed) / len(seeds):6.1%}"
        f"  true cost {np.mean(true_cost):6.1%}  median {1e3 * np.median(seconds):5.0f} ms"
        f"  missed: {dict(list(missed.items())[:12])}",
        flush=True,
    )


def main(runs="1000", first="20000", *names):
    warnings.simplefilter("ignore", fr.FitWarning)
    seeds = range(int(first), int(first) + int(runs))
    for name in names or ("srivc", *STUDIES):
        if name == "srivc":
            study("textbook SRIVC", seeds, (), method="srivc", initial="zero", offset=False)
        else:
            study(name, seeds, STUDIES[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
