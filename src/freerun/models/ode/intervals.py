"""The drive of a differential equation: row k describes the interval that ends at sample k.

The first interval is empty, unless the formula states initial values: then it begins at time 0.
"""

from collections.abc import Sequence

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import DataError
from freerun.models.ode.layout import BUDGET_COLUMN, ORIGIN_COLUMN, SLACK_COLUMN, SPAN_COLUMN
from freerun.models.taps import Tap, missing_source

# No formula can spell these.
LEADING_TAPS = (Tap("#span", 0), Tap("#budget", 0), Tap("#origin", 0), Tap("#slack", 0))
# Steps that any interval may take, enough for about fifteen periods of an oscillation, and steps
# that a record shares out among its intervals. A trial that needs more is taken to be hopeless.
STEPS_PER_SAMPLE = 1000
STEPS_PER_RECORD = 100_000


def interval_drive(
    taps: Sequence[Tap], record: Data, *, from_origin: bool, at_rest: bool, effort: float
) -> Array:
    """The rows. A tap with lag 1 is the value as the interval begins, or its rate during it."""
    count = len(record.u)
    if from_origin and record.start < 0:
        raise DataError(
            f"the formula gives a value at time 0, but the record starts before it, at "
            f"{record.start:g}; cut it with data.between(0), or pass the values as initial"
        )
    drive = np.zeros((count, len(taps)))
    spans = drive[:, SPAN_COLUMN]
    spans[0] = record.start if from_origin else 0.0
    spans[1:] = record.dt or np.diff(record.t)
    shares = np.maximum(spans / (spans.sum() or 1.0), 1 / count)
    drive[:, BUDGET_COLUMN] = effort * (STEPS_PER_SAMPLE + STEPS_PER_RECORD * shares)
    drive[0, ORIGIN_COLUMN] = from_origin
    drive[:, SLACK_COLUMN] = 1.0
    for column, tap in list(zip(drive.T, taps, strict=True))[len(LEADING_TAPS) :]:
        if tap.source in record.inputs:
            index = record.inputs.index(tap.source)
            values = record.u[:, index]
            if not tap.is_rate:
                column[: tap.lag] = 0.0 if at_rest else values[0]
                column[tap.lag :] = values[: count - tap.lag]
            elif record.hold[index] == "foh":
                np.divide(np.diff(values), spans[1:], out=column[1:], where=spans[1:] > 0)
        elif tap.source == "t" and tap.is_rate:
            column[:] = 1.0
        elif tap.source == "t":
            column[: tap.lag] = record.start - spans[0]
            column[tap.lag :] = record.t[: count - tap.lag]
        elif tap.source in record.constants:
            column[:] = record.constants[tap.source]
        else:
            raise missing_source(tap)
    return drive


def loosened(drive: Array, slack: float, effort: float) -> Array:
    """The same drive, for an integration that may err this many times as much.

    `effort` multiplies the steps that it may take.
    """
    loose = drive.copy()
    loose[:, SLACK_COLUMN] = slack
    loose[:, BUDGET_COLUMN] *= effort
    return loose


def settling_row(taps: Sequence[Tap], drive: Array) -> Array:
    """A typical interval, with time and the inputs standing still as they were before a record."""
    row: Array = np.where([tap.is_rate for tap in taps], 0.0, drive[0])
    row[SPAN_COLUMN] = drive[:, SPAN_COLUMN].sum() / max(len(drive) - 1, 1) or 1.0
    row[ORIGIN_COLUMN] = 0.0
    return row
