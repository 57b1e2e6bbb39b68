"""Text to statements, by precedence climbing. Sums and products are kept flat."""

import math
import re
from dataclasses import dataclass

from freerun.errors import FormulaError
from freerun.models.formula.syntax import (
    COMPARISONS,
    FUNCTIONS,
    OTHER_FUNCTIONS,
    Kind,
    Name,
    Node,
    Number,
    Operation,
    Place,
    Statement,
    suggestion,
)

# Far above real use, and low enough that a refusal is prompt and the stack is safe.
MAX_LENGTH = 100_000
MAX_BRACKETS = 60
MAX_LAG = 100_000

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)"
    r"|(?P<symbol>\*\*|[<>=!]=|[-+*/^()\[\],;='<>])"
    r"|(?P<stray>\S)"
)
_INDEX_HELP = "an index is n, or n minus a whole number, as in y[n-1]"


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    place: Place

    def __str__(self) -> str:
        return "the end of the equation" if self.kind == "end" else f'"{self.text}"'


def parse(text: str) -> tuple[Statement, ...]:
    """The statements of a formula, in the order written."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"the formula has {len(text)} characters; the limit is {MAX_LENGTH}")
    statements = []
    for number, line in enumerate(text.splitlines(), start=1):
        code = line.partition("#")[0].rstrip()
        tokens: list[_Token] = []
        for match in _TOKEN.finditer(code + ";"):
            token = _Token(match.lastgroup or "", match[0], Place(number, match.start(), line))
            if token.kind == "stray":
                raise token.place.error(f"{token} has no meaning in a formula")
            if token.text != ";":
                tokens.append(token)
            elif tokens:
                statements.append(_Parser([*tokens, _Token("end", "", token.place)]).statement())
                tokens = []
    if not statements:
        raise FormulaError('the formula is empty; write one such as "y[n] = a*y[n-1] + b*u[n-1]"')
    return tuple(statements)


class _Parser:
    """Reads one statement."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens = tokens[::-1]
        self._depth = 0
        self._lead = 0  # 1 in y[n+1] = ..., which moves every name on the right back by one

    def statement(self) -> Statement:
        target = self._take()
        if target.kind != "name":
            raise target.place.error("an equation starts with the name that it defines")
        kind = self._kind(target.text)
        value = self._expression()
        if self._next.kind != "end":
            raise self._unexpected("an operator")
        return Statement(target.place, kind, target.text, value)

    def _kind(self, name: str) -> Kind:
        kind: Kind = "helper"
        if self._accept("["):
            kind, self._lead = "sample", self._index()
        elif self._accept("'"):
            kind = "rate"
            if self._next.text == "'":
                raise self._next.place.error(
                    f"write a second derivative as two equations: {name}' = v; v' = ..."
                )
        elif self._next.text == "/" and name.startswith("d") and len(name) > 1:
            raise self._next.place.error(f"write a rate of change as {name[1:]}' = ...")
        elif self._accept("("):
            kind = "initial"
            if not (self._accept("0") and self._accept(")")):
                raise self._next.place.error(
                    f"write {name}[n] for a signal, or {name}(0) for its value at time 0"
                )
        if kind in ("helper", "sample") and self._next.text in ("<=", ">="):
            return "upper" if self._take().text == "<=" else "lower"
        if not self._accept("="):
            raise self._next.place.error(
                f'expected "=" but found {self._next}; the left side is one name, such as {name}[n]'
            )
        return kind

    def _expression(self) -> Node:
        left = self._sum()
        if self._next.text not in COMPARISONS:
            return left
        operator = self._take()
        right = self._sum()
        if self._next.text in COMPARISONS:
            raise self._next.place.error("comparisons do not chain; write (a < x)*(x < b)")
        return Operation(operator.place, operator.text, (left, right))

    def _sum(self) -> Node:
        terms = [self._product()]
        while self._next.text in ("+", "-"):
            sign, term = self._take(), self._product()
            terms.append(term if sign.text == "+" else Operation(sign.place, "negate", (term,)))
        return terms[0] if len(terms) == 1 else Operation(terms[0].place, "+", tuple(terms))

    def _product(self) -> Node:
        factors = [self._factor()]
        while self._next.text in ("*", "/"):
            sign, factor = self._take(), self._factor()
            inverse = sign.text == "/"
            factors.append(Operation(sign.place, "invert", (factor,)) if inverse else factor)
        return factors[0] if len(factors) == 1 else Operation(factors[0].place, "*", tuple(factors))

    def _factor(self) -> Node:
        self._depth += 1
        if self._depth > MAX_BRACKETS:
            raise self._next.place.error(f"this is nested more than {MAX_BRACKETS} deep")
        if self._next.text in ("+", "-"):
            sign, node = self._take(), self._factor()
            if sign.text == "-":
                node = Operation(sign.place, "negate", (node,))
        else:
            node = self._atom()
            if self._next.text in ("^", "**"):
                node = Operation(self._take().place, "^", (node, self._factor()))
        self._depth -= 1
        return node

    def _atom(self) -> Node:
        if self._next.kind not in ("number", "name") and self._next.text != "(":
            raise self._next.place.error(f'expected a number, a name or "(" but found {self._next}')
        token = self._take()
        if token.kind == "number":
            if math.isinf(float(token.text)):
                raise token.place.error("this number is too large")
            return Number(token.place, float(token.text))
        if token.text == "(":
            inner = self._expression()
            self._close(token)
            return inner
        if self._next.text == "(":
            return self._call(token)
        if token.text in FUNCTIONS:
            raise token.place.error(f"{token} is a function; write {token.text}(...)")
        if self._next.text == "'":
            raise self._next.place.error("a derivative can stand only on the left side")
        indexed = self._accept("[")
        lag = self._lead - (self._index() if indexed else 0)
        if lag < 0 and indexed:
            raise token.place.error(f"{token} is used later than the sample that this defines")
        return Name(token.place, token.text, max(lag, 0), indexed)

    def _call(self, function: _Token) -> Node:
        name = function.text
        if spelling := OTHER_FUNCTIONS.get(name.lower()):
            raise function.place.error(f"{function} is not a function here; write {spelling}")
        if name not in FUNCTIONS:
            raise function.place.error(
                f"{function} is not a function.{suggestion(name, FUNCTIONS)} Write {name}*(...) "
                f"for a product and {name}[n-1] for a lag. Functions: {', '.join(FUNCTIONS)}"
            )
        bracket = self._take()
        arguments = [self._expression()]
        while self._accept(","):
            arguments.append(self._expression())
        self._close(bracket)
        compares = name in ("min", "max")
        if compares != (len(arguments) > 1):
            wanted = "two or more arguments" if compares else "one argument"
            raise function.place.error(f"{name} takes {wanted}, not {len(arguments)}")
        return Operation(function.place, name, tuple(arguments))

    def _index(self) -> int:
        """The offset from n, read from after an opening square bracket."""
        if not self._accept("n"):
            raise self._next.place.error(_INDEX_HELP)
        offset = 0
        if self._next.text in ("+", "-"):
            sign, count = self._take(), self._take()
            if count.kind != "number" or not count.text.isdigit():
                raise count.place.error(_INDEX_HELP)
            if float(count.text) > MAX_LAG:
                raise count.place.error(f"a lag is at most {MAX_LAG}")
            offset = int(float(sign.text + count.text))
        if not self._accept("]"):
            raise self._next.place.error(f'expected "]" but found {self._next}')
        return offset

    def _close(self, bracket: _Token) -> None:
        if self._next.kind == "end":
            raise bracket.place.error("this bracket is never closed")
        if not self._accept(")"):
            raise self._unexpected('an operator or ")"')

    def _unexpected(self, wanted: str) -> FormulaError:
        token = self._next
        if token.text == ")":
            return token.place.error("this bracket was never opened")
        hint = '; is a "*" missing?' if token.kind != "symbol" or token.text == "(" else ""
        return token.place.error(f"expected {wanted} but found {token}{hint}")

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def _take(self) -> _Token:
        return self._tokens.pop() if len(self._tokens) > 1 else self._next

    def _accept(self, text: str) -> bool:
        found = self._next.text == text
        if found:
            self._take()
        return found
