"""Which starts and methods to try. The cheap route comes first, and the final cost is the judge."""

import math
from collections.abc import Iterator
from dataclasses import replace

from freerun.numerics.gauss_newton import TOLERANCE
from freerun.shooting.attempt import Attempt, Start
from freerun.shooting.chaos import follow_chaos, repair
from freerun.shooting.explore import Explorer, search_flow
from freerun.shooting.growth import is_chaotic, segment_count
from freerun.shooting.judge import EXACT, WHITE_CORRELATION, best_of, is_exact, is_white
from freerun.shooting.plan import Plan as Plan
from freerun.shooting.problem import Problem, Shooting
from freerun.shooting.solve import (
    approach,
    as_single,
    finish,
    shoot_from_rest,
    shoot_once,
    shoot_penalised,
    shoot_segments,
)
from freerun.shooting.starts import DESIGN_SIZE, design, given_start, one_step_fits, scaled_starts

# One sample a segment tames any chaos; longer ones carry a slow system through its noise.
SEGMENT_LENGTHS = (1, 16)
# One-step minima from which multiple shooting, the dear method, is tried.
SEGMENTED_STARTS = 2
# A longer record is searched on this many samples, and only finished on all of them.
SEARCH_LENGTH = 2000
# In standard errors: the step that a fit does not take, and the same on a long record.
PRECISION, LONG_PRECISION = 1e-3, 1e-2
# The search is repeated on the whole if its mean square error there is this many times larger.
SURPRISE = 1.5
# With noise on the output alone, the true free run beats the best one-step prediction. The slack
# is for chance.
COST_SLACK = 1.05
# A free run that costs this many times the one-step errors has lost the record, perhaps to chaos.
LOST = 2.0
# A correlation of the residuals beyond this many standard errors, which chance never gives.
MISFIT_CORRELATION = 5.0


def solve(problem: Problem, plan: Plan) -> Attempt:
    """Run the named method, or search."""
    if plan.method == "auto" and plan.penalty is None:
        return _search_then_finish(problem, plan)
    if plan.start:
        start = _given(problem, plan)
    elif plan.method == "one-step" and not problem.dynamics.is_continuous:
        return one_step_fits(problem, plan.text, plan.budget, TOLERANCE)[0]
    else:
        start = _first_estimate(problem, plan)
    if plan.penalty is not None:
        segments = plan.segments or problem.length
        return shoot_penalised(problem, segments, start, plan.budget, plan.penalty)
    if plan.method == "multiple":
        return repaired(best_of(list(_segmented(problem, start, plan))), plan)
    if plan.method == "single":
        return shoot_from_rest(Shooting(problem), start, plan.budget)
    return shoot_once(problem.predictor, start, plan.budget)


def repaired(attempt: Attempt, plan: Plan) -> Attempt:
    """The attempt, on better branches if it is chaotic and there are any."""
    if plan.budget is not None or attempt.folds is not None or not is_chaotic(attempt):
        return attempt
    if attempt.local.is_sensitive or (is_exact(attempt) and attempt.converged):
        return attempt
    other = repair(attempt, _precision(attempt.shooting.problem))
    return best_of([replace(attempt, folds=other.folds), other])


def _precision(problem: Problem) -> float:
    return PRECISION**2 / problem.count


def _first_estimate(problem: Problem, plan: Plan) -> Start:
    if problem.dynamics.is_continuous:
        return Explorer(problem, plan).first_estimate()
    return one_step_fits(problem, plan.text)[0].end


def _given(problem: Problem, plan: Plan) -> Start:
    return given_start(problem, plan.start, lambda around: _first_estimate(around, plan))


def _search_then_finish(problem: Problem, plan: Plan) -> Attempt:
    if plan.segments is not None or max(map(len, problem.records)) <= 2 * SEARCH_LENGTH:
        return _search(problem, plan)
    head = problem.head(SEARCH_LENGTH)
    if head.count < SEARCH_LENGTH / 4:
        return _search(problem, plan)
    found = _search(head, plan)
    problem.meter.stage("finishing", 1, 2)
    finished = _extended(problem, found, plan)
    expected = SURPRISE * found.cost * problem.count / head.count + EXACT * problem.floor
    if finished.is_sound and finished.cost <= expected:
        return finished
    return best_of([finished, _search(problem, plan)])


def _extended(problem: Problem, found: Attempt, plan: Plan) -> Attempt:
    """The fit to whole records, by the method that was best on their first samples."""
    if not found.shooting.is_joined:
        return finish(Shooting(problem), found.end, plan.budget, LONG_PRECISION**2 / problem.count)
    segments = found.shooting.segments * problem.length // found.shooting.problem.length
    is_chaos = found.folds is not None and segments == problem.length
    if is_chaos and (followed := _followed(problem, found.end, plan, is_likely=True)):
        return followed
    return repaired(shoot_segments(problem, segments, found.end, plan.budget), plan)


def _search(problem: Problem, plan: Plan) -> Attempt:
    if problem.dynamics.is_continuous:
        given = _given(problem, plan) if plan.start else None
        return repaired(search_flow(problem, plan, given), plan)
    return repaired(_search_map(problem, plan), plan)


def _search_map(problem: Problem, plan: Plan) -> Attempt:
    predictions = one_step_fits(problem, plan.text)
    starts = [prediction.end for prediction in predictions]
    usual, attempts = predictions[0].cost, list[Attempt]()
    for attempt in _attempts(problem, [_given(problem, plan)], usual, plan) if plan.start else ():
        attempts.append(attempt)
        if _is_settled(attempt, usual):
            break
    for attempt in _attempts(problem, starts, usual, plan):
        attempts.append(attempt)
        if _is_settled(best := best_of(attempts), usual):
            return best
    if plan.segments is None:
        single = Shooting(problem)
        for done, parameters in enumerate(design(problem)):
            problem.meter.stage("searching", done, DESIGN_SIZE)
            attempts.append(
                shoot_once(single, Start(parameters, problem.first_states), plan.budget)
            )
        for start in scaled_starts(problem, plan.text):
            attempts.append(approach(single, start, plan.budget, TOLERANCE))
    return best_of(attempts)


def _is_settled(attempt: Attempt, usual: float) -> bool:
    reach = COST_SLACK * usual + EXACT * attempt.shooting.problem.floor
    # Other starts cannot follow chaos, so they are not tried for a correlation of chance.
    limit = WHITE_CORRELATION if attempt.folds is None else MISFIT_CORRELATION
    return attempt.is_sound and attempt.cost <= reach and is_white(attempt, limit)


def _attempts(problem: Problem, starts: list[Start], usual: float, plan: Plan) -> Iterator[Attempt]:
    """`usual` is the least one-step cost."""
    single = Shooting(problem)
    for rank, start in enumerate(starts):
        if plan.segments is None:
            run = single.linearise(start.point)
            if rank < SEGMENTED_STARTS and (run.is_sensitive or run.cost > LOST * usual):
                found = _followed(problem, start, plan, is_likely=run.is_sensitive)
                if found is not None:
                    yield found if found.local.is_chaotic else as_single(found, plan.budget)
            yield finish(single, start, plan.budget, _precision(problem))
        if rank < SEGMENTED_STARTS and problem.dynamics.states:
            for attempt in _segmented(problem, start, plan):
                is_fine = attempt.shooting.segments == problem.length
                chosen = repaired(attempt, plan) if is_fine else attempt
                yield as_single(chosen, plan.budget) if plan.segments is None else chosen
        elif plan.segments is not None:
            yield from _segmented(problem, start, plan)


def _followed(problem: Problem, start: Start, plan: Plan, *, is_likely: bool) -> Attempt | None:
    if plan.budget is not None or problem.dynamics.is_continuous:
        return None
    return follow_chaos(problem, start, _precision(problem), is_likely=is_likely)


def _segmented(problem: Problem, start: Start, plan: Plan) -> Iterator[Attempt]:
    automatic = [math.ceil(problem.length / length) for length in SEGMENT_LENGTHS]
    if problem.dynamics.is_continuous and plan.segments is None:
        automatic[1:] = {segment_count(problem, start)} - {automatic[0]}
    for segments in automatic if plan.segments is None else [plan.segments]:
        yield shoot_segments(problem, segments, start, plan.budget)
