"""Emitted code under `torch.compile`, with the derivatives that compiled code lacks."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeAlias

import torch
from torch import Tensor, fx

from mxjit.backends import torch_private
from mxjit.backends.fx import loops, runtime
from mxjit.ir.graph import Graph, walk

# Inductor chooses threads and tiles by the first batch that it sees, so batches past this get code of their own.
LARGE_BATCH = 1024
# A loop of more ops than this, over all its steps, takes too long to compile unrolled.
UNROLL_LIMIT = 200

Code: TypeAlias = Callable[..., tuple[Tensor, ...]]

PLAIN_TYPES = frozenset({Tensor, torch.nn.Parameter})
_stretches = itertools.count()


def is_plain(args: Sequence[Tensor]) -> bool:
    """Whether this is an ordinary call, rather than one that something is tracing or transforming."""
    return PLAIN_TYPES.issuperset(map(type, args)) and not (torch_private.is_traced() or torch_private.is_transformed())


def can_read(tensor: Tensor) -> bool:
    """Whether looking at the values costs no synchronisation, and breaks no graph."""
    if torch.compiler.is_compiling() or type(tensor) is not Tensor or not tensor.is_cpu:
        return False
    return torch_private.is_at_rest() or not (
        torch_private.is_transformed() or torch_private.is_traced() or torch_private.has_observers()
    )


def autocast_of(like: Tensor) -> torch.dtype | None:
    kind = like.device.type
    return torch.get_autocast_dtype(kind) if kind != "meta" and torch.is_autocast_enabled(kind) else None


class Compiled:
    """One mode of calling one graph, for any batch size and free lengths."""

    def __init__(self, emit: Callable[[], fx.GraphModule], eager: Code, graph: Graph) -> None:
        self.eager, self._emit = eager, emit
        self._shapes = [node.shape for node in graph.inputs]
        # For each output, whether it depends on each input.
        self.reaches = [list(map(set(walk([each])).__contains__, graph.inputs)) for each in graph.outputs.values()]
        self._code = _compile(emit())
        self._is_new = True

    def __call__(self, *args: Tensor) -> tuple[Tensor, ...]:
        if torch.is_grad_enabled() and any(arg.requires_grad for arg in args):
            return _Differentiable.apply(self, *args)  # type: ignore[no-untyped-call,no-any-return]
        return self.run([arg.detach().contiguous() for arg in args])

    def run(self, args: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """`args` must not be the caller's own tensors, since the marks would stay on them."""
        if self._is_new:
            for arg, shape in zip(args, self._shapes, strict=True):
                for axis in (axis for axis, dim in enumerate(shape) if isinstance(dim, str)):
                    torch_private.mark_dynamic(arg, axis)
        try:
            results: tuple[Tensor, ...] = self._code(*args)
        except torch_private.recompile_limit_error():  # the limit is per function, so a new one starts afresh
            if self._is_new:
                raise
            self._code, self._is_new = _compile(self._emit()), True
            return self.run(args)
        self._is_new = False
        return results


def _compile(module: fx.GraphModule) -> Callable[..., Any]:
    """Recurrent kernels and long loops stay outside, between compiled regions."""
    breaks = 0
    for node in module.graph.nodes:
        if node.target in (loops.lstm, loops.gru):
            function = node.target
        elif (loop := _loop_at(module, node)) and _unrolled_length(loop) > UNROLL_LIMIT:
            function = _in_stretches(loop)
        else:
            continue
        node.op, node.target = "call_function", _uncompiled(function)
        breaks += 1
    if breaks:
        module.recompile()
    return torch.compile(module.forward, fullgraph=not breaks)


def _loop_at(module: fx.GraphModule, node: fx.Node) -> loops.Scan | None:
    loop = module.get_submodule(str(node.target)) if node.op == "call_module" else None
    return loop if isinstance(loop, loops.Scan) else None


def _unrolled_length(loop: loops.Scan) -> int:
    """A loop of free length cannot be unrolled at all."""
    return (loop.length or UNROLL_LIMIT + 1) * _unrolled_size(loop.body)


def _unrolled_size(module: fx.GraphModule) -> int:
    return sum(_unrolled_length(loop) if (loop := _loop_at(module, node)) else 1 for node in module.graph.nodes)


def _in_stretches(loop: loops.Scan) -> Code:
    """A long loop as calls of one compiled stretch of its steps.

    The odd steps, and at least one, run first and eagerly. So the stretch never meets the starting values, whose
    strides and lack of a gradient would have it compiled twice.
    """
    size = UNROLL_LIMIT // _unrolled_size(loop.body)
    if not size:
        return loop.forward
    count, split, direction = loop.carries, loop.carries + loop.sequences, -1 if loop.reverse else 1
    of_length = functools.cache(functools.partial(loops.Scan, loop.body, count, loop.sequences, reverse=loop.reverse))
    # torch counts recompilations for each function, and remembers by its name which sizes have varied.
    own = FunctionType(loops.Scan.forward.__code__.replace(co_name=f"stretch_{next(_stretches)}"), vars(loops))
    stretch = functools.partial(torch.compile(own), of_length(size))

    def run(*operands: Tensor) -> tuple[Tensor, ...]:
        repeats, odd = divmod((loop.length or len(operands[count])) - 1, size)
        codes, lengths = [of_length(odd + 1).forward, *[stretch] * repeats], [odd + 1, *[size] * repeats][::direction]
        carries, kept = operands[:count], []
        parts = [torch.split(sequence, lengths)[::direction] for sequence in operands[count:split]]
        for code, *sequences in zip(codes, *parts, strict=True):
            results = code(*carries, *sequences, *operands[split:])
            carries = results[:count]
            kept.append(results[count:])
        return (*carries, *[torch.cat(history) for history in zip(*kept[::direction], strict=True)])

    return run


def _uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def uncompiled(*args: Tensor) -> Any:
        return function(*args)

    return uncompiled  # type: ignore[no-any-return]


class _Differentiable(torch.autograd.Function):
    """A compiled backward pass can run once, and cannot be differentiated. Any other goes through the eager code."""

    @staticmethod
    def forward(ctx: Any, compiled: Compiled, *args: Tensor) -> tuple[Tensor, ...]:
        wanted = ctx.needs_input_grad[1:]
        leaves = [arg.detach().contiguous().requires_grad_(want) for arg, want in zip(args, wanted, strict=True)]
        with torch.enable_grad():
            results = compiled.run(leaves)
        ctx.compiled, ctx.autocast, ctx.pending = compiled, autocast_of(args[0]), (results, leaves)
        ctx.save_for_backward(*args)
        ctx.set_materialize_grads(False)
        detached = tuple(result.detach() for result in results)
        ctx.mark_non_differentiable(*(new for new, old in zip(detached, results, strict=True) if not old.requires_grad))
        return detached

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        pending, ctx.pending = ctx.pending, None
        wanted = ctx.needs_input_grad[1:]
        if len(cotangents) > 1:  # what only an unused result depends on gets no gradient, rather than zeros
            used = [reach for reach, each in zip(ctx.compiled.reaches, cotangents, strict=True) if each is not None]
            wanted = [want and any(reach[place] for reach in used) for place, want in enumerate(wanted)]
        if pending is not None and not torch.is_grad_enabled():
            results, leaves = pending
            return None, *runtime.gradients(results, leaves, wanted, cotangents)

        def again(*args: Tensor) -> Sequence[Tensor]:
            with torch.autocast(args[0].device.type, ctx.autocast, enabled=ctx.autocast is not None):
                results: Sequence[Tensor] = ctx.compiled.eager(*args)
            return results

        return None, *runtime.gradients_by(again, ctx.saved_tensors, wanted, cotangents)
