"""Every private name of torch that mxjit uses, each with what stands in for it in a torch that lacks it.

A stand-in may cost speed, but gives the same numbers. Names under `torch._dynamo` are looked up late, since importing
it takes seconds.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

Method = TypeVar("Method", bound=Callable[..., Any])


def _found(name: str, otherwise: Any) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return otherwise


class _NeverRaised(Exception):
    pass


def _no_loop(*args: Any, **options: Any) -> Any:
    raise RuntimeError("this torch cannot keep a loop in compiled code")


_is_in_functorch = _found("torch._C:_are_functorch_transforms_active", lambda: True)
_without_functorch = _found("torch._C:_DisableFuncTorch", nullcontext)
_without_modes = _found("torch.utils._python_dispatch:_disable_current_modes", nullcontext)
_dispatch_modes = _found("torch._C:_len_torch_dispatch_stack", lambda: 1)
_has_function_modes = _found("torch._C:_is_torch_function_mode_enabled", lambda: True)
_function_modes = _found("torch.overrides:_get_current_function_mode_stack", lambda: [None])
_DefaultDevice = _found("torch.utils._device:DeviceContext", ())
_has_autocast = _found("torch._C:_is_any_autocast_enabled", lambda: True)
_saved_tensor_hooks = _found("torch._C._autograd:_top_saved_tensors_default_hooks", lambda ignore_tracing: True)
_is_jit_tracing = _found("torch._C:_is_tracing", torch.jit.is_tracing)  # type: ignore[attr-defined]
# Whether the backward pass at work will reach a node, and whether a tensor is more than a transform's wrapper.
will_run: Callable[[Any], bool] = _found("torch._C:_will_engine_execute_node", lambda node: True)
has_storage: Callable[[Tensor], bool] = _found("torch._C:_has_storage", lambda tensor: False)
# The library through which torch's own OpenMP can be found.
EXTENSION: str | None = _found("torch._C:__file__", None)
# Whether the first tensor's storage can be swapped for one like the second's.
can_swap_storage: Callable[[Tensor, Tensor], bool] = _found(
    "torch:_has_compatible_shallow_copy_type",
    lambda old, new: old.device.type == new.device.type or {old.device.type, new.device.type} == {"cpu", "cuda"},
)


def is_at_rest() -> bool:
    """Whether no tracer, transform, mode or autocast is at work. One question, for the path of every call."""
    return not (
        _is_jit_tracing()
        or _is_in_functorch()
        or _dispatch_modes()
        or _has_function_modes()
        or _has_autocast()
        or getattr(forward_ad, "_current_level", 0) >= 0
    )


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation may be at work, which fused and compiled kernels fail."""
    return bool(_is_in_functorch()) or getattr(forward_ad, "_current_level", 0) >= 0


def is_traced() -> bool:
    return bool(_is_jit_tracing())


def has_observers() -> bool:
    """Whether something, such as `make_fx` or a counter of FLOPs, expects to see each op."""
    if _has_function_modes() and not all(isinstance(mode, _DefaultDevice) for mode in _function_modes()):
        return True
    return bool(_dispatch_modes())


def has_saved_tensor_hooks() -> bool:
    """Whether a checkpoint may be at work, which repeats a call and expects it to save the same tensors."""
    return _saved_tensor_hooks(False) is not None


def quick_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its checks for `torch.func`, which take two microseconds."""
    applied: Callable[..., Any] = getattr(super(torch.autograd.Function, function), "apply", function.apply)
    return applied


@contextmanager
def unobserved() -> Iterator[None]:
    """Make ordinary tensors, whatever mode, transform or tracer the call that needs them runs under."""
    with _without_modes(), _without_functorch(), torch.inference_mode(False), torch.no_grad():
        yield


def at_compile_time(method: Method) -> Method:
    """As `torch.compiler.assume_constant_result`, without its imports.

    A user's `torch.compile` runs the method instead of tracing it, and takes the result as a constant. One that
    ignores the mark breaks its graph there.
    """
    method._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return method


def mark_dynamic(tensor: Tensor, axis: int) -> None:
    """Unmarked, the axis becomes dynamic at its second size, for one more compilation."""
    _found("torch._dynamo:maybe_mark_dynamic", lambda tensor, axis: None)(tensor, axis)


def compile_error() -> type[Exception]:
    found: type[Exception] = _found("torch._dynamo.exc:TorchDynamoException", RuntimeError)
    return found


def recompile_limit_error() -> type[Exception]:
    found: type[Exception] = _found("torch._dynamo.exc:FailOnRecompileLimitHit", _NeverRaised)
    return found


def compiled_loop(name: str) -> Callable[..., Any]:
    """The prototype `while_loop` or `scan`. Where it fails, the caller loops in Python."""
    found: Callable[..., Any] = _found(f"torch._higher_order_ops.{name}:{name}", _no_loop)
    return found
