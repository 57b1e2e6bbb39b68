import numpy as np
import pytest

from freerun import DataError, read


def segment(first, rows, *, second=0.0, x0=0.0, step=0.25, stamped=False, name="y"):
    head = [
        "\t",
        "Channels\t2\t\t",
        f"Samples\t{rows}\t{rows}\t",
        "Date" + "\t2024/03/01" * 2 + "\t",
        "Time" + f"\t09:00:{second:022.19f}" * 2 + "\t",
        "X0" + f"\t{x0:.16E}" * 2 + "\t",
        "Delta_X" + f"\t{step:f}" * 2 + "\t",
        "***End_of_Header***\t\t\t",
        f"X_Value\tu\t{name}\tComment",
    ]
    stamps = (f"{x0 + step * k:f}" * stamped for k in range(rows))
    return head + [f"{t}\t1.5\t{first + k:f}" for k, t in enumerate(stamps)]


@pytest.fixture(params=["Tab", "Comma", "decimal comma"])
def load(request, tmp_path):
    def load(*segments, stamped=False):
        head = [
            "LabVIEW Measurement\t",
            f"Separator\t{'Comma' if request.param == 'Comma' else 'Tab'}",
            "Decimal_Separator\t.",
            "Multi_Headings\tYes",
            f"X_Columns\t{'One' if stamped else 'No'}",
            "***End_of_Header***\t",
        ]
        text = "\r\n".join(sum(segments, head)) + "\r\n"
        mark = {"Tab": ",", "Comma": "\t", "decimal comma": "."}[request.param]
        (tmp_path / "log.lvm").write_bytes(text.replace(mark, ",").encode())
        data = read(tmp_path / "log.lvm", inputs="u", outputs="y")
        np.testing.assert_array_equal(data.y[:, 0], np.arange(len(data)))
        return data

    return load


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize(
    ("later", "start"),
    [({}, 1), ({"second": 1.01}, 1), ({"x0": 1}, 1), ({"second": 7.5}, 7.5), ({"x0": 7.5}, 7.5)],
)
def test_a_segment_follows_on_or_after_its_pause(load, stamped, later, start):
    parts = segment(0, 4, stamped=stamped), segment(4, 2, stamped=stamped, **later)
    assert load(*parts, stamped=stamped).t.tolist() == [0, 0.25, 0.5, 0.75, start, start + 0.25]


def test_a_rounded_step_opens_no_gap(load):
    parts = (segment(3000 * k, 3000, second=k, step=1 / 3000) for k in range(3))
    assert load(*parts).dt == pytest.approx(0.000333)


def test_one_sample_a_segment_is_timed_by_the_headers(load):
    parts = (segment(k, 1, second=0.125 * k, step=1) for k in range(5))
    assert load(*parts).dt == 0.125


def test_blank_lines_and_another_rate(load):
    data = load(segment(0, 2), [""], segment(2, 2, step=1), ["", ""])
    assert data.t.tolist() == [0, 0.25, 0.5, 1.5]


def test_segments_that_make_no_record_are_refused(load):
    with pytest.raises(DataError, match="different channels"):
        load(segment(0, 2), segment(2, 2, name="z"))
    with pytest.raises(DataError, match="no rows"):
        load(segment(0, 0))
