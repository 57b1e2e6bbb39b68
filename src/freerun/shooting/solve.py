"""The three methods, each from one start.

Multiple shooting is an augmented Lagrangian. It starts with a weak penalty on the gaps, under
which the cost is smooth and the nodes stay near the data. Each stage then moves the gaps that are
left into the multipliers and stiffens the penalty, until the segments are one trajectory.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from freerun.arrays import Array, Mask
from freerun.numerics.gauss_newton import (
    FIRST_DAMPING,
    LEAST_DAMPING,
    MAX_ITERATIONS,
    TOLERANCE,
    Bounds,
    Solution,
    minimise,
)
from freerun.shooting.problem import Local, Penalty, Problem, Shooting

# At first a gap counts as much as a residual. Larger factors jump to worse minima on chaotic maps.
FIRST_STRENGTH, STIFFENING, MOST_STRENGTH = 1.0, 5.0, 1e16
# In standard deviations of the state: what the stages aim for, and what still counts as joined.
GAP_TARGET, GAP_CLOSED = 1e-10, 1e-8
# While the gaps are wider than this, the next stage moves the minimum anyway.
ROUGH_GAP, ROUGH_TOLERANCE, ROUGH_ITERATIONS = 1e-6, 1e-6, 50
# Gaps this narrow leave the branches decided, so the penalty may then stiffen faster.
NARROW_GAP, LATE_STIFFENING = 1e-2, 50.0
# In standard errors: a step that is as good as linear, and one that is not worth taking.
LINEAR_STEP, FINISH_PRECISION = 0.3, 0.01
# The last step's decrease in cost must be within this share of what it predicted.
AS_PREDICTED = 0.1
# A state that hardly moves is measured against this share of its level.
LEAST_SPREAD = 1e-4
# A start that diverges is halved this often: small coefficients make most equations stable.
RETREATS = 12
# A first state beyond its limit starts again this many of its standard deviations inside.
WITHIN_LIMIT = 0.5
# A plain run retraces joined segments if its cost is within this factor of theirs.
RETRACED = 1.05
# Stiff enough that joined segments stay on their branches while the problem changes a little.
RESUMED_STRENGTH = 1e3
# Far from a minimum the first steps are cautious, and none changes a parameter by more than e^2.
APPROACH_DAMPING, APPROACH_TOLERANCE, LONGEST_STRIDE = 1e-2, 1e-3, 2.0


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
    def outputs(self) -> Array:
        """The fitted outputs at every sample."""
        return self.shooting.run(self.local.point)

    @cached_property
    def end(self) -> Start:
        """The result, as a start for another method."""
        parameters, nodes = self.shooting.split(self.local.point)
        return Start(parameters, nodes[self.shooting.firsts])


def shoot_once(
    shooting: Shooting, start: Start, budget: int | None, tolerance: float = TOLERANCE
) -> Attempt:
    """Single shooting, or the one-step fit if `shooting` predicts."""
    attempt = _descend_once(shooting, start, budget, tolerance)
    left = None if budget is None else budget - attempt.iterations
    inside = _within_limits(attempt) if left is None or left > 0 else None
    if inside is None:
        return attempt
    again = _descend_once(shooting, inside, left, tolerance)
    again = replace(again, iterations=attempt.iterations + again.iterations)
    return again if again.cost < attempt.cost else attempt


def finish(shooting: Shooting, start: Start, budget: int | None) -> Attempt:
    """`shoot_once` from close by on a long record. The last step needs a run, but no slopes."""
    problem = shooting.problem
    precise = FINISH_PRECISION**2 / problem.count
    if budget is not None or problem.bounds is not None:
        return shoot_once(shooting, start, budget, precise)
    near = shoot_once(shooting, start, None, LINEAR_STEP**2 / problem.count)
    if not near.converged:
        return near
    step, predicted = near.local.step(LEAST_DAMPING, np.zeros(0, dtype=np.bool_))
    if predicted <= precise * near.cost + problem.floor:
        return near
    cost = near.cost - predicted
    local = replace(near.local, point=near.local.point + step, cost=cost, misfit=cost)
    ended = Attempt(shooting, local, near.iterations + 1, True)
    if abs(problem.cost(ended.outputs) - cost) <= AS_PREDICTED * predicted:
        return ended
    again = shoot_once(shooting, near.end, None, precise)
    return replace(again, iterations=near.iterations + again.iterations)


def _within_limits(attempt: Attempt) -> Start | None:
    """A first state that stepped beyond its limit has no slope to lead it back; so put it back."""
    shooting = attempt.shooting
    if not shooting.problem.dynamics.is_continuous or math.isinf(attempt.cost):
        return None
    first = attempt.end.first_states
    slopes = attempt.local.chain.moments.diagonal(axis1=1, axis2=2)[:, : first.shape[1]]
    is_idle = shooting.free & (slopes == 0)
    if not is_idle.any():
        return None
    path = shooting.states(attempt.local.point)
    limited = path[np.minimum(shooting.edges[:-1] + 1, shooting.edges[1:] - 1)]
    inward = np.sign(limited - first) * is_idle
    if not inward.any():
        return None
    inside = limited + inward * WITHIN_LIMIT * spread(path[1:])
    return Start(attempt.end.parameters, np.where(inward != 0, inside, first))


def _descend_once(
    shooting: Shooting, start: Start, budget: int | None, tolerance: float
) -> Attempt:
    problem = shooting.problem
    for _ in range(RETREATS):
        solution = minimise(
            problem.work.rationed(shooting.linearise),
            start.point,
            problem.bounds,
            max_iterations=MAX_ITERATIONS if budget is None else budget,
            tolerance=tolerance,
            floor=problem.floor,
        )
        if math.isfinite(solution.local.cost) or problem.work.is_spent:
            break
        start = Start(start.parameters / 2, start.first_states)
    converged = solution.converged and not problem.work.is_spent
    return Attempt(shooting, solution.local, solution.iterations, converged)


def shoot_from_rest(shooting: Shooting, start: Start, budget: int | None) -> Attempt:
    """`shoot_once` from a start with zeros, under which the model may not respond at all.

    A parameter that multiplies a silent signal acts on the first samples alone. Its steps are then
    scaled far too long, and end at the edge of divergence; so it waits until the others are fitted.
    """
    problem, values = shooting.problem, start.parameters
    if values.all():
        return shoot_once(shooting, start, budget)
    at_rest = shooting.linearise(Start(values, np.zeros_like(start.first_states)).point)
    waits = (values == 0) & (at_rest.gradient[: len(values)] == 0)
    if waits.all() or not waits.any():
        return shoot_once(shooting, start, budget)
    lower, upper = problem.limits.lower, problem.limits.upper
    held = np.clip(values, lower, upper)
    limits = Bounds(np.where(waits, held, lower), np.where(waits, held, upper))
    first = shoot_once(Shooting(problem.altered(limits=limits)), start, budget, APPROACH_TOLERANCE)
    ended = shoot_once(shooting, first.end, None if budget is None else budget - first.iterations)
    return replace(ended, iterations=first.iterations + ended.iterations)


def approach(shooting: Shooting, start: Start, budget: int | None, tolerance: float) -> Attempt:
    """`shoot_once` from afar: parameters first move by factors, and only then may change sign."""
    problem = shooting.problem
    linearise = problem.work.rationed(shooting.linearise)
    rough = minimise(
        lambda point: _ByFactors(linearise(point), len(start.parameters)),
        start.point,
        problem.bounds,
        max_iterations=ROUGH_ITERATIONS if budget is None else min(budget, ROUGH_ITERATIONS),
        tolerance=APPROACH_TOLERANCE,
        floor=problem.floor,
        damping=APPROACH_DAMPING,
    )
    near = Attempt(shooting, rough.local.local, rough.iterations, False)
    left = ROUGH_ITERATIONS if budget is None else budget - rough.iterations
    ended = shoot_once(shooting, near.end, left, tolerance)
    return replace(ended, iterations=rough.iterations + ended.iterations)


@dataclass(frozen=True)
class _ByFactors:
    """The same linearisation, with steps taken in the logarithms of the parameters."""

    local: Local
    shared: int

    @property
    def point(self) -> Array:
        return self.local.point

    @property
    def cost(self) -> float:
        return self.local.cost

    @property
    def gradient(self) -> Array:
        return self.local.gradient

    def step(self, damping: float, held: Mask) -> tuple[Array, float]:
        values = self.point[: self.shared]
        step, predicted = self.local.chain.step(damping, held, values)
        for i, value in enumerate(values.tolist()):
            if value:
                share = float(step[i]) / value
                step[i] = value * math.expm1(max(min(share, LONGEST_STRIDE), -LONGEST_STRIDE))
        return step, predicted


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
    single = Shooting(attempt.shooting.problem)
    local = single.linearise(attempt.end.point)
    if local.cost <= RETRACED * attempt.cost + single.problem.floor / GAP_CLOSED:
        return attempt if local.is_sensitive else shoot_once(single, attempt.end, budget)
    return attempt


def resume(problem: Problem, attempt: Attempt, budget: int | None) -> Attempt:
    """Carry an attempt over to the same samples under other weights, holds or effort."""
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
    order = path.shape[1]
    penalty = Penalty(strength, np.ones(order), np.zeros((shooting.segments, order)))
    trials = MAX_ITERATIONS if budget is None else budget
    found = descend(shooting, point, penalty, trials, TOLERANCE)
    local, gap = found.local, math.inf
    if math.isfinite(local.cost):
        gap = _widest(local.gaps, spread(shooting.states(local.point)))
    return Attempt(shooting, local, found.iterations, found.converged, gap, penalty)


def seed_nodes(shooting: Shooting, start: Start) -> tuple[Array, Array]:
    """A first point for these segments, and the states along which its nodes lie."""
    # The predictor's states are the measurements where there are any, and the model's elsewhere.
    path = Shooting(shooting.problem, predicting=True).states(start.point)
    path = np.nan_to_num(path, nan=0.0, posinf=0.0, neginf=0.0)
    return np.concatenate([start.parameters, path[shooting.edges[:-1]].ravel()]), path


class _Stage:
    """A linearisation that spares the eliminations whose answer is known."""

    def __init__(self, local: Local, holding: bool, is_rough: bool) -> None:
        self.local, self.point, self.cost = local, local.point, local.cost
        self._holding, self._is_rough = holding, is_rough
        self._undamped: tuple[Array, float] | None = None

    @property
    def gradient(self) -> Array:
        return self.local.gradient

    def step(self, damping: float, held: Mask) -> tuple[Array, float]:
        if damping == LEAST_DAMPING and self._undamped and not len(held):
            return self._undamped
        chain = self.local.chain
        found = chain.node_step(damping) if self._holding else chain.step(damping, held)
        # A stage that only leads to another may take slight damping for none.
        if self._is_rough and damping <= FIRST_DAMPING and not len(held):
            self._undamped = found
        return found


def descend(
    shooting: Shooting,
    point: Array,
    penalty: Penalty,
    trials: int,
    tolerance: float,
    *,
    holding: bool = False,
) -> Solution[Local]:
    """One stage: the minimum under one penalty. When `holding`, only the nodes move."""
    problem = shooting.problem
    linearise = problem.work.rationed(lambda at: shooting.linearise(at, penalty))
    found = minimise(
        lambda at: _Stage(linearise(at), holding, tolerance > TOLERANCE),
        point,
        None if holding else problem.bounds,
        max_iterations=trials,
        tolerance=tolerance,
        floor=problem.floor * max(penalty.strength, 1.0),
    )
    return Solution(
        found.local.local, found.iterations, found.converged and not problem.work.is_spent
    )


def close_gaps(
    shooting: Shooting,
    point: Array,
    path: Array,
    strength: float,
    budget: int | None,
    ceiling: float = math.inf,
) -> Attempt:
    """The stages, from a penalty of `strength` on."""
    problem = shooting.problem
    variance = output_variance(problem)
    multipliers = np.zeros((shooting.segments, path.shape[1]))
    gap, iterations, sizes = math.inf, 0, spread(path)
    while True:
        unit = variance / sizes**2
        penalty = Penalty(strength, unit, multipliers / (strength * unit))
        is_rough = gap > ROUGH_GAP
        trials = ROUGH_ITERATIONS if is_rough else MAX_ITERATIONS
        trials = trials if budget is None else min(trials, budget - iterations)
        tolerance = ROUGH_TOLERANCE if is_rough else TOLERANCE
        solution = descend(shooting, point, penalty, trials, tolerance)
        local, iterations = solution.local, iterations + solution.iterations
        if not math.isfinite(local.cost):
            return Attempt(shooting, local, iterations, False, math.inf, penalty)
        point = local.point
        if gap > NARROW_GAP:
            sizes = spread(shooting.states(point))
        gap = _widest(local.gaps, sizes)
        is_spent = strength > MOST_STRENGTH or iterations == budget or local.misfit > ceiling
        if (gap <= GAP_TARGET and not is_rough) or is_spent or problem.work.is_spent:
            converged = solution.converged and gap <= GAP_CLOSED
            return Attempt(shooting, local, iterations, converged, gap, penalty)
        multipliers += strength * unit * local.gaps
        strength *= STIFFENING if gap > NARROW_GAP else LATE_STIFFENING


def _widest(gaps: Array, sizes: Array) -> float:
    return float((np.abs(gaps) / sizes).max(initial=0.0))


def spread(path: Array) -> Array:
    """Each column's standard deviation, or a positive stand-in where it has none."""
    with np.errstate(all="ignore"):
        columns = np.ascontiguousarray(path.T)
        sizes = np.maximum(columns.std(axis=1), LEAST_SPREAD * np.abs(columns.mean(axis=1)))
        return np.where((sizes**2 > 0) & (sizes**2 < np.inf), sizes, 1.0)


def output_spreads(problem: Problem) -> Array:
    """The `spread` of each output's measurements; NaN if it has none."""
    columns = [column[column == column] for column in problem.samples.measured.T]
    return np.array([spread(each[:, None])[0] if len(each) else math.nan for each in columns])


def output_variance(problem: Problem) -> float:
    """The mean variance of the outputs, as weighted."""
    sizes = output_spreads(problem) * (1.0 if problem.weights is None else problem.weights)
    return float(np.mean(sizes[sizes > 0] ** 2))
