"""The free run of a known model, from the initial state that the data suggest."""

import math
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import FitError
from freerun.linear.block import pinned
from freerun.linear.problem import Problem
from freerun.linear.rules import Found, candidate_rules, choose_rule
from freerun.linear.runs import Run, Series, time_unit_for
from freerun.linear.structure import Path, Rule, Structure
from freerun.models.noise import Arma
from freerun.models.transfer import TransferFunction


def free_run(
    model: TransferFunction,
    output: int,
    record: Data,
    known: Array,
    initial: str,
    noise: Arma | None,
) -> Array:
    """One output without its offset. `known` is what may be used of it, and NaN elsewhere."""
    unit = time_unit_for([record])
    run = Run.of(record.select(inputs=record.inputs, outputs=()), unit)
    run = replace(run, outputs=(Series.of(known, run.stamps),))
    if initial == "measured":
        run, initial = pinned(run, sum(path.order for path in model.paths[output])), "estimate"
    problem, theta = _known_problem(model, output, record, run, noise, unit)
    rules = candidate_rules([run], initial, False, step_is_ambiguous=False)
    problem = problem.under(rules[-1])
    if not problem.can_run(theta):
        if not rules[-1].has_states or not np.isfinite(known[-1]):
            # Nothing may hold the growing modes back, so this is the plain, divergent run.
            with np.errstate(all="ignore"):
                return model.simulate(record, initial="zero" if initial == "zero" else "steady")[
                    :, output
                ]
        problem, rules = problem.altered(growth="anchored"), [Rule("estimate", False)]
    found = choose_rule(Found(problem, problem.refine(theta, 0)), rules, iterations=0)
    if not math.isfinite(found.cost):
        raise FitError("the model cannot be run on these stamps: it grows too fast between them")
    return run.outputs[0].values - found.residuals[0]


def _known_problem(
    model: TransferFunction, output: int, record: Data, run: Run, noise: Arma | None, unit: float
) -> tuple[Problem, Array]:
    ratios = model.paths[output]
    integrator = all(ratio.order and ratio.den[-1] == 0 for ratio in ratios)
    groups = list(dict.fromkeys(ratio.den.tobytes() for ratio in ratios))
    paths = tuple(
        Path(0, i, groups.index(ratio.den.tobytes()), len(ratio.num) - 1, (ratio.delay / unit,) * 2)
        for i, ratio in enumerate(ratios)
    )
    orders = tuple(len(np.frombuffer(den)) - 1 - integrator for den in groups)
    ramped = tuple(hold == "foh" for hold in record.hold)
    colour = (0, 0) if noise is None else (len(noise.ar), len(noise.ma))
    problem = Problem(
        Structure(paths, orders, ramped, integrator, noise=colour), (run,), (1.0,), (0.0,)
    )
    layout, theta = problem.layout, problem.blank()
    for path, ratio, b in zip(paths, ratios, layout.b, strict=True):
        scale = unit ** np.arange(ratio.order, -1.0, -1)
        theta[layout.a[path.group]] = (ratio.den[::-1] * scale)[integrator:-1]
        theta[b] = ratio.num[::-1] * scale[: len(ratio.num)]
    if noise is not None:
        theta[layout.plant_size :] = np.concatenate((noise.ar, noise.ma))
    known = np.ones(layout.size, dtype=np.bool_)
    known[layout.drift.stop : layout.plant_size] = False
    return replace(problem, known=known, noise_is_free=False), theta
