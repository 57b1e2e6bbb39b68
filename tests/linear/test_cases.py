"""Records whose right answer is known in closed form, under default settings."""

import numpy as np
import pytest

import freerun as fr

pytestmark = pytest.mark.filterwarnings("error::freerun.FitWarning")

T = np.arange(101) * 0.1
ONES = np.ones(101)


def rise(t, tau):
    return np.where(t >= 0, 1 - np.exp(-np.maximum(t, 0) / tau), 0.0)


def step(t, at):
    return (t >= at - 1e-9) * 1.0


def first_order(data, **options):
    """By both front doors, which must agree."""
    process = fr.fit_process(data, 1, **options)
    plain = fr.fit_tf(data, 1, delay=process.params["delay"], **options)
    assert plain.model.gain == pytest.approx(process.params["gain"], rel=1e-5)
    assert -1 / plain.model.poles[0] == pytest.approx(process.params["tau"], rel=1e-5)
    assert process.converged and plain.converged
    return process


def expect(fit, **values):
    assert fit.params == pytest.approx({"delay": 0.0} | values, rel=1e-6, abs=1e-6)


def test_experiments_that_are_not_enough_alone_are_enough_together():
    runs = [fr.Data(3 * np.exp(-T / 2), 0 * T, dt=0.1), fr.Data(2 * ONES, ONES, dt=0.1)]
    fit = fr.fit_tf(runs, 1)
    assert fit.params == pytest.approx({"a1": 0.5, "b0": 1.0})
    assert [state["y"] for state in fit.initial] == pytest.approx([3, 2])


def test_record_that_does_not_start_at_rest():
    fit = first_order(fr.Data(5 * np.exp(-T / 2) + 2 * rise(T - 4, 2), step(T, 4), dt=0.1))
    expect(fit, gain=2, tau=2)
    assert fit.initial[0]["y"] == pytest.approx(5)


def test_operating_point_becomes_an_offset_that_travels_with_the_fit():
    t = np.arange(301) * 0.1
    u, y = 50 + 5 * step(t, 5), 20 + 10 * rise(t - 5, 4)
    fit = first_order(fr.Data(y, u, dt=0.1))
    expect(fit, gain=2, tau=4, offset=-80)
    assert fit.simulate(u)[:, 0] == pytest.approx(y)


def test_integrator_has_a_balance_point():
    u = np.repeat([50.0, 60, 40, 50, 60, 60, 40, 50, 40, 60], 10)
    y = 3 + np.concatenate(([0], np.cumsum(0.01 * (u - 50) * 0.1)[:-1]))
    data = fr.Data(y, u, dt=0.1)
    fit = fr.fit_process(data, integrator=True)
    expect(fit, gain=0.01, drift=-0.5, offset=3)
    assert fit.simulate(u)[:, 0] == pytest.approx(y)
    assert fit.validate(data[35:]).rmse < 1e-8


def test_step_at_the_first_sample_from_a_level():
    expect(first_order(fr.Data(21 + 2 * rise(T, 2), ONES, dt=0.1)), gain=2, tau=2, offset=21)


def test_delay_between_samples_is_recovered():
    t = np.arange(31.0)
    expect(first_order(fr.Data(2 * rise(t - 2.3, 5), np.ones(31), dt=1)), gain=2, tau=5, delay=2.3)


def test_uneven_stamps():
    t = T + 0.04 * np.sin(np.arange(101) ** 2)
    expect(first_order(fr.Data(2 * rise(t, 0.5), ONES, t=t)), gain=2, tau=0.5)


def test_missing_outputs():
    y = 2 * rise(T, 1)
    y[20:40] = np.nan
    fit = first_order(fr.Data(y, ONES, dt=0.1))
    expect(fit, gain=2, tau=1)
    assert fit.simulated[:, 0] == pytest.approx(2 * rise(T, 1), abs=1e-7)


def test_many_inputs():
    t, lags = np.arange(501) * 0.1, range(1, 5)
    u = np.column_stack([step(t, 10 * (j - 1)) for j in lags])
    fit = fr.fit_tf(fr.Data(sum(j * rise(t - 10 * (j - 1), j) for j in lags), u, dt=0.1), 1)
    assert fit.model.gain[0] == pytest.approx(list(lags), rel=1e-6)
    assert [fit.derived[f"tau[y,u{j}]"].value for j in lags] == pytest.approx(list(lags), rel=1e-6)
    assert fit.simulate(u)[400, 0] == pytest.approx(9.667841, abs=1e-6)


@pytest.mark.parametrize(("noise", "tolerance"), [(0.0, 1e-7), (0.02, 0.03)])
def test_unstable_plant_logged_in_closed_loop_comes_back_unstable(noise, tolerance):
    errors = np.random.default_rng(0).normal(0, noise, 801)
    x, u, y, growth = 0.0, [], [], np.exp(0.05)
    for k in range(801):
        y.append(x + errors[k])
        u.append((-1) ** (k // 40) - 3 * y[-1])
        x = growth * x + (growth - 1) * u[-1]
    data = fr.Data(y, u, dt=0.05)
    with pytest.warns(fr.FitWarning, match="unstable, so a free run is meaningless"):
        fit = fr.fit_tf(data, 1)
    assert fit.params == pytest.approx({"a1": -1, "b0": 1}, rel=tolerance)
    assert fit.validate(data[100:], horizon=5).rt2 > 0.99
