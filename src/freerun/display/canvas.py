"""Figures and Axes to draw on: the caller's, pyplot's, or ones that only become an image."""

import io
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from freerun.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOTS_PER_INCH = 150  # sharp on a dense screen, at some 100 kB a picture
# Off screen, a figure needs no window system and never joins the user's open figures.
_OFF_SCREEN = ContextVar("off_screen", default=False)


def new_figure(width: float, height: float) -> "Figure":
    """Of this size in inches."""
    if _OFF_SCREEN.get():
        from matplotlib.figure import Figure

        return Figure(figsize=(width, height), layout="constrained")
    import matplotlib.pyplot as plt

    from freerun.display.figure import FigureShownOnce

    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=FigureShownOnce)


def given_axes(ax: Any, counts: list[int], columns: int) -> np.ndarray:
    """The caller's Axes in rows, if there are as many as one of `counts`."""
    axes = np.asarray(ax, dtype=object)
    if axes.size not in counts:
        raise DataError(
            f"this plot takes {' or '.join(map(str, counts))} Axes but ax has {axes.size}; "
            "pass that many, or leave ax out"
        )
    if not all(hasattr(axis, "set_xlabel") for axis in axes.flat):
        raise DataError(f"ax is {ax!r}; pass Matplotlib Axes, or leave ax out")
    return axes.reshape(-1, columns)


def add_legend(axis: Any, place: dict[str, Any]) -> None:
    """Of the labelled lines, if there are any. A label is plain text, whatever it holds."""
    lines = [line for line in axis.lines if not line.get_label().startswith("_child")]
    if lines:
        legend = axis.legend(lines, [" "] * len(lines), fontsize="small", **place)
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set(text=line.get_label(), parse_math=False)


def off_screen(drawing: Callable[[], "Figure"]) -> "Figure":
    """The figure of `drawing`, with no window opened for it."""
    token = _OFF_SCREEN.set(True)
    try:
        return drawing()
    finally:
        _OFF_SCREEN.reset(token)


def as_png(drawing: Callable[[], "Figure"]) -> tuple[bytes, float]:
    """The image of a figure that is drawn off screen, and its width in inches."""
    figure, image = off_screen(drawing), io.BytesIO()
    figure.savefig(image, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    return image.getvalue(), figure.get_figwidth()
