"""A nonlinear model in the form x+ = F(x, drive, theta), y = h(x, drive, theta)."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import DataError
from freerun.models.formula.check import Channels, check
from freerun.models.step import Step

# The tap that counts a record's first samples, and is inf after them. No formula can spell it.
AGE = "#age"
# Compiled formulas that are kept; each holds a few hundred kilobytes of LLVM's.
CACHED_FORMULAS = 128


@dataclass(frozen=True)
class Tap:
    """One column of the drive: an input, a clock or a constant, `lag` samples ago."""

    source: str
    lag: int


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A step, with the meaning of its states, parameters and drive."""

    step: Step
    states: tuple[tuple[str, int], ...]  # the signal, and which of its first samples this starts as
    taps: tuple[Tap, ...]
    parameters: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    stated: tuple[str, ...]  # signals whose value at time 0 the model itself gives
    is_regression: bool  # one-step prediction is then linear least squares

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        """The initial states as a person would write them: `y[0]`, `y[1]`."""
        return tuple(f"{signal}[{sample}]" for signal, sample in self.states)

    def drive(self, record: Data, *, running: bool = False, at_rest: bool = False) -> Array:
        """All that the step needs from a record, one row a sample.

        `running`: the state holds the samples before the record, and not its first ones.
        `at_rest`: the inputs were zero before the record, and not at their first values.
        """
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
                raise DataError(f'the formula uses "{tap.source}", which this record does not have')
        return drive


@lru_cache(maxsize=CACHED_FORMULAS)
def dynamics_of(text: str, channels: Channels) -> Dynamics:
    """The compiled form of a formula."""
    formula = check(text, channels)
    resolved = Channels(formula.inputs, formula.outputs, formula.constants)
    if channels != resolved:
        return dynamics_of(text, resolved)
    from freerun.models.formula.compile import compile_formula  # SymEngine is slow to import

    return compile_formula(formula)
