from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
from click.testing import CliRunner

import freerun as fr
from freerun.cli.main import main
from freerun.display.text import rounded_to_error

NAMES = ("<script>", "$x_$", "=1+1")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=(60, 2)), 10, axis=0)
    y = fr.TransferFunction([[[2], [-1]]], [3, 1]).simulate(u, dt=1)[:, 0]
    return fr.Data(y + 0.1 * rng.normal(size=600), u, outputs=NAMES[0], inputs=NAMES[1:])


def test_report_is_self_contained_and_keeps_names_as_text(data, tmp_path):
    fit, before = fr.fit_tf(data[:400], 1), plt.get_fignums()
    fit.report(tmp_path / "fit.html", data[400:])
    page = Page((tmp_path / "fit.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags and all(name in page.text for name in NAMES)
    assert [source[:14] for source in page.sources] == ["data:image/png"] * 6
    assert f"{fit.validate(data[400:]).rt2:.4f} in validation" in page.text
    assert plt.get_fignums() == before and len(list(tmp_path.iterdir())) == 1


def test_notebook_cells_keep_names_as_text(data):
    found = fr.identify(data)
    fit = found.best
    for shown in (data, found, fit, fit.validate(data), fit.model, fit.model.to_discrete(1)):
        page = Page(shown._repr_html_())
        assert "script" not in page.tags and "<script>" in page.text


def test_loaded_fit_reports_without_its_data(data, tmp_path):
    fr.fit_tf(data, 1).save(tmp_path / "fit.json")
    fr.load(tmp_path / "fit.json").report(tmp_path / "fit.html")
    page = Page((tmp_path / "fit.html").read_text(encoding="utf-8"))
    assert "holds no data" in page.text and len(page.sources) == 4


def test_command_line_reports_the_ranking_and_names_a_bad_path(data, tmp_path):
    np.savetxt(tmp_path / "log.csv", np.c_[data.y, data.u], "%g", ",", header="y,a,b", comments="")
    command = ["fit", str(tmp_path / "log.csv"), "--outputs", "y", "--inputs", "a,b", "--report"]
    assert CliRunner().invoke(main, [*command, str(tmp_path / "fit.html")]).exit_code == 0
    assert "Structures tried" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    failed = CliRunner().invoke(main, [*command, str(tmp_path / "no" / "fit.html"), "--poles", "1"])
    assert failed.exit_code and "cannot write the report" in failed.output


def test_summary_shows_the_noise_polynomials(data):
    fit = fr.fit_armax(data, 1, 1, 1)
    assert f"1 - {-fit.params['c1']:.4g} q^-1" in fit.summary()
    assert "noise on" not in fr.fit_oe(data, 1, 1).summary()


def test_value_lost_in_its_error_is_written_like_any_other():
    assert rounded_to_error(231.0, 3312.0) == ("230", "3300")
