"""The free run of a known model, from the initial state that the data suggest."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import FitError
from freerun.linear.block import pinned
from freerun.linear.cost.problem import Problem
from freerun.linear.cost.runs import Run, Series, time_unit_for
from freerun.linear.cost.structure import Path, Rule, Structure
from freerun.linear.discrete.bilinear import in_w
from freerun.linear.search.leash import on_a_leash
from freerun.linear.search.rules import Found, candidate_rules, choose_rule
from freerun.models.noise import Arma
from freerun.models.ratio import Ratio
from freerun.models.transfer import TransferFunction
from freerun.numerics.interrupts import interruptible
from freerun.numerics.polynomials import roots_of

# After so many time constants a record says nothing more of its initial state.
FORGOTTEN, LEAST_HEAD = 20.0, 1024


@interruptible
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
    problem, theta = _known_problem(model.paths[output], record, run, noise, unit)
    rules = candidate_rules([run], initial, False, step_is_ambiguous=False)
    problem = problem.under(rules[-1])
    if not problem.can_run(theta):
        problem = problem.altered(growth="anchored")
        if not (rules[-1].has_states and np.isfinite(known[-1]) and problem.can_run(theta)):
            # Nothing holds the growing modes back, so this is the plain, divergent run.
            with np.errstate(all="ignore"):
                plain = model.simulate(record, initial="zero" if initial == "zero" else "steady")
            return plain[:, output]
        rules = [Rule("estimate", False)]

    def started(runs: tuple[Run, ...]) -> Found:
        head = problem.on(runs)
        found = choose_rule(Found(head, head.refine(theta, 0)), rules, iterations=0)
        if not math.isfinite(found.cost):
            raise FitError(
                "the model cannot be run on these stamps: it grows too fast between them"
            )
        return found

    found = on_a_leash(started, (run.head(_memory(problem, theta)),), lambda each: each.residuals)
    if found.problem.size < problem.size:
        return run.outputs[0].values - found.problem.on([run]).residuals(found.theta)[0]
    return run.outputs[0].values - found.residuals[0]


def _memory(problem: Problem, theta: Array) -> int:
    """How many samples still show the initial state."""
    structure, (run,) = problem.structure, problem.runs
    if problem.size <= LEAST_HEAD or structure.integrator or run.stamps.t is not None:
        return problem.size
    poles = np.concatenate([roots_of(theta[a]) for a in problem.layout.a] or [np.zeros(0, complex)])
    rates = -poles.real / (1 + structure.discrete * np.abs(poles * problem.dt / 2) ** 2)
    slowest = rates.min(initial=np.inf)
    if not slowest * problem.duration > FORGOTTEN:
        return problem.size
    time = FORGOTTEN / slowest + theta[problem.layout.delay].max(initial=0.0)
    size = max(LEAST_HEAD, math.ceil(time / problem.dt))
    return size if run.head(size).outputs[0].count > min(size, problem.count) / 4 else problem.size


def _known_problem(
    ratios: Sequence[Ratio], record: Data, run: Run, noise: Arma | None, unit: float
) -> tuple[Problem, Array]:
    ramped = tuple(hold == "foh" for hold in record.hold)
    if ratios[0].discrete:
        structure, dens, nums = in_w(ratios, run.stamps.dt, unit)
    else:
        structure, dens, nums = _in_s(ratios, ramped, unit)
    if noise is not None:
        structure = replace(structure, noise=(len(noise.ar), len(noise.ma)))
    problem = Problem(structure, (run,), (1.0,), (0.0,))
    layout, theta = problem.layout, problem.blank()
    for span, values in zip((*layout.a, *layout.b), (*dens, *nums), strict=True):
        theta[span] = values
    if noise is not None:
        theta[layout.plant_size :] = np.concatenate((noise.ar, noise.ma))
    known = np.ones(layout.size, dtype=np.bool_)
    known[layout.drift.stop : layout.plant_size] = False
    return replace(problem, known=known, noise_is_free=False, moving=False), theta


def _in_s(
    ratios: Sequence[Ratio], ramped: tuple[bool, ...], unit: float
) -> tuple[Structure, list[Array], list[Array]]:
    """The structure, and its coefficients by group and by path."""
    integrator = all(ratio.order and ratio.den[-1] == 0 for ratio in ratios)
    dens: dict[bytes, Array] = {}
    paths, nums = [], []
    for i, ratio in enumerate(ratios):
        scale, key = unit ** np.arange(ratio.order, -1.0, -1), ratio.den.tobytes()
        dens[key] = (ratio.den[::-1] * scale)[integrator:-1]
        nums.append(ratio.num[::-1] * scale[: len(ratio.num)])
        paths.append(
            Path(0, i, list(dens).index(key), len(ratio.num) - 1, (ratio.delay / unit,) * 2)
        )
    orders = tuple(map(len, dens.values()))
    return Structure(tuple(paths), orders, ramped, integrator), list(dens.values()), nums
