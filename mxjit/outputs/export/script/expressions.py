"""One op as the Python that a person would write for it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mxjit.ir import ops
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Dim, N, Shape, is_fixed
from mxjit.outputs.export.products import matrix_product
from mxjit.outputs.export.script.calls import CALLS
from mxjit.outputs.export.script.names import literal

# Python's precedence.
CHOICE, COMPARISON, OR, AND, SUM, PRODUCT, UNARY, POWER, ATOM = range(9)
TRAINING = "self.training"
_INFIX = {
    ops.lt: ("<", COMPARISON),
    ops.le: ("<=", COMPARISON),
    ops.eq: ("==", COMPARISON),
    ops.or_: ("|", OR),
    ops.and_: ("&", AND),
    ops.add: ("+", SUM),
    ops.sub: ("-", SUM),
    ops.mul: ("*", PRODUCT),
    ops.div: ("/", PRODUCT),
}
_PREFIX = {ops.neg: "-", ops.not_: "~"}
_REDUCTIONS = {ops.sum_: "sum", ops.max_: "amax", ops.logsumexp: "logsumexp", ops.prod: "prod"}
# The script defines these two itself.
_FUNCTIONS = {ops.gamma: "gamma", ops.inverse: "inverse"}


class Frame(NamedTuple):
    """What a function knows beside its graph."""

    # A tensor whose dtype and device new tensors take.
    like: str
    # The Python for the batch size and for each free length, and the most that a length has been checked to be.
    sizes: Mapping[str, str]
    longest: Mapping[str, int]

    @property
    def placement(self) -> str:
        return f"dtype={self.like}.dtype, device={self.like}.device"


class Code(NamedTuple):
    text: str
    precedence: int = ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


class Expressions:
    """A node is written out in full, down to the nodes that have a variable."""

    def __init__(self, variables: dict[Node, str], frame: Frame) -> None:
        self.variables = variables
        self.frame: Frame = frame

    def code(self, node: Node) -> Code:
        """A constant comes as a Python number."""
        if node in self.variables:
            return Code(self.variables[node])
        if node.op is ops.const:
            return _number(node)
        if is_number(node):
            factors = list(map(self.size, ops.counted(node)))
            return Code(" * ".join(factors), PRODUCT if factors[1:] else ATOM)
        if node.op is ops.select and self.variables.get(node.args[0]) == TRAINING:
            then, otherwise = (self._stretched(each, node) for each in node.args[1:])
            return Code(f"{then} if {TRAINING} else {otherwise}", CHOICE)
        if node.op in _INFIX or node.op is ops.pow_:
            return self._infix(node)
        if node.op in _PREFIX:
            return Code(_PREFIX[node.op] + self.tensor(node.args[0]).within(POWER), UNARY)
        if node.op is ops.contract:
            return self._contract(node)
        return Code(self._call(node))

    def tensor(self, node: Node) -> Code:
        if self.variables[node] != TRAINING if node in self.variables else not is_number(node):
            return self.code(node)
        return Code(f"{self.frame.like}.new_tensor({self.code(node).text}{_dtype(node)})")

    def atom(self, node: Node) -> str:
        return self.tensor(node).within(ATOM)

    def inlined(self, node: Node, op: Op) -> bool:
        return node.op is op and node not in self.variables

    def listed(self, nodes: Sequence[Node]) -> str:
        return ", ".join(self.tensor(node).text for node in nodes)

    def size(self, dim: Dim) -> str:
        return self.frame.sizes[dim] if isinstance(dim, str) else literal(dim)

    def sizes(self, shape: Sequence[Dim]) -> str:
        """The inside of a tuple."""
        return ", ".join(map(self.size, shape)) + "," * (len(shape) == 1)

    def shaped_like(self, node: Node) -> str | None:
        """The latest variable that holds a value of the node's type."""
        holders = {text: each for each, text in self.variables.items()}
        return next((text for text, each in reversed(holders.items()) if each.type == node.type), None)

    def _stretched(self, value: Node, whole: Node) -> str:
        if ops.value_of(value) == 0 and (like := self.shaped_like(whole)):
            return f"torch.zeros_like({like})"
        return self.tensor(ops.broadcast_to(value, whole.shape)).within(COMPARISON)

    def _operands(self, nodes: Sequence[Node]) -> list[Code]:
        """Numbers stay numbers, as long as a tensor beside them sets the dtype."""
        if all(map(is_number, nodes)) or nodes[0].dtype == "bool":
            return [self.tensor(node) for node in nodes]
        return [self.code(node) for node in nodes]

    def _infix(self, node: Node) -> Code:
        first = node.args[0]
        if self.inlined(first, ops.sum_) and ops.mean_of(node):
            return Code(f"{self.atom(first.args[0])}.mean({_axes(first.attrs['axes'])})")
        left, right = self._operands(node.args)
        if node.op is ops.pow_:
            gap = " " * (not (left.text + right.text).replace(".", "").replace("_", "").isalnum())
            return Code(f"{left.within(ATOM)}{gap}**{gap}{right.within(UNARY)}", POWER)
        sign, precedence = _INFIX[node.op]
        return Code(f"{left.within(precedence)} {sign} {right.within(precedence + 1)}", precedence)

    def _contract(self, node: Node) -> Code:
        product = matrix_product(node)
        if product is None or product.labels != ops.split_spec(node.attrs["spec"])[2]:
            return Code(f"torch.einsum({literal(node.attrs['spec'])}, {self.listed(node.args)})")
        turn = (".T" if product.right.rank == 2 else ".mT") * product.turned
        right = self.code(product.right).within(ATOM if turn else UNARY)
        left = self.code(product.left).within(PRODUCT if product.left.op is ops.contract else UNARY)
        return Code(f"{left} @ {right}{turn}", PRODUCT)

    def _call(self, node: Node) -> str:
        attrs, args = node.attrs, node.args
        if node.op in CALLS:
            return CALLS[node.op](self, node)
        if node.op in _REDUCTIONS:
            return self._reduction(node)
        match node.op.name:
            case "select":
                choices = ", ".join(each.text for each in self._operands(args[1:]))
                return f"torch.where({self.tensor(args[0]).text}, {choices})"
            case "maximum" | "minimum" if (ops.value_of(args[0]) is None) != (ops.value_of(args[1]) is None):
                x, limit = sorted(args, key=lambda arg: arg.op is ops.const)
                return f"{self.atom(x)}.clamp({'min' if node.op is ops.maximum else 'max'}={self.code(limit).text})"
            case "bce_logits":
                pair = self.listed(args)
                pair = pair if args[0].shape == args[1].shape else f"*torch.broadcast_tensors({pair})"
                return f'F.binary_cross_entropy_with_logits({pair}, reduction="none")'
            case "detach":
                return f"{self.atom(args[0])}.detach()"
            case "softmax" | "log_softmax":
                return f"torch.{node.op.name}({self.listed(args)}, dim={_from_end(node)})"
            case "iota":
                return f"torch.arange({self.size(attrs['size'])}).to({self.frame.like})"
        function = _FUNCTIONS.get(node.op) or (node.op.torch and f"torch.{node.op.torch}")
        if function is None:
            return self.atom(node.op.expansion(*args, **attrs)) if node.op.expansion else self._layout(node)
        return f"{function.replace('torch.nn.functional', 'F')}({self.listed(args)})"

    def _layout(self, node: Node) -> str:
        attrs, x = node.attrs, node.args[0]
        match node.op.name:
            case "reshape":
                return self._reshape(node)
            case "broadcast" if x.op is ops.const:
                if _number(x).text == "0" and node.shape:
                    return f"{self.frame.like}.new_zeros({self.sizes(node.shape).rstrip(',')})"
                return f"{self.frame.like}.new_full(({self.sizes(node.shape)}), {_number(x).text}{_dtype(x)})"
            case "broadcast":
                return f"{self.atom(x)}.expand({self.sizes(node.shape).rstrip(',') or '()'})"
            case "transpose":
                moved = [axis for axis, source in enumerate(attrs["order"]) if axis != source]
                call = f"transpose{tuple(moved)}" if len(moved) == 2 else f"permute{literal(attrs['order'])}"
                return f"{self.atom(x)}.{call}"
            case "flip":
                return f"{self.atom(x)}.flip({literal(attrs['axis'])})"
            case "slice":
                stop = "" if attrs["stop"] == x.shape[attrs["axis"]] else literal(attrs["stop"])
                return self.indexed(x, attrs["axis"], f"{literal(attrs['start']) if attrs['start'] else ''}:{stop}")
            case "concat" | "stack":
                function = "torch.cat" if node.op is ops.concat else "torch.stack"
                return f"{function}([{self.listed(node.args)}], dim={_from_end(node)})"
        raise NotImplementedError(f"no Python for the op {node.op.name}")

    def indexed(self, x: Node, axis: int, index: str) -> str:
        return f"{self.atom(x)}[{'..., ' if 1 < axis == x.rank - 1 else ':, ' * axis}{index}]"

    def _reshape(self, node: Node) -> str:
        (x,) = node.args
        if self.inlined(x, ops.slice_) and _without_unit(x.shape, x.attrs["axis"]) == node.shape:
            return self.indexed(x.args[0], x.attrs["axis"], literal(x.attrs["start"]))
        for method, long, short in (("unsqueeze", node.shape, x.shape), ("squeeze", x.shape, node.shape)):
            for axis in range(len(long)):
                if _without_unit(long, axis) == short:
                    return f"{self.atom(x)}.{method}({axis})"
        if (at := _split_axis(x.shape, node.shape)) is not None:
            parts = node.shape[at : at + 1 + node.rank - x.rank]
            return f"{self.atom(x)}.unflatten({-1 if at == x.rank - 1 else at}, ({self.sizes(parts)}))"
        if (at := _split_axis(node.shape, x.shape)) is not None:
            last = "" if at == node.rank - 1 else f", {at + x.rank - node.rank}"
            return f"{self.atom(x)}.flatten({at}{last})"
        return (
            f"{self.atom(x)}.reshape({', '.join('-1' if dim == N else self.size(dim) for dim in node.shape) or '()'})"
        )

    def _reduction(self, node: Node) -> str:
        x, axes = self.atom(node.args[0]), node.attrs["axes"]
        if not axes:
            return f"{x}.clone()"
        if node.op is ops.prod:
            return x + "".join(f".prod({literal(axis)})" for axis in reversed(axes))
        return f"{x}.{_REDUCTIONS[node.op]}({_axes(axes)})"


def _number(node: Node) -> Code:
    value = float(node.attrs["value"])
    if node.dtype == "bool":
        return Code(literal(bool(value)))
    is_whole = value.is_integer() and abs(value) < 1e9 and (value or math.copysign(1, value) > 0)
    text = literal(int(value) if is_whole else value)
    return Code(text, UNARY if text.startswith("-") else ATOM)


def is_number(node: Node) -> bool:
    """A constant, or a count of entries along symbolic axes. Python has either without a tensor."""
    return node.op is ops.const or bool(ops.counted(node))


def _split_axis(whole: Shape, split: Shape) -> int | None:
    """The one axis that has become several, if the others are as they were."""
    more = len(split) - len(whole)
    for axis in reversed(range(len(whole)) if more > 0 else ()):
        if (whole[:axis], whole[axis + 1 :]) == (split[:axis], split[axis + 1 + more :]) and is_fixed([whole[axis]]):
            return axis
    return None


def _dtype(node: Node) -> str:
    return ", dtype=torch.bool" * (node.dtype == "bool")


def _axes(axes: tuple[int, ...]) -> str:
    return literal(axes[0] if len(axes) == 1 else axes)


def _from_end(node: Node) -> int:
    return -1 if node.attrs["axis"] == node.rank - 1 else int(node.attrs["axis"])


def _without_unit(shape: Shape, axis: int) -> Shape | None:
    return shape[:axis] + shape[axis + 1 :] if shape[axis] == 1 else None
