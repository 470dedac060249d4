"""`mxjit bench`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from mxjit.cli.flags import Formula, with_flags
from mxjit.cli.terminal import tell
from mxjit.cli.without_data import FORMULA_FLAGS, assumed_shapes
from mxjit.fitting.options import FLAGS, FitOptions
from mxjit.ir.errors import OptionError

STEP_ROW = "{:10}{:>9}{:>15}{:>16}{:>17}"


@with_flags([*FORMULA_FLAGS, FLAGS["init"], FLAGS["dtype"], FLAGS["seed"]])
def bench(
    formula: Formula,
    options: dict[str, Any],
    against: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Your module or function. Default: the exported script.")
    ] = None,
    backends: Annotated[
        list[str] | None, typer.Option("--backend", metavar="NAME", help="eager, native or inductor. Default: all.")
    ] = None,
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, max=2**20, help="Rows per call.")] = 32,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")] = "cpu",
    training: Annotated[bool, typer.Option("--training", help="Time a whole step of fit instead.")] = False,
    stabilize: Annotated[bool, typer.Option(help="Apply the stability rules.", show_default=False)] = True,
) -> None:
    """Time the formula's module on each tier, beside plain PyTorch, with made-up rows.

    \b
    mxjit bench "y = σ(W₂·ReLU(W₁x+b₁)+b₂)" --shape x=13
    mxjit bench "y = W₂·ReLU(W₁x+b₁)+b₂" --shape x=13 --against model.py:Model
    """
    from mxjit.backends.choice import BACKENDS
    from mxjit.ir.types import TYPICAL_LENGTH
    from mxjit.reading import read
    from mxjit.stages import example_levels
    from mxjit.timing import STEP_TITLES, time_tiers

    checked, backends = FitOptions(**options), backends or [*BACKENDS]
    reading = read(formula, **checked.owned_by("reading"))
    shapes, device = reading.known_shapes() | assumed_shapes(reading), "cpu" if device == "auto" else device
    sized = {name: tuple(size or TYPICAL_LENGTH for size in shapes[name]) for name in reading.input_names}
    if not training:
        options |= {"device": device, "stabilize": stabilize}
        _time_calls(formula, options, [*sized.values()], batch_size, against, backends)
        return
    if against:
        raise OptionError("--against times a module's calls, and --training a step of fit", help="leave one out")
    program = reading.specialize(sized, hidden=checked.hidden, outputs=checked.outputs, levels=example_levels(reading))
    print(STEP_ROW.format(*STEP_TITLES))
    eager = None
    for timing in time_tiers(program, backends, batch_size, device, checked.precision, stabilize):
        eager = timing if timing.backend == "eager" else eager
        row = f"{timing.backend:10}{timing.failure}" if timing.failure else STEP_ROW.format(*timing.cells(eager))
        print(row.rstrip(), flush=True)


def _time_calls(
    formula: str,
    options: dict[str, Any],
    shapes: Sequence[tuple[int, ...]],
    rows: int,
    against: str | None,
    backends: Sequence[str],
) -> None:
    from mxjit.module import benchmark, compile
    from mxjit.module.benchmark import peers

    model = compile(formula, **options)
    inputs = benchmark.made_up(model, shapes, rows)
    peer = peers.for_model(against, model) if against else None
    if "inductor" in backends:
        tell("note: torch.compile can take minutes; --backend eager --backend native leaves it out")
    print(benchmark.bench(model, *inputs, against=peer, backend=backends))
