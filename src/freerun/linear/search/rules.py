"""The initial rule and the offset: extra unknowns stay only where the data ask for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from freerun.arrays import Array
from freerun.linear.cost.problem import Problem, Refined
from freerun.linear.cost.runs import Run
from freerun.linear.cost.structure import Rule
from freerun.linear.search.verdict import WHITE
from freerun.numerics.correlation import autocorrelation, chi_square_quantile, colour_score
from freerun.numerics.dense import DenseLinearisation

# Extra unknowns must gain what chance gives once in a hundred records.
SIGNIFICANCE = 2.33
# Coloured errors make chance gains larger, but this share of the cost is always worth an unknown.
WORTHWHILE = 0.03
# Errors count as coloured from this `inflation` on.
COLOURED = 3.0
# Costs within this factor of rounding are all exact fits, and the simplest wins.
EXACT = 1e5
# A ramped input is clearly better when it gains what would pay for so many unknowns.
CLEARLY = 3
ITERATIONS, RANKING = 30, 0.05  # trials, and the least gain in noise variances


@dataclass(frozen=True)
class Found:
    """A problem, and a minimum of it."""

    problem: Problem
    solution: Refined
    final: bool = False  # whether it is refined to the end, and not just far enough to rank it
    notes: tuple[str, ...] = ()  # what the user should know about how it was chosen
    rivals: tuple[Array, ...] = ()  # other minima that the data cannot rule out

    @property
    def local(self) -> DenseLinearisation:
        return self.solution.local

    @property
    def theta(self) -> Array:
        return self.solution.local.point

    @cached_property
    def residuals(self) -> list[Array]:
        """The error of the free run, by channel, at all samples."""
        return self.problem.residuals(self.theta)

    @cached_property
    def errors(self) -> list[Array]:
        """What the cost sums the squares of, by channel, at the measured samples."""
        return self.problem.errors(self.theta)

    @cached_property
    def colour(self) -> float:
        """The errors' `colour_score`."""
        return colour_score(self.errors)

    @property
    def is_white(self) -> bool:
        """Whether the errors have no more colour than chance gives."""
        return self.colour < WHITE

    @property
    def is_exact(self) -> bool:
        """Whether only rounding is left."""
        return self.local.cost < EXACT * self.problem.floor

    @property
    def converged(self) -> bool:
        """Rounding can stall the last steps of an exact fit, which has nothing left to gain."""
        return self.solution.converged or self.is_exact

    def finished(self, iterations: int) -> "Found":
        """Refined to the end."""
        if self.final:
            return self
        solution = self.problem.refine(self.theta, iterations)
        if not solution.converged and solution.iterations < iterations:
            solution = self.problem.past_stall(solution, iterations - solution.iterations)
        return Found(self.problem, solution, final=True)

    @property
    def cost(self) -> float:
        """Never below what counts as an exact fit."""
        return self.solution.local.cost + EXACT * self.problem.floor


def candidate_rules(
    runs: Sequence[Run], initial: str, offset: bool | None, step_is_ambiguous: bool = True
) -> list[Rule]:
    """The rules that the arguments leave open: the simplest first, and the most general last."""
    initials = [initial]
    if initial == "auto":
        driven = any(u[0] != 0 for run in runs for u in run.inputs)
        initials = ["zero", "steady", "estimate"] if driven else ["zero", "estimate"]
        if driven and step_is_ambiguous and _is_one_step(runs):
            # A step at the first sample: a free response could not be told from the numerator.
            initials = ["zero"]
    offsets = [False, True] if offset is None else [offset]
    return [Rule(each, flag) for each in initials for flag in offsets]


def _is_one_step(runs: Sequence[Run]) -> bool:
    return all(
        u[-1] == u[len(u) // 2] == first[0] and (u == first[0]).all()
        for run in runs
        for u, first in zip(run.inputs, runs[0].inputs, strict=True)
    )


def inflation(errors: Sequence[Array]) -> float:
    """How many samples of these errors are worth one of white noise, at low frequencies."""
    correlation = max(float(autocorrelation(errors, 1)[0][1]), 0.0)
    return (1 + correlation) / max(1 - correlation, 1e-6)


def price(count: int, unknowns: int, colour: float) -> float:
    """By how much the log of the cost must fall to justify more unknowns on `count` samples."""
    if unknowns == 0:
        return 0.0
    chance = chi_square_quantile(SIGNIFICANCE, unknowns) / max(count, 1)
    return max(chance, min(chance * colour, WORTHWHILE * math.sqrt(unknowns)))


def choose_rule(
    general: Found,
    rules: Sequence[Rule],
    starts: Sequence[Array] = (),
    iterations: int = ITERATIONS,
    known: Found | None = None,
) -> Found:
    """The best of `rules`, given a fit under the last.

    `starts` are further minima to try, and `known` is a fit under one of the other rules.
    """
    if len(rules) == 1 or not math.isfinite(general.cost):
        return general
    problem = general.problem
    colour = 1.0 if general.is_exact else inflation(general.errors)

    is_distant = rules[-1].offset and _on_operating_point(problem)
    if colour > COLOURED and is_distant:
        # The test is not to be trusted under an imperfect model, and such a record's zero is
        # rarely the plant's. Without the offset, the gain or a slow pole would take its place.
        rules = [rule for rule in rules if rule.offset]

    layout = problem.layout
    for_states = price(problem.count, layout.plant_size - layout.drift.stop, colour)
    for_offsets = price(problem.count, layout.drift.stop - layout.offset.start, colour)

    def charge(rule: Rule) -> float:
        return for_states * rule.has_states + for_offsets * rule.offset

    best, best_score = general, math.log(general.cost) + charge(rules[-1])
    for rule in sorted(rules[:-1], key=charge):
        affordable = math.exp(best_score - charge(rule))
        delayed = rule.initial == "zero" and general.theta[problem.layout.delay].any()
        if affordable < general.cost * (1 + 1e-9) and not delayed:
            continue  # even the general fit's cost would not win at this price
        if known is not None and rule == known.problem.structure.rule:
            if known.cost < affordable:
                best, best_score = known, math.log(known.cost) + charge(rule)
            continue
        restricted = problem.under(rule)
        # A winner with the same initial rule is the nearer start, which spares a refinement.
        is_near = best.problem.structure.rule.initial == rule.initial and colour <= COLOURED
        for start in (best.theta if is_near else general.theta, *starts):
            found = _within_reach(restricted, start, affordable, iterations)
            score = math.log(found.cost) + charge(rule) if found else math.inf
            if found and is_distant and not rule.offset and found.problem.has_trend(found.theta):
                continue
            if found and score < best_score - 1e-6:
                best, best_score = found, score
    return best


def _within_reach(problem: Problem, start: Array, goal: float, iterations: int) -> Found | None:
    """The minimum from `start`, unless its first steps show that it cannot get below `goal`."""
    local, tolerance = problem.linearise(start), RANKING / max(problem.count, 1)
    for steps in (min(iterations, 1), iterations):
        if not local.cost - 2 * local.promise < goal:
            return None
        solution = problem.refine(local.point, steps, tolerance)
        if solution.converged:
            break
        local = solution.local
    return Found(problem, solution)


def _on_operating_point(problem: Problem) -> bool:
    """Whether an output keeps well away from zero."""
    return any(y.mean**2 > 4 * y.variance for y in problem.runs[0].outputs)
