"""`mxjit ask`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

import mxjit
from mxjit.cli.flags import Model
from mxjit.ir.errors import printable


def ask(
    model: Model,
    derive: Annotated[
        list[str] | None, typer.Option(metavar="FORMULA", help="A quantity of the parameters, such as ln(2)/k.")
    ] = None,
    invert: Annotated[list[float] | None, typer.Option(metavar="VALUE", help="Find the input that gives it.")] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Another input's value, for --invert.")
    ] = None,
    measured: Annotated[bool, typer.Option("--measured", help="Each value of --invert is a noisy reading.")] = False,
    against: Annotated[Path | None, typer.Option(metavar="MODEL", help="Test against this simpler model.")] = None,
    covariance: Annotated[bool, typer.Option("--covariance", help="The parameters' covariance matrix.")] = False,
    level: Annotated[float, typer.Option("--level", metavar="LEVEL", help="Of the intervals.")] = 0.95,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Answer questions about a fitted model; with none, print its summary.

    \b
    mxjit ask decay.mxjit --derive "ln(2)/k" --invert 40
    mxjit ask larger.mxjit --against simpler.mxjit
    """
    from mxjit.inference.questions import Questions, answers
    from mxjit.outputs.report import summary
    from mxjit.outputs.report.tables import aligned, frame_rows

    fitted, simpler = mxjit.load(model), None if against is None else mxjit.load(against)
    tables = answers(fitted, Questions(derive or (), invert or (), given or (), measured, simpler, covariance, level))
    if as_json:
        records = {name: table.reset_index(allow_duplicates=True).to_dict("records") for name, table in tables.items()}
        print(json.dumps(summary.json_value(records) or summary.as_json(fitted), allow_nan=False))
    else:
        texts = ["\n".join(map(printable, aligned(frame_rows(table)))) for table in tables.values()]
        print("\n\n".join(texts) or fitted.summary())
