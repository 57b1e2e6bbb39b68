"""From continuous to discrete time and back, exactly for a held or a ramped input.

Paths are converted with time counted in samples and in powers of w = z - 1, whose coefficients keep
the poles apart however fast the sampling. A pole p becomes w = exp(p) - 1. Given the poles, the
discrete numerator is linear in the continuous one, so one matrix serves both directions.
"""

import math
from dataclasses import replace

import numpy as np

from freerun.arrays import Array, frozen
from freerun.errors import FitError
from freerun.models.bank import SNAP
from freerun.models.matrices import Matrices
from freerun.models.ratio import Ratio, shifted
from freerun.models.transitions import TAPS, companion, even_table
from freerun.numerics.polynomials import Roots, from_roots, roots_of

# Leading terms of a numerator that stay below this share of it up to the fastest pole are rounding.
NEGLIGIBLE = 1e-11
# Rounding splits a repeated real pole into a pair; this close in angle to the axis, it is real.
ON_AXIS = 1e-6
# Below this size a pole is known better as z than as z - 1.
NEAR_ORIGIN = 1e-3


def discrete_path(path: Ratio, dt: float, ramped: bool = False) -> Ratio:
    """The discrete path whose samples are those of a continuous one, for any delay."""
    whole = math.floor(path.delay / dt + SNAP)
    fraction = path.delay / dt - whole
    fraction = fraction if fraction > SNAP else 0.0
    powers = dt ** np.arange(path.order + 1.0)
    den = path.den * powers
    poles = roots_of(den[:0:-1])
    with np.errstate(over="ignore", invalid="ignore"):
        den_w, den_z = _monic(np.expm1(poles)), _monic(np.exp(poles))
        num_w = _numerator_map(den, den_w, poles, fraction, ramped) @ (path.full_num * powers)
    _require_finite(num_w, dt)
    if fraction and ramped:
        den_w, den_z = np.convolve(den_w, [1.0, 1.0]), np.append(den_z, 0.0)
    elif fraction:
        whole += 1
    num_w = _trimmed(num_w)
    about_one = Ratio(frozen(num_w), frozen(den_w))
    return Ratio(frozen(shifted(num_w, -1.0)), frozen(den_z), whole * dt, True, about_one, fraction)


def continuous_path(path: Ratio, dt: float, ramped: bool = False) -> Ratio:
    """The inverse of `discrete_path`. Poles at z = 0 become delay."""
    num_w, den_w, den_z, delay, fraction = _without_delay(path, dt, ramped)
    order = len(den_w) - 1
    poles = _logarithms(den_w, den_z)
    den = _monic(poles)
    # Sized by the fastest pole, the matrix is near the identity at fast sampling.
    fastest = float(np.abs(poles).max(initial=0.0)) or 1.0
    sizes = min(fastest, 1.0) ** np.arange(order, -1.0, -1.0)
    matrix = _numerator_map(den, den_w, poles, fraction, ramped)[-order - 1 :]
    wanted = np.append(np.zeros(order + 1), num_w)[-order - 1 :]
    try:
        num = np.linalg.solve(matrix * sizes[:, None], wanted * sizes)
    except np.linalg.LinAlgError:
        raise FitError(
            f"at sample time {dt:g} a pole is too fast to be recovered; sample faster"
        ) from None
    terms = np.abs(num) * fastest ** np.arange(order, -1.0, -1.0)
    num[: np.argmax(terms > NEGLIGIBLE * terms.max())] = 0.0
    powers = dt ** np.arange(order + 1.0)
    return Ratio(frozen(_trimmed(num / powers)), frozen(den / powers), delay)


def discrete_matrices(system: Matrices, dt: float, ramped: bool = False) -> Matrices:
    """The sampled system. With a ramped input its state is x less the share of the present u."""
    a, held, slope = _sampled(system, dt)
    _require_finite(a, dt)
    if not ramped:
        return replace(system, a=a, b=held)
    return Matrices(a, held + a @ slope - slope, system.c, system.d + system.c @ slope)


def continuous_matrices(system: Matrices, dt: float, ramped: bool = False) -> Matrices:
    """The inverse of `discrete_matrices`."""
    from scipy.linalg import logm

    size = len(system.a)
    if not size:
        return system
    _require_counterparts(np.linalg.eigvals(system.a).astype(np.complex128))
    change, scale = replace(system, a=system.a - np.eye(size)).balanced()
    a = logm(change.a + np.eye(size)).real / dt
    unit = discrete_matrices(Matrices(a, np.eye(size), change.c, 0.0 * change.c), dt, ramped)
    b = np.linalg.solve(unit.b, change.b)
    return Matrices(a * scale[:, None] / scale, b * scale[:, None], system.c, system.d - unit.d @ b)


def _sampled(system: Matrices, dt: float) -> tuple[Array, Array, Array]:
    """The transition, and the states after a unit of each input: held, and rising from zero."""
    size, rate = len(system.a), system.rate()
    inputs = [None, *range(system.b.shape[1])]
    tables = np.array([even_table(system.generator(i), rate, dt, 0.0) for i in inputs])[..., :size]
    return tables[0, TAPS : TAPS + size].T, tables[1:, 0].T, tables[1:, 1].T / dt


def _numerator_map(den: Array, den_w: Array, poles: Roots, fraction: float, ramped: bool) -> Array:
    """The matrix from a numerator in s to the one in w: of G, or of z G after a fraction."""
    order = len(den) - 1
    generator, rate = companion(den[::-1].copy())
    table = even_table(generator, rate, 1.0, fraction)[:, :order]
    late, late_slope, early, early_slope = table[:TAPS]
    change = table[TAPS : TAPS + order] - np.eye(order)
    # What the input adds to the state in one step, and its value at the stamp, by powers of w.
    taps, direct = [early + late if fraction else late], [1.0]
    if ramped and fraction:
        taps += [(1 - fraction) * early + early_slope + late + late_slope, late_slope]
        direct += [1 - fraction]
    elif ramped or fraction:
        taps += [late_slope if ramped else late]
    rows = order + 1 + (len(taps) > 2)
    matrix = np.zeros((rows, order + 1))  # by rising powers of w and of s
    driven = term = np.array(taps)
    for k in range(order):
        matrix[order - 1 - k : order - 1 - k + len(taps), :order] += term
        term = term @ change + den_w[k + 1] * driven
    matrix[:, order] = -matrix[:, :order] @ den[:0:-1]
    matrix[: order + len(direct), order] += np.convolve(den_w[::-1], direct)
    # The steady state is known in closed form, free of the cancellation above.
    moving = poles[poles != 0]
    matrix[0] = 0.0
    matrix[0, 0] = np.prod(np.expm1(moving) / moving).real
    return matrix[::-1, ::-1]


def _without_delay(
    path: Ratio, dt: float, ramped: bool
) -> tuple[Array, Array, Array, float, float]:
    """The numerator and denominator in w, the latter in z, the delay and its part of a sample."""
    whole, exact = round(path.delay / dt), path.about_one
    den = _trimmed(path.den[::-1])[::-1]
    at_origin = len(path.den) - len(den)
    if exact is not None and at_origin == (ramped and path.fraction > 0):
        whole -= path.fraction > 0 and not ramped
        den_w = np.polydiv(exact.den[::-1], [1.0, 1.0])[0][::-1] if at_origin else exact.den
        return exact.num, den_w / den_w[0], den, (whole + path.fraction) * dt, path.fraction
    if exact is not None and at_origin > (path.fraction > 0):
        _require_counterparts(np.zeros(1, np.complex128))
    num = _trimmed(path.num)
    spare = min(len(num) - len(_trimmed(num[::-1])), whole + at_origin)
    num, whole = num[: len(num) - spare], whole + at_origin - spare
    if len(num) > len(den):
        raise FitError(
            f"the discrete pole at z = 0 has no continuous counterpart: {len(num) - len(den)} of "
            "them are more than a pure delay; use a shorter numerator, or fit in continuous time"
        )
    den_w = shifted(den, 1.0)
    den_w[len(den_w) - Ratio(np.ones(1), den, discrete=True).steady_state()[1] :] = 0.0
    return shifted(num, 1.0), den_w, den, whole * dt, 0.0


def _logarithms(den_w: Array, den_z: Array) -> Roots:
    """The continuous poles, per sample."""
    w = roots_of(den_w[:0:-1])
    if np.abs(1 + w).min(initial=1.0) < NEAR_ORIGIN:
        z = roots_of(den_z[:0:-1])
        _require_counterparts(z)
        z[np.argsort(np.abs(z - 1))[: np.count_nonzero(w == 0)]] = 1.0
        return np.log(z)
    _require_counterparts(1 + w)
    # NumPy's complex log1p forms 1 + w, and so loses a small w.
    modulus = np.where(
        np.abs(w) < 0.5, 0.5 * np.log1p(w.real * (2 + w.real) + w.imag**2), np.log(np.abs(1 + w))
    )
    return modulus + 1j * np.arctan2(w.imag, 1 + w.real)


def _require_counterparts(poles: Roots) -> None:
    for pole in poles.tolist():
        if pole.real <= 0 and abs(pole.imag) <= -ON_AXIS * pole.real:
            raise FitError(
                f"the discrete pole at z = {pole.real:.4g} has no continuous counterpart, since it "
                "is real and not positive; use fewer poles, or fit in continuous time"
            )


def _require_finite(values: Array, dt: float) -> None:
    if not np.isfinite(values).all():
        raise FitError(f"the unstable model overflows within one step of {dt:g}; use a smaller dt")


def _monic(roots: Roots) -> Array:
    return np.append(from_roots(roots), 1.0)[::-1]


def _trimmed(polynomial: Array) -> Array:
    """Without leading zeros; the zero polynomial keeps one."""
    kept = polynomial.nonzero()[0]
    return polynomial[kept[0] if len(kept) else -1 :]
