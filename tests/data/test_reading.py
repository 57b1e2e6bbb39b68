import numpy as np
import pandas as pd
import pytest

from freerun import DataError, read


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read(path, **{"outputs": "y"} | options)

    return read_text


def test_columns_are_renamed_and_the_clock_is_found(read_text):
    text = "\ufeffTime (ms), Valve %,y,note\r\n5,1,0.1,a\r\n\r\n7,0,,b\r\n9,1,0.3,c\r\n,,,\r\n"
    data = read_text(text, inputs={"valve": "Valve %"})
    assert (data.inputs, data.unread, data.time_unit) == (("valve",), ("note",), "ms")
    assert (data.start, data.dt) == (5, 2)
    np.testing.assert_array_equal(data.y[:, 0], [0.1, np.nan, 0.3])


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y", "%d %b %Y", "%Y%m%d"]
)
def test_dates_count_from_the_earliest(read_text, form):
    dates = pd.date_range("2024-01-30", periods=5)
    rows = [f"{date:{form}},{k}" for k, date in enumerate(dates)]
    for order in (rows, rows[::-1]):
        data = read_text("\n".join(["date,y", *order]), time_unit="days")
        assert data.t.tolist() == data.y[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_spreadsheet_day_numbers_are_dates(read_text):
    assert read_text("Date,y\n45292,1\n45292.5,2\n", time_unit="h").t.tolist() == [0, 12]


def test_ambiguous_dates_need_dayfirst(read_text):
    text = "when,y\n01/02/2024,1\n01/03/2024,2\n"
    with pytest.raises(DataError, match="dayfirst"):
        read_text(text)
    assert read_text(text, dayfirst=True, time_unit="d").dt == 29
    assert read_text(text, dayfirst=False).dt == 86400


def test_index_of_dates_is_even_across_a_clock_change():
    index = pd.date_range("2024-03-30 22:00", periods=8, freq="h", tz="Europe/Paris")
    assert read(pd.DataFrame({"y": range(8)}, index), outputs="y", time_unit="h").dt == 1


def test_blank_line_in_a_lone_column_is_a_missing_sample(read_text):
    np.testing.assert_array_equal(read_text("y\n1\n\n3\n\n").y[:, 0], [1, np.nan, 3])


@pytest.mark.parametrize(("fill", "value"), [("previous", 1), ("linear", 2), (0, 0)])
def test_inputs_are_filled_on_request_and_outputs_never(read_text, fill, value):
    data = read_text(
        "t,u,y\n0,1,5\n1,-99,bad\n4,5,7\n", inputs="u", missing=[-99, "bad"], fill=fill
    )
    assert data.u[:, 0].tolist() == [1, value, 5]
    assert np.isnan(data.y[1, 0])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("t,flow\n0,1\n", {"outputs": "Flw"}, 'log.csv; it has: t, flow. Did you mean "flow"'),
        ("t,u,y\n0,,1\n1,1,2\n", {"inputs": "u"}, "fill"),
        ("t,u,y\n0,,1\n1,1,2\n", {"inputs": "u", "fill": "previous"}, "missing at sample 0"),
        ("t,y\n0,1\n1,2x\n", {}, '"2x" in data row 2'),
        ("t,y\n0,1,5\n1,2,5\n", {}, "more values in data row 1"),
        ("t\ty\n0\t1,234\n1\t2,500\n", {}, "decimal="),
        ("t,y,y\n0,1,2\n", {}, "more than one"),
        ("t,day,y\n0,1,2\n", {}, "several columns"),
        ("t,y\n0,1\n,2\n", {}, "needs its time"),
        ("t,y\n0,1\n2,1\n1,1\n", {}, "backward"),
        ("date,y\n2024-01-01,1\nsoon,2\n", {}, "not a date"),
        ("t,y\n0,\n1,\n", {}, "no values"),
        ("t,y\n", {}, "no rows"),
        ("", {}, "empty"),
        ("t,y\n2024-10-27 02:30,1\n2024-10-27 02:00,2\n2024-10-27 03:00,2\n", {}, "timezone"),
    ],
)
def test_unusable_file_is_refused_with_its_cause(read_text, text, options, cause):
    with pytest.raises(DataError, match=cause):
        read_text(text, **options)


def test_absent_file_is_a_data_error(tmp_path):
    with pytest.raises(DataError, match="absent.csv"):
        read(tmp_path / "absent.csv", outputs="y")


def test_real_clocks(records):
    river = read(records / "canning/canning.csv", outputs="flow")
    assert (len(river), river.dt, river.time_unit) == (701, 1, "d")
    assert read(records / "daisy_hair_dryer/hair_dryer.csv", outputs="temperature").dt == 0.08
    assert read(records / "tclab/step_test.csv", outputs=["T1", "T2"]).dt is None


GAPPY = "date,u,y\n2024-01-01,,1\n2024-01-02,2,2\n2024-01-03,,3\n2024-01-04,4,4\n2024-01-05,5,5\n"


def test_rows_keep_their_time_and_ignore_gaps_outside(read_text):
    data = read_text(GAPPY, inputs="u", time_unit="d", rows=slice(-2, None))
    assert (data.t.tolist(), data.u[:, 0].tolist()) == ([3, 4], [4, 5])
    assert data.between("2024-01-05").y.tolist() == [[5]]
    assert read_text(GAPPY, inputs="u", rows=slice(2, 4), fill="previous").u.tolist() == [[2], [4]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (slice(1, 4), r"sample 2 \(1 in all"),
        (slice(9, 12), "select nothing"),
        (slice("a", None), "forward slice"),
        (3, "give a slice"),
    ],
)
def test_unusable_rows_are_refused(read_text, rows, message):
    with pytest.raises(DataError, match=message):
        read_text(GAPPY, inputs="u", rows=rows)


def test_constants_are_passed_on(read_text):
    assert read_text(GAPPY, constants={"area": 148}).constants == {"area": 148}


@pytest.mark.parametrize("name", ["τ", "Δp", "Ω", "°C"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, name):
    rows = "".join(f"{k},{k % 3}\n" for k in range(30))
    (tmp_path / "log.csv").write_text(f"t,{name}\n{rows}", encoding="utf-8")
    assert read(tmp_path / "log.csv", outputs=name).outputs == (name,)
