"""A discrete polynomial fit from end to end."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from freerun.data.record import Data
from freerun.linear.continuous import outcomes_of
from freerun.linear.cost.runs import Run, time_unit_for
from freerun.linear.discrete.bias import is_biased
from freerun.linear.discrete.blocks import PolynomialBlock, RegressionBlock
from freerun.linear.discrete.report import polynomial_report
from freerun.linear.discrete.series import SeriesRunner
from freerun.linear.report.assemble import assemble
from freerun.linear.request import Request
from freerun.linear.runner import LinearRunner
from freerun.models.estimate import Estimate
from freerun.models.noise import Arma
from freerun.numerics.interrupts import interruptible

WHITE_NOISE = Arma(np.zeros(0), np.zeros(0))


@interruptible
def estimate_discrete(records: Sequence[Data], request: Request, regression: bool) -> Estimate:
    """The engine behind `fit_oe` and `fit_bj` and, as a `regression`, `fit_arx` and `fit_armax`."""
    dt, naming = records[0].dt or 1.0, request.naming
    estimate = _by_prediction_errors(records, request, regression, dt)
    runner = estimate.runner
    assert isinstance(runner, LinearRunner)
    details = {k: v for k, v in estimate.details.items() if k in ("method", "iterations", "loss")}
    if request.noise == "auto":
        details["noise"] = estimate.details.get("noise", (0, 0))
    if not naming.inputs:
        noise = tuple(each or WHITE_NOISE for each in runner.noise)
        estimate = replace(
            estimate, runner=SeriesRunner.of(naming.outputs, dt, runner.offsets, noise)
        )
    elif not regression:
        return replace(estimate, details=details | {"initial": estimate.details["initial"]})
    # The equations' errors are those of one step; the free run is still to be made.
    estimate = replace(estimate, simulated=())
    simulated = tuple(estimate.runner.rerun(each, horizon=None, warmup=None) for each in records)
    warnings = estimate.warnings + _instability(estimate)
    return replace(estimate, simulated=simulated, details=details, warnings=warnings)


def _by_prediction_errors(
    records: Sequence[Data], request: Request, regression: bool, dt: float
) -> Estimate:
    unit, naming = time_unit_for(records), request.naming
    runs = [Run.of(record, unit) for record in records]
    runs = [replace(run, stamps=replace(run.stamps, dt=dt / unit)) for run in runs]
    kind = RegressionBlock if regression else PolynomialBlock
    blocks = [kind(request, runs, (o,), unit) for o in range(len(naming.outputs))]
    outcomes, held = outcomes_of(blocks, (False,) * len(naming.inputs), [])
    reports = [polynomial_report(*pair, dt) for pair in zip(blocks, outcomes, strict=True)]
    estimate = assemble(request, outcomes, held, reports)
    if not (regression and request.past_outputs and naming.inputs):
        return estimate
    triples = zip(naming.outputs, blocks, outcomes, strict=True)
    biased = [name for name, block, outcome in triples if is_biased(block, outcome.found, runs)]
    notes = tuple(
        f'the one-step errors of "{name}" are not just noise, so this fit is biased: the orders '
        "are too low, or the noise is on the output, which fit_oe and fit_bj allow for"
        for name in biased
    )
    return replace(estimate, warnings=estimate.warnings + notes)


def _instability(estimate: Estimate) -> tuple[str, ...]:
    radius = np.abs(estimate.runner.model.poles).max(initial=0.0)
    message = (
        f"A has a root of modulus {radius:.6g}, so it is unstable and a free run is meaningless"
    )
    return (message,) if radius > 1 + 1e-9 else ()
