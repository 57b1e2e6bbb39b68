"""The covariance of parameters under residuals that have colour, or that outputs share.

A sweep along the directions in which the nodes follow each parameter gives Jacobian rows that stay
bounded even under chaos. The residuals' colour filters them for the sandwich's filling.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from freerun.arrays import Array, Indices
from freerun.numerics.autoregression import Autoregression, Colouring, fit_autoregression
from freerun.numerics.bordered import Reduction
from freerun.shooting.attempt import Attempt
from freerun.shooting.problem import Shooting

# The price of a coefficient that chance buys once in a thousand records.
PROVEN = 10.8
# Outputs' noises count as correlated beyond this many standard errors.
CHANCE_CORRELATION = 2.0
# Samples whose rows of the Jacobian are held at one time.
JACOBIAN_BLOCK = 16_384


def sandwich(attempt: Attempt, reduction: Reduction, inverse: Array) -> Array:
    """The covariance, from the inverse of the information."""
    problem, (first, *others) = attempt.shooting.problem, attempt.residuals
    if not others and first.is_colourless:
        return first.energy / first.count * inverse
    residuals, spans = problem.residuals(attempt.outputs), list(pairwise(problem.edges))
    noises = [_colour([errors[a:b] for a, b in spans]) for errors in residuals.T]
    if not others and noises[0].order == 0:
        return noises[0].variance * inverse
    tangents = reduction.tangents(attempt.shooting.segments)
    return inverse @ _gradient_variance(attempt, tangents, residuals, noises) @ inverse


def _colour(series: list[Array]) -> Autoregression:
    """Fitting makes a few residuals alternate, so colour that would shrink errors needs proof."""
    noise = fit_autoregression(series)
    if noise.order and noise.polynomial.sum() > 1:
        return fit_autoregression(series, max(PROVEN, math.log(sum(map(len, series)))))
    return noise


def _gradient_variance(
    attempt: Attempt, tangents: Array, residuals: Array, noises: list[Autoregression]
) -> Array:
    """Each output's residuals are its own filter on innovations, which the outputs may share."""
    shooting, problem = attempt.shooting, attempt.shooting.problem
    sizes = np.sqrt([noise.variance for noise in noises])
    factor = sizes[:, None] * _correlation_root(residuals, noises, problem.edges)
    total = np.zeros((len(problem.names), len(problem.names)))
    for record, slots in enumerate(problem.sharing.slots):
        own = np.zeros((len(slots), len(slots)))
        colourings = [Colouring(noise.polynomial, len(slots)) for noise in noises]
        for samples, block in _jacobian_backward(shooting, attempt.local.point, tangents, record):
            for rows, errors, colouring in zip(
                block, residuals[samples].T, colourings, strict=True
            ):
                # An innovation acts on the samples after it, so its effect gathers backward.
                measured = np.flatnonzero(errors == errors)[::-1]
                rows[measured] = colouring.apply(rows[measured])
            for mixture in factor.T:
                rows = np.tensordot(mixture, block, 1)
                own += rows.T @ rows
        for noise, colouring in zip(noises, colourings, strict=True):
            before = colouring.tail()
            own += noise.variance * before.T @ before
        total[np.ix_(slots, slots)] += own
    return total


def _correlation_root(residuals: Array, noises: list[Autoregression], edges: Indices) -> Array:
    """R with R R' the correlation between outputs, of which chance alone leaves none."""
    if len(noises) == 1:
        return np.ones((1, 1))
    innovations, present = np.zeros_like(residuals), residuals == residuals
    for errors, whitened, noise in zip(residuals.T, innovations.T, noises, strict=True):
        for first, stop in pairwise(edges):
            measured = first + np.flatnonzero(~np.isnan(errors[first:stop]))
            if count := len(measured):
                whitened[measured] = np.convolve(errors[measured], noise.polynomial)[:count]
    counts = present.astype(float)
    energies, together = (innovations**2).T @ counts, counts.T @ counts
    with np.errstate(all="ignore"):
        correlation = np.nan_to_num(innovations.T @ innovations / np.sqrt(energies * energies.T))
    correlation *= correlation**2 * together > CHANCE_CORRELATION**2
    np.fill_diagonal(correlation, 1.0)
    values, vectors = np.linalg.eigh(correlation)
    return vectors * np.sqrt(np.maximum(values, 0.0))


def _jacobian_backward(
    shooting: Shooting, point: Array, tangents: Array, record: int
) -> Iterator[tuple[slice, Array]]:
    """A record's Jacobian along the nodes' `tangents`, in blocks from the last to the first.

    Each comes with its samples, as `(outputs, samples, the record's own parameters)`.
    """
    parameters, nodes = shooting.split(point)
    slots, order = shooting.problem.sharing.slots[record], nodes.shape[1]
    begin, end = shooting.problem.edges[record : record + 2].tolist()
    blocks: list[tuple[Array, Array, Indices, Array]] = []
    for first in range(begin, end, JACOBIAN_BLOCK):
        stop = min(first + JACOBIAN_BLOCK, end)
        low, high = (
            shooting.edges.searchsorted(first, "right") - 1,
            shooting.edges.searchsorted(stop),
        )
        starts, slopes = nodes[low:high].copy(), tangents[low:high].take(slots, axis=2)
        if shooting.edges[low] < first:
            # The block begins inside a segment, so it carries on from the one before.
            carried = shooting.sweep_part(*blocks[-1]).ends[-1]
            starts[0], slopes[0] = carried[:, -1], carried[:, order:-1]
        edges = shooting.edges[low : high + 1].clip(first, stop)
        blocks.append((parameters[slots], starts, edges, slopes))
    for block in reversed(blocks):
        first, stop = block[2][0], block[2][-1]
        rows = np.zeros((len(shooting.problem.dynamics.outputs), stop - first, len(slots)))
        shooting.sweep_part(*block, rows)
        yield slice(first, stop), rows
