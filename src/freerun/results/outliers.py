"""Pointing to the outliers that a least-squares fit has had to follow."""

from collections.abc import Sequence

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.numerics.robust import outliers

# A longer record is looked at through about this many of its samples.
MOST_SAMPLES = 65_536
# Errors below this share of the output's movement are rounding.
ROUNDING = 1e-6
LISTED = 3


def outlier_warnings(records: Sequence[Data], simulated: Sequence[Array]) -> tuple[str, ...]:
    """One for each output of a record whose squared error is much a few spikes' doing."""
    messages = []
    for index, (record, run) in enumerate(zip(records, simulated, strict=True)):
        every = 1 + len(record) // MOST_SAMPLES
        for o, name in enumerate(record.outputs):
            measured = record.y[::every, o]
            errors = measured - run[::every, o]
            rows = outliers(errors)
            if len(rows) and abs(errors[rows[0]]) > ROUNDING * np.nanstd(measured):
                where = f" of record {index}" if len(records) > 1 else ""
                listed = ", ".join(map(str, rows[:LISTED] * every))
                messages.append(
                    f'"{name}" has {len(rows) * every} outlier(s), the largest in row(s) {listed}'
                    f'{where}; they pull the fit, so use loss="cauchy" or set them to NaN'
                )
    return tuple(messages)
