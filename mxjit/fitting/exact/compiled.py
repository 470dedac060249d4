"""A model's descents on the native back end, where it has a compiler and the formula has a tape."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from mxjit.backends.native.descents import Descents, Kernel, Tape, load_kernel, tape_of
from mxjit.backends.native.target import host
from mxjit.backends.native.toolchain import find_compiler
from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.evaluator import Values, compute
from mxjit.fitting.exact.misfit import PREDICTION, Formulas, Misfit
from mxjit.fitting.exact.model import Model
from mxjit.ir import ops
from mxjit.ir.graph import substitute
from mxjit.ir.node import Node
from mxjit.ir.types import Type
from mxjit.passes.tangents import jacobian

# The system for a step has to fit in one block of rows.
MOST_ENTRIES = 128
# Each observation computes all the numbers of its row's result.
MOST_RESULTS = 8

_RESULT_NUMBER = ops.declare("result number", "data", Type("f64"))


@cache
def start_building() -> None:
    """So that the first fit on a machine has its kernel by the time that SciPy is imported."""
    if compiler := find_compiler():
        threading.Thread(target=load_kernel, args=(host(), compiler)).start()


def descents_of(model: Model, data: Values, misfit: Misfit, box: Box) -> Descents | None:
    """None unless the model can run there. The kernel's rows are the observations."""
    formulas = None if misfit.is_squared else misfit.formulas
    if not (found := _compiled(model, formulas, os.environ.get("CC"))):
        return None
    (kernel, tape), columns = found, model.as_scalars(data)
    if model.width > 1:
        columns |= {node: np.tile(columns[node], model.width) for node in tape.columns if node in columns}
        columns[_RESULT_NUMBER] = np.arange(model.width).repeat(len(misfit.target) // model.width)
    if formulas:
        # The kernel does not know how large the misses are, so they are taken to be small.
        columns |= misfit.given(misfit.target.mean() if misfit.family.is_likelihood else 1e-3 * misfit.target_scatter)
    aim = (np.zeros(1), np.sqrt(misfit.weights)) if formulas else (misfit.target, misfit.root_weights)
    rows = [*map(columns.__getitem__, tape.columns), *aim]
    return Descents(kernel, tape, rows, [columns[node] for node in tape.constants], box.low, box.high)


@lru_cache(maxsize=32)
def _compiled(model: Model, formulas: Formulas | None, named_compiler: str | None) -> tuple[Kernel, Tape] | None:
    """The compiler's name is only part of the key."""
    if model.evaluator is not compute or model.width > MOST_RESULTS or model.size > MOST_ENTRIES:
        return None
    if model.solves or not (compiler := find_compiler()):
        return None
    entries, loss = model.scalars.parameters, None
    by_result = [
        [each, *(slope.values for slope in jacobian(each, entries))] for each in model.scalars.outputs["result"]
    ]
    result, *slopes = map(_of_own_result, zip(*by_result, strict=True))
    if formulas:
        loss, root, result = substitute([formulas.loss, formulas.root, formulas.residual], {PREDICTION: result})
        slopes = [root * slope for slope in slopes]
    first = [result, *([loss] if loss else (slopes[entry] for entry in model.linear))]
    tape = tape_of([result, *slopes], first, entries, host().vector_bytes // 8, loss)
    kernel = tape and load_kernel(host(), compiler)
    return (kernel, tape) if kernel and tape else None


def _of_own_result(values: Sequence[Node]) -> Node:
    """Of a value for each number of the result, the one that an observation is of."""
    chosen = values[0]
    for number, value in enumerate(values[1:], 1):
        chosen = ops.select(ops.eq(_RESULT_NUMBER, float(number)), value, chosen)
    return chosen
