"""Where a method begins, and where it ends."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from freerun.arrays import Array
from freerun.shooting.local import Local, Penalty
from freerun.shooting.problem import Shooting
from freerun.shooting.residuals import Residuals, summarise


@dataclass(frozen=True)
class Start:
    """Parameters, and each record's first state."""

    parameters: Array
    first_states: Array

    @cached_property
    def point(self) -> Array:
        """The unknowns of single shooting."""
        return np.concatenate([self.parameters, self.first_states.ravel()])


@dataclass(frozen=True)
class Attempt:
    """Where one method ended."""

    shooting: Shooting
    local: Local
    iterations: int
    converged: bool
    gap: float = 0.0
    penalty: Penalty | None = None
    folds: int | None = None  # that it passes near, once its branches have been chosen

    @property
    def cost(self) -> float:
        """The sum of squared residuals; inf if the model could not be run."""
        return self.local.misfit if math.isfinite(self.local.cost) else math.inf

    @property
    def is_sound(self) -> bool:
        """Converged, with segments short enough for that to mean something."""
        return self.converged and not self.local.is_sensitive

    @cached_property
    def outputs(self) -> Array:
        """The fitted outputs at every sample."""
        return self.shooting.run(self.local.point)

    @cached_property
    def residuals(self) -> list[Residuals]:
        """For each output."""
        return summarise(self.outputs, self.shooting.problem.samples)

    @cached_property
    def end(self) -> Start:
        """The result, as a start for another method."""
        parameters, nodes = self.shooting.split(self.local.point)
        return Start(parameters, nodes[self.shooting.firsts] if self.shooting.is_joined else nodes)
