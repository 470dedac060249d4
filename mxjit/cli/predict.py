"""`mxjit predict`."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Annotated

import typer

import mxjit
from mxjit.cli.flags import Data, Model
from mxjit.ir.errors import OptionError


def predict(
    model: Model,
    data: Data,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write here, not to the screen.")
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    bands: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add confidence and prediction bands, such as 0.95.")
    ] = None,
    residuals: Annotated[bool, typer.Option("--residuals", help="Add the target less the prediction.")] = False,
    forecast: Annotated[
        int | None, typer.Option(metavar="STEPS", help="Predict this many steps after the table's last target instead.")
    ] = None,
    read: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the file reader.")] = None,
) -> None:
    """Write a CSV with a prediction for each row of a table, in the rows' order."""
    from mxjit.data import parse_options, print_csv, write_csv
    from mxjit.files import check_writable, write_atomically
    from mxjit.outputs.predictions import forecast_columns, prediction_columns

    if forecast is not None and (proba or residuals):
        raise OptionError("a forecast has no --proba or --residuals")
    if out is not None:
        check_writable(out, reading=[model, data])
    fitted = mxjit.load(model)
    table = fitted.preparation.read(data, parse_options(read or []))
    if forecast is None:
        columns = prediction_columns(fitted, table, proba, bands, residuals)
    else:
        columns = forecast_columns(fitted, table, forecast, bands)
    if out is None:
        print_csv(columns)
    else:
        write_csv(columns, text := io.StringIO())
        write_atomically(out, text.getvalue().encode())
