"""Lower the expressions of an explicit text. Each has one meaning, whatever its symbols are called."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Span, suggestion
from mxjit.ir.graph import walk
from mxjit.ir.node import Node, at
from mxjit.language import tree
from mxjit.language.core.words import FUNCTIONS, OPTIONS, REQUIRED, Function
from mxjit.passes.shapes.axes import rank_of, refusal
from mxjit.passes.shapes.indices import arithmetic

Indices: TypeAlias = Mapping[str, Node]

_OPERATORS = {"+": ops.add, "-": ops.sub, "*": ops.mul, "/": ops.div, "@": notation.matmul}


def compared(relation: str, a: Node, b: Node) -> Node:
    if relation in ("==", "!="):
        return ops.eq(a, b) if relation == "==" else ops.not_(ops.eq(a, b))
    compare = ops.le if "=" in relation else ops.lt
    return compare(a, b) if "<" in relation else compare(b, a)


def literal(node: tree.Node | None) -> float | None:
    match node:
        case tree.Number(value):
            return value
        case tree.Sum(("-",), (tree.Number(value),)):
            return -value
    return None


def first_of(steps: tree.Range) -> int:
    first = literal(steps.lower)
    if first is None or not first.is_integer():
        help = "to leave some terms out, write where(…) around them"
        raise FormulaError(f"the range of {steps.index} must start at a whole number", at=steps.span, help=help)
    return int(first)


class Expressions(ABC):
    """The part of lowering that needs no knowledge of symbols."""

    def __init__(self) -> None:
        self.names: dict[Node, str] = {}
        self.ranks: dict[Node, int] = {}
        # The sizes of the result of each of the user's own functions.
        self.functions: dict[str, Sequence[Node]] = {}

    @abstractmethod
    def read(self, symbol: tree.Symbol, positions: Sequence[Node], *, padded: bool) -> Node: ...

    @abstractmethod
    def check_unused(self, name: str, place: Span) -> None: ...

    def rank(self, root: Node) -> int:
        """Refuses what has too few or too many axes for its op."""
        for node in walk([root], stop=self.ranks):
            self.ranks[node] = rank_of(node, [self.ranks[arg] for arg in node.args], self.names)
        return self.ranks[root]

    def value(self, node: tree.Node | None, indices: Indices) -> Node:
        assert node is not None
        with at(node.span):
            return self._value(node, indices)

    def bound(self, ranges: Sequence[tree.Range], indices: Indices, kind: str) -> dict[str, Node]:
        """The new indices."""
        own: dict[str, Node] = {}
        for each in ranges:
            self.check_unused(each.index, each.span)
            if each.index in own:
                raise FormulaError(f"{each.index} is already an index here", at=each.span, help="use another letter")
            last = self.value(each.upper, {**indices, **own})
            if any(node.op is notation.index for node in arithmetic(last)[0]):
                help = "give it its widest range, and write where(…) around the terms"
                raise FormulaError(f"the range of {each.index} depends on another index", at=each.span, help=help)
            with at(each.span):
                own[each.index] = notation.index(ops.number(first_of(each)), last, name=each.index, kind=kind)
        return own

    def entries(self, array: Node, positions: Sequence[Node], firsts: Sequence[int], *, padded: bool) -> Node:
        """Axes beyond the `firsts` count from 1."""
        firsts = (*firsts, *[1] * len(positions))[: len(positions)]
        return notation.element(array, *positions, firsts=firsts, padded=padded) if positions else array

    def _value(self, node: tree.Node, indices: Indices) -> Node:
        if (number := literal(node)) is not None:
            return ops.number(number)
        match node:
            case tree.Symbol(name):
                return indices.get(name) or self.read(node, (), padded=False)
            case tree.Group(_, inner):
                return self.value(inner, indices)
            case tree.Sum(("-",), (operand,)):
                return -self.value(operand, indices)
            case tree.Sum((_, *signs), (first, *others)) | tree.Product((*signs,), (first, *others)):
                total = self.value(first, indices)
                for sign, other in zip(signs, others, strict=True):
                    with at(first.span | other.span):
                        total = _OPERATORS[sign](total, self.value(other, indices))
                return total
            case tree.Power(base, exponent):
                return self.value(base, indices) ** self.value(exponent, indices)
            case tree.Transpose(operand):
                return self._call(tree.Call("transpose", (operand,), span=node.span), indices)
            case tree.Subscript(base, _, positions):
                return self._subscript(base, [self.value(each, indices) for each in positions], indices)
            case tree.Concat(separator, items):
                return notation.joined(*(self.value(each, indices) for each in items), separator=separator, stack=False)
            case tree.Reduction(operator, ranges, body):
                own = self.bound(ranges, indices, "sum")
                return notation.reduce(self.value(body, {**indices, **own}), *own.values(), function=operator)
            case tree.Call("integral" | "root" as kind, (body, tree.Symbol(name) as symbol, lower, upper), ()):
                self.check_unused(name, symbol.span)
                variable = notation.variable(
                    self.value(lower, indices), self.value(upper, indices), name=name, kind=kind
                )
                binder = notation.integral if kind == "integral" else notation.root
                return binder(self.value(body, {**indices, name: variable}), variable)
            case tree.Call():
                return self._call(node, indices)
        raise FormulaError("a condition is no number", at=node.span, help="write where(condition, 1, 0)")

    def _condition(self, node: tree.Node, indices: Indices) -> Node:
        with at(node.span):
            match node:
                case tree.Group(_, inner):
                    return self._condition(inner, indices)
                case tree.Logic(operator, operands):
                    conditions = (self._condition(each, indices) for each in operands)
                    return functools.reduce(ops.and_ if operator == "and" else ops.or_, conditions)
                case tree.Comparison((relation,), (a, b)):
                    return compared(relation, self.value(a, indices), self.value(b, indices))
        raise FormulaError("a number is no condition", at=node.span, help="compare it, as in x != 0")

    def _subscript(self, base: tree.Node, positions: Sequence[Node], indices: Indices) -> Node:
        match base:
            case tree.Call("padded", (array,), ()):
                base, padded = array, True
            case _:
                padded = False
        if isinstance(base, tree.Symbol) and base.name not in indices:
            return self.read(base, positions, padded=padded)
        return self.entries(self.value(base, indices), positions, (), padded=padded)

    def _call(self, call: tree.Call, indices: Indices) -> Node:
        name, function = call.function, FUNCTIONS.get(call.function)
        if name in self.functions and call.arguments and not call.keywords:
            sizes, arguments = self.functions[name], (self.value(each, indices) for each in call.arguments)
            return notation.shaped(notation.call(*arguments, function=name, rank=len(sizes)), *sizes)
        if function is None:
            help = suggestion(name, FUNCTIONS, "functions of an explicit text")
            raise FormulaError(f"unknown function {name}", at=call.span, help=help)
        if not function.takes(len(call.arguments)):
            raise FormulaError(f"{name} takes other arguments", at=call.span, help=f"write {function.usage(name)}")
        conditions = [self._condition(each, indices) for each in call.arguments[:1] if function.op is ops.select]
        operands = [*conditions, *(self.value(each, indices) for each in call.arguments[len(conditions) :])]
        keywords = list(call.keywords)
        match keywords:
            case [tree.Keyword("over", tree.Symbol(index)), *rest] if (
                function.op is notation.along and index in indices
            ):
                operands, keywords = [*operands, indices[index]], [each for each in rest if each.name != "axis"]
        attrs = {**function.fixed, **checked_options(call, function, keywords)}
        if function.op in ops.BESSEL:
            ops.bessel_order(operands[0], beyond=0)
        if function.op is notation.filled:
            filled = notation.filled(**attrs)
            return notation.shaped(filled, *operands * self.rank(filled))
        if function.op is notation.transposed and (rank := self.rank(operands[0])) < 2:
            help = "a @ b is the inner product of two vectors, and outer(a, b) their outer product"
            raise refusal(operands[0], rank, self.names, "so it has no transpose", help)
        if function.op is notation.convolve and not self.rank(operands[-1]):
            raise refusal(operands[-1], 0, self.names, "but a convolution takes a kernel and a vector for its bias")
        return function.op(*operands, **attrs)


def checked_options(call: tree.Call, function: Function, keywords: Sequence[tree.Keyword]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    usage = f"write {function.usage(call.function)}"
    for keyword in keywords:
        if keyword.name not in function.options or keyword.name in given:
            raise FormulaError(f"{call.function} cannot take {keyword.name} here", at=keyword.span, help=usage)
        (kind, least, most), value = OPTIONS[keyword.name], literal(keyword.value)
        if value is None or not least <= value <= most or kind(value) != value:
            wanted = "a number" if kind is float else "a whole number"
            raise FormulaError(f"{keyword.name} must be {wanted} from {least:g} to {most:g}", at=keyword.span)
        given[keyword.name] = kind(value)
    options = {**function.options, **given}
    for name in (name for name, value in options.items() if value is REQUIRED):
        raise FormulaError(f"{call.function} needs its {name}", at=call.span, help=usage)
    return options
