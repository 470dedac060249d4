"""Parameters and statistics as tables."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from mxjit.ir.errors import printable
from mxjit.model.solution import Solution, flattened

if TYPE_CHECKING:
    import pandas as pd

Label = TypeVar("Label", bound=Hashable)

# Longer tables are cut short in print.
MAX_LINES = 40
MOST_LISTED = 8
MAX_GROUP_COLUMNS = 8
STRONG_CORRELATION = 0.95
MAX_CORRELATIONS = 3

ESTIMATE_COLUMNS = ("value", "std. error", "95% low", "95% high")
_STATISTICS = {
    "rss": "RSS",
    "r2": "R²",
    "residual_sd": "residual SD",
    "chi2": "χ²",
    "reduced_chi2": "χ²/dof",
    "deviance": "deviance",
    "huber_delta": "Huber's δ",
    "aic": "AIC",
    "bic": "BIC",
    "dof": "dof",
}


def estimate_rows(solution: Solution) -> list[list[str]]:
    """Each entry's name, value, standard error and 95% confidence interval, or the reason why it has none."""
    reach, rows = solution.reach(), []
    for name, value, error in zip(solution.entries, solution.values, flattened(solution.stderr), strict=True):
        if math.isnan(error):
            cells = [solution.remarks.get(name, "-"), "", ""]
        else:
            cells = [f"{error:.3g}", rounded(value - reach * error, error), rounded(value + reach * error, error)]
        rows.append([name, rounded(value, error), *cells])
    return rows


def parameter_table(solution: Solution) -> str:
    rows = ([f"  {name}", *cells] for name, *cells in estimate_rows(solution))
    return _printed([["Parameters", *ESTIMATE_COLUMNS], *rows])


def statistics_line(solution: Solution) -> str:
    """How well it fits, and on a second line any strong correlations between entries."""
    metrics = solution.metrics
    line = "   ".join(
        f"{title} {_statistic(name, metrics[name])}" for name, title in _STATISTICS.items() if name in metrics
    )
    if len(solution.entries) >= MAX_LINES:
        return f"  {line}"
    correlations = np.nan_to_num(np.triu(solution.correlations, 1))
    pairs = sorted(np.argwhere(np.abs(correlations) > STRONG_CORRELATION), key=lambda pair: -abs(correlations[*pair]))
    names = [printable(name) for name in solution.entries]
    strong = [f"{names[a]} with {names[b]} {correlations[a, b]:+.3f}" for a, b in pairs]
    return f"  {line}\n  Strong correlations: {listed(strong, MAX_CORRELATIONS)}" if strong else f"  {line}"


def group_table(solutions: Mapping[Label, Solution], by: str) -> pd.DataFrame:
    """A row for each group: each entry and its `_stderr`, then the statistics."""
    import pandas as pd

    rows = []
    for solution in solutions.values():
        row: dict[str, object] = {}
        for name, value, error in zip(solution.entries, solution.values, flattened(solution.stderr), strict=True):
            row |= {name: value, f"{name}_stderr": error}
        facts = {**solution.metrics, "converged": solution.converged}
        rows.append(row | {f"fit_{name}" if name in row else name: value for name, value in facts.items()})
    return pd.DataFrame(rows, pd.Index(list(solutions), name=by))


def group_text(solutions: Mapping[Label, Solution], by: str) -> str:
    """A line for each group, with each entry as value ± standard error."""
    first = next(iter(solutions.values()))
    shown = [name for name in ("r2", "deviance") if name in first.metrics][:1]
    lines = [[by, *first.entries[:MAX_GROUP_COLUMNS], *(_STATISTICS[name] for name in shown), ""]]
    for label, solution in solutions.items():
        scores = [_statistic(name, solution.metrics.get(name, math.nan)) for name in shown]
        lines.append([f"  {label}", *group_cells(solution), *scores, "" if solution.converged else "not converged"])
    return _printed(lines)


def group_cells(solution: Solution) -> list[str]:
    pairs = list(zip(solution.values, flattened(solution.stderr), strict=True))[:MAX_GROUP_COLUMNS]
    return [rounded(value, error, 4) + (f" ± {error:.2g}" if math.isfinite(error) else "") for value, error in pairs]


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


def _printed(lines: Sequence[Sequence[str]]) -> str:
    shown = aligned([[printable(cell) for cell in line] for line in lines[: MAX_LINES + 1]])
    more = [f"  … and {len(lines) - len(shown):,} more in fit.table"] if len(lines) > len(shown) else []
    return "\n".join([line.rstrip() for line in shown] + more)
