"""Garnier and Young's experiments, with few runs."""

import pytest

import freerun as fr
from studies import continuous_paper as study

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")


def test_indirect_routes_find_the_slow_pathway_unless_the_noise_shares_the_poles(records):
    data = study.canning(records)[:365]
    routes = study.indirect_routes(data)
    slow = {name for name, fit in routes.items() if abs(fit.model.poles).max() > 0.9}
    assert set(routes) - slow == {"ARX", "MA(2) noise, as ARMAX"}
    assert all((fit.rt2 > 0.979) == (name in slow) for name, fit in routes.items())
    converted = fr.fit_tf(data, 2, 2, method="indirect", **study.PLAIN)
    assert converted.params == pytest.approx(study.direct(data).params, rel=1e-3)


def test_every_winding_model_holds_on_the_rest_of_the_record(records):
    assert min(held_out for _, held_out in study.winding(records).values()) > 0.95


def test_default_fit_never_misses_the_true_cost(records):
    for row in study.monte_carlo(records, 12, (30, 360, 1440)).values():
        assert row["default above the true cost"] == 0
        assert row["default"] <= row["from the truth"]
