"""A bank of filters: the states of x' = A x + b u(t - delay) at every stamp, exactly.

Simulation and estimation both read linear systems through this. A bank writes its states into
columns of a block of rows, one block after another, so memory does not grow with the record.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from freerun.arrays import Array, frozen
from freerun.data.record import Data
from freerun.errors import FitError
from freerun.models.transitions import (
    DIGIT_BITS,
    DIGITS,
    REST_TERMS,
    TAPS,
    arrange,
    bilinear_table,
    even_table,
    padded,
    uneven_table,
)
from freerun.numerics.jit import kernel
from freerun.numerics.lanes import LANES, add, load, madd, mix, splat, spread, store

# Rows in a block: enough to hide the cost of a call, few enough to stay in the cache.
BLOCK = 2048
# A delay this close to a whole number of steps is that number: 0.3 / 0.1 is not 3 in binary.
SNAP = 1e-9
# States below this are set to zero between blocks, since subnormal numbers are slow.
VANISHED = 1e-250
# The most that rate * step may be on uneven stamps, for a step's grains to fit in an integer.
STIFFEST = 1e15


@dataclass(frozen=True)
class Stamps:
    """The stamps of one record, counted from its first. `t` is None when they are even."""

    size: int
    dt: float  # the median step, when they are uneven
    t: Array | None = None

    @classmethod
    def of(cls, record: Data, unit: float = 1.0) -> "Stamps":
        """A record's stamps, as multiples of `unit`."""
        if record.dt is not None:
            return cls(len(record), record.dt / unit)
        t = (record.t - record.t[0]) / unit
        steps = np.diff(t)
        steps = steps[steps > 0]
        return cls(len(record), float(np.median(steps)) if len(steps) else 1.0, t)

    @property
    def duration(self) -> float:
        """From the first stamp to the last."""
        return (self.size - 1) * self.dt if self.t is None else float(self.t[-1])

    @cached_property
    def longest_step(self) -> float:
        """The widest gap between stamps."""
        return self.dt if self.t is None else float(np.diff(self.t).max(initial=self.dt))

    def times(self, start: int, stop: int) -> Array:
        """The stamps of these samples."""
        return (
            np.arange(start, stop, dtype=np.float64) * self.dt
            if self.t is None
            else self.t[start:stop]
        )

    def head(self, size: int) -> "Stamps":
        """The first `size` stamps."""
        return Stamps(min(size, self.size), self.dt, None if self.t is None else self.t[:size])


@dataclass(frozen=True)
class Drive:
    """An input signal: `values` less `level`, and `before` ahead of the first of them.

    Where it jumps at a stamp, a bank reports the value after the jump, unless `lagging`.
    """

    values: Array
    ramped: bool = False
    level: float = 0.0
    before: float = 0.0
    lagging: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values))


SILENCE = Drive(np.zeros(0))


class Bank:
    """Runs the system that `generator` and `rate` describe (see `transitions`), from rest.

    A `rate` of None makes it a discrete-time system: the generator is then the transition itself.
    So does `bilinear`, for a system in w (see `bilinear_table`) and a ramped drive.
    Set `state[:size]` to start from elsewhere.
    """

    def __init__(
        self,
        generator: Array,
        rate: float | None,
        stamps: Stamps,
        drive: Drive,
        delay: float = 0.0,
        bilinear: bool = False,
    ) -> None:
        self.size = len(generator) - 2
        self.state = np.zeros(2 * generator.shape[1])
        self.stamps, self._drive, self._delay = stamps, drive, delay
        late = min(delay / stamps.dt, 2.0**53)  # beyond any record, and within a kernel's integers
        self._whole = math.floor(late + SNAP)
        fraction = late - self._whole
        self._fraction = fraction if fraction > SNAP else 0.0
        self.bilinear = bilinear
        if bilinear:
            self._table = bilinear_table(generator, stamps.dt)
            if not self._whole and len(drive.values):
                self.kick((drive.values[0] - drive.level - drive.before) / 2)
        elif rate is None:
            self._table = arrange(generator, generator)
        elif stamps.t is None:
            self._table = even_table(generator, rate, stamps.dt, self._fraction)
        else:
            # A system without a time scale of its own, such as an integrator, takes the record's.
            rate = max(rate, (self.size + 1) / max(stamps.duration, stamps.dt))
            if not rate * stamps.longest_step < STIFFEST:
                raise FitError(
                    "the model has a pole too fast to be run on these uneven stamps: "
                    f"about {rate * stamps.longest_step:.0e} times the longest step's rate"
                )
            self._table, self._grain = uneven_table(generator, rate, stamps.longest_step)

    def kick(self, size: float = 1.0) -> None:
        """Start from the state that an impulse leaves."""
        if self.bilinear:
            self.state[: self.size] = size * self._table[0, : self.size]
        else:
            self.state[self.size - 1] = size

    def fill(self, rows: Array, column: int, start: int, extra: int = 0) -> None:
        """Write the states from sample `start` on, then `extra` of the input and its slope.

        This may overwrite the columns up to `column + padded(size)`, so fill from left to right.
        """
        stamps, drive = self.stamps, self._drive
        if column + max(padded(self.size), self.size + extra, LANES) > rows.shape[1]:
            raise ValueError("the rows are too narrow for this bank")
        place = (self.size, extra, column, start)
        shape = (
            drive.level,
            drive.before,
            float(drive.ramped),
            stamps.dt,
            drive.lagging,
            self.bilinear,
        )
        values = drive.values
        if stamps.t is None:
            _run_even(
                self._table, self.state, rows, place, values, shape, self._whole, self._fraction
            )
        else:
            _run_uneven(
                self._table,
                self.state,
                rows,
                place,
                values,
                shape,
                stamps.t,
                self._delay,
                self._grain,
            )


Place = tuple[int, int, int, int]
Shape = tuple[float, float, float, float, bool, bool]


@kernel
def _run_even(
    table: Array,
    state: Array,
    rows: Array,
    place: Place,
    values: Array,
    shape: Shape,
    whole: int,
    fraction: float,
) -> None:
    size, extra, column, start = place
    level, before, ramped, dt, lagging, rising = shape
    width, stride, count = table.shape[1], rows.shape[1], len(values)
    per_time, late = ramped / dt, (1.0 - fraction) * dt
    old = old_slope = 0.0
    # The first vector of the state stays in a register; any others alternate between two halves.
    leading, now, then = load(state, 0), 0, width
    for k in range(-1, len(rows)):
        j = start + k - whole
        new, slope = before, 0.0
        if 0 <= j < count:
            new = values[np.uint64(j)] - level
            if ramped and j + 1 < count:
                slope = (values[np.uint64(j + 1)] - values[np.uint64(j)]) * per_time
        elif rising and j == -1 and count:
            slope = (values[0] - level - before) * per_time
        if k >= 0:
            at, lane = k * stride + column, width
            if size:
                store(rows, at, leading)
            while size:
                lane -= LANES
                moved = madd(splat(new), load(table, lane), splat(0.0))
                if ramped:
                    moved = madd(splat(slope), load(table, width + lane), moved)
                if fraction > 0:
                    moved = madd(splat(old), load(table, 2 * width + lane), moved)
                    moved = madd(splat(old_slope), load(table, 3 * width + lane), moved)
                for i in range(LANES, width, LANES):
                    moved = mix(
                        load(state, now + i), table, (TAPS + i) * width + lane, width, moved
                    )
                moved = mix(leading, table, TAPS * width + lane, width, moved)
                if lane == 0:
                    leading, now, then = moved, then, now
                    break
                store(rows, at + lane, load(state, now + lane))
                store(state, then + lane, moved)
            if extra > 0:
                rows[k, column + size] = old if fraction > 0 or lagging else new
            if extra > 1:
                rows[k, column + size + 1] = old_slope
        old, old_slope = new + slope * late, slope
    store(state, now, leading)
    for i in range(size):
        state[i] = 0.0 if abs(state[now + i]) < VANISHED else state[now + i]


@kernel
def _run_uneven(
    table: Array,
    state: Array,
    rows: Array,
    place: Place,
    values: Array,
    shape: Shape,
    t: Array,
    delay: float,
    grain: float,
) -> None:
    """Walk from event to event: a stamp, or the arrival of the next input value."""
    size, extra, column, start = place
    level, before, ramped, dt, lagging, _ = shape
    width, stride, count = table.shape[2], rows.shape[1], min(len(values), len(t))
    block, snap = (size + 2) * width, SNAP * dt
    now, then = 0, width
    time, k = t[start], 0
    arrived, beyond = 0, count
    while arrived < beyond:
        middle = (arrived + beyond) // 2
        if t[middle] + delay <= time + snap:
            arrived = middle + 1
        else:
            beyond = middle
    while True:
        while arrived < count and t[arrived] + delay <= time + snap:
            arrived += 1
        value, slope = before, 0.0
        if arrived > 0:
            if ramped and arrived < count:
                slope = (values[arrived] - values[arrived - 1]) / (t[arrived] - t[arrived - 1])
            value = values[arrived - 1] - level + slope * (time - t[arrived - 1] - delay)
        if k == len(rows) and (start + k == len(t) or time >= t[start + k]):
            break
        target = t[start + k]
        if time >= target:
            for lane in range(0, size, LANES):
                store(rows, k * stride + column + lane, load(state, now + lane))
            if extra > 0:
                rows[k, column + size] = value
                if lagging and arrived and t[arrived - 1] + delay >= time - snap:
                    earlier = value if ramped else values[arrived - 2] - level
                    rows[k, column + size] = earlier if arrived > 1 else before
            if extra > 1:
                rows[k, column + size + 1] = slope
            k += 1
            if start + k == len(t):
                break
            target = t[start + k]
        if arrived < count and t[arrived] + delay < target - snap:
            target = t[arrived] + delay
        grains = int((target - time) / grain + 0.5)
        rest = target - time - grains * grain
        time = target
        state[now + size], state[now + size + 1] = value, slope
        for lane in range(0, size, LANES):
            first = second = third = splat(0.0)
            for i in range(size + 1, -1, -1):
                entry, at = spread(state, now + i), i * width + lane
                first = madd(entry, load(table, at), first)
                second = madd(entry, load(table, block + at), second)
                third = madd(entry, load(table, 2 * block + at), third)
            series = madd(madd(third, splat(rest), second), splat(rest), first)
            store(state, then + lane, madd(series, splat(rest), load(state, now + lane)))
        now, then = then, now
        value += slope * rest
        digit_row, unit = REST_TERMS, grain
        while grains:
            digit = grains & (DIGITS - 1)
            for lane in range(0, size, LANES):
                at = (digit_row + digit) * block + lane
                even = madd(splat(value), load(table, at + size * width), splat(0.0))
                odd = madd(splat(slope), load(table, at + (size + 1) * width), splat(0.0))
                for i in range(size):
                    even, odd = odd, madd(spread(state, now + i), load(table, at + i * width), even)
                store(state, then + lane, add(even, odd))
            now, then = then, now
            value += slope * digit * unit
            grains, digit_row, unit = grains >> DIGIT_BITS, digit_row + DIGITS, unit * DIGITS
    for i in range(size):
        state[i] = 0.0 if abs(state[now + i]) < VANISHED else state[now + i]
