"""The free run's error on stretches of a record that its fit has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.linear.cost.runs import Run

# The stretches that are held out in turn, as shares of each run. The first quarter holds the start.
FOLDS = ((0.25, 0.5), (0.5, 0.75), (0.75, 1.0))


def held_out_error(
    runs: Sequence[Run],
    refit: Callable[[tuple[Run, ...]], Sequence[Array]],
    folds: Sequence[tuple[float, float]] = FOLDS,
) -> float:
    """The geometric mean over the outputs of their squared errors.

    `refit` fits runs that lack a stretch, and gives its errors at all samples, by run and output.
    """
    sums = np.array([y.floor + 1e-300 for y in runs[0].outputs])
    for fold in folds:
        spans = [slice(*(round(share * run.stamps.size) for share in fold)) for run in runs]
        residuals = iter(refit(tuple(map(_without, runs, spans))))
        for run, span in zip(runs, spans, strict=True):
            sums += [np.square((next(residuals) * y.weights())[span]).sum() for y in run.outputs]
    return float(np.exp(np.log(np.nan_to_num(sums, nan=np.inf)).mean()))


def _without(run: Run, span: slice) -> Run:
    weights = [y.weights() for y in run.outputs]
    for weight in weights:
        weight[span] = 0.0
    pairs = zip(run.outputs, weights, strict=True)
    return replace(run, outputs=tuple(replace(y, weight=weight) for y, weight in pairs))
