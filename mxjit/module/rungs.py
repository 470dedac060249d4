"""The two ways up from eager code: what each would save, what it costs to build, and building it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeAlias

import torch
from torch import Tensor, fx

from mxjit.backends import torch_private
from mxjit.backends.native import available, sweeps
from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.cache import note_of
from mxjit.backends.native.cost import build_seconds
from mxjit.backends.native.target import host as host_target
from mxjit.backends.native.tensors import Costs, build
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N
from mxjit.module.compiled import LARGE_BATCH, Code, Compiled, autocast_of
from mxjit.module.native import Native, host
from mxjit.passes.decompose import spell_out_thin_products

# Rough costs on one CPU core, in seconds. Only their orders of magnitude matter.
PER_OP = 2e-6
PER_ELEMENT = 4e-10
PER_MULTIPLY_ADD = 2e-11
COMPILED_CALL = 1e-4
FIRST_COMPILE = 25.0
COMPILE = 3.0
COMPILE_PER_OP = 0.05
# However long a kernel is expected to take to build, nobody waits longer than this for it to be tried.
LONGEST_WAIT = 1.5
# A kernel's expected time may be too long by this factor.
DOUBT = 4
# A backward pass has about three times the code of its forward pass.
BUILD_WITH_BACKWARD = 4


class Mode(NamedTuple):
    rows: int
    # Whether each argument needs a gradient, or nothing if none does.
    wanted: tuple[bool, ...]
    autocast: torch.dtype | None

    @staticmethod
    def of(args: Sequence[Tensor]) -> Mode:
        wanted = tuple([arg.requires_grad for arg in args]) if torch.is_grad_enabled() else ()
        return Mode(len(args[0]), wanted if any(wanted) else (), autocast_of(args[0]))

    def __str__(self) -> str:
        return f"at {self.rows:,} rows {'with' if self.wanted else 'without'} gradients"


class NativeRung:
    verdict, adverb = "went native", "natively"
    # A fact about this process rather than about one graph.
    has_failed: ClassVar[bool] = False

    def __init__(self, graph: Graph, eager: Code, dtype: torch.dtype, device: torch.device) -> None:
        self._graph, self._eager, self._dtype, self._device = graph, eager, dtype, device
        self._built: dict[tuple[tuple[bool, ...], Blocking], Native] = {}
        # The seconds that calls have lost by running in blocks that were chosen for another size.
        self._lost: Counter[tuple[tuple[bool, ...], Blocking]] = Counter()
        self._blockings: dict[int, Blocking] = {}
        self._notes: dict[Hashable, Path | None] = {}

    @property
    def obstacle(self) -> str | None:
        if self._device.type != "cpu":
            return f"native kernels for modules run on the CPU, not on {self._device.type}"
        if self._dtype not in (torch.float32, torch.float64):
            return f"native kernels compute in float32 or float64, not in {str(self._dtype).removeprefix('torch.')}"
        return "the rows of a batch depend on each other" if sweeps.has_totals(self._graph) else None

    def may_pay(self, rows: int) -> bool:
        return not (self.obstacle or NativeRung.has_failed) and available()

    def size_class(self, rows: int) -> Hashable:
        return self._blocking(rows), rows.bit_length() // 2

    def serves(self, mode: Mode) -> bool:
        return mode.autocast is None

    def saving(self, rows: int, seconds: float) -> float:
        return max(0.0, seconds - self._costs.seconds(self._blocking(rows), rows) / DOUBT)

    def build_seconds(self, mode: Mode) -> float:
        if (mode.wanted, self._blocking(mode.rows)) not in self._notes and (note := self._note(mode)) and note.exists():
            return 0
        return 0 if (mode.wanted, self._blocking(mode.rows)) in self._built else self._build_seconds(mode)

    def build(self, mode: Mode, args: Sequence[Tensor]) -> Code:
        key = mode.wanted, self._blocking(mode.rows)
        if key not in self._built:
            wanted = list(itertools.compress(self._graph.named_inputs(), mode.wanted))
            kernels = build(self._graph, wanted, key[1], host_target(), host())
            self._built[key] = Native(self._graph, kernels, self._eager)
            with suppress(OSError):
                if note := self._note(mode):
                    note.touch()
        return self._built[key].call

    def as_asked(self, mode: Mode, args: Sequence[Tensor], note: Callable[[str], None]) -> tuple[Code, bool]:
        """The code, and whether it is the last word.

        Any kernel serves any size, so another is built only once counts say that it would have repaid that.
        """
        best = self._blocking(mode.rows)
        others = {blocking: native for (wanted, blocking), native in self._built.items() if wanted == mode.wanted}
        if others and best not in others:
            seconds = {each: self._costs.seconds(each, mode.rows) for each in [*others, best]}
            nearest = min(others, key=seconds.__getitem__)
            self._lost[mode.wanted, best] += seconds[nearest] - seconds[best]  # type: ignore[assignment]
            if self._lost[mode.wanted, best] < self._build_seconds(mode):
                return others[nearest].call, False
        code = self.build(mode, args)
        if best not in others:
            note(f"went native {mode}, as asked")
        return code, True

    def forget(self, mode: Mode) -> None:
        """A kernel that lost is not worth trying at once in later processes."""
        with suppress(OSError):
            if note := self._note(mode):
                note.unlink()

    def is_news(self, error: BackendError) -> bool:
        was_known, NativeRung.has_failed = NativeRung.has_failed, True
        return not was_known

    @cached_property
    def _costs(self) -> Costs:
        return Costs.of(self._graph, host_target())

    @cached_property
    def _forward_build_seconds(self) -> float:
        return build_seconds(self._graph)

    def _build_seconds(self, mode: Mode) -> float:
        return min(LONGEST_WAIT, self._forward_build_seconds * (BUILD_WITH_BACKWARD if mode.wanted else 1))

    def _blocking(self, rows: int) -> Blocking:
        return self._blockings.get(rows) or self._blockings.setdefault(rows, self._costs.best(rows))

    def _note(self, mode: Mode) -> Path | None:
        key = mode.wanted, self._blocking(mode.rows)
        if key not in self._notes:
            self._notes[key] = note_of(repr((str(self._graph), *key, host_target())))
        return self._notes[key]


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
        total = PER_OP + fusable + rows * work.multiply_adds * PER_MULTIPLY_ADD
        saved = fusable * (1 - 1 / max(work.passes, 1)) / 2 - COMPILED_CALL
        return 0 if InductorRung.has_no_compiler else seconds * saved / total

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
        compiled = Compiled(lambda: self._emit(graph), self._eager, [N in node.shape for node in graph.inputs])
        try:
            exercise(compiled, args)  # the backward pass is compiled on first use, and may fail too
        except torch_private.compile_error() as error:
            raise _failure(error) from error
        InductorRung.has_compiled = True
        self._built[self._key(mode)] = compiled
        return compiled

    def as_asked(self, mode: Mode, args: Sequence[Tensor], note: Callable[[str], None]) -> tuple[Code, bool]:
        code = self.build(mode, args)
        note(f"compiled {mode}, as asked")
        return code, True

    def forget(self, mode: Mode) -> None:
        pass

    def is_news(self, error: BackendError) -> bool:
        was_known, is_missing = InductorRung.has_no_compiler, _lacks_compiler(error.__cause__)
        InductorRung.has_no_compiler |= is_missing
        return not (is_missing and was_known)

    @cached_property
    def _work(self) -> Work:
        """For one row."""
        return Work.of(((node, times) for node, times in runs(self._graph) if N in node.shape), rows=1)

    def _key(self, mode: Mode) -> Hashable:
        return mode.wanted, mode.autocast, self.size_class(mode.rows)


Rung: TypeAlias = NativeRung | InductorRung


def exercise(code: Code, args: Sequence[Tensor]) -> None:
    """A call and its backward pass, which leave the caller's gradients, hooks and checkpoints alone."""
    copies = [arg.detach().requires_grad_(arg.requires_grad and torch.is_grad_enabled()) for arg in args]
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor):
        (result,) = code(*copies)
        if result.requires_grad:
            wanted = [copy for copy in copies if copy.requires_grad]
            torch.autograd.grad(result, wanted, torch.ones_like(result), allow_unused=True)
    if result.is_cuda:
        torch.cuda.synchronize(result.device)


def _follows_activation(product: Node) -> bool:
    """Whether fusing would spare writing an operand out. One that is in memory anyway, the library reads faster."""
    return any(arg.op.elementwise and N in arg.shape for arg in product.args)


def _lacks_compiler(error: object) -> bool:
    return "InvalidCxxCompiler" in str(error)


def _failure(error: Exception) -> BackendError:
    is_missing = _lacks_compiler(error)
    reason = "it found no working C++ compiler" if is_missing else str(error).strip().partition("\n")[0]
    hint = ("install g++ or clang++, or " if is_missing else "") + 'use backend="eager"'
    return BackendError(f"torch.compile failed: {reason}", help=hint)
