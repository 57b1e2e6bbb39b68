"""Outputs with their noise taken off, so that their differences stand for derivatives."""

import math
from collections.abc import Sequence

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data

# Whittaker's smoother penalises third differences. Its width in samples is about the sixth root
# of the stiffness, so these go up by factors of two in width.
DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])
STIFFNESSES: Array = 64 ** np.arange(-1.0, 7.0)
# Fewer measurements than this cannot tell noise from signal.
LEAST_MEASURED = 16
# One measurement in this many is left out, to choose the stiffness that predicts it best.
LEFT_OUT = 3


def smoothed(record: Data) -> Data:
    """The same record with smooth outputs, filled in between the first and last measurement."""
    return record.measuring(np.column_stack([_smooth(column) for column in record.y.T]))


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
    roughness = _roughness(len(inner))
    errors = _whittaker(thinned, roughness, STIFFNESSES)[:, left_out] - inner[left_out]
    best = np.argmin((errors**2).sum(axis=1))
    smooth = values.copy()
    smooth[span] = _whittaker(inner, roughness, STIFFNESSES[best : best + 1])[0]
    return smooth


def _roughness(length: int) -> Array:
    """The lower bands of the quadratic form that sums the squared differences."""
    order = len(DIFFERENCE) - 1
    bands, rows = np.zeros((order + 1, length), order="F"), np.ones(length - order)
    for lag in range(order + 1):
        products = DIFFERENCE[lag:] * DIFFERENCE[: order + 1 - lag]
        bands[lag, : length - lag] = np.convolve(rows, products)
    return bands


def _whittaker(values: Array, roughness: Array, stiffnesses: Array) -> Array:
    """One smooth row for each stiffness."""
    from scipy.linalg.lapack import dpbsv

    present = values == values
    known, rows = np.where(present, values, 0.0), np.empty((len(stiffnesses), len(values)))
    for row, stiffness in zip(rows, stiffnesses.tolist(), strict=True):
        bands = stiffness * roughness
        bands[0] += present
        _, smooth, failed = dpbsv(bands, known, lower=1, overwrite_ab=1)
        row[:] = values if failed else smooth
    return rows
