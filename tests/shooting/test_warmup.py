import numpy as np
import pytest
from scipy import signal

import freerun as fr

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")

LAGS = "a[n] = 0.95*a[n-1] + u[n-1]; b[n] = 0.97*b[n-1] + u[n-1]; c[n] = 0.99*c[n-1] + u[n-1]"


def record(seed, error):
    """Three close lags from rest, and a drift that the model lacks."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.standard_normal(40), 10)
    y = sum(signal.lfilter([0, 1], [1, -pole], u) for pole in (0.95, 0.97, 0.99))
    return fr.Data(y + signal.lfilter([error], [1, -0.9], rng.standard_normal(400)), u)


@pytest.fixture(scope="module")
def fit():
    return fr.fit_equation(record(0, 0.0), LAGS + "; y = k*(a + b + c)")


@pytest.mark.parametrize("warmup", [2, 3, 5, 10, 20])
@pytest.mark.parametrize("seed", range(1, 5))
def test_states_that_the_warmup_hardly_shows_do_not_run_away(fit, seed, warmup):
    data = record(seed, 2.0)
    assert fit.validate(data, warmup=warmup).rt2 > 0.7


def test_an_exact_model_finds_its_hidden_states(fit):
    later = record(1, 0.0)[150:]
    assert fit.validate(later, warmup=20).rmse < 1e-4 * later.y.std()


def test_a_state_far_beyond_the_fitted_record_is_believed_on_good_evidence():
    t, noise = 0.1 * np.arange(200), 0.01 * np.random.default_rng(0).standard_normal(200)
    fit = fr.fit_equation(fr.Data(np.cos(t) + noise, t=t), "y' = v; v' = -k*y")
    assert fit.validate(fr.Data(20 * np.sin(t) + noise, t=t), warmup=10).rt2 > 0.999


def test_no_warmup_is_the_unfitted_start(fit):
    data = record(1, 0.0)
    assert fit.validate(data, warmup=0).simulated == pytest.approx(data.y, abs=1e-6)


@pytest.mark.filterwarnings("ignore::freerun.FitWarning")
@pytest.mark.parametrize("text", ["y' = b*u - a*y", "y[n] = (1 - a)*y[n-1] + b*u[n-1]"])
def test_state_that_is_forgotten_before_the_first_measurement_stays_within_reason(text):
    rng = np.random.default_rng(0)
    u = rng.exponential(1, 600)
    y = np.convolve(u, np.r_[0, 0.1 * 0.9 ** np.arange(599)])[:600] + 0.05 * rng.normal(size=600)
    y[200:205] += 0.5 * 0.9 ** np.arange(5)
    y[:200] = np.nan
    fit = fr.fit_equation(fr.Data(y, u), text)
    assert fit.params["b"] / fit.params["a"] == pytest.approx(1, rel=0.02)
    for run in (fit.simulated, fit.simulate(u), fit.validate(fr.Data(y, u)).simulated):
        assert np.abs(run).max() < 5


def test_state_that_outlasts_the_missing_samples_is_still_fitted():
    u = np.random.default_rng(1).normal(size=300)
    y = np.convolve(u, np.r_[0, 0.1 * 0.99 ** np.arange(299)])[:300] + 7 * 0.99 ** np.arange(300)
    y[:50] = np.nan
    fit = fr.fit_equation(fr.Data(y, u), "y[n] = a*y[n-1] + b*u[n-1]")
    assert fit.params == pytest.approx({"a": 0.99, "b": 0.1})
    assert fit.initial[0]["y[0]"] == pytest.approx(7)
