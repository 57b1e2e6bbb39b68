"""The `freerun` command."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from freerun import __version__
from freerun.cli.fit import fit
from freerun.cli.many import fit_many
from freerun.cli.show import show
from freerun.cli.signal import signal
from freerun.cli.simulate import simulate
from freerun.errors import Error

EXAMPLES = """\b
Examples:
  freerun fit river.csv --outputs flow --inputs rain --save model.json
  freerun simulate model.json forecast.csv --to flow.csv
  freerun signal prbs --samples 1000 --hold 5 --to input.csv
  freerun fit --help
"""


class Commands(click.Group):
    """Reports the library's errors as one message and exit status 1, with no traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, Click would also match --pattern and --equation against the files here.
        return super().main(*args, windows_expand_args=False, **kwargs)  # type: ignore[call-overload]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=Commands,
    epilog=EXAMPLES,
    commands=[fit, fit_many, show, simulate, signal],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="freerun")
def main() -> None:
    """Fit dynamic models whose free run matches the measurements."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has only 256 characters
        sys.stdout.reconfigure(errors="backslashreplace")
    # Python's last search for garbage, through all that was imported, is a seventh of a small job.
    atexit.register(gc.freeze)
