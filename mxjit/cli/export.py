"""`mxjit export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import mxjit
from mxjit.cli.flags import Model
from mxjit.cli.terminal import tell


def export(
    model: Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write: .py or .onnx.")],
) -> None:
    """Write a model as a standalone PyTorch script, or for ONNX runtimes."""
    from mxjit.files import check_writable
    from mxjit.outputs import export as exporting

    check_writable(file, reading=[model])
    tell(f"Wrote {' and '.join(map(str, exporting.export(mxjit.load(model), file)))}")
