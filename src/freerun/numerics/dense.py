"""Small dense normal equations: the damped solve and the covariance."""

import math
from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array, Mask
from freerun.numerics.jit import kernel

# A pivot below this share of its diagonal is rounding: its unknown repeats earlier ones.
LEAST_PIVOT = 1e-14
# A direction with less than this share of the largest information is not determined by the data.
LEAST_INFORMATION = 1e-14
# An unknown with less of its weight than this in such directions is unaffected by them.
INVOLVED = 1e-4


@dataclass(frozen=True)
class DenseLinearisation:
    """A least-squares problem at one point, given by J'r and J'J."""

    point: Array
    cost: float
    gradient: Array
    hessian: Array

    def step(self, damping: float, held: Mask) -> tuple[Array, float]:
        """The damped step, and the decrease in cost that it predicts."""
        return _damped_step(self.hessian, self.gradient, damping, held)


@kernel
def factorise(matrix: Array, damping: float, held: Mask) -> Array:
    """The Cholesky factor of `matrix` + damping diag(`matrix`), with its diagonal inverted.

    An unknown that is held, or repeats earlier ones, gets a zero column, and so a zero solution.
    """
    size = len(matrix)
    factor = np.zeros((size, size))
    for j in range(size):
        if j < len(held) and held[j]:
            continue
        pivot = matrix[j, j] * (1.0 + damping)
        for k in range(j):
            pivot -= factor[j, k] * factor[j, k]
        if not pivot > LEAST_PIVOT * matrix[j, j]:
            continue
        factor[j, j] = 1.0 / math.sqrt(pivot)
        for i in range(j + 1, size):
            total = matrix[i, j]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            factor[i, j] = total * factor[j, j]
    return factor


@kernel
def substitute(factor: Array, vector: Array) -> None:
    """Solve with a factor from `factorise`, in place."""
    size = len(factor)
    for i in range(size):
        for k in range(i):
            vector[i] -= factor[i, k] * vector[k]
        vector[i] *= factor[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= factor[k, i] * vector[k]
        vector[i] *= factor[i, i]


@kernel
def _damped_step(
    hessian: Array, gradient: Array, damping: float, held: Mask
) -> tuple[Array, float]:
    step = np.empty(len(gradient))
    for i in range(len(step)):
        step[i] = -gradient[i]
    substitute(factorise(hessian, damping, held), step)
    predicted = 0.0
    for i in range(len(step)):
        predicted += step[i] * (damping * hessian[i, i] * step[i] - gradient[i])
    return step, predicted


def invert_information(hessian: Array) -> tuple[Array, Mask]:
    """The inverse of J'J, and which unknowns the data do not determine.

    Directions without information are left out of the inverse, so what does not depend on them
    keeps its true variance.
    """
    size = len(hessian)
    if size == 0 or not np.isfinite(hessian).all():
        return np.full((size, size), np.nan), np.ones(size, dtype=np.bool_)
    scale = np.sqrt(np.maximum(hessian.diagonal(), 0.0))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    informed = values > LEAST_INFORMATION * values[-1]
    kept = vectors[:, informed] / scale[:, None]
    undetermined = (vectors[:, ~informed] ** 2).sum(axis=1) > INVOLVED
    return (kept / values[informed]) @ kept.T, undetermined
