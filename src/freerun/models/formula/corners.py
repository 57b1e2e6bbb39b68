"""Which uses of `abs`, `min` and `max` an integrator can treat as switches.

A switch keeps its branch a little past its surface, until the crossing is located. That would undo
the purpose of the `max` in `sqrt(max(x, 0))`, so such corners are left to error control.
"""

from dataclasses import replace

from freerun.models.formula.syntax import Name, Node, Number, Operation, Statement

# The operators that marked corners get. No formula can spell them.
CORNERS = {"abs": "#abs", "min": "#min", "max": "#max"}


def mark_corners(definitions: tuple[Statement, ...]) -> dict[str, Statement]:
    """Definitions, which come after the helpers that they use, with their safe corners renamed."""
    shielding: set[str] = set()

    def mark(node: Node, is_shielding: bool) -> Node:
        if isinstance(node, Name) and is_shielding:
            shielding.add(node.name)
        if not isinstance(node, Operation):
            return node
        operands = tuple(mark(part, is_shielding or _is_partial(node)) for part in node.operands)
        operator = node.operator if is_shielding else CORNERS.get(node.operator, node.operator)
        return Operation(node.place, operator, operands)

    return {
        line.name: replace(
            line, value=mark(line.value, line.kind == "helper" and line.name in shielding)
        )
        for line in reversed(definitions)
    }


def _is_partial(operation: Operation) -> bool:
    """Whether it is undefined for some operands."""
    if operation.operator == "^":
        exponent = operation.operands[1]
        return not (isinstance(exponent, Number) and exponent.value.is_integer())
    return operation.operator in ("sqrt", "log", "invert")
