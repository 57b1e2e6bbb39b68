"""How often `fit_narx` picks exactly the true terms, with white noise on the output.

    python benchmarks/reliability_narx.py [RUNS [FIRST_SEED [WORD]]]

WORD keeps the cases whose name has it.
"""

import re
import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np

import freerun as fr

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


def structure(text):
    """Each equation's terms, without their coefficients."""
    lines = [line.split(" = ") for line in text.strip().splitlines()]
    return {
        (left, *sorted(term.split("*")[1:]))
        for left, right in lines
        for term in re.split(" [-+] ", right)
    }


def record(case, seed):
    """Inputs on which the true system diverges are drawn again."""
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
    y = y + y.std(axis=0) * 10 ** (-case.decibels / 20) * rng.standard_normal(y.shape)
    y[rng.random(y.shape) < case.missing] = np.nan
    return fr.Data(y, u)


def main(runs="100", first_seed="1000", word=""):
    warnings.simplefilter("ignore", fr.FitWarning)
    print(f"{'system':<20} {'lags':>4} {'degree':>6} {'exact':>9} {'median':>9}")
    for case in (case for case in CASES if word in case.name):
        exact, times = 0, []
        for seed in range(int(first_seed), int(first_seed) + int(runs)):
            data, began = record(case, seed), time.perf_counter()
            fit = fr.fit_narx(data, case.lags, case.degree)
            times.append(time.perf_counter() - began)
            exact += structure(fit.model.text) == structure(case.text)
        rate, median = f"{exact}/{runs}", f"{1e3 * np.median(times):.0f} ms"
        print(f"{case.name:<20} {case.lags:>4} {case.degree:>6} {rate:>9} {median:>9}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
