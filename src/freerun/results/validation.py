"""A fitted model put to the test on other data."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from freerun.data.experiments import as_records
from freerun.data.record import Data
from freerun.errors import DataError, FitError
from freerun.models.estimate import Runner
from freerun.results.axis import require_fitted_unit
from freerun.results.comparison import Comparison


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Comparison):
    """The free run, or the `horizon`-step prediction, on records that were not fitted."""

    horizon: int | None

    @property
    def run_label(self) -> str:
        return "free run" if self.horizon is None else f"{self.horizon}-step prediction"

    def summary(self) -> str:
        """The scores and the verdict on the residuals, as text."""
        from freerun.results.summary import validation_summary

        return validation_summary(self)

    def _repr_html_(self) -> str:
        from freerun.display.markup import cell
        from freerun.results.report import validation_html

        return cell([validation_html(self)])

    def __repr__(self) -> str:
        return f"<Validation: {self.run_label}, RT2 {self.rt2:.4f}, RMSE {self.rmse:.4g}>"


def validate(
    runner: Runner,
    fitted: Sequence[Data],
    data: Data | Sequence[Data],
    horizon: int | None,
    warmup: int | None,
) -> Validation:
    """Rerun a model on records that have the channels of those it was `fitted` to."""
    _require_count("horizon", horizon, least=1)
    _require_count("warmup", warmup, least=0)
    inputs, outputs = fitted[0].inputs, fitted[0].outputs
    records = tuple(
        as_records(record)[0].select(inputs=inputs, outputs=outputs)
        for record in (data if isinstance(data, list | tuple) and data else [data])
    )
    require_fitted_unit(runner.model, fitted, records)
    unscored = warmup or 0
    for index, record in enumerate(records):
        if np.isnan(record.y[unscored:]).all():
            after = f" after a warmup of {warmup}" if warmup else ""
            raise DataError(
                f"record {index} ({len(record)} samples) has no measurement to score{after}; "
                "for the response alone, use simulate"
            )
    runs = tuple(runner.rerun(record, horizon=horizon, warmup=warmup) for record in records)
    return Validation(records, runs, runner, unscored, horizon)


def _require_count(name: str, count: int | None, least: int) -> None:
    if count is not None and not (isinstance(count, Integral) and count >= least):
        raise FitError(f"{name} is {count!r}; give a whole number of samples, at least {least}")
