"""The covariance of a shooting estimate: that of the problem with its gaps closed.

Eliminating the nodes leaves the information on the parameters, and the direction in which the
nodes follow each parameter. A sweep along those directions gives Jacobian rows that stay bounded
even under chaos, and the residuals' colour filters them for the sandwich.
"""

from dataclasses import dataclass, replace

import numpy as np

from freerun.arrays import Array, Mask
from freerun.numerics.autoregression import Autoregression, Colouring, fit_autoregression
from freerun.numerics.dense import invert_information
from freerun.shooting.solve import Attempt
from freerun.shooting.sweep import sweep

# Stiff enough to stand for exact links, with four digits to spare against chaotic growth.
CLOSED_STRENGTH = 1e12


@dataclass(frozen=True)
class Uncertainty:
    """Variances are zero for what was not estimated, and inf for what the data leave open."""

    cov: Array
    undetermined: Mask
    first_state_stderr: Array  # (records, states)


def assess(attempt: Attempt, outputs: Array) -> Uncertainty:
    """The uncertainty at the end of an attempt, whose run gave `outputs`."""
    shooting, local = attempt.shooting, attempt.local
    problem, samples = shooting.problem, shooting.problem.samples
    if attempt.penalty is not None:
        local = shooting.linearise(local.point, replace(attempt.penalty, strength=CLOSED_STRENGTH))
    reduction = local.chain.reduce()
    is_free = problem.limits.lower < problem.limits.upper
    both_free = is_free & is_free[:, None]
    inverse, undetermined = invert_information(reduction.border[:-1, :-1] * both_free)

    residuals = outputs - samples.measured
    residuals *= samples.weights
    spans = list(zip(problem.edges[:-1], problem.edges[1:], strict=True))
    noises = [fit_autoregression([errors[a:b] for a, b in spans]) for errors in residuals.T]
    inflation = problem.count / max(problem.count - is_free.sum() - shooting.free.sum(), 1)
    if len(noises) == 1 and noises[0].order == 0:
        cov = inflation * noises[0].variance * inverse
    else:
        cov = (
            inflation * inverse @ _gradient_variance(attempt, reduction.tangents, noises) @ inverse
        )
    cov *= both_free

    mean_square = inflation * attempt.cost / problem.count
    variances = np.array([reduction.node_variances(node) for node in shooting.firsts])
    variances[np.isfinite(variances)] *= mean_square
    tangents = reduction.tangents[shooting.firsts]
    variances += (tangents @ cov * tangents).sum(axis=2)
    undetermined &= is_free
    cov[undetermined, undetermined] = np.inf
    return Uncertainty(cov, undetermined, np.sqrt(np.maximum(variances, 0.0)))


def _gradient_variance(attempt: Attempt, tangents: Array, noises: list[Autoregression]) -> Array:
    shooting, problem = attempt.shooting, attempt.shooting.problem
    parameters, nodes = shooting.split(attempt.local.point)
    jacobian = np.zeros((len(noises), problem.edges[-1], len(parameters)))
    sweep(
        problem.dynamics.step,
        problem.samples,
        parameters,
        nodes,
        shooting.edges,
        predicting=shooting.predicting,
        tangents=tangents,
        jacobian=jacobian,
    )
    total = np.zeros((len(parameters), len(parameters)))
    for rows, weights, noise in zip(jacobian, problem.samples.weights.T, noises, strict=True):
        for first, stop in zip(problem.edges[:-1], problem.edges[1:], strict=True):
            colouring = Colouring(noise.polynomial, len(parameters))
            measured = rows[first:stop][weights[first:stop] > 0]
            for block in (colouring.apply(measured), colouring.tail()):
                total += noise.variance * block.T @ block
    return total
