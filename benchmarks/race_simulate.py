"""Linear simulation: freerun against `scipy.signal.lsim` and python-control.

Each side gets a model that is already built, and ramps the input between samples, which is all
that python-control can do. The ratio is against the faster peer. "First" is freerun's first
run of a model at a sample time, which also discretises it.

    python -m benchmarks simulate
"""

from copy import deepcopy
from functools import partial

import control
import numpy as np
from scipy import linalg, signal

import freerun as fr
from benchmarks.timing import best_times

DT = 0.01
# Turns, and calls in a turn.
REPEATS = {300: (15, 10), 10_000: (3, 3), 1_000_000: (1, 1)}


def systems():
    """A name, freerun's model, and the same system as matrices."""
    num, den = [-6400, 1600], [1, 5, 408, 416, 1600]
    yield "order 4, 1 x 1", fr.TransferFunction(num, den), signal.tf2ss(num, den)
    rng = np.random.default_rng(0)
    modes = [[[-0.2 * w, w], [-w, -0.2 * w]] for w in np.geomspace(0.5, 40, 6)]
    basis = linalg.qr(rng.normal(size=(12, 12)))[0]
    a = basis @ linalg.block_diag(*modes) @ basis.T
    matrices = a, rng.normal(size=(12, 5)), rng.normal(size=(2, 12)), rng.normal(size=(2, 5))
    yield "order 12, 2 x 5", fr.StateSpace(*matrices), matrices


def with_lsim(system, u, t):
    return signal.lsim(system, u, t)[1].reshape(len(t), -1)


def with_control(system, u, t):
    return control.forced_response(system, t, u.T, squeeze=False).outputs.T


def with_freerun(models, u):
    return next(models).simulate(u, dt=DT, hold="foh")


def keeping(answers, side):
    """So that a slow side need not run once more to be checked."""
    answers[side] = side()


def main():
    heads = "".join(f"{head:>13}" for head in ("freerun", "first", "lsim", "control"))
    print(f"{'':16}{'samples':>9}{heads}{'ratio':>8}{'first':>8}")
    for name, model, matrices in systems():
        for samples, (turns, calls) in REPEATS.items():
            u = np.random.default_rng(1).normal(size=(samples, len(model.inputs)))
            t, answers = DT * np.arange(samples), {}
            sides = [
                partial(model.simulate, u, dt=DT, hold="foh"),
                partial(with_freerun, iter([deepcopy(model) for _ in range(turns * calls)]), u),
                partial(with_lsim, signal.StateSpace(*matrices), u, t),
                partial(with_control, control.ss(*matrices), u, t),
            ]
            ours = sides[0]()
            times = 1e3 * best_times([partial(keeping, answers, s) for s in sides], turns, calls)
            for answer in answers.values():
                np.testing.assert_allclose(ours, answer, atol=1e-8 * ours.std())
            cells = "".join(f"{each:10.4f} ms" for each in times)
            ratios = "".join(f"{min(times[2:]) / each:7.0f}x" for each in times[:2])
            print(f"{name:16}{samples:9}{cells}{ratios}", flush=True)


if __name__ == "__main__":
    main()
