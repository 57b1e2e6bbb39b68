"""Noise models for a fitted plant: their orders, their estimate, and the test for feedback."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from freerun.arrays import Array, frozen
from freerun.linear.modes import input_scores
from freerun.linear.problem import Problem
from freerun.linear.rules import Found
from freerun.linear.runs import Run, Series, heads
from freerun.linear.structure import Structure
from freerun.models.noise import Arma
from freerun.numerics.autoregression import fit_autoregression
from freerun.numerics.polynomials import from_roots, roots_of

# Orders tried by AIC, on at most this many samples. Each step adds one coefficient.
MOST_AR, MOST_MA, SELECTION_SAMPLES = 8, 3, 20_000
ITERATIONS, TOLERANCE = 50, 1e-6
# A start's roots are pulled within this radius.
SAFE_RADIUS = 0.995
# Feedback shows within this many samples, and is believed at this normal score.
LEADS, FEEDBACK = 4, 4.5


def noise_problem(problem: Problem, theta: Array, output: int) -> Problem:
    """One output's free-run error as a problem of its own, with no plant."""
    residuals = problem.residuals(theta)[output :: len(problem.weights)]
    runs = tuple(
        Run(run.stamps, (), (Series(frozen(values), run.outputs[output].weight),))
        for run, values in zip(problem.runs, residuals, strict=True)
    )
    return Problem(Structure((), (), ()), runs, (1.0,), (0.0,))


def fit_arma(errors: Problem, orders: tuple[int, int], start: Array | None = None) -> Found:
    """The likeliest ARMA model of these orders; theta ends in its coefficients."""
    problem = errors.altered(noise=orders)
    starts = [np.zeros(sum(orders)), _first_estimate(errors, orders)] if start is None else [start]
    local = min(
        (problem.linearise(np.concatenate((errors.blank(), each))) for each in starts),
        key=lambda each: each.cost,
    )
    return Found(problem, problem.refine(local.point, ITERATIONS, TOLERANCE))


def arma_of(found: Found, output: int = 0) -> Arma:
    """The noise model of a fit."""
    return found.problem.noise(found.theta, output)


def choose_orders(errors: Problem, most_ma: int = MOST_MA) -> tuple[int, int]:
    """By AIC, adding one coefficient at a time until two steps in a row gain nothing."""
    errors = errors.on(heads(errors.runs, SELECTION_SAMPLES))

    def criterion(orders: tuple[int, int]) -> float:
        return errors.count * math.log(fit_arma(errors, orders).cost) + 2 * sum(orders)

    best = here = (0, 0)
    best_score = criterion(best)
    while sum(here) < sum(best) + 2 and 10 * sum(here) < errors.count:
        steps = [(here[0] + 1, here[1]), (here[0], here[1] + 1)]
        scores = {s: criterion(s) for s in steps if s[0] <= MOST_AR and s[1] <= most_ma}
        if not scores:
            break
        here = min(scores, key=scores.__getitem__)
        if scores[here] < best_score:
            best, best_score = here, scores[here]
    return best


def with_noise(problem: Problem, theta: Array, orders: tuple[int, int]) -> tuple[Problem, Array]:
    """The problem with a noise model, and `theta` with the one that fits its errors."""
    plant, coloured = problem.altered(noise=(0, 0)), problem.altered(noise=orders)
    extended = coloured.blank()
    extended[: plant.layout.size] = theta[: plant.layout.size]
    for output in range(len(problem.weights)):
        noise = arma_of(
            fit_arma(noise_problem(plant, extended[: plant.layout.size], output), orders)
        )
        extended[coloured.layout.ar[output]] = noise.ar
        extended[coloured.layout.ma[output]] = noise.ma
    return coloured, extended


def invertible(found: Found) -> Found:
    """The same likelihood with the MA roots inside the unit circle, as a predictor needs."""
    theta = found.theta.copy()
    for ma in found.problem.layout.ma:
        roots = roots_of(theta[ma][::-1])
        if (np.abs(roots) > 1).any():
            theta[ma] = from_roots(np.where(np.abs(roots) > 1, 1 / roots.conj(), roots))[::-1]
    if (theta == found.theta).all():
        return found
    return replace(found, solution=replace(found.solution, local=found.problem.linearise(theta)))


def _first_estimate(errors: Problem, orders: tuple[int, int]) -> Array:
    """Hannan and Rissanen: regress on the past, and on the innovations of a long autoregression."""
    run = max(errors.runs, key=lambda each: each.outputs[0].count)
    values = run.outputs[0].measured(run.outputs[0].values)[:SELECTION_SAMPLES]
    skip = max(orders)
    if not skip or len(values) < 4 * skip:
        return np.zeros(sum(orders))
    shocks = np.convolve(values, fit_autoregression([values], 2.0).polynomial)[: len(values)]
    past = [-values[skip - k : -k] for k in range(1, orders[0] + 1)]
    past += [shocks[skip - k : -k] for k in range(1, orders[1] + 1)]
    estimate = np.linalg.lstsq(np.transpose(past), values[skip:], rcond=None)[0]
    return np.concatenate([stabilised(part) for part in np.split(estimate, [orders[0]])])


def stabilised(coefficients: Array) -> Array:
    """1 + c1 q^-1 + ... with its roots reflected, and pulled, into the unit circle."""
    roots = roots_of(coefficients[::-1])
    radii = np.maximum(np.abs(roots), 1e-300)
    return from_roots(roots / radii * np.minimum(np.minimum(radii, 1 / radii), SAFE_RADIUS))[::-1]


def fed_back(problem: Problem, errors: Sequence[Array]) -> list[int]:
    """The inputs that respond to the output's noise."""
    scores = input_scores(problem, errors, range(-LEADS, 1))
    return [i for i, score in enumerate(scores) if score > FEEDBACK]
