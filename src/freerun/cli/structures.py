"""Which estimator the options ask for."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import freerun

if TYPE_CHECKING:
    from freerun import Data, Fit, Identification


@dataclass(frozen=True)
class Structure:
    """The option that selects an estimator. Its value, or tuple of them, follows the data."""

    option: str
    estimator: str  # its name in the package, which imports it on first use


STRUCTURES = (
    Structure("poles", "fit_tf"),
    Structure("process", "fit_process"),
    Structure("arx", "fit_arx"),
    Structure("armax", "fit_armax"),
    Structure("oe", "fit_oe"),
    Structure("bj", "fit_bj"),
    Structure("states", "fit_ss"),
    Structure("equation", "fit_equation"),
    Structure("narx", "fit_narx"),
)


def choose_estimator(settings: dict[str, Any]) -> Callable[[list["Data"]], "Fit | Identification"]:
    """The call that `settings` describe. An option applies if the estimator has its keyword."""
    chosen = [structure for structure in STRUCTURES if structure.option in settings]
    if len(chosen) > 1:
        flags = " and ".join(_flag(structure.option) for structure in chosen)
        raise click.UsageError(f"{flags} each say what to fit; give only one")
    keywords = dict(settings)
    arguments: tuple[Any, ...] = ()
    if chosen:
        option, estimator = chosen[0].option, getattr(freerun, chosen[0].estimator)
        value, what = keywords.pop(option), f"a fit with {_flag(option)}"
        arguments = value if isinstance(value, tuple) else (value,)
    else:
        flags = ", ".join(_flag(structure.option) for structure in STRUCTURES)
        estimator, what = freerun.identify, f"the search for a structure; give one of {flags}"
    accepted = inspect.signature(estimator).parameters
    for name in keywords:
        if name not in accepted:
            raise click.UsageError(f"{_flag(name)} does not apply to {what}")
    for name, parameter in list(accepted.items())[1 + len(arguments) :]:
        if parameter.default is parameter.empty and name not in keywords:
            raise click.UsageError(f"{_flag(name)} is needed for {what}")
    return lambda records: estimator(records, *arguments, **keywords)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
