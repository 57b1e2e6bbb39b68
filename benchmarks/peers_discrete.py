"""One peer's fits of one record, in a process of their own, so that a slow one can be stopped.

    python -m benchmarks.peers_discrete PEER STRUCTURE FOLDER SECONDS

It reads record.npy, and adds a line to fits.txt for each fit: the time, then the denominator.
Each function here imports a peer, which is not timed, and returns its fit.
"""

import faulthandler
import sys
import time
from pathlib import Path

import numpy as np

ORDERS = {"oe": (2, 2), "armax": (2, 2, 2), "bj": (2, 2, 2, 2)}
REPEATS, WARMING = 4, 200  # fits, and the samples of a first one that loads the peer's code


def with_pysib(structure):
    import pysib

    def fit(y, u):
        model = getattr(pysib, structure)(u, y, *ORDERS[structure], 1)[1]
        return np.convolve(np.ravel(model["A"]), np.ravel(model["F"]))

    return fit


def with_sippy(structure):
    from sippy_unipi import system_identification

    name = structure.upper()
    orders = {f"{name}_orders": [*ORDERS[structure], 0]}
    return lambda y, u: np.ravel(system_identification(y, u, name, **orders).DENOMINATOR)


def with_llsi(structure):
    import llsi

    def fit(y, u):
        nb, nf = ORDERS[structure]
        return llsi.sysid(llsi.SysIdData(Ts=1.0, y=y, u=u), "y", "u", (nf, nb, 1), structure).a

    return fit


def with_jax(structure):
    """A state-space model fitted by its free run, which is an output-error model."""
    from jax_sysid.models import LinearModel
    from jax_sysid.utils import standard_scale

    def fit(y, u):
        model = LinearModel(ORDERS[structure][1], 1, 1)
        model.fit(standard_scale(y[:, None])[0], standard_scale(u[:, None])[0])
        return np.poly(model.ssdata()[0])

    return fit


PEERS = {"SIPPY": with_sippy, "pysib": with_pysib, "llsi": with_llsi, "jax-sysid": with_jax}


def main(peer, structure, folder, seconds):
    fit, (y, u) = PEERS[peer](structure), np.load(Path(folder, "record.npy"))
    fit(y[:WARMING], u[:WARMING])
    faulthandler.dump_traceback_later(float(seconds), exit=True)  # also stops compiled code
    for _ in range(REPEATS):
        began = time.perf_counter()
        den = fit(y, u)
        took = time.perf_counter() - began
        with Path(folder, "fits.txt").open("a") as file:
            print(took, *den[:3], file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
