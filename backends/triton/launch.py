"""From a kernel's source to something to call: compiled for a GPU, or in Triton's interpreter on CPU tensors."""

# triton has no types, and exists only for Linux.
# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

import hashlib
import linecache
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, TypeAlias
from unittest.mock import patch

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from mxjit.backends.triton.body import LIBDEVICE
from mxjit.backends.triton.emit import KERNEL
from mxjit.ir.errors import BackendError
from mxjit.ir.node import Op

# Takes `models`, `jobs` and `orders`, as frame.py describes them.
Launch: TypeAlias = Callable[[Tensor, Tensor, Tensor], None]

REMEMBERED_KERNELS = 64
# The kernel loads ahead by itself, so Triton is not to pipeline its loop. As in the C kernel, a product is rounded
# before it is added to: fused, a·a − b·b is negative at a = b. Matrix products fuse either way.
OPTIONS = {"num_stages": 1, "enable_fp_fusion": False}

_OTHERWISE = "choose the back end 'inductor' or 'auto'"
# The interpreter changes `triton.language` while it runs.
_interpreting = threading.Lock()


@lru_cache(REMEMBERED_KERNELS)
def launcher(source: str, warps: int, device: torch.device) -> Launch:
    names = defined(source)
    return partial(_interpret, _interpreted(names)) if device.type == "cpu" else partial(_run, names[KERNEL], warps)


def defined(source: str) -> dict[str, Any]:
    """The names that generated source defines. Triton reads a function's text back, so `linecache` is given it."""
    path = f"<mxjit kernel {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    names: dict[str, Any] = {"__name__": "mxjit_kernel"}
    exec(compile(source, path, "exec", dont_inherit=True), names)
    return names


def _run(kernel: Any, warps: int, models: Tensor, jobs: Tensor, orders: Tensor) -> None:
    try:
        with torch.cuda.device(models.device):
            compiled = kernel[(len(jobs),)](models, jobs, orders, num_warps=warps, **OPTIONS)
    except Exception as error:  # Triton, ptxas, the C compiler and the driver each raise their own
        cause = str(error).strip().rpartition("\n")[2]
        raise BackendError(f"Triton cannot run the step: {type(error).__name__}: {cause}", help=_OTHERWISE) from error
    # The generator avoids the one rewrite into TF32 that it knows of. Under TRITON_INTERPRET=1 nothing is compiled.
    if compiled is not None and "tf32" in compiled.asm["ttir"]:
        raise BackendError("Triton would round a product of this step to TF32", help=_OTHERWISE)


def _interpreted(names: dict[str, Any]) -> Any:
    from triton.runtime.interpreter import InterpretedFunction

    # The interpreter has no libdevice, and takes over only those modules of the language that it finds here.
    names["libdevice"] = SimpleNamespace(**{name: partial(_in_numpy, op) for name, op in LIBDEVICE.items()})
    names["core"] = tl.core
    return InterpretedFunction(names[KERNEL].fn)


def _interpret(kernel: Any, models: Tensor, jobs: Tensor, orders: Tensor) -> None:
    """TRITON_INTERPRET counts only before triton is imported. Without it, jitted helpers must be made callable."""
    plain_calls = patch.object(triton.JITFunction, "__call__", lambda self, *args, **named: self.fn(*args, **named))
    with _interpreting, plain_calls, np.errstate(all="ignore"):
        kernel[(len(jobs),)](models, jobs, orders)


def _in_numpy(op: Op, *operands: Any) -> Any:
    from triton.runtime.interpreter import TensorHandle

    first, *rest = tl.broadcast(*operands) if len(operands) > 1 else operands
    values = op.reference(*(each.handle.data for each in (first, *rest))).astype(first.handle.data.dtype)
    return tl.tensor(TensorHandle(values, first.handle.dtype), first.type)
