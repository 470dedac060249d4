"""What `y ~ Family(…)` means for the rest of a formula: its arguments, its results and its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, TypeGuard

from mxjit.ir.errors import FormulaError
from mxjit.ir.reserved import OBSERVED
from mxjit.language import tree
from mxjit.language.vocabulary import EVENT, STATED
from mxjit.model.distributions import NORMAL
from mxjit.reading.likelihoods import computed_with
from mxjit.reading.meaning.desugaring.draws import written_deviation
from mxjit.reading.meaning.references import (
    Definition,
    Reference,
    call_of,
    factors_of,
    product_of,
    rewritten,
    stem,
    ungrouped,
)
from mxjit.reading.names import COEFFICIENTS, FEATURES
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, STRUCTURE, guess, rule


def is_stated(node: tree.Node) -> TypeGuard[tree.Call]:
    return isinstance(node, tree.Call) and node.function in STATED


def event_of(formula: tree.Formula) -> str | None:
    """The text of the event in `Surv(time, event)`."""
    calls = [each.right for each in formula.equations if is_stated(each.right)]
    events = [keyword.value.span for call in calls for keyword in call.keywords if keyword.name == EVENT]
    if events and calls[1:]:
        raise FormulaError("Surv cannot go with a second target", at=events[0], help="write its cells as in >99")
    return formula.text[events[0].start : events[0].end] if events else None


def with_counts_as_columns(formula: tree.Formula, options: Options) -> Options:
    """The trials of `dead ~ Binomial(dead + alive, p)` read the target's own column, under another symbol."""
    stated = (_plain(each) for each in formula.equations if is_stated(each.right))
    names = {node.name for each in stated for node in tree.walk(each.right) if isinstance(node, tree.Symbol)}
    headers = {name: options.column_of(name.removesuffix(OBSERVED)) for name in names if name.endswith(OBSERVED)}
    found = {name: header for name, header in headers.items() if header and name not in options.known}
    return replace(options, columns={**found, **options.columns}) if found else options


def with_plain_arguments(formula: tree.Formula) -> tree.Formula:
    """Each distribution without its event, and with a scale in place of a variance."""
    return replace(formula, equations=tuple(map(_plain, formula.equations)))


def _plain(equation: tree.Equation) -> tree.Equation:
    if not is_stated(call := equation.right):
        return equation
    family, target = STATED[call.function], equation.left and tree.name_of(equation.left)
    *first, last = call.arguments
    if family.scale_of_square and (deviation := written_deviation(last) or _sum_of_squares_is_variance(last)):
        factors = [tree.Number(family.scale_of_square, span=last.span)] if family.scale_of_square != 1 else []
        size = deviation if tree.name_of(deviation) else call_of("abs", deviation, span=last.span)
        last = product_of("*", [*factors, size], last.span)

    def observed(node: Any) -> Any:
        return tree.Symbol(f"{target}{OBSERVED}", span=node.span) if target and tree.name_of(node) == target else node

    pairs = zip((*first, last), family.arguments.values(), strict=True)
    arguments = tuple(rewritten(each, observed) if domain.is_whole else each for each, domain in pairs)
    return replace(equation, right=replace(call, arguments=arguments, keywords=()))


@rule(STRUCTURE, "y ~ N(a x, s^2 x)", "y ~ N(a x, abs(sqrt(s^2 x)))", leaves="y ~ N(a x, s x^2)")
def _sum_of_squares_is_variance(spread: Any) -> tree.Expr | None:
    """A spread is a variance if each of its terms starts with a square, as `σ²/n` and `a² + b² μ²` do."""
    terms = inner.terms if isinstance(inner := ungrouped(spread), tree.Sum) else [inner]
    firsts = (factors_of(term)[0] for term in terms)
    if not all(isinstance(each, tree.Power) and each.exponent == tree.Number(2) for each in firsts):
        return None
    guess("the spread is a variance", "put it in abs(…) for a standard deviation", spread.span)
    return call_of("sqrt", spread, span=spread.span)


@rule(ROLE, "y ~ N(a x, σ²)", "y = a x", leaves="y ~ N(a x, σ x)")
def normal_is_least_squares(definitions: dict[str, Definition], given: Set[str]) -> dict[str, Definition]:
    """A normal about a formula, with one unknown spread and no censoring, is least squares: σ is no parameter."""
    stated = [(each, each.right) for each in definitions.values() if is_stated(each.right)]
    if len(stated) != 1 or STATED[stated[0][1].function] is not NORMAL:
        return definitions
    ((definition, call),) = stated
    mean, spread = call.arguments
    reads = [read.name for each in definitions.values() for read in each.references]

    def is_lone_unknown(node: tree.Node) -> TypeGuard[Reference]:
        is_unknown = isinstance(node, Reference) and not node.positions and node.name not in {*given, *definitions}
        return is_unknown and reads.count(node.name) == 1 and node.name not in FEATURES  # type: ignore[attr-defined]

    if not is_lone_unknown(spread) or is_lone_unknown(mean) or definition.name in reads:
        return definitions
    guess(
        f"the fit is least squares, and gives {spread.name} as residual_sd", "define it to fix or model it", call.span
    )
    return definitions | {definition.name: replace(definition, right=mean)}


def limited_symbols(formula: tree.Formula) -> set[str]:
    """Those that a condition speaks of, unless it only says that they are positive, as a spread is anyway."""
    conditions = (each for each in formula.conditions if not _is_about_sign(each))
    return {name for each in conditions for node in tree.walk(each) if (name := tree.name_of(node))}


def _is_about_sign(condition: tree.Expr) -> bool:
    sides = condition.operands if isinstance(condition, tree.Comparison) else ()
    return len(sides) == 2 and tree.Number(0.0) in sides


def stating(definition: Definition, family: str) -> Definition:
    """With its value as the mean of a family that has no other argument."""
    return replace(definition, right=call_of(f"~{family}", definition.right, span=definition.right.span))


def several_targets(
    definitions: Mapping[str, Definition], needs: Mapping[str, Sequence[str]], values: Set[str], options: Options
) -> tuple[str, ...]:
    """Those with a distribution, or that are asked for, or that nothing uses, if each of them names a column."""
    columns = {name: header for name in definitions if (header := options.column_of(name)) and name in values}
    used = {other for name, others in needs.items() for other in others if other != name}
    found = [name for name, each in definitions.items() if is_stated(each.right)]
    for name in (name for name in found if name in used or name in needs[name]):
        raise computed_with(definitions[name].right.span)
    if not found and options.targets:
        found = [name for header in options.targets for name in columns if columns[name] == header]
        found = found if len(found) == len(options.targets) else []
    elif not found and options.target is None:
        ends = [
            name for name in definitions if name not in used and not isinstance(definitions[name].right, tree.Number)
        ]
        found = ends if columns.keys() >= set(ends) and "y" not in ends else []
    for each in (definitions[name] for name in found if found[1:] and definitions[name].function_of):
        help = f"solve the equation for {each.name}"
        raise FormulaError("the left side of one target among several must be a name", at=each.span, help=help)
    return tuple(found) if found[1:] else ()


def is_of_one_column(definitions: Mapping[str, Definition], free: Set[str], options: Options) -> bool:
    """Whether a distribution has no input: no symbol looks like one, and there are no more than it has arguments.

    Nor has the model of a constant: `y = a`, or R's intercept under any link.
    """
    calls = [each.right for each in definitions.values() if is_stated(each.right)]
    room = sum(not isinstance(argument, tree.Number) for call in calls for argument in call.arguments)
    names = {*options.headers, *options.columns, *(options.inputs or ()), *FEATURES}
    first, *others = (each.right for each in definitions.values())
    if not others and (free == {"beta_0"} or (isinstance(first, Reference) and stem(first.name) in COEFFICIENTS)):
        room = 1
    return bool(options.headers and (calls or room)) and free.isdisjoint(names) and len(free) <= room
