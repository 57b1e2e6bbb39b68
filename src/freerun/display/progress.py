"""A progress bar on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from freerun.display.text import counted

# Work that ends sooner than this many seconds shows nothing.
PATIENCE = 0.3
LAYOUT = "{desc} |{bar:20}| {n_fmt}/{total_fmt} {unit}s, {elapsed}{postfix}"


class Progress:
    """A known number of stages, each of an unknown number of trials."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._trials = bar, 0

    def trial(self) -> None:
        self._trials += 1
        self._bar.set_postfix_str(counted(self._trials, "fit"), refresh=False)
        self._bar.update(0)

    def stage(self) -> None:
        self._bar.update()


@contextmanager
def progress_bar(label: str, stages: int, unit: str, wanted: bool) -> Iterator[Progress]:
    """It shows only on a terminal, and leaves no trace."""
    from tqdm import tqdm

    with tqdm(
        desc=label,
        total=stages,
        unit=unit,
        disable=None if wanted else True,
        leave=False,
        delay=PATIENCE,
        miniters=0,
        bar_format=LAYOUT,
    ) as bar:
        yield Progress(bar)
