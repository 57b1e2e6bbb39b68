"""Multiple shooting from one start, and the ways from one division into segments to another."""

import math

import numpy as np

from freerun.numerics.gauss_newton import MAX_ITERATIONS, TOLERANCE
from freerun.shooting.cost.local import Penalty
from freerun.shooting.cost.problem import Problem
from freerun.shooting.cost.segments import Shooting
from freerun.shooting.cost.sizes import spread
from freerun.shooting.solver.attempt import GAP_CLOSED, Attempt, Start
from freerun.shooting.solver.joining import FIRST_STRENGTH, close_gaps, descend, seed_nodes, widest
from freerun.shooting.solver.single import shoot_once

# A plain run retraces joined segments if its cost is within this factor of theirs.
RETRACED = 1.05
# It does so reliably if it magnifies a change of its first state less than this, in the root mean
# square. Growth on the way counts too, which that over the whole run may hide.
RETRACEABLE = 1e4
# Stiff enough that joined segments stay on their branches while the problem changes a little.
RESUMED_STRENGTH = 1e3


def shoot_segments(
    problem: Problem, segments: int, start: Start, budget: int | None, ceiling: float = math.inf
) -> Attempt:
    """Multiple shooting, with the gaps closed. `budget` counts the trials of all stages.

    Closing the gaps raises the cost, so the attempt is given up once that is above `ceiling`.
    """
    shooting = Shooting(problem, problem.divide(segments))
    if not shooting.is_joined:
        return shoot_once(shooting, start, budget)
    return close_gaps(shooting, *seed_nodes(shooting, start), FIRST_STRENGTH, budget, ceiling)


def as_single(attempt: Attempt, budget: int | None) -> Attempt:
    """The same trajectory as one segment, where a plain run can follow it."""
    single = Shooting(attempt.problem)
    local = single.linearise(attempt.end.point)
    if not local.cost <= RETRACED * attempt.cost + single.problem.floor / GAP_CLOSED:
        return attempt
    if attempt.penalty is not None:
        unit = attempt.penalty.unit
        squares = local.chain.moments.diagonal(axis1=1, axis2=2)[:, : len(unit)]
        if (squares > RETRACEABLE**2 * single.problem.count * unit).any():
            return attempt
    return attempt if local.is_sensitive else shoot_once(single, attempt.end, budget)


def resume(problem: Problem, attempt: Attempt, budget: int | None) -> Attempt:
    """Carry an attempt over to the same samples under other weights, holds or tolerances."""
    before = attempt.shooting
    shooting = Shooting(problem, before.edges, predicting=before.predicting)
    if not shooting.is_joined:
        return shoot_once(shooting, attempt.end, budget)
    point = attempt.local.point
    return close_gaps(shooting, point, before.states(point), RESUMED_STRENGTH, budget)


def shoot_penalised(
    problem: Problem, segments: int, start: Start, budget: int | None, strength: float
) -> Attempt:
    """The paper's method: one fixed price on the squared gaps, in the states' own units."""
    shooting = Shooting(problem, problem.divide(segments))
    if not shooting.is_joined:
        return shoot_once(shooting, start, budget)
    point, path = seed_nodes(shooting, start)
    penalty = Penalty(strength, np.ones(path.shape[1]))
    trials = MAX_ITERATIONS if budget is None else budget
    found = descend(shooting, point, penalty, trials, TOLERANCE)
    local, gap = found.local.local, math.inf
    if math.isfinite(local.cost):
        gap = widest(local, spread(shooting.states(local.point)))
    return Attempt(shooting, local, found.iterations, found.converged, gap, penalty)
