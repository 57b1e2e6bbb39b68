"""SRIVC on the Rao-Garnier system: freerun against the same method on `scipy.signal.lfilter`.

freerun's sides are whole calls, with standard errors: the named method, and the default with its
search. SciPy's side is one start, from LS-SVF at a good cut-off, written plainly and tuned.

    python -m benchmarks.race_srivc
"""

import timeit
import warnings
from functools import partial

import numpy as np
from scipy import signal

import freerun as fr
from benchmarks.systems import RAO_GARNIER, noise_for, rao_garnier

POLES, ZEROS, DT, CUTOFF = 4, 1, 0.01, 20.0
REPEATS = {7161: 30, 1_000_000: 3}


def discretised(den, powers, hold):
    numerators = np.eye(len(den))[[len(den) - 1 - power for power in powers]]
    return signal.cont2discrete((numerators, den), DT, hold)[:2]


def filter_each(den, values, powers, hold):
    """s^i / den for each power, by one `lfilter` each."""
    nums, recursion = discretised(den, powers, hold)
    return np.array([signal.lfilter(num, recursion, values) for num in nums])


def filter_once(den, values, powers, hold):
    """The same, tuned: one shared recursion, then a short convolution each."""
    nums, recursion = discretised(den, powers, hold)
    shared = signal.lfilter([1.0], recursion, values)
    return np.array([np.convolve(shared, num)[: len(values)] for num in nums])


def fit_with_scipy(y, u, filtered):
    den, theta = np.poly([-CUTOFF] * POLES), None
    for _ in range(50):
        outputs = filtered(den, y, range(POLES, -1, -1), "foh")
        inputs = filtered(den, u, range(ZEROS, -1, -1), "zoh")
        regressors = instruments = np.vstack((-outputs[1:], inputs))
        if theta is not None:
            run = theta[POLES:] @ inputs
            instruments = np.vstack((-filtered(den, run, range(POLES - 1, -1, -1), "foh"), inputs))
        previous, theta = (
            theta,
            np.linalg.solve(instruments @ regressors.T, instruments @ outputs[0]),
        )
        if previous is not None and np.abs(theta / previous - 1).max() < 1e-4:
            break
        poles = np.roots([1, *theta[:POLES]])
        den = np.poly(-np.abs(poles.real) + 1j * poles.imag).real
    return theta


def fit_with_freerun(y, u, **options):
    params = fr.fit_tf(fr.Data(y, u, dt=DT), POLES, ZEROS, **options).params
    return np.array(list(params.values())[: POLES + ZEROS + 1])


def main():
    warnings.simplefilter("ignore", signal.BadCoefficients)
    truth = [*RAO_GARNIER[1][1:], *RAO_GARNIER[0]]
    fits = {
        "SciPy": partial(fit_with_scipy, filtered=filter_each),
        "SciPy, tuned": partial(fit_with_scipy, filtered=filter_once),
        "freerun, srivc": partial(fit_with_freerun, method="srivc", initial="zero", offset=False),
        "freerun, default": fit_with_freerun,
    }
    for samples, repeats in REPEATS.items():
        u, _, x = rao_garnier(samples)
        y = x + noise_for(x, 10, np.random.default_rng(0))
        sides = [partial(fit, y, u) for fit in fits.values()]
        for side in sides:
            np.testing.assert_allclose(side(), truth, rtol=20 / np.sqrt(samples))
        times = [[timeit.timeit(side, number=1) for side in sides] for _ in range(repeats)]
        best = 1e3 * np.min(times, axis=0)
        print(f"{samples} samples; ratios against SciPy, plain and tuned")
        for name, time in zip(fits, best, strict=True):
            print(f"  {name:18}{time:8.1f} ms {best[0] / time:6.1f}x {best[1] / time:6.1f}x")


if __name__ == "__main__":
    main()
