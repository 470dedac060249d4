"""One contestant's calls, and their times."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from mxjit.backends import torch_private
from mxjit.ir.errors import BackendError
from mxjit.module.benchmark.peers import leaves_of, results_of

# A repeat makes calls for this long. There are at least, and at most, so many; the latter only within so many seconds.
REPEAT_SECONDS = 0.005
REPEATS = (5, 25)
MOST_SECONDS = 2.0


@dataclass
class Pass:
    """The forward pass without gradients, or both passes."""

    call: Callable[[], object]
    with_backward: bool
    results: Sequence[Tensor]
    first_seconds: float
    # For one call, in each repeat.
    seconds: list[float] = field(default_factory=list)

    def timed(self, count: int) -> float:
        with torch.set_grad_enabled(self.with_backward):
            began = _clock(self.results)
            for _ in range(count):
                self.call()
            return (_clock(self.results) - began) / count


@dataclass
class Side:
    name: str
    function: Callable[..., Any]
    inputs: Sequence[Tensor]
    failure: str | None = None

    @cached_property
    def passes(self) -> list[Pass]:
        """Each after its first call, which builds it."""
        try:
            return [each for each in (self._forward(), self._both()) if each]
        except (BackendError, torch_private.compile_error()) as error:
            self.failure = getattr(error, "message", str(error)).strip().partition("\n")[0]
            return []

    def _forward(self) -> Pass:
        function, inputs, began = self.function, self.inputs, time.perf_counter()
        with torch.no_grad():
            results = results_of(function(*inputs))
        return Pass(lambda: function(*inputs), False, results, _clock(results) - began)

    def _both(self) -> Pass | None:
        """No `.grad` is touched."""
        function, began = self.function, time.perf_counter()
        inputs = [each.detach().requires_grad_(each.requires_grad) for each in self.inputs]
        with torch.enable_grad():
            results = results_of(returned := function(*inputs))
        if not (leaves := leaves_of(results)):
            return None
        cotangents = [torch.ones_like(each) for each in results if each.requires_grad]

        def backward(returned: Any) -> object:
            ends = returned if isinstance(returned, Tensor) else [each for each in returned if each.requires_grad]
            return torch.autograd.grad(ends, leaves, cotangents, allow_unused=True)

        backward(returned)
        detached = [each.detach() for each in results]
        return Pass(lambda: backward(function(*inputs)), True, detached, _clock(results) - began)


def time_in_turns(sides: Sequence[Side]) -> Sequence[Side]:
    """In turns, so that a busy moment of the machine does not fall on one side alone."""
    passes = [each for side in sides for each in side.passes]
    counts = [1 + int(REPEAT_SECONDS / min(each.timed(1), each.timed(1))) for each in passes]
    for each in passes:
        each.seconds.clear()
    deadline = time.perf_counter() + MOST_SECONDS
    for repeat in range(max(REPEATS)):
        if repeat >= min(REPEATS) and time.perf_counter() > deadline:
            break
        for each, count in zip(passes, counts, strict=True):
            each.seconds.append(each.timed(count))
    return sides


def _clock(results: Sequence[Tensor]) -> float:
    if results[0].is_cuda:
        torch.cuda.synchronize(results[0].device)
    return time.perf_counter()
