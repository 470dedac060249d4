"""The nodes that replace symbols and their scripts, once labels have been told from indices."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeGuard

from mxjit.ir.errors import Span
from mxjit.language import tree, vocabulary


@dataclass(frozen=True, slots=True)
class Reference(tree.Node):
    """A named value, or with positions some of its entries."""

    name: str
    positions: tuple[tree.Node, ...] = ()


@dataclass(frozen=True, slots=True)
class Index(tree.Node):
    """A letter that a reduction or a left side binds."""

    name: str


@dataclass(frozen=True, slots=True)
class IndexedCall(tree.Call):
    """A layer or function with weights for each position, as `FFN_i(x)` under a sum."""

    positions: tuple[tree.Node, ...] = ()


@dataclass(frozen=True)
class Definition:
    """One equation, under the name that others use."""

    name: str
    right: tree.Node
    span: Span
    indices: tuple[str, ...] = ()
    # The 1 of `h_{t+1} = …`.
    shift: int = 0
    # Those of `f(x; a, b)`, before and after the semicolon.
    arguments: tuple[str, ...] = ()
    coefficients: tuple[str, ...] = ()
    # A left side that is a function of the name, such as `σ²` or `log y`.
    function_of: tree.Node | None = None
    # The array and position of a single entry, such as `h_0`.
    entry: tuple[str, int] | None = None
    # Other names for the value: the `y` of `y = f(x) = …` and of `P(y = 1 | x)`.
    aliases: tuple[str, ...] = ()
    # The left side has no index, but the right has: `z = σ(W x_t)`.
    implies_indices: bool = False
    # The right side as it was written, where the equation has been solved for a symbol on its left.
    stated: tree.Node | None = None
    # The functions whose every call computes it anew. It then has their `arguments`.
    within: tuple[str, ...] = ()

    @property
    def locals(self) -> set[str]:
        return {*self.arguments, *self.coefficients}

    def changed(self, change: Callable[[Any], Any]) -> Definition:
        """With `change` applied to every node of the right side, children first."""
        return replace(self, right=rewritten(self.right, change))

    def with_reads(self, names: Container[str], change: Callable[[Reference], tree.Node]) -> Definition:
        """With `change` applied wherever one of the names is read."""
        if not any(name in names for name in self.names):
            return self
        return self.changed(lambda node: change(node) if isinstance(node, Reference) and node.name in names else node)

    @cached_property
    def nodes(self) -> list[tree.Node]:
        return list(tree.walk(self.right))

    @cached_property
    def names(self) -> set[str]:
        return {read.name for read in self.references}

    @cached_property
    def references(self) -> list[Reference]:
        return [node for node in self.nodes if isinstance(node, Reference)]

    @cached_property
    def calls(self) -> list[tree.Call]:
        """Those of the formula's own functions."""
        return [node for node in self.nodes if isinstance(node, tree.Call) and node.defined]

    def reads(self, functions: Container[str]) -> list[Reference]:
        """Its references, but for its own arguments if it is one of these functions or a step of one."""
        local = self.locals if self.name in functions or self.within else ()
        return [each for each in self.references if each.name not in local]


def references(node: tree.Node) -> Iterator[Reference]:
    return (each for each in tree.walk(node) if isinstance(each, Reference))


def rewritten(node: Any, change: Callable[[Any], Any]) -> Any:
    """The tree with `change` applied to every node, children first."""
    return change(tree.map_children(node, lambda child: rewritten(child, change)))


def ungrouped(node: Any) -> Any:
    while isinstance(node, tree.Group):
        node = node.inner
    return node


def call_of(function: str, *arguments: Any, span: Span) -> tree.Call:
    return tree.Call(function, arguments, span=span)


def sum_of(signed: Iterable[tuple[Any, Any]], span: Span) -> tree.Sum:
    signs, terms = zip(*signed, strict=True)
    return tree.Sum(signs, terms, span=span)


def product_of(operators: Sequence[Any], factors: Sequence[Any], span: Span) -> Any:
    """A single factor stands for itself. Operators beyond those that the factors need are left out."""
    return tree.Product(tuple(operators[: len(factors) - 1]), tuple(factors), span=span) if factors[1:] else factors[0]


def factors_of(node: tree.Node) -> list[tree.Node]:
    """The factors and divisors of a product, however it is bracketed."""
    node = ungrouped(node)
    is_product = isinstance(node, tree.Product)
    return [each for factor in node.factors for each in factors_of(factor)] if is_product else [node]


def plain_operands(nodes: Iterable[tree.Node]) -> Iterator[Reference]:
    """The symbols without an index in those products and exponents that show no sign of working on arrays."""
    for node in nodes:
        match node:
            case tree.Product(operators, factors):
                has_sum = any(isinstance(ungrouped(each), tree.Reduction) for each in factors)
                on_arrays = {"@", "⊙", "⊗"} if has_sum else {"@", "⊙", "⊗", "·"}
                if on_arrays.isdisjoint(operators) and not any(isinstance(each, tree.Transpose) for each in factors):
                    symbols = (each for each in tree.children(node) if isinstance(each, Reference))
                    yield from (each for each in symbols if not each.positions)
            case tree.Power(_, Reference(_, ()) as exponent):
                yield exponent


def whole_number(node: tree.Node) -> int | None:
    match node:
        case tree.Number(value) if float(value).is_integer():
            return int(value)
        case tree.Sum(("-",), (tree.Number(value),)) if float(value).is_integer():
            return -int(value)
    return None


def word_of(part: tree.Node) -> str | None:
    """A letter or a number as it stands in a label."""
    number = whole_number(part)
    return part.name if isinstance(part, tree.Symbol) else None if number is None or number < 0 else str(number)


def shifted(node: tree.Node) -> tuple[str, int] | None:
    """The letter and the number of a position such as `t`, `t - 1` or `T + 1`."""
    match node:
        case tree.Symbol(name) | Index(name) | Reference(name, ()):
            return name, 0
        case tree.Group("(", tree.Sum() as total):
            return shifted(total)
        case tree.Sum(("+", sign), (letter, number)) if (step := whole_number(number)) is not None:
            inner = shifted(letter)
            return inner and (inner[0], inner[1] + (step if sign == "+" else -step))
    return None


def has_weights(node: tree.Node) -> TypeGuard[tree.Call]:
    """Whether this calls a layer, or a function that the formula defines."""
    return isinstance(node, tree.Call) and (node.defined or node.function in vocabulary.LAYERS)


def is_softmax(node: tree.Node) -> bool:
    return isinstance(node, tree.Call) and node.function in ("softmax", "log_softmax")


def stem(name: str) -> str:
    return name.partition("_")[0]
