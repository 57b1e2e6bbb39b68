"""Transfer functions, in continuous or discrete time, with any number of inputs and outputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.channels import as_names, default_names
from freerun.data.record import Data, input_record
from freerun.display.fraction import fraction_text
from freerun.errors import DataError, FitError
from freerun.models.bank import Stamps
from freerun.models.ratio import Ratio

# Sample times this close are the same one, printed to different digits.
SAME_STEP = 1e-6


class TransferFunction:
    """num / den in descending powers of s, or of z when `dt` is given, after a dead time.

    With several channels, `num`, `den` and `delay` are nested by output and then input; one `den`
    or `delay` serves all. The attributes are then nested too, and `model[output, input]` is one
    path, by position or by name.
    """

    def __init__(
        self,
        num: Any,
        den: Any,
        *,
        delay: Any = 0.0,
        dt: float | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        if dt is not None and not (isinstance(dt, int | float | np.number) and 0 < dt < math.inf):
            raise FitError(f"dt must be a positive sample time, or None; got {dt!r}")
        nums = num if _depth(num) > 1 else [[np.atleast_1d(num)]]
        shape = (len(nums), len(nums[0]))
        nums, dens = _grid("num", nums, 1, shape), _grid("den", den, 1, shape)
        delays = _grid("delay", delay, 0, shape)
        self._paths = tuple(
            tuple(Ratio.checked(*path, dt is not None) for path in zip(*row, strict=True))
            for row in zip(nums, dens, delays, strict=True)
        )
        self._dt = None if dt is None else float(dt)
        self._outputs = _names(outputs, "y", shape[0])
        self._inputs = _names(inputs, "u", shape[1])
        for path in (path for row in self._paths for path in row):
            if dt and abs(path.delay / dt - round(path.delay / dt)) > SAME_STEP:
                raise FitError(
                    f"a discrete model's delay must be a whole number of samples; "
                    f"got {path.delay:g} at dt {dt:g}"
                )

    @property
    def paths(self) -> tuple[tuple[Ratio, ...], ...]:
        """Every path, by output and then input."""
        return self._paths

    @property
    def dt(self) -> float | None:
        """The sample time, or None in continuous time."""
        return self._dt

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._outputs

    @property
    def num(self) -> Any:
        return self._each(lambda path: path.num.copy())

    @property
    def den(self) -> Any:
        """Scaled so that its first coefficient is 1."""
        return self._each(lambda path: path.den.copy())

    @property
    def delay(self) -> Any:
        """In units of time, also in discrete time."""
        return self._numbers(lambda path: path.delay)

    @property
    def poles(self) -> Any:
        """With several paths, those of every distinct denominator."""
        distinct = {path.den.tobytes(): path for row in self._paths for path in row}
        return _sorted(np.concatenate([path.poles for path in distinct.values()] or [np.zeros(0)]))

    @property
    def zeros(self) -> Any:
        return self._each(lambda path: _sorted(path.zeros))

    @property
    def gain(self) -> Any:
        """The steady-state gain; infinite with an integrator."""

        def gain(path: Ratio) -> float:
            value, integrators = path.steady_state()
            return math.copysign(math.inf, value) if integrators else value

        return self._numbers(gain)

    def __getitem__(self, key: tuple[int | str, int | str]) -> "TransferFunction":
        if not (isinstance(key, tuple) and len(key) == 2):
            raise FitError(f"a path is chosen as model[output, input]; got {key!r}")
        o, i = _position(key[0], self._outputs, "output"), _position(key[1], self._inputs, "input")
        path = self._paths[o][i]
        names = {"inputs": [self._inputs[i]], "outputs": [self._outputs[o]]}
        return TransferFunction(path.num, path.den, delay=path.delay, dt=self._dt, **names)

    def state_names(self, output: int, input: int) -> list[str]:
        """A path's initial values: its output and the derivatives, or its first outputs."""
        name, order = self._outputs[output], self._paths[output][input].order
        source = f"[{self._inputs[input]}]" if len(self._inputs) > 1 else ""
        if self._dt:
            return [f"{name}({k}){source}" for k in range(order)]
        return [name + "'" * k + source for k in range(order)]

    def simulate(
        self,
        u: Any = None,
        *,
        dt: float | None = None,
        t: Any = None,
        hold: Any = None,
        initial: Any = None,
    ) -> Array:
        """The response, `(samples, outputs)`, to an input that is held unless `hold` is "foh".

        `initial` is "zero" (the default), "steady", or values: a list in the order of
        `state_names`, path by path, or a dict by those names in which the others are zero.
        """
        record = driving_record(self._dt, self._inputs, u, dt, t, hold)
        stamps = Stamps.of(record) if self._dt is None else Stamps(len(record), self._dt)
        starts = self.initial_by_path("zero" if initial is None else initial)
        response = np.zeros((len(self._outputs), len(record)))
        for i, values in enumerate(map(np.ascontiguousarray, record.u.T)):
            for o, row in enumerate(self._paths):
                row[i].add_response(
                    response[o], stamps, values, record.hold[i] == "foh", starts[o][i]
                )
        return np.ascontiguousarray(response.T)

    def initial_by_path(self, initial: Any) -> list[list[Any]]:
        """A rule, or an array of initial values, for each output and input."""
        inputs, outputs = range(len(self._inputs)), range(len(self._outputs))
        if isinstance(initial, str):
            if initial not in ("zero", "steady"):
                raise FitError(f'initial must be "zero", "steady" or values; got {initial!r}')
            return [[initial for _ in inputs] for _ in outputs]
        names = [[self.state_names(o, i) for i in inputs] for o in outputs]
        values = initial_values(initial, [name for row in names for path in row for name in path])
        return [[np.array([values[name] for name in path]) for path in row] for row in names]

    def _each(self, value: Callable[[Ratio], Any]) -> Any:
        nested = [[value(path) for path in row] for row in self._paths]
        return nested[0][0] if len(self._outputs) == len(self._inputs) == 1 else nested

    def _numbers(self, value: Callable[[Ratio], float]) -> Any:
        nested = self._each(value)
        return np.array(nested) if isinstance(nested, list) else nested

    def __str__(self) -> str:
        blocks = []
        for output, row in zip(self._outputs, self._paths, strict=True):
            for i, (name, path) in enumerate(zip(self._inputs, row, strict=True)):
                late = ""
                if path.delay:
                    steps = round(path.delay / (self._dt or 1))
                    late = f"z^-{steps} " if self._dt else f"exp(-{path.delay:.4g} s) "
                lead = f"{output} = " if i == 0 else " " * len(output) + " + "
                variable = "z" if self._dt else "s"
                blocks.append(fraction_text(lead, path.num, path.den, variable, f" {late}{name}"))
        return "\n\n".join(blocks + [f"sample time {self._dt:g}"] if self._dt else blocks)

    def __repr__(self) -> str:
        num, den = self._each(lambda p: p.num.tolist()), self._each(lambda p: p.den.tolist())
        late = f", delay={self._each(lambda p: p.delay)}" if np.any(self.delay) else ""
        return f"TransferFunction({num}, {den}{late}{f', dt={self._dt}' if self._dt else ''})"


def driving_record(
    sample_time: float | None, inputs: Sequence[str], u: Any, dt: float | None, t: Any, hold: Any
) -> Data:
    """The input of a linear simulation, on stamps that a model of this sample time can follow."""
    if dt is None and t is None and not isinstance(u, Data):
        dt = sample_time
    record = input_record(u, dt=dt, t=t, hold=hold, inputs=inputs)
    require_sample_time(record, sample_time)
    return record


def require_sample_time(record: Data, sample_time: float | None) -> None:
    """Refuse stamps other than a discrete model's own."""
    if sample_time and len(record) > 1 and abs((record.dt or 0) / sample_time - 1) > SAME_STEP:
        found = f"sample time {record.dt:g}" if record.dt else "uneven stamps"
        raise DataError(
            f"the model is discrete with sample time {sample_time:g}, but the data have {found}; "
            "use to_continuous() to run it at other times"
        )


def initial_values(initial: Any, names: Sequence[str]) -> dict[str, float]:
    """A list in the order of `names`, or a dict by some of them, as a dict by all of them."""
    try:
        if isinstance(initial, Mapping):
            values = dict.fromkeys(names, 0.0) | {k: float(v) for k, v in initial.items()}
        else:
            values = dict(zip(names, np.ravel(initial).astype(float).tolist(), strict=True))
        if len(values) == len(names) and all(map(math.isfinite, values.values())):
            return values
    except (TypeError, ValueError):
        pass
    raise FitError(
        f"initial is {initial!r}; give {len(names)} finite number(s), "
        f"or a dict by these names: {', '.join(names)}"
    )


def _depth(values: Any) -> int:
    if isinstance(values, np.ndarray):
        return values.ndim
    return 1 + (_depth(values[0]) if values else 0) if isinstance(values, list | tuple) else 0


def _grid(name: str, values: Any, depth: int, shape: tuple[int, int]) -> Any:
    if _depth(values) <= depth:
        return [[values] * shape[1]] * shape[0]
    rows_fit = all(_depth(row) and len(row) == shape[1] for row in values)
    if len(values) != shape[0] or not rows_fit or (shape[1] and _depth(values) != depth + 2):
        raise FitError(f"{name} must be one value, or be nested by output and then input")
    return values


def _names(given: Sequence[str] | None, stem: str, count: int) -> tuple[str, ...]:
    names = default_names(stem, count) if given is None else as_names(given)
    if len(names) != count:
        raise FitError(f"the model has {count} channel(s) for the names {list(names)}")
    return names


def _position(key: int | str, names: tuple[str, ...], role: str) -> int:
    if key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key)
    raise FitError(f"the model has no {role} {key!r}; it has: {', '.join(names)}")


def _sorted(roots: Any) -> Any:
    """Real when all are, as `numpy.roots` gives them."""
    roots = np.sort_complex(roots)
    return roots if roots.imag.any() else roots.real
