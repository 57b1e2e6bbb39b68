import numpy as np
import pytest
from click.testing import CliRunner

import freerun as fr
from freerun.cli.main import main


def run(options, *more):
    return CliRunner().invoke(main, ["signal", *options.split(), *more], catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("prbs --hold 3 --seed 2", fr.signals.prbs(100, hold=3, seed=2)),
        ("multisine --band 0.2:2", fr.signals.multisine(100, band=(0.02, 0.2))),
        ("chirp --linear --offset 5", fr.signals.chirp(100, logarithmic=False, offset=5)),
        ("steps --hold 2:9", fr.signals.steps(100, hold=(2, 9))),
    ],
)
def test_written_signal_reads_back(tmp_path, options, expected):
    path = tmp_path / "input.csv"
    run(f"{options} --samples 100 --dt 0.1 --name valve --to", str(path))
    data = fr.read(path, outputs="valve")
    assert data.dt == pytest.approx(0.1)
    np.testing.assert_allclose(data.y[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("chirp --bits 3", "does not apply"), ("prbs --dt 0", "--dt"), ("prbs --hold 0", "hold")],
)
def test_mistake_is_reported(options, cause):
    result = run(f"{options} --samples 10")
    assert result.exit_code and cause in result.stderr and not result.stdout
