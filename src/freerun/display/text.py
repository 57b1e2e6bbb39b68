"""Numbers and tables as text."""

import math
from collections.abc import Sequence

ERROR_DIGITS = 2
PLAIN_DIGITS = 6  # for a value whose error says nothing
MOST_DIGITS = 10  # a noise-free fit would otherwise print its rounding errors
PLAIN_EXPONENTS = range(-4, 6)  # as for the format "g"


def rounded_to_error(value: float, error: float) -> tuple[str, str]:
    """The error to two digits, and the value to the same decimal place."""
    if not (math.isfinite(value) and math.isfinite(error) and error > 0):
        return f"{value:.{PLAIN_DIGITS}g}", "unknown" if math.isnan(error) else f"{error:.2g}"
    place = _exponent(error, ERROR_DIGITS) - ERROR_DIGITS + 1
    exponent = _exponent(max(abs(value), error), MOST_DIGITS)
    if exponent - place >= MOST_DIGITS:
        return f"{value:.{MOST_DIGITS}g}", f"{error:.{ERROR_DIGITS}g}"
    if value != 0 and abs(value) < 10.0 ** (place + 1) / 2:
        return _two_digits(value), _two_digits(error)  # the value would round to nothing
    scale = 0 if exponent in PLAIN_EXPONENTS else exponent
    suffix = f"e{scale:+03d}" if scale else ""
    texts = [
        f"{round(number, -place) / 10.0**scale:.{max(scale - place, 0)}f}{suffix}"
        for number in (value, error)
    ]
    return texts[0], texts[1]


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in columns, each aligned as its character in `align` says: "<" or ">"."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _two_digits(number: float) -> str:
    return f"{float(f'{number:.{ERROR_DIGITS}g}'):g}"


def _exponent(number: float, digits: int) -> int:
    return int(f"{number:.{digits - 1}e}".partition("e")[2])
