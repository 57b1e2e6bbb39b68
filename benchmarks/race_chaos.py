"""Multiple shooting on a noisy logistic map: freerun against CasADi with IPOPT.

freerun's side is the whole default call, with its search, repair and standard errors. CasADi's side
solves one problem, in which every sample is an unknown, from the measurements and the one-step
estimate. Each record has its own seed.

Each case is timed with the set-up of both sides, in which freerun compiles the formula and CasADi
builds its solver, and with neither's.

    python -m benchmarks chaos
"""

import warnings
from functools import partial

import casadi
import numpy as np

import freerun as fr
from benchmarks.reliability_chaos import LOGISTIC
from benchmarks.timing import best_times, compiled_afresh

SAMPLES, NOISES, RECORDS, TURNS = (300, 1500), (0.05, 0.2), 5, 5
QUIET = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes", "ipopt.max_iter": 300}


def casadi_solver(y):
    """Its call gives the rate and the cost. Whole vectors in an MX graph build faster than SX."""
    rate, x = casadi.MX.sym("r"), casadi.MX.sym("x", len(y))
    problem = {
        "x": casadi.vertcat(rate, x),
        "f": casadi.sumsqr(x - y),
        "g": x[1:] - rate * x[:-1] * (1 - x[:-1]),
    }
    regressor = y[:-1] * (1 - y[:-1])
    solver = casadi.nlpsol("fit", "ipopt", problem, QUIET)

    def solve():
        found = solver(x0=np.r_[regressor @ y[1:] / (regressor @ regressor), y], lbg=0, ubg=0)
        return float(found["x"][0]), float(found["f"]) if solver.stats()["success"] else np.inf

    return solve


def fit_with_casadi(y):
    return casadi_solver(y)()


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
    ready, built = sides
    timed = [compiled_afresh(ready), built, ready, casadi_solver(clean + noise)]
    return best_times(timed, TURNS), found


def main():
    print(" samples  noise   set-up     freerun      CasADi   ratio  found")
    for share in NOISES:
        for samples in SAMPLES:
            times, found = zip(*(race(samples, share, k) for k in range(RECORDS)), strict=True)
            ours, theirs = np.sum(found, axis=0)
            pairs = 1e3 * np.median(times, axis=0).reshape(2, 2)
            for label, (own, peer) in zip(("both", "neither"), pairs, strict=True):
                print(
                    f"{samples:>8} {share:>6.0%} {label:>8} {own:>8.2f} ms {peer:>8.2f} ms "
                    f"{peer / own:>6.1f}x  {ours} and {theirs} of {RECORDS}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
