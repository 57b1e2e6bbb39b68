import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import signal

import freerun as fr

PLANT = fr.TransferFunction([2.0], [3.0, 1.0], delay=1.3)


def record(seed=0, samples=600):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.choice([-1.0, 1.0], samples // 10), 10)
    y = PLANT.simulate(u, dt=0.5)[:, 0] + 0.3 * rng.normal(size=samples)
    return fr.Data(y, u, dt=0.5, inputs="valve", outputs="flow", time_unit="min")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    return fr.fit_process(record())


def half_band(axis, x):
    corners = axis.collections[0].get_paths()[0].vertices
    return np.ptp(corners[corners[:, 0] == x, 1]) / 2


def gain_error(fit):
    if not isinstance(fit.model, fr.StateSpace):
        return fit.stderr.get("gain") or fit.derived["gain"].stderr
    a, b = fit.params["a[x1,x1]"], fit.params["b[x1,valve]"]
    decay = bool(fit.model.dt) - a
    slopes = {"a": b / decay**2, "b": 1 / decay, "d": 1}
    gradient = np.array([slopes.get(name[0], 0) for name in fit.params])
    return np.sqrt(gradient @ fit.cov @ gradient)


def test_time_series_shows_the_poles_of_its_noise():
    fit = fr.fit_arx(fr.Data(record().y), 1, 0)
    assert fit.plot_poles().axes[0].lines[0].get_xdata() == pytest.approx([-fit.params["a1"]])


def test_step_follows_the_closed_form():
    t, y = PLANT.plot_step().axes[0].lines[0].get_data()
    assert y == pytest.approx(2 * (1 - np.exp(-np.maximum(t - 1.3, 0) / 3)), abs=1e-9)
    assert y[-1] > 1.99


def test_bode_phase_includes_the_delay():
    gain, phase = (axis.lines[0].get_xydata().T for axis in PLANT.plot_bode().axes)
    omega = gain[0]
    assert gain[1] == pytest.approx(20 * np.log10(2 / np.hypot(1, 3 * omega)))
    assert phase[1] == pytest.approx(-np.degrees(np.arctan(3 * omega) + 1.3 * omega))


def test_discrete_bode_matches_scipy_in_either_form():
    model = fr.TransferFunction([0.2, 0.1], [1, -1.5, 0.7], dt=0.1)
    for each in (model, model.to_state_space()):
        omega, gain = each.plot_bode().axes[0].lines[0].get_data()
        expected = signal.freqz([0, 0.2, 0.1], [1, -1.5, 0.7], omega * 0.1)[1]
        assert gain == pytest.approx(20 * np.log10(np.abs(expected)))


@pytest.mark.parametrize(
    "estimate",
    [
        fr.fit_process,
        lambda data: fr.fit_oe(data, 2, 1, 3),
        lambda data: fr.fit_ss(data, 1),
        lambda data: fr.fit_ss(data, 1, continuous=True),
    ],
)
def test_bands_end_at_the_error_of_the_gain(estimate):
    fit = estimate(record())
    error = gain_error(fit)
    step = fit.plot_step(until=200).axes[0]
    assert half_band(step, 200) == pytest.approx(1.96 * error, rel=0.01)
    bode = fit.plot_bode(omega=[1e-5, 1]).axes[0]
    assert half_band(bode, 1e-5) == pytest.approx(1.96 * 8.686 * error / fit.model.gain, rel=0.01)


def test_phase_band_carries_the_error_of_the_delay(fit):
    phase = fit.plot_bode(omega=[1, 1e3]).axes[1]
    expected = 1.96 * np.degrees(1e3 * fit.stderr["delay"])
    assert half_band(phase, 1e3) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "model",
    [
        fr.TransferFunction([2], [1]),
        fr.TransferFunction([0], [1, 1]),
        fr.TransferFunction([1], [1, 0, 0]),
        fr.TransferFunction([1], [1, 0, 4]),
        fr.TransferFunction([1], [1, -1], delay=2),
        fr.TransferFunction([1, 2], [1, 0], dt=1),
        fr.StateSpace([[-1, 0], [0, 0]], np.eye(2), np.eye(2), 0),
    ],
)
def test_odd_models_give_finite_axes(model):
    for figure in (model.plot_step(), model.plot_bode(), model.plot_poles()):
        assert np.isfinite([axis.axis() for axis in figure.axes]).all()


def test_plots_use_the_given_axes_and_name_the_time_unit(fit):
    figure, axes = plt.subplots(6)
    assert fit.plot_step(axes[0]) is fit.plot_bode(axes[1:3]) is fit.plot_poles(axes[3]) is figure
    assert fit.plot_correlations(axes[4:]) is figure
    assert (axes[0].get_xlabel(), axes[0].get_ylabel()) == ("time (min)", "flow")
    assert axes[3].lines[0].get_xdata() == pytest.approx([-1 / fit.params["tau"]])
    assert np.array_equal(axes[4].lines[0].get_ydata(), fit.checks.checks[0].correlation)
    with pytest.raises(fr.DataError, match="takes 2 Axes"):
        fit.plot_bode(axes[0])


def test_compare_draws_each_fit_under_its_name(fit):
    fits, fresh = {"_lag": fit, "$x_$": fr.fit_oe(record(), 2, 1, 3)}, record(1)
    figure = fr.compare(fits, fresh)
    figure.canvas.draw()
    labels = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert labels[1:] == [f"{name}: RT2 {f.validate(fresh).rt2:.4f}" for name, f in fits.items()]
    assert len(fr.compare(fits, kind="bode").axes[0].collections) == 2
    with pytest.raises(fr.FitError, match="different planes"):
        fr.compare(fits, kind="poles")
    with pytest.raises(fr.DataError, match="same records"):
        fr.compare([fit, fr.fit_process(fresh)])
