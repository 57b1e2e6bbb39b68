import pickle

import numpy as np
import pandas as pd
import pytest

from freerun import Data, DataError
from freerun.data.driving import input_record
from freerun.data.experiments import as_records
from freerun.data.hold import is_smooth

N = np.arange(2000)
NOISE = np.random.default_rng(0).normal(size=len(N))


def test_record_owns_its_arrays_and_cannot_be_changed():
    y = np.arange(5.0)
    original = Data(y, y > 2, t=[0, 1, 3, 4, 9], constants={"dose": 2})
    y[0] = 7
    for data in (original, pickle.loads(pickle.dumps(original))):
        assert data.y[:, 0].tolist() == [0, 1, 2, 3, 4]
        assert data.u.dtype == np.float64
        assert data.constants == {"dose": 2}
        assert not any(array.flags.writeable for array in (data.y, data.u, data.t, data[::2].y))
        with pytest.raises(AttributeError):
            data.y = y


def test_pandas_objects_bring_their_names_and_gaps():
    level = pd.Series([1, None, 3], dtype="Int64", name="level")
    data = Data(level, pd.DataFrame({"a": [1, 2, 3], "b": [True, False, True]}))
    assert (data.outputs, data.inputs, data.hold) == (("level",), ("a", "b"), (None, None))
    np.testing.assert_array_equal(data.to_frame(), [[1, 1, 1], [2, 0, np.nan], [3, 1, 3]])


def test_masked_outputs_are_missing():
    np.testing.assert_array_equal(Data(np.ma.masked_equal([1, -9], -9)).y, [[1], [np.nan]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"u": [1, 2]}, "y has 3 samples but u has 2"),
        ({"u": [1, np.nan, 3]}, "missing at sample 1"),
        ({"u": np.ma.masked_equal([1, 2, 3], 3)}, "missing at sample 2"),
        ({"y": [1, np.inf, 3]}, "infinite"),
        ({"y": [1j, 2, 3]}, "complex"),
        ({"y": ["a", "b"]}, "real numbers"),
        ({"y": np.ones((2, 50))}, "transpose"),
        ({"y": []}, "no samples"),
        ({"t": [0, 2, 1]}, "backward at sample 2"),
        ({"t": [0, 1, 1]}, "same time"),
        ({"t": [0, 1]}, "one stamp per sample"),
        ({"t": [0, 1, 2], "dt": 1}, "not both"),
        ({"dt": 0}, "positive"),
        ({"u": [1, 2, 3], "hold": "cubic"}, "zoh"),
        ({"u": [1, 2, 3], "inputs": "y"}, "used twice"),
        ({"constants": {"dose": "high"}}, "finite numbers"),
    ],
)
def test_unusable_record_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(DataError, match=cause):
        Data(**{"y": [1, 2, 3]} | arguments)


@pytest.mark.parametrize(
    ("t", "dt"),
    [
        (N * 0.08, 0.08),
        (np.cumsum(np.full(len(N), 0.1)), 0.1),
        (1.7e9 + N * 1e-3, 1e-3),
        ((N * 0.01).astype(np.float32), 0.01),
        (np.round(N / 60, 3), 1 / 60),
        ([float(f"{k / 1024:.6g}") for k in N], 1 / 1024),
    ],
)
def test_rounded_grid_counts_as_even(t, dt):
    assert Data(NOISE, t=t).dt == pytest.approx(dt, rel=1e-6)


@pytest.mark.parametrize(
    "t",
    [
        N + 1e-4 * NOISE,
        np.round(N + 2e-3 * NOISE, 3),
        np.delete(N, 700),
        np.cumsum(np.where(N < 1000, 0.100, 0.101)).round(3),
        np.array([0, 10, 20, 31]),
    ],
)
def test_jitter_gaps_and_changes_of_rate_stay_uneven(t):
    data = Data(NOISE[: len(t)], t=t)
    assert data.dt is None
    np.testing.assert_array_equal(data.t, t)


def test_slices_keep_their_times():
    data = Data(NOISE, t=5 + 0.1 * N)
    np.testing.assert_array_equal(data[10:][5:50:3].t, data.t[15:60:3])
    assert (data[10::2].start, data[10::2].dt) == (6, 0.2)
    np.testing.assert_array_equal(data.between(5.3, 5.7).y[:, 0], NOISE[3:8])
    for rows in (3, slice(None, None, -1), slice(5000, None), "y"):
        with pytest.raises(DataError):
            data[rows]


def test_experiments_are_matched_by_name():
    first = Data(N, np.c_[N, NOISE], inputs=["a", "b"], time_unit="s")
    second = Data(N, np.c_[NOISE, N], inputs=["b", "a"], hold=["foh", "zoh"])
    matched = as_records([first, second])[1]
    np.testing.assert_array_equal(matched.u, first.u)
    assert matched.hold == ("zoh", "foh")
    with pytest.raises(DataError, match="same channels"):
        as_records([first, Data(N, N)])
    with pytest.raises(DataError, match="different units"):
        as_records([first, Data(N, first.u, inputs=first.inputs, time_unit="min")])


def test_inputs_for_a_simulation_are_matched_by_name():
    frame = pd.DataFrame({"b": [1, 2], "other": [0, 0], "a": [3, 4]})
    record = input_record(frame, dt=0.5, t=None, hold=None, inputs=("a", "b"))
    assert (record.u.tolist(), record.y.shape) == ([[3, 1], [4, 2]], (2, 0))
    assert len(input_record(None, dt=None, t=[0, 1, 5], hold=None, inputs=())) == 3
    with pytest.raises(DataError, match='"c" not found'):
        input_record(frame, dt=1, t=None, hold=None, inputs=("a", "c"))


@pytest.mark.parametrize(
    ("values", "smooth"),
    [
        (np.sin(0.8 * N), True),
        (np.sin(0.01 * N) + 0.02 * NOISE, True),
        (np.clip(N, 500, 900) * 1e-200, True),
        (np.sin(1e-3 * np.arange(200_000)), True),
        (np.fft.irfft(np.fft.rfft(NOISE)[:700], len(N)) + 0.01 * NOISE, True),
        (NOISE, False),
        (np.repeat(NOISE, 2), False),
        (N // 4 % 2 * 1.0, False),
        (np.repeat(NOISE, 20), False),
        (np.maximum(NOISE, 0) ** 3, False),
        ((N > 0) * 1.0, False),
        ((N > 900) + 0.01 * NOISE, False),
        (np.ones(50), False),
    ],
)
def test_steps_and_jumps_are_not_smooth(values, smooth):
    assert is_smooth(values) is smooth
