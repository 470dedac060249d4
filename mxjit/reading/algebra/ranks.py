"""Decide which symbols are scalars, vectors and matrices, as a reader would.

One walk from the inputs to the result. A value stays open while it is made of scalars and undecided symbols. When it
meets a vector or a matrix, a rank is chosen for it and pushed back to its symbols; what is left at the end is scalar.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mxjit.ir import notation, ops
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node, at
from mxjit.reading.algebra import cues
from mxjit.reading.algebra.forms import (
    Form,
    Leaning,
    Resolved,
    input_stem,
    parameter_stem,
)
from mxjit.reading.algebra.resolve import Resolver
from mxjit.reading.algebra.rows import number_for_each_row
from mxjit.reading.algebra.statistics import sum_within_each_row
from mxjit.reading.algebra.wishes import VARYING, Wishes, is_column_of_biases
from mxjit.reading.rules import STRUCTURE, guess, keep, recording, rule

MAX_STATE_RANK = 4
_WAITING = (
    notation.product, notation.power, notation.magnitude, notation.element, notation.tabulate, notation.reduce,
    notation.dropout, notation.lookup,
)  # fmt: skip


@dataclass(frozen=True)
class Ranked:
    graph: Graph
    resolved: Resolved
    # The symbols that are scalars only because nothing asked for more.
    defaulted: frozenset[str]

    def rank(self, node: Node) -> int:
        return self.resolved.forms[node].rank


def infer_ranks(graph: Graph, given: Mapping[str, int], leaning: Leaning) -> Ranked:
    """The graph with its products resolved."""
    graph = cues.with_noise_scaled(graph if leaning.coefficient_rank else cues.with_gains(graph))
    if max(given.values(), default=0) < 2 and not any(node.op is notation.lookup for node in graph.nodes):
        return _Reader(graph, given, leaning).run()
    # A first reading, even one that fails, shows which values have a row for each step.
    while True:
        reader = _Reader(graph, given, leaning)
        try:
            with recording() as guesses:
                outcome: Ranked | ShapeError = reader.run()
        except ShapeError as error:
            outcome = error
        forms = {old: reader.graph.forms[new] for old, new in reader.new.items()}
        rewritings = (by_rows(graph, forms) for by_rows in (number_for_each_row, sum_within_each_row))
        if (rewritten := next((each for each in rewritings if each is not graph), None)) is None:
            break
        graph = rewritten
    if isinstance(outcome, ShapeError):
        raise outcome
    keep(*guesses)
    return outcome


def is_all_scalar(graph: Graph) -> bool:
    """Whether nothing in the formula asks for a vector, which spares a walk to find the inputs' least ranks."""
    plain = (ops.input_, ops.const, notation.product, notation.power, notation.magnitude)
    weights = any(parameter_stem(node) in ("W", "U") for node in graph.inputs)
    return not weights and all(
        (node.op.elementwise or node.op in plain) and node.attrs.get("sign") != "@" for node in graph.nodes
    )


class _Reader(Wishes):
    def __init__(self, graph: Graph, given: Mapping[str, int], leaning: Leaning) -> None:
        super().__init__(graph, leaning)
        self.given = given
        self.leaning = leaning
        self.uses = cues.uses(graph)
        # What each state is taken to be where it is read.
        self.states: dict[str, Form] = {}

    def run(self) -> Ranked:
        """Reads again as long as a state's equation or its start gives it more axes than were assumed."""
        while True:
            with recording() as guesses:
                self._read()
            found = self._state_forms()
            grown = {state: form for state, form in found.items() if form.rank > self.states.get(state, form).rank}
            if not grown:
                break
            self.states |= grown
            if max(form.rank for form in grown.values()) > MAX_STATE_RANK:
                raise ShapeError(f"the state {next(iter(grown))} gains an axis at every step")
        keep(*guesses)
        self._state_of_equal_entries(found)
        graph = Graph(
            self.old.inputs, {name: self.new[node] for name, node in self.old.outputs.items()}, self.graph.names
        )
        return Ranked(graph, self.graph, frozenset(self.defaulted))

    def _read(self) -> None:
        arrays = self.data | {node for node, is_matrix in self.matrices.items() if is_matrix}
        self.graph = Resolved(self.leaning, self.given, arrays)
        self.resolver = Resolver(self.graph, self.old.users, self.uses)
        self.new = {}
        self.defaulted = set()
        for node in self.old.nodes:
            if node.op in notation.STATES and node.attrs["state"] not in self.states:
                self._begin(node)
            self._visit(node)
        for node in (*self.old.outputs.values(), *self.old.inputs):
            self._settle(node, None)

    def _begin(self, earlier: Node) -> None:
        """A state has at least the axes of its start."""
        sources = next(filter(None, map(notation.sources_of, self.old.users[earlier.args[0]])))
        start = sources[earlier.attrs["state"]][1]
        for node in walk([start], stop=self.new):
            self._visit(node)
        if (form := self._form(start)) and form.rank > (earlier.op is notation.previous):
            self.states[earlier.attrs["state"]] = form

    def _state_forms(self) -> dict[str, Form]:
        """Of each state's value or of a start, whichever has more axes."""
        return {
            state: max(map(self.graph.forms.__getitem__, sources), key=lambda form: form.rank)
            for node in self.old.nodes
            for state, sources in notation.sources_of(self.new[node]).items()
        }

    @rule(
        STRUCTURE,
        "h_t = x_t + wᵀh_{t-1}; y = h_T",
        "h_t = x_t + wᵀh_{t-1} + 0 h_{t-1}; y = h_T",
        leaves="h_t = x_t + w h_{t-1}; y = h_T",
        shapes={"x": (5,), "w": (3,)},
    )
    def _state_of_equal_entries(self, found: Mapping[str, Form]) -> None:
        """A state that is read as a vector, though its equation gives one number, has that number in each entry."""
        for state in (state for state, form in found.items() if form.rank < self.states.get(state, form).rank):
            otherwise = "write its weights as capitals, or give them shapes"
            guess(f"all entries of the state {state} are equal", otherwise, warn=True)

    def _visit(self, node: Node) -> None:
        if node in self.new:
            return
        if node.op is ops.input_ or node.op in VARYING:
            state = self.states.get(node.attrs.get("state", ""))
            known = state.rank if state else self.given.get(node.attrs.get("name", ""))
            if known is not None:
                self._settle(node, known)
            return
        if any(arg not in self.new for arg in node.args):
            for arg, rank in self._wants(node):
                self._settle(arg, rank)
            if (
                node not in self.new
                and not any((form := self._form(arg)) and form.rank for arg in node.args)
                and _may_wait(node)
            ):
                return
        self._settle(node, None)

    def _settle(self, root: Node, rank: int | None) -> None:
        """Give an open value this rank if its symbols allow it, or with None the least that it can have."""
        if root in self.new:
            return
        region = [root] if all(arg in self.new for arg in root.args) else walk([root], stop=self.new)
        wanted = {} if rank is None else {root: rank}
        wholes = {arg for node in region if node.op.elementwise for arg in node.args if arg in self.data}
        for node in reversed(region) if region[1:] else ():
            # In `x - Σ_i x_i / d` the whole x carries the rank, so its entries need no axis of their own.
            is_entry = node.op is notation.element and node.args[0] in wholes
            for arg, need in self._pushed(node, 0 if is_entry else wanted.get(node, 0)):
                wanted[arg] = max(need, wanted.get(arg, 0))
        for node in region:
            with at(node.span):
                self.new[node] = self._leaf(node, wanted.get(node)) or self.resolver.resolve(
                    node, [self.new[arg] for arg in node.args]
                )
            if node in self.old.names:
                self.graph.call(self.new[node], self.old.names[node])

    def _leaf(self, node: Node, rank: int | None) -> Node | None:
        if node.op in notation.STATES:
            form = self.states.setdefault(node.attrs["state"], Form(rank or 0))
            earlier = node.rebuilt([self.new[node.args[0]]], rank=form.rank)
            return self.graph.add(earlier, form.rank, stack=form.stack, channels_first=form.channels_first)
        if node.op is notation.noise:
            sizes = (notation.size(name=f"noise {node.attrs['stream']} axis {axis}") for axis in range(rank or 0))
            return self.graph.add(node.rebuilt([self.graph.add(size, 0) for size in sizes]), rank or 0)
        if node.op is not ops.input_:
            return None
        if rank is None:
            self.defaulted.add(node.attrs["name"])
        stack = self.leaning.on_rows and (input_stem(node) or "").islower()
        return self.graph.add(node, rank or 0, learnt=node.attrs["role"] == "param", stack=stack)


def _may_wait(node: Node) -> bool:
    return node.op.elementwise or node.op in _WAITING or is_column_of_biases(node)
