import numpy as np
import pytest
from scipy import signal

import freerun as fr

DT = 0.05


def matrices(order, rng):
    a = rng.normal(size=(order, order)) - (1 + 2 * np.sqrt(order)) * np.eye(order)
    return a, rng.normal(size=(order, 3)), rng.normal(size=(2, order)), rng.normal(size=(2, 3))


@pytest.mark.parametrize("order", [1, 8, 9, 19])
def test_held_and_ramped_inputs_act_together(order):
    rng = np.random.default_rng(order)
    system, u, first = matrices(order, rng), rng.normal(size=(2100, 3)), rng.normal(size=order)
    t = DT * np.arange(len(u))
    expected = signal.lsim(system, u * [1, 0, 1], t, first)[1]
    expected += signal.lsim(system, u * [0, 1, 0], t, interp=False)[1]
    found = fr.StateSpace(*system).simulate(u, dt=DT, hold=["foh", "zoh", "foh"], initial=first)
    np.testing.assert_allclose(found, expected, atol=1e-11)


def test_a_discrete_model_ignores_the_hold():
    rng = np.random.default_rng(0)
    *system, _ = signal.cont2discrete(matrices(10, rng), DT)
    u = rng.normal(size=(50, 3))
    found = fr.StateSpace(*system, dt=DT).simulate(u, hold="foh")
    np.testing.assert_allclose(found, signal.dlsim((*system, DT), u)[1], atol=1e-12)
