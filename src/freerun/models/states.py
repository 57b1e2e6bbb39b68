"""The states of a linear model: where an input takes them, and how they then decay by themselves.

A path of a transfer function has for its states the output of its free response and that output's
derivatives, or in discrete time its next values.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from freerun.arrays import Array, Indices
from freerun.models.bank import BLOCK, SILENCE, Bank, Drive, Stamps
from freerun.models.matrices import Matrices
from freerun.models.ratio import Ratio, add_output, free_values
from freerun.models.transitions import padded


@dataclass(frozen=True, eq=False)
class Subsystem:
    """Some states of a model, the `inputs` that drive them, and the `outputs` that show them."""

    system: Matrices
    inputs: Sequence[int]
    outputs: Sequence[int]
    discrete: bool
    delay: float = 0.0

    @classmethod
    def of(cls, path: Ratio, output: int, input: int) -> "Subsystem":
        """Of a path with at least one pole."""
        lower, num = path.den[:0:-1], path.full_num
        a = np.eye(path.order, k=1)
        a[-1] = -lower
        b = free_values(lower, num[:0:-1] - num[0] * lower)[:, None]
        system = Matrices(a, b, np.eye(1, path.order), num[:1, None])
        return cls(system, [input], [output], path.discrete, path.delay)

    @property
    def size(self) -> int:
        return len(self.system.a)

    def driven(self, stamps: Stamps, drives: Sequence[Drive]) -> Iterator[Array]:
        """The states from rest, block by block. `drives` are those of the whole model."""
        banks = [
            Bank(self.system.generator(k), self._rate, stamps, drives[i], self.delay)
            for k, i in enumerate(self.inputs)
        ]
        return self._blocks(banks, stamps)

    def second_moment(self, stamps: Stamps, drives: Sequence[Drive]) -> Array:
        """The mean of x x' over that run."""
        return sum((x.T @ x for x in self.driven(stamps, drives)), 0 * self.system.a) / stamps.size

    def last_state(self, stamps: Stamps, drives: Sequence[Drive], first: Array) -> Array:
        """At the last stamp."""
        parts = self.driven(stamps, drives), self._blocks([self._free(stamps, first)], stamps)
        forced, free = (deque(blocks, maxlen=1)[0][-1] for blocks in parts)
        return forced + free

    def add_free_response(self, outputs: Array, stamps: Stamps, state: Array) -> None:
        """To its own columns of `outputs`."""
        if state.any():
            own = np.zeros((stamps.size, len(self.outputs)))
            add_output(own, self._free(stamps, state), self.system.c.T)
            outputs[:, self.outputs] += own

    def free_responses(self, stamps: Stamps, output: int, rows: Indices) -> Array:
        """What a unit of each state adds to one of its own outputs, at these rising rows."""
        bank = Bank(self.system.dual().generator(None), self._rate, stamps, SILENCE)
        bank.state[: self.size] = self.system.c[output]
        blocks = self._blocks([bank], stamps.head(int(rows.max(initial=0)) + 1))
        cuts = np.split(rows % BLOCK, np.searchsorted(rows, np.arange(BLOCK, stamps.size, BLOCK)))
        return np.concatenate([block[own] for block, own in zip(blocks, cuts, strict=False)])

    def unit_states(self, stamps: Stamps) -> Array:
        """For each of its outputs, the size of each state that moves it by 1 at most."""
        rows = np.unique(np.geomspace(1, stamps.size, 64).astype(np.int64)) - 1
        peaks = [self.free_responses(stamps, k, rows) for k in range(len(self.outputs))]
        return 1 / (np.abs(peaks).max(axis=1) + 1e-150)

    @cached_property
    def _rate(self) -> float | None:
        return None if self.discrete else self.system.rate()

    def _free(self, stamps: Stamps, state: Array) -> Bank:
        bank = Bank(self.system.generator(None), self._rate, stamps, SILENCE)
        bank.state[: self.size] = state
        return bank

    def _blocks(self, banks: Sequence[Bank], stamps: Stamps) -> Iterator[Array]:
        """The sum of the banks' states."""
        rows = np.zeros((min(BLOCK, stamps.size), padded(self.size + 1)))
        for start in range(0, stamps.size, BLOCK):
            block = rows[: stamps.size - start]
            total = np.zeros((len(block), self.size))
            for bank in banks:
                bank.fill(block, 0, start)
                total += block[:, : self.size]
            yield total
