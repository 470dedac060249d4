"""A scan whose body is an LSTM or GRU cell, however its gates are spelt, as one call of the library's kernel."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import torch
from torch import fx

from mxjit.backends.fx import loops
from mxjit.backends.fx.products import Factor, Product
from mxjit.backends.fx.writer import Writer
from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import N
from mxjit.passes.patterns.views import either_way

# Labels for the axes of a sequence: time, sample, feature.
SEQUENCE = "tnf"


@dataclass
class Gate:
    """The parts of `W x + U h + b`, as written code. Matrices are (outputs, inputs)."""

    by_source: dict[Factor | Node, list[fx.Node]] = field(default_factory=dict)
    biases: list[fx.Node] = field(default_factory=list)


def lstm(out: Writer, node: Node) -> fx.Node | None:
    if node.attrs["carries"] != 2:
        return None
    loop = ops.Loop.opened(node)
    for parts, (hidden, cell) in (((0, 1), loop.carries), ((1, 0), loop.carries[::-1])):
        gates = _gates(out, loop, hidden, _lstm_preactivations(hidden, cell))
        sequence = _sequence_of(gates)
        if sequence and [set(gate.by_source) for gate in gates] == [{sequence, hidden.current}] * 4:
            starts = out.tensor(hidden.start), out.tensor(cell.start)
            weights = (_joined(out, [gate.by_source[each] for gate in gates]) for each in (sequence, hidden.current))
            biases = _joined(out, [gate.biases or [_zeros(out, hidden)] for gate in gates])
            written = out.call(loops.lstm, sequence.grouped(out, SEQUENCE), *starts, *weights, biases)
            written.meta["parts"] = (*parts, *[2] * len(loop.kept))
            return written
    return None


def gru(out: Writer, node: Node) -> fx.Node | None:
    if node.attrs["carries"] != 1:
        return None
    loop = ops.Loop.opened(node)
    (hidden,) = loop.carries
    gates = _gates(out, loop, hidden, _gru_preactivations(hidden))
    sequence, state = _sequence_of(gates), hidden.current
    if not sequence or [set(gate.by_source) for gate in gates] != [{sequence, state}] * 2 + [{sequence}, {state}]:
        return None
    reset, update, direct, gated = gates
    zeros = [_zeros(out, hidden)]
    written = out.call(
        loops.gru,
        sequence.grouped(out, SEQUENCE),
        out.tensor(hidden.start),
        _joined(out, [gate.by_source[sequence] for gate in (reset, update, direct)]),
        _joined(out, [gate.by_source[state] for gate in (reset, update, gated)]),
        _joined(out, [gate.biases or zeros for gate in (reset, update, direct)]),
        _joined(out, [zeros, zeros, gated.biases or zeros]),
    )
    written.meta["parts"] = (0, *[1] * len(loop.kept))
    return written


def _gates(out: Writer, loop: ops.Loop, hidden: ops.Carry, preactivations: Sequence[Node]) -> list[Gate]:
    """The preactivations that are affine, if the loop runs forwards over a batch of vectors and keeps only h."""
    shape = hidden.start.shape
    if loop.reverse or len(shape) != 2 or shape[0] != N or any(kept is not hidden.following for kept in loop.kept):
        return []
    if any(carry.start.shape != shape for carry in loop.carries):
        return []
    return [gate for each in preactivations if each.shape == shape and (gate := _gate(out, loop, each))]


def _sequence_of(gates: Sequence[Gate]) -> Factor | None:
    return next((source for gate in gates for source in gate.by_source if isinstance(source, Factor)), None)


def _joined(out: Writer, terms: Sequence[Sequence[fx.Node]]) -> fx.Node:
    """The sum of each gate's terms, one gate after another."""
    return out.call(torch.cat, [functools.reduce(functools.partial(out.call, operator.add), each) for each in terms])


def _zeros(out: Writer, hidden: ops.Carry) -> fx.Node:
    return out.method("new_zeros", out.tensor(hidden.start), hidden.start.shape[1:])


def _gru_preactivations(hidden: ops.Carry) -> list[Node]:
    """Those of r, z, a and b, if h' = (1 - σ(z)) tanh(a + σ(r) b) + σ(z) h."""
    for admitted, remembered in either_way(hidden.following, ops.add):
        for (z, previous), (rest, new) in product(either_way(remembered, ops.mul), either_way(admitted, ops.mul)):
            is_rest = rest.op is ops.sub and ops.value_of(rest.args[0]) == 1 and rest.args[1] is z
            if previous is hidden.current and is_rest and (z.op, new.op) == (ops.sigmoid, ops.tanh):
                for direct, gated in either_way(new.args[0], ops.add):
                    for r, recurrent in either_way(gated, ops.mul):
                        if r.op is ops.sigmoid:
                            return [r.args[0], z.args[0], direct, recurrent]
    return []


def _lstm_preactivations(hidden: ops.Carry, cell: ops.Carry) -> list[Node]:
    """Those of i, f, g and o, if c' = σ(f) c + σ(i) tanh(g) and h' = σ(o) tanh(c')."""
    for o, squashed in either_way(hidden.following, ops.mul):
        if o.op is ops.sigmoid and squashed.op is ops.tanh and squashed.args[0] is cell.following:
            for remembered, admitted in either_way(cell.following, ops.add):
                for f, previous in either_way(remembered, ops.mul):
                    for i, g in either_way(admitted, ops.mul):
                        if previous is cell.current and (i.op, f.op, g.op) == (ops.sigmoid, ops.sigmoid, ops.tanh):
                            return [gate.args[0] for gate in (i, f, g, o)]
    return []


def _gate(out: Writer, loop: ops.Loop, preactivation: Node) -> Gate | None:
    whole, start = preactivation, 0
    if whole.op is ops.slice_ and whole.attrs["axis"] == 1:  # all the gates come from one product
        whole, start = whole.args[0], whole.attrs["start"]

    def own_rows(value: fx.Node) -> fx.Node:
        return value if whole is preactivation else out.method("narrow", value, 0, start, preactivation.shape[1])

    # With each term, whether its sample axis comes before its time axis.
    gate, pending = Gate(), [(whole, False)]
    while pending:
        term, batch_first = pending.pop()
        if term.shape == whole.shape[1:] and out.has(term):
            gate.biases.append(own_rows(out.tensor(term)))
        elif (term.shape[::2] if batch_first else term.shape[-2:]) != whole.shape:
            return None
        elif term in loop.steps:  # hoisted out of the loop
            pending.append((loop.steps[term], False))
        elif term.op is ops.transpose and term.attrs["order"] == (1, 0, 2):
            pending.append((term.args[0], not batch_first))
        elif term.op is ops.add and all(arg.rank in (1, term.rank) for arg in term.args):
            pending += [(arg, batch_first) for arg in term.args]
        elif term.op is ops.contract and (weights := _weights(out, loop, Product.of(term), batch_first)):
            for source, matrix in weights:
                gate.by_source.setdefault(source, []).append(own_rows(matrix))
        else:
            return None
    return gate


def _weights(out: Writer, loop: ops.Loop, term: Product, batch_first: bool) -> list[tuple[Factor | Node, fx.Node]]:
    """What a product multiplies, which is a sequence or a value inside the loop, each with its matrix."""
    left, right = term.left, term.right
    if len(term.inner) != 1 or term.stack or term.columns != term.result[-1] or not out.has(right.node):
        return []
    matrix = right.grouped(out, [term.columns, term.inner])
    in_order = (term.result[1::-1] if batch_first else term.result[:-1]) + term.inner
    if len(in_order) == len(SEQUENCE):
        return [(Factor(left.node, left.labels.translate(str.maketrans(in_order, SEQUENCE))), matrix)]
    if left.labels != in_order:
        return []
    parts = left.node.args if left.node.op is ops.concat else (left.node,)
    weights: list[tuple[Factor | Node, fx.Node]] = []
    start = 0
    for part in parts:
        width = ops.extent(part, 1)
        columns = matrix if len(parts) == 1 else out.method("narrow", matrix, 1, start, width)
        weights.append((Factor.of(loop.steps[part], SEQUENCE) if part in loop.steps else part, columns))
        start += width
    return weights
