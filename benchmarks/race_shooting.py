"""Single shooting on Ribeiro and Aguirre's first example: freerun against SciPy.

freerun's side is the whole default call, with its search and standard errors. It is timed with its
formula compiled afresh, and with that done already. SciPy's side is one `least_squares` run from
the one-step estimate, with exact sensitivities that were written by hand, and has no set-up.

    python -m benchmarks shooting
"""

from functools import partial

import numpy as np
from scipy.linalg.lapack import dtbtrs
from scipy.optimize import least_squares

import freerun as fr
from benchmarks.timing import best_times, compiled_afresh

FORMULA = "y[n] = a*y[n-1] + b*u[n-2] + c*u[n-1]^2 + d*y[n-2]^2 + e"
TRUTH = (0.5, 0.8, 1.0, -0.05, 0.5)
REPEATS = {600: 50, 60_000: 7}


def free_run(unknowns, u):
    """The recursion is nonlinear, so it is a Python loop, with all else vectorised."""
    a, b, c, d, e, older, newer = map(float, unknowns)
    y = [older, newer]
    for forcing in (b * u[:-2] + c * u[1:-1] ** 2 + e).tolist():
        older, newer = newer, a * newer + d * older * older + forcing
        y.append(newer)
    return np.array(y)


def regressors(y, u):
    return np.column_stack([y[1:-1], u[:-2], u[1:-1] ** 2, y[:-2] ** 2, np.ones(len(y) - 2)])


def fit_with_scipy(y, u):
    latest = {}

    def residuals(unknowns):
        latest["run"] = free_run(unknowns, u)
        return latest["run"] - y

    def jacobian(unknowns):
        """The sensitivities solve a unit lower-triangular system with two subdiagonals."""
        run = latest["run"]
        band = np.zeros((3, len(y)), order="F")
        band[1, 1:] = -unknowns[0]
        band[2] = -2 * unknowns[3] * run
        sources = np.zeros((len(y), 7), order="F")
        sources[2:, :5] = regressors(run, u)
        sources[0, 5] = sources[1, 6] = 1
        return dtbtrs(band, sources, uplo="L", diag="U", overwrite_b=True)[0]

    one_step = np.linalg.lstsq(regressors(y, u), y[2:], rcond=None)[0]
    return least_squares(residuals, [*one_step, *y[:2]], jacobian).x[:5]


def fit_with_freerun(y, u):
    return np.array(list(fr.fit_equation(fr.Data(y, u), FORMULA).params.values()))


def main():
    print(f"{'samples':>8} {'formula':>9} {'freerun':>11} {'SciPy':>11} {'ratio':>7}")
    for samples, repeats in REPEATS.items():
        rng = np.random.default_rng(0)
        u = np.repeat(rng.standard_normal(samples // 5), 5)
        y = free_run([*TRUTH, 0, 0], u)
        y += y.std() * 10**-0.5 * rng.standard_normal(samples)
        sides = [partial(fit, y, u) for fit in (fit_with_freerun, fit_with_scipy)]
        ours, theirs = (side() for side in sides)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
        np.testing.assert_allclose(ours, TRUTH, atol=4 / np.sqrt(samples))
        fresh, ready, peer = 1e3 * best_times([compiled_afresh(sides[0]), *sides], repeats)
        for label, own in {"new": fresh, "compiled": ready}.items():
            print(f"{samples:>8} {label:>9} {own:>8.2f} ms {peer:>8.2f} ms {peer / own:>6.1f}x")


if __name__ == "__main__":
    main()
