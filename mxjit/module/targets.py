"""Which loss a target calls for, and whether its values suit that loss."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from mxjit.ir import ops, reserved
from mxjit.ir.errors import DataError, ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.types import Shape, Type, sized
from mxjit.model.family import STATED, WRITTEN, Loss, loss_for, natural_loss
from mxjit.model.program import Program
from mxjit.module.arguments import last_axes
from mxjit.module.compiled import can_read
from mxjit.module.sources import Sample, Sizes
from mxjit.passes.objective import with_head

# The per-sample shape of a target, and what it holds.
TargetType: TypeAlias = tuple[Sample, Literal["booleans", "integers", "floats"]]


@dataclass(frozen=True)
class Objective:
    """A sample's graph, and the loss on its result. Under a distribution, the graph gives that loss itself."""

    sample: Graph
    loss: Loss
    target_shape: Shape


def target_type(target: Tensor, batch: Sizes, free: Sizes) -> TargetType:
    """`free` lists the free axes of a sample's result from the front, where the target has them too."""
    if tuple(target.shape[: len(batch)]) != batch:
        raise ShapeError(f"the target has shape {tuple(target.shape)}, but the batch has shape {batch}")
    rank = target.ndim - len(batch)
    shape = last_axes(target, rank, tuple([axis - rank for axis in free]))
    return shape, "floats" if target.is_floating_point() else "booleans" if target.dtype == torch.bool else "integers"


def choose_objective(program: Program, given: Loss | None, target: TargetType) -> Objective:
    """Only the target's type decides, never its values, so that every batch gets the same loss."""
    sample, result, holds = program.graph, program.graph.outputs[reserved.RESULT].shape, target[1]
    shape = tuple(result[axis] if size is None else size for axis, size in enumerate(target[0]))
    loss = given or natural_loss(sample)
    if program.likelihood and given is None:
        sample, loss = replace(program.likelihood, is_censored=False).loss(), Loss(STATED.name)
    if program.open_head and given is None and loss.family.is_least_squares:
        if holds == "booleans" and _alike(shape, result):
            sample, loss = with_head(sample, "sigmoid"), loss_for("sigmoid")
        elif holds != "floats" and not _alike(shape, result) and result:
            sample, loss = with_head(sample, "softmax"), loss_for("softmax")
    wanted = loss.target_shape(result)
    if _alike(shape, wanted):
        return Objective(sample, loss, wanted)
    if loss.family.takes_classes and _alike(shape, result):
        return Objective(sample, _against_probabilities(loss, result), result)
    raise ShapeError(
        f"each sample's result has shape {result}, but its target has shape {shape}",
        help=f"pass each sample's class as a number, or {result[-1]} probabilities"
        if loss.family.takes_classes
        else "a target is never broadcast; set the result's size with outputs=..., as in outputs=1 for one number",
    )


def as_rows(target: Tensor, count: int, objective: Objective, result: Shape, lengths: Mapping[str, int]) -> Tensor:
    check_values(target, objective.loss, sized(result, lengths))  # type: ignore[arg-type]
    shape: Any = sized(objective.target_shape, lengths)
    if target.numel() != count * math.prod(shape):
        raise ShapeError(f"the target has shape {tuple(target.shape)}, but each sample's must have the shape {shape}")
    return target.reshape(count, *shape)


def check_values(target: Tensor, loss: Loss, result: Sizes) -> None:
    """Refuse labels that would silently give a wrong loss, where looking costs no synchronisation or graph break."""
    if not (loss.family.predicts_probabilities and can_read(target) and target.numel()) or target.dtype == torch.bool:
        return
    low, high = map(Tensor.item, torch.aminmax(target.detach()))
    if not loss.family.takes_classes:
        if low < 0 or high > 1:
            message = f"a sigmoid's target must lie between 0 and 1, but this one runs from {low:g} to {high:g}"
            raise DataError(message, help="code the two classes as 0 and 1")
    elif not 0 <= low <= high < result[-1]:
        raise DataError(
            f"the softmax has the classes 0 to {result[-1] - 1}, but the target runs from {low:g} to {high:g}",
            help="number the classes from 0, and give their count with outputs=...",
        )
    elif target.is_floating_point() and target.frac().any():
        raise DataError("the target of a softmax holds fractions, which are not class numbers")


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """torch's own, which checks the classes on a CPU as it goes, but with no class that it would pass over."""
    try:
        rows = (logits, classes) if classes.ndim == 1 else (logits.flatten(0, -2), classes.flatten())
        return torch.nn.functional.cross_entropy(*rows, ignore_index=-(2**63))
    except IndexError:
        check_values(classes, loss_for("softmax"), tuple(logits.shape[1:]))
        raise


def _alike(first: Shape, second: Shape) -> bool:
    return [size for size in first if size != 1] == [size for size in second if size != 1]


def _against_probabilities(loss: Loss, result: Shape) -> Loss:
    prediction, target = (ops.declare(name, "data", Type("f64", result)) for name in ("prediction", "target"))
    return Loss(WRITTEN.name, graph=Graph((prediction, target), {reserved.RESULT: loss.of(prediction, target)}))
