"""The back end itself: a graph goes through the generator and the C compiler once per process."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mxjit.backends.costs import Estimate, eager
from mxjit.backends.interface import Function, StepLoop
from mxjit.backends.native import sweeps
from mxjit.backends.native.blocking import choose_blocking, load_of
from mxjit.backends.native.cache import load_library
from mxjit.backends.native.calls import Kernel
from mxjit.backends.native.cost import estimate_cost
from mxjit.backends.native.emit import emit
from mxjit.backends.native.runtime import NativeFunction, NativeLoop, count_rows
from mxjit.backends.native.schedule import Schedule, prepare, schedule
from mxjit.backends.native.solves import Solver, SolvingFunction, SolvingLoop
from mxjit.backends.native.solves.source import source_of
from mxjit.backends.native.target import Target, allowed_threads, host
from mxjit.backends.native.toolchain import find_compiler, require_compiler
from mxjit.ir import ops
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.types import FLOATS, Array, N, Type
from mxjit.passes.solves.building import has_solves

REMEMBERED_KERNELS = 64
SOLVES_BUILD_SECONDS = 1.0
# A graph that cannot be split is built for a number of rows: a power of two, so that builds are few, and at least this.
FEWEST_WHOLE_ROWS = 32


@dataclass(frozen=True)
class NativeBackend:
    """Runs graphs as generated C. `threads` is the most to use; it never changes a result."""

    threads: int | None = None
    target: Target = field(default_factory=host)
    name = "native"

    def function(self, graph: Graph) -> Function:
        if has_solves(graph):
            return self._solving(graph)
        splits = sweeps.can_split(graph)
        general = _kernels.get(graph, self.target, None if splits else FEWEST_WHOLE_ROWS, is_step=False)

        def kernel_for(rows: int) -> Kernel:
            if splits or rows <= FEWEST_WHOLE_ROWS:
                return general
            return _kernels.get(graph, self.target, 1 << (rows - 1).bit_length(), is_step=False)

        is_interruptible = not sweeps.has_totals(graph)
        return NativeFunction(_row_types(graph), kernel_for, self._threads(), load_of(graph).per_row, is_interruptible)

    def loop(self, step: Graph, data: Mapping[str, Array], batch_size: int) -> StepLoop:
        if batch_size < 1:
            raise InvalidIR(f"a batch cannot have {batch_size} rows")
        if has_solves(step):
            return SolvingLoop(self._solving(step), data, batch_size)
        kernel = _kernels.get(step, self.target, batch_size, is_step=True)
        return NativeLoop(kernel, data, count_rows(data, _row_types(step)), batch_size, self._threads())

    def _solving(self, graph: Graph) -> SolvingFunction:
        require_compiler()
        solver = Solver(self.threads, self.target)
        for node in graph.nodes:
            if node.op is ops.solve:
                solver.has_kernel(node)  # a compiler that fails does so now
        return SolvingFunction(graph, solver)

    def _threads(self) -> int:
        return max(1, self.threads or allowed_threads())


def available() -> bool:
    """Whether there is a C compiler."""
    return find_compiler() is not None


def source(graph: Graph, batch_size: int | None = None, target: Target | None = None) -> str:
    """The C for `loop` on batches of this size, or without one for `function`. No compiler is needed."""
    if has_solves(graph):
        bodies = (node.attrs["body"] for node in graph.nodes if node.op is ops.solve)
        sources = filter(None, (source_of(body, target or host()) for body in bodies))
        return "\n".join(["/* Only solves are in C, each as a file of its own. The rest runs in NumPy. */", *sources])
    rows = batch_size if batch_size or sweeps.can_split(graph) else FEWEST_WHOLE_ROWS
    return emit(plan(graph, target or host(), rows, is_step=batch_size is not None))


def estimate(graph: Graph, batch_size: int, threads: int | None = None) -> Estimate:
    """The time to build this step, and to run it once."""
    if has_solves(graph):  # NumPy's calls are as quick as torch's, and need no import
        return replace(eager(Work.of(runs(graph), batch_size), "cpu"), build_seconds=SOLVES_BUILD_SECONDS)
    return estimate_cost(graph, host(), batch_size, threads or allowed_threads())


def plan(graph: Graph, target: Target, rows: int | None, *, is_step: bool) -> Schedule:
    if is_step:
        inputs = graph.named_inputs()
        for name, node in graph.outputs.items():
            if N in node.shape or name not in inputs or inputs[name].type != node.type or node.dtype not in FLOATS:
                raise InvalidIR(f"the step's output {name} does not match an input of floats")
    prepared = prepare(graph)
    return schedule(prepared, target, choose_blocking(prepared, target, rows), is_step)


def _row_types(graph: Graph) -> dict[str, Type]:
    return {name: node.type for name, node in graph.named_inputs().items() if N in node.shape}


class _Kernels:
    """The kernels that this process used last, by the text of their graphs."""

    def __init__(self) -> None:
        self._texts: weakref.WeakKeyDictionary[Graph, str] = weakref.WeakKeyDictionary()
        self._slots: OrderedDict[object, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, graph: Graph, target: Target, rows: int | None, *, is_step: bool) -> Kernel:
        compiler = require_compiler()
        with self._lock:
            if graph not in self._texts:
                self._texts[graph] = str(graph)
            key = (self._texts[graph], target, rows, is_step, compiler)
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > REMEMBERED_KERNELS:
                self._slots.popitem(last=False)
        # Threads that want the same kernel wait for one build; different kernels are built side by side.
        with slot.lock:
            if slot.kernel is None:
                planned = plan(graph, target, rows, is_step=is_step)
                slot.kernel = Kernel(planned, load_library(emit(planned), target.flags, compiler))
            return slot.kernel


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    kernel: Kernel | None = None


_kernels = _Kernels()
