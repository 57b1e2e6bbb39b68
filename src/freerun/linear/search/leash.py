"""Keeps a free run near its record while nothing is measured yet.

A mode that dies away before the first measurement can fit that one by starting absurdly large. If
a fit does so, it is repeated with a slight weight on the stretch before, pulling toward that value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from freerun.arrays import Array
from freerun.linear.cost.runs import Run, Series

# A run strays when it is this many ranges of the measurements away from the first of them.
STRAY = 5.0
# Being one range away throughout then costs as much as an error of this many standard deviations.
PULL = 3.0
# A real decay may well have begun far off. It shows in squared errors that the leash raises by
# more than this factor, but never this many ranges away.
BEARABLE, ABSURD = 1.1, 1e5

Fitted = TypeVar("Fitted")
Runs = tuple[Run, ...]


def has_lead(runs: Sequence[Run]) -> bool:
    """Whether any output is missing at first."""
    return any(y.lead for run in runs for y in run.outputs)


def on_a_leash(
    fit: Callable[[Runs], Fitted], runs: Runs, residuals: Callable[[Fitted], Sequence[Array]]
) -> Fitted:
    """`fit` on the runs, leashed if need be. `residuals` gives a fit's by run, then by output."""
    free = fit(runs)
    if not has_lead(runs):
        return free
    outputs, strayed = [y for run in runs for y in run.outputs], residuals(free)
    distance = max(map(_distance, outputs, strayed))
    if not distance > STRAY:
        return free
    new = map(_leashed, outputs, strayed)
    held = fit(tuple(replace(run, outputs=tuple(next(new) for _ in run.outputs)) for run in runs))

    def squares(errors: Sequence[Array]) -> Array:
        sums = [np.square(counted).sum() for counted in map(Series.counted, outputs, errors)]
        return np.reshape(sums, (len(runs), -1)).sum(axis=0)

    is_bearable = (squares(residuals(held)) <= BEARABLE * squares(strayed)).all()
    return held if is_bearable or distance > ABSURD else free


def _distance(y: Series, residuals: Array) -> float:
    """How far the run gets before the first measurement, in ranges of them."""
    span = np.ptp(y.values) if y.lead else 0.0
    return float(np.abs(residuals[: y.lead]).max() / span) if span else 0.0


def _leashed(y: Series, residuals: Array) -> Series:
    if not _distance(y, residuals) > STRAY:
        return y
    noise = float(y.measured(residuals).std() / np.ptp(y.values))
    return replace(y, leash=PULL * noise / math.sqrt(y.lead))
