"""Least squares on a chain: block-tridiagonal normal equations with a border.

The unknowns are shared ones p and nodes x[k]. With z[k] = (x[k], p, 1), the cost is

    sum over k of   z[k]' moments[k] z[k]  +  |x[k] - links[k] z[k-1]|^2 weighted by stiffness[k].

Nodes are eliminated from the last to the first, one scalar at a time, and then p likewise. The
stiffness s enters only as P - P[:, i] P[i, :] / (P[i, i] + s) and is never added to a matrix to be
subtracted again, so it may be as large as need be. An infinite one makes the link exact, and zero
cuts the chain. A finite one caps what passes down the chain, so chaotic growth does not build up.
Time and memory are linear in the number of nodes.
"""

from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array, Mask
from freerun.numerics.dense import LEAST_PIVOT
from freerun.numerics.jit import kernel


@dataclass(frozen=True)
class Reduction:
    """A chain with its nodes eliminated."""

    border: Array  # the cost as a quadratic form in (p, 1)
    tangents: Array  # (nodes, order, shared): how the best nodes move with p
    gains: Array
    pivots: Array
    scales: Array  # about what the border's diagonal was before the nodes took their share

    def node_variances(self, node: int) -> Array:
        """The diagonal of a free node's inverse information, for given p."""
        variances = np.zeros(self.pivots.shape[1])
        _spread(self.gains[node], self.pivots[node], variances)
        return variances


@dataclass(frozen=True)
class Chain:
    """One such problem. A step lists p, and then the nodes in order."""

    moments: Array  # (nodes, size, size), with size = order + shared + 1
    links: Array  # (nodes, order, size); the first one does not depend on a node
    stiffness: Array  # (nodes, order)
    # Damping scales with the diagonal that this stiffness would give. The true one would do so
    # too, but it grows without limit and would then forbid even the moves that keep every link.
    nominal_stiffness: Array  # (order,)

    def step(self, damping: float, held: Mask, sizes: Array | None = None) -> tuple[Array, float]:
        """The damped step, and the decrease in cost that it predicts.

        With `sizes`, damping resists equal shares of them equally. An unknown that has little
        effect then stays where it is, and is not thrown far to make up for that.
        """
        count, order, size = self.links.shape
        step = np.empty(size - order - 1 + count * order)
        border, gains, _, scales = self._eliminate(damping)
        if sizes is not None:
            _level(scales[-1], sizes, held)
        _solve_border(border, scales[-1], damping, held, step)
        return step, _substitute(
            self.moments, self.links, self.stiffness, gains, scales, damping, 1.0, step
        )

    def node_step(self, damping: float) -> tuple[Array, float]:
        """`step` with all of p held, whose columns then need no work."""
        count, order, size = self.links.shape
        moments, links = (
            np.empty((count, order + 1, order + 1)),
            np.empty((count, order, order + 1)),
        )
        _drop_shared(self.moments, self.links, moments, links)
        narrow = Chain(moments, links, self.stiffness, self.nominal_stiffness)
        step, predicted = narrow.step(damping, np.zeros(0, dtype=np.bool_))
        return np.concatenate([np.zeros(size - order - 1), step]), predicted

    def gradient(self) -> Array:
        """Half the slope of the cost by p, with the nodes at their best."""
        return self._eliminate(0.0)[0][:-1, -1]

    def reduce(self) -> Reduction:
        """What a covariance needs."""
        count, order, size = self.links.shape
        shared = size - order - 1
        border, gains, pivots, scales = self._eliminate(0.0)
        steps = np.eye(shared, shared + count * order)
        for step in steps:
            _substitute(self.moments, self.links, self.stiffness, gains, scales, 0.0, 0.0, step)
        tangents = steps[:, shared:].T.reshape(count, order, shared)
        return Reduction(border, np.ascontiguousarray(tangents), gains, pivots, scales[-1, :shared])

    def _eliminate(self, damping: float) -> tuple[Array, Array, Array, Array]:
        count, order, size = self.links.shape
        border = np.empty((size - order, size - order))
        gains, pivots = np.empty((count, order, size)), np.empty((count, order))
        scales = np.zeros((count + 1, size))  # a row per node, and the last for p
        _eliminate_nodes(
            self.moments,
            self.links,
            self.stiffness,
            self.nominal_stiffness,
            damping,
            border,
            gains,
            pivots,
            scales,
        )
        return border, gains, pivots, scales


@kernel
def _relax(form: Array, i: int, stiffness: float, least: float, gain: Array) -> float:
    """Minimise over a slack v, added to unknown `i` at a cost of stiffness v^2. v = gain . z."""
    size = len(form)
    pivot = form[i, i] + stiffness
    if pivot <= least or stiffness == np.inf:
        for j in range(size):
            gain[j] = 0.0
        return pivot if pivot > least else 0.0
    inverse = 1.0 / pivot
    for j in range(size):
        gain[j] = -form[i, j] * inverse
    for j in range(size):
        for k in range(j, size):
            if j != i and k != i:
                form[j, k] += gain[j] * form[i, k]
                form[k, j] = form[j, k]
    for j in range(size):
        form[i, j] = -gain[j] * stiffness
        form[j, i] = form[i, j]
    return pivot


@kernel
def _eliminate_nodes(
    moments: Array,
    links: Array,
    stiffness: Array,
    nominal: Array,
    damping: float,
    border: Array,
    gains: Array,
    pivots: Array,
    scales: Array,
) -> None:
    count, order, size = links.shape
    form, half, gain = np.zeros((size, size)), np.empty((size, size)), np.empty(size)
    for node in range(count - 1, -1, -1):
        for i in range(size):
            for j in range(size):
                form[i, j] += moments[node, i, j]
        for j in range(order, size):
            scales[count, j - order] += moments[node, j, j]
        for i in range(order):
            scales[node, i] = moments[node, i, i]
            if 0 < stiffness[node, i] < np.inf:
                scales[node, i] += nominal[i]
                for j in range(order, size):
                    scales[count, j - order] += nominal[i] * links[node, i, j] ** 2
            form[i, i] += damping * scales[node, i]
        for i in range(order):
            least = LEAST_PIVOT * scales[node, i]
            pivots[node, i] = _relax(form, i, stiffness[node, i], least, gain)
            for j in range(size):
                gains[node, i, j] = gain[j]
        # Change of variables from this node to the one before: on the right, then on the left.
        for i in range(size):
            for j in range(size):
                total = form[i, j] if j >= order else 0.0
                for k in range(order):
                    total += form[i, k] * links[node, k, j]
                half[i, j] = total
        for i in range(size):
            for j in range(i, size):
                total = half[i, j] if i >= order else 0.0
                for k in range(order):
                    total += links[node, k, i] * half[k, j]
                form[i, j] = form[j, i] = total
    for i in range(order, size):
        for j in range(order, size):
            border[i - order, j - order] = form[i, j]


@kernel
def _drop_shared(moments: Array, links: Array, kept_moments: Array, kept_links: Array) -> None:
    count, order, size = links.shape
    last = size - 1
    for node in range(count):
        kept_moments[node, order, order] = moments[node, last, last]
        for i in range(order):
            for j in range(order + 1):
                column = j if j < order else last
                kept_moments[node, i, j] = kept_moments[node, j, i] = moments[node, i, column]
                kept_links[node, i, j] = links[node, i, column]


@kernel
def _spread(gains: Array, pivots: Array, variances: Array) -> None:
    """Each slack has the variance 1 / pivot, and moves the states eliminated before it."""
    moves = np.empty(len(pivots))
    for j in range(len(pivots)):
        if not pivots[j] > 0:
            variances[j] = np.inf
            continue
        for i in range(j, -1, -1):
            moves[i] = 1.0 if i == j else 0.0
            for k in range(i + 1, j + 1):
                moves[i] += gains[i, k] * moves[k]
            variances[i] += moves[i] * moves[i] / pivots[j]


@kernel
def _level(scales: Array, sizes: Array, held: Mask) -> None:
    most = 0.0
    for i in range(len(sizes)):
        if not (i < len(held) and held[i]):
            most = max(most, scales[i] * sizes[i] ** 2)
    for i in range(len(sizes)):
        if sizes[i] ** 2 > 0:
            scales[i] = most / sizes[i] ** 2


@kernel
def _solve_border(border: Array, scales: Array, damping: float, held: Mask, step: Array) -> None:
    shared = len(border) - 1
    gains = np.empty((shared, shared + 1))
    for i in range(shared):
        # A parameter that acts through exact links alone has no scale but its diagonal here.
        scales[i] = scales[i] if scales[i] > 0 else border[i, i]
        border[i, i] += damping * scales[i]
    for i in range(shared):
        stiffness = np.inf if i < len(held) and held[i] else 0.0
        _relax(border, i, stiffness, LEAST_PIVOT * scales[i], gains[i])
    for i in range(shared - 1, -1, -1):
        step[i] = gains[i, shared]
        for j in range(i + 1, shared):
            step[i] += gains[i, j] * step[j]


@kernel
def _substitute(
    moments: Array,
    links: Array,
    stiffness: Array,
    gains: Array,
    scales: Array,
    damping: float,
    unit: float,
    step: Array,
) -> float:
    """Fill in the nodes of a step whose p is given. With `unit` 0, only their change with p."""
    count, order, size = links.shape
    shared = size - order - 1
    z, linked = np.zeros(size), np.empty(order)
    z[size - 1] = unit
    predicted = 0.0
    for i in range(shared):
        z[order + i] = step[i]
        predicted += damping * scales[count, i] * step[i] ** 2
    for node in range(count):
        for i in range(order):
            linked[i] = 0.0
            for j in range(size):
                linked[i] += links[node, i, j] * z[j]
        for i in range(order):
            z[i] = linked[i]
        for i in range(order - 1, -1, -1):
            slack = 0.0
            for j in range(size):
                slack += gains[node, i, j] * z[j]
            z[i] += slack
            step[shared + node * order + i] = z[i]
            predicted += damping * scales[node, i] * z[i] ** 2
            if stiffness[node, i] < np.inf:
                gap = links[node, i, size - 1]
                predicted += stiffness[node, i] * gap * (gap + slack)
        for j in range(size - 1):
            predicted -= moments[node, j, size - 1] * z[j]
    return predicted
