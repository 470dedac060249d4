"""Run one graph eagerly or through `torch.compile`, and decide when compiling will pay."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor, fx

from mxjit.backends import torch_private
from mxjit.ir.cost import Work
from mxjit.ir.errors import BackendError, doubt
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N
from mxjit.module.compiled import Compiled, autocast_of, is_plain, mode_of
from mxjit.passes.decompose import spell_out_thin_products

Code: TypeAlias = Callable[..., tuple[Tensor, ...]]

# Rough costs on one CPU core, in seconds. Only their orders of magnitude matter.
PER_OP = 2e-6
PER_ELEMENT = 4e-10
PER_MULTIPLY_ADD = 2e-11
COMPILED_CALL = 1e-4
FIRST_COMPILE = 25.0
COMPILE = 3.0
COMPILE_PER_OP = 0.05
# A backward pass takes about twice as long as its forward pass.
WITH_BACKWARD = 3
TRIALS = 5


class Tiers:
    """With "auto", a mode of calling is compiled once the time that would have been saved exceeds the time to compile.

    Both versions are then timed, and the faster is kept.
    """

    # Facts about this process rather than about one graph.
    has_compiled: ClassVar[bool] = False
    has_no_compiler: ClassVar[bool] = False

    def __init__(
        self,
        graph: Graph,
        eager: Code,
        emit: Callable[[Graph], fx.GraphModule],
        backend: str,
        note: Callable[[str], None],
    ) -> None:
        self.eager = eager
        self._graph, self._emit, self._backend, self._note = graph, emit, backend, note
        # For one row. Scans are left out, since a long one stays outside the compiled code.
        self._work = Work.of(((node, 1) for node in graph.nodes if N in node.shape), rows=1)
        self._batched = [N in node.shape for node in graph.inputs]
        self._chosen: dict[Any, Code] = {}
        self._forgone: dict[Any, float] = {}
        self._lock = threading.Lock()

    def code_for(self, rows: int) -> Code:
        """What to call for batches of this size. Where compiling could never pay, it keeps no accounts."""
        if self._backend == "eager" or rows == 0 or (self._backend == "auto" and self._expected_seconds(rows)[1] <= 0):
            return self.eager
        return self._run

    def _run(self, *args: Tensor) -> tuple[Tensor, ...]:
        if not is_plain(args):
            return self.eager(*args)
        rows = len(args[self._batched.index(True)])
        mode = mode_of(args, rows)
        if mode in self._chosen:
            return self._chosen[mode](*args)
        if self._backend == "auto" and (Tiers.has_no_compiler or self._forgone.get(mode, 0) < self._compile_seconds()):
            start = time.perf_counter()
            results = self.eager(*args)
            expected, saving = self._expected_seconds(rows)
            seconds = (time.perf_counter() - start) * (WITH_BACKWARD if results[0].requires_grad else 1)
            self._forgone[mode] = self._forgone.get(mode, 0) + seconds * saving / expected
            return results
        with self._lock:
            if mode not in self._chosen:
                self._chosen[mode] = self._promoted(args, rows)
        return self._chosen[mode](*args)

    def _expected_seconds(self, rows: int) -> tuple[float, float]:
        """How long an eager call takes, and how much of that compiling would save. It does nothing for products."""
        work = self._work
        fusable = work.passes * PER_OP + rows * work.elements * PER_ELEMENT
        total = PER_OP + fusable + rows * work.multiply_adds * PER_MULTIPLY_ADD
        return total, fusable * (1 - 1 / max(work.passes, 1)) / 2 - COMPILED_CALL

    def _compile_seconds(self) -> float:
        return (COMPILE if Tiers.has_compiled else FIRST_COMPILE) + COMPILE_PER_OP * self._work.passes

    def _promoted(self, args: Sequence[Tensor], rows: int) -> Code:
        # Autocast would not narrow a product that is spelt out.
        graph = self._graph if autocast_of(args[0]) else spell_out_thin_products(self._graph, _follows_activation)
        compiled = Compiled(lambda: self._emit(graph), self.eager, self._batched)
        try:
            _exercise(compiled, args)  # the backward pass is compiled on first use, and may fail too
        except torch_private.compile_error() as error:
            return self._failed(error)
        Tiers.has_compiled = True
        mode = f"at {rows:,} rows {'with' if torch.is_grad_enabled() else 'without'} gradients"
        if self._backend == "inductor":
            self._note(f"compiled {mode}, as asked")
            return compiled
        before, after = _best_times([self.eager, compiled], args)
        verdict = "compiled" if after < before else "stayed eager"
        self._note(f"{verdict} {mode}: a call takes {before * 1e3:.3g} ms eagerly and {after * 1e3:.3g} ms compiled")
        return compiled if after < before else self.eager

    def _failed(self, error: Exception) -> Code:
        no_compiler = "InvalidCxxCompiler" in str(error)
        reason = "it found no working C++ compiler" if no_compiler else str(error).strip().partition("\n")[0]
        if self._backend == "inductor":
            hint = ("install g++ or clang++, or " if no_compiler else "") + 'use backend="eager"'
            raise BackendError(f"torch.compile failed: {reason}", help=hint) from error
        if not (no_compiler and Tiers.has_no_compiler):
            doubt(f"the formula will go on running eagerly, because torch.compile failed: {reason}")
        Tiers.has_no_compiler |= no_compiler
        self._note(f"stayed eager: {reason}")
        return self.eager


def _follows_activation(product: Node) -> bool:
    """Whether fusing would spare writing an operand out. One that is in memory anyway, the library reads faster."""
    return any(arg.op.elementwise and N in arg.shape for arg in product.args)


def _exercise(code: Code, args: Sequence[Tensor]) -> None:
    """A call and its backward pass, which leave the caller's gradients, hooks and checkpoints alone."""
    copies = [arg.detach().requires_grad_(arg.requires_grad and torch.is_grad_enabled()) for arg in args]
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor):
        (result,) = code(*copies)
        if result.requires_grad:
            wanted = [copy for copy in copies if copy.requires_grad]
            torch.autograd.grad(result, wanted, torch.ones_like(result), allow_unused=True)
    if result.is_cuda:
        torch.cuda.synchronize(result.device)


def _best_times(candidates: Sequence[Code], args: Sequence[Tensor]) -> list[float]:
    best = [math.inf] * len(candidates)
    for _ in range(TRIALS):
        for index, code in enumerate(candidates):
            start = time.perf_counter()
            _exercise(code, args)
            best[index] = min(best[index], time.perf_counter() - start)
    return best
