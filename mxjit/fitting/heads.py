"""Match the end of a formula to its target: a number, one of two labels, or one of several."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from mxjit import data
from mxjit.data import Request, Samples
from mxjit.fitting.options import FitOptions
from mxjit.ir.errors import DataError, OptionError, ShapeError
from mxjit.model.family import Loss
from mxjit.model.observed import with_weight
from mxjit.model.program import Program
from mxjit.passes.objective import Head
from mxjit.portable.cells import listing
from mxjit.reading import Reading

# Noise may carry a proportion a little outside 0 to 1. Further out, a sigmoid is the wrong ending.
SIGMOID_REACH = (-0.5, 1.5)


def settled_target(
    reading: Reading, samples: Samples, shapes: Mapping[str, tuple[int, ...]], loss: Loss | None, options: FitOptions
) -> tuple[Samples, Head | None]:
    """The samples with their target as numbers or as labels, and the way in which the result gives probabilities."""
    with _offering_one_column(reading, shapes):
        head = None if reading.open_head else reading.head(shapes, options.hidden)
    kind = _kind_of_target(reading, head, loss, samples.request)
    if kind not in ("auto", "number" if samples.target.classes is None else "labels"):
        samples = with_weight(data.select(samples.table, replace(samples.request, task=kind)), options.sample_weight)
    if samples.target.classes is not None and head is None:
        head = "sigmoid" if len(samples.target.classes) == 2 and not (loss and loss.family.takes_classes) else "softmax"
    _check_target(samples, head)
    return samples, head


def specialized(
    reading: Reading, shapes: Mapping[str, tuple[int, ...]], samples: Samples, head: Head | None, options: FitOptions
) -> Program:
    classes, name = samples.target.classes, listing(samples.target.columns)
    shape = (len(classes),) if classes is not None and head == "softmax" else samples.y.shape[1:]
    outputs = shape[-1] if shape else 1
    if options.outputs not in (None, outputs):
        raise OptionError(f"outputs is {options.outputs}, but {name} calls for {outputs}", help="leave outputs out")
    with _offering_one_column(reading, shapes):
        added = head if reading.open_head else None
        program = reading.specialize(shapes, hidden=options.hidden, outputs=outputs, result_shape=shape, head=added)
    if math.prod(program.result_shape) != math.prod(shape):
        raise ShapeError(f"the formula's result has the shape {program.result_shape}, but {name} needs {shape}")
    return program


@contextmanager
def _offering_one_column(reading: Reading, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[None]:
    """A curve in x has a shape error on any table of several features, and the likely cure is to name one."""
    try:
        yield
    except ShapeError as error:
        for each in reading.inputs:
            if each.all_features and not each.sequence and (count := math.prod(shapes[each.name])) > 1:
                hint = f"{each.name} stands for all {count:,} features; map it to one column with columns"
                error.help = f"{hint} (--column {each.name}=HEADER)" + (f", or {error.help}" if error.help else "")
        raise


def _kind_of_target(
    reading: Reading, head: Head | None, loss: Loss | None, request: Request
) -> Literal["number", "labels", "auto"]:
    link = loss and loss.family.link
    if reading.transform is not None or (head == "softmax" and len(request.targets) > 1):
        return "number"
    if "softmax" in (head, link):
        return "labels"
    return "auto" if "sigmoid" in (head, link) or (reading.open_head and loss is None) else "number"


def _check_target(samples: Samples, head: Head | None) -> None:
    classes, name = samples.target.classes, listing(samples.target.columns)
    if head != "sigmoid":
        return
    if classes is not None and len(classes) > 2:
        raise DataError(
            f"a sigmoid tells two classes apart, but {name} has {len(classes)}: {listing(classes)}",
            help="end the formula in softmax(…) instead",
        )
    low, high = samples.y[samples.rows].min(), samples.y[samples.rows].max()
    if low < SIGMOID_REACH[0] or high > SIGMOID_REACH[1]:
        raise DataError(
            f"a sigmoid lies between 0 and 1, but {name} runs from {low:g} to {high:g}",
            help="for a number, leave the sigmoid out or scale it, as in L σ(…); for classes, end in softmax(…)",
        )
