"""Fold a change of units, of an input or of the result, into a formula's parameters.

In `W x + b`, scaling x is undone by W, and shifting it by b. In general, a change is followed from the input towards
the result until it meets an operand that can absorb it; that operand hands it down to parameters that serve nothing
else. Each step is an identity of one op, so the folded model is the same function.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.interpreter import apply
from mxjit.ir.node import Node
from mxjit.ir.types import Array, concrete
from mxjit.model.recipe import Scaling
from mxjit.passes.analysis.axes import axis_labels
from mxjit.passes.rewrite import LAYOUT
from mxjit.passes.unrolling import one_step

# Paths multiply where a graph forks and joins again, so the search gives up after this many ops.
MAX_VISITS = 20_000

# A parameter's name, with an array to multiply it by or to add to it.
Edits: TypeAlias = list[tuple[str, Array]]

# f(c·v) = c·f(v) for c > 0.
_HOMOGENEOUS = (ops.neg, ops.relu, ops.abs_)
# c·f(a, b) = f(c·a, c·b) for c > 0.
_JOINTLY_HOMOGENEOUS = (ops.add, ops.sub, ops.maximum, ops.minimum)


class UnfoldableError(Exception):
    """No choice of parameters makes up for the change."""


class Folder:
    """Folds changes into the parameters of one sample's graph, leaving those in `fixed` alone."""

    def __init__(self, graph: Graph, constants: Mapping[str, Array], fixed: Collection[str] = ()) -> None:
        self._graph = one_step(graph)
        self._constants = constants
        self._free = {node for name, node in self._graph.named_inputs("param").items() if name not in fixed}

    def input(self, params: Mapping[str, Array], name: str, scaling: Scaling) -> dict[str, Array]:
        """Parameters that give on an input what `params` give on the scaled input."""
        search, node = self._search(params), self._graph.named_inputs()[name]
        offsets = _first(lambda: search.cancel_offset(node, _spread(scaling.shift / scaling.scale, node)))
        factors = _first(lambda: search.cancel_factor(node, _spread(scaling.scale, node)))
        return _edited(_edited(params, offsets, np.add), factors, np.multiply)

    def result(self, params: Mapping[str, Array], scaling: Scaling) -> dict[str, Array]:
        """Parameters that predict a target, from `params` that predict the scaled target."""
        search, node = self._search(params), self._graph.outputs[reserved.RESULT]
        factors = _first(lambda: search.absorb_factor(node, _spread(scaling.scale, node)))
        offsets = _first(lambda: search.absorb_offset(node, _spread(scaling.shift, node)))
        return _edited(_edited(params, factors, np.multiply), offsets, np.add)

    def _search(self, params: Mapping[str, Array]) -> _Search:
        return _Search(self._graph, {**self._constants, **params}, self._free)


class _Search:
    """`absorb` changes a node's value by editing parameters; `cancel` keeps the result though a node has changed."""

    def __init__(self, graph: Graph, values: Mapping[str, Array], free: set[Node]) -> None:
        self._graph, self._values, self._free = graph, values, free
        self._outputs = Counter(graph.outputs.values())
        self._visits = 0

    def absorb_factor(self, node: Node, factor: Array) -> Edits:
        if np.all(factor == 1) or ops.value_of(node) == 0:
            return []
        self._claim(node)
        if node in self._free:
            return [(node.attrs["name"], factor)]

        def through(index: int, power: float = 1) -> Edits:
            return self.absorb_factor(node.args[index], _to_operand(node, index, factor) ** power)

        if node.op in (ops.mul, ops.contract, ops.div):
            return _first(lambda: through(0), lambda: through(1, -1 if node.op is ops.div else 1))
        if node.op in (*LAYOUT, *_HOMOGENEOUS, *_JOINTLY_HOMOGENEOUS, ops.concat, ops.sum_, ops.max_):
            return [edit for index in range(len(node.args)) for edit in through(index)]
        if (index := _picked_operand(node, or_zeros=True)) is not None:
            return through(index)
        raise UnfoldableError

    def absorb_offset(self, node: Node, offset: Array) -> Edits:
        if not np.any(offset):
            return []
        self._claim(node)
        if node in self._free:
            return [(node.attrs["name"], offset)]

        def through(index: int) -> Edits:
            return self.absorb_offset(node.args[index], _sign(node, index) * _to_operand(node, index, offset))

        if node.op in (ops.add, ops.sub):
            return _first(lambda: through(1), lambda: through(0))
        if node.op in (*LAYOUT, ops.neg, ops.concat, ops.max_):
            return [edit for index in range(len(node.args)) for edit in through(index)]
        if (index := _picked_operand(node, or_zeros=False)) is not None:
            return through(index)
        raise UnfoldableError

    def cancel_factor(self, node: Node, factor: Array) -> Edits:
        if np.all(factor == 1):
            return []
        return [edit for user, index in self._uses(node) for edit in self._factor_at(user, index, factor)]

    def cancel_offset(self, node: Node, offset: Array) -> Edits:
        if not np.any(offset):
            return []
        return [edit for user, index in self._uses(node) for edit in self._offset_at(user, index, offset)]

    def _factor_at(self, user: Node, index: int, factor: Array) -> Edits:
        def onwards(power: float = 1) -> Edits:
            return self.cancel_factor(user, _to_result(user, index, factor, neutral=1) ** power)

        def beside(power: float) -> Edits:
            return self.absorb_factor(user.args[1 - index], _to_other(user, index, factor) ** power)

        if user.op in (ops.mul, ops.contract):
            return _first(lambda: beside(-1), onwards)
        if user.op is ops.div:
            return _first(lambda: beside(1), lambda: onwards(-1 if index else 1))
        if user.op in _JOINTLY_HOMOGENEOUS:
            return beside(1) + onwards()
        if user.op is ops.pow_ and (power := ops.value_of(user.args[1])) is not None:
            return onwards(power)
        is_picked = index == _picked_operand(user, or_zeros=True)
        if is_picked or user.op in (*LAYOUT, *_HOMOGENEOUS, ops.concat, ops.sum_, ops.max_):
            return onwards()
        raise UnfoldableError

    def _offset_at(self, user: Node, index: int, offset: Array) -> Edits:
        if user.op in (ops.add, ops.sub):
            signed = _sign(user, index) * offset
            opposite = -_sign(user, 1 - index) * signed
            return _first(
                lambda: self.absorb_offset(user.args[1 - index], _to_other(user, index, opposite)),
                lambda: self.cancel_offset(user, _spread(signed, user)),
            )
        is_linear = user.op in (ops.mul, ops.contract, ops.sum_, ops.neg, ops.overlap) or user.attrs.get("fill") == 0
        if is_linear or (user.op is ops.div and index == 0):
            operands = [offset if place == index else self._value(arg) for place, arg in enumerate(user.args)]
            return self.cancel_offset(user, apply(user, operands))
        if user.op in (*LAYOUT, ops.concat, ops.max_) or index == _picked_operand(user, or_zeros=False):
            return self.cancel_offset(user, _to_result(user, index, offset, neutral=0))
        raise UnfoldableError

    def _claim(self, node: Node) -> None:
        """A value may be changed for the sake of one use only if it has no other."""
        self._visit()
        if len(self._graph.users[node]) + self._outputs[node] > 1:
            raise UnfoldableError

    def _uses(self, node: Node) -> Iterator[tuple[Node, int]]:
        self._visit()
        if node in self._outputs:
            raise UnfoldableError
        for user in dict.fromkeys(self._graph.users[node]):
            yield from ((user, index) for index, arg in enumerate(user.args) if arg is node)

    def _visit(self) -> None:
        self._visits += 1
        if self._visits > MAX_VISITS:
            raise UnfoldableError

    def _value(self, node: Node) -> Array:
        """The value of a node that is the same for every sample."""
        if node in self._varying:
            raise UnfoldableError
        values: dict[Node, Array] = {}
        for each in walk([node]):
            is_input = each.op is ops.input_
            values[each] = self._values[each.attrs["name"]] if is_input else apply(each, [values[a] for a in each.args])
        return values[node]

    @cached_property
    def _varying(self) -> set[Node]:
        sources = [node for node in self._graph.inputs if node.attrs["role"] not in ("param", "constant")]
        return dependents(self._graph.nodes, sources)


def _first(*attempts: Callable[[], Edits]) -> Edits:
    for attempt in attempts:
        try:
            return attempt()
        except (UnfoldableError, RecursionError):  # a formula too deep to follow is left unscaled
            continue
    raise UnfoldableError


def _edited(params: Mapping[str, Array], edits: Edits, combine: np.ufunc) -> dict[str, Array]:
    edited = dict(params)
    for name, change in edits:
        edited[name] = np.asarray(combine(edited[name], change))
    return edited


def _picked_operand(node: Node, *, or_zeros: bool) -> int | None:
    """The operand whose entries make up the node, with none beside them but infinities, NaN and perhaps zeros."""

    def is_inert(value: float | None) -> bool:
        return value is not None and (not math.isfinite(value) or (or_zeros and value == 0))

    if node.op is ops.select:
        return next((index for index in (1, 2) if is_inert(ops.value_of(node.args[3 - index]))), None)
    is_picked = node.op is ops.take or is_inert(0.0 if node.op is ops.overlap else node.attrs.get("fill"))
    return 0 if is_picked else None


def _sign(node: Node, index: int) -> int:
    return -1 if node.op is ops.neg or (node.op is ops.sub and index == 1) else 1


# Carrying a change, which has one entry per element, from one side of an op to another.


def _spread(change: Array, node: Node) -> Array:
    return np.broadcast_to(change, concrete(node.shape))


def _to_result(node: Node, index: int, change: Array, neutral: float) -> Array:
    if node.op in (*LAYOUT, ops.concat):
        parts = [change if place == index else np.full(concrete(a.shape), neutral) for place, a in enumerate(node.args)]
        return np.asarray(apply(node, parts))
    axes = axis_labels(node)
    return _moved(change, axes[index], axes[-1], node)


def _to_other(node: Node, index: int, change: Array) -> Array:
    axes = axis_labels(node)
    return _moved(change, axes[index], axes[1 - index], node.args[1 - index])


def _to_operand(node: Node, index: int, change: Array) -> Array:
    operand = node.args[index]
    if node.op is ops.reshape:
        return change.reshape(concrete(operand.shape))
    if node.op is ops.flip:
        return np.flip(change, node.attrs["axis"])
    if node.op is ops.concat:
        axis = node.attrs["axis"]
        return np.split(change, np.cumsum([ops.extent(arg, axis) for arg in node.args]), axis)[index]
    if node.op is ops.slice_:
        raise UnfoldableError
    axes = axis_labels(node)
    return _moved(change, axes[-1], axes[index], operand)


def _moved(change: Array, source: Sequence[object], destination: Sequence[object], node: Node) -> Array:
    """The change along the axes of `node`. It must be the same along every axis that `node` lacks."""
    shared = [label for label in source if label in destination]
    first = change[tuple(slice(None) if label in shared else slice(1) for label in source)]
    if not np.allclose(change, first, rtol=1e-13, atol=0):
        raise UnfoldableError
    kept = first.reshape([size for label, size in zip(source, change.shape, strict=True) if label in shared])
    ordered = kept.transpose([shared.index(label) for label in destination if label in shared])
    return _spread(ordered[tuple(slice(None) if label in shared else None for label in destination)], node)
