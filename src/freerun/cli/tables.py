"""Tables as CSV, in which text stays text in a spreadsheet."""

import csv
from collections.abc import Sequence
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame, DatetimeIndex

    from freerun.arrays import Array

# A spreadsheet runs a cell that begins with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@")
ROWS_AT_ONCE = 4096  # one format call for many rows is several times faster than one each


def write_signals(
    to: IO[str],
    names: Sequence[str],
    values: "Array",
    t: "Array",
    dates: "DatetimeIndex | None" = None,
) -> None:
    """A column of time, one of any dates, and then the values with all their digits."""
    clocks: dict[str, Any] = {"time": t}
    if dates is not None:
        clocks["date"] = dates.astype(str)
    header = [
        _as_text(name) for name in (*(name + "_" * (name in names) for name in clocks), *names)
    ]
    # Some spreadsheets split at semicolons and tabs, which would bare the rest of a name.
    is_splittable = any(mark in name for name in names for mark in ";\t\r")
    quoting: Any = csv.QUOTE_ALL if is_splittable else csv.QUOTE_MINIMAL
    csv.writer(to, lineterminator="\n", quoting=quoting).writerow(header)
    line = "%.15g" + ",%s" * (len(header) - 1) + "\n"
    for start in range(0, len(t), ROWS_AT_ONCE):
        block = [
            each[start : start + ROWS_AT_ONCE].tolist() for each in (*clocks.values(), *values.T)
        ]
        to.write(line * len(block[0]) % tuple(chain.from_iterable(zip(*block, strict=True))))


def write_table(to: IO[str], table: "DataFrame") -> None:
    """Text is always quoted, since some spreadsheets also split at semicolons and tabs."""
    writer = csv.writer(to, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in [table.columns, *table.astype(object).fillna("").itertuples(index=False)]:
        writer.writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in row)


def _as_text(cell: str) -> str:
    return "'" * cell.lstrip().startswith(FORMULA_STARTS) + cell
