"""What an input does between samples."""

from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.errors import DataError

HOLDS = ("zoh", "foh")

# A long input is judged on a few stretches spread along it.
STRETCHES = 16
STRETCH_SAMPLES = 512
# Energy of the second difference over that of the first: 2 for steps, 3 for white noise, and
# below 1.5 for a signal with nothing above half the Nyquist frequency.
SMOOTH_CURVATURE = 1.5
# Sensor noise spoils that ratio on a slow signal, whose changes are then small beside its
# variance (a lag-one correlation above 0.9) and about Gaussian (a kurtosis near 3).
SLOW_CHANGE = 0.2
STEPPED_KURTOSIS = 6.0
# A faster signal is band-limited when its changes have under this share of their mean power in
# the top fifth of the band, where those of steps have all of it and those of noise twice as much.
# With fewer changes than this, so few frequencies lie there that chance could empty them.
TOP_BAND, EMPTY_BAND, SPECTRUM_CHANGES = 0.2, 0.05, 64
# A square wave can leave that band empty too, but most of its samples repeat the one before.
REPEATED = 0.25


def as_holds(hold: Any, inputs: tuple[str, ...]) -> tuple[str | None, ...]:
    """One hold per input, None where it is not stated."""
    holds = list(hold) if isinstance(hold, list | tuple | np.ndarray) else [hold]
    for each in holds:
        if each is not None and each not in HOLDS:
            raise DataError(f'hold is {each!r}; use "zoh" (held) or "foh" (ramped between samples)')
    if len(holds) == 1:
        return tuple(holds * len(inputs))
    if len(holds) != len(inputs):
        raise DataError(
            f"{len(holds)} holds were given for {len(inputs)} input(s); give one, or one per input"
        )
    return tuple(holds)


def is_smooth(values: Array) -> bool:
    """False for an input that moves in steps, or jumps about as rainfall and noise do."""
    if len(values) < 3:
        return False
    stretches = values.reshape(1, -1)
    if len(values) > STRETCHES * STRETCH_SAMPLES:
        starts = np.linspace(0, len(values) - STRETCH_SAMPLES, STRETCHES).astype(np.int64)
        stretches = values[starts[:, None] + np.arange(STRETCH_SAMPLES)]
    changes = np.diff(stretches)
    largest = np.abs(changes).max()
    if largest == 0:
        return False
    changes = changes / largest
    # A change at either end counts on both its sides, so that a step there is still a step.
    bends = np.diff(changes).ravel()
    ends = changes[:, 0] @ changes[:, 0] + changes[:, -1] @ changes[:, -1]
    squares = (changes * changes).ravel()
    energy = squares.sum()
    if bends @ bends + ends < SMOOTH_CURVATURE * energy:
        return True
    slow = energy / len(squares) < SLOW_CHANGE * np.var(stretches / largest)
    if slow and len(squares) * (squares @ squares) < STEPPED_KURTOSIS * energy**2:
        return True
    return _is_band_limited(changes)


def _is_band_limited(changes: Array) -> bool:
    count = changes.shape[1]
    if count < SPECTRUM_CHANGES or np.mean(changes == 0) > REPEATED:
        return False
    power = (np.abs(np.fft.rfft(changes * np.hanning(count))) ** 2).sum(axis=0)
    return bool(power[-int(TOP_BAND * len(power)) :].mean() < EMPTY_BAND * power.mean())
