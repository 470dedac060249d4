"""Rewrite rules, and the driver that applies them until none fires.

A pattern is untyped IR, built by calling a lambda on placeholders: `lambda z: ops.log(ops.sigmoid(z))`. A rule's
function names what it wants to be given: the pattern's placeholders, the matched `node`, or the `site`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Op, at
from mxjit.ir.types import UNKNOWN

Bindings: TypeAlias = dict[str, Any]
Replace: TypeAlias = Callable[..., Node | None]

LAYOUT = frozenset({ops.reshape, ops.transpose, ops.broadcast, ops.slice_, ops.flip})
SUMS = frozenset({ops.add, ops.sub})
PRODUCTS = frozenset({ops.mul, ops.div})
# Ops of one family chain into an n-ary sum, product or list of cases.
_FAMILY = {op: family for family in (SUMS, PRODUCTS, frozenset({ops.select})) for op in family}
# Ops that a view of a sum or a product looks through.
_OPEN = SUMS | PRODUCTS | LAYOUT | {ops.neg, ops.pow_}
_NO_OPS: frozenset[Op] = frozenset()
# Firings that one node of the graph may set off before the rules are taken to be looping.
FIRING_CAP = 5_000


@dataclass(frozen=True)
class Witness:
    """A formula that a rule rewrites, and a float32 point at which it fails as written."""

    formula: Callable[..., Node]
    at: Mapping[str, Any]


@dataclass(frozen=True)
class Site:
    """What a rule may know of the graph around its node."""

    shared: Collection[Node]  # nodes with several users, which stay alive whatever the rule does
    in_loop: bool


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    replace: Replace
    wants: tuple[str, ...]
    roots: Collection[Op]
    pattern: Node | None
    operand: Collection[Op]
    whole: bool
    final: bool
    through_layout: bool
    witness: Witness | None

    @property
    def summary(self) -> str:
        """The first line of the function's docstring."""
        return (self.replace.__doc__ or "").partition("\n")[0].removesuffix(".")

    @cached_property
    def literal(self) -> float | None:
        """A number among the operands at the top of the pattern."""
        numbers = (ops.value_of(arg) for arg in self.pattern.args) if self.pattern else ()
        return next((number for number in numbers if number is not None), None)

    def may_match(self, op: Op, operands: Collection[Op], leaves: Collection[Op]) -> bool:
        """A quick test that needs only the ops at the top, and those under its sums and products."""
        if op not in self.roots:
            return False
        if self.whole:
            operands = leaves
        elif self.through_layout and not LAYOUT.isdisjoint(operands):
            return True
        if self.pattern and not all(arg.op is ops.input_ or arg.op in operands for arg in self.pattern.args):
            return False
        return not self.operand or any(each in self.operand for each in operands)

    def apply(self, node: Node, site: Site) -> Node | None:
        if self.literal is not None and self.literal not in map(ops.value_of, node.args):
            return None
        known = {"node": node, "site": site}
        with at(node.span):
            for found in _matches(self.pattern, node, known, self.through_layout) if self.pattern else [known]:
                if replacement := self.replace(*[found[name] for name in self.wants]):
                    return _fitted(replacement, node, self)
        return None


@dataclass
class RuleSet:
    """Rules in the order in which they are tried. With `through_layout`, patterns see past reshapes and slices."""

    rules: list[Rule] = field(default_factory=list)
    through_layout: bool = False
    _candidates: dict[Hashable, list[Rule]] = field(default_factory=dict)

    def rule(
        self,
        match: Callable[..., Node] | None = None,
        *,
        on: Collection[Op] = (),
        operand: Collection[Op] = (),
        whole: bool = False,
        final: bool = False,
        witness: Witness | Mapping[str, Any] | None = None,
    ) -> Callable[[Replace], Replace]:
        """Register a function that gives a node's replacement, or None to decline.

        It is tried where the pattern `match` fits, or else `on` some ops, given an `operand` with one of these ops.
        A `whole` rule sees only the top of a chain of sums, products or cases, and its `operand` may lie anywhere in
        the sums and products below. What a `final` rule builds is not rewritten again. A `witness` that is only a
        point belongs to the pattern. A replacement cannot contain the node itself.
        """
        pattern = match(*map(_placeholder, inspect.signature(match).parameters)) if match else None
        case = Witness(match, witness) if match and isinstance(witness, Mapping) else witness
        assert not isinstance(case, Mapping), "a rule without a pattern needs a formula for its witness"

        def register(replace: Replace) -> Replace:
            wants, roots = tuple(inspect.signature(replace).parameters), {pattern.op} if pattern else on
            made = Rule(
                replace.__name__, replace, wants, roots, pattern, operand, whole, final, self.through_layout, case
            )
            self.rules.append(made)
            return replace

        return register

    def __add__(self, other: RuleSet) -> RuleSet:
        return RuleSet(self.rules + other.rules)

    def __call__(self, graph: Graph, fired: list[str], *, in_loop: bool = False) -> Graph:
        """Apply the rules and merge equal nodes, in scan bodies too. An unchanged graph is given back itself."""
        return _Driver(graph, self, fired, in_loop).run()

    def candidates(self, node: Node, leaves: frozenset[Op]) -> list[Rule]:
        top = node.op, frozenset([arg.op for arg in node.args]), leaves
        if (found := self._candidates.get(top)) is None:
            found = self._candidates[top] = [rule for rule in self.rules if rule.may_match(*top)]
        return found


def beneath_layout(node: Node) -> tuple[Node, Callable[[Node], Node]]:
    """The value whose elements `node` only rearranges, and a function that rearranges another one alike."""
    moves: list[Node] = []
    while node.op in LAYOUT:
        moves.append(node)
        node = node.args[0]

    def rearranged(value: Node) -> Node:
        for move in reversed(moves):
            value = move.rebuilt([value])
        return value

    return node, rearranged


def exposed(node: Node) -> Node:
    """The same value with its elementwise op on top: reshape(exp(x)) as exp(reshape(x))."""
    if node.op not in LAYOUT:
        return node
    inner, rearranged = beneath_layout(node)
    if not inner.op.elementwise or not inner.rank:
        return inner if inner.op is ops.const else node
    return inner.rebuilt([rearranged(ops.broadcast_to(arg, inner.shape)) if arg.rank else arg for arg in inner.args])


def same(a: Node, b: Node, depth: int = 6) -> bool:
    """Whether two nodes are known to be equal, though one may be newly built or rearranged."""
    if a is b:
        return True
    if not depth or a.type != b.type:
        return False
    a, b = exposed(a), exposed(b)
    if a.op is not b.op or a.op is ops.input_ or a.attrs != b.attrs or len(a.args) != len(b.args):
        return False
    return any(all(same(x, y, depth - 1) for x, y in zip(a.args, args, strict=True)) for args in _orders(b))


def _placeholder(name: str) -> Node:
    return Node(ops.input_, (), {"name": name}, UNKNOWN, None)


def _orders(node: Node) -> Sequence[tuple[Node, ...]]:
    return (node.args, node.args[::-1]) if node.op.commutative else (node.args,)


def _matches(pattern: Node, node: Node, bound: Bindings, through_layout: bool) -> Iterator[Bindings]:
    """Each way in which the pattern fits. This recurses on the pattern's depth only."""
    if pattern.op is ops.input_:
        name = pattern.attrs["name"]
        if name not in bound:
            yield {**bound, name: node}
        elif same(bound[name], node) if through_layout else bound[name] is node:
            yield bound
        return
    if through_layout:
        node = exposed(node)
    if node.op is not pattern.op or ops.value_of(node) != ops.value_of(pattern):
        return
    for args in _orders(node):
        ways = [bound]
        for part, arg in zip(pattern.args, args, strict=True):
            ways = [found for way in ways for found in _matches(part, arg, way, through_layout)]
        yield from ways


def _identity(node: Node) -> Hashable:
    """What two nodes with merged operands share if they are equal. Numbers go by their bits: 0.0 is not -0.0."""
    if node.op is ops.const:
        return node.dtype, float(node.attrs["value"]).hex()
    if node.op.commutative:
        return node.op, frozenset(node.args)
    return node.op, node.args, frozenset(node.attrs.items())


@dataclass(frozen=True)
class _Replacement:
    node: Node
    rule: Rule
    identity: Hashable  # of the node that it replaces


class _Driver:
    """One pass over a graph, operands first. A replacement is itself rewritten before its users see it."""

    def __init__(self, graph: Graph, rules: RuleSet, fired: list[str], in_loop: bool) -> None:
        self.graph, self.rules, self.fired = graph, rules, fired
        self.shared: set[Node] = set()
        self.site = Site(self.shared, in_loop)
        self.settled = {node: node for node in graph.inputs}
        self.by_identity: dict[Hashable, Node] = {}
        # For each sum or product, the ops in it and right under it that some `whole` rule asks for.
        self.leaves: dict[Node, frozenset[Op]] = {}
        self.sought = {op: frozenset({op}) for rule in rules.rules if rule.whole for op in rule.operand}
        self.changed = False

    def run(self) -> Graph:
        graph, settled, outputs = self.graph, self.settled, set(self.graph.outputs.values())
        for node in graph.nodes[len(graph.inputs) :]:
            users = graph.users[node]
            alone = not users or (node not in outputs and users[0] is users[-1])
            start = len(self.fired)
            inner = alone and bool(users) and users[0].op in _FAMILY.get(node.op, ())
            if replacement := self._visit(node, inner=inner):
                self._settle(node, replacement, start)
            if not alone:
                self.shared.update((settled[node], beneath_layout(settled[node])[0]))
        if not self.changed:
            return graph
        names = {settled[node]: name for node, name in reversed(list(graph.names.items())) if node in settled}
        return Graph(graph.inputs, {name: settled[node] for name, node in graph.outputs.items()}, names)

    def _visit(self, node: Node, *, inner: bool = False, final: bool = False) -> _Replacement | None:
        """Settle a node whose operands are settled, unless a rule replaces it."""
        built = self._rebuilt(node)
        identity = _identity(built)
        known = self.by_identity.get(identity)
        if known is None:
            leaves = self._leaves(built)
            for rule in () if final else self.rules.candidates(built, leaves):
                if not (inner and rule.whole) and (replacement := rule.apply(built, self.site)):
                    return _Replacement(replacement, rule, identity)
            known = self.by_identity[identity] = self.settled[built] = built
        self.settled[node] = known
        self.changed |= known is not node
        return None

    def _settle(self, root: Node, first: _Replacement, start: int) -> None:
        """Rewrite a replacement, and those that it leads to, without recursion."""
        settled, replaced = self.settled, {root: first}
        self._log(first.rule, start)
        pending = [(root, False), (first.node, first.rule.final)]  # with each node, whether a final rule built it
        while pending:
            node, final = pending[-1]
            if waiting := [(arg, final) for arg in node.args if arg not in settled]:
                pending += waiting
            elif done := replaced.pop(node, None):
                settled[node] = self.by_identity[done.identity] = settled[done.node]
            elif node not in settled and (found := self._visit(node, final=final)):
                self._log(found.rule, start)
                replaced[node] = found
                pending.append((found.node, found.rule.final))
            else:
                pending.pop()

    def _rebuilt(self, node: Node) -> Node:
        args = [self.settled[arg] for arg in node.args]
        if body := node.attrs.get("body"):
            if node.op is ops.scan:  # the rules must see that an operand has been folded to a number
                body = ops.body_with(node, args, lambda arg: arg.op is ops.const)
            body = self.rules(body, self.fired, in_loop=True)
            if body is not node.attrs["body"]:
                return node.rebuilt(args, body=body)
        return node.rebuilt(args)

    def _leaves(self, node: Node) -> frozenset[Op]:
        found = _NO_OPS
        if self.sought and node.op in _OPEN:
            for arg in node.args:
                found = found.union(self.leaves.get(arg, ()), self.sought.get(arg.op, ()))
            self.leaves[node] = found
        return found

    def _log(self, rule: Rule, start: int) -> None:
        self.changed = True
        self.fired.append(rule.name)
        if len(self.fired) - start > FIRING_CAP:
            raise InvalidIR(f"these rules loop: {', '.join(sorted(set(self.fired[-FIRING_CAP // 10 :])))}")


def _fitted(replacement: Node, node: Node, rule: Rule) -> Node:
    """The replacement with the node's type: a rule that drops an operand need not restore the broadcast."""
    if replacement.type == node.type:
        return replacement
    try:
        if replacement.dtype == node.dtype:
            return ops.broadcast_to(replacement, node.shape)
    except InvalidIR:
        pass
    raise InvalidIR(f"the rule {rule.name} turned {node.type} into {replacement.type}")
