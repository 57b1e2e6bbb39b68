"""The columns of a drive, which is all that a step is told about a record."""

from dataclasses import dataclass

from freerun.errors import DataError


@dataclass(frozen=True)
class Tap:
    """One column: an input, a clock or a constant, `lag` samples ago, or its rate since then."""

    source: str
    lag: int
    is_rate: bool = False


def missing_source(tap: Tap) -> DataError:
    """The error for a record that cannot fill a column."""
    return DataError(f'the formula uses "{tap.source}", which this record does not have')
