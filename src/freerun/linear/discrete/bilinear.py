"""Polynomials in q = 1/z, rewritten in w = (2 / dt) (1 - q) / (1 + q).

In w the unit disc is the left half-plane, and coefficients stay well conditioned however fast the
sampling is. With F of degree n and B of degree m <= n,
    B(q) / F(q) = B'(w) (1 + w dt / 2)^(n - m) / A'(w),
where B' and A' have the same degrees. A longer B is cut into pieces of n + 1 coefficients, each a
path of its own with a longer delay. The functions take columns, real or complex.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.linear.cost.structure import Path, Structure
from freerun.models.ratio import Ratio


@cache
def _exchange(degree: int) -> Array:
    """Column k holds (1 - q)^k (1 + q)^(degree - k). Its square is 2^degree times the identity."""
    matrix = np.zeros((degree + 1, degree + 1))
    for k in range(degree + 1):
        falling = [(-1) ** i * math.comb(k, i) for i in range(k + 1)]
        matrix[:, k] = np.convolve(
            falling, [math.comb(degree - k, i) for i in range(degree - k + 1)]
        )
    return matrix


def _scaled(values: Any, order: int, half_step: float, power: int) -> Any:
    return (values.T * half_step ** (power * (order - np.arange(len(values))))).T


def _monic(values: Any, at_end: bool) -> Any:
    one = np.ones((1, *values.shape[1:]))
    return np.concatenate((values, one) if at_end else (one, values))


def denominator_in_q(lower: Any, half_step: float) -> tuple[Any, Any]:
    """f1..fn from the lower coefficients of A', and the scale that numerators share."""
    full = _exchange(len(lower)) @ _scaled(_monic(lower, True), len(lower), half_step, 1)
    return full[1:] / full[0], full[0]


def denominator_in_w(f: Any, half_step: float) -> tuple[Any, Any]:
    """The inverse of `denominator_in_q`, with the same scale."""
    full = _exchange(len(f)) @ _monic(f, False)
    return _scaled(full[:-1] / full[-1], len(f), half_step, -1), 2 ** len(f) / full[-1]


def numerator_in_q(num: Any, order: int, scale: Any, half_step: float) -> Any:
    """b1, b2... from B'."""
    degree = len(num) - 1
    return _exchange(degree) @ _scaled(num, order, half_step, 1) * 2 ** (order - degree) / scale


def numerator_in_w(b: Any, order: int, scale: Any, half_step: float) -> Any:
    """The inverse of `numerator_in_q`."""
    return _scaled(_exchange(len(b) - 1) @ b * scale / 2**order, order, half_step, -1)


def pieces(input: int, group: int, order: int, count: int, lag: int, dt: float) -> list[Path]:
    """The paths of a numerator of `count` coefficients, the first of which acts after `lag`."""
    return [
        Path(0, input, group, min(order, count - 1 - first), ((lag + first) * dt,) * 2)
        for first in range(0, count, order + 1)
    ]


def in_w(
    ratios: Sequence[Ratio], dt: float, unit: float
) -> tuple[Structure, list[Array], list[Array]]:
    """One output's paths as a structure, and its coefficients by group and by path."""
    dens: dict[bytes, Array] = {}
    paths, nums = [], []
    for i, ratio in enumerate(ratios):
        f, b = np.trim_zeros(ratio.den[1:], "b"), np.trim_zeros(ratio.full_num, "f")
        lag, b = round(ratio.delay / unit / dt) + ratio.order + 1 - len(b), np.trim_zeros(b, "b")
        if len(b):
            dens[f.tobytes()], scale = denominator_in_w(f, dt / 2)
            paths += pieces(i, list(dens).index(f.tobytes()), len(f), len(b), lag, dt)
            parts = np.split(b, range(len(f) + 1, len(b), len(f) + 1))
            nums += [numerator_in_w(part, len(f), scale, dt / 2) for part in parts]
    orders = tuple(map(len, dens.values()))
    structure = Structure(tuple(paths), orders, (False,) * len(ratios), discrete=True)
    return structure, list(dens.values()), nums
