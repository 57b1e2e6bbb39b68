"""First states that the record hardly shows: hidden ones, those before a gap, and a step test's."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import freerun as fr

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")

LAG = "y[n] = a*y[n-1] + (1 - a)*K*u[n-1]"
CHAIN = "x[n] = a*x[n-1] + (1 - a)*K*u[n-1]; z[n] = b*z[n-1] + (1 - b)*x[n-1]; y[n] = z[n] + c"
STEP = 40.0 + 5 * (np.arange(135) >= 5)


def lag(pole, u, first=0.0):
    return lfilter([0, 1 - pole], [1, -pole], u) + first * pole ** np.arange(len(u))


def noise(seed, count, pole=0.0):
    white = np.random.default_rng(seed).standard_normal(count + 100)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white)[100:]


def step_test(seed, pole=0.0, unsettled=0.0):
    y = 50 + lag(0.8, lag(0.95, 2 * (STEP - 40), unsettled), unsettled)
    return fr.Data(y + 0.25 * noise(seed, len(y), pole), STEP)


def after_a_gap(seed, gap):
    u = np.random.default_rng(100 + seed).exponential(1, 400)
    y = lag(0.7, 2 * u, 2.0) + 0.2 * noise(seed, 400, 0.9)
    y[:gap] = np.nan
    return fr.Data(y, u)


def gain_errors(records, text, **options):
    return np.array([abs(fr.fit_equation(d, text, **options).params["K"] - 2) for d in records])


def test_a_step_test_begins_at_rest():
    records = [step_test(seed) for seed in range(20)]
    assert np.median(gain_errors(records, CHAIN)) < 0.03
    assert np.median(gain_errors(records, CHAIN, plain=True)) > 0.2
    assert "initial: steady" in fr.fit_equation(records[0], CHAIN).summary()


def test_a_step_test_with_a_trend_begins_at_rest_too():
    errors = gain_errors(map(step_test, range(10)), CHAIN, trend=True)
    assert np.count_nonzero(errors < 0.2) >= 9


def test_a_step_test_that_had_not_settled_keeps_its_first_states():
    for seed in range(5):
        assert fr.fit_equation(step_test(seed, unsettled=-15.0), CHAIN).initial[0]


def test_a_hidden_state_does_not_take_up_coloured_noise():
    records = [step_test(seed, 0.9) for seed in range(20)]
    usual, plain = (gain_errors(records, CHAIN, plain=flag).mean() for flag in (False, True))
    assert usual < 0.6 * plain


@pytest.mark.parametrize("gap", [8, 15, 100])
@pytest.mark.parametrize("options", [{}, {"plain": True}, {"method": "single"}])
def test_the_run_through_a_leading_gap_stays_plausible(gap, options):
    for seed in range(8):
        fit = fr.fit_equation(after_a_gap(seed, gap), LAG, **options)
        assert np.abs(fit.simulated).max() < 15 and fit.params["K"] == pytest.approx(2, abs=0.2)


def test_the_fit_under_the_prior_is_scipys():
    data = after_a_gap(0, 10)
    u, y = data.u[:, 0], data.y[:, 0]
    data = data.measuring(y := y + noise(1, 400))
    fit = fr.fit_equation(data, LAG, method="single")
    assert fit.details["added"] == ("prior",)

    def errors(x):
        return (lag(x[0], x[1] * u, x[2]) - y)[10:]

    free = least_squares(errors, [0.7, 2, 0], ftol=1e-14, x_scale="jac")
    a, gain, _ = free.x
    spread = np.sqrt(np.mean((lag(a, gain * u, gain * u[0]) - gain * u[0]) ** 2))
    memory = max(free.fun[1:] @ free.fun[:-1] / (2 * free.cost), 0)
    weight = np.sqrt(2 * free.cost / 387 * (1 + memory) / (1 - memory)) / spread
    best = least_squares(lambda x: [*errors(x), weight * (x[2] - x[1] * u[0])], free.x, ftol=1e-14)
    assert [*fit.params.values(), fit.initial[0]["y[0]"]] == pytest.approx(best.x, rel=1e-2)
    assert fit.initial_stderr[0]["y[0]"] == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize("gap", [0, 40])
def test_a_state_that_began_far_off_is_left_there(gap):
    for seed in range(4):
        u = np.repeat(np.random.default_rng(seed).standard_normal(30), 10)
        y = 1 + lag(0.8, lag(0.97, 2 * u, 30.0)) + 0.1 * noise(seed, 300)
        y[:gap] = np.nan
        fit = fr.fit_equation(fr.Data(y, u), CHAIN)
        assert fit.params["K"] == pytest.approx(2, rel=0.05)
        assert max(fit.initial[0].values()) > 20


def test_the_prior_does_not_decide_what_the_data_leave_open():
    text = "x[n] = a*x[n-1] + b*u[n-1]; y[n] = g*x[n]"
    fit = fr.fit_equation(after_a_gap(0, 50), text)
    assert any("do not determine b, g" in warning for warning in fit.warnings)
    assert np.abs(fit.simulated).max() < 15


def test_a_model_with_no_input_has_no_prior():
    t = np.arange(100.0)
    y = np.where(t < 40, np.nan, 80 * np.exp(-t / 30) + 0.1 * noise(0, 100))
    fit = fr.fit_equation(fr.Data(y), "y' = -y/tau")
    assert "initial" not in fit.details and fit.initial[0]["y"] == pytest.approx(80, rel=0.03)
