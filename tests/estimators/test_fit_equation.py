import pickle

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import freerun as fr

pytestmark = pytest.mark.filterwarnings("error")

POLYNOMIAL = "y[n] = a*y[n-1] + b*u[n-2] + c*u[n-1]^2 + d*y[n-2]^2 + e"
TRUTH = {"a": 0.5, "b": 0.8, "c": 1.0, "d": -0.05, "e": 0.5}
LOGISTIC = "y[n] = r*y[n-1]*(1 - y[n-1])"
FIRST_ORDER = "y[n] = a*y[n-1] + b*u[n-1]"
WIENER = "x[n] = a*x[n-1] + u[n-1]; w[n] = tanh(k*x[n]); y[n] = c*y[n-1] + b*w[n]"


def polynomial_run(values, u):
    a, b, c, d, e, *y = values
    for n in range(2, len(u)):
        y.append(a * y[n - 1] + b * u[n - 2] + c * u[n - 1] ** 2 + d * y[n - 2] ** 2 + e)
    return np.array(y)


def polynomial_record(seed, samples=600, noise=10**-0.5):
    """The first example of Ribeiro and Aguirre, by default at 10 dB."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.standard_normal(samples // 5), 5)
    y = polynomial_run([*TRUTH.values(), 0.0, 0.0], u)
    return fr.Data(y + noise * y.std() * rng.standard_normal(samples), u)


def logistic_run():
    y = [0.3]
    for _ in range(299):
        y.append(3.78 * y[-1] * (1 - y[-1]))
    return np.array(y)


def first_order_record(seed=0):
    u = np.random.default_rng(seed).standard_normal(200)
    return fr.Data(lfilter([0, 2], [1, -0.8], u), u)


def test_single_shooting_is_unbiased_where_the_one_step_fit_is_not():
    records = [polynomial_record(seed) for seed in range(100)]
    means = {
        method: np.mean(
            [fr.fit_equation(r, POLYNOMIAL, method=method).params["a"] for r in records]
        )
        for method in ("single", "one-step")
    }
    assert means["single"] == pytest.approx(0.5, abs=0.01)
    assert means["one-step"] == pytest.approx(0.35, abs=0.02)


def test_one_step_fit_is_ordinary_least_squares():
    record = polynomial_record(0)
    y, u = record.y[:, 0], record.u[:, 0]
    regressors = np.column_stack([y[1:-1], u[:-2], u[1:-1] ** 2, y[:-2] ** 2, np.ones(598)])
    expected = np.linalg.lstsq(regressors, y[2:], rcond=None)[0]
    fit = fr.fit_equation(record, POLYNOMIAL, method="one-step")
    np.testing.assert_allclose(list(fit.params.values()), expected, atol=1e-6)
    np.testing.assert_allclose(
        fit.simulated[:, 0], polynomial_run([*expected, *y[:2]], u), atol=1e-4
    )
    assert fit.validate(record).rt2 == pytest.approx(fit.rt2)


@pytest.mark.parametrize("initial", ["estimate", "measured"])
def test_estimates_and_errors_match_scipy(initial):
    record = polynomial_record(0)
    y, u = record.y[:, 0], record.u[:, 0]
    known = y[:2] if initial == "measured" else []
    start = [*TRUTH.values(), *y[len(known) : 2]]
    best = least_squares(lambda x: polynomial_run([*x, *known], u) - y, start, ftol=1e-14)
    variances = np.diag(np.linalg.inv(best.jac.T @ best.jac)) * 2 * best.cost / (600 - len(start))
    fit = fr.fit_equation(record, POLYNOMIAL, method="single", initial=initial)
    np.testing.assert_allclose([*fit.params.values(), *fit.initial[0].values()], best.x, atol=1e-4)
    errors = [*fit.stderr.values(), *fit.initial_stderr[0].values()]
    np.testing.assert_allclose(errors, np.sqrt(variances), rtol=1e-3)


@pytest.mark.parametrize(("segments", "least", "most"), [(300, 100, 100), (1, 0, 3)])
def test_only_many_segments_recover_the_logistic_map(segments, least, most):
    record = fr.Data(logistic_run())
    with pytest.warns(fr.FitWarning):
        found = [
            fr.fit_equation(record, LOGISTIC, method="multiple", segments=segments, start={"r": r})
            for r in np.random.default_rng(0).uniform(0, 4, 100)
        ]
    assert least <= sum(abs(fit.params["r"] - 3.78) < 1e-6 for fit in found) <= most


@pytest.mark.parametrize("initial", ["estimate", "measured", "zero", "steady"])
@pytest.mark.parametrize("segments", [2, 37, 600])
def test_multiple_shooting_equals_single_shooting_on_a_stable_system(segments, initial):
    record = polynomial_record(1)
    single = fr.fit_equation(record, POLYNOMIAL, method="single", initial=initial)
    multiple = fr.fit_equation(
        record, POLYNOMIAL, method="multiple", segments=segments, initial=initial
    )
    assert multiple.params == pytest.approx(single.params, abs=1e-6)
    assert multiple.stderr == pytest.approx(single.stderr, rel=1e-4)
    assert multiple.details["segments"] == segments
    assert multiple.details["gap"] < 1e-8


@pytest.mark.parametrize("segments", [2, 20])
def test_segments_must_join(segments):
    record = fr.Data(np.repeat([1.0, 3.0], 10))
    fit = fr.fit_equation(record, "y[n] = y[n-1] + a", method="multiple", segments=segments)
    assert fit.params["a"] == pytest.approx(20 / 133)
    assert np.sum(fit.residuals**2) == pytest.approx(4.962406)


def test_default_fit_follows_noisy_chaos_and_says_that_a_rerun_will_not():
    noise = 0.01 * np.random.default_rng(0).standard_normal(300)
    with pytest.warns(fr.FitWarning, match="chaotic"):
        fit = fr.fit_equation(fr.Data(logistic_run() + noise), LOGISTIC)
    assert fit.converged
    assert np.sum(fit.residuals**2) <= noise @ noise
    assert abs(fit.params["r"] - 3.78) < 3 * fit.stderr["r"] < 0.01


def test_an_unstable_plant_in_closed_loop_comes_back_unstable():
    reference = np.sign(np.sin(np.arange(800) / 13))
    x = lfilter([0, 0.05], [1, -0.9], reference)
    noise = 0.01 * np.random.default_rng(0).standard_normal(800)
    with pytest.warns(fr.FitWarning, match="unstable"):
        fit = fr.fit_equation(fr.Data(x + noise, reference - 3 * x), FIRST_ORDER)
    assert fit.params == pytest.approx({"a": 1.05, "b": 0.05}, abs=1e-3)
    assert np.sum(fit.residuals**2) <= noise @ noise


def test_hidden_signals_are_recovered_with_no_start():
    u = np.random.default_rng(0).standard_normal(400)
    x = lfilter([0, 1], [1, -0.8], u)
    fit = fr.fit_equation(
        fr.Data(lfilter([1.5], [1, -0.5], np.tanh(0.7 * x)), u), WIENER, bounds={"k": (0, None)}
    )
    assert fit.params == pytest.approx({"a": 0.8, "k": 0.7, "c": 0.5, "b": 1.5})
    np.testing.assert_allclose(fit.states["x"], x, atol=1e-7)


@pytest.mark.parametrize("method", ["auto", "one-step", "single", "multiple"])
def test_several_records_channels_and_constants_with_missing_outputs(method):
    rng = np.random.default_rng(0)
    records = []
    for dose, first in ((1.0, 3.0), (4.0, -2.0)):
        u = rng.standard_normal((80, 2))
        p = lfilter([0, 1], [1, -0.7], 2 * u[:, 0] + 0.1 * dose) + first * 0.7 ** np.arange(80)
        y = np.column_stack([p, lfilter([0, 1], [1, -0.4], p * u[:, 1])])
        y[rng.random(y.shape) < 0.3] = np.nan
        records.append(fr.Data(y, u, outputs=["p", "q"], constants={"dose": dose}))
    text = "p[n] = a*p[n-1] + b*u1[n-1] + g*dose; q[n] = c*q[n-1] + p[n-1]*u2[n-1]"
    fit = fr.fit_equation(records, text, method=method)
    assert fit.params == pytest.approx({"a": 0.7, "b": 2, "g": 0.1, "c": 0.4})
    assert pickle.loads(pickle.dumps(fit)).validate(records[1]).rmse < 1e-7


def test_a_long_record_is_fitted_whole_even_if_it_starts_quietly():
    rng = np.random.default_rng(0)
    u = np.concatenate([np.zeros(3000), rng.standard_normal(3000)])
    y = lfilter([0, 0.1], [1, -1.8, 0.95], u)
    noise = 0.2 * rng.standard_normal(6000)
    fit = fr.fit_equation(fr.Data(y + noise, u), "y[n] = a*y[n-1] + b*y[n-2] + c*u[n-1]")
    assert np.sum(fit.residuals**2) <= noise @ noise


def test_intervals_cover_under_coloured_noise():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(150):
        u = np.repeat(rng.standard_normal(60), 10)
        y = lfilter([0, 2], [1, -0.8], u) + lfilter([0.5], [1, -0.9], rng.standard_normal(600))
        fit = fr.fit_equation(fr.Data(y, u), FIRST_ORDER, method="single")
        covered += [
            abs(fit.params[k] - v) < 1.96 * fit.stderr[k] for k, v in [("a", 0.8), ("b", 2)]
        ]
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("method", ["auto", "single", "multiple"])
def test_a_bound_holds_and_gives_the_same_fit_as_fixing_there(method):
    record = first_order_record()
    with pytest.warns(fr.FitWarning, match="a is on its bound"):
        fit = fr.fit_equation(record, FIRST_ORDER, method=method, bounds={"a": (0, 0.6)}, initial=0)
    shape = lfilter([0, 1], [1, -0.6], record.u[:, 0])
    assert fit.params == pytest.approx({"a": 0.6, "b": shape @ record.y[:, 0] / (shape @ shape)})
    fixed = fr.fit_equation(record, FIRST_ORDER, method=method, fixed={"a": 0.6}, initial=0)
    assert fixed.params == pytest.approx(fit.params)
    assert fixed.stderr["a"] == 0


def test_a_steady_start_moves_with_the_parameters():
    u = np.repeat([3.0, 4.0], 30)
    record = fr.Data(30 + lfilter([0, 2], [1, -0.8], u - 3), u)
    fit = fr.fit_equation(record, FIRST_ORDER, method="single", initial="steady", start={"a": 0.3})
    assert fit.params == pytest.approx({"a": 0.8, "b": 2})


@pytest.mark.parametrize("method", ["auto", "single"])
def test_a_start_that_diverges_is_survived(method):
    record = polynomial_record(0, noise=0)
    fit = fr.fit_equation(record, POLYNOMIAL, method=method, start=TRUTH | {"a": 3, "d": 1})
    assert fit.params == pytest.approx(TRUTH)


def test_units_do_not_matter():
    record = polynomial_record(0)
    fit = fr.fit_equation(record, POLYNOMIAL)
    scaled = fr.fit_equation(fr.Data(1e9 * record.y, 1e-6 * record.u), POLYNOMIAL)
    assert scaled.params["a"] == pytest.approx(fit.params["a"])
    assert scaled.stderr["b"] == pytest.approx(1e15 * fit.stderr["b"])


def test_a_fit_runs_again_on_its_record_and_on_others():
    record = polynomial_record(0)
    fit = fr.fit_equation(record, POLYNOMIAL)
    np.testing.assert_allclose(fit.simulate(record.u), fit.simulated)
    assert fit.validate(record).rt2 == pytest.approx(fit.rt2)
    assert fit.validate(polynomial_record(1, noise=0)[100:], warmup=20).rt2 > 0.99


@pytest.mark.parametrize("horizon", [1, 3])
def test_prediction_restarts_from_the_measurement_a_horizon_ago(horizon):
    fit = fr.fit_equation(fr.Data(0.9 ** np.arange(30)), "y[n] = a*y[n-1]")
    y = np.random.default_rng(0).standard_normal(20)
    predicted = fit.validate(fr.Data(y), horizon=horizon).simulated[:, 0]
    np.testing.assert_allclose(predicted[horizon:], 0.9**horizon * y[:-horizon])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y[n] = a*y[n-1] + b*g*u[n-1]", {}, "do not determine b, g"),
        ("y[n] = a*y[n-1]", {}, 'does not use the input "u"'),
        (FIRST_ORDER, {"method": "single", "start": {"a": 0}, "max_iterations": 1}, "converge"),
    ],
)
def test_a_doubtful_fit_says_why(text, options, message):
    with pytest.warns(fr.FitWarning, match=message):
        fr.fit_equation(first_order_record(), text, **options)


@pytest.mark.parametrize(
    ("rows", "text", "options", "error", "message"),
    [
        (3, FIRST_ORDER, {}, fr.DataError, "too short"),
        (50, "x[n] = a*x[n-1]", {}, fr.FormulaError, 'defines the output "y"'),
        (50, None, {}, fr.FormulaError, "a formula is text"),
        (50, FIRST_ORDER, {"segments": 51}, fr.FitError, "from 1 to 50"),
        (50, FIRST_ORDER, {"method": "single", "segments": 5}, fr.FitError, "does not apply"),
        (50, FIRST_ORDER, {"initial": "rest"}, fr.FitError, "not known"),
        (50, "y[n] = a*log(-1 - u[n]^2)", {}, fr.FitError, "undefined"),
    ],
)
def test_a_wrong_call_names_its_cause(rows, text, options, error, message):
    with pytest.raises(error, match=message):
        fr.fit_equation(first_order_record()[:rows], text, **options)
