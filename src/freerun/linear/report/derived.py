"""What people read off a transfer function, with errors carried over from its coefficients."""

import math
from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array
from freerun.models.ratio import Ratio


@dataclass(frozen=True)
class Uncertain:
    """A number, and its gradient by a path's coefficients: den[1:], then num, then the delay."""

    value: complex
    gradient: np.ndarray

    def pair(self, cov: Array) -> tuple[float, float]:
        """The real part and its standard error."""
        gradient = self.gradient.real
        variance = float(gradient @ cov @ gradient)
        return self.value.real, math.sqrt(max(variance, 0.0)) if variance == variance else math.inf

    def __truediv__(self, other: "Uncertain") -> "Uncertain":
        if not other.value:
            return Uncertain(math.inf, np.full(len(self.gradient), math.nan))
        ratio = self.value / other.value
        return Uncertain(ratio, (self.gradient - ratio * other.gradient) / other.value)

    def __add__(self, other: "Uncertain") -> "Uncertain":
        return Uncertain(self.value + other.value, self.gradient + other.gradient)

    def scaled(self, factor: complex) -> "Uncertain":
        return Uncertain(self.value * factor, self.gradient * factor)

    def real(self) -> "Uncertain":
        return Uncertain(self.value.real, self.gradient.real)

    def size(self) -> "Uncertain":
        """The modulus."""
        size = abs(self.value)
        return Uncertain(size, (self.gradient * (self.value.conjugate() / (size or 1.0))).real)


class Reading:
    """One path. In discrete time its poles are given as the continuous ones that they sample."""

    def __init__(self, path: Ratio, dt: float | None) -> None:
        self._path, self._dt = path, dt
        self._size = path.order + len(path.num) + 1
        self.one = Uncertain(1.0, np.zeros(self._size))
        origin = 1.0 if dt else 0.0
        self._origin = Uncertain(origin, self.one.gradient)
        self.integrators = max(path.steady_state()[1], 0) if path.num.any() else 0
        roots = sorted(path.poles.tolist(), key=lambda root: abs(root - origin))[self.integrators :]
        self._roots = [self._root(root) for root in roots if root.imag >= 0 and (root or not dt)]

    def gain(self) -> Uncertain:
        """At steady state; with an integrator, the slope per unit of input."""
        ratio = self._at("num", self._origin) / self._at("den", self._origin, self.integrators)
        return ratio.scaled(math.factorial(self.integrators) / (self._dt or 1) ** self.integrators)

    def poles(self) -> list[Uncertain]:
        """Real ones and the upper one of each pair, fastest first. Integrators are left out."""
        return [self._continuous(root) for root in self._fastest_first()]

    def pathway_gains(self) -> list[Uncertain]:
        """The steady-state gain of each of `poles` as a parallel pathway, a pair counted whole."""
        gains = []
        for root in self._fastest_first():
            residue = self._at("num", root) / self._at("den", root, 1)
            gain = residue / (self._origin + root.scaled(-1))
            gains.append(gain.real().scaled(2 if root.value.imag else 1))
        return gains

    def feedthrough(self) -> Uncertain | None:
        """The pathway without dynamics, if there is one. Pure sample delays count in it."""
        path = self._path
        if self._dt and not self.integrators and (len(path.num) > path.order or not path.den[-1]):
            return sum((gain.scaled(-1) for gain in self.pathway_gains()), self.gain())
        if len(path.num) > path.order:
            return Uncertain(float(path.num[0]), np.eye(self._size)[path.order])
        return None

    def _fastest_first(self) -> list[Uncertain]:
        return sorted(self._roots, key=lambda root: -abs(self._continuous(root).value))

    def _continuous(self, root: Uncertain) -> Uncertain:
        if not self._dt:
            return root
        return Uncertain(complex(np.log(root.value)), root.gradient / root.value).scaled(
            1 / self._dt
        )

    def _root(self, value: complex) -> Uncertain:
        held = Uncertain(value, self.one.gradient)
        slope = self._at("den", held, 1).value
        return Uncertain(
            value, self._at("den", held).gradient * (-1 / slope if slope else math.nan)
        )

    def _at(self, side: str, point: Uncertain, derivative: int = 0) -> Uncertain:
        """A polynomial's derivative at an uncertain point."""
        coefficients = getattr(self._path, side).tolist()
        first = -1 if side == "den" else self._path.order
        value, slope, gradient = 0j, 0j, [0j] * self._size
        for k, coefficient in enumerate(coefficients):
            power = len(coefficients) - 1 - k - derivative
            if power >= 0:
                weight = math.perm(power + derivative, derivative)
                value += coefficient * weight * point.value**power
                slope += coefficient * weight * power * point.value ** max(power - 1, 0)
                if first + k >= 0:
                    gradient[first + k] = weight * point.value**power
        return Uncertain(value, np.array(gradient) + slope * point.gradient)


def readings(path: Ratio, cov: Array, dt: float | None) -> list[tuple[str, float, float, int]]:
    """Name, value, error and power of time: the gain, then each time constant or resonance."""
    reading = Reading(path, dt)
    found = [("gain", *reading.gain().pair(cov), 0)]
    poles = reading.poles()
    reals = [pole for pole in poles if not pole.value.imag]
    pairs = [pole for pole in poles if pole.value.imag]
    for k, pole in enumerate(reals, 1):
        name = f"tau{k}" if len(reals) > 1 else "tau"
        found.append((name, *(reading.one.scaled(-1) / pole).pair(cov), 1))
    for k, pole in enumerate(pairs, 1):
        suffix = str(k) if len(pairs) > 1 else ""
        found.append((f"omega{suffix}", *pole.size().pair(cov), -1))
        found.append((f"zeta{suffix}", *(pole.real().scaled(-1) / pole.size()).pair(cov), 0))
    return found
