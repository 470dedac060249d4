"""A finished fit as the page shows it, and as the files that it offers."""

from __future__ import annotations

import io
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from mxjit.data import Table, write_csv
from mxjit.data.column import Column
from mxjit.facade import Fit
from mxjit.inference.questions import Questions, answers
from mxjit.inference.rows import has_rows, residual_columns
from mxjit.ir.errors import Error, collecting_doubts
from mxjit.ir.types import Array
from mxjit.outputs.predictions import forecast_columns, prediction_columns
from mxjit.outputs.report.formula import formula_of
from mxjit.outputs.report.summary import (
    METRICS,
    MOST_WEIGHTS,
    agreement,
    baseline_text,
    fitted_side,
    reasons_for_dropping,
)
from mxjit.outputs.report.tables import cell_text, estimate_rows, frame_rows, statistics_line
from mxjit.portable.cells import counted
from mxjit.reading import syntax
from mxjit.web.readings import math_of
from mxjit.web.replies import Json
from mxjit.web.uploads import CELL_LENGTH, PREVIEW_COLUMNS, PREVIEW_ROWS, Upload
from mxjit.web.wording import for_page

CURVE_POINTS = 500
MOST_TABLE_ROWS = 200
BAND_LEVEL = 0.95
COLOURS = ["#3b62d9", "#dd6b20", "#12917e", "#c2418f", "#7c5cd6", "#a98600", "#1492bd", "#d2453c", "#5c8a1f", "#6b7280"]


def report(fit: Fit, warned: Sequence[str], seconds: float) -> Json:
    first = next(iter(fit.scores.values()))
    scores = [
        {"part": part, "rows": score.rows, "model": _finite(score.model), "baseline": _finite(score.baseline)}
        for part, score in fit.scores.items()
    ]
    said = {text.rstrip(".") for text in warned}
    outcome = {
        "target": fitted_side(fit),
        "solver": fit.solver,
        "backend": fit.backend,
        "parameters": sum(value.size for value in fit.params.values()),
        "seconds": seconds,
        "metrics": {name: title for name, title in METRICS.items() if name in first.model},
        "scores": scores,
    }
    return {
        "outcome": outcome,
        "baseline": baseline_text(fit) if fit.preparation.target.columns else None,
        "dropped": [f"Left out: {counted(count, 'row')} with {why}." for count, why in reasons_for_dropping(fit)],
        "dropped_rows": _frame_grid(fit.dropped.set_index("place")) if fit.record.dropped else None,
        "is_exact": fit.solver != "adam",
        "has_panels": _has_panels(fit),
        "is_series": bool(fit.preparation.request.reach) and fit.classes is None,
        "has_residuals": has_rows(fit),
        "parameters": _parameter_grid(fit),
        "statistics": [*statistics_line(fit).split("\n"), *agreement(fit)] if fit.solver != "adam" else [],
        "fitted": _fitted(fit),
        "warnings": [for_page(text, list(fit.program.shapes("data"))) for text in dict.fromkeys(warned)],
        "notes": [for_page(note) for note in fit.record.notes if note.rstrip(".") not in said],
        "summary": fit.summary(),
    }


def curves(history: Mapping[str, Sequence[float]]) -> Json:
    """Each loss as [epoch, value] pairs, few enough to send ten times a second."""

    def thinned(losses: Sequence[float]) -> list[tuple[int, float]]:
        epochs = dict.fromkeys(np.linspace(1, len(losses), min(len(losses), CURVE_POINTS)).round().astype(int).tolist())
        return [(epoch, float(losses[epoch - 1])) for epoch in epochs if math.isfinite(losses[epoch - 1])]

    return {name: thinned(losses) for name, losses in history.items()}


def plot(fit: Fit) -> bytes:
    """`fit.plot()` as SVG, in the page's colours and with no background."""
    import matplotlib
    from cycler import cycler

    picture = io.BytesIO()
    # A single panel is shown at about half the width, so its lettering must be larger.
    size = 10 if _has_panels(fit) else 13
    with matplotlib.rc_context({"axes.prop_cycle": cycler(color=COLOURS), "axes.edgecolor": "0.55", "font.size": size}):
        fit.plot().savefig(picture, format="svg", transparent=True)
    return picture.getvalue()


def prediction_preview(fit: Fit, upload: Upload, read: Mapping[str, object]) -> Json:
    with collecting_doubts() as warned:
        table = fit.preparation.read(upload.file(), read)
        columns = _predictions(fit, table)
    shown = dict(list(columns.items())[:PREVIEW_COLUMNS])
    cells = [list(map(cell_text, row)) for row in zip(*(each[:PREVIEW_ROWS] for each in shown.values()), strict=True)]
    rows = len(next(iter(columns.values())))
    given = list(_given(fit, table, columns, PREVIEW_ROWS).items())[:PREVIEW_COLUMNS]
    return {
        "name": upload.name,
        "rows": rows,
        "columns": list(shown),
        "cells": cells,
        "given": [{"name": name, "cells": [cell[:CELL_LENGTH] for cell in each]} for name, each in given],
        "doubts": list(map(for_page, dict.fromkeys(warned))),
    }


def prediction_file(fit: Fit, upload: Upload, read: Mapping[str, object], residuals: bool) -> bytes:
    text = io.StringIO()
    with collecting_doubts():  # the preview has shown them
        table = fit.preparation.read(upload.file(), read)
        columns = _predictions(fit, table) | (residual_columns(fit, table) if residuals else {})
        write_csv(columns | _given(fit, table, columns, len(table)), text)
    return text.getvalue().encode(errors="replace")


def answer_grids(fit: Fit, asked: Questions, forecast: tuple[Upload, Mapping[str, object], int] | None) -> Json:
    with collecting_doubts() as warned:
        tables = answers(fit, asked)
        if forecast:
            upload, read, steps = forecast
            tables["forecast"] = fit.forecast(upload.file(), steps, asked.level, read=read)
    grids = {name: _frame_grid(table) for name, table in tables.items()}
    return {"tables": grids, "doubts": list(map(for_page, dict.fromkeys(warned)))}


def forecast_file(fit: Fit, upload: Upload, read: Mapping[str, object], steps: int, level: float) -> bytes:
    with collecting_doubts():  # the answer has shown them
        write_csv(forecast_columns(fit, fit.preparation.read(upload.file(), read), steps, level), text := io.StringIO())
    return text.getvalue().encode(errors="replace")


def _has_panels(fit: Fit) -> bool:
    """Whether the plot has several side by side: the learning curves, or one for each target."""
    return fit.solver == "adam" or len(fit.preparation.target.columns) > 1


def _given(fit: Fit, table: Table, taken: Collection[str], rows: int) -> dict[str, Array]:
    """The file's own cells tell which row is which, unless a prediction is of a whole sequence."""
    given: dict[str, Array] = {}
    request = fit.preparation.request
    for name, column in table.columns.items() if request.sequence is None or request.stepwise else ():
        while name in taken or name in given:
            name += ", as given"
        given[name] = np.array(_texts(column, min(rows, len(table))), object)
    return given


def _texts(column: Column, rows: int) -> list[str]:
    is_text = column.cells.texts is not None and not column.cells.refusal
    return column.texts(np.arange(rows)) if is_text else list(map(column.cell, range(rows)))


def _predictions(fit: Fit, table: Table) -> dict[str, Array]:
    """With each class's probability, or with bands where the fit has them."""
    is_single = math.prod(fit.program.result_shape) == 1 and not fit.preparation.request.stepwise
    has_bands = fit.solution is not None and fit.classes is None and (is_single or bool(fit.measured_states))
    return prediction_columns(fit, table, fit.classes is not None, BAND_LEVEL if has_bands else None)


def _parameter_grid(fit: Fit) -> Json:
    if fit.groups:
        frame, entries = fit.table, fit.parameter_count
        is_network = fit.solver == "adam" and entries > MOST_WEIGHTS
        return _frame_grid((frame.iloc[:, entries:] if is_network else frame).rename(columns=fit.record.spelt))
    if fit.solution is not None:
        header, *estimates = estimate_rows(fit)
        return _grid(header, estimates)
    if fit.parameter_count <= MOST_WEIGHTS:
        return _grid(
            ["parameter", "value"],
            [[fit.record.spelt(str(name)), cell_text(value)] for name, value in fit.table["value"].items()],
        )
    rows = [
        [name, " × ".join(map(str, value.shape)) or "scalar", *(f"{each:.3g}" for each in _spread(value))]
        for name, value in fit.params.items()
    ]
    return _grid(["parameter", "shape", "mean", "least", "greatest"], rows)


def _spread(value: Array) -> tuple[float, float, float]:
    return value.mean(), value.min(), value.max()


def _grid(columns: list[str], rows: list[list[str]]) -> Json:
    return {"columns": columns, "cells": rows[:MOST_TABLE_ROWS], "rows": len(rows)}


def _frame_grid(frame: pd.DataFrame) -> Json:
    header, *cells = frame_rows(frame.iloc[:MOST_TABLE_ROWS, :MOST_TABLE_ROWS])
    return _grid(header, cells) | {"rows": len(frame)}


def _fitted(fit: Fit) -> Json | None:
    symbols = list(fit.program.graph.named_inputs())
    with suppress(Error):
        if fitted := formula_of(fit):
            return {"latex": fitted.latex, "math": math_of(syntax.parse(fitted.text, names=symbols))}
    return None


def _finite(values: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in values.items()}
