"""Quotes each remark that has no effect on what it speaks of."""

from __future__ import annotations

from collections.abc import Iterable, Set

from mxjit.ir.errors import Span, printable
from mxjit.language import tree
from mxjit.reading.meaning.plan import Plan
from mxjit.reading.meaning.references import stem
from mxjit.reading.meaning.scripts import domain_of
from mxjit.reading.rules import ROLE, guess, rule


def quote_unread(formula: tree.Formula, plan: Plan, parameters: Set[str], kept: Set[Span | None]) -> None:
    """`kept` are the places of those that have become constraints."""
    _remark_on_parameter(formula, parameters, plan.inputs, kept)
    _remark_on_domain(formula, plan)
    _declaration_of_nothing(formula)
    if plan.headers:
        _condition_on_nothing(formula, plan)


@rule(ROLE, "y = a x^h, 0 < h < 2", "y = a x^h", leaves="y = a x^h, x > 0")
def _remark_on_parameter(
    formula: tree.Formula, parameters: Set[str], inputs: Iterable[str], kept: Set[Span | None]
) -> None:
    """A distribution or a set such as ℝ₊ does not constrain a parameter, and outside a fit nor does a condition."""
    for remark in (*formula.conditions, *formula.described, *filter(is_equality, formula.equations[1:])):
        names = _names(remark, parameters)
        if (named := sorted(names & parameters)) and names.isdisjoint(inputs) and remark.span not in kept:
            said = quoted_remark(remark, formula)
            other = "pass a draw as an input, or build a limit into the formula, as exp(a) keeps a factor positive"
            guess(f"{said} has no effect, and {named[0]} is a free parameter", other, remark.span, warn=True)


@rule(ROLE, "y = a x, x > 0", "y = a x", leaves="y = Σ_k a_k x^k, k = 0, …, 2")
def _remark_on_domain(formula: tree.Formula, plan: Plan) -> None:
    """A condition on an input computes nothing, and a range counts only for a sum or where it starts at 0 or 1."""
    definitions = plan.definitions.values()
    for remark in formula.conditions:
        domain, said = domain_of(remark), quoted_remark(remark, formula)
        own = [each for each in definitions if domain and domain.index in each.indices]
        if domain and own and domain.lower != tree.Number(1) and domain.index not in plan.from_zero:
            # Under a shift or among given entries, the equations themselves say where the index starts.
            is_told = any(each.shift or each.entry for each in definitions) and not isinstance(
                domain.upper, tree.Number
            )
            guess(f"{said} has no effect", f"count {domain.index} from 1", remark.span, warn=not is_told)
        elif not own and not _names(remark, set()).isdisjoint(plan.inputs):
            guess(f"{said} has no effect", "write cases for another value elsewhere", remark.span)


@rule(ROLE, "y = a x, Z ∈ ℝ^3", "y = a x", leaves="y = a x, a ∈ ℝ")
def _declaration_of_nothing(formula: tree.Formula) -> None:
    """The shape of a symbol that no equation has is left out."""
    declared = [symbol for declaration in formula.declarations for symbol in declaration.symbols]
    nodes = (node for equation in formula.equations if declared for node in tree.walk(equation))
    stems = {stem(node.name) for node in nodes if isinstance(node, tree.Symbol | tree.Signature)}
    for symbol in declared:
        if stems.isdisjoint(map(stem, _names(symbol, set()))):
            chosen = f"{quoted_remark(symbol, formula)} is declared but never used"
            guess(chosen, "check its spelling", symbol.span, warn=True)


@rule(ROLE, "y = a x^h, H < 2", "y = a x^h", leaves="y = a x^h, x > 0", headers=["x", "y"])
def _condition_on_nothing(formula: tree.Formula, plan: Plan) -> None:
    """In a fit, a condition on a symbol that no equation has is left out."""
    nodes = (node for equation in formula.equations if formula.conditions for node in tree.walk(equation))
    stems = {*(stem(node.name) for node in nodes if isinstance(node, tree.Symbol)), *map(stem, plan.headers)}
    for remark in formula.conditions:
        if not domain_of(remark) and (names := _names(remark, set())) and stems.isdisjoint(map(stem, names)):
            chosen = f"{quoted_remark(remark, formula)} has no effect, since no equation has {min(names)}"
            guess(chosen, "check its spelling", remark.span, warn=True)


def quoted_remark(node: tree.Node, formula: tree.Formula) -> str:
    return " ".join(printable(formula.text[node.span.start : node.span.end]).split())


def is_equality(equation: tree.Equation) -> bool:
    """As `a + b = 1` and `Σ w_i = 1` are."""
    return isinstance(equation.right, tree.Number) and isinstance(equation.left, tree.Sum | tree.Reduction | tree.Call)


def _names(node: tree.Node, parameters: Set[str]) -> set[str]:
    """`w_i` names w, unless it is a parameter of its own."""
    if (name := tree.name_of(node)) and (name in parameters or isinstance(node, tree.Symbol)):
        return {name}
    return {each for child in tree.children(node) for each in _names(child, parameters)}
