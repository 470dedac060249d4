"""Settle ranks, then sizes, and hold the outcome to what the task needs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, at
from mxjit.passes.shapes import Hint, Inference, SizeConstraints, typed
from mxjit.passes.shapes.axes import kind_of
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.algebra.defaults import Task, choose_hidden, choose_result
from mxjit.reading.algebra.ranks import Ranked, infer_ranks
from mxjit.reading.rules import guess, keep, recording

Shapes = Mapping[str, Sequence[int]]


def infer_shapes(graph: Graph, given: Shapes, task: Task) -> Inference:
    """Type a graph with the one output `result`, given the shapes of its data and of any other symbols.

    Where plain coefficients do not give the result that the task needs, they are tried as vectors or matrices.
    """
    try:
        return _attempt(graph, given, task, 0)
    except ShapeError as error:
        outputs = task.outputs if task.result_shape is None else math.prod(task.result_shape)
        try:
            return _attempt(graph, given, task, 1 if outputs == 1 else 2)
        except ShapeError:
            raise error from None


def known_shapes(graph: Graph, given: Shapes) -> dict[str, tuple[int, ...]]:
    """The shapes of the data that follow from the formula and the given shapes alone."""
    with recording():
        ranked = infer_ranks(graph, {name: len(shape) for name, shape in given.items()})
    sizes = _constraints(ranked, given)
    found = {name: sizes.known_shape(node) for name, node in graph.named_inputs("data").items()}
    return {name: shape for name, shape in found.items() if shape is not None and name not in ranked.defaulted}


def _constraints(ranked: Ranked, given: Shapes) -> SizeConstraints:
    def hint(name: str, rank: int) -> Hint:
        return Hint(tuple(given[name])) if name in given else Hint((None,) * rank, f"taken for {kind_of(rank)}")

    symbols = ranked.graph.named_inputs().items()
    return SizeConstraints(ranked.graph, {name: hint(name, ranked.forms[node].rank) for name, node in symbols})


def _attempt(graph: Graph, given: Shapes, task: Task, coefficient_rank: int) -> Inference:
    columns = any(len(shape) == 2 and shape[1] == 1 for shape in given.values())
    with recording() as guesses:
        ranks = {name: len(shape) for name, shape in given.items()}
        ranked = infer_ranks(graph, ranks, coefficient_rank, columns=columns)
        core, sizes = ranked.graph, _constraints(ranked, given)
        result = core.outputs[reserved.RESULT]
        one_number = choose_result(sizes, result, task)
        choose_hidden(sizes, task.hidden)
        if (shape := sizes.known_shape(result)) is not None:
            with at(result.span):
                fitted = _fitted(result, shape, task, one_number=one_number)
            if fitted is not result:
                sizes.follow_with(Graph(core.inputs, {reserved.RESULT: fitted}, core.names))
        inference = typed(sizes)
        task.check(inference.typed.outputs[reserved.RESULT].shape, result.span)
        _zero_outside(inference)
    keep(*guesses)
    return inference


def _fitted(result: Node, shape: tuple[int, ...], task: Task, *, one_number: bool) -> Node:
    value, wanted = result, task.result_shape
    if shape == (1,):
        value, shape = notation.element(value, ops.number(-1)), ()
    elif one_number:
        value, shape = _reshaped(value, shape[:-1]), shape[:-1]
    if wanted is not None and len(shape) == len(wanted) + 1 and _runs_over_time(result):
        value, shape = _last_step(value), shape[1:]
    if wanted is not None and shape != wanted and math.prod(shape) == math.prod(wanted) == 1:
        value = _reshaped(value, wanted)
    if task.head == "softmax":
        return notation.along(value, function="softmax", axis=-1)
    return ops.sigmoid(value) if task.head else value


def _reshaped(value: Node, shape: Sequence[int]) -> Node:
    return notation.reshaped(value, *map(ops.number, shape))


def _last_step(steps: Node) -> Node:
    guess("the result is the last step", "write out another, such as a mean over t", steps.span)
    return notation.element(steps, ops.number(-1))


def _runs_over_time(result: Node) -> bool:
    return result.op is notation.history or (result.op is notation.tabulate and result.args[1].attrs["name"] == "t")


def _zero_outside(inference: Inference) -> None:
    for read in inference.found.padded:
        entry, array = (brief(node, inference.core.names) for node in (read, read.args[0]))
        otherwise = "give the index bounds to leave those terms out"
        guess(f"{entry} is zero where it falls outside {array}", otherwise, read.span)
