"""Descents of differential equations that integrate accurately only where it counts.

Far from a minimum a step needs few digits of the cost. So a descent runs on a loose tolerance,
at a fraction of the integrator's steps, and only its last one or two passes use the true one.
"""

import copy
from dataclasses import replace

import numpy as np

from freerun.models.ode.intervals import loosened
from freerun.numerics.bordered import NONE_HELD
from freerun.numerics.gauss_newton import LEAST_DAMPING, TOLERANCE
from freerun.shooting.attempt import Attempt, Start
from freerun.shooting.joining import NEWTON_STEPS, snap
from freerun.shooting.problem import Problem, Shooting
from freerun.shooting.sizes import spread
from freerun.shooting.solve import resume, shoot_once

# Errors of about 1e-5 of each state: well below any noise, for a fifth of the steps.
SLACK = 5e3
# What that may add to a mean square error, as a share of the outputs' variance.
COARSE_ERROR = 1e-6
# Where its steps change in number a coarse run jumps, which can keep gaps this far open.
COARSE_GAP = 1e-3
# A coarse descent ends when a step would gain this share of the cost.
COARSE_TOLERANCE = 1e-5


def coarsened(problem: Problem, effort: float = 1.0) -> Problem:
    """The same problem on the loose tolerance, with this share of its allowance of steps."""
    coarse = copy.copy(problem)
    coarse.samples = replace(problem.samples, drive=loosened(problem.samples.drive, SLACK, effort))
    return coarse


def coarse_error(problem: Problem) -> float:
    """The most that the loose tolerance is likely to add to a cost."""
    return COARSE_ERROR * problem.output_variance * problem.count


def polish(
    problem: Problem, rough: Attempt, budget: int | None, trials: int | None, tolerance: float
) -> Attempt:
    """Carry a coarse attempt to the problem's own minimum, in `trials` or the rest of `budget`."""
    left = trials if budget is None else budget - rough.iterations
    if rough.shooting.is_joined:
        ended = snapped(problem, rough) if rough.gap <= COARSE_GAP and budget is None else None
        ended = ended or resume(problem, rough, left)
    else:
        start = _step_on(rough) if budget is None else rough.end
        ended = shoot_once(Shooting(problem), start, left, tolerance)
    return replace(ended, iterations=rough.iterations + ended.iterations)


def snapped(problem: Problem, near: Attempt) -> Attempt | None:
    """Segments that were nearly joined, closed by Newton's method on the problem itself."""
    if near.penalty is None:
        return None
    shooting, point = Shooting(problem, near.shooting.edges), near.local.point
    sizes = spread(shooting.split(point)[1])
    ended = snap(shooting, point, near.penalty, sizes, NEWTON_STEPS, TOLERANCE)
    return ended if ended.converged else None


def _step_on(attempt: Attempt) -> Start:
    """The end of the step that a descent found too small to take, which costs no pass."""
    bounds, point = attempt.shooting.problem.bounds, attempt.local.point
    if not attempt.converged:
        return attempt.end
    step, _ = attempt.local.step(LEAST_DAMPING, NONE_HELD)
    if not np.isfinite(step).all() or (bounds is not None and bounds.touches(point + step)):
        return attempt.end
    return Start(*attempt.shooting.split(point + step))
