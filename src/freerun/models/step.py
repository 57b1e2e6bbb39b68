"""One sample of a nonlinear model as a native function, and the loop that runs it.

Kernels take the function's address, so a new model needs no Numba compilation. Anything with this
C signature is a step, be it a compiled formula, an integrator or a table of polynomial terms:

    void step(double *results, const double *arguments, void *context)

    arguments: the state, the parameters, one row of the drive
    results:   `rows` values, of which the first are the next state; then one slope per entry
"""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from freerun.arrays import Array, Indices, frozen
from freerun.numerics.jit import kernel

Offsets = NDArray[np.uint64]  # unsigned, so that a kernel skips the test for a negative index

NO_FEEDBACK = np.zeros(0, dtype=np.int64)
_NOTHING = np.zeros((0, 0))
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


@dataclass(frozen=True, eq=False)
class Step:
    """A native step and the layout of its results."""

    address: int
    context: int
    owner: object  # the code lives as long as this does
    rows: int
    entries: Offsets  # (row, unknown) of each slope; an unknown is a state or a parameter
    output_rows: Offsets
    feedback: Indices  # per output, the state that stores it, or -1

    def run(
        self,
        parameters: Array,
        drive: Array,
        nodes: Array,
        edges: Indices,
        *,
        measured: Array | None = None,
        states: Array = _NOTHING,
    ) -> Array:
        """The outputs, with the segment from `edges[k]` to `edges[k + 1]` begun at `nodes[k]`.

        With `measured`, each output is predicted from the measurements before it. `states`, if
        given, receives the state before each sample.
        """
        outputs = np.empty((len(drive), len(self.output_rows)))
        _run(
            self.address,
            self.context,
            np.empty(self.rows + len(self.entries)),
            self.output_rows,
            NO_FEEDBACK if measured is None else self.feedback,
            parameters,
            drive,
            frozen(_NOTHING if measured is None else measured),
            nodes,
            edges,
            outputs,
            states,
        )
        return outputs

    def evaluate(self, state: Array, parameters: Array, drive: Array) -> tuple[Array, Array]:
        """The next state, and its slopes by the state and the parameters."""
        results = np.empty(self.rows + len(self.entries))
        arguments = np.concatenate([state, parameters, drive])
        _SIGNATURE(self.address)(results.ctypes.data, arguments.ctypes.data, self.context)
        slopes = np.zeros((self.rows, len(state) + len(parameters)))
        slopes[self.entries[:, 0], self.entries[:, 1]] = results[self.rows :]
        return results[: len(state)], slopes[: len(state)]


def _call_step(_typing: Any, address: Any, context: Any, results: Any, arguments: Any) -> Any:
    """Inside a kernel, call the step at `address` on two contiguous arrays."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = [
            target.make_array(signature.args[i])(target, builder, values[i]).data for i in (2, 3)
        ]
        pointers.append(builder.inttoptr(values[1], ir.IntType(8).as_pointer()))
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), pointers)

    return types.void(address, context, results, arguments), generate


call_step: Any = intrinsic(_call_step)


@kernel
def _run(
    address: int,
    context: int,
    results: Array,
    output_rows: Offsets,
    feedback: Indices,
    parameters: Array,
    drive: Array,
    measured: Array,
    nodes: Array,
    edges: Indices,
    outputs: Array,
    states: Array,
) -> None:
    order = nodes.shape[1]
    width = order + len(parameters)
    arguments = np.empty(width + drive.shape[1] + 1)
    for i in range(len(parameters)):
        arguments[order + i] = parameters[i]
    for segment in range(len(nodes)):
        for i in range(order):
            results[i] = nodes[segment, i]
        for sample in range(edges[segment], edges[segment + 1]):
            for i in range(order + drive.shape[1]):
                # One loop for both copies, or each becomes a call that costs more than it moves.
                if i < order:
                    arguments[i] = results[i]
                else:
                    arguments[width + i - order] = drive[sample, i - order]
            for i in range(states.shape[1]):
                states[sample, i] = arguments[i]
            call_step(address, context, results, arguments)
            for i in range(len(output_rows)):
                outputs[sample, i] = results[output_rows[i]]
            for i in range(len(feedback)):
                if feedback[i] >= 0 and measured[sample, i] == measured[sample, i]:
                    results[feedback[i]] = measured[sample, i]
