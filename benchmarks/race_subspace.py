"""The whole default `fit_ss` against llsi's PO-MOESP and SIPPY's N4SID, which are told the order.

Needs `llsi` and `sippy-unipi`. Given DaISy's CD player arm as a CSV file with columns u1, u2, y1
and y2, it also fits the first half of that and scores the free run on the second.

    python -m benchmarks.race_subspace [cd_player_arm.csv]
"""

import sys
import timeit
import warnings
from functools import partial

import llsi
import numpy as np
from sippy_unipi import system_identification

import freerun as fr
from benchmarks.reliability_subspace import noisy, random_system

ORDER = 4
REPEATS = {10_000: 5, 100_000: 2}


def with_freerun(y, u):
    return fr.fit_ss(fr.Data(y, u)).model.poles


def with_llsi(y, u):
    data = llsi.SysIdData(Ts=1.0, y1=y[:, 0], y2=y[:, 1], u1=u[:, 0], u2=u[:, 1])
    return np.linalg.eigvals(llsi.sysid(data, ["y1", "y2"], ["u1", "u2"], ORDER, "po-moesp").A)


def n4sid(y, u, order=ORDER, direct=False):
    found = system_identification(y.T, u.T, "N4SID", SS_fixed_order=order, SS_D_required=direct)
    return fr.StateSpace(found.A, found.B, found.C, found.D, dt=1.0)


def race():
    fits = {"freerun": with_freerun, "llsi": with_llsi, "SIPPY": lambda y, u: n4sid(y, u).poles}
    for samples, repeats in REPEATS.items():
        for seed in range(3):
            rng = np.random.default_rng(seed)
            system = random_system(rng, ORDER, 2, 2, slowest=0.2).to_discrete(1.0)
            u = rng.normal(size=(samples, 2))
            sides = [partial(fit, noisy(system.simulate(u), rng), u) for fit in fits.values()]
            misses = [np.abs(side()[:, None] - system.poles).min(axis=0).max() for side in sides]
            times = [[timeit.timeit(side, number=1) for side in sides] for _ in range(repeats)]
            best = 1e3 * np.min(times, axis=0)
            print(f"{samples} samples, system {seed}")
            for name, time, miss in zip(fits, best, misses, strict=True):
                print(f"  {name:8}{time:8.1f} ms {time / best[0]:6.1f}x   pole error {miss:.4f}")


def cd_player(path):
    data = fr.read(path, inputs=["u1", "u2"], outputs=["y1", "y2"], dt=1.0)
    early, late = data[:1024], data[1024:]

    def score(simulated):
        return np.mean(1 - (late.y - simulated[1024:]).var(axis=0) / late.y.var(axis=0))

    print("CD player arm, RT2 on the second half: order, freerun, N4SID without and with d")
    for order in (*range(2, 11), "auto"):
        fit = fr.fit_ss(early, order)
        states = fit.details["order"]
        peers = [n4sid(early.y, early.u, states, d).simulate(data.u) for d in (False, True)]
        scores = map(score, [fit.simulate(data.u, initial=fit.initial[0] or None), *peers])
        print(f"  {order:>4} {states:3}", *(f"{each:10.4g}" for each in scores))


if __name__ == "__main__":
    warnings.simplefilter("ignore", fr.FitWarning)
    cd_player(sys.argv[1]) if sys.argv[1:] else race()
