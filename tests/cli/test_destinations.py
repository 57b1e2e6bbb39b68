"""No command harms a file that it reads, or leaves half of one that it writes."""

import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import freerun as fr
from freerun.cli.main import main

MODEL = "--inputs u --outputs y --arx 1,1"
# Each command that writes, with a file that it reads. Text is read under any suffix.
WRITERS = [
    (f"fit logs/a.svg {MODEL} --save", "logs/a.svg"),
    (f"fit logs/*.svg {MODEL} --report", "logs/b.svg"),
    (f"fit logs/a.svg {MODEL} --validate logs/b.svg --plot", "logs/b.svg"),
    ("show logs/a.svg --plot", "logs/a.svg"),
    ("simulate model.json logs/a.svg --to", "logs/a.svg"),
    ("simulate model.json logs/a.svg --to", "model.json"),
    (f"fit-many logs {MODEL} --to", "logs/b.svg"),
    (f"fit-many . --pattern **/*.svg {MODEL} --to", "logs/b.svg"),
    (f"fit-many logs/*.svg {MODEL} --to", "logs/b.svg"),
]
COMMANDS = [
    *dict.fromkeys(command for command, _ in WRITERS[:5]),
    f"fit-many logs/a.svg {MODEL} --to",
    "signal prbs --samples 50 --to",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    u, noise = np.random.default_rng(0).normal(size=(2, 100))
    data = fr.Data(lfilter([0, 1], [1, -0.5], u + 0.01 * noise), u)
    Path("logs").mkdir()
    for name in ("a", "b"):
        data.to_frame().to_csv(f"logs/{name}.svg")
    fr.fit_arx(data, 1, 1).save("model.json")


def run(command, *more):
    return CliRunner().invoke(main, [*command.split(), *map(str, more)])


def contents():
    """Not those in other folders, where Matplotlib keeps its own."""
    files = [*Path().iterdir(), *Path("logs").iterdir()]
    return {path: path.read_bytes() for path in files if path.is_file()}


def linked(make):
    def link(file):
        make(Path(file).resolve(), "link.svg")
        return "link.svg"

    return link


SPELLINGS = {
    "as given": str,
    "absolute": lambda file: Path(file).resolve(),
    "roundabout": lambda file: f"absent/../{file}",
    "from home": lambda file: f"~/{file}",
    "symbolic link": linked(os.symlink),
    "hard link": linked(os.link),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize(("command", "file"), WRITERS)
def test_a_file_that_is_read_is_never_written(command, file, spell):
    output, before = spell(file), contents()
    result = run(command, output)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "would overwrite" in result.stderr
    assert contents() == before


def test_the_suffix_that_a_plot_gains_is_guarded_too():
    Path("logs/a.svg").rename("a.png")
    assert "would overwrite a.png" in run("show a.png --plot a").stderr
    assert run("show a.png --plot b").exit_code == 0
    assert Path("b.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("other", ["new.svg", "logs/../new.svg", "link.svg"])
def test_two_outputs_need_two_files(other):
    Path("link.svg").symlink_to("new.svg")
    result = run(f"fit logs/a.svg {MODEL} --save new.svg --plot", other)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--save and --plot both name" in result.stderr
    assert not Path("new.svg").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_an_absent_folder_is_found_before_the_work(command):
    result = run(command, "absent/out.svg")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "absent/out.svg" in result.stderr


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_is_replaced_whole_or_not_at_all(command, failure, monkeypatch):
    def fail(_):
        raise failure

    Path("out.svg").write_text("earlier")
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        result = run(command, "out.svg")
    assert result.exit_code == 1
    assert ("No space left" in result.stderr) == isinstance(failure, OSError)
    assert contents() == before
    assert run(command, "out.svg").exit_code == 0
    assert {path for path, now in contents().items() if now != before.get(path)} == {
        Path("out.svg")
    }


def test_a_link_to_an_output_stays_a_link():
    Path("latest.csv").symlink_to("signal.csv")
    run("signal prbs --samples 50 --to latest.csv")
    assert Path("latest.csv").is_symlink()
    assert len(pd.read_csv("signal.csv")) == 50


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_directly():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert run("signal prbs --samples 50 --to pipe").exit_code == 0
        assert len(pd.read_csv(pipe)) == 50
    assert Path("pipe").is_fifo()
