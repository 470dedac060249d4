"""Everything that can be said about a formula from its text: names, roles and the order of its equations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from mxjit.ir.errors import Span
from mxjit.language import tree
from mxjit.reading.meaning import blocks, columns, conventions, distributions, doubts, order, roles
from mxjit.reading.meaning.bound import only_bound
from mxjit.reading.meaning.conventions.statistics import mean_of_parameter
from mxjit.reading.meaning.conventions.steps import given_starts
from mxjit.reading.meaning.definitions import Resolved, resolve_formula
from mxjit.reading.meaning.desugaring import desugared
from mxjit.reading.meaning.inverses import solved_through_link
from mxjit.reading.meaning.lags import earlier_rows
from mxjit.reading.meaning.quantities import derived_quantities
from mxjit.reading.meaning.references import Definition
from mxjit.reading.meaning.rows import LAST_STEP, forecast_from_past, sample_index, without_index
from mxjit.reading.meaning.scripts import label_names, letters
from mxjit.reading.meaning.systems import System
from mxjit.reading.names import FEATURES
from mxjit.reading.options import Options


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
    # The last value of each index that a remark such as `i = 1, …, n` bounds, and those that it starts at 0.
    lasts: Mapping[str, tree.Node]
    from_zero: Set[str]
    # The names of several results, and of the other definitions whose values are wanted.
    results: Sequence[str]
    kept: Sequence[str]
    # Definitions in the parameters alone, which are no part of the model.
    quantities: Mapping[str, Span]
    # Its differential equations, and the symbols that are only the variable of those or of an integral.
    system: System | None
    bound: Set[str]


def plan_formula(formula: tree.Formula, options: Options) -> Plan:
    options = columns.column_spelt_otherwise(options, formula)
    is_censored = options.censored or distributions.event_of(formula) is not None
    formula = desugared(distributions.with_plain_arguments(formula), options)
    resolved = resolve_formula(formula, options)
    definitions, options = _by_convention(resolved, options)
    if not is_censored:
        definitions = distributions.normal_is_least_squares(
            definitions, options.known | distributions.limited_symbols(formula)
        )

    functions = order.called_functions(definitions.values())
    lasts = {letter: (last,) for letter, last in resolved.lasts.items()}
    needs = order.dependencies(definitions, lasts | resolved.declared)
    definitions = blocks.with_steps_inside(definitions, needs, functions)
    needs = order.dependencies(definitions, lasts | resolved.declared)
    groups = order.components(needs)
    likely = {"y", "y_hat", "Y", *(name for name, header in options.headers.items() if header == options.target)}
    values = {name for name, each in definitions.items() if name not in functions and not each.within}
    system, results = System.among(definitions), options.results or formula.results
    stated = [name for name, each in definitions.items() if distributions.is_stated(each.right)]
    asked = results or distributions.several_targets(definitions, needs, values, options)
    if system and not results:
        asked = tuple(stated) or system.results(values, needs, options)
    results = results or (asked if asked[1:] else ())
    likely.update(stated)
    kept = sorted(options.wanted & values)
    roles.check_results(results, values)
    quantities = derived_quantities(definitions, needs, {*likely, *asked}, options)
    groups = [group for group in groups if group[0] not in quantities]
    needs = {name: needed for name, needed in needs.items() if name not in quantities}
    result = order.choose_result(definitions, needs, groups, likely, asked, set(kept), options.headers)
    kept = [name for name in kept if name != result.name]
    needed = set().union(*(order.needed_by(name, needs) for name in (result.name, *results, *kept)))
    definitions = {name: each for name, each in definitions.items() if name in needed}
    if system := System.among(definitions):
        needs, groups = system.in_order(needs)
    groups = [group for group in groups if group[0] in needed]
    order.check_unrolled_size(definitions, groups, functions)

    uses = _uses(definitions, functions)
    sizes = resolved.sizes - definitions.keys() - options.constants.keys() - set(options.inputs or ())
    bound = only_bound(definitions, functions, (result.name, *results, *kept))
    settled = definitions.keys() | sizes | options.constants.keys() | bound
    free = {name: spans[0] for name, spans in uses.items() if name not in settled}
    _check_options(
        options,
        {*free, *result.arguments},
        {*uses, *resolved.sizes, *options.wanted, *(name for each in formula.conditions for name in label_names(each))},
        definitions.keys(),
        {result.name, *result.aliases, *results},
    )
    target = options.target or columns.target_of(result, options)
    further = columns.further_columns(free.keys(), result, options, target)
    options = replace(options, headers={**options.headers, **further})
    sequences = _sequences(definitions, groups, needs)
    symbols = roles.Symbols(formula, free, definitions.values(), result, sequences)
    has_none = distributions.is_of_one_column(definitions, free.keys(), options)
    if system and system.variable in free:
        inputs = roles.inputs_beside(system.variable, symbols, options, target)
    else:
        inputs = [] if has_none else roles.choose_inputs(symbols, options, target)
    weights = uses.keys() - {*inputs}
    definitions = blocks.with_weights_inside(definitions, needs, functions, weights) if functions else definitions
    mentioned = {*inputs, *options.shapes, *resolved.declared}
    unmentioned = {name: span for name, span in free.items() if name not in mentioned}
    definitions = mean_of_parameter(definitions, unmentioned.keys())
    doubts.note_doubts(unmentioned, definitions.values(), inputs)
    doubts.symbol_beside_definition(free.keys() - options.known - {*FEATURES}, resolved.definitions)
    if options.through_link:
        definitions[result.name] = solved_through_link(definitions[result.name])
    if options.implied:
        definitions[result.name] = distributions.stating(definitions[result.name], options.implied)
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
        from_zero=resolved.from_zero,
        results=results,
        kept=kept,
        quantities=quantities,
        system=system,
        bound=bound,
    )


def _by_convention(resolved: Resolved, options: Options) -> tuple[dict[str, Definition], Options]:
    mentioned = options.named | resolved.declared.keys()
    given = mentioned | options.headers.keys() | resolved.sizes
    settled = conventions.settle(resolved.definitions, given)
    if len(settled) == 1 and (forecast := forecast_from_past(settled[0], options)):
        resolved.sizes.add(LAST_STEP)
        settled = [forecast]
    elif options.series:
        settled, options = earlier_rows(settled, options)
    definitions = {each.name: each for each in settled}
    used = {read.name for each in settled for read in each.references}
    return definitions | given_starts(definitions, mentioned | used), options


def _check_options(options: Options, free: Set[str], symbols: Set[str], defined: Set[str], results: Set[str]) -> None:
    roles.check_names("inputs", options.inputs or (), free, defined)
    roles.check_names("columns", options.columns.keys(), {*free, *results}, defined)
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
