"""`fit_many` on this machine's cores against a plain loop on one, with the same answers."""

import argparse
import time
import warnings

import numpy as np
from loky import cpu_count
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import freerun as fr

SAMPLES = 2000


def record(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=SAMPLES // 10), 10)
    y = lfilter([0, 1, 0.5], np.poly(rng.uniform(0.5, 0.95, 2)), u)
    return fr.Data(y + rng.normal(0, 0.1 * y.std(), SAMPLES), u, dt=1.0)


def fit(data):
    return fr.fit_tf(data, 2)


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=4)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fr.FitWarning)
    records = [record(seed) for seed in range(arguments.records)]
    fit(records[0])
    loops, pools = [], []
    for _ in range(arguments.repeats):
        with threadpool_limits(1):
            fits, one = timed(lambda: [fit(data) for data in records])
        many, every = timed(lambda: fr.fit_many(records, fit))
        assert [each.params for each in many.fits] == [each.params for each in fits]
        loops, pools = [*loops, one], [*pools, every]
    for workers, every in {"starting": pools[0], "running": min(pools)}.items():
        print(
            f"loop {min(loops):.2f} s, {cpu_count()} workers {workers} {every:.2f} s, "
            f"{min(loops) / every:.2f}x"
        )


if __name__ == "__main__":
    main()
