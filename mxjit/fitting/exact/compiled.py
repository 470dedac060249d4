"""A model's least-squares descents on the native back end, where it has a compiler and the formula has a tape."""

from __future__ import annotations

import os
import threading
from functools import cache, lru_cache

from mxjit.backends.native.descents import Descents, Kernel, Tape, load_kernel, tape_of
from mxjit.backends.native.target import host
from mxjit.backends.native.toolchain import find_compiler
from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.evaluator import Values, compute
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import Model
from mxjit.passes.tangents import jacobian

# The system for a step has to fit in one block of rows.
MOST_ENTRIES = 128


@cache
def start_building() -> None:
    """So that the first fit on a machine has its kernel by the time that SciPy is imported."""
    if compiler := find_compiler():
        threading.Thread(target=load_kernel, args=(host(), compiler)).start()


def descents_of(model: Model, data: Values, misfit: Misfit, box: Box) -> Descents | None:
    """None unless the loss is squared and the model can run there."""
    if not misfit.is_squared or not (found := _compiled(model, os.environ.get("CC"))):
        return None
    (kernel, tape), columns = found, model.as_scalars(data)
    rows = [*map(columns.__getitem__, tape.columns), misfit.target, misfit.root_weights]
    return Descents(kernel, tape, rows, [columns[node] for node in tape.constants], box.low, box.high)


@lru_cache(maxsize=16)
def _compiled(model: Model, named_compiler: str | None) -> tuple[Kernel, Tape] | None:
    """The compiler's name is only part of the key."""
    if model.evaluator is not compute or model.width > 1 or model.size > MOST_ENTRIES:
        return None
    if model.solves or not (compiler := find_compiler()):
        return None
    (result,), entries = model.scalars.outputs["result"], model.scalars.parameters
    slopes = [tangent.values for tangent in jacobian(result, entries)]
    first = [result, *(slopes[entry] for entry in model.linear)]
    tape = tape_of([result, *slopes], first, entries, host().vector_bytes // 8)
    kernel = tape and load_kernel(host(), compiler)
    return (kernel, tape) if kernel and tape else None
