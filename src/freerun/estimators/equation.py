"""The front door for models written as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from freerun.data.record import Data, as_records
from freerun.errors import DataError, FitError
from freerun.estimators.arguments import MOST_ITERATIONS, check_choice, check_count, check_knowledge
from freerun.models.dynamics import Dynamics, dynamics_of
from freerun.models.equation import check_text
from freerun.models.formula.check import Channels
from freerun.models.opening import InitialRule, check_initial
from freerun.results.fit import Fit, build_fit
from freerun.shooting.engine import estimate_equation
from freerun.shooting.problem import Problem
from freerun.shooting.search import Plan

METHODS = ("auto", "one-step", "single", "multiple")


def fit_equation(
    data: Data | Sequence[Data],
    text: str,
    *,
    method: str = "auto",
    segments: int | str = "auto",
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    initial: Any = "auto",
    max_iterations: int | None = None,
) -> Fit:
    """Fit difference equations, such as `y[n] = a*y[n-1] + b*u[n-1]^2`, to one or more records.

    Every name that is no signal, channel or constant is a parameter.

    method: "single" shooting fits the free run. "multiple" fits it in `segments` pieces that are
        made to join, which also works on chaotic and unstable systems. "one-step" fits the
        prediction from the measured past, and is biased by noise on the output. "auto" searches.
    start, fixed, bounds: dicts by parameter name; a bound is `(low, high)`, None for open.
    initial: the first samples of the lagged signals. "estimate" (the default), "measured",
        "steady", "zero", or values such as `{"y": [0.1, 0.2]}`; a list gives one per record.
    """
    records = as_records(data)
    check_choice("method", method, METHODS)
    dynamics = dynamics_of(check_text(text), _channels(records))
    knowledge = check_knowledge(dynamics.parameters, start, fixed, bounds)
    if max_iterations is not None:
        max_iterations = check_count("max_iterations", max_iterations, 0, MOST_ITERATIONS)
    plan = Plan(method, _segment_count(segments, method, records), knowledge.start, max_iterations)
    rules = _initial_rules(dynamics, initial, len(records))
    problem = Problem(dynamics, records, rules, knowledge.limits(dynamics.parameters))
    _check_records(problem)
    return build_fit(estimate_equation(text, problem, plan), records)


def _channels(records: tuple[Data, ...]) -> Channels:
    if not records[0].outputs:
        raise DataError("the record has no output to fit")
    constants = tuple(sorted({name for record in records for name in record.constants}))
    return Channels(records[0].inputs, records[0].outputs, constants, records[0].unread)


def _segment_count(segments: Any, method: str, records: tuple[Data, ...]) -> int | None:
    if isinstance(segments, str) and segments == "auto":
        return None
    count = check_count("segments", segments, 1, sum(map(len, records)))
    if method == "one-step" or (method == "single" and count > 1):
        raise FitError(f'segments={count} does not apply to "{method}"; use method="multiple"')
    return count


def _initial_rules(dynamics: Dynamics, initial: Any, records: int) -> list[InitialRule]:
    is_list = isinstance(initial, list | tuple)
    if not (is_list and any(isinstance(rule, str | Mapping) for rule in initial)):
        return [check_initial(dynamics, initial)] * records
    if len(initial) != records:
        raise FitError(f"initial has {len(initial)} entries for {records} record(s); give one each")
    return [check_initial(dynamics, rule) for rule in initial]


def _check_records(problem: Problem) -> None:
    parameters = int((problem.limits.lower < problem.limits.upper).sum())
    states = int(problem.free.sum())
    if problem.count <= parameters + states:
        raise DataError(
            f"the record is too short: {problem.count} measured values cannot determine "
            f"{parameters} parameter(s) and {states} initial value(s); use more data or fewer terms"
        )
    for record in problem.records:
        if problem.dynamics.stated and record.start != 0:
            raise DataError(
                f"the formula gives {problem.dynamics.stated[0]}(0), but a record starts at time "
                f"{record.start:g}; remove that line and pass the first values as initial"
            )
