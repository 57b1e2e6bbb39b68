"""From the terms that a search chose to the estimate of an ordinary equation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import FitError
from freerun.models.dynamics import dynamics_of
from freerun.models.estimate import Estimate
from freerun.models.formula.check import Channels
from freerun.numerics.gauss_newton import Bounds
from freerun.search.narx.frame import Frame
from freerun.search.narx.selection import Found, noise_levels
from freerun.shooting.engine import estimate_equation
from freerun.shooting.problem import Problem
from freerun.shooting.search import Plan

# A run that strays this many standard deviations from the record has diverged, finite or not.
ASTRAY = 100.0


@dataclass(frozen=True)
class Finalist:
    """A search's result, and the frame that it is written in."""

    found: Found
    frame: Frame


def finish(
    finalist: Finalist, records: Sequence[Data], method: str, heading: str
) -> Estimate | None:
    """Refine the coefficients on the whole of the records. None if the model then diverges."""
    found, frame = finalist.found, finalist.frame
    family = found.judge.family
    text, params = frame.formula(family, found.model)
    text = heading + text
    dynamics = dynamics_of(text, Channels(family.inputs, family.outputs))
    units = np.array([frame.units[name] for name in family.outputs])
    unbounded = np.full(len(params), np.inf)
    problem = Problem(
        dynamics,
        records,
        ["auto"] * len(records),
        Bounds(-unbounded, unbounded),
        weights=1 / (units * noise_levels(found)) if len(units) > 1 else None,
    )
    is_segmented = found.judge.strength is not None
    if not is_segmented and not found.judge.predicting:
        problem.first_states = _first_states(finalist, dynamics.states)
    if method == "auto" and not is_segmented:
        method = "single"
    try:
        estimate = estimate_equation(text, problem, Plan(method, None, params, None))
    except FitError:
        return None
    for record, fitted, initial in zip(records, estimate.simulated, estimate.initial, strict=True):
        runs = [fitted]
        if is_segmented:
            runs.append(estimate.runner.model.simulate(record, initial=initial))
        centre = [frame.origins[name] for name in family.outputs]
        reach = np.nanmax(np.abs(record.y - centre), axis=0, initial=0.0) + ASTRAY * units
        if not all((np.abs(run - centre) <= reach).all() for run in runs):
            return None
    return estimate


def _first_states(finalist: Finalist, states: tuple[tuple[str, int], ...]) -> Array:
    """The search's own, since a run from the noisy first measurements may diverge."""
    family, frame = finalist.found.judge.family, finalist.frame
    nodes = finalist.found.model.nodes
    first = np.empty((len(nodes), len(states)))
    for column, (name, sample) in zip(first.T, states, strict=True):
        scaled = nodes[:, family.outputs.index(name) * family.order + sample]
        column[:] = frame.origins[name] + frame.units[name] * scaled
    return first
