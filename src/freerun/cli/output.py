"""A result as JSON, or as a picture in a file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from freerun import Fit, Identification, Validation


def as_json(fit: "Fit", validation: "Validation | None", search: "Identification | None") -> str:
    """One object of strict JSON, with null for a number that is not finite."""
    from freerun.results.saving.fields import plain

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
    return json.dumps(plain(result, lambda _: None), indent=2, allow_nan=False)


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
    save_figure(figure, path)


def save_figure(figure: "Figure", path: Path) -> None:
    """In the format that the suffix names."""
    try:
        figure.savefig(path, dpi=120)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write the plot to {path}: {error}") from error


def _scores(result: "Fit | Validation") -> dict[str, Any]:
    scores = dict(zip(result.outputs, map(asdict, result.output_scores), strict=True))
    fields = ("output", "input", "p_value", "passed")
    checks = [{name: getattr(each, name) for name in fields} for each in result.checks.checks]
    return {"rt2": result.rt2, "rmse": result.rmse, "scores": scores, "checks": checks}
