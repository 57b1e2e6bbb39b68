"""The methods of Garnier and Young, on their test systems and their river."""

import numpy as np
import pytest
from scipy import optimize, signal

import freerun as fr
from benchmarks.systems import RAO_GARNIER, noise_for, random_steps, rao_garnier, response

PLAIN = {"initial": "zero", "offset": False}
TRUTH = np.array([*RAO_GARNIER[1][1:], *RAO_GARNIER[0]])
U, T, X = rao_garnier()


def noisy(seed, decibels=10):
    e = noise_for(X, decibels, np.random.default_rng(seed))
    return fr.Data(X + e, U, dt=0.01), e @ e


def values(fit):
    return np.array(list(fit.params.values()))


def test_default_fit_reaches_the_true_cost_on_every_seed():
    for seed in range(100):
        data, cost = noisy(seed)
        fit = fr.fit_tf(data, 4, 1)
        assert (fit.residuals**2).sum() <= cost and fit.converged and not fit.warnings


def test_fit_stays_accurate_when_sampled_500_times_as_fast():
    u, _, x = rao_garnier(2000, faster=500)
    e = noise_for(x, 10, np.random.default_rng(0))
    fit = fr.fit_tf(fr.Data(x + e, u, dt=2e-5), 4, 1, offset=False)
    assert (fit.residuals**2).sum() <= e @ e
    assert values(fit) == pytest.approx(TRUTH, rel=0.02)


@pytest.mark.filterwarnings("ignore:the pole at")
def test_least_squares_is_biased_where_instrumental_variables_are_not():
    def bias_in_errors(method):
        fits = [fr.fit_tf(noisy(s)[0], 4, 1, method=method, cutoff=20, **PLAIN) for s in range(30)]
        estimates = np.array([values(fit) for fit in fits])
        return np.abs((estimates.mean(0) - TRUTH) / estimates.std(0)).max() * np.sqrt(30)

    assert bias_in_errors("ls-svf") > 10
    assert bias_in_errors("iv-svf") < 3.5
    assert bias_in_errors("srivc") < 3.5


@pytest.mark.filterwarnings("ignore:the pole at")
def test_ls_svf_is_the_regression_on_filtered_derivatives():
    data, den = noisy(0)[0][:1500], np.poly([-20.0] * 4)

    def derivative(series, power, ramped):
        return signal.lsim((np.eye(5)[4 - power, 4 - power :], den), series, data.t, interp=ramped)[
            1
        ]

    y, u = data.y[:, 0], data.u[:, 0]
    regressors = [-derivative(y, k, True) for k in (3, 2, 1, 0)]
    regressors += [derivative(u, k, False) for k in (1, 0)]
    expected = np.linalg.lstsq(np.transpose(regressors), derivative(y, 4, True), rcond=None)[0]
    fit = fr.fit_tf(data, 4, 1, method="ls-svf", cutoff=20, **PLAIN)
    assert values(fit) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("method", ["auto", "srivc", "oe"])
@pytest.mark.parametrize("hold", ["zoh", "foh"])
def test_estimate_and_white_errors_are_those_of_least_squares(method, hold):
    rng = np.random.default_rng(1)
    u, t = random_steps(rng, 300), np.arange(300) * 0.2

    def run(_, a1, a2, b0, b1):
        return signal.lsim(([b0, b1], [1, a1, a2]), u, t, interp=hold == "foh")[1]

    y = run(t, 1, 2, -1, 3) + 0.1 * rng.normal(size=300)
    expected, cov = optimize.curve_fit(run, t, y, [1, 2, -1, 3])
    fit = fr.fit_tf(fr.Data(y, u, t=t, hold=hold), 2, method=method, covariance="white", **PLAIN)
    assert values(fit) == pytest.approx(expected, rel=1e-5)
    assert fit.cov == pytest.approx(cov, rel=2e-3)
    assert fit.details["hold"] == hold and fit.details["method"] == method


@pytest.mark.parametrize("method", ["ls-svf", "iv-svf", "srivc", "rivc", "oe"])
def test_named_methods_work_with_an_offset_and_an_initial_state(method):
    rng = np.random.default_rng(2)
    u, t = 5 + random_steps(rng, 2000), np.arange(2000) * 0.05
    x = response([2.0], [1, 4, 3], u, t, start=np.ones_like)
    fit = fr.fit_tf(fr.Data(40 + x + noise_for(x, 40, rng), u, t=t), 2, 0, method=method)
    found = {name: fit.params[name] for name in ("a1", "a2", "b0", "offset")}
    assert found == pytest.approx({"a1": 4, "a2": 3, "b0": 2, "offset": 40}, rel=0.04)


@pytest.mark.parametrize("method", ["srivc", "oe", "auto"])
def test_two_inputs_keep_their_own_denominators(method):
    rng = np.random.default_rng(3)
    u, t = np.array([random_steps(rng, 1500) for _ in "12"]), np.arange(1500) * 0.1
    y = response([4.0], [1, 2, 4], u[0], t) + response([1.0], [1, 1, 1], u[1], t)
    fit = fr.fit_tf(fr.Data(y, u.T, t=t), 2, 0, method=method, **PLAIN)
    assert values(fit) == pytest.approx([2, 4, 4, 1, 1, 1], rel=1e-5)


def test_modes_are_the_partial_fractions():
    u, t = random_steps(np.random.default_rng(4), 500), np.arange(500.0)
    y = 0.5 * u + response([1.0], [2, 1], u, t) + response([0.5], [20, 1], u, t)
    modes = fr.fit_tf(fr.Data(y, u), 2, 2).modes()
    expected = [[0, 0.5, 0.25], [2, 1, 0.5], [20, 0.5, 0.25]]
    assert modes[["tau", "gain", "share"]].to_numpy() == pytest.approx(np.array(expected))


def test_river_canning(records):
    data = fr.read(records / "canning/canning.csv", inputs="effective_rainfall", outputs="flow")
    for method in ("srivc", "auto"):
        fit = fr.fit_tf(data[:365], 2, 2, method=method, **PLAIN)
        assert values(fit) == pytest.approx([0.45399, 0.02500, 0.01859, 0.06946, 0.00643], rel=2e-3)
        assert list(fit.modes()["tau"]) == pytest.approx([0, 2.6, 15.6], abs=0.05)
        assert fit.rt2 >= 0.982
        assert fit.validate(data[365:]).rt2 >= 0.91
