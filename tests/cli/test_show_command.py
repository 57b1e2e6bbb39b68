from click.testing import CliRunner

from freerun.cli.files import read_records
from freerun.cli.main import main


def test_channels_sampling_and_gaps_are_listed_and_drawn(tmp_path):
    path, plot = tmp_path / "log.csv", tmp_path / "log.png"
    path.write_text("Time (s);flow;note\n0;1,5;a\n1;-99;b\n2;;c\n3;2,5;d\n9;2;e\n")
    result = CliRunner().invoke(main, ["show", str(path), "--missing", "-99", "--plot", str(plot)])
    words = " ".join(result.output.split())
    for fact in ("5 rows", "steps of 1 s to 6 s", "after 3 s", "flow 1.5 2 2.5 2 1 2", '"note"'):
        assert fact in words
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_same_columns_are_experiments_and_different_ones_are_joined(tmp_path):
    texts = {"a": "t,u,y\n0,1,2\n1,2,3\n", "u": "t,u\n0,1\n2,2\n", "y": "t,y\n1,5\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    a, u, y = (str(tmp_path / name) for name in texts)
    reading = {"outputs": {"y": "y"}, "inputs": {"u": "u"}}
    assert [len(record) for record in read_records([a, a], reading)] == [2, 2]
    assert [record.t.tolist() for record in read_records([u, y], reading)] == [[0, 1, 2]]


def test_likely_sentinels_are_pointed_out_until_named(tmp_path):
    path = tmp_path / "log.csv"
    rows = [f"{-99 if k < 3 else 7 * k},{9999 if k == 5 else k % 9},{k},{-k}" for k in range(100)]
    path.write_text("\n".join(["rain,level,count,debt", *rows]))
    output = CliRunner().invoke(main, ["show", str(path)]).output
    assert '"rain" is -99 in 3 rows' in output
    assert "--missing 9999" in output
    assert output.count("--missing") == 2
    named = CliRunner().invoke(main, ["show", str(path), "--missing=-99", "--missing=9999"])
    assert "--missing" not in named.output
