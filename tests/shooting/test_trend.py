"""A straight-line disturbance on the outputs."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import freerun as fr
from benchmarks.reliability_chaos import LOGISTIC

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")

LAG, FLOW = "y[n] = a*y[n-1] + b*u[n-1]", "y' = (K*u - y)/tau"


def drifting(seed=0, slope=0.01, start=0.0, samples=200):
    rng = np.random.default_rng(seed)
    u, t = np.repeat(rng.standard_normal(samples // 10), 10), start + 2.0 * np.arange(samples)
    y = lfilter([0, 0.4], [1, -0.8], u) + slope * (t - 2.0 * (samples - 1))
    return fr.Data(y + 0.1 * rng.standard_normal(samples), u, t=t)


@pytest.mark.parametrize("method", ["auto", "single", "multiple"])
def test_the_joint_fit_and_its_covariance_are_scipys(method):
    records = [drifting(0), drifting(1, start=300.0)]
    records = [each.measuring(each.y - 3.0) for each in records]

    def residuals(x):
        a, b, slope, *firsts = x
        return np.concatenate(
            [
                lfilter([0, b], [1, -a], each.u[:, 0])
                + first * a ** np.arange(200)
                + slope * (each.t - 698.0)
                - each.y[:, 0]
                for each, first in zip(records, firsts, strict=True)
            ]
        )

    best = least_squares(residuals, [0.8, 0.4, 0, 0, 0], ftol=1e-14, x_scale="jac")
    fit = fr.fit_equation(records, LAG, trend=True, method=method)
    assert list(fit.params) == ["a", "b", "trend"]
    np.testing.assert_allclose(list(fit.params.values()), best.x[:3], rtol=1e-4)
    np.testing.assert_allclose(fit.residuals[:, 0], -best.fun, atol=1e-4)
    expected = np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / 395
    np.testing.assert_allclose(fit.cov, expected[:3, :3], rtol=1e-2)


def test_the_line_is_simulated_but_is_no_part_of_the_model():
    data = drifting()
    fit = fr.fit_equation(data, FLOW, trend=True)
    assert set(fit.model.params) == {"K", "tau"} and fit.model.text == FLOW
    assert not fit.warnings
    assert fit._estimate.trends == (fit.params["trend"],)
    line = fit.params["trend"] * (data.t - data.t[-1])
    run = fit.model.simulate(data, initial=fit.initial[0])[:, 0]
    np.testing.assert_allclose(fit.simulated[:, 0], run + line, atol=1e-6)


@pytest.mark.parametrize("slope", [0.0, -1.0])
def test_intervals_cover_the_slope_and_the_gain(slope):
    fits = [fr.fit_equation(drifting(seed, slope), LAG, trend=True) for seed in range(40)]
    for name, truth in {"trend": slope, "b": 0.4}.items():
        assert sum(abs(f.params[name] - truth) < 1.96 * f.stderr[name] for f in fits) >= 35


def test_each_output_has_its_own_slope_which_may_be_fixed():
    first, second = drifting(), drifting(slope=-0.02)
    data = fr.Data(np.hstack([first.y, 100 * second.y]), first.u, dt=2.0, outputs=["p", "q (kPa)"])
    text = "p[n] = a*p[n-1] + b*u[n-1]; q_kPa[n] = g*p[n]"
    data = data.measuring(data.y + [0, 5] * np.random.default_rng(5).standard_normal((200, 2)))
    fit = fr.fit_equation(data, text, trend=True, weights="auto", fixed={"trend[p]": 0.01})
    assert (fit.params["trend[p]"], fit.stderr["trend[p]"]) == (0.01, 0.0)
    assert fit.params["trend[q (kPa)]"] == pytest.approx(-2, rel=0.01)


def test_a_robust_loss_keeps_the_trend():
    data = drifting()
    spiked = data.measuring(data.y[:, 0] + 20.0 * (np.arange(200) % 23 == 5))
    fit = fr.fit_equation(spiked, LAG, trend=True, loss="cauchy")
    assert fit.params == pytest.approx({"a": 0.8, "b": 0.4, "trend": 0.01}, rel=0.05)


def test_chaos_is_followed_under_a_trend():
    rng = np.random.default_rng(0)
    y = LOGISTIC.trajectory(rng, 300)[:, 0] + 0.005 * np.arange(-299, 1)
    fit = fr.fit_equation(fr.Data(y + 0.01 * rng.standard_normal(300)), LOGISTIC.text, trend=True)
    assert fit.params == pytest.approx({"r": 3.78, "trend": 0.005}, rel=0.005)


@pytest.mark.parametrize("options", [{"trend": False}, {"plain": True}, {"method": "single"}])
def test_a_plain_fit_has_no_trend(options):
    assert list(fr.fit_equation(drifting(), LAG, **options).params) == ["a", "b"]


def test_a_formula_keeps_its_own_parameter_named_trend():
    fit = fr.fit_equation(drifting(), LAG + " + trend*t + c")
    assert "trend" in fit.model.params and not fit._estimate.trends


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LAG + " + trend", {}, 'parameter "trend" of its own'),
        (LAG, {"method": "one-step"}, "one-step"),
        (LAG, {"initial": "measured"}, "measured"),
        (LAG, {"penalty": 1}, "leave out penalty"),
        (LAG, {"trend": 1}, "trend must be one of"),
        (LAG, {"plain": "yes"}, "plain must be one of"),
    ],
)
def test_a_trend_that_cannot_be_fitted_is_refused(text, options, message):
    with pytest.raises(fr.FitError, match=message):
        fr.fit_equation(drifting(), text, **{"trend": True, **options})
