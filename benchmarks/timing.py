"""Timing that a busy machine disturbs least."""

import timeit

import numpy as np


def best_times(sides, repeats):
    """Each side's best time in seconds. The sides take turns, so that they meet the same load."""
    return np.min([[timeit.timeit(side, number=1) for side in sides] for _ in range(repeats)], 0)
