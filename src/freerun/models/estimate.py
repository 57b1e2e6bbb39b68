"""What an engine hands back: plain values, from which a `Fit` is built."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from freerun.arrays import Array
from freerun.data.record import Data


class Runner(Protocol):
    """A fitted model with all that running it again takes: offsets, hold, initial rule, noise.

    Each engine has one, a frozen dataclass of plain values, so that it pickles and can be saved.
    """

    @property
    def model(self) -> Any:
        """The dynamics alone. Its `str` is the model as a person would write it."""

    def simulate(self, u: Any, *, dt: float | None, t: Any, initial: Any) -> Array:
        """The response to a new input, `(samples, outputs)`."""

    def rerun(self, record: Data, *, horizon: int | None, warmup: int | None) -> Array:
        """The free run, or the `horizon`-step prediction, on a record with the fit's channels.

        The initial state is found afresh, from the first `warmup` samples alone if that is given.
        """


@dataclass(frozen=True)
class Quantity:
    """A figure that follows from the parameters, such as a gain or a time constant."""

    name: str
    value: float
    stderr: float
    time_power: int = 0  # 1 for a time and -1 for a rate, so that it prints with its unit


@dataclass(frozen=True)
class Estimate:
    """The outcome of one fit. Tuples other than `warnings` and `derived` run over the records."""

    runner: Runner
    params: dict[str, float]
    cov: Array  # in the order of `params`; zero for a fixed parameter
    simulated: tuple[Array, ...]
    initial: tuple[dict[str, float], ...]
    initial_stderr: tuple[dict[str, float], ...]
    converged: bool
    details: dict[str, Any]
    warnings: tuple[str, ...] = ()
    derived: tuple[Quantity, ...] = ()
    states: dict[str, Array] = field(default_factory=dict)  # by name, records stacked
    trends: tuple[float, ...] = ()  # each output's slope; its line is zero at the last fitted stamp
