import numpy as np
import pytest
from scipy import signal

import freerun as fr

DT = 0.05


def matrices(order, rng):
    a = rng.normal(size=(order, order)) - (1 + 2 * np.sqrt(order)) * np.eye(order)
    return a, rng.normal(size=(order, 3)), rng.normal(size=(2, order)), rng.normal(size=(2, 3))


@pytest.mark.parametrize("order", [1, 8, 9, 19])
def test_held_and_ramped_inputs_act_together(order):
    rng = np.random.default_rng(order)
    system, u, first = matrices(order, rng), rng.normal(size=(2100, 3)), rng.normal(size=order)
    t = DT * np.arange(len(u))
    expected = signal.lsim(system, u * [1, 0, 1], t, first)[1]
    expected += signal.lsim(system, u * [0, 1, 0], t, interp=False)[1]
    found = fr.StateSpace(*system).simulate(u, dt=DT, hold=["foh", "zoh", "foh"], initial=first)
    np.testing.assert_allclose(found, expected, atol=1e-11)


def test_a_discrete_model_ignores_the_hold():
    rng = np.random.default_rng(0)
    *system, _ = signal.cont2discrete(matrices(10, rng), DT)
    u = rng.normal(size=(50, 3))
    found = fr.StateSpace(*system, dt=DT).simulate(u, hold="foh")
    np.testing.assert_allclose(found, signal.dlsim((*system, DT), u)[1], atol=1e-12)


@pytest.mark.parametrize("hold", ["zoh", "foh"])
@pytest.mark.parametrize("delay", [0.0, 0.02, 0.15, 0.18, 7.0])
@pytest.mark.parametrize("order", [0, 2, 7])
def test_a_delay_is_a_shift_on_a_finer_grid(order, delay, hold):
    rng = np.random.default_rng(order)
    num, den = rng.normal(size=order + 1), np.atleast_1d(np.poly(-rng.uniform(1, 9, order)))
    u, fine = rng.normal(size=60), np.arange(296)
    between = np.interp(fine, fine[::5], u) if hold == "foh" else u[fine // 5]
    prompt = signal.lsim((num, den), between, fine * DT / 5, interp=hold == "foh")[1]
    expected = np.append(np.zeros(round(5 * delay / DT)), prompt)[:296:5]
    found = fr.TransferFunction(num, den, delay=delay).simulate(u, dt=DT, hold=hold)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("form", [lambda model: model, fr.TransferFunction.to_state_space])
def test_a_run_does_not_depend_on_earlier_ones(form):
    model, t = form(fr.TransferFunction([1], [1, 1])), np.arange(9.0)
    for dt in (0.1, 0.2, 0.1):
        ramp = model.simulate(t * dt, dt=dt, hold="foh")[:, 0]
        np.testing.assert_allclose(ramp, t * dt + np.expm1(-t * dt), atol=1e-14)
        step = model.simulate(np.ones(9), dt=dt)[:, 0]
        np.testing.assert_allclose(step, -np.expm1(-t * dt), atol=1e-14)


@pytest.mark.parametrize(("bad", "message"), [(np.nan, "missing at"), (-np.inf, "infinite at")])
def test_a_bad_input_is_refused_even_where_it_comes_too_late_to_act(bad, message):
    with pytest.raises(fr.DataError, match=f"{message} sample 40"):
        fr.TransferFunction([1], [1, 1], delay=3).simulate(np.append(np.ones(40), bad), dt=1.0)


def test_the_input_is_left_as_it_was():
    u = np.ones((5, 1))
    fr.TransferFunction([1], [1, 1]).simulate(u, dt=1.0, initial="steady")
    assert u.flags.writeable
    assert (u == 1).all()
