"""`mxjit compare`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mxjit.cli.flags import ShowProgress, with_flags
from mxjit.cli.terminal import INTERRUPTED, tell
from mxjit.fitting.options import FLAGS
from mxjit.ir.errors import OptionError, suggestion


@with_flags(FLAGS.values())
def compare(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A table's file, or - for standard input. May come last.")
    ],
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help="LaTeX, Unicode or ASCII.")],
    options: dict[str, Any],
    grid: Annotated[
        list[str] | None,
        typer.Option("--grid", "-g", metavar="OPTION=A,B,...", help="Values to try; use ; if a value has commas."),
    ] = None,
    folds: Annotated[int, typer.Option(metavar="N", help="How many parts the rows are divided into.")] = 5,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="rmse, r2 or mae; for labels log_loss, accuracy or auc.")
    ] = "auto",
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="MODEL", help="Save the best model.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table as CSV.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the scores as .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    progress: ShowProgress = True,
) -> None:
    """Cross-validate formulas and settings on the same folds, and rank them.

    \b
    mxjit compare decay.csv "y = a e^{-kx}" "y = a e^{-kx} + c" "log y = a + bx"
    mxjit compare customers.csv "y = σ(W₂·ReLU(W₁x+b₁)+b₂)" -t Churn -g lr=0.01,0.001 -g hidden=16,64
    """
    from mxjit import comparison
    from mxjit.comparison.text import as_json as json_of
    from mxjit.files import check_writable
    from mxjit.fitting.distributed import is_first_process

    if _is_formula(data) and not _is_formula(formulas[-1]):  # the order of `mxjit train`
        *formulas, data = data, *formulas
    is_first = is_first_process()
    for path in filter(None, (out, csv) if is_first else ()):
        check_writable(path, reading=[data, options.get("test"), options.get("checkpoint")])
    if plot is not None and is_first:
        from mxjit.outputs.report.plots import check_figure_path, save_figure

        check_figure_path(plot)
    result = comparison.compare(
        formulas, data, grid=parse_grid(grid or []), folds=folds, metric=metric, progress=progress, **options
    )
    if not is_first:
        return
    print(json.dumps(json_of(result), allow_nan=False) if as_json else result.summary(), flush=True)
    if csv is not None:
        result.to_csv(csv)
        tell(f"Wrote {csv}")
    if plot is not None:
        save_figure(result.plot(), plot)
        tell(f"Drew {plot}")
    if result.stopped:
        raise typer.Exit(INTERRUPTED)
    if out is not None or "test" in options:
        best = result.refitted(progress)
        if "test" in options:
            # The fit's own summary, since its test score is in the units and metrics of its own left side.
            tell(f"\nRow 1, fitted on all folds:\n\n{best.summary()}")
        if out is not None:
            best.save(out)
            tell(f"Saved {out}")
        if best.record.stopped:
            raise typer.Exit(INTERRUPTED)


def _is_formula(argument: str) -> bool:
    return "=" in argument and not os.path.exists(argument)


def parse_grid(texts: Sequence[str]) -> dict[str, list[object]]:
    """Each value is read as its option's own flag would read it."""
    flags = {flag.lstrip("-").replace("-", "_"): each for each in FLAGS.values() for flag in each.flags}
    grid: dict[str, list[object]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise OptionError(f"cannot read --grid {text}", help="write --grid lr=0.01,0.001")
        if (option := flags.get(name := name.strip().replace("-", "_"))) is None:
            raise OptionError(f"there is no option called {name}", help=suggestion(name, flags, "options"))
        parts = filter(None, map(str.strip, values.split(";" if ";" in values else ",")))
        grid.setdefault(option.name, []).extend(option.parsed([part]) for part in parts)
    return grid
