"""Equations that are solved on the way. Gradients flow through the solver's steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mxjit.ir.solving.arrays import on_host, per_problem
from mxjit.ir.solving.jobs import plan_jobs
from mxjit.ir.solving.roots import find_roots
from mxjit.ir.solving.stepping import Accuracy, integrate


def solve_ode(
    system: Mapping[str, Callable[..., torch.Tensor]],
    time: torch.Tensor,
    operands: Sequence[torch.Tensor],
    varies: Sequence[bool],
    accuracy: Accuracy,
) -> Any:
    """The state at each time. The first operand is the time of the start."""
    dtype, time, operands = time.dtype, time.double(), [each.double() for each in operands]
    # Rows that are equal share a solve, and so only the first of them would get a gradient.
    are_apart = any(own and each.requires_grad for each, own in zip(operands, varies, strict=True))
    shape = np.broadcast_shapes(*(each.shape[: time.ndim] for each in operands))
    labels = [np.arange(math.prod(shape), dtype=float).reshape(shape)] if are_apart else []
    jobs = plan_jobs(on_host(time), [*map(on_host, operands), *labels])
    fixed = [per_problem(each, own, shape, jobs.problem) for each, own in zip(operands, varies, strict=True)]
    origins = time.new_tensor(jobs.origin)

    def bound(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        return lambda now, state, modes: function(origins if now is None else now, state, modes, *fixed)

    solution = integrate({name: bound(function) for name, function in system.items()}, jobs, accuracy)
    states = solution.values[jobs.places]
    if time.requires_grad:
        now, given = time.expand(jobs.shape).flatten(), for_each_entry(operands, varies, jobs.shape)
        modes = system["modes"](now, states, None, *given) if "modes" in system else None
        states = states + system["slope"](now, states, modes, *given).detach() * (now - now.detach())[:, None, None]
    return states.reshape(jobs.shape + states.shape[1:]).to(dtype)


def find_root(
    residual: Callable[..., torch.Tensor], guess: torch.Tensor, operands: Sequence[torch.Tensor], varies: Sequence[bool]
) -> torch.Tensor:
    """Where the residual is zero. The gradient is that of the implicit function theorem."""
    shape = np.broadcast_shapes(*(each.shape[: guess.ndim] for each in (guess, *operands)))
    guesses, given = guess.double().expand(shape).flatten(), for_each_entry(operands, varies, shape)
    root = guesses.new_tensor(find_roots(lambda x: on_host(residual(guesses.new_tensor(x), *given)), on_host(guesses)))
    if (left := residual(root, *given)).requires_grad:
        (slope,) = torch.autograd.grad(residual(nearby := root.clone().requires_grad_(), *given).sum(), nearby)
        root = root - (left - left.detach()) / slope
    return root.reshape(shape).to(guess.dtype)


def for_each_entry(operands: Sequence[torch.Tensor], varies: Sequence[bool], shape: tuple[int, ...]) -> list[Any]:
    every = np.arange(math.prod(shape))
    return [per_problem(each.double(), own, shape, every) for each, own in zip(operands, varies, strict=True)]
