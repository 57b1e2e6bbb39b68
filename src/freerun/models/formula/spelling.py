"""Channels whose names a formula cannot spell, such as "flow (m3/s)", under names that it can.

Saved fits hold formulas, so these spellings are part of the saved format and must not change.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from freerun.models.formula.syntax import CLOCKS, FUNCTIONS, Name, Node, Operation, Statement


def spellings(names: tuple[str, ...]) -> dict[str, str]:
    """A distinct name for each output and then input: its own, wherever a formula can spell it."""
    reserved = {*CLOCKS, "pi", *FUNCTIONS}
    kept = {name for name in names if re.fullmatch(r"[^\W\d]\w*", name)} - reserved
    spelled: dict[str, str] = {}
    for name in names:
        word = name if name in kept else re.sub(r"\W+", "_", name).strip("_")
        word = word if re.match(r"[^\W\d]", word) else f"x{word}"
        while name not in kept and word in {*reserved, *kept, *spelled.values()}:
            word += "_"
        spelled[name] = word
    return spelled


def legend(spelled: Mapping[str, str]) -> str:
    """Comment lines that say which channel each new name stands for."""
    return "".join(f"# {word} is {name!r}\n" for name, word in spelled.items() if word != name)


def renamed(statement: Statement, names: Mapping[str, str]) -> Statement:
    """The statement with each of `names` replaced, on both sides."""

    def rename(node: Node) -> Node:
        if isinstance(node, Operation):
            return replace(node, operands=tuple(map(rename, node.operands)))
        if isinstance(node, Name) and node.name in names:
            return replace(node, name=names[node.name])
        return node

    name = names.get(statement.name, statement.name)
    return replace(statement, name=name, value=rename(statement.value))
