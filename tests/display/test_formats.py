import numpy as np
import pytest

from freerun.display.plots import BUCKETS, extremes
from freerun.display.text import rounded_to_error
from freerun.display.units import suitable_unit


@pytest.mark.parametrize(
    ("value", "error", "texts"),
    [
        (0.453987, 0.01234, ("0.454", "0.012")),
        (1.23456, 0.0996, ("1.23", "0.10")),
        (-15678.0, 432.0, ("-15680", "430")),
        (5.92581e-5, 5.1e-7, ("5.926e-05", "0.051e-05")),
        (0.001, 12.0, ("0.001", "12")),
        (3.78, 1e-16, ("3.78", "1e-16")),
        (2.0, np.nan, ("2", "unknown")),
        (2.0, np.inf, ("2", "inf")),
    ],
)
def test_value_is_rounded_to_its_error(value, error, texts):
    assert rounded_to_error(value, error) == texts


@pytest.mark.parametrize(
    ("time", "unit", "spoken"),
    [
        (222048, "s", "2.57 d"),
        (0.002, "s", "2 ms"),
        (0.01, "d", "14.4 min"),
        (5e4, "rev", "5e+04 rev"),
    ],
)
def test_times_get_a_unit_that_suits_them(time, unit, spoken):
    factor, label = suitable_unit(time, unit)
    assert f"{time * factor:.3g} {label}" == spoken


def test_decimation_keeps_spikes_beside_gaps():
    values = np.random.default_rng(0).normal(size=100_003)
    values[[777, 778, 100_001]] = 50, np.nan, -50
    rows = extremes(values)
    assert {777, 100_001} <= set(rows)
    assert len(rows) <= 2 * BUCKETS + 2
