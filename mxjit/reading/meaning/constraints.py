"""The conditions that a formula puts on its parameters: `0 < h < 2`, `k_a > k_e`, `a + b = 1`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Literal

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.model.constraints import Constraint
from mxjit.reading.algebra import Task, infer_shapes
from mxjit.reading.meaning.lowered import lower
from mxjit.reading.meaning.plan import Plan, plan_formula
from mxjit.reading.meaning.references import rewritten, sum_of, ungrouped
from mxjit.reading.meaning.remarks import is_equality, quoted_remark
from mxjit.reading.meaning.scripts import domain_of, label_names
from mxjit.reading.names import COUNTERS
from mxjit.reading.options import Options
from mxjit.reading.rules import recording
from mxjit.reading.syntax import canonical_name

_RELATIONS: dict[str, Literal[">", ">=", "=="]] = {"<": ">", "<=": ">=", ">": ">", ">=": ">=", "==": "=="}
_ARITHMETIC = (ops.input_, ops.const, notation.product, notation.power)
# Subscripts that speak of all entries. Beside labels, the others of COUNTERS are too likely to be one, as m is.
_ANY_ENTRY = frozenset(("i", "j", "k", "ij", "ik", "jk"))
_HELP = "compare sums, products and functions of parameters, as in 0 < h < 2; on an array that holds entry by entry"


def constraints_of(formula: tree.Formula, plan: Plan, parameters: Set[str], options: Options) -> tuple[Constraint, ...]:
    reader = _Conditions(formula, plan, parameters, options)
    conditions = (each for remark in _conditions(formula) for each in _for_each_number(remark, parameters))
    return tuple(each for condition in conditions for each in reader.read(condition))


def without_equalities(formula: tree.Formula, options: Options) -> tree.Formula:
    """Beside a table, `a + b = 1` defines nothing if it names no column and no value."""
    first, *others = formula.equations
    taken = {*options.headers, *options.columns, *(tree.name_of(each.left) for each in formula.equations if each.left)}
    kept = (each for each in others if not (is_equality(each) and taken.isdisjoint(label_names(each))))
    return replace(formula, equations=(first, *kept)) if options.headers else formula


def _conditions(formula: tree.Formula) -> Iterator[tree.Expr]:
    for equation in filter(is_equality, formula.equations[1:]):
        assert equation.left is not None and not isinstance(equation.left, tree.Signature)
        yield tree.Comparison(("==",), (equation.left, equation.right), span=equation.span)
    for remark in formula.conditions:
        yield remark
        # The a of `a, b > 0` and of `a, b ∈ [0, 1]`.
        for listed in (each for each in formula.described if each.span.end == remark.span.end):
            if isinstance(remark, tree.Comparison) and remark.span.start > listed.span.start:
                *before, _, after = remark.operands
                yield tree.Comparison(remark.relations, (*before, listed, after), span=listed.span)


def _for_each_number(remark: tree.Expr, parameters: Set[str]) -> list[tree.Expr]:
    """`w_i ≥ 0` speaks of w_1 and w_2, where those are parameters of their own."""
    numbered = [name.rpartition("_") for name in sorted(parameters) if name.rpartition("_")[2].isdecimal()]
    scripted = (node for node in tree.walk(remark) if isinstance(node, tree.Subscript) and node.label in COUNTERS)
    stems = {tree.name_of(node.base) for node in scripted if tree.name_of(node) not in parameters}

    def at(number: str, node: Any) -> Any:
        is_indexed = isinstance(node, tree.Subscript) and node.label in COUNTERS and tree.name_of(node.base) in stems
        return tree.Symbol(f"{tree.name_of(node.base)}_{number}", span=node.span) if is_indexed else node

    numbers = dict.fromkeys(number for stem, _, number in numbered if stem in stems)
    return [rewritten(remark, partial(at, number)) for number in numbers] or [remark]


@dataclass(frozen=True)
class _Conditions:
    formula: tree.Formula
    plan: Plan
    parameters: Set[str]
    options: Options

    def read(self, remark: tree.Expr) -> Iterator[Constraint]:
        """Nothing for a remark on the data or on an index, or for one such as `a ≠ 0`, which any fit meets."""
        # Around a label, square brackets are parsed in many ways, so it is the text that shows them.
        for name, inside in re.findall(r"(\w+)\}? *\[([^][]*)\]", quoted_remark(remark, self.formula)):
            self._check_all_entries(canonical_name(name), re.sub(r"[,\s]", "", inside), remark)
        condition, domain = self._in_parameters(remark, frozenset()), domain_of(remark)
        symbols = {node.name for node in tree.walk(condition) if isinstance(node, tree.Symbol)}
        symbols |= label_names(condition)
        if symbols.isdisjoint(self.parameters) or not symbols.isdisjoint([*self.plan.inputs, *self.plan.definitions]):
            return
        if (domain and domain.index not in self.parameters) or self.plan.target in map(self.plan.headers.get, symbols):
            return
        is_list = isinstance(condition, tree.Logic) and condition.operator == "and"
        for chain in condition.operands if is_list else [condition]:
            if not isinstance(chain, tree.Comparison):
                raise FormulaError("a fit cannot keep a choice between conditions", at=remark.span, help=_HELP)
            for relation, pair in zip(chain.relations, pairwise(chain.operands), strict=True):
                high, low = reversed(pair) if "<" in relation else pair
                for margin in _margins(high, low, relation) if relation != "!=" else ():
                    if not self.parameters.isdisjoint(label_names(margin)) or len(chain.operands) == 2:
                        yield self._constraint(margin, _RELATIONS[relation], remark)

    def _in_parameters(self, node: Any, opened: frozenset[str]) -> Any:
        """With definitions written out, and the `k` of `k[g]` and `w_i` for all of its entries."""
        name = tree.name_of(node)
        if name and name in self.parameters:
            return tree.Symbol(name, span=node.span)
        values = [each.right for each in self.formula.equations if each.left and tree.name_of(each.left) == name]
        if name and name not in opened and len(values) == 1:
            return tree.Group("(", self._in_parameters(values[0], opened | {name}), span=node.span)
        if name and name not in self.options.known and isinstance(node, tree.Subscript):
            array = tree.name_of(node.base) or ""
            self._check_all_entries(array, node.label or "", node)
            if array in self.parameters and node.label in {*COUNTERS, *_ANY_ENTRY, *self._subscripts.get(array, ())}:
                return tree.Symbol(array, span=node.base.span)
        return node if name else tree.map_children(node, lambda child: self._in_parameters(child, opened))

    @cached_property
    def _subscripts(self) -> dict[str, dict[str, tree.Subscript]]:
        """The columns and indices that the equations put on each parameter."""
        found: dict[str, dict[str, tree.Subscript]] = {}
        for node in (
            node for each in self.formula.equations if not is_equality(each) for node in tree.walk(each.right)
        ):
            if isinstance(node, tree.Subscript) and node.label and tree.name_of(node) not in self.parameters:
                is_fixed = any(isinstance(each, tree.Number) for each in node.indices)
                if (name := tree.name_of(node.base) or "") in self.parameters and not is_fixed:
                    found.setdefault(name, {})[node.label] = node
        return found

    def _check_all_entries(self, table: str, subscript: str, place: tree.Node) -> None:
        own = self._subscripts.get(table, {})
        names = (name for label, each in own.items() for name in (label, *map(tree.name_of, each.indices)))
        column = next((name for name in names if name in self.plan.inputs), None)
        written = (quoted_remark(each, self.formula).partition("[")[2] for each in own.values())
        if column and subscript not in {*own, *_ANY_ENTRY, *(re.sub(r"[],\s]", "", each) for each in written)}:
            raise FormulaError(
                f"a condition holds for every entry of {table}, and cannot single one out",
                at=place.span,
                help=f'give that label a parameter of its own, as in p·({column} == "…") + q·({column} != "…"), p > q',
            )

    def _constraint(self, margin: tree.Expr, relation: Literal[">", ">=", "=="], remark: tree.Expr) -> Constraint:
        symbols, text = label_names(margin), quoted_remark(remark, self.formula)
        numbers = {name: value for name, value in self.options.constants.items() if name in symbols and not value.ndim}
        refusal = FormulaError(f"a fit cannot keep {text}", at=remark.span, help=_HELP)
        if any(isinstance(node, tree.Reduction | tree.Transpose | tree.Concat) for node in tree.walk(margin)):
            raise refusal
        for name in sorted(symbols - self.parameters - numbers.keys() - {"e", "pi"}):
            advice = f"give {name} a number with constants=…, or write the number itself"
            raise FormulaError(f"{name} is no parameter and has no value", at=remark.span, help=advice)
        given = Options(tuple(name for name in sorted(self.parameters) if name in symbols), constants=numbers)
        equation = tree.Equation(tree.Symbol("the margin"), margin, span=remark.span)
        with recording():  # of single numbers, it has one reading
            graph = lower(plan_formula(tree.Formula((equation,), text=self.formula.text), given), given, ()).graph
            if not all(node.op.elementwise or node.op in _ARITHMETIC for node in graph.nodes):
                raise refusal
            typed = infer_shapes(graph, dict.fromkeys(graph.named_inputs(), ()), Task()).typed
        return Constraint(
            text, typed.returning({reserved.RESULT: typed.outputs[reserved.RESULT]}), relation, remark.span
        )


def _margins(high: tree.Expr, low: tree.Expr, relation: str) -> list[tree.Expr]:
    """What must be positive. `|φ| < 1` says two things."""
    span, inner = high.span | low.span, ungrouped(low)
    if isinstance(inner, tree.Call) and inner.function == "abs" and relation != "==":
        return [sum_of([("+", high), (sign, inner.arguments[0])], span) for sign in "-+"]
    return [high if low == tree.Number(0.0) else sum_of([("+", high), ("-", low)], span)]
