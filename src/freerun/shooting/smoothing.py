"""Outputs with their noise taken off, so that their differences stand for derivatives."""

import math
from collections.abc import Sequence

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data

# Whittaker's smoother penalises third differences. Its width in samples is about the sixth root
# of the stiffness, so these go up by factors of two in width.
DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])
STIFFNESSES = 64.0 ** np.arange(-1, 7)
# Fewer measurements than this cannot tell noise from signal.
LEAST_MEASURED = 16
# One measurement in this many is left out, to choose the stiffness that predicts it best.
LEFT_OUT = 3


def smoothed(record: Data) -> Data:
    """The same record with smooth outputs, filled in between the first and last measurement."""
    return with_outputs(record, np.column_stack([_smooth(column) for column in record.y.T]))


def with_outputs(record: Data, outputs: Array) -> Data:
    """The same record with other measurements."""
    return Data(
        outputs,
        record.u,
        t=record.t,
        hold=record.hold,
        inputs=record.inputs,
        outputs=record.outputs,
        constants=record.constants,
    )


def time_scale(records: Sequence[Data]) -> float:
    """The time constant, or the time per radian, of the outputs while they move."""
    total, weight = 0.0, 0.0
    for record in records:
        for column in record.y.T:
            present = column == column
            changes, steps = np.abs(np.diff(column[present])), np.diff(record.t[present])
            moving = (changes > 0) & (steps > 0)
            if moving.any():
                shares = changes[moving] / np.ptp(column[present])
                total += shares @ np.log(steps[moving] / shares) / shares.sum()
                weight += 1
    # At its mean logarithmic speed, a decay or a sine crosses its range in e of those times.
    return math.exp(total / weight - 1) if weight else float(np.ptp(records[0].t)) or 1.0


def _smooth(values: Array) -> Array:
    measured = np.flatnonzero(values == values)
    if len(measured) < LEAST_MEASURED:
        return values
    span = slice(measured[0], measured[-1] + 1)
    inner, left_out = values[span], measured[1:-1:LEFT_OUT] - measured[0]
    thinned = inner.copy()
    thinned[left_out] = np.nan
    errors = [
        np.sum((_whittaker(thinned, stiffness) - inner)[left_out] ** 2) for stiffness in STIFFNESSES
    ]
    smooth = values.copy()
    smooth[span] = _whittaker(inner, STIFFNESSES[np.argmin(errors)])
    return smooth


def _whittaker(values: Array, stiffness: float) -> Array:
    from scipy.linalg.lapack import dpbsv

    present, order = values == values, len(DIFFERENCE) - 1
    bands = np.zeros((order + 1, len(values)))
    for lag in range(order + 1):
        products = stiffness * DIFFERENCE[lag:] * DIFFERENCE[: order + 1 - lag]
        bands[lag, : len(values) - lag] = np.convolve(np.ones(len(values) - order), products)
    bands[0] += present
    _, smooth, failed = dpbsv(bands, np.where(present, values, 0.0), lower=1)
    return values if failed else smooth
