"""The ops that solve equations, and the special functions, as one differentiable call each.

`torch.compile` sees them as a custom op: how many steps a solve takes depends on the data, and a series of hundreds of
ops would take it minutes. On the CPU a solve runs in generated C once it has been called a few times. Elsewhere its
body is torch code on the tensors' device.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache, reduce
from typing import Any

import torch
from torch import Tensor, fx

from mxjit.backends.fx.writer import Writer
from mxjit.backends.native.solves import Solver
from mxjit.ir import ops
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph, substitute
from mxjit.ir.node import Node
from mxjit.ir.types import sized
from mxjit.passes.decompose import expand
from mxjit.passes.gradients import pullback
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.precision import with_precision

# What `torch.compile` sees as one call that returns to Python.
OPAQUE = (*ops.SOLVES, *ops.SPECIAL)
# So many solves in torch take about as long as building the kernel.
CALLS_BEFORE_BUILDING = 3

# The custom ops' code names a call by its key.
_calls: dict[str, _Call] = {}


def solve(out: Writer, node: Node) -> fx.Node:
    module = Series(node, out.setting.device) if node.op in ops.SPECIAL else Solve(node)
    return out.submodule(module, *map(out.tensor, node.args), name=node.op.name)


class Solve(torch.nn.Module):
    def __init__(self, node: Node) -> None:
        super().__init__()
        inputs = tuple(ops.declare(f"v{index}", "local", arg.type) for index, arg in enumerate(node.args))
        # A function's order must stay a number.
        args = (node.args[0], *inputs[1:]) if node.op.elementwise and node.args[0].op is ops.const else inputs
        self.alone, self.is_tuple = Graph(inputs, {"result": node.rebuilt(args)}), bool(node.type.parts)
        self.key = hashlib.sha256(str(self.alone).encode()).hexdigest()[:32]
        _calls.setdefault(self.key, _Call(self.alone))
        _define_custom_ops()

    def __reduce__(self) -> tuple[Any, ...]:
        return Solve, (self.alone.outputs["result"],)

    def forward(self, *operands: Tensor) -> Any:
        if torch.compiler.is_compiling():
            results = torch.ops.mxjit.solve(self.key, list(operands))
        else:
            results = _Differentiable.apply(_calls[self.key], *operands)  # type: ignore[no-untyped-call]
        return results if self.is_tuple else results[0]


class Series(Solve):
    """Except under `torch.compile`, torch sees the ops themselves, and can transform and export them."""

    def __init__(self, node: Node, device: torch.device) -> None:
        super().__init__(node)
        self.device, self.series = device, _calls[self.key].series(device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Series, (self.alone.outputs["result"], self.device)

    def forward(self, *operands: Tensor) -> Any:
        if torch.compiler.is_compiling() and not torch.compiler.is_exporting():
            return super().forward(*operands)
        return _in_f64(self.series, operands)


class _Call:
    def __init__(self, alone: Graph) -> None:
        self.inputs, self.node, self.count = alone.inputs, alone.outputs["result"], 0
        self._pullbacks: dict[tuple[bool, ...], Graph] = {}

    def results(self, operands: Sequence[Tensor]) -> list[Tensor]:
        node, (first, *others) = self.node, operands
        if node.op in ops.SPECIAL:
            return [_in_f64(self.series(first.device), operands)]
        first, varies = first.to(_dtype(operands)), ops.varying(node.args[0], node.args[1:])
        if node.op is ops.solve_back:
            found = ops.solved_back(_bind, first, others[0], others[1:], node.attrs)
        elif node.op is ops.root:
            found = (ops.rooted(_bind, first, others, varies, node.attrs["body"]),)
        elif self._goes_native(first):
            wide = (each.detach().to(torch.promote_types(first.dtype, torch.float32)) for each in operands)
            found = (torch.from_numpy(Solver().apply(node, [each.numpy() for each in wide])),)
        else:
            found = (ops.states_at(*ops.solved(_bind, first, others, varies, node.attrs)),)
        return [each.to(first.dtype).contiguous() for each in found]

    def series(self, device: torch.device) -> Callable[..., Any]:
        return _emitted(self._expanded, ("result",), device)

    @cached_property
    def _expanded(self) -> Graph:
        return expand(
            with_precision(Graph(self.inputs, {"result": self.node}), "f64"), lambda node: node.op in ops.SPECIAL
        )

    def _goes_native(self, first: Tensor) -> bool:
        self.count += 1
        with suppress(BackendError):
            return first.is_cpu and self.count > CALLS_BEFORE_BUILDING and Solver().has_kernel(self.node)
        self.count = -(2**62)  # the compiler fails, and nobody asked for it
        return False

    def blanks(self, operands: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(self.inputs, operands, strict=True)
        sizes = {str(dim): size for node, each in pairs for dim, size in zip(node.shape, each.shape, strict=True)}
        shapes: list[Any] = [sized(each.shape, sizes) for each in self.node.type.parts or [self.node.type]]
        return [operands[0].new_empty(shape, dtype=_dtype(operands)) for shape in shapes]

    def cotangents(self, needed: Sequence[bool], saved: Sequence[Tensor], cotangent: Tensor) -> list[Tensor]:
        """For each operand that is needed. `saved` has the operands and then the result."""
        if (key := tuple(needed)) not in self._pullbacks:
            result, seed = (ops.declare(name, "local", self.node.type) for name in ("result", "cotangent"))
            sources = [node for node, own in zip(self.inputs, key, strict=True) if own]
            found = zip(sources, pullback([(self.node, seed)], sources), strict=True)
            shares = substitute((each or ops.full(0, x.shape, x.dtype) for x, each in found), {self.node: result})
            outputs = {str(index): share for index, share in enumerate(shares)}
            self._pullbacks[key] = Pipeline().clean(Graph((*self.inputs, result, seed), outputs))
        graph = self._pullbacks[key]
        shares = _emitted(graph, tuple(graph.outputs), cotangent.device)(
            *(x.to(cotangent.dtype) for x in saved), cotangent
        )
        operands = (each for each, own in zip(saved, needed, strict=False) if own)
        return [share.to(each.dtype) for share, each in zip(shares, operands, strict=True)]

    def through_steps(self, needed: Sequence[bool], saved: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Any:
        """The adjoint has no derivative in the IR, so a second derivative is that of its steps."""
        if needed[0] or needed[2]:
            raise BackendError("a solve with this many parameters has no second derivative by its times")
        operands = [each.detach().requires_grad_(own) for each, own in zip(saved, needed, strict=False)]
        with torch.enable_grad():
            pairs = zip(self.results(operands), cotangents, strict=True)
            product = torch.stack([(result * cotangent).sum() for result, cotangent in pairs]).sum()
        wanted = [each for each in operands if each.requires_grad]
        return torch.autograd.grad(product, wanted, materialize_grads=True)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *operands: Tensor) -> tuple[Tensor, ...]:
        return tuple(call.results(operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:], output[0])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        call, needed = ctx.call, ctx.needs_input_grad[1:]
        if call.node.op is ops.solve_back:
            shares = torch.autograd.function.once_differentiable(
                lambda _, *given: call.through_steps(needed, ctx.saved_tensors, given)
            )(ctx, *cotangents)
        else:
            shares = call.cotangents(needed, ctx.saved_tensors, cotangents[0])
        return None, *_spread(shares, needed)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], call: _Call, *operands: Tensor) -> Any:
        def one(index: int) -> Any:
            own = (x if dim is None else x.select(dim, index) for x, dim in zip(operands, in_dims[1:], strict=True))
            return _Differentiable.apply(call, *own)  # type: ignore[no-untyped-call]

        results = tuple(map(torch.stack, zip(*map(one, range(info.batch_size)), strict=True)))
        return results, (0,) * len(results)


@cache
def _define_custom_ops() -> Any:
    """Gives the library, which must stay alive."""
    library = torch.library.Library("mxjit", "FRAGMENT")  # type: ignore[no-untyped-call]

    def define(schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> None:
        name = library.define(schema)  # type: ignore[no-untyped-call]
        library.impl(name, real, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
        torch.library.register_fake(f"mxjit::{name}", fake, lib=library)

    def save(ctx: Any, inputs: Any, output: Sequence[Tensor]) -> None:
        ctx.key, ctx.needed = inputs[0], [each.requires_grad for each in inputs[1]]
        ctx.save_for_backward(*inputs[1], output[0])

    def backward(ctx: Any, cotangents: Sequence[Tensor]) -> Any:
        shares = torch.ops.mxjit.solve_backward(ctx.key, ctx.needed, list(ctx.saved_tensors), cotangents[0])
        return None, _spread(shares, ctx.needed)

    define(
        "solve(str key, Tensor[] operands) -> Tensor[]",
        lambda key, operands: _fresh(_calls[key].results(operands)),
        lambda key, operands: _calls[key].blanks(operands),
    )
    define(
        "solve_backward(str key, bool[] needed, Tensor[] saved, Tensor cotangent) -> Tensor[]",
        lambda key, needed, saved, cotangent: _fresh(_calls[key].cotangents(needed, saved, cotangent)),
        lambda key, needed, saved, _: [x.new_empty(x.shape) for x, own in zip(saved, needed, strict=False) if own],
    )
    torch.library.register_autograd("mxjit::solve", backward, setup_context=save, lib=library)
    return library


def _fresh(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [each.clone(memory_format=torch.contiguous_format) for each in tensors]


def _spread(shares: Sequence[Tensor], needed: Sequence[bool]) -> list[Tensor | None]:
    remaining = iter(shares)
    return [next(remaining) if own else None for own in needed]


def _in_f64(series: Callable[..., Sequence[Tensor]], operands: Sequence[Tensor]) -> Tensor:
    """In float32, a series keeps few digits of its slopes."""
    return series(*[each.double() for each in operands])[0].to(_dtype(operands))


def _dtype(operands: Sequence[Tensor]) -> torch.dtype:
    return reduce(torch.promote_types, [each.dtype for each in operands])


def _bind(graph: Graph, names: tuple[str, ...], fixed: Sequence[Tensor], count: int) -> Callable[..., Any]:
    """The `Binder` for tensors."""
    function = _emitted(graph, names, fixed[0].device if fixed else torch.device("cpu"))
    # Where there is no time yet, something must still tell the code the number of problems.
    rows = torch.empty(count, device=fixed[0].device if fixed else None)
    return lambda first, *moving: function(rows if first is None else first, *moving, *fixed)


@lru_cache(maxsize=256)
def _emitted(graph: Graph, names: tuple[str, ...], device: torch.device) -> Callable[..., Any]:
    from mxjit.backends.fx.emit import emit  # which calls on this file

    return emit(graph.returning({name: graph.outputs[name] for name in names}), device, may_be_half=False).forward
