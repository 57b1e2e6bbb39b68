"""From a table to its stamps: which column is the clock, and what its cells mean."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from freerun.data.cells import MONTH_NAMED, TIME_OF_DAY, YEAR_FIRST, YEAR_LAST
from freerun.data.channels import listing
from freerun.data.dates import zone_of
from freerun.data.table import Table
from freerun.display.units import SECONDS, unit_symbol
from freerun.errors import DataError

TIME_WORDS = ("t", "time", "times", "timestamp", "date", "datetime", "elapsed", "tout")

ZONED = re.compile(r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$")
# Hours ahead of UTC. CST, IST and the like each name several zones, and are left out.
ZONES = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2}
ZONES |= {"EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONE_NAME = re.compile(r"(?<=[\dM]) ?([A-Z]{2,4}T|UTC)$")
DAY = np.timedelta64(24, "h")
COMPACT_DATES = (1800_01_01, 2200_01_01)  # 20240131, in a column named for dates
SERIAL_DATES = (10_000, 80_000)  # a spreadsheet's count of days, from 1927 to 2119
CENTURY_PIVOT = 69  # POSIX: the year 69 is 1969, and 68 is 2068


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
        name = own_clock(table, channels) if time is None else table.resolve(str(time).strip())
    table = _without_blank_rows(table, timed=name is not None)
    if name is None:
        return Timeline(table)
    stamps = stamps_of(table, name, calendar.dayfirst)
    if stamps.dtype.kind == "M":
        stamps = _with_time_of_day(table, stamps)
    if stamps[-1] < stamps[0] and 2 * (stamps[1:] > stamps[:-1]).sum() < len(stamps) - 1:
        table, stamps = replace(table, frame=table.frame.iloc[::-1]), stamps[::-1]
    if stamps.dtype.kind == "M":
        if _is_zoned(table.frame[name]):
            zone = calendar.timezone or zone_of(table.frame[name]) or "UTC"
            return Timeline(table, name, stamps, zone=zone)
        stamps = _from_local(table, stamps, calendar.timezone)
        return Timeline(table, name, stamps, zone=calendar.timezone)
    if stamps.dtype.kind == "m":
        return Timeline(table, name, stamps)
    return Timeline(table, name, stamps, stated_unit(table.units.get(name) or name))


def own_clock(table: Table, channels: Collection[str]) -> str | None:
    """The one column of dates, or else the one named for time, among those that are no channel."""
    if table.clock is not None:
        return table.clock
    free = [name for name in table.names if name not in channels and table.names.count(name) == 1]
    dated = [name for name in free if _holds_dates(table.frame[name])]
    candidates = dated or [name for name in free if _named_for_time(name)]
    candidates = candidates or [name for name in free if _holds_times_of_day(table.frame[name])]
    if len(candidates) > 1:
        raise DataError(
            f"{table.origin} has several columns that could be its time ({listing(candidates)}); "
            "name one with time, or give the sample time as dt"
        )
    return candidates[0] if candidates else None


def stated_unit(name: str) -> str | None:
    """The unit in a column's name: "s" for "Time (s)", "d" for "day"."""
    last = unit_symbol(_words(name)[-1])
    return last if last in SECONDS else None


def stamps_of(table: Table, name: str, dayfirst: bool | None) -> np.ndarray:
    """The column as numbers, durations or dates in UTC."""
    column = table.column(name)
    if column.isna().any():
        raise table.cell_error(column, column.isna(), "but every row needs its time")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return _in_utc(pd.to_datetime(column, utc=True))
    if column.dtype.kind == "m" or column.dtype == np.float32:
        return column.to_numpy()
    if _holds_serial_dates(column):
        return _in_utc(pd.to_datetime(column, unit="D", origin="1899-12-30").dt.round("ms"))
    if _holds_dates(column):
        return _parse_dates(table, column.astype(str).str.strip(), dayfirst)
    if _holds_times_of_day(column):
        times = _times_of_day(table, column)
        midnights = np.cumsum(np.round(-np.diff(times) / DAY).astype(int))
        wraps = times.max() < DAY and len(np.unique(np.sign(np.diff(times) / DAY))) > 1
        return times + DAY * np.append(0, midnights) if wraps else times
    return table.numbers(name)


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


def _holds_times_of_day(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and bool(TIME_OF_DAY.match(_first_cell(column)))


def _times_of_day(table: Table, column: pd.Series) -> np.ndarray:
    text = column.astype(str).str.strip().str.upper().str.replace(",", ".")
    parts = text.str.extract(r"^(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)?$")
    if parts[0].isna().any():
        raise table.cell_error(column, parts[0].isna(), "which is not a time like 13:05:00")
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    hours = np.where(parts[3].isna(), hours, hours % 12 + 12 * (parts[3] == "PM"))
    return np.round(1e9 * (3600 * hours + 60 * minutes + seconds)).astype("timedelta64[ns]")


def _with_time_of_day(table: Table, dates: np.ndarray) -> np.ndarray:
    """Loggers often write the day in one column and the time in another."""
    columns = [column for _, column in table.frame.items() if _holds_times_of_day(column)]
    if len(columns) != 1 or (dates != dates.astype("datetime64[D]")).any():
        return dates
    return dates + _times_of_day(table, columns[0])


def _is_zoned(column: pd.Series) -> bool:
    first = _first_cell(column)
    return bool(ZONED.search(first) or ZONE_NAME.search(first))


def _from_local(table: Table, dates: np.ndarray, timezone: str | None) -> np.ndarray:
    """Dates that state no zone, in UTC."""
    if timezone is None:
        steps = np.diff(dates)
        back = np.flatnonzero((steps <= np.timedelta64(0)) & (steps > -DAY / 24))
        if len(back) and pd.Timestamp(dates[back[0]]).hour in (1, 2, 3):
            raise DataError(
                f"time in {table.origin} repeats or goes backward at "
                f"{pd.Timestamp(dates[back[0] + 1])}; if the clocks changed then, give the "
                'timezone, such as "Europe/Paris"'
            )
        return dates
    try:
        local = pd.Series(dates).dt.tz_localize(timezone, ambiguous="infer")
    except Exception as error:  # its class depends on pandas' library of zones
        raise DataError(
            f'the dates of {table.origin} cannot be read in timezone "{timezone}" ({error}); '
            'give the logger\'s own zone, such as "Europe/Paris", or none if it ignores summer time'
        ) from None
    return _in_utc(local.dt.tz_convert("UTC"))


def in_zone(stamps: np.ndarray | None, zone: Any) -> Any:
    """Dates in UTC as those of `zone`, if there is one."""
    if zone is None:
        return stamps
    try:
        return pd.DatetimeIndex(stamps, tz="UTC").tz_convert(zone)
    except (KeyError, TypeError, ValueError):
        raise DataError(f'timezone "{zone}" is unknown; give one such as "Europe/Paris"') from None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [""]


def _named_for_time(name: str) -> bool:
    words = _words(re.sub(r"^(?:\w+\.)+(?=\w+$)", "", name))  # a struct's field
    if len(words) == 1:  # "day" and "seconds" are, but "h", "d" and "min" may be anything
        return words[0] in TIME_WORDS or (len(words[0]) > 2 and _is_unit_word(words[0]))
    rest = words[:-1] if stated_unit(name) else words
    return all(word in (*TIME_WORDS, "stamp", "in", "utc") for word in rest)


def _is_unit_word(word: str) -> bool:
    return word != "min" and unit_symbol(word) in SECONDS


def _first_cell(column: pd.Series) -> str:
    first = column.first_valid_index()
    return "" if first is None else str(column[first]).strip()


def _holds_serial_dates(column: pd.Series) -> bool:
    named = column.dtype.kind in "iuf" and {"date", "datetime"} & set(_words(str(column.name)))
    return bool(named and column.between(*SERIAL_DATES).all())


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "iu":
        named = {"date", "day"} & set(_words(str(column.name)))
        return bool(named and column.between(*COMPACT_DATES).all())
    if column.dtype.kind != "O":
        return False
    first = _first_cell(column)
    return any(form.match(first) for form in (YEAR_FIRST, YEAR_LAST, MONTH_NAMED))


def _parse_dates(table: Table, text: pd.Series, dayfirst: bool | None) -> np.ndarray:
    if ZONE_NAME.search(text.iloc[0]):
        zones = text.str.extract(ZONE_NAME)[0]
        if zones.nunique() > 1 and (unknown := ~zones.isin(ZONES)).any():
            raise table.cell_error(text, unknown, "whose zone is unclear; write it as -06:00")
        text = text.str.replace(ZONE_NAME, lambda z: f"{ZONES.get(z[1], 0):+03d}:00", regex=True)
    year_last = YEAR_LAST.match(text.iloc[0])
    if year_last is None:
        readings = [_unambiguous_dates(text)]
    else:
        orders = (True, False) if dayfirst is None else (dayfirst,)
        readings = [_unambiguous_dates(_year_first(text, order)) for order in orders]
    best = min(readings, key=lambda dates: dates.isna().sum())
    if best.isna().any():
        raise table.cell_error(text, best.isna(), "which is not a date like the others")
    rivals = any(dates.notna().all() and (dates != best).any() for dates in readings)
    # With a two-digit year, 24/01/05 may also have its year first.
    if rivals or (year_last and dayfirst is None and len(year_last[3]) == 2):
        raise DataError(
            f'the dates in column "{text.name}" of {table.origin}, such as "{text.iloc[0]}", can '
            "be read in more than one order; give dayfirst=True for day/month/year, or "
            "dayfirst=False for month/day/year"
        )
    return _in_utc(best)


def _year_first(text: pd.Series, dayfirst: bool) -> pd.Series:
    def reorder(match: re.Match[str]) -> str:
        day, month = (match[1], match[2]) if dayfirst else (match[2], match[1])
        year = int(match[3])
        if year < 100:
            year += 1900 if year >= CENTURY_PIVOT else 2000
        return f"{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "invalid"

    return text.str.replace(YEAR_LAST, reorder, regex=True)


def _unambiguous_dates(text: pd.Series) -> pd.Series:
    """Dates with the year first or the month in words; NaT for any other cell."""
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if dates.notna().all():
        return dates
    clear = text.map(lambda cell: bool(YEAR_FIRST.match(cell) or MONTH_NAMED.match(cell)))
    return pd.to_datetime(text.where(clear), format="mixed", utc=True, errors="coerce")


def _in_utc(dates: pd.Series) -> np.ndarray:
    return dates.dt.tz_localize(None).to_numpy()
