"""What emitted code calls where torch has no function of just the IR's meaning."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mxjit.backends import torch_private
from mxjit.ir.ops.sources import HASH_MASK, HASH_MULTIPLIERS, HASH_SHIFT, UNIFORM_BITS


def mix(word: Tensor) -> Tensor:
    mixed = _mixed(word & HASH_MASK)
    # Inductor would inline each hash into the next, eight times over, and take a minute. This view makes it store one.
    return mixed.as_strided(mixed.shape, mixed.stride()) if torch.compiler.is_compiling() else mixed


def _mixed(word: Tensor) -> Tensor:
    """The hash of 32-bit words, written over them."""
    for multiplier in HASH_MULTIPLIERS:
        word.bitwise_xor_(word >> HASH_SHIFT).mul_(multiplier).bitwise_and_(HASH_MASK)
    return word.bitwise_xor_(word >> HASH_SHIFT)


def counters_for(size: Sequence[int], device: torch.device | str) -> Tensor:
    """The hash of each element's position."""
    return mix(torch.arange(1, math.prod(size) + 1, device=device))


def uniform(
    key: Tensor, draw: Tensor, counters: Tensor | None, size: tuple[int, ...], stream: int, dtype: torch.dtype
) -> Tensor:
    """The IR's random numbers, bit for bit. The `counters` can be made beforehand unless a length is free."""
    counters = counters_for(size, key.device) if counters is None else counters
    seed = mix(mix(mix(draw) + stream) + key)
    bits = _mixed(seed.unsqueeze(-1) ^ counters) >> (32 - UNIFORM_BITS)
    return bits.reshape(key.shape + size).to(dtype) / 2.0**UNIFORM_BITS


def sign(x: Tensor) -> Tensor:
    """`torch.sign` would turn NaN into 0."""
    return torch.where(x.isnan(), x, torch.sign(x))


def divide(a: Tensor, b: Tensor) -> Tensor:
    """Correctly rounded. Inductor's GPU code divides so only in float64, which has the digits to round again."""
    if torch.compiler.is_compiling() and a.is_cuda:
        return (a.double() / b.double()).to((a / b).dtype)
    return a / b


def expm1(x: Tensor) -> Tensor:
    """`torch.expm1` has two faults. Its slope is its result plus 1, which has no digits left far below zero, and
    Inductor's vector code computes it as exp(x) - 1, the very form that it is there to replace.
    """
    if torch.compiler.is_compiling():
        is_small = x.abs() < 1
        small = torch.where(is_small, x, 0.0)
        return torch.where(is_small, torch.tanh(small / 2) * (torch.exp(small) + 1), torch.exp(x) - 1)
    if not (x.requires_grad or torch_private.is_transformed()):
        return torch.expm1(x)
    return torch.where(x < -1, x.clamp(max=0).exp() - 1, torch.expm1(x))


def atanh(x: Tensor) -> Tensor:
    """Inductor's vector code takes the log of (1 + x) / (1 - x), which has no digits left near zero."""
    return (torch.log1p(x) - torch.log1p(-x)) / 2 if torch.compiler.is_compiling() else torch.atanh(x)


def gamma(x: Tensor) -> Tensor:
    below_zero = torch.where(x == x.floor(), math.nan, torch.sign(torch.sin(math.pi * x)))
    return torch.exp(torch.lgamma(x)) * torch.where(x < 0, below_zero, 1.0)


def inverse(x: Tensor) -> Tensor:
    """NaN for a singular matrix, where `torch.linalg.inv` would fail the whole batch."""
    result, singular = torch.linalg.inv_ex(x)
    return torch.where((singular != 0)[..., None, None], math.nan, result)


def batch_norm(
    x: Tensor, axis: int, eps: float, scale: Tensor, shift: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """With the channels along this axis. Also gives their means and variances, without a gradient."""
    if not x.numel():  # which the kernel refuses
        return normalized_by(scale.new_zeros(()), scale.new_ones(()), x, axis, eps, scale, shift), scale, scale
    result, mean, inverse = torch.native_batch_norm(_moved(x, axis, 1), scale, shift, None, None, True, 0.0, eps)
    return _moved(result, 1, axis), mean, inverse.pow(-2) - eps


def normalized_by(
    mean: Tensor, variance: Tensor, x: Tensor, axis: int, eps: float, scale: Tensor, shift: Tensor | None = None
) -> Tensor:
    """The kernel gives its statistics no gradient."""
    if (
        mean.requires_grad
        or variance.requires_grad
        or not x.numel()
        or (not torch.compiler.is_compiling() and torch_private.is_transformed())
    ):
        scaled = (x.movedim(axis, -1) - mean) / (variance + eps).sqrt() * scale
        return (scaled if shift is None else scaled + shift).movedim(-1, axis)
    return _moved(functional.batch_norm(_moved(x, axis, 1), mean, variance, scale, shift, eps=eps), 1, axis)


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    return x if source == destination else x.movedim(source, destination)


def call(
    function: Callable[..., Tensor], operands: Sequence[Tensor], lead: int, shape: tuple[int, ...], stream: int
) -> Tensor:
    """A user's function, on one batch axis in place of `lead` axes. It is told the shape that it must give."""
    count = math.prod(shape[:lead])
    rows = [each if lead == 1 else each.reshape(count, *each.shape[lead:]) for each in operands]
    result = function(rows, (count, *shape[lead:]))
    return result if lead == 1 else result.reshape(shape)


def attention(
    query: Tensor, key: Tensor, value: Tensor, *, scale: float, attn_mask: Tensor | None = None, is_causal: bool = False
) -> Tensor:
    """`scaled_dot_product_attention`, with the derivatives that its fused kernels lack."""
    group = query.shape[1] // key.shape[1] if key.shape[1] else 1

    def spelt_out(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        if group > 1:
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        scores = query @ key.mT * scale
        if is_causal:
            mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        if mask is not None:
            scores = torch.where(mask, scores, -math.inf) if mask.dtype == torch.bool else scores + mask
        return torch.softmax(scores, -1) @ value

    # The CPU's kernel takes a row of NaN scores for a masked one, and gives zeros.
    traced = torch.compiler.is_compiling() or type(query) not in (Tensor, torch.nn.Parameter)
    if not torch.compiler.is_compiling() and (
        torch_private.is_transformed() or (not traced and _has_nan_on_cpu(query, key))
    ):
        return spelt_out(query, key, value, attn_mask)
    result = functional.scaled_dot_product_attention(
        query, key, value, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=bool(group > 1)
    )
    if traced:
        first = key[..., :1, :].repeat_interleave(group, 1)
        spoilt = query.isnan().any(-1, keepdim=True) | first.isnan().any(-1, keepdim=True)
        return torch.where(spoilt, math.nan, result)
    if not result.requires_grad:
        return result
    return _SecondOrder.apply(spelt_out, result, query, key, value, attn_mask)  # type: ignore[no-untyped-call,no-any-return]


def _has_nan_on_cpu(query: Tensor, key: Tensor) -> bool:
    """Whether all of some row's scores could be NaN, which takes a NaN in its query or in the first key."""
    return query.is_cpu and math.isnan(query.detach().sum().item() + key.detach()[..., 0, :].sum().item())


def gradients(
    results: Sequence[Tensor], inputs: Sequence[Any], wanted: Sequence[bool], cotangents: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """The wanted gradients, from inside a backward pass. They are differentiable if that pass is."""
    used = [(y, seed) for y, seed in zip(results, cotangents, strict=True) if y.requires_grad and seed is not None]
    if not (used and (sources := list(itertools.compress(inputs, wanted)))):
        return [None] * len(inputs)
    (ends, seeds), again = zip(*used, strict=True), torch.is_grad_enabled()
    found = iter(torch.autograd.grad(ends, sources, seeds, create_graph=again, allow_unused=True))
    return [next(found) if want else None for want in wanted]


def gradients_by(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Any],
    wanted: Sequence[bool],
    cotangents: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """`gradients`, of results that are computed anew."""
    with torch.enable_grad():
        # A view of its own for each input, in case one is passed twice or computed from another.
        inputs = [each.view_as(each) if want else each for each, want in zip(inputs, wanted, strict=True)]
        results = function(*inputs)
    return gradients(results, inputs, wanted, cotangents)


class _SecondOrder(torch.autograd.Function):
    """Passes a kernel's result on. A backward pass that will itself be differentiated goes around the kernel."""

    @staticmethod
    def forward(ctx: Any, spelt_out: Callable[..., Tensor], result: Tensor, *inputs: Tensor | None) -> Tensor:
        ctx.spelt_out = spelt_out
        ctx.save_for_backward(*inputs)
        return result.detach()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[2:]
        if torch.is_grad_enabled():
            return (
                None,
                None,
                *gradients_by(lambda *args: [ctx.spelt_out(*args)], ctx.saved_tensors, wanted, cotangents),
            )
        return None, cotangents[0], *[None] * len(wanted)
