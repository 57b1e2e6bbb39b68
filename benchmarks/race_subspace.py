"""The whole default `fit_ss` against llsi's PO-MOESP and SIPPY's N4SID, which are told the order.

Needs `llsi` and `sippy-unipi`. Given DaISy's CD player arm as a CSV file with columns u1, u2, y1
and y2, it also fits the first half of that and scores the free run on the second.

    python -m benchmarks.race_subspace [cd_player_arm.csv]
"""

import sys
import warnings
from functools import partial

import llsi
import numpy as np
from sippy_unipi import system_identification

import freerun as fr
from benchmarks.reliability_subspace import noisy, random_system
from benchmarks.timing import best_times

ORDER = 4
REPEATS = {10_000: 5, 100_000: 2}
CLOSE = 0.02  # of the true output's spread, for a free run to be right


def with_freerun(y, u):
    return fr.fit_ss(fr.Data(y, u)).model


def with_llsi(y, u):
    data = llsi.SysIdData(Ts=1.0, y1=y[:, 0], y2=y[:, 1], u1=u[:, 0], u2=u[:, 1])
    found = llsi.sysid(data, ["y1", "y2"], ["u1", "u2"], ORDER, "po-moesp")
    return fr.StateSpace(found.A, found.B, found.C, found.D, dt=1.0)


def n4sid(y, u, order=ORDER, direct=False):
    found = system_identification(y.T, u.T, "N4SID", SS_fixed_order=order, SS_D_required=direct)
    return fr.StateSpace(found.A, found.B, found.C, found.D, dt=1.0)


def race():
    fits = {"freerun": with_freerun, "llsi": with_llsi, "SIPPY": n4sid}
    for samples, repeats in REPEATS.items():
        for seed in range(3):
            rng = np.random.default_rng(seed)
            system = random_system(rng, ORDER, 2, 2, slowest=0.2).to_discrete(1.0)
            u = rng.normal(size=(samples, 2))
            x = system.simulate(u)
            y = noisy(x, rng)
            sides = [partial(fit, y, u) for fit in fits.values()]
            misses = [((side().simulate(u) - x).std(0) / x.std(0)).max() for side in sides]
            assert misses[0] < CLOSE
            best = 1e3 * best_times(sides, repeats)
            print(f"{samples} samples, system {seed}")
            for name, time, miss in zip(fits, best, misses, strict=True):
                verdict = f"free run off by {miss:.2%}{'' if miss < CLOSE else ' (wrong)'}"
                print(f"  {name:8}{time:8.1f} ms {time / best[0]:6.1f}x   {verdict}")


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
