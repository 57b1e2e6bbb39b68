import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import freerun as fr
from freerun.cli.main import main

U = np.repeat(np.random.default_rng(1).normal(size=40), 5) * (np.arange(200) > 4)
Y = 7 + lfilter([0, 0.4], [1, -0.8], U)
T = 0.5 * np.arange(200)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def table(command):
    return pd.read_csv(io.StringIO(run(command)))


def write(**columns):
    pd.DataFrame(columns).to_csv("in.csv", index=False)


@pytest.mark.parametrize("structure", ["--poles 1", "--oe 1,1", "--states 1"])
def test_a_saved_fit_gives_the_response_with_its_offset(structure):
    write(time=T, rain=U, flow=Y)
    printed = run(f"fit in.csv --inputs rain --outputs flow {structure} --json --save m.json")
    assert json.loads(printed)["params"] == fr.load("m.json").params
    for columns, option in [
        ({"time": T, "rain": U}, ""),
        ({"rain": U}, ""),
        ({"time": T, "gauge": U}, "--inputs rain=gauge"),
        ({"gauge": U}, "--inputs gauge"),
    ]:
        write(**columns)
        response = table(f"simulate m.json in.csv {option}")
        assert list(response) == ["time", "flow"]
        np.testing.assert_allclose(response, np.column_stack([T, Y]), atol=1e-6)


def test_time_is_counted_in_the_unit_of_the_fit():
    fr.fit_tf(fr.Data(Y, U, dt=0.5, time_unit="d"), 1).save("m.json")
    write(clock=[f"{12 * k}:00" for k in range(200)], u=U)
    np.testing.assert_allclose(table("simulate m.json in.csv"), np.column_stack([T, Y]), atol=1e-6)
    write(time=np.arange(200), u=U)
    assert table("simulate m.json in.csv").time[1] == 1
    write(**{"time (min)": T, "u": U})
    assert "different units" in run("simulate m.json in.csv", 1)


def test_a_channel_name_stays_text_in_a_spreadsheet():
    fr.fit_tf(fr.Data(Y, U, outputs="=1+1"), 1).save("m.json")
    write(u=U)
    run("simulate m.json in.csv --to out.csv")
    assert list(pd.read_csv("out.csv")) == ["time", "'=1+1"]


def test_a_model_with_no_input_takes_a_length_or_times():
    data = fr.Data(4 * np.exp(-0.1 * T), dt=0.5, constants={"dose": 4})
    fr.fit_equation(data, "y' = -k*y; y(0) = dose").save("m.json")
    np.testing.assert_allclose(table("simulate m.json --samples 200").y, data.y[:, 0], atol=1e-5)
    write(time=[0, 1, 10])
    response = table("simulate m.json in.csv --time time --constants dose=1")
    np.testing.assert_allclose(response.y, np.exp([0, -0.1, -1]), atol=1e-5)
    assert "--samples" in run("simulate m.json", 2)


def test_mistakes_are_named():
    fr.fit_tf(fr.Data(Y, U, inputs="rain"), 1).save("m.json")
    write(time=T, snow=U)
    assert "it has: time, snow" in run("simulate m.json in.csv", 1)
    assert "no saved fit" in run("simulate in.csv m.json", 1)
    assert "FILE with rain" in run("simulate m.json", 2)
    assert "inputs are: rain" in run("simulate m.json in.csv --inputs hail=snow", 2)


def test_help_has_examples_and_version_is_the_package():
    assert all("Examples:" in run(f"{command} --help") for command in ["", *main.commands])
    assert fr.__version__ in run("--version")


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_the_files_own_dates_are_written(zone):
    fr.fit_tf(fr.Data(Y, U, dt=0.5, time_unit="d"), 1).save("m.json")
    dates = pd.date_range("2026-01-01", periods=200, freq="12h", tz=zone)
    write(when=dates, u=U)
    response = table("simulate m.json in.csv" + f" --timezone {zone}" * bool(zone))
    assert list(response) == ["time", "date", "y"]
    assert response.date.tolist() == pd.read_csv("in.csv").when.tolist()
    np.testing.assert_allclose(response[["time", "y"]], np.column_stack([T, Y]), atol=1e-6)


def test_dates_are_not_counted_in_a_guessed_unit():
    fr.fit_tf(fr.Data(Y, U, dt=0.5), 1).save("m.json")
    write(date=pd.date_range("2026-01-01", periods=200, freq="12h"), u=U)
    assert "--time-unit" in run("simulate m.json in.csv", 1)
    np.testing.assert_allclose(table("simulate m.json in.csv --time-unit d").y, Y, atol=1e-6)


@pytest.mark.parametrize(
    ("clock", "t"), [("t", 300 + T), ("n", 300 + T), ("t", np.geomspace(300, 900, 200))]
)
def test_rows_with_no_clock_run_on_the_axis_of_the_formula(clock, t):
    y = 3 * U + np.log(t if clock == "t" else t / 0.5)
    data = fr.Data(y, U, t=t, time_unit="d")
    fr.fit_equation(data, f"y[n] = b*u[n] + c*log({clock})").save("m.json")
    write(u=U)
    for option in ["", "--time-unit days", *["--dt 0.5"] * bool(data.dt)]:
        np.testing.assert_allclose(table(f"simulate m.json in.csv {option}"), np.c_[t, y])


def test_renamed_input_is_offered_its_column():
    fr.fit_tf(fr.Data(Y, U, inputs="rain"), 1).save("m.json")
    write(**{"time": T, "Rainfall [mm]": U, "flow": Y})
    assert run("simulate m.json in.csv", 1).rstrip().endswith("--inputs rain=Rainfall")
    assert run("simulate m.json in.csv --inputs rain=Rainfall").startswith("time,y")
