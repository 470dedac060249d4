"""Run the jobs of a solve through its kernel."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from mxjit.backends.native.cache import load_library
from mxjit.backends.native.solves.source import source_of
from mxjit.backends.native.support import address
from mxjit.backends.native.target import Target, allowed_threads, host
from mxjit.backends.native.toolchain import Compiler, find_compiler
from mxjit.ir import interpreter, ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.solving.arrays import per_problem
from mxjit.ir.solving.jobs import Jobs, plan_jobs
from mxjit.ir.solving.stepping import Solution
from mxjit.ir.text import parse_graph
from mxjit.ir.types import Array
from mxjit.passes.solves.failures import in_numpy

# In operations on vectors: the first turn, after which threads pay, and any other, after which Python sees Ctrl-C.
FIRST_TURN = 10**6
TURN = 2 * 10**7


class _Call(ctypes.Structure):
    """Mirrors c/solve.h."""

    _fields_ = (
        ("arrays", ctypes.c_void_p * 9),
        *((name, ctypes.c_int64) for name in ("jobs", "next_job", "steps", "may_be_implicit")),
        *((name, ctypes.c_double) for name in ("rtol", "atol", "longest")),
    )


class _Kernel:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._room = ctypes.CFUNCTYPE(ctypes.c_int64)(("mxjit_room", library))()
        signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Call), ctypes.c_void_p, ctypes.c_int64)
        self._turn = signature(("mxjit_solve", library))

    def run(self, call: _Call, threads: int) -> None:
        room, is_interrupted = ctypes.create_string_buffer(self._room), False

        def finish(own: ctypes.Array[ctypes.c_char]) -> None:
            while not is_interrupted and self._turn(call, own, TURN):
                pass

        if not self._turn(call, room, FIRST_TURN):
            return
        count = min(threads - 1, call.jobs - call.next_job)
        helpers = [
            threading.Thread(target=finish, args=[ctypes.create_string_buffer(self._room)]) for _ in range(count)
        ]
        try:
            for helper in helpers:
                helper.start()
            finish(room)
            for helper in helpers:
                helper.join()
        finally:
            is_interrupted = True


@dataclass(frozen=True)
class Solver:
    """Solves in C; or in NumPy, without a compiler or for a body that is too large. `threads` changes no result."""

    threads: int | None = None
    target: Target = field(default_factory=host)

    def apply(self, node: Node, args: Sequence[Array], sizes: Any = None) -> Any:
        """As `interpreter.apply`. The operands of a solve may have more leading axes than their types say."""
        if node.op is not ops.solve:
            return interpreter.apply(node, args, sizes)
        return ops.states_at(*self.solved(node, args)).astype(np.asarray(args[0]).dtype, copy=False)

    def has_kernel(self, node: Node) -> bool:
        return _kernel_of(node.attrs["body"], self.target) is not None

    def solved(self, node: Node, args: Sequence[Array]) -> tuple[Jobs, Solution]:
        body = node.attrs["body"]
        if (kernel := _kernel_of(body, self.target)) is None:
            return in_numpy(node, args)
        time, *operands = (np.asarray(each, np.float64) for each in args)
        jobs, accuracy = plan_jobs(time, operands), ops.accuracy_of(node.attrs, np.asarray(args[0]).itemsize)
        count, table = len(jobs.problem), _table(jobs, operands, ops.varying(time, operands), body.inputs[3:])
        values = np.empty((len(jobs.stops) + 1, *body.inputs[1].shape))
        values[-1] = np.nan
        solution = Solution(values, np.empty(count), np.empty(count, np.int64), np.empty(count, np.int64))
        arrays = (table, jobs.origin, jobs.direction, jobs.stops, jobs.bounds, *solution)
        settings = accuracy.steps, accuracy.may_be_implicit, accuracy.rtol, accuracy.atol, accuracy.longest
        call = _Call(tuple(map(address, arrays)), count, 0, *settings)
        call.kept = arrays  # a helper may outlive this call by one turn, after Ctrl-C
        kernel.run(call, self.threads or allowed_threads())
        return jobs, solution


def _table(jobs: Jobs, operands: Sequence[Array], varies: Sequence[bool], inputs: Sequence[Node]) -> Array:
    """A row for each job, with the numbers of all its operands."""
    sizes = [math.prod(map(int, node.shape)) for node in inputs]
    table, start = np.empty((len(jobs.problem), sum(sizes))), 0
    for operand, own, size in zip(operands, varies, sizes, strict=True):
        table[:, start : start + size] = per_problem(operand, own, jobs.problem_shape, jobs.problem).reshape(-1, size)
        start += size
    return table


@lru_cache(maxsize=64)
def _kernel_of(body: Graph, target: Target) -> _Kernel | None:
    compiler = find_compiler()
    return _built(str(body), target, compiler) if compiler else None


@lru_cache(maxsize=64)
def _built(body: str, target: Target, compiler: Compiler) -> _Kernel | None:
    """By its text, since each pass makes a body anew."""
    source = source_of(parse_graph(body), target)
    return None if source is None else _Kernel(load_library(source, target.flags, compiler))
