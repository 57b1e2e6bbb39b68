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


def usual_inputs(
    outcomes: Sequence[Outcome], model: TransferFunction, is_chosen: bool
) -> tuple[float | None, ...]:
    """A level for each input that forgets itself so. The rule `is_chosen` by the data, or not.

    It is the mean, where the fit did not rely on how the input began. An imperfect model may also
    have begun "steady" just because that first value was a usual one, which is then the level.
    """
    problems, unit = [outcome.found.problem for outcome in outcomes], outcomes[0].chart.unit
    rules = {each.structure.rule.initial for each in problems}
    unknown = all(each.structure.rule.has_states for each in problems)
    by_luck = is_chosen and rules <= {"steady", "estimate"} and "steady" in rules
    by_luck = by_luck and not all(each.found.is_exact or each.found.is_white for each in outcomes)
    warmup = min(y.lead for each in problems for run in each.runs for y in run.outputs)
    if not (unknown or by_luck or warmup > SHORT_LEAD) or not np.isfinite(model.gain).all():
        return ()
    levels: list[float | None] = []
    for i, first in enumerate(u[0] for u in problems[0].runs[0].inputs[: len(model.inputs)]):
        decay = _decay(model, i, problems[0].dt * unit)
        mean = _mean_if_forgetful(problems[0], i, decay)
        if unknown or warmup * decay > 1:
            levels.append(mean)
        else:
            levels.append(float(first) if by_luck and mean is not None else None)
    return tuple(levels)


def _decay(model: TransferFunction, input: int, step: float) -> float:
    """In one step, of the slowest mode that this input drives."""
    poles = np.concatenate([row[input].poles for row in model.paths])
    return float((1 - np.abs(poles) if model.dt else -poles.real * step).min(initial=np.inf))


def _mean_if_forgetful(problem: Problem, input: int, decay: float) -> float | None:
    values = [run.inputs[input] for run in problem.runs]
    mean = float(sum(u.sum() for u in values) / problem.size)
    memory = inflation([piece - mean for u in values for piece in sample_pieces(u)])
    return mean if 0 < FORGETFUL * memory * decay < 1 else None
