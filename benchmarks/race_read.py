"""Reading a clean CSV of a million rows: `freerun.read` against `pandas.read_csv`.

python -m benchmarks read
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import freerun as fr
from benchmarks.timing import best_times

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
        ours, theirs = best_times(calls, REPEATS)
    print(f"freerun {ours:.3f} s, pandas {theirs:.3f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
