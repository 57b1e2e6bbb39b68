"""Inputs for an experiment. Each is an array of `samples` values, the same on every call.

All swing by `amplitude` each way about `offset`. Frequencies are in cycles per unit of time, so per
sample unless `dt` is given.
"""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.errors import DataError

__all__ = ["chirp", "multisine", "prbs", "steps"]

FEWEST_BITS, MOST_BITS = 2, 32  # the registers whose taps SciPy knows
# The default band ends at this share of the sampling rate, so a cycle has five samples or more.
HIGHEST = 0.2
# Rounds of clipping a multisine's peaks, from the first share of its peak to the second. Long
# periods get fewer, to keep within so many samples in all.
ROUNDS, CLIPPING, CLIPPED_SAMPLES = 300, (0.7, 0.98), 20_000_000


def prbs(
    samples: int,
    *,
    hold: int = 1,
    bits: int | None = None,
    amplitude: float = 1.0,
    offset: float = 0.0,
    seed: int | None = 0,
) -> Array:
    """A maximum-length binary sequence, each level held for `hold` samples.

    It repeats after 2**`bits` - 1 levels; by default it is the shortest that does not repeat.
    `seed` picks where it starts.
    """
    from scipy.signal import max_len_seq

    levels = -(-_count("samples", samples) // _count("hold", hold))
    bits = max(levels.bit_length(), FEWEST_BITS) if bits is None else bits
    if _count("bits", bits, FEWEST_BITS) > MOST_BITS:
        raise DataError(f"bits must be at most {MOST_BITS}; got {bits}")
    state = int(_generator(seed).integers(1, 2**bits)) >> np.arange(bits) & 1
    sequence = max_len_seq(bits, state, levels)[0]
    return _scaled(2.0 * sequence[np.arange(samples) // hold] - 1, amplitude, offset)


def multisine(
    samples: int,
    *,
    band: tuple[float, float] | None = None,
    dt: float = 1.0,
    period: int | None = None,
    tones: int | None = None,
    amplitude: float = 1.0,
    offset: float = 0.0,
    seed: int | None = 0,
) -> Array:
    """Sines of equal size, with phases that keep the peak low for the power.

    It repeats after `period` samples, by default all of them, and holds every harmonic of that
    within `band`, or `tones` of them spread on a log scale.
    """
    period = _count("samples", samples) if period is None else _count("period", period)
    low, high = _band(band, dt, period)
    first = max(math.ceil(low * period - 1e-9), 1)
    lines = np.arange(first, min(math.floor(high * period + 1e-9), (period - 1) // 2) + 1)
    if len(lines) < (1 if tones is None else _count("tones", tones)):
        raise DataError(
            f"the band holds {len(lines)} harmonic(s) of a period of {period} samples, which is "
            "too few; widen the band, or lengthen the period"
        )
    if tones is not None:
        # Where a log scale would crowd them, they take consecutive harmonics.
        wanted = np.round(np.geomspace(lines[0], lines[-1], tones)).astype(int)
        lines = np.maximum.accumulate(wanted - np.arange(tones)) + np.arange(tones)
    wave = _low_crest(lines, period, _generator(seed))
    return _scaled(np.resize(wave, _count("samples", samples)), amplitude, offset)


def chirp(
    samples: int,
    *,
    band: tuple[float, float] | None = None,
    dt: float = 1.0,
    logarithmic: bool = True,
    amplitude: float = 1.0,
    offset: float = 0.0,
) -> Array:
    """A sine that sweeps up through `band`, as long in each octave unless not `logarithmic`."""
    low, high = _band(band, dt, _count("samples", samples))
    k = np.arange(samples)
    if not logarithmic or low == high:
        cycles = k * (low + (high - low) * k / (2 * samples))
    elif low == 0:
        raise DataError("a logarithmic sweep cannot start at 0; raise the band, or sweep linearly")
    else:
        rate = math.log(high / low) / samples
        cycles = low * np.expm1(rate * k) / rate
    return _scaled(np.sin(2 * np.pi * cycles), amplitude, offset)


def steps(
    samples: int,
    *,
    hold: int | tuple[int, int] = (5, 50),
    amplitude: float = 1.0,
    offset: float = 0.0,
    seed: int | None = 0,
) -> Array:
    """Random levels, each held for `hold` samples, or for a random number in that range."""
    pair = hold if isinstance(hold, tuple | list) and len(hold) == 2 else (hold, hold)
    shortest = _count("hold", pair[0])
    longest = _count("the longest hold", pair[1], shortest)
    rng, count = _generator(seed), _count("samples", samples) // shortest + 1
    ends = np.cumsum(rng.integers(shortest, longest, count, endpoint=True))
    levels = rng.uniform(-1, 1, count)
    return _scaled(levels[np.searchsorted(ends, np.arange(samples), "right")], amplitude, offset)


def _low_crest(lines: Any, period: int, rng: np.random.Generator) -> Array:
    """From random phases: clip the peaks, restore the spectrum, repeat. The result peaks at 1."""
    spectrum = np.zeros(period // 2 + 1, dtype=complex)
    phases = rng.uniform(0, 2 * np.pi, len(lines))
    best, lowest = np.zeros(period), math.inf
    for share in np.linspace(*CLIPPING, min(ROUNDS, max(CLIPPED_SAMPLES // period, 10))):
        spectrum[lines] = np.exp(1j * phases)
        wave = np.fft.irfft(spectrum, period)
        peak = float(np.abs(wave).max())
        if peak < lowest:
            best, lowest = wave, peak
        # Taking off twice the excess converges far sooner than clipping alone.
        clipped = 2 * np.clip(wave, -share * peak, share * peak) - wave
        phases = np.angle(np.fft.rfft(clipped)[lines])
    return best / lowest


def _band(band: Any, dt: float, samples: int) -> tuple[float, float]:
    """In cycles per sample."""
    if _number("dt", dt) <= 0:
        raise DataError(f"dt must be positive; got {dt!r}")
    if band is None:
        return min(1 / samples, HIGHEST), HIGHEST
    if np.shape(band) != (2,):
        raise DataError(f"band must be (low, high), in cycles per unit of time; got {band!r}")
    low, high = (_number("each end of band", end) * dt for end in band)
    if not 0 <= low <= high <= 0.5 + 1e-12 or high == 0:
        raise DataError(
            f"band must rise, from 0 or more to at most half the sampling rate, {0.5 / dt:g}; "
            f"got {band!r}"
        )
    return low, high


def _scaled(wave: Array, amplitude: float, offset: float) -> Array:
    return _number("offset", offset) + _number("amplitude", amplitude) * wave


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else _count("seed", seed, 0))


def _count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise DataError(f"{name} must be a finite number; got {value!r}")
    return float(value)
