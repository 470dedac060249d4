"""`mxjit.bench`: a module on each tier, beside the PyTorch that its user would otherwise run.

peers   that PyTorch, and whether it has the module's weights
sides   a contestant's calls, and timing several in turns
result  the table
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mxjit.backends.choice import BACKENDS
from mxjit.ir.errors import OptionError
from mxjit.module import FormulaModule, compile
from mxjit.module.arguments import as_tensor
from mxjit.module.benchmark import peers
from mxjit.module.benchmark.result import Benchmark
from mxjit.module.benchmark.sides import Side, time_in_turns
from mxjit.module.sources import Sizes

__all__ = ["Benchmark", "bench", "benchmarks", "made_up"]


def bench(
    model: FormulaModule | str,
    *inputs: Any,
    against: Callable[..., Tensor] | None = None,
    backend: str | Sequence[str] = "auto",
    **options: Any,
) -> Benchmark:
    """Time the forward pass, alone and with the backward pass, on each tier and beside your own PyTorch.

    Args:
        model: A module from `mxjit.compile`, or a formula.
        inputs: One batch. The backward pass reaches the parameters, and those inputs that require a gradient.
        against: Your module or function. By default, the plain PyTorch of the exported script.
        backend: The tiers to time, if not all. Without "inductor" nothing waits for `torch.compile`.
        options: For a formula, those of `mxjit.compile`.
    """
    if isinstance(model, str):
        model = compile(model, **options)
    elif not isinstance(model, FormulaModule):
        message = f"bench takes a formula or a module from mxjit.compile, not {type(model).__name__}"
        raise OptionError(message, help="pass your own module as against=")
    elif options:
        raise OptionError(f"{next(iter(options))} is an option for a formula, and this module is already compiled")
    *_, last = benchmarks(model, inputs, against, [backend] if isinstance(backend, str) else backend)
    return last


def benchmarks(
    model: FormulaModule,
    inputs: Sequence[Any],
    against: Callable[..., Tensor] | None,
    backends: Sequence[str] = BACKENDS,
) -> Iterator[Benchmark]:
    """The table of what is quick to build, and then of everything."""
    model = model.on_backend("eager")
    with torch.no_grad():
        result = model(*inputs)
    tiers = {tier: model.on_backend(tier) for tier in (BACKENDS if "auto" in backends else backends)}
    tensors = [
        each if isinstance(each, Tensor) and against is not None else as_tensor("an input", each).to(result)
        for each in inputs
    ]
    # A peer may work in place.
    copies = [each.detach().clone().requires_grad_(each.requires_grad) for each in tensors]
    name, peer = ("yours", against) if against is not None else ("script", peers.exported(model).to(result))
    ours = {tier: Side(f"mxjit, {tier}", each, tensors) for tier, each in tiers.items()}
    quick = [Side(f"{name}, eager", peer, copies), *(side for tier, side in ours.items() if tier != "inductor")]
    with peers.buffers_kept(peer):
        why_unchecked = peers.why_incomparable(model, peer, copies)
        yield Benchmark.of(time_in_turns(quick), why_unchecked)
        if "inductor" in ours:
            compiled = Side(f"{name}, torch.compile", _compiled(peer), copies)
            yield Benchmark.of(time_in_turns([quick[0], compiled, *quick[1:], ours["inductor"]]), why_unchecked)


def made_up(shapes: Sequence[Sizes], rows: int) -> list[Tensor]:
    """Positive inputs suit logs and roots."""
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.uniform(0.5, 2, (rows, *shape)), dtype=torch.float32) for shape in shapes]


def _compiled(peer: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Earlier benchmarks of the same class must not use up its allowance of compilations."""
    apart: Any = (
        {"isolate_recompiles": True} if "isolate_recompiles" in inspect.signature(torch.compile).parameters else {}
    )
    compiled: Callable[..., Tensor] = torch.compile(peer, dynamic=False, **apart)
    return compiled
