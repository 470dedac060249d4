"""The one loop of the IR. A pass differentiates or batches a scan by running on its body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.sources import declare, input_
from mxjit.ir.types import Array, Dim, Type

T = TypeVar("T")


def _groups(items: Sequence[T], carries: int, sequences: int) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
    return items[:carries], items[carries : carries + sequences], items[carries + sequences :]


def _scan_type(*args: Type, body: Graph, carries: int, sequences: int, length: Dim, reverse: bool) -> Type:
    starts, stepped, _ = _groups(args, carries, sequences)
    first, sliced, rest = _groups([node.type for node in body.inputs], carries, sequences)
    results = [node.type for node in body.outputs.values()]

    def stacked(types: Sequence[Type]) -> list[Type]:
        return [Type(each.dtype, (length, *each.shape)) for each in types]

    if list(args) != [*first, *stacked(sliced), *rest] or results[:carries] != list(starts) or not length:
        raise InvalidIR(f"the body of a scan over {length} steps of {stepped} does not fit its operands")
    return Type("tuple", parts=(*starts, *stacked(results[carries:])))


@op(
    _scan_type,
    cost=traits.free,
    attributes={
        **dict.fromkeys(("carries", "sequences"), traits.is_count),
        "length": traits.is_size,
        "body": lambda body: type(body) is Graph,
        "reverse": lambda reverse: type(reverse) is bool,
    },
)
def scan(*args: Array, body: Graph, carries: int, sequences: int, length: int, reverse: bool) -> Any:
    """Run `body` once per step.

    The operands are the starting carries, then sequences (time first), then values that every step sees whole.
    The body takes them in that order, a sequence as its current step, and returns the next carries and then any
    values to keep. The results are the last carries, then each kept value stacked over time. With `reverse`, time
    runs backwards, and kept values still line up with the sequences.
    """
    raise InvalidIR("a scan is run by the interpreter")


def _get_type(results: Type, *, index: int) -> Type:
    if not 0 <= index < len(results.parts):
        raise InvalidIR(f"{results} has no part {index}")
    return results.parts[index]


@op(_get_type, cost=traits.free, attributes={"index": traits.is_count})
def get(results: Sequence[Array], *, index: int) -> Array:
    return results[index]


def scan_groups(node: Node, operands: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
    """Anything that lines up with a scan's operands, as its carries, its sequences and what every step sees whole."""
    return _groups(operands, node.attrs["carries"], node.attrs["sequences"])


def body_with(node: Node, args: Sequence[Node], is_wanted: Callable[[Node], bool]) -> Graph:
    """A scan's body, which itself computes the wanted ones of the operands that every step sees whole."""
    body: Graph = node.attrs["body"]
    wholes = scan_groups(node, list(zip(body.inputs, args, strict=True)))[2]
    known = {inner: arg for inner, arg in wholes if body.users[inner] and is_wanted(arg)}
    return body.rewrite(lambda inner, own: inner.rebuilt([known.get(each, each) for each in own])) if known else body


def run_steps(
    node: Node,
    operands: Sequence[T],
    body: Callable[[Sequence[T]], Sequence[T]],
    at_time: Callable[[T, int], T],
    stack: Callable[[Sequence[T]], T],
) -> list[T]:
    """The results of a scan on values of any kind, given how to run one step and how to index and stack over time."""
    carries, sequences, whole = scan_groups(node, operands)
    direction, kept = -1 if node.attrs["reverse"] else 1, []
    for time in range(node.attrs["length"])[::direction]:
        results = body([*carries, *(at_time(sequence, time) for sequence in sequences), *whole])
        carries = results[: len(carries)]
        kept.append(results[len(carries) :])
    return [*carries, *map(stack, zip(*kept[::direction], strict=True))]


def local(like: Type) -> Node:
    """A stand-in for a carry or a step, from which to build a `Loop`."""
    return declare("local", "local", like)


def step_of(sequence: Node) -> Node:
    """A stand-in for one step of a sequence."""
    return local(Type(sequence.dtype, sequence.shape[1:]))


@dataclass(frozen=True)
class Carry:
    current: Node
    start: Node
    following: Node


@dataclass(frozen=True)
class Loop:
    """A scan opened up, which is the easy form in which to build or change one.

    Its inner values are computed from the stand-ins (each `Carry.current`, each key of `steps`) and from any outer
    values. Whatever does not depend on a stand-in stays outside the loop.
    """

    carries: Sequence[Carry]
    steps: dict[Node, Node]  # stand-in -> sequence
    kept: Sequence[Node]
    length: Dim
    reverse: bool = False

    @staticmethod
    def opened(node: Node, args: Sequence[Node] | None = None) -> Loop:
        """The loop of a scan node, or of that scan on other operands."""
        body, count = node.attrs["body"], node.attrs["carries"]
        starts, sequences, whole = scan_groups(node, node.args if args is None else args)
        current = [local(start.type) for start in starts]
        steps = {step_of(sequence): sequence for sequence in sequences}
        results = body.inline([*current, *steps, *whole])
        carries = [Carry(*parts) for parts in zip(current, starts, results, strict=False)]
        return Loop(carries, steps, results[count:], node.attrs["length"], node.attrs["reverse"])

    @property
    def roots(self) -> list[Node]:
        return [*(carry.following for carry in self.carries), *self.kept]

    def with_roots(self, roots: Sequence[Node]) -> Loop:
        """The same loop, with these in place of its `roots`."""
        carries = [replace(carry, following=root) for carry, root in zip(self.carries, roots, strict=False)]
        return replace(self, carries=carries, kept=roots[len(carries) :])

    def inner_nodes(self) -> list[Node]:
        """The nodes that change from step to step, stand-ins included, operands first."""
        inner = dict.fromkeys([*(carry.current for carry in self.carries), *self.steps])
        for node in walk(self.roots):
            if any(arg in inner for arg in node.args):
                inner[node] = None
        return list(inner)

    def closed(self) -> tuple[list[Node], list[Node]]:
        """The `results`, with those of the carries apart."""
        results = self.results()
        return results[: len(self.carries)], results[len(self.carries) :]

    def results(self) -> list[Node]:
        """Build the scan. Gives the last value of each carry, then each kept value stacked over time."""
        inner = self.inner_nodes()
        inside = set(inner)
        used = dict.fromkeys([*(arg for node in inner for arg in node.args), *self.roots])
        steps = [step for step in self.steps if step in used]
        # A constant is cheaper to repeat inside than to pass.
        whole = [node for node in used if node not in inside and node.op.name != "const"]
        groups = {"carry": [carry.current for carry in self.carries], "step": steps, "whole": whole}
        inputs = {
            node: input_(name=f"{kind}{index}", role="local", type=node.type)
            for kind, nodes in groups.items()
            for index, node in enumerate(nodes)
        }
        names = [*(f"next{i}" for i in range(len(self.carries))), *(f"kept{i}" for i in range(len(self.kept)))]
        node = scan(
            *(carry.start for carry in self.carries),
            *(self.steps[step] for step in steps),
            *whole,
            body=Graph(tuple(inputs.values()), dict(zip(names, substitute(self.roots, inputs), strict=True))),
            carries=len(self.carries),
            sequences=len(steps),
            length=self.length,
            reverse=self.reverse,
        )
        return [get(node, index=index) for index in range(len(names))]
