"""Signals against time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from freerun.arrays import Array, Indices
from freerun.display.canvas import add_legend, given_axes, new_figure
from freerun.display.units import suitable_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BUCKETS = 2000  # more than the pixels across a plot
MOST_DOTS = 1000  # beyond this, measurements read better as a line
OWN_UNIT_SPANS = (1e-2, 1e5)  # a span outside these gets another unit on its axis
STYLES: dict[str, dict[str, Any]] = {
    "measured": {"color": "0.3", "linewidth": 0.8},
    "model": {"color": "tab:orange", "linewidth": 1.4},
    "residual": {"color": "tab:blue", "linewidth": 0.8},
    "input": {"color": "tab:green", "linewidth": 1.0},
    "held input": {"color": "tab:green", "linewidth": 1.0, "drawstyle": "steps-post"},
}
# Above the panel, opposite its title, where a legend hides no data.
ABOVE = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "ncols": 3,
    "borderaxespad": 0,
    "frameon": False,
    "columnspacing": 0.8,
    "handlelength": 1.2,
    "handletextpad": 0.4,
}


@dataclass(frozen=True)
class Trace:
    """One signal. `role` is a key of `STYLES`, and `label` its entry in the legend."""

    t: Array
    values: Array
    role: str
    label: str | None = None
    colour: int | None = None  # in the colour cycle, in place of the role's own


@dataclass(frozen=True)
class Panel:
    """One Axes. A `minor` one is lower, and is left out when the caller has no Axes for it."""

    name: str
    traces: tuple[Trace, ...]
    title: str = ""
    minor: bool = False
    shaded_until: float | None = None
    own_legend: bool = False  # otherwise the first panel's serves all


def draw(columns: Sequence[Sequence[Panel]], time_unit: str | None, ax: Any = None) -> "Figure":
    """Draw columns of panels, on the caller's Axes (row by row) or on a new figure."""
    if ax is None:
        axes = _new_axes(columns)
    else:
        columns, axes = _given_axes(columns, ax)
    for panels, column in zip(columns, axes.T, strict=True):
        t = panels[0].traces[0].t
        factor, label = time_axis(float(t[-1] - t[0]), time_unit)
        for panel, axis in zip(panels, column, strict=True):
            _draw_panel(axis, panel, factor)
            if panel.own_legend or axis is axes[0, 0]:
                add_legend(axis, ABOVE)
        column[-1].set_xlabel(label, parse_math=False)
    return axes[0, 0].figure


def extremes(values: Array) -> Indices:
    """The samples to draw: the lowest and the highest of each bucket, so that no spike is lost."""
    count = len(values)
    if count <= 2 * BUCKETS:
        return np.arange(count)
    size = -(-count // BUCKETS)
    buckets = np.pad(values, (0, -count % size), mode="edge").reshape(-1, size)
    gaps = np.isnan(buckets)
    starts = np.arange(0, count, size)
    lowest = starts + np.where(gaps, np.inf, buckets).argmin(axis=1)
    highest = starts + np.where(gaps, -np.inf, buckets).argmax(axis=1)
    return np.unique(np.concatenate([[0, count - 1], lowest, highest]))


def _new_axes(columns: Sequence[Sequence[Panel]]) -> np.ndarray:
    heights = [1.1 if panel.minor else 2.4 for panel in columns[0]]
    figure = new_figure(min(5 + 4 * len(columns), 24), sum(heights) + 1)
    return figure.subplots(
        len(heights), len(columns), sharex="col", squeeze=False, height_ratios=heights
    )


def _given_axes(
    columns: Sequence[Sequence[Panel]], ax: Any
) -> tuple[Sequence[Sequence[Panel]], np.ndarray]:
    major = [[panel for panel in panels if not panel.minor] for panels in columns]
    choices = {len(each) * len(each[0]): each for each in (major, columns)}
    axes = given_axes(ax, list(choices), len(columns))
    return choices[axes.size], axes


def time_axis(span: float, unit: str | None) -> tuple[float, str]:
    """The factor for the times on an axis of this length, and its label."""
    factor = 1.0
    if not OWN_UNIT_SPANS[0] <= span < OWN_UNIT_SPANS[1]:
        factor, unit = suitable_unit(span, unit)
    return factor, f"time ({unit})" if unit else "time"


def _draw_panel(axis: "Axes", panel: Panel, factor: float) -> None:
    for trace in panel.traces:
        _draw_trace(axis, trace, factor)
    if panel.minor:
        axis.axhline(0, color="0.5", linewidth=0.6, zorder=1)
    if panel.shaded_until is not None:
        start = panel.traces[0].t[0]
        axis.axvspan(start * factor, panel.shaded_until * factor, color="0.9", zorder=0)
    if panel.title:
        axis.set_title(panel.title, loc="left", fontsize="medium", parse_math=False)
    axis.set_ylabel(panel.name, parse_math=False)
    axis.margins(x=0.01)
    axis.grid(alpha=0.25)


def _draw_trace(axis: "Axes", trace: Trace, factor: float) -> None:
    style = STYLES[trace.role]
    if trace.colour is not None:
        style = style | {"color": f"C{trace.colour}"}
    values = np.where(np.isfinite(trace.values), trace.values, np.nan)
    known = np.flatnonzero(~np.isnan(values))
    rows = extremes(values)
    if trace.role in ("measured", "residual") and len(known) <= MOST_DOTS:
        rows = known
        style = style | {"linestyle": "none", "marker": ".", "markersize": 4}
    elif np.isnan(values[rows]).any():  # a line alone would hide a value between two gaps
        style = style | {"marker": ".", "markersize": 2}
    axis.plot(trace.t[rows] * factor, values[rows], label=trace.label, **style)
