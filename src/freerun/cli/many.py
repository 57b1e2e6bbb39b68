"""`freerun fit-many`: a fit for each file, into one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import freerun
from freerun.cli import options, values
from freerun.cli.structures import choose_estimator
from freerun.cli.tables import write_table

EXAMPLES = """\b
Examples:
  freerun fit-many rivers --outputs flow --inputs rain --poles 2 --to rivers.csv
  freerun fit-many loops --pattern "**/*.xlsx" --outputs pv --inputs op --process 1
"""


@click.command("fit-many", params=[*options.READING, options.ROWS, *options.MODEL], epilog=EXAMPLES)
@click.argument(
    "sources", metavar="FOLDER|FILE...", nargs=-1, required=True, callback=values.expanded
)
@click.option("--pattern", default="*", metavar="GLOB", help="A folder's files. Default: all.")
@click.option(
    "--to",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="The CSV table. Default: standard output.",
)
def fit_many(
    sources: list[str], pattern: str, rows: dict[str, Any] | None, to: str, **arguments: Any
) -> None:
    """Fit each file on its own, on every core, and write a table with a row for each."""
    settings = options.given(options.MODEL, arguments)
    progress = settings.pop("progress", True)
    estimator = choose_estimator(settings)
    reading = options.given(options.READING, arguments) | (rows or {})
    files = _files([Path(each) for each in sources], pattern, Path(to))
    try:  # before the fits, which may take hours; an earlier table stays until they end
        with click.open_file(to, "a"):
            pass
    except OSError as error:
        raise click.ClickException(f"cannot write the table to {to}: {error}") from error

    many = freerun.fit_many(
        {str(file): file for file in files},
        lambda file: estimator([freerun.read(file, **reading)]),
        progress=progress,
    )
    with click.open_file(to, "w", encoding="utf-8", errors="backslashreplace") as stream:
        write_table(stream, many.table.rename_axis("file").reset_index(allow_duplicates=True))
    if many.errors:
        index, first = next(iter(many.errors.items()))
        count = f"{len(many.errors):,} of {len(files):,} files failed"
        click.echo(f"{count}; see the column error. The first, {files[index]}: {first}", err=True)
    if len(many.errors) == len(files):
        raise click.exceptions.Exit(1)


def _files(sources: Sequence[Path], pattern: str, table: Path) -> list[Path]:
    """The named files, and those in each folder but for hidden ones and the table itself."""
    files, target = [], table.resolve()
    for source in sources:
        if source.resolve() == target:
            raise click.UsageError(f"--to would overwrite the record {source}; name another file")
        if not source.is_dir():
            files.append(source)
            continue
        try:
            found = sorted(source.glob(pattern))
        except (ValueError, NotImplementedError) as error:
            raise click.UsageError(f"--pattern {pattern!r} cannot be used: {error}") from error
        shown = (file for file in found if file.is_file() and not file.name.startswith((".", "~$")))
        if not (kept := [file for file in shown if file.resolve() != target]):
            raise click.ClickException(f"no file in {source} matches {pattern}")
        files += kept
    return list(dict.fromkeys(files))
