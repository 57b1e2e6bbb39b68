"""From a whole problem to its best fit: which view to search, and when to stop."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.linear.growth import unstable_if_better
from freerun.linear.modes import GONE, WHITE, only_noise
from freerun.linear.problem import Problem
from freerun.linear.rules import SIGNIFICANCE, Found, choose_rule, inflation, price
from freerun.linear.runs import heads, thinned
from freerun.linear.search import Search
from freerun.linear.structure import Rule
from freerun.numerics.correlation import chi_square_quantile, colour_score
from freerun.numerics.gauss_newton import Solution
from freerun.numerics.polynomials import roots_of

# Samples in a first look at a long record. If that is certain, and so is the whole, it stands.
GLANCE = 1024
# The longest record that is searched as it is. Longer ones are searched through views of `VIEW`
# samples, each thinned `THINNING` times more than the last, until one spans the whole record.
SEARCHED, VIEW, THINNING = 12_000, 3000, 8
# Candidates from the views that are refined on the whole record.
FINALISTS, FINAL_ITERATIONS, FINAL_TOLERANCE = 2, 12, 1e-5
# A quick search from rest is pursued if it comes within this factor of the best cost.
COMPARABLE = 2.0
TREND = 0.15  # a gain in log cost that always earns an extreme pole its place
# A minimum within this many noise variances of the best may be the true one: a spare pole placed
# at the luckiest of all frequencies gains about that much.
RIVAL, MOST_RIVALS = 12.0, 4
WIDEST_RIVAL = 0.02  # as a share of the cost, however short or coloured the record
# What is left to gain on a long record: 3% of a standard error at a million samples.
FINISHED = 1e-9
APPROACH = 12  # the whole record over the part on which a fit comes close first


def best_fit(problem: Problem, rules: Sequence[Rule]) -> list[Found]:
    """The best fit under the best of `rules`, then other minima."""
    problem = problem.altered(rule=rules[-1], growth="stable")
    simple = len(problem.structure.orders) == 1 and not problem.structure.has_free_delay
    if problem.size > (2 * GLANCE if simple else SEARCHED / 2) and (
        found := _glance(problem, rules)
    ):
        return [found]
    search = Search(problem).run() if problem.size <= SEARCHED else _through_views(problem)
    if not math.isfinite(search.best.cost):
        return [_as_found(search)]
    others = [each.point for each in search.found[1:3]]
    found = choose_rule(_as_found(search), rules, [] if search.certain else others)
    if not search.certain:
        if problem.size <= SEARCHED:
            found = _second_look(search, found, rules)
        found = unstable_if_better(found, search.unstable, rules)
        found = replace(found, rivals=_rivals(found, search))
    return [found, *(Found(problem, Solution(each, 0, False)) for each in search.found[1:3])]


def _second_look(search: Search, found: Found, rules: Sequence[Rule]) -> Found:
    """Free responses can make a poor minimum look good, so search once more without them."""
    problem = search.problem
    from_rest = [rule for rule in rules if rule.initial == "zero"]
    if found.problem.structure.rule.has_states and from_rest:
        other = Search(problem.under(from_rest[-1])).run(thorough=False)
        if other.best.cost < COMPARABLE * found.cost:
            search.offer(other.improve().best.point)
            found = choose_rule(_as_found(search), rules, [other.best.point])
    if found.problem is not problem:
        other = Search(found.problem)
        other.offer(found.theta)
        found = _as_found(other.improve(rounds=2))
    return _without_extremes(found, search)


def _without_extremes(found: Found, search: Search) -> Found:
    """A pole beyond the record's reach fits a drift or a few spikes, and must earn its place."""
    problem = found.problem

    def is_extreme(theta: Array) -> bool:
        if problem.has_trend(theta):
            return True
        rates = (-roots_of(theta[a]).real.min(initial=0.0) for a in problem.layout.a)
        return not problem.structure.discrete and max(rates) * problem.shortest_step > GONE

    if is_extreme(found.theta) and not found.is_exact:
        squares = np.concatenate(found.errors) ** 2
        spikiness = max(float(squares @ squares) * len(squares) / squares.sum() ** 2 / 3, 1.0)
        chance = chi_square_quantile(SIGNIFICANCE, 2) / problem.count
        allowance = min(chance * inflation(found.errors) * spikiness, TREND)
        for local in [each for each in search.found if not is_extreme(each.point)][:3]:
            other = Found(problem, problem.refine(local.point, 30, FINAL_TOLERANCE))
            if math.log(other.cost / found.cost) < allowance and not is_extreme(other.theta):
                return other
    return found


def _rivals(found: Found, search: Search) -> tuple[Array, ...]:
    if found.is_exact or found.problem.structure.growth != "stable":
        return ()
    gap = min(RIVAL * inflation(found.errors) / found.problem.count, WIDEST_RIVAL)
    return tuple(each.point for each in search.found if each.cost < (1 + gap) * search.best.cost)[
        :MOST_RIVALS
    ]


def _as_found(search: Search) -> Found:
    return Found(search.problem, Solution(search.best, 0, False))


def _glance(problem: Problem, rules: Sequence[Rule]) -> Found | None:
    """The fit from the record's beginning, if it is certain there and leaves only noise."""
    head = problem.on(heads(problem.runs, GLANCE))
    if not _is_lively(head, problem):
        return None
    search = Search(head).run(thorough=False)
    if not search.certain:
        return None
    chosen = choose_rule(_as_found(search), rules)
    whole = problem.under(chosen.problem.structure.rule)
    found = Found(
        whole, whole.refine(approached(whole, chosen.theta), FINAL_ITERATIONS, FINISHED), final=True
    )
    if not found.solution.converged:
        return None
    if found.is_exact:
        return found
    rule = whole.structure.rule
    if not rule.offset and Rule(rule.initial, True) in rules:
        # An offset too small to show in the beginning may still show in the whole.
        wider = whole.under(Rule(rule.initial, True))
        if _might_need_offset(found):
            general = Found(wider, wider.refine(found.theta, FINAL_ITERATIONS))
            found = choose_rule(general, [rule, wider.structure.rule])
    settled = colour_score(found.errors) < WHITE or only_noise(found.problem, found.errors)
    return found if settled else None


def approached(problem: Problem, theta: Array) -> Array:
    """`theta` refined on a part of a very long record, which saves a pass over all of it."""
    part = problem.on(heads(problem.runs, problem.size // APPROACH))
    if part.size < SEARCHED or not _is_lively(part, problem):
        return theta
    return part.refine(approached(part, theta), 2, FINAL_TOLERANCE).local.point


def short_views(problem: Problem) -> Iterator[Problem]:
    """The problem itself if it is short, or else its views from the finest on."""
    return iter([problem]) if problem.size <= 2 * GLANCE else _views(problem, GLANCE)


def _might_need_offset(found: Found) -> bool:
    """Cheap when the input averages to nothing, so that the gain cannot hide an offset."""
    problem, errors = found.problem, found.errors
    if problem.structure.integrator or len(errors) > 1:
        return True
    for u in problem.runs[0].inputs:
        some = u[:: 1 + len(u) // 4096]
        if some.mean() ** 2 > some.var() / 4:
            return True
    gain = errors[0].sum() ** 2 / problem.count * problem.weights[0] / found.cost
    return bool(2 * gain > price(problem.count, 1, 1.0))


def _is_lively(view: Problem, problem: Problem) -> bool:
    """Whether the outputs move about as much in the view as in the record."""

    def movement(of: Problem) -> Array:
        parts = [y.values[:: 1 + len(y.values) // 1024] for run in of.runs for y in run.outputs]
        return np.array([part.var() for part in parts]).reshape(len(of.runs), -1).sum(axis=0)

    measured = view.count > min(10 * view.layout.size, problem.count / 2)
    return measured and bool((movement(view) >= 0.05 * movement(problem)).all())


def _through_views(problem: Problem) -> Search:
    candidates, whole = [], Search(problem)
    for view in _views(problem):
        search = Search(view).run()
        candidates += [problem.screen(each.point) for each in search.found[:2]]
        whole.unstable += search.unstable
    ranked = sorted(candidates, key=lambda each: each.cost)
    for local in ranked[:FINALISTS]:
        if not whole.found or not whole.certain:
            whole.offer(local.point)
    return whole


def _views(problem: Problem, size: int = VIEW) -> Iterator[Problem]:
    head = problem.on(heads(problem.runs, size))
    if _is_lively(head, problem):
        yield head
    ramped, factor = problem.structure.ramped, 1
    coarsest = math.ceil(max(run.stamps.size for run in problem.runs) * len(problem.runs) / size)
    while factor < coarsest:
        factor = coarsest if factor * THINNING * 2 > coarsest else factor * THINNING
        view = problem.on(thinned(problem.runs, factor, size + 1, ramped))
        if factor == coarsest or _is_lively(view, problem):
            # Slow poles are nearly the same in w as in s, so a discrete model can start from these.
            yield view.altered(ramped=(True,) * len(ramped), discrete=False)
