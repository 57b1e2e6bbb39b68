import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import freerun as fr
from benchmarks.systems import random_roots, random_steps, response


def random_system(rng):
    order = rng.integers(1, 8)
    zeros = random_roots(rng, rng.integers(0, order + 1), either_side=True)
    return np.atleast_1d(np.poly(zeros).real), np.poly(random_roots(rng, order)).real


def assert_close(ours, theirs, share=1e-9):
    assert np.abs(ours[:, 0] - np.ravel(theirs)).max() <= share * np.abs(theirs).max()


@given(st.integers(0, 10_000), st.sampled_from(["zoh", "foh"]))
def test_simulation_agrees_with_scipy(seed, hold):
    rng = np.random.default_rng(seed)
    system, u = random_system(rng), rng.normal(size=200)
    expected = signal.lsim(system, u, np.arange(200) * 0.7, interp=hold == "foh")[1]
    assert_close(fr.TransferFunction(*system).simulate(u, dt=0.7, hold=hold), expected)


@given(st.integers(0, 10_000), st.booleans(), st.floats(0, 30))
def test_delay_and_uneven_stamps_are_exact(seed, uneven, delay):
    rng = np.random.default_rng(seed)
    system, u = random_system(rng), random_steps(rng, 4500)
    t = np.cumsum(10 ** rng.uniform(-2, 1, 4500)) if uneven else np.arange(4500) * 0.5
    ours = fr.TransferFunction(*system, delay=delay).simulate(u, t=t)
    assert_close(ours, response(*system, u, t, delay), 1e-6)


@pytest.mark.parametrize("uneven", [False, True])
def test_delayed_ramp_is_the_response_on_a_finer_grid(uneven):
    rng, model = np.random.default_rng(0), ([1.0, 0.3, 2], [1, 0.5, 1])
    ticks = np.cumsum(rng.integers(1, 9, 60)) if uneven else np.arange(60) * 5
    ticks, u = ticks - ticks[0], rng.normal(size=60)
    fine = np.arange(ticks[-1] + 1)
    late = np.append(np.zeros(7), signal.lsim(model, np.interp(fine, ticks, u), fine * 0.1)[1])
    ours = fr.TransferFunction(*model, delay=0.7).simulate(u, t=ticks * 0.1, hold="foh")
    assert_close(ours, late[ticks])


def test_hold_decides_what_happens_between_samples():
    model, u = fr.TransferFunction(1, [1, 1]), [0, 0.5, 1]
    assert model.simulate(u, dt=0.5)[2, 0] == pytest.approx(0.196735, abs=1e-6)
    assert model.simulate(u, dt=0.5, hold="foh")[2, 0] == pytest.approx(0.367879, abs=1e-6)


def test_fast_sampling_loses_no_accuracy():
    t = np.arange(400_000) * 1e-5
    ours = fr.TransferFunction(1, np.poly([-1] * 4)).simulate(np.ones(len(t)), dt=1e-5)
    assert_close(ours, 1 - np.exp(-t) * (1 + t + t**2 / 2 + t**3 / 6))


def test_initial_values_are_the_output_and_its_derivatives():
    t, model = np.arange(50) * 0.1, fr.TransferFunction([8], [1, 0, 4])
    assert_close(
        model.simulate(np.ones(50), t=t, initial=[3, 2]), 2 + np.cos(2 * t) + np.sin(2 * t)
    )
    assert_close(model.simulate(np.ones(50), t=t, initial="steady"), np.full(50, 2.0))


def test_discrete_model_agrees_with_lfilter():
    u = np.random.default_rng(0).normal(size=100)
    model = fr.TransferFunction([2, 1], [2, -1.8, 0.5], delay=0.2, dt=0.1)
    assert_close(model.simulate(u), signal.lfilter([0, 0, 0, 2, 1], [2, -1.8, 0.5], u))
    with pytest.raises(fr.DataError, match="sample time 0.1"):
        model.simulate(u, dt=0.2)


def test_paths_are_nested_by_output_and_input():
    model = fr.TransferFunction([[[1], [2]], [[3], [4, 8]]], [1, 2], inputs=["p", "q"])
    model = pickle.loads(pickle.dumps(model))
    assert model.gain.tolist() == [[0.5, 1], [1.5, 4]]
    assert model["y2", "q"].zeros.tolist() == [-2] and model.poles.tolist() == [-2]
    assert model.simulate([[1, 2]] * 3, initial="steady")[0].tolist() == [2.5, 9.5]


@pytest.mark.parametrize(
    ("num", "den", "options", "cause"),
    [
        ([1, 0, 0], [1, 1], {}, "higher degree"),
        ([1], [0], {}, "den is zero"),
        ([np.nan], [1, 1], {}, "finite"),
        ([1], [1, 1], {"delay": -1}, "zero or more"),
        ([1], [1, 1], {"delay": 0.15, "dt": 0.1}, "whole number of samples"),
    ],
)
def test_bad_model_is_refused_with_its_cause(num, den, options, cause):
    with pytest.raises(fr.FitError, match=cause):
        fr.TransferFunction(num, den, **options)


def test_pole_beyond_any_stamps_is_refused():
    with pytest.raises(fr.FitError, match="too fast"):
        fr.TransferFunction([1e60], [1, 1, 1e60]).simulate([1, 1, 1], t=[0, 1, 3])
