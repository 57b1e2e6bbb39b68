"""Records as a plant gives them, with a known truth, simulated without freerun.

The plant is one to three lags behind a dead time. It has settled at an operating point, and
neither the input's zero nor the output's means anything. Time counts samples until the last line.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from benchmarks.systems import response

INPUTS = ("step", "staircase", "binary")
LOADS = ("white", "coloured", "walk", "drift")
# The orders of the noise model that describes each load. A drift is a trend on white noise.
NOISE_ORDERS = {"white": (0, 0), "coloured": (1, 0), "walk": (1, 1), "drift": (0, 0)}
COLOUR = 0.9


@dataclass(frozen=True)
class Plant:
    """`bend` is the share by which the gain changes over one `move` of the input."""

    gain: float
    lags: np.ndarray
    delay: float
    level: float
    move: float
    offset: float
    bend: float

    @property
    def residence(self):
        """The mean delay of the response, which a model of the wrong order can still get right."""
        return self.delay + self.lags.sum()

    def run(self, u):
        """The output without noise, from having settled at the first input."""
        moves = (u - self.level) * (1 + self.bend * (u - self.level) / self.move / 2)
        den = np.poly(-1 / self.lags)
        t = np.arange(len(u), dtype=float)
        forced = response([self.gain * den[-1]], den, moves - moves[0], t, self.delay)
        return forced + self.gain * moves[0] + self.offset


@dataclass(frozen=True)
class PlantTrial:
    """`fresh` is a second experiment without noise, and `order` the one to give to the fit."""

    plant: Plant
    record: object
    fresh: object
    order: int
    dt: float


def plant_input(rng, kind, plant, samples):
    if kind == "step":
        before = int(rng.integers(5, max(samples // 3, 6)))
        return plant.level + plant.move * (np.arange(samples) >= before)
    hold = plant.residence * (rng.uniform(2, 4) if kind == "staircase" else rng.uniform(0.5, 1.5))
    hold = int(min(hold, samples / 5)) + 1
    count = samples // hold + 1
    if kind == "staircase":
        levels = np.append(0, rng.permutation(np.linspace(-1, 1, count - 1)))
    else:
        levels = np.append([-1, 1], rng.choice([-1, 1], count - 2))
    return plant.level + plant.move * np.repeat(levels, hold)[:samples]


def plant_load(rng, kind, size, samples):
    """`size` is the spread of the sensor's noise. A walk or a drift goes some times as far."""
    white = rng.normal(size=samples + 200)
    if kind == "coloured":
        return size * signal.lfilter([np.sqrt(1 - COLOUR**2)], [1, -COLOUR], white)[200:]
    reach = rng.uniform(1, 5)
    slow = {
        "white": 0.0,
        "walk": np.cumsum(rng.normal(size=samples)) / np.sqrt(samples),
        "drift": rng.choice([-2, 2]) * np.linspace(0, 1, samples),
    }
    return size * (white[200:] + reach * slow[kind])


def under_control(plant, target, load):
    """The input with which a PI controller makes the output follow `target`, and that output."""
    samples, lag = len(target), plant.lags.max()
    pulse = np.diff(plant.run(plant.level + plant.move * (np.arange(samples + 1) > 0))) / plant.move
    proportional = lag / plant.gain / (2 * (plant.residence - lag) + lag / 2)
    u, y, integral = np.zeros(samples), np.zeros(samples), 0.0
    for n in range(samples):
        y[n] = pulse[n:0:-1] @ u[:n] + load[n]
        integral += (target[n] - y[n]) / lag
        u[n] = proportional * (target[n] - y[n] + integral)
    return u + plant.level, y + plant.offset


def plant_trial(seed, kind="step", load="white", features=()):
    """`features` are any of "wrong order", "nonlinear", "feedback", "idle input" and "short"."""
    import freerun as fr

    rng, has = np.random.default_rng(seed), set(features).__contains__
    order = int(rng.integers(1, 3))
    count = int(rng.integers(order + 1, 4)) if has("wrong order") else order
    lag = 10 ** rng.uniform(0.7, 1.5) / (2 if has("short") else 1)
    plant = Plant(
        gain=rng.choice([-1, 1]) * 10 ** rng.uniform(-1, 1),
        lags=lag * np.append(1, rng.uniform(0.15, 0.7, count - 1)),
        delay=lag * rng.uniform(0, 0.7),
        level=rng.uniform(20, 80),
        move=rng.choice([-1, 1]) * rng.uniform(2, 15),
        offset=rng.normal(0, 100),
        bend=rng.uniform(-0.2, 0.2) * has("nonlinear"),
    )
    span = rng.uniform(5, 10) if kind == "step" or has("short") else rng.uniform(15, 50)
    samples = int(span * plant.residence) + 20
    u = plant_input(rng, kind, plant, samples)
    size = abs(plant.gain * plant.move) * 10 ** rng.uniform(-2.3, -1.2)
    noise = plant_load(rng, load, size * (3 if has("feedback") else 1), samples)
    y = plant.run(u) + noise
    if has("feedback"):
        u, y = under_control(plant, plant.gain * (u - u[0]), noise)
    new = plant_input(rng, "staircase", plant, int(20 * plant.residence))
    inputs = [u, new]
    if has("idle input"):
        inputs = [np.c_[x, plant_input(rng, "staircase", plant, len(x))] for x in inputs]
    dt = 10 ** rng.uniform(-2, 2)
    record, fresh = fr.Data(y, inputs[0], dt=dt), fr.Data(plant.run(new), inputs[1], dt=dt)
    return PlantTrial(plant, record, fresh, order, dt)
