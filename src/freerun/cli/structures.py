"""Which estimator the options ask for."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import freerun

if TYPE_CHECKING:
    from freerun import Data, Fit


@dataclass(frozen=True)
class Structure:
    """The option that selects an estimator. Its value is the argument after the data."""

    option: str
    estimator: str  # its name in the package, which imports it on first use


STRUCTURES = (
    Structure("poles", "fit_tf"),
    Structure("process", "fit_process"),
    Structure("equation", "fit_equation"),
)


def choose_estimator(settings: dict[str, Any]) -> Callable[[list["Data"]], "Fit"]:
    """The call that `settings` describe. An option applies if the estimator has its keyword."""
    chosen = [structure for structure in STRUCTURES if structure.option in settings]
    if len(chosen) != 1:
        flags = ", ".join(_flag(structure.option) for structure in STRUCTURES)
        raise click.UsageError(f"say what to fit with exactly one of {flags}")
    option, estimator = chosen[0].option, getattr(freerun, chosen[0].estimator)
    keywords = {name: value for name, value in settings.items() if name != option}
    accepted = inspect.signature(estimator).parameters
    for name in keywords:
        if name not in accepted:
            raise click.UsageError(f"{_flag(name)} does not apply to a fit with {_flag(option)}")
    return lambda records: estimator(records, settings[option], **keywords)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
