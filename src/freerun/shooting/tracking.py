"""Where each state lies, judging by the samples before it: a second-order Kalman filter.

A chaotic model stretches the filter's error along one axis. The model is probed at both ends of
that axis, which tells how much it bends there, and later whether it folds in between.
"""

import math
from typing import NamedTuple

import numpy as np

from freerun.arrays import Array
from freerun.models.step import Offsets, call_step, read_drive
from freerun.numerics.forms import invert
from freerun.numerics.jit import borrowing_kernel, inlined
from freerun.numerics.unrolled import Constant, constant, scratch

# The axis is probed this many standard deviations to each side.
REACH = 3.0
# In squared widths: what each sample adds to the error, for parameters that are not yet right.
DRIFT = 0.03
# The variance that a bend adds, over its square. Normal errors give a half, but with a long tail.
BEND_VARIANCE = 2.0


class Scene(NamedTuple):
    """A model with given parameters on one record, as kernels see it."""

    address: int
    context: int
    arguments: Array  # of the step, with the parameters in place
    results: Array  # of the step, and then a zero
    slopes: Offsets  # (rows, order): where in `results` each slope by a state is
    output_rows: Offsets
    drive: Array
    reads: Offsets
    measured: Array
    weights: Array  # a row for each sample, or one for all
    precision: float  # one over the variance of a weighted residual
    widths: Array  # per state: the change that counts like the noise
    per_width: Array


class Track(NamedTuple):
    """For the state before each sample. All but the centres are in widths."""

    centres: Array
    information: Array  # the inverse of the error's covariance
    axes: Array  # one standard deviation along the axis; then its image at each probe


def track(scene: Scene, first_state: Array, unrolled: bool) -> Track:
    """Filter a record from its first state on."""
    count, (rows, order) = len(scene.measured), scene.slopes.shape
    found = Track(
        np.empty((count, order)), np.empty((count, order, order)), np.empty((count, 3, order))
    )
    found.centres[0] = first_state
    spare = np.empty((5, rows, rows))
    _filter(constant(order * unrolled), constant(rows * unrolled), scene, found, spare)
    return found


@inlined
def take_step(scene: Scene, sample: np.uint64) -> None:
    """Run the step from the state that is in its arguments."""
    arguments, reads = scene.arguments, scene.reads
    read_drive(arguments, len(arguments) - 1 - len(reads), scene.drive, reads, np.int64(sample))
    call_step(scene.address, scene.context, scene.results, arguments)


@inlined
def precision_of(scene: Scene, sample: np.uint64, output: int) -> float:
    """One over a measurement's variance; zero if it is missing."""
    return scene.weights[sample * np.uint64(len(scene.weights) > 1), output] ** 2 * scene.precision


@borrowing_kernel
def _filter(
    known_order: Constant, known_rows: Constant, scene: Scene, found: Track, spare: Array
) -> None:
    """`mean` and `cov` span the step's results, of which the first are the next state."""
    order, rows = len(known_order) or len(scene.widths), len(known_rows) or len(scene.slopes)
    cov, half = scratch(known_rows, spare[0]), scratch(known_rows, spare[1])
    mean, bend = scratch(known_rows, spare[2, 0]), scratch(known_rows, spare[3, 0])
    gain = scratch(known_rows, spare[4, 0])
    for i in range(order):
        mean[i] = found.centres[0, i]
        for j in range(order):
            cov[i, j] = scene.widths[i] ** 2 if i == j else 0.0
    for signed in range(len(found.centres)):
        sample = np.uint64(signed)
        for i in range(order):
            found.centres[sample, i] = mean[i]
        _describe(order, cov, scene.per_width, found.information[sample], found.axes[sample, 0])
        _probe(order, rows, scene, sample, mean, found.axes[sample], bend)
        _predict(order, rows, scene, bend, mean, cov, half)
        for output in range(len(scene.output_rows)):
            precision = precision_of(scene, sample, output)
            # A loop, so that each row's place is a constant and `cov` can stay in registers.
            for row in range(rows):
                if precision > 0 and row == scene.output_rows[output]:
                    _correct(rows, row, scene.measured[sample, output], precision, mean, cov, gain)


@inlined
def _describe(order: int, cov: Array, per_width: Array, inverse: Array, axis: Array) -> None:
    """Invert the covariance, and take as the axis its column with the largest variance."""
    widest = 0.0
    for i in range(order):
        for j in range(order):
            inverse[i, j] = cov[i, j] * per_width[i] * per_width[j]
        if not inverse[i, i] <= widest:
            widest = inverse[i, i]
            for j in range(order):
                axis[j] = inverse[i, j] / math.sqrt(widest)
    invert(order, inverse)


@inlined
def _probe(
    order: int, rows: int, scene: Scene, sample: np.uint64, mean: Array, axes: Array, bend: Array
) -> None:
    """Step from each end of the axis, and last from the mean, whose results stay in the scene."""
    results, widths = scene.results, scene.widths
    for i in range(rows):
        bend[i] = 0.0
    for probe in range(3):
        reach = -REACH if probe == 0 else REACH if probe == 1 else 0.0
        for i in range(order):
            scene.arguments[i] = mean[i] + reach * widths[i] * axes[0, i]
        take_step(scene, sample)
        for i in range(rows):
            bend[i] += results[i] * ((1.0 if probe < 2 else -2.0) / REACH**2)
        if probe < 2:
            for i in range(order):
                image = 0.0
                for j in range(order):
                    image += results[scene.slopes[i, j]] * widths[j] * axes[0, j]
                axes[1 + probe, i] = image * scene.per_width[i]


@inlined
def _predict(
    order: int, rows: int, scene: Scene, bend: Array, mean: Array, cov: Array, half: Array
) -> None:
    results, slopes = scene.results, scene.slopes
    for i in range(rows):
        # A probe may leave the states for which the model is defined.
        bend[i] = bend[i] if abs(bend[i]) < np.inf else 0.0
        mean[i] = results[i] + 0.5 * bend[i]
        for j in range(order):
            half[i, j] = 0.0
            for k in range(order):
                half[i, j] += results[slopes[i, k]] * cov[k, j]
    for i in range(rows):
        for j in range(i, rows):
            total = BEND_VARIANCE * bend[i] * bend[j]
            for k in range(order):
                total += half[i, k] * results[slopes[j, k]]
            cov[i, j] = cov[j, i] = total
    for i in range(order):
        cov[i, i] += DRIFT * scene.widths[i] ** 2


@inlined
def _correct(
    rows: int, row: int, value: float, precision: float, mean: Array, cov: Array, gain: Array
) -> None:
    share, error = precision / (1 + precision * cov[row, row]), value - mean[row]
    for i in range(rows):
        gain[i] = cov[row, i]
        mean[i] += share * gain[i] * error
    for i in range(rows):
        for j in range(rows):
            cov[i, j] -= share * (gain[i] * gain[j])
