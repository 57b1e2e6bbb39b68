import numpy as np
import pandas as pd
import pytest

from freerun import DataError, read

DAYS = pd.date_range("2020-01-01", periods=600).strftime("%Y-%m-%d")
PROSE = '# Gauge 24, on the bridge, Hesse, Germany, 5" pipe'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("at", [0, 1, 30, 550, 601])
def test_comment_lines_are_no_rows_wherever_they_stand(tmp_path, at, separator, encoding):
    lines = [
        separator.join(map(str, row))
        for row in [("date", "y"), *zip(DAYS, range(600), strict=True)]
    ]
    lines[at:at] = ["#", PROSE, "#2020-01-01,7", "## end"]
    (tmp_path / "a.csv").write_text("\n".join(lines), encoding)
    record = read(tmp_path / "a.csv", outputs="y")
    assert record.y[:, 0].tolist() == list(range(600))
    assert record.period == (DAYS[0], DAYS[-1])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("# a title\n# x y\n1 5\n# pause\n2 6\n3 7\n", [5, 6, 7]),
        ("#,y\n1,5\n2,6\n3,7\n", [5, 6, 7]),
        ("x,y\n#,m/s\n1,5\n2,6\n3,7\n", [5, 6, 7]),
        ("label,y\n#1,5\n#2,6\n#3,7\n", [5, 6, 7]),
        ("y,x\n5,1\n#N/A,2\n7,3\n", [5, np.nan, 7]),
        ("y\n5\n# pause\n6\n7\n", [5, 6, 7]),
    ],
)
def test_names_labels_and_gaps_that_begin_with_a_hash_stay(tmp_path, text, values):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_array_equal(read(tmp_path / "a.csv", outputs="y").y[:, 0], values)


def test_comment_in_a_sheet_is_no_row(tmp_path):
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame({"t": ["# gauge 24", 1, "# pause", 2], "y": [None, 5, None, 6]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert read(tmp_path / "a.xlsx", outputs="y").y[:, 0].tolist() == [5, 6]


def test_stray_word_above_dates_is_blamed_and_not_the_dates():
    with pytest.raises(DataError, match=r'"start".*not a date'):
        read(pd.DataFrame({"time": ["start", *DAYS[:9]], "y": range(10)}), outputs="y")
