"""The form of a linear model, and where each unknown sits in the vector theta."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate


@dataclass(frozen=True)
class Path:
    """B(p) / A(p) from one input to one output. Paths of one `group` share their A."""

    output: int
    input: int
    group: int
    zeros: int
    delay: tuple[float, float] = (0.0, 0.0)  # its range, in the engine's unit of time

    @property
    def delay_is_free(self) -> bool:
        return self.delay[0] < self.delay[1]


@dataclass(frozen=True)
class Rule:
    """What is estimated besides the dynamics.

    `initial` is "zero", "steady", "estimate" or "given". The last is "estimate" with every
    initial state kept, even one that the offset repeats, so that the caller can fix them.
    With an integrator the offset brings a slope of its own, and there is no `trend`.
    """

    initial: str
    offset: bool
    trend: bool = False

    @property
    def has_states(self) -> bool:
        return self.initial in ("estimate", "given")


@dataclass(frozen=True)
class Structure:
    """All that decides which unknowns there are and how they act."""

    paths: tuple[Path, ...]
    orders: tuple[int, ...]  # the free poles of each group; an integrator comes on top
    ramped: tuple[bool, ...]
    integrator: bool = False
    rule: Rule = Rule("zero", False)
    noise: tuple[int, int] = (0, 0)
    # How fast a mode may grow: "stable", "mild" (as far as a plain run can follow), or
    # "anchored" (see `anchored`).
    growth: str = "mild"
    # Whether p is w = (2 / dt) (z - 1) / (z + 1) and not s. The unit disc is then the left
    # half-plane, so all that concerns poles is the same in discrete time. See `discrete.charts`.
    discrete: bool = False

    @property
    def anchored(self) -> bool:
        return self.growth == "anchored"

    @property
    def has_slope(self) -> bool:
        """Whether the outputs have a term in time: a trend, or an integrator's drift."""
        return self.rule.offset if self.integrator else self.rule.trend

    @property
    def has_free_delay(self) -> bool:
        return any(path.delay_is_free for path in self.paths)


@dataclass(frozen=True)
class Layout:
    """Slices of theta. Coefficients ascend in powers of p, and A's leading 1 is left out.

    A slot exists whether or not the rule uses it, so theta carries over from rule to rule. The
    noise comes last, so that it can be appended.
    """

    a: tuple[slice, ...]  # by group
    delay: slice  # one per path
    b: tuple[slice, ...]  # by path
    offset: slice  # one per output
    drift: slice  # or the trend
    initial: dict[tuple[int, int, int], slice]  # by run, output and group
    ar: tuple[slice, ...]  # by output
    ma: tuple[slice, ...]
    plant_size: int
    size: int


def lay_out(structure: Structure, runs: int, outputs: int) -> Layout:
    """The slices for a structure on so many runs and outputs."""
    shape = tuple((path.output, path.group, path.zeros) for path in structure.paths)
    return _lay_out(shape, structure.orders, structure.integrator, structure.noise, runs, outputs)


@lru_cache(maxsize=64)
def _lay_out(
    paths: tuple[tuple[int, int, int], ...],
    orders: tuple[int, ...],
    integrator: bool,
    noise: tuple[int, int],
    runs: int,
    outputs: int,
) -> Layout:
    end = 0

    def take(sizes: list[int]) -> tuple[slice, ...]:
        nonlocal end
        edges = list(accumulate(sizes, initial=end))
        end = edges[-1]
        return tuple(slice(low, high) for low, high in zip(edges, edges[1:], strict=False))

    a = take(list(orders))
    (delay,) = take([len(paths)])
    b = take([zeros + 1 for _, _, zeros in paths])
    offset, drift = take([outputs, outputs])
    pairs = dict.fromkeys((output, group) for output, group, _ in paths)
    keys = [(run, output, group) for run in range(runs) for output, group in pairs]
    initial = dict(zip(keys, take([orders[key[2]] + integrator for key in keys]), strict=True))
    plant_size = end
    ar, ma = take([noise[0]] * outputs), take([noise[1]] * outputs)
    return Layout(a, delay, b, offset, drift, initial, ar, ma, plant_size, end)
