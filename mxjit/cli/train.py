"""`mxjit train`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mxjit.cli.flags import Data, Formula, ShowProgress, with_flags
from mxjit.cli.terminal import INTERRUPTED, tell
from mxjit.fitting.options import FLAGS


@with_flags(FLAGS.values())
def train(
    formula: Formula,
    data: Data,
    options: dict[str, Any],
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="MODEL", help="Save the model.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the fit as .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the summary.")] = False,
    progress: ShowProgress = True,
) -> None:
    """Fit a formula to a table, and print the model with its scores.

    \b
    mxjit train "y = a e^{-kx} + c" decay.csv
    mxjit train "y = σ(W₂·ReLU(W₁x+b₁)+b₂)" customers.csv --target Churn
    """
    from mxjit.facade import fit
    from mxjit.files import check_writable
    from mxjit.fitting.distributed import is_first_process
    from mxjit.outputs.report import summary

    if not is_first_process():
        fit(formula, data, progress=False, **options)
        return
    if out is not None:
        from mxjit.outputs.storage import check_suffix

        check_suffix(out)
        check_writable(out, reading=[data, options.get("test"), options.get("checkpoint")])
    if plot is not None:
        from mxjit.outputs.report.plots import check_figure_path, save_figure

        check_figure_path(plot)
    fitted = fit(formula, data, progress=progress, **options)
    if out is not None:
        fitted.save(out)
    print(json.dumps(summary.as_json(fitted), allow_nan=False) if as_json else fitted.summary())
    if out is not None:
        tell(f"Saved {out}")
    if plot is not None:
        save_figure(fitted.plot(), plot)
        tell(f"Drew {plot}")
    if fitted.record.stopped:
        raise typer.Exit(INTERRUPTED)
