"""Ops and the immutable nodes that apply them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

from mxjit.ir.errors import InvalidIR, Span
from mxjit.ir.types import FLOATS, UNKNOWN, Dim, DType, Shape, Type

Operand: TypeAlias = "Node | float"

OPS: dict[str, Op] = {}

_span: ContextVar[Span | None] = ContextVar("span", default=None)


@contextmanager
def at(span: Span | None) -> Iterator[None]:
    """Attribute every node built inside to this part of the formula."""
    token = _span.set(span)
    try:
        yield
    finally:
        _span.reset(token)


class Cost(NamedTuple):
    """A `view` is a call that moves nothing, a `pass` goes over memory once, and a `product` multiplies and adds."""

    kind: Literal["free", "view", "pass", "product"]
    # The lengths of the nested loops that do the work.
    loops: Shape


def no_derivative(cotangent: Node, node: Node, *args: Node, **attrs: Any) -> NoReturn:
    """A derivative that was left out is not zero. An op that is flat says so."""
    raise InvalidIR(f"the op {node.op} has no derivative")


def no_rule(node: Node, *others: Any) -> NoReturn:
    raise InvalidIR(f"the op {node.op} states no batching or no cost")


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """Everything the compiler knows about one operation. Calling it builds a node."""

    name: str
    # (*arrays, **attrs) -> array: the meaning, used by the interpreter and by constant folding.
    reference: Callable[..., Any]
    # (*types, **attrs) -> Type, raising InvalidIR.
    infer: Callable[..., Type]
    # (cotangent, result, *args, **attrs) -> each argument's cotangent, or None where it is zero.
    derivative: Callable[..., Node | Sequence[Node | None]] = no_derivative
    # (node, args, size) -> the node for a stack of samples. Some of the new args have a first axis of this size.
    batching: Callable[[Node, Sequence[Node], Dim], Node] = no_rule
    cost: Callable[[Node], Cost] = no_rule
    # Each attribute's name, and the test that its value must pass in IR from a file.
    attributes: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    # (*args, **attrs) -> the same value in simpler ops. An op without one is a primitive.
    expansion: Callable[..., Node] | None = None
    # The function under `torch` that takes the same operands, as a name so that the IR needs no torch.
    torch: str | None = None
    elementwise: bool = False
    commutative: bool = False

    def __call__(self, *operands: Operand, **attrs: Any) -> Node:
        dtype = literal_dtype(operands)
        args = tuple(arg if isinstance(arg, Node) else OPS["const"](value=float(arg), dtype=dtype) for arg in operands)
        types = [arg.type for arg in args]
        return Node(self, args, attrs, UNKNOWN if UNKNOWN in types else self.infer(*types, **attrs), _span.get())

    def accepts(self, attrs: Mapping[str, Any]) -> bool:
        """Whether these are the op's attributes, each of the right type."""
        return attrs.keys() == self.attributes.keys() and all(test(attrs[key]) for key, test in self.attributes.items())

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Callable[[str], Op], tuple[str]]:
        return _registered, (self.name,)


def _registered(name: str) -> Op:
    return OPS[name]


def op(infer: Callable[..., Type], *, name: str | None = None, **traits: Any) -> Callable[[Callable[..., Any]], Op]:
    """Register the decorated function as the reference of a new op, with the other fields of `Op` as `traits`."""

    def register(reference: Callable[..., Any]) -> Op:
        made = Op(name or reference.__name__.rstrip("_"), reference, infer, **traits)
        OPS[made.name] = made
        return made

    return register


def literal_dtype(operands: Sequence[Operand]) -> DType:
    """The dtype that a plain number takes among these operands."""
    return next((arg.dtype for arg in operands if isinstance(arg, Node) and arg.dtype in FLOATS), "f64")


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Node:
    """One SSA value. Nodes compare by identity; arithmetic on them builds nodes, broadcasting as NumPy does."""

    op: Op
    args: tuple[Node, ...]
    attrs: Mapping[str, Any]
    type: Type
    span: Span | None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def rebuilt(self, args: Sequence[Node], **attrs: Any) -> Node:
        """The same op on other operands, or this very node if nothing differs."""
        if not attrs and tuple(args) == self.args:
            return self
        with at(self.span):
            return self.op(*args, **{**self.attrs, **attrs})

    def __repr__(self) -> str:
        return f"<{self.attrs.get('name', self.op.name)}: {self.type}>"

    def __neg__(self) -> Node:
        return OPS["neg"](self)

    def __add__(self, other: Operand) -> Node:
        return OPS["add"](self, other)

    def __radd__(self, other: float) -> Node:
        return OPS["add"](other, self)

    def __sub__(self, other: Operand) -> Node:
        return OPS["sub"](self, other)

    def __rsub__(self, other: float) -> Node:
        return OPS["sub"](other, self)

    def __mul__(self, other: Operand) -> Node:
        return OPS["mul"](self, other)

    def __rmul__(self, other: float) -> Node:
        return OPS["mul"](other, self)

    def __truediv__(self, other: Operand) -> Node:
        return OPS["div"](self, other)

    def __rtruediv__(self, other: float) -> Node:
        return OPS["div"](other, self)

    def __pow__(self, other: Operand) -> Node:
        return OPS["pow"](self, other)

    def __rpow__(self, other: float) -> Node:
        return OPS["pow"](other, self)
