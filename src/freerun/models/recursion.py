"""A state-space model on even stamps: all its inputs act in one pass over the record.

A bank takes one input, so it would repeat the work on the state for each of them.
"""

from collections.abc import Sequence

import numpy as np

from freerun.arrays import Array, frozen
from freerun.models.bank import BLOCK, VANISHED
from freerun.models.matrices import Matrices
from freerun.models.transitions import TAPS, arrange, even_table
from freerun.numerics.jit import kernel
from freerun.numerics.lanes import LANES, add_scaled, load, madd, mix, store, total, zeros


def add_even_response(
    output: Array,
    system: Matrices,
    dt: float | None,
    u: Array,
    ramped: Sequence[bool],
    first: Array,
) -> None:
    """Add c x to `output`, from the state `first`. `dt` is None for a discrete-time system."""
    size, inputs = system.b.shape
    generators = [system.generator(i) for i in range(inputs) or [None]]
    if dt is None:
        tables = [arrange(each, each) for each in generators]
    else:
        rate = system.rate()
        tables = [even_table(each, rate, dt, 0.0) for each in generators]
    width = tables[0].shape[1]
    gains = np.array([table[:2] for table in tables])
    gains[:inputs, 1] *= np.array(ramped)[:, None] / dt if dt else 0.0
    readout, state = np.zeros((len(system.c), width)), np.zeros(2 * width)
    readout[:, :size], state[:size] = system.c, first
    _run(tables[0][TAPS:], gains, readout, state, frozen(u), output)


@kernel
def _run(
    transition: Array, gains: Array, readout: Array, state: Array, u: Array, output: Array
) -> None:
    """Each input has two rows of `gains`: for its value, and for its change over the step."""
    width, last = len(transition), len(u) - 1
    now, then = 0, width
    for k in range(len(u)):
        for o in range(len(readout)):
            products = zeros()
            for lane in range(0, width, LANES):
                products = madd(load(state, now + lane), load(readout, o * width + lane), products)
            output[k, o] += total(products)
        following = np.uint64(min(k + 1, last))
        for lane in range(0, width, LANES):
            moved = zeros()
            for i in range(u.shape[1]):
                at = 2 * i * width + lane
                moved = add_scaled(moved, u[k, i], load(gains, at))
                moved = add_scaled(moved, u[following, i] - u[k, i], load(gains, at + width))
            for i in range(0, width, LANES):
                moved = mix(load(state, now + i), transition, i * width + lane, width, moved)
            store(state, then + lane, moved)
        now, then = then, now
        if k % BLOCK == BLOCK - 1:
            for i in range(now, now + width):
                if abs(state[i]) < VANISHED:
                    state[i] = 0.0
