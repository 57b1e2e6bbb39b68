"""The three methods, each from one start.

Multiple shooting is an augmented Lagrangian. It starts with a weak penalty on the gaps, under
which the cost is smooth and the nodes stay near the data. Each stage then moves the gaps that are
left into the multipliers and stiffens the penalty, until the segments are one trajectory.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from freerun.arrays import Array
from freerun.numerics.gauss_newton import MAX_ITERATIONS, TOLERANCE, minimise
from freerun.shooting.problem import Local, Penalty, Problem, Shooting

# At first a gap counts as much as a residual. Larger factors jump to worse minima on chaotic maps.
FIRST_STRENGTH, STIFFENING, MOST_STRENGTH = 1.0, 5.0, 1e16
# In standard deviations of the state: what the stages aim for, and what still counts as joined.
GAP_TARGET, GAP_CLOSED = 1e-10, 1e-8
# While the gaps are wider than this, the next stage moves the minimum anyway.
ROUGH_GAP, ROUGH_TOLERANCE, ROUGH_ITERATIONS = 1e-6, 1e-6, 50
# A state that hardly moves is measured against this share of its level.
LEAST_SPREAD = 1e-4
# A start that diverges is halved this often: small coefficients make most equations stable.
RETREATS = 12


@dataclass(frozen=True)
class Start:
    """Parameters, and each record's first state."""

    parameters: Array
    first_states: Array

    @property
    def point(self) -> Array:
        """The unknowns of single shooting."""
        return np.concatenate([self.parameters, self.first_states.ravel()])


@dataclass(frozen=True)
class Attempt:
    """Where one method ended."""

    shooting: Shooting
    local: Local
    iterations: int
    converged: bool
    gap: float = 0.0
    penalty: Penalty | None = None

    @property
    def cost(self) -> float:
        """The sum of squared residuals; inf if the model could not be run."""
        return self.local.misfit if math.isfinite(self.local.cost) else math.inf

    @property
    def is_sound(self) -> bool:
        """Converged, with segments short enough for that to mean something."""
        return self.converged and not self.local.is_sensitive

    @cached_property
    def end(self) -> Start:
        """The result, as a start for another method."""
        parameters, nodes = self.shooting.split(self.local.point)
        return Start(parameters, nodes[self.shooting.firsts])


def shoot_once(
    shooting: Shooting, start: Start, budget: int | None, tolerance: float = TOLERANCE
) -> Attempt:
    """Single shooting, or the one-step fit if `shooting` predicts."""
    problem = shooting.problem
    for _ in range(RETREATS):
        solution = minimise(
            shooting.linearise,
            start.point,
            problem.bounds,
            max_iterations=MAX_ITERATIONS if budget is None else budget,
            tolerance=tolerance,
            floor=problem.floor,
        )
        if math.isfinite(solution.local.cost):
            break
        start = Start(start.parameters / 2, start.first_states)
    return Attempt(shooting, solution.local, solution.iterations, solution.converged)


def shoot_segments(problem: Problem, segments: int, start: Start, budget: int | None) -> Attempt:
    """Multiple shooting, with the gaps closed. `budget` counts the trials of all stages."""
    shooting = Shooting(problem, problem.divide(segments))
    if not shooting.is_joined:
        return shoot_once(shooting, start, budget)
    # The predictor's states are the measurements where there are any, and the model's elsewhere.
    path = Shooting(problem, predicting=True).states(start.point)
    path = np.nan_to_num(path, nan=0.0, posinf=0.0, neginf=0.0)
    point = np.concatenate([start.parameters, path[shooting.edges[:-1]].ravel()])
    variance = _output_variance(problem)
    multipliers = np.zeros((shooting.segments, path.shape[1]))
    strength, gap, iterations = FIRST_STRENGTH, math.inf, 0
    while True:
        unit = variance / _spread(path) ** 2
        penalty = Penalty(strength, unit, multipliers / (strength * unit))
        is_rough = gap > ROUGH_GAP
        trials = ROUGH_ITERATIONS if is_rough else MAX_ITERATIONS
        solution = minimise(
            partial(shooting.linearise, penalty=penalty),
            point,
            problem.bounds,
            max_iterations=trials if budget is None else min(trials, budget - iterations),
            tolerance=ROUGH_TOLERANCE if is_rough else TOLERANCE,
            floor=problem.floor * strength,
        )
        local, iterations = solution.local, iterations + solution.iterations
        if not math.isfinite(local.cost):
            return Attempt(shooting, local, iterations, False, math.inf, penalty)
        point, path = local.point, shooting.states(local.point)
        gap = float((np.abs(local.gaps) / _spread(path)).max(initial=0.0))
        if (gap <= GAP_TARGET and not is_rough) or strength > MOST_STRENGTH or iterations == budget:
            converged = solution.converged and gap <= GAP_CLOSED
            return Attempt(shooting, local, iterations, converged, gap, penalty)
        multipliers += strength * unit * local.gaps
        strength *= STIFFENING


def _spread(path: Array) -> Array:
    with np.errstate(all="ignore"):
        columns = np.ascontiguousarray(path.T)
        spread = np.maximum(columns.std(axis=1), LEAST_SPREAD * np.abs(columns.mean(axis=1)))
        return np.where((spread**2 > 0) & (spread**2 < np.inf), spread, 1.0)


def _output_variance(problem: Problem) -> float:
    columns = [column[column == column] for column in problem.samples.measured.T]
    return float(np.mean([_spread(column[:, None]) ** 2 for column in columns if len(column)]))
