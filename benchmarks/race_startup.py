"""`freerun fit` on a small file, as a whole process, against the imports that a script would need.

The first run has an empty Numba cache, as after an install.

    python -m benchmarks startup
"""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks.timing import best_times

IMPORTS = ["-c", "import pandas, scipy.signal, scipy.optimize"]
STRUCTURES = {
    "--poles 2": ["--poles", "2"],
    "--equation": ["--equation", "y[n] = a*y[n-1] + b*y[n-2] + c*u[n-1] + d*u[n-2]"],
    "no structure": [],
}
SAMPLES, REPEATS = 300, 3
# The noise is a twentieth of the output, which leaves an RT2 of 0.9975.
NOISE, LEAST_RT2 = 0.05, 0.997


def write_record(path):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=SAMPLES // 10), 10)
    y = signal.lfilter([0, 0.1, 0.05], [1, -1.5, 0.7], u)
    y += NOISE * y.std() * rng.normal(size=SAMPLES)
    np.savetxt(path, np.c_[np.arange(SAMPLES), u, y], delimiter=",", header="time,u,y", comments="")


def python(arguments, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return subprocess.check_output([sys.executable, *arguments], env=environment)


def fit(path, structure, cache):
    command = ["-m", "freerun", "fit", path, "--outputs", "y", "--inputs", "u", "--json"]
    assert json.loads(python([*command, *structure], cache))["rt2"] > LEAST_RT2


def main():
    print(f"{'':14}{'imports':>9}{'warm':>9}{'':8}{'first run':>9}")
    for name, structure in STRUCTURES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "record.csv")
            write_record(path)
            ours = partial(fit, path, structure, folder)
            first = timeit.timeit(ours, number=1)
            warm, floor = best_times([ours, partial(python, IMPORTS, folder)], REPEATS)
            print(
                f"{name:14}{floor:7.2f} s{warm:7.2f} s{warm / floor:7.2f}x"
                f"{first:7.1f} s{first / floor:7.1f}x"
            )


if __name__ == "__main__":
    main()
