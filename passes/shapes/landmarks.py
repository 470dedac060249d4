"""What an integrand's structure says of where it peaks, steps or bends, and of how fast it changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from mxjit.ir import ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import dependents, walk
from mxjit.ir.node import Node
from mxjit.passes.analysis.peeling import undone

# Each switches where its operand is zero, or where its two operands are equal.
_KINKED = (ops.lt, ops.le, ops.abs_, ops.relu, ops.maximum, ops.minimum, ops.sign)
_STAIRS = (ops.floor, ops.ceil, ops.round_)
# Each rises, falls or turns as its operand goes from -1 to 1.
_SHARP = (ops.exp, ops.expm1, ops.sinh, ops.cosh, ops.tanh, ops.sigmoid, ops.softplus, ops.erf, ops.erfc, ops.atan)
_SHIFTS = (ops.add, ops.sub)
_MOST_SOLUTIONS = 8


class Landmarks:
    """They are untyped expressions in the formula's nodes. `is_known` says which of those are one number outside."""

    def __init__(self, bodies: Sequence[Node], variable: Node, is_known: Callable[[Node], bool]) -> None:
        self._variable, self._is_known = variable, is_known
        self._moving = dependents(nodes := walk(bodies), [variable])
        self._nodes = [node for node in nodes if node in self._moving]
        self._arguments = [found for node in self._nodes if (found := _argument(node)) and found[0] in self._moving]

    def cuts(self) -> list[Node]:
        """The switches, which move with their operands, and then the peaks and fronts, which only place the points."""
        switches = [cut for node in self._nodes if node.op in (*_KINKED, *_STAIRS) for cut in self._switches(node)]
        arguments = [argument for argument, _ in self._arguments]
        # The squares of a mere polynomial make no peak.
        below = [node.args[node.op is ops.div] for node in self._nodes if node.op in (ops.div, ops.pow_, ops.sqrt)]
        inner = (node for node in walk([*arguments, *below]) if node in self._moving)
        bases = [node.args[0] for node in inner if node.op is ops.pow_ and _is_even(node.args[1])]
        distinct, numbers = dict[int, Node](), dict[Hashable, int]()
        for cut in (*switches, *self._zeros([*arguments, *bases])):
            distinct.setdefault(_number(cut, numbers), cut if cut in switches else _folded(ops.detach(cut)))
        return list(distinct.values())

    def widths(self) -> list[Node]:
        """How far the variable goes to make an argument 1, or to make a power as large as what is added to it."""
        sizes = list(self._arguments)
        for node in (node for node in self._nodes if node.op in _SHIFTS):
            if (path := self._path(node)) and any(each.op is ops.pow_ for each, _ in path):
                sizes.append((node.args[path[0][1]], node.args[1 - path[0][1]]))
        return [width for node, size in sizes if self._is_known(size) and (width := self._width(node, size))]

    def offsets(self) -> list[Node]:
        """Where any sum is zero, which gives a scale to a function that has no width."""
        return self._zeros(node for node in self._nodes if node.op in _SHIFTS)

    def unplaced(self) -> list[Node]:
        """The arguments that may come near zero anywhere."""
        return [node for node, _ in self._arguments if self._solutions(node, ops.number(0)) is None]

    def divisors(self) -> list[Node]:
        """The sums that may come near zero anywhere, below the line or under a negative power."""
        poles = (
            node for node in self._nodes if node.op is ops.div or (node.op is ops.pow_ and _is_negative(node.args[1]))
        )
        below = (node.args[node.op is ops.div] for node in poles)
        return [node for node in below if node.op in _SHIFTS and node in self._moving and self._path(node) is None]

    def _switches(self, node: Node) -> list[Node]:
        level, moving = sorted((*node.args, ops.number(0))[:2], key=self._moving.__contains__)
        found = self._solutions(moving, level) if node.op in _KINKED and self._is_known(level) else None
        if found is None:
            name = self._variable.attrs["name"]
            help = (
                f"compare one {name} with a number, as in |{name} - c| < w, or write an integral for each smooth piece"
            )
            raise FormulaError(f"the integral cannot tell at which {name} this switches", at=node.span, help=help)
        return found

    def _zeros(self, nodes: Iterable[Node]) -> list[Node]:
        return [zero for node in nodes for zero in self._solutions(node, ops.number(0)) or ()]

    def _path(self, node: Node) -> list[tuple[Node, int]] | None:
        """Each op on the one way down to the variable, with the place of the operand that leads there."""
        path = []
        while node is not self._variable:
            unknown = [place for place, arg in enumerate(node.args) if not self._is_known(arg)]
            if len(unknown) != 1:
                return None
            path.append((node, unknown[0]))
            node = node.args[unknown[0]]
        return path

    def _solutions(self, node: Node, value: Node) -> list[Node] | None:
        """All that give the node this value, and perhaps some more; or None if they cannot be written down."""
        path, values = self._path(node), [value]
        for step, place in path or ():
            found = [each for value in values for each in _operands(step, place, value)]
            if None in found or len(found) > _MOST_SOLUTIONS:
                return None
            values = [_folded(each) for each in found if each]
        return None if path is None else values

    def _width(self, node: Node, size: Node) -> Node | None:
        path = self._path(node)
        for step, place in (each for each in path or () if each[0].op not in (*_SHIFTS, ops.abs_)):
            if step.op in (ops.exp, ops.log) or not (operand := undone(step, place, ops.abs_(size))):
                return None
            size = operand
        return None if path is None else ops.abs_(size)


def _argument(node: Node) -> tuple[Node, Node] | None:
    """The operand near whose zero a function changes most, and within what distance of it."""
    if node.op is ops.voigt:
        return node.args[0], ops.abs_(node.args[1]) + ops.abs_(node.args[2])
    return (node.args[-1], ops.number(1)) if node.op in (*_SHARP, ops.pow_) else None


def _is_negative(power: Node) -> bool:
    return power.op is ops.neg or (ops.value_of(power) or 0) < 0


def _is_even(power: Node) -> bool:
    return (ops.value_of(power) or 1) % 2 == 0


def _operands(node: Node, place: int, value: Node) -> Iterator[Node | None]:
    """Each operand at which the node has this value. Zeros stay plain, so that equal cuts look alike."""
    is_fold = node.op is ops.abs_ or (node.op is ops.pow_ and not place)
    if ops.value_of(value) == 0 and node.op in (ops.neg, ops.mul, ops.div, ops.sqrt, ops.abs_, ops.pow_, ops.exp):
        if node.op is ops.mul or (node.op is not ops.exp and not place):
            yield value
    elif is_fold:
        size = value if node.op is ops.abs_ else _folded(ops.abs_(value)) ** _folded(1.0 / node.args[1])
        is_odd = node.op is ops.pow_ and ops.value_of(node.args[1]) and not _is_even(node.args[1])
        yield from [ops.sign(value) * size] if is_odd else [size, -_folded(size)]
    else:
        yield undone(node, place, value)


def _folded(node: Node) -> Node:
    numbers = [ops.value_of(arg) for arg in node.args]
    if node.op.elementwise and None not in numbers:
        with np.errstate(all="ignore"):
            return ops.number(float(node.op.reference(*numbers)))
    return node.args[0] if node.op in _SHIFTS and numbers[1] == 0 else node


def _number(root: Node, numbers: dict[Hashable, int]) -> int:
    """The same for equal expressions, among all that are given the same `numbers`."""
    own: dict[Node, int] = {}
    for node in walk([root]):
        if node.op is ops.add and ops.value_of(node.args[0]) == 0:
            own[node] = own[node.args[1]]
        else:
            leaf = node.attrs["value"] if node.op is ops.const else node
            parts = (node.op, *map(own.__getitem__, node.args)) if node.op.elementwise else leaf
            own[node] = numbers.setdefault(parts, len(numbers))
    return own[root]
