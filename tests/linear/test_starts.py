"""How a record begins: a warm-up without measurements, an input that never moves, a day's rain."""

import numpy as np
import pytest
from scipy import signal

import freerun as fr
from benchmarks.systems import response

T = np.arange(900.0)


def catchment(warmup, seed=0):
    """Two pathways, and a first measurement that only a free response could explain."""
    rng = np.random.default_rng(seed)
    rain = rng.exponential(5, len(T)) * (rng.random(len(T)) < 0.4)
    flow = response([0.3, 0.01], np.poly([-0.25, -0.02]), rain, T) + 0.1 * rng.normal(size=len(T))
    flow[warmup : warmup + 6] += 3 * np.exp(-0.25 * np.arange(6))
    flow[:warmup] = np.nan
    return fr.Data(flow, rain, dt=1.0)


@pytest.mark.filterwarnings("ignore::freerun.FitWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        lambda data: fr.fit_tf(data, 2),
        lambda data: fr.fit_tf(data, 2, initial="estimate"),
        lambda data: fr.fit_bj(data, 2, 0, 1, 2),
        lambda data: fr.fit_ss(data, 2),
        lambda data: fr.identify(data, max_poles=3).best,
    ],
)
def test_run_stays_near_the_record_through_a_warmup(estimator):
    fit = estimator(catchment(200))
    assert np.abs(fit.simulated).max() < 100
    assert np.abs(fit.validate(catchment(200, seed=1)).simulated).max() < 100
    # The rise at the first measurements is left over, and pulls the gain a little.
    assert fit.model.gain == pytest.approx(2, rel=0.07)


def test_decay_that_was_measured_late_is_traced_back():
    y = 100 * np.exp(-T[:100] / 10) + 1e-3 * np.random.default_rng(0).normal(size=100)
    y[:40] = np.nan
    fit = fr.fit_ss(fr.Data(y), 1, offset=False)
    assert fit.simulated[0, 0] == pytest.approx(100, rel=0.01)


def test_constant_input_is_said_to_be_taken_for_a_step():
    data = fr.Data(21 + 2 * (1 - np.exp(-T[:50] / 8)), np.full(50, 40.0))
    with pytest.warns(fr.FitWarning, match="constant at 40, and is taken to step from 0"):
        fr.fit_process(data)
    assert not fr.fit_process(data, initial="zero").warnings


def test_arx_says_when_noise_on_the_output_biases_it():
    u, e = np.random.default_rng(0).normal(size=(2, 2000))
    y = signal.lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + e
    with pytest.warns(fr.FitWarning, match="biased.*fit_oe"):
        fr.fit_arx(fr.Data(y, u), 2, 2)


@pytest.mark.parametrize("seed", [5, 12, 23])
def test_delay_of_whole_samples_converges_in_its_corner_of_the_cost(seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=300)
    y = response([1], [1, 0.3], u, T[:300], 3.0) + 0.3 * rng.normal(size=300)
    fit = fr.fit_tf(fr.Data(y, u, dt=1.0), 1, delay="auto", initial="zero", offset=False)
    assert fit.converged and fit.params["delay"] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_arx_says_so_too_on_a_short_record_of_a_slow_plant(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=14), 15)
    x = signal.lfilter([0, 0.003, 0.003], np.poly([0.975, 0.8]), u)
    with pytest.warns(fr.FitWarning, match="biased.*fit_oe"):
        fr.fit_arx(fr.Data(x + 0.05 * x.std() * rng.normal(size=210), u), 2, 2)
