"""A linear model as parallel pathways."""

import math
from typing import TYPE_CHECKING, Any

from freerun.arrays import Array
from freerun.errors import FitError
from freerun.linear.derived import Reading
from freerun.linear.runner import LinearRunner
from freerun.models.estimate import Estimate
from freerun.models.ratio import Ratio

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ("tau", "gain", "share")
RESONANCE = ("omega", "zeta")


def mode_table(estimate: Estimate) -> "DataFrame":
    """One row per pathway, fastest first. A resonance is one row, with `omega` and `zeta` too."""
    import pandas as pd

    runner = estimate.runner
    if not isinstance(runner, LinearRunner):
        raise FitError("modes() needs a linear model; a formula has no parallel pathways")
    model, rows = runner.model, []
    several = len(model.inputs) * len(model.outputs) > 1
    for output, paths, covariances in zip(model.outputs, model.paths, runner.path_cov, strict=True):
        for name, path, cov in zip(model.inputs, paths, covariances, strict=True):
            channels = {"output": output, "input": name} if several else {}
            rows += [channels | row for row in _pathways(path, cov, model.dt)]
    return pd.DataFrame(rows, columns=None if rows else COLUMNS)


def _pathways(path: Ratio, cov: Array, dt: float | None) -> list[dict[str, Any]]:
    reading = Reading(path, dt)
    total, zero = reading.gain(), reading.one.scaled(0)
    rows = []
    for pole, gain in zip(reading.poles(), reading.pathway_gains(), strict=True):
        row = {"tau": reading.one.scaled(-1) / pole.real(), "gain": gain}
        if pole.value.imag:
            row |= {"omega": pole.size(), "zeta": pole.real().scaled(-1) / pole.size()}
        rows.append(row)
    if (direct := reading.feedthrough()) is not None:
        rows.insert(0, {"tau": zero, "gain": direct})
    table = []
    for row in rows:
        row["share"] = zero if reading.integrators else row["gain"] / total
        pairs = {name: row[name].pair(cov) for name in (*COLUMNS, *RESONANCE) if name in row}
        table.append(_flat(pairs))
    if reading.integrators:
        table.append(_flat({"tau": (math.inf, 0.0), "gain": total.pair(cov), "share": (1.0, 0.0)}))
    return table


def _flat(pairs: dict[str, tuple[float, float]]) -> dict[str, float]:
    return {
        column: number
        for name, pair in pairs.items()
        for column, number in zip((name, f"{name}_stderr"), pair, strict=True)
    }
