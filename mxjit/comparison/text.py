"""A comparison in words for a person, and as JSON for a script."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mxjit.comparison.judge import HIGHER_IS_BETTER
from mxjit.comparison.nesting import is_significant
from mxjit.comparison.ranking import Row
from mxjit.ir.errors import printable
from mxjit.outputs.report.summary import METRICS, MOST_NOTES, WIDTH, figure_text, json_value, note_lines
from mxjit.outputs.report.tables import MOST_LISTED, listed
from mxjit.portable.cells import counted

if TYPE_CHECKING:
    from mxjit.comparison.result import Comparison

MOST_LINES = 40
# A longer formula is cut short in the table, and given a letter under which it is listed whole.
FORMULA_WIDTH = 40
SETTING_WIDTH = 24
# A spread this small beside its mean comes from rounding.
ROUNDING = 1e-12


@dataclass(frozen=True)
class TableLine:
    """Rows that are one and the same fit, under the settings that they agree on."""

    rank: int
    row: Row
    formula: str
    setting: dict[str, str]

    @property
    def label(self) -> str:
        return ", ".join([self.formula, *(f"{name}={value}" for name, value in self.setting.items())])


def lines_of(result: Comparison) -> list[TableLine]:
    same: dict[object, list[Row]] = {}
    for row in result.rows:
        same.setdefault((row.candidate.formula, str(row.error)) if row.error else row.candidate.key, []).append(row)
    short = _short_formulas(result)
    return [
        TableLine(rank, rows[0], short[rows[0].candidate.formula], _agreed_setting(rows))
        for rank, rows in enumerate(same.values(), 1)
    ]


def summary(result: Comparison) -> str:
    lines = lines_of(result)
    scored = [line for line in lines if not line.row.error]
    whole = [
        f"{short.split()[0]} {_one_line(full)}" for full, short in _short_formulas(result).items() if _is_long(full)
    ]
    parts = [
        _overview(result),
        _table(result, scored),
        whole,
        textwrap.wrap(_verdict(result, scored), WIDTH, subsequent_indent="  ", break_on_hyphens=False),
        list(_tests(result, scored)),
        [text for line in lines[len(scored) :][:MOST_NOTES] for text in _failure(line)],
        _notes(result),
    ]
    return "\n\n".join("\n".join(map(printable, part)) for part in parts if part)


def as_json(result: Comparison) -> dict[str, Any]:
    """Strict JSON values: a number that is not finite is null."""
    columns, samples = result.columns(), result.trial.judge.truth.samples
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    facts = {
        "target": samples.request.targets,
        "metric": result.metric,
        "higher_is_better": result.metric in HIGHER_IS_BETTER,
        "rows": len(result.trial.rows),
        "folds": len(result.folds),
        "seed": result.trial.seed,
        "table": [
            each | {"scores": row.scores.get(result.metric)} for each, row in zip(rows, result.rows, strict=True)
        ],
        "baseline": {name: mean for name, (mean, _) in result.baseline.items()},
        "tests": result.test_records(),
        "stopped": result.stopped,
        "notes": [*result.notes, *doubts(result)],
    }
    return {name: json_value(value) for name, value in facts.items()}


def doubts(result: Comparison) -> Iterator[str]:
    if result.stopped:
        yield f"The comparison was stopped, so it rests on {len(result.folds)} of {len(result.trial.folds)} folds."
    lines = lines_of(result)
    yield from (f"{line.label} failed: {line.row.error.message}" for line in lines if line.row.error)
    yield from _doubts_of_runs(result, lines)


def _doubts_of_runs(result: Comparison, lines: Sequence[TableLine]) -> Iterator[str]:
    concerned: dict[str, list[TableLine]] = {}
    for line in lines:
        for text in line.row.doubts:
            concerned.setdefault(text, []).append(line)
    for text, some in concerned.items():
        if text not in result.notes:
            yield f"{listed(list(dict.fromkeys(line.formula for line in some)), 3)}: {text}"


def _one_line(formula: str) -> str:
    return " ".join("; ".join(formula.strip().splitlines()).split())


def _is_long(formula: str) -> bool:
    return len(_one_line(formula)) > FORMULA_WIDTH


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _short_formulas(result: Comparison) -> dict[str, str]:
    formulas = enumerate(dict.fromkeys(each.formula for each in result.trial.candidates), 1)
    return {
        full: _cut((f"(F{place}) " if _is_long(full) else "") + _one_line(full), FORMULA_WIDTH)
        for place, full in formulas
    }


def _agreed_setting(rows: Sequence[Row]) -> dict[str, str]:
    settings = [{name: str(value) for name, value in row.candidate.setting.items()} for row in rows]
    agreed = {name: value for name, value in settings[0].items() if all(each.get(name) == value for each in settings)}
    return {name: _cut(" ".join(value.split()), SETTING_WIDTH) for name, value in agreed.items()}


def _overview(result: Comparison) -> list[str]:
    trial, samples = result.trial, result.trial.judge.truth.samples
    tested = f", and {len(trial.test):,} kept for testing" if len(trial.test) else ""
    resumed = f"; {counted(result.resumed, 'run')} read from the checkpoint" if result.resumed else ""
    better = "higher" if result.metric in HIGHER_IS_BETTER else "lower"
    rows = counted(len(trial.rows), "sequence" if samples.sequences else "row")
    return [
        f"Data    {samples.table.name}, {rows} in {len(trial.folds)} folds{tested}; seed {trial.seed}{resumed}",
        f"Score   {score_title(result)} on held-out rows ({better} is better),"
        f" as mean ± SD over {counted(len(result.folds), 'fold')}",
    ]


def score_title(result: Comparison, most: int = MOST_LISTED) -> str:
    targets = result.trial.judge.truth.samples.request.targets
    return METRICS[result.metric] + (f" of {listed(targets, most)}" if targets else "")


def _table(result: Comparison, lines: Sequence[TableLine]) -> list[str]:
    metric, shown = result.metric, lines[:MOST_LINES]
    varied = [name for name in result.varied if any(name in line.setting for line in shown)]
    others = [name for name in result.trial.judge.metrics if name != metric]
    trivial = "baseline: " + ("the classes' shares" if result.trial.judge.truth.class_count else "the mean")

    def score(mean: float, spread: float) -> list[str]:
        spread = 0 if spread < ROUNDING * abs(mean) else spread
        return [figure_text(metric, mean), "" if math.isnan(spread) else f"± {spread:.2g}"]

    def cells(line: TableLine) -> list[str]:
        row = line.row
        return [
            f"{line.rank}{'*' if row.leads else ' '}",
            line.formula,
            *(line.setting.get(name, "") for name in varied),
            *score(row.mean(metric), row.spread(metric)),
            *(figure_text(name, row.mean(name)) for name in others),
            f"{row.parameters:,}",
            "" if math.isnan(row.aic) else f"{row.aic:.1f}",
            f"{row.seconds:.2f}",
        ]

    body = list(map(cells, shown))
    constant = [*score(*result.baseline[metric]), *(figure_text(name, result.baseline[name][0]) for name in others)]
    aic = "AIC" if any(each[-2] for each in body) else ""
    header = ["", "formula", *varied, METRICS[metric], "", *map(METRICS.__getitem__, others), "params", aic, "s/fit"]
    if not result.trial.judge.by_loss:
        body.append(["", trivial, *[""] * len(varied), *constant, "", "", ""])
    table = _aligned([header, *body], (1, 3 + len(varied)))
    left = len(lines) - len(shown)
    return [*table, f"    and {left:,} more in .table and --json"] if left else table


def _aligned(rows: Sequence[Sequence[str]], to_left: Sequence[int]) -> list[str]:
    """Empty columns are left out. A column that is set to the left stands close to the one before it."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(
            " " + cell.ljust(width) if place in to_left else cell.rjust(width + 2 if place else width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            if width
        ).rstrip()
        for row in rows
    ]


def _verdict(result: Comparison, lines: Sequence[TableLine]) -> str:
    leaders, best = [line for line in lines if line.row.leads], lines[0].row
    sign = -1 if result.metric in HIGHER_IS_BETTER else 1
    if sign * best.mean(result.metric) >= sign * result.baseline[result.metric][0]:
        return "No row does better than the baseline, which ignores the inputs."
    if len(lines) == 1:
        return ""
    if len(result.folds) < 2:
        return "One fold cannot tell the rows apart."
    if len(leaders) == 1 and any(row.is_rejected for row in result.rows):
        return f"* Row {leaders[0].rank} is significantly better than each row that the folds cannot tell from it."
    if len(leaders) == 1:
        return "* Row 1 is ahead of every other by more than the noise between folds."
    smallest = min(leaders, key=lambda line: line.row.parameters or 0)
    alike = len({line.row.parameters for line in leaders}) == 1
    return (
        f"* No clear winner: {counted(len(leaders) - 1, 'row')} {'is' if len(leaders) == 2 else 'are'} within the"
        " noise of row 1, and other folds could put them in another order."
        + ("" if alike else f" Of the rows marked, row {smallest.rank} has the fewest parameters.")
    )


def _tests(result: Comparison, lines: Sequence[TableLine]) -> Iterator[str]:
    ranks = {line.row.candidate.key: line.rank for line in lines}
    if result.nested:
        yield "Nested formulas, tested on all the rows"
    for larger, simpler in sorted(result.nested, key=lambda pair: (ranks[pair[0]], ranks[pair[1]])):
        test = result.nested[larger, simpler]
        verdict = "is better than" if is_significant(test) else "is not significantly better than"
        yield f"  Row {ranks[larger]} {verdict} row {ranks[simpler]}, which it contains: {test}"


def _failure(line: TableLine) -> list[str]:
    return [f"Failed  {line.label}", *(f"  {text}" for text in str(line.row.error).split("\n"))]


def _notes(result: Comparison) -> list[str]:
    lines = lines_of(result)
    notes = [*result.notes, *_doubts_of_runs(result, lines)]
    if result.stopped:
        notes.insert(0, next(doubts(result)))
    if any(line.row.candidate.task and line.row.candidate.task.reading.transform for line in lines):
        notes.append("Where the left side transforms the target, scores and AIC are still those of the target itself.")
    if any("seed" in line.setting for line in lines):
        notes.append("Rows that differ only in their seed show how much is luck; the best seed is no better a model.")
    return list(note_lines(notes))
