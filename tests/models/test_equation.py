import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

import freerun as fr

LINEAR = fr.Equation(
    "y[n] = a*y[n-1] - 0.7*y[n-2] + b*u[n] + u[n-3]", {"a": 1.5, "b": 0.4}, inputs="u"
)
U = np.random.default_rng(0).standard_normal(200)


def test_free_run_matches_scipy():
    expected = lfilter([0.4, 0, 0, 1], [1, -1.5, 0.7], U)
    np.testing.assert_allclose(LINEAR.simulate(U)[:, 0], expected, atol=1e-12)


def test_a_system_in_any_order_matches_a_python_loop():
    text = """
        y[n] = 0.5*y[n-1] + w[n] + 0.3*w[n-1]   # uses w before its line
        w[n] = tanh(k*x[n]) + 0.01*t
        x[n+1] = 0.8*x[n] + u[n]
        x <= 1.5
    """
    x = w = y = before = 0.0
    expected = []
    for n, u in enumerate(U):
        x, last_w, before = min(0.8 * x + before, 1.5), w, u
        w = np.tanh(2 * x) + 0.01 * 0.5 * n
        y = 0.5 * y + w + 0.3 * last_w
        expected.append((y, x))
    model = fr.Equation(text, {"k": 2}, outputs=["y", "x"])
    np.testing.assert_allclose(model.simulate(U, dt=0.5), expected, atol=1e-12)


@pytest.mark.parametrize("initial", [[2, 3], {"y": [2, 3]}, {"y[0]": 2, "y[1]": 3}])
def test_initial_values_are_the_first_samples(initial):
    y = LINEAR.simulate(U, initial=initial)[:3, 0]
    np.testing.assert_allclose(y, [2, 3, 1.5 * 3 - 0.7 * 2 + 0.4 * U[2] + U[0]])


def test_a_steady_start_stays_put():
    np.testing.assert_allclose(LINEAR.simulate(np.full(9, 2.0), initial="steady"), 2 * 1.4 / 0.2)


def test_a_formula_can_state_its_first_value():
    model = fr.Equation("y[n] = y[n-1]/2; y(0) = 2*h", {"h": 4})
    assert model.simulate(t=range(3))[:, 0].tolist() == [8, 4, 2]


def test_an_equation_pickles():
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(LINEAR)).simulate(U), LINEAR.simulate(U)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.Equation("y[n] = a*y[n-1]", {}), 'no "a"'),
        (lambda: fr.Equation("y[n] = a*y[n-1]", {"a": 1, "b": 2}), 'has "b"'),
        (lambda: fr.Equation("y[n] = a*y[n-1]", {"a": np.nan}), "finite number"),
        (lambda: LINEAR.simulate(U, initial=[1, 2, 3]), "one each for: y"),
        (lambda: LINEAR.simulate(U, initial={"x": 1}), "the states are"),
        (lambda: LINEAR.simulate(U, initial="measured"), "needs measured outputs"),
        (lambda: fr.Equation("y[n] = y[n-1] + u[n]", {}).simulate(U, initial="steady"), "steady"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(fr.FitError, match=message):
        call()
