"""Which column of a table is its clock, when the caller names none."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd

from freerun.arrays import Array
from freerun.data import time_names
from freerun.data.channels import listing
from freerun.data.stamps import holds_dates, holds_times_of_day
from freerun.data.table import Table
from freerun.errors import DataError

ONE_WAY = 0.9  # of its moves: a clock with a few resets or stray rows is still a clock
GRID_JITTER = 0.5  # of a step: any more could be a skipped sample
FEWEST_ON_A_GRID = 10  # fewer values may rise evenly by chance
NAMELESS = re.compile(r"\d+|Unnamed: \d+|.*\[\d+\]")


def clock_column(table: Table, channels: Collection[str]) -> str | None:
    """The one likeliest clock among the columns that are no channel. A doubt is an error."""
    if table.clock is not None:
        return table.clock
    free = [name for name in table.names if name not in channels and table.names.count(name) == 1]
    found = likeliest_clocks(table, free)
    if len(found) > 1:
        raise several_clocks(table, found)
    if not found and (doubts := [name for name in free if _might_be_clock(table, name)]):
        raise doubtful_clock(table, [f'column "{name}"' for name in doubts])
    return found[0] if found else None


def likeliest_clocks(table: Table, names: Sequence[str]) -> list[str]:
    """Dates, or else plain names for time, times of day, and last an index or a logger's name."""

    def those(test: Callable[[str], bool]) -> list[str]:
        return [name for name in names if name != table.unnamed_index and test(name)]

    def loggers() -> list[str]:
        return [name for name in names if _is_loggers_clock(table, name)]

    found = those(lambda name: holds_dates(table.frame[name]))
    found = found or those(
        lambda name: time_names.is_time(name) and _has_no_other_unit(table, name)
    )
    if found and all(map(time_names.may_be_temperature, found)):
        found += [name for name in loggers() if name not in found]
    if len(found) > 1:
        running = those(lambda name: name in found and _runs_one_way(_steps(table, name)))
        found = [n for n in found if n in running or not time_names.may_be_temperature(n)] or found
    found = found or those(lambda name: holds_times_of_day(table.frame[name])) or loggers()
    return found[:1] if _are_copies(table, found) else found


def grid_step(table: Table, name: str) -> float | None:
    """The step of a column that rises evenly but for jitter."""
    steps = _steps(table, name)
    step = float(steps.mean()) if len(steps) else 0.0
    return step if step > 0 and np.abs(steps - step).max() < GRID_JITTER * step else None


def several_clocks(table: Table, candidates: Sequence[str], what: str = "columns") -> DataError:
    return DataError(
        f"{table.origin} has several {what} that could be its time ({listing(candidates)}); "
        "name one with time, or give the sample time as dt"
    )


def doubtful_clock(table: Table, candidates: Sequence[str]) -> DataError:
    return DataError(
        f"{table.origin} may have its time in {listing(candidates)}; name a column of stamps "
        "with time, or give the sample time as dt (1 counts samples)"
    )


def _is_loggers_clock(table: Table, name: str) -> bool:
    if name == table.unnamed_index:
        return True
    if name != table.float_index and not time_names.is_loggers_clock(name):
        return False
    # Stamps out of order are for the record to refuse. Under other names they are a measurement.
    steps = _steps(table, name)
    return _runs_one_way(steps) or ("stamp" in name.lower() and bool(steps.any()))


def _might_be_clock(table: Table, name: str) -> bool:
    """A column that repeats a sample time, or that rises as time does under a name that may not."""
    if time_names.sampling_of(name, 1.0):
        values = _values(table, name)
        is_constant = len(values) > 1 and bool(values.min() == values.max() > 0)
        return is_constant or _is_grid(table, name)
    if time_names.mentions_time(name):
        steps = _steps(table, name)
        return _runs_one_way(steps) and float(np.mean(steps != 0)) >= ONE_WAY
    if not NAMELESS.fullmatch(name):
        return False
    # pandas writes its row numbers, filtered or not, under no name before the named columns.
    has_header = not all(map(NAMELESS.fullmatch, table.names))
    is_row_number = has_header and name == table.names[0] and table.frame[name].dtype.kind == "i"
    return not is_row_number and _is_grid(table, name)


def _is_grid(table: Table, name: str) -> bool:
    """Whether the column rises evenly, and by another step than a count of samples does."""
    return len(table.frame) >= FEWEST_ON_A_GRID and grid_step(table, name) not in (None, 1.0)


def _has_no_other_unit(table: Table, name: str) -> bool:
    """A row of units can show that T is a temperature."""
    unit = table.units.get(name)
    return not (unit and time_names.may_be_temperature(name) and not time_names.stated_unit(unit))


def _are_copies(table: Table, names: Sequence[str]) -> bool:
    units = {time_names.stated_unit(name) for name in names} - {None}
    return len(units) < 2 and all(table.frame[n].equals(table.frame[names[0]]) for n in names[1:])


def _runs_one_way(steps: Array) -> bool:
    up, down = int((steps > 0).sum()), int((steps < 0).sum())
    return max(up, down) >= ONE_WAY * (up + down) > 0


def _steps(table: Table, name: str) -> Array:
    return np.diff(_values(table, name))


def _values(table: Table, name: str) -> Array:
    """The finite numbers in a column. A stray word must not hide a clock."""
    try:
        values = table.numbers(name)
    except DataError:
        text = table.frame[name].astype(str).str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    return values[np.isfinite(values)]
