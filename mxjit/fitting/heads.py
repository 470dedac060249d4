"""Match the end of a formula to its target: a number, one of two labels, or one of several."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

from mxjit import data
from mxjit.data import Request, Samples
from mxjit.fitting.likelihoods import is_distribution_function
from mxjit.fitting.options import FitOptions
from mxjit.ir import reserved
from mxjit.ir.errors import DataError, FixedLengthError, OptionError, ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.types import is_fixed, size_of
from mxjit.model.distributions import BERNOULLI, BY_OP
from mxjit.model.family import Loss
from mxjit.model.observed import with_weight
from mxjit.model.program import Program
from mxjit.passes.objective import Head, head_of
from mxjit.portable.cells import listing
from mxjit.reading import Reading

# Noise may carry a proportion a little outside 0 to 1. Further out, a sigmoid is the wrong ending.
SIGMOID_REACH = (-0.5, 1.5)


# Each input's shape for one sample, with None for a free length.
Shapes: TypeAlias = Mapping[str, tuple[int | None, ...]]


def sketched(reading: Reading, shapes: Shapes, levels: Mapping[str, int], options: FitOptions) -> Graph:
    with _offering_one_column(reading, shapes):
        return reading.sketch(shapes, options.hidden, levels)


def settled_target(
    reading: Reading, samples: Samples, request: Request, sketch: Graph, loss: Loss | None, options: FitOptions
) -> tuple[Samples, Head | None]:
    """The samples under this request with their target as numbers or labels, and how the result gives probabilities."""
    predicts_mean = reading.is_stated and loss is None
    head = None if reading.open_head or not request.targets or predicts_mean else head_of(sketch)
    kind = "number" if predicts_mean else _kind_of_target(reading, head, loss, request)
    if kind == "number" and loss is None and _has_two_words(reading, samples, sketch):
        kind = "auto"
    if kind not in ("auto", "number" if samples.target.classes is None else "labels"):
        request = replace(request, task=kind)
    if request != samples.request:
        samples = with_weight(data.select(samples.table, request), options.sample_weight)
    samples = replace(samples, request=request)
    if samples.target.classes is not None and head is None:
        head = "sigmoid" if len(samples.target.classes) == 2 and not (loss and loss.family.takes_classes) else "softmax"
    _check_target(samples, head)
    return samples, head


def specialized(
    reading: Reading,
    shapes: Shapes,
    levels: Mapping[str, int],
    samples: Samples,
    head: Head | None,
    options: FitOptions,
) -> Program:
    """The formula for inputs of these shapes and tables of these sizes, with a result that suits the target."""
    specialize = partial(reading.specialize, shapes, hidden=options.hidden, levels=levels)
    if not samples.request.targets:
        with _offering_one_column(reading, shapes):
            program = _without_target(reading, shapes, specialize, options.outputs)
        if not is_fixed(result := program.graph.outputs[reserved.RESULT].shape[samples.request.stepwise :]):
            raise FixedLengthError(f"the formula's result has the shape {result}, which depends on the sequence")
        return program
    classes, name, stepwise = samples.target.classes, listing(samples.target.columns), samples.request.stepwise
    shape = (len(classes),) if classes is not None and head == "softmax" else samples.y.shape[1 + stepwise :]
    outputs = shape[-1] if shape else 1
    if options.outputs not in (None, outputs):
        raise OptionError(f"outputs is {options.outputs}, but {name} calls for {outputs}", help="leave outputs out")
    with _offering_one_column(reading, shapes):
        added = head if reading.open_head else None
        if stepwise:
            program = specialize(outputs=outputs if shape else None, head=added)
        else:
            program = specialize(outputs=outputs, result_shape=shape, head=added)
    result = program.graph.outputs[reserved.RESULT].shape
    if not is_fixed(result[stepwise:]) or size_of(result[stepwise:]) != math.prod(shape):
        needs = f"{shape} at each step" if stepwise else shape
        raise ShapeError(f"the formula's result has the shape {result}, but {name} needs {needs}")
    return program


def _without_target(
    reading: Reading, shapes: Shapes, specialize: Callable[..., Program], outputs: int | None
) -> Program:
    """With no target to size it, a free result is as long as the input that it stands for, or else the first."""
    own = shapes.get(reading.result.removesuffix("_hat")) or next(filter(None, shapes.values()), (None,))
    with suppress(ShapeError):
        return specialize(outputs=outputs or own[-1])
    return specialize(outputs=outputs)


@contextmanager
def _offering_one_column(reading: Reading, shapes: Shapes) -> Iterator[None]:
    """A curve in x has a shape error on any table of several features, and the likely cure is to name one."""
    try:
        yield
    except ShapeError as error:
        for each in reading.inputs:
            if each.all_features and not each.sequence and (count := math.prod(filter(None, shapes[each.name]))) > 1:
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


def _has_two_words(reading: Reading, samples: Samples, sketch: Graph) -> bool:
    """Whether the result is the chance of one of two labels of text, though it may end in no sigmoid."""
    if not any(isinstance(label, str) for label in samples.target.classes or ()):
        return False
    stated = any(node.op in BY_OP and BY_OP[node.op].loss == BERNOULLI.loss for node in reading.graph.nodes)
    return stated or (not reading.is_stated and is_distribution_function(sketch))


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
