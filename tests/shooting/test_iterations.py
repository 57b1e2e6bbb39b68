"""`max_iterations` limits a descent and nothing else."""

import numpy as np
import pytest
from scipy.signal import lfilter

import freerun as fr
from benchmarks.reliability_chaos import HENON, lorenz

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")

LAGS = {"y[n] = a*y[n-1] + b*u[n-1]": {"a": 0.1, "b": 9.0}, "y' = b*u - a*y": {"a": 2.0, "b": 9.0}}


def chaos(system, seed):
    rng = np.random.default_rng(seed)
    clean = system.trajectory(rng, system.samples)
    noise = 0.15 * clean.std(axis=0) * rng.standard_normal(clean.shape)
    return fr.Data(clean + noise, dt=system.dt, outputs=system.outputs), np.sum(noise**2)


@pytest.mark.parametrize(("system", "seeds"), [(HENON, 20), (lorenz("x", "y", "z"), 3)])
def test_a_large_limit_gives_the_default_fit(system, seeds):
    for seed in range(seeds):
        data, _ = chaos(system, seed)
        usual, patient = (
            fr.fit_equation(data, system.text, max_iterations=k) for k in (None, 9999)
        )
        assert patient.params == usual.params and patient.stderr == usual.stderr


def test_short_descents_still_choose_the_branches():
    records = [chaos(HENON, seed) for seed in range(20)]
    fits = [(fr.fit_equation(data, HENON.text, max_iterations=20), cost) for data, cost in records]
    assert sum(fit.converged and np.sum(fit.residuals**2) <= cost for fit, cost in fits) >= 18


@pytest.mark.parametrize("method", ["auto", "single", "multiple", "one-step"])
@pytest.mark.parametrize("text", LAGS)
def test_no_iterations_only_evaluate_the_start(text, method):
    u = np.random.default_rng(0).standard_normal(100)
    data = fr.Data(lfilter([0, 1], [1, -0.8], u), u)
    fit = fr.fit_equation(data, text, method=method, start=LAGS[text], max_iterations=0)
    assert fit.params == LAGS[text] and not fit.converged


def test_no_iterations_leave_a_chaotic_start_alone():
    data, _ = chaos(HENON, 0)
    fit = fr.fit_equation(data, HENON.text, segments=300, start=HENON.truth, max_iterations=0)
    assert fit.params == HENON.truth
