"""MATLAB files, v5 and v7.3: every numeric vector is a column, however deep in structs."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from freerun.data.table import Table
from freerun.errors import DataError

# The fields that label and hold a signal in the structs of dSPACE and Simulink.
SIGNAL_FIELDS = (("Name", "Data"), ("label", "values"), ("name", "data"))
SAMPLE_TIMES = ("ts", "dt")
SAMPLE_RATES = ("fs",)
RASTER_JITTER = 1e-3  # of a step: a real-time task runs on a timer, and only its stamps waver


def read_matlab(path: Path) -> list[Table]:
    """One table for each length of vector, longest first."""
    from pymatreader import read_mat

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about objects, which hold no columns for us
        variables = read_mat(path)
    arrays = dict(_arrays("", variables))
    by_length: dict[int, dict[str, np.ndarray]] = {}
    for name, array in arrays.items():
        if array.ndim == 1 and len(array) > 1:
            by_length.setdefault(len(array), {})[name] = array
        elif array.ndim == 2 and array.size:
            for k, column in enumerate(array.T if len(array) >= array.shape[1] else array):
                by_length.setdefault(len(column), {})[f"{name}[{k}]"] = column
    if not by_length:
        raise DataError(
            f"{path.name} has no numeric vectors; save a table, timeseries or iddata object "
            "as plain arrays or a struct"
        )
    groups = (by_length[length] for length in sorted(by_length, reverse=True))
    return [_timed(Table(path.name, pd.DataFrame(columns)), arrays) for columns in groups]


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for key, each in _fields(value).items():
            if not key.startswith("__"):
                yield from _arrays(f"{name}.{key}" if name else key, each)
    elif isinstance(value, list) and not all(isinstance(each, int | float) for each in value):
        for k, each in enumerate(value):
            yield from _arrays(f"{name}[{k}]", each)
    elif (array := np.squeeze(value)).dtype.kind in "biufc":
        yield name, array


def _fields(struct: dict[str, Any]) -> dict[str, Any]:
    """The fields of a struct, or the signals of one that labels them."""
    for label, values in SIGNAL_FIELDS:
        if label in struct and values in struct:
            names, signals = struct[label], struct[values]
            if isinstance(names, str):
                names, signals = [names], [signals]
            labels = {name for name in names if isinstance(name, str) and name}
            if 0 < len(labels) == len(names) == len(signals):
                others = {key: each for key, each in struct.items() if key != values}
                return others | dict(zip(names, signals, strict=True))
    return struct


def _timed(table: Table, arrays: dict[str, np.ndarray]) -> Table:
    """With the file's own clock: dSPACE's X.Data, a vector of time, or a scalar Ts, dt or fs."""
    for name in table.names:
        if name.endswith(".X.Data"):
            stamps = table.numbers(name)
            if np.ptp(np.diff(stamps)) < RASTER_JITTER * np.diff(stamps).mean():
                stamps = np.linspace(stamps[0], stamps[-1], len(stamps))
            frame = table.frame.assign(**{name: stamps})
            return replace(table, frame=frame, clock=name, units={name: "s"})
    if any(table.matches(name) for name in ("t", "time", "tout")):
        return table
    steps = {
        float(array) if word in SAMPLE_TIMES else 1 / float(array)
        for name, array in arrays.items()
        if (word := name.rpartition(".")[2].lower()) in SAMPLE_TIMES + SAMPLE_RATES
        and array.ndim == 0
        and array > 0
    }
    if len(steps) != 1:
        return table
    return table.with_clock(steps.pop() * np.arange(len(table.frame), dtype=np.float64), None)
