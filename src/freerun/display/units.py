"""Units of time, and the choice of one that suits a person."""

import math

SECONDS = {
    "ns": 1e-9,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "min": 60.0,
    "h": 3600.0,
    "d": 86400.0,
    "wk": 7 * 86400.0,
    "yr": 365.25 * 86400.0,
}
_SPELLINGS = {
    "ns": ("nanosecond",),
    "µs": ("us", "μs", "microsecond"),
    "ms": ("msec", "millisecond"),
    "s": ("sec", "second"),
    "min": ("minute",),
    "h": ("hr", "hour"),
    "d": ("day",),
    "wk": ("week",),
    "yr": ("year",),
}
_SYMBOLS = {
    spelling: symbol
    for symbol, words in _SPELLINGS.items()
    for word in (symbol, *words)
    for spelling in ((word, word + "s") if len(word) > 1 else (word,))
}
# Each unit with the smallest count of it that people say: 90 s, but 2.5 min; 400 d, but 3 yr.
_SPOKEN_FROM = {"yr": 2, "d": 2, "h": 2, "min": 2, "s": 0.1, "ms": 0.1, "µs": 0.1, "ns": 0}
_COMFORTABLE = (0.1, 1000.0)  # counts that read well in the record's own unit


def unit_symbol(unit: str) -> str:
    """The symbol "d" for "days", and so on. Any other label stays as it is."""
    return _SYMBOLS.get(unit.strip().lower(), unit)


def suitable_unit(time: float, unit: str | None) -> tuple[float, str]:
    """The factor that takes `time` from `unit` to one that reads well, and that unit."""
    if unit is None or unit not in SECONDS:
        return 1.0, unit or ""
    if time == 0 or not math.isfinite(time) or _COMFORTABLE[0] <= abs(time) < _COMFORTABLE[1]:
        return 1.0, unit
    seconds = abs(time) * SECONDS[unit]
    best = next(name for name, least in _SPOKEN_FROM.items() if seconds >= least * SECONDS[name])
    return SECONDS[unit] / SECONDS[best], best
