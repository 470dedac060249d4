"""Fits and modules as HTML for notebooks. Colours are inherited, so that any theme suits, and there is no script."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

from mxjit.fitting.exact.solution import Solution, flattened
from mxjit.ir.errors import Error, printable
from mxjit.outputs.report.tables import MAX_GROUP_COLUMNS, MAX_LINES, rounded, statistics_line
from mxjit.reading.syntax import parse, to_mathml

if TYPE_CHECKING:
    from mxjit.fitting import Fit

Shapes = Mapping[str, Sequence[int] | None]

# These keep a notebook's MathJax from reading two dollar signs in the user's text as maths.
_NO_MATHJAX = "tex2jax_ignore mathjax_ignore"


def fit_html(fit: Fit) -> str:
    from mxjit.fitting import summary

    symbols = list(fit.program.graph.named_inputs())
    record, count = fit.record, sum(map(math.prod, fit.program.shapes("param").values()))
    facts = f"{summary.fitted_side(fit)}, from {record.rows:,} rows of {record.source}; {_counted(count)}"
    notes = "".join(f"<li>{_text(note)}</li>" for note in record.notes[: summary.MOST_NOTES])
    return _card(
        _formula(fit.formula, symbols),
        f"<p>{_text(facts)}, fitted by {_text(summary.SOLVERS[fit.solver])}</p>",
        _parameters(fit),
        _table(summary.score_rows(fit)),
        notes and f"<ul>{notes}</ul>",
        _folded("Summary", fit.summary()),
        _folded("How the formula was read", fit.explain()),
    )


def module_html(formula: str, inputs: Shapes, params: Shapes, explanation: str) -> str:
    """A shape is None until the first call settles it."""
    symbols = [
        (name, role, shape) for role, own in (("input", inputs), ("parameter", params)) for name, shape in own.items()
    ]
    rows = [
        [name, role, "?" if shape is None else " × ".join(map(str, shape)) or "scalar"] for name, role, shape in symbols
    ]
    sizes = [math.prod(shape) for shape in params.values() if shape is not None]
    return _card(
        _formula(formula, [*inputs, *params]),
        f"<p>{_counted(sum(sizes)) if len(sizes) == len(params) else 'The first call settles the sizes'}</p>",
        _table([["Symbol", "role", "shape"], *rows]),
        _folded("How the formula was read", explanation),
    )


def _parameters(fit: Fit) -> str:
    """A network's weights mean nothing one by one, so they are left out."""
    if fit.solution is not None:
        statistics = _lines(statistics_line(fit.solution))
        return f'{_table(_estimates(fit.solution))}<p style="white-space:pre-wrap">{statistics}</p>'
    solutions = {label: each.solution for label, each in fit.groups.items() if each.solution}
    if solutions:
        rows = [[str(fit.by), *next(iter(solutions.values())).entries[:MAX_GROUP_COLUMNS]]]
        for label, solution in solutions.items():
            pairs = list(zip(solution.values, flattened(solution.stderr), strict=True))[:MAX_GROUP_COLUMNS]
            cells = (rounded(value, error, 4) + f" ± {error:.2g}" * math.isfinite(error) for value, error in pairs)
            rows.append([str(label), *cells])
        return _table(rows)
    if fit.params and not any(value.ndim for value in fit.params.values()):
        return _table([["Parameter", "value"], *([name, rounded(float(value))] for name, value in fit.params.items())])
    return ""


def _estimates(solution: Solution) -> list[list[str]]:
    rows, reach = [["Parameter", "value", "std. error", "95% interval"]], solution.reach()
    for name, value, error in zip(solution.entries, solution.values, flattened(solution.stderr), strict=True):
        ends = (rounded(value + side * reach * error, error) for side in (-1, 1))
        doubt = [solution.remarks.get(name, "-"), ""] if math.isnan(error) else [f"{error:.3g}", " to ".join(ends)]
        rows.append([name, rounded(value, error), *doubt])
    return rows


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
    shown = [*body[:MAX_LINES], *[[f"… and {len(body) - MAX_LINES:,} more"]] * (len(body) > MAX_LINES)]
    return (
        '<table style="border-collapse:collapse;margin:0.7em 0;font-variant-numeric:tabular-nums">'
        f'<thead style="border-bottom:1px solid">{row(header, "th")}</thead>'
        f"<tbody>{''.join(row(cells, 'td') for cells in shown)}</tbody></table>"
    )


def _card(*parts: str) -> str:
    return f'<div class="{_NO_MATHJAX}">{"".join(parts)}</div>'


def _folded(title: str, text: str) -> str:
    return f'<details><summary style="cursor:pointer">{title}</summary><pre>{_lines(text)}</pre></details>'


def _counted(count: int) -> str:
    return f"{count:,} parameter{'s' * (count != 1)}"


def _lines(text: str) -> str:
    return "\n".join(map(_text, text.split("\n")))


def _text(text: str) -> str:
    return escape(printable(text))
