"""Channels whose names a formula cannot spell, such as "flow (m3/s)", under names that it can."""

import re
from dataclasses import dataclass
from typing import Any

from freerun.arrays import Array
from freerun.data.record import Data, input_record
from freerun.models.estimate import Runner
from freerun.models.formula.syntax import CLOCKS, FUNCTIONS


def spellings(names: tuple[str, ...]) -> dict[str, str]:
    """A distinct name for each channel in a formula: its own, wherever that is one."""
    reserved = {*CLOCKS, "pi", *FUNCTIONS}
    kept = {name for name in names if re.fullmatch(r"[^\W\d]\w*", name)} - reserved
    spelled: dict[str, str] = {}
    for name in names:
        word = name if name in kept else re.sub(r"\W+", "_", name).strip("_")
        word = word if re.match(r"[^\W\d]", word) else f"x{word}"
        while name not in kept and word in {*reserved, *kept, *spelled.values()}:
            word += "_"
        spelled[name] = word
    return spelled


def legend(spelled: dict[str, str]) -> str:
    """Comment lines that say which channel each new name stands for."""
    return "".join(f"# {word} is {name!r}\n" for name, word in spelled.items() if word != name)


def respelled(record: Data, spelled: dict[str, str]) -> Data:
    """The same samples under the formula's names."""
    inputs, outputs = ([spelled[k] for k in names] for names in (record.inputs, record.outputs))
    t = record.t if record.dt is None else None
    return Data(record.y, record.u, dt=record.dt, t=t, inputs=inputs, outputs=outputs)


@dataclass(frozen=True)
class RespellingRunner:
    """Runs an equation on records that still have their own names."""

    runner: Runner
    inputs: tuple[str, ...]
    spelled: dict[str, str]

    @property
    def model(self) -> Any:
        return self.runner.model

    def simulate(self, u: Any, *, dt: float | None, t: Any, initial: Any) -> Array:
        record = input_record(u, dt=dt, t=t, hold=None, inputs=self.inputs)
        if isinstance(initial, dict):
            initial = {self.spelled.get(name, name): value for name, value in initial.items()}
        return self.runner.simulate(record.u, dt=None, t=record.t, initial=initial)

    def rerun(self, record: Data, *, horizon: int | None, warmup: int | None) -> Array:
        return self.runner.rerun(respelled(record, self.spelled), horizon=horizon, warmup=warmup)
