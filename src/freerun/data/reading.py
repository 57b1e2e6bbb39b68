"""From a file or a DataFrame to a record: source, table, clock, channels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.channels import as_names
from freerun.data.record import Data
from freerun.data.table import Table, load_table
from freerun.data.timeline import own_clock, stamps_of, stated_unit
from freerun.errors import DataError

Columns = str | Sequence[str] | Mapping[str, str]


def read(
    source: Any,
    *,
    outputs: Columns,
    inputs: Columns = (),
    time: str | None = None,
    dt: float | None = None,
    hold: str | Sequence[str | None] | None = None,
    time_unit: str | None = None,
    missing: Any = None,
    fill: str | float | None = None,
    dayfirst: bool | None = None,
    sheet: str | int | None = None,
) -> Data:
    """Read a record from a CSV file or a DataFrame.

    `outputs` and `inputs` are a column, a list of them, or `{name: column}`. `time` names the
    column of stamps and `dt` gives a sample time; with neither, the source's one column of dates,
    or the one named for time, is its clock. Dates count from the earliest, in `time_unit` or else
    seconds, and `dayfirst` settles 03/04/2026. `missing` is the value or values that mark a gap.
    `fill` closes the gaps in inputs: "previous", "linear" or a number.
    """
    if time is not None and dt is not None:
        raise DataError("both time and dt were given; name the time column or give the sample time")
    measured, driving = _by_name(outputs), _by_name(inputs)
    if not measured:
        raise DataError("outputs is empty; name at least one measured column")
    used = [*measured.values(), *driving.values()]
    table = load_table(_only(source), sheet)
    for column in used:
        table.column(column)
    if dt is None:
        time = own_clock(table, used) if time is None else str(time).strip()
    table = _without_blank_rows(table, timed=time is not None)

    stamps = None
    if time is not None:
        table, stamps = _oldest_first(table, stamps_of(table, time, dayfirst))
        if time_unit is None and stamps.dtype.kind not in "mM":
            time_unit = stated_unit(time)

    marks = () if missing is None else tuple(np.ravel(np.array(missing, dtype=object)))
    y = [table.numbers(column, marks) for column in measured.values()]
    for column, values in zip(measured.values(), y, strict=True):
        if np.isnan(values).all():
            raise DataError(f'column "{column}" of {table.origin} has no values; leave it out')
    u = [_filled(table.numbers(column, marks), fill, stamps) for column in driving.values()]
    try:
        return Data(
            np.column_stack(y),
            np.column_stack(u) if u else None,
            dt=dt,
            t=stamps,
            hold=hold,
            inputs=list(driving),
            outputs=list(measured),
            time_unit=time_unit,
            unread=[name for name in table.names if name and name not in (*used, time)],
        )
    except DataError as error:
        clock = "" if time is None else f' (time from column "{time}")'
        raise DataError(f"{table.origin}{clock}: {error}") from None


def _by_name(columns: Columns | None) -> dict[str, str]:
    if isinstance(columns, Mapping):
        return {str(name): str(column).strip() for name, column in columns.items()}
    return {name.strip(): name.strip() for name in as_names(() if columns is None else columns)}


def _only(source: Any) -> Any:
    sources = source if isinstance(source, list | tuple) else [source]
    if len(sources) != 1:
        raise DataError(
            f"read takes one source, not {len(sources)}; join them in a DataFrame, "
            "or read each experiment on its own and fit the list"
        )
    return sources[0]


def _without_blank_rows(table: Table, *, timed: bool) -> Table:
    """With no clock, a blank row amid the data is a missing sample, and stays."""
    if not table.frame.iloc[:, 0].hasnans:
        return table
    keep = table.frame.notna().any(axis=1).to_numpy()
    if not keep.any():
        raise DataError(f"{table.origin} has no values")
    if not timed:
        keep = np.logical_or.accumulate(keep[::-1])[::-1]
    return replace(table, frame=table.frame[keep])


def _oldest_first(table: Table, stamps: np.ndarray) -> tuple[Table, np.ndarray]:
    if stamps[-1] < stamps[0] and (stamps[1:] < stamps[:-1]).all():
        return replace(table, frame=table.frame.iloc[::-1]), stamps[::-1]
    return table, stamps


def _filled(values: Array, fill: str | float | None, stamps: np.ndarray | None) -> Array:
    """Gaps that the rule cannot reach, such as one before the first value, stay as they are."""
    if fill is None:
        return values
    known = ~np.isnan(values)
    rows = np.arange(len(values))
    if isinstance(fill, Real):
        return np.where(known, values, float(fill))
    if fill == "previous":
        return values[np.maximum.accumulate(np.where(known, rows, 0))]
    if fill != "linear":
        raise DataError(f'fill is {fill!r}; use "previous", "linear" or a number')
    if not known.any():
        return values
    times = rows if stamps is None else (stamps - stamps[0]).astype(np.float64)
    return np.interp(times, times[known], values[known], left=np.nan, right=np.nan)
