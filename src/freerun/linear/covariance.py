"""One covariance for all problems of a fit, whatever colour and size their errors have.

It is the sandwich H^-1 var(J'e) H^-1 (see `numerics.autoregression`). Outputs that are fitted
apart are still tied by the correlation of their errors, which fills the blocks between them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from freerun.arrays import Array, Mask
from freerun.linear.rules import Found
from freerun.linear.sweep import Sweep
from freerun.numerics.autoregression import Autoregression, Colouring, fit_autoregression
from freerun.numerics.dense import invert_information
from freerun.numerics.spread import error_sizes

# Errors of different outputs are compared over at most this many samples of each run.
COMPARED = 65_536


@dataclass(frozen=True)
class Part:
    """A minimum, and the directions in which its theta was free (None for all)."""

    found: Found
    freedom: Array | None = None
    correction: float = 1.0  # a factor on its variances


@dataclass(frozen=True)
class _Output:
    """One output of one part, with its errors by run."""

    found: Found
    index: int
    span: slice  # of its part's theta, in the joint one
    errors: list[Array]  # over their `sizes`
    sizes: list[Array] | None  # of each measured sample's error, if they differ
    colour: Autoregression
    variance: float  # of the innovations, allowing for what the fit has taken out


def joint_covariance(parts: Sequence[Part], white: bool) -> tuple[Array, Mask]:
    """Of all thetas end to end, and which of their entries the data do not determine."""
    size = sum(len(part.found.theta) for part in parts)
    bread, lost = np.zeros((size, size)), np.zeros(size, dtype=np.bool_)
    outputs: list[_Output] = []
    end = 0
    for part in parts:
        span = slice(end, end := end + len(part.found.theta))
        bread[span, span], lost[span] = _inverse(part)
        unknowns = int(np.count_nonzero(part.found.local.hessian.diagonal()))
        if part.freedom is not None:
            unknowns = part.freedom.shape[1]
        outputs += _outputs(part, span, unknowns, white)
    if len(outputs) == 1 and not outputs[0].colour.order and outputs[0].sizes is None:
        return bread * outputs[0].variance * outputs[0].found.problem.weights[0], lost
    return _sandwich(outputs, bread), lost


def _inverse(part: Part) -> tuple[Array, Mask]:
    hessian = part.found.local.hessian
    if part.freedom is None:
        return invert_information(hessian)
    if not part.freedom.size:
        return 0 * hessian, np.zeros(len(hessian), dtype=np.bool_)
    inverse, lost = invert_information(part.freedom.T @ hessian @ part.freedom)
    return part.freedom @ inverse @ part.freedom.T, (part.freedom[:, lost] != 0).any(axis=1)


def _outputs(part: Part, span: slice, unknowns: int, white: bool) -> Iterator[_Output]:
    found, problem = part.found, part.found.problem
    count = len(problem.weights)
    correction = part.correction * problem.count / max(problem.count - unknowns, 1)
    for index in range(count):
        errors = found.errors[index::count]
        series = [run.outputs[index] for run in problem.runs]
        measured = [y.measured(y.values) for y in series]
        residuals = [
            y.measured(r) for y, r in zip(series, found.residuals[index::count], strict=True)
        ]
        sizes = None if white else error_sizes(errors, measured, residuals)
        if sizes is not None:
            errors = [each / size for each, size in zip(errors, sizes, strict=True)]
        colour = fit_autoregression(errors, np.inf if white else None)
        yield _Output(found, index, span, errors, sizes, colour, colour.variance * correction)


def _sandwich(outputs: list[_Output], bread: Array) -> Array:
    """The rows take the bread before they are squared, so no variance can come out negative."""
    shocks = _shock_covariance(outputs)
    cov = np.zeros(bread.shape)
    for run in range(len(outputs[0].found.problem.runs)):
        streams = [_ColouredRows(output, run, bread) for output in outputs]
        products = np.zeros((sum(len(stream.slots) for stream in streams),) * 2)
        for blocks in zip(*streams, strict=True):
            rows = blocks[0]
            if len(blocks) > 1:
                longest = max(map(len, blocks))
                rows = np.hstack(
                    [np.pad(each, ((0, longest - len(each)), (0, 0))) for each in blocks]
                )
            products += rows.T @ rows
        owners = np.repeat(np.arange(len(streams)), [len(stream.slots) for stream in streams])
        slots = np.concatenate([stream.slots for stream in streams])
        np.add.at(cov, np.ix_(slots, slots), products * shocks[np.ix_(owners, owners)])
    return cov


def _shock_covariance(outputs: list[_Output]) -> Array:
    """Of the outputs' innovations, each times the weight that the cost gives it."""
    columns = []
    for output in outputs:
        pieces = []
        for run, errors in zip(output.found.problem.runs, output.errors, strict=True):
            present = run.head(COMPARED).outputs[output.index].weights() > 0
            piece, count = np.zeros(len(present)), int(present.sum())
            if count:
                piece[present] = np.convolve(errors[:count], output.colour.polynomial)[:count]
                piece[np.flatnonzero(present)[: output.colour.order]] = 0.0
            pieces.append(piece)
        columns.append(np.concatenate(pieces))
    products = np.array(columns) @ np.array(columns).T
    sizes = [np.sqrt(o.variance) * o.found.problem.weights[o.index] for o in outputs]
    scale = sizes / np.sqrt(products.diagonal() + 1e-300)
    return products * scale * scale[:, None]


class _ColouredRows:
    """One channel's Jacobian times `bread`, through its errors' colour: blocks, then the tail."""

    def __init__(self, output: _Output, run: int, bread: Array) -> None:
        problem, theta = output.found.problem, output.found.theta
        channel = problem.channels[run * len(problem.weights) + output.index]
        self._sweep = Sweep(channel, theta, theta, False, problem.noise_is_free)
        combined = self._sweep.design.jacobian.T @ bread[output.span, output.span]
        used = np.flatnonzero(combined.any(axis=0))
        self._map = combined[:, used]
        self._colouring = Colouring(output.colour.polynomial, len(used))
        self._sizes = None if output.sizes is None else output.sizes[run]
        self.slots = used + output.span.start

    def __iter__(self) -> Iterator[Array]:
        weight, done = self._sweep.channel.series.weight, 0
        for start, rows in self._sweep.blocks():
            jacobian = rows[:, : len(self._map)] @ self._map
            present = weight[start : start + len(rows)] > 0 if len(weight) else slice(None)
            measured = jacobian[present]
            if self._sizes is not None:
                measured *= self._sizes[done : (done := done + len(measured)), None]
            jacobian[present] = self._colouring.apply(measured)
            yield jacobian
        yield self._colouring.tail()
