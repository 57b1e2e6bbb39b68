"""What must hold of every estimator, whatever the record."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import freerun as fr
from benchmarks.systems import random_steps, response

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning", "error::RuntimeWarning")

ESTIMATORS = {
    "tf": lambda data: fr.fit_tf(data, 1),
    "process": fr.fit_process,
    "arx": lambda data: fr.fit_arx(data, 1, 1),
    "armax": lambda data: fr.fit_armax(data, 1, 1, 1),
    "oe": lambda data: fr.fit_oe(data, 1, 1),
    "bj": lambda data: fr.fit_bj(data, 1, 0, 1, 1),
    "ss": lambda data: fr.fit_ss(data, 1),
    "identify": lambda data: fr.identify(data, max_poles=2, delay=0).best,
    "difference": lambda data: fr.fit_equation(data, "y[n] = a*y[n-1] + b*u[n-1] + c"),
    "differential": lambda data: fr.fit_equation(data, "y' = b*u + c - a*y"),
    "narx": lambda data: fr.fit_narx(data, 1, 2),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
few = settings(max_examples=3)
seeds, scales = st.integers(0, 1000), st.floats(-5, 5).map(lambda power: 10.0**power)
T = np.arange(400) * 0.1


def signals(seed, noise=0.02):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=40), 10)
    x = response([2], [1.5, 1], u, T)
    return u, x, x + noise * rng.normal(size=400)


def assert_same_run(ours, theirs, share=1e-4):
    assert np.abs(ours - theirs).max() <= share * np.ptp(theirs)


@every_estimator
@few
@given(seeds, scales, scales, scales)
def test_units_and_the_start_of_time_change_a_fit_only_as_they_must(name, seed, a, b, c):
    u, _, y = signals(seed)
    plain = ESTIMATORS[name](fr.Data(y, u, t=T))
    scaled = ESTIMATORS[name](fr.Data(y * a, u * b, t=(T + 1000) * c))
    assert_same_run(scaled.simulated / a, plain.simulated)


@every_estimator
def test_order_of_experiments_does_not_matter(name):
    runs = [fr.Data(y, u, dt=0.1) for u, _, y in map(signals, (1, 2))]
    forward, backward = ESTIMATORS[name](runs), ESTIMATORS[name](runs[::-1])
    assert_same_run(np.roll(backward.simulated, 400), forward.simulated)


@pytest.mark.parametrize("name", ["tf", "arx", "oe", "ss"])
def test_order_of_channels_does_not_matter(name):
    (u, _, y), (v, _, z) = signals(1), signals(2)
    outputs, inputs = np.column_stack((y + z, y - 2 * z)), np.column_stack((u, v))
    fit = (lambda data: fr.fit_ss(data, 2)) if name == "ss" else ESTIMATORS[name]
    forward, backward = (fit(fr.Data(outputs[:, ::k], inputs[:, ::k], dt=0.1)) for k in (1, -1))
    assert_same_run(backward.simulated[:, ::-1], forward.simulated)


@every_estimator
@few
@given(seeds)
def test_noise_free_data_give_back_the_system(name, seed):
    (u, x, _), (other, expected, _) = signals(seed), signals(seed + 1)
    fit = ESTIMATORS[name](fr.Data(x, u, dt=0.1))
    assert_same_run(fit.validate(fr.Data(expected, other, dt=0.1)).simulated[:, 0], expected, 1e-6)


@every_estimator
@few
@given(seeds)
def test_fit_keeps_its_score_its_saved_form_and_the_callers_arrays(name, tmp_path_factory, seed):
    u, _, y = signals(seed)
    kept = np.array([u, y])
    data = fr.Data(y, u, dt=0.1)
    fit, path = ESTIMATORS[name](data), tmp_path_factory.mktemp("saved") / "fit.json"
    assert fit.validate(data).rt2 == pytest.approx(fit.rt2, abs=1e-5)
    fit.save(path)
    assert fr.load(path).params == fit.params
    assert (fr.load(path).simulate(u) == fit.simulate(u)).all()
    assert (kept == [u, y]).all() and y.flags.writeable


@few
@given(seeds)
def test_refinement_never_raises_the_cost(seed):
    u = random_steps(np.random.default_rng(seed), 400)
    data = fr.Data(response([3], [1, 1, 4], u, T) + signals(seed)[2], u, dt=0.1)
    options = {"method": "oe", "start": {"a1": 9, "a2": 1}, "initial": "zero", "offset": False}
    errors = [fr.fit_tf(data, 2, 0, max_iterations=k, **options).rmse for k in range(8)]
    assert (np.diff(errors) <= 1e-12).all()


def test_fits_in_threads_agree_with_fits_alone():
    u, _, y = signals(0)
    data = fr.Data(y, u, dt=0.1)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda fit: fit(data).params, [*ESTIMATORS.values()] * 2))
    assert together == [fit(data).params for fit in ESTIMATORS.values()] * 2


def hard_records():
    """Each with the output that a right answer reproduces, or None where there is none."""
    u, x, y = signals(3)
    spiked, sparse = y.copy(), np.where(np.arange(400) % 57, np.nan, y)
    spiked[[50, 200, 333]] += 30
    switch = u > 0
    gap = np.append(T[:200], T[200:] + 1e6)
    return {
        "constant input": (y, np.ones(400), T, None),
        "constant output": (np.full(400, 3.0), u, T, None),
        "outliers": (spiked, u, T, x),
        "saturated sensor": (y.clip(-1, 1), u, T, x),
        "drift": (y + 0.1 * T, u, T, x + 0.1 * T),
        "huge offset": (1e6 + y, 1e4 + u, T, 1e6 + x),
        "epoch stamps": (y, u, 1.7e9 + T / 100, x),
        "long gap": (response([2], [1.5, 1], u, gap), u, gap, response([2], [1.5, 1], u, gap)),
        "boolean input": (
            response([2], [1.5, 1], switch * 1.0, T),
            switch,
            T,
            response([2], [1.5, 1], switch * 1.0, T),
        ),
        "float32": (y.astype(np.float32), u.astype(np.float32), T, x),
        "masked": (np.ma.masked_greater(spiked, 20), u, T, x),
        "almost all missing": (sparse, u, T, x),
    }


@every_estimator
@pytest.mark.parametrize("kind", hard_records())
def test_hard_record_gets_the_right_answer_a_warning_or_an_error(name, kind):
    y, u, t, truth = hard_records()[kind]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fr.FitWarning)
            fit = ESTIMATORS[name](fr.Data(y, u, t=t))
    except fr.Error as error:
        assert kind in ("constant output", "long gap", "almost all missing"), error
        return
    if not fit.warnings:
        assert truth is not None
        assert np.std(fit.simulated[:, 0] - truth) < 0.05 * np.std(truth)
