"""The time axis of a record: an even grid held as three numbers, or stamps as they came."""

import math
import re
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.dates import Dates, zone_of
from freerun.display.units import SECONDS, unit_symbol
from freerun.errors import DataError

ROUNDING_ULPS = 4  # two stamps, each a rounded product plus a rounded sum
NEGLIGIBLE_JITTER = 1e-9  # of a step: far below what any fit resolves
# A last printed digit above this share of a step could hide a skipped sample.
COARSEST_ROUNDING = 0.25
# A few stamps such as 0, 10, 20, 31 lie near some grid by chance, so they get a tighter limit.
FEW_STAMPS = 30
COARSEST_ROUNDING_OF_FEW = 0.01
LINE_SLACK = 1.25  # the fitted line is not quite the grid that was rounded
DIGIT_SAMPLE = 64  # stamps from each end that show how many digits were printed
EDGE_TOLERANCE = 1e-6  # of a step: 0.1 * 3 must count as 0.3 at the edge of a span
TIME_WITH_UNIT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?([^\W\d]+)")


@dataclass(frozen=True, eq=False)
class Clock:
    """Sample k is at `origin + step * ticks[k]`, or at `uneven[k]`."""

    ticks: range
    origin: float = 0.0
    step: float = 1.0
    uneven: Array | None = None
    dates: Dates | None = None

    @property
    def dt(self) -> float | None:
        return self.step * self.ticks.step if self.uneven is None else None

    @property
    def start(self) -> float:
        return self.origin + self.step * self.ticks.start

    @cached_property
    def stamps(self) -> Array:
        stamps = self.uneven
        if stamps is None:
            ticks = np.arange(self.ticks.start, self.ticks.stop, self.ticks.step)
            stamps = self.origin + self.step * ticks
        stamps.flags.writeable = False
        return stamps

    def __getitem__(self, rows: slice) -> "Clock":
        dates = None if self.dates is None else self.dates[rows]
        if self.uneven is None:
            return Clock(self.ticks[rows], self.origin, self.step, dates=dates)
        return replace(clock_of(self.uneven[rows]), dates=dates)

    def rows_between(self, start: Any, end: Any, unit: str | None) -> slice:
        """See `Data.between`."""
        first = 0 if start is None else self._edge(_in_unit(start, unit), is_end=False)
        stop = len(self.ticks) if end is None else self._edge(_in_unit(end, unit), is_end=True)
        if first >= stop:
            raise DataError(f"no sample lies between {start!r} and {end!r}; {self._extent()}")
        return slice(first, stop)

    def _edge(self, time: Any, *, is_end: bool) -> int:
        """The first row from `time`, or the first row after it."""
        is_date = isinstance(time, str | date | np.datetime64)
        if is_date and self.dates is not None:
            return self.dates.edge(time, is_end=is_end)
        try:
            number = math.nan if isinstance(time, np.datetime64) else float(time)
        except (TypeError, ValueError):
            number = math.nan
        if math.isnan(number):
            undated = ", and the record has no dates" if is_date else ""
            raise DataError(f"{time!r} is not a number{undated}; {self._extent()}")
        t = self.stamps
        slack = EDGE_TOLERANCE * (t[-1] - t[0]) / len(t)
        return int(
            t.searchsorted(number + slack, "right") if is_end else t.searchsorted(number - slack)
        )

    def _extent(self) -> str:
        dates = "" if self.dates is None else f", or dates from {self.dates}"
        span = f"from {self.stamps[0]:g} to {self.stamps[-1]:g}"
        return f"give numbers on the record's time axis, which runs {span}{dates}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Clock, (self.ticks, self.origin, self.step, self.uneven, self.dates)


def make_clock(samples: int, dt: Any, t: Any, time_unit: str | None) -> tuple[Clock, str | None]:
    """The clock that `dt` or `t` describes, and its unit, which dates always have."""
    unit = None if time_unit is None else unit_symbol(str(time_unit))
    if t is None:
        return Clock(range(samples), step=1.0 if dt is None else _sample_time(dt)), unit
    if dt is not None:
        raise DataError("both dt and t were given; give the sample time or the stamps, not both")
    if np.ma.is_masked(t):
        raise DataError("t has masked stamps; every sample needs its time")
    stamps = _as_array(t)
    if stamps.shape != (samples,):
        raise DataError(
            f"t has shape {stamps.shape} but the record has {samples} samples; "
            "give one stamp per sample (for a sample time, use dt)"
        )
    if stamps.dtype.kind not in "mM":
        return clock_of(stamps), unit
    unit = unit or "s"
    dates = Dates(stamps.copy(), zone_of(t)) if stamps.dtype.kind == "M" else None
    return replace(clock_of(_elapsed(stamps, unit), dates), dates=dates), unit


def clock_of(stamps: np.ndarray, dates: Dates | None = None) -> Clock:
    """Check numeric stamps, and keep only their grid if they are even. Errors cite `dates`."""
    epsilon = float(np.finfo(np.float32 if stamps.dtype == np.float32 else np.float64).eps)
    stamps = stamps.astype(np.float64, copy=False)
    ticks, origin = range(len(stamps)), float(stamps[0])
    if not np.isfinite(stamps).all():
        row = int(np.argmin(np.isfinite(stamps)))
        raise DataError(f"the time of sample {row} is {stamps[row]}; every sample needs its time")
    if len(stamps) == 1:
        return Clock(ticks, origin)
    steps = np.diff(stamps)
    shortest, longest = float(steps.min()), float(steps.max())
    if shortest <= 0:
        raise _disorder(stamps, int(np.argmax(steps <= 0)) + 1, dates)
    step = float(stamps[-1] - origin) / len(steps)
    ulp = epsilon * max(abs(origin), abs(float(stamps[-1])))
    noise = min(max(ROUNDING_ULPS * ulp, NEGLIGIBLE_JITTER * step), COARSEST_ROUNDING * step)
    if longest - shortest <= noise:
        return Clock(ticks, origin, _shortest_decimal(step, ulp / len(steps)))
    rounded_step = _step_before_printing(stamps, step, longest - shortest - noise)
    if rounded_step is not None:
        return Clock(ticks, origin, rounded_step)
    return Clock(ticks, origin, uneven=stamps.copy())


def _sample_time(dt: Any) -> float:
    try:
        step = math.nan if isinstance(dt, np.timedelta64) else float(dt)
    except (TypeError, ValueError):
        step = math.nan
    if not 0 < step < math.inf:
        raise DataError(f"dt is {dt!r}; the sample time must be one positive number")
    return step


def _as_array(t: Any) -> np.ndarray:
    """Numbers, dates in UTC or durations, as a flat array."""
    if getattr(getattr(t, "dtype", None), "tz", None) is not None:
        return np.asarray(t, dtype=f"datetime64[{t.dtype.unit}]")  # with no object per stamp
    stamps = np.asarray(t)
    if stamps.ndim == 2 and 1 in stamps.shape:
        stamps = stamps.ravel()
    if stamps.dtype.kind == "O" and stamps.ndim == 1:
        import pandas as pd

        index = pd.Index(list(stamps))
        if index.inferred_type in ("date", "datetime", "datetime64"):
            index = pd.to_datetime(index, utc=True).tz_localize(None)
        stamps = index.to_numpy()
    if stamps.dtype.kind not in "iufmM":
        raise DataError(f"t holds values such as {stamps.flat[:1].tolist()}; give numbers or dates")
    return stamps


def _elapsed(stamps: np.ndarray, unit: str) -> Array:
    if unit not in SECONDS:
        raise DataError(f'dates cannot be counted in "{unit}"; use one of: {", ".join(SECONDS)}')
    if stamps.dtype.kind == "M":
        stamps = stamps.astype(np.promote_types(stamps.dtype, "datetime64[s]"))
        known = stamps[~np.isnat(stamps)]
        stamps = stamps - (known.min() if len(known) else stamps[0])
    return stamps / np.timedelta64(1, "s") / SECONDS[unit]


def _in_unit(time: Any, unit: str | None) -> Any:
    """Text such as "90 min" as a number in `unit`, and anything else as it is."""
    match = TIME_WITH_UNIT.fullmatch(time.strip()) if isinstance(time, str) else None
    if match is None:
        return time
    number, stated = float(match[1]), unit_symbol(match[2])
    if stated == unit:
        return number
    if stated not in SECONDS:
        raise DataError(f"{time!r} has no known unit of time; use one of: {', '.join(SECONDS)}")
    if unit not in SECONDS:
        raise DataError(
            f"{time!r} has a unit, but the record's time has none to convert it to; "
            f"state its time_unit, or give a number on its own axis, such as {number}"
        )
    return number * SECONDS[stated] / SECONDS[unit]


def _disorder(stamps: Array, row: int, dates: Dates | None) -> DataError:
    numbers = f"{stamps[row - 1]:.15g}", f"{stamps[row]:.15g}"
    before, after = numbers if dates is None else dates.texts(row - 1, row)
    if stamps[row] == stamps[row - 1]:
        return DataError(
            f"samples {row - 1} and {row} have the same time, {after}; drop or average "
            "repeated rows, or give dt if the stamps are only too coarse"
        )
    advice = "sort the rows, or pass separate experiments as a list of records"
    if dates is not None and dates.look_swapped():
        advice = (
            "day and month look swapped wherever the day is 12 or less, so do not sort the rows. "
            "Correct the dates, or give the sample time as dt to take the rows in their order"
        )
    return DataError(f"time goes backward at sample {row}, from {before} to {after}; {advice}")


def _shortest_decimal(value: float, tolerance: float) -> float:
    """0.08 for 0.07999999999999999, when the stamps cannot tell them apart."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(short for short in candidates if abs(short - value) <= tolerance)


def _step_before_printing(stamps: Array, step: float, spread: float) -> float | None:
    """The step of the even grid that rounds to these stamps, if there is one."""
    limit = COARSEST_ROUNDING if len(stamps) >= FEW_STAMPS else COARSEST_ROUNDING_OF_FEW
    if spread > limit * step:
        return None
    digit = _last_digit(stamps)
    if not spread <= digit <= limit * step:
        return None
    ticks = np.arange(len(stamps)) - (len(stamps) - 1) / 2
    elapsed = stamps - stamps[0]
    slope = float(ticks @ elapsed / (ticks @ ticks))
    return slope if np.ptp(elapsed - slope * ticks) <= LINE_SLACK * digit else None


def _last_digit(stamps: Array) -> float:
    """The value of the last significant digit printed in the largest stamp."""
    sample = [*stamps[:DIGIT_SAMPLE].tolist(), *stamps[-DIGIT_SAMPLE:].tolist()]
    mantissas = (f"{abs(stamp):.14e}".partition("e")[0] for stamp in sample)
    digits = max(len(mantissa.replace(".", "").rstrip("0")) for mantissa in mantissas)
    # The last stamp but one, so that a record that ends at exactly 10 keeps the digits of 9.99.
    largest = max(abs(sample[1]), abs(sample[-2]))
    return 10.0 ** (math.floor(math.log10(largest or 1.0)) - digits + 1)
