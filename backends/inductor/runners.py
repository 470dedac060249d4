"""Three ways to repeat a compiled step: inside generated C++, from a CUDA graph, or from Python."""

from __future__ import annotations

import threading
import types
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from mxjit.backends import torch_private
from mxjit.backends.failures import cause_of, remedy_for
from mxjit.backends.fx.solves import OPAQUE
from mxjit.backends.inductor.step import PackedStep
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import BackendError

# (steps to take, state, staged batches, fixed values) -> the state afterwards.
Runner: TypeAlias = Callable[[int, Tensor, Sequence[Tensor], Sequence[Tensor]], Tensor]

KEPT_RUNNERS = 16
# Below this much work in a step, waking a second thread costs more than it saves.
PARALLEL_MULTIPLY_ADDS = 2.5e6
# Of the two CUDA graphs. The second takes what the first leaves over.
STEPS_PER_REPLAY = (16, 1)

_runners: OrderedDict[tuple[str, int, torch.device, str], Runner] = OrderedDict()
_compiling = threading.Lock()


def compiled_runner(step: PackedStep) -> Runner:
    """The fastest runner that this torch can build. Compiles once per step, batch size, device and precision."""
    key = (str(step.graph), step.batch_size, step.device, step.matmul_precision)
    with _compiling:
        if key not in _runners:
            _runners[key] = _first_that_builds(step)
        _runners.move_to_end(key)
        if len(_runners) > KEPT_RUNNERS:
            _runners.popitem(last=False)
        return _runners[key]


def _first_that_builds(step: PackedStep) -> Runner:
    # `while_loop` and `scan` are prototypes in torch, and a step that waits for the host cannot be captured, so the
    # plain compiled step stands behind both.
    ways: list[Callable[[PackedStep], Runner]] = [CudaGraphs if step.device.type == "cuda" else in_while_loop]
    # A solve or a special function is a custom op, which returns to Python at every step anyway.
    is_opaque = any(node.op in OPAQUE for node, _ in runs(step.graph))
    for way in (from_python,) if is_opaque else (*ways, from_python):
        try:
            runner = way(step)
            runner(1, *step.blank_arguments())
        except RuntimeError as error:
            failure = error
        else:
            return runner
    raise BackendError(
        f"torch.compile cannot build the training step: {cause_of(failure)}",
        help=remedy_for(failure) or "choose the back end 'auto' or 'eager'",
    ) from failure


def in_while_loop(step: PackedStep) -> Runner:
    while_loop = torch_private.compiled_loop("while_loop")
    stepped = step.emitted(rolled=True)

    def run(count: Tensor, state: Tensor, batches: Sequence[Tensor], fixed: Sequence[Tensor]) -> Any:
        def advance(index: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            return index + 1, stepped(index, state, batches, fixed)

        return while_loop(lambda index, _: index < count, advance, (torch.zeros_like(count), state))[1]

    compiled = _compiled(run, step, cpp_wrapper=True)
    return lambda count, *arguments: compiled(torch.tensor(count), *arguments)


def from_python(step: PackedStep) -> Runner:
    advance = _in_place(step)

    def run(count: int, state: Tensor, batches: Sequence[Tensor], fixed: Sequence[Tensor]) -> Tensor:
        index = state.new_zeros((), dtype=torch.int64)
        for _ in range(count):
            advance(index, state, batches, fixed)
        return state

    return run


class CudaGraphs:
    """A graph replays on fixed addresses, so arguments are copied in, and the batch's index lives on the device."""

    def __init__(self, step: PackedStep) -> None:
        # A graph holds only the addresses of the step's constants. This holds the constants.
        self._advance = _in_place(step)
        self._state, self._batches, self._fixed = step.blank_arguments()
        self._index = self._state.new_zeros((), dtype=torch.int64)
        self._tables = [place for place, name in enumerate(step.fixed) if name in step.tables]
        self._in_use = threading.Lock()
        with torch.cuda.device(step.device):
            # torch's own stream for captures belongs to whichever device captured first.
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            stream.wait_stream(torch.cuda.current_stream())
            # Also around the captures, since one that fails does not give the caller's stream back.
            with torch.cuda.stream(stream):
                # This compiles, tunes and gives the stream its cuBLAS workspace, none of which can be captured.
                self._step()
                stream.synchronize()
                self._graphs = {steps: self._captured(steps, stream) for steps in STEPS_PER_REPLAY}

    def __call__(self, count: int, state: Tensor, batches: Sequence[Tensor], fixed: Sequence[Tensor]) -> Tensor:
        with self._in_use:
            for own, given in zip([self._state, *self._batches, *self._fixed], [state, *batches, *fixed], strict=True):
                own.copy_(given)
            self._index.zero_()
            for steps, graph in self._graphs.items():
                replays, count = divmod(count, steps)
                for _ in range(replays):
                    graph.replay()
            for place in self._tables:
                fixed[place].copy_(self._fixed[place])
            return self._state.clone()

    def _step(self) -> None:
        self._advance(self._index, self._state, self._batches, self._fixed)

    def _captured(self, steps: int, stream: torch.cuda.Stream) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # By default, any other thread that used CUDA meanwhile would spoil the capture.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            for _ in range(steps):
                self._step()
        return graph


def _in_place(step: PackedStep) -> Callable[..., None]:
    # A rolled scan asks the host after each step, which a CUDA graph cannot hold.
    stepped = step.emitted(rolled=False)

    def advance(index: Tensor, state: Tensor, batches: Sequence[Tensor], fixed: Sequence[Tensor]) -> None:
        state.copy_(stepped(index, state, batches, fixed))
        index.add_(1)

    return _compiled(advance, step)


def _compiled(function: Callable[..., Any], step: PackedStep, **options: Any) -> Callable[..., Any]:
    # torch counts recompilations per code object, and gives up after eight.
    own = types.FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)
    if Work.of(runs(step.graph), step.batch_size).multiply_adds < PARALLEL_MULTIPLY_ADDS:
        options["cpp.threads"] = 1
    compiled = torch.compile(own, fullgraph=True, dynamic=False, options=options)
    return torch.no_grad()(compiled)
