"""Which parameters the records share, and which each has for itself."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from freerun.arrays import Indices


class Sharing:
    """The fit's parameters, in the formula's order. One that differs is `k[0]`, `k[1]`."""

    def __init__(self, parameters: Sequence[str], per_record: Sequence[str], records: int) -> None:
        self._records = records
        self.copies = {
            name: [f"{name}[{k}]" for k in range(records)] if name in per_record else [name]
            for name in parameters
        }
        self.names = tuple(copy for copies in self.copies.values() for copy in copies)

    @cached_property
    def origins(self) -> Indices:
        """For each of `names`, its place among the formula's parameters."""
        return np.repeat(np.arange(len(self.copies)), list(map(len, self.copies.values())))

    @cached_property
    def slots(self) -> Indices:
        """For each record, where the formula's parameters are among `names`."""
        counts = np.array(list(map(len, self.copies.values())), dtype=np.int64)
        return counts.cumsum() - counts + np.arange(self._records)[:, None] * (counts > 1)
