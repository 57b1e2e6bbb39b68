"""Linear models in the forms that python-control and SciPy take. Neither of them has a delay."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from freerun.errors import Error, FitError
from freerun.models.matrices import Matrices
from freerun.models.ratio import Ratio

# Beyond this order the coefficients of a Pade approximation no longer describe its poles.
MOST_PADE = 20
# SciPy drops leading coefficients of a numerator that are no larger than this.
SCIPY_ZERO = 1e-14
# Coefficients in z this many times their own sum cost a simulation its tenth digit.
CROWDED = 1e5
# A delay takes a pole for each sample, and a state space the square of that in memory.
MOST_POLES, MOST_STATES = 100_000, 5_000


def check_pade(pade: Any) -> None:
    """Refuse anything but None or an order."""
    is_count = isinstance(pade, Integral) and not isinstance(pade, bool)
    if pade is not None and not (is_count and 1 <= pade <= MOST_PADE):
        raise FitError(f"pade must be a whole number from 1 to {MOST_PADE}; got {pade!r}")


def rational(path: Ratio, dt: float | None, pade: int | None) -> Ratio:
    """The path with its delay as poles: exactly when discrete, else by Pade's approximation."""
    _require_room(path.delay, dt, MOST_POLES)
    late, num = _delay(path, dt, pade), np.trim_zeros(path.num, "f")
    num = np.convolve(num, late.num) if len(num) else np.zeros(1)
    return Ratio(num, np.convolve(path.den, late.den), discrete=path.discrete)


def survives_as_polynomials(path: Ratio) -> bool:
    """False where sampling is so fast that the coefficients in z blur the poles."""
    if path.about_one is None:
        return True
    return np.abs(path.den).sum() < CROWDED * abs(np.trim_zeros(path.about_one.den, "b")[-1])


def realised(paths: tuple[tuple[Ratio, ...], ...], dt: float | None, pade: int | None) -> Matrices:
    """All paths as one system, each with states of its own."""
    _require_room(sum(path.delay for row in paths for path in row), dt, MOST_STATES)
    parts = {
        (o, i): _series(_canonical(_delay(path, dt, pade)), _canonical(path))
        for o, row in enumerate(paths)
        for i, path in enumerate(row)
    }
    size, shape = sum(len(part.a) for part in parts.values()), (len(paths), len(paths[0]))
    a, b = np.zeros((size, size)), np.zeros((size, shape[1]))
    c, d = np.zeros((shape[0], size)), np.zeros(shape)
    own = slice(0, 0)
    for (o, i), part in parts.items():
        own = slice(own.stop, own.stop + len(part.a))
        a[own, own], b[own, i], c[o, own], d[o, i] = part.a, part.b[:, 0], part.c[0], part.d[0, 0]
    return Matrices(a, b, c, d)


def python_control() -> Any:
    """The optional package."""
    try:
        import control
    except ImportError as error:
        raise Error(
            "to_control() needs the extra freerun[control]; add it with: pip install control"
        ) from error
    return control


def _require_room(delay: float, dt: float | None, most: int) -> None:
    if dt and delay / dt > most:
        raise FitError(
            f"the model has {delay / dt:,.0f} samples of delay, and this form holds at most "
            f"{most:,}, as a pole each; use a longer sample time, or leave the delay out and "
            "shift the input"
        )


def _delay(path: Ratio, dt: float | None, pade: int | None) -> Ratio:
    if dt or not path.delay:
        return Ratio(np.ones(1), np.eye(1, round(path.delay / (dt or 1)) + 1)[0])
    if pade is None:
        raise FitError(
            f"the model has a continuous delay of {path.delay:g}, which the export cannot hold; "
            "give pade=ORDER to approximate it, or call to_discrete(dt) first to keep it exactly"
        )
    powers = np.arange(pade, -1, -1)
    weights = [math.comb(pade, k) / math.perm(2 * pade, k) for k in powers.tolist()]
    den = weights * path.delay**powers
    return Ratio(den * (-1.0) ** powers / den[0], den / den[0])


def _canonical(path: Ratio) -> Matrices:
    form, order = path.about_one or path, path.order
    a, num = np.eye(order, k=-1), form.full_num
    a[:1] = -form.den[1:]
    c = num[1:] - num[0] * form.den[1:]
    system = Matrices(a, np.eye(order, 1), c[None], num[None, :1]).balanced()[0]
    return Matrices(system.a + np.eye(order) * (form is not path), system.b, system.c, system.d)


def _series(first: Matrices, second: Matrices) -> Matrices:
    above = np.zeros((len(first.a), len(second.a)))
    return Matrices(
        np.block([[first.a, above], [second.b @ first.c, second.a]]),
        np.vstack([first.b, second.b @ first.d]),
        np.hstack([second.d @ first.c, second.c]),
        second.d @ first.d,
    )
