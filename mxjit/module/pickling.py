"""What a pickled module holds of its formula: plain data, so that no class inside mxjit has to stay where it is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mxjit.ir.errors import Error, collecting_doubts
from mxjit.model.program import Program
from mxjit.module.options import Options
from mxjit.module.sources import Probe, ProgramSource, Source, TextSource, samples_of
from mxjit.reading import Reading, read
from mxjit.reading.syntax import canonical_name


def as_plain(source: Source, options: Options, program: Program | None) -> dict[str, Any]:
    """The arguments of `compile`, or a fitted program and its loss in the format of a model file."""
    plain: dict[str, Any] = {"backend": options.backend, "stabilize": options.stabilize}
    if isinstance(source, TextSource):
        plain |= {"explicit": program.explicit_text(), "samples": samples_of(program)} if program else {}
        return plain | {"read": _arguments(source.reading), "hidden": source.hidden, "outputs": source.outputs}
    from mxjit.outputs.storage import fields, schema

    return plain | {
        "program": schema.PROGRAM.write(source.fixed, fields.Place({})),
        "loss": options.loss and schema.RUN["loss"].write(options.loss, fields.Place({})),
        "explicit": source.fixed.explicit and str(source.fixed.explicit),
        "constants": dict(source.constants),
    }


def from_plain(plain: dict[str, Any], probe: Probe) -> tuple[Source, Options]:
    options = Options(plain["backend"], plain["stabilize"])
    if "read" in plain:
        with collecting_doubts():  # they were heard when it was compiled
            return _text_source(plain, probe), options
    from mxjit.outputs.storage import fields, schema

    program = replace(schema.PROGRAM.read(plain["program"], fields.Place({})), explicit=plain["explicit"])
    loss = plain["loss"] and schema.RUN["loss"].read(plain["loss"], fields.Place({}))
    return ProgramSource(program, plain["constants"]), replace(options, loss=loss)


def _text_source(plain: dict[str, Any], probe: Probe) -> TextSource:
    """The pasted text, whose sizes may still vary, unless this release would read it otherwise than it was read."""
    try:
        source = TextSource(read(**plain["read"]), plain["hidden"], plain["outputs"])
        if "explicit" not in plain or source.program(plain["samples"], probe).explicit_text() == plain["explicit"]:
            return source
    except Error:
        if "explicit" not in plain:
            raise
    return TextSource(
        read(plain["explicit"], functions=plain["read"].get("functions"), strict=True), plain["hidden"], None
    )


def _arguments(reading: Reading) -> dict[str, Any]:
    """Those of `read`, with each name as the caller wrote it."""
    options = reading._options
    written = {canonical_name(name): name for name in options.spellings}
    return {
        "formula": reading.formula,
        "inputs": options.inputs and [written[name] for name in options.inputs],
        "shapes": {written[name]: shape for name, shape in options.shapes.items()},
        "constants": {written[name]: value for name, value in options.constants.items()},
        "results": [written.get(name, name) for name in options.results] or None,
        "functions": list(reading.functions),
        "strict": options.strict,
    }
