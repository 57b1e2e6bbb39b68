"""Where `simulate` and `validate` start, and that no score sees its own samples."""

import numpy as np
import pandas as pd
import pytest

import freerun as fr
from benchmarks.systems import response

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")

T = 0.5 * np.arange(600)
DEN = np.poly([-0.02, -0.3])
ESTIMATORS = {
    "tf": lambda data: fr.fit_tf(data, 2, 1, delay="auto"),
    "biproper": lambda data: fr.fit_tf(data, 2, 2, delay=1.7),
    "integrator": lambda data: fr.fit_process(data, 2, integrator=True),
    "arx": lambda data: fr.fit_arx(data, 3, 5, 4),
    "armax": lambda data: fr.fit_armax(data, 2, 2, 2, 4),
    "oe": lambda data: fr.fit_oe(data, 5, 2, 3),
    "bj": lambda data: fr.fit_bj(data, 2, 1, 1, 2, 4),
    "ss": lambda data: fr.fit_ss(data, 3),
    "continuous ss": lambda data: fr.fit_ss(data, 2, continuous=True),
    "difference": lambda data: fr.fit_equation(
        data, "y[n] = a*y[n-1] + b*y[n-2] + c*u[n-4] + d*u[n-5] + e"
    ),
    "differential": lambda data: fr.fit_equation(data, "x' = u - a*x; y' = b*x - c*y + d*u + e"),
    "narx": lambda data: fr.fit_narx(data, (2, 5), 1),
}


def record(seed, t=T):
    rng = np.random.default_rng(seed)
    u = 5 + np.repeat(rng.normal(size=40), 15)
    y = response([0.1, 0.01], DEN, u, t, 1.7, lambda poles: rng.normal(size=2))
    return fr.Data(y + 0.02 * rng.normal(size=600), u, t=t)


DATA = record(0)


@pytest.fixture(scope="module", params=ESTIMATORS)
def fit(request):
    return ESTIMATORS[request.param](DATA[:400])


def test_fitted_record_is_retraced_and_its_sequel_continues(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for each in (fit, fr.load(tmp_path / "fit.json")):
        whole = each.simulate(DATA)
        assert whole[:400] == pytest.approx(fit.simulated, abs=1e-6)
        assert each.validate(DATA[:100]).simulated == pytest.approx(whole[:100], abs=1e-6)
        for first in (399, 400):
            sequel = each.validate(DATA[first:])
            assert sequel.warmup == 0
            assert sequel.simulated == pytest.approx(whole[first:], abs=1e-6)


@pytest.mark.parametrize("other", [DATA, DATA[400:], DATA[450:], record(1)], ids=range(4))
def test_run_does_not_depend_on_a_sample_that_is_scored(fit, other):
    check = fit.validate(other)
    spoiled = other.y.copy()
    spoiled[check.warmup :] += np.random.default_rng(0).normal(size=spoiled[check.warmup :].shape)
    assert np.array_equal(fit.validate(other.measuring(spoiled)).simulated, check.simulated)
    assert check.scores["samples"].iloc[0] == len(other) - check.warmup


@pytest.mark.parametrize("name", ["tf", "oe", "ss", "difference", "differential"])
def test_short_warmup_finds_the_state_of_another_record(name):
    fit = ESTIMATORS[name](DATA)
    for seed in range(1, 6):
        check = fit.validate(record(seed))
        assert 0 < check.warmup <= 60
        assert check.rmse < max(3 * fit.rmse, 0.1)


def test_uneven_record_is_continued():
    data = record(2, np.cumsum(np.random.default_rng(0).uniform(0.2, 0.8, 600)))
    gap = data.t[400] - data.t[399]
    assert gap < np.diff(data.t[:400]).max()
    for name in ("tf", "continuous ss", "differential"):
        fit = ESTIMATORS[name](data[:400])
        assert fit.validate(data[400:]).simulated == pytest.approx(fit.simulate(data)[400:])


def test_next_file_is_known_by_its_dates():
    dates = pd.date_range("2030-01-01", periods=600, freq="h")
    whole, first, second = (
        fr.Data(DATA.y[rows], DATA.u[rows], t=dates[rows], time_unit="h")
        for rows in (slice(600), slice(400), slice(400, 600))
    )
    fit = ESTIMATORS["tf"](first)
    assert second.start == 0
    assert fit.validate(second).simulated == pytest.approx(fit.simulate(whole)[400:])


def test_experiments_on_one_clock_each_continue_with_their_own_values():
    u = DATA.u[:, 0]
    rooms = [fr.Data(room + response([0.2], [1, 0.1], u, T), u, t=T) for room in (10, 20, 35)]
    fit = fr.fit_equation([r[:400] for r in rooms], "y' = (room - y + k*u)/tau", per_record="room")
    assert fit.validate(rooms[::-1]).rmse < 1e-5
    assert fit.validate([each[400:] for each in rooms]).rmse < 1e-5
    assert fit.validate(rooms[2], warmup=5).rmse < 1e-5


def test_experiment_without_inputs_is_not_taken_for_the_fitted_one():
    first, second = (fr.Data(start * np.exp(-0.1 * T[:40]), t=T[:40]) for start in (1.0, 7.0))
    check = fr.fit_equation(first, "y' = -k*y").validate(second)
    assert check.warmup and check.rmse < 1e-6


@pytest.mark.parametrize("start", ["zero", "steady", [3.0]])
def test_plain_array_starts_settled_however_the_fit_began(start):
    plant, u = fr.TransferFunction([2], [8, 1]), DATA.u
    data = fr.Data(plant.simulate(u, dt=1, initial=start) + 4, u)
    for fit in (fr.fit_tf(data, 1), fr.fit_oe(data, 1, 1), fr.fit_ss(data, 1)):
        assert fit.simulate(np.full(5, 7.0))[:, 0] == pytest.approx([18] * 5)
    assert fr.fit_tf(data, 1, initial="zero", offset=False).simulate(np.full(5, 7.0))[0, 0] == 0


def test_index_of_times_is_the_clock_of_a_simulation():
    fit, t = ESTIMATORS["tf"](DATA), 2.0 * np.arange(50)
    u = pd.Series(DATA.u[:50, 0], index=t)
    assert fit.simulate(u) == pytest.approx(fit.simulate(u.to_numpy(), dt=2))


def test_unstable_plant_is_predicted_but_not_flattered():
    def logged(seed):
        rng, x, rows = np.random.default_rng(seed), 0.0, []
        for target in np.repeat(rng.normal(size=20), 40):
            y = x + 0.02 * rng.normal()
            rows.append((y, target - 3 * y))
            x = np.exp(0.05) * x + np.expm1(0.05) * rows[-1][1]
        return fr.Data(*np.transpose(rows), dt=0.05)

    fit = fr.fit_tf(logged(0), 1)
    assert fit.validate(logged(1), horizon=1).rmse == pytest.approx(0.02 * np.exp(0.05), rel=0.1)
    assert fit.validate(logged(1)).rt2 < 0
    assert fit.simulate(logged(0)) == pytest.approx(fit.simulated)
