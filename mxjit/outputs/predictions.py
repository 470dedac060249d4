"""Predictions as the columns of a file."""

from __future__ import annotations

from mxjit.data import Table
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.portable.writer import named_columns


def prediction_columns(
    fitted: FittedModel, table: Table, proba: bool = False, bands: float | None = None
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
        columns |= {str(name): each.to_numpy() for name, each in frame.items() if name != "value"}
    return columns
