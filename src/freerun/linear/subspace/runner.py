"""A fitted state-space model at work on other data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.linear.cost.runs import Run, Series
from freerun.linear.search.leash import on_a_leash
from freerun.linear.search.rules import candidate_rules
from freerun.linear.subspace.found import Found
from freerun.linear.subspace.problem import Problem, Records, Terms
from freerun.linear.subspace.search import refine, simplest
from freerun.linear.subspace.sections import Form
from freerun.models.statespace import StateSpace
from freerun.models.system import driving_record, require_sample_time
from freerun.numerics.gauss_newton import TOLERANCE


@dataclass(frozen=True)
class StateSpaceRunner:
    """`theta` and `cov` are laid out as `form` says, without initial states."""

    model: StateSpace
    form: Form
    theta: Array
    cov: Array
    hold: tuple[str, ...]
    initial: str  # the fit's argument
    settled: bool  # whether the fit started other than from zero

    def simulate(self, u: Any, *, dt: float | None, t: Any, initial: Any) -> Array:
        """From zero where the fit was, and otherwise settled at the first input value."""
        record = driving_record(self.model.dt, self.model.inputs, u, dt, t, None).holding(self.hold)
        if initial is None:
            initial = "steady" if self.settled else "zero"
        return self.model.simulate(record, initial=initial) + self.theta[self.form.d[:, -1]]

    def rerun(self, record: Data, *, horizon: int | None, warmup: int | None) -> Array:
        """See `Runner.rerun`. Without a noise model, the free run is the prediction too."""
        require_sample_time(record, self.model.dt)
        record = record.holding(self.hold)
        run = Run.of(record, 1.0)
        if warmup is not None:
            known = np.where(np.arange(len(record))[:, None] < warmup, record.y, np.nan)
            run = replace(run, outputs=tuple(Series.of(y, run.stamps) for y in known.T))
        initials = open_initials([run], self.initial, step_is_ambiguous=False)
        if not any(y.count for y in run.outputs):
            initials = ["steady" if self.settled else "zero"]
        ramped = tuple(hold == "foh" and not self.model.dt for hold in record.hold)
        terms = Terms(initials[-1], True, True, ramped)

        def started(runs: tuple[Run, ...]) -> Found:
            problem = Problem(Records(runs, self.model.dt), self.form, terms, known=True)
            found = Found(problem, problem.linearise(problem.start(self.theta)))
            if not np.isfinite(found.local.cost):
                return found
            return simplest(refine(found, tolerance=TOLERANCE), initials, True, True)

        with np.errstate(all="ignore"):
            found = on_a_leash(started, (run,), Found.all_residuals)
            if not np.isfinite(found.local.cost):
                return self.simulate(record, dt=None, t=None, initial=None)
            return found.simulated[0]


def open_initials(runs: Sequence[Run], initial: str, step_is_ambiguous: bool = True) -> list[str]:
    """The rules for the initial state that the argument leaves open, the most general last."""
    return [rule.initial for rule in candidate_rules(runs, initial, False, step_is_ambiguous)]
