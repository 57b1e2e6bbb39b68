"""From a problem and a plan to an estimate, with every reason to doubt it."""

import math
from collections.abc import Iterator

import numpy as np

from freerun.arrays import Array
from freerun.errors import FitError
from freerun.models.equation import Equation
from freerun.models.estimate import Estimate
from freerun.shooting.problem import Problem, Shooting
from freerun.shooting.runner import EquationRunner
from freerun.shooting.search import Plan, solve
from freerun.shooting.solve import GAP_CLOSED, Attempt
from freerun.shooting.uncertainty import Uncertainty, assess


def estimate_equation(text: str, problem: Problem, plan: Plan) -> Estimate:
    """Fit the formula `text`, whose compiled form is in `problem`."""
    attempt = solve(problem, plan)
    if math.isinf(attempt.cost):
        advice = "more segments" if attempt.shooting.is_joined else 'method="multiple"'
        raise FitError(
            "the model diverges or is undefined on this record from every start that was tried; "
            f"check the formula, give start or bounds, or use {advice}"
        )
    shooting, point, end = attempt.shooting, attempt.local.point, attempt.end
    fitted = shooting.run(point)
    uncertainty = assess(attempt, fitted)
    trajectory = Shooting(problem) if shooting.predicting else shooting
    simulated = trajectory.run(point) if shooting.predicting else fitted
    params = dict(zip(problem.dynamics.parameters, end.parameters.tolist(), strict=True))
    method = "multiple" if shooting.is_joined else "single"
    details = {"method": method if plan.method == "auto" else plan.method}
    joins = {} if shooting.predicting else {"segments": shooting.segments, "gap": attempt.gap}
    return Estimate(
        runner=_runner(text, attempt, params),
        params=params,
        cov=uncertainty.cov,
        simulated=tuple(
            simulated[a:b] for a, b in zip(problem.edges[:-1], problem.edges[1:], strict=True)
        ),
        initial=_by_state(shooting, end.first_states),
        initial_stderr=_by_state(shooting, uncertainty.first_state_stderr),
        converged=attempt.converged,
        details={**details, "iterations": attempt.iterations, **joins},
        warnings=(
            *_record_doubts(problem),
            *_parameter_doubts(problem, params, uncertainty),
            *_trajectory_doubts(attempt, simulated),
        ),
        states=_hidden_signals(trajectory, point),
    )


def _runner(text: str, attempt: Attempt, params: dict[str, float]) -> EquationRunner:
    problem = attempt.shooting.problem
    dynamics, known = problem.dynamics, problem.records[0].constants
    constants = {tap.source: known[tap.source] for tap in dynamics.taps if tap.source in known}
    model = Equation(text, params | constants, inputs=dynamics.inputs, outputs=dynamics.outputs)
    rule = problem.rules[0]
    if any(other != rule for other in problem.rules):
        rule = "estimate"  # values that differ by record say nothing of a new one
    if attempt.shooting.predicting and rule in ("auto", "estimate"):
        rule = "measured"
    first = dict(zip(dynamics.state_names, attempt.end.first_states[0].tolist(), strict=True))
    return EquationRunner(model, rule, first, tuple(constants))


def _by_state(shooting: Shooting, values: Array) -> tuple[dict[str, float], ...]:
    names = shooting.problem.dynamics.state_names
    return tuple(
        {name: value for name, value, estimated in zip(names, row, free, strict=True) if estimated}
        for row, free in zip(values.tolist(), shooting.free, strict=True)
    )


def _hidden_signals(shooting: Shooting, point: Array) -> dict[str, Array]:
    """The lagged signals that are no outputs, read from the state that stores each."""
    dynamics = shooting.problem.dynamics
    newest = {signal: index for index, (signal, _) in enumerate(dynamics.states)}
    hidden = {signal: index for signal, index in newest.items() if signal not in dynamics.outputs}
    if not hidden:
        return {}
    before = shooting.states(point)
    after = np.roll(before, -1, axis=0)
    parameters, _ = shooting.split(point)
    for last in shooting.problem.edges[1:] - 1:
        row = shooting.problem.samples.drive[last]
        after[last], _ = dynamics.step.evaluate(before[last], parameters, row)
    return {signal: after[:, index].copy() for signal, index in hidden.items()}


def _record_doubts(problem: Problem) -> Iterator[str]:
    used = {tap.source for tap in problem.dynamics.taps}
    for name in problem.dynamics.inputs:
        if name not in used:
            yield f'the formula does not use the input "{name}"'
    steps = [record.dt or math.nan for record in problem.records]
    is_even = all(math.isclose(step, steps[0], rel_tol=1e-6) for step in steps)
    if problem.dynamics.states and "t" not in used and not is_even:
        yield (
            "the samples are not equally spaced, but the formula treats every step alike; "
            "put NaN where samples are missing, or use t[n] - t[n-1] in it"
        )


def _parameter_doubts(
    problem: Problem, params: dict[str, float], uncertainty: Uncertainty
) -> Iterator[str]:
    names = [
        name for name, is_open in zip(params, uncertainty.undetermined, strict=True) if is_open
    ]
    if names:
        yield f"the data do not determine {', '.join(names)}; fix or remove one of them"
    limits = zip(params.items(), problem.limits.lower, problem.limits.upper, strict=True)
    for (name, value), lower, upper in limits:
        if lower < upper and value in (lower, upper):
            yield f"{name} is on its bound, {value:g}; its standard error does not allow for that"


def _trajectory_doubts(attempt: Attempt, simulated: Array) -> Iterator[str]:
    if attempt.gap > GAP_CLOSED:
        yield (
            f"a gap of {attempt.gap:.2g} standard deviations is left between segments, so they "
            "are not one trajectory; try another number of segments, or give start"
        )
    elif not attempt.converged:
        yield f"the fit did not converge in {attempt.iterations} iterations"
    if not np.isfinite(simulated).all():
        yield "the free run of this model diverges on the record"
    elif attempt.local.is_sensitive:
        yield (
            "the model is chaotic or unstable, and its errors grow too much within a segment for "
            'this fit to be trusted; use method="multiple" with more segments'
        )
    elif attempt.shooting.is_joined and attempt.gap <= GAP_CLOSED:
        rerun = Shooting(attempt.shooting.problem).linearise(attempt.end.point)
        if rerun.is_sensitive:
            yield (
                "the model is chaotic or unstable: a plain free run does not retrace the fitted "
                "trajectory, so judge it by validate(data, horizon=...)"
            )
