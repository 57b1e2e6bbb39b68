"""From subspace estimates to the best free run: the order, then the terms that the data ask for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from freerun.arrays import Array
from freerun.linear.rules import COLOURED, inflation, price
from freerun.linear.subspace.hankel import Subspace
from freerun.linear.subspace.problem import Local, Problem, Records, Terms
from freerun.linear.subspace.sections import Spectrum, growth, mirrored, sectioned
from freerun.numerics.correlation import colour_score
from freerun.numerics.gauss_newton import minimise

# Trials between regroupings of the poles, and in all while fits are only being ranked.
ROUND, RANKING = 12, 36
# Ranking stops at a gain of this many times the variance of one sample, or this share of the cost.
ROUGH, ROUGHEST = 1.0, 2e-3
# Coloured errors make chance gains larger, but this share of the cost is always worth a state.
WORTHWHILE = 0.15
# Starts are refined, best first, until the errors are white, and no more of them than this.
STARTS = 4
WHITE = 3.0  # the highest `colour_score` of white errors
NEGLIGIBLE = 100.0  # errors within this factor of the floor are those of an exact fit
_NONE_HELD = np.zeros(0, dtype=np.bool_)


@dataclass(frozen=True)
class Found:
    """A problem, and the best point of it so far."""

    problem: Problem
    local: Local
    iterations: int = 0
    converged: bool = False

    @property
    def theta(self) -> Array:
        return self.local.point

    @property
    def order(self) -> int:
        return self.problem.form.order

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.problem.form.spectrum(self.theta)

    @cached_property
    def simulated(self) -> tuple[Array, ...]:
        runs = range(len(self.problem.records.runs))
        return tuple(self.problem.simulate(self.theta, run) for run in runs)

    @cached_property
    def errors(self) -> list[list[Array]]:
        """By output and run, at the measured samples."""
        pairs = list(zip(self.problem.records.runs, self.simulated, strict=True))
        return [
            [run.outputs[o].measured(run.outputs[o].values - free[:, o]) for run, free in pairs]
            for o in range(self.problem.form.outputs)
        ]

    @cached_property
    def _inexact(self) -> list[list[Array]]:
        pairs = zip(self.errors, self.problem.records.floors, strict=True)
        return [each for each, floor in pairs if sum(e @ e for e in each) > NEGLIGIBLE * floor]

    @property
    def is_exact(self) -> bool:
        return not self._inexact

    @cached_property
    def colour(self) -> float:
        return max(map(inflation, self._inexact), default=1.0)

    @cached_property
    def is_white(self) -> bool:
        """Whether the errors leave nothing that another minimum could explain."""
        return all(colour_score(each) < WHITE for each in self._inexact)

    def price(self, unknowns: int) -> float:
        return price(self.problem, unknowns, self.colour)  # type: ignore[arg-type]


def begin(records: Records, terms: Terms, spectrum: Spectrum) -> Found:
    """The best model with these poles. Those that grow more than `terms` allow are mirrored."""
    poles = mirrored(spectrum.poles, records.dt, terms.growth / records.duration)
    form, theta = sectioned(
        Spectrum(poles, spectrum.shapes), records.scales, len(terms.ramped), bool(records.dt)
    )
    problem = Problem(records, form, terms)
    return Found(problem, problem.linearise(problem.start(theta)))


def refine(found: Found, trials: int = RANKING, tolerance: float | None = None) -> Found:
    """Gauss-Newton, with the poles regrouped whenever a round of it has not converged."""
    tolerance = tolerance or min(ROUGH / max(found.problem.count, 1), ROUGHEST)
    while True:
        solution = minimise(
            lambda theta, at=found: (  # type: ignore[misc]
                at.local if theta is at.theta else at.problem.linearise(theta)
            ),
            found.theta,
            max_iterations=min(trials, ROUND),
            tolerance=tolerance,
        )
        gain, trials = found.local.cost - solution.local.cost, trials - ROUND
        if solution.local is not found.local or solution.converged != found.converged:
            spent = found.iterations + solution.iterations
            found = Found(found.problem, solution.local, spent, solution.converged)
        if solution.converged or trials <= 0 or not gain > tolerance * found.local.cost:
            return found
        found = regrouped(found)


def regrouped(found: Found) -> Found:
    """The same model in the sections that now suit its poles."""
    problem, records = found.problem, found.problem.records
    form = sectioned(found.spectrum, records.scales, problem.form.inputs, bool(records.dt))[0]
    if problem.known or form == problem.form:
        return found
    other = replace(begin(records, problem.terms, found.spectrum), iterations=found.iterations)
    other = refine(other, 2)
    return other if other.local.cost <= found.local.cost * (1 + 1 / problem.count) else found


class Search:
    """The best fit at each order that has been tried, under the most general terms."""

    def __init__(self, records: Records, terms: Terms, views: Sequence[Subspace]) -> None:
        self._records, self._terms, self._views = records, terms, views
        self._fits: dict[int, Found] = {}
        self._tried: set[bytes] = set()

    def at(self, order: int, most: int) -> Found:
        """At a given order. If its errors are coloured, the orders around it offer more starts."""
        if not self._fit(order).is_white:
            for other in (order - 2, order - 1, order + 2, order + 1, order):
                if 1 <= other <= most:
                    self._fit(other)
        return self._fits[order]

    def best(self, most: int) -> Found:
        """The order that pays for its states, sought from that of the subspace estimate."""
        self._fit(min(max(self._views[0].order, 1), most))
        visited: set[tuple[int, int]] = set()
        while True:
            best = self._leader()
            # One more state may gain nothing where a pair would, and one fewer may split a pair.
            steps = (-1,) if best.is_white else (-1, -2, 1, 2, 3)
            steps += (1,) * (not best.is_exact) + (-2,) * bool(best.spectrum.poles.imag.any())
            moves = [(best.order, best.order + step) for step in steps]
            moves = [move for move in moves if 1 <= move[1] <= most and move not in visited]
            if not moves:
                return best
            visited.add(moves[0])
            self._fit(moves[0][1], best)

    def _leader(self) -> Found:
        fits = [self._fits[order] for order in sorted(self._fits)]
        closest = min(fits, key=lambda found: found.local.cost)
        if closest.is_exact:
            return next(found for found in fits if found.is_exact)
        charge = self._charge(closest)
        return min(fits, key=lambda found: math.log(found.local.cost) + charge * found.order)

    def _charge(self, found: Found) -> float:
        """What a state must take off the log of the cost: BIC, raised for coloured errors."""
        form, count = found.problem.form, found.problem.count
        unknowns = form.inputs + form.outputs + found.problem.has_states * len(self._records.runs)
        chance = unknowns * math.log(count) / max(count - found.problem.size, 1)
        return max(chance, min(chance * found.colour, WORTHWHILE))

    def _fit(self, order: int, rival: Found | None = None) -> Found:
        starts = []
        for spectrum in self._spectra(order, thorough=rival is None or not rival.is_white):
            if (key := spectrum.poles.tobytes()) not in self._tried:
                self._tried.add(key)
                starts.append(begin(self._records, self._terms, spectrum))
        for found in sorted(starts, key=lambda start: start.local.cost)[:STARTS]:
            hopeless = False
            if rival is not None and rival.is_white and not rival.is_exact:
                needed = rival.local.cost * math.exp(self._charge(rival) * (rival.order - order))
                hopeless = found.local.cost - 3 * found.local.step(0.0, _NONE_HELD)[1] > needed
            found = found if hopeless else refine(found)
            if order not in self._fits or found.local.cost < self._fits[order].local.cost:
                self._fits[order] = found
            if (rival is not None and rival.is_white) or self._fits[order].is_white:
                break
        return self._fits[order]

    def _spectra(self, order: int, thorough: bool) -> Iterator[Spectrum]:
        records = self._records
        views = [view for view in self._views if view.most >= order]
        for view in views if thorough else views[:1]:
            yield view.spectrum(order, records.dt)
        for other, found in self._fits.items():
            if math.isfinite(found.local.cost) and 0 < other - order <= 2:
                yield from _pruned(found, other - order)
            elif thorough and other == order - 1:
                errors = np.array([np.concatenate(each).std() for each in found.errors])
                for decay in (1 / found.colour / 2, 4 * records.step / records.duration):
                    pole = math.expm1(-decay) if records.dt else -decay / records.step
                    yield found.spectrum.plus(pole, errors + 1e-6 * records.scales)


def _pruned(found: Found, states: int) -> Iterator[Spectrum]:
    """Without the weakest real pole or pair, or with one real pole in place of the weakest pair."""
    problem, spectrum = found.problem, found.spectrum
    records, poles, system = problem.records, spectrum.poles, problem.form.matrices(found.theta)
    feeds = np.abs(np.linalg.pinv(np.linalg.eig(system.a)[1]) @ system.b)
    shapes = spectrum.shapes / records.scales[:, None]
    decay = np.abs(growth(poles, records.dt)).clip(1 / records.duration, 1 / records.step)
    spreads = np.array([u[:: 1 + len(u) // 1024].std() for u in records.runs[0].inputs])
    strength = np.linalg.norm(shapes, axis=0) * (feeds @ spreads) / np.sqrt(decay)
    weakest, index = np.argsort(strength).tolist(), np.arange(len(poles))
    if states == 1:
        for k in [k for k in weakest if poles[k].imag == 0][:1]:
            yield spectrum.keep(index != k)
    for k in [k for k in weakest if poles[k].imag > 0][:1]:
        rest = spectrum.keep((index != k) & (index != k + 1))
        shape = spectrum.shapes[:, k] / shapes[np.abs(shapes[:, k]).argmax(), k]
        if np.isfinite(shape).all():
            yield (
                rest
                if states == 2
                else rest.plus(-min(abs(poles[k]), 1.0 if records.dt else math.inf), shape.real)
            )


def under(found: Found, terms: Terms, bar: float = math.inf) -> Found | None:
    """The same poles refitted under other terms, if that brings the cost below `bar`."""
    problem = replace(found.problem, terms=terms)
    other = Found(problem, problem.linearise(problem.start(found.theta)), found.iterations)
    if not other.local.cost - 2 * other.local.step(0.0, _NONE_HELD)[1] < bar:
        return None
    other = refine(other)
    return other if other.local.cost < bar else None


def simplest(
    found: Found, initials: Sequence[str], offset: bool | None, feedthrough: bool | None
) -> Found:
    """Drop each term that is left open and gains no more than chance would."""
    form, records, judge = found.problem.form, found.problem.records, found

    def without(unknowns: int, terms: Terms) -> Found | None:
        allowed = math.log(NEGLIGIBLE) if judge.is_exact else judge.price(unknowns)
        return under(found, terms, found.local.cost * math.exp(allowed))

    if feedthrough is None:
        terms = replace(found.problem.terms, feedthrough=False)
        found = without(form.inputs * form.outputs, terms) or found
    # Under an imperfect model the test is not to be trusted where zero is far from the record.
    distant = judge.colour > COLOURED and (np.abs(records.levels) > 2 * records.scales).any()
    if offset is None and not distant:
        found = without(form.outputs, replace(found.problem.terms, offset=False)) or found
    simpler = [
        without(form.order * len(records.runs), replace(found.problem.terms, initial=initial))
        for initial in initials[:-1]
    ]
    return min(filter(None, simpler), key=lambda each: each.local.cost, default=found)
