"""`mxjit ir`."""

from __future__ import annotations

import os
import sys
from typing import Annotated, Any

import typer

from mxjit.cli.flags import Formula, with_flags
from mxjit.cli.terminal import tell
from mxjit.cli.without_data import FORMULA_FLAGS, assumed_shapes
from mxjit.fitting.options import FLAGS, FitOptions
from mxjit.ir.errors import printable

COLORS = {"+": "green", "-": "red", ";": "cyan", "#": "cyan"}


@with_flags([*FORMULA_FLAGS, FLAGS["dtype"]])
def ir(
    formula: Formula,
    options: dict[str, Any],
    stage: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A stage to show, or all. Default: all but the generated code."),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show only what each pass changed.")] = False,
    training: Annotated[bool, typer.Option("--training", help="Add the loss, its gradients and Adam.")] = False,
    stabilize: Annotated[bool, typer.Option(help="Apply the stability rules.", show_default=False)] = True,
) -> None:
    """Show each stage of a formula's compilation, with the rules that fired.

    \b
    mxjit ir "y = σ(Wx + b)" --shape x=13 --training --diff
    mxjit ir "y = LSTM(x)" --shape x=24x3 --stage fx
    """
    from mxjit import stages
    from mxjit.reading import read

    checked = FitOptions(**options)
    reading = read(formula, **checked.owned_by("reading"))
    first, program = stages.shape_stages(reading, assumed_shapes(reading), checked.hidden, checked.outputs)
    found = stages.program_stages(program, first, training=training, dtype=checked.precision, stabilize=stabilize)
    _show(stages.render(found, stages.chosen(found, stage or ()), diff=diff))
    if not stage:
        tell("note: --stage fx, native or triton shows the generated code")


def _show(text: str) -> None:
    colors = COLORS if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else {}
    lines = map(printable, text.split("\n"))
    print("\n".join(typer.style(line, fg=colors[line[:1]]) if line[:1] in colors else line for line in lines))
