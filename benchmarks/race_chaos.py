"""Multiple shooting on a noisy logistic map: freerun against CasADi with IPOPT.

freerun's side is the whole default call, with its search, repair and standard errors; its formula
is compiled before the clock starts. CasADi's side builds and solves one problem, in which every
sample is an unknown, from the measurements and the one-step estimate. Each record has its own seed.

    python -m benchmarks chaos
"""

import warnings
from functools import partial

import casadi
import numpy as np

import freerun as fr
from benchmarks.reliability_chaos import LOGISTIC
from benchmarks.timing import best_times

SAMPLES, NOISES, RECORDS, REPEATS, CALLS = (300, 1500), (0.05, 0.2), 5, 3, 3
QUIET = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes", "ipopt.max_iter": 300}


def fit_with_casadi(y):
    """The rate and the cost. Whole vectors in an MX graph build faster than SX does."""
    rate, x = casadi.MX.sym("r"), casadi.MX.sym("x", len(y))
    problem = {
        "x": casadi.vertcat(rate, x),
        "f": casadi.sumsqr(x - y),
        "g": x[1:] - rate * x[:-1] * (1 - x[:-1]),
    }
    regressor = y[:-1] * (1 - y[:-1])
    solver = casadi.nlpsol("fit", "ipopt", problem, QUIET)
    found = solver(x0=np.r_[regressor @ y[1:] / (regressor @ regressor), y], lbg=0, ubg=0)
    return float(found["x"][0]), float(found["f"]) if solver.stats()["success"] else np.inf


def fit_with_freerun(y):
    with warnings.catch_warnings(action="ignore", category=fr.FitWarning):
        fit = fr.fit_equation(fr.Data(y), LOGISTIC.text)
    return fit.params["r"], np.sum(fit.residuals**2) if fit.details["gap"] < 1e-8 else np.inf


def race(samples, share, seed):
    """Each side's seconds, and whether it came as close to the data as the true trajectory."""
    rng = np.random.default_rng(seed)
    clean = LOGISTIC.trajectory(rng, samples).ravel()
    noise = share * clean.std() * rng.standard_normal(samples)
    sides = [partial(fit, clean + noise) for fit in (fit_with_freerun, fit_with_casadi)]
    rates, costs = np.transpose([side() for side in sides])
    found = costs <= noise @ noise
    np.testing.assert_allclose(rates[found], LOGISTIC.truth["r"], atol=share / 2)
    return best_times(sides, REPEATS, CALLS), found


def main():
    print(f"{'samples':>8} {'noise':>6} {'freerun':>11} {'CasADi':>11} {'ratio':>7}  found")
    for share in NOISES:
        for samples in SAMPLES:
            times, found = zip(*(race(samples, share, k) for k in range(RECORDS)), strict=True)
            fast, slow = 1e3 * np.median(times, axis=0)
            ours, theirs = np.sum(found, axis=0)
            print(
                f"{samples:>8} {share:>6.0%} {fast:>8.2f} ms {slow:>8.2f} ms {slow / fast:>6.1f}x"
                f"  {ours} and {theirs} of {RECORDS}",
                flush=True,
            )


if __name__ == "__main__":
    main()
