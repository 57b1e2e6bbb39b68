"""The tree that a formula's text becomes. Every part remembers its place, for error messages."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from freerun.errors import FormulaError

# How much of a long line to show on each side of the caret.
CONTEXT = 70

FUNCTIONS = tuple("exp log sqrt sin cos tan tanh atan abs sign min max".split())  # noqa: SIM905
# Well-known functions, for which the nearest name in spelling would compute something else.
OTHER_FUNCTIONS = {
    "ln": "log(x), which is the natural logarithm",
    "log10": "log(x)/log(10), since log is the natural logarithm",
    "log2": "log(x)/log(2), since log is the natural logarithm",
    "log1p": "log(1 + x)",
    "expm1": "exp(x) - 1",
    "exp2": "2^x",
    "exp10": "10^x",
    "pow": "x^y",
    "sinh": "(exp(x) - exp(-x))/2",
    "cosh": "(exp(x) + exp(-x))/2",
    **dict.fromkeys(("asin", "arcsin"), "2*atan(x/(1 + sqrt(1 - x^2)))"),
    **dict.fromkeys(("acos", "arccos"), "2*atan(sqrt((1 - x)/(1 + x)))"),
    **dict.fromkeys(("asinh", "arcsinh"), "log(x + sqrt(x^2 + 1))"),
    **dict.fromkeys(("acosh", "arccosh"), "log(x + sqrt(x^2 - 1))"),
    **dict.fromkeys(("atanh", "arctanh"), "log((1 + x)/(1 - x))/2"),
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CLOCKS = ("n", "t")


@dataclass(frozen=True)
class Place:
    """A position in the text: the line from 1, the column from 0, and that line's text."""

    line: int
    column: int
    source: str

    def error(self, message: str) -> FormulaError:
        """The error to raise, with the line quoted and a caret under this place."""
        first = max(self.column - CONTEXT, 0)
        shown = self.source[first : self.column + CONTEXT].replace("\t", " ")
        caret = " " * (self.column - first) + "^"
        return FormulaError(f"line {self.line}: {message}\n    {shown}\n    {caret}")


@dataclass(frozen=True)
class Number:
    """A literal."""

    place: Place
    value: float


@dataclass(frozen=True)
class Name:
    """A name, `lag` samples before the one that its equation defines."""

    place: Place
    name: str
    lag: int
    indexed: bool


@dataclass(frozen=True)
class Operation:
    """A function, a comparison, or one of `+` and `*` (any arity), `^`, `negate` and `invert`."""

    place: Place
    operator: str
    operands: tuple["Node", ...]


Node = Number | Name | Operation
Kind = Literal["sample", "rate", "helper", "initial", "upper", "lower"]


@dataclass(frozen=True)
class Statement:
    """One of `x[n] =`, `x' =`, `x =`, `x(0) =`, `x <=` and `x >=`, in the order of `Kind`."""

    place: Place
    kind: Kind
    name: str
    value: Node


def names_in(node: Node) -> Iterator[Name]:
    """Every name in an expression, from left to right."""
    if isinstance(node, Name):
        yield node
    elif isinstance(node, Operation):
        for operand in node.operands:
            yield from names_in(operand)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""
