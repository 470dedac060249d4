"""Which axis a sum, a mean or a norm runs over, where it is written for a vector and meets a vector for each step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from mxjit.ir import notation, ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.passes.shapes.indices import arithmetic
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.algebra.forms import Form, Resolved
from mxjit.reading.algebra.rows import RowByRow, closure, is_pointwise, pointwise_users
from mxjit.reading.rules import STRUCTURE, guess, rule

Users = Mapping[Node, Sequence[Node]]

_ROWS = {"data": {"x": (5, 3), "X": (5, 3)}}
_FEATURE_COUNTS = ("d", "D", "d_model", "H")
_COUNTS = (notation.length, notation.count)


def collapse(graph: Resolved, old: Node, x: Node, users: Users) -> Node:
    """The reduction `old`, of the resolved operand x."""
    form, function, axis = graph.forms[x], old.attrs["function"], old.attrs["axis"]
    if axis is not None and not -form.rank <= axis < form.rank:
        raise graph.refuse(f"so it has no axis {axis}", x, "axes count from 0 within one sample")
    rejoins = form.rank > 1 and _rejoins(old, _pointwise_sources(old.args[0]), users)
    if axis is None and form.rank > 1:
        rejoins = rejoins or (function == "norm" and form.stack and _scales_data(old, users))
        axis = _axis_of_statistic(graph, old, x, rejoins=rejoins)
    keep = axis is not None and form.rank > 1 and (rejoins or old.attrs["keep"])
    if function == "var":
        return _variance(graph, x, axis, keep, old.attrs["correction"])
    return collapsed(graph, x, function, axis, keep)


def collapsed(graph: Resolved, x: Node, function: str, axis: int | None, keep: bool) -> Node:
    node = notation.collapse(x, function=function, axis=axis, keep=keep)
    return graph.add(node, graph.rank_of(node), learnt=graph.forms[x].learnt and axis == 0)


@rule(STRUCTURE, "y = x - mean(x)", "y = x - mean(x, axis=-1)", leaves="y = sum(X)", **_ROWS)
def _axis_of_statistic(graph: Resolved, old: Node, x: Node, *, rejoins: bool) -> int | None:
    """On a matrix, a mean, variance or norm that standardises it is that of each row; any other mean pools the rows."""
    function, is_stack = old.attrs["function"], graph.forms[x].stack
    pools = function in ("mean", "var") and graph.forms[x].data
    axis = -1 if rejoins and (pools or (function == "norm" and is_stack)) else 0 if pools else None
    if pools or rejoins or is_stack:
        extent = {None: "all its entries", -1: "its last axis", 0: "its first axis"}[axis]
        is_doubtful = (rejoins and is_stack) or (function == "norm" and graph.forms[x].data)
        whole = x.args[0] if function == "norm" and x.op in (ops.pow_, ops.abs_) else x
        chosen = f"the {function} of {graph.name(whole)} runs over {extent}"
        warn = is_doubtful if axis is None else graph.forms[x].rank > 2
        guess(chosen, f"write {function}(…, axis=…) for another", old.span, warn=warn)
    return axis


def _variance(graph: Resolved, x: Node, axis: int | None, keep: bool, correction: int) -> Node:
    """Both of its means run over the same axis."""
    centre = collapsed(graph, x, "mean", axis, axis is not None and graph.forms[x].rank > 1)
    squares = graph.elementwise(graph.elementwise(x - centre) ** graph.add(ops.number(2), 0))
    variance = collapsed(graph, squares, "mean", axis, keep)
    if not correction:
        return variance
    count = graph.add(notation.length(x, axis=axis or 0), 0)
    freedom = graph.elementwise(count - graph.add(ops.number(correction), 0))
    return graph.elementwise(variance * graph.elementwise(count / freedom))


@rule(STRUCTURE, "y = x/Σ_i x_i", "y = x/sum(x, axis=-1)", leaves="y = Σ_i x_i", **_ROWS)
def sum_within_each_row(graph: Graph, forms: Mapping[Node, Form]) -> Graph:
    """A sum over the entries of a vector that goes back into the steps, as in a norm or a gate, is taken for each."""
    reads: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        form = forms.get(node.args[0]) if node.op is notation.element and len(node.args) == 2 else None
        if form and form.data and form.rank > 1 and _is_entry(node.args[1]):
            reads.setdefault(node.args[0], []).append(node)
    starts: dict[Node, int] = {}
    for vector, entries in reads.items():
        if forms[vector].stack and any(_weighs_each_row(entry, graph.users, forms) for entry in entries):
            starts |= dict.fromkeys(entries, forms[vector].rank - 1)
            chosen = f"{brief(entries[0], graph.names)} is one number for each step"
            guess(chosen, "write its index as t to pick a step", entries[0].span)
            continue
        sums = _sums_of(vector, entries, graph.users, forms)
        if total := next((each for each in sums if _goes_back(each, vector, entries, graph.users)), None):
            name, by_features = brief(vector, graph.names), forms[vector].stack or _counts_features(total)
            if by_features:
                starts |= dict.fromkeys(entries, forms[vector].rank - 1)
                guess(f"the sum runs over each row of {name}", "write its index as t to sum the rows", total.span)
            else:
                guess(
                    f"the sum adds up the rows of {name}", "write it in lower case to sum each", total.span, warn=True
                )
    return RowByRow(graph, forms, starts).rewritten() if starts else graph


def _weighs_each_row(entry: Node, users: Users, forms: Mapping[Node, Form]) -> bool:
    """Whether it multiplies a vector for each step, as the gate in `Σ_i g_i FFN_i(x)` does."""
    factors = (arg for user in users[entry] if user.op is notation.product for arg in user.args)
    return entry.args[1].attrs.get("kind") == "sum" and any(forms.get(each, Form(0)).stack for each in factors)


def _is_entry(position: Node) -> bool:
    indices = [each for each in arithmetic(position)[0] if each.op is notation.index]
    return bool(indices) and not any(each.attrs["name"] == "t" or each.attrs["kind"] == "time" for each in indices)


def _counts_features(total: Node) -> bool:
    bounds = (bound for index in total.args[1:] for bound in index.args[1:])
    return any(bound.op is notation.length or bound.attrs.get("name") in _FEATURE_COUNTS for bound in bounds)


def _sums_of(vector: Node, entries: Sequence[Node], users: Users, forms: Mapping[Node, Form]) -> list[Node]:
    """The reductions whose terms are computed from these entries and from plain numbers alone."""

    def is_plain(node: Node) -> bool:
        form = forms.get(node, Form(0))
        return node in reached or node.op in _COUNTS or not (form.data or form.rank) or _is_scalar_sum(node, vector)

    reached = closure(entries, lambda node: [user for user in users[node] if _passes_entries(user)])
    sums = (node for node in reached if node.op is notation.reduce)
    plain = [
        each for each in sums if all(is_plain(arg) for node in _terms(each, reached, entries) for arg in node.args)
    ]
    return sorted(plain, key=lambda node: node.span.start if node.span else 0)


def _is_scalar_sum(node: Node, vector: Node) -> bool:
    return node.op is notation.collapse and vector in _pointwise_sources(node.args[0])


def _passes_entries(node: Node) -> bool:
    return is_pointwise(node, products=True) or node.op in (notation.reduce, notation.tabulate, notation.element)


def _terms(total: Node, reached: set[Node], entries: Sequence[Node]) -> list[Node]:
    return [node for node in walk([total], stop=entries) if node in reached]


def _goes_back(total: Node, vector: Node, entries: Sequence[Node], users: Users) -> bool:
    """Whether the sum meets the whole vector, or divides its entries."""
    if _rejoins(total, [vector], users):
        return True
    own = [each for each in entries if each.args[1].attrs.get("kind") == "free"]
    above, below = pointwise_users(own, users), pointwise_users([total], users)
    return any(node.op is ops.div and node.args[0] in above and node.args[1] in below for node in below)


def _pointwise_sources(node: Node) -> list[Node]:
    """The arrays from which a value is computed entry by entry."""
    sources = closure([node], lambda each: each.args if is_pointwise(each) else ())
    return [
        each for each in sources if each.op not in (ops.const, notation.collapse) and each.attrs.get("role") != "param"
    ]


def _rejoins(statistic: Node, described: Iterable[Node], users: Users) -> bool:
    """Whether a statistic is combined with the value that it describes, as in `x - mean(x)`."""
    return not pointwise_users(described, users).isdisjoint(pointwise_users([statistic], users))


def _scales_data(statistic: Node, users: Users) -> bool:
    """Whether it is combined with any data that has not been reduced, as in `x/‖W x‖`."""
    data = [node for node in walk([statistic]) if node.attrs.get("role") == "data"]
    return _rejoins(statistic, data, users)
