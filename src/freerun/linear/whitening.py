"""The noise model's part in a pass: whiten every column, and differentiate the innovations."""

import numpy as np

from freerun.arrays import Array
from freerun.linear.design import RESIDUAL
from freerun.models.noise import Arma, Predictor
from freerun.numerics.lanes import LANES

# The Kalman gain depends on the parameters at every start and gap, so the derivatives are
# differences. The parameters are of order one, and this leaves seven digits.
NUDGE = 1e-7


class Whitening:
    """`columns` receive the innovations' derivatives by the AR, then the MA coefficients."""

    def __init__(self, noise: Arma, width: int, columns: range) -> None:
        self._main, self._columns, self._nudged = Predictor(noise, width), columns, []
        for i in range(len(columns)):
            values = np.concatenate((noise.ar, noise.ma))
            values[i] += NUDGE
            self._nudged.append(Predictor(Arma(*np.split(values, [len(noise.ar)])), LANES))
        self.stationary = all(each.stationary for each in (self._main, *self._nudged))

    def apply(self, rows: Array, weight: Array) -> None:
        """Whiten the next block in place."""
        noise = rows[:, RESIDUAL].copy()
        rows[:, self._columns.start : self._columns.stop] = 0.0
        self._main.whiten(rows, weight)
        scratch = np.zeros((len(rows) if self._nudged else 0, LANES))
        for column, predictor in zip(self._columns, self._nudged, strict=True):
            scratch[:, 0] = noise
            predictor.whiten(scratch, weight)
            rows[:, column] = (scratch[:, 0] - rows[:, RESIDUAL]) / NUDGE

    def log_variances(self) -> Array:
        """The sum of the innovations' log variances, then its derivatives."""
        total = self._main.log_variance
        return np.array([total, *((each.log_variance - total) / NUDGE for each in self._nudged)])
