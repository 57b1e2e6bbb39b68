"""One small model for each estimator, and records that all of them can fit."""

import numpy as np
import pytest

import freerun as fr
from benchmarks.systems import response


def drive(data, lag=""):
    inputs = (data[0] if isinstance(data, list) else data).inputs
    return " + ".join(f"b_{name}*{name}{lag}" for name in inputs) + " + c"


ESTIMATORS = {
    "tf": lambda data: fr.fit_tf(data, 1),
    "process": fr.fit_process,
    "arx": lambda data: fr.fit_arx(data, 1, 1),
    "armax": lambda data: fr.fit_armax(data, 1, 1, 1),
    "oe": lambda data: fr.fit_oe(data, 1, 1),
    "bj": lambda data: fr.fit_bj(data, 1, 0, 1, 1),
    "ss": lambda data: fr.fit_ss(data, 1),
    "identify": lambda data: fr.identify(data, max_poles=2, delay=0).best,
    "difference": lambda data: fr.fit_equation(data, f"y[n] = a*y[n-1] + {drive(data, '[n-1]')}"),
    "differential": lambda data: fr.fit_equation(data, f"y' = {drive(data)} - a*y"),
    "narx": lambda data: fr.fit_narx(data, 1, 2),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
T = np.arange(400) * 0.1


def plant(u, t=T):
    return response([2], [1.5, 1], np.asarray(u, dtype=float), t)


def signals(seed, noise=0.02):
    """An input, the plant's response, and that response as measured."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=40), 10)
    x = plant(u)
    return u, x, x + noise * rng.normal(size=400)
