"""The outputs that are fitted together: from a request to their problem, and on to its minimum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from freerun.arrays import Array
from freerun.errors import FitError
from freerun.linear import colour, methods
from freerun.linear.chart import Chart
from freerun.linear.constrained import Limits
from freerun.linear.growth import unstable_if_better
from freerun.linear.instrumental import mirrored, with_cutoff
from freerun.linear.moves import cutoffs_for
from freerun.linear.problem import Problem
from freerun.linear.request import Request
from freerun.linear.rules import Found, candidate_rules, choose_rule
from freerun.linear.runs import Run, Series
from freerun.linear.search import Search
from freerun.linear.strategy import best_fit
from freerun.linear.structure import Path, Structure
from freerun.linear.verdict import is_certain, is_white_at_every_scale, only_noise
from freerun.linear.views import SEARCHED, VIEW, approached, beginning, carried_over, short_views

# An estimated delay leaves at least the rest of the longest record to show the response.
LONGEST_DELAY = 0.75
# Under initial="measured", the first samples weigh this much, which pins the free run to them.
PINNED = 1e4
# SRIVC on a short view, as the first estimate of a named method.
FIRST_ITERATIONS, FIRST_SETTLED = 30, 1e-4
# The discrete-time methods are the same iterations on another filter bank.
CONTINUOUS_NAMES = {"sriv": "srivc", "riv": "rivc", "pem": "oe", "indirect": "oe"}
# A process model's slowest natural frequency, in cycles of the record: it must be real.
SLOWEST_OMEGA = 1e-3


@dataclass(frozen=True)
class Outcome:
    """A block's final minimum. `user` holds its parameters exactly, where there were limits."""

    found: Found
    chart: Chart
    limits: Limits | None = None
    user: Array | None = None
    notes: tuple[str, ...] = ()
    rivals: tuple[Array, ...] = ()
    correction: float = 1.0  # on the covariance, for a robust loss


class Block:
    """One output, or all of them when they share their poles."""

    guards_against_feedback = True

    def __init__(
        self, request: Request, runs: Sequence[Run], outputs: tuple[int, ...], unit: float
    ) -> None:
        self.request, self.outputs, self.unit = request, outputs, unit
        self.runs = tuple(run.keep(outputs) for run in runs)
        if request.initial == "measured":
            order = sum(shape.poles for shape in request.shapes[outputs[0]])
            order = request.shapes[0][0].poles if request.naming.shared else order
            self.runs = tuple(pinned(run, order) for run in self.runs)
        known = {*request.knowledge.fixed, *request.knowledge.bounds, *request.knowledge.start}
        names = [request.naming.output(kind, o) for kind in ("offset", "drift") for o in outputs]
        offset = True if known.intersection(names) else request.offset
        initial = "estimate" if request.initial == "measured" else request.initial
        self.rules = candidate_rules(self.runs, initial, offset)

    def problem(self, ramped: tuple[bool, ...]) -> Problem:
        """Under the most general rule, without a noise model."""
        request, paths = self.request, []
        orders: list[int] = []
        longest = LONGEST_DELAY * max(run.stamps.duration for run in self.runs)
        for o, output in enumerate(self.outputs):
            for i, shape in enumerate(request.shapes[output]):
                if not (request.naming.shared and orders):
                    orders.append(shape.poles - request.integrator)
                if shape.delay is None:
                    low, high = request.knowledge.range(request.naming.path("delay", output, i))
                    low = max(low, 0.0) / self.unit
                    high = high / self.unit if high < math.inf else max(longest, low)
                else:
                    low = high = shape.delay / self.unit
                paths.append(Path(o, i, len(orders) - 1, shape.zeros, (low, high)))
        structure = Structure(
            tuple(paths), tuple(orders), ramped, request.integrator, self.rules[-1]
        )
        weights = [1.0]
        if len(self.outputs) > 1:
            values = zip(*([y.values for y in run.outputs] for run in self.runs), strict=True)
            weights = [1 / (float(np.concatenate(each).var()) or 1.0) for each in values]
        return Problem(structure, self.runs, tuple(weights), (0.0,) * len(weights))

    def chart(self, problem: Problem) -> Chart:
        """With a path's gain as a parameter wherever the user names it."""
        knowledge, naming = self.request.knowledge, self.request.naming
        known = {*knowledge.fixed, *knowledge.bounds, *knowledge.start}
        by_gain = frozenset(
            p
            for p, path in enumerate(problem.structure.paths)
            if naming.path("gain", self.outputs[path.output], path.input) in known
        )
        return Chart(problem, naming, self.outputs, self.unit, by_gain)

    def search(self, ramped: tuple[bool, ...]) -> list[Found]:
        """The best minima without limits or a noise model, best first."""
        minima = best_fit(self.problem(ramped), self.rules)
        if not math.isfinite(minima[0].cost):
            raise FitError("no model of this structure can be run on the data; check their scale")
        return minima

    def finish(self, minima: list[Found]) -> Outcome:
        """The default method from the search's minima on."""
        found = minima[0]
        notes, rivals = found.notes, found.rivals
        if self.request.knowledge.start:
            start, free = self.started(found), unrestricted(found.problem)
            free = found.problem if mirrored(free, start) is start else free
            other = Found(free, free.refine(start, self.request.max_iterations))
            minima = sorted([other, found], key=lambda each: each.cost) + minima[1:]
        found = self._converged(minima[0])
        if len(self.outputs) > 1:
            found = self._converged(_reweighted(found))
        if self.request.noise is not None:
            found = self._with_noise(found, self.noise_orders(found), minima[1:])
        elif self.guards_against_feedback and not (found.is_exact or found.is_white):
            found, feedback = self._against_feedback(found)
            notes += feedback
        outcome = self.limited(found, minima[1:])
        # Limits or a noise model judge the other minima anew.
        judged = outcome.limits or any(found.problem.structure.noise)
        return replace(outcome, notes=notes, rivals=() if judged else rivals)

    def by_name(self, problem: Problem, theta: Array) -> Outcome:
        """A named method on `problem`, with the delays of `theta`."""
        request = self.request
        method = CONTINUOUS_NAMES.get(request.method, request.method)
        if method.endswith("svf"):
            instrumental = method == "iv-svf"
            cutoff = self._cutoff(next(short_views(problem)), theta, instrumental)
            found = methods.evaluated(problem, methods.svf(problem, theta, cutoff, instrumental))
            return Outcome(found := methods.runnable(found), self.chart(found.problem))
        theta = self._first_estimate(problem, theta, settle=method != "srivc")
        if request.noise is not None or method == "rivc":
            stable = mirrored(problem, theta)
            orders = self.noise_orders(methods.evaluated(problem, stable))
            problem, theta = colour.with_noise(problem, stable, orders)
        if method == "oe":
            found = Found(problem, problem.refine(theta, request.max_iterations))
            return self.limited(found, [], from_grid=False)
        found = methods.runnable(methods.srivc(problem, theta, request.max_iterations))
        return Outcome(found, self.chart(found.problem))

    def _cutoff(self, problem: Problem, theta: Array, instrumental: bool) -> float:
        if problem.structure.discrete:
            return 2 / problem.dt  # all poles at z = 0, so the first estimate is the ARX model
        if self.request.cutoff is None:
            return methods.best_cutoff(problem, theta, instrumental)
        return self.request.cutoff * self.unit

    def _first_estimate(self, problem: Problem, theta: Array, settle: bool) -> Array:
        """IV-SVF or the user's start. A long record's is settled by SRIVC on a view of it."""
        request, estimates = self.request, []
        for short in [problem] if problem.structure.discrete else short_views(problem):
            first = methods.svf(short, theta, self._cutoff(short, theta, True), True)
            first = mirrored(short, first)
            if request.knowledge.start:
                return self.started(methods.evaluated(short, first))
            if not request.max_iterations or (short is problem and not settle):
                return first
            settled = methods.srivc(short, first, FIRST_ITERATIONS, FIRST_SETTLED)
            estimates.append(mirrored(problem, settled.theta))
            if short is problem or is_certain(short, settled.local):
                return approached(problem, estimates[-1])
        return min(map(problem.screen, estimates), key=lambda each: each.cost).point

    def started(self, found: Found) -> Array:
        """Its theta, with the user's start in place."""
        chart = self.chart(found.problem)
        with np.errstate(all="ignore"):
            user = np.nan_to_num(chart.user(found.theta), nan=1.0)
            for name, slot in chart.slots().items():
                user[slot] = self.request.knowledge.start.get(name, user[slot])
            return chart.theta(user)

    def noise_orders(self, found: Found) -> tuple[int, int]:
        """As requested, or the highest that AIC finds on any output."""
        if isinstance(self.request.noise, tuple):
            return self.request.noise
        each = [
            colour.choose_orders(
                colour.noise_problem(found.problem, found.theta, o), self.request.known_ma
            )
            for o in range(len(self.outputs))
        ]
        return max(ar for ar, _ in each), max(ma for _, ma in each)

    def limited(self, found: Found, others: list[Found], from_grid: bool = True) -> Outcome:
        """Apply `fixed`, `bounds` and given initial values."""
        chart, problem = self.chart(found.problem), found.problem
        ranges = self._ranges(chart, found.theta)
        if not ranges:
            return Outcome(found, chart)
        if any(slot < problem.layout.delay.start for slot in ranges):
            chart = self.chart(problem := unrestricted(problem))
        limits, plant = Limits.of(chart, ranges), slice(0, problem.layout.delay.stop)
        starts = [found.theta]
        with np.errstate(all="ignore"):
            user = chart.user(found.theta)
        if not (limits.bounds.clip(user) == user).all() and from_grid:
            # The best model within the limits need not be near the best one without.
            grid = [with_cutoff(problem, found.theta, cutoff) for cutoff in cutoffs_for(problem)]
            starts += [self.started(found)] if self.request.knowledge.start else []
            for other in (*(each.theta for each in others), *grid):
                start = found.theta.copy()
                start[plant] = other[plant]
                starts.append(problem.screen(start).point)
        with np.errstate(all="ignore"):
            users = [np.nan_to_num(chart.user(start)) for start in starts]
        found, user = limits.refine(users, self.request.max_iterations)
        if not math.isfinite(found.cost):
            raise FitError("the model cannot be run with these fixed values and bounds")
        return Outcome(found, limits.chart, limits, user)

    def _ranges(self, chart: Chart, theta: Array) -> dict[int, tuple[float, float]]:
        request, layout = self.request, chart.problem.layout
        known, ranges = {*request.knowledge.fixed, *request.knowledge.bounds}, {}
        for name, slot in chart.slots().items() if known else ():
            if name in known and not layout.delay.start <= slot < layout.delay.stop:
                ranges[slot] = request.knowledge.range(name)
        for run, values in enumerate(request.values):
            ranges |= {slot: (values[name],) * 2 for name, slot in chart.state_slots(run).items()}
        for a in layout.a if request.naming.process else ():
            if a.stop - a.start == 2 and theta[a.start] <= 0 and a.start not in ranges:
                ranges[a.start] = (SLOWEST_OMEGA / chart.problem.duration / self.unit, math.inf)
        return ranges

    def _converged(self, found: Found) -> Found:
        if found.final:
            return found
        solution = found.problem.refine(found.theta, self.request.max_iterations)
        return Found(found.problem, solution, final=True)

    def _with_noise(
        self, found: Found, orders: tuple[int, int], others: list[Found] | None
    ) -> Found:
        """Plant and noise together, by the exact likelihood. With `others`, search further."""
        if not any(orders) or found.is_exact and self.request.noise == "auto":
            return found
        if not found.problem.structure.anchored and (head := beginning(found.problem, VIEW)):
            early = self._with_noise(Found(head, found.solution), orders, others)
            whole = carried_over(early, found.problem, self.rules) if early.is_white else None
            if whole and whole.is_white and is_white_at_every_scale(whole.errors):
                return colour.invertible(whole)
        problem, theta = colour.with_noise(found.problem, found.theta, orders)
        search = Search(problem)
        search.offer(theta)
        hints = [search.best.point]
        if others is not None and (problem.structure.anchored or not search.certain):
            # Strong colour, or feedback, can put the free run's best minimum in the wrong place.
            problem = problem.altered(growth="stable")
            search = Search(problem)
            for start in (hints[0], *(each.theta for each in others)):
                search.offer(colour.with_noise(problem, mirrored(problem, start), orders)[1])
            if problem.size <= SEARCHED:
                frozen = Search(replace(problem, noise_is_free=False), search.best.point).run()
                search.offer(frozen.best.point)
                hints += frozen.unstable
        rules = [r for r in self.rules if r.has_states or not problem.structure.anchored]
        general = problem.under(rules[-1])
        best = choose_rule(Found(general, general.refine(search.best.point)), rules)
        if problem.structure.growth == "stable" and others is not None:
            best = unstable_if_better(
                best, [h for h in hints if mirrored(problem, h) is not h], rules
            )
        return colour.invertible(self._converged(best))

    def _against_feedback(self, found: Found) -> tuple[Found, tuple[str, ...]]:
        """Coloured noise that the input responds to biases a free-run fit."""
        problem = found.problem
        inputs = [self.request.naming.inputs[i] for i in colour.fed_back(problem, found.errors)]
        if not inputs:
            return found, ()
        cause = (
            f"the output's noise shows in later values of {', '.join(inputs)}, as in a closed loop"
        )
        if any(run.stamps.t is not None for run in problem.runs):
            return found, (f"{cause}, which may bias the fit; a noise model needs even stamps",)
        single = len(problem.structure.orders) == 1
        coloured = self._with_noise(found, self.noise_orders(found), [] if single else None)
        plant = coloured.problem.altered(noise=(0, 0))
        better = methods.evaluated(plant, coloured.theta[: plant.layout.size])
        if (orders := self.noise_orders(better)) != coloured.problem.structure.noise:
            coloured = self._with_noise(better, orders, None)
        if is_certain(coloured.problem, coloured.local) and only_noise(
            coloured.problem, coloured.errors
        ):
            return coloured, (f"{cause}; a noise model was fitted, so that this causes no bias",)
        return found, (
            f"{cause}, or the model is too simple. This is the best free run; "
            'under feedback, more poles with noise="auto" would avoid a bias',
        )


def unrestricted(problem: Problem) -> Problem:
    """For a user who says where the poles are, and need not be kept to stable ones."""
    return problem if problem.structure.anchored else problem.altered(growth="mild")


def pinned(run: Run, count: int) -> Run:
    """The run with its first `count` measurements made to dominate."""
    outputs = []
    for y in run.outputs:
        weight = y.weights()
        weight[np.flatnonzero(weight)[:count]] = PINNED
        outputs.append(Series(y.values, weight))
    return replace(run, outputs=tuple(outputs))


def _reweighted(found: Found) -> Found:
    """Each output weighted by its own errors, as the likelihood has it."""
    problem, count = found.problem, len(found.problem.weights)
    errors = [np.concatenate(found.errors[o::count]) for o in range(count)]
    if found.is_exact:
        return found
    least = [1e-12 / weight for weight in problem.weights]
    weights = tuple(
        1 / max(float(e @ e) / len(e), low) for e, low in zip(errors, least, strict=True)
    )
    return Found(replace(problem, weights=weights), found.solution)
