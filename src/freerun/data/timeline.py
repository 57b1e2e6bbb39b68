"""From a table to its stamps: which column is the clock, and what its cells mean."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from freerun.data.channels import listing
from freerun.data.table import Table
from freerun.display.units import SECONDS, unit_symbol
from freerun.errors import DataError

TIME_WORDS = ("t", "time", "times", "timestamp", "date", "datetime", "elapsed")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR_FIRST = re.compile(r"\d{4}(?:[-/.]\d{1,2}[-/.]\d{1,2}|-\d\d$|\d{4}T)")
YEAR_LAST = re.compile(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)\b")
MONTH_NAMED = re.compile(rf"(?=.*\d\d)(?:.*[^a-z])?{_MONTH}\W*\d", re.IGNORECASE)
TIME_OF_DAY = re.compile(r"\d+:\d\d:\d\d(?:\.\d+)?$")
COMPACT_DATES = (1800_01_01, 2200_01_01)  # 20240131, in a column named for dates
SERIAL_DATES = (10_000, 80_000)  # a spreadsheet's count of days, from 1927 to 2119
CENTURY_PIVOT = 69  # POSIX: the year 69 is 1969, and 68 is 2068


def own_clock(table: Table, channels: Collection[str]) -> str | None:
    """The one column of dates, or else the one named for time, among those that are no channel."""
    free = [name for name in table.names if name not in channels and table.names.count(name) == 1]
    dated = [name for name in free if _holds_dates(table.frame[name])]
    candidates = dated or [name for name in free if _named_for_time(name)]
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
    if TIME_OF_DAY.match(_first_cell(column)):
        durations = pd.to_timedelta(column.astype(str), errors="coerce")
        if durations.isna().any():
            raise table.cell_error(column, durations.isna(), "which is not a time like 13:05:00")
        return durations.to_numpy()
    return table.numbers(name)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [""]


def _named_for_time(name: str) -> bool:
    words = _words(name)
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
