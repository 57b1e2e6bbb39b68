"""The covariance of a shooting estimate: that of the problem with its gaps closed.

Eliminating the nodes leaves the information on the parameters, and the direction in which the
nodes follow each parameter. A sweep along those directions gives Jacobian rows that stay bounded
even under chaos, and the residuals' colour filters them for the sandwich.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from freerun.arrays import Array, Indices, Mask
from freerun.numerics.autoregression import Autoregression, Colouring, fit_autoregression
from freerun.numerics.bordered import Reduction
from freerun.numerics.dense import invert_information
from freerun.numerics.forms import invert
from freerun.numerics.jit import kernel
from freerun.shooting.attempt import Attempt
from freerun.shooting.joining import CLOSED_STRENGTH

# A parameter that keeps less of its information than this beside the initial states has none.
ABSORBED = 1e-12
# Information below this has no inverse among the doubles.
UNDERFLOW = 1e-280
# While the others raise no parameter's variance by more than this, no direction is nearly blind.
WELL_DETERMINED = 1e9
# The price of a coefficient that chance buys once in a thousand records.
PROVEN = 10.8
# Outputs' noises count as correlated beyond this many standard errors.
CHANCE_CORRELATION = 2.0
# Two parameters share a blind direction if its projection couples them this much.
LINKED = 1e-2


@dataclass(frozen=True)
class Uncertainty:
    """Variances are zero for what was not estimated, and inf for what the data leave open."""

    cov: Array
    confounded: tuple[tuple[int, ...], ...]  # groups of parameters that the data leave open
    first_state_stderr: Array  # (records, states)


def assess(attempt: Attempt) -> Uncertainty:
    """The uncertainty at the end of an attempt."""
    shooting, local = attempt.shooting, attempt.local
    problem = shooting.problem
    if attempt.penalty is not None and attempt.penalty.strength != CLOSED_STRENGTH:
        local = shooting.linearise(local.point, replace(attempt.penalty, strength=CLOSED_STRENGTH))
    reduction = local.chain.reduce()
    is_free, (size, _) = problem.is_free, reduction.border.shape
    information, inverse = np.zeros((2, size - 1, size - 1))
    undetermined = None
    if not _invert_regular(reduction.border, reduction.scales, is_free, information, inverse):
        inverse, undetermined = invert_information(information)
        inverse, undetermined = inverse * (is_free & is_free[:, None]), undetermined & is_free

    unknowns = np.count_nonzero(is_free) + np.count_nonzero(shooting.free)
    inflation = problem.count / max(problem.count - int(unknowns), 1)
    cov = inflation * _sandwich(attempt, reduction, inverse)
    mean_square = inflation * attempt.cost / problem.count
    first_errors = reduction.node_errors(shooting.firsts, cov, mean_square)
    if undetermined is None:
        return Uncertainty(cov, (), first_errors)
    cov[undetermined, undetermined] = np.inf
    return Uncertainty(cov, _confounded(information, undetermined), first_errors)


@kernel
def _invert_regular(
    border: Array, scales: Array, is_free: Mask, information: Array, inverse: Array
) -> bool:
    """Take the information on the parameters that act; invert it if all are well determined."""
    size = len(information)
    acts = np.empty(size, dtype=np.bool_)
    for i in range(size):
        acts[i] = is_free[i] and border[i, i] > ABSORBED * scales[i] + UNDERFLOW
    for i in range(size):
        for j in range(size):
            information[i, j] = inverse[i, j] = border[i, j] * (acts[i] and acts[j])
        inverse[i, i] += not is_free[i]
    invert(size, inverse)
    for i in range(size):
        if is_free[i] and not 0 < inverse[i, i] * information[i, i] < WELL_DETERMINED:
            return False
        inverse[i, i] *= is_free[i]
        for j in range(i):
            inverse[i, j] = inverse[j, i]
    return True


def _sandwich(attempt: Attempt, reduction: Reduction, inverse: Array) -> Array:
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
        for samples, block in shooting.jacobian_backward(attempt.local.point, tangents, record):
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


def _confounded(information: Array, undetermined: Mask) -> tuple[tuple[int, ...], ...]:
    """The undetermined parameters, in groups that can make up for each other."""
    members = np.flatnonzero(undetermined)
    if not len(members) or not np.isfinite(information).all():
        return (tuple(members.tolist()),) if len(members) else ()
    # What the inverse fails to undo is the projection on the directions without information.
    scale = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1.0))
    scaled = information / scale / scale[:, None]
    blind = np.eye(len(scale)) - invert_information(scaled)[0] @ scaled
    linked = np.abs(blind[members][:, members]) > LINKED
    linked |= np.eye(len(members), dtype=bool)
    for _ in range(len(members).bit_length()):
        linked = linked @ linked
    return tuple(dict.fromkeys(tuple(members[row].tolist()) for row in linked))
