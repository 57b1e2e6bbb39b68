"""Expressions to machine code, through SymEngine and LLVM."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import symengine as se

from freerun.models.formula.differentiate import Expression


@dataclass(frozen=True)
class Code:
    """A function with the signature of a step."""

    address: int
    context: int
    owner: Any  # the code lives as long as this does


def compile_code(arguments: Sequence[Expression], results: Sequence[Expression]) -> Code:
    """The native function from the arguments to the results."""
    # Lambdify refuses a function of nothing, which a constant formula would be.
    symbols = list(arguments) or [se.Symbol("unused")]
    compiled = se.Lambdify(symbols, results, backend="llvm", cse=True, opt_level=1)
    function, context = compiled.as_ctypes()
    return Code(ctypes.cast(function, ctypes.c_void_p).value or 0, context.value, compiled)
