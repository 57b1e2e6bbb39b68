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
