"""Faults in a record that show against any model's free run: spikes, clipping, drift, stillness."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from freerun.arrays import Array, frozen
from freerun.data.record import Data
from freerun.models.estimate import Estimate
from freerun.numerics.dense import invert_information
from freerun.numerics.jit import kernel
from freerun.numerics.robust import outliers

# A longer record is looked at through about this many of its samples.
MOST_SAMPLES = 32_768
# Errors below this share of the output's range are no fault, whatever their pattern.
NEGLIGIBLE = 1e-3
# Outliers raise the errors' kurtosis, which is 3 for Gaussian noise, beyond this.
HEAVY_TAILS, LISTED = 4.5, 3
# A sensor is clipped when this share of its samples sit on one end of its range while the model
# moves by this share of the range. A signal of few levels sits on its ends by nature.
AT_END, MOVING, FEW_LEVELS = 0.02, 0.04, 20
# A drift is looked for behind errors of this share of the range and this correlation from sample
# to sample. It counts at this many standard errors, and this share of the range over the record.
SIZEABLE, SMOOTH, SURE, DRIFTING = 0.02, 0.8, 6.0, 0.2
LAGS, FEWEST, DRIFT_ROWS = 4, 30, 2048
# A record is too sparse below this share measured, with fewer than so many for each parameter,
# the level and the initial state.
SPARSE, PER_PARAMETER = 0.1, 5


def record_warnings(records: Sequence[Data], estimate: Estimate) -> tuple[str, ...]:
    """For each output of each record."""
    messages = []
    for index, (record, run) in enumerate(zip(records, estimate.simulated, strict=True)):
        where = f" in record {index}" if len(records) > 1 else ""
        for o, name in enumerate(record.outputs):
            causes = _causes(record, o, run[:, o], estimate, alone=len(records) == 1)
            messages += [f'"{name}"{where} {cause}' for cause in causes]
    return tuple(messages)


def _causes(
    record: Data, output: int, run: Array, estimate: Estimate, alone: bool
) -> Iterator[str]:
    every = 1 + len(record) // MOST_SAMPLES
    y, run = frozen(record.y[::every, output]), frozen(run[::every])
    count, low, high, at_low, at_high, variance, kurtosis, memory = _survey(y, run)
    if (
        alone
        and count < min(SPARSE * len(y), PER_PARAMETER * (len(estimate.params) + 2))
        and every == 1
    ):
        yield f"is almost all missing: {count} measurements for {len(estimate.params)} parameters"
    if alone and low == high and len(record.outputs) == 1 and not estimate.warnings:
        yield "is constant, so it says nothing of the dynamics"
    if not (NEGLIGIBLE * (high - low)) ** 2 < variance < math.inf or low == high:
        return
    if kurtosis > HEAVY_TAILS and "loss" not in estimate.details and len(rows := outliers(y - run)):
        listed = ", ".join(map(str, rows[:LISTED] * every))
        yield (
            f"has {len(rows) * every} outlier(s), the largest in row(s) {listed}; they pull the "
            'fit, so set them to NaN, or use loss="cauchy" where the estimator has it'
        )
    for end, times in ((low, at_low), (high, at_high)):
        is_stuck = times > max(AT_END * count, 4) and run[y == end].std() > MOVING * (high - low)
        if is_stuck and len(np.unique(y[~np.isnan(y)])) > FEW_LEVELS:
            yield (
                f"stays at {end:g} in {times / count:.0%} of its samples while the model moves, "
                "as a saturated sensor does; set those to NaN, or put the limit in a formula"
            )
    if not record.inputs or count < FEWEST:
        return
    is_sizeable = variance > (SIZEABLE * (high - low)) ** 2
    suspect = memory > SMOOTH and is_sizeable and not estimate.warnings
    if suspect and _drift(record.y[:, output], record.u) > DRIFTING * (high - low):
        yield "has a drift that its inputs do not explain, which biases the gain and slow poles"
    is_still = (record.u[-1] == record.u[0]).all() and (record.u == record.u[0]).all()
    if alone and is_still and variance > np.nanvar(y) / 2:
        yield "moves while the input is constant, which gives too little excitation"


def _drift(y: Array, u: Array) -> float:
    """Over the record, from a regression on the recent past and on time; 0 unless it is sure.

    The errors themselves may not show it, since a slow pole will have taken most of it up.
    """
    every = 1 + len(y) // DRIFT_ROWS
    past = [signal[LAGS - k : len(y) - k : every] for signal in (y, *u.T) for k in range(LAGS + 1)]
    table = np.array([past[0], np.arange(LAGS, len(y), every) / len(y), *past[1:]])
    table = table[:, ~np.isnan(table[: LAGS + 2].sum(axis=0))]
    size, count = table.shape
    if count < 3 * size:
        return 0.0
    table -= table.mean(axis=1, keepdims=True)
    moments = table @ table.T
    inverse, _ = invert_information(moments[1:, 1:])
    weights = inverse @ moments[0, 1:]
    left = table[0] - weights @ table[1:]
    if not weights[0] ** 2 > SURE**2 * inverse[0, 0] * (left @ left) / count:
        return 0.0
    return float(abs(weights[0]) / max(abs(1 - weights[1 : LAGS + 1].sum()), 1 / len(y)))


@kernel
def _survey(y: Array, run: Array) -> tuple[int, float, float, int, int, float, float, float]:
    """The count and range of y, how often it is at each end; then of the errors, the variance,
    the kurtosis and the correlation of each with the last."""
    count = at_low = at_high = 0
    low, high = math.inf, -math.inf
    e1 = e2 = e4 = lagged = last = 0.0
    for k in range(len(y)):
        if y[k] == y[k]:
            error, count = y[k] - run[k], count + 1
            at_low = 1 if y[k] < low else at_low + (y[k] == low)
            at_high = 1 if y[k] > high else at_high + (y[k] == high)
            low, high = min(low, y[k]), max(high, y[k])
            e1, e2, e4 = e1 + error, e2 + error * error, e4 + (error * error) ** 2
            lagged, last = lagged + error * last, error
    spread = e2 - e1 * e1 / count
    return count, low, high, at_low, at_high, spread / count, count * e4 / (e2 * e2), lagged / e2
