"""`freerun signal`: write an input for an experiment."""

import inspect
import math
from typing import Any

import click

import freerun
from freerun.cli import values
from freerun.cli.destinations import TABLE, require_safe, table_stream
from freerun.cli.tables import write_signals

EXAMPLES = """\b
Examples:
  freerun signal prbs --samples 1000 --hold 5 --dt 0.1 --to input.csv
  freerun signal multisine --samples 4000 --period 1000 --dt 0.01 --band 0.1:10
  freerun signal steps --samples 600 --hold 20:90 --offset 50 --amplitude 10 --name valve
"""


@click.command(epilog=EXAMPLES)
@click.argument("kind", type=click.Choice(["prbs", "multisine", "chirp", "steps"]))
@click.option("--samples", type=int, required=True, metavar="N", help="How many rows.")
@click.option("--dt", type=float, default=1.0, help="The sample time. Default: 1.")
@click.option("--amplitude", type=float, help="The swing each way. Default: 1.")
@click.option("--offset", type=float, help="The level that it swings about. Default: 0.")
@click.option("--hold", type=values.COUNT_OR_RANGE, help="prbs, steps: samples for each level.")
@click.option("--bits", type=int, metavar="N", help="prbs: repeat after 2^N - 1 levels.")
@click.option("--band", type=values.BAND, help="multisine, chirp: cycles per unit of time.")
@click.option("--period", type=int, metavar="N", help="multisine: repeat after N samples.")
@click.option("--tones", type=int, metavar="N", help="multisine: N sines on a log scale.")
@click.option("--logarithmic/--linear", default=None, help="chirp: its sweep. Default: log.")
@click.option("--seed", type=int, metavar="N", help="Another seed gives another signal.")
@click.option("--name", default="u", help="The signal's column. Default: u.")
@click.option("--to", type=TABLE, default="-", help="Default: standard output.")
def signal(kind: str, dt: float, name: str, to: str, **arguments: Any) -> None:
    """Write a test signal as CSV, with a column of time."""
    import numpy as np

    if not 0 < dt < math.inf:
        raise click.UsageError(f"--dt must be positive; got {dt:g}")
    generate = getattr(freerun.signals, kind)
    accepted = inspect.signature(generate).parameters
    keywords = {key: value for key, value in arguments.items() if value is not None}
    for key in keywords:
        if key not in accepted:
            raise click.UsageError(f"--{key} does not apply to {kind}")
    require_safe({"--to": to}, [])
    levels = generate(**keywords, **({"dt": dt} if "dt" in accepted else {}))
    with table_stream(to) as stream:
        write_signals(
            stream, [name], levels[:, None], np.arange(len(levels), dtype=np.float64) * dt
        )
