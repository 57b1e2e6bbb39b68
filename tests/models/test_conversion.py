import sys

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import freerun as fr

SYSTEMS = [
    ([1], [2, 1]),
    ([1, 2], [1, 1]),
    ([-6400, 1600], [1, 5, 408, 416, 1600]),
    ([1], [1, 4, 6, 4, 1]),
    ([1, 0.5], [1, 1, 0, 0]),
    ([1], [1, -0.2]),
]
U = np.random.default_rng(0).normal(size=(200, 2)) * (np.arange(200) > 0)[:, None]
A, B, C, D = [[-1, 2], [-3, -0.5]], [[1, 0], [0.5, 2]], [[1, 0], [1, 1]], [[0, 0.3], [0, 0]]


def assert_same(found, expected, tolerance=1e-9):
    assert_allclose(np.squeeze(found), np.squeeze(expected), 0, tolerance * np.abs(expected).max())


def exported_runs(model, u, dt):
    t, system = dt * np.arange(len(u)), model.to_scipy()
    yield signal.dlsim(system, u)[1] if model.dt else signal.lsim(system, u, t)[1]
    yield control.forced_response(model.to_control(), t, u.T).outputs.T


def test_export_keeps_its_delay():
    model = fr.TransferFunction([1], [2, 1], delay=2).to_discrete(1)
    for run in exported_runs(model, np.ones(5), 1):
        assert_allclose(run.ravel(), [0, 0, 0, 0.393469, 0.632121], atol=1e-6)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("hold", ["zoh", "foh"])
@pytest.mark.parametrize("dt", [0.1, 1e-5])
@pytest.mark.parametrize("samples", [0, 2, 0.3, 2.6])
def test_conversion_is_exact_and_reversible(system, hold, dt, samples):
    model = fr.TransferFunction(*system, delay=samples * dt)
    sampled, expected = model.to_discrete(dt, hold), model.simulate(U[:, 0], dt=dt, hold=hold)
    for run in (sampled.simulate(U[:, 0]), *exported_runs(sampled, U[:, 0], dt)):
        assert_same(run, expected)
    back = sampled.to_continuous(hold)
    assert_same(back.num, model.num, 1e-8)
    assert_same(back.den, model.den, 1e-8)
    assert (back.delay, sampled.gain) == pytest.approx((model.delay, model.gain))


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("hold", ["zoh", "foh"])
def test_scipys_discrete_model_converts_back_with_its_delay(system, hold):
    num, den, _ = signal.cont2discrete(system, 0.1, hold)
    back = fr.TransferFunction(num[0], [*den, 0, 0], dt=0.1).to_continuous(hold)
    assert_same(back.den, np.divide(system[1], system[1][0]), 1e-8)
    assert_same(np.polyval(back.num, [0, 1]), np.polyval(system[0], [0, 1]) / system[1][0], 1e-7)
    assert back.delay == pytest.approx(0.2)


@pytest.mark.parametrize(
    "model",
    [
        fr.TransferFunction([1], [1, 0.5], dt=1),
        fr.TransferFunction([1, 2, 3], [1, 0, 0], dt=1),
        fr.StateSpace(-0.5, 1, 1, 0, dt=1),
    ],
)
def test_pole_without_counterpart_is_named(model):
    with pytest.raises(fr.FitError, match="no continuous counterpart"):
        model.to_continuous()


def test_continuous_delay_needs_pade():
    model = fr.TransferFunction([1], [2, 1], delay=2)
    with pytest.raises(fr.FitError, match="pade="):
        model.to_scipy()
    expected = control.tf([1], [2, 1]) * control.tf(*control.pade(2, 3))
    assert model.to_control(pade=3)(0.7j) == pytest.approx(expected(0.7j))


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "control", None)
    with pytest.raises(fr.Error, match=r"freerun\[control\]"):
        fr.TransferFunction([1], [1, 1]).to_control()


def test_several_inputs_are_exported():
    model = fr.TransferFunction([[[1], [2, 1]]], [[[1, 1], [1, 1, 3]]], delay=[[0.25, 0]])
    for run in exported_runs(model.to_discrete(0.1, ["foh", "zoh"]), U, 0.1):
        assert_same(run, model.simulate(U, dt=0.1, hold=["foh", "zoh"]))


@pytest.mark.parametrize("hold", ["zoh", "foh", ["zoh", "foh"]])
def test_state_space_converts_both_ways(hold):
    model = fr.StateSpace(A, B, C, D)
    sampled = model.to_discrete(0.1, hold)
    for run in (sampled.simulate(U), *exported_runs(sampled, U, 0.1)):
        assert_same(run, model.simulate(U, dt=0.1, hold=hold))
    back = sampled.to_continuous(hold)
    assert_same([back.a, back.b, back.c, back.d], [A, B, C, D])


def test_state_space_runs_from_any_state_on_any_stamps():
    model, t = fr.StateSpace(A, B, C, D), 0.1 * np.arange(200)
    expected = signal.lsim((A, B, C, D), U, t, X0=[1, 2])[1]
    assert_same(model.simulate(U, t=t, hold="foh", initial=[1, 2]), expected)
    steady = model.simulate(np.ones((3, 2)), t=[0, 0.1, 0.7], initial="steady")
    assert_same(steady, [control.ss(A, B, C, D).dcgain().sum(axis=1)] * 3)


@pytest.mark.parametrize("system", SYSTEMS)
def test_state_space_has_the_transfer_functions_zeros_and_gain(system):
    model = fr.StateSpace(*signal.tf2ss(*system))
    assert_allclose(model.zeros, np.roots(system[0]))
    gain = fr.TransferFunction(*system).gain
    assert (model.gain, model.to_discrete(0.1).gain) == pytest.approx((gain, gain))


def test_mismatched_matrices_are_refused():
    with pytest.raises(fr.FitError, match="shapes"):
        fr.StateSpace(A, [1, 2, 3], C, 0)
