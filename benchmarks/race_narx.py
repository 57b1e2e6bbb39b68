"""Choosing polynomial terms, and running the model: freerun against SysIdentPy.

The record is Ribeiro and Aguirre's first example, 10,000 samples at 20 dB. SysIdentPy runs FROLS
with least squares, and chooses its own number of terms by AIC. Both free runs must follow the
noise-free output; freerun must also find exactly the five true terms.

    python -m benchmarks narx
"""

from functools import partial

import numpy as np
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares

import freerun as fr
from benchmarks.race_shooting import TRUTH, free_run
from benchmarks.timing import best_times

SAMPLES = 10_000
LAGS_AND_DEGREES = ((2, 2), (5, 3))
REPEATS = 3


def with_freerun(y, u, lags, degree):
    return fr.fit_narx(fr.Data(y, u), lags, degree)


def with_sysidentpy(y, u, lags, degree):
    basis, estimator = Polynomial(degree=degree), LeastSquares()
    model = FROLS(ylag=lags, xlag=lags, basis_function=basis, estimator=estimator)
    return model.fit(X=u[:, None], y=y[:, None])


def report(job, sides, note=""):
    ours, theirs = 1e3 * best_times(sides, REPEATS)
    print(f"{job:24}{ours:9.2f} ms{theirs:9.1f} ms{theirs / ours:7.1f}x  {note}")


def main():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.standard_normal(SAMPLES // 5), 5)
    clean = free_run([*TRUTH, 0, 0], u)
    y = clean + 0.1 * clean.std() * rng.standard_normal(SAMPLES)
    print(f"{'':24}{'freerun':>12}{'SysIdentPy':>12}{'ratio':>8}")
    for lags, degree in LAGS_AND_DEGREES:
        fits = [partial(fit, y, u, lags, degree) for fit in (with_freerun, with_sysidentpy)]
        ours, theirs = (fit() for fit in fits)
        np.testing.assert_allclose(sorted(ours.params.values()), sorted(TRUTH), atol=0.02)
        runs = [
            partial(ours.simulate, u),
            partial(theirs.predict, X=u[:, None], y=clean[:lags, None]),
        ]
        for run in runs:
            assert np.std(run().ravel() - clean) < 0.1 * clean.std()
        terms = f"{len(ours.params)} terms against {len(theirs.theta)}"
        report(f"fit, {lags} lags, degree {degree}", fits, terms)
        report("  its free run", runs)


if __name__ == "__main__":
    main()
