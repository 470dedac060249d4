"""`mxjit ir`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mxjit.cli.terminal import tell
from mxjit.cli.without_data import Formula, Hidden, Outputs, Shapes, assumed_shapes, flag_values
from mxjit.ir.errors import OptionError, printable

if TYPE_CHECKING:
    from mxjit.stages import Stage

COLORS = {"+": "green", "-": "red", ";": "cyan"}


def ir(
    formula: Formula,
    shapes: Shapes = None,
    stage: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A stage to show, or all. Default: all but the generated code."),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show only what each pass changed.")] = False,
    training: Annotated[bool, typer.Option("--training", help="Add the loss, its gradients and Adam.")] = False,
    stabilize: Annotated[bool, typer.Option(help="Apply the stability rules.", show_default=False)] = True,
    inputs: Annotated[list[str] | None, typer.Option(metavar="A,B,...", help="The symbols that are inputs.")] = None,
    constants: Annotated[
        list[str] | None, typer.Option("--constant", metavar="NAME=VALUE", help="Fix a symbol.")
    ] = None,
    hidden: Hidden = "64",
    outputs: Outputs = None,
    dtype: Annotated[str, typer.Option(metavar="NAME", help="float32 or float64.")] = "float32",
) -> None:
    """Show each stage of a formula's compilation, with the rules that fired.

    \b
    mxjit ir "y = σ(Wx + b)" --shape x=13 --training --diff
    mxjit ir "y = LSTM(x)" --shape x=24x3 --stage fx
    """
    from mxjit import stages
    from mxjit.reading import read

    if dtype not in ("float32", "float64"):
        raise OptionError(f"--dtype must be float32 or float64, not {dtype}")
    reading = read(formula, **flag_values(shapes=shapes, inputs=inputs, constants=constants))
    first, program = stages.shape_stages(
        reading, assumed_shapes(reading), flag_values(hidden=hidden)["hidden"], outputs
    )
    precision: Any = {"float32": "f32", "float64": "f64"}[dtype]
    found = stages.program_stages(program, first, training=training, dtype=precision, stabilize=stabilize)
    _show(stages.render(found, _chosen(found, stage), diff=diff))
    if not stage:
        tell("note: --stage fx, native or triton shows the generated code")


def _chosen(found: Sequence[Stage], names: Sequence[str] | None) -> Sequence[Stage]:
    from mxjit.stages import find

    if not names:
        return [stage for stage in found if stage.language in ("tree", "ir")]
    return found if "all" in names else [find(found, name) for name in names]


def _show(text: str) -> None:
    colors = COLORS if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else {}
    lines = map(printable, text.split("\n"))
    print("\n".join(typer.style(line, fg=colors[line[:1]]) if line[:1] in colors else line for line in lines))
