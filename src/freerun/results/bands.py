"""A fit's uncertainty as slightly moved models, from which any response gets its band."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from freerun.arrays import Array
from freerun.errors import FitError
from freerun.linear.runner import LinearRunner
from freerun.linear.subspace.runner import StateSpaceRunner
from freerun.models.pictures import NUDGE, Subject
from freerun.models.ratio import Ratio
from freerun.models.responses import Path
from freerun.models.statespace import StateSpace
from freerun.models.system import LinearSystem
from freerun.models.transfer import TransferFunction

if TYPE_CHECKING:
    from freerun.results.fit import Fit


def subject_of(fit: "Fit", label: str | None = None) -> Subject:
    """A fit that leaves a parameter undetermined gets no band, as any would be too narrow."""
    runner = fit.runner
    if not isinstance(runner.model, LinearSystem):
        raise FitError(
            "step, Bode and pole plots need a linear model; "
            "for a formula's response to an input, use simulate()"
        )
    model: Any = runner.model
    if not isinstance(runner, LinearRunner | StateSpaceRunner):  # a time series
        return Subject(model, label, remark="no band")
    if not np.isfinite(fit.cov).all():
        return Subject(model, label, remark="no band: errors unknown")
    places = list(np.ndindex(len(model.outputs), len(model.inputs)))
    if isinstance(runner, LinearRunner):
        paths = runner.model.paths
        nudged = [_nudged_ratios(paths[o][i], runner.path_cov[o][i], model.dt) for o, i in places]
    else:
        systems = [_state_space(runner, runner.theta + nudge) for nudge in _nudges(runner.cov)]
        nudged = [[Path.of(system, o, i) for system in systems] for o, i in places]
    names = [(model.outputs[o], model.inputs[i]) for o, i in places]
    return Subject(model, label, dict(zip(names, nudged, strict=True)))


def _nudges(cov: Array) -> Array:
    """Rows whose outer products sum to `cov`, times `NUDGE`. Units do not matter."""
    scales = np.sqrt(np.abs(cov.diagonal()))
    divisors = np.where(scales > 0, scales, 1.0)
    variances, directions = np.linalg.eigh(cov / divisors / divisors[:, None])
    return NUDGE * (directions * np.sqrt(np.abs(variances))).T[variances > 0] * scales


def _nudged_ratios(path: Ratio, cov: Array, dt: float | None) -> list[Path]:
    centre, paths = np.concatenate([path.den[1:], path.num, [path.delay]]), []
    for nudge in _nudges(cov):
        moved = centre + (nudge if nudge[-1] >= 0 else -nudge)  # a delay must not turn negative
        num, den = moved[path.order : -1], np.append(1.0, moved[: path.order])
        paths.append(Path(TransferFunction(num, den, delay=moved[-1], dt=dt)))
    return paths


def _state_space(runner: StateSpaceRunner, theta: Array) -> StateSpace:
    system, dt = runner.form.matrices(theta), runner.model.dt
    if dt:
        system = replace(system, a=system.a + np.eye(len(system.a)))
    return StateSpace.like(runner.model, system, dt)
