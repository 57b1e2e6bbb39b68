"""What to make of errors that are not white: a disturbance, or a model that is too simple.

A noise model or a trend will describe either. Fitted with a disturbance it gives the right plant,
but fitted with a misfit it trades the free run away. So a disturbance is believed only if a richer
plant does not explain the errors as well. All this is judged on the linearised fit, and the engine
is asked only to fit again under a given disturbance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from freerun.arrays import Array, Mask
from freerun.models.noise import WHITE_NOISE, Arma
from freerun.numerics.correlation import autocorrelation, colour_score
from freerun.numerics.polynomials import Roots, from_roots, roots_of
from freerun.stats.linearised import TREND, View
from freerun.stats.regression import Regression, Solved, chosen_noise, likeliest_noise
from freerun.stats.significance import (
    EARLIER,
    FEEDBACK,
    LATER,
    UNRELATED,
    WHITE,
    inflation,
    is_cause,
    is_white_at_every_scale,
    relation,
    threshold,
)

Fitted = TypeVar("Fitted")

# What a coefficient of the noise must gain, in -2 ln L. Too few would make the error bars narrow.
NOISE_PRICE = 3.0
# The most columns of a richer plant that are taken up.
MOST_COLUMNS = 12
# A column is spent once less than this share of its energy is new.
SPENT = 1e-9
# A fit has moved, and is linearised anew, when its -2 ln L is this far from what was predicted.
MOVED = 3.0
# A pole of the noise from which a plant's own slow modes can imitate it.
SLOW = 0.9
# A mode with fewer time constants and cycles than this in a record can follow a random walk.
SLOW_MODE = 10
# Under a misfit, the noise model must bring the free run's squared error down to this share.
CLEARLY_CLOSER = 0.5
# The gain of a straight line through the errors, as a chi-square, that is worth a closer look.
SUSPECT = 4.0
# A real trend gains at least this, as a chi-square, even under noise that has taken it up.
FAINT = 1.0
# A straight line is fitted to the means of so many parts of a record.
SLOPE_PARTS = 64
# The fewest measurements for each unknown on which errors can be told from noise.
FEWEST_EACH = 4


@dataclass(frozen=True)
class Disturbance:
    """A noise model for each output, whether they have trends, and whether the inputs respond.

    Under `feedback` a plant must not answer at once, or it would fit the controller's inverse.
    """

    noises: tuple[Arma, ...]
    trend: bool
    feedback: bool = False

    @property
    def is_coloured(self) -> bool:
        return any(len(each.ar) + len(each.ma) for each in self.noises)


class Engine(Protocol[Fitted]):
    """What an engine supplies."""

    def views(self, fitted: Fitted) -> Sequence[Sequence[View]]:
        """By output, of the errors without any noise model or trend."""

    def refit(self, fitted: Fitted, disturbance: Disturbance, search: bool) -> Fitted:
        """With the noise held as it is given. Unless told to `search`, from `fitted` alone."""

    def without_slow_modes(self, fitted: Fitted) -> Fitted:
        """Where the order is open, without those that `is_slow`; otherwise `fitted` itself."""

    def held_out(self, fitted: Fitted) -> float | None:
        """The free run's squared error on stretches that a refit has not seen.

        None where the user has given the structure, so that little can be fitted to a disturbance.
        """


@dataclass(frozen=True)
class Decision(Generic[Fitted]):
    """The fit to report, and the inputs that respond to its noise, by index."""

    fitted: Fitted
    fed_back: tuple[int, ...] = ()
    is_explained: bool = True  # whether the plant and the disturbance leave nothing to explain


def feedback_note(inputs: Sequence[str]) -> str:
    """For a `Decision` that has found feedback."""
    return (
        f"the output's noise shows in later values of {', '.join(inputs)}, as in a closed loop; "
        "a noise model was fitted, so that this causes no bias"
    )


def looks_coloured(errors: Sequence[Array]) -> bool:
    """A quick look at one output's errors, which spares white ones all the rest."""
    correlation, count = autocorrelation(errors, 1)
    if count * correlation[1] ** 2 > price_of_trend(count):
        return True
    return not (colour_score(errors) < WHITE and is_white_at_every_scale(errors))


def slope_gain(errors: Sequence[Array]) -> float:
    """What a straight line through one output's errors gains if they are white, as a chi-square."""
    product = energy = squares = 0.0
    for values in errors:
        size = max(len(values) // SLOPE_PARTS, 1)
        means = values[: len(values) - len(values) % size].reshape(-1, size).mean(axis=1)
        ramp = size * (np.arange(len(means)) - (len(means) - 1) / 2)
        product, energy = product + size * (means @ ramp), energy + size * (ramp @ ramp)
        squares += float(values @ values)
    return float(product**2 / (energy * squares + 1e-300) * sum(map(len, errors)))


def is_slow(poles: Roots, duration: float) -> Mask:
    """Which of these continuous-time poles could be following a disturbance that wanders."""
    scaled = poles * duration
    return (-scaled.real < SLOW_MODE) & (np.abs(scaled.imag) < 2 * math.pi * SLOW_MODE)


def price_of_trend(count: int) -> float:
    """It must be significant, and pay BIC's price too."""
    return max(threshold(1), math.log(max(count, 1)))


def allow_for_disturbances(
    best: Fitted, engine: Engine[Fitted], *, noise: bool, trend: bool | None
) -> Decision[Fitted]:
    """From the `best` free run. `noise` allows a noise model; a `trend` of None is left open."""
    free = outputs = [_Output(views, trend) for views in engine.views(best)]
    fitted = best
    if noise and any(each.may_be_disturbed for each in outputs):
        first = _disturbance(outputs)
        # The free run has absorbed slow noise, and would again unless that is taken to last.
        noises = [each.lasting(each.noise) for each in outputs]
        if (bare := engine.without_slow_modes(best)) is not best:
            # Its modes may be the noise itself. A richer plant takes back what the inputs explain.
            stripped = [_Output(views, trend) for views in engine.views(bare)]
            noises = [each.lasting(each.samples.rich[1].noise) for each in stripped]
            first = replace(first, trend=any(each.has_trend for each in stripped))
        lasting = replace(first, noises=tuple(noises))
        fitted = engine.refit(best, lasting, search=True)
        anew = [_Output(views, trend) for views in engine.views(fitted)]
        has_moved = not all(old.predicted(new) for old, new in zip(outputs, anew, strict=True))
        outputs = anew if has_moved else outputs
        final = replace(_disturbance(outputs), feedback=first.feedback)
        fitted = engine.refit(fitted, final, search=has_moved and _are_explained(outputs))
        if _disturbance(outputs).is_coloured and (
            _are_explained(outputs)
            or _is_closer(outputs, free, engine.views(fitted))
            or _predicts_better(engine, fitted, best)
        ):
            return Decision(
                fitted,
                tuple(sorted({i for o in outputs for i in o.fed_back})),
                _are_explained(outputs),
            )
    if trend is None and any(each.has_trend for each in outputs):
        plain = Disturbance((WHITE_NOISE,) * len(outputs), True)
        trended = engine.refit(fitted, plain, search=True)
        if _are_explained(outputs) or _predicts_better(engine, trended, best) is not False:
            return Decision(trended, (), _are_explained(outputs))
    return Decision(best, (), not noise or _are_explained(outputs))


def has_trend(views: Sequence[View]) -> bool:
    """Whether one output shows a trend that neither noise nor a richer plant explains as well."""
    return _Output(views, None).has_trend


def is_better_beyond_misfit(fit: Sequence[Sequence[View]], other: Sequence[Sequence[View]]) -> bool:
    """Whether `fit` is significantly better even when the richest plant may mend both."""
    ratio, columns = 0.0, 0
    for pair in zip(fit, other, strict=True):
        own, rival = (views[-1].regression(WHITE_NOISE).under(WHITE_NOISE) for views in pair)
        squares = [float(each.innovations @ each.innovations) + 1e-300 for each in (own, rival)]
        count, size = own.regression.count, own.regression.size
        ratio += (count - size) * math.log(squares[1] / squares[0]) / inflation(own.by_record())
        columns += size
    return ratio > threshold(columns)


def _disturbance(outputs: Sequence["_Output"]) -> Disturbance:
    return Disturbance(
        tuple(each.noise for each in outputs),
        any(o.has_trend for o in outputs),
        any(o.samples.has_feedback for o in outputs),
    )


def _are_explained(outputs: Sequence["_Output"]) -> bool:
    return all(each.is_explained for each in outputs)


def _predicts_better(engine: Engine[Fitted], fitted: Fitted, free: Fitted) -> bool | None:
    """Between two approximations, of which the best free run may have spent its poles on a drift."""
    own = engine.held_out(fitted)
    return None if own is None else own < (engine.held_out(free) or 0.0)


def _is_closer(
    outputs: Sequence["_Output"], free: Sequence["_Output"], views: Sequence[Sequence[View]]
) -> bool:
    """Whether the fit with a noise model, though an approximation, has the better free run after all.

    The free run that matters is that on new input. So where a richer plant and its noise do explain
    the record, that plant's response is the judge.
    """
    shares = []
    for judge, plain, own in zip(outputs, free, views, strict=True):
        if not judge.whole.rich_explains:
            return False
        left = judge.whole.unexplained()
        distances = [(v.errors - left)[v.present].var() for v in (own[-1], plain.whole.view)]
        shares.append(math.log((distances[0] + 1e-300) / (distances[1] + 1e-300)))
    return sum(shares) / len(shares) < math.log(CLEARLY_CLOSER)


class _Output:
    """One output. A long record shows its noise in its first samples, and the rest in its means."""

    def __init__(self, views: Sequence[View], trend: bool | None) -> None:
        self._accounts = [_Account(view, trend) for view in views]
        self.samples, self.whole = self._accounts[0], self._accounts[-1]

    @property
    def has_trend(self) -> bool:
        return self.whole.has_trend

    @cached_property
    def noise(self) -> Arma:
        noise, slow, every = self.samples.lean.noise, self.whole.lean.noise, self.whole.view.every
        if every == 1 or _slowest(noise.ar) ** every > math.exp(-1):
            return noise
        # A level that wanders too slowly for the first samples to show it.
        pole, zero = _slowest(slow.ar), _slowest(slow.ma)
        return (
            noise.wandering(pole ** (1 / every), zero ** (1 / every)) if pole > zero > 0 else noise
        )

    def lasting(self, noise: Arma) -> Arma:
        """With its slowest pole, if that is slow at all, as slow as the record is long."""
        roots, pole = roots_of(noise.ar[::-1].copy()), _slowest(noise.ar)
        lasting = 1 - 1 / (self.whole.lean.regression.longest * self.whole.view.every)
        if not SLOW < pole < lasting:
            return noise
        roots[np.argmin(np.abs(roots - pole))] = lasting
        slower = replace(noise, ar=from_roots(roots)[::-1].copy())
        return slower if self.samples.lean.regression.under(slower).cost < math.inf else noise

    @property
    def may_be_disturbed(self) -> bool:
        """Whether there is colour, and not just such as a richer plant removes."""
        if not len(self.noise.ar) + len(self.noise.ma):
            return False
        return any(any(each.rich[1].orders) for each in self._accounts)

    @property
    def is_explained(self) -> bool:
        return not any(each.is_misfit for each in self._accounts)

    @property
    def fed_back(self) -> list[int]:
        scores = self.samples.relations(self.samples.lean, LATER)
        return [i for i, score in enumerate(scores) if score > FEEDBACK]

    def predicted(self, other: "_Output") -> bool:
        """Whether the linearised fit foresaw where the engine's own descent has ended."""
        lean, trials = self.samples.lean, [TREND] * self.samples.has_trend
        there = other.samples.view.regression().keeping(trials).under(lean.noise)
        return abs(math.log(lean.squares / there.squares)) * lean.freedom < MOVED


class _Account:
    """The ways of accounting for one view's errors: noise, a trend, and a richer plant."""

    def __init__(self, view: View, trend: bool | None) -> None:
        self.view, self._trend = view, trend
        self._plain = view.regression()
        self._is_telling = self._plain.count >= FEWEST_EACH * (self._plain.size + 2)
        self._trend_price = price_of_trend(self._plain.count)

    @cached_property
    def _without_trend(self) -> Solved:
        return self._noise_of(self._plain.keeping([]))

    @cached_property
    def _with_trend(self) -> Solved:
        return self._noise_of(self._plain)

    def _noise_of(self, regression: Regression) -> Solved:
        if not self._is_telling:
            return regression.under(WHITE_NOISE)
        return self._if_significant(chosen_noise(regression, NOISE_PRICE))

    @staticmethod
    def _if_significant(coloured: Solved) -> Solved:
        white, price = coloured.regression.under(WHITE_NOISE), threshold(_noise_unknowns(coloured))
        return coloured if white.deviance - coloured.deviance > price else white

    @cached_property
    def has_trend(self) -> bool:
        """Significant, and not explained as well by a richer plant with as many more unknowns."""
        if self._trend is not None or not self._is_telling:
            return bool(self._trend)
        # Any stretch of a random walk has a slope, and looks tamer once that is taken out. So it is
        # judged under the noise that goes without it, unless it leaves none.
        walk = self._without_trend
        gain = walk.deviance - self._plain.under(walk.noise).deviance
        if gain < FAINT or not _score(self._with_trend) + self._trend_price < _score(walk):
            return False
        if any(self._with_trend.orders) and not gain > self._trend_price:
            return False
        with_trend, without = (self._score(*self._richest(flag)) for flag in (True, False))
        # Where no account leaves only noise, a significant slope may be any part of the misfit.
        return with_trend + self._trend_price < without and self._explains(self._richest(True)[1])

    @property
    def lean(self) -> Solved:
        """The plant as it is."""
        return self._with_trend if self.has_trend else self._without_trend

    @property
    def rich(self) -> tuple[list[int], Solved]:
        """The columns of a richer plant that pay their price, if any do, and the fit with them."""
        columns, solved = self._richest(self.has_trend)
        # Taking noise for a misfit gives false certainty, and the reverse costs little.
        is_clear = self.lean.deviance - solved.deviance > self._column_price
        return (columns, solved) if is_clear else ([], self.lean)

    @property
    def is_misfit(self) -> bool:
        return bool(self.rich[0]) or not self._is_unrelated(self.lean)

    @property
    def rich_explains(self) -> bool:
        return self._explains(self.rich[1])

    def _explains(self, solved: Solved) -> bool:
        return colour_score(solved.by_record()) < WHITE and self._is_unrelated(solved)

    def unexplained(self) -> Array:
        """The errors less what the richer plant makes of them, at all rows."""
        solved = self.rich[1]
        coefficients = np.append(-solved.coefficients, 1.0)
        if self.has_trend:
            coefficients[solved.regression.restricted + TREND] = 0.0
        return np.concatenate([table.rows @ coefficients for table in solved.regression.tables])

    def relations(self, solved: Solved, lags: range) -> list[float]:
        errors, inputs = solved.by_record(), range(self.view.inputs)
        return [relation(errors, self.view.measured_inputs(i), lags) for i in inputs]

    def _is_unrelated(self, solved: Solved) -> bool:
        return max(self.relations(solved, EARLIER), default=0.0) < UNRELATED

    @cached_property
    def _offered(self) -> Regression:
        return self.view.regression(self._without_trend.noise)

    @cached_property
    def has_feedback(self) -> bool:
        """It shows in later inputs, which not even a plant that answers at once would explain.

        Where it shows in the present ones alone, that plant would do as well. Then the question is
        which of the two moves the other.
        """
        errors = self.view.prediction_errors()
        return any(
            relation(errors, u, LATER[:-1]) > FEEDBACK
            or (relation(errors, u, LATER[-1:]) > FEEDBACK and is_cause(errors, u))
            for u in map(self.view.measured_inputs, range(self.view.inputs))
        )

    def _forward(self, noise: Arma, given: list[int]) -> list[int]:
        # Under feedback the present inputs hold the noise, and so cannot be columns of a plant.
        first = TREND + 1 + self.has_feedback * self.view.inputs
        return _forward(self._offered.under(noise), given, first, self._column_price)

    @cached_property
    def _column_price(self) -> float:
        """The best of many columns gains more by chance than one does."""
        return threshold(1) + 2 * math.log(self._offered.size - self._offered.restricted)

    def _score(self, columns: list[int], solved: Solved) -> float:
        return _score(solved) + self._column_price * len(columns)

    @cached_property
    def _richer(self) -> dict[bool, tuple[list[int], Solved]]:
        return {}

    def _richer_noise(self, columns: list[int], start: Arma) -> Solved:
        regression = self._offered.keeping(columns)
        return self._if_significant(likeliest_noise(regression, start))

    def _richest(self, trend: bool) -> tuple[list[int], Solved]:
        """A noise model hides the misfit that it was fitted to, so white errors get a try too."""
        if trend not in self._richer:
            lean, given = self._with_trend if trend else self._without_trend, [TREND] * trend
            found: list[tuple[list[int], Solved]] = [([], lean)]
            for noise in (WHITE_NOISE, lean.noise)[: 1 + any(lean.orders)]:
                columns = self._forward(noise, given)
                if columns and all(columns != other for other, _ in found):
                    solved = self._richer_noise(given + columns, lean.noise)
                    found.append((columns, solved))
                    if (
                        any(solved.orders)
                        and (fewer := self._forward(solved.noise, given)) != columns
                    ):
                        found.append(
                            (
                                fewer,
                                self._richer_noise(given + fewer, solved.noise) if fewer else lean,
                            )
                        )
            self._richer[trend] = min(found, key=lambda each: self._score(*each))
        return self._richer[trend]


def _score(solved: Solved) -> float:
    return solved.deviance + NOISE_PRICE * _noise_unknowns(solved)


def _noise_unknowns(solved: Solved) -> int:
    """The pole of a wandering level means nothing without its size, so they count as one."""
    return sum(solved.orders) - all(solved.orders)


def _forward(solved: Solved, given: list[int], offered: int, price: float) -> list[int]:
    """Forward selection among the trials from `offered` on: the set that best pays its price."""
    first, gram = solved.regression.restricted, solved.gram.copy()
    energies = gram.diagonal()[:-1].copy()

    def take(k: int) -> None:
        if gram[k, k] > SPENT * energies[k]:
            gram[:] -= np.outer(gram[k], gram[k] / gram[k, k])

    for k in (*range(first), *(first + k for k in given)):
        take(k)
    chosen: list[int] = []
    scores = [solved.freedom * math.log(max(gram[-1, -1], 1e-300))]
    for _ in range(min(MOST_COLUMNS, solved.freedom // FEWEST_EACH - 1)):
        left = gram.diagonal()[:-1]
        is_new = (left > SPENT * energies) & (np.arange(len(left)) >= first + offered)
        if not is_new.any():
            break
        k = int(np.argmax(gram[-1, :-1] ** 2 / np.where(is_new, left, np.inf)))
        take(k)
        chosen.append(k - first)
        scores.append(solved.freedom * math.log(max(gram[-1, -1], 1e-300)) + price * len(chosen))
    return chosen[: int(np.argmin(scores))]


def _slowest(polynomial: Array) -> float:
    """Its largest root that is real and positive, or zero."""
    roots = roots_of(polynomial[::-1].copy())
    return float(roots.real[roots.imag == 0].max(initial=0.0))
