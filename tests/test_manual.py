"""The manual's examples run, page by page, in a folder that holds the tutorial's file."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "index.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::freerun.FitWarning")


def examples(page):
    """A block fenced as `py` is a fragment that needs the reader's own files or cluster."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run(blocks, names=None):
    names = {} if names is None else names
    for block in blocks:
        exec(block, names)
    return names


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tutorial_finds_its_river():
    names = run(examples(TUTORIAL))
    assert len(names["found"].best.model.poles) == 2
    assert names["check"].rt2 > 0.98
    assert names["physical"].params["tau_slow"] == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != TUTORIAL and examples(p)], ids=lambda p: p.stem
)
def test_examples_run(page):
    names = run(examples(TUTORIAL)[:3])
    before = Path("river.csv").read_bytes()
    run(examples(page), names)
    assert Path("river.csv").read_bytes() == before
