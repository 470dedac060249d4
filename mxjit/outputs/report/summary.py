"""A fit in words for a person, and as JSON for a script."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxjit.inference.estimates import COLUMNS
from mxjit.ir.errors import printable
from mxjit.model.fitted import FittedModel
from mxjit.model.scores import Score, metric_of
from mxjit.outputs.report.formula import formula_of
from mxjit.outputs.report.tables import (
    MOST_LISTED,
    aligned,
    estimate_numbers,
    group_text,
    listed,
    parameter_table,
    respelt,
    statistics_line,
)
from mxjit.portable.cells import counted
from mxjit.portable.labels import tested_label

WIDTH = 100
MOST_NOTES = 20
# Adam's weights are listed one by one only if they are this few.
MOST_WEIGHTS = 24
SOLVERS = {"adam": "Adam", "lstsq": "lstsq (linear)", "lbfgs": "lbfgs (convex)", "lm": "lm (nonlinear)"}
SOLVERS |= {"newton": "newton (exact Hessian)"}
METRICS = {"accuracy": "accuracy", "auc": "AUC", "log_loss": "log loss", "r2": "R²", "rmse": "RMSE", "mae": "MAE"}
METRICS |= {"loss": "loss"}


def summary(fit: FittedModel) -> str:
    sections = [
        fit.formula.strip().splitlines(),
        _overview(fit),
        _columns(fit),
        _parameters(fit),
        aligned(score_rows(fit)),
        note_lines([respelt(fit, note) for note in fit.record.notes]),
    ]
    return "\n\n".join(filter(None, ("\n".join(printable(line).rstrip() for line in each) for each in sections)))


def as_json(fit: FittedModel) -> dict[str, Any]:
    """Strict JSON values: a number that is not finite is null."""
    facts = {
        "formula": fit.formula,
        "target": fit.preparation.target.columns,
        "features": fit.features,
        "classes": fit.classes,
        "levels": fit.levels,
        "solver": fit.solver,
        "backend": fit.backend,
        "loss": fit.loss.kind,
        "seed": fit.record.seed,
        "rows": fit.record.rows,
        "dropped": fit.record.dropped,
        "columns": fit.preparation.report,
        "metrics": fit.metrics,
        "params": fit.params,
        "statistics": fit.statistics,
        "stderr": None if fit.solver == "adam" else fit.stderr,
        "table": table_records(fit),
        "constants": {**fit.record.fixed, **fit.constants},
        "dropped_rows": fit.shown and fit.shown[0].samples.reasons(),
        "converged": fit.solution and fit.solution.converged,
        "stopped": fit.record.stopped,
        "history": fit.history,
        "notes": fit.record.notes,
    }
    if fit.groups:
        groups = [
            {"label": label, "metrics": each.metrics, "table": table_records(each)}
            for label, each in fit.groups.items()
        ]
        facts |= {"by": fit.by, "groups": groups}
    return {name: json_value(value) for name, value in facts.items()}


def table_records(fit: FittedModel) -> list[dict[str, Any]] | None:
    """The rows of `fit.table`, where an exact solver gave it errors."""
    if fit.solution is None or fit.groups:
        return None
    keys = "name", *COLUMNS, "p"
    return [dict(zip(keys, (name, *row), strict=True)) for name, row in zip(*estimate_numbers(fit), strict=True)]


def json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return json_value(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): json_value(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _overview(fit: FittedModel) -> Iterator[str]:
    record, shapes = fit.record, fit.program.shapes("param")
    dropped = "".join(f"; {count:,} left out, with {why}" for count, why in reasons_for_dropping(fit))
    sizes = [_sized(fit, name, shape) for name, shape in shapes.items()]
    yield from _entry(
        "Data",
        f"{record.source}, {counted(record.rows, 'sequence' if fit.preparation.request.sequence else 'row')}{dropped}",
    )
    yield from _entry("Target", _target(fit))
    yield from _entry("Inputs", "; ".join(_inputs(fit)))
    yield from _entry("Model", f"{counted(fit.parameter_count, 'parameter')}: {listed(sizes)}")
    fixed = [f"{fit.record.spelt(name)} = {value:.12g}" for name, value in record.fixed.items()]
    fixed += [_sized(fit, name, each.shape) for name, each in fit.constants.items() if each.ndim]
    yield from _entry("Fixed", listed(fixed, 3 * MOST_LISTED))
    first, *others = (*record.account, *agreement(fit))
    yield from _entry("Solver", f"{SOLVERS[fit.solver]}, minimising {fit.loss.family.description}; {first}")
    for phrase in others:
        yield from _entry("", phrase)


def _sized(fit: FittedModel, name: str, shape: tuple[int, ...]) -> str:
    return fit.record.spelt(name) + (f" ({'×'.join(map(str, shape))})" if shape else "")


def reasons_for_dropping(fit: FittedModel) -> Iterator[tuple[int, str]]:
    """How many rows were left out for each reason, and the reason with where the first of them is."""
    for reason, count in fit.record.dropped.items():
        place = fit.record.first_dropped.get(reason, "").replace(" (counting from 0)", ", counting from 0")
        yield count, reason + (f" ({'first at ' if count > 1 else ''}{place})" if place else "")


def agreement(fit: FittedModel) -> list[str]:
    """How many starts of a search ended at the optimum; with groups, in the one where fewest did."""
    searched = [
        each.metrics for each in filter(None, [fit.solution, *fit.solutions.values()]) if "starts" in each.metrics
    ]
    least = min(searched, key=lambda metrics: metrics["starts_agreed"], default=None)
    if least is None:
        return []
    agreed, where = least["starts_agreed"], " in the group where fewest did" if len(searched) > 1 else ""
    # Newton's method itself has one start, which a search for the mean gives it.
    goal = "the best fit of the mean" if fit.solver == "newton" else "this optimum"
    told = f"{agreed:,.0f} of {least['starts']:,.0f} starts reached {goal}{where}"
    return [told if agreed > 1 else f"only {told}, so another seed may find a better"]


def _entry(name: str, text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=f"{name:8}", subsequent_indent=" " * 8, break_on_hyphens=False)


def _target(fit: FittedModel) -> str:
    name, classes = ", ".join(fit.preparation.target.columns), fit.classes
    if not name:
        return "none, since the loss needs none"
    name += " at each step" if fit.preparation.request.stepwise else ""
    if classes is None:
        return f"{name}, fitted and scored as {fitted_side(fit)}" if fit.transform else name
    if math.prod(fit.step_shape) == len(fit.preparation.target.columns):
        return f"{name}; the formula gives the probability of {classes[1]}, against {classes[0]}"
    return f"{name}, with {len(classes):,} classes: {listed(classes)}"


def fitted_side(fit: FittedModel) -> str:
    """What the right side of the formula is fitted to, as a label: `log(price)`."""
    targets = ", ".join(fit.preparation.target.columns) or "the result"
    return fit.transform.text.replace("`", "") if fit.transform else targets


def _inputs(fit: FittedModel) -> Iterator[str]:
    request = fit.preparation.request
    compared = fit.preparation.conventions.levels or {}
    for symbol, header in (each for each in request.inputs.items() if not (tested_label(each[1]) and compared)):
        # The report may add a unit: "input t, in days since 2020-01-01".
        unit = fit.preparation.report[header].removeprefix(f"input {symbol}")
        is_plain = header in (symbol, fit.record.spelt(symbol)) or header in request.lags
        yield (header if is_plain else f"{fit.record.spelt(symbol)} is the column {header}") + unit
    yield from (f"{header}, with the labels {listed(labels)}" for header, labels in compared.items())
    if request.lags and request.series:
        yield f"lags stay within each {request.series}"
    if request.vector is not None:
        shape = fit.preparation.shapes[request.vector]
        size = " × ".join(f"{each:,}" for each in shape)
        if len(shape) == 2 and request.steps:
            size = f"{'up to ' if request.masked else ''}{counted(shape[0], 'step')} of {shape[1]:,}"
        past = f", from the {counted(request.window, 'row')} before the one predicted" if request.window else ""
        yield f"{request.vector} holds {size} feature{'s' * (shape[-1:] not in ((), (1,)))}{past}"


def _columns(fit: FittedModel) -> Iterator[str]:
    """Columns that met the same fate share a line."""
    if fit.preparation.request.vector is None:
        return
    by_fate: dict[str, list[str]] = {}
    for header, fate in fit.preparation.report.items():
        if header not in fit.preparation.target.columns or fit.preparation.request.window:
            by_fate.setdefault(fate, []).append(header)
    yield "Columns"
    for fate, headers in by_fate.items():
        yield from _bullet(f"{listed(headers, 3 * MOST_LISTED)}: {fate}")


def _parameters(fit: FittedModel) -> Iterator[str]:
    """A network's weights mean nothing one by one, so they are left out."""
    if fit.solution or fit.solutions:
        yield from f"{group_text(fit) if fit.groups else parameter_table(fit)}\n{statistics_line(fit)}".splitlines()
    elif fit.parameter_count <= MOST_WEIGHTS:
        yield "Parameters"
        for label, each in (fit.groups or {"": fit}).items():
            shown = {**each.params, **{name: np.array(own[0]) for name, own in each.record.derived.items()}}
            values = (
                f"{fit.record.spelt(name)} = {' '.join(f'{v:.6g}' for v in own.ravel())}" for name, own in shown.items()
            )
            yield from _bullet((f"{fit.by} {label}: " if fit.groups else "") + ", ".join(values))
    if fitted := formula_of(fit):
        yield from ("", f"Fitted  {fitted.text}", f"LaTeX   {fitted.latex}")


def score_rows(fit: FittedModel) -> list[list[str]]:
    """The cells of the table of scores, header first."""
    first = next(iter(fit.scores.values()))
    shown = [name for name in METRICS if name in first.model]

    def line(title: str, score: Score, values: Mapping[str, float]) -> list[str]:
        return [title, f"{values.get('rows', score.rows):,.0f}", *(figure_text(name, values[name]) for name in shown)]

    rows = [["Scores", "rows", *(METRICS[name] for name in shown)]]
    for part, score in fit.scores.items():
        rows.append(line(f"  {part}", score, score.model))
        for target in fit.preparation.target.columns[:MOST_LISTED]:
            if metric_of(target, shown[0]) in score.model:
                own = {name: score.model.get(metric_of(target, name), score.rows) for name in ("rows", *shown)}
                rows.append(line(f"    {target}", score, own))
        if fit.preparation.target.columns and shown != ["loss"]:
            rows.append(line(f"    baseline: {baseline_text(fit)}", score, score.baseline))
    return rows


def baseline_text(fit: FittedModel) -> str:
    return ("the group's " if fit.groups else "the ") + ("commonest class" if fit.classes else "mean")


def figure_text(metric: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if metric in ("rmse", "mae", "loss") or abs(value) >= 1000:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:#.4g}"
    return f"{value:z.4f}"


def note_lines(notes: Sequence[str]) -> Iterator[str]:
    if notes:
        yield "Notes"
    for note in notes[:MOST_NOTES]:
        yield from _bullet(note)
    if len(notes) > MOST_NOTES:
        yield f"  and {len(notes) - MOST_NOTES:,} more, in the output of --json"


def _bullet(text: str) -> Iterable[str]:
    return textwrap.wrap(text, WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
