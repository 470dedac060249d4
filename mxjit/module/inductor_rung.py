"""The way up from eager code to `torch.compile`: what it would save, what it costs to build, and building it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import ClassVar

from torch import Tensor, fx

from mxjit.backends import torch_private
from mxjit.backends.failures import cause_of, lacks_compiler, remedy_for
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N
from mxjit.module.compiled import LARGE_BATCH, Code, Compiled
from mxjit.module.mode import Mode, exercise
from mxjit.passes.decompose import spell_out_thin_products

# Rough costs on one CPU core, in seconds. Only their orders of magnitude matter.
PER_OP = 2e-6
PER_ELEMENT = 4e-10
PER_MULTIPLY_ADD = 2e-11
COMPILED_CALL = 1e-4
FIRST_COMPILE = 25.0
COMPILE = 3.0
COMPILE_PER_OP = 0.05


def eager_seconds(work: Work, rows: int) -> float:
    """For the work of one row."""
    return (1 + work.passes) * PER_OP + rows * (work.elements * PER_ELEMENT + work.multiply_adds * PER_MULTIPLY_ADD)


class InductorRung:
    verdict, adverb = "compiled", "compiled"
    # Facts about this process rather than about one graph.
    has_compiled: ClassVar[bool] = False
    has_no_compiler: ClassVar[bool] = False

    def __init__(self, graph: Graph, eager: Code, emit: Callable[[Graph], fx.GraphModule]) -> None:
        self._graph, self._eager, self._emit = graph, eager, emit
        self._built: dict[Hashable, Compiled] = {}

    def may_pay(self, rows: int) -> bool:
        return self.saving(rows, 1) > 0

    def size_class(self, rows: int) -> Hashable:
        return rows == 1, rows > LARGE_BATCH

    def serves(self, mode: Mode) -> bool:
        return True

    def saving(self, rows: int, seconds: float) -> float:
        """Compiling fuses the passes over memory, and does nothing for products."""
        work = self._work
        fusable = work.passes * PER_OP + rows * work.elements * PER_ELEMENT
        saved = fusable * (1 - 1 / max(work.passes, 1)) / 2 - COMPILED_CALL
        return 0 if InductorRung.has_no_compiler else seconds * saved / eager_seconds(work, rows)

    def build_seconds(self, mode: Mode) -> float:
        if self._key(mode) in self._built:
            return 0
        distinct = self._work.calls - self._work.repeats
        return (COMPILE if InductorRung.has_compiled else FIRST_COMPILE) + COMPILE_PER_OP * distinct

    def build(self, mode: Mode, args: Sequence[Tensor]) -> Code:
        if self._key(mode) in self._built:
            return self._built[self._key(mode)]
        # Autocast would not narrow a product that is spelt out.
        graph = self._graph if mode.autocast else spell_out_thin_products(self._graph, _follows_activation)
        compiled = Compiled(lambda: self._emit(graph), self._eager, graph)
        try:
            exercise(compiled, args)  # the backward pass is compiled on first use, and may fail too
        except torch_private.compile_error() as error:
            InductorRung.has_no_compiler |= lacks_compiler(error)
            remedy = remedy_for(error) or 'use backend="eager"'
            raise BackendError(f"torch.compile failed: {cause_of(error)}", help=remedy) from error
        InductorRung.has_compiled = True
        self._built[self._key(mode)] = compiled
        return compiled

    def as_asked(self, mode: Mode, args: Sequence[Tensor], note: Callable[[str], None]) -> tuple[Code, bool]:
        code = self.build(mode, args)
        note(f"compiled {mode}, as asked")
        return code, True

    def forget(self, mode: Mode) -> None:
        pass

    @cached_property
    def _work(self) -> Work:
        """For one row."""
        return Work.of(((node, times) for node, times in runs(self._graph) if N in node.shape), rows=1)

    def _key(self, mode: Mode) -> Hashable:
        return mode.wanted, mode.autocast, self.size_class(mode.rows)


def _follows_activation(product: Node) -> bool:
    """Whether fusing would spare writing an operand out. One that is in memory anyway, the library reads faster."""
    return any(arg.op.elementwise and N in arg.shape for arg in product.args)
