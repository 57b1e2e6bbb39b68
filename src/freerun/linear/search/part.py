"""One denominator's share of a problem with several, so that paths are searched one at a time."""

from dataclasses import replace

import numpy as np

from freerun.arrays import Array, frozen
from freerun.linear.cost.problem import Problem
from freerun.linear.cost.structure import Rule
from freerun.numerics.correlation import autocorrelation

# Whitening stops short of differencing, which would lose the steady state.
MOST_WHITENING = 0.98


def without_trends(problem: Problem, theta: Array) -> tuple[Problem, Array]:
    """A problem in which slow errors count for little, and a theta that holds its noise model.

    Until every path is found, the others leave slow errors, which free responses and slow poles
    would fit first. So it has no initial states, and whitens the errors at `theta`. One lag only
    tilts their spectrum; more could notch the very resonance that is sought.
    """
    rule = problem.structure.rule
    plain = problem.under(Rule("steady", True)) if rule.has_states else problem
    if any(plain.structure.noise):
        return replace(plain, noise_is_free=False), theta
    errors = plain.errors(plain.screen(theta).point)
    tilt = min(float(autocorrelation(errors, 1)[0][1]), MOST_WHITENING)
    plain = replace(plain.altered(noise=(1, 0)), noise_is_free=False)
    return plain, np.append(theta, np.full(len(problem.weights), -tilt))


class Part:
    """The paths of `group`, against the output less the other paths at `theta`."""

    def __init__(self, whole: Problem, theta: Array, group: int) -> None:
        layout, structure = whole.layout, whole.structure
        own = [p for p, path in enumerate(structure.paths) if path.group == group]
        others = theta.copy()
        for p in own:
            others[layout.b[p]] = 0.0
        for key, states in layout.initial.items():
            others[states] *= key[2] != group
        left = iter(whole.residuals(others))
        runs = [
            replace(run, outputs=tuple(replace(y, values=frozen(next(left))) for y in run.outputs))
            for run in whole.runs
        ]
        self.problem = replace(
            whole.on(runs), offsets=(0.0,) * len(whole.weights), noise_is_free=False
        ).altered(
            paths=tuple(replace(structure.paths[p], group=0) for p in own),
            orders=(structure.orders[group],),
        )
        self._whole = theta
        self._slots = np.r_[layout.a[group], layout.delay.start + np.array(own)]
        self.theta = np.append(np.zeros(self.problem.layout.plant_size), theta[layout.plant_size :])
        self.theta[: len(self._slots)] = theta[self._slots]

    def joined(self, theta: Array) -> Array:
        """The whole theta, with this group's denominator and delays from the part's."""
        whole = self._whole.copy()
        whole[self._slots] = theta[: len(self._slots)]
        return whole
