"""ARMA noise and its Kalman predictor, which is exact at the start and across missing samples."""

import math
from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array
from freerun.numerics.jit import kernel
from freerun.numerics.lanes import LANES, load, madd, splat, spread, store

# The predictor's gain has settled once its variance changes by less than this.
SETTLED = 1e-15
# Doubling the horizon this often sums the stationary variance of any pole below 1 - 1e-12.
DOUBLINGS = 46
UNKNOWN = 1e7  # a variance that the first samples override, and that rounding can still undo
_NO_FORECAST = np.zeros(0)


@dataclass(frozen=True)
class Arma:
    """v = (1 + ma1 q^-1 + ...) / (1 + ar1 q^-1 + ...) e, with e white."""

    ar: Array
    ma: Array

    def forecast(self, values: Array, horizon: int) -> Array:
        """Each value predicted from those at least `horizon` samples earlier; NaN is missing."""
        predictor = Predictor(self, LANES)
        if not predictor.stationary:
            predictor.forget()
        transition = np.eye(len(predictor.feedback), k=1)
        transition[:, 0] = predictor.feedback
        ahead = np.linalg.matrix_power(transition, horizon - 1)[0].copy()
        forecasts = np.zeros(len(values) + min(horizon, len(values)))
        for start in range(0, len(values), 4096):
            block = values[start : start + 4096]
            rows = np.zeros((len(block), LANES))
            rows[:, 0] = np.nan_to_num(block)
            later = forecasts[start + horizon : start + horizon + len(block)]
            if len(later) == len(block):
                predictor.whiten(rows, 1.0 - np.isnan(block), ahead, later)
        return forecasts[: len(values)]


class Predictor:
    """Turns columns of noise into innovations of equal variance, one block after another."""

    def __init__(self, noise: Arma, width: int) -> None:
        self.feedback, self._shock, self._variance = _state_space(noise.ar, noise.ma)
        self._state = np.zeros((len(self.feedback) + 1, width))
        self.stationary = bool(self._variance[0, 0] < math.inf)
        self.log_variance = 0.0  # of the innovations so far, in units of var(e)

    def forget(self) -> None:
        """Start from an unknown state, as a series without a stationary variance must."""
        self._variance[:] = 0.0
        self._variance[:-1, :-1] = UNKNOWN * np.eye(len(self.feedback))

    def whiten(
        self,
        rows: Array,
        weight: Array,
        ahead: Array = _NO_FORECAST,
        forecasts: Array = _NO_FORECAST,
    ) -> None:
        """In place. Rows of zero `weight` are missing, and become zero; it may be empty.

        `forecasts` receives the first column's next state, times `ahead`, after each row.
        """
        self.log_variance += _innovate(
            self.feedback, self._shock, self._variance, self._state, rows, weight, ahead, forecasts
        )


@kernel
def _state_space(ar: Array, ma: Array) -> tuple[Array, Array, Array]:
    """x+ = T x + shock e and v = x[0], with T's first column and the stationary variance of x."""
    size = max(len(ar), len(ma) + 1)
    feedback, shock = np.zeros(size), np.zeros(size)
    shock[0] = 1.0
    for i in range(len(ar)):
        feedback[i] = -ar[i]
    for i in range(len(ma)):
        shock[i + 1] = ma[i]
    variance, power = np.zeros((size + 1, size + 1)), np.zeros((size, size))
    for i in range(size):
        power[i, 0] = feedback[i]
        if i + 1 < size:
            power[i, i + 1] = 1.0
        for j in range(size):
            variance[i, j] = shock[i] * shock[j]
    carried, squared = np.zeros((size, size)), np.zeros((size, size))
    for _ in range(DOUBLINGS):
        remaining = 0.0
        for i in range(size):
            for j in range(size):
                carried[i, j] = squared[i, j] = 0.0
                for k in range(size):
                    carried[i, j] += power[i, k] * variance[k, j]
                    squared[i, j] += power[i, k] * power[k, j]
                remaining += squared[i, j] ** 2
        for i in range(size):
            for j in range(size):
                for k in range(size):
                    variance[i, j] += carried[i, k] * power[j, k]
        power, squared = squared, power
        if remaining < 1e-20:
            return feedback, shock, variance
    variance[0, 0] = math.inf
    return feedback, shock, variance


@kernel
def _innovate(
    feedback: Array,
    shock: Array,
    variance: Array,
    state: Array,
    rows: Array,
    weight: Array,
    ahead: Array,
    forecasts: Array,
) -> float:
    size, width = len(feedback), rows.shape[1]
    gain, first = np.zeros(size + 1), np.zeros(size + 1)
    settled, scale, log_variance, total = False, 0.0, 0.0, 0.0
    for k in range(len(rows)):
        present = len(weight) == 0 or weight[k] > 0
        if not (settled and present):
            # The state's last row and column stay zero, which is what T shifts in.
            own = variance[0, 0]
            scale, log_variance = (1.0 / math.sqrt(own), math.log(own)) if present else (0.0, 0.0)
            for i in range(size):
                first[i] = variance[i + 1, 0]
                gain[i] = feedback[i] + first[i] / own if present else 0.0
            change = 0.0
            for i in range(size):
                for j in range(size):
                    value = variance[i + 1, j + 1] + shock[i] * shock[j]
                    if present:
                        value -= first[i] * first[j] / own
                    else:
                        value += feedback[i] * (feedback[j] * own + first[j])
                        value += feedback[j] * first[i]
                    change += abs(value - variance[i, j])
                    variance[i, j] = value
            settled = present and change < SETTLED * size * own
        total += log_variance
        for lane in range(0, width, LANES):
            predicted = load(state, lane)
            error = madd(predicted, splat(-1.0), load(rows, k * width + lane))
            for i in range(size):
                moved = madd(spread(feedback, i), predicted, load(state, (i + 1) * width + lane))
                store(state, i * width + lane, madd(spread(gain, i), error, moved))
            store(rows, k * width + lane, madd(error, splat(scale), splat(0.0)))
        for i in range(len(ahead)):
            forecasts[k] += ahead[i] * state[i, 0]
    return total
