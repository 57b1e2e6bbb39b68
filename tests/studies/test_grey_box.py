import numpy as np
import pytest
from scipy.integrate import solve_ivp

import freerun as fr
from studies import grey_box as study


def test_finer_input_recovers_a_duffing_oscillator_sampled_five_times_a_period():
    truth = {"m": 1.0, "c": 0.3, "k": 1.0, "k2": 0.1, "k3": 0.5, "offset": 0.05}
    omega = np.linspace(0.2, 1.8, 9)

    def force(t):
        return 0.1 * np.sin(np.multiply.outer(t, omega) + 7 * omega**2).sum(axis=-1)

    def rates(t, state):
        y, v = state
        return v, force(t) - 0.3 * v - y - 0.1 * y**2 - 0.5 * y**3 - 0.05

    t = 1.2 * np.arange(300)
    y = solve_ivp(rates, (0, t[-1]), [0, 0], t_eval=t, rtol=1e-8, atol=1e-10).y[0]
    data = fr.Data(y, force(t), dt=1.2)
    inner = study.band_limited(data)[10 * study.FINER : -10 * study.FINER]
    fit = study.refit(inner, study.DUFFING, {name: 1.1 * v for name, v in truth.items()})
    assert fit.params == pytest.approx(truth, rel=0.01)


def test_silverbox_input_is_ramped_unasked(records):
    data = fr.read(records / "silverbox/estimation.csv", inputs="u", outputs="y")
    start = {"m": 5e-6, "c": 2e-4, "k": 1.0, "k2": 0.0, "k3": 4.0, "offset": 0.0}
    fit = study.refit(data[:2000], study.DUFFING, start)
    assert "hold: foh" in fit.summary()
    assert fit.validate(data[2000:4000], warmup=study.WARMUP).rmse < 1e-3


def test_tanks_with_overflow_follow_the_estimation_record(records):
    data = fr.read(records / "cascaded_tanks/estimation.csv", inputs="u", outputs="y", hold="zoh")
    flows = {"kp": 0.066, "u0": 0.7, "k1": 0.057, "k2": 0.47, "k3": 0.028, "spill": 0.4}
    start = flows | {"top": 9.0, "bias": 0.0, "bow": 0.05}
    fit = study.refit(data, study.TANKS + study.BOWED, start)
    assert fit.rmse < 0.15 and fit.initial[0]["upper"] < 10


def test_emps_friction_is_near_the_published_values(records):
    data = fr.read(
        records / "emps/estimation.csv", inputs="voltage", outputs="position", hold="zoh"
    )
    start = {"M": 80.0, "Fv": 170.0, "Fc": 17.0, "Fa": 0.0, "offset": -3.0}
    fit = study.refit(data, study.ASYMMETRIC, start, study.opening(data))
    found = [fit.params[name] for name in ("M", "Fv", "Fc")]
    assert found == pytest.approx([95.11, 203.5, 20.39], rel=0.1)
