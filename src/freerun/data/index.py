"""The index of a pandas object, which may be its clock."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from freerun.data.clock import EDGE_TOLERANCE, Clock, make_clock
from freerun.data.clock_column import likeliest_clocks
from freerun.data.stamps import holds_dates, holds_times_of_day, stamps_of
from freerun.data.table import Table, named
from freerun.data.time_names import stated_unit
from freerun.errors import DataError


def frame_table(origin: str, frame: pd.DataFrame) -> Table:
    """The columns, and with them an index that has a name or holds times."""
    index = frame.index
    dated = index.dtype.kind in "mM" or isinstance(index, pd.PeriodIndex)
    labels = [name for name in index.names if name is not None]
    keep = (dated or bool(labels)) and not any(name in frame.columns for name in labels)
    frame = frame.reset_index(drop=not keep, allow_duplicates=True)
    table = named(origin, frame, list(frame.columns))
    is_float = index.dtype.kind == "f"
    if labels or dated or index.nlevels > 1:
        return replace(table, float_index=str(index.name).strip()) if is_float else table
    column = pd.Series(index)
    if not (is_float or holds_dates(column) or holds_times_of_day(column)):
        return table
    # Last, so that the columns keep their numbers.
    name = table.unused_name("index")
    return replace(table, frame=table.frame.assign(**{name: column}), unnamed_index=name)


def index_clock(y: Any, u: Any, time_unit: str | None) -> tuple[Clock, str | None]:
    """The clock that `y` and `u` are indexed by, and its unit. With none, time counts samples."""
    clocks = [clock for role, each in (("y", y), ("u", u)) if (clock := _stamps(role, each))]
    if not clocks:
        return make_clock(len(y), None, None, time_unit)
    (first, unit), (last, other_unit) = clocks[0], clocks[-1]
    differ = _differing(first, last) | bool(unit and other_unit and unit != other_unit)
    if differ.any():
        row = int(differ.argmax())
        here, there = f"{first[row]} {unit or ''}", f"{last[row]} {other_unit or ''}"
        raise DataError(
            f"y and u are indexed by different times: sample {row} is at {here.strip()} in y and "
            f"{there.strip()} in u; pass them as DataFrames to freerun.read to join them on time, "
            "or give dt or t to pair the rows as they are"
        )
    try:
        return make_clock(len(y), None, first, time_unit or unit or other_unit)
    except DataError as error:
        raise DataError(f"time is taken from the index, as no dt or t is given: {error}") from None


def _stamps(role: str, values: Any) -> tuple[pd.Index, str | None] | None:
    if not isinstance(values, pd.Series | pd.DataFrame):
        return None
    if values.index.dtype.kind in "iu" and values.index.name is None:
        return None
    table = frame_table(f"the index of {role}", pd.DataFrame(index=values.index))
    found = likeliest_clocks(table, list(dict.fromkeys(table.names)))
    if not found:
        return None
    if len(found) > 1:
        levels = " and ".join(found)
        raise DataError(f"{table.origin} has several levels of time, {levels}; give t or dt")
    column = table.frame[found[0]]
    try:
        stamps = pd.Index(column if column.dtype.kind == "M" else stamps_of(table, found[0], None))
    except DataError as error:
        raise DataError(f"{error}. Use freerun.read for its options, or give t or dt") from None
    return stamps, None if stamps.dtype.kind in "mM" else stated_unit(found[0])


def _differing(one: pd.Index, other: pd.Index) -> np.ndarray:
    """Numbers may differ by rounding. Dates with a zone never equal those without."""
    if one.dtype.kind != "f" or other.dtype.kind != "f":
        return np.asarray(one != other)
    slack = EDGE_TOLERANCE * np.ptp(one.to_numpy()) / len(one)
    rounding = max(np.finfo(each.dtype).eps for each in (one.to_numpy(), other.to_numpy()))
    return ~np.isclose(one, other, rtol=rounding, atol=slack, equal_nan=True)
