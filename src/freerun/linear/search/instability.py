"""When a plant really is unstable.

The search keeps to stable models, because on real records a growing mode will gladly stand in for
a drift, and an anchored one can use future inputs. An unstable model is then tried wherever the
stable search was held back, and wins only on evidence.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from freerun.arrays import Array
from freerun.linear.cost.anchored import GROWTH
from freerun.linear.cost.problem import Problem
from freerun.linear.cost.structure import Rule
from freerun.linear.search.colour import fed_back
from freerun.linear.search.rules import Found, choose_rule, price
from freerun.linear.search.verdict import is_certain
from freerun.linear.search.views import SEARCHED, VIEW, beginning
from freerun.numerics.polynomials import roots_of

# The evidence: the errors become white, or the cost falls to this share of the stable model's.
DECISIVE = 0.05
# A lone denominator needs less if it grows so fast that only feedback can have bounded the
# record, and less still if that feedback shows. One of several may just be mimicking a lead.
IF_BOUNDED, IF_FED_BACK = 0.25, 0.5
# A refused model that would have left less than this share of the cost is worth a word.
NOTABLE = 0.5
MOST_TRIALS, ITERATIONS, TOLERANCE = 3, 20, 1e-5
# A hint that starts above this multiple of the stable cost is not followed.
PROMISING = 1.5


def unstable_if_better(stable: Found, hints: Sequence[Array], rules: Sequence[Rule]) -> Found:
    """`hints` are where SRIVC would have gone without mirroring."""
    problem = stable.problem
    with_states = [rule for rule in rules if rule.has_states]
    lone = len(problem.structure.orders) == 1
    mild = problem.altered(growth="mild")
    anchored = problem.altered(growth="anchored", rule=with_states[-1]) if with_states else mild
    best, tried = stable, [0.0]
    if not lone and stable.is_white:
        return stable
    if _growth(problem, stable.theta) * problem.duration > -1:
        best = Found(mild, mild.refine(stable.theta, ITERATIONS, TOLERANCE))
    for hint in _worth_trying(stable, hints, rules):
        growth = _growth(problem, hint)
        if len(tried) > MOST_TRIALS or any(abs(growth - other) < 0.2 * other for other in tried):
            continue
        tried.append(growth)
        first = anchored.linearise(hint)
        if first.cost < (PROMISING if lone else NOTABLE) * stable.cost:
            other = Found(anchored, anchored.refine(first.point, ITERATIONS, TOLERANCE))
            best = min(best, other, key=lambda each: each.cost)
    growth, share = _growth(problem, best.theta), best.cost / stable.cost
    if growth <= 0 or -math.log(share) < price(problem.count, 3, 1.0):
        return stable
    needed = DECISIVE
    if lone and not mild.can_run(best.theta):
        needed = IF_FED_BACK if fed_back(problem, stable.errors) else IF_BOUNDED
    explained = best.is_white and (lone or is_certain(best.problem, best.local))
    if share > needed and not explained:
        note = (
            f"an unstable model would leave only {share:.0%} of this one's squared error, but "
            "nothing else suggests that the plant is unstable; if it is, give a start that says so"
        )
        return replace(stable, notes=(note,) * (share < NOTABLE))
    if mild.can_run(best.theta):
        general = mild.under(rules[-1])
        return choose_rule(Found(general, general.refine(best.theta, ITERATIONS, TOLERANCE)), rules)
    return choose_rule(best, with_states)


def _worth_trying(stable: Found, hints: Sequence[Array], rules: Sequence[Rule]) -> Sequence[Array]:
    """Fast growth is dear to follow through a long record, and its beginning can rule it out."""
    problem = stable.problem
    if not (hints and problem.size > SEARCHED and (head := beginning(problem, VIEW))):
        return hints
    slow = [hint for hint in hints if _growth(problem, hint) * head.duration < GROWTH]
    early = Found(head, head.refine(stable.theta, 0))
    verdict = unstable_if_better(early, hints, rules)
    return hints if verdict.notes or verdict.theta is not early.theta else slow


def _growth(problem: Problem, theta: Array) -> float:
    """The rate of the fastest-growing, or slowest-decaying, mode."""
    return max(roots_of(theta[a]).real.max(initial=-math.inf) for a in problem.layout.a)
