"""Grids of curves, roots and stems: every picture that is not a record against its clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from freerun.arrays import Array
from freerun.display.canvas import add_legend, given_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINEAR_EXCESS = 10.0  # of an information criterion; any more is decisive, and drawn compressed
STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.5},
    "stairs": {"linewidth": 1.5, "drawstyle": "steps-post"},
    "stems": {"linestyle": "none", "marker": "o", "markersize": 3},
    "dots": {"linestyle": "none", "marker": "o", "markersize": 7},
    "poles": {"linestyle": "none", "marker": "x", "markersize": 9, "markeredgewidth": 1.8},
    "zeros": {"linestyle": "none", "marker": "o", "markersize": 9, "fillstyle": "none"},
}


@dataclass(frozen=True)
class Curve:
    """`style` is a key of `STYLES`, `colour` counts in the colour cycle, `band` is (low, high)."""

    x: Array
    y: Array
    style: str = "line"
    colour: int = 0
    label: str | None = None
    band: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class Chart:
    """One Axes. The planes mark their edge of stability; `rows` name the heights 0, 1, 2..."""

    curves: tuple[Curve, ...]
    x_label: str
    y_label: str
    title: str = ""
    frame: Literal["plain", "log", "excess", "s-plane", "z-plane"] = "plain"
    floor: float = -np.inf  # the y axis goes no lower
    rows: tuple[str, ...] = ()


def draw_charts(grid: Sequence[Sequence[Chart]], ax: Any, height: float = 3.0) -> "Figure":
    """Draw rows of charts, each `height` inches high, or on the caller's Axes row by row."""
    rows, columns = len(grid), len(grid[0])
    if ax is None:
        figure = new_figure(max(7.5, 4.2 * columns), height * rows + 0.4)
        axes = figure.subplots(rows, columns, squeeze=False)
    else:
        axes = given_axes(ax, [rows * columns], columns)
    for chart, axis in zip((chart for row in grid for chart in row), axes.flat, strict=True):
        _draw_chart(axis, chart)
    add_legend(axes[0, 0], {"loc": "best"})
    return axes[0, 0].figure


def _draw_chart(axis: Any, chart: Chart) -> None:
    for curve in chart.curves:
        _draw_curve(axis, curve)
    axis.set_title(chart.title, loc="left", fontsize="medium", parse_math=False)
    axis.set_xlabel(chart.x_label, parse_math=False)
    axis.set_ylabel(chart.y_label, parse_math=False)
    axis.grid(alpha=0.25)
    edge = {"color": "0.5", "linewidth": 0.8, "zorder": 1}
    if chart.rows:
        axis.set_yticks(range(len(chart.rows)), chart.rows, parse_math=False)
        axis.set_ylim(len(chart.rows) - 0.5, -0.5)
        axis.locator_params(axis="x", nbins=4)
        axis.ticklabel_format(axis="x", useOffset=False)
        if chart.frame == "excess":
            axis.set_xscale("symlog", linthresh=LINEAR_EXCESS)
            axis.autoscale(axis="x")
    elif chart.frame == "log":
        axis.set_xscale("log")
        axis.margins(x=0)
    else:
        axis.axhline(0, **edge)
    if chart.frame == "s-plane":
        axis.axvline(0, **edge)
        axis.margins(0.12)
    elif chart.frame == "z-plane":
        circle = np.exp(np.linspace(0, 2j * np.pi, 361))
        axis.plot(circle.real, circle.imag, **edge)
        axis.set_aspect("equal", adjustable="datalim")
    if axis.get_ylim()[0] < chart.floor:
        top = max(np.nanmax(curve.y, initial=chart.floor) for curve in chart.curves)
        axis.set_ylim(chart.floor, top + 0.08 * (top - chart.floor))


def _draw_curve(axis: Any, curve: Curve) -> None:
    colour = f"C{curve.colour}"
    axis.plot(curve.x, curve.y, color=colour, label=curve.label, **STYLES[curve.style])
    if curve.style == "stems":
        axis.vlines(curve.x, 0, curve.y, color=colour, linewidth=1)
    if curve.band is not None:
        step = {"stairs": "post", "stems": "mid"}.get(curve.style)
        axis.fill_between(curve.x, *curve.band, color=colour, alpha=0.2, linewidth=0, step=step)
