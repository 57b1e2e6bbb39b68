"""`freerun show`: what is in a file."""

from pathlib import Path
from typing import Any

import click

from freerun.cli import options

EXAMPLES = """\b
Examples:
  freerun show log.csv
  freerun show plant.xlsx --sheet March --missing -99 --plot plant.png
"""
MOST_PANELS = 12  # more are unreadable on one page
READING = [
    each for each in options.READING if each.name not in ("outputs", "inputs", "hold", "fill")
]


@click.command(params=list(READING), epilog=EXAMPLES)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--columns", metavar="COLUMN", multiple=True, help="Only this one. May be repeated.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Write a figure.")
def show(files: tuple[str, ...], columns: tuple[str, ...], plot: Path | None, **given: Any) -> None:
    """List the channels, the sampling and the gaps of each file."""
    from freerun.data.survey import survey

    if plot is not None and len(files) > 1:
        raise click.UsageError("--plot draws one file; give one")
    surveys = [survey(file, columns, **options.given(READING, given)) for file in files]
    click.echo("\n\n".join(each.summary() for each in surveys))
    if plot is None:
        return
    record = surveys[0].record
    if len(record.outputs) > MOST_PANELS:
        click.echo(f"Drawing the first {MOST_PANELS} channels; choose with --columns.", err=True)
    figure = record.select(inputs=(), outputs=record.outputs[:MOST_PANELS]).plot()
    try:
        figure.savefig(plot, dpi=120)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write the plot to {plot}: {error}") from error
