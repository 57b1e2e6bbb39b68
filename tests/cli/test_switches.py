import pytest
from click.testing import CliRunner

import freerun
from freerun.cli.main import main


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("", {}),
        ("--plain --trend --stable", {"plain": True, "trend": True, "stable": True}),
        ("--no-trend --no-stable", {"trend": False, "stable": False}),
        ("--noise 0,0", {"noise": (0, 0)}),
    ],
)
def test_a_switch_reaches_the_estimator_only_when_given(options, keywords, tmp_path, monkeypatch):
    received = []

    def fit_tf(data, poles, *, plain=..., trend=..., stable=..., noise=...):
        given = {"plain": plain, "trend": trend, "stable": stable, "noise": noise}
        received.append({name: value for name, value in given.items() if value is not ...})
        raise freerun.FitError("far enough")

    monkeypatch.setattr(freerun, "fit_tf", fit_tf)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("u,y\n0,1\n1,2\n")
    CliRunner().invoke(main, f"fit log.csv --inputs u --outputs y --poles 1 {options}".split())
    assert received == [keywords]
