"""Everything that can be said about a formula from its text: names, roles and the order of its equations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from mxjit.ir.errors import FormulaError, Span
from mxjit.language import tree
from mxjit.reading.meaning import columns, conventions, doubts, order, roles
from mxjit.reading.meaning.conventions.statistics import mean_of_parameter
from mxjit.reading.meaning.definitions import Resolved, resolve_formula
from mxjit.reading.meaning.desugaring import desugared
from mxjit.reading.meaning.inverses import solved_through_link
from mxjit.reading.meaning.references import Definition, Reference, rewritten
from mxjit.reading.meaning.rows import LAST_STEP, forecast_from_past, sample_index, without_index
from mxjit.reading.meaning.scripts import letters
from mxjit.reading.names import FEATURES, INDEX_LETTERS
from mxjit.reading.options import Options
from mxjit.reading.rules import STRUCTURE, guess, rule


@dataclass(frozen=True)
class Plan:
    definitions: Mapping[str, Definition]
    # Each group needs only itself and those before it. One that needs itself is a recurrence.
    groups: Sequence[Sequence[str]]
    needs: Mapping[str, Sequence[str]]
    functions: Set[str]
    result: Definition
    target: str | None
    # The column that each name would read.
    headers: Mapping[str, str]
    inputs: Sequence[str]
    # Every place where each name is used, in the order written.
    uses: Mapping[str, Sequence[Span]]
    sequences: Set[str]
    sizes: Set[str]
    declared: Mapping[str, tuple[tree.Node, ...]]
    # The last value of each index that a remark such as `i = 1, …, n` bounds.
    lasts: Mapping[str, tree.Node]


def plan_formula(formula: tree.Formula, options: Options) -> Plan:
    if not formula.equations:
        raise FormulaError("the formula has no equation", help="write one such as y = a x + b")
    options = columns.column_spelt_otherwise(options, formula)
    formula = desugared(formula, options)
    resolved = resolve_formula(formula, options)
    definitions = _by_convention(resolved, options)

    functions = order.called_functions(definitions.values())
    needs = order.dependencies(definitions, {**{k: [last] for k, last in resolved.lasts.items()}, **resolved.declared})
    order.check_arguments_stay_inside(definitions, needs, functions)
    groups = order.components(needs)
    likely = {"y", "y_hat", "Y", *(name for name, header in options.headers.items() if header == options.target)}
    result = order.choose_result(definitions, needs, groups, likely)
    needed = order.needed_by(result.name, needs)
    definitions = {name: each for name, each in definitions.items() if name in needed}
    groups = [group for group in groups if group[0] in needed]
    order.check_unrolled_size(definitions, groups, functions)

    uses = _uses(definitions, functions)
    sizes = resolved.sizes - definitions.keys() - options.constants.keys() - set(options.inputs or ())
    settled = definitions.keys() | sizes | options.constants.keys()
    free = {name: spans[0] for name, spans in uses.items() if name not in settled}
    _check_options(options, {*free, *result.arguments}, {*uses, *resolved.sizes}, definitions.keys(), result)
    target = options.target or columns.target_of(result, options)
    further = columns.further_columns(free.keys(), result, options, target)
    options = replace(options, headers={**options.headers, **further})
    sequences = _sequences(definitions, groups, needs)
    symbols = roles.Symbols(formula, free, definitions.values(), result, sequences)
    inputs = roles.choose_inputs(symbols, options, target)
    mentioned = {*inputs, *options.shapes, *resolved.declared}
    unmentioned = {name: span for name, span in free.items() if name not in mentioned}
    definitions = mean_of_parameter(definitions, unmentioned.keys())
    doubts.note_doubts(unmentioned, definitions.values(), inputs)
    symbol_beside_definition(free.keys() - options.known - {*FEATURES}, resolved.definitions)
    if options.through_link:
        definitions[result.name] = solved_through_link(definitions[result.name])
    return Plan(
        definitions=definitions,
        groups=groups,
        needs=needs,
        functions=functions,
        result=definitions[result.name],
        target=target,
        headers=options.headers,
        inputs=inputs,
        uses=uses,
        sequences=sequences,
        sizes=sizes,
        declared=resolved.declared,
        lasts=resolved.lasts,
    )


def _by_convention(resolved: Resolved, options: Options) -> dict[str, Definition]:
    mentioned = options.named | resolved.declared.keys()
    given = mentioned | options.headers.keys() | resolved.sizes
    settled = conventions.settle(state_apart_from_start(resolved.definitions), given)
    if len(settled) == 1 and (forecast := forecast_from_past(settled[0], options)):
        resolved.sizes.add(LAST_STEP)
        settled = [forecast]
    definitions = {each.name: each for each in settled}
    used = {read.name for each in settled for read in each.references}
    return definitions | _given_starts(definitions, mentioned | used)


def _check_options(options: Options, free: Set[str], symbols: Set[str], defined: Set[str], result: Definition) -> None:
    roles.check_names("inputs", options.inputs or (), free, defined)
    roles.check_names("columns", options.columns.keys(), {*free, result.name, *result.aliases}, defined)
    roles.check_names("constants", options.constants.keys(), symbols - defined, defined)


def by_rows(plan: Plan, options: Options) -> Plan | None:
    """The plan without the index of `y_i = a + b x_i`, if all that it does is number the samples."""
    letter = sample_index(plan.definitions, plan.functions, plan.result, set(plan.inputs), options.headers.keys())
    if letter is None:
        return None
    definitions = {name: without_index(each, letter) for name, each in plan.definitions.items()}
    uses = _uses(definitions, plan.functions)
    rows = {name for name, sizes in plan.declared.items() if sizes[:1] == (tree.Dots(),) and name in plan.inputs}
    return replace(
        plan,
        definitions=definitions,
        result=definitions[plan.result.name],
        inputs=[*plan.inputs, *({letter} & uses.keys() - set(plan.inputs))],
        uses=uses,
        sequences=set(),
        declared={name: sizes[name in rows :] for name, sizes in plan.declared.items()},
    )


@rule(STRUCTURE, "x_0 = x; x_k = a x_{k-1}; y = x_2", "y = a^2 x", leaves="x_0 = t; x_k = a x_{k-1}; y = x_2")
def state_apart_from_start(definitions: Sequence[Definition]) -> Sequence[Definition]:
    """Where a state starts at a symbol of its own name, that symbol without an index is another value."""
    for start in definitions:
        if start.entry and Reference(name := start.entry[0]) in start.references:
            guess(f"{name} without an index is not the state", "give the state another letter", start.span)
            definitions = [_with_array_renamed(each, name, f"{name}_state") for each in definitions]
    return definitions


def _with_array_renamed(definition: Definition, old: str, new: str) -> Definition:
    def change(node: Any) -> Any:
        return replace(node, name=new) if isinstance(node, Reference) and node.name == old and node.positions else node

    if definition.entry and definition.entry[0] == old:
        definition = replace(definition, name=f"{new}[{definition.entry[1]}]", entry=(new, definition.entry[1]))
    name = new if definition.name == old else definition.name
    return replace(definition, name=name, right=rewritten(definition.right, change))


@rule(STRUCTURE, "a_c = w_c x; y = a_c Σ_j a_j", "b = w_c x; y = b Σ_j a_j", leaves="a_0 = w x; y = a_0 Σ_j a_j")
def symbol_beside_definition(free: Set[str], definitions: Sequence[Definition]) -> None:
    """A definition whose subscript is a label or a number sets no entry of an array that is otherwise free."""
    arrays = {read.name for each in definitions for read in each.references if read.positions}
    for each in (each for each in definitions if not each.indices):
        array, _, label = each.name.rpartition("_")
        recurs = len(label) == 1 and any(read.name.rpartition("_")[2] == label for read in each.references)
        is_entry = array in arrays and (int(label) > 0 if label.isdecimal() else recurs and label.islower())
        if array in free and (is_entry or set(label) <= INDEX_LETTERS):
            otherwise = f"define every entry of {array} in one equation, or rename one of them"
            guess(f"{each.name} is no entry of {array}, which nothing defines", otherwise, each.span, warn=True)


def _given_starts(definitions: Mapping[str, Definition], named: Set[str]) -> dict[str, Definition]:
    """A state starts at `h_0` if anything mentions that."""
    reads = (read for each in definitions.values() for read in each.references if read.positions)
    states = {read.name for read in reads if isinstance(read.positions[0], tree.Sum)}
    return {
        f"{name}[0]": Definition(f"{name}[0]", Reference(f"{name}_0", span=each.span), each.span, entry=(name, 0))
        for name, each in definitions.items()
        if each.indices and (each.shift or name in states) and f"{name}_0" in named and f"{name}[0]" not in definitions
    }


def _uses(definitions: Mapping[str, Definition], functions: Set[str]) -> dict[str, list[Span]]:
    uses: dict[str, list[Span]] = {}
    for read in (read for each in definitions.values() for read in each.reads(functions)):
        uses.setdefault(read.name, []).append(read.span)
    return uses


def _sequences(
    definitions: Mapping[str, Definition], groups: Sequence[Sequence[str]], needs: Mapping[str, Sequence[str]]
) -> set[str]:
    """The arrays whose first index is time."""
    looping = [definitions[group[0]] for group in groups if group[1:] or group[0] in needs[group[0]]]
    times = {"t", LAST_STEP, *(each.indices[0] for each in looping if each.indices)}
    found = (reference for each in definitions.values() for reference in each.references if reference.positions)
    return {each.name for each in found if times & letters(each.positions[0])}
