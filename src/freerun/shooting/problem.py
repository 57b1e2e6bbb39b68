"""Records, a model and a division into segments, as one least-squares problem.

The unknowns are the parameters, and then each segment's first state: its node.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from freerun.arrays import Array, Indices, Mask
from freerun.data.record import Data
from freerun.display.progress import Meter
from freerun.models.dynamics import Dynamics
from freerun.models.opening import InitialRule, open_record, steady_state
from freerun.numerics.bordered import Chain
from freerun.numerics.gauss_newton import Bounds
from freerun.numerics.jit import kernel
from freerun.shooting.sharing import Sharing
from freerun.shooting.sweep import NO_SLOPES, Samples, Sweep, sweep
from freerun.shooting.work import Work

# The share of the outputs' energy that rounding alone can leave in a cost. Outputs that are all
# zero get a floor too, or a fit would chase its cost into underflow.
ROUNDING = 1e-28
# Normal equations square a segment's growth, so beyond this they have few digits left.
MOST_GROWTH = 1e5
# Samples whose rows of the Jacobian are held at one time.
JACOBIAN_BLOCK = 16_384


def _stacked(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _count_and_energy(measured: Array, weights: Array) -> tuple[int, float]:
    """Of the weighted measurements that count."""
    count, energy = 0, 0.0
    for values, weight in zip(measured.T, weights.tolist(), strict=True):
        if weight > 0:
            if math.isnan(squares := float(values @ values)):
                values = values[values == values]
                squares = float(values @ values)
            count, energy = count + len(values), energy + weight * weight * squares
    return count, energy


class Problem:
    """What stays the same through a fit.

    `weights` multiply each output's residuals. `limits` follow `names`, in which a parameter of
    `per_record` stands once for each record. `effort` scales the steps that an integrator may take.
    `trust` multiplies each sample's residuals, for a robust loss.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        records: Sequence[Data],
        rules: Sequence[InitialRule],
        limits: Bounds,
        *,
        weights: Array | None = None,
        per_record: Sequence[str] = (),
        meter: Meter | None = None,
        work: Work | None = None,
        effort: float = 1.0,
        trust: Array | None = None,
    ) -> None:
        self.dynamics, self.records, self.rules, self.limits = dynamics, records, rules, limits
        self.weights, self.per_record, self.meter = weights, per_record, meter or Meter()
        self.work = work or Work()
        self.sharing = Sharing(dynamics.parameters, per_record, len(records))
        self.names = self.sharing.names
        self.openings = [
            open_record(dynamics, record, rule, effort=effort)
            for record, rule in zip(records, rules, strict=True)
        ]
        measured = _stacked([record.y for record in records])
        self._factors = np.ones(measured.shape[1]) if weights is None else weights
        self.count, energy = _count_and_energy(measured, self._factors)
        if self.count == measured.size:
            factors = np.broadcast_to(self._factors, measured.shape)
        else:
            factors = (measured == measured) * self._factors
        self.trust = trust
        if trust is not None:
            factors = factors * trust
        self.samples = Samples(_stacked([each.drive for each in self.openings]), measured, factors)
        self.edges = np.array([0, *accumulate(map(len, records))], dtype=np.int64)
        self.first_states = np.array([opening.state for opening in self.openings])
        self.free = np.array([opening.free for opening in self.openings])
        self.floor = ROUNDING * (energy or ROUNDING)
        is_bounded = any(map(math.isfinite, (*limits.lower.tolist(), *limits.upper.tolist())))
        self.bounds = limits if is_bounded else None

    @cached_property
    def measuring(self) -> dict[int, int]:
        """For each state that is measured directly, the output that does so."""
        dynamics = self.dynamics
        fed = [(state, k) for k, state in enumerate(dynamics.step.feedback.tolist()) if state >= 0]
        outputs = {dynamics.states[state][0]: k for state, k in fed}
        return {i: outputs[name] for i, (name, _) in enumerate(dynamics.states) if name in outputs}

    def altered(
        self,
        *,
        records: Sequence[Data] | None = None,
        limits: Bounds | None = None,
        weights: Array | None = None,
        effort: float = 1.0,
        trust: Array | None = None,
    ) -> "Problem":
        """The same problem but for what is given. `effort` and `trust` are always set afresh."""
        return Problem(
            self.dynamics,
            records or self.records,
            self.rules,
            limits or self.limits,
            weights=self.weights if weights is None else weights,
            per_record=self.per_record,
            meter=self.meter,
            work=self.work,
            effort=effort,
            trust=trust,
        )

    def head(self, length: int) -> "Problem":
        """The same problem on the first samples of each record."""
        return self.altered(records=[record[:length] for record in self.records])

    def residuals(self, outputs: Array) -> Array:
        """Weighted, and NaN where a measurement is missing or does not count."""
        residuals = outputs - self.samples.measured
        if self.weights is not None:
            residuals *= np.where(self.weights > 0, self.weights, np.nan)
        return residuals if self.trust is None else residuals * self.trust

    def cost(self, outputs: Array) -> float:
        """The sum of squared residuals; inf if an output is undefined."""
        errors = outputs - self.samples.measured
        if self.trust is not None:
            errors *= self.trust
        count, energy = _count_and_energy(errors, self._factors)
        return energy if count == self.count else math.inf

    def divide(self, segments: int) -> Indices:
        """The edges of that many segments in all, as even as the records allow."""
        lengths = np.diff(self.edges)
        # Each record has one; the others are shared out by the room that each has for them.
        room = np.cumsum([0, *(lengths - 1)])
        counts = 1 + np.diff(room * max(segments - len(lengths), 0) // max(room[-1], 1))
        starts = [
            first + np.arange(count) * length // count
            for first, length, count in zip(self.edges[:-1], lengths, counts, strict=True)
        ]
        return np.concatenate([*starts, self.edges[-1:]])


@dataclass(frozen=True)
class Penalty:
    """The cost of the gap g before each node: strength x unit x (g + shift)^2."""

    strength: float
    unit: Array  # per state: what makes a gap count like a residual
    shifts: Array  # per node and state


@dataclass(frozen=True)
class Local:
    """The problem linearised at one point, in the form that the Gauss-Newton loop takes."""

    point: Array
    cost: float
    misfit: float  # the cost without the penalty
    gaps: Array
    chain: Chain
    ends: Array

    @cached_property
    def is_sensitive(self) -> bool:
        """Whether some segment amplifies a change of its node more than the solver can resolve."""
        order = self.ends.shape[1]
        growth = self.ends[:, :, :order]
        size = np.abs(growth).max(initial=0.0)
        if not (math.isfinite(self.cost) and math.isfinite(size)):
            return True
        # Eigenvalues do not depend on the states' units; the size is only a cheap bound on them.
        return order * size > MOST_GROWTH and np.abs(np.linalg.eigvals(growth)).max() > MOST_GROWTH

    @cached_property
    def gradient(self) -> Array:
        """By the parameters, which alone have bounds."""
        return self.chain.gradient()

    def step(self, damping: float, held: Mask) -> tuple[Array, float]:
        """The damped step, and the decrease in cost that it predicts."""
        return self.chain.step(damping, held)


class Shooting:
    """A problem cut into segments. By default each record is one: single shooting.

    When `predicting`, the errors are those of one-step prediction and not of the free run.
    """

    def __init__(
        self, problem: Problem, edges: Indices | None = None, *, predicting: bool = False
    ) -> None:
        self.problem, self.predicting = problem, predicting
        self.edges = problem.edges if edges is None else edges
        self.firsts = self.edges.searchsorted(problem.edges[:-1])
        self.segments, order = len(self.edges) - 1, len(problem.dynamics.states)
        self.is_joined = self.segments > len(self.firsts)
        self._shared = len(problem.names)
        self._steady = [k for k, opening in enumerate(problem.openings) if opening.steady]
        self.free = problem.free
        if predicting:
            # A predictor starts from what was measured, so only hidden states remain unknown.
            self.free = self.free.copy()
            for free, record in zip(self.free, problem.records, strict=True):
                for state, output in problem.measuring.items():
                    sample = problem.dynamics.states[state][1]
                    free[state] &= sample >= len(record) or math.isnan(record.y[sample, output])
        self._entry_stiffness = np.where(self.free, 0.0, np.inf)
        self._no_links = np.zeros((len(self.firsts), order, order + self._shared + 1))
        self._no_gaps = np.zeros((0, order))
        self._no_unit = np.zeros(order)
        self._latest: tuple[Array, Sweep] | None = None

    def split(self, point: Array) -> tuple[Array, Array]:
        """The parameters and the nodes, as views."""
        return point[: self._shared], point[self._shared :].reshape(self.segments, -1)

    def linearise(self, point: Array, penalty: Penalty | None = None) -> Local:
        """The cost and its quadratic model. Several segments in a record need a `penalty`."""
        problem, entry_links = self.problem, self._no_links
        if self._steady:
            point, entry_links = self._settle(point)
        problem.meter.tick()
        parameters, nodes = self.split(point)
        # A stage begins where the last one ended, and only the penalty is new.
        latest = self._latest
        swept = latest[1] if latest and latest[0] is point else self.sweep(parameters, nodes)
        if penalty is not None:
            self._latest = point, swept
        if penalty is None or not math.isfinite(swept.cost):
            chain = Chain(swept.moments, entry_links, self._entry_stiffness, self._no_unit)
            return Local(point, swept.cost, swept.cost, self._no_gaps, chain, swept.ends)
        links, gaps, stiffness = np.empty_like(swept.ends), *np.empty((2, *nodes.shape))
        entries = self.firsts, entry_links, self._entry_stiffness
        prices = penalty.strength * penalty.unit
        price = _link(swept.ends, nodes, *entries, prices, penalty.shifts, links, gaps, stiffness)
        chain = Chain(swept.moments, links, stiffness, penalty.unit)
        return Local(point, swept.cost + price, swept.cost, gaps, chain, swept.ends)

    def sweep(self, parameters: Array, nodes: Array) -> Sweep:
        """One pass over all segments."""
        if not self.problem.per_record:
            return self._sweep(parameters, nodes, self.edges)
        order, size = nodes.shape[1], nodes.shape[1] + len(parameters) + 1
        moments, ends = np.zeros((len(nodes), size, size)), np.zeros((len(nodes), order, size))
        cost = 0.0
        for slots, segments, _ in self._by_record():
            edges = self.edges[segments.start : segments.stop + 1]
            swept = self._sweep(parameters[slots], nodes[segments], edges)
            columns = np.array([*range(order), *(order + slots), size - 1])
            moments[segments, columns[:, None], columns] = swept.moments
            ends[segments, :, columns] = swept.ends
            cost += swept.cost
        return Sweep(cost, moments, ends)

    def jacobian_backward(
        self, point: Array, tangents: Array, record: int
    ) -> Iterator[tuple[slice, Array]]:
        """A record's Jacobian along the nodes' `tangents`, in blocks from the last to the first.

        Each comes with its samples, as `(outputs, samples, the record's own parameters)`.
        """
        parameters, nodes = self.split(point)
        slots, order = self.problem.sharing.slots[record], nodes.shape[1]
        begin, end = self.problem.edges[record : record + 2].tolist()
        blocks: list[tuple[Array, Array, Indices, Array]] = []
        for first in range(begin, end, JACOBIAN_BLOCK):
            stop = min(first + JACOBIAN_BLOCK, end)
            low, high = self.edges.searchsorted(first, "right") - 1, self.edges.searchsorted(stop)
            starts, slopes = nodes[low:high].copy(), tangents[low:high].take(slots, axis=2)
            if self.edges[low] < first:
                # The block begins inside a segment, so it carries on from the one before.
                carried = self._sweep(*blocks[-1]).ends[-1]
                starts[0], slopes[0] = carried[:, -1], carried[:, order:-1]
            edges = self.edges[low : high + 1].clip(first, stop)
            blocks.append((parameters[slots], starts, edges, slopes))
        for block in reversed(blocks):
            first, stop = block[2][0], block[2][-1]
            rows = np.zeros((len(self.problem.dynamics.outputs), stop - first, len(slots)))
            self._sweep(*block, rows)
            yield slice(first, stop), rows

    def _sweep(
        self,
        parameters: Array,
        nodes: Array,
        edges: Indices,
        tangents: Array = NO_SLOPES,
        rows: Array = NO_SLOPES,
    ) -> Sweep:
        swept = sweep(
            self.problem.dynamics.step,
            self.problem.samples,
            parameters,
            nodes,
            edges,
            predicting=self.predicting,
            counting=self.problem.dynamics.is_continuous,
            tangents=tangents,
            jacobian=rows,
        )
        self.problem.work.steps += swept.steps
        return swept

    def _by_record(self) -> Iterator[tuple[Indices, slice, slice]]:
        """Where each record's parameters, segments and samples are."""
        spans = pairwise([*self.firsts.tolist(), self.segments])
        for slots, (first, stop) in zip(self.problem.sharing.slots, spans, strict=True):
            yield slots, slice(first, stop), slice(self.edges[first], self.edges[stop])

    def run(self, point: Array) -> Array:
        """The outputs at every sample."""
        return self._run(point, np.zeros((0, 0)))

    def states(self, point: Array) -> Array:
        """The state before every sample."""
        states = np.empty((self.edges[-1], len(self._no_unit)))
        self._run(point, states)
        return states

    def _run(self, point: Array, states: Array) -> Array:
        samples = self.problem.samples
        parameters, nodes = self.split(self._settle(point)[0] if self._steady else point)
        measured = samples.measured if self.predicting else None
        run = self.problem.dynamics.step.run
        if not self.problem.per_record:
            return run(
                parameters, samples.drive, nodes, self.edges, measured=measured, states=states
            )
        outputs = np.empty_like(samples.measured)
        for slots, segments, rows in self._by_record():
            outputs[rows] = run(
                parameters[slots],
                samples.drive[rows],
                nodes[segments],
                self.edges[segments.start : segments.stop + 1] - rows.start,
                measured=None if measured is None else measured[rows],
                states=states[rows],
            )
        return outputs

    def _settle(self, point: Array) -> tuple[Array, Array]:
        """Put the records that start steady at their equilibria, tied to the parameters."""
        point, links = point.copy(), self._no_links.copy()
        parameters, nodes = self.split(point)
        for k in self._steady:
            slots = self.problem.sharing.slots[k]
            state, slopes = steady_state(
                self.problem.dynamics, parameters[slots], self.problem.openings[k]
            )
            nodes[self.firsts[k]], links[k][:, len(state) + slots] = state, slopes
        return point, links


@kernel
def _link(
    ends: Array,
    nodes: Array,
    firsts: Indices,
    entry_links: Array,
    entry_stiffness: Array,
    prices: Array,
    shifts: Array,
    links: Array,
    gaps: Array,
    stiffness: Array,
) -> float:
    """Tie each node to the end of the segment before, and return what the gaps cost."""
    count, order, size = ends.shape
    cost, record = 0.0, 0
    for node in range(count):
        enters = record < len(firsts) and firsts[record] == node
        for i in range(order):
            for j in range(size - 1):
                links[node, i, j] = entry_links[record, i, j] if enters else ends[node - 1, i, j]
            gap = 0.0 if enters else ends[node - 1, i, size - 1] - nodes[node, i]
            shifted = gap + shifts[node, i]
            gaps[node, i], links[node, i, size - 1] = gap, shifted
            stiffness[node, i] = entry_stiffness[record, i] if enters else prices[i]
            cost += prices[i] * shifted * shifted
        record += enters
    return cost
