"""The input of a simulation, from an array, a DataFrame or a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from freerun.data.channels import as_columns, as_names, default_names, listing, positions
from freerun.data.record import Data
from freerun.errors import DataError


def input_record(u: Any, *, dt: float | None, t: Any, hold: Any, inputs: Sequence[str]) -> Data:
    """A record with the named inputs and no outputs, for a simulation.

    A `Data` brings its own time, hold and constants; `dt`, `t` and `hold` override them.
    """
    inputs = as_names(inputs)
    if isinstance(u, Data):
        record = u.select(inputs=_matching(inputs, u.inputs), outputs=())
        return record.restated(inputs=inputs, hold=hold, dt=dt, t=t)
    if u is None:
        if inputs:
            raise DataError(f"the model is driven by {listing(inputs)}; give u to simulate it")
        if t is None:
            raise DataError("with no input, the length of the run is unknown; give the times t")
        u = np.empty((np.size(t), 0))
    elif hasattr(u, "columns"):
        names = as_names(u.columns)
        u = u.iloc[:, positions(_matching(inputs, names), names, "input", "the DataFrame")]
    driving = as_columns(u, "u")
    # Dates are left alone, since the unit in which the model counts them is not known here.
    if dt is None and t is None and hasattr(u, "iloc") and u.index.dtype.kind == "f":
        t = u.index
    if driving.shape[1] != len(inputs):
        raise DataError(
            f"u has shape {driving.shape} but the model has {len(inputs)} input(s): "
            f"{listing(inputs)}; give one row per sample and one column per input"
        )
    return Data(np.empty((len(driving), 0)), driving, dt=dt, t=t, hold=hold, inputs=inputs)


def _matching(inputs: tuple[str, ...], offered: tuple[str, ...]) -> tuple[str, ...]:
    """The offered names that serve as `inputs`: by position only if a side was never named."""
    unnamed = (default_names("u", len(inputs)), as_names(range(len(inputs))))
    by_position = len(offered) == len(inputs) and (inputs in unnamed or offered in unnamed)
    return offered if by_position and set(offered) != set(inputs) else inputs
