"""Records, a model and a division into segments, as one least-squares problem.

The unknowns are the parameters, and then each segment's first state: its node.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from freerun.arrays import Array, Indices
from freerun.data.record import Data
from freerun.display.progress import Meter
from freerun.models.dynamics import Dynamics
from freerun.models.opening import InitialRule, open_record, steady_state
from freerun.numerics.bordered import NO_ROWS, Chain
from freerun.numerics.gauss_newton import Bounds
from freerun.shooting.local import Entries, Local, Penalty, tie
from freerun.shooting.sharing import Sharing
from freerun.shooting.sizes import spread
from freerun.shooting.sweep import NO_SLOPES, Samples, Sweep, sweep
from freerun.shooting.work import Work

# The share of the outputs' energy that rounding alone can leave in a cost. Outputs that are all
# zero get a floor too, or a fit would chase its cost into underflow.
ROUNDING = 1e-28
# Kernels are compiled for a model's own sizes only up to this many states and parameters.
MOST_UNROLLED = 7

_ENTRY_STIFFNESS = np.array([np.inf, 0.0])  # for a state that is given, and one that is free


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
            open_record(dynamics, record, rule, effort=effort, stacked=len(records) > 1)
            for record, rule in zip(records, rules, strict=True)
        ]
        measured = _stacked([record.y for record in records])
        self._factors = np.array([1.0] * measured.shape[1] if weights is None else weights, float)
        self.count, energy = _count_and_energy(measured, self._factors)
        if self.count == measured.size:
            # The one row, repeated: `broadcast_to` takes longer than a small model's run.
            factors = np.ndarray(measured.shape, buffer=self._factors, strides=(0, 8))
        else:
            factors = (measured == measured) * self._factors
        self.trust = trust
        if trust is not None:
            factors = factors * trust
        drive = _stacked([opening.drive for opening in self.openings])
        self.samples = Samples(drive, self.openings[0].reads, measured, factors)
        self.edges = np.array([0, *accumulate(map(len, records))], dtype=np.int64)
        self.length = len(measured)
        self.first_states = np.array([opening.state for opening in self.openings])
        self.free = np.array([opening.free for opening in self.openings])
        self.is_free = limits.lower < limits.upper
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

    @cached_property
    def output_spreads(self) -> Array:
        """The `spread` of each output's measurements; NaN if it has none."""
        return spread(self.samples.measured)

    @cached_property
    def output_variance(self) -> float:
        """The mean variance of the outputs, as weighted."""
        squares = [
            size * size for size in (self.output_spreads * self._factors).tolist() if size > 0
        ]
        return sum(squares) / len(squares) if squares else math.nan

    @property
    def is_regression(self) -> bool:
        """Whether the one-step errors are linear in the unknowns."""
        return self.dynamics.is_regression and self.count == self.samples.measured.size

    @property
    def predictor(self) -> "Shooting":
        """The same records, judged by their one-step errors."""
        return Shooting(self, predicting=True)

    def clip(self, point: Array) -> Array:
        """The nearest point within the parameters' limits."""
        return point if self.bounds is None else self.bounds.clip(point)

    def remeasured(self, measured: Array) -> "Problem":
        """With other noise on the same measurements. The records and first states stay."""
        other = copy(self)
        other.samples = replace(self.samples, measured=measured)
        return other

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


class Shooting:
    """A problem cut into segments. By default each record is one: single shooting.

    When `predicting`, the errors are those of one-step prediction and not of the free run.
    `unrolled` asks for kernels compiled for the model's sizes, which a small model repays.
    """

    def __init__(
        self,
        problem: Problem,
        edges: Indices | None = None,
        *,
        predicting: bool = False,
        unrolled: bool = False,
    ) -> None:
        self.problem, self.predicting = problem, predicting
        self.edges = problem.edges if edges is None else edges
        self.firsts = self.edges.searchsorted(problem.edges[:-1])
        self.segments, order = len(self.edges) - 1, len(problem.dynamics.states)
        self.is_joined = self.segments > len(self.firsts)
        self._shared = len(problem.names)
        self.unrolled = unrolled and order + self._shared <= MOST_UNROLLED
        self._steady = [k for k, opening in enumerate(problem.openings) if opening.steady]
        self.free = problem.free
        if predicting:
            # A predictor starts from what was measured, so only hidden states remain unknown.
            self.free = self.free.copy()
            for index, record in enumerate(problem.records):
                for state, output in problem.measuring.items():
                    sample = problem.dynamics.states[state][1]
                    if sample < len(record) and not math.isnan(record.y[sample, output]):
                        self.free[index, state] = False
        no_links = np.zeros((len(self.firsts), order, order + self._shared + 1))
        self._entries = Entries(self.firsts, no_links, _ENTRY_STIFFNESS.take(self.free))
        self._no_unit = np.zeros(order)
        self._latest: tuple[Array, Sweep] | None = None

    def split(self, point: Array) -> tuple[Array, Array]:
        """The parameters and the nodes, as views."""
        return point[: self._shared], point[self._shared :].reshape(self.segments, -1)

    def along(self, parameters: Array, path: Array) -> Array:
        """The point whose nodes lie on a path of states, one before each sample."""
        nodes = path if len(path) == self.segments else path[self.edges[:-1]]
        return np.concatenate([parameters, nodes.ravel()])

    def linearise(self, point: Array, penalty: Penalty | None = None) -> Local:
        """The cost and its quadratic model. Several segments in a record need a `penalty`."""
        entries = self._entries
        if self._steady:
            point, entries = self._settle(point)
        self.problem.meter.tick()
        swept = self.sweep_at(point)
        if penalty is None or not math.isfinite(swept.cost):
            chain = Chain(swept.moments, entries.links, entries.stiffness, self._no_unit)
            return Local(point, swept.cost, swept.cost, NO_ROWS, chain, swept.ends)
        return tie(point, swept, self.split(point)[1], entries, penalty, self.unrolled)

    def sweep_at(self, point: Array) -> Sweep:
        """The last one is kept: a stage begins where another ended, with only its penalty new."""
        if self._latest is None or self._latest[0] is not point:
            self._latest = point, self.sweep(*self.split(point))
        return self._latest[1]

    def sweep(self, parameters: Array, nodes: Array) -> Sweep:
        """One pass over all segments."""
        if not self.problem.per_record:
            return self.sweep_part(parameters, nodes, self.edges)
        order, size = nodes.shape[1], nodes.shape[1] + len(parameters) + 1
        moments, ends = np.zeros((len(nodes), size, size)), np.zeros((len(nodes), order, size))
        cost = 0.0
        for slots, segments, _ in self._by_record():
            edges = self.edges[segments.start : segments.stop + 1]
            swept = self.sweep_part(parameters[slots], nodes[segments], edges)
            columns = np.array([*range(order), *(order + slots), size - 1])
            moments[segments, columns[:, None], columns] = swept.moments
            ends[segments, :, columns] = swept.ends
            cost += swept.cost
        return Sweep(cost, moments, ends)

    def sweep_part(
        self,
        parameters: Array,
        nodes: Array,
        edges: Indices,
        tangents: Array = NO_SLOPES,
        rows: Array = NO_SLOPES,
    ) -> Sweep:
        """One pass over segments that share the formula's `parameters`, as `sweep` makes it."""
        swept = sweep(
            self.problem.dynamics.step,
            self.problem.samples,
            parameters,
            nodes,
            edges,
            predicting=self.predicting,
            counting=self.problem.dynamics.is_continuous,
            unrolled=self.unrolled,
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
        return self._run(point, NO_ROWS)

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
                parameters,
                samples.drive,
                nodes,
                self.edges,
                reads=samples.reads,
                measured=measured,
                states=states,
            )
        outputs = np.empty_like(samples.measured)
        for slots, segments, rows in self._by_record():
            outputs[rows] = run(
                parameters[slots],
                samples.drive[rows.start :],
                nodes[segments],
                self.edges[segments.start : segments.stop + 1] - rows.start,
                reads=samples.reads,
                measured=None if measured is None else measured[rows],
                states=states[rows],
            )
        return outputs

    def _settle(self, point: Array) -> tuple[Array, Entries]:
        """Put the records that start steady at their equilibria, tied to the parameters."""
        point, links = point.copy(), self._entries.links.copy()
        parameters, nodes = self.split(point)
        for k in self._steady:
            slots = self.problem.sharing.slots[k]
            state, slopes = steady_state(
                self.problem.dynamics, parameters[slots], self.problem.openings[k]
            )
            nodes[self.firsts[k]], links[k][:, len(state) + slots] = state, slopes
        return point, replace(self._entries, links=links)
