"""The four matrices of a linear system, and what follows from them alone."""

from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array
from freerun.models.transitions import padded
from freerun.numerics.polynomials import Roots

# Singular values below this share of a balanced system's largest are rounding.
RANK_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Matrices:
    """x' = a x + b u, or the next x when discrete, and y = c x + d u."""

    a: Array
    b: Array
    c: Array
    d: Array

    def balanced(self) -> tuple["Matrices", Array]:
        """The same system with states of like size, and the factors back to the given states."""
        from scipy.linalg.lapack import dgebal

        if not len(self.a):
            return self, np.ones(0)
        a, _, _, scale, _ = dgebal(self.a, scale=1)
        return Matrices(a, self.b / scale[:, None], self.c * scale, self.d), scale

    def dual(self) -> "Matrices":
        return Matrices(self.a.T, self.c.T, self.b.T, self.d.T)

    def rate(self) -> float:
        """A bound on how fast the state can change."""
        return float(np.abs(self.balanced()[0].a).sum(axis=0).max(initial=0.0))

    def generator(self, input: int | None) -> Array:
        """The form that `transitions` takes, for one input or for none."""
        size = len(self.a)
        generator = np.zeros((size + 2, padded(size + 2)))
        generator[:size, :size] = self.a.T
        generator[size, :size] = 0.0 if input is None else self.b[:, input]
        generator[size + 1, size] = 1.0
        return generator

    def settled(self) -> tuple[Array, Array]:
        """The state and the output at which each unit input leaves a x + b u at zero.

        Integrators are left at zero in the state, and make the outputs that they reach infinite.
        """
        system, scale = self.balanced()
        a, size = system.a / (system.rate() or 1.0), len(self.a)
        right, left = _resting_directions(a), _resting_directions(a.T)
        resting = right @ np.linalg.solve(left.T @ right, left.T)
        shifted = system.a + (system.rate() or 1.0) * resting
        state = -np.linalg.solve(shifted, (np.eye(size) - resting) @ system.b)
        gain, growth = system.c @ state + system.d, resting @ system.b
        floor = np.outer(np.abs(system.c).sum(axis=1), np.abs(system.b).sum(axis=0))
        for _ in range(right.shape[1]):
            slope = system.c @ growth
            gain = np.where(abs(slope) > RANK_TOLERANCE * floor, np.copysign(np.inf, slope), gain)
            growth = a @ growth
        return state * scale[:, None], gain

    def zeros(self) -> Roots:
        """The invariant zeros, by deflating the system until d is square and regular."""
        system = self.balanced()[0]
        rate = system.rate() or 1.0
        b = system.b / rate
        into = np.linalg.norm(b, axis=0)
        into[into == 0] = 1.0
        out = np.linalg.norm(np.hstack([system.c, system.d / into]), axis=1)[:, None]
        out[out == 0] = 1.0
        scaled = Matrices(system.a / rate, b / into, system.c / out, system.d / into / out)
        rest = _deflated(_deflated(scaled).dual())
        zeros = np.linalg.eigvals(rest.a - rest.b @ np.linalg.pinv(rest.d) @ rest.c)
        return rate * zeros.astype(np.complex128)


def _rank(singular_values: Array) -> int:
    return int(np.count_nonzero(singular_values > RANK_TOLERANCE))


def _resting_directions(a: Array) -> Array:
    """An orthonormal basis of the states that some power of `a` takes to zero."""
    basis = np.zeros((len(a), 0))
    while True:
        _, values, rows = np.linalg.svd(a - basis @ (basis.T @ a))
        wider = rows[_rank(values) :].T
        if wider.shape[1] <= basis.shape[1]:
            return basis
        basis = wider


def _deflated(system: Matrices) -> Matrices:
    """A system with the same zeros whose d has full row rank.

    Outputs without feedthrough pin some states to zero, whose equations become outputs in turn.
    """
    while True:
        turn, values, _ = np.linalg.svd(system.d)
        direct = _rank(values)
        c, d = turn.T @ system.c, (turn.T @ system.d)[:direct]
        _, values, rows = np.linalg.svd(c[direct:])
        pinned, free = rows[: _rank(values)], rows[_rank(values) :]
        if not len(pinned):
            return Matrices(system.a, system.b, c[:direct], d)
        system = Matrices(
            free @ system.a @ free.T,
            free @ system.b,
            np.vstack([pinned @ system.a, c[:direct]]) @ free.T,
            np.vstack([pinned @ system.b, d]),
        )
