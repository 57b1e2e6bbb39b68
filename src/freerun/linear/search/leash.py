"""Keeps a free run near its record while nothing is measured yet.

If a fit strays there (see `numerics.straying`), it is repeated with a slight weight on that
stretch, which pulls toward the first measurement.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from freerun.arrays import Array
from freerun.linear.cost.runs import Run, Series
from freerun.numerics.straying import STRAY, is_better_held

# Being one range away throughout then costs as much as an error of this many standard deviations.
PULL = 3.0

Fitted = TypeVar("Fitted")
Runs = tuple[Run, ...]


def on_a_leash(
    fit: Callable[[Runs], Fitted], runs: Runs, residuals: Callable[[Fitted], Sequence[Array]]
) -> Fitted:
    """`fit` on the runs, leashed if need be. `residuals` gives a fit's by run, then by output."""
    free, outputs = fit(runs), [y for run in runs for y in run.outputs]
    if not any(y.lead for y in outputs):
        return free
    strayed = residuals(free)
    distance = max(map(_distance, outputs, strayed))
    if not distance > STRAY:
        return free
    new = map(_leashed, outputs, strayed)
    held = fit(tuple(replace(run, outputs=tuple(next(new) for _ in run.outputs)) for run in runs))

    def squares(errors: Sequence[Array]) -> Array:
        sums = [np.square(counted).sum() for counted in map(Series.counted, outputs, errors)]
        return np.reshape(sums, (len(runs), -1)).sum(axis=0)

    ratio = (squares(residuals(held)) / (squares(strayed) + 1e-300)).max()
    return held if is_better_held(distance, float(ratio)) else free


def _distance(y: Series, residuals: Array) -> float:
    """How far the run gets before the first measurement, in ranges of them."""
    span = np.ptp(y.values) if y.lead else 0.0
    return float(np.abs(residuals[: y.lead]).max() / span) if span else 0.0


def _leashed(y: Series, residuals: Array) -> Series:
    if not _distance(y, residuals) > STRAY:
        return y
    noise = float(y.measured(residuals).std() / np.ptp(y.values))
    return replace(y, leash=PULL * noise / math.sqrt(y.lead))
