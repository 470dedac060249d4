"""Generated C behind one `autograd.Function`. Whatever the kernels cannot take goes through the eager code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mxjit.backends import torch_private
from mxjit.backends.fx import TORCH_DTYPES, runtime
from mxjit.backends.native.elements import Elements
from mxjit.backends.native.tensors import Kernels
from mxjit.backends.native.tensors.calls import Outcome, TensorKernel, host_table
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, N, concrete
from mxjit.module.compiled import Code, is_plain

_is_negated, _threads, _are_tensors = Tensor.is_neg, torch.get_num_threads, frozenset({Tensor}).issuperset


@functools.cache
def host() -> Array:
    return host_table(Tensor, torch_private.EXTENSION)


class Native:
    """One mode of calling one graph, for any batch size. Every line of a call shows in its time.

    The kernels check each tensor's shape, dtype and device, and each index. `call` gives nothing where they decline.
    """

    def __init__(self, graph: Graph, kernels: Kernels, eager: Code) -> None:
        self.kernels, self.eager = kernels, eager
        # The results have the batch first. The statistics, which follow them, have none.
        shapes = [concrete(node.shape[N in node.shape :]) for node in graph.outputs.values()]
        samples, wholes = shapes[: len(kernels.seeded)], shapes[len(kernels.seeded) :]
        empty = self.empty = torch.empty(0, dtype=TORCH_DTYPES[Elements.of(graph).dtype], device="cpu").new_empty
        self.outputs: Callable[[int], tuple[Tensor, ...]] = (
            (lambda rows: (*[empty((rows, *shape)) for shape in samples], *map(empty, wholes)))
            if len(shapes) > 1
            else (lambda rows, shape=shapes[0]: (empty(rows, *shape),))  # type: ignore[misc]
        )
        self.call = self._with_gradients if kernels.backward else self._without_gradients

    def _without_gradients(self, *args: Tensor) -> tuple[Tensor, ...]:
        if any(map(_is_negated, args)):
            return ()
        kernel, results = self.kernels.forward, self.outputs(args[0].shape[0])
        if (outcome := kernel.run(args + results, _threads())) and not _ran_on_copies(kernel, args + results, outcome):
            return ()
        return results

    def _with_gradients(self, *args: Tensor) -> tuple[Tensor, ...]:
        try:
            return () if any(map(_is_negated, args)) else _apply(self, *args)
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
    def forward(ctx: Any, native: Native, *args: Tensor) -> tuple[Tensor, ...]:
        kernels, rows = native.kernels, args[0].shape[0]
        results = native.outputs(rows)
        tape = (native.empty(-(-rows // kernels.block_rows), kernels.tape_size),) if kernels.tape_size else ()
        kernel, tensors = kernels.forward, args + results + tape
        if (outcome := kernel.run(tensors, _threads())) and not _ran_on_copies(kernel, tensors, outcome):
            raise _Unsuited
        ctx.native = native
        ctx.save_for_backward(*args, *tape)
        if len(results) > 1:
            ctx.set_materialize_grads(False)
            ctx.mark_non_differentiable(*results[len(kernels.seeded) :])
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        native, saved = ctx.native, ctx.saved_tensors
        kernels, count = native.kernels, len(saved) - bool(native.kernels.tape_size)
        args, tape, kernel, differentiated = saved[:count], saved[count:], kernels.backward, kernels.differentiated
        seeds = cotangents if len(cotangents) == 1 else tuple([each for each in cotangents if each is not None])
        is_usual = _are_tensors(map(type, seeds)) and torch_private.is_at_rest()
        is_usual = is_usual or (is_plain(seeds) and not torch_private.has_observers())
        if is_usual and seeds and not (torch.is_grad_enabled() or any(map(_is_negated, seeds))):
            if len(seeds) < len(kernels.seeded):
                used = tuple(place for place, each in enumerate(cotangents) if each is not None)
                (kernel, differentiated), tape = kernels.backward_from(used), ()
            gradients: list[Tensor | None] = [None] * count
            filled = []
            for index in differentiated:
                gradients[index] = gradient = torch.empty_like(args[index], memory_format=torch.contiguous_format)
                filled.append(gradient)
            tensors = (*args, *seeds, *filled, *tape)
            outcome = kernel.run(tensors, _threads()) if filled else Outcome.DONE
            if not outcome or _ran_on_copies(kernel, tensors, outcome):
                return None, *gradients
        with torch.autocast("cpu", enabled=False):
            return None, *runtime.gradients_by(native.eager, args, ctx.needs_input_grad[1:], cotangents)


_apply = torch_private.quick_apply(_Kernels)
