"""Comma-separated text with one row of names."""

from pathlib import Path
from typing import BinaryIO

import pandas as pd

from freerun.errors import DataError

EXPECTED = "expected comma-separated values under one row of column names"
OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}


def read_delimited(path: Path) -> pd.DataFrame:
    """The file's columns under their names as written, repeats included."""
    try:
        with path.open("rb") as file:
            names = _first_rows(file, 1)
            _require_commas(names, path)
            # Left to itself, pandas shifts the names when the first row of values is longer.
            _first_rows(file, 2)
            frame = pd.read_csv(
                file,
                skipinitialspace=True,
                skip_blank_lines=len(names) > 1,  # in a lone column, a blank line is a gap
                low_memory=False,
            )
    except UnicodeDecodeError:
        raise DataError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from None
    except pd.errors.EmptyDataError:
        raise DataError(f"{path.name} is empty; {EXPECTED}") from None
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise DataError(f"cannot read {path.name} ({cause}); {EXPECTED}") from None
    if frame.shape[1] != len(names):
        raise DataError(f"{path.name} starts with a blank line; {EXPECTED}")
    return frame.set_axis(names, axis=1)


def _first_rows(file: BinaryIO, count: int) -> list[str]:
    """Parse `count` rows, rewind, and return the cells of the first."""
    head = pd.read_csv(
        file, header=None, nrows=count, dtype=str, na_filter=False, skipinitialspace=True
    )
    file.seek(0)
    return list(head.iloc[0])


def _require_commas(names: list[str], path: Path) -> None:
    for separator, word in OTHER_SEPARATORS.items():
        if len(names) == 1 and separator in names[0]:
            raise DataError(
                f"{path.name} is separated by {word}; save it with commas, "
                "or load it with pandas.read_csv and pass the DataFrame"
            )
