import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import num2date

import freerun as fr

U = np.repeat(np.random.default_rng(0).normal(size=24), 4)
Y = fr.TransferFunction([1], [3, 1]).simulate(U, dt=1)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_every_plot_of_a_dated_record_shows_its_dates(zone):
    dates = pd.date_range("1969-03-05", periods=96, freq="h", tz=zone)
    data = fr.Data(Y, U, t=dates, time_unit="h")
    in_utc = dates.tz_convert(None) if zone else dates
    fit, later = fr.fit_tf(data, 1), data[24:]
    figures = later.plot(), fit.validate(later, warmup=5).plot(), fr.compare([fit], later)
    for figure in figures:
        figure.draw_without_rendering()
        axis = figure.axes[-1]
        assert axis.get_xlabel() == (f"date ({zone})" if zone else "date")
        assert pd.DatetimeIndex(axis.lines[0].get_xdata()).equals(in_utc[24:])
        ticks = {tick.get_text(): tick.get_position()[0] for tick in axis.get_xticklabels()}
        assert num2date(ticks["07"]) == pd.Timestamp("1969-03-07", tz=zone or "UTC")


def test_a_brief_record_keeps_its_count():
    data = fr.Data(Y, t=pd.date_range("2024-01-01", periods=96, freq="us"))
    assert data.plot().axes[0].get_xlabel() == "time (µs)"


@pytest.mark.parametrize(("backend", "still_open"), [("inline", False), ("widget", True)])
def test_a_notebook_shows_a_figure_once(monkeypatch, backend, still_open):
    figure = fr.Data(Y).plot()
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    figure._repr_mimebundle_()
    assert plt.fignum_exists(figure.number) == still_open
