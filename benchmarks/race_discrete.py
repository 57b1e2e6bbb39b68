"""Output error, ARMAX and Box-Jenkins: freerun's whole default call against the fastest peer.

pysib and SIPPY have all three, and llsi and jax-sysid have output error. A peer is stopped once it
is clearly slower than another, or after `CAP` seconds; if all are, the ratio is a lower bound.

    python -m benchmarks.race_discrete [samples ...]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

import freerun as fr
from benchmarks.environments import ROOT, with_jax
from benchmarks.peers_discrete import ORDERS
from benchmarks.timing import best_times

B, F, C, D = [0, 1, 0.5], [1, -1.5, 0.7], [1, 0.5, 0.2], [1, -0.8, 0.15]
NOISE = {"oe": ([1], [1]), "armax": (C, F), "bj": (C, D)}
# Those that are usually faster go first, which shortens the wait for the others.
ENTRANTS = {
    "oe": ("jax-sysid", "llsi", "pysib", "SIPPY"),
    "armax": ("SIPPY", "pysib"),
    "bj": ("pysib", "SIPPY"),
}
CAP = 6.0
# Beside twice the leader's time, a peer gets this many seconds, since its first fit may be slower.
GRACE = 1.5


def with_freerun(structure, y, u):
    return getattr(fr, f"fit_{structure}")(fr.Data(y, u), *ORDERS[structure]).model.den


def is_right(den):
    return np.allclose(den, F, rtol=0, atol=0.02)


def run_peer(peer, structure, record, cap):
    """Its best time and whether its answer is right, or None if it was stopped."""
    python = with_jax() if peer == "jax-sysid" else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "record.npy"), record)
        command = [python, "-m", "benchmarks.peers_discrete", peer, structure, folder, str(cap)]
        ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if ended.returncode and "Timeout (" not in ended.stderr:
            sys.exit(f"{peer} failed:\n{ended.stderr}")
        if not Path(folder, "fits.txt").exists():
            return None
        fits = np.loadtxt(Path(folder, "fits.txt"), ndmin=2)
    return fits[:, 0].min(), is_right(fits[0, 1:])


def race(structure, samples):
    u, e = np.random.default_rng(0).normal(size=(2, samples))
    y = signal.lfilter(B, F, u) + 0.5 * signal.lfilter(*NOISE[structure], e)
    fit = partial(with_freerun, structure, y, u)
    assert is_right(fit())
    (ours,), fastest, cells = best_times([fit], 15), CAP, []
    for peer in ENTRANTS[structure]:
        cap = min(CAP, 2 * fastest + GRACE)
        if found := run_peer(peer, structure, (y, u), cap):
            seconds, right = found
            fastest = min(fastest, seconds) if right else fastest
            cells.append(f"{peer} {seconds:.2f} s{'' if right else ' (wrong)'}")
        else:
            cells.append(f"{peer} > {cap:.1f} s")
    ratio = f"{'> ' * bool(fastest == CAP)}{fastest / ours:.0f}x"
    print(f"{structure:6}{samples:8}{1e3 * ours:7.1f} ms{ratio:>9}  ", ", ".join(cells), flush=True)


def main(*sizes):
    for samples in map(int, sizes or (10_000, 100_000)):
        for structure in ENTRANTS:
            race(structure, samples)


if __name__ == "__main__":
    main(*sys.argv[1:])
