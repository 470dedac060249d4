"""What the commands share that take a formula but no data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mxjit.cli.flags import FIT_FLAGS
from mxjit.cli.terminal import tell

if TYPE_CHECKING:
    from mxjit.reading import Reading

Formula = Annotated[str, typer.Argument(metavar="FORMULA", help="LaTeX, Unicode or ASCII.")]
Shapes = Annotated[
    list[str] | None, typer.Option("--shape", metavar="SYMBOL=3x4", help="A symbol's shape for one sample.")
]
Hidden = Annotated[str, typer.Option(metavar="N[,N...]", help="Free inner sizes.")]
Outputs = Annotated[int | None, typer.Option(metavar="N", help="The size of a free result.")]


def flag_values(**texts: str | Sequence[str] | None) -> dict[str, Any]:
    """Flags that `mxjit train` has too are read in the same way."""
    return {flag.option: flag.value(text) for flag in FIT_FLAGS if (text := texts.get(flag.option)) is not None}


def assumed_shapes(reading: Reading) -> dict[str, tuple[int, ...]]:
    """A shape for each input that has none, said aloud."""
    from mxjit.stages import example_shapes

    assumed = example_shapes(reading)
    if assumed:
        flags = " ".join(f"--shape {name}={'x'.join(map(str, shape))}" for name, shape in assumed.items())
        tell(f"note: assuming {flags}" + " (nothing after = is a single number)" * (() in assumed.values()))
    return assumed
