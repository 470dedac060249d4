"""`mxjit bench`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from mxjit.cli.flags import Formula, with_flags
from mxjit.cli.without_data import FORMULA_FLAGS, assumed_shapes
from mxjit.fitting.options import FitOptions

if TYPE_CHECKING:
    from mxjit.timing import Timing

ROW = "{:10}{:>9}{:>15}{:>16}{:>17}"


@with_flags(FORMULA_FLAGS)
def bench(
    formula: Formula,
    options: dict[str, Any],
    backends: Annotated[
        list[str] | None, typer.Option("--backend", metavar="NAME", help="eager, native or inductor. Default: all.")
    ] = None,
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, max=2**20, help="Rows per step.")] = 32,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")] = "cpu",
) -> None:
    """Time a training step of the formula on each back end, with made-up rows.

    \b
    mxjit bench "y = σ(W₂·ReLU(W₁x+b₁)+b₂)" --shape x=13
    """
    from mxjit.reading import read
    from mxjit.timing import time_tiers

    checked = FitOptions(**options)
    reading = read(formula, **checked.owned_by("reading"))
    program = reading.specialize(assumed_shapes(reading), hidden=checked.hidden, outputs=checked.outputs)
    print(ROW.format("back end", "compile", "step", "against eager", "repaid after"))
    eager = None
    for timing in time_tiers(
        program, backends or ("eager", "native", "inductor"), batch_size=batch_size, device=device
    ):
        eager = timing if timing.backend == "eager" else eager
        print(_row(timing, eager), flush=True)


def _row(timing: Timing, eager: Timing | None) -> str:
    if timing.step_seconds is None or timing.compile_seconds is None:
        return f"{timing.backend:10}{timing.failure}"
    ratio = repaid = ""
    if eager and eager is not timing and eager.step_seconds:
        ratio, saved = f"{eager.step_seconds / timing.step_seconds:.1f}×", eager.step_seconds - timing.step_seconds
        repaid = f"{timing.compile_seconds / saved:,.0f} steps" if saved > 0 else "never"
    cells = f"{timing.compile_seconds:.2f} s", f"{timing.step_seconds * 1e6:,.2f} µs", ratio, repaid
    return ROW.format(timing.backend, *cells).rstrip()
