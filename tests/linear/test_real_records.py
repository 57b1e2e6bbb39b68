"""Public records, under default settings."""

import pytest

import freerun as fr

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")


def test_hair_dryer(records):
    path = records / "daisy_hair_dryer/hair_dryer.csv"
    params = fr.fit_process(fr.read(path, inputs="heater_voltage", outputs="temperature")).params
    found = [params[name] for name in ("gain", "tau", "delay")]
    assert found == pytest.approx([0.97, 0.38, 0.22], abs=0.005)


def test_winding_from_three_inputs(records):
    inputs = ["I1_setpoint", "S2_setpoint", "I3_setpoint"]
    data = fr.read(records / "winding_captain/estimation.csv", inputs=inputs, outputs="S2")
    assert fr.fit_tf(data, 1).rt2 >= 0.986


def test_tclab_with_its_jittered_stamps(records):
    data = fr.read(records / "tclab/step_test.csv", inputs=["Q1", "Q2"], outputs=["T1", "T2"])
    assert data.dt is None
    best = {"plain": True, "initial": "estimate"}
    for fit in (fr.fit_process(data, **best), fr.fit_tf(data, 2, 0, **best)):
        assert fit.scores["rt2"].min() >= 0.997
        assert fit.model.poles.real.max() <= 0
        assert fit.validate(data).rt2 == pytest.approx(fit.rt2, abs=1e-5)


def test_best_free_run_of_the_ball_and_beam_is_not_stable(records):
    path = records / "daisy_ball_and_beam/ball_and_beam.csv"
    fit = fr.fit_tf(
        fr.read(path, inputs="angle", outputs="position"), 2, 0, plain=True, initial="estimate"
    )
    assert fit.rt2 > 0.93 and "unstable" in fit.warnings[0]


def test_winding_from_five_inputs_validates_on_its_second_half(records):
    inputs = ["S1", "S2", "S3", "I1_setpoint", "I3_setpoint"]
    data = fr.read(records / "daisy_winding/winding.csv", inputs=inputs, outputs=["T1", "T3"])
    scores = fr.fit_tf(data[:1250], 1).validate(data[1250:]).scores["rt2"]
    assert scores["T1"] > 0.85 and scores["T3"] > 0.67
