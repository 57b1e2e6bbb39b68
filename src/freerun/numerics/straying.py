"""A free run that strays while nothing is measured yet.

A mode that dies away before the first measurement can fit that one by starting absurdly large.
Distances are in ranges of what follows.
"""

STRAY = 5.0
# A real decay may well have begun far off. Holding it back then raises the squared error by more
# than this factor. But no measurement traces one back this far.
BEARABLE, ABSURD = 1.1, 1e5
# Missing first samples that are too few to be a warm-up.
SHORT_LEAD = 30


def is_better_held(distance: float, cost_ratio: float) -> bool:
    """For a run that gets this far, and whose cost rises by this factor if it is held back."""
    return not distance <= ABSURD or (distance > STRAY and cost_ratio <= BEARABLE)
