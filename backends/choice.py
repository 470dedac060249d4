"""Pick the back end that is expected to finish a fit first. A cost model decides, so one seed gives one result."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from mxjit.backends import costs
from mxjit.backends.costs import Estimate
from mxjit.backends.interface import Backend, Function, StepLoop
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import BackendError, OptionError, doubt
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.passes.solves.building import has_solves

T = TypeVar("T")

# The quickest to build come first.
BACKENDS = ("eager", "native", "inductor")
# Its time to compile varies most, so torch.compile must promise this much more than it costs.
MARGIN = 1.25


@dataclass(frozen=True)
class Choice:
    backend: Backend
    # A few words for the summary.
    reason: str


@dataclass
class _OrElseEager:
    """A compiler that is on the path may still fail, and nobody asked for it."""

    chosen: Backend
    device: str

    @property
    def name(self) -> str:
        return self.chosen.name

    def function(self, graph: Graph) -> Function:
        return self._built(lambda backend: backend.function(graph))

    def loop(self, step: Graph, data: Mapping[str, Array], batch_size: int) -> StepLoop:
        return self._built(lambda backend: backend.loop(step, data, batch_size))

    def _built(self, build: Callable[[Backend], T]) -> T:
        try:
            return build(self.chosen)
        except BackendError as error:
            doubt(f"{error.message}; training stays eager")
            self.chosen = named_backend("eager", self.device)
            return build(self.chosen)


def choose_backend(
    step: Graph,
    *,
    steps: int,
    batch_size: int,
    asked: str = "auto",
    device: str = "cpu",
    threads: int | None = None,
    matmul_precision: str = "float32",
) -> Choice:
    """The back end for `steps` runs of this step graph. One asked for by name is used, or raises.

    The exception is `native` on CUDA, which hands a step that its kernel cannot hold to torch.compile.
    `threads` limits the back end but not the choice, so a fit gives the same alone as beside others.
    """
    make = partial(named_backend, threads=threads, matmul_precision=matmul_precision)
    if asked == "auto" or device == "auto":
        name, device, reason = _quickest(step, steps, batch_size, asked, device)
        backend = make(name, device)
        if asked == "auto":
            backend = _OrElseEager(backend, device)
    else:
        backend, reason = make(asked, device), "asked for"
    if asked == "native" and device != "cpu":
        from mxjit.backends.triton import declined

        if why := declined(step, batch_size):
            backend, reason = make("inductor", device), f"in place of native, since {why}"
    if matmul_precision != "float32":
        is_used = backend.name == "inductor" and (matmul_precision == "bf16" or device != "cpu")
        is_used &= all(node.dtype == "f32" for node in step.outputs.values())
        reason += f"; products {'in' if is_used else 'not rounded to'} {matmul_precision}"
    return Choice(backend, reason)


def named_backend(
    name: str, device: str = "cpu", threads: int | None = None, matmul_precision: str = "float32"
) -> Backend:
    if name not in BACKENDS:
        raise OptionError(f"backend must be auto, {', '.join(BACKENDS)}, not {name!r}")
    if device != "cpu":
        _check_device(device)
    if name == "native" and device != "cpu":
        from mxjit.backends.triton import TritonBackend

        return TritonBackend(device)
    if name == "native":
        from mxjit.backends.native import NativeBackend

        return NativeBackend(threads)
    if name == "inductor":
        from mxjit.backends.inductor import InductorBackend

        return InductorBackend(device, matmul_precision)
    from mxjit.backends.fx import EagerBackend

    return EagerBackend(device)


def _quickest(step: Graph, steps: int, batch_size: int, asked: str, device: str) -> tuple[str, str, str]:
    """The back end's name, its device and the reason. Triton kernels have never run on a GPU, so they stay out."""

    def expected_on(place: str) -> dict[tuple[str, str], float]:
        estimates = _estimates(step, batch_size, place).items()
        return {(name, place): estimate.seconds(steps) for name, estimate in estimates if asked in ("auto", name)}

    def best() -> tuple[str, str]:
        return min(seconds, key=lambda way: seconds[way] * (MARGIN if way[0] == "inductor" else 1))

    on_first = expected_on("cpu" if device == "auto" else device)
    if not on_first:
        return asked, "cpu", "asked for"
    if asked == "auto" and len(on_first) == 1 and (device in ("auto", "cpu") or not has_solves(step)):
        _warn_of_no_compiler()
    seconds, verdict = on_first | (expected_on("cuda") if device == "auto" else {}), ""
    # Finding a GPU takes seconds, so it is only looked for where it would be used.
    if device == "auto" and best()[1] == "cuda" and not _has_gpu():
        seconds, verdict = on_first, "on the CPU, since no GPU was found: "
    elif device == "auto":
        verdict = "on the CPU: " if best()[1] == "cpu" else "on the GPU: "
    times = (
        f"{name}{' on a GPU' if device == 'auto' and place == 'cuda' else ''} {total:.2g} s"
        for (name, place), total in sorted(seconds.items(), key=lambda pair: pair[1])
    )
    return *best(), f"{verdict}expected {', '.join(times)}"


def _has_gpu() -> bool:
    """Without a sign of NVIDIA's driver, torch is not even imported."""
    if not (os.path.exists("/dev/nvidiactl") or shutil.which("nvidia-smi")):
        return False
    import torch

    return torch.cuda.is_available()


def _check_device(device: str) -> None:
    from mxjit.backends.failures import check_cuda

    kind, _, index = device.partition(":")
    if kind != "cuda" or not (index or "0").isdecimal():
        raise OptionError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    check_cuda(device, int(index or 0))


def _estimates(step: Graph, batch_size: int, device: str) -> dict[str, Estimate]:
    from mxjit.backends import native

    work = Work.of(runs(step), batch_size)
    estimates = {"eager": costs.eager(work, device)}
    # torch.compile cannot see into a solve, which is nearly all the work.
    if not has_solves(step) and shutil.which(
        os.environ.get("CXX", {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++"))
    ):
        estimates["inductor"] = costs.inductor(work, device)
    if device == "cpu" and native.available():
        estimates["native"] = native.estimate(step, batch_size)
    return estimates


@cache
def _warn_of_no_compiler() -> None:
    from mxjit.backends.native.toolchain import HOW_TO_GET_ONE

    doubt(f"no C or C++ compiler was found, so training stays eager and is much slower; {HOW_TO_GET_ONE}")
