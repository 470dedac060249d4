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
from mxjit.module.arguments import in_order
from mxjit.module.benchmark import peers
from mxjit.module.benchmark.result import Benchmark
from mxjit.module.benchmark.sides import Side, time_in_turns
from mxjit.module.sources import Sizes
from mxjit.passes.analysis.lookups import index_limits

__all__ = ["Benchmark", "bench", "benchmarks", "made_up"]


def bench(
    model: FormulaModule | str,
    *inputs: Any,
    against: Callable[..., Any] | None = None,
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
    against: Callable[..., Any] | None,
    backends: Sequence[str] = BACKENDS,
) -> Iterator[Benchmark]:
    """The table of what is quick to build, and then of everything."""
    if against is None and model._source.functions:
        raise OptionError("a script cannot hold your own functions", help="pass code to time beside it as against=")
    model = model.on_backend("eager")
    tensors = in_order(model._inputs, inputs, {})
    with torch.no_grad():
        model._guard("forward", tensors)  # makes the parameters, and moves no statistic
    (dtype, device), types = model._placement(), model._sized_program().types("data")
    if against is None or not all(isinstance(each, Tensor) for each in inputs):
        dtypes = [torch.int64 if types[name].dtype == "i64" else dtype for name in model._inputs]
        tensors = [each.to(device, wanted) for each, wanted in zip(tensors, dtypes, strict=True)]
    tiers = {tier: model.on_backend(tier) for tier in (BACKENDS if "auto" in backends else backends)}
    # A peer may work in place.
    copies = [each.detach().clone().requires_grad_(each.requires_grad) for each in tensors]
    name, peer = ("yours", against) if against is not None else ("script", peers.exported(model).to(device, dtype))
    ours = {tier: Side(f"mxjit, {tier}", each, tensors) for tier, each in tiers.items()}
    quick = [Side(f"{name}, eager", peer, copies), *(side for tier, side in ours.items() if tier != "inductor")]
    with peers.buffers_kept(peer), peers.buffers_kept(model):
        why_unchecked = peers.why_incomparable(model, peer, copies)
        yield Benchmark.of(time_in_turns(quick), why_unchecked)
        if "inductor" in ours:
            compiled = Side(f"{name}, torch.compile", _compiled(peer), copies)
            yield Benchmark.of(time_in_turns([quick[0], compiled, *quick[1:], ours["inductor"]]), why_unchecked)


def made_up(model: FormulaModule, shapes: Sequence[Sizes], rows: int) -> list[Tensor]:
    """Inputs for the model. Positive ones suit logs and roots, and whole numbers stay within their tables."""
    rng, (dtype, device) = np.random.default_rng(0), model._placement()
    program = model._program(tuple(shapes))
    types, limits = program.types("data"), index_limits(program.graph)
    return [
        torch.tensor(rng.integers(int(limits.get(name, 1)), size=(rows, *shape)), device=device)
        if types[name].dtype == "i64"
        else torch.tensor(rng.uniform(0.5, 2, (rows, *shape)), dtype=dtype, device=device)
        for name, shape in zip(model._inputs, shapes, strict=True)
    ]


def _compiled(peer: Callable[..., Any]) -> Callable[..., Any]:
    """Earlier benchmarks of the same class must not use up its allowance of compilations."""
    apart: Any = (
        {"isolate_recompiles": True} if "isolate_recompiles" in inspect.signature(torch.compile).parameters else {}
    )
    compiled: Callable[..., Any] = torch.compile(peer, dynamic=False, **apart)
    return compiled
