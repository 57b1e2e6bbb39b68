"""Where a command writes: never over a file that it reads, and whole or not at all."""

import io
import os
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from freerun.results.disk import located, replacing, require_replaceable

# For --to. A dash is standard output.
TABLE = click.Path(dir_okay=False, readable=False, allow_dash=True)
ACTIONS = {
    "--to": "write the table",
    "--save": "save the fit",
    "--plot": "write the plot",
    "--report": "write the report",
}


def require_safe(outputs: Mapping[str, str | Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an option whose file is read, is another's or cannot be written."""
    files = {
        flag: path
        for flag, path in outputs.items()
        if path is not None and not (flag == "--to" and is_stream(path))
    }
    if not files:
        return
    read = {identity(path): path for path in inputs}
    written: dict[Hashable, str] = {}
    for flag, path in files.items():
        if (file := identity(path)) in read:
            raise click.UsageError(
                f"{flag} {path} would overwrite {read[file]}, which this command reads; "
                "name another file"
            )
        if (other := written.setdefault(file, flag)) != flag:
            raise click.UsageError(f"{other} and {flag} both name {path}; give each its own file")
    for flag, path in files.items():
        require_replaceable(path, ACTIONS[flag])


def identity(path: str | Path) -> Hashable:
    """The same for every name of one file, through any links, whether or not it exists yet."""
    place = located(path)
    try:
        status = place.stat()
        if status.st_ino:  # some of Windows' drives number no files
            return status.st_dev, status.st_ino
    except OSError:
        pass
    return str(place).casefold() if sys.platform in ("darwin", "win32") else str(place)


def is_stream(to: str | Path) -> bool:
    """Standard output, a pipe or a device, which holds nothing that could be lost."""
    return to == "-" or (os.path.exists(to) and not os.path.isfile(to))  # noqa: PTH110, PTH113


@contextmanager
def table_stream(to: str) -> Iterator[IO[str]]:
    """The text that --to names, in UTF-8."""
    if is_stream(to):
        with click.open_file(to, "w", encoding="utf-8", errors="backslashreplace") as stream:
            yield stream
        return
    with replacing(to, ACTIONS["--to"]) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace")
        yield text
        text.detach()  # flushes, and leaves the file open
