"""What Windows does differently, as far as it can be brought about anywhere."""

import click
import pytest
from click.testing import CliRunner

from freerun.cli.main import main


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a1.csv", "a2.csv", "a[1].csv"):
        (tmp_path / name).write_text("t,τ\n0,1\n1,2\n", encoding="utf-8")


@pytest.mark.parametrize("charset", ["cp1252", "cp932", "utf-8"])
def test_a_pipe_of_any_encoding_takes_every_name(charset):
    result = CliRunner(charset).invoke(main, ["show", "a1.csv"], catch_exceptions=False)
    assert ("\\u03c4" if charset == "cp1252" else "τ") in result.stdout


@pytest.mark.parametrize(("name", "files"), [("a?.csv", 2), ("a[1].csv", 1)])
def test_a_pattern_that_the_shell_left_finds_its_files(name, files):
    printed = CliRunner().invoke(main, ["show", name]).stdout
    assert printed.count("2 rows") == files
    assert ("a1.csv" in printed) == (files == 2)


def test_options_are_never_taken_for_patterns(monkeypatch):
    monkeypatch.setattr(click.Command, "main", lambda *_, **keywords: keywords)
    assert main()["windows_expand_args"] is False
