"""A formula as a `torch.nn.Module`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.initial import InitOption, resolve_seed
from mxjit.model.program import Program
from mxjit.module.model import FormulaModule
from mxjit.module.options import Options, check_init, checked_device, checked_dtype, checked_functions
from mxjit.module.sources import ProgramSource, TextSource
from mxjit.reading import read
from mxjit.reading.options import checked_sizes

__all__ = ["FormulaModule", "compile", "from_program"]


def compile(
    formula: str,
    *,
    inputs: Sequence[str] | None = None,
    shapes: Mapping[str, Any] | None = None,
    hidden: int | Sequence[int] = 64,
    outputs: int | None = None,
    init: InitOption = None,
    constants: Mapping[str, ArrayLike] | None = None,
    results: Sequence[str] | None = None,
    functions: Mapping[str, Callable[..., torch.Tensor]] | None = None,
    backend: str = "auto",
    dtype: torch.dtype = torch.float32,
    device: torch.device | str | None = None,
    seed: int | None = None,
    stabilize: bool = True,
    strict: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
) -> FormulaModule:
    """Compile a formula, written for one sample, to a module that takes batches.

    Args:
        formula: LaTeX, Unicode or plain text, such as `y = σ(Wx + b)`.
        inputs: The symbols that a call supplies, in order. By default they are inferred, and the rest are parameters.
        shapes: Per-sample shapes of any symbols. Sizes that stay open are fixed by the first call, and one that is
            None is free from call to call.
        hidden: The free inner size, or a list of them.
        outputs: The size of a free last axis of the result.
        init: "kaiming", "xavier", or starting values by name.
        constants: Values of symbols that are not to be learnt.
        results: Defined symbols to return, as a tuple.
        functions: Your own modules or callables by name. They take batches, and a module becomes a submodule.
        backend: "eager", "native", "inductor", or "auto", which compiles once that will pay.
        dtype: Of the parameters and the result. Inputs are cast to it, but for those that number rows.
        device: Where the parameters live. By default, those made by the first call join its inputs.
        seed: For the starting values. By default it is drawn from torch's generator.
        stabilize: Whether to rewrite numerically unstable expressions.
        strict: Whether to refuse a formula that needs a guess. The text of `explicit()` needs none.
        rtol: The relative error that each step of a differential equation's solution may make.
        atol: The absolute one. By default it follows the size of each state.
    """
    options = Options(backend, stabilize)
    functions = checked_functions(functions)
    reading = read(
        formula,
        inputs=inputs,
        shapes=shapes,
        constants=constants,
        results=results,
        functions=list(functions),
        strict=strict,
        rtol=rtol,
        atol=atol,
    )
    if not reading.inputs:
        raise OptionError("a module needs an input, and this formula has none", help="name one with inputs=[...]")
    checked_sizes("hidden", hidden)
    if outputs is not None:
        checked_sizes("outputs", outputs)
    source = TextSource(reading, hidden, outputs)
    init = check_init(init, reading.parameters)
    return FormulaModule(
        source, options, checked_dtype(dtype), checked_device(device), resolve_seed(seed), init, functions=functions
    )


def from_program(
    program: Program,
    params: Mapping[str, Array],
    *,
    constants: Mapping[str, Array] | None = None,
    loss: Loss | None = None,
    backend: str = "auto",
    dtype: torch.dtype = torch.float32,
    device: torch.device | str | None = None,
    stabilize: bool = True,
) -> FormulaModule:
    """The module of a fitted or stored model, with a copy of these parameters and statistics."""
    source = ProgramSource(program, {name: np.asarray(value) for name, value in (constants or {}).items()})
    options = Options(backend, stabilize, loss)
    return FormulaModule(source, options, checked_dtype(dtype), checked_device(device), values=params)
