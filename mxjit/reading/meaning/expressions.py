"""Lower expressions to untyped IR."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Span
from mxjit.ir.node import Node, at
from mxjit.language import tree
from mxjit.language.core.expressions import compared
from mxjit.language.vocabulary import STATED
from mxjit.reading.meaning import functions
from mxjit.reading.meaning.references import Index, Reference, has_weights, is_softmax, ungrouped, whole_number
from mxjit.reading.rules import SPELLING, STRUCTURE, guess, rule

_NEUTRAL = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}


@dataclass(frozen=True)
class Scope:
    indices: Mapping[str, Node] = field(default_factory=dict)
    # The arguments of the function that is being written out.
    arguments: Mapping[str, Node] = field(default_factory=dict)
    # For an index of a masked reduction, where it holds.
    masks: Mapping[Node, Node] = field(default_factory=dict)
    # The indices around the call of that function. Each of their values has draws of its own.
    callers: tuple[Node, ...] = ()


class Expressions(ABC):
    """The part of lowering that needs no knowledge of names."""

    @abstractmethod
    def place(self, node: tree.Node) -> Span:
        """Where the user's text has this."""

    @abstractmethod
    def reference(self, node: Reference, scope: Scope) -> Node: ...

    @abstractmethod
    def call(self, node: tree.Call, scope: Scope) -> Node:
        """A layer, or a function that the formula defines."""

    @abstractmethod
    def new_stream(self) -> int:
        """A number that no other random draw has."""

    def lower(self, node: Any, scope: Scope) -> Node:
        with at(self.place(node)):
            return self._lower(node, scope)

    def _lower(self, node: Any, scope: Scope) -> Node:
        match node:
            case Reference():
                return self.reference(node, scope)
            case tree.Number(value):
                return ops.number(value)
            case Index(name):
                return scope.indices[name]
            case tree.Sum():
                return self._sum(node, scope)
            case tree.Product():
                return self._product(node, scope)
            case tree.Group(_, inner):
                return self.lower(inner, scope)
            case tree.Power():
                return self._power(node, scope)
            case tree.Call():
                return self.call(node, scope) if has_weights(node) else self._built_in(node, scope)
            case tree.Transpose(operand):
                return self._transposed(operand, scope)
            case tree.Subscript(base, _, positions):
                return notation.element(self.lower(base, scope), *(self.lower(each, scope) for each in positions))
            case tree.Concat(separator, items):
                return notation.joined(*(self.lower(item, scope) for item in items), separator=separator)
            case tree.Reduction():
                return self._reduction(node, scope)
            case tree.Cases():
                return self._cases(node, scope)
            case tree.Comparison() | tree.Logic():
                return functions.truth(self._condition(node, scope))
        raise FormulaError("dots can only continue a sum, a product or a list", at=self.place(node))

    def _sum(self, node: tree.Sum, scope: Scope) -> Node:
        total = self.lower(node.terms[0], scope)
        if node.signs[0] == "-":
            number = ops.value_of(total)
            total = -total if number is None else ops.number(-number)
        for sign, term in zip(node.signs[1:], node.terms[1:], strict=True):
            value = self.lower(term, scope)
            with at(self.place(node.terms[0]) | self.place(term)):
                total = total + value if sign == "+" else total - value
        return total

    def _product(self, node: tree.Product, scope: Scope) -> Node:
        total, done = self.lower(node.factors[0], scope), 1
        for sign, run in itertools.groupby(node.operators):
            written = node.factors[done : done + len(list(run))]
            factors, done = [self.lower(factor, scope) for factor in written], done + len(written)
            with at(self.place(node.factors[0]) | self.place(written[-1])):
                if sign == "∗":
                    total = notation.product(total, *factors, sign="*", star=True)
                    continue
                kind = _circled_times(self.place(node)) if sign == "⊗" else sign
                total = reduce(ops.div, factors, total) if sign == "/" else notation.product(total, *factors, sign=kind)
        return total

    def _power(self, node: tree.Power, scope: Scope) -> Node:
        match ungrouped(node.base), node.exponent:
            case tree.Call("norm", (x,) | (x, tree.Number(2)), (), None, False), tree.Number(2):
                return functions.squared_norm(self.lower(x, scope))
        return notation.power(self.lower(node.base, scope), self.lower(node.exponent, scope))

    def _transposed(self, operand: tree.Node, scope: Scope) -> Node:
        value = self.lower(operand, scope)
        listed = isinstance(operand, tree.Concat) and operand.separator == ","
        return notation.transposed(value, listed=True) if listed else notation.transposed(value)

    def _condition(self, node: Any, scope: Scope) -> Node:
        with at(self.place(node)):
            match ungrouped(node):
                case tree.Logic(operator, operands):
                    conditions = [self._condition(each, scope) for each in operands]
                    return reduce(ops.and_ if operator == "and" else ops.or_, conditions)
                case tree.Comparison(relations, operands):
                    values = [self.lower(each, scope) for each in operands]
                    return reduce(ops.and_, map(compared, relations, values, values[1:]))
            return compared("!=", self.lower(node, scope), ops.number(0))

    def _cases(self, node: tree.Cases, scope: Scope) -> Node:
        branches = list(zip(node.conditions, node.values, strict=True))
        if node.otherwise is not None:
            value = self.lower(node.otherwise, scope)
        elif len(branches) > 1 and _are_opposite(*node.conditions[-2:]):
            value = self.lower(branches.pop()[1], scope)
        else:
            value = _no_case_holds(self.place(node))
        for condition, then in reversed(branches):
            value = ops.select(self._condition(condition, scope), self.lower(then, scope), value)
        return value

    def _reduction(self, node: tree.Reduction, scope: Scope) -> Node:
        indices = []
        masks: list[Node] = []
        for each in node.ranges:
            index = self._index(each, scope, masks, "free" if node.operator == "array" else "sum")
            scope = replace(scope, indices={**scope.indices, each.index: index})
            indices.append(index)
        masks += [self._condition(node.condition, scope)] if node.condition else []
        mask = reduce(ops.and_, masks) if masks else None
        if node.operator == "array":
            return notation.tabulate(self.lower(node.body, scope), *indices)
        if node.operator not in _NEUTRAL:
            return notation.merge_heads(notation.tabulate(self.lower(node.body, scope), *indices))  # [a_1, …, a_n]
        if mask is None:
            body, counts = self.lower(node.body, scope), list(map(notation.count, indices))
        else:
            scope = replace(scope, masks={**scope.masks, **dict.fromkeys(indices, mask)})
            body = ops.select(mask, self.lower(node.body, scope), _NEUTRAL[node.operator])
            counts = [notation.reduce(functions.truth(mask), *indices, function="sum")]
        if node.operator == "mean":
            return reduce(ops.div, counts, notation.reduce(body, *indices, function="sum"))
        return notation.reduce(body, *indices, function=node.operator)

    def _index(self, written: tree.Range, scope: Scope, masks: list[Node], kind: str) -> Node:
        limits = [self.lower(each, scope) for each in (written.lower, written.upper) if each is not None]
        if any(math.isinf(ops.value_of(limit) or 0) for limit in limits):
            help = "stop it at a number, such as 10"
            raise FormulaError("an infinite series cannot be computed", at=self.place(written), help=help)
        if written.lower is None and limits:
            limits.insert(0, ops.number(1))
        with at(self.place(written)):
            index = notation.index(*(limits if written.upper else ()), name=written.index, kind=kind)
            if written.upper is None and written.lower and (first := whole_number(written.lower)) is not None:
                return notation.index(name=written.index, kind=kind, first=first)
            if written.upper is None and limits:
                masks.append(ops.le(limits.pop(), index))
            if limits and ops.value_of(limits[0]) is None:
                masks.append(ops.le(limits[0], index))
            if written.upper is not None and any(isinstance(each, Index) for each in tree.walk(written.upper)):
                masks.append(ops.le(index, limits[1]))
        return index

    def _built_in(self, node: tree.Call, scope: Scope) -> Node:
        name, place = node.function, self.place(node)
        if name in ("indicator", "where"):
            condition = self._condition(node.arguments[0], scope)
            values = [self.lower(each, scope) for each in node.arguments[1:]]
            return ops.select(condition, *values) if values else functions.truth(condition)
        if name in functions.NOISE:
            noise = notation.noise(function=name.removesuffix("_noise"), stream=self.new_stream())
            return notation.element(noise, *scope.callers) if scope.callers else noise
        arguments = [self.lower(each, scope) for each in node.arguments]
        if name in STATED:
            return STATED[name].op(*arguments)
        axis = self._keywords(node, arguments, scope)
        if name in ("var", "std") and len(arguments) == 1:
            arguments.append(_divisor_of_variance(node, place))
        if node.label is not None and (not is_softmax(node) or node.label not in scope.indices):
            raise FormulaError(f"the subscript {node.label} on {name} is not an index here", at=place)
        if name.startswith("draw_"):
            raise FormulaError("a draw needs an equation of its own", at=place, help="write z ∼ N(μ, σ²)")
        if is_softmax(node) and axis is None:
            index = scope.indices[node.label] if node.label else _axis_of_softmax(node, scope)
            if index is not None:
                # Only an index that is named can be said to share the sum's mask.
                mask = scope.masks.get(index) if node.label else None
                scores = arguments[0] if mask is None else ops.select(mask, arguments[0], -math.inf)
                return notation.along(scores, index, function=name, axis=-1, if_scalar=node.label is None)
        return functions.BUILT_IN[name](*arguments, **({} if axis is None else {"axis": axis}))

    def _keywords(self, node: tree.Call, arguments: list[Node], scope: Scope) -> functions.Axis | None:
        """Append the keywords that stand for arguments, and give the axis."""
        axis, keep = None, False
        for keyword in node.keywords:
            number = whole_number(keyword.value) if node.function in functions.OVER_AXES else None
            if keyword.name in ("axis", "dim") and number is not None:
                axis = number
            elif keyword.name in ("keepdim", "keepdims") and number is not None:
                keep = bool(number)
            elif keyword.name in functions.KEYWORDS.get(node.function, ()) and len(arguments) == 1:
                arguments.append(self.lower(keyword.value, scope))
            else:
                raise FormulaError(f"{node.function} has no such option: {keyword.name}", at=self.place(keyword))
        return None if axis is None else functions.Axis(axis, keep)


@rule(SPELLING, "y = a ⊗ x", "y = a ⊙ x", leaves="y = outer(a, x)")
def _circled_times(span: Span) -> str:
    """⊗ multiplies entry by entry."""
    guess("⊗ multiplies entry by entry", "write outer(a, b) for the outer product", span)
    return "⊙"


@rule(STRUCTURE, "y = {x if x > 0; 1 if x < -1}", "y = x if x > 0 else 1", leaves="y = {x if x > 0; 1 if x ≤ 0}")
def _no_case_holds(span: Span) -> Node:
    """Where no case holds the value is NaN, unless the last case is the opposite of the one before."""
    guess("the value is NaN where no case holds", "add an otherwise", span)
    return ops.number(math.nan)


@rule(STRUCTURE, "y = var(x)", "y = var(x, ddof=0)", leaves="y = var(x, ddof=1)")
def _divisor_of_variance(call: tree.Call, span: Span) -> Node:
    """var and std divide by n, but by n - 1 if they have PyTorch's dim or keepdim."""
    as_torch = any(keyword.name in ("dim", "keepdim") for keyword in call.keywords)
    chosen = f"{call.function} divides by {'n - 1, as in PyTorch' if as_torch else 'n'}"
    guess(chosen, f"write ddof={int(not as_torch)} for the other", span)
    return ops.number(int(as_torch))


@rule(
    STRUCTURE, "y_{ij} = softmax(x_i x_j)", "y_{ij} = softmax_j(x_i x_j)", leaves="y_i = softmax(x_i)", data={"x": (3,)}
)
def _axis_of_softmax(call: tree.Call, scope: Scope) -> Node | None:
    """The softmax of a single entry, as in `softmax(e_{ij})`, runs along the index that was bound last."""
    names = {each.name for each in tree.walk(call.arguments[0]) if isinstance(each, Index)}
    used = [name for name in scope.indices if name in names]
    if used[1:]:
        otherwise = f"write {call.function}_{used[0]}(…) for another"
        guess(f"{call.function} runs along {used[-1]} if its argument is one number", otherwise, call.span)
    return scope.indices[used[-1]] if used else None


def _are_opposite(first: tree.Node, second: tree.Node) -> bool:
    if not (isinstance(first, tree.Comparison) and isinstance(second, tree.Comparison)):
        return False
    relations: Sequence[str] = sorted([*first.relations, *second.relations])
    return first.operands == second.operands and relations in (["<", ">="], ["<=", ">"], ["!=", "=="])
