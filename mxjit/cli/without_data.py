"""What the commands share that take a formula but no data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mxjit.cli.terminal import tell
from mxjit.fitting.options import FLAGS

if TYPE_CHECKING:
    from mxjit.reading import Reading

# What can be said of a formula without a table.
FORMULA_FLAGS = [each for name, each in FLAGS.items() if each.owner == "reading" and name != "columns"]
FORMULA_FLAGS += [FLAGS["hidden"], FLAGS["outputs"]]


def assumed_shapes(reading: Reading) -> dict[str, tuple[int, ...]]:
    """A shape for each input that has none, said aloud."""
    from mxjit.stages import example_shapes

    assumed = example_shapes(reading)
    if assumed:
        flags = " ".join(f"--shape {name}={'x'.join(map(str, shape))}" for name, shape in assumed.items())
        tell(f"note: assuming {flags}" + (" (nothing after = is a single number)" if () in assumed.values() else ""))
    return assumed
