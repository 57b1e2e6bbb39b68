"""Which of several attempts is the best, and whether a search may stop there."""

import math

from freerun.shooting.attempt import Attempt
from freerun.shooting.joining import GAP_CLOSED

# White residuals have a lag-one correlation within this many of its standard errors.
WHITE_CORRELATION = 3.0
# Segments this far apart make no trajectory, so their cost says nothing.
BROKEN_GAP = 1e-4
# Narrower gaps still flatter a chaotic fit: closing them may raise its cost by this factor.
FLATTERY = 1.05
# A cost within this many rounding floors is an exact fit.
EXACT = 1e6
# An attempt must beat an earlier, simpler one by this share of the cost.
CLEAR_GAIN = 1e-7


def best_of(attempts: list[Attempt]) -> Attempt:
    """The cheapest that is one trajectory. Among equals, the first sound one."""
    if len(attempts) == 1:
        return attempts[0]
    joined = [
        attempt for attempt in attempts if attempt.gap <= BROKEN_GAP and attempt.cost < math.inf
    ]
    candidates = joined or attempts
    least = min(map(_closed_cost, candidates))
    reach = least * (1 + CLEAR_GAIN) + candidates[0].shooting.problem.floor
    tied = [attempt for attempt in candidates if _closed_cost(attempt) <= reach]
    return next((attempt for attempt in tied if attempt.is_sound), tied[0])


def _closed_cost(attempt: Attempt) -> float:
    return attempt.cost * (FLATTERY if attempt.gap > GAP_CLOSED else 1.0)


def is_exact(attempt: Attempt) -> bool:
    """Whether only rounding is left."""
    return attempt.cost <= EXACT * attempt.shooting.problem.floor


def is_white(attempt: Attempt, limit: float = WHITE_CORRELATION) -> bool:
    """Whether nothing is left in the residuals that another minimum could explain."""
    return is_exact(attempt) or all(
        abs(each.correlations[0]) * math.sqrt(each.count) <= limit for each in attempt.residuals
    )
