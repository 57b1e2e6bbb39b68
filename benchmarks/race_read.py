"""Reading a clean CSV of a million rows: `freerun.read` against `pandas.read_csv`.

python benchmarks/race_read.py
"""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import freerun as fr

ROWS = 1_000_000
REPEATS = 15


def main():
    u, y = np.random.default_rng(0).normal(size=(2, ROWS))
    frame = pd.DataFrame({"time": np.arange(ROWS) / 1000, "u": u, "y": y})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clean.csv"
        frame.to_csv(path, index=False, float_format="%.7g")
        calls = (lambda: fr.read(path, inputs="u", outputs="y"), lambda: pd.read_csv(path))
        np.testing.assert_allclose(calls[0]().y[:, 0], y, rtol=1e-6)
        times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(REPEATS)]
    ours, theirs = np.min(times, axis=0)
    print(f"freerun {ours:.3f} s, pandas {theirs:.3f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
