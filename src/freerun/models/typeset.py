"""A model as HTML."""

from typing import Any

from freerun.display import markup
from freerun.models.transfer import TransferFunction


def model_html(model: Any) -> str:
    """A transfer function as fractions; any other model as its own text."""
    if not isinstance(model, TransferFunction):
        return markup.verbatim(str(model))
    variable, parts = "z" if model.dt else "s", []
    for output, row in zip(model.outputs, model.paths, strict=True):
        terms = [
            markup.term(
                "+" if i else f"{output} =", path.num, path.den, variable, model.delay_text(path)
            )
            for i, path in enumerate(row)
        ]
        parts.append(markup.equation(zip(terms, model.inputs, strict=True)))
    if model.dt:
        parts.append(markup.paragraph(f"sample time {model.dt:g}"))
    return "".join(parts)
