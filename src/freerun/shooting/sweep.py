"""One pass over the samples: the model, its sensitivities, and each segment's normal matrix.

With S the slopes of the state by (the segment's first state, the parameters), each sample does
S+ = (dF/dx) S + dF/dtheta, and an output's row of the Jacobian follows in the same way.
"""

from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array, Indices
from freerun.models.step import NO_FEEDBACK, Offsets, Step, call_step
from freerun.numerics.jit import kernel, summing_kernel

# Rows gathered before their products are summed: enough to vectorise, few enough to stay in cache.
BLOCK = 128
# A fading sensitivity is cut to zero here, before it reaches the very slow denormal numbers.
FORGOTTEN = 1e-60

_NOTHING = np.zeros((0, 0, 0))


@dataclass(frozen=True)
class Samples:
    """All records, stacked."""

    drive: Array
    measured: Array  # NaN where missing
    weights: Array  # what each residual is multiplied by; zero where missing


@dataclass(frozen=True)
class Sweep:
    """Per segment, over the columns (first state, parameters, value)."""

    cost: float  # inf where the model diverges, and the arrays are then unfinished
    moments: Array  # [J r]'[J r]
    ends: Array  # the last state, after its slopes


def sweep(
    step: Step,
    samples: Samples,
    parameters: Array,
    nodes: Array,
    edges: Indices,
    *,
    predicting: bool = False,
    tangents: Array = _NOTHING,
    jacobian: Array = _NOTHING,
) -> Sweep:
    """Run each segment from its node. When `predicting`, measurements replace stored outputs.

    `tangents` are the nodes' own slopes by the parameters. `jacobian`, if given, receives the
    slopes by the parameters as `(outputs, samples, parameters)`.
    """
    count, order = nodes.shape
    size = order + len(parameters) + 1
    moments, ends = np.zeros((count, size, size)), np.empty((count, order, size))
    cost = _sweep(
        step.address,
        step.context,
        step.rows,
        step.entries,
        step.output_rows,
        step.feedback if predicting else NO_FEEDBACK,
        samples.drive,
        samples.measured,
        samples.weights,
        parameters,
        nodes,
        edges,
        tangents,
        moments,
        ends,
        jacobian,
    )
    return Sweep(cost, moments, ends)


@summing_kernel
def _accumulate(block: Array, filled: int, moments: Array, segment: int) -> float:
    """Add a block's products to a segment's moments. Returns their trace."""
    size, trace = len(block), 0.0
    for i in range(size):
        for j in range(i, size):
            total = 0.0
            for k in range(filled):
                total += block[i, k] * block[j, k]
            moments[segment, i, j] += total
            moments[segment, j, i] = moments[segment, i, j]
        trace += moments[segment, i, i]
    return trace


@kernel
def _sweep(
    address: int,
    context: int,
    rows: int,
    entries: Offsets,
    output_rows: Offsets,
    feedback: Indices,
    drive: Array,
    measured: Array,
    weights: Array,
    parameters: Array,
    nodes: Array,
    edges: Indices,
    tangents: Array,
    moments: Array,
    ends: Array,
    jacobian: Array,
) -> float:
    order, outputs = nodes.shape[1], len(output_rows)
    width = order + len(parameters)
    arguments, results = np.empty(width + drive.shape[1] + 1), np.empty(rows + len(entries))
    slopes = np.zeros((2, rows, width))  # before and after a sample, by turns
    block = np.empty((width + 1, BLOCK + outputs))
    for i in range(len(parameters)):
        arguments[order + i] = parameters[i]
    cost, now = 0.0, 0
    for segment in range(len(nodes)):
        for i in range(order):
            results[i] = nodes[segment, i]
            for j in range(width):
                slopes[now, i, j] = 1.0 if i == j else 0.0
            for j in range(tangents.shape[2]):
                slopes[now, i, order + j] = tangents[segment, i, j]
        filled = 0
        for sample in range(edges[segment], edges[segment + 1]):
            for i in range(order + drive.shape[1]):
                if i < order:
                    arguments[i] = results[i]
                else:
                    arguments[width + i - order] = drive[sample, i - order]
            call_step(address, context, results, arguments)  # type: ignore[call-arg]
            before, now = now & 1, (now + 1) & 1
            for i in range(rows):
                for j in range(width):
                    slopes[now, i, j] = 0.0
            for entry in range(len(entries)):
                row, column, slope = entries[entry, 0], entries[entry, 1], results[rows + entry]
                if column < order:
                    for j in range(width):
                        slopes[now, row, j] += slope * slopes[before, column, j]
                else:
                    slopes[now, row, column] += slope
            for i in range(outputs):
                row, weight = output_rows[i], weights[sample, i]
                if weight > 0:
                    for j in range(width):
                        block[j, filled] = weight * slopes[now, row, j]
                    block[width, filled] = weight * (results[row] - measured[sample, i])
                    for j in range(jacobian.shape[2]):
                        jacobian[i, sample, j] = block[order + j, filled]
                    filled += 1
            for i in range(len(feedback)):
                if feedback[i] >= 0 and measured[sample, i] == measured[sample, i]:
                    results[feedback[i]] = measured[sample, i]
                    for j in range(width):
                        slopes[now, feedback[i], j] = 0.0
            if filled >= BLOCK or sample + 1 == edges[segment + 1]:
                if not _accumulate(block, filled, moments, segment) < np.inf:
                    return np.inf
                filled = 0
                for i in range(order):
                    for j in range(order):
                        if abs(slopes[now, i, j]) < FORGOTTEN:
                            slopes[now, i, j] = 0.0
        for i in range(order):
            ends[segment, i, width] = results[i]
            for j in range(width):
                ends[segment, i, j] = slopes[now, i, j]
        cost += moments[segment, width, width]
    return cost
