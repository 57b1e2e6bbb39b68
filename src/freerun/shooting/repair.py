"""Moves the stretches of a chaotic trajectory that lie on a wrong branch.

Noise can put a few nodes on the wrong side of a fold. Closing the gaps then keeps them there, and
bends the parameters to make that possible. But chaos also makes the damage local: two solutions
that differ in one place agree again a few samples away. So the nodes are shaken and settled again,
the two trajectories are cut wherever they agree, and the cheaper one is kept for each stretch.
One round tries every place in the record at once, in linear time.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from freerun.arrays import Array
from freerun.shooting.problem import Local, Penalty, Shooting
from freerun.shooting.solve import Attempt, close_gaps, descend, output_variance, seed_nodes, spread

# The penalties under which the parameters are let go, and under which shaken nodes settle. The
# last prices a wrong branch by its gap before the parameters have bent to it.
RELAXING, SETTLING = (1.0, 5.0, 25.0), (10.0, 100.0, 1000.0)
TRIALS, ROUGH = 8, 1e-3
# In standard deviations of the noise: the size of a shake, and what counts as the same node.
SHAKE, SAME_NODE = 1.5, 0.1
# Rounds end after this many without gain. Wrong branches are rare under less noise than QUIET.
PATIENCE, QUIET_PATIENCE, QUIET, MOST_ROUNDS = 8, 2, 0.08, 20
# A stretch is exchanged for a gain of this many noise variances; less is unfinished settling.
LEAST_GAIN = 0.5


def repair(attempt: Attempt) -> Attempt:
    """Another attempt on the same segments, or this one if no better branch is found."""
    shooting, problem = attempt.shooting, attempt.shooting.problem
    path = shooting.states(attempt.local.point)
    variance, sizes = output_variance(problem), spread(path)
    penalty = Penalty(1.0, variance / sizes**2, np.zeros((shooting.segments, len(sizes))))

    centres = shooting.split(seed_nodes(shooting, attempt.end)[0])[1]
    best = _settle(shooting, attempt.local.point, penalty, RELAXING)
    noise = best.misfit / problem.count
    share = math.sqrt(noise / variance)
    best = _settle(shooting, best.point, penalty, SETTLING[1:], holding=True)

    generator = np.random.default_rng(0)
    idle, is_changed = 0, best.cost < attempt.cost - PATIENCE * noise or not attempt.converged
    for done in range(MOST_ROUNDS):
        if idle >= (PATIENCE if share > QUIET else QUIET_PATIENCE) or not best.cost < math.inf:
            break
        problem.meter.stage("repairing", done, MOST_ROUNDS)
        parameters, nodes = shooting.split(best.point)
        shakes = SHAKE * share * sizes * generator.standard_normal(nodes.shape)
        shakes[shooting.firsts] *= shooting.free
        shaken = np.concatenate([parameters, (centres + shakes).ravel()])
        rival = _settle(shooting, shaken, penalty, SETTLING, holding=True)
        idle += 1
        if not rival.cost < math.inf:
            continue
        others = shooting.split(rival.point)[1]
        stretch = np.cumsum((np.abs(others - nodes) < SAME_NODE * share * sizes).all(axis=1))
        gains = np.bincount(stretch, _costs(best, penalty) - _costs(rival, penalty))
        taken = (gains > LEAST_GAIN * noise)[stretch]
        if taken.any():
            spliced = np.concatenate([parameters, np.where(taken[:, None], others, nodes).ravel()])
            best = _settle(shooting, spliced, penalty, SETTLING[-1:])
            idle, is_changed = 0, True
    return close_gaps(shooting, best.point, path, SETTLING[-1], None) if is_changed else attempt


def _settle(
    shooting: Shooting,
    point: Array,
    penalty: Penalty,
    strengths: Sequence[float],
    *,
    holding: bool = False,
) -> Local:
    # A stretch is a smaller share of a longer record's cost.
    tolerance = min(ROUGH, LEAST_GAIN / shooting.problem.count)
    for strength in strengths:
        stage = replace(penalty, strength=strength)
        local = descend(shooting, point, stage, TRIALS, tolerance, holding=holding).local
        point = local.point
    return local


def _costs(local: Local, penalty: Penalty) -> Array:
    """Each segment's errors, and the gap before it."""
    return local.chain.moments[:, -1, -1] + SETTLING[-1] * (local.gaps**2 @ penalty.unit)
