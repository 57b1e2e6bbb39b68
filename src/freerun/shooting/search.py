"""Which starts and methods to try. The cheap route comes first, and the final cost is the judge."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from freerun.numerics.gauss_newton import TOLERANCE
from freerun.shooting.problem import Problem, Shooting
from freerun.shooting.solve import Attempt, Start, shoot_once, shoot_segments
from freerun.shooting.starts import design, given_start, one_step_fits

# One sample a segment tames any chaos; longer ones carry a slow system through its noise.
SEGMENT_LENGTHS = (1, 16)
# One-step minima from which multiple shooting, the dear method, is tried.
SEGMENTED_STARTS = 2
# A longer record is searched on this many samples, and only finished on all of them.
SEARCH_LENGTH = 2000
# The finish stops when its next step is this share of a standard error, which saves a pass.
FINISH_PRECISION = 0.01
# The search is repeated on the whole if its mean square error there is this many times larger.
SURPRISE = 1.5
# With noise on the output alone, the true free run beats the best one-step prediction, and its
# residuals are white. The slack is for chance; the correlation is in its standard errors.
COST_SLACK, WHITE_CORRELATION = 1.05, 3.0
# Segments this far apart make no trajectory, so their cost says nothing.
BROKEN_GAP = 1e-4
# A cost within this many rounding floors is an exact fit.
EXACT = 1e6
# An attempt must beat an earlier, simpler one by this share of the cost.
CLEAR_GAIN = 1e-7


@dataclass(frozen=True)
class Plan:
    """The user's choices. None leaves a choice to the search."""

    method: str
    segments: int | None
    start: Mapping[str, float]
    budget: int | None


def solve(problem: Problem, plan: Plan) -> Attempt:
    """Run the named method, or search."""
    if plan.method == "auto":
        return _search_then_finish(problem, plan)
    if plan.start:
        start = given_start(problem, plan.start)
    elif plan.method == "one-step":
        return one_step_fits(problem, plan.budget, TOLERANCE)[0]
    else:
        start = one_step_fits(problem)[0].end
    if plan.method == "multiple":
        return _best(list(_segmented(problem, start, plan)))
    return shoot_once(Shooting(problem, predicting=plan.method == "one-step"), start, plan.budget)


def _search_then_finish(problem: Problem, plan: Plan) -> Attempt:
    if plan.segments is not None or max(map(len, problem.records)) <= 2 * SEARCH_LENGTH:
        return _search(problem, plan)
    head = problem.head(SEARCH_LENGTH)
    if head.count < SEARCH_LENGTH / 4:
        return _search(problem, plan)
    found = _search(head, plan)
    if found.shooting.is_joined:
        segments = int(found.shooting.segments * problem.edges[-1] // head.edges[-1])
        finished = shoot_segments(problem, segments, found.end, plan.budget)
    else:
        tolerance = FINISH_PRECISION**2 / problem.count
        finished = shoot_once(Shooting(problem), found.end, plan.budget, tolerance)
    expected = SURPRISE * found.cost * problem.count / head.count + EXACT * problem.floor
    if finished.is_sound and finished.cost <= expected:
        return finished
    return _best([finished, _search(problem, plan)])


def _search(problem: Problem, plan: Plan) -> Attempt:
    predictions = one_step_fits(problem)
    starts = [prediction.end for prediction in predictions]
    attempts = list(
        _attempts(problem, [given_start(problem, plan.start)], plan) if plan.start else ()
    )
    for attempt in _attempts(problem, starts, plan):
        attempts.append(attempt)
        if _is_convincing(_best(attempts), predictions[0].cost):
            return _best(attempts)
    if plan.segments is None:
        single = Shooting(problem)
        for parameters in design(problem):
            attempts.append(
                shoot_once(single, Start(parameters, problem.first_states), plan.budget)
            )
    return _best(attempts)


def _attempts(problem: Problem, starts: list[Start], plan: Plan) -> Iterator[Attempt]:
    single = Shooting(problem)
    for rank, start in enumerate(starts):
        if plan.segments is None:
            yield shoot_once(single, start, plan.budget)
        if rank < SEGMENTED_STARTS and problem.dynamics.states:
            for attempt in _segmented(problem, start, plan):
                yield _as_single(single, attempt, plan) if plan.segments is None else attempt
        elif plan.segments is not None:
            yield from _segmented(problem, start, plan)


def _segmented(problem: Problem, start: Start, plan: Plan) -> Iterator[Attempt]:
    automatic = [math.ceil(problem.edges[-1] / length) for length in SEGMENT_LENGTHS]
    for segments in automatic if plan.segments is None else [plan.segments]:
        yield shoot_segments(problem, segments, start, plan.budget)


def _as_single(single: Shooting, attempt: Attempt, plan: Plan) -> Attempt:
    """The same trajectory as one segment, where a plain run can follow it."""
    reach = COST_SLACK * attempt.cost + EXACT * single.problem.floor
    local = single.linearise(attempt.end.point)
    if local.cost <= reach and not local.is_sensitive:
        return shoot_once(single, attempt.end, plan.budget)
    return attempt


def _best(attempts: list[Attempt]) -> Attempt:
    if len(attempts) == 1:
        return attempts[0]
    joined = [
        attempt for attempt in attempts if attempt.gap <= BROKEN_GAP and attempt.cost < math.inf
    ]
    candidates = joined or attempts
    least = min(attempt.cost for attempt in candidates)
    reach = least * (1 + CLEAR_GAIN) + candidates[0].shooting.problem.floor
    tied = [attempt for attempt in candidates if attempt.cost <= reach]
    return next((attempt for attempt in tied if attempt.is_sound), tied[0])


def _is_convincing(attempt: Attempt, one_step_cost: float) -> bool:
    """Whether nothing is left in the residuals that another minimum could explain."""
    problem = attempt.shooting.problem
    if not attempt.is_sound or attempt.cost > COST_SLACK * one_step_cost + EXACT * problem.floor:
        return False
    if attempt.cost <= EXACT * problem.floor:
        return True
    for errors in (attempt.shooting.run(attempt.local.point) - problem.samples.measured).T:
        errors = errors[~np.isnan(errors)]
        lagged = abs(errors[1:] @ errors[:-1]) * math.sqrt(len(errors))
        if lagged > WHITE_CORRELATION * (errors @ errors):
            return False
    return True
