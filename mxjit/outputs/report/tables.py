"""Parameters and statistics as tables."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from mxjit.ir.errors import printable
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import flattened

if TYPE_CHECKING:
    import pandas as pd

Label = TypeVar("Label", bound=Hashable)

# Longer tables are cut short in print.
MAX_LINES = 40
MOST_LISTED = 8
MAX_GROUP_COLUMNS = 8
STRONG_CORRELATION = 0.95
MAX_CORRELATIONS = 3

_STATISTICS = {
    "rss": "RSS",
    "r2": "R²",
    "residual_sd": "residual SD",
    "chi2": "χ²",
    "reduced_chi2": "χ²/dof",
    "deviance": "deviance",
    "dispersion": "dispersion",
    "huber_delta": "Huber's δ",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "dof": "dof",
}


def term_of(fit: FittedModel, entry: str) -> str:
    """What R calls a coefficient that its formula implies, or else nothing."""
    symbol, bracket, place = entry.partition("[")
    return fit.program.terms[symbol] + bracket + place if symbol in fit.program.terms else ""


def _titled(fit: FittedModel, entry: str) -> str:
    """The term first, and then the name by which `params` has it."""
    term = term_of(fit, entry)
    return f"{term} ({entry.partition('[')[0]})" if term else fit.record.spelt(entry)


def respelt(fit: FittedModel, text: str) -> str:
    """A sentence with the symbols in it as the formula writes them."""
    return re.sub(r"\w+", lambda word: fit.record.spelt(word[0]), text)


def estimate_numbers(fit: FittedModel) -> tuple[list[str], Array]:
    """The entries and then the derived quantities, each with its value, error, 95% interval and p-value."""
    values, errors, solution = flattened(fit.params), flattened(fit.stderr), fit.solution
    rows = np.column_stack([values, errors, *([*solution.usual_ends, solution.p_values] if solution else [errors] * 3)])
    derived = ([*each, math.nan] for each in fit.record.derived.values())
    return [*fit.entries, *fit.record.derived], np.vstack([rows, *derived])


def estimate_rows(fit: FittedModel) -> list[list[str]]:
    """A header, each entry with its errors or the reason why it has none, and the derived quantities."""
    solution = fit.uncertainty("table")
    how = "95%" if solution.method == "wald" else f"95% {solution.method}"
    rows = [["parameter", "value", "std. error", f"{how} low", "95% high" if how == "95%" else "high", "p"]]
    for name, numbers in zip(*estimate_numbers(fit), strict=True):
        rows.append([_titled(fit, name), *_estimate_cells(solution.remarks.get(name, "-"), *numbers)])
    return rows


def _estimate_cells(remark: str, value: float, error: float, low: float, high: float, p: float) -> list[str]:
    if math.isnan(error):
        return [rounded(value), remark, *("" if math.isnan(end) else rounded(end) for end in (low, high)), ""]
    chance = "" if math.isnan(p) else "<1e-16" if p < 1e-16 else f"{p:.2g}"
    return [rounded(value, error), f"{error:.3g}", rounded(low, error), rounded(high, error), chance]


def parameter_table(fit: FittedModel) -> str:
    (_, *header), *rows = estimate_rows(fit)
    rows, count = [[f"  {name}", *cells] for name, *cells in rows], len(fit.entries)
    derived = [["Derived", *[""] * len(header)], *rows[count:]] if rows[count:] else []
    return _printed([["Parameters", *header], *rows[:count]], derived)


def statistics_line(fit: FittedModel) -> str:
    """How well it fits, and on a second line any strong correlations between entries."""
    solution = fit.solution
    metrics = solution.metrics if solution else fit.metrics
    if not fit.loss.family.is_likelihood:
        metrics = {name: value for name, value in metrics.items() if name != "log_likelihood"}
    elif "deviance" in metrics:  # which says what the squares would
        metrics = {name: value for name, value in metrics.items() if name not in ("rss", "residual_sd")}
    line = "   ".join(
        f"{title} {_statistic(name, metrics[name])}" for name, title in _STATISTICS.items() if name in metrics
    )
    if solution is None or fit.groups or len(solution.entries) >= MAX_LINES:
        return f"  {line}"
    correlations = np.nan_to_num(np.triu(solution.correlations, 1))
    pairs = sorted(np.argwhere(np.abs(correlations) > STRONG_CORRELATION), key=lambda pair: -abs(correlations[*pair]))
    names = [printable(fit.record.spelt(name)) for name in solution.entries]
    strong = [f"{names[a]} with {names[b]} {correlations[a, b]:+.3f}" for a, b in pairs]
    return f"  {line}\n  Strong correlations: {listed(strong, MAX_CORRELATIONS)}" if strong else f"  {line}"


def group_table(groups: Mapping[Label, FittedModel], by: str) -> pd.DataFrame:
    """A row for each group: each entry and derived quantity with its `_stderr`, then the statistics."""
    import pandas as pd

    rows = []
    for fit in groups.values():
        row: dict[str, object] = {}
        solution = fit.uncertainty("table")
        ends = [] if solution.ends is None else list(solution.ends)
        numbers = np.transpose([solution.values, flattened(solution.stderr), *ends]).tolist()
        suffixes = ("", "_stderr", "_low", "_high")[: 2 + len(ends)]
        for name, own in (*zip(solution.entries, numbers, strict=True), *fit.record.derived.items()):
            row |= {name + suffix: number for suffix, number in zip(suffixes, own, strict=False)}
        facts = {**solution.metrics, "converged": solution.converged}
        rows.append(row | {f"fit_{name}" if name in row else name: value for name, value in facts.items()})
    return pd.DataFrame(rows, pd.Index(list(groups), name=by))


def group_rows(fit: FittedModel) -> list[list[str]]:
    """A header, and a line for each group with each estimate as value ± standard error, or else with its interval."""
    first = next(iter(fit.groups.values()))
    names = [*first.entries[:MAX_GROUP_COLUMNS], *first.record.derived]
    shown = [name for name in ("r2", "deviance") if name in first.uncertainty("table").metrics][:1]
    lines = [[str(fit.by), *(_titled(fit, name) for name in names), *(_STATISTICS[name] for name in shown), ""]]
    for label, each in fit.groups.items():
        solution, estimates = each.uncertainty("table"), _estimates(each)
        cells = [_group_cell(solution.method, *estimates[name]) for name in names]
        scores = [_statistic(name, solution.metrics.get(name, math.nan)) for name in shown]
        lines.append([str(label), *cells, *scores, "" if solution.converged else "not converged"])
    return lines


def group_text(fit: FittedModel) -> str:
    header, *rows = group_rows(fit)
    return _printed([header, *([f"  {label}", *cells] for label, *cells in rows)])


def _estimates(fit: FittedModel) -> dict[str, Sequence[float]]:
    names, numbers = estimate_numbers(fit)
    return dict(zip(names, numbers[:, :4].tolist(), strict=True))


def _group_cell(method: str, value: float, error: float, low: float, high: float) -> str:
    spread = f" ± {error:.2g}" if method == "wald" else f" ({rounded(low, error, 3)} to {rounded(high, error, 3)})"
    return rounded(value, error, 4) + (spread if math.isfinite(error) else "")


def frame_rows(frame: pd.DataFrame) -> list[list[str]]:
    """A header and the cells, with the index in front."""
    plain = frame.reset_index(allow_duplicates=True)
    return [list(map(str, plain.columns)), *(list(map(cell_text, row)) for row in plain.itertuples(index=False))]


def cell_text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else f"{value:.6g}"
    return "" if value is None else str(value)


def listed(items: Sequence[object], most: int = MOST_LISTED) -> str:
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def rounded(value: float, error: float = math.nan, least: int = 6) -> str:
    """At least `least` digits, and more where the error is smaller than the last of them, as for a timestamp."""
    if not (value and error > 0 and math.isfinite(value) and math.isfinite(error)):
        return f"{value:.{least}g}"
    resolved = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2
    return f"{value:.{min(max(least, resolved), 12)}g}"


def _statistic(name: str, value: float) -> str:
    return f"{value:,.0f}" if name == "dof" else f"{value:.6g}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row, with the first column to the left and the others to the right."""
    title_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        title.ljust(title_width) + "".join(cell.rjust(width + 3) for cell, width in zip(cells, widths, strict=True))
        for title, *cells in rows
    ]


def _printed(lines: Sequence[Sequence[str]], last: Sequence[Sequence[str]] = ()) -> str:
    kept = lines[: MAX_LINES + 1]
    shown = [line.rstrip() for line in aligned([[printable(cell) for cell in line] for line in (*kept, *last)])]
    more = [f"  … and {len(lines) - len(kept):,} more in fit.table"] if len(lines) > len(kept) else []
    return "\n".join([*shown[: len(kept)], *more, *shown[len(kept) :]])
