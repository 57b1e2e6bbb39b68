from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from freerun import DataError, fit_tf, read

FRAME = pd.DataFrame({"t": [0, 0.5, 1, 1.5], "u": [1234.5, -2, 3, 4], "y": [0.25, 6, 7, -8]})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_is_frame(path, **options):
    data = read(path, **{"inputs": "u", "outputs": "y"} | options)
    np.testing.assert_array_equal(np.c_[data.t, data.u, data.y], FRAME)
    return data


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="log.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    "text",
    [
        EUROPEAN,
        EUROPEAN.replace("1234", "1.234"),
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace(";", " "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-", "−"),
        CLEAN.replace("\n", ",\r\n\r\n"),
        "Rig 4\n2024-01-05\nOperator,Kim\nGain,2\n\n" + CLEAN + "Total,1,2\n",
        "T , U (V),Y\n" + BODY,
        "t,u,y\ns,V,furlong\n" + BODY,
        ",Rig,Rig\nt,u,y\n" + BODY,
        "# t u y\n" + BODY.replace(",", " "),
        't,"u\n(V)",y\n' + BODY,
        FRAME[::-1].to_csv(),
        "\ufeff\n\n  \n" + CLEAN,
        '\ufeff"t",u,y\n' + BODY,
        ("Rig 4\n\n" + CLEAN).replace("\n", "\r"),
        'Pipe 4" wide\n\n' + CLEAN,
        "Rig 4\r\n\r\n" + CLEAN.replace(",", " "),
    ],
)
def test_text_as_people_save_it(saved, text):
    assert_is_frame(saved(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(saved, encoding):
    assert_is_frame(saved("t,u,Höhe °C\n" + BODY, encoding=encoding), outputs="Höhe °C")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_long_file_with_a_late_mark_and_an_unused_name(saved, encoding):
    text = "t;y;é\n" + "".join(f"{k};{k},5\n" for k in range(300_000)) + "300000;défaut\n"
    data = read(saved(text, encoding=encoding), outputs="y", missing="défaut")
    np.testing.assert_array_equal(data.y[:, 0], [*np.arange(0.5, 300_000), np.nan])


@pytest.mark.parametrize("title", ["", "Rig 4\n"])
def test_columns_go_by_number_without_a_header(saved, title):
    assert_is_frame(saved(title + BODY), time=0, inputs=1, outputs={"y": 2})


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("t;y\n0;1.234\n1;2.345\n", None, 1.234),
        ("t;y\n0;1,234\n1;2,345\n", None, 1.234),
        ("t;y\n0;1.234\n1;2.345\n", ",", 1234),
        ("t\ty\n0\t1,234\n1\t2,345\n", ".", 1234),
        ("y\n1,5\n2,25\n", None, 1.5),
    ],
)
def test_decimal_mark(saved, text, decimal, value):
    assert read(saved(text), outputs="y", decimal=decimal).y[0, 0] == value


@pytest.mark.parametrize(
    ("form", "timezone"),
    [
        ("%Y-%m-%d %H:%M%z", None),
        ("%d.%m.%Y %H:%M %Z", None),
        ("%d/%m/%Y %H:%M", "Europe/Paris"),
        ("%Y-%m-%d,%I:%M:%S %p", "Europe/Paris"),
    ],
)
def test_clock_change_leaves_the_record_even(saved, form, timezone):
    dates = pd.date_range("2024-10-26 23:00", periods=12, freq="30min", tz="Europe/Paris")
    rows = [f"{date:{form}},{k}" for k, date in enumerate(dates)]
    for order in (rows, rows[::-1]):
        path = saved("\n".join(["date,time,y" if "," in form else "date,y", *order]))
        data = read(path, outputs="y", timezone=timezone)
        assert (data.dt, data.y[:, 0].tolist()) == (1800, list(range(12)))


def test_times_of_day_pass_midnight(saved):
    assert read(saved("clock,y\n23:58,1\n23:59,2\n00:00,3\n"), outputs="y").dt == 60


def test_workbook_sheet_is_found_or_named(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="First", index=False, startrow=2, startcol=1)
        (2 * FRAME).to_excel(book, sheet_name="Second", index=False)
    assert_is_frame(path)
    assert read(path, outputs="y", sheet="second").dt == read(path, outputs="y", sheet=2).dt == 1
    with pytest.raises(DataError, match="Notes, First, Second"):
        read(path, outputs="y", sheet="Third")


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_older_and_open_workbooks(suffix):
    """Each has notes, FRAME under a title, and a sheet with dates, a gap and a flag."""
    path = Path(__file__).with_name("workbooks") / f"rig.{suffix}"
    assert_is_frame(path)
    data = read(path, sheet="Log", inputs="pump", outputs="level")
    assert (
        data.dates.tolist() == pd.date_range("2024-02-28 23:00", periods=4, freq="30min").tolist()
    )
    np.testing.assert_array_equal(np.c_[data.u, data.y].T, [[1, 0, 0, 1], [1.5, np.nan, 3, 4]])
    assert read(path, sheet="Clock", outputs="level").dt == 30


def test_parquet(tmp_path):
    FRAME.set_index("t").to_parquet(tmp_path / "log.parquet")
    assert_is_frame(tmp_path / "log.parquet")


def test_instruments_state_their_own_time(saved):
    rows = [f"{k},{u},{y}" for k, (_, u, y) in enumerate(FRAME.to_numpy())]
    scope = "\n".join(["X,u,y,Start,Increment,", "Sequence,Volt,Volt,0,5e-1,", *rows])
    header = (
        "LabVIEW Measurement;\nSeparator;Tab\nDecimal_Separator;,\nX_Columns;No\n"
        "***End_of_Header***;\n;\nChannels;2;;\nX0;0,0;0,0;\nDelta_X;0,5;0,5;\n"
        "***End_of_Header***;;;\nX_Value;u;y;Comment\n"
    )
    values = "".join(f";{row.partition(';')[2]}\n" for row in EUROPEAN.splitlines()[1:])
    for path in (saved(scope), saved((header + values).replace(";", "\t"), "log.lvm")):
        assert assert_is_frame(path).time_unit == "s"


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods", "parquet", "mat", "lvm"])
def test_damaged_file_is_a_data_error(saved, suffix):
    with pytest.raises(DataError, match=f"log.{suffix}"):
        read(saved("nonsense", f"log.{suffix}"), outputs="y")


@pytest.mark.parametrize(("hold", "between"), [(None, 1), ("foh", 1.5)])
def test_join_invents_no_output(hold, between):
    driving = pd.DataFrame({"t": 0.1 * np.arange(1, 5), "u": [1, 2, 3, 4]})
    measured = pd.DataFrame({"t": [0, 0.15, 0.3, 0.9], "y": [5, 6, 7, 8]})
    data = read([measured, driving], inputs="u", outputs="y", hold=hold)
    np.testing.assert_allclose(data.t, [0.1, 0.15, 0.2, 0.3, 0.4])
    np.testing.assert_allclose(data.u[:, 0], [1, between, 2, 3, 4])
    np.testing.assert_array_equal(data.y[:, 0], [np.nan, 6, np.nan, 7, np.nan])


def test_join_does_not_hold_an_input_over_skipped_rows():
    days = pd.date_range("2024-01-01", periods=30)
    sources = [pd.DataFrame({"y": 1.0}, days), pd.DataFrame({"u": 1.0}, days.delete([9, 10]))]
    with pytest.raises(DataError, match="fill"):
        read(sources, inputs="u", outputs="y")
    assert read(sources, inputs="u", outputs="y", fill=0).u.sum() == 28


@pytest.mark.parametrize(
    ("file", "column", "rows", "dt", "first", "last"),
    [
        ("rigol/DS2072A-1.csv", "CH1", 1400, 5e-6, 0.024, 0.304),
        ("labview/long_single_header_multi_ch.lvm", "m_2", 16384, 0.000977, 0.24444, 0.263686),
        ("plant_xlsx/20180401_pump_sensor_data.xlsx", "sensor_00", 1440, 60, 2.465394, 2.448669),
        ("decimal_comma/Dinsl.csv", "Tf [degC]", 8377, 60, 21.19, 25.75),
        ("hydrology_gaps/pq_cotter.csv", 1, 15339, 86400, 49.8405, np.nan),
        ("mat_v5/randomStepSequence.mat", "y", 8150, 0.1, 0.00196653638, 0.00706778554),
        ("mat_v73/posemat7.mat", "zn", 16782, 1, 2498, 2739),
        ("mat_v73/aquisicao_02_mpc_modelo_NARX.mat", "In1", 56748, 1e-3, 0.91578983, 1.13054352),
    ],
)
def test_real_files(records, file, column, rows, dt, first, last):
    data = read(records / f"user_{file}", outputs=column)
    assert (len(data), data.dt) == (rows, pytest.approx(dt, rel=1e-4))
    np.testing.assert_allclose(data.y[[0, -1], 0], [first, last])


def test_groundwater_is_joined_and_fitted(records):
    files = sorted((records / "user_groundwater").glob("*.csv"))
    data = read(files, outputs="head", inputs=["rain", "evap"])
    assert (len(data), np.isfinite(data.y).sum()) == (13454, 644)
    assert fit_tf(data, 1).rt2 >= 0.93
