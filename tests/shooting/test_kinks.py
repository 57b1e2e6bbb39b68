import pytest

import freerun as fr

FRICTION = "position' = v; v' = (35.15065188*voltage - Fv*v - Fc*sign(v) - offset)/M"


def test_fit_hops_over_the_creases_that_sticking_leaves(records):
    data = fr.read(records / "emps/estimation.csv", inputs="voltage", outputs="position")
    start = {"M": 95, "Fv": 200, "Fc": 20, "offset": -3}
    fit = fr.fit_equation(data, FRICTION, method="single", start=start)
    assert fit.converged and fit.rmse < 2.35e-3
    assert [fit.params[n] for n in ("M", "Fv", "Fc")] == pytest.approx(
        [95.11, 203.5, 20.39], rel=0.1
    )
