"""A state-space fit from end to end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from freerun.arrays import Array, frozen
from freerun.data.experiments import stated_holds
from freerun.data.record import Data
from freerun.errors import DataError, FitError
from freerun.linear.cost.runs import Run
from freerun.linear.search.leash import on_a_leash
from freerun.linear.search.robust import ITERATIONS, SEARCHES, TOLERANCE, settle_weights
from freerun.linear.search.rules import CLEARLY
from freerun.linear.subspace.covariance import covariance
from freerun.linear.subspace.found import Found
from freerun.linear.subspace.hankel import Subspace, subspaces
from freerun.linear.subspace.health import fit_warnings, pole_warnings
from freerun.linear.subspace.problem import Records, Terms
from freerun.linear.subspace.readings import pathways, pole_quantities
from freerun.linear.subspace.runner import StateSpaceRunner, open_initials
from freerun.linear.subspace.search import best_fit, refine, regrouped, simplest, under
from freerun.models.bank import BLOCK
from freerun.models.estimate import Estimate
from freerun.models.statespace import StateSpace
from freerun.numerics.interrupts import interruptible

MOST_AUTOMATIC = 20
# The last steps move no estimate by more than this share of its standard error.
PRECISION = 0.01
# After an estimated state, new runs start settled unless that is this much farther off than zero.
FARTHER = 3.0


@dataclass(frozen=True)
class Request:
    """The checked arguments. None leaves a choice to the data."""

    order: int | None
    continuous: bool
    initial: str
    offset: bool | None
    feedthrough: bool | None
    max_iterations: int
    white: bool
    loss: str


@interruptible
def estimate_state_space(data: Sequence[Data], request: Request) -> Estimate:
    """The engine behind `fit_ss`."""
    runs, correction = tuple(Run.of(record, 1.0) for record in data), 1.0
    fit = partial(_least_squares, data=data, request=request)
    with np.errstate(all="ignore"):
        found, notes = on_a_leash(fit, runs, lambda each: each[0].all_residuals())
        plain = found.problem.records.runs
        for _ in range(SEARCHES if request.loss != "squared" else 0):
            weighting = settle_weights(found, plain, request.loss, Found.all_residuals, _refit)
            found, notes = fit(weighting.runs)
            correction = weighting.correction
        return _assemble(found, data[0], request, notes, correction)


def _least_squares(
    runs: tuple[Run, ...], data: Sequence[Data], request: Request
) -> tuple[Found, list[str]]:
    """The best fit, and what the search has to say of it."""
    records = Records(runs, None if request.continuous else data[0].dt)
    ramped, undecided = (
        stated_holds(data) if request.continuous else ((False,) * len(data[0].inputs), [])
    )
    initials = open_initials(runs, request.initial)
    terms = Terms(
        initials[-1], request.offset is not False, request.feedthrough is not False, ramped
    )
    views = subspaces([run.trusted() for run in runs], request.order or 1, ramped)
    found, most = _search(records, terms, views, request.order)
    if request.continuous:
        found = _choose_hold(found, undecided, request)
    found = simplest(found, initials, request.offset, request.feedthrough)
    tolerance = 1e-3 if found.is_exact else PRECISION**2 / found.problem.count
    found = refine(regrouped(found), request.max_iterations, tolerance)
    notes = list(fit_warnings(found, views, data[0].outputs))
    if request.order is None and found.order == most and not found.is_white:
        notes.append(f"the order search ended at its limit of {most}; give order to go higher")
    return found, notes


def _refit(found: Found, runs: tuple[Run, ...]) -> Found:
    problem = replace(found.problem, records=replace(found.problem.records, runs=runs))
    return refine(Found(problem, problem.linearise(found.theta)), ITERATIONS, TOLERANCE)


def _search(
    records: Records, terms: Terms, views: list[Subspace], order: int | None
) -> tuple[Found, int]:
    """The best fit, and the highest order that was open to it."""
    inputs, outputs = len(terms.ramped), len(records.counts)
    spare = int(records.counts.sum()) - outputs * (inputs + 1) - 1
    affordable = spare // (inputs + outputs + (terms.initial == "estimate") * len(records.runs))
    most = min(views[0].most if views else 0, affordable)
    if most < (order or 1):
        raise DataError(
            f"the record is too short for a state-space model of order {order or 1}: it has "
            f"{int(records.counts.sum())} measured value(s); use more data or a lower order"
        )
    if order is None:
        most = max(min(most, affordable // 2, MOST_AUTOMATIC), 1)
    found = best_fit(records, terms, views, order, most)
    if not math.isfinite(found.local.cost):
        raise FitError("no state-space model could be run on these data; try a lower order")
    return found, most


def _choose_hold(found: Found, undecided: list[int], request: Request) -> Found:
    """Ramp the smooth inputs where that is clearly better, or spares the feedthrough."""
    terms = found.problem.terms
    ramped = tuple(flag or i in undecided for i, flag in enumerate(terms.ramped))
    if ramped == terms.ramped:
        return found
    # On even stamps a held input and a feedthrough mimic a ramp exactly, so compare without one.
    held = simplest(found, [terms.initial], True, request.feedthrough)
    other = under(found, replace(terms, ramped=ramped))
    if other is None:
        return found
    lean = simplest(other, [terms.initial], True, request.feedthrough)
    spared = held.problem.terms.feedthrough and not lean.problem.terms.feedthrough
    margin = found.price(CLEARLY)
    if spared:
        return (
            other if other.local.cost < found.local.cost * (1 + margin) or other.is_exact else found
        )
    return other if lean.local.cost < held.local.cost * math.exp(-margin) else found


def _uncentred(found: Found, cov: Array) -> tuple[Array, Array]:
    """Theta and its covariance for the signals as they were measured."""
    form, theta = found.problem.form, found.theta.copy()
    u, y = found.problem.levels
    offsets = form.d[:, -1]
    theta[offsets] += y
    if not u.any():
        return theta, cov
    system, (state, slopes), change = form.matrices(theta), form.settled(theta, u), np.eye(len(cov))
    theta[offsets] -= system.c @ state + system.d @ u
    change[offsets] -= system.c @ slopes
    change[offsets[:, None], form.c] -= state
    change[offsets[:, None], form.d[:, :-1]] -= u
    for slots in found.problem.slots * found.problem.has_states:
        theta[slots[form.size :]] += state
        change[slots[form.size :]] += slopes
    return theta, change @ cov @ change.T


def _entries(found: Found, record: Data) -> dict[str, int]:
    """The name of each free entry of the matrices, and its slot in theta."""
    form = found.problem.form
    slots: dict[str, int] = {}
    states = [f"x{k + 1}" for k in range(form.order)]
    for span in form.spans:
        slots |= {
            f"a[{states[span.stop - 1]},{states[j]}]": j for j in range(span.start, span.stop)
        }
    for letter, grid, rows, columns in (
        ("b", form.b, states, record.inputs),
        ("c", form.c, record.outputs, states),
        ("d", form.d[:, :-1], record.outputs, record.inputs),
    ):
        slots |= {f"{letter}[{rows[i]},{columns[j]}]": int(k) for (i, j), k in np.ndenumerate(grid)}
    for name, slot in zip(record.outputs, form.d[:, -1].tolist(), strict=True):
        slots[f"offset[{name}]" if form.outputs > 1 else "offset"] = slot
    return {name: slot for name, slot in slots.items() if found.problem.free[slot]}


def _assemble(
    found: Found, record: Data, request: Request, notes: list[str], correction: float
) -> Estimate:
    problem, form, dt = found.problem, found.problem.form, found.problem.records.dt
    cov, lost = covariance(found, request.white)
    theta, cov = _uncentred(found, correction * cov)
    system, shared = form.matrices(theta), cov[: form.size, : form.size]
    a = system.a + bool(dt) * np.eye(form.order)
    model = StateSpace(
        a, system.b, system.c, system.d, dt=dt, inputs=record.inputs, outputs=record.outputs
    )
    entries = _entries(found, record)
    slots, values = list(entries.values()), theta.copy()
    values[: form.order] = np.concatenate([a[span.stop - 1, span] for span in form.spans])
    signs = np.where(np.array(slots) < form.order, -1.0, 1.0)
    reported = cov[np.ix_(slots, slots)] * signs * signs[:, None]
    if undetermined := np.flatnonzero(lost[slots]).tolist():
        reported[undetermined, undetermined] = math.inf
        names = ", ".join(list(entries)[k] for k in undetermined)
        notes.append(
            f"the data do not determine {names}: the order is too high, or the input has too "
            "little excitation. Use a lower order or a richer input"
        )
    modes = pathways(form, theta[: form.size], dt)
    hold = tuple("foh" if flag else "zoh" for flag in problem.terms.ramped)
    details = {"method": "subspace + oe", "order": form.order, "iterations": found.iterations}
    details |= {"initial": problem.terms.initial}
    if request.loss != "squared":
        details["loss"] = request.loss
    if hold and not dt:
        details["hold"] = hold[0] if len(set(hold)) == 1 else hold

    def by_state(vector: Array) -> tuple[dict[str, float], ...]:
        pieces = (vector[own[form.size :]].tolist() for own in problem.slots)
        return tuple(dict(zip(model.state_names(), piece, strict=False)) for piece in pieces)

    settled = problem.terms.initial == "steady"
    if problem.has_states:
        head = record[:BLOCK]
        free = found.simulated[0][:BLOCK] - theta[form.d[:, -1]]
        steady, zero = (
            np.linalg.norm((model.simulate(head, initial=rule) - free) / problem.records.scales)
            for rule in ("steady", "zero")
        )
        # The steady state of a very slow pole is far from anything that the record has seen.
        settled = bool(steady <= FARTHER * zero)
    return Estimate(
        StateSpaceRunner(
            model, form, frozen(theta[: form.size]), frozen(shared), hold, request.initial, settled
        ),
        dict(zip(entries, values[slots].tolist(), strict=True)),
        reported,
        found.simulated,
        by_state(theta),
        by_state(np.where(lost, math.inf, np.sqrt(np.abs(cov.diagonal())))),
        found.converged,
        details,
        (*notes, *pole_warnings(found, modes, shared)),
        tuple(pole_quantities(modes, shared, dt)),
    )
