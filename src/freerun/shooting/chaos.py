"""Multiple shooting on a chaotic record, where each fold offers another minimum.

A weak penalty on the gaps finds the parameters roughly, whatever the branches. Then the branches
are chosen for those parameters and the parameters fitted to those branches, by turns. The gaps
are narrow by then, and Newton's method closes them.
"""

import math
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.shooting.attempt import Attempt, Start
from freerun.shooting.branches import choose_branches
from freerun.shooting.joining import (
    FIRST_STRENGTH,
    NEWTON_STEPS,
    close_gaps,
    descend,
    seed_nodes,
    snap,
)
from freerun.shooting.local import Penalty
from freerun.shooting.problem import Problem, Shooting
from freerun.shooting.sizes import spread

# The penalty of each turn. The first leaves room for parameters that are still off; the last
# prices a branch that the model cannot follow by its gap, before the parameters have bent to it.
STRENGTHS = (100.0, 1000.0)
# A stage ends when it could gain fewer noise variances than this: the weak one, and the others.
WEAK_GAIN, LEAST_GAIN, TRIALS = 20.0, 1.0, 30
# Under the weak penalty the gaps take up about this share of the noise's variance.
ABSORBED = 0.25
# Branches are told apart down to this share of the outputs' variance, even with no noise.
LEAST_NOISE = 1e-10


def sample_by_sample(problem: Problem) -> Shooting:
    """One sample a segment, which tames any chaos."""
    return Shooting(problem, np.arange(problem.length + 1), unrolled=True)


def follow_chaos(shooting: Shooting, start: Start, tolerance: float) -> Attempt | None:
    """The fit from a start. None if the model is not chaotic along the data, or cannot be run."""
    point, path = seed_nodes(shooting, start)
    sizes = spread(path)
    penalty = Penalty(FIRST_STRENGTH, shooting.problem.output_variance / sizes**2)
    if not shooting.linearise(point, penalty).is_chaotic:
        return None
    return _by_turns(shooting, point, sizes, tolerance, None)


def repair(attempt: Attempt, tolerance: float) -> Attempt:
    """Another attempt on the same segments, or this one if it had no choice of branches."""
    shooting, point = attempt.shooting, attempt.local.point
    sizes, unfolded = spread(shooting.states(point)), attempt if attempt.converged else None
    return _by_turns(shooting, point, sizes, tolerance, unfolded) or attempt


def _by_turns(
    shooting: Shooting, point: Array, sizes: Array, tolerance: float, unfolded: Attempt | None
) -> Attempt | None:
    """`unfolded` is the answer if there are no folds."""
    problem = shooting.problem
    unit, curvature = problem.output_variance / sizes**2, shooting.curvature(point, sizes)
    penalty = Penalty(FIRST_STRENGTH, unit, None, curvature)
    found = descend(shooting, point, penalty, TRIALS, WEAK_GAIN / problem.count)
    noise, iterations = found.local.cost / problem.count / (1 - ABSORBED), found.iterations
    for turn, strength in enumerate(STRENGTHS):
        problem.meter.stage("choosing branches", turn, len(STRENGTHS))
        if not math.isfinite(noise):
            return None
        noise = max(noise, LEAST_NOISE * problem.output_variance)
        penalty = Penalty(strength, unit, None, curvature)
        chosen = on_branches(shooting, found.local.ahead, penalty, noise)
        if chosen is None:
            return None
        point, folds = chosen
        if unfolded is not None and not (folds or turn):
            return replace(unfolded, folds=0)
        found = descend(shooting, point, penalty, TRIALS, LEAST_GAIN / problem.count)
        noise, iterations = found.local.cost / problem.count, iterations + found.iterations
    local = found.local.local
    if not math.isfinite(local.cost):
        return None
    penalty = Penalty(strength, unit, strength * unit * local.gaps, curvature)
    closed = snap(shooting, local.point, penalty, sizes, NEWTON_STEPS, tolerance)
    if not closed.converged:
        closed = close_gaps(shooting, local.point, shooting.states(local.point), strength, None)
    return replace(closed, iterations=iterations + closed.iterations, folds=folds)


def on_branches(
    shooting: Shooting, point: Array, penalty: Penalty, noise: float
) -> tuple[Array, int] | None:
    """The point with its nodes on the best branches, and the number of folds that were passed."""
    problem = shooting.problem
    parameters, nodes = shooting.split(problem.clip(point))
    firsts = nodes[shooting.firsts]
    branches = choose_branches(problem, parameters, firsts, penalty.unit, noise, penalty.strength)
    if branches is None:
        return None
    entries = problem.edges[:-1]
    branches.path[entries] = np.where(shooting.free, branches.path[entries], firsts)
    return shooting.along(parameters, branches.path), branches.folds
