import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import chi2

import freerun as fr
from benchmarks.alarms_residuals import record

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")


@pytest.mark.parametrize(
    ("signal", "noise"), [("prbs", "white"), ("sines", "white"), ("prbs", "growing")]
)
def test_right_model_rarely_fails(signal, noise):
    checks = [fr.fit_tf(record(seed, 600, signal, noise), 2, 0).checks for seed in range(40)]
    assert sum(not (each.white and each.independent) for each in checks) <= 3


def test_colour_is_found_and_not_blamed_on_the_input():
    checks = [
        fr.fit_tf(record(seed, 600, "prbs", "coloured"), 2, 0, plain=True).checks
        for seed in range(30)
    ]
    assert not any(each.white for each in checks)
    assert sum(not each.independent for each in checks) <= 2


def test_noise_model_is_judged_by_its_one_step_errors():
    fit = fr.fit_tf(record(0, 1000, "prbs", "coloured"), 2, 0, noise=(2, 1))
    for result in (fit, fit.validate(record(1, 1000, "prbs", "coloured"), warmup=30)):
        assert "one-step errors: white, and unrelated to u" in result.summary()


def test_missed_input_is_named_with_its_lag():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(2000, 2))
    y = lfilter([0, 1], [1, -0.8], u[:, 0]) + 0.1 * np.roll(u[:, 1], 7) + rng.normal(0, 0.1, 2000)
    fit = fr.fit_tf(fr.Data(y, u), [1, 0])
    table = fit.checks.table.set_index("input")
    assert table.loc["u1", "passed"] and not table.loc["u2", "passed"]
    assert table.loc["u2", ["lag", "largest"]].tolist() == pytest.approx([7, 0.5**0.5], abs=0.05)
    assert "correlated with u2, so the model misses something" in fit.summary()


def test_correlations_follow_their_definition():
    fit = fr.fit_tf(record(0, 4000, "prbs", "white"), 2, 0)
    e, check = fit.residuals[:, 0] - fit.residuals.mean(), fit.checks.checks[0]
    expected = np.correlate(e, e, "full")[len(e) :][:25] / (e @ e)
    np.testing.assert_allclose(check.correlation, expected, atol=1e-12)
    np.testing.assert_allclose(check.band, 2.576 / np.sqrt(len(e)), rtol=0.1)
    assert check.p_value == pytest.approx(chi2.sf(len(e) * expected @ expected, 25), abs=0.05)


def test_exact_fit_is_not_tested():
    u = fr.signals.prbs(200, hold=4)
    checks = fr.fit_tf(fr.Data(lfilter([0, 1], [1, -0.8], u), u), 1).checks
    assert "not tested" in checks.verdict and checks.table["p_value"].isna().all()
