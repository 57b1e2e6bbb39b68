"""A nonlinear model in the form x+ = F(x, drive, theta), y = h(x, drive, theta)."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.models.formula.check import Channels, check
from freerun.models.ode.intervals import interval_drive
from freerun.models.step import Offsets, Step
from freerun.models.taps import Tap, missing_source

__all__ = ["AGE", "CACHED_FORMULAS", "Dynamics", "Rates", "Tap", "dynamics_of"]

# The tap that counts a record's first samples, and is inf after them. No formula can spell it.
AGE = "#age"
# Compiled formulas that are kept; each holds a few hundred kilobytes of LLVM's.
CACHED_FORMULAS = 128


class Rates(Protocol):
    """The right-hand side of differential equations, for matching smoothed derivatives."""

    @property
    def is_linear(self) -> bool:
        """Whether the parameters enter linearly, apart from where they move a switch."""

    def __call__(self, states: Array, parameters: Array, drive: Array) -> tuple[Array, Array]:
        """At each row of `states`, at the sample that the same row of `drive` belongs to.

        Returns the rates, `(rows, states)`, and slopes, `(rows, states, states + parameters)`.
        A limit does not stop a rate here, and nothing sticks.
        """


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A step, with the meaning of its states, parameters and drive.

    For differential equations, the step at sample k integrates from sample k - 1 and then takes the
    outputs. So the state before sample k is x at sample k - 1, and the state before the first is x
    at that sample itself, or at time 0 if the formula has `stated` values. A record may then start
    at any time from 0 on. `step.feedback` tells which state an output measures directly. Inputs are
    ramped where the record's hold is "foh", and otherwise held. The step gives NaN where the
    solution diverges or needs too many steps, and is accurate to about 1e-8 of each state.
    """

    step: Step
    states: tuple[tuple[str, int], ...]  # the signal, and which of its first samples this starts as
    taps: tuple[Tap, ...]
    parameters: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    stated: tuple[str, ...]  # signals whose value at time 0 the model itself gives
    is_regression: bool  # one-step prediction is then linear least squares
    rates: Rates | None = None  # of differential equations

    @property
    def is_continuous(self) -> bool:
        """Whether these are differential equations."""
        return self.rates is not None

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        """The initial states as a person would write them: `y[0]` and `y[1]`, or `x`."""
        if self.is_continuous:
            return tuple(signal for signal, _ in self.states)
        return tuple(f"{signal}[{sample}]" for signal, sample in self.states)

    @cached_property
    def state_slopes(self) -> Offsets:
        """Where among the step's results each row's slope by each state is; past them if zero."""
        step, order = self.step, len(self.states)
        places = np.full((step.rows, order), step.rows + len(step.entries), dtype=np.uint64)
        for place, (row, column) in enumerate(step.entries.tolist(), start=step.rows):
            if column < order:
                places[row, column] = place
        return places

    def drive(
        self, record: Data, *, running: bool = False, at_rest: bool = False, effort: float = 1.0
    ) -> Array:
        """All that the step needs from a record, one row a sample.

        `running`: the state holds the samples before the record, and not its first ones.
        `at_rest`: the inputs were zero before the record, and not at their first values.
        `effort`: multiplies the number of steps after which an integrator gives up.
        """
        if self.is_continuous:
            return interval_drive(
                self.taps, record, from_origin=bool(self.stated), at_rest=at_rest, effort=effort
            )
        count = len(record.u)
        drive = np.empty((count, len(self.taps)))
        for column, tap in zip(drive.T, self.taps, strict=True):
            if tap.source == AGE:
                column[:] = np.inf
                if not running:
                    column[: len(self.states)] = range(min(len(self.states), count))
            elif tap.source in record.inputs:
                values = record.u[:, record.inputs.index(tap.source)]
                column[: tap.lag] = 0.0 if at_rest else values[0]
                column[tap.lag :] = values[: max(count - tap.lag, 0)]
            elif tap.source == "n":
                # Counted on the record's own axis, so that a slice carries on where it was cut.
                first = round(record.start / record.dt) if record.dt else 0
                column[:] = np.arange(count) + float(first - tap.lag)
            elif tap.source == "t":
                column[:] = record.t[np.maximum(np.arange(count) - tap.lag, 0)]
                column[: tap.lag] -= (record.dt or 0.0) * (tap.lag - np.arange(count)[: tap.lag])
            elif tap.source in record.constants:
                column[:] = record.constants[tap.source]
            else:
                raise missing_source(tap)
        return drive


@lru_cache(maxsize=CACHED_FORMULAS)
def dynamics_of(text: str, channels: Channels) -> Dynamics:
    """The compiled form of a formula."""
    formula = check(text, channels)
    resolved = Channels(formula.inputs, formula.outputs, formula.constants)
    if channels != resolved:
        return dynamics_of(text, resolved)
    # SymEngine is slow to import.
    if formula.states:
        from freerun.models.formula.differential import compile_differential

        return compile_differential(formula)
    from freerun.models.formula.compile import compile_formula

    return compile_formula(formula)
