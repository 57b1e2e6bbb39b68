"""One experiment: outputs, inputs and the time of each sample."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import FrozenInstanceError
from datetime import date
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from freerun.arrays import Array
from freerun.data.channels import (
    as_columns,
    as_names,
    channel_names,
    default_names,
    listing,
    positions,
    require_finite,
)
from freerun.data.clock import Clock, make_clock
from freerun.data.hold import as_holds, is_smooth
from freerun.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

EDGE_TOLERANCE = 1e-6  # of a step: 0.1 * 3 must count as 0.3 at the edge of a span


class Data:
    """An immutable record. `y` and `u` are `(samples,)` or `(samples, channels)`, and are copied.

    NaN in `y` is a missing measurement. Time is given by the sample time `dt` or the stamps `t`,
    and otherwise counts samples. `hold` is what an input does between samples, "zoh" or "foh".
    `constants` are numbers known for this run, and `unread` names the file's other columns.
    """

    y: Array
    u: Array
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    hold: tuple[str | None, ...]
    time_unit: str | None
    unread: tuple[str, ...]
    _constants: dict[str, float]
    _clock: Clock

    def __init__(
        self,
        y: Any,
        u: Any = None,
        *,
        dt: float | None = None,
        t: Any = None,
        hold: str | Sequence[str | None] | None = None,
        inputs: str | Sequence[str] | None = None,
        outputs: str | Sequence[str] | None = None,
        constants: Mapping[str, float] | None = None,
        time_unit: str | None = None,
        unread: Sequence[str] = (),
    ) -> None:
        measured = as_columns(y, "y")
        driving = as_columns(np.empty((len(measured), 0)) if u is None else u, "u")
        _require_rows_of_samples(measured, "y", outputs, y, t)
        _require_rows_of_samples(driving, "u", inputs, u, t)
        if len(driving) != len(measured):
            raise DataError(
                f"y has {len(measured)} samples but u has {len(driving)}; "
                "their lengths must match, with one row per sample"
            )
        outputs = channel_names(outputs, y, "y", measured.shape[1])
        inputs = channel_names(inputs, u, "u", driving.shape[1])
        require_finite(measured, outputs, is_input=False)
        require_finite(driving, inputs, is_input=True)
        known = _as_constants(constants)
        _require_distinct((*outputs, *inputs, *known))
        clock, time_unit = make_clock(len(measured), dt, t, time_unit)
        vars(self).update(
            y=measured,
            u=driving,
            outputs=outputs,
            inputs=inputs,
            hold=as_holds(hold, inputs),
            time_unit=time_unit,
            unread=as_names(unread),
            _constants=known,
            _clock=clock,
        )

    @property
    def t(self) -> Array:
        """The time of each sample. An even record builds it on first use."""
        return self._clock.stamps

    @property
    def dt(self) -> float | None:
        """The sample time, or None when the stamps are uneven."""
        return self._clock.dt

    @property
    def start(self) -> float:
        """The time of the first sample."""
        return self._clock.start

    @property
    def constants(self) -> Mapping[str, float]:
        return MappingProxyType(self._constants)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Data":
        """Some rows, which keep their times."""
        try:
            ticks = range(len(self))[rows]
        except (TypeError, ValueError):
            ticks = range(0, 0, -1)
        if not isinstance(ticks, range) or ticks.step < 0:
            raise DataError(
                f"a record cannot be indexed by {rows!r}; use a forward slice of rows such as "
                "data[:100], data.between(start, end) for times, or .y and .u for the values"
            )
        if not ticks:
            span = ":".join("" if end is None else str(end) for end in (rows.start, rows.stop))
            raise DataError(f"rows {span} select nothing from a record of {len(self)} samples")
        return self._with({"y": self.y[rows], "u": self.u[rows], "_clock": self._clock[rows]})

    def between(self, start: Any = None, end: Any = None) -> "Data":
        """The samples from `start` to `end`, both included. None leaves a side open.

        Each is a number on the time axis or, for a record made from dates, a date. A year, a month
        or a day, such as "1974-12-31", is included whole.
        """
        first = 0 if start is None else self._edge(start, is_end=False)
        stop = len(self) if end is None else self._edge(end, is_end=True)
        if first >= stop:
            raise DataError(f"no sample lies between {start!r} and {end!r}; {self._extent()}")
        return self[first:stop]

    def _edge(self, time: Any, *, is_end: bool) -> int:
        """The first row from `time`, or the first row after it."""
        is_date = isinstance(time, str | date | np.datetime64)
        if is_date and self._clock.dates is not None:
            return self._clock.dates.edge(time, is_end=is_end)
        try:
            number = math.nan if isinstance(time, np.datetime64) else float(time)
        except (TypeError, ValueError):
            number = math.nan
        if math.isnan(number):
            undated = ", and the record has no dates" if is_date else ""
            raise DataError(f"{time!r} is not a number{undated}; {self._extent()}")
        t = self.t
        slack = EDGE_TOLERANCE * (t[-1] - t[0]) / len(t)
        return int(
            t.searchsorted(number + slack, "right") if is_end else t.searchsorted(number - slack)
        )

    def _extent(self) -> str:
        dates = "" if self._clock.dates is None else f", or dates from {self._clock.dates}"
        span = f"from {self.t[0]:g} to {self.t[-1]:g}"
        return f"give numbers on the record's time axis, which runs {span}{dates}"

    def select(self, *, inputs: Sequence[str], outputs: Sequence[str]) -> "Data":
        """The named channels, in that order."""
        inputs, outputs = as_names(inputs), as_names(outputs)
        if (inputs, outputs) == (self.inputs, self.outputs):
            return self
        driving = positions(inputs, self.inputs, "input", "the record")
        measured = positions(outputs, self.outputs, "output", "the record")
        hold = tuple(self.hold[k] for k in driving)
        channels = {"y": self.y[:, measured], "u": self.u[:, driving]}
        return self._with({**channels, "inputs": inputs, "outputs": outputs, "hold": hold})

    def holding(self, hold: Sequence[str]) -> "Data":
        """The same record with `hold`, one per input, wherever it states none itself."""
        return self._with({"hold": tuple(a or b for a, b in zip(self.hold, hold, strict=True))})

    def measuring(self, y: Array) -> "Data":
        """The same record with other measurements, of the same shape."""
        return self._with({"y": np.array(y, dtype=np.float64).reshape(self.y.shape)})

    def to_frame(self) -> "DataFrame":
        """The dates if there are any, the inputs and the outputs as columns, indexed by time."""
        import pandas as pd

        index = pd.Index(self.t, name="time")
        frame = pd.DataFrame(np.hstack([self.u, self.y]), index, [*self.inputs, *self.outputs])
        if self._clock.dates is not None:
            name = "date"
            while name in frame:
                name += "_"
            frame.insert(0, name, self._clock.dates.index().copy(deep=True))
        return frame

    def plot(self, ax: Any = None) -> "Figure":
        """Draw each channel against time, on `ax` (one Axes per channel) or on a new figure."""
        from freerun.display.plots import Panel, Trace, draw

        panels = [
            Panel(name, (Trace(self.t, values, "measured"),))
            for name, values in zip(self.outputs, self.y.T, strict=True)
        ] + [
            Panel(name, (Trace(self.t, values, "input" if hold == "foh" else "held input"),))
            for name, values, hold in zip(self.inputs, self.u.T, self.hold, strict=True)
        ]
        return draw([panels], self.time_unit, ax)

    def _repr_html_(self) -> str:
        from freerun.display.markup import cell, channel_table, paragraph

        groups = {"output": (self.outputs, self.y), "input": (self.inputs, self.u)}
        return cell([paragraph(repr(self)[1:-1]), channel_table(groups)])

    def __repr__(self) -> str:
        unit = f" {self.time_unit}" if self.time_unit else ""
        sampling = "uneven" if self.dt is None else f"dt {self.dt:g}{unit}"
        channels = f"outputs: {listing(self.outputs)}; inputs: {listing(self.inputs)}"
        return f"<Data: {len(self)} samples, {sampling}; {channels}>"

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f'a record cannot be changed; build a new one to set "{name}"')

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError("a record cannot be changed")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in ("y", "u"):
            columns = vars(self)[name] = np.ascontiguousarray(state[name])
            columns.flags.writeable = False

    def _with(self, changes: dict[str, Any]) -> "Data":
        """A copy with some fields replaced by values that are known to be valid."""
        record = object.__new__(Data)
        record.__setstate__(vars(self) | changes)
        return record


def as_records(data: Data | Sequence[Data]) -> tuple[Data, ...]:
    """One record or several as a tuple, with every record's channels in the first one's order."""
    records = tuple(data) if isinstance(data, list | tuple) else (data,)
    if not records:
        raise DataError("the list of records is empty; give at least one Data")
    matched: list[Data] = []
    for index, record in enumerate(records):
        if not isinstance(record, Data):
            raise DataError(
                f"expected a Data or a list of them, but got {type(record).__name__}; "
                "build one with freerun.Data(y, u, dt=...) or freerun.read(...)"
            )
        first = matched[0] if matched else record
        for kind in ("inputs", "outputs"):
            if set(getattr(record, kind)) != set(getattr(first, kind)):
                raise DataError(
                    f"record {index} has the {kind} {listing(getattr(record, kind))} but record 0 "
                    f"has {listing(getattr(first, kind))}; experiments need the same channels"
                )
        matched.append(record.select(inputs=first.inputs, outputs=first.outputs))
    shared_time_unit(matched)
    return tuple(matched)


def stated_holds(records: Sequence[Data]) -> tuple[tuple[bool, ...], list[int]]:
    """Which inputs are stated to be ramped, and which smooth ones are left to the data."""
    stated = [set(each) - {None} for each in zip(*(r.hold for r in records), strict=True)]
    undecided = [
        i
        for i, holds in enumerate(stated)
        if not holds and any(is_smooth(record.u[:, i]) for record in records)
    ]
    return tuple("foh" in holds for holds in stated), undecided


def shared_time_unit(records: Sequence[Data]) -> str | None:
    """The one unit that the records state. A record that states none is taken to share it."""
    units = sorted({record.time_unit for record in records if record.time_unit})
    if len(units) > 1:
        raise DataError(
            f"the records count time in different units ({listing(units)}); "
            "read them all with the same time_unit"
        )
    return units[0] if units else None


def input_record(u: Any, *, dt: float | None, t: Any, hold: Any, inputs: Sequence[str]) -> Data:
    """A record with the named inputs and no outputs, for a simulation.

    A `Data` brings its own time, hold and constants; `dt`, `t` and `hold` override them.
    """
    inputs = as_names(inputs)
    if isinstance(u, Data):
        record = u.select(inputs=_matching(inputs, u.inputs), outputs=())
        changes: dict[str, Any] = {"inputs": inputs}
        if hold is not None:
            changes["hold"] = as_holds(hold, inputs)
        if dt is not None or t is not None:
            changes["_clock"], changes["time_unit"] = make_clock(len(u), dt, t, u.time_unit)
        return record._with(changes)
    if u is None:
        if inputs:
            raise DataError(f"the model is driven by {listing(inputs)}; give u to simulate it")
        if t is None:
            raise DataError("with no input, the length of the run is unknown; give the times t")
        u = np.empty((np.size(t), 0))
    elif hasattr(u, "columns"):
        names = as_names(u.columns)
        u = u.iloc[:, positions(_matching(inputs, names), names, "input", "the DataFrame")]
    driving = as_columns(u, "u")
    if driving.shape[1] != len(inputs):
        raise DataError(
            f"u has shape {driving.shape} but the model has {len(inputs)} input(s): "
            f"{listing(inputs)}; give one row per sample and one column per input"
        )
    return Data(np.empty((len(driving), 0)), driving, dt=dt, t=t, hold=hold, inputs=inputs)


def _matching(inputs: tuple[str, ...], offered: tuple[str, ...]) -> tuple[str, ...]:
    """The offered names that serve as `inputs`: by position only if a side was never named."""
    unnamed = (default_names("u", len(inputs)), as_names(range(len(inputs))))
    by_position = len(offered) == len(inputs) and (inputs in unnamed or offered in unnamed)
    return offered if by_position and set(offered) != set(inputs) else inputs


def _require_rows_of_samples(columns: Array, role: str, names: Any, given: Any, t: Any) -> None:
    samples, channels = columns.shape
    if samples == 0:
        raise DataError(f"{role} has no samples")
    named = names is not None and len(as_names(names)) == channels
    timed = t is not None and np.size(t) == samples
    if channels > samples and not (named or timed or hasattr(given, "columns")):
        raise DataError(
            f"{role} has shape {columns.shape}, more channels than samples; "
            f"rows must be samples, so pass the transpose, {role}.T"
        )


def _require_distinct(names: tuple[str, ...]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(
            f'the name "{twice}" is used twice; each channel and constant needs its own'
        )


def _as_constants(constants: Mapping[str, float] | None) -> dict[str, float]:
    try:
        known = {str(name): float(value) for name, value in dict(constants or {}).items()}
        if all(map(math.isfinite, known.values())):
            return known
    except (TypeError, ValueError):
        pass
    raise DataError(f"constants is {constants!r}; give a dict of finite numbers by name")
