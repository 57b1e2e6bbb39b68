"""A long record is searched through short views, which must not hide what only the whole shows."""

import numpy as np
import pytest
from scipy import signal

import freerun as fr
from benchmarks.systems import response

SIZE = 200_000


@pytest.mark.filterwarnings("ignore:a model with quite other values")
def test_slow_mode_too_weak_to_colour_the_errors_is_found():
    rng = np.random.default_rng(3)
    u, t = rng.normal(size=SIZE), np.arange(SIZE, dtype=float)
    u += np.repeat(rng.normal(size=20), SIZE // 20)
    y = response([0.5], [1, 0.5], u, t) + response([1e-5], [1, 2e-4], u, t) + rng.normal(size=SIZE)
    slow = fr.fit_tf(fr.Data(y, u), 2).derived["tau2"]
    assert slow.value == pytest.approx(5000, abs=3 * slow.stderr)
    assert slow.stderr < 1500


@pytest.mark.parametrize("estimator", ["fit_armax", "fit_bj"])
def test_offset_too_small_for_the_beginning_is_found_under_a_noise_model(estimator):
    u, e = np.random.default_rng(1).normal(size=(2, SIZE))
    y = signal.lfilter([0, 1], [1, -0.5], u) + signal.lfilter([1, 0.4], [1, -0.5], e) + 0.04
    orders = (1, 1, 1) if estimator == "fit_armax" else (1, 1, 1, 1)
    fit = getattr(fr, estimator)(fr.Data(y, u), *orders)
    for name, truth in {"offset": 0.04, "c1": 0.4, "b1": 1.0}.items():
        assert fit.params[name] == pytest.approx(truth, abs=3 * fit.stderr[name])


@pytest.mark.filterwarnings("ignore:the one-step errors")
def test_arx_equals_least_squares_on_the_whole_record():
    u, e = np.random.default_rng(2).normal(size=(2, SIZE))
    y = signal.lfilter([0, 1], [1, -0.9], u) + e
    expected = np.linalg.lstsq(np.column_stack([-y[:-1], u[:-1]]), y[1:], rcond=None)[0]
    fit = fr.fit_arx(fr.Data(y, u), 1, 1, offset=False)
    assert list(fit.params.values()) == pytest.approx(expected, rel=1e-9)


def test_unstable_plant_in_closed_loop_comes_back_unstable():
    reference, noise = np.random.default_rng(4).normal(size=(2, 30_000))
    x = signal.lfilter([0, 0.2], [1, -0.7], reference)  # x+ = 1.1 x + 0.2 (reference - 2 x)
    with pytest.warns(fr.FitWarning, match="unstable"):
        fit = fr.fit_oe(fr.Data(x + 0.01 * noise, reference - 2 * x), 1, 1)
    assert fit.model.poles == pytest.approx([1.1], abs=0.003)
