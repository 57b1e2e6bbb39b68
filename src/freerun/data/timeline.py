"""From a table to its rows in time: which column is the clock, and in what unit or zone."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from freerun.data.channels import listing
from freerun.data.dates import zone_of
from freerun.data.stamps import (
    holds_dates,
    holds_times_of_day,
    is_zoned,
    local_to_utc,
    stamps_of,
    with_time_of_day,
    words_in,
)
from freerun.data.table import Table
from freerun.display.units import SECONDS, unit_symbol
from freerun.errors import DataError

TIME_WORDS = ("t", "time", "times", "timestamp", "date", "datetime", "elapsed", "tout")


@dataclass(frozen=True)
class Calendar:
    """What the user said about how to read dates."""

    dayfirst: bool | None = None
    timezone: str | None = None


@dataclass(frozen=True)
class Timeline:
    """A table's rows, oldest first, with their stamps if it has a clock."""

    table: Table
    column: str | None = None
    stamps: np.ndarray | None = None
    unit: str | None = None
    zone: Any = None  # that of dates, which are then in UTC

    @property
    def description(self) -> str:
        clock = "" if self.column is None else f' (time from column "{self.column}")'
        return self.table.origin + clock


def timeline_of(
    table: Table,
    channels: Collection[str],
    time: str | int | None,
    calendar: Calendar,
    *,
    timed: bool = True,
) -> Timeline:
    """The table on the clock that `time` names, or on its own."""
    name = None
    if timed:
        name = _own_clock(table, channels) if time is None else table.resolve(str(time).strip())
    table = _without_blank_rows(table, timed=name is not None)
    if name is None:
        return Timeline(table)
    stamps = stamps_of(table, name, calendar.dayfirst)
    if stamps.dtype.kind == "M":
        stamps = with_time_of_day(table, stamps)
    if stamps[-1] < stamps[0] and 2 * (stamps[1:] > stamps[:-1]).sum() < len(stamps) - 1:
        table, stamps = replace(table, frame=table.frame.iloc[::-1]), stamps[::-1]
    if stamps.dtype.kind == "M":
        if is_zoned(table.frame[name]):
            zone = calendar.timezone or zone_of(table.frame[name]) or "UTC"
            return Timeline(table, name, stamps, zone=zone)
        stamps = local_to_utc(table, stamps, calendar.timezone)
        return Timeline(table, name, stamps, zone=calendar.timezone)
    if stamps.dtype.kind == "m":
        return Timeline(table, name, stamps)
    return Timeline(table, name, stamps, _stated_unit(table.units.get(name) or name))


def _own_clock(table: Table, channels: Collection[str]) -> str | None:
    """The one column of dates, or else the one named for time, among those that are no channel."""
    if table.clock is not None:
        return table.clock
    free = [name for name in table.names if name not in channels and table.names.count(name) == 1]
    dated = [name for name in free if holds_dates(table.frame[name])]
    candidates = dated or [name for name in free if _named_for_time(name)]
    candidates = candidates or [name for name in free if holds_times_of_day(table.frame[name])]
    if len(candidates) > 1:
        raise DataError(
            f"{table.origin} has several columns that could be its time ({listing(candidates)}); "
            "name one with time, or give the sample time as dt"
        )
    return candidates[0] if candidates else None


def _stated_unit(name: str) -> str | None:
    """The unit in a column's name: "s" for "Time (s)", "d" for "day"."""
    last = unit_symbol(words_in(name)[-1])
    return last if last in SECONDS else None


def _without_blank_rows(table: Table, *, timed: bool) -> Table:
    """With no clock, a blank row amid the data is a missing sample, and stays."""
    if not table.frame.iloc[:, 0].hasnans:
        return table
    keep = table.frame.notna().any(axis=1).to_numpy()
    if not keep.any():
        raise DataError(f"{table.origin} has no values")
    if not timed:
        keep = np.logical_or.accumulate(keep[::-1])[::-1]
    return replace(table, frame=table.frame[keep].infer_objects())


def _named_for_time(name: str) -> bool:
    words = words_in(re.sub(r"^(?:\w+\.)+(?=\w+$)", "", name))  # a struct's field
    if len(words) == 1:  # "day" and "seconds" are, but "h", "d" and "min" may be anything
        return words[0] in TIME_WORDS or (len(words[0]) > 2 and _is_unit_word(words[0]))
    rest = words[:-1] if _stated_unit(name) else words
    return all(word in (*TIME_WORDS, "stamp", "in", "utc") for word in rest)


def _is_unit_word(word: str) -> bool:
    return word != "min" and unit_symbol(word) in SECONDS
