"""A linear model's initial state from the first samples of a record: a regression under the prior.

The errors are taken to be like the fit's own, in size and in memory, so that a state is not thrown
about to mend a misfit that the model has everywhere. The marginal likelihood chooses between a
known start and ever wider priors, and allows for a record that the model suits less well.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array, Indices
from freerun.models.estimate import ErrorSize
from freerun.stats.prior import WIDTHS, Width
from freerun.stats.significance import threshold

# The errors' variance may be any of these multiples of the fit's.
WORSE = 10.0 ** np.arange(7)
# As good as no prior.
FLAT = Width(1e6, 1e8)
# No error counts as smaller than this share of its output's spread.
ROUNDING = 1e-10


@dataclass(frozen=True)
class Evidence:
    """One output at its measured `rows`. `errors` has a column for each start that is known."""

    rows: Indices
    basis: Array  # what a unit of each state adds
    errors: Array
    size: ErrorSize

    def whitened(self) -> Array:
        """Both side by side, under a first-order autoregression."""
        table = np.hstack((self.basis, self.errors))
        memory = self.size.memory ** np.diff(self.rows)[:, None]
        table[1:] = (table[1:] - memory * table[:-1]) / np.sqrt(1 - memory**2)
        return table / (max(self.size.rms, ROUNDING * self.size.spread) or 1.0)


def likeliest_state(
    evidence: Sequence[Evidence], driven: Sequence[Array], sizes: Array
) -> tuple[int, Array]:
    """Which of the known starts to take, and the state to add. Priors are about the first start.

    `driven` are the diagonal blocks of the states' second moment under the input.
    """
    table, count = np.vstack([each.whitened() for each in evidence]), len(sizes)
    basis, errors = table[:, :count], table[:, count:]
    moment, end = np.zeros((count, count)), 0
    for block in driven:
        moment[end : end + len(block), end : end + len(block)] = block
        end += len(block)
    # A larger variance is a claim too, and the first step up costs as much as one more unknown.
    worse = len(table) * np.log(WORSE) + threshold(1) * (WORSE > 1)
    known = (np.square(errors).sum(axis=0)[:, None] / WORSE + worse).min(axis=1)
    best = float(np.nanmin([*known, math.inf])), int(np.argmin(known)), np.zeros(count)
    if not (np.isfinite(table).all() and np.isfinite(moment).all()):
        return 0, best[2]
    # The settled state of a plant that all but integrates is beyond any prior about it.
    priors = [*((width, 0) for width in WIDTHS), *((FLAT, k) for k in range(len(known)))]
    for rank, (width, start) in enumerate(priors):
        root = _root(width.covariance(moment, sizes))
        left, strengths, right = np.linalg.svd(basis @ root, full_matrices=False)
        along = errors[:, start] @ left
        rest = np.square(errors[:, start] - left @ along).sum()
        variances = WORSE[:, None] + strengths**2
        scores = (along**2 / variances + np.log(variances / WORSE[:, None])).sum(axis=1)
        scores += rest / WORSE + worse + rank * threshold(1)
        k = int(scores.argmin())
        if scores[k] < best[0]:
            best = float(scores[k]), start, root @ (strengths * along / variances[k] @ right)
    return best[1:]


def _root(covariance: Array) -> Array:
    scale = np.sqrt(covariance.diagonal()) + 1e-300
    variances, directions = np.linalg.eigh(covariance / scale / scale[:, None])
    return scale[:, None] * directions * np.sqrt(np.maximum(variances, 0.0))
