"""Generated C behind one `autograd.Function`. Whatever the kernels cannot take goes through the eager code."""

from __future__ import annotations

import functools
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

_is_negated, _threads = Tensor.is_neg, torch.get_num_threads


@functools.cache
def host() -> Array:
    return host_table(Tensor, torch_private.EXTENSION)


class Native:
    """One mode of calling one graph, for any batch size. Every line of a call shows in its time.

    The kernels check each tensor's shape, dtype and device. `call` gives nothing for tensors that they decline.
    """

    def __init__(self, graph: Graph, kernels: Kernels, eager: Code) -> None:
        (result,) = graph.outputs.values()
        self.kernels, self.eager, self.sample = kernels, eager, concrete(result.shape[1:])
        self.call = self._with_gradients if kernels.backward else self._without_gradients

    def _without_gradients(self, *args: Tensor) -> tuple[Tensor, ...]:
        if any(map(_is_negated, args)):
            return ()
        kernel, first = self.kernels.forward, args[0]
        tensors = (*args, result := first.new_empty(first.shape[0], *self.sample))
        if (outcome := kernel.run(tensors, _threads())) and not _ran_on_copies(kernel, tensors, outcome):
            return ()
        return (result,)

    def _with_gradients(self, *args: Tensor) -> tuple[Tensor, ...]:
        try:
            return () if any(map(_is_negated, args)) else (_apply(self, *args),)
        except _Unsuited:
            return ()


def _ran_on_copies(kernel: TensorKernel, tensors: Sequence[Tensor], outcome: int) -> bool:
    """Try again, if strides were all that stood in the way. The outputs are contiguous already."""
    if outcome != Outcome.NOT_CONTIGUOUS:
        return False
    return kernel.run(tuple([each.contiguous() for each in tensors]), _threads()) == Outcome.DONE


class _Unsuited(Exception):
    """A tensor is not as the kernel expects. The eager code will either cope, or say what is wrong."""


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, native: Native, *args: Tensor) -> Tensor:
        kernels, first = native.kernels, args[0]
        rows = first.shape[0]
        result = first.new_empty(rows, *native.sample)
        tape = (first.new_empty(-(-rows // kernels.block_rows), kernels.tape_size),) if kernels.tape_size else ()
        kernel, tensors = kernels.forward, (*args, result, *tape)
        if (outcome := kernel.run(tensors, _threads())) and not _ran_on_copies(kernel, tensors, outcome):
            raise _Unsuited
        ctx.native = native
        ctx.save_for_backward(*args, *tape)
        return result

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        native, saved, (cotangent,) = ctx.native, ctx.saved_tensors, cotangents
        kernels, count = native.kernels, len(saved) - bool(native.kernels.tape_size)
        args = saved[:count]
        is_usual = type(cotangent) is Tensor and torch_private.is_at_rest()
        is_usual = is_usual or (is_plain(cotangents) and not torch_private.has_observers())
        if is_usual and not (torch.is_grad_enabled() or cotangent.is_neg()):
            gradients: list[Tensor | None] = [None] * count
            filled = []
            for index in kernels.differentiated:
                gradients[index] = gradient = torch.empty_like(args[index], memory_format=torch.contiguous_format)
                filled.append(gradient)
            kernel, tensors = kernels.backward, (*args, cotangent, *filled, *saved[count:])
            if not (outcome := kernel.run(tensors, _threads())) or _ran_on_copies(kernel, tensors, outcome):
                return None, *gradients
        with torch.autocast("cpu", enabled=False):
            wanted = ctx.needs_input_grad[1:]
            return None, *runtime.gradients_by(lambda *args: native.eager(*args)[0], args, wanted, cotangent)


_apply = torch_private.quick_apply(_Kernels)
