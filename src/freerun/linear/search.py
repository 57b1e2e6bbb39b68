"""The search for the best denominators and delays on one short problem.

Starts come from SRIVC at several cut-offs, each finished by Gauss-Newton. The search stops as soon
as a fit is certain: its errors are white and every pole is well determined, so that nothing is
left to explain and no pole is to spare. Otherwise it moves what is least useful elsewhere: it
scans the delays again, and exchanges weak poles for others. With several denominators it does
this for one at a time, on the output less the other paths, and then refines all together.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from freerun.arrays import Array, frozen
from freerun.linear.delay import scan_delay
from freerun.linear.instrumental import iterate, mirrored, with_cutoff
from freerun.linear.modes import Mode, modes_of, white_covariance
from freerun.linear.problem import Problem
from freerun.linear.runs import Series
from freerun.numerics.correlation import colour_score
from freerun.numerics.dense import DenseLinearisation
from freerun.numerics.polynomials import from_roots, roots_of

# Cut-offs lie this factor apart, from a few cycles per record to the sampling rate.
CUTOFF_RATIO = 4.0
SRIVC_ITERATIONS, SRIVC_SETTLED = 8, 2e-3
# A candidate is refined only far enough to rank it.
ITERATIONS, TOLERANCE = 25, 1e-5
# Costs this close are the same minimum.
SAME = 3e-4
ROUNDS = 4
# A certain fit: no colour beyond chance, and poles that noise alone could not have made. The
# best of thousands of frequencies in white noise reaches a strength of about four.
WHITE, STRONG, SHARP = 3.0, 6.0, 0.25
# Poles offered in exchange: resonances this far apart and this damped overlap, so none is missed.
RESONANCE_RATIO, RESONANCE_DAMPING, REAL_RATIO = 1.3, 0.12, 3.0
EXCHANGES_REFINED = 4


class Search:
    """The minima found so far on one problem, best first."""

    def __init__(self, problem: Problem, base: Array | None = None) -> None:
        """Starts take their noise model from `base`."""
        self.problem, self._blank = problem, problem.blank()
        if base is not None:
            self._blank[problem.layout.plant_size :] = base[problem.layout.plant_size :]
        self.found: list[DenseLinearisation] = []
        self.unstable: list[Array] = []  # where SRIVC would have gone without mirroring
        self._verdict: tuple[DenseLinearisation | None, bool] = (None, False)
        self._has_delay = problem.structure.has_free_delay

    @property
    def best(self) -> DenseLinearisation:
        return self.found[0]

    @property
    def certain(self) -> bool:
        """Whether the best fit leaves nothing to look for."""
        if self._verdict[0] is not self.best:
            self._verdict = (self.best, is_certain(self.problem, self.best))
        return self._verdict[1]

    def offer(self, theta: Array) -> None:
        """Refine a start, and keep it if it is a new minimum."""
        problem = self.problem
        local = problem.refine(theta, ITERATIONS, TOLERANCE).local
        if (folded := _unaliased(problem, local.point)) is not None:
            local = problem.refine(folded, ITERATIONS, TOLERANCE).local
            if _unaliased(problem, local.point) is not None:
                local = problem.linearise(folded)
        ranked = sorted([*self.found, local], key=lambda each: each.cost)
        self.found = ranked[:1] + [
            each
            for better, each in zip(ranked, ranked[1:], strict=False)
            if (1 + SAME) * better.cost + problem.floor < each.cost < math.inf
        ]

    def run(self, thorough: bool = True) -> "Search":
        """Find starts, then improve on them; without `thorough`, only as far as a quick look."""
        if len(self.problem.structure.orders) == 1:
            self._seed(thorough)
        else:
            blank, cutoffs = self._blank, cutoffs_for(self.problem)
            starts = [with_cutoff(self.problem, blank, cutoff) for cutoff in cutoffs]
            self.found.append(min(map(self.problem.linearise, starts), key=lambda each: each.cost))
        return self.improve(ROUNDS if thorough else 1, thorough)

    def improve(self, rounds: int = ROUNDS, thorough: bool = True) -> "Search":
        """Move delays and poles of the best fit until that gains nothing."""
        groups = len(self.problem.structure.orders)
        for round_ in range(rounds):
            before = self.best.cost
            if not math.isfinite(before):
                break
            if groups > 1:
                if round_ and self.certain:
                    break
                for group in range(groups):
                    self._search_group(group, thorough)
            else:
                if self._has_delay:
                    self._move_delays()
                if thorough and not self.certain:
                    self._exchange_poles()
            if before <= (1 + 3 * SAME) * self.best.cost + self.problem.floor:
                break
        return self

    def _seed(self, thorough: bool) -> None:
        problem = self.problem
        starts = [with_cutoff(problem, self._blank, cutoff) for cutoff in cutoffs_for(problem)]
        if self._has_delay:
            starts = [delayed for start in starts for delayed in self._with_delays(start)]
        ranked = sorted(map(problem.linearise, starts), key=lambda each: each.cost)
        for tried, local in enumerate(ranked[: None if thorough else 3]):
            self._offer_after_srivc(local.point)
            if tried >= self._has_delay and self.certain:
                break

    def _with_delays(self, start: Array) -> Iterator[Array]:
        """`start` with the least delays, and with those that suit its filter best."""
        problem, layout = self.problem, self.problem.layout
        yield start
        den, scans = start[layout.a[0]], []
        for p, path in enumerate(problem.structure.paths):
            terms = min(path.zeros + 1, len(den) + problem.structure.integrator + 1)
            scan = scan_delay(problem, start, p, den, terms, 2) if path.delay_is_free else []
            scans.append(scan or [path.delay[0]])
        for rank in range(max(map(len, scans))):
            theta = start.copy()
            theta[layout.delay] = [scan[min(rank, len(scan) - 1)] for scan in scans]
            if (theta != start).any():
                yield theta

    def _offer_after_srivc(self, theta: Array) -> None:
        """Offer the best iterate: SRIVC crosses ridges that stop Gauss-Newton, but may wander."""
        problem, best, last = self.problem, None, math.inf
        for _ in range(SRIVC_ITERATIONS):
            step = iterate(problem, theta, instruments="best")
            if step is None or not np.isfinite(step.theta).all():
                break
            if best is None or step.local.cost < best.cost:
                best = step.local
            theta = mirrored(problem, step.theta)
            if abs(step.local.cost - last) <= SRIVC_SETTLED * step.local.cost + problem.floor:
                break
            last = step.local.cost
        if step is not None and theta is not step.theta and np.isfinite(step.theta).all():
            self.unstable.append(step.theta)
        self.offer(theta if best is None else best.point)

    def _move_delays(self) -> None:
        problem, layout = self.problem, self.problem.layout
        for p, path in enumerate(problem.structure.paths):
            if not path.delay_is_free:
                continue
            theta, at = self.best.point, layout.delay.start + p
            den = mirrored(problem, theta)[layout.a[0]]
            delays = scan_delay(problem, theta, p, den, path.zeros + 1, 4)
            # A zero or a fast pole can stand in for some dead time, at about these lengths.
            num = np.trim_zeros(theta[layout.b[p]], "b")
            zeros = roots_of(num[:-1] / num[-1]) if len(num) else roots_of(num)
            rates = np.abs([*zeros, *roots_of(den)[np.argsort(-np.abs(roots_of(den)))][:1]])
            hops = [problem.dt, *np.unique(2 / np.maximum(rates, 2 / problem.duration))[:2]]
            delays += [theta[at] + sign * hop for hop in hops for sign in (1, -1)]
            tried = [theta[at]]
            for delay in np.clip(delays, *path.delay):
                if min(abs(delay - other) for other in tried) > problem.dt / 2:
                    tried.append(delay)
                    moved = theta.copy()
                    moved[at] = delay
                    self._offer_after_srivc(mirrored(problem, moved))

    def _exchange_poles(self) -> None:
        problem, theta = self.problem, self.best.point
        a = problem.layout.a[0]
        modes = modes_of(problem, theta, white_covariance(problem, self.best)[0], 0)
        trials = []
        for kept in _without_weak_modes(modes):
            costs = []
            for added in _offered_poles(problem, a.stop - a.start - len(kept)):
                trial = theta.copy()
                trial[a] = from_roots([*kept, *added])
                costs.append(problem.linearise(trial))
            trials += _local_minima(costs)
        for local in sorted(trials, key=lambda each: each.cost)[:EXCHANGES_REFINED]:
            self.offer(local.point)

    def _search_group(self, group: int, thorough: bool) -> None:
        """Search one denominator and its delays, on what the other paths leave of the output."""
        problem, theta = self.problem, self.best.point
        layout, structure = problem.layout, problem.structure
        own = [p for p, path in enumerate(structure.paths) if path.group == group]
        others = theta.copy()
        for span in (
            *(layout.b[p] for p in own),
            *(s for k, s in layout.initial.items() if k[2] == group),
        ):
            others[span] = 0.0
        left = iter(problem.residuals(others))
        runs = [
            replace(run, outputs=tuple(Series(frozen(next(left)), y.weight) for y in run.outputs))
            for run in problem.runs
        ]
        paths = tuple(replace(structure.paths[p], group=0) for p in own)
        part = replace(problem.on(runs), offsets=(0.0,) * len(problem.weights))
        part = part.altered(paths=paths, orders=(structure.orders[group],))
        base = np.append(np.zeros(part.layout.plant_size), theta[layout.plant_size :])
        search = Search(replace(part, noise_is_free=False), base).run(thorough)
        for candidate in (*(each.point for each in search.found[:2]), *search.unstable[:1]):
            joint = theta.copy()
            joint[layout.a[group]] = candidate[part.layout.a[0]]
            joint[layout.delay.start + np.array(own)] = candidate[part.layout.delay]
            if problem.can_run(joint):
                self.offer(joint)
            else:
                self.unstable.append(joint)


def is_certain(problem: Problem, local: DenseLinearisation) -> bool:
    """Whether the errors are white, or nil, and every pole is needed and well determined."""
    if not math.isfinite(local.cost):
        return False
    cov, determined = white_covariance(problem, local)
    groups = range(len(problem.structure.orders))
    return (
        determined
        and all(
            mode.strength > STRONG and mode.spread < SHARP * abs(mode.pole)
            for group in groups
            for mode in modes_of(problem, local.point, cov, group)
        )
        and (local.cost < 1e3 * problem.floor or colour_score(problem.errors(local.point)) < WHITE)
    )


def cutoffs_for(problem: Problem, ratio: float = CUTOFF_RATIO) -> list[float]:
    """Rates from a few per record to about one per sample."""
    low, high = 4 / problem.duration, 1.5 / problem.shortest_step
    count = max(3, round(math.log(max(high / low, 1.0)) / math.log(ratio)) + 1)
    return [low * (high / low) ** (k / (count - 1)) for k in range(count)]


def _unaliased(problem: Problem, theta: Array) -> Array | None:
    """`theta` with resonances above the Nyquist rate folded below it, if it has any."""
    nyquist, folded = math.pi / problem.shortest_step, None
    for a in problem.layout.a:
        # For a stable polynomial, the third coefficient exceeds any resonance's square.
        if a.stop - a.start > 1 and nyquist**2 < theta[a.stop - 2] < math.inf:
            poles = roots_of(theta[a])
            if np.abs(poles.imag).max() > nyquist * (1 + 1e-9):
                folded = theta.copy() if folded is None else folded
                turns = np.round(poles.imag / (2 * nyquist))
                folded[a] = from_roots(poles - 2j * nyquist * turns)
    return folded


def _without_weak_modes(modes: list[Mode]) -> Iterator[list[complex]]:
    """The poles that stay when one weak mode, or the two weakest real ones, are taken out."""
    ranked = sorted(modes, key=lambda mode: mode.strength)
    reals = [mode for mode in ranked if not mode.pole.imag]
    pairs = [mode for mode in ranked if mode.pole.imag]
    removals = [[mode] for mode in (*reals[:2], *pairs[:3])] + [reals[:2]] * (len(reals) > 1)
    for removed in removals:
        kept = [mode.pole for mode in ranked if not any(mode is other for other in removed)]
        yield kept + [pole.conjugate() for pole in kept if pole.imag]
    if reals and pairs:
        # The weakest real pole and the weakest pair may each belong where the other is.
        kept = [mode.pole for mode in (*reals[1:], *pairs[1:])] + [-abs(pairs[0].pole) + 0j]
        yield kept + [pole.conjugate() for pole in kept if pole.imag]


def _offered_poles(problem: Problem, count: int) -> Iterator[list[complex]]:
    rates = cutoffs_for(problem, REAL_RATIO)
    if count == 1:
        yield from (
            [complex(-rate)] for rate in (rates[0] / REAL_RATIO, *rates, rates[-1] * REAL_RATIO)
        )
        return
    yield from ([complex(-rate), -rate * REAL_RATIO] for rate in rates)
    for rate in (*cutoffs_for(problem, RESONANCE_RATIO), rates[-1] * RESONANCE_RATIO):
        pole = rate * complex(-RESONANCE_DAMPING, 1.0)
        yield [pole, pole.conjugate()]


def _local_minima(trials: Iterable[DenseLinearisation]) -> list[DenseLinearisation]:
    trials = list(trials)
    costs = [math.inf, *(each.cost for each in trials), math.inf]
    return [each for k, each in enumerate(trials) if costs[k] > each.cost <= costs[k + 2]]
