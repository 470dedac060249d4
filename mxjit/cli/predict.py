"""`mxjit predict`."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import mxjit

if TYPE_CHECKING:
    from mxjit.data import Table
    from mxjit.fitting import Fit
    from mxjit.ir.types import Array


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `mxjit train --out`.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table's file, or - for standard input.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write here, not to the screen.")
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    bands: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add confidence and prediction bands, such as 0.95.")
    ] = None,
    read: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the file reader.")] = None,
) -> None:
    """Write a CSV with a prediction for each row of a table, in the rows' order."""
    from mxjit.data import parse_options, write_csv
    from mxjit.fitting.files import check_writable, write_atomically

    if out is not None:
        check_writable(out, reading=[model, data])
    fitted = mxjit.load(model)
    columns = prediction_columns(fitted, fitted.preparation.read(data, parse_options(read or [])), proba, bands)
    text = io.StringIO()
    write_csv(columns, sys.stdout if out is None else text)
    if out is not None:
        write_atomically(out, text.getvalue().encode())


def prediction_columns(fitted: Fit, table: Table, proba: bool = False, bands: float | None = None) -> dict[str, Array]:
    """The predictions under the target's own header, and then what else was asked for."""
    headers, predicted = fitted.preparation.target.columns, fitted.predict(table)
    flat = predicted.reshape(len(predicted), -1).T
    names = headers if len(headers) == len(flat) else [f"{headers[0]}[{place + 1}]" for place in range(len(flat))]
    columns = dict(zip(names, flat, strict=True))
    if proba:
        labels = fitted.classes or ()
        events = labels if len(headers) == 1 else [f"{header}={label}" for header in headers for label in labels]
        chances = fitted.predict_proba(table).reshape(len(predicted), -1).T
        columns |= {f"P({event})": each for event, each in zip(events, chances, strict=True)}
    if bands is not None:
        columns |= {str(name): each.to_numpy() for name, each in fitted.bands(table, bands).items() if name != "value"}
    return columns
