"""From the blocks' minima to one estimate: the model, named parameters, errors and health."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from freerun.arrays import Array, Mask
from freerun.linear.block import Outcome
from freerun.linear.chart import Chart, with_jacobian
from freerun.linear.covariance import Part, joint_covariance
from freerun.linear.derived import readings
from freerun.linear.health import input_warnings, model_warnings
from freerun.linear.request import Request
from freerun.linear.runner import LinearRunner
from freerun.models.estimate import Estimate, Quantity
from freerun.models.transfer import TransferFunction


def assemble(request: Request, outcomes: Sequence[Outcome], ramped: tuple[bool, ...]) -> Estimate:
    """Blocks come in the order of their outputs."""
    cov, lost = joint_covariance([_part(outcome) for outcome in outcomes], request.white)
    views, end = [], 0
    for outcome in outcomes:
        span = slice(end, end := end + len(outcome.found.theta))
        views.append(_View(request, outcome, span, cov[span, span], lost[span]))
    params = {name: value for view in views for name, value in view.params.items()}
    runner = _runner(request, views, ramped)
    runs = outcomes[0].found.problem.runs
    states = [[view.states(run) for view in views] for run in range(len(runs))]
    details = {
        "method": request.method,
        "iterations": max(outcome.found.solution.iterations for outcome in outcomes),
        "hold": _one_or_each(request.naming.inputs, runner.hold),
        "initial": _one_or_each(request.naming.outputs, [r for view in views for r in view.rules]),
    }
    if any(runner.noise):
        orders = [(len(each.ar), len(each.ma)) if each else (0, 0) for each in runner.noise]
        details["noise"] = _one_or_each(request.naming.outputs, orders)
    warnings = [*input_warnings(runs, request.naming.inputs)]
    for view in views:
        warnings += [*view.outcome.notes, *model_warnings(view.outcome, view.cov, view.lost)]
    return Estimate(
        runner=runner,
        params=params,
        cov=_user_covariance(views, cov),
        simulated=tuple(_simulated(outcomes, run) for run in range(len(runs))),
        initial=tuple({k: v for part in run for k, (v, _) in part.items()} for run in states),
        initial_stderr=tuple(
            {k: e for part in run for k, (_, e) in part.items()} for run in states
        ),
        converged=all(outcome.found.solution.converged for outcome in outcomes),
        details=details,
        warnings=tuple(dict.fromkeys(warnings)),
        derived=_derived(request, runner, params),
    )


def _part(outcome: Outcome) -> Part:
    if outcome.limits is None or outcome.user is None:
        return Part(outcome.found)
    jacobian = with_jacobian(outcome.chart.theta, outcome.user)[1]
    moves = (jacobian.T @ outcome.found.local.hessian @ jacobian).diagonal() > 0
    return Part(outcome.found, jacobian[:, moves & ~outcome.limits.fixed])


class _View:
    """One block in the user's terms."""

    def __init__(
        self, request: Request, outcome: Outcome, span: slice, cov: Array, lost: Mask
    ) -> None:
        self.outcome, self.span, self.cov, self.lost = outcome, span, cov, lost
        chart, theta = outcome.chart, outcome.found.theta
        self.problem = problem = outcome.found.problem
        self.values, self.jacobian = with_jacobian(chart.coefficients, theta)
        for slot, path in enumerate(problem.structure.paths, problem.layout.delay.start):
            if not path.delay_is_free:
                self.values[slot] = _known_delay(request, chart.outputs[path.output], path.input)
        rule = problem.structure.rule.initial if request.initial != "measured" else "measured"
        self.rules = [rule] * len(chart.outputs)
        rows = self._rows(request, replace(chart, by_gain=frozenset()))
        if chart.by_gain:
            rows |= {k: v for k, v in self._rows(request, chart).items() if k not in rows}
        self.params = {name: value for name, (value, _) in rows.items()}
        self.gradients = np.array([gradient for _, gradient in rows.values()]).reshape(
            -1, len(theta)
        )

    def _rows(self, request: Request, chart: Chart) -> dict[str, tuple[float, Array]]:
        """Each reported parameter, and its gradient by theta."""
        layout, structure, naming = self.problem.layout, self.problem.structure, request.naming
        values, jacobian = self.values, self.jacobian
        if naming.process or chart.by_gain:
            values, jacobian = with_jacobian(chart.user, self.outcome.found.theta)
            values[layout.delay] = self.values[layout.delay]
        rows, none = {}, np.zeros(len(values))
        for name, slot in chart.slots().items():
            if layout.delay.start <= slot < layout.delay.stop:
                path = structure.paths[slot - layout.delay.start]
                shape = request.shapes[chart.outputs[path.output]][path.input]
                if shape.delay is None or naming.process:
                    rows[name] = (float(values[slot]), jacobian[slot] * path.delay_is_free)
                continue
            for path, b in zip(structure.paths, layout.b, strict=True):
                if structure.integrator and not naming.process and slot == b.stop - 1:
                    last = f"a{structure.orders[path.group] + 1}"
                    rows[naming.pole(last, chart.outputs[path.output], path.input)] = (0.0, none)
            low, high = request.knowledge.range(name)
            value = min(max(float(values[slot]), low), high)
            rows[name] = (value, jacobian[slot] if low < high else none)
        return rows

    def states(self, run: int) -> dict[str, tuple[float, float]]:
        """A run's initial values and their errors."""
        if self.problem.structure.anchored:
            return {}  # growing modes are fixed at the end of the record
        return {
            name: (float(self.values[slot]), float(abs(row @ self.cov @ row)) ** 0.5)
            for name, slot in self.outcome.chart.state_slots(run).items()
            for row in [self.jacobian[slot]]
        }

    def paths(self, output: int) -> list[tuple[Array, Array, float, Array]]:
        """num, den, delay and their covariance, for each input."""
        layout, structure, found = self.problem.layout, self.problem.structure, []
        for p, path in enumerate(structure.paths):
            if path.output == output:
                a, b, delay = layout.a[path.group], layout.b[p], layout.delay.start + p
                origin = np.zeros((int(structure.integrator), len(self.values)))
                rows = (
                    self.jacobian[a][::-1],
                    origin,
                    self.jacobian[b][::-1],
                    self.jacobian[[delay]],
                )
                jacobian = np.concatenate(rows)
                den = np.concatenate(([1.0], self.values[a][::-1], origin[:, 0]))
                late = max(float(self.values[delay]), 0.0)
                found.append((self.values[b][::-1], den, late, jacobian @ self.cov @ jacobian.T))
        return found


def _known_delay(request: Request, output: int, input: int) -> float:
    delay = request.shapes[output][input].delay
    name = request.naming.path("delay", output, input)
    return max(request.knowledge.range(name)[0], 0.0) if delay is None else delay


def _user_covariance(views: Sequence[_View], cov: Array) -> Array:
    """A parameter that the data do not determine has an infinite variance."""
    jacobian, end, lost = np.zeros((sum(len(view.params) for view in views), len(cov))), 0, []
    for view in views:
        jacobian[end : (end := end + len(view.params)), view.span] = view.gradients
        lost += (view.gradients[:, view.lost] != 0).any(axis=1).tolist()
    user = jacobian @ cov @ jacobian.T
    user = (user + user.T) / 2
    np.fill_diagonal(user, np.where(lost, np.inf, np.abs(user.diagonal())))
    return user


def _runner(request: Request, views: Sequence[_View], ramped: tuple[bool, ...]) -> LinearRunner:
    outputs = [(view, o) for view in views for o in range(len(view.rules))]
    paths: list[list[Any]] = [view.paths(o) for view, o in outputs]
    nums, dens, delays, covs = ([[path[k] for path in row] for row in paths] for k in range(4))
    naming = request.naming
    model = TransferFunction(nums, dens, delay=delays, inputs=naming.inputs, outputs=naming.outputs)
    params = {name: value for view in views for name, value in view.params.items()}
    return LinearRunner(
        model=model,
        path_cov=tuple(map(tuple, covs)),
        offsets=tuple(params.get(naming.output("offset", o), 0.0) for o in range(len(outputs))),
        drifts=tuple(params.get(naming.output("drift", o), 0.0) for o in range(len(outputs))),
        hold=tuple("foh" if flag else "zoh" for flag in ramped),
        initial=request.initial,
        settled=tuple(view.rules[o] != "zero" for view, o in outputs),
        noise=tuple(
            view.problem.noise(view.outcome.found.theta, o)
            if any(view.problem.structure.noise)
            else None
            for view, o in outputs
        ),
    )


def _simulated(outcomes: Sequence[Outcome], run: int) -> Array:
    columns = []
    for outcome in outcomes:
        outputs = outcome.found.problem.runs[run].outputs
        residuals = outcome.found.residuals[run * len(outputs) :]
        columns += [y.values - residual for y, residual in zip(outputs, residuals, strict=False)]
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


def _derived(
    request: Request, runner: LinearRunner, params: dict[str, float]
) -> tuple[Quantity, ...]:
    found, naming = {}, request.naming
    for o, (paths, covs) in enumerate(zip(runner.model.paths, runner.path_cov, strict=True)):
        for i, (path, cov) in enumerate(zip(paths, covs, strict=True)):
            for kind, value, error, power in readings(path, cov, runner.model.dt):
                name = (naming.path if kind == "gain" else naming.pole)(kind, o, i)
                if name not in params:
                    found[name] = Quantity(name, value, error, power)
    return tuple(found.values())


def _one_or_each(names: Sequence[str], values: Sequence[object]) -> object:
    return values[0] if len(set(values)) == 1 else dict(zip(names, values, strict=True))
