"""How well a trajectory matches the measurements."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from freerun.arrays import Array
from freerun.data.experiments import shared_time_unit
from freerun.data.record import Data

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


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


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Records beside a model's run on each: what a fit and a validation have in common."""

    records: tuple[Data, ...]
    _runs: tuple[Array, ...]
    _unscored: int  # samples at the start of each record

    @property
    def has_data(self) -> bool:
        """False for a loaded fit, whose records have their names and sizes, but no samples."""
        return isinstance(self.records[0], Data)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.records[0].outputs

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.records[0].inputs

    @property
    def time_unit(self) -> str | None:
        return shared_time_unit(self.records)

    @property
    def simulated(self) -> Array:
        """The model's trajectory, `(samples, outputs)`, records stacked. It is read-only."""
        stacked = self._runs[0].view() if len(self._runs) == 1 else np.concatenate(self._runs)
        stacked.flags.writeable = False
        return stacked

    @property
    def residuals(self) -> Array:
        """Measured minus simulated, NaN where nothing was measured."""
        return np.concatenate([record.y for record in self.records]) - self.simulated

    @cached_property
    def output_scores(self) -> tuple[Score, ...]:
        """The rows of `scores`, as plain values."""
        measured = np.concatenate([record.y[self._unscored :] for record in self.records])
        simulated = np.concatenate([run[self._unscored :] for run in self._runs])
        return tuple(map(score, measured.T, simulated.T))

    @property
    def rt2(self) -> float:
        """1 - var(error) / var(measurement), the mean over outputs."""
        return _mean_of_known([each.rt2 for each in self.output_scores])

    @property
    def rmse(self) -> float:
        """The root mean square error, the mean over outputs."""
        return _mean_of_known([each.rmse for each in self.output_scores])

    @property
    def scores(self) -> "DataFrame":
        """A row per output: RT2, RMSE, fit %, Nash-Sutcliffe efficiency, bias, samples scored."""
        import pandas as pd

        index = pd.Index(self.outputs, name="output")
        return pd.DataFrame([asdict(each) for each in self.output_scores], index)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the measurements, the model's run and the residuals, a column per record.

        `ax` is one Axes per output and record, or twice as many to include the residuals.
        """
        from freerun.results.figures import comparison_figure

        return comparison_figure(self.records, self._runs, self._run_label(), self._unscored, ax)

    def _run_label(self) -> str:
        return "free run"


def _mean_of_known(values: list[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return sum(known) / len(known) if known else np.nan
