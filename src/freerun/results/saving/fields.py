"""Plain values to strict JSON, and back with a check of every type and shape."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from freerun.arrays import Array, frozen
from freerun.errors import DataError

T = TypeVar("T")

# JSON has no such numbers. A NaN keeps its sign, since 0/0 is negative on most processors.
NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan, "-nan": -math.nan}
MOST_COUNT = 2**53  # beyond this, other readers of JSON lose whole numbers
MOST_DEPTH = 8  # of a free-form value
SHOWN = 40  # characters of a wrong value in a message


def _as_word(number: float) -> str:
    return "-" * (math.copysign(1, number) < 0) + str(abs(number))


def plain(value: Any, not_finite: Callable[[float], Any] = _as_word) -> Any:
    """Arrays and tuples as lists, and a stand-in for each number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(each, not_finite) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, not_finite) for each in value]
    return not_finite(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Field:
    """A value from a file that is not trusted, and where in the file it stands."""

    value: Any
    where: str = ""

    def wrong(self, expected: str) -> DataError:
        """The error to raise when the value is not what the format says."""
        found = f"{self.value!r:.{SHOWN}}" if not isinstance(self.value, list | dict) else ""
        if isinstance(self.value, list):
            found = f"a list of {len(self.value)}"
        return DataError(f"{self.where} should be {expected}, but is {found or 'an object'}")

    def __getitem__(self, name: str) -> "Field":
        where = f"{self.where}.{name}".removeprefix(".")
        if name not in self._members():
            raise DataError(f"{where} is missing")
        return Field(self.value[name], where)

    def get(self, name: str) -> "Field":
        """A member that files from earlier releases lack; null if it is not there."""
        return self[name] if name in self._members() else Field(None)

    def optional(self, read: Callable[["Field"], T]) -> T | None:
        """None for null."""
        return None if self.value is None else read(self)

    def items(self, count: int | None = None, *, least: int = 0) -> list["Field"]:
        """The entries of a list."""
        if not isinstance(self.value, list) or count not in (None, len(self.value)):
            raise self.wrong("a list" if count is None else f"a list of {count}")
        if len(self.value) < least:
            raise self.wrong(f"a list of at least {least}")
        return [Field(each, f"{self.where}[{k}]") for k, each in enumerate(self.value)]

    def by_name(self, read: Callable[["Field"], T]) -> dict[str, T]:
        """The members of an object, in the file's order."""
        return {Field(name, self.where).text(): read(self[name]) for name in self._members()}

    def text(self) -> str:
        if not isinstance(self.value, str) or any("\ud800" <= c <= "\udfff" for c in self.value):
            raise self.wrong("text")
        return self.value

    def names(self, *, least: int = 0) -> tuple[str, ...]:
        names = tuple(each.text() for each in self.items(least=least))
        if len(set(names)) < len(names):
            raise self.wrong("distinct names")
        return names

    def choice(self, words: Sequence[str]) -> str:
        if self.value not in words:
            raise self.wrong(f"one of {', '.join(words)}")
        return self.text()

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.wrong("true or false")
        return self.value

    def whole(self, least: int = 0, most: int = MOST_COUNT) -> int:
        """To JSON, 1.0 is the same number as 1."""
        if (
            type(self.value) not in (int, float)
            or not least <= self.value <= most
            or self.value % 1
        ):
            raise self.wrong(f"a whole number from {least} to {most}")
        return int(self.value)

    def number(self) -> float:
        """Which may be infinite or NaN."""
        if isinstance(self.value, str) and self.value in NOT_FINITE:
            return NOT_FINITE[self.value]
        if type(self.value) is float or (type(self.value) is int and abs(self.value) < 1e308):
            return float(self.value)
        raise self.wrong("a number")

    def finite(self) -> float:
        if not math.isfinite(self.number()):
            raise self.wrong("a finite number")
        return self.number()

    def positive(self) -> float:
        if self.finite() <= 0:
            raise self.wrong("a positive number")
        return self.number()

    def vector(self, count: int | None = None, *, finite: bool = True) -> Array:
        read = Field.finite if finite else Field.number
        return frozen(np.array([read(each) for each in self.items(count)], dtype=float))

    def matrix(self, rows: int, columns: int, *, finite: bool = True) -> Array:
        values = [row.vector(columns, finite=finite) for row in self.items(rows)]
        return frozen(np.array(values, dtype=float).reshape(rows, columns))

    def anything(self, depth: int = MOST_DEPTH) -> Any:
        """A value of no fixed form, with tuples for lists."""
        if depth == 0:
            raise self.wrong("less deeply nested")
        if isinstance(self.value, dict):
            return self.by_name(lambda each: each.anything(depth - 1))
        if isinstance(self.value, list):
            return tuple(each.anything(depth - 1) for each in self.items())
        if isinstance(self.value, str):
            return NOT_FINITE.get(self.value, self.text())
        return self.whole(-MOST_COUNT) if type(self.value) is int else self.value

    def _members(self) -> dict[str, Any]:
        if not isinstance(self.value, dict):
            raise self.wrong("an object")
        return self.value
