"""Signs in the untyped graph that a symbol is meant as a vector or a matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from mxjit.ir import notation, ops
from mxjit.ir.graph import Graph, dependents
from mxjit.ir.node import Node
from mxjit.reading.algebra.forms import Form, input_stem, is_capital, is_whole_symbol, parameter_stem
from mxjit.reading.names import GAINS, SLOPES

ACTIVATIONS = (ops.relu, ops.tanh, ops.sigmoid, ops.gelu, ops.silu)
ADDITIVE = (ops.add, ops.sub)
_SUMMED = SLOPES | {"weight", "coef", "coefs"}
# What takes a hidden layer to one number.
_READOUTS = ("w", "v", "u", "theta")
_SLOPES_OF_A_DESIGN = ("a", "b", "c", "u", "v", "alpha", "gamma", "delta")
_BATCHES = ("B", "b", "batch", "batch_size", "bs")
_TABLES = ("E", "M", "P", "PE", "mask", "pos")


def hidden_weights(graph: Graph) -> Iterator[Node]:
    """Weights in lower case whose product must be a vector: the w of `v tanh(w x)` and of `relu(x @ w) @ v`."""
    vectors = [arg for node in graph.nodes if node.attrs.get("sign") == "@" for arg in node.args]
    vectors += [arg for node in graph.nodes if _weights_of(node) for arg in node.args if arg.op in ACTIVATIONS]
    # In `x @ u @ v`, only the ends can be vectors.
    chains = (node.args[1:-1] for node in graph.nodes if node.attrs.get("sign") == "@")
    yield from (each for middle in chains for each in middle if is_whole_symbol(each) and parameter_stem(each))
    yield from _weights_behind(vectors, graph)


def class_weights(graph: Graph) -> Iterator[Node]:
    """The w of `softmax(x @ w)`, which is a matrix if x is a vector."""
    softmaxes = (node for node in graph.nodes if node.attrs.get("function") == "softmax" and not node.args[1:])
    return _weights_behind([node.args[0] for node in softmaxes], graph)


def _weights_of(node: Node) -> list[Node]:
    if node.op is not notation.product:
        return []
    if node.attrs["sign"] == "@":
        return [each for each in node.args if is_whole_symbol(each) and parameter_stem(each)]
    return [each for each in node.args if is_whole_symbol(each) and parameter_stem(each) in ("w", "W", "v", "theta")]


def _weights_behind(pending: list[Node], graph: Graph) -> Iterator[Node]:
    """The weights of the products from which these values are computed entry by entry."""
    loops = map(notation.sources_of, graph.nodes) if pending else ()
    states = {state: sources[0] for loop in loops for state, sources in loop.items()}
    seen: set[Node] = set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if weights := _weights_of(node):
            yield from weights
        elif node.op in notation.STATES:
            pending.append(states[node.attrs["state"]])
        elif node.op.elementwise or node.op is notation.transposed or node.attrs.get("sign") in ("*", "⊙"):
            pending += node.args


def points(graph: Graph) -> Iterator[Node]:
    """The sums that are plainly vectors, so that in `‖x - c‖`, `(x - c)ᵀ` and `W (x - c)`, c is a point like x."""
    for node in graph.nodes:
        if node.op in (notation.transposed, notation.magnitude) or node.attrs.get("function") == "norm":
            node = node.args[0]
            while node.op in (ops.pow_, ops.abs_):
                node = node.args[0]
        elif node.op is notation.product and "W" in map(parameter_stem, node.args):
            node = next((arg for arg in node.args if arg.op in ADDITIVE), node)
        else:
            continue
        while node.op in ADDITIVE:
            yield node
            node = node.args[0]


class Use(Enum):
    """What becomes of a product, where that decides between its readings."""

    # It has an index and is exponentiated, as the `q_i k_jᵀ` of attention.
    SCORE = auto()
    # It is added to a state that is written as a matrix, as in `S_t = S_{t-1} + k_tᵀ v_t`.
    MEMORY = auto()
    # Weights multiply it.
    FEATURES = auto()
    # A bias is added to it.
    LAYER = auto()


def uses(graph: Graph) -> dict[Node, Use]:
    found: dict[Node, Use] = {}
    indexed = dependents(graph.nodes, (node for node in graph.nodes if node.op is notation.index))
    for node in graph.nodes:
        if node.op is ops.exp or node.attrs.get("function") == "softmax":
            found |= dict.fromkeys(indexed.intersection(_terms(node.args[0])), Use.SCORE)
        elif node.op is notation.recurrence:
            values = zip(node.attrs["states"], node.args[1:], strict=False)
            found |= {term: Use.MEMORY for state, value in values if state[0] in "CMS" for term in _terms(value)}
        elif node.op is notation.product and "W" in map(parameter_stem, node.args):
            found |= dict.fromkeys(node.args, Use.FEATURES)
        elif node.op is ops.add and parameter_stem(node.args[1]) == "b":
            found[node.args[0]] = Use.LAYER
    return found


def _terms(root: Node) -> Iterator[Node]:
    """A value, and those that are added or scaled to make it."""
    pending, seen = [root], set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            if node.op in ADDITIVE:
                pending += node.args
            elif node.op in (ops.div, notation.element, notation.tabulate):
                pending.append(node.args[0])


def is_table(node: Node, rank: int) -> bool:
    """Whether a parameter that is added to data has an entry for each of its own, as positions and masks do."""
    if node.op is notation.element and not is_whole_symbol(node):
        return rank == 1 and (parameter_stem(node) or "").upper() in ("E", "P", "PE", "POS")
    return rank == 2 and is_whole_symbol(node) and parameter_stem(node) in _TABLES


def has_vector_rows(lookup: Node) -> bool:
    """Whether a table is called as embeddings are."""
    stem = parameter_stem(lookup.args[0]) or ""
    return stem in ("E", "W") or stem.lower().startswith("emb")


def noise(graph: Graph) -> set[Node]:
    """The draws, and what is computed from them and from no data."""
    drawn = dependents(graph.nodes, (node for node in graph.nodes if node.op is notation.noise))
    return drawn and drawn - dependents(graph.nodes, graph.named_inputs("data").values())


def with_noise_scaled(graph: Graph) -> Graph:
    """Unless it stands beside a capital, as in `L ε`, noise multiplies entry by entry."""
    drawn = noise(graph)

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        is_scaled = node.attrs.get("sign") in (" ", "·") and not drawn.isdisjoint(node.args)
        is_mapped = any(is_capital(parameter_stem(arg)) or arg.op is notation.transposed for arg in args)
        return node.rebuilt(args, sign="*") if is_scaled and not is_mapped else None

    return graph.rewrite(visit) if drawn else graph


def spare_axes(declared: Node) -> int:
    """How many axes of a declaration the value may do without: the 1 of a column, `d × 1`, and a leading batch."""
    sizes = declared.args[1:]
    has_batch = input_stem(declared) is not None and bool(sizes) and sizes[0].attrs.get("name") in _BATCHES
    return min(has_batch + sum(ops.value_of(size) == 1 for size in sizes), max(0, len(sizes) - 1))


def declares_columns(graph: Graph) -> bool:
    """Whether some weights are declared to end with the size that a matrix of data starts with."""
    matrices = [node for node in graph.nodes if node.op is notation.shaped and len(node.args) == 3]
    firsts = {node.args[1].attrs.get("name") for node in matrices if input_stem(node)} - {None}
    lasts = {node.args[2].attrs.get("name") for node in matrices if input_stem(node)}
    return any(node.args[2].attrs.get("name") in firsts - lasts for node in matrices if parameter_stem(node))


def is_slope_before(factor: Node, vector: Form, sign: str) -> bool:
    """Whether a parameter has an entry for each of the vector after it, as in `w·x` and `v tanh(Wx)`."""
    stem = parameter_stem(factor)
    reads_out = stem in _READOUTS and (sign == "·" or (vector.learnt and sign != "*"))
    return vector.data and (reads_out or (stem == "weights" and sign == "·"))


def is_slope_after(factor: Node, before: Node, vector: Form, sign: str) -> bool:
    """The same after a vector, as in `Xβ` and `[1, x] b`. A scalar would be written first."""
    stem = parameter_stem(factor)
    if not (is_capital(input_stem(before)) or before.op is notation.joined):
        return vector.data and stem == "beta" and sign == " "
    return (stem in SLOPES - {"weights"} and sign != "*") or (stem in _SLOPES_OF_A_DESIGN and sign == " ")


def is_row_times_slopes(product: Node) -> bool:
    """Whether this is the `X_i β` of a regression, where the left side's i picks a row of features."""
    row, slopes = product.args[0], product.args[-1]
    is_row = row.op is notation.element and input_stem(row) in ("x", "X") and row.args[-1].attrs.get("kind") == "free"
    return is_row and is_whole_symbol(slopes) and parameter_stem(slopes) in ("b", "beta", "theta", "w")


def with_gains(graph: Graph) -> Graph:
    """The γ of a standardised value, as in `γ x/std(x)`, and the w of `sum(w * x)` multiply entry by entry."""
    if not any(parameter_stem(node) in (*GAINS, *_SUMMED) for node in graph.inputs):
        return graph
    scaled = _standardised(graph)
    sums = (node for node in graph.nodes if node.op is notation.collapse and node.attrs["function"] == "sum")
    summed = {node.args[0] for node in sums if node.args[0].attrs.get("sign") in (" ", "*")}

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not notation.product or not (node in scaled or node in summed):
            return None
        # `w·x` is an inner product, whatever x is.
        stems = (*GAINS, "w") if node.attrs["sign"] == "*" or parameter_stem(args[0]) != "w" else GAINS
        gains = [arg for arg in args if _gain_in(arg) in (_SUMMED if node in summed else stems)]
        rest = [arg for arg in args if arg not in gains]
        if not gains or not rest or node.attrs["sign"] in "@⊙" or any(arg.op is notation.transposed for arg in rest):
            return None
        return notation.product(node.rebuilt(rest) if rest[1:] else rest[0], *gains, sign="⊙", gains=True)

    return graph.rewrite(visit) if scaled or summed else graph


def _gain_in(factor: Node) -> str | None:
    """The stem of γ, or of the γ in `1 + γ`."""
    if factor.op is ops.add and ops.value_of(factor.args[0]) == 1:
        factor = factor.args[1]
    return parameter_stem(factor) if is_whole_symbol(factor) else None


def _standardised(graph: Graph) -> set[Node]:
    """The quotients by a deviation or a root mean square, and the products above and below their bar."""
    data = dependents(graph.nodes, graph.named_inputs("data").values())
    statistics = dependents(graph.nodes, (node for node in data if node.op in (notation.collapse, notation.reduce)))
    roots = {node for node in statistics if node.op is ops.sqrt and node.args[0].attrs.get("function") != "norm"}
    found: set[Node] = set()
    for node in graph.nodes if roots else ():
        if node.op is ops.div and not roots.isdisjoint([node.args[1], *node.args[1].args]):
            found.update([node, node.args[0]])
        elif node.op is notation.product and not found.isdisjoint(node.args):
            found.update([] if "W" in map(parameter_stem, node.args) else [node])
    return found
