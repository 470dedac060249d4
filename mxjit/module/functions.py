"""The user's own functions: finding the shape that one gives, and holding it to that."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parameter import is_lazy

from mxjit.ir.errors import FixedLengthError, OptionError, ShapeError
from mxjit.ir.types import Shape, Type, concrete, sized

PROBE_ROWS = 2
# A free length is tried as each of these, plus its place among the free lengths.
PROBE_LENGTHS = (13, 22)


class Bound(NamedTuple):
    """A function as emitted code calls it. It `takes` its own dtype where the code computes in another."""

    name: str
    function: Callable[..., Any]
    takes: torch.dtype | None
    gives: torch.dtype

    def __call__(self, operands: Sequence[Tensor], shape: tuple[int, ...]) -> Tensor:
        # Copies, since it may work in place, as `ReLU(inplace=True)` does, on what the formula uses again.
        copies = [
            each.to(self.takes if self.takes and each.is_floating_point() else each.dtype, copy=True)
            for each in operands
        ]
        result = _tensor(self.name, self.function(*copies))
        if result.shape != shape:
            raise ShapeError(
                f"{self.name} gave the shape {tuple(result.shape)}, where the formula was traced for {shape}",
                help="its result must have one row for each sample, and a shape that follows from its operands'",
            )
        return result.to(self.gives)


def probe(name: str, function: Callable[..., Any], types: Sequence[Type], like: Tensor) -> Shape:
    """The shape of each sample's result, found by calls on made-up rows that leave no trace."""
    free = sorted({dim for each in types for dim in each.shape if isinstance(dim, str)})
    if not free:
        return _shape_given(name, function, types, like)
    trials = [{dim: length + place for place, dim in enumerate(free)} for length in PROBE_LENGTHS]
    unknown = FixedLengthError(f"the shape that {name} gives does not follow from a free length")
    try:
        shapes = [
            _shape_given(name, function, [Type(each.dtype, sized(each.shape, lengths)) for each in types], like)
            for lengths in trials
        ]
    except ShapeError as error:  # it may take only some lengths
        raise unknown from error
    by_sizes = {tuple(lengths[dim] for lengths in trials): dim for dim in free}
    shape = tuple(by_sizes.get(sizes, sizes[0]) for sizes in zip(*shapes, strict=False))
    if [sized(shape, lengths) for lengths in trials] != shapes:
        raise unknown
    return shape


def _shape_given(name: str, function: Callable[..., Any], types: Sequence[Type], like: Tensor) -> tuple[int, ...]:
    shapes = [(PROBE_ROWS, *concrete(each.shape)) for each in types]
    with _without_effects(like.device):
        operands = [
            like.new_zeros(shape, dtype=torch.int64) if each.dtype == "i64" else like.new_empty(shape).uniform_(0.5, 1)
            for each, shape in zip(types, shapes, strict=True)
        ]
        try:
            result = function(*operands)
        except Exception as error:  # the user's code may raise anything
            given = f"{' and '.join(map(str, shapes))} in {str(like.dtype).removeprefix('torch.')} on {like.device}"
            raise ShapeError(f"{name} failed on a batch of shape {given}: {type(error).__name__}: {error}") from error
    if _tensor(name, result).shape[:1] != (PROBE_ROWS,):
        raise ShapeError(
            f"{name} gave the shape {tuple(result.shape)} for a batch of {PROBE_ROWS}",
            help="a function takes batches, and must give one row for each sample",
        )
    return tuple(result.shape[1:])


def _tensor(name: str, result: Any) -> Tensor:
    if not isinstance(result, Tensor):
        message = f"{name} must return a tensor, not {type(result).__name__}"
        raise OptionError(message, help="wrap it in a module that picks the one that the formula means")
    return result


@contextmanager
def _without_effects(device: torch.device) -> Iterator[None]:
    """Each module that is called evaluates, and gets its buffers back. The hook finds those inside closures too."""
    modes: dict[nn.Module, bool] = {}
    buffers: list[tuple[Tensor, Tensor]] = []
    thread = threading.get_ident()

    def enter(module: nn.Module, args: Any) -> None:
        if module not in modes and threading.get_ident() == thread:
            modes[module], module.training = module.training, False
            buffers.extend((each, each.clone()) for each in module.buffers(recurse=False) if not is_lazy(each))

    others = [] if device.type in ("cpu", "meta") else [device]
    generators = torch.random.fork_rng(others, device_type=device.type if others else "cpu")
    try:
        with register_module_forward_pre_hook(enter), generators:
            yield
    finally:
        for module, training in modes.items():
            module.training = training
        for buffer, value in buffers:
            buffer.data.copy_(value)
