"""From a source to a table: named columns, before any is taken for time or for a channel."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from freerun.arrays import Array
from freerun.data.channels import not_found
from freerun.data.delimited import read_delimited
from freerun.errors import DataError

# The reader for each suffix. Any other file is taken for delimited text.
READERS: dict[str, Callable[[Path], pd.DataFrame]] = {".csv": read_delimited}
BINARY_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".mat", ".h5", ".npy", ".npz")


@dataclass(frozen=True)
class Table:
    """The columns of one source. `origin` names it in messages."""

    origin: str
    frame: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def column(self, name: str) -> pd.Series:
        name = name.strip()
        if name not in self.names:
            named = [each for each in self.names if each]
            # A first row with blank cells is most likely a title.
            where = self.origin if named == self.names else f"the first row of {self.origin}"
            raise not_found("column", name, where, named)
        if self.names.count(name) > 1:
            raise DataError(f'{self.origin} has more than one column "{name}"; rename the others')
        return self.frame[name]

    def numbers(self, name: str, missing: tuple[Any, ...] = ()) -> Array:
        """A column as floats, NaN where it is empty or holds one of the `missing` marks."""
        column = self.column(name)
        if column.dtype.kind in "cmM":
            raise DataError(
                f'column "{name}" of {self.origin} holds {column.dtype}, not real numbers'
            )
        if column.dtype.kind not in "biuf":
            column = self._parsed(column, missing)
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if not missing:
            return values
        marks = pd.to_numeric(pd.Series(missing), errors="coerce").to_numpy(dtype=np.float64)
        if column.dtype == np.float32:
            marks = marks.astype(np.float32)
        return np.where(np.isin(values, marks), np.nan, values)

    def cell_error(self, column: pd.Series, bad: Any, problem: str) -> DataError:
        """The error for the first cell that `bad` marks."""
        position = int(np.argmax(np.asarray(bad)))
        cell = column.iloc[position]
        found = "is empty" if pd.isna(cell) else f'has "{cell}"'
        where = f"in data row {column.index[position] + 1}"
        return DataError(f'column "{column.name}" of {self.origin} {found} {where}, {problem}')

    def _parsed(self, column: pd.Series, missing: tuple[Any, ...]) -> pd.Series:
        text = column.astype("string").str.strip().replace({"True": "1", "False": "0"})
        absent = text.isna() | text.isin(["", "nan", "NaN", *map(str, missing)])
        numbers = pd.to_numeric(text.mask(absent), errors="coerce")
        if (bad := numbers.isna() & ~absent).any():
            advice = "write plain numbers with a decimal point, or name a mark for gaps in missing"
            raise self.cell_error(column, bad, f"which is not a number; {advice}")
        return numbers


def load_table(source: Any, sheet: str | int | None = None) -> Table:
    """The table in a DataFrame or a file."""
    if isinstance(source, pd.DataFrame):
        origin, frame = "the DataFrame", _index_as_column(source)
    elif isinstance(source, str | os.PathLike):
        origin, frame = Path(source).name, _read_file(Path(source).expanduser())
    else:
        raise DataError(
            f"cannot read a {type(source).__name__}; give a path or a DataFrame, "
            "or build a record from arrays with freerun.Data(y, u)"
        )
    if sheet is not None:
        raise DataError(f"sheet={sheet!r} was given, but {origin} is not a workbook")
    if frame.empty:
        raise DataError(f"{origin} has no rows of data")
    return Table(origin, frame.set_axis([str(name).strip() for name in frame.columns], axis=1))


def _read_file(path: Path) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in BINARY_SUFFIXES:
        raise DataError(
            f"{path.name} is not a CSV file; save it as one, or load it and pass the DataFrame"
        )
    try:
        return READERS.get(suffix, read_delimited)(path)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None


def _index_as_column(frame: pd.DataFrame) -> pd.DataFrame:
    """An index of dates, or one with a name, may be the clock."""
    dated = frame.index.dtype.kind in "mM" or isinstance(frame.index, pd.PeriodIndex)
    named = [name for name in frame.index.names if name is not None]
    keep = (dated or bool(named)) and not any(name in frame.columns for name in named)
    return frame.reset_index(drop=not keep, allow_duplicates=True)
