"""What a power means, given the rank of its base."""

from __future__ import annotations

from itertools import accumulate

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.passes.shapes.indices import is_negative
from mxjit.reading.algebra.forms import Resolved, is_capital
from mxjit.reading.algebra.products import Products
from mxjit.reading.rules import STRUCTURE, guess, rule

MAX_MATRIX_POWER = 16
_GRAPH = {"inputs": ["A", "x"], "data": {"A": (3, 3), "x": (3,)}}


def power(graph: Resolved, base: Node, exponent: Node, *, in_product: bool) -> Node:
    """`in_product` says that the power stands beside another factor, with no sign for an entrywise product."""
    form, value = graph.forms[base], ops.value_of(exponent)
    if form.rank != 2:
        return graph.elementwise(base**exponent)
    if value == -1:
        return graph.add(notation.matrix(base, function="inverse"), 2, learnt=form.learnt)
    if base.attrs.get("function") == "diag" and not graph.forms[exponent].rank:
        return graph.add(base.rebuilt([graph.elementwise(base.args[0] ** exponent)]), 2)
    name = graph.name(base)
    counts = _counts(exponent)
    is_whole = bool(counts)
    if not form.data and not is_whole:
        help = f"write pow({name}, p) to raise each entry, or a recurrence for repeated products"
        raise graph.refuse(f"so its power must be -1 or a whole number up to {MAX_MATRIX_POWER}", base, help)
    if form.data and name.partition("_")[0] == "D" and is_negative(exponent):
        return _power_of_degrees(graph, base, exponent)
    # Features are squared entry by entry, however many rows they happen to have.
    is_features = form.stack or name.partition("_")[0] == "X"
    acts_as_matrix = in_product and graph.leaning.matrix_powers and not is_features
    if not form.data or (is_whole and acts_as_matrix):
        return _matrix_power(graph, base, exponent, counts)
    return _power_of_each_entry(graph, base, exponent, acts_as_matrix=acts_as_matrix and value is None)


def _counts(exponent: Node) -> range:
    """The values of a small whole number, or of an index that runs between two."""
    ends = [ops.value_of(each) for each in (exponent.args if exponent.op is notation.index else [exponent])]
    whole = [int(end) for end in ends if end is not None and end.is_integer() and 0 <= end <= MAX_MATRIX_POWER]
    return range(whole[0], whole[-1] + 1) if whole and whole[-1] and len(whole) == len(ends) else range(0)


@rule(STRUCTURE, "y = A^2 x", "y = (A A) x", leaves="y = pow(A, 2) x", **_GRAPH)
def _matrix_power(graph: Resolved, base: Node, exponent: Node, counts: range) -> Node:
    """A power of a matrix of parameters, or of a square one in a matrix product, is the repeated product."""
    name = graph.name(base)
    guess(f"a power of {name} is a repeated matrix product", f"write pow({name}, p) for each entry's", base.span)
    powers = dict(enumerate(accumulate([base] * counts[-1], Products(graph).matmul), 1))
    chosen = powers[counts[-1]]
    for count in counts[:-1]:
        is_it = graph.elementwise(ops.eq(exponent, graph.add(ops.number(count), 0)))
        value = powers[count] if count else graph.add(notation.filled(function="identity"), 2)
        chosen = graph.elementwise(ops.select(is_it, value, chosen))
    return chosen


@rule(STRUCTURE, "y = A^2 + x", "y = pow(A, 2) + x", leaves="y = A^{-1} x", **_GRAPH)
def _power_of_each_entry(graph: Resolved, base: Node, exponent: Node, *, acts_as_matrix: bool) -> Node:
    """Any other power of a matrix of data raises each entry."""
    if is_capital((name := graph.name(base)).partition("_")[0]) or acts_as_matrix:
        otherwise = "write out a matrix power, or raise diag(d) for a diagonal matrix"
        guess(f"a power of {name} raises each entry", otherwise, base.span, warn=not name.startswith("X"))
    return graph.elementwise(base**exponent)


@rule(STRUCTURE, "y = D^{-1/2}", "y = diag(diag(D)^{-1/2})", leaves="y = D^2", data={"D": (3, 3)})
def _power_of_degrees(graph: Resolved, base: Node, exponent: Node) -> Node:
    """Under a negative power, a matrix of data called D is diagonal."""
    name = graph.name(base)
    guess(f"{name} is a diagonal matrix", f"write pow({name}, p) to raise each entry", base.span)
    entries = graph.elementwise(graph.add(notation.matrix(base, function="diag"), 1) ** exponent)
    return graph.add(notation.matrix(entries, function="diag"), 2)
