"""Time counts samples only where the source has no clock."""

import numpy as np
import pandas as pd
import pytest

from freerun import Data, DataError, TransferFunction, read

K = np.arange(30)
T, U, Y = 5 + 0.25 * K, np.sin(K), np.cos(K)
WARMING = 21 + np.sqrt(K)
DATES = pd.date_range("2024-03-30 22:00", periods=30, freq="15min")


def frame(columns=(), index=None):
    return pd.DataFrame({**dict(columns), "u": U, "y": Y}, index)


def record(source, **options):
    return read(source, inputs="u", outputs="y", **options)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        *((name, None) for name in ["timestamps", "Relative Time", "simtime", "t_rel", "ts"]),
        *((name, None) for name in ["UnixTime", "header.stamp", "epoch", "X_Value", "uptime"]),
        *((name, "s") for name in ["Test_Time(s)", "Zeit [s]", "ElapsedSeconds", "Temps (s)"]),
        *((name, "ms") for name in ["time_boot_ms", "millis", "Time since start (ms)", "tMs"]),
        *((name, "µs") for name in ["TimeUS", "TIMEUS", "timestampus"]),
    ],
)
def test_a_loggers_name_for_its_clock(name, unit, tmp_path):
    frame({name: T}).to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    for source in (frame({name: T}), tmp_path / "log.csv"):
        data = record(source)
        assert (data.start, data.dt, data.time_unit) == (5, 0.25, unit)


@pytest.mark.parametrize(
    "others",
    [
        {"dead_time": 3 + Y, "start_time": 7.0, "time_zone": "CET", "clock": K % 2},
        {"T_abs": 273 + WARMING, "T (°C)": WARMING, "Ts": WARMING, "TT": WARMING},
        {"pump_on_time": np.cumsum(U > 0), "sample": K, "estimate": T},
    ],
)
def test_a_measurement_is_no_clock(others):
    assert record(frame(others)).dt == 1
    assert record(frame({**others, "TimeUS": T})).dt == 0.25


@pytest.mark.parametrize(
    "columns",
    [
        {"time": T, "Relative Time": K},
        {"T": Y, "time": T},
        {"T": Y, "Relative Time": T},
        {"timestamps": T, "sim_time": T},
    ],
)
def test_the_plainer_of_two_clocks_is_taken(columns):
    assert record(frame(columns)).dt == 0.25


def test_a_row_of_units_tells_a_temperature_from_time(tmp_path):
    rows = frame({"T": WARMING, "millis": T}).to_csv(index=False, header=False)
    (tmp_path / "log.csv").write_text("T,millis,u,y\ndegC,-,V,V\n" + rows)
    data = record(tmp_path / "log.csv")
    assert (data.dt, data.time_unit) == (0.25, "ms")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"TimeUS": 1000 * T, "time_boot_ms": T}, "TimeUS, time_boot_ms.*time.*dt"),
        ({"T": WARMING, "timestamps": T}, "T, timestamps.*time.*dt"),
        ({"Step Time": T}, '"Step Time".*time.*dt'),
        ({"sample_rate": 4.0}, '"sample_rate".*dt'),
        ({"Unnamed: 0": T}, '"Unnamed: 0".*time.*dt'),
        ({"timestamps": Y}, "backward"),
        ({"Relative Time": K % 20}, "backward"),
        ({"Relative Time": [*T[:-1], "end"]}, '"end" in data row 30'),
    ],
)
def test_a_doubtful_or_faulty_clock_is_not_passed_over(columns, message):
    with pytest.raises(DataError, match=message):
        record(frame(columns))
    assert record(frame(columns), dt=2).dt == 2


def test_a_column_of_constants_is_no_clock():
    assert record(frame({"Ts": 60.0}), constants={"supply": "Ts"}).constants == {"supply": 60}


def test_a_file_with_no_header_may_have_a_clock(tmp_path):
    path = tmp_path / "log.txt"
    np.savetxt(path, np.c_[10 * K, Y], fmt="%g")
    with pytest.raises(DataError, match='column "0"'):
        read(path, outputs=1)
    np.savetxt(path, np.c_[K + 1, Y], fmt="%g")
    assert read(path, outputs=1).dt == 1


INDEXES = {
    "floats": (pd.Index(T), 0.25, None),
    "single precision": (pd.Index(np.float32(0.1 * K)), pytest.approx(0.1), None),
    "named floats": (pd.Index(T, name="x"), 0.25, None),
    "integers named for time": (pd.Index(20 * K, name="time_ms"), 20, "ms"),
    "durations": (pd.to_timedelta(T, unit="min"), 15, "s"),
    "dates": (DATES, 900, "s"),
    "dates with a zone": (DATES.tz_localize("UTC").tz_convert("Europe/Paris"), 900, "s"),
    "dates as text": (DATES.astype(str), 900, "s"),
    "periods": (pd.period_range("2024-01-01", periods=30, freq="D"), 86400, "s"),
    "a level": (pd.MultiIndex.from_product([["a"], DATES], names=["site", "at"]), 900, "s"),
    "rows": (pd.RangeIndex(30), 1, None),
    "every third row": (pd.RangeIndex(0, 90, 3), 1, None),
    "filtered rows": (pd.Index(K**2, name="row"), 1, None),
    "labels": (pd.Index([f"s{k}" for k in K]), 1, None),
}


@pytest.mark.parametrize(("index", "dt", "unit"), INDEXES.values(), ids=INDEXES)
def test_an_index_of_times_is_the_clock(index, dt, unit):
    table = frame(index=index)
    for data in (
        record(table),
        Data(table.y, table[["u"]]),
        Data(table.y, U),
        Data(Y, table.u),
        Data(table.y, pd.Series(U)),
    ):
        assert (data.dt, data.time_unit) == (dt, unit)
        np.testing.assert_array_equal(np.c_[data.u, data.y], np.c_[U, Y])
    assert record(table, dt=7).dt == Data(table.y, dt=7).dt == Data(table.y, t=7 * K).dt == 7


def test_an_index_of_dates_keeps_its_zone_and_takes_a_unit():
    dates = DATES.tz_localize("Asia/Tokyo")
    data = Data(pd.Series(Y, dates), pd.Series(U, dates.tz_convert("UTC")), time_unit="min")
    assert (data.dt, str(data.dates[0])) == (15, "2024-03-30 22:00:00+09:00")


def test_an_index_yields_to_a_column_of_time_and_takes_no_columns_number():
    data = read(frame({"t": 2 * K}, index=T), outputs=2)
    assert (data.dt, data.y[:, 0].tolist()) == (2, Y.tolist())


def test_parquet_keeps_an_index_of_floats(tmp_path):
    frame(index=T).to_parquet(tmp_path / "log.parquet")
    assert record(tmp_path / "log.parquet").dt == 0.25


def test_a_model_is_simulated_on_an_index_of_floats():
    response = TransferFunction([1], [1, 1]).simulate(pd.Series(1.0, T), initial="zero")
    np.testing.assert_allclose(response[:, 0], 1 - np.exp(5 - T), atol=1e-12)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (T, T + 0.25),
        (T, DATES),
        (DATES, DATES.tz_localize("UTC")),
        (pd.Index(T, name="t_s"), pd.Index(T, name="t_ms")),
    ],
)
def test_y_and_u_on_different_clocks_are_refused(one, other):
    y, u = pd.Series(Y, one), pd.Series(U, other)
    with pytest.raises(DataError, match="different times: sample 0.*dt or t"):
        Data(y, u)
    assert Data(y, u, dt=2).dt == 2


def test_clocks_that_differ_by_rounding_are_one():
    assert Data(pd.Series(Y, 0.1 * K), pd.Series(U, K / 10)).dt == 0.1


def test_an_index_out_of_order_is_refused():
    with pytest.raises(DataError, match="from the index.*backward"):
        Data(pd.Series(Y, DATES[::-1]))
