from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy.signal import lfilter

from freerun.cli.main import main


def run(*arguments):
    model = ["--inputs", "u", "--outputs", "y", "--dt", "1", "--arx", "1,1"]
    return CliRunner().invoke(main, ["fit-many", *arguments, *model], catch_exceptions=False)


def test_a_folder_becomes_a_table_whose_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    u, noise = np.random.default_rng(0).normal(size=(2, 200))
    for name, pole in {"=1+1.csv": 0.5, "b;=2.csv": 0.8}.items():
        pd.DataFrame({"u": u, "y": lfilter([0, 1], [1, -pole], u) + 1e-4 * noise}).to_csv(name)
    Path("notes.txt").write_text("not a record")
    assert run("notes.txt", "--to", "table.csv").exit_code == 1  # an earlier run
    result = run(".", "--to", "table.csv")
    assert result.exit_code == 0
    assert "1 of 3 files failed" in result.stderr
    table = pd.read_csv("table.csv")
    assert list(table.file) == ["'=1+1.csv", "b;=2.csv", "notes.txt"]
    assert '"b;=2.csv"' in Path("table.csv").read_text()
    np.testing.assert_allclose(table.a1, [-0.5, -0.8, np.nan], atol=1e-3)
    assert list(table.error.notna()) == [False, False, True]


def test_mistakes_are_caught_before_any_fit(tmp_path):
    record = str(tmp_path / "a.csv")
    assert "no file in" in run(str(tmp_path)).stderr
    assert "would overwrite" in run(record, "--to", record).stderr
    assert "cannot write" in run(record, "--to", str(tmp_path / "absent" / "t.csv")).stderr
