import numpy as np
import pytest

import freerun as fr
from freerun.models.formula.syntax import OTHER_FUNCTIONS


@pytest.mark.parametrize("name", sorted(set(OTHER_FUNCTIONS) - {"pow"}))
def test_the_hint_for_a_known_function_computes_that_function(name):
    with pytest.raises(fr.FormulaError) as refusal:
        fr.Equation(f"y[n] = {name}(u[n])", {})
    hint = str(refusal.value).split("write ")[1].splitlines()[0].split(",")[0]
    x = np.array([0.2, 0.7]) + name.endswith(("acosh", "arccosh"))
    truth = {"ln": np.log, "exp10": lambda x: 10**x}.get(name)
    truth = truth or getattr(np, name if "arc" in name else name.replace("a", "arc", 1))
    hinted = fr.Equation(f"x = u[n]; y[n] = {hint}", {}).simulate(x)
    assert hinted[:, 0] == pytest.approx(truth(x))
