"""Predictions as the columns of a file."""

from __future__ import annotations

from mxjit.data import Table
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import USUAL_LEVEL
from mxjit.portable.writer import named_columns


def prediction_columns(
    fitted: FittedModel, table: Table, proba: bool = False, bands: float | None = None, residuals: bool = False
) -> dict[str, Array]:
    """The predictions under the target's own header, and then what else was asked for."""
    headers, predicted = fitted.preparation.target.columns, fitted.predict(table)
    columns = named_columns(headers or ["result"], predicted)
    if proba:
        labels = fitted.classes or ()
        events = labels if len(headers) == 1 else [f"{header}={label}" for header in headers for label in labels]
        if len(headers) == 1 and predicted.ndim > 1:
            events = [f"{name}={label}" for name in columns for label in labels]
        chances = fitted.predict_proba(table).reshape(len(predicted), -1).T
        columns |= {f"P({event})": each for event, each in zip(events, chances, strict=True)}
    if bands is not None:
        from mxjit.outputs.report.frames import band_frame

        frame = band_frame(fitted, table, bands)
        columns |= {str(name): each.to_numpy() for name, each in frame.items() if not str(name).startswith("value")}
    if residuals:
        from mxjit.inference.rows import residual_columns

        columns |= residual_columns(fitted, table)
    return columns


def forecast_columns(fitted: FittedModel, table: Table, steps: int, bands: float | None) -> dict[str, Array]:
    """Each step's number and value, and the bands if they were asked for and the model has them."""
    from mxjit.inference.forecast import forecast

    frame = forecast(fitted, table, steps, USUAL_LEVEL if bands is None else bands)
    frame = frame.drop(columns=[] if bands else frame.filter(regex="^(confidence|prediction)_(low|high)$").columns)
    frame = frame.rename(columns={"value": fitted.preparation.target.columns[0]}).reset_index(allow_duplicates=True)
    return {
        str(name): (each.astype(str) if each.dtype.kind == "M" else each).to_numpy() for name, each in frame.items()
    }
