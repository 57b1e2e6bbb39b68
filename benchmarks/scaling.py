"""How time and memory grow with the record, and how near one iteration is to a filter pass.

python -m benchmarks.scaling [job ...]
"""

import sys
import time
import timeit
import tracemalloc
import warnings

import numpy as np
from scipy import signal

import freerun as fr
from benchmarks.systems import RAO_GARNIER, rao_garnier

SIZES, HUGE = (100_000, 1_000_000), 10_000_000
# The colour of the noise, the call, and whether its memory is measured.
JOBS = {
    "fit_tf": (0.0, lambda data: fr.fit_tf(data, 2), True),
    "fit_tf, coloured noise": (0.8, lambda data: fr.fit_tf(data, 2), True),
    "fit_process": (0.0, lambda data: fr.fit_process(data, 2, zero=True), True),
    "fit_arx": (0.0, lambda data: fr.fit_arx(data, 2, 2), True),
    "fit_armax": (0.0, lambda data: fr.fit_armax(data, 2, 2, 2), True),
    "fit_oe": (0.0, lambda data: fr.fit_oe(data, 2, 2), True),
    "fit_bj": (0.8, lambda data: fr.fit_bj(data, 2, 0, 1, 2), True),
    "fit_ss": (0.0, fr.fit_ss, True),
    "fit_equation": (
        0.0,
        lambda data: fr.fit_equation(data, "y[n] = a*y[n-1] + b*y[n-2] + c*u[n-1] + d*u[n-2]"),
        True,
    ),
    "fit_narx": (0.0, lambda data: fr.fit_narx(data, 2, 2), False),
    "identify": (0.0, fr.identify, False),
}


def record(samples, colour):
    u, e = np.random.default_rng(0).normal(size=(2, samples))
    y = signal.lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + signal.lfilter([0.5], [1, -colour], e)
    return fr.Data(y, u)


def seconds(call, repeats=2):
    """Processor time, which other work on the machine disturbs least."""
    return min(timeit.repeat(call, number=1, repeat=repeats, timer=time.process_time))


def peak_over_record(call, data):
    tracemalloc.start()
    call(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (data.y.nbytes + data.u.nbytes)


def iteration_in_passes():
    """One more Gauss-Newton trial at order 4, from a poor start, against one `lfilter` pass."""
    u, _, x = rao_garnier(SIZES[-1])
    data = fr.Data(x + np.random.default_rng(0).normal(size=len(x)), u, dt=0.01)
    options = {"method": "oe", "initial": "zero", "offset": False, "covariance": "white"}
    start = {"a1": 9, "a2": 600, "a3": 2000, "a4": 900}

    def fit(trials):
        return lambda: fr.fit_tf(data, 4, 1, start=start, max_iterations=trials, **options)

    trial = (seconds(fit(5), 4) - seconds(fit(1), 4)) / 4
    num, den, _ = signal.cont2discrete(RAO_GARNIER, 0.01)
    return trial / seconds(lambda: signal.lfilter(num[0], den, u), 5)


def main(*names):
    warnings.simplefilter("ignore")
    print(f"{'':24}{'100,000':>10}{'a million':>11}{'growth':>8}{'memory at ten million':>23}")
    for name in names or JOBS:
        colour, call, measured = JOBS[name]
        call(record(SIZES[0] // 10, colour))
        short, long = (seconds(lambda d=record(n, colour), f=call: f(d)) for n in SIZES)  # noqa: B008
        memory = f"{peak_over_record(call, record(HUGE, colour)):.1f}x" if measured else ""
        print(
            f"{name:24}{1e3 * short:7.0f} ms{1e3 * long:8.0f} ms{long / short:7.1f}x{memory:>23}",
            flush=True,
        )
    print(f"One iteration at order 4 costs {iteration_in_passes():.1f} lfilter passes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
