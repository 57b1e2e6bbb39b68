"""`fit_ss` with defaults on random systems of order 1 to 8, with 1 to 3 inputs and outputs.

python -m benchmarks.reliability_subspace [first seed] [count]
"""

import sys
import time
import warnings

import numpy as np
from scipy import linalg, signal

import freerun as fr


def random_system(rng, order, inputs, outputs, slowest=0.02):
    """Continuous, with poles from `slowest` to 1.5 radians per sample."""
    blocks = []
    while (left := order - sum(map(len, blocks))) > 0:
        size = np.exp(rng.uniform(np.log(slowest), np.log(1.5)))
        if left > 1 and rng.random() < 0.6:
            zeta = rng.uniform(0.05, 0.8)
            turn = np.sqrt(1 - zeta**2)
            blocks.append(size * np.array([[-zeta, turn], [-turn, -zeta]]))
        else:
            blocks.append(np.array([[-size]]))
    a = linalg.block_diag(*blocks)
    b = rng.normal(size=(order, inputs)) * np.sqrt(-a.diagonal())[:, None]
    return fr.StateSpace(a, b, rng.normal(size=(outputs, order)), 0)


def noisy(clean, rng, share=0.1, colour=0.0):
    noise = signal.lfilter([1], [1, -colour], rng.normal(size=clean.shape), axis=0)
    return clean + share * clean.std(axis=0) * noise / noise.std(axis=0)


def trial(seed, colour, continuous):
    rng = np.random.default_rng(seed)
    order, inputs, outputs = int(rng.integers(1, 9)), *rng.integers(1, 4, 2)
    system = random_system(rng, order, inputs, outputs)
    u = rng.normal(size=(3000, inputs)).repeat(rng.choice([1, 4]), axis=0)[:3000]
    clean = system.simulate(u, dt=1.0)[500:]
    data = fr.Data(noisy(clean, rng, colour=colour), u[500:], dt=1.0)
    began = time.perf_counter()
    chosen = fr.fit_ss(data, continuous=continuous)
    spent = time.perf_counter() - began
    given = fr.fit_ss(data, order, continuous=continuous)
    excess = np.log(given.residuals.var(axis=0) / (data.y - clean).var(axis=0)).mean()
    miss = ((chosen.simulated - clean).std(axis=0) / clean.std(axis=0)).max()
    covered = []
    if chosen.details["order"] == order and not given.warnings:
        poles = system.poles if continuous else np.exp(system.poles)
        for name, real in given.derived.items():
            if name.endswith("_real"):
                imag = given.derived[name.replace("real", "imag")]
                true = poles[np.abs(poles - complex(real.value, imag.value)).argmin()]
                covered.append(abs(true.real - real.value) < 1.96 * real.stderr)
                covered.append(abs(true.imag - imag.value) < 1.96 * imag.stderr)
    found = chosen.details["order"]
    return (excess < 0.005, found == order, found <= order, miss < 0.05, spent), covered


def main(first=1000, count=100):
    warnings.simplefilter("ignore", fr.FitWarning)
    print("noise     time        true cost  true order  no higher  within 5%  covered  median")
    for colour in (0.0, 0.9):
        for continuous in (False, True):
            trials = [trial(seed, colour, continuous) for seed in range(first, first + count)]
            rows = np.array([row for row, _ in trials])
            shares = *rows[:, :4].mean(axis=0), np.mean([x for _, each in trials for x in each])
            print(
                f"{'coloured' if colour else 'white':10}"
                f"{'continuous' if continuous else 'discrete':10}"
                + "".join(f"{share:11.0%}" for share in shares)
                + f"{1e3 * np.median(rows[:, 4]):5.0f} ms"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
