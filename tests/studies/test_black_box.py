import numpy as np
import pytest
from scipy import signal

import freerun as fr
from studies import black_box

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")


def test_every_share_multiplies_back_to_the_polynomial():
    roots = np.array([0.5, -0.2, 0.6 + 0.3j, 0.6 - 0.3j])
    shares = list(black_box.shares(roots))
    assert len(shares) == 8
    for first, second in shares:
        np.testing.assert_allclose(np.convolve(first, second), np.poly(roots), atol=1e-12)


def test_the_best_sharing_puts_each_filter_on_its_own_side():
    rng = np.random.default_rng(0)
    front, back = signal.cheby1(3, 0.5, 0.2)[1], signal.butter(3, 0.1)[1]
    u = rng.standard_normal(1500)
    x = signal.lfilter([front.sum()], front, u)
    y = signal.lfilter([0, back.sum()], back, np.minimum(x, 0.4))
    data = fr.Data(y + 1e-3 * rng.standard_normal(len(y)), u)
    linear = fr.TransferFunction([front.sum() * back.sum()], np.convolve(front, back), dt=1.0)
    fits = [black_box.fit_sandwich(data, pair, 6, 15) for pair in black_box.filter_pairs(linear)]
    best = min(fits, key=lambda fit: fit.rmse)
    assert best.rmse < 1.2e-3
    np.testing.assert_allclose([best.params[f"xa{k}"] for k in (1, 2, 3)], -front[1:], atol=0.05)


def test_part_of_the_wiener_hammerstein_record_gets_below_a_millivolt(records):
    data = black_box.record(records / "wiener_hammerstein", "estimation")
    fit = black_box.fit_sandwich(data[:10000], black_box.best_filters(data[:20000]), 12, 40)
    assert fit.validate(data[80000:], warmup=black_box.WARMUP).rmse < 1e-3


def test_play_in_the_valve_explains_most_of_the_pilot_plants_error(records):
    data = black_box.record(records / "pilot_plant", "estimation", "valve_voltage", "level")
    without, with_play = (
        fr.fit_equation(data, black_box.tank_formula(play, 2, "level[n-1]"), start={"floor": 120})
        for play in (False, True)
    )
    assert with_play.rmse**2 < without.rmse**2 / 3
