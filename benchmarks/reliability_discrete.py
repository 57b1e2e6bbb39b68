"""How often the discrete estimators reach the best minimum known, and their intervals cover.

python -m benchmarks.reliability_discrete [runs] [first seed] [structure ...]
"""

import sys
import time
import warnings

import numpy as np
from scipy import signal

import freerun as fr
from benchmarks.best_known import squares, terms_of
from benchmarks.systems import random_steps

# A zero this near to a pole all but cancels it.
NEAR = 0.2


def polynomial(rng, degree, radius=0.95):
    roots = []
    while len(roots) < degree:
        if degree - len(roots) > 1 and rng.random() < 0.5:
            root = rng.uniform(0.3, radius) * np.exp(1j * rng.uniform(0.05, 3))
            roots += [root, root.conjugate()]
        else:
            roots.append(rng.uniform(-radius, radius))
    return np.atleast_1d(np.poly(roots).real)


def trial(structure, seed):
    """The call, the plant's coefficients, the noise's, and whether any nearly cancel."""
    rng = np.random.default_rng(seed)
    size, (order, nb), (nc, nd, nk) = 2000, rng.integers(1, 5, 2), rng.integers(1, 3, 3)
    den, num = polynomial(rng, order), polynomial(rng, nb - 1, 1.5)
    c = polynomial(rng, nc, 0.9) if structure in ("armax", "bj") else [1.0]
    d = {"oe": [1.0], "bj": polynomial(rng, nd)}.get(structure, den)
    u = rng.normal(size=size) if rng.random() < 0.5 else random_steps(rng, size)
    x, e = signal.lfilter([0] * nk + [*num], den, u), rng.normal(size=size)
    e *= x.std() / signal.lfilter(c, d, e).std() / 10 ** (rng.uniform(5, 30) / 20)
    data = fr.Data(x + signal.lfilter(c, d, e), u)
    orders = {
        "arx": (order, nb),
        "armax": (order, nb, nc),
        "oe": (nb, order),
        "bj": (nb, nc, nd, order),
    }
    letter = "a" if structure.startswith("ar") else "f"
    truth = {f"{letter}{k}": value for k, value in enumerate(den[1:], 1)}
    truth |= {f"b{k}": value for k, value in enumerate(num, 1)}
    # Poles and zeros at the origin, which the lags bring, count too.
    cancels = np.abs(np.roots(den)[:, None] - np.append(np.roots(num), 0)).min() < NEAR
    noise = {f"c{k}": value for k, value in enumerate(c[1:], 1)}
    noise |= {f"d{k}": value for k, value in enumerate(d[1:], 1) if structure == "bj"}
    return data, (*orders[structure], nk), truth, noise, cancels


def study(structure, seeds):
    missed, covered, seconds = {}, [], []
    estimator = getattr(fr, f"fit_{structure}")
    for seed in seeds:
        data, orders, truth, noise, cancels = trial(structure, seed)
        began = time.perf_counter()
        fit = estimator(data, *orders)
        seconds.append(time.perf_counter() - began)
        terms = {k: v for k, v in terms_of(fit).items() if k != "noise"}
        terms |= {"method": "pem"} if structure in ("oe", "bj") else {}
        best = estimator(data, *orders, start=truth | noise, **terms)
        if not (excess := (squares(fit) / squares(best) - 1) * len(data)) <= 1:
            missed[seed] = float(f"{excess:.2g}")
        if not cancels:
            covered += [abs(fit.params[n] - v) < 1.96 * fit.stderr[n] for n, v in truth.items()]
    print(
        f"{structure:6} reached {100 - 100 * len(missed) / len(seeds):5.1f}%",
        f"covered {100 * np.mean(covered):5.1f}%  median {1e3 * np.median(seconds):4.0f} ms",
        f"missed: {dict(list(missed.items())[:12])}",
        flush=True,
    )


def main(runs="1000", first="20000", *structures):
    warnings.simplefilter("ignore", fr.FitWarning)
    for structure in structures or ("arx", "armax", "oe", "bj"):
        study(structure, range(int(first), int(first) + int(runs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
