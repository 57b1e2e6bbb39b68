"""Whatever a formula says, only the product's errors come out, and it never runs as Python."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import freerun as fr
from tests.every_estimator import signals

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning", "error::RuntimeWarning")

U, _, Y = signals(0)
DATA = fr.Data(Y[:40], U[:40], dt=0.1)
VALID = [
    "x[n] = a*x[n-1] + u[n-1]; y[n] = tanh(k*x[n]) + b^2",
    "f = k*sqrt(max(x, 0)); x' = b*u - f*(x >= 1); x <= 10; x(0) = h; y = x + c",
]
WORDS = [*"uyxntab0129.eE+-*/^<>=()[],;'#\n\t _:\\\"{}@", "**", "[n-1]", "(0)", "pi", "lambda"]
WORDS += ["max", "log", "sign", "1e308", "1e-320", "\0", "\ud800", "²", "٣", "β", "−"]
scraps = st.lists(st.sampled_from(WORDS) | st.characters(), max_size=3).map("".join)


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(VALID))
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.sampled_from(range(len(text))))
        text = text[:at] + draw(scraps) + text[at + draw(st.integers(0, 3)) :]
    return text


@settings(max_examples=400)
@given(damaged() | st.lists(scraps).map("".join))
def test_any_text_is_fitted_or_gets_one_of_our_errors(text):
    with contextlib.suppress(fr.Error):
        fit = fr.fit_equation(DATA, text, method="single", max_iterations=1)
        assert fit.simulated.shape == DATA.y.shape
        assert fit.summary()


@pytest.mark.parametrize(
    "frame", ["{}", "y = a*u + {}", "y' = {}", "y[n] = a*y[n-{}]", "y' = a*u; y(0) = {}"]
)
@pytest.mark.parametrize(
    "code", ["open({!r}, 'w')", "__import__('os').mkdir({!r})", "(lambda: open({!r}, 'w'))()"]
)
def test_python_in_a_formula_is_refused_and_never_run(frame, code, tmp_path):
    with pytest.raises(fr.FormulaError):
        fr.fit_equation(DATA, frame.format(code.format(str(tmp_path / "mark"))))
    assert not any(tmp_path.iterdir())
