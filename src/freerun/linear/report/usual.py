"""Where a new run starts if its first input, like a day's rain, says nothing of the state."""

from collections.abc import Sequence

import numpy as np

from freerun.linear.block import Outcome
from freerun.linear.cost.problem import Problem
from freerun.linear.search.rules import inflation
from freerun.models.transfer import TransferFunction
from freerun.numerics.autoregression import sample_pieces
from freerun.numerics.straying import SHORT_LEAD

# An input forgets itself sooner than the plant does if its memory is this many times shorter.
FORGETFUL = 2.0


def usual_inputs(outcomes: Sequence[Outcome], model: TransferFunction) -> tuple[float | None, ...]:
    """The mean of each input that forgets itself so, unless the fit relied on how it began."""
    problems, unit = [outcome.found.problem for outcome in outcomes], outcomes[0].chart.unit
    unknown = all(each.structure.rule.has_states for each in problems)
    warmup = min(y.lead for each in problems for run in each.runs for y in run.outputs)
    if not (unknown or warmup > SHORT_LEAD) or not np.isfinite(model.gain).all():
        return ()
    decays = [_decay(model, i, problems[0].dt * unit) for i in range(len(model.inputs))]
    return tuple(
        _mean_if_forgetful(problems[0], i, decay) if unknown or warmup * decay > 1 else None
        for i, decay in enumerate(decays)
    )


def _decay(model: TransferFunction, input: int, step: float) -> float:
    """In one step, of the slowest mode that this input drives."""
    poles = np.concatenate([row[input].poles for row in model.paths])
    return float((1 - np.abs(poles) if model.dt else -poles.real * step).min(initial=np.inf))


def _mean_if_forgetful(problem: Problem, input: int, decay: float) -> float | None:
    values = [run.inputs[input] for run in problem.runs]
    mean = float(sum(u.sum() for u in values) / problem.size)
    memory = inflation([piece - mean for u in values for piece in sample_pieces(u)])
    return mean if 0 < FORGETFUL * memory * decay < 1 else None
