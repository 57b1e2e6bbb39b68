"""`freerun simulate`: run a saved fit on the inputs in a file."""

from functools import partial
from typing import IO, TYPE_CHECKING, Any

import click

import freerun
from freerun.cli import options, values
from freerun.cli.output import write_csv

if TYPE_CHECKING:
    from freerun import Data, Fit

EXAMPLES = """\b
Examples:
  freerun fit river.csv --outputs flow --inputs rain --save model.json
  freerun simulate model.json forecast.csv --to flow.csv
  freerun simulate model.json storm.csv --inputs rain=gauge2 --initial steady
  freerun simulate decay.json --samples 200 --dt 0.1 --constants dose=50
"""

READING = [option for option in options.READING if option.name not in ("inputs", "outputs")]


@click.command(params=[*READING], epilog=EXAMPLES)
@click.argument("model")
@click.argument("file", required=False)
@click.option(
    "--inputs",
    "--input",
    type=values.COLUMNS,
    multiple=True,
    callback=values.merged,
    help="The columns that feed the inputs. Default: those named as in the fit.",
)
@click.option(
    "--samples",
    type=click.IntRange(1, 10**8),
    metavar="N",
    help="The length of the run, instead of FILE, for a model with no input.",
)
@click.option("--initial", type=values.INITIAL, help="zero, steady or values. Default: as fitted.")
@click.option(
    "--constants",
    type=values.VALUES,
    multiple=True,
    callback=values.merged,
    help="A formula's known numbers. Default: those of the first fitted record.",
)
@click.option("--to", type=click.File("w", "utf-8"), default="-", help="Default: standard output.")
def simulate(
    model: str,
    file: str | None,
    inputs: dict[str, str] | None,
    samples: int | None,
    initial: Any,
    constants: dict[str, float] | None,
    to: IO[str],
    **arguments: Any,
) -> None:
    """Write the response of a saved MODEL to the inputs in FILE, as CSV.

    The response includes the fitted offsets. FILE needs no measured outputs.
    """
    import numpy as np

    fit, reading = freerun.load(model), options.given(READING, arguments)
    columns = _columns(fit, inputs or {})
    if file is not None and samples is None:
        record = _read(fit, file, columns, reading)
    elif fit.inputs:
        raise click.UsageError(f"give a FILE with {', '.join(fit.inputs)}, and no --samples")
    elif file is None and samples is not None:
        dt = reading["dt"] if "dt" in reading else fit._sample_time()
        t = fit.records[0].start + (dt or 1.0) * np.arange(samples)
        record = freerun.Data(np.empty((samples, 0)), t=t, time_unit=reading.get("time_unit"))
    else:
        raise click.UsageError(
            "the model has no input; give either --samples, or a FILE and --time"
        )
    response = fit.simulate(_with_constants(fit, record, constants or {}), initial=initial)
    if not np.isfinite(response).all():
        click.echo("warning: the model diverges, or is undefined, on this input", err=True)
    clock = "time_" if "time" in fit.outputs else "time"
    write_csv(to, [clock, *fit.outputs], record.t, response)


def _columns(fit: "Fit", given: dict[str, str]) -> dict[str, str]:
    """Columns that are not given a name stand for the inputs in order."""
    if set(given) <= set(fit.inputs):
        return {name: given.get(name, name) for name in fit.inputs}
    unnamed = all(name == column and name not in fit.inputs for name, column in given.items())
    if unnamed and len(given) == len(fit.inputs):
        return dict(zip(fit.inputs, given, strict=True))
    raise click.UsageError(
        f"--inputs has {', '.join(given)}, but the model's inputs are: "
        f"{', '.join(fit.inputs) or 'none'}. Give NAME=COLUMN"
    )


def _read(fit: "Fit", file: str, columns: dict[str, str], reading: dict[str, Any]) -> "Data":
    """On the fit's time axis: dates count in its unit, and a file with no clock has its step."""
    # A record needs an output, so a column that is there anyway stands in for one.
    stand_in = next(iter(columns.values()), reading.get("time", fit.outputs[0]))
    read = partial(
        freerun.read, file, outputs={fit.outputs[0]: stand_in}, inputs=columns, **reading
    )
    record = read()
    counts_rows = record.dt == 1 and record.start == 0 and not {"time", "dt"} & set(reading)
    if counts_rows and record.time_unit == reading.get("time_unit"):
        untimed = read(dt=1.0)
        if untimed.unread == record.unread:  # so no column served as the clock
            return read(dt=fit._sample_time())
    if fit.time_unit and record.time_unit not in (None, fit.time_unit, reading.get("time_unit")):
        counted = read(time_unit=fit.time_unit)
        if counted.t[-1] != record.t[-1]:  # numbers would only have been relabelled
            return counted
    return record


def _with_constants(fit: "Fit", record: "Data", given: dict[str, float]) -> "Data":
    known = fit.records[0].constants
    for name in given.keys() - known.keys():
        listed = ", ".join(known) or "none"
        raise click.UsageError(f'--constants has "{name}", but the fit\'s constants are: {listed}')
    if not known:
        return record
    return freerun.Data(
        record.y[:, :0],
        record.u,
        t=record.t,
        hold=record.hold,
        inputs=record.inputs,
        constants={**known, **given},
        time_unit=record.time_unit,
    )
