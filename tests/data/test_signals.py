import numpy as np
import pytest
from scipy import signal

import freerun as fr
from freerun import signals


def test_prbs_has_the_autocorrelation_of_a_maximum_length_sequence():
    u = signals.prbs(2 * 127 * 3, hold=3, bits=7, amplitude=2, offset=10, seed=4)
    assert set(u) == {8, 12} and (u[:381] == u[381:]).all() and (u[::3] == u[2::3]).all()
    levels = (u[:381:3] - 10) / 2
    assert [levels @ np.roll(levels, lag) for lag in range(127)] == [127] + [-1] * 126


def test_multisine_is_flat_in_its_band_with_a_low_peak():
    u = signals.multisine(2000, period=1000, dt=0.01, band=(0.5, 10))
    size = np.abs(np.fft.rfft(u[:1000]))
    np.testing.assert_allclose(size / size[5], np.isin(np.arange(501), range(5, 101)), atol=1e-9)
    assert np.abs(u).max() == 1 and 1 / u.std() < 1.6 and (u[:1000] == u[1000:]).all()
    sparse = np.abs(np.fft.rfft(signals.multisine(1000, tones=30)))
    assert np.count_nonzero(sparse > 1e-6) == 30 and sparse[200] > 1


@pytest.mark.parametrize("method", ["linear", "logarithmic"])
def test_chirp_agrees_with_scipy(method):
    u = signals.chirp(500, band=(0.1, 2), dt=0.1, logarithmic=method == "logarithmic")
    expected = signal.chirp(0.1 * np.arange(500), 0.1, 50, 2, method, phi=-90)
    np.testing.assert_allclose(u, expected, atol=1e-9)


def test_steps_keep_to_their_lengths_and_levels():
    u = signals.steps(5000, hold=(3, 6), amplitude=5, offset=50)
    assert set(np.diff(np.flatnonzero(np.diff(u)))) == {3, 4, 5, 6}
    assert len(u) == 5000 and 45 <= u.min() < 46 and 54 < u.max() <= 55


@pytest.mark.parametrize("make", [signals.prbs, signals.multisine, signals.steps])
def test_only_another_seed_gives_another_signal(make):
    assert (make(300) == make(300)).all() and (make(300) != make(300, seed=1)).any()


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (signals.prbs, {"hold": 0}, "hold"),
        (signals.prbs, {"bits": 40}, "at most 32"),
        (signals.multisine, {"band": (1, 9), "dt": 0.1}, "half the sampling rate, 5"),
        (signals.multisine, {"tones": 50}, "too few"),
        (signals.chirp, {"band": (0, 0.1)}, "cannot start at 0"),
        (signals.steps, {"hold": (9, 3)}, "longest hold"),
        (signals.steps, {"amplitude": np.nan}, "amplitude"),
    ],
)
def test_mistake_is_named(make, options, cause):
    with pytest.raises(fr.DataError, match=cause):
        make(100, **options)
