"""A figure that a notebook shows once."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


class FigureShownOnce(Figure):
    """The inline backend shows a cell's value, and then every figure that is still open."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> None:
        if "inline" in plt.get_backend():
            plt.close(self)
