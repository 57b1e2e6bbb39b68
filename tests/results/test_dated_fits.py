"""The period of a dated record, and dates against a fit that has no unit of time."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import freerun as fr

RNG = np.random.default_rng(0)
U = np.repeat(RNG.normal(size=40), 10)
Y = lfilter([0, 0.2], [1, -0.8], U) + 0.01 * RNG.normal(size=400)
DAYS = pd.date_range("2020-01-01", periods=400)


def test_summary_report_and_saved_fit_name_the_period(tmp_path):
    data = fr.Data(Y, U, t=DAYS, time_unit="d")
    fit = fr.fit_tf([data[100:366], data[:100]], 1)
    fitted, validated = "from 2020-01-01 to 2020-12-31", "from 2021-01-01 to 2021-02-03"
    assert fitted in fit.summary()
    assert validated in fit.validate(data[366:]).summary()
    fit.report(tmp_path / "fit.html", data[366:])
    page = (tmp_path / "fit.html").read_text("utf-8")
    assert fitted in page
    assert validated in page
    fit.save(tmp_path / "fit.json")
    assert fr.load(tmp_path / "fit.json").summary() == fit.summary()


@pytest.mark.parametrize("rows", [np.arange(400), np.delete(np.arange(400), [7, 93])])
def test_dates_in_seconds_are_refused_by_a_fit_in_unnamed_days(rows, tmp_path):
    bare, dated = fr.Data(Y[rows], U[rows], t=rows), fr.Data(Y[rows], U[rows], t=DAYS[rows])
    fr.fit_tf(bare, 1).save(tmp_path / "fit.json")
    for fit in (fr.fit_tf(bare, 1), fr.load(tmp_path / "fit.json")):
        for use in (fit.validate, fit.simulate):
            with pytest.raises(fr.DataError, match=r"step of 86400.*step of 1;"):
                use(dated)
        with pytest.raises(fr.DataError, match="time_unit"):
            fit.simulate(dated.u, t=dated.dates)
        assert fit.validate(fr.Data(dated.y, dated.u, t=dated.dates, time_unit="d")).rt2 > 0.99
    with pytest.raises(fr.DataError, match="step of 86400"):
        fr.fit_tf([bare, dated], 1)


def test_dates_pass_where_the_step_agrees_or_does_not_matter():
    dated = fr.Data(Y, U, t=DAYS)
    assert fr.fit_tf(fr.Data(Y, U, dt=86400), 1).validate(dated).rt2 > 0.99
    assert fr.fit_equation(fr.Data(Y, U), "y[n] = a*y[n-1] + b*u[n-1]").validate(dated).rt2 > 0.99


def test_many_records_wrap_into_a_grid_with_no_title_over_another():
    data = fr.Data(Y, U)
    figure = fr.fit_tf(data, 1).validate([data[k : k + 30] for k in range(0, 330, 30)]).plot()
    figure.draw_without_rendering()
    titles = [axis._left_title for axis in figure.axes if axis.get_title("left")]
    boxes = [each.get_window_extent() for each in (*titles, figure.axes[0].get_legend())]
    assert len(titles) == 11
    assert len({round(box.y0) for box in boxes[:-1]}) == 3
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
