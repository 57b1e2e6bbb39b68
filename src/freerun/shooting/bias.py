"""The bias of least squares on a noisy chaotic record.

Chaos lets the trajectory follow the noise by choosing among branches, and the parameters lean
towards values that offer more choice. That bias goes with the noise's variance and not with the
record's length, so on a long record it outweighs the standard error. It is measured by taking the
fit for the truth and fitting it again with some noise added, and then subtracted: what is linear
in the noise cancels from the mean of the two.
"""

import math

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.shooting.growth import is_chaotic
from freerun.shooting.plan import Plan
from freerun.shooting.search import SEARCH_LENGTH, repaired
from freerun.shooting.smoothing import with_outputs
from freerun.shooting.solve import Attempt, output_variance, shoot_segments

# On the logistic and Henon maps the bias reached the standard error when the noise's share of the
# signal, times the root of the number of samples, was above one.
LEAST_EXPOSURE = 1.0


def chaotic_bias(attempt: Attempt, plan: Plan) -> Array | None:
    """By how much each parameter is likely to be too large, or None where that is no concern."""
    shooting, problem = attempt.shooting, attempt.shooting.problem
    if plan.penalty is not None or not (attempt.converged and is_chaotic(attempt)):
        return None
    if attempt.cost < LEAST_EXPOSURE**2 * output_variance(problem):
        return None
    head = problem.head(SEARCH_LENGTH)
    segments = max(int(shooting.segments * head.edges[-1] // problem.edges[-1]), 1)
    errors = attempt.outputs - problem.samples.measured
    sizes = np.sqrt(np.nansum(errors**2, axis=0) / np.maximum((errors == errors).sum(axis=0), 1))
    estimates: list[Array] = []
    for sign in (1.0, -1.0):
        problem.meter.stage("measuring bias", len(estimates), 2)
        generator, records = np.random.default_rng(1), list[Data]()
        for record, first in zip(head.records, problem.edges, strict=False):
            noise = sign * sizes * generator.standard_normal(record.y.shape)
            values = attempt.outputs[first : first + len(record)] + noise
            records.append(with_outputs(record, np.where(np.isnan(record.y), math.nan, values)))
        again = shoot_segments(head.altered(records=records), segments, attempt.end, plan.budget)
        again = repaired(again, plan)
        if not again.converged:
            return None
        estimates.append(again.end.parameters)
    return np.mean(estimates, axis=0) - attempt.end.parameters
