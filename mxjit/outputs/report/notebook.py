"""Fits and modules as HTML for notebooks. Colours are inherited, so that any theme suits, and there is no script."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from mxjit.ir.errors import Error, printable
from mxjit.model.fitted import FittedModel
from mxjit.outputs.report import summary
from mxjit.outputs.report.tables import MAX_LINES, estimate_rows, group_rows, rounded, statistics_line
from mxjit.portable.cells import counted
from mxjit.reading import parse
from mxjit.reading.syntax import to_mathml

Shapes = Mapping[str, Sequence[int] | None]

# These keep a notebook's MathJax from reading two dollar signs in the user's text as maths.
_NO_MATHJAX = "tex2jax_ignore mathjax_ignore"


def fit_html(fit: FittedModel) -> str:
    symbols = list(fit.program.graph.named_inputs())
    record, count = fit.record, counted(fit.parameter_count, "parameter")
    facts = f"{summary.fitted_side(fit)}, from {record.rows:,} rows of {record.source}; {count}"
    notes = "".join(f"<li>{_text(note)}</li>" for note in record.notes[: summary.MOST_NOTES])
    return _card(
        _formula(fit.formula, symbols),
        f"<p>{_text(facts)}, fitted by {_text(summary.SOLVERS[fit.solver])}</p>",
        _parameters(fit),
        _table(summary.score_rows(fit)),
        notes and f"<ul>{notes}</ul>",
        _folded("Summary", summary.summary(fit)),
        _folded("How the formula was read", fit.program.explanation),
    )


def module_html(
    formula: str, inputs: Mapping[str, Sequence[int | None] | None], params: Shapes, explanation: str
) -> str:
    """A shape is None until the first call settles it."""
    symbols = [
        (name, "input" if name in inputs else "parameter", shape) for name, shape in {**inputs, **params}.items()
    ]
    rows = [
        [name, role, "?" if shape is None else " × ".join(map(str, shape)) or "scalar"] for name, role, shape in symbols
    ]
    sizes = [math.prod(shape) for shape in params.values() if shape is not None]
    count = counted(sum(sizes), "parameter") if len(sizes) == len(params) else "The first call settles the sizes"
    return _card(
        _formula(formula, [*inputs, *params]),
        f"<p>{count}</p>",
        _table([["Symbol", "role", "shape"], *rows]),
        _folded("How the formula was read", explanation),
    )


def _parameters(fit: FittedModel) -> str:
    """A network's weights mean nothing one by one, so they are left out."""
    if fit.solution or fit.solutions:
        rows = group_rows(fit) if fit.groups else estimate_rows(fit)
        return f'{_table(rows)}<p style="white-space:pre-wrap">{_lines(statistics_line(fit))}</p>'
    if fit.params and not any(value.ndim for value in fit.params.values()):
        return _table([["Parameter", "value"], *([name, rounded(float(value))] for name, value in fit.params.items())])
    return ""


def _formula(formula: str, names: Iterable[str]) -> str:
    try:
        shown = to_mathml(parse(formula, names=tuple(names)))
    except Error:  # a stored model outlives the notation that it was written in
        shown = f"<pre>{_lines(formula)}</pre>"
    return (
        f'<div style="width:fit-content;max-width:100%;overflow-x:auto;padding:0.4em 0;font-size:1.25em">{shown}</div>'
    )


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ["left", *["right"] * (len(cells) - 1)]
        styled = zip(cells, (f"text-align:{side};padding:0.2em 0.7em;white-space:pre" for side in sides), strict=True)
        return "<tr>" + "".join(f'<{tag} style="{style}">{_text(cell)}</{tag}>' for cell, style in styled) + "</tr>"

    header, *body = rows
    shown = [*body[:MAX_LINES], [f"… and {len(body) - MAX_LINES:,} more"]] if len(body) > MAX_LINES else body
    return (
        '<table style="border-collapse:collapse;margin:0.7em 0;font-variant-numeric:tabular-nums">'
        f'<thead style="border-bottom:1px solid">{row(header, "th")}</thead>'
        f"<tbody>{''.join(row(cells, 'td') for cells in shown)}</tbody></table>"
    )


def _card(*parts: str) -> str:
    return f'<div class="{_NO_MATHJAX}">{"".join(parts)}</div>'


def _folded(title: str, text: str) -> str:
    return f'<details><summary style="cursor:pointer">{title}</summary><pre>{_lines(text)}</pre></details>'


def _lines(text: str) -> str:
    return "\n".join(map(_text, text.split("\n")))


def _text(text: str) -> str:
    return escape(printable(text))
