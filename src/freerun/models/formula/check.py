"""Gives every name in a formula its role, and refuses what cannot be meant."""

import graphlib
from dataclasses import dataclass, replace

from freerun.errors import FormulaError
from freerun.models.formula.parse import parse
from freerun.models.formula.spelling import renamed, spellings
from freerun.models.formula.syntax import (
    CLOCKS,
    FUNCTIONS,
    Name,
    Statement,
    names_in,
    suggestion,
)

# Each sample costs states x (states + parameters) operations or more.
MAX_STATES = 500
MAX_PARAMETERS = 1000

_DEFINING = ("sample", "rate", "helper")


@dataclass(frozen=True)
class Channels:
    """The names that a formula finds outside itself. None leaves them to be read off the text."""

    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None
    constants: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()


@dataclass(frozen=True)
class Formula:
    """A formula that makes sense."""

    definitions: tuple[Statement, ...]  # each after those that it needs at the same sample
    conditions: tuple[Statement, ...]  # initial values and limits
    memory: dict[str, int]  # the longest lag of each signal that has one
    parameters: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: tuple[str, ...]
    states: tuple[str, ...]  # those with a differential equation, in the order written


def check(text: str, channels: Channels) -> Formula:
    """Parse a formula and resolve its names against the channels.

    The text calls a channel by its spelling, and the result by the channel's own name.
    """
    statements = parse(text)
    spelled = spellings((*(channels.outputs or ()), *(channels.inputs or ())))
    own = {word: name for name, word in spelled.items() if word != name}
    if not own:
        return _resolve(statements, channels)
    _check_reserved(statements, spelled)
    inputs, outputs = (
        names and tuple(spelled[name] for name in names)
        for names in (channels.inputs, channels.outputs)
    )
    try:
        formula = _resolve(statements, replace(channels, inputs=inputs, outputs=outputs))
    except FormulaError as error:
        written = ", ".join(f'"{name}" is written {word}' for word, name in own.items())
        raise FormulaError(f"{error}\nIn a formula, {written}") from None
    return replace(
        formula,
        definitions=tuple(renamed(line, own) for line in formula.definitions),
        conditions=tuple(renamed(line, own) for line in formula.conditions),
        memory={own.get(word, word): lag for word, lag in formula.memory.items()},
        inputs=tuple(own.get(word, word) for word in formula.inputs),
        outputs=tuple(own.get(word, word) for word in formula.outputs),
        states=tuple(own.get(word, word) for word in formula.states),
    )


def _check_reserved(statements: tuple[Statement, ...], spelled: dict[str, str]) -> None:
    """Beside a channel named "t", a plain t could mean either."""
    for use in (use for statement in statements for use in names_in(statement.value)):
        if use.name in (*CLOCKS, "pi") and use.name in spelled:
            raise use.place.error(
                f'"{use.name}" is a reserved name, and a channel has it too; write '
                f"{spelled[use.name]} for the channel, or give the channel another name"
            )
    if "t" in spelled and not any(statement.kind == "rate" for statement in statements):
        for line in (line for line in statements if line.kind == "initial"):
            raise line.place.error('this needs the time t; give the channel "t" another name')


def _resolve(statements: tuple[Statement, ...], channels: Channels) -> Formula:
    defined = _definitions(statements, channels)
    uses = [name for statement in statements for name in names_in(statement.value)]
    _check_one_kind(statements, uses)
    inputs = channels.inputs
    if inputs is None:
        lagged = (use.name for use in uses if use.indexed and use.name not in defined)
        inputs = tuple(dict.fromkeys(lagged))
    outputs = _outputs(defined, channels.outputs)
    signals = (*defined, *inputs)
    parameters = _parameters(uses, signals, channels)
    conditions = tuple(statement for statement in statements if statement.kind not in _DEFINING)
    _check_conditions(conditions, defined, signals)
    memory = dict.fromkeys(defined, 0)
    for use in uses:
        if use.name in memory:
            memory[use.name] = max(memory[use.name], use.lag)
    states = tuple(name for name, line in defined.items() if line.kind == "rate")
    order = len(states) + sum(memory.values())
    if order > MAX_STATES or len(parameters) > MAX_PARAMETERS:
        raise FormulaError(
            f"the formula needs {order} states and {len(parameters)} parameters; "
            f"the limits are {MAX_STATES} and {MAX_PARAMETERS}"
        )
    return Formula(
        definitions=_in_order(defined),
        conditions=conditions,
        memory={name: lag for name, lag in memory.items() if lag},
        parameters=parameters,
        inputs=inputs,
        outputs=outputs,
        constants=channels.constants,
        states=states,
    )


def _definitions(statements: tuple[Statement, ...], channels: Channels) -> dict[str, Statement]:
    taken = {
        **dict.fromkeys(channels.inputs or (), "an input"),
        **dict.fromkeys(channels.constants, "a constant of the record"),
        **dict.fromkeys((*CLOCKS, "pi", *FUNCTIONS), "a reserved name"),
    }
    defined = {}
    for statement in statements:
        name = statement.name
        if statement.kind not in _DEFINING:
            continue
        if name in taken:
            raise statement.place.error(f'"{name}" cannot be defined here: it is {taken[name]}')
        defined[name] = statement
        taken[name] = f"already defined on line {statement.place.line}"
    return defined


def _check_one_kind(statements: tuple[Statement, ...], uses: list[Name]) -> None:
    indexed = [statement.place for statement in statements if statement.kind == "sample"]
    indexed += [use.place for use in uses if use.indexed]
    if not any(statement.kind == "rate" for statement in statements):
        return
    if indexed:
        raise indexed[0].error("' and [n] do not mix; write differential or difference equations")
    for use in uses:
        if use.name == "n":
            raise use.place.error(
                '"n" is the sample number, which a differential equation does not have; '
                "use t for time, or another name for a parameter"
            )


def _outputs(defined: dict[str, Statement], wanted: tuple[str, ...] | None) -> tuple[str, ...]:
    if wanted is None:
        dynamic = tuple(name for name, line in defined.items() if line.kind != "helper")
        wanted = ("y",) if "y" in defined else dynamic or tuple(defined) or ("y",)
    for name in wanted:
        if name not in defined:
            raise FormulaError(
                f'no equation defines the output "{name}"; the formula defines: '
                f"{', '.join(defined) or 'nothing'}.{suggestion(name, defined)} "
                "Use the same name in the formula and for the output"
            )
    return wanted


def _parameters(uses: list[Name], signals: tuple[str, ...], channels: Channels) -> tuple[str, ...]:
    columns = (*(channels.inputs or ()), *(channels.outputs or ()), *channels.unread)
    worded = spellings(tuple(column for column in channels.unread if column[:1].isalpha()))
    by_lower_case = {word.lower(): column for column, word in worded.items()}
    by_lower_case |= {column.lower(): column for column in columns}
    parameters: dict[str, None] = {}
    for use in uses:
        name = use.name
        if name in (*CLOCKS, "pi") and name in signals:
            raise use.place.error(f'"{name}" is a reserved name; give that input another one')
        if name in signals or name in CLOCKS:
            continue
        if use.indexed:
            raise use.place.error(
                f'"{name}" has an index, but it is no input and no equation defines it; the '
                f"signals are: {', '.join(signals)}.{suggestion(name, signals)}"
            )
        if name == "pi" or name in channels.constants:
            continue
        column = by_lower_case.get(name.lower())
        if column in channels.unread:
            raise use.place.error(
                f'"{name}" would be fitted as a parameter, but the file has a column "{column}". '
                "Read that column as an input or as a constant, or rename the parameter"
            )
        if column is not None:
            raise use.place.error(
                f'"{name}" would be fitted as a parameter, but it differs from the channel '
                f'"{column}" only in letter case. Write "{column}", or rename the parameter'
            )
        parameters[name] = None
    return tuple(parameters)


def _check_conditions(
    conditions: tuple[Statement, ...], defined: dict[str, Statement], signals: tuple[str, ...]
) -> None:
    seen = set()
    for condition in conditions:
        name = condition.name
        if name not in defined or defined[name].kind == "helper":
            raise condition.place.error(
                f'"{name}" is not a state, so it has no initial value or limit.'
                f"{suggestion(name, defined.keys() - {name})}"
            )
        if (name, condition.kind) in seen:
            raise condition.place.error(f'this is stated twice for "{name}"')
        seen.add((name, condition.kind))
        for use in names_in(condition.value):
            if use.name in signals or use.name in CLOCKS:
                raise use.place.error(
                    "an initial value or a limit is made of numbers, parameters and constants"
                )


def _in_order(defined: dict[str, Statement]) -> tuple[Statement, ...]:
    # A differential equation's state is known at every instant, so using it makes no loop.
    computed = {name for name, statement in defined.items() if statement.kind != "rate"}
    needs = {
        name: [use for use in names_in(statement.value) if use.name in computed and not use.lag]
        for name, statement in defined.items()
    }
    graph = {name: [use.name for use in uses] for name, uses in needs.items()}
    try:
        return tuple(defined[name] for name in graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        loop = error.args[1][::-1]
        use = next(use for use in needs[loop[0]] if use.name == loop[1])
        raise use.place.error(
            f"a loop at the same sample: {' needs '.join(loop)}. "
            f"Did you mean an earlier sample, such as {use.name}[n-1]?"
        ) from None
