"""The Jacobian of a free run, as dense arrays for tests on its residuals."""

from itertools import islice, pairwise

import numpy as np

from freerun.arrays import Array
from freerun.shooting.solver.attempt import Attempt


def sensitivities(attempt: Attempt, records: int | None = None) -> list[list[Array]]:
    """For the first `records`, by record and output: `(samples, unknowns)` of single shooting.

    The unknowns are the free parameters, and then the free first states, record by record. Rows
    are weighted as `Problem.residuals` are, and zero where nothing was measured.
    """
    shooting, problem = attempt.shooting, attempt.problem
    assert not shooting.is_joined
    parameters, nodes = shooting.split(attempt.local.point)
    order, outputs = nodes.shape[1], len(problem.dynamics.outputs)
    is_free = np.append(problem.free_parameters, shooting.free_states)
    columns, jacobians = is_free.cumsum() - 1, []
    for record, (first, stop) in islice(enumerate(pairwise(problem.edges.tolist())), records):
        slots = problem.sharing.slots[record]
        rows = np.zeros((outputs, stop - first, order + len(slots)))
        edges = problem.edges[record : record + 2]
        shooting.sweep_part(parameters[slots], nodes[record, None], edges, rows=rows)
        # A steady first state moves with the parameters.
        rows[..., order:] += rows[..., :order] @ attempt.local.chain.links[record][:, order + slots]
        unknowns = np.append(len(parameters) + record * order + np.arange(order), slots)
        jacobian = np.zeros((outputs, stop - first, np.count_nonzero(is_free)))
        jacobian[..., columns[unknowns[is_free[unknowns]]]] = rows[..., is_free[unknowns]]
        jacobians.append(list(jacobian))
    return jacobians
