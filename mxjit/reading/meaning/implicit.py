"""An equation that gives what is to be predicted only implicitly, as a diode's and Kepler's do."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mxjit.ir.errors import Span
from mxjit.language import tree
from mxjit.reading.meaning.distributions import is_stated
from mxjit.reading.meaning.inverses import solved
from mxjit.reading.meaning.references import Reference, call_of, rewritten, sum_of
from mxjit.reading.meaning.systems import SYSTEM
from mxjit.reading.names import FEATURES
from mxjit.reading.options import Options
from mxjit.reading.rules import STRUCTURE, guess, rule

# The end of the unknown's name within its equation.
TRIAL = "?"


def with_root(formula: tree.Formula, options: Options) -> tree.Formula:
    """The equation becomes `y = zero_of(left - right, y?, lower, upper)`."""
    asked = options.results or formula.results
    candidates = set(asked if len(asked) == 1 else () if asked else options.possible_targets) - {
        *(options.inputs or ())
    }
    named = {name: each for each in formula.equations if (name := _defined(each))}
    if not candidates or SYSTEM in named:
        return formula
    for unknown in dict.fromkeys(name for each in formula.equations for name in _reads(each) if name in candidates):
        if equation := _equation_for(unknown, formula, named, options, is_asked=bool(asked)):
            return _rewritten(formula, equation, unknown)
    return formula


def _defined(equation: tree.Equation) -> str | None:
    left = equation.left
    return left.name if isinstance(left, tree.Signature) else tree.name_of(left) if left else None


def _reads(node: tree.Node) -> Iterator[str]:
    """Each time that a symbol or one of the formula's functions is used whole."""
    if isinstance(node, tree.Equation) and isinstance(node.left, tree.Signature):
        local = set(map(tree.name_of, (*node.left.arguments, *node.left.parameters)))
        yield from (name for name in _reads(node.right) if name not in local)
    elif name := tree.name_of(node):
        yield name
    elif not isinstance(node, tree.Subscript):
        yield from [node.function] if isinstance(node, tree.Call) and node.defined else []
        yield from (name for child in tree.children(node) for name in _reads(child))


def _count(unknown: str, side: tree.Node, named: Mapping[str, tree.Equation]) -> int:
    """How often it stands in a side, and in the definitions that this uses."""
    names, seen = list(_reads(side)), {unknown}
    for name in names:  # which grows
        if name in named and name not in seen:
            seen.add(name)
            names += (each for each in _reads(named[name]) if each != name)
    return names.count(unknown)


def _equation_for(
    unknown: str, formula: tree.Formula, named: Mapping[str, tree.Equation], options: Options, *, is_asked: bool
) -> tree.Equation | None:
    """The one equation that holds it in a way that no rearranging undoes, and that has no other reading."""
    if sum(_defined(each) == unknown for each in formula.equations) > 1:  # values in turn, as in code
        return None
    if unknown in named:
        is_circular = _count(unknown, named[unknown].right, named) and not isinstance(
            named[unknown].left, tree.Signature
        )
        is_equation = not is_stated(named[unknown].right)  # the trials of a binomial may count its target
        return named[unknown] if is_circular and is_equation and unknown not in FEATURES else None
    is_certain = is_asked or (options.target is not None and unknown not in FEATURES)
    used = {name for each in formula.equations for name in _reads(each.right)}

    def holds_it(left: tree.Node, right: tree.Node) -> bool:
        count = _count(unknown, right, named)
        if name := tree.name_of(left):  # data, as the M of Kepler's
            return is_certain and name not in used and (count > 0 if is_asked else count > 1 and name in options.known)
        marked = rewritten(left, lambda node: Reference(unknown) if tree.name_of(node) == unknown else node)
        if not count and not is_asked and solved(marked, right) is not None:
            return False
        is_meant = is_certain or set(_reads(left)) & options.known == {unknown}
        return is_meant and count + _count(unknown, left, named) > (not is_asked)

    found = [each for each in formula.equations if isinstance(each.left, tree.Expr) and holds_it(each.left, each.right)]
    return found[0] if len(found) == 1 else None


def _rewritten(formula: tree.Formula, equation: tree.Equation, unknown: str) -> tree.Formula:
    span, trial = equation.span, unknown + TRIAL

    def tried(node: Any) -> Any:
        if tree.name_of(node) == unknown:
            return tree.Symbol(trial, span=node.span)
        is_local = isinstance(node, tree.Equation) and unknown not in _reads(node)
        return node if is_local or isinstance(node, tree.Subscript) else tree.map_children(node, tried)

    limits = [each for each in formula.conditions if _limits(each, unknown)]
    lower, upper = _root_near_zero(unknown, limits, span)
    difference = tried(sum_of([("+", equation.left), ("-", equation.right)], span))
    root = call_of("zero_of", difference, tree.Symbol(trial, span=span), lower, upper, span=span)
    defining = tree.Equation(tree.Symbol(unknown, span=span), root, span=span)
    equations = tuple(defining if each is equation else tried(each) for each in formula.equations)
    return replace(
        formula, equations=equations, conditions=tuple(each for each in formula.conditions if each not in limits)
    )


def _limits(condition: tree.Node, unknown: str) -> dict[bool, tree.Node]:
    """What a condition such as `0 < y < 1` puts below the unknown (False), and above it (True)."""
    if not isinstance(condition, tree.Comparison) or {"==", "!="} & {*condition.relations}:
        return {}
    steps = zip(condition.operands, condition.relations, condition.operands[1:], strict=False)
    pairs = [(a, b) if "<" in relation else (b, a) for a, relation, b in steps]
    found = {
        tree.name_of(low) == unknown: (low, high) for low, high in pairs if unknown in map(tree.name_of, (low, high))
    }
    return {is_upper: pair[is_upper] for is_upper, pair in found.items()} if len(found) == len(pairs) else {}


@rule(STRUCTURE, "y^3 + y = x", "y^3 + y = x; -∞ < y < ∞", leaves="y = x^3 + x", results=["y"])
def _root_near_zero(unknown: str, conditions: Sequence[tree.Node], span: Span) -> tuple[tree.Node, tree.Node]:
    """An equation that gives the target, or the one result, only implicitly is solved for a root near zero."""
    limits = {is_upper: limit for each in conditions for is_upper, limit in _limits(each, unknown).items()}
    if not limits:
        chosen = f"the equation is solved for {unknown}, and of several roots for one near zero"
        guess(chosen, f"add a range such as 1 < {unknown} < 5 for another", span)
    infinity = tree.Number(math.inf, span=span)
    return limits.get(False, sum_of([("-", infinity)], span)), limits.get(True, infinity)
