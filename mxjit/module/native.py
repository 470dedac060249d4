"""Generated C behind one `autograd.Function`. Whatever the kernels cannot take goes through the eager code."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mxjit.backends import torch_private
from mxjit.backends.fx import runtime
from mxjit.backends.native.tensors import Kernels
from mxjit.backends.native.tensors.calls import Outcome, TensorKernel, host_table
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, concrete
from mxjit.module.compiled import Code, is_plain

_is_negated = Tensor.is_neg


@functools.cache
def host() -> Array:
    return host_table(Tensor, torch_private.EXTENSION)


class Native:
    """One mode of calling one graph, for any batch size."""

    def __init__(self, graph: Graph, kernels: Kernels, eager: Code) -> None:
        (result,) = graph.outputs.values()
        self.kernels, self.eager = kernels, eager
        self._sample = concrete(result.shape[1:])

    def call(self, *args: Tensor) -> tuple[Tensor, ...]:
        if torch_private.has_observers() or any(map(_is_negated, args)):
            return self.eager(*args)
        if self.kernels.backward:
            try:
                return (_apply(self, *args),)
            except _Unsuited:
                return self.eager(*args)
        result = args[0].new_empty((args[0].shape[0], *self._sample))
        tensors = (*args, result)
        if (outcome := self.kernels.forward.run(tensors, torch.get_num_threads())) and not _ran_on_copies(
            self.kernels.forward, tensors, outcome
        ):
            return self.eager(*args)
        return (result,)

    def forward(self, args: Sequence[Tensor]) -> list[Tensor]:
        """The result, and any tape."""
        kernels, rows = self.kernels, args[0].shape[0]
        filled = [args[0].new_empty((rows, *self._sample))]
        if kernels.tape_size:
            filled.append(args[0].new_empty((math.ceil(rows / kernels.block_rows), kernels.tape_size)))
        tensors = (*args, *filled)
        if (outcome := kernels.forward.run(tensors, torch.get_num_threads())) and not _ran_on_copies(
            kernels.forward, tensors, outcome
        ):
            raise _Unsuited
        return filled

    def backward(self, args: Sequence[Tensor], cotangent: Tensor, tape: Sequence[Tensor]) -> list[Tensor | None] | None:
        """Each input's gradient, unless the kernel cannot give them."""
        kernels = self.kernels
        assert kernels.backward
        if torch.is_grad_enabled() or not is_plain((cotangent,)) or cotangent.is_neg():
            return None
        if torch_private.has_observers():
            return None
        gradients: list[Tensor | None] = [None] * len(args)
        filled = []
        for index in kernels.differentiated:
            gradients[index] = gradient = torch.empty_like(args[index], memory_format=torch.contiguous_format)
            filled.append(gradient)
        tensors = (*args, cotangent, *filled, *tape)
        if (outcome := kernels.backward.run(tensors, torch.get_num_threads())) and not _ran_on_copies(
            kernels.backward, tensors, outcome
        ):
            return None
        return gradients


def _ran_on_copies(kernel: TensorKernel, tensors: Sequence[Tensor], outcome: int) -> bool:
    """Try again, if strides were all that stood in the way. The outputs are contiguous already."""
    if outcome != Outcome.NOT_CONTIGUOUS:
        return False
    return kernel.run(tuple([each.contiguous() for each in tensors]), torch.get_num_threads()) == Outcome.DONE


class _Unsuited(Exception):
    """A tensor is not as the kernel expects. The eager code will either cope, or say what is wrong."""


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, native: Native, *args: Tensor) -> Tensor:
        result, *tape = native.forward(args)
        ctx.native = native
        ctx.save_for_backward(*args, *tape)
        return result

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        native, saved, wanted = ctx.native, ctx.saved_tensors, ctx.needs_input_grad[1:]
        args, tape = saved[: len(wanted)], saved[len(wanted) :]
        gradients = native.backward(args, cotangents[0], tape)
        if gradients is None:
            with torch.autocast("cpu", enabled=False):
                gradients = runtime.gradients_by(lambda *args: native.eager(*args)[0], args, wanted, cotangents[0])
        return None, *gradients


_apply = torch_private.quick_apply(_Kernels)
