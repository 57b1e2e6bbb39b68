"""A robust loss on the linear engine: the runs, weighted so that their outliers count less."""

from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.linear.problem import Problem
from freerun.linear.rules import Found
from freerun.linear.runs import Run, Series
from freerun.numerics.robust import reweigh, robust_factors, variance_correction

ITERATIONS, TOLERANCE = 5, 1e-7


def robust_runs(found: Found, runs: tuple[Run, ...], loss: str) -> tuple[tuple[Run, ...], float]:
    """`runs` under the weights at which `loss` settles, and the factor on the covariance."""
    plain, count = found.problem.on(runs), len(found.problem.weights)

    def factors(fitted: Found) -> Array:
        errors = _errors(plain, fitted.theta)
        by_output = [robust_factors(errors[o::count], loss) for o in range(count)]
        return np.concatenate([each for run in zip(*by_output, strict=True) for each in run])

    def refit(fitted: Found, values: Array) -> Found:
        edges = np.cumsum([run.stamps.size for run in runs for _ in run.outputs])
        parts = iter(np.split(values, edges[:-1]))
        weighted = plain.on(
            [
                replace(
                    run,
                    outputs=tuple(Series(y.values, y.weights() * next(parts)) for y in run.outputs),
                )
                for run in runs
            ]
        )
        return Found(weighted, weighted.refine(fitted.theta, ITERATIONS, TOLERANCE))

    settled = reweigh(found, factors, refit)
    errors = _errors(plain, settled.theta)
    corrections = [variance_correction(errors[o::count], loss) for o in range(count)]
    return settled.problem.runs, float(np.mean(corrections))


def _errors(problem: Problem, theta: Array) -> list[Array]:
    """By channel, with NaN where nothing was measured."""
    whitened = problem.run_through(theta, whitened=any(problem.structure.noise))
    pairs = zip(problem.channels, whitened, strict=True)
    return [np.where(channel.series.weights() > 0, values, np.nan) for channel, values in pairs]
