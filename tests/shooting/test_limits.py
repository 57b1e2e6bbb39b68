import numpy as np
import pytest

import freerun as fr

TANKS = "upper' = k*u - a*upper; y' = a*upper - b*y; upper <= 10"
TRUTH = {"k": 0.5, "a": 0.05, "b": 0.2}


def test_first_state_that_steps_beyond_its_limit_comes_back():
    u = 0.6 + 0.5 * np.sin(0.05 * np.arange(200))
    y = fr.Equation(TANKS, TRUTH).simulate(u, dt=1.0, initial={"upper": 9.0, "y": 1.0})
    start = {name: 0.3 * value for name, value in TRUTH.items()}
    fit = fr.fit_equation(fr.Data(y, u, dt=1.0, hold="zoh"), TANKS, method="single", start=start)
    assert fit.initial[0]["upper"] == pytest.approx(9.0, rel=1e-4)
