"""A fitted equation, run again on other inputs and records."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import DataError
from freerun.models.equation import Equation
from freerun.models.opening import InitialRule
from freerun.numerics.gauss_newton import MAX_ITERATIONS, Bounds
from freerun.shooting.cost.problem import Problem
from freerun.shooting.cost.segments import Shooting
from freerun.shooting.initial_prior import under_prior
from freerun.shooting.solver.attempt import Start
from freerun.shooting.solver.single import shoot_once
from freerun.shooting.warmup import warm_up


@dataclass(frozen=True)
class EquationRunner:
    """The model holds the first record's constants among its parameters."""

    model: Equation
    rule: InitialRule
    first_samples: dict[str, float]  # of the first record, as fitted
    constants: tuple[str, ...]
    hold: tuple[str, ...] = ()  # per input, for a record that states none

    def simulate(self, u: Any, *, dt: float | None, t: Any, initial: Any) -> Array:
        """The response to a new input, by default from where the first record began."""
        if initial is None:
            initial = self.rule if self.rule in ("zero", "steady") else self.first_samples
        model = self._model_for(u) if isinstance(u, Data) else self.model
        if isinstance(u, Data) and self.hold:
            u = u.select(inputs=model.inputs, outputs=u.outputs).holding(self.hold)
        hold = None if isinstance(u, Data) else self.hold or None
        return model.simulate(u, dt=dt, t=t, hold=hold, initial=initial)

    def rerun(self, record: Data, *, horizon: int | None, warmup: int | None) -> Array:
        """The free run, or the `horizon`-step prediction, with the initial state found afresh."""
        model = self._model_for(record)
        record = record.holding(self.hold) if self.hold else record
        values = np.array([model.params[name] for name in model.dynamics.parameters], dtype=float)
        problem = Problem(model.dynamics, [record], [self.rule], Bounds(values, values))
        start = self._start(problem, warmup, predicting=horizon is not None)
        if horizon is None:
            return Shooting(problem).run(start.point)
        return _predict(problem, start, horizon)

    def _start(self, problem: Problem, warmup: int | None, *, predicting: bool) -> Start:
        """With the first state fitted to the warm-up, or else to the whole record."""
        values = problem.limits.lower
        if warmup == 0:
            return Start(values, problem.first_states)
        known = problem if warmup is None else problem.head(warmup)
        shooting = Shooting(known, predicting=predicting)
        start = Start(values, known.first_states)
        if warmup is not None and known.hidden_states.any():
            fitted = [[self.first_samples[name] for name in problem.dynamics.state_names]]
            usual = Start(values, np.array(fitted))
            return warm_up(shooting, Shooting(problem), start, usual)
        if not shooting.free_states.any():
            return start
        found = shoot_once(shooting, start, MAX_ITERATIONS)
        return under_prior(found, MAX_ITERATIONS, gaps_only=True).end

    def _model_for(self, record: Data) -> Equation:
        missing = [name for name in self.constants if name not in record.constants]
        if missing:
            raise DataError(
                f'the formula uses the constant "{missing[0]}", which this record lacks'
            )
        params = self.model.params | {name: record.constants[name] for name in self.constants}
        return Equation(
            self.model.text, params, inputs=self.model.inputs, outputs=self.model.outputs
        )


def _predict(problem: Problem, start: Start, horizon: int) -> Array:
    """Each prediction is the last sample of a segment that begins at the predictor's state."""
    states = Shooting(problem, predicting=True).states(start.point)
    count, samples = len(states), problem.samples
    predicted = np.empty_like(samples.measured)
    for phase in range(1, min(horizon, count) + 1):
        edges = np.append(0, np.arange(phase, count + 1, min(horizon, count)))
        outputs = problem.dynamics.step.run(
            start.parameters, samples.drive, states[edges[:-1]], edges, reads=samples.reads
        )
        predicted[edges[1:] - 1] = outputs[edges[1:] - 1]
    return predicted
