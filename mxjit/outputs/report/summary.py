"""A fit in words for a person, and as JSON for a script."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxjit.ir.errors import printable
from mxjit.model.fitted import FittedModel
from mxjit.model.scores import Score, metric_of
from mxjit.outputs.report.formula import fitted_formula
from mxjit.outputs.report.tables import MOST_LISTED, aligned, group_text, listed, parameter_table, statistics_line
from mxjit.portable.cells import counted

WIDTH = 100
MOST_NOTES = 20
# Adam's weights are listed one by one only if they are this few.
MOST_WEIGHTS = 24
SOLVERS = {"adam": "Adam", "lstsq": "lstsq (linear)", "lbfgs": "lbfgs (convex)", "lm": "lm (nonlinear)"}
METRICS = {"accuracy": "accuracy", "auc": "AUC", "log_loss": "log loss", "r2": "R²", "rmse": "RMSE", "mae": "MAE"}
METRICS |= {"loss": "loss"}


def summary(fit: FittedModel) -> str:
    sections = [
        fit.formula.strip().splitlines(),
        _overview(fit),
        _columns(fit),
        _parameters(fit),
        aligned(score_rows(fit)),
        note_lines(fit.record.notes),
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
        "converged": fit.solution and fit.solution.converged,
        "stopped": fit.record.stopped,
        "history": fit.history,
        "notes": fit.record.notes,
    }
    if fit.groups:
        groups = [{"label": label, "metrics": each.metrics} for label, each in fit.groups.items()]
        facts |= {"by": fit.by, "groups": groups}
    return {name: json_value(value) for name, value in facts.items()}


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
    dropped = "".join(f"; {count:,} left out, with {reason}" for reason, count in record.dropped.items() if count)
    sizes = [f"{name} {'×'.join(map(str, shape))}".rstrip() for name, shape in shapes.items()]
    yield from _entry(
        "Data",
        f"{record.source}, {counted(record.rows, 'sequence' if fit.preparation.request.sequence else 'row')}{dropped}",
    )
    yield from _entry("Target", _target(fit))
    yield from _entry("Inputs", "; ".join(_inputs(fit)))
    yield from _entry("Model", f"{counted(fit.parameter_count, 'parameter')}: {listed(sizes)}")
    first, *others = record.account
    yield from _entry("Solver", f"{SOLVERS[fit.solver]}, minimising {fit.loss.family.description}; {first}")
    for phrase in others:
        yield from _entry("", phrase)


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
    for symbol, header in request.inputs.items():
        # The report may add a unit: "input t, in days since 2020-01-01".
        unit = fit.preparation.report[header].removeprefix(f"input {symbol}")
        yield (header if symbol == header else f"{symbol} is the column {header}") + unit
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
    if fit.by is not None and fit.solutions:
        yield from group_text(fit.solutions, fit.by).splitlines()
    elif fit.solution is not None:
        yield from f"{parameter_table(fit.solution)}\n{statistics_line(fit.solution)}".splitlines()
    elif fit.parameter_count <= MOST_WEIGHTS:
        yield "Parameters"
        for label, each in (fit.groups or {"": fit}).items():
            values = (f"{name} = {' '.join(f'{v:.6g}' for v in own.ravel())}" for name, own in each.params.items())
            yield from _bullet((f"{fit.by} {label}: " if fit.groups else "") + ", ".join(values))
    symbols = list(fit.program.graph.named_inputs())
    if fitted := fitted_formula(fit.formula, fit.params, names=symbols, solution=fit.solution):
        yield from ("", f"Fitted  {fitted.text}", f"LaTeX   {fitted.latex}")


def score_rows(fit: FittedModel) -> list[list[str]]:
    """The cells of the table of scores, header first."""
    first = next(iter(fit.scores.values()))
    shown = [name for name in METRICS if name in first.model]

    def line(title: str, score: Score, values: Mapping[str, float]) -> list[str]:
        return [title, f"{score.rows:,}", *(figure_text(name, values[name]) for name in shown)]

    rows = [["Scores", "rows", *(METRICS[name] for name in shown)]]
    for part, score in fit.scores.items():
        rows.append(line(f"  {part}", score, score.model))
        for target in fit.preparation.target.columns[:MOST_LISTED]:
            if metric_of(target, shown[0]) in score.model:
                rows.append(
                    line(f"    {target}", score, {name: score.model[metric_of(target, name)] for name in shown})
                )
        if fit.preparation.target.columns:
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
