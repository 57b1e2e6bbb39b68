"""`fit_tf` and `fit_process`: continuous-time transfer functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from freerun.data.record import Data, as_records
from freerun.errors import DataError, FitError
from freerun.estimators.arguments import check_choice, check_count, check_knowledge, check_number
from freerun.linear.chart import Naming
from freerun.linear.continuous import estimate_continuous
from freerun.linear.request import Request, Shape
from freerun.models.transfer import initial_values
from freerun.results.fit import Fit, build_fit

METHODS = ("auto", "ls-svf", "iv-svf", "srivc", "rivc", "oe")
INITIAL_RULES = ("auto", "zero", "steady", "measured", "estimate")
# Polynomial coefficients stop describing a system's poles well before this order.
MOST_POLES = 20
MOST_NOISE_ORDER = 30
MOST_ITERATIONS = 1_000_000

Records = Data | Sequence[Data]
Values = Mapping[str, float] | None
Ranges = Mapping[str, tuple[float | None, float | None]] | None


@dataclass(frozen=True)
class _Options:
    """The keywords that both front doors take, as they were given."""

    noise: Any
    initial: Any
    offset: Any
    start: Values
    fixed: Values
    bounds: Ranges
    max_iterations: int
    covariance: str


def fit_tf(
    data: Records,
    poles: Any,
    zeros: Any = None,
    *,
    delay: Any = 0.0,
    noise: tuple[int, int] | str | None = None,
    integrator: bool = False,
    shared_poles: bool = False,
    method: str = "auto",
    cutoff: float | None = None,
    initial: Any = "auto",
    offset: bool | str = "auto",
    start: Values = None,
    fixed: Values = None,
    bounds: Ranges = None,
    max_iterations: int = 200,
    covariance: str = "coloured",
) -> Fit:
    """Fit (b0 s^m + ... + bm) / (s^n + a1 s^(n-1) + ... + an) from each input to each output.

    `poles`, `zeros` (one fewer by default) and `delay` (a time, or "auto") are one value, one per
    input, or nested by output and input. `integrator` fixes one of the poles at 0. `noise` is
    `(ar, ma)` orders or "auto". `method` "auto" finds the best fit; "ls-svf", "iv-svf", "srivc",
    "rivc" and "oe" run that method alone, from a filter at `cutoff` (radians per unit of time).

    `initial` is "auto", "zero", "steady", "measured", "estimate" or values. `start`, `fixed` and
    `bounds` are by parameter name, and also take "gain" and "delay". The errors allow for coloured
    residuals unless `covariance` is "white".
    """
    records = as_records(data)
    check_choice("method", method, METHODS)
    check_choice("shared_poles", shared_poles, (False, True))
    naming = Naming(records[0].inputs, records[0].outputs, shared=shared_poles)
    options = _Options(noise, initial, offset, start, fixed, bounds, max_iterations, covariance)
    request = _request(records, naming, _shapes(naming, poles, zeros, delay), integrator, options)
    request = _with_method(request, method, cutoff)
    if request.noise is not None:
        _require_even(records)
    return build_fit(estimate_continuous(records, request), records)


def fit_process(
    data: Records,
    order: Any = 1,
    *,
    delay: Any = "auto",
    zero: bool = False,
    integrator: bool = False,
    noise: tuple[int, int] | str | None = None,
    initial: Any = "auto",
    offset: bool | str = "auto",
    start: Values = None,
    fixed: Values = None,
    bounds: Ranges = None,
    max_iterations: int = 200,
    covariance: str = "coloured",
) -> Fit:
    """Fit a first- or second-order process with dead time, in a control engineer's terms.

    The model is gain (tau_zero s + 1) exp(-delay s) over (tau s + 1), or over
    (s^2 / omega^2 + 2 zeta s / omega + 1). An integrator counts in the order, and `gain` is then
    the slope per unit of input. The other arguments are those of `fit_tf`.
    """
    records = as_records(data)
    check_choice("zero", zero, (False, True))
    naming = Naming(records[0].inputs, records[0].outputs, process=True)
    orders = [
        [check_count("order", n, 1, 2) for n in row] for row in _by_path("order", order, naming)
    ]
    options = _Options(noise, initial, offset, start, fixed, bounds, max_iterations, covariance)
    request = _request(
        records, naming, _shapes(naming, orders, int(zero), delay), integrator, options
    )
    if request.noise is not None:
        _require_even(records)
    return build_fit(estimate_continuous(records, request), records)


def _by_path(name: str, value: Any, naming: Naming) -> list[list[Any]]:
    """One value, one per input, or one per output and input, as the last."""
    if not naming.inputs or not naming.outputs:
        raise DataError("a transfer function needs an input and an output; the record lacks one")
    inputs, outputs = len(naming.inputs), len(naming.outputs)
    grid = np.array(value, dtype=object)
    if grid.shape not in ((), (inputs,), (outputs, inputs)):
        raise FitError(
            f"{name} must be one value, one for each of the {inputs} input(s), or a list of those "
            f"for each of the {outputs} output(s); got {value!r}"
        )
    return np.broadcast_to(grid, (outputs, inputs)).tolist()


def _shapes(naming: Naming, poles: Any, zeros: Any, delay: Any) -> list[list[Shape]]:
    def shape(n: Any, m: Any, late: Any) -> Shape:
        n = check_count("poles", n, 0, MOST_POLES)
        m = max(n - 1, 0) if m is None else check_count(f"zeros, with {n} pole(s),", m, 0, n)
        if isinstance(late, str) and late == "auto":
            return Shape(n, m, None)
        if check_number('delay, unless it is "auto",', late) < 0:
            raise FitError(f"delay must be a time of zero or more; got {late!r}")
        return Shape(n, m, float(late))

    grids = (
        _by_path(*each, naming) for each in (("poles", poles), ("zeros", zeros), ("delay", delay))
    )
    return [list(map(shape, *row)) for row in zip(*grids, strict=True)]


def _request(
    records: Sequence[Data],
    naming: Naming,
    shapes: list[list[Shape]],
    integrator: bool,
    options: _Options,
) -> Request:
    check_choice("integrator", integrator, (False, True))
    check_choice("offset", options.offset, ("auto", True, False))
    check_choice("covariance", options.covariance, ("coloured", "white"))
    orders = {shape.poles for row in shapes for shape in row}
    if integrator and 0 in orders:
        raise FitError("an integrator counts as one of the poles, so there must be at least one")
    if naming.shared and len(orders) > 1:
        raise FitError(
            f"shared_poles needs one number of poles for all paths; got {sorted(orders)}"
        )
    noise = check_noise(options.noise)
    names = _parameter_names(naming, shapes, integrator, noise, options.offset is not False)
    knowledge = check_knowledge(names, options.start, options.fixed, options.bounds)
    known = {*knowledge.start, *knowledge.fixed, *knowledge.bounds}
    for o, row in enumerate(shapes):
        for i, shape in enumerate(row):
            if (name := naming.path("delay", o, i)) in known:
                if shape.delay or knowledge.range(name)[1] < 0:
                    raise FitError(
                        f"{name} is given both as an argument and by name, or is negative"
                    )
                row[i] = replace(shape, delay=None)
            last, gain = naming.path(f"b{shape.zeros}", o, i), naming.path("gain", o, i)
            if {last, gain} <= known:
                raise FitError(f"{gain} and {last} set the same coefficient; name only one")
    _require_enough(records, naming, shapes, len(knowledge.fixed) + integrator)
    initial = options.initial
    values: tuple[dict[str, float], ...] = ()
    if isinstance(initial, str):
        check_choice("initial", initial, INITIAL_RULES)
    else:
        initial, values = "given", _given_values(initial, naming, shapes, len(records))
    return Request(
        naming,
        tuple(map(tuple, shapes)),
        knowledge,
        integrator=integrator,
        noise=noise,
        initial=initial,
        values=values,
        offset=None if options.offset == "auto" else options.offset,
        max_iterations=check_count("max_iterations", options.max_iterations, 0, MOST_ITERATIONS),
        white=options.covariance == "white",
    )


def check_noise(noise: Any) -> tuple[int, int] | str | None:
    """None, "auto", or a pair of orders."""
    if noise is None or (isinstance(noise, str) and noise == "auto"):
        return noise
    if not (isinstance(noise, tuple | list) and len(noise) == 2):
        raise FitError(f'noise must be (ar, ma) orders, "auto" or None; got {noise!r}')
    ar, ma = (check_count("each order of noise", order, 0, MOST_NOISE_ORDER) for order in noise)
    return (ar, ma) if ar or ma else None


def _parameter_names(
    naming: Naming, shapes: list[list[Shape]], integrator: bool, noise: Any, offset: bool
) -> list[str]:
    names = []
    for o, row in enumerate(shapes):
        for i, shape in enumerate(row):
            names += naming.denominator(shape.poles - integrator, o, i)[::-1]
            names += naming.numerator(shape.zeros, o, i)[::-1]
            names += [naming.path("gain", o, i), naming.path("delay", o, i)]
        names += [
            naming.output(kind, o) for kind in ("offset", "drift")[: offset * (1 + integrator)]
        ]
        names += naming.noise(noise, o) if isinstance(noise, tuple) else []
    return list(dict.fromkeys(names))


def _given_values(
    initial: Any, naming: Naming, shapes: list[list[Shape]], records: int
) -> tuple[dict[str, float], ...]:
    names = [
        naming.state(k, o, i)
        for o, row in enumerate(shapes)
        for i, shape in enumerate(row[:1] if naming.shared else row)
        for k in range(shape.poles)
    ]
    each = isinstance(initial, list | tuple) and len(initial) == records
    if each and all(isinstance(item, Mapping | list | tuple | np.ndarray) for item in initial):
        return tuple(initial_values(item, names) for item in initial)
    return (initial_values(initial, names),) * records


def _with_method(request: Request, method: str, cutoff: float | None) -> Request:
    knowledge = request.knowledge
    if cutoff is not None and (method == "auto" or check_number("cutoff", cutoff) <= 0):
        raise FitError(
            'cutoff is the positive rate of a named method\'s filter; method="auto" tries several'
        )
    limited = [
        name for name in (*knowledge.fixed, *knowledge.bounds) if not name.startswith("delay")
    ]
    if method not in ("auto", "oe") and (limited or request.values):
        what = ", ".join(limited) or "the initial values"
        raise FitError(f'method="{method}" cannot fix or bound {what}; use "auto" or "oe"')
    if method.endswith("svf") and knowledge.start:
        raise FitError(f'method="{method}" takes no start, since it does not iterate')
    if request.noise is not None and method in ("ls-svf", "iv-svf", "srivc"):
        raise FitError(f'method="{method}" has no noise model; use "rivc", "oe" or "auto"')
    noise = request.noise or ("auto" if method == "rivc" else None)
    return replace(request, method=method, cutoff=cutoff, noise=noise)


def _require_even(records: Sequence[Data]) -> None:
    steps = np.array([record.dt or np.nan for record in records])
    if not np.allclose(steps, steps[0], atol=0):
        raise DataError(
            "a noise model needs even stamps with one sample time in all records; "
            "leave noise out, and the errors still allow for its colour"
        )


def _require_enough(
    records: Sequence[Data], naming: Naming, shapes: list[list[Shape]], known: int
) -> None:
    for i, name in enumerate(naming.inputs):
        if len({record.hold[i] for record in records} - {None}) > 1:
            raise DataError(f'the records state different holds for "{name}"; a fit assumes one')
    for o, (name, row) in enumerate(zip(naming.outputs, shapes, strict=True)):
        poles = row[0].poles if naming.shared else sum(shape.poles for shape in row)
        unknowns = poles + sum(shape.zeros + 1 + (shape.delay is None) for shape in row) - known
        measured = sum(len(r) - int(np.count_nonzero(np.isnan(r.y[:, o]))) for r in records)
        if measured <= max(unknowns, 1):
            raise DataError(
                f'the record is too short for this order: "{name}" has {measured} measured '
                f"sample(s), and the model has {unknowns} parameters; use more data or fewer poles"
            )
