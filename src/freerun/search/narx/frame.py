"""The origin and unit of each channel, and the way back from a model in those to a formula."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.models.polynomial import Polynomials, Term
from freerun.search.narx.judge import Model

# In standard deviations. Nearer zero than the first, a channel's mean is not worth removing. Beyond
# the second, its powers are too alike for a search unless it is removed.
NEAR_ZERO, FAR_FROM_ZERO = 0.5, 30.0


@dataclass(frozen=True)
class Frame:
    """By channel: the search sees (value - origin) / unit."""

    origins: dict[str, float]
    units: dict[str, float]

    def apply(self, record: Data) -> Data:
        def scaled(values: Array, names: tuple[str, ...]) -> Array:
            return (values - [self.origins[k] for k in names]) / [self.units[k] for k in names]

        y, u = scaled(record.y, record.outputs), scaled(record.u, record.inputs)
        return Data(y, u, inputs=record.inputs, outputs=record.outputs)

    def formula(self, family: Polynomials, model: Model) -> tuple[str, dict[str, float]]:
        """The model as text, and its parameters in the record's own units."""
        prefix = "c"
        while any(name.lower().rstrip("0123456789") == prefix for name in self.units):
            prefix += "_"
        terms = [family.terms[index] for index in model.terms]
        lines = []
        params: dict[str, float] = {}
        for output, name in enumerate(family.outputs):
            parts = [f"{self.origins[name]:.15g}"] if self.origins[name] else []
            for term, coefficient in zip(terms, model.coefficients.tolist(), strict=True):
                if term.output == output:
                    parameter = f"{prefix}{len(params) + 1}"
                    units = (self.units[family.variables[i].source] for i in term.factors)
                    params[parameter] = coefficient * self.units[name] / math.prod(units)
                    parts.append("*".join([parameter, *self._factors(family, term)]))
            lines.append(f"{name}[n] = {' + '.join(parts) or 0}")
        return "\n".join(lines), params

    def _factors(self, family: Polynomials, term: Term) -> list[str]:
        factors = []
        for index, repeats in groupby(term.factors):
            tap, power = family.variables[index], len(list(repeats))
            text = f"{tap.source}[n-{tap.lag}]" if tap.lag else f"{tap.source}[n]"
            if origin := self.origins[tap.source]:
                text = f"({text} {'-' if origin > 0 else '+'} {abs(origin):.15g})"
            factors.append(text if power == 1 else f"{text}^{power}")
        return factors


def frames(records: Sequence[Data]) -> list[Frame]:
    """The origins worth trying, since the terms that a model needs depend on them.

    A law of nature is short about zero, and a plant about its operating point.
    """
    names = (*records[0].outputs, *records[0].inputs)
    values = np.concatenate([np.hstack([record.y, record.u]) for record in records]).T
    plain, centred, units = {}, {}, {}
    for name, column in zip(names, values, strict=True):
        mean, spread = float(np.nanmean(column)), float(np.nanstd(column))
        if np.nanmin(column) == np.nanmax(column):
            plain[name], centred[name], units[name] = 0.0, 0.0, abs(mean) or 1.0
            continue
        level = round(mean, -math.floor(math.log10(spread / 2)))
        plain[name] = level if abs(mean) > FAR_FROM_ZERO * spread else 0.0
        centred[name] = level if abs(mean) > NEAR_ZERO * spread else 0.0
        units[name] = spread
    return [Frame(plain, units), *([Frame(centred, units)] if centred != plain else [])]
