"""Each limit in the manual's table is the one that the code keeps."""

from pathlib import Path

import pytest

import freerun as fr
from tests.every_estimator import signals

U, _, Y = signals(0)
DATA, SERIES = fr.Data(Y, U, dt=0.1), fr.Data(Y)
MANUAL = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")


def formula(text):
    return fr.fit_equation(DATA, text)


def helpers(depth):
    return f"h0 = a*u; y = h{depth};" + ";".join(f"h{k + 1} = sin(h{k})" for k in range(depth))


# How the row of the table begins, the limit, and a call of a given size.
LIMITS = [
    ("Poles", 20, lambda n: fr.fit_tf(DATA, n)),
    ("Poles", 20, lambda n: fr.identify(DATA, max_poles=n)),
    ("`na`, `nf`", 30, lambda n: fr.fit_arx(DATA, n, 1)),
    ("`na`, `nf`", 30, lambda n: fr.fit_oe(DATA, 1, n)),
    ("`na`, `nf`", 30, lambda n: fr.fit_armax(DATA, 1, 1, n)),
    ("`na`, `nf`", 30, lambda n: fr.fit_bj(DATA, 1, 1, n, 1)),
    ("`na`, `nf`", 30, lambda n: fr.fit_tf(DATA, 1, noise=(n, 0))),
    ("`na` of a series", 100, lambda n: fr.fit_arx(SERIES, n, 0)),
    ("`nb`", 300, lambda n: fr.fit_arx(DATA, 1, n)),
    ("States of `fit_ss`", 60, lambda n: fr.fit_ss(DATA, n)),
    ("`lags`", 500, lambda n: fr.fit_narx(DATA, n, 1)),
    ("`degree`", 12, lambda n: fr.fit_narx(DATA, 1, n)),
    ("Candidate terms", 2000, lambda n: fr.fit_narx(DATA, int((n / 2) ** 0.5), 2)),
    ("`max_iterations`", 10**6, lambda n: fr.fit_tf(DATA, 1, max_iterations=n)),
    ("`pade`", 20, lambda n: fr.TransferFunction(1, [1, 1], delay=1).to_scipy(pade=n)),
    ("Samples of delay in", 100_000, lambda n: fr.TransferFunction(1, 1, delay=n, dt=1).to_scipy()),
    ("Characters", 100_000, lambda n: formula("y = a*u".ljust(n))),
    ("Nesting as written", 60, lambda n: formula(f"y = {'(' * n}a*u{')' * n}")),
    ("Nesting with helpers", 200, lambda n: formula(helpers(n))),
    ("A lag", 100_000, lambda n: formula(f"y[n] = a*u[n-{n}]")),
    ("States,", 500, lambda n: formula(f"y[n] = a*y[n-{n}]")),
    ("Parameters", 1000, lambda n: formula("y = u+" + "+".join(f"p{k}" for k in range(n)))),
]


@pytest.mark.parametrize(("row", "most", "call"), LIMITS, ids=[row for row, *_ in LIMITS])
def test_past_a_stated_limit_the_error_names_it(row, most, call):
    [line] = [line for line in MANUAL.splitlines() if line.startswith(f"| {row}")]
    assert line.endswith(f"| {most:,} |")
    for size in (most + 1, 10 * most):
        with pytest.raises(fr.Error, match=rf"\b({most}|{most:,})\b"):
            call(size)


def test_a_tower_of_powers_is_refused_and_not_worked_out():
    with pytest.raises(fr.FormulaError, match="finite"):
        formula("y = a*u*9^9^9^9")


@pytest.mark.parametrize(
    "options",
    [{"start": {"a1": 10**400}}, {"bounds": {"a1": (0, 10**400)}}, {"bounds": {"a1": "12"}}],
)
def test_what_is_no_double_is_refused(options):
    with pytest.raises(fr.FitError, match="a1"):
        fr.fit_tf(DATA, 1, **options)
