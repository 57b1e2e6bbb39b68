import json

import numpy as np
import pytest

import freerun as fr

LINE_SOURCE = "Tf[n] = T0 + k*P[n]*log(t)"
EVEN = 62160 + 60.0 * np.arange(50)
UNEVEN = np.geomspace(62160, 2e5, 50)
POWER = 2 + np.sin(np.arange(50))


def fitted(t):
    y = 9 + 0.5 * POWER * np.log(t)
    return fr.fit_equation(fr.Data(y, POWER, t=t, inputs="P", outputs="Tf"), LINE_SOURCE)


@pytest.mark.parametrize("t", [EVEN, UNEVEN])
def test_an_input_without_times_runs_on_the_fitted_axis(t, tmp_path):
    fit = fitted(t)
    for _ in range(3):
        assert fit.simulate(2 * POWER)[:, 0] == pytest.approx(9 + POWER * np.log(t))
        fit.save(tmp_path / "fit.json")
        fit = fr.load(tmp_path / "fit.json")


def test_another_length_or_spacing_keeps_the_start_and_given_times_win():
    fit, u, k = fitted(EVEN), np.full(80, 2.0), np.arange(80)
    assert fit.simulate(u)[:, 0] == pytest.approx(9 + np.log(62160 + 60 * k))
    assert fit.simulate(u, dt=500)[:, 0] == pytest.approx(9 + np.log(62160 + 500 * k))
    assert fit.simulate(u, t=1 + k)[:, 0] == pytest.approx(9 + np.log(1 + k))


def test_a_model_with_no_input_retraces_its_record():
    t = 3 + 0.25 * np.arange(30)
    fit = fr.fit_equation(fr.Data(5 * np.exp(-0.4 * t), t=t), "y' = -k*y; y(0) = 5")
    assert fit.simulate()[:, 0] == pytest.approx(5 * np.exp(-0.4 * t))


def test_uneven_stamps_are_never_guessed(tmp_path):
    fit, path = fitted(UNEVEN), tmp_path / "fit.json"
    with pytest.raises(fr.DataError, match="give dt or t"):
        fit.simulate(POWER[:20])
    fit.save(path)
    fields = json.loads(path.read_text())
    path.write_text(json.dumps(fields | {"t": fields.pop("t")[::-1]}))
    with pytest.raises(fr.DataError, match="increasing"):
        fr.load(path)
    path.write_text(json.dumps(fields))
    with pytest.raises(fr.DataError, match="give t"):
        fr.load(path).simulate(POWER)
