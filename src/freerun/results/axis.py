"""The times at which a fit runs an input that brings none."""

from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.driving import input_record
from freerun.errors import DataError
from freerun.models.equation import Equation
from freerun.results.comparison import Comparison


def fitted_axis(fit: Comparison, u: Any, dt: float | None) -> tuple[float | None, Array | None]:
    """The `dt` or the `t` that puts an input on the first record's time axis."""
    first = fit.records[0]
    if u is None and (fit.inputs or dt is not None):
        return dt, None  # the model says what is missing: the input, or the run's length
    given = np.empty((len(first), 0)) if u is None else u
    if dt is None and first.dt is None and np.shape(given)[:1] == (len(first),):
        return None, first.t
    dt = _shared_sample_time(fit) if dt is None else dt
    # Only a formula can tell when a record starts.
    if fit.inputs and not (first.start and isinstance(fit.runner.model, Equation)):
        return dt, None
    return None, first.start + input_record(given, dt=dt, t=None, hold=None, inputs=fit.inputs).t


def _shared_sample_time(fit: Comparison) -> float:
    steps = np.array([record.dt or np.nan for record in fit.records])
    if not np.allclose(steps, steps[0], atol=0):
        raise DataError(
            "the fitted data have no single sample time; give dt or t for the new input"
        )
    return float(steps[0])
