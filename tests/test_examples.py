import re
import runpy
from pathlib import Path

import pytest


def test_demo_recovers_the_values_that_it_announces(tmp_path, capsys):
    demo = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "demo.py"))
    demo["main"](tmp_path / "demo.png")
    printed = dict(re.findall(r"^(\w+) +([\d.]+) +±", capsys.readouterr().out, re.MULTILINE))
    for name, truth in {"a1": 0.8, "a2": 4, "b0": 2, "b1": 4, "r": 3.78}.items():
        assert float(printed[name]) == pytest.approx(truth, rel=0.05)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
