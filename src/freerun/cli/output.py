"""A result as JSON, as CSV, or as a picture in a file."""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from freerun import Fit, Identification, Validation
    from freerun.arrays import Array

# A spreadsheet runs a cell that begins with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@")
ROWS_AT_ONCE = 4096  # one format call for many rows is several times faster than one each


def as_json(fit: "Fit", validation: "Validation | None", search: "Identification | None") -> str:
    """One object of strict JSON, with null for a number that is not finite."""
    derived = fit.derived.items()
    result = {
        "model": str(fit.model),
        "params": fit.params,
        "stderr": fit.stderr,
        "derived": {name: {"value": each.value, "stderr": each.stderr} for name, each in derived},
        "initial": fit.initial,
        "time_unit": fit.time_unit,
        **_scores(fit),
        "converged": fit.converged,
        "warnings": fit.warnings,
        "details": fit.details,
    }
    if validation is not None:
        result["validation"] = _scores(validation) | {"horizon": validation.horizon}
    if search is not None:
        result["structures"] = [asdict(row) for row in search.rows]
    return json.dumps(_plain(result), indent=2, allow_nan=False)


def as_text(cell: str) -> str:
    """The cell in a form that a spreadsheet shows and does not run."""
    return "'" * cell.lstrip().startswith(FORMULA_STARTS) + cell


def write_csv(to: IO[str], names: Sequence[str], times: "Array", values: "Array") -> None:
    """A column of time, and then the values with all their digits."""
    import numpy as np

    cells = [as_text(name) for name in names]
    # Some spreadsheets split at semicolons and tabs, which would bare the rest of a name.
    is_splittable = any(mark in name for name in names for mark in ";\t\r")
    quoting: Any = csv.QUOTE_ALL if is_splittable else csv.QUOTE_MINIMAL
    csv.writer(to, lineterminator="\n", quoting=quoting).writerow(cells)
    line = "%.15g" + ",%r" * values.shape[1] + "\n"
    for start in range(0, len(times), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        block = np.column_stack((times[rows], values[rows]))
        to.write(line * len(block) % tuple(block.ravel().tolist()))


def save_plot(fit: "Fit", validation: "Validation | None", path: Path) -> None:
    """The fit, with its validation to the right."""
    from matplotlib.figure import Figure

    parts = {"fit": fit} if validation is None else {"fit": fit, "validation": validation}
    widths = [len(part.records) for part in parts.values()]
    heights = [2, 1] * len(fit.outputs)
    size = (min(4 + 4.5 * sum(widths), 24), 1.5 + 1.15 * sum(heights))
    figure = Figure(size, layout="constrained")
    sides = figure.subfigures(1, len(parts), squeeze=False, width_ratios=widths)[0]
    for side, width, (title, part) in zip(sides, widths, parts.items(), strict=True):
        side.suptitle(title)
        part.plot(side.subplots(len(heights), width, sharex="col", height_ratios=heights))
    try:
        figure.savefig(path, dpi=120)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write the plot to {path}: {error}") from error


def _scores(result: "Fit | Validation") -> dict[str, Any]:
    scores = dict(zip(result.outputs, map(asdict, result.output_scores), strict=True))
    fields = ("output", "input", "p_value", "passed")
    checks = [{name: getattr(each, name) for name in fields} for each in result.checks.checks]
    return {"rt2": result.rt2, "rmse": result.rmse, "scores": scores, "checks": checks}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
