"""Records whose outputs are missing at first, while their inputs run the model in.

The first states are then mostly forgotten, and fitting them can throw them any distance (see
`numerics.straying`). So they are held at their guesses, and released only from that minimum.
"""

import math
from collections.abc import Callable

import numpy as np

from freerun.numerics.straying import SHORT_LEAD, is_better_held
from freerun.shooting.cost.problem import Problem
from freerun.shooting.solver.attempt import Attempt
from freerun.shooting.solver.multiple import resume

# If releasing them divides the cost by this, the guesses may have misled the search.
REMEMBERED = 2.0


def spun_up(problem: Problem, solve: Callable[[Problem], Attempt], trials: int) -> Attempt:
    """What `solve` finds, but with first states that stay within reason."""
    if not problem.dynamics.inputs or problem.count > problem.samples.measured.size - SHORT_LEAD:
        return solve(problem)
    leads = [int(np.isfinite(record.y).any(axis=1).argmax()) for record in problem.records]
    if max(leads) <= SHORT_LEAD or not problem.free_states.any():
        return solve(problem)
    held = solve(_held(problem, leads))
    if math.isinf(held.cost):
        return solve(problem)
    free = [resume(held.problem.altered(rules=problem.rules), held, trials)]
    if REMEMBERED * free[0].cost < held.cost:
        free.append(solve(problem))
    for attempt in sorted(free, key=lambda each: each.cost):
        is_gain = attempt.converged and 0 < attempt.cost <= held.cost
        if is_gain and not is_better_held(_distance(attempt, leads), held.cost / attempt.cost):
            return attempt
    return held


def _held(problem: Problem, leads: list[int]) -> Problem:
    rules, names = list(problem.rules), problem.dynamics.state_names
    for index, (rule, opening) in enumerate(zip(rules, problem.openings, strict=True)):
        if leads[index] > SHORT_LEAD and opening.free.any():
            states = zip(names, opening.state.tolist(), opening.free, strict=True)
            given = rule if isinstance(rule, dict) else {}
            rules[index] = given | {name: guess for name, guess, is_free in states if is_free}
    return problem.altered(rules=rules)


def _distance(attempt: Attempt, leads: list[int]) -> float:
    """How far any state gets before the first measurement."""
    states, distance = attempt.shooting.states(attempt.local.point), 0.0
    for path, lead in zip(np.split(states, attempt.problem.edges[1:-1]), leads, strict=True):
        with np.errstate(all="ignore"):
            apart = np.abs(path[: lead + 1] - path[lead]).max(axis=0) / np.ptp(path[lead:], axis=0)
        distance = max(distance, float(np.nan_to_num(apart).max()))
    return distance
