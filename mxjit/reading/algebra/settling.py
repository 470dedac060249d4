"""Settle ranks, then sizes, and hold the outcome to what the task needs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count, product, repeat

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import FixedLengthError, ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, at
from mxjit.ir.types import Dim, Shape, free_length, rough_size
from mxjit.passes.shapes import Hint, Inference, SizeConstraints, typed
from mxjit.passes.shapes.axes import kind_of
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.algebra import cues
from mxjit.reading.algebra.defaults import Task, choose_hidden, choose_result, choose_tables
from mxjit.reading.algebra.foreign import function_shapes
from mxjit.reading.algebra.forms import Leaning, input_stem, parameter_stem
from mxjit.reading.algebra.ranks import Ranked, infer_ranks, is_all_scalar
from mxjit.reading.rules import ROLE, STRUCTURE, guess, keep, recording, rule

Shapes = Mapping[str, Sequence[Dim | None]]


def infer_shapes(graph: Graph, given: Shapes, task: Task) -> Inference:
    """Type a graph given the shapes of its data and of any other symbols.

    The first leaning whose sizes fit is taken. Coefficients become vectors or matrices only if the task needs that.
    """
    if task.probe and any(node.op is notation.call for node in graph.nodes):
        with recording():
            inner = Task(task.hidden[:1], levels=task.levels)
            given = {
                **given,
                **function_shapes(graph, lambda part, found: infer_shapes(part, {**given, **found}, inner), task.probe),
            }
    errors = []
    outputs = task.outputs if task.result_shape is None else math.prod(task.result_shape)
    for coefficient_rank in (0, 1 if outputs == 1 else 2):
        leanings = _leanings(graph, given, coefficient_rank)
        for leaning in leanings:
            try:
                inference = _attempt(graph, given, task, leaning)
            except FixedLengthError:
                raise  # this reading fits any one length, and so is the right one
            except ShapeError as error:
                errors.append(error)
            else:
                if leanings[0].on_rows and not leaning.on_rows:
                    _steps_as_one_matrix(graph, given)
                return inference
    raise errors[0]


@rule(STRUCTURE, "y = W x", "y = (xᵀ @ Wᵀ)ᵀ", leaves="y = xᵀ @ Wᵀ", shapes={"x": (5, 3), "W": (2, 5)})
def _steps_as_one_matrix(graph: Graph, given: Shapes) -> None:
    """Where the sizes do not fit with weights that act on each row, a lower-case input is one matrix."""
    is_declared = any(node.op is notation.shaped for node in graph.nodes)
    is_open = not (is_declared or given.keys() & graph.named_inputs("param").keys())
    for name, node in graph.named_inputs("data").items():
        if len(given.get(name, ())) > 1 and (input_stem(node) or "").islower():
            chosen = f"{name} is one matrix, whose rows its weights mix, since the sizes do not fit otherwise"
            guess(chosen, f"write {name}_t for each step", node.span, warn=is_open)


def least_ranks(graph: Graph, given: Shapes) -> dict[str, int]:
    """The fewest axes that each input can have."""
    data = graph.named_inputs("data")
    ranks = {name: len(shape) for name, shape in given.items() if name not in data}
    # Ranks that are still guesses may clash; a real clash comes back once the inputs have shapes.
    with suppress(ShapeError), recording():
        if ranks or not is_all_scalar(graph):
            ranked = infer_ranks(graph, ranks, Leaning())
            return {name: ranked.rank(node) for name, node in data.items()}
    return dict.fromkeys(data, 0)


def known_shapes(graph: Graph, given: Shapes) -> dict[str, tuple[int | None, ...]]:
    """The shapes of the data, with their fewest axes, that follow from the formula and the given shapes alone."""
    data, lengths = graph.named_inputs("data"), map(free_length, count(1))
    given = {name: [size or (next(lengths) if name in data else None) for size in given[name]] for name in given}
    for leaning in () if any(node.op is notation.call for node in graph.nodes) else _leanings(graph, given, 0):
        with suppress(ShapeError), recording():
            ranked = infer_ranks(graph, {name: len(shape) for name, shape in given.items()}, leaning)
            sizes = _constraints(ranked, given)
            found = {name: sizes.known_shape(node) for name, node in data.items() if name not in ranked.defaulted}
            known = {name: shape for name, shape in found.items() if shape is not None}
            return {name: tuple(size if isinstance(size, int) else None for size in known[name]) for name in known}
    return {}


def _leanings(graph: Graph, given: Shapes, coefficient_rank: int) -> list[Leaning]:
    has_matrix = any(len(shape) > 1 for shape in given.values())
    # Weights multiply an input of one column as a whole.
    columns = any(len(shape) == 2 and shape[1] == 1 for shape in map(given.get, graph.named_inputs("data"), repeat(())))
    rows = (False, True) if columns or cues.declares_columns(graph) else (True, False)
    has_power = has_matrix and any(node.op is notation.power for node in graph.nodes)
    has_star = any(node.attrs.get("star") for node in graph.nodes)
    choices = product(rows[: 1 + has_matrix], (True, False)[: 1 + has_power], (True, False)[: 1 + has_star])
    return [Leaning(coefficient_rank, *each) for each in choices]


def _constraints(ranked: Ranked, given: Shapes) -> SizeConstraints:
    def hint(name: str, rank: int) -> Hint:
        return Hint(tuple(given[name])) if name in given else Hint((None,) * rank, f"taken for {kind_of(rank)}")

    symbols = ranked.graph.named_inputs().items()
    called = {node.attrs["function"] for node in ranked.graph.nodes if node.op is notation.call}
    hints = {name: hint(name, ranked.rank(node)) for name, node in symbols}
    return SizeConstraints(ranked.graph, hints | {name: Hint(tuple(given[name])) for name in called & given.keys()})


def _attempt(graph: Graph, given: Shapes, task: Task, leaning: Leaning) -> Inference:
    with recording() as guesses:
        ranks = {name: len(shape) for name, shape in given.items()}
        ranked = infer_ranks(graph, ranks, leaning)
        core, sizes = ranked.graph, _constraints(ranked, given)
        task, others = choose_tables(sizes, task), Task(task.hidden)
        tasks = {name: task if name == reserved.RESULT else others for name in core.outputs if reserved.is_result(name)}
        one_number = {name: choose_result(sizes, core.outputs[name], tasks[name]) for name in tasks}
        choose_hidden(sizes, task.hidden)
        outputs = dict(core.outputs)
        for name in tasks:
            if (shape := sizes.known_shape(outputs[name])) is not None:
                with at(outputs[name].span):
                    outputs[name] = _fitted(outputs[name], shape, tasks[name], one_number=one_number[name])
        if outputs != core.outputs:
            sizes.follow_with(Graph(core.inputs, outputs, core.names))
        inference = typed(sizes)
        for name in tasks:
            tasks[name].check(inference.typed.outputs[name].shape, core.outputs[name].span)
        _zero_outside_an_array(inference)
        _first_rows_of_a_table(inference)
        _square_data_under_weights(ranked, inference)
        _width_is_learnt(inference, given)
    keep(*guesses)
    return inference


def _fitted(result: Node, shape: Shape, task: Task, *, one_number: bool) -> Node:
    value, wanted = result, task.result_shape
    if shape == (1,):
        value, shape = notation.element(value, ops.number(-1)), ()
    elif one_number:
        value, shape = (
            notation.reshaped(value, *[notation.length(value, axis=axis) for axis in range(len(shape) - 1)]),
            shape[:-1],
        )
    if wanted is not None and len(shape) == len(wanted) + 1 and _runs_over_time(result):
        value, shape = _last_step(value), shape[1:]
    if wanted is not None and shape != wanted and rough_size(shape) == rough_size(wanted) == 1:
        value = notation.reshaped(value, *map(ops.number, wanted))
    if task.head == "softmax":
        return notation.along(value, function="softmax", axis=-1)
    return ops.sigmoid(value) if task.head else value


@rule(
    STRUCTURE, "y_t = a y_{t-1} + x_t", "h_t = a h_{t-1} + x_t; y = h_T", leaves="y = a x_T", task={"result_shape": ()}
)
def _last_step(steps: Node) -> Node:
    """Against one target, the last step of a result that has every step counts."""
    guess("the result is the last step", "write out another, such as a mean over t", steps.span)
    return notation.element(steps, ops.number(-1))


def _runs_over_time(result: Node) -> bool:
    return result.op is notation.history or (result.op is notation.tabulate and result.args[1].attrs["name"] == "t")


@rule(STRUCTURE, "y = W x", "y = x Wᵀ", leaves="y = x W", shapes={"x": (3, 3), "W": (3, 3)})
def _square_data_under_weights(ranked: Ranked, inference: Inference) -> None:
    """Weights act on each row even where their given shape would also fit the matrix product."""
    for weights, rows in ranked.resolved.on_rows:
        if ranked.resolved.is_laid_out(weights) and len(set(inference.found.shape(rows)[-2:])) == 1:
            name, data = (brief(node, inference.core.names) for node in (weights, rows))
            otherwise = f"write {data} {name}ᵀ to say so, or ({data}ᵀ {name}ᵀ)ᵀ for the matrix product"
            guess(f"{name} acts on each row of {data}, which is square", otherwise, weights.span, warn=True)


@rule(ROLE, "y = W x/√d", "y = W x/√d", leaves="y = x/√d", data={"x": (3,)}, then={"shapes": {"d": ()}})
def _width_is_learnt(inference: Inference, given: Shapes) -> None:
    """A d under a root that scales no product of queries and keys is a parameter like any other."""
    nodes = inference.core.nodes
    for (width,) in (node.args for node in nodes if node.op is ops.sqrt):
        is_open = width.op is ops.input_ and parameter_stem(width) == "d" and width.attrs["name"] not in given
        if is_open and any(node.op is notation.matmul for node in nodes):
            otherwise = "set it with constants=… if it is a width, or name it in shapes=… to confirm"
            guess(f"{width.attrs['name']} is a parameter, and is learnt", otherwise, width.span, warn=True)


@rule(STRUCTURE, "y_t = x_{t-1}", "y = [0, x[:-1]]", leaves="y = Σ_{i=2}^5 (x_i - x_{i-1})", data={"x": (5,)})
def _zero_outside_an_array(inference: Inference) -> None:
    """An entry before the first or after the last is zero."""
    for read in inference.found.padded:
        entry, array = (brief(node, inference.core.names) for node in (read, read.args[0]))
        otherwise = "give the index bounds to leave those terms out"
        # The b of `y_{ij} = … + b_{i-j}` may well be meant to have an entry for each difference.
        kinds = [each.index.attrs["kind"] for each in inference.found.position(read, 0)[1]]
        is_offset = kinds == ["free"] * 2 and parameter_stem(read) is not None
        guess(f"{entry} is zero where it falls outside {array}", otherwise, read.span, warn=is_offset)


@rule(STRUCTURE, "y_t = x_t + P_t", "y = x + P[:3]", leaves="y = x + P[:3]", shapes={"x": (3,), "P": (8,)})
def _first_rows_of_a_table(inference: Inference) -> None:
    """A parameter that is read at each step t may have more rows than there are steps."""
    for read in (node for node in inference.core.nodes if "first_rows" in node.attrs):
        if (rows := inference.found.shape(read.args[0])[0]) != inference.found.count(read.args[1]):
            table = brief(read.args[0], inference.core.names)
            guess(f"of the {rows} rows of {table}, the first are read", "give it a row for each step", read.span)
