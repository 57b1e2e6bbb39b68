"""What must hold of every estimator, whatever the record."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import freerun as fr
from benchmarks.systems import random_steps, response
from tests.every_estimator import ESTIMATORS, T, every_estimator, signals

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning", "error::RuntimeWarning")

few = settings(max_examples=3)
seeds, scales = st.integers(0, 1000), st.floats(-5, 5).map(lambda power: 10.0**power)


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
    assert significance(scaled) == pytest.approx(significance(plain), rel=0.02, abs=0.02)


def significance(fit):
    """Each parameter in its own standard errors, which no unit may change."""
    return sorted(abs(fit.params[name]) / error for name, error in fit.stderr.items() if error)


@every_estimator
@few
@given(seeds)
def test_order_of_experiments_does_not_matter(name, seed):
    runs = [fr.Data(y, u, dt=0.1) for u, _, y in map(signals, (seed, seed + 1))]
    forward, backward = ESTIMATORS[name](runs), ESTIMATORS[name](runs[::-1])
    assert_same_run(np.roll(backward.simulated, 400), forward.simulated)


TWO_OUTPUTS = ESTIMATORS | {
    "ss": lambda data: fr.fit_ss(data, 2),
    "difference": lambda data: fr.fit_equation(
        data, "p[n] = a*p[n-1] + b*u[n-1] + c*v[n-1]; q[n] = a*q[n-1] + d*u[n-1] + e*v[n-1]"
    ),
    "differential": lambda data: fr.fit_equation(
        data, "p' = b*u + c*v - a*p; q' = d*u + e*v - a*q"
    ),
}


@every_estimator
@few
@given(seeds)
def test_order_of_channels_does_not_matter(name, seed):
    (u, _, y), (v, _, z) = signals(seed), signals(seed + 1)
    outputs, inputs = np.column_stack((y + z, y - 2 * z)), np.column_stack((u, v))
    forward, backward = (
        TWO_OUTPUTS[name](
            fr.Data(
                outputs[:, ::k],
                inputs[:, ::k],
                dt=0.1,
                outputs=["p", "q"][::k],
                inputs=["u", "v"][::k],
            )
        )
        for k in (1, -1)
    )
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
def test_validation_on_the_fitted_record_gives_the_fits_own_score(name, seed):
    u, _, y = signals(seed, noise=0.2)
    data = fr.Data(y, u, dt=0.1)
    fit = ESTIMATORS[name](data)
    assert fit.validate(data).rt2 == pytest.approx(fit.rt2, abs=1e-5)


@every_estimator
@few
@given(seeds)
def test_saving_and_loading_change_nothing(name, tmp_path_factory, seed):
    u, _, y = signals(seed)
    fit, path = ESTIMATORS[name](fr.Data(y, u, dt=0.1)), tmp_path_factory.mktemp("saved") / "a.json"
    fit.save(path)
    loaded = fr.load(path)
    assert (loaded.params, loaded.stderr, loaded.warnings) == (fit.params, fit.stderr, fit.warnings)
    assert (loaded.simulate(u) == fit.simulate(u)).all()


@every_estimator
@few
@given(seeds)
def test_the_callers_arrays_are_never_touched(name, seed):
    u, _, y = signals(seed)
    y[seed % 400] = np.nan
    arrays = y, u, T.copy()
    kept, data = np.array(arrays), fr.Data(y, u, t=arrays[2])
    fit = ESTIMATORS[name](data)
    fit.validate(data)
    fit.simulate(u, t=arrays[2])
    assert np.array_equal(kept, arrays, equal_nan=True)
    assert all(array.flags.writeable for array in arrays)


AT_REST = {"initial": "zero", "offset": False}
REFINEMENTS = {
    "tf": lambda data, most: fr.fit_tf(
        data, 2, 0, method="oe", start={"a1": 9, "a2": 1}, max_iterations=most, **AT_REST
    ),
    "process": lambda data, most: fr.fit_process(
        data, 2, delay=0, plain=True, max_iterations=most, **AT_REST
    ),
    "oe": lambda data, most: fr.fit_oe(data, 2, 2, plain=True, max_iterations=most, **AT_REST),
    "ss": lambda data, most: fr.fit_ss(data, 2, plain=True, max_iterations=most, **AT_REST),
    "difference": lambda data, most: fr.fit_equation(
        data,
        "y[n] = a*y[n-1] + b*y[n-2] + c*u[n-1]",
        method="single",
        start={"a": 0.5, "b": 0.1, "c": 1},
        max_iterations=most,
    ),
    "differential": lambda data, most: fr.fit_equation(
        data,
        "y' = v; v' = c*u - a*v - b*y",
        method="single",
        start={"a": 9, "b": 1, "c": 1},
        max_iterations=most,
    ),
}


@pytest.mark.parametrize("name", REFINEMENTS)
@few
@given(seeds)
def test_refinement_never_raises_the_cost(name, seed):
    u = random_steps(np.random.default_rng(seed), 400)
    data = fr.Data(response([3], [1, 1, 4], u, T) + signals(seed)[2], u, dt=0.1)
    errors = [REFINEMENTS[name](data, most).rmse for most in range(8)]
    assert (np.diff(errors) <= 1e-12).all()
