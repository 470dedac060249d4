"""What is known about a value once its rank is, and what a reader takes from how it is written."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mxjit.ir import notation, ops
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.passes.shapes.axes import rank_of, refusal
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.rules import STRUCTURE, guess, rule

CAPITAL_GREEK = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")
# Weights and biases as code names them: Wxh, Uz, Wout, bh.
_RUN_TOGETHER = re.compile(r"([WU])(?:[a-z]{1,2}|[QKVO]|enc|dec|out|gate|down)|(b)(?:[a-z]{1,2}|enc|dec|out|ias|iases)")
_AS_MATRIX = (notation.transposed, notation.shaped, notation.matrix)
NORMS = (notation.batch_norm, notation.group_norm)
_GREEK_STEMS = ("beta", "gamma", "theta")


class Form(NamedTuple):
    rank: int
    # It depends on the sample.
    data: bool = False
    # A transposed vector.
    row: bool = False
    # Its last axis comes from a parameter, so a symbol added to it is a bias.
    learnt: bool = False
    # It is written as a vector, but holds one for each step.
    stack: bool = False
    # Its last op works entry by entry.
    entrywise: bool = False
    # It has an entry for each pair of steps, as `softmax(q kᵀ)` has.
    scores: bool = False
    # It comes from a convolution, and its first axis is the channels.
    channels_first: bool = False


@dataclass(frozen=True)
class Leaning:
    """The readings that only sizes can tell apart. The defaults are tried first."""

    # That of a lower-case coefficient of a vector.
    coefficient_rank: int = 0
    # Weights act on each row of a matrix of data, and are not in a matrix product with it.
    on_rows: bool = True
    matrix_powers: bool = True
    # The x of `W ∗ x` is (channels, steps), as in PyTorch, and not (steps, channels).
    channels_first: bool = True


@dataclass
class Resolved:
    """The untyped graph as it is rebuilt, with every product and power given one meaning."""

    leaning: Leaning
    # The ranks that the caller gave, and the values of the old graph that come from data or look like matrices.
    given: Mapping[str, int]
    arrays: Container[Node]
    # The weights that have been applied to each row of a value.
    on_rows: list[tuple[Node, Node]] = field(default_factory=list)
    forms: dict[Node, Form] = field(default_factory=dict)
    names: dict[Node, str] = field(default_factory=dict)
    _keys: dict[Node, int] = field(default_factory=dict)
    _interned: dict[Any, int] = field(default_factory=dict)

    def add(
        self,
        node: Node,
        rank: int,
        *,
        row: bool = False,
        learnt: bool = False,
        stack: bool = False,
        channels_first: bool = False,
    ) -> Node:
        data = node.op in (*notation.STATES, notation.variable, notation.noise) or node.attrs.get("role") == "data"
        channels_first |= rank == 3 and node.op in (notation.convolve, notation.pool, *NORMS)
        for form in map(self.forms.__getitem__, node.args):
            data, stack = data or form.data, stack or (form.stack and node.op not in _AS_MATRIX)
            channels_first |= form.channels_first and (node.op.elementwise or node.op is notation.dropout)
        row, learnt, stack = row and rank == 1, learnt and rank > 0, stack and rank > 1
        self.forms[node] = Form(
            rank, data, row, learnt, stack, node.op.elementwise, self._are_scores(node), channels_first
        )
        return node

    def _are_scores(self, node: Node) -> bool:
        if node.op is notation.matmul:
            return node.args[1].op is notation.transposed and self.forms[node.args[1]].data
        return any(self.forms[arg].scores for arg in node.args)

    def elementwise(self, node: Node) -> Node:
        if images := [self.forms[arg] for arg in node.args if self.forms[arg].channels_first]:
            node = node.rebuilt(
                [self._for_each_channel(arg, images[0].rank) if self.forms[arg].rank == 1 else arg for arg in node.args]
            )
        rank, row, learnt = 0, False, False
        for form in map(self.forms.__getitem__, node.args):
            rank, row, learnt = max(rank, form.rank), row or form.row, learnt or form.learnt
        return self.add(node, rank, row=row, learnt=learnt)

    @rule(
        STRUCTURE,
        "y = Conv(x, 2) + b",
        "u = Conv(x, 2); y_{cij} = u_{cij} + b_c",
        leaves="y = x + b",
        data={"x": (2, 4, 4)},
    )
    def _for_each_channel(self, vector: Node, rank: int) -> Node:
        """A vector beside an image that a convolution, a pooling or a norm gave has an entry for each channel."""
        guess(f"{self.name(vector)} has an entry for each channel", "write indices for another axis", vector.span)
        sizes = [notation.length(vector, axis=0), *(ops.number(1) for _ in range(rank - 1))]
        return self.add(notation.reshaped(vector, *(self.add(size, 0) for size in sizes)), rank)

    def call(self, node: Node, name: str) -> None:
        """Under a lower-case name, a matrix of data is a vector for each step, as an input of that name would be."""
        self.names[node], form = name, self.forms[node]
        if form.rank > 1 and form.data and self.leaning.on_rows and name.partition("_")[0].partition("[")[0].islower():
            self.forms[node] = form._replace(stack=True)

    def may_be_array(self, old: Node) -> bool:
        return old in self.arrays

    def is_laid_out(self, parameter: Node) -> bool:
        """Whether the user has given its shape."""
        leaf = bare(parameter)
        return parameter.op is notation.shaped or (leaf is not None and leaf.attrs.get("name") in self.given)

    def name(self, node: Node) -> str:
        return brief(node, self.names)

    def refuse(self, problem: str, node: Node, help: str | None = None) -> ShapeError:
        return refusal(node, self.forms[node].rank, self.names, problem, help)

    def rank_of(self, node: Node) -> int:
        return rank_of(node, [self.forms[arg].rank for arg in node.args], self.names)

    def is_function_of(self, node: Node, source: Node, *, alone: bool) -> bool:
        """Whether a value is computed entry by entry from another, and if `alone` from no other array of data."""
        pending, seen, found = list(node.args) if node.op.elementwise else [], set(), False
        while pending:
            each = pending.pop()
            if self._key(each) == self._key(source):
                found = True
            elif alone and not each.op.elementwise and self.forms[each].data and self.forms[each].rank:
                return False
            elif each.op.elementwise and each not in seen:
                seen.add(each)
                pending.extend(each.args)
        return found

    def _key(self, node: Node) -> int:
        for each in walk([node], stop=self._keys):
            structure = (each.op, repr(each.attrs), *(self._keys[arg] for arg in each.args))
            self._keys[each] = self._interned.setdefault(structure, len(self._interned))
        return self._keys[node]


def bare(node: Node) -> Node | None:
    """The symbol or state that a value is, apart from its sign, indices and transposition."""
    while node.op in (notation.element, notation.shaped, notation.transposed, ops.neg):
        node = node.args[0]
    return node if node.op in (ops.input_, *notation.STATES) else None


def is_whole_symbol(node: Node) -> bool:
    """Also a block's own copy of one, which is written without an index."""
    return node.op is ops.input_ or "copy" in node.attrs


def parameter_stem(node: Node) -> str | None:
    """`W` for the parameters `W_1`, `Wxh`, `lora_W`, `Delta_W` and `lstm_1_W_i`."""
    leaf = bare(node)
    if leaf is None or leaf.attrs.get("role") != "param":
        return None
    words = str(leaf.attrs["name"]).split("_")
    while len(words) > 2 and len(words[0]) > 2 and words[0].islower() and words[0] not in _GREEK_STEMS:
        words = words[2:]
    if len(words) == 2 and words[1] in ("A", "B", "W") and len(words[0]) > 2 and words[0].islower():
        return words[1] if words[0] not in _GREEK_STEMS else words[0]
    if run_together := _RUN_TOGETHER.fullmatch(words[0]):
        return run_together[1] or run_together[2]
    return words[1] if words[0] == "Delta" and len(words) > 1 and words[1].isalpha() else words[0]


def input_stem(node: Node) -> str | None:
    leaf = bare(node)
    return str(leaf.attrs["name"]).partition("_")[0] if leaf and leaf.attrs.get("role") == "data" else None


def is_capital(stem: str | None) -> bool:
    return stem is not None and ((len(stem) == 1 and stem.isupper()) or stem in CAPITAL_GREEK)


def weight_matrices(graph: Graph) -> set[Node]:
    """What is called W, or is made from a W entry by entry, as `sign(W)` is."""
    found = {node for node in graph.nodes if is_whole_symbol(node) and parameter_stem(node) == "W"}
    for node in graph.nodes:
        is_mapped = node.op.elementwise and node.op not in (ops.add, ops.sub) and found.intersection(node.args[:1])
        if is_mapped or (node.args and graph.names.get(node, "").partition("_")[0] == "W"):
            found.add(node)
    return found


def looks_like_matrix(node: Node, known: Mapping[Node, bool]) -> bool:
    """Whether a reader takes this for a matrix where it stands beside a vector. `known` has the operands' answers."""
    if node.op is ops.input_:
        return is_capital(parameter_stem(node))
    if node.op is notation.filled:
        return bool(node.attrs["function"] == "identity")
    if node.op in (notation.product, ops.add, ops.sub):
        answers = [known[arg] for arg in node.args]
        return any(answers) if node.op is notation.product else all(answers)
    passes_on = (notation.element, notation.transposed, notation.matrix, notation.along, ops.neg, ops.div)
    if node.op is notation.power:
        return known[node.args[0]] and ops.value_of(node.args[1]) == -1
    return node.op in passes_on and known[node.args[0]]
