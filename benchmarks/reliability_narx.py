"""How often `fit_narx` picks exactly the true terms, with white noise on the output.

It has found the model if its cost is also within one noise variance of a descent from the truth.

    python -m benchmarks.reliability_narx [RUNS [FIRST_SEED [WORD]]]

WORD keeps the cases whose name has it.
"""

import re
import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np

import freerun as fr
from benchmarks.best_known_equation import is_found

PAPER = "y[n] = 0.5*y[n-1] + 0.8*u[n-2] + 1*u[n-1]^2 - 0.05*y[n-2]^2 + 0.5"
BILINEAR = "y[n] = 1.2*y[n-1] - 0.5*y[n-2] + 0.5*u[n-1] + 0.15*y[n-1]*u[n-1]"
CUBIC = "y[n] = 0.5*y[n-1] + 0.8*u[n-1] - 0.3*y[n-2]*u[n-2]^2 + 0.4*u[n-3]^3"
DUFFING = "y[n] = 1.6*y[n-1] - 0.8*y[n-2] - 0.05*y[n-1]^3 + 0.4*u[n-1]"
TWO_BY_TWO = """
y1[n] = 0.6*y1[n-1] + 1*u1[n-1] + 0.2*y2[n-1]*u2[n-1]
y2[n] = 0.7*y2[n-2] + 0.5*u2[n] + 0.3*y1[n-1]*u1[n-2]
"""
LOGISTIC = "y[n] = 3.78*y[n-1] - 3.78*y[n-1]^2"
HENON = "y[n] = 1 - 1.4*y[n-1]^2 + 0.3*y[n-2]"


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    lags: int
    degree: int
    samples: int = 3000
    decibels: float = 20.0
    held: int = 1  # samples for which each input level lasts
    missing: float = 0.0
    is_gaussian: bool = False


CASES = (
    Case("paper", PAPER, 3, 2, held=5, is_gaussian=True),
    Case("paper", PAPER, 5, 3, held=5, is_gaussian=True),
    Case("paper, no noise", PAPER, 5, 3, decibels=np.inf, held=5, is_gaussian=True),
    Case("paper, 10 dB", PAPER, 3, 2, decibels=10, held=5, is_gaussian=True),
    Case("paper, 30% missing", PAPER, 3, 2, held=5, missing=0.3, is_gaussian=True),
    Case("bilinear", BILINEAR, 4, 3, held=2),
    Case("cubic", CUBIC, 4, 3),
    Case("Duffing", DUFFING, 4, 3, held=3),
    Case("two by two", TWO_BY_TWO, 2, 2),
    Case("logistic map", LOGISTIC, 3, 3, samples=1000, decibels=26),
    Case("Henon map", HENON, 3, 3, samples=1000, decibels=26),
)


def coefficients(text):
    """The coefficient of each equation's terms, as it is written."""
    lines = [line.split(" = ") for line in text.strip().replace(" - ", " + -").splitlines()]
    terms = [(left, *term.split("*")) for left, right in lines for term in right.split(" + ")]
    return {(left, *sorted(factors)): value for left, value, *factors in terms}


def record(case, seed):
    """The noisy record and its true outputs. Inputs that make it diverge are drawn again."""
    rng = np.random.default_rng(seed)
    inputs = sorted(set(re.findall(r"u\d?", case.text)))
    system = fr.Equation(case.text, {}, inputs=inputs)
    while True:
        shape = (case.samples // case.held, len(inputs))
        levels = rng.standard_normal(shape) if case.is_gaussian else rng.uniform(-1, 1, shape)
        u = np.repeat(levels, case.held, axis=0)
        initial = "zero" if inputs else rng.uniform(0.1, 0.4)
        y = system.simulate(u, initial=initial)
        if np.abs(y).max() < 100:
            break
    noisy = y + y.std(axis=0) * 10 ** (-case.decibels / 20) * rng.standard_normal(y.shape)
    noisy[rng.random(y.shape) < case.missing] = np.nan
    return fr.Data(noisy, u), y


def trial(case, seed):
    """Whether the terms are the true ones, whether the model is found, and the fit's seconds."""
    data, clean = record(case, seed)
    began = time.perf_counter()
    fit = fr.fit_narx(data, case.lags, case.degree)
    seconds = time.perf_counter() - began
    names, values = coefficients(fit.model.text), coefficients(case.text)
    if names.keys() != values.keys():
        return False, False, seconds
    truth = {names[term]: float(value) for term, value in values.items()}
    state = [clean[sample, data.outputs.index(name)] for name, sample in fit.model.dynamics.states]
    return True, is_found(fit, truth, state, chaos=None if data.inputs else clean), seconds


def main(runs="100", first_seed="20000", word=""):
    warnings.simplefilter("ignore", fr.FitWarning)
    print(f"{'system':<20} {'lags':>4} {'degree':>6} {'exact':>9} {'found':>9} {'median':>9}")
    for case in (case for case in CASES if word in case.name):
        trials = [trial(case, int(first_seed) + run) for run in range(int(runs))]
        exact, found, seconds = np.transpose(trials)
        rates = "".join(f"{each.sum():>6.0f}/{runs:<3}" for each in (exact, found))
        median = f"{1e3 * np.median(seconds):>7.0f} ms"
        print(f"{case.name:<20} {case.lags:>4} {case.degree:>6}{rates}{median}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
