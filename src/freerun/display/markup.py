"""Pieces of HTML. Every function escapes the text that it is given."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from freerun.arrays import Array
from freerun.display.fraction import polynomial_text

# A phone shrinks a picture to no fewer pixels an inch than still lets its labels be read.
PIXELS_PER_INCH, FEWEST_PIXELS_PER_INCH = 96, 36
PAGE_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; line-height: 1.25; margin-bottom: 0.3rem }
h2 { font-size: 1.15rem; border-bottom: 1px solid #d5dae1; margin-top: 2rem; break-after: avoid }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 0.6rem 0 }
th, td { padding: 0.15rem 0.55rem; border-bottom: 1px solid #e8ebef; white-space: nowrap }
th { background: #f3f5f8 }
img { display: block; margin: 0.8rem 0; break-inside: avoid }
footer { color: #667; font-size: 0.85rem; margin-top: 2rem }
@media (max-width: 30rem) { table { font-size: 0.8rem } th, td { padding: 0.15rem 0.3rem } }
"""


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def notice(text: str) -> str:
    """A paragraph that must not be overlooked."""
    style = "border-left:4px solid #d9822b;background:#d9822b22;padding:0.4em 0.8em"
    return f'<p style="{style}">{escape(text)}</p>'


def verbatim(text: str) -> str:
    return _scrolling(f"<pre>{escape(text)}</pre>")


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """The first row is the heading. `align` has a "<" or ">" for each column."""
    sides = ["left" if side == "<" else "right" for side in align]

    def line(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(row, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return _scrolling(f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>")


def channel_table(groups: Mapping[str, tuple[Sequence[str], Array]]) -> str:
    """The range and the gaps of each channel, from the names and the columns of each role."""
    rows: list[Sequence[str]] = [("channel", "role", "least", "mean", "greatest", "missing")]
    for role, (names, columns) in groups.items():
        for name, values in zip(names, columns.T, strict=True):
            known = values[~np.isnan(values)]
            figures = (f"{of(known):.4g}" if len(known) else "" for of in (np.min, np.mean, np.max))
            rows.append((name, role, *figures, f"{len(values) - len(known):,}"))
    return table(rows, "<<>>>>")


def term(before: str, num: Iterable[float], den: Iterable[float], variable: str, late: str) -> str:
    """A ratio of polynomials after some text, and then its dead time, such as "z^-2"."""
    top, bottom = (_typeset(polynomial_text(each, variable)) for each in (num, den))
    fraction = (
        '<span style="display:inline-block;vertical-align:middle;text-align:center;margin:0.3em">'
        f'<span style="display:block;border-bottom:1px solid;padding:0 0.3em">{top}</span>'
        f"{bottom}</span>"
    )
    return f"{escape(before)}{fraction}{_typeset(late)}"


def equation(terms: Iterable[tuple[str, str]]) -> str:
    """Each `term` with the name of the signal that it acts on. Lines break between terms."""
    parts = (f'<span style="white-space:nowrap">{x} {escape(name)}</span>' for x, name in terms)
    return _scrolling(f'<div style="font:1.15em/1.6 serif">{" ".join(parts)}</div>')


def picture(png: bytes, inches: float, description: str) -> str:
    most, least = (round(inches * each) for each in (PIXELS_PER_INCH, FEWEST_PIXELS_PER_INCH))
    style = f"width:100%;max-width:{most}px;min-width:{least}px"
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return _scrolling(f'<img alt="{escape(description)}" style="{style}" src="{source}">')


def cell(parts: Iterable[str]) -> str:
    """For a notebook, which would otherwise typeset what stands between dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def page(title: str, parts: Iterable[str], footer: str) -> str:
    """A whole document, which runs no script and loads nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>{escape(title)}</title>\n<style>{PAGE_STYLE}</style>\n</head>\n<body>",
        heading(title, 1),
        *parts,
        f"<footer>{escape(footer)}</footer>\n</body>\n</html>\n",
    ]
    return "\n".join(lines)


def _scrolling(content: str) -> str:
    return f'<div style="overflow-x:auto">{content}</div>'


def _typeset(text: str) -> str:
    """Powers raised, in text that the library wrote itself."""
    text = re.sub(r"(?<=\d)e([+-])0*(\d+)", r"·10^\1\2", escape(text)).replace("^+", "^")
    text = re.sub(r"exp\((.*)\)", r"e<sup>\1</sup>", text)
    return re.sub(r"\^(-?\d+)", r"<sup>\1</sup>", text).replace("-", "&minus;")
