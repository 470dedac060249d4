"""A way of calling a graph that gets code of its own, and a trial call of that kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from mxjit.backends import torch_private
from mxjit.module.compiled import Code, autocast_of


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


def exercise(code: Code, args: Sequence[Tensor]) -> None:
    """A call and its backward pass, which leave the caller's gradients, hooks and checkpoints alone."""
    copies = [arg.detach().requires_grad_(arg.requires_grad and torch.is_grad_enabled()) for arg in args]
    with saved_tensors_hooks(Tensor.detach, lambda tensor: tensor):
        if results := [result for result in code(*copies) if result.requires_grad]:
            wanted = [copy for copy in copies if copy.requires_grad]
            torch.autograd.grad(results, wanted, list(map(torch.ones_like, results)), allow_unused=True)
    if args[0].is_cuda:
        torch.cuda.synchronize(args[0].device)


def unsaved(code: Code, args: Sequence[Tensor], places: Sequence[int]) -> frozenset[int]:
    """Those of these arguments that the code does not keep for its backward pass."""
    copies = [(arg[:2].clone() if place in places else arg).detach() for place, arg in enumerate(args)]
    saved: list[Tensor] = []
    with torch_private.unobserved(), torch.enable_grad(), saved_tensors_hooks(saved.append, lambda _: args[0]):
        code(*[copy.requires_grad_(arg.requires_grad) for copy, arg in zip(copies, args, strict=True)])
    kept = {each.untyped_storage().data_ptr() for each in saved}
    return frozenset(place for place in places if copies[place].untyped_storage().data_ptr() not in kept)
