"""The short way to a minimum, for differential equations whose states are all measured.

A wrong rate puts a free run out of phase, and single shooting winds its way back in many damped
steps. But short segments begun at the measurements lie close to the true trajectory whatever the
rates. Linearised there, with the gaps closed in the linear model, the problem is almost exact, and
two or three full Gauss-Newton steps solve it (Bock's method). Where they do not, nothing is lost
but those few passes.
"""

import math
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.numerics.gauss_newton import LEAST_DAMPING, minimise
from freerun.shooting.coarse import COARSE_ERROR, coarsened
from freerun.shooting.problem import Penalty, Problem, Shooting
from freerun.shooting.solve import (
    ROUGH_ITERATIONS,
    Attempt,
    Start,
    as_single,
    output_spreads,
    output_variance,
    resume,
    seed_nodes,
)

# A record has at least this many segments if it can, and none is longer than this.
SEGMENTS, LONGEST = 24, 6
# As good as closed in the linear model, over thousands of segments.
STRENGTH = 1e10
MOST_STEPS = 8
# Gaps that cost this share of the residuals leave one more step to be as good as exact.
NARROW = 0.01
# A plain run follows the segments if its cost is within this factor of theirs.
FOLLOWS = 2.0


def shortcut(problem: Problem, start: Start, tolerance: float) -> Attempt | None:
    """The minimum that full steps lead to, if they do so at once."""
    rough = _full_steps(coarsened(problem), start)
    if rough is None:
        return None
    single = Shooting(problem)
    first = single.linearise(rough.end.point)
    reach = FOLLOWS * rough.cost + COARSE_ERROR * output_variance(problem) * problem.count
    if first.cost > reach or first.is_sensitive:
        ended = as_single(resume(problem, rough, ROUGH_ITERATIONS), None)
    else:
        found = minimise(
            problem.work.rationed(lambda at: first if at is first.point else single.linearise(at)),
            first.point,
            problem.bounds,
            max_iterations=ROUGH_ITERATIONS,
            tolerance=tolerance,
            floor=problem.floor,
        )
        ended = Attempt(single, found.local, found.iterations, found.converged)
    if not ended.is_sound or problem.work.is_spent:
        return None
    return replace(ended, iterations=rough.iterations + ended.iterations)


def _full_steps(problem: Problem, start: Start) -> Attempt | None:
    samples, limits = int(problem.edges[-1]), problem.limits
    length = min(max(samples // SEGMENTS, 1), LONGEST)
    shooting = Shooting(problem, problem.divide(samples // length))
    if not shooting.is_joined:
        return None
    outputs = [output for _, output in sorted(problem.measuring.items())]
    point = _at_measurements(shooting, start, outputs)
    variance = output_variance(problem)
    unit = variance / output_spreads(problem)[outputs] ** 2
    penalty = Penalty(STRENGTH, unit, np.zeros((shooting.segments, len(outputs))))
    is_fixed, before = limits.lower == limits.upper, math.inf
    for steps in range(1, MOST_STEPS + 1):
        local = shooting.linearise(point, penalty)
        apart = (local.cost - local.misfit) / STRENGTH
        if not apart < before:
            return None
        step, predicted = local.step(LEAST_DAMPING, is_fixed)
        point, before = local.point + step, apart
        if math.isnan(predicted) or (problem.bounds and (limits.clip(point) != point).any()):
            return None
        if apart <= NARROW * (local.misfit + COARSE_ERROR * variance * problem.count):
            return Attempt(shooting, replace(local, point=point), steps, False, math.inf, penalty)
    return None


def _at_measurements(shooting: Shooting, start: Start, outputs: list[int]) -> Array:
    """A first point. A node is the state at the sample before its segment."""
    nodes = shooting.problem.samples.measured[shooting.edges[:-1] - 1][:, outputs]
    nodes[shooting.firsts] = start.first_states
    if math.isnan(nodes.sum()):
        return seed_nodes(shooting, start)[0]
    return np.concatenate([start.parameters, nodes.ravel()])
