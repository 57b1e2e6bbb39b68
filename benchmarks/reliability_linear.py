"""How often `fit_tf` reaches the true system's cost on random systems.

python -m benchmarks.reliability_linear [runs] [first seed] [study ...]
"""

import sys
import time
import warnings

import numpy as np

import freerun as fr
from benchmarks.systems import COMPLICATIONS, random_trial

# A fit counts when its sum of squares is within this share of the true system's, or below it.
MARGIN = 1e-3
STUDIES = {"plain": (), **{name: (name,) for name in COMPLICATIONS}, "all": COMPLICATIONS}
STUDIES |= {"long": ("long",), "long-inputs": ("long", "inputs", "offset")}


def excess(trial, **options):
    """The fit's cost over the true one, less 1."""
    fit = fr.fit_tf(trial.records, **trial.structure, **options)
    return np.nansum(fit.residuals**2) / trial.cost - 1


def study(label, seeds, complications, **options):
    excesses, seconds = [], []
    for seed in seeds:
        trial = random_trial(seed, complications)
        began = time.perf_counter()
        excesses.append(excess(trial, **options))
        seconds.append(time.perf_counter() - began)
    missed = {s: float(f"{e:.2g}") for s, e in zip(seeds, excesses, strict=True) if not e <= MARGIN}
    print(
        f"{label:16}{100 - 100 * len(missed) / len(seeds):6.1f}%"
        f"  median {1e3 * np.median(seconds):5.0f} ms"
        f"  missed: {dict(list(missed.items())[:12])}",
        flush=True,
    )


def main(runs="1000", first="0", *names):
    warnings.simplefilter("ignore", fr.FitWarning)
    seeds = range(int(first), int(first) + int(runs))
    for name in names or ("srivc", *STUDIES):
        if name == "srivc":
            study("textbook SRIVC", seeds, (), method="srivc", initial="zero", offset=False)
        else:
            study(name, seeds, STUDIES[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
