"""How well a trajectory matches the measurements."""

from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array


@dataclass(frozen=True)
class Score:
    """The figures for one output, over its measured samples. `bias` is model minus measurement."""

    rt2: float
    rmse: float
    fit_percent: float
    nse: float
    bias: float
    samples: int


def score(measured: Array, simulated: Array) -> Score:
    """A run that diverged scores worst; ratios are NaN for an output that never varies."""
    known = ~np.isnan(measured)
    measured, simulated = measured[known], simulated[known]
    if len(measured) == 0:
        return Score(np.nan, np.nan, np.nan, np.nan, np.nan, 0)
    with np.errstate(all="ignore"):
        errors = simulated - measured
        mean_square = float(np.mean(errors * errors))
    if not np.isfinite(mean_square):
        return Score(-np.inf, np.inf, -np.inf, -np.inf, np.nan, len(measured))
    variance = float(np.var(measured)) if np.ptp(measured) > 0 else np.nan
    return Score(
        rt2=1 - float(np.var(errors)) / variance,
        rmse=mean_square**0.5,
        fit_percent=100 * (1 - (mean_square / variance) ** 0.5),
        nse=1 - mean_square / variance,
        bias=float(np.mean(errors)),
        samples=len(measured),
    )
