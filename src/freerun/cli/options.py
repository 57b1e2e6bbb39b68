"""The options that say how to read a file and what to fit. Each is named as its keyword is."""

from typing import Any

from click import Option

from freerun.cli import values


def _repeated(flags: list[str], kind: values.Parsed, text: str, required: bool = False) -> Option:
    return Option(
        flags, type=kind, multiple=True, callback=values.merged, required=required, help=text
    )


READING = [
    _repeated(["--outputs", "--output"], values.COLUMNS, "The measured columns.", required=True),
    _repeated(["--inputs", "--input"], values.COLUMNS, "The columns that drive the system."),
    Option(["--time"], metavar="COLUMN", help="The column of stamps. Default: the file's clock."),
    Option(["--dt"], type=float, help="The sample time, instead of --time."),
    Option(["--time-unit"], metavar="UNIT", help="s, min, h, d... Dates are counted in it."),
    Option(["--hold"], type=values.HOLDS, help="Inputs are held (zoh) or ramped (foh)."),
    Option(["--missing"], multiple=True, metavar="MARK", help="A value that marks a gap."),
    Option(["--fill"], type=values.FILL, help="How to close gaps in the inputs."),
    Option(["--dayfirst/--monthfirst"], default=None, help="How to read 03/04/2026."),
]

MODEL = [
    Option(["--poles"], type=values.COUNTS, help="Fit a continuous-time transfer function."),
    Option(["--zeros"], type=values.COUNTS, help="Its zeros. Default: one fewer than poles."),
    Option(["--delay"], type=values.TIMES_OR_AUTO, help="Its dead time."),
    Option(["--cutoff"], type=float, help="Its filter's cut-off, in rad per unit of time."),
    Option(
        ["--offset/--no-offset"], default=None, help="A constant on each output. Default: auto."
    ),
    Option(["--equation"], metavar="TEXT", help="Fit the parameters of a formula."),
    Option(["--segments"], type=values.COUNT_OR_AUTO, help="Its segments in multiple shooting."),
    Option(
        ["--method"],
        metavar="NAME",
        help="auto (the default); ls-svf, iv-svf, srivc or oe with --poles; "
        "one-step, single or multiple with --equation.",
    ),
    Option(
        ["--initial"],
        type=values.INITIAL,
        help="The initial state: auto, zero, steady, measured, estimate, or values.",
    ),
    _repeated(["--start"], values.VALUES, "A starting value. May be repeated."),
    _repeated(["--fixed"], values.VALUES, "A known value. May be repeated."),
    _repeated(["--bounds"], values.BOUNDS, "A range; either end may be empty. May be repeated."),
    Option(["--max-iterations"], type=int, metavar="N", help="The most iterations to take."),
]


def given(options: list[Option], arguments: dict[str, Any]) -> dict[str, Any]:
    """The keywords that the user set, so that every default stays the library's."""
    chosen = {str(option.name): arguments[str(option.name)] for option in options}
    return {name: value for name, value in chosen.items() if value is not None and value != ()}
