"""What torch, its compiler and the CUDA driver raise, as errors that name the cause."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mxjit.ir.errors import BackendError

CAUSE_LENGTH = 500


def cause_of(error: BaseException) -> str:
    """The first paragraph of what went wrong, on one line. NCCL gives the reason only at its end."""
    inner = _unwrapped(error)
    paragraph = str(inner).strip().partition("\n\n")[0]
    return textwrap.shorten(f"{type(inner).__name__}: {paragraph}", CAUSE_LENGTH, placeholder=" …")


def remedy_for(error: BaseException) -> str | None:
    """Advice where the cause calls for some."""
    if isinstance(_unwrapped(error), torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return "make batch_size or hidden smaller, or free the memory that other work holds"
    if lacks_compiler(error):
        return "install a C++ compiler such as g++, or choose the back end 'auto' or 'eager'"
    return None


def lacks_compiler(error: BaseException) -> bool:
    return type(_unwrapped(error)).__name__ == "InvalidCxxCompiler"


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """A device that fails or fills up is no bug of mxjit's, and `torch.OutOfMemoryError` is no `MemoryError`."""
    try:
        yield
    except RuntimeError as error:
        if not (remedy_for(error) or device.type == "cuda"):
            raise
        raise BackendError(f"torch failed on {device}: {cause_of(error)}", help=remedy_for(error)) from error


def check_cuda(device: str, index: int) -> None:
    """torch counts a card even if its driver is too old, and says why only when it is asked to start."""
    try:
        if not torch.cuda.is_available():
            torch.cuda.init()  # type: ignore[no-untyped-call]
    except (RuntimeError, AssertionError) as error:
        raise BackendError(f"there is no device {device}: {error}", help="choose 'cpu'") from error
    if index >= (found := torch.cuda.device_count()):
        raise BackendError(f"there is no device {device}: torch finds {found} CUDA devices", help="choose 'cpu'")


def _unwrapped(error: BaseException) -> BaseException:
    """torch.compile wraps what its back end raised."""
    inner: BaseException = getattr(error, "inner_exception", error)
    return inner
