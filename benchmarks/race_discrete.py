"""Output error, ARMAX and Box-Jenkins: freerun's whole default call against pysib and SIPPY.

Run it where both are installed beside freerun:

    python -m benchmarks.race_discrete [samples ...]
"""

import contextlib
import io
import sys
import timeit

import numpy as np
import pysib
from scipy import signal
from sippy_unipi import system_identification

import freerun as fr

B, F, C, D = [0, 1, 0.5], [1, -1.5, 0.7], [1, 0.5, 0.2], [1, -0.8, 0.15]
NOISE = {"oe": ([1], [1]), "armax": (C, F), "bj": (C, D)}
ORDERS = {"oe": (2, 2), "armax": (2, 2, 2), "bj": (2, 2, 2, 2)}


def with_freerun(structure, y, u):
    return getattr(fr, f"fit_{structure}")(fr.Data(y, u), *ORDERS[structure]).model.den


def with_pysib(structure, y, u):
    model = getattr(pysib, structure)(u, y, *ORDERS[structure], 1)[1]
    return np.convolve(np.ravel(model["A"]), np.ravel(model["F"]))


def with_sippy(structure, y, u):
    name = structure.upper()
    with contextlib.redirect_stdout(io.StringIO()):
        model = system_identification(y, u, name, **{f"{name}_orders": [*ORDERS[structure], 0]})
    return np.ravel(model.DENOMINATOR)


def seconds(fit, repeats, *given):
    """The best time, once the answer is seen to be right."""
    found = []
    best = min(timeit.repeat(lambda: found.append(fit(*given)), number=1, repeat=repeats))
    np.testing.assert_allclose(found[0][:3], F, atol=0.02)
    return best


def main(*sizes):
    lines = []
    for samples in map(int, sizes or (10_000, 100_000)):
        for structure, colour in NOISE.items():
            u, e = np.random.default_rng(0).normal(size=(2, samples))
            y = signal.lfilter(B, F, u) + 0.5 * signal.lfilter(*colour, e)
            # SIPPY's optimiser takes minutes on the longer records.
            peers = [with_pysib] + [with_sippy] * (structure == "armax" or samples <= 10_000)
            ours = seconds(with_freerun, 7, structure, y, u)
            theirs, name = min((seconds(f, 1, structure, y, u), f.__name__[5:]) for f in peers)
            lines.append(
                f"{structure:6}{samples:8} {1e3 * ours:7.1f} ms  "
                f"{name:6}{1e3 * theirs:8.0f} ms {theirs / ours:6.0f}x"
            )
    print("", *lines, sep="\n")  # at the end, since pysib prints as it goes


if __name__ == "__main__":
    main(*sys.argv[1:])
