import numpy as np
import pytest
from scipy.signal import lfilter

import freerun as fr

U = np.repeat(np.random.default_rng(0).normal(size=40), 5)
Y = lfilter([0, 0.4], [1, -0.8], U)
NAMES = [
    ("flow (m3/s)", "2nd pump", "flow_m3_s", "x2nd_pump"),
    ("a b", "a_b", "a_b_", "a_b"),
    ("t", "pi", "t_", "pi_"),
    ("pi", "n", "pi_", "n_"),
    ("n", "t", "n_", "t_"),
    ("=1+1", "sin", "x1_1", "sin_"),
]


@pytest.mark.parametrize(("output", "driving", "y", "u"), NAMES)
def test_a_formula_names_any_channel_by_its_spelling(output, driving, y, u):
    data = fr.Data(Y, U, outputs=output, inputs=driving, hold="zoh")
    for text, truth in [
        (f"{y}[n] = a*{y}[n-1] + b*{u}[n-1]", {"a": 0.8, "b": 0.4}),
        (f"{y}' = a*(b*{u} - {y})", {"a": -np.log(0.8), "b": 2.0}),
    ]:
        fit = fr.fit_equation(data, text)
        assert fit.params == pytest.approx(truth, rel=1e-5)
        assert (fit.model.outputs, fit.model.inputs) == ((output,), (driving,))
        assert fit.validate(data[50:]).rmse < 1e-5
        for name in (output, y):
            assert fit.simulate(data, initial={name: 3.0})[0, 0] == 3.0


def test_a_mistake_shows_the_spellings():
    data = fr.Data(Y, U, outputs="flow (m3/s)", unread=["rain (mm)"])
    with pytest.raises(fr.FormulaError, match=r'"flow \(m3/s\)" is written flow_m3_s'):
        fr.fit_equation(data, "flow[n] = a*flow[n-1] + b*u[n-1]")
    with pytest.raises(fr.FormulaError, match=r'has a column "rain \(mm\)"'):
        fr.fit_equation(data, "flow_m3_s' = u + rain_mm - k*flow_m3_s")
