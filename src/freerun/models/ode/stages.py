"""One Runge-Kutta step of the states and their slopes, explicit or implicit, and its error.

The slopes go through the same stages as the states, so they are the exact derivatives of the step.
"""

import math

from freerun.models.ode.field import (
    BASE,
    LOWEST,
    PROBE,
    RATES,
    SCALE,
    SPARE,
    STATE,
    TRIAL,
    Work,
    evaluate,
    free_rates,
    memo_of,
    note,
    point,
    slopes,
    start_slopes,
    statuses,
    switched_rates,
)
from freerun.models.ode.layout import STARTS, VALUES
from freerun.models.ode.native import Pointer, add_row, at, copy_row, inlined, part, read, write
from freerun.models.ode.tableaus import DIAGONAL, ROW, STAGES
from freerun.numerics.lanes import LANES, add_scaled

# On the error of order 4, relative to each state's own size. The result, of order 5, is better.
TOLERANCE = 2e-8
# A state at rest has no error, but its slopes do. Their diagonal has no units, and is held to this.
SLOPE_TOLERANCE = 1e-6
# An implicit step jumps over a fast transient, whose trace then fades in the next one.
STIFF_SLOPE_TOLERANCE = 1e-2
# Where a root leaves zero its slope is infinite, and no step is short enough. What the slopes
# get wrong within this share of an interval fades at once.
SINGULAR_SHARE = 1e-6
# A state that grows from nothing passes many decades in a moment. While steps are below this share
# of the interval, its error only shifts it a little in time, and the tolerance is eased this far.
BRIEF_STEP, MOST_EASING = 1e-3, 1e4
NEW_PEAK = 1.001
NEWTON_TOLERANCE = 0.03 * TOLERANCE
NEWTON_STEPS = 8
# A state that is a small difference of large terms is judged against this share of them, which
# puts its tolerance a thousand times above their rounding.
CANCELLATION = 1e-5
# Below this a state has faded away, and denormal numbers would spoil its relative error.
TINY = 1e-290


@inlined
def _combine(work: Work, weights: Pointer, stage: int, step: float, target: Pointer) -> None:
    state, rates = point(work, STATE), point(work, RATES)
    for i in range(work.order):
        total = 0.0
        for j in range(stage):
            total += weights[j] * rates[j * work.size + i]
        target[i] = state[i] + step * total
    for lane in range(work.head, work.size, LANES):
        row = read(at(state, lane))
        for j in range(stage):
            row = add_scaled(row, step * weights[j], read(at(rates, j * work.size + lane)))
        write(at(target, lane), row)


@part
def _solve(work: Work, matrix: Pointer, sides: Pointer) -> None:
    """Gauss-Jordan elimination in place. The matrix is a point's slopes by the states."""
    order, stride = work.order, work.stride
    for k in range(order):
        best = k
        for i in range(k + 1, order):
            if abs(slopes(work, matrix, i)[k]) > abs(slopes(work, matrix, best)[k]):
                best = i
        pivot, side = slopes(work, matrix, k), slopes(work, sides, k)
        if best != k:
            other, other_side = slopes(work, matrix, best), slopes(work, sides, best)
            sides[k], sides[best] = sides[best], sides[k]
            for j in range(stride):
                pivot[j], other[j] = other[j], pivot[j]
                side[j], other_side[j] = other_side[j], side[j]
        inverse = 1 / pivot[k]
        sides[k] *= inverse
        for j in range(stride):
            pivot[j] *= inverse
            side[j] *= inverse
        for i in range(order):
            factor = -slopes(work, matrix, i)[k]
            if i != k and factor != 0:
                sides[i] += factor * sides[k]
                add_row(slopes(work, matrix, i), factor, pivot, stride)
                add_row(slopes(work, sides, i), factor, side, stride)


@part
def _implicit_stage(work: Work, time: float, weight: float, rates: Pointer) -> bool:
    """Solve trial = base + weight x rate(trial) by Newton's method, from the trial as it stands."""
    trial, base = point(work, TRIAL), point(work, BASE)
    probe, matrix, scale = point(work, PROBE), point(work, SPARE), note(work, SCALE)
    start_slopes(work, probe)
    for i in range(work.order):
        probe[i] = trial[i]
    for _ in range(NEWTON_STEPS):
        switched_rates(work, probe, time, matrix)
        for i in range(work.order):
            trial[i] = base[i] + weight * matrix[i] - probe[i]
            row, side = slopes(work, matrix, i), slopes(work, trial, i)
            copy_row(side, slopes(work, base, i), work.stride)
            for j in range(work.order, work.width):
                side[j] += weight * row[j]
            for j in range(work.order):
                row[j] *= -weight
            row[i] += 1.0
        _solve(work, matrix, trial)
        converged = True
        for i in range(work.order):
            probe[i] += trial[i]
            converged &= abs(trial[i]) <= NEWTON_TOLERANCE * (scale[i] + abs(probe[i])) + TINY
            trial[i] = probe[i]
        if converged:
            for i in range(work.size):
                rates[i] = (trial[i] - base[i]) / weight
            return True
    return False


@part
def attempt(work: Work, time: float, step: float, is_stiff: bool) -> bool:
    """Step from the state, whose rate is known, to the trial. False if a stage has no solution."""
    tableau, trial = at(work.tableaus, is_stiff * ROW * ROW), point(work, TRIAL)
    if is_stiff:
        copy_row(trial, point(work, STATE), work.head)
    for stage in range(1, STAGES):
        weights, rates = at(tableau, stage * ROW), point(work, RATES + stage)
        now = time + step * weights[STAGES]
        _combine(work, weights, stage, step, point(work, BASE) if is_stiff else trial)
        if is_stiff:
            if not _implicit_stage(work, now, step * DIAGONAL, rates):
                return False
        elif work.switches:
            switched_rates(work, trial, now, rates)
        else:
            work.clock[0] = now
            free_rates(work, trial, rates)
        for switch in range(work.switches if weights[STAGES] <= 1 else 0):
            memo, depth = memo_of(work, switch), work.results[work.order + switch]
            depth *= statuses(work)[switch]
            memo[LOWEST] = depth if stage == 1 else min(memo[LOWEST], depth)
    if is_stiff and work.switches:
        switched_rates(work, trial, time + step, point(work, SPARE))
    return True


@part
def error_of(work: Work, step: float, span: float, reach: float, is_stiff: bool) -> float:
    """The last attempt's error over what is allowed; inf if it is not finite.

    A state that starts from zero has no size yet. It is given the one that it heads for, `reach`
    steps on.
    """
    weights = at(work.tableaus, (is_stiff * ROW + STAGES) * ROW)
    trial, rates, scale = point(work, TRIAL), point(work, RATES), note(work, SCALE)
    allowed = STIFF_SLOPE_TOLERANCE if is_stiff else SLOPE_TOLERANCE
    if reach * SINGULAR_SHARE > 1:
        allowed = math.inf
    worst, easing = 0.0, min(max(BRIEF_STEP * span / step, 1.0), MOST_EASING)
    for i in range(work.order):
        own = work.head + i * work.stride + i
        value = slope = 0.0
        for j in range(STAGES):
            value += weights[j] * rates[j * work.size + i]
            slope += weights[j] * rates[j * work.size + own]
        size = abs(trial[i]) * (reach * reach if point(work, STATE)[i] == 0 else 1.0)
        value = abs(step * value) / (TOLERANCE * max(scale[i], size) + TINY)
        slope = abs(step * slope) / (allowed * max(1.0, abs(trial[own])))
        if not value + slope + abs(trial[i]) < math.inf:
            return math.inf
        worst = max(worst, max(value, slope) / (easing if size > NEW_PEAK * scale[i] else 1.0))
    return worst


@inlined
def terms_of(work: Work, row: int) -> float:
    """The size of the terms in one of the field's values, from the last evaluation."""
    field, total = work.field, 0.0
    count = field[VALUES]
    for entry in range(field[STARTS + row], field[STARTS + row + 1]):
        unknown = field[STARTS + count + 1 + entry]
        total += abs(work.results[count + entry] * work.arguments[unknown])
    return total


@part
def allow_for_rounding(work: Work, time: float, span: float) -> None:
    """Raise the scale of each state that is lost in the rounding of its own rate."""
    work.clock[0] = time
    evaluate(work, work.field, point(work, STATE))
    scale = note(work, SCALE)
    for i in range(work.order):
        floor = CANCELLATION * terms_of(work, i) * span / (1 + span * abs(work.extras[i]))
        if scale[i] < floor < math.inf:
            scale[i] = floor
