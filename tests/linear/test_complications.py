"""What real records bring, one kind at a time and together."""

import warnings

import numpy as np
import pytest
from scipy import optimize, signal

import freerun as fr
from benchmarks.coverage_linear import STUDIES, errors_and_bars
from benchmarks.reliability_linear import MARGIN, excess
from benchmarks.systems import COMPLICATIONS, noise_for, random_steps, random_trial, response

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")


def record(num, den, *, dt=0.1, size=1500, decibels=25, delay=0.0, seed=0, coloured=False):
    rng = np.random.default_rng(seed)
    u, t = random_steps(rng, size), np.arange(size) * dt
    x = response(num, den, u, t, delay)
    return fr.Data(x + noise_for(x, decibels, rng, coloured), u, dt=dt)


def assert_within_errors(fit, truth, errors=3.5):
    for name, value in truth.items():
        assert abs(fit.params[name] - value) < errors * fit.stderr[name] < abs(value), name


@pytest.mark.parametrize("complications", [(), *((each,) for each in COMPLICATIONS), COMPLICATIONS])
def test_random_systems_reach_the_true_cost(complications):
    for seed in range(1 if len(complications) > 1 else 3):
        trial = random_trial(seed, complications, most_poles=4)
        assert excess(trial, fr.fit_tf(trial.records, **trial.structure, plain=True)) <= MARGIN


@pytest.mark.parametrize("delay", [0.03, 8.0, 47.77])
def test_dead_time_is_not_trapped_by_an_oscillating_response(delay):
    fit = fr.fit_tf(record([-4, 0.5], [1, 1, 4], delay=delay), 2, delay="auto")
    assert_within_errors(fit, {"a1": 1, "a2": 4, "b0": -4, "delay": delay})


def test_stiff_system():
    fit = fr.fit_tf(record([200, 2], [2000, 210, 1], dt=1, size=30_000), 2)
    assert [fit.derived[name].value for name in ("gain", "tau1", "tau2")] == pytest.approx(
        [2, 10, 200], rel=0.03
    )


@pytest.mark.parametrize("hold", ["zoh", "foh"])
def test_hold_of_a_smooth_input_is_found_and_kept(hold):
    rng, t = np.random.default_rng(0), np.arange(800) * 0.2
    u = signal.lfilter(*signal.butter(4, 0.15), rng.normal(size=800))
    y = signal.lsim(([2], [1, 1]), u, t, interp=hold == "foh")[1]
    fit = fr.fit_tf(fr.Data(y + 0.01 * rng.normal(size=800), u, t=t), 1)
    assert fit.details["hold"] == hold and hold in fit.summary()
    assert np.abs(fit.simulate(u)[:, 0] - y).max() < 0.005


def two_by_two(correlation=0.0, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(600) * 0.1
    u = np.array([random_steps(rng, 600) for _ in "12"])
    y = [
        sum(response([g], [1, 1, 2], v, t) for g, v in zip(row, u, strict=True))
        for row in ([1, 2], [30, -40])
    ]
    e = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 600)
    return fr.Data(np.transpose(y) + e * [0.02, 2], u.T, t=t)


def test_poles_shared_by_all_paths():
    fit = fr.fit_tf(two_by_two(), 2, 0, shared_poles=True)
    assert len(fit.model.poles) == 2
    assert_within_errors(fit, {"a1": 1, "a2": 2, "b0[y1,u2]": 2, "b0[y2,u2]": -40})


def test_covariance_ties_outputs_whose_noise_is_correlated():
    fit = fr.fit_tf(two_by_two(0.9), 2, 0)
    first, second = (list(fit.params).index(f"b0[{y},u1]") for y in ("y1", "y2"))
    assert fit.cov[first, second] > 0.7 * np.sqrt(fit.cov[first, first] * fit.cov[second, second])


@pytest.mark.parametrize("method", ["auto", "rivc"])
def test_noise_model_is_estimated_and_predicts(method):
    data = record([2], [1, 4, 3], dt=0.05, size=6000, decibels=10, coloured=True)
    fit = fr.fit_tf(data[:3000], 2, 0, noise=(2, 1), method=method)
    assert_within_errors(fit, {"a1": 4, "a2": 3, "b0": 2, "ar1": -1, "ar2": 0.2, "ma1": 0.9})
    one, two, free = (fit.validate(data[3000:], horizon=k).rmse for k in (1, 2, None))
    impulse = signal.lfilter([1, 0.9], [1, -1, 0.2], np.eye(99)[0])
    assert [two / one, free / one] == pytest.approx(
        [np.hypot(1, 1.9), np.linalg.norm(impulse)], rel=0.08
    )


def test_noise_orders_are_found_with_missing_outputs():
    data = record([2], [1, 4, 3], dt=0.05, size=4000, decibels=10, coloured=True, seed=1)
    y = np.where(np.random.default_rng(0).random(4000) < 0.1, np.nan, data.y[:, 0])
    assert fr.fit_tf(fr.Data(y, data.u, dt=0.05), 2, 0, noise="auto").details["noise"] == (2, 1)


@pytest.mark.parametrize("study", ["white", "white, growing with the output", "coloured"])
def test_intervals_cover(study):
    errors, bars = errors_and_bars(100, *STUDIES[study])
    assert 0.9 <= (np.abs(errors) < 1.96 * bars).mean() <= 0.99


def closed_loop(pole, seed, gain=2.0, size=4000, dt=0.1):
    rng, growth = np.random.default_rng(seed), np.exp(pole * dt)
    noise = signal.lfilter([0.1], [1, -0.95], rng.normal(size=size))
    x, u, y = 0.0, [], []
    for k, reference in enumerate(np.sign(random_steps(rng, size))):
        y.append(x + noise[k])
        u.append(reference - gain * y[-1])
        x = growth * x + (growth - 1) / pole * u[-1]
    return fr.Data(y, u, dt=dt)


@pytest.mark.parametrize("pole", [-1.0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_feedback_of_coloured_noise_is_detected_and_causes_no_bias(pole, seed):
    fit = fr.fit_tf(closed_loop(pole, seed), 1)
    assert "closed loop; a noise model was fitted" in " ".join(fit.warnings)
    assert_within_errors(fit, {"a1": -pole, "b0": 1})


def test_mildly_unstable_plant_in_open_loop():
    fit = fr.fit_tf(record([1], [1, 0.98, -0.02], decibels=40), 2, 0)
    assert_within_errors(fit, {"a1": 0.98, "a2": -0.02})
    assert "unstable" in fit.warnings[0]


def test_integrator_with_a_lag_and_a_balance_point():
    rng, t = np.random.default_rng(0), np.arange(900) * 0.5
    u = np.append(50, 50 + 5 * random_steps(rng, 899))
    y = 7 + fr.TransferFunction([0.02], [4, 1, 0], delay=1.2).simulate(u - 50, t=t)[:, 0]
    fit = fr.fit_process(fr.Data(y + 0.05 * rng.normal(size=900), u, t=t), 2, integrator=True)
    assert_within_errors(fit, {"gain": 0.02, "tau": 4, "delay": 1.2, "drift": -1, "offset": 7})


def test_second_order_process_with_a_zero():
    fit = fr.fit_process(record([-3, 2], [0.25, 0.3, 1], delay=0.77), 2, zero=True)
    assert_within_errors(fit, {"gain": 2, "omega": 2, "zeta": 0.3, "tau_zero": -1.5, "delay": 0.77})


def test_errors_of_derived_figures_are_those_of_the_same_figures_as_parameters():
    data = record([8], [1, 1, 4])
    derived, process = fr.fit_tf(data, 2, 0).derived, fr.fit_process(data, 2, delay=0.0)
    for name in ("gain", "omega", "zeta"):
        expected = (process.params[name], process.stderr[name])
        assert (derived[name].value, derived[name].stderr) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("estimator", [fr.fit_tf, fr.fit_process])
def test_known_gain_gives_the_constrained_optimum(estimator):
    data = record([2], [3, 1])
    fit = estimator(data, 1, delay=0.0, fixed={"gain": 2.3}, initial="zero", offset=False)

    def run(_, tau):
        return response([2.3], [tau, 1], data.u[:, 0], data.t)

    assert -1 / fit.model.poles == pytest.approx(
        optimize.curve_fit(run, data.t, data.y[:, 0], [3])[0], rel=1e-5
    )
    assert (fit.params["gain"], fit.stderr["gain"]) == (2.3, 0)


def test_bounds_hold_and_are_flagged():
    t = np.arange(101) * 0.1
    y = np.where((t > 1.95) & (t < 3.95), np.nan, 2 * (1 - np.exp(-t)))
    data = fr.Data(y, np.ones(101), t=t)
    fit = fr.fit_process(data, delay=0.0, offset=False, bounds={"tau": (1.5, None)})
    assert fit.params == pytest.approx({"gain": 2.062818, "tau": 1.5, "delay": 0})
    assert fit.warnings == ("tau is on its bound, 1.5",)


def test_range_for_the_delay_and_known_offset():
    data = record([2], [3, 1], delay=2.0)
    data = fr.Data(data.y + 5, data.u, dt=0.1)
    fit = fr.fit_tf(data, 1, bounds={"delay": (2.5, 9)}, fixed={"offset": 5})
    assert (fit.params["delay"], fit.params["offset"]) == pytest.approx((2.5, 5))
    assert "delay is on its bound" in fit.warnings[-1]


def test_initial_values_may_be_given_or_measured():
    u = random_steps(np.random.default_rng(0), 300)
    y = fr.TransferFunction([1, 3], [1, 1, 2]).simulate(u, dt=0.1, initial=[4, -1])
    for initial in ([4, -1], "measured", "estimate"):
        fit = fr.fit_tf(fr.Data(y, u, dt=0.1), 2, initial=initial)
        assert fit.params == pytest.approx({"a1": 1, "a2": 2, "b0": 1, "b1": 3}, rel=1e-6)
        assert fit.initial[0] == pytest.approx({"y": 4, "y'": -1}, rel=1e-5)


def test_warmup_alone_sets_the_initial_state():
    data = record([2], [30, 1], decibels=60)
    fit, later = fr.fit_tf(data, 1), data[700:]
    spoiled = fr.Data(later.y + 100 * (np.arange(800) >= 20)[:, None], later.u, dt=0.1)
    clean = fit.validate(later, warmup=20)
    assert clean.rt2 > 0.9999
    assert fit.validate(spoiled, warmup=20).simulated == pytest.approx(clean.simulated)


def twin_inputs():
    data = record([2], [3, 1])
    return fr.Data(data.y, np.column_stack((data.u, 2 * data.u + 1)), dt=0.1)


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: record([2], [3, 1], decibels=300), {"poles": 2}, "cancelled by a zero"),
        (lambda: record([2], [3, 1]), {"poles": 3}, "cancelled by a zero"),
        (lambda: record([2], [900, 1], decibels=60), {"poles": 1}, "too short"),
        (lambda: record([2], [0.01, 1], decibels=120), {"poles": 1}, "too coarse"),
        (lambda: fr.Data(record([2], [3, 1]).y, np.zeros(1500)), {"poles": 1}, "excitation"),
        (twin_inputs, {"poles": 1}, "u1, u2 move together"),
        (
            lambda: record([2], [1, 1, 4]),
            {"poles": 2, "method": "oe", "max_iterations": 0},
            "not converged",
        ),
    ],
)
def test_fit_states_its_health(make, options, cause):
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        fit = fr.fit_tf(make(), **options)
    assert cause in " ".join(fit.warnings)
    assert [str(each.message) for each in issued] == list(fit.warnings)


def test_small_signal_on_a_huge_offset():
    data = record([2], [3, 1])
    moved = fr.fit_tf(fr.Data(1e9 + 1e-3 * data.y, 1e6 + 1e-3 * data.u, dt=0.1), 1)
    plain = fr.fit_tf(data, 1, initial=moved.details["initial"], offset=True)
    assert moved.model.den == pytest.approx(plain.model.den, rel=1e-4)
    assert moved.model.gain == pytest.approx(plain.model.gain, rel=1e-4)


def test_record_of_one_sample_among_others():
    data = record([2], [1.5, 1])
    assert fr.fit_process([data, data[:1]], 2).rt2 > 0.99


@pytest.mark.parametrize("initial", ["auto", "estimate"])
def test_static_gain_has_no_poles(initial):
    u = np.random.default_rng(0).normal(size=50)
    fit = fr.fit_tf(fr.Data(3 + 2 * u, u), 0, initial=initial)
    assert fit.params == pytest.approx({"b0": 2, "offset": 3})


def test_rivc_spreads_clearly_less_than_srivc_in_coloured_noise():
    plain, refined = (errors_and_bars(30, *STUDIES[f"coloured, {m}"])[0] for m in ("SRIVC", "RIVC"))
    assert (refined.std(axis=0)[:3] < 0.8 * plain.std(axis=0)[:3]).all()


def test_long_validation_finds_its_initial_state():
    u = random_steps(np.random.default_rng(0), 50_000)
    y = fr.TransferFunction([1, 3], [1, 1, 2]).simulate(u, dt=0.1, initial=[4, -1])
    data = fr.Data(y, u, dt=0.1)
    assert fr.fit_tf(data[-2000:], 2).validate(data).simulated == pytest.approx(y, abs=1e-7)
