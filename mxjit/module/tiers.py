"""Run one graph eagerly, as generated C or through `torch.compile`, and decide when moving up will pay."""

from __future__ import annotations

import math
import operator
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import torch
from torch import Tensor, fx

from mxjit.backends import torch_private
from mxjit.backends.fx import functions_of
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import BackendError, doubt
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import N, rough_size
from mxjit.module.compiled import PLAIN_TYPES, Code, autocast_of, is_plain
from mxjit.module.inductor_rung import InductorRung, eager_seconds
from mxjit.module.mode import Mode, exercise, unsaved
from mxjit.module.native_rung import LengthRung, NativeRung
from mxjit.passes.patterns import library, with_library_ops
from mxjit.passes.solves.building import has_solves

# A backward pass takes about twice as long as its forward pass.
WITH_BACKWARD = 3
# Two tiers are timed in turn at least, and at most, so many times. Trials end once one tier leads by this factor, which
# a busy machine does not explain, or after so many seconds.
TRIALS = (2, 9)
CLEAR_LEAD = 2
TRIAL_SECONDS = 1.5
# A closer result than this is left to eager code.
MARGIN = 1.1
MAX_LENGTHS = 256
# A weight with more entries does not fit a core's cache. Past this share of time on such weights, nothing is tried.
LARGE_WEIGHT = 2**18
LIBRARY_SHARE = 0.8

Rung: TypeAlias = NativeRung | InductorRung

_requires_grad, _is_grad_enabled = operator.attrgetter("requires_grad"), torch.is_grad_enabled
_has_hooks, _is_at_rest = torch_private.has_saved_tensor_hooks, torch_private.is_at_rest
_are_plain = PLAIN_TYPES.issuperset
# Each is worth one warning in a process.
_failures: set[str] = set()


@dataclass
class _Account:
    """The rungs that one mode of calling has yet to try, and the time that the first would have saved so far."""

    rungs: list[Rung]
    forgone: float = 0


class Tiers:
    """With "auto", a mode of calling moves up once the time that this would have saved exceeds the time to build.

    Both versions are then timed. If the new one is faster it stays, and otherwise the next rung gets its turn.
    """

    def __init__(
        self,
        graph: Graph,
        eager: Code,
        emit: Callable[[Graph], fx.GraphModule],
        backend: str,
        dtype: torch.dtype,
        device: torch.device,
        note: Callable[[str], None],
    ) -> None:
        self.eager, self._backend, self._note = eager, backend, note
        self._graph, self._placement = graph, (dtype, device)
        self._native, self._inductor = NativeRung(graph, eager, dtype, device), InductorRung(graph, eager, emit)
        self._by_lengths: dict[Hashable, tuple[NativeRung, dict[object, Code]]] = {}
        # Trials and second derivatives call code again, which a user's function might notice.
        self._obstacle = "the formula calls a function of yours" if functions_of(graph) else None
        # No tier sees into a solve, which is nearly all the work.
        self._has_solves = has_solves(graph)
        self._codes: dict[object, Code] = {}
        # The native code that calls have settled on, by `kernel_key`. It needs no guard, and declines what is unsuited.
        self.kernels: dict[object, Code] = {}
        self._batched = [place for place, node in enumerate(graph.inputs) if N in node.shape]
        self._unsaved: dict[tuple[bool, ...], frozenset[int]] = {(): frozenset()}
        self._lock = threading.RLock()

    def code_for(self, rows: int, lengths: Mapping[str, int]) -> Code:
        """What to call for batches of this size. Where moving up could never pay, it keeps no accounts."""
        if self._backend == "eager" or rows == 0 or not (rungs := self._rungs(rows)):
            return self.eager
        if not lengths or rungs[0] is not self._native:
            return self._code(self._codes, rungs, rows, self.eager)
        # One compilation serves all lengths, so they share its account. A kernel serves one.
        key, is_first = tuple(lengths.items()), self._backend == "native" and not self._by_lengths
        with self._lock:
            known = self._by_lengths.pop(key, None)
            rung, codes = known or (LengthRung(self._graph, self.eager, *self._placement, lengths, is_first), {})
            self._by_lengths[key] = rung, codes
            if len(self._by_lengths) > MAX_LENGTHS:
                del self._by_lengths[next(iter(self._by_lengths))]
        return self._code(codes, [rung], rows, self._code(self._codes, rungs[1:], rows, self.eager))

    def _code(self, codes: dict[object, Code], rungs: Sequence[Rung], rows: int, below: Code) -> Code:
        if not rungs:
            return below
        kind = tuple(rung.size_class(rows) for rung in rungs)
        return codes.get(kind) or codes.setdefault(kind, self._dispatcher(rungs, below))

    def _rungs(self, rows: int) -> list[Rung]:
        if self._backend == "auto":
            is_bound = self._has_solves or (self._placement[1].type == "cpu" and self._is_bound_by_products(rows))
            if self._obstacle or is_bound:
                return []
            return [rung for rung in (self._native, self._inductor) if rung.may_pay(rows)]
        if not (obstacle := self._obstacle or (self._backend == "native" and self._native.obstacle)):
            return [self._native if self._backend == "native" else self._inductor]
        if not self._codes:
            self._codes[None] = self.eager
            self._note(f"stayed eager: {obstacle}")
        return []

    def _is_bound_by_products(self, rows: int) -> bool:
        """Whether nearly all the time goes to products with large weights, which no tier does better than torch."""
        large, whole = self._works
        return eager_seconds(large, rows) > LIBRARY_SHARE * eager_seconds(whole, rows)

    @cached_property
    def _works(self) -> tuple[Work, Work]:
        nodes = [(node, times) for node, times in runs(with_library_ops(self._graph)) if N in node.shape]
        large = [(node, times) for node, times in nodes if node.op is library.attention or _has_large_weight(node)]
        return Work.of(large if any(_has_large_weight(node) for node, _ in large) else [], 1), Work.of(nodes, 1)

    def _dispatcher(self, rungs: Sequence[Rung], below: Code) -> Code:
        """For batches of about one size. It is a closure because this is the path of every call."""
        eager = self.eager
        chosen: dict[object, Code] = {}
        accounts: dict[object, _Account] = {}

        def run(*args: Tensor) -> tuple[Tensor, ...]:
            key: object = _is_grad_enabled() and (_has_hooks(), *map(_requires_grad, args))
            if not (_is_at_rest() and _are_plain(map(type, args))):
                if not is_plain(args) or torch_private.has_observers():
                    return eager(*args)
                if autocast := autocast_of(args[0]):
                    key = autocast, key
            if code := chosen.get(key):
                return code(*args) or eager(*args)
            mode = Mode.of(args)
            with self._lock:
                account = accounts.setdefault(key, _Account([rung for rung in rungs if rung.serves(mode)]))
                is_native = any(isinstance(rung, NativeRung) for rung in account.rungs[:1])
                code = chosen.get(key) or self._moved_up(account, mode, args)
                # A checkpoint runs a call again later, and expects the same code.
                if not account.rungs or (mode.wanted and _has_hooks()):
                    chosen[key] = code or below
                    if code and is_native and (exact := kernel_key(args)):
                        self.kernels[exact] = code
                    if account.rungs and not code:
                        self._note(f"stayed eager {mode}: a checkpoint needs the same code each time")
            return (code(*args) or eager(*args)) if code else self._on_account(account, mode, args, below)

        return run

    def _moved_up(self, account: _Account, mode: Mode, args: Sequence[Tensor]) -> Code | None:
        """The code to run in place of the eager code. Once the matter is settled, the account has no rungs left."""
        if not account.rungs:
            return None
        rung = account.rungs[0]
        if self._backend != "auto":
            if isinstance(rung, LengthRung) and not rung.is_first and account.forgone < rung.build_seconds(mode):
                return None
            code, is_final = rung.as_asked(mode, args, self._note)
            account.rungs = [] if is_final else account.rungs
            return _forgiving(code, self._spared(mode, args))
        if account.forgone < rung.build_seconds(mode):
            return None
        faster = self._if_faster(rung, mode, args)
        account.rungs, account.forgone = [] if faster else account.rungs[1:], 0
        return faster

    def _if_faster(self, rung: Rung, mode: Mode, args: Sequence[Tensor]) -> Code | None:
        try:
            code = _forgiving(rung.build(mode, args), self._spared(mode, args))
            before, after = _best_times([self.eager, lambda *args: code(*args) or self.eager(*args)], args)
        except BackendError as error:
            if error.message not in _failures:
                _failures.add(error.message)
                advice = f"; {error.help}" if error.help else ""
                doubt(f"the formula will go on running eagerly, because {error.message}{advice}")
            self._note(f"stayed eager: {error.message}")
            return None
        times = f"a call takes {before * 1e3:.3g} ms eagerly and {after * 1e3:.3g} ms {rung.adverb}"
        is_faster = after * MARGIN < before
        self._note(f"{rung.verdict if is_faster else 'stayed eager'} {mode}: {times}")
        if not is_faster:
            rung.forget(mode)
        return code if is_faster else None

    def _spared(self, mode: Mode, args: Sequence[Tensor]) -> frozenset[int]:
        """The places of the inputs that eager code does not save, so that a caller may change them in place."""
        if mode.wanted not in self._unsaved:
            self._unsaved[mode.wanted] = unsaved(self.eager, args, self._batched)
        return self._unsaved[mode.wanted]

    def _on_account(self, account: _Account, mode: Mode, args: Sequence[Tensor], code: Code) -> tuple[Tensor, ...]:
        start = time.perf_counter()
        results = code(*args)
        seconds = (time.perf_counter() - start) * (WITH_BACKWARD if results[0].requires_grad else 1)
        account.forgone += sum(rung.saving(mode.rows, seconds) for rung in account.rungs[:1])
        return results


def kernel_key(args: Sequence[Tensor]) -> object:
    """None for a call that something is watching, which a kernel cannot serve."""
    if not (_is_at_rest() and _are_plain(map(type, args))):
        return None
    return len(args), args[0].shape, _is_grad_enabled() and (_has_hooks(), *map(_requires_grad, args))


def _has_large_weight(node: Node) -> bool:
    weights = [arg for arg in node.args if N not in arg.shape] if node.op.cost(node).kind == "product" else []
    return any(rough_size(weight.shape) > LARGE_WEIGHT for weight in weights)


def _forgiving(code: Code, spared: frozenset[int]) -> Code:
    """Compiled code saves every input. It gets copies of these, so that `h += model(h)` works on every tier."""
    if not spared:
        return code
    return lambda *args: code(*[arg.clone() if place in spared else arg for place, arg in enumerate(args)])


def _best_times(candidates: Sequence[Code], args: Sequence[Tensor]) -> list[float]:
    best, deadline = [math.inf] * len(candidates), time.perf_counter() + TRIAL_SECONDS
    for trial in range(max(TRIALS)):
        if trial >= min(TRIALS) and (max(best) > CLEAR_LEAD * min(best) or time.perf_counter() > deadline):
            break
        for index, code in enumerate(candidates):
            start = time.perf_counter()
            exercise(code, args)
            best[index] = min(best[index], time.perf_counter() - start)
    return best
