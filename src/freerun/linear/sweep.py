"""One pass over one channel as the cost sees it, and the moments that it leaves."""

import math
from collections.abc import Iterator

import numpy as np

from freerun.arrays import Array
from freerun.linear.channel import Channel, Design
from freerun.linear.design import RESIDUAL
from freerun.models.noise import Arma, Predictor
from freerun.models.transitions import padded
from freerun.numerics.jit import kernel
from freerun.numerics.moments import project


class Sweep:
    """One channel's rows as the cost sees them: whitened and weighted.

    After the channel's own columns come the filtered residuals of the IV methods, if `filtered`,
    then the derivatives by the noise parameters.
    """

    def __init__(
        self, channel: Channel, theta: Array, prefilter: Array, filtered: bool, free_noise: bool
    ) -> None:
        self.channel, self._prefilter, self._filtered = channel, prefilter, filtered
        ar, ma = channel.layout.ar[channel.output], channel.layout.ma[channel.output]
        has_noise = len(theta) > channel.layout.plant_size
        self.noise_rows = []
        if has_noise and free_noise:
            self.noise_rows = [*range(ar.start, ar.stop), *range(ma.start, ma.stop)]
        first = channel.used + filtered * channel.order
        self.used = first + len(self.noise_rows)
        self.noise_columns = range(first, self.used)
        self.width = padded(max(self.used, channel.reach(filtered)))
        self.whitening = None
        if has_noise:
            self.whitening = Predictor(Arma(theta[ar], theta[ma]), self.width, self.noise_columns)
        self.determinant = np.zeros(0)  # how each unknown scales the residual
        self.design = self.redesign(theta)

    def redesign(self, theta: Array) -> Design:
        """The combinations for other linear unknowns, on the same columns."""
        design = self.channel.design(theta, self._prefilter, self.used)
        if len(self.noise_rows):
            design.jacobian[self.noise_rows, self.noise_columns] = 1.0
        if len(self.determinant):
            design.jacobian[:, RESIDUAL] = self.determinant
        return design

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Each block's first sample and rows."""
        weights = self.channel.series.weight
        prefilter = self._prefilter if self._filtered else None
        for start, rows in self.channel.blocks(self.design, self.width, prefilter):
            weight = weights[start : start + len(rows)]
            if self.whitening:
                self.whitening.whiten(rows, weight)
            if len(weight):
                _weigh(rows, weight)
            yield start, rows


class Moments:
    """The sums of products of one sweep's columns."""

    def __init__(self, sweep: Sweep, gram: Array, weight: float, errors: Array) -> None:
        self.errors = errors  # empty unless they were kept
        self.sweep, self.gram = sweep, gram if weight == 1 else gram * weight

    def count_determinant(self, log_variance: float, slopes: Array) -> None:
        """Scale by the innovations' mean variance, which makes the cost an exact likelihood."""
        self.gram *= math.exp(log_variance)
        self.sweep.determinant = slopes / 2
        self.sweep.design = self.sweep.redesign(self.sweep.design.theta)

    def add_to(self, hessian: Array, gradient: Array, design: Design) -> tuple[float, float]:
        """Add J'J and J'r at `design`; return r'r, and the size of what was cancelled in it."""
        residual, magnitude = _moved_residual(self.gram, self.sweep.design.output, design.output)
        jacobian = design.jacobian
        return project(self.gram, jacobian, jacobian, residual, hessian, gradient), magnitude


@kernel
def _moved_residual(gram: Array, old: Array, new: Array) -> tuple[Array, float]:
    residual, magnitude = np.zeros(len(old)), 0.0
    for j in range(len(old)):
        residual[j] = old[j] - new[j]
        magnitude += abs(residual[j]) * math.sqrt(gram[j, j])
    residual[RESIDUAL] = 1.0
    return residual, magnitude * magnitude


@kernel
def _weigh(rows: Array, weight: Array) -> None:
    for k in range(len(rows)):
        if weight[k] != 1:
            for j in range(rows.shape[1]):
                rows[k, j] *= weight[k]
