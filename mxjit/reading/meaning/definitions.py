"""Turn equations into definitions: what each left side names, and which of its scripts are indices."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from mxjit.ir.errors import FormulaError, Label
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.meaning.conventions.counts import number_of_terms
from mxjit.reading.meaning.evidence import is_word
from mxjit.reading.meaning.inverses import ONE, solved
from mxjit.reading.meaning.left_indices import Survey, index_or_label, survey
from mxjit.reading.meaning.quantities import left_side_as_name, solve_for_column, solve_for_step
from mxjit.reading.meaning.references import (
    Definition,
    Index,
    Reference,
    has_weights,
    references,
    shifted,
    stem,
    ungrouped,
    whole_number,
)
from mxjit.reading.meaning.resolver import Resolver
from mxjit.reading.meaning.scripts import domain_of, label_names, split
from mxjit.reading.names import FEATURES, INDEX_LETTERS, LAST_LETTERS
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, STRUCTURE, guess, keep, recording, rule

UNNAMED = "result"
_INDEXED = {f"_{letter}" for letter in INDEX_LETTERS}


@dataclass(frozen=True)
class Resolved:
    definitions: list[Definition]
    # The sizes that each declared symbol has.
    declared: dict[str, tuple[tree.Node, ...]]
    # The n of a remark `i = 1, …, n`.
    lasts: dict[str, tree.Node]
    sizes: set[str]


def resolve_formula(formula: tree.Formula, options: Options) -> Resolved:
    known, data = options.known, {*(options.inputs or ()), *options.columns}
    surveys = [survey(equation) for equation in formula.equations]
    equations = [
        replace(each, right=number_of_terms(each.right, known)) if found.reductions else each
        for each, found in zip(formula.equations, surveys, strict=True)
    ]
    surveys = [survey(each) if old.reductions else old for each, old in zip(equations, surveys, strict=True)]
    domains = {each.index: each for each in map(domain_of, formula.conditions) if each}
    bound = index_or_label(surveys, known, domains.keys(), data)
    on_left = {letter for indices in bound for letter in indices}
    summed = {letter for each in surveys if each.reductions for letter in each.summed or each.script_letters} - on_left
    ends = {letter: each.upper for letter, each in domains.items() if letter in on_left and each.lower == ONE}
    resolver = _resolver(
        formula, surveys, bound, options, [domains[each] for each in domains if each in {*ends, *summed}]
    )
    resolver.domains = {letter: each for letter, each in domains.items() if letter in summed}
    resolver.found = numbered_entries(formula, surveys, data)
    pairs = list(zip(equations, bound, strict=True))
    # A first run finds the arrays. Without any, it is also the last.
    with recording() as first:
        definitions = [_define(equation, indices, resolver, options) for equation, indices in pairs]
        states = {each.name for each, indices in zip(definitions, bound, strict=True) if indices}
    if states or resolver.found:
        entries = {each.name: array for each in surveys if each.name and (array := _array_of(each.name, states))}
        # h_0 is an entry of h where an equation gives it, and otherwise a symbol of its own.
        resolver.arrays = resolver.found | dict.fromkeys(states, 1) | dict.fromkeys(entries.values(), 0)
        resolver.known, resolver.states = resolver.known - (entries.keys() - known), states
        resolver.sizes.update(*(letter_of_last_entry(name, surveys, resolver) for name in sorted(states)))
        definitions = [_define(equation, indices, resolver, options) for equation, indices in pairs]
    else:
        keep(*first)
    _refuse_twins(definitions)
    lasts = {letter: resolver.resolve(last, {}) for letter, last in ends.items()}
    declared = _declarations(formula, resolver)
    return Resolved(definitions, declared, lasts, resolver.sizes)


def _resolver(
    formula: tree.Formula,
    surveys: Sequence[Survey],
    bound: Sequence[Sequence[str]],
    options: Options,
    domains: Sequence[tree.Range],
) -> Resolver:
    known, values, data = options.known, options.values, {*(options.inputs or ()), *options.columns}
    lefts = [each.left for each, indices in zip(surveys, bound, strict=True) if each.left and not indices]
    signatures = [left for left in lefts if isinstance(left, tree.Signature)]
    arguments = {name for left in signatures for name in _names(left.arguments)}
    defined = {*(left.name for left in signatures), *_names(lefts)}
    declared = [name for declaration in formula.declarations for name in _names(declaration.symbols)]
    ranges = [each for found in surveys for reduction in found.reductions for each in reduction.ranges]
    limits = [limit for each in (*ranges, *domains) for limit in tree.children(each)]
    limits += [size for declaration in formula.declarations for size in declaration.sizes]
    index_letters = {each.index for each in ranges}.union(*bound)
    # The c of `P(y = c | x) = e^{z_c} / Σ_j e^{z_j}`, and of `σ(z)_c = …`.
    outcomes = [left.outcome.operands[1] for left in signatures if isinstance(left.outcome, tree.Comparison)]
    outcomes += [
        part for left in lefts if isinstance(left, tree.Subscript) and not split(left) for part in left.indices
    ]
    index_letters |= {name for name in _names(outcomes) if ranges and len(name) == 1 and name.islower()}
    nodes = [node for each in formula.equations for node in tree.walk(each.right)]
    zeroth = [node.base for node in nodes if isinstance(node, tree.Subscript) and node.bracketed and node.label == "0"]
    # An input F that is only ever written F_c has the index c.
    indexed = data - {name for each in surveys for name in each.reads}
    subscripts = [node for node in nodes if isinstance(node, tree.Subscript) and tree.name_of(node.base) in indexed]
    entries = [node for node in subscripts if tree.name_of(node) not in known and (node.commas or not node.indices[1:])]
    index_letters |= {name for node in entries for name in _names(node.indices) if len(name) == 1 and name.islower()}
    arguments -= set(_names(entries))
    return Resolver(
        known={*known, *defined, *declared, *(name for name in arguments if name[-2:] not in _INDEXED)},
        values={*values, *arguments, *(defined & {"T", "e"})},
        index_letters=index_letters,
        sizes={name for limit in limits for name in label_names(limit)} - index_letters,
        t_is_a_value=tree.Symbol("T") in nodes and any(_uses_as_value(each.right, "T") for each in formula.equations),
        counted_from_zero=set(_names(zeroth)) & set(FEATURES),
    )


@rule(STRUCTURE, "z = W x; y = z_1 z_2", "z = W x; y = (z)_1 (z)_2", leaves="z = W x; y = z_1 z")
def numbered_entries(formula: tree.Formula, surveys: Sequence[Survey], whole: Set[str]) -> dict[str, int]:
    """An input or a definition that is read only as z_1, z_2… is an array, and those are its entries."""
    used = {name for each in surveys for name in each.reads}
    declared = {name for each in formula.declarations if each.sizes for name in _names(each.symbols)}
    ends = [each for each in surveys if each.name and each.name not in used]
    inner = {each.name for each in ends if each.name and each.name != "y" and ends[1:]}
    numbered = {base for name in used for base, _, label in [name.rpartition("_")] if label.isdecimal() and int(label)}
    for name in sorted(inner & numbered):
        guess(f"the numbered {name} are entries of {name}", "give them another letter to learn them")
    return dict.fromkeys(inner & numbered, 1) | dict.fromkeys((whole | declared) - used, 0)


@rule(STRUCTURE, "h_t = sin(x_t); y = h_S", "h_t = sin(x_t); y = h_T", leaves="h_t = sin(x_t); y = h_S h_T")
def letter_of_last_entry(array: str, surveys: Sequence[Survey], resolver: Resolver) -> set[str]:
    """Any capital or constant numbers an array's last entry, as T does, if the array is read in no other way."""
    inner = {name for each in surveys if each.indices for name in each.reads}
    outside = (each for each in surveys if not each.indices and each.name not in inner)
    labels = {script.label or "" for each in outside for base, script in each.scripts if base == array}
    labels -= {label for label in labels if f"{array}_{label}" in resolver.known}
    last = labels.pop() if len(labels) == 1 else ""
    if len(last) != 1 or not (last.isupper() or last in resolver.values) or last in {*LAST_LETTERS, *resolver.sizes}:
        return set()
    guess(f"{array}_{last} is the last entry of {array}", f"name {array}_{last} in shapes=… to learn it")
    return {last}


def _array_of(name: str, states: Set[str]) -> str | None:
    """The array of which a name such as `h_0` is an entry."""
    words = name.split("_")
    arrays = ("_".join(words[:place] + words[place + 1 :]) for place, word in enumerate(words) if word.isdecimal())
    return next((array for array in arrays if array in states), None)


def _names(nodes: Sequence[tree.Node]) -> list[str]:
    return [name for node in nodes if (name := tree.name_of(node))]


def _uses_as_value(node: tree.Node, name: str) -> bool:
    match node:
        case tree.Subscript(base) | tree.Power(base, tree.Symbol() | tree.Group()):
            return _uses_as_value(base, name)
    return node == tree.Symbol(name) or any(_uses_as_value(child, name) for child in tree.children(node))


def _define(equation: tree.Equation, indices: Sequence[str], resolver: Resolver, options: Options) -> Definition:
    resolver.free = {}
    bound = dict.fromkeys(indices, 1)
    name = equation.left.name if isinstance(equation.left, tree.Signature) else ""
    if name[-2:-1] == "_" and (name[-1] in resolver.index_letters or f"{name}()" in resolver.arrays):
        bound[name[-1]] = 1  # the k of f_k(x)
    right = resolver.resolve(equation.right, bound)
    if resolver.free:
        bound |= _free_index(resolver.free, equation)
        right = resolver.resolve(equation.right, bound)
    sides = [side for side in (equation.left, *equation.aliases) if side is not None]
    span = sides[0].span if sides else equation.span
    definition = Definition(UNNAMED, right, span, tuple(bound), implies_indices=bool(resolver.free) and not indices)
    for side in reversed(sides):
        if has_weights(side) and not side.defined:
            side = tree.Signature(side.function, side.arguments, span=side.span)
        earlier = () if definition.name == UNNAMED else (definition.name,)
        if isinstance(side, tree.Signature):
            definition = _signature(definition, side, resolver)
        else:
            definition = _left(definition, side, indices, resolver, options)
        definition = replace(definition, aliases=(*definition.aliases, *earlier))
    return definition


@rule(STRUCTURE, "y = x_i - Σ_j x_j", "y_i = x_i - Σ_j x_j", leaves="y = x_c - Σ_j x_j")
def _free_index(letters: Collection[str], equation: tree.Equation) -> dict[str, int]:
    """On an array, an i, j, k, t or other index that nothing binds gives the equation a value for each entry."""
    guess(f"there is a value for each {' and '.join(letters)}", "write it on the left, or sum over it", equation.span)
    return dict.fromkeys(letters, 1)


def _signature(definition: Definition, left: tree.Signature, resolver: Resolver) -> Definition:
    def names(nodes: Sequence[tree.Node]) -> tuple[str, ...]:
        resolved = [resolver.resolve(node, dict.fromkeys(definition.indices, 1)) for node in nodes]
        return tuple(dict.fromkeys(each.name for node in resolved for each in references(node)))

    outcome = names([left.outcome])[:1] if left.outcome else ()
    arguments, coefficients = names(left.arguments), names(left.parameters)
    has_features = any(stem(read.name) in FEATURES for read in definition.references)
    if isinstance(left.outcome, tree.Comparison) and not arguments and not has_features:
        arguments = names(left.outcome.operands[1:])  # the k of P(X = k)
    if not left.semicolon:
        # After the bar of `h(t | x)` stand both coefficients and covariates.
        arguments += tuple(name for name in coefficients if name in FEATURES)
        coefficients = tuple(name for name in coefficients if name not in arguments)
    aliases = (*definition.aliases, *outcome)
    return replace(definition, name=left.name, arguments=arguments, coefficients=coefficients, aliases=aliases)


def _left(
    definition: Definition, written: tree.Node, indices: Sequence[str], resolver: Resolver, options: Options
) -> Definition:
    if isinstance(written, tree.Subscript) and isinstance(written.base, tree.Call | tree.Group | tree.Product):
        return definition  # softmax(z)_i only names the result
    if isinstance(written, tree.Subscript) and not indices and (name := _horizon_names_result(written)):
        return replace(definition, name=name, aliases=tuple(_names([written.base])))
    if (column := _column_in_phrase(written, options.possible_targets)) is not None:
        written = column
    left = ungrouped(resolver.resolve(written, dict.fromkeys(indices, 1)))
    symbols = list(dict.fromkeys(references(left)))
    symbol = left if isinstance(left, Reference) else symbols[0] if len(symbols) == 1 else None
    if symbol is None or solved(left, left) is None:
        found = solve_for_step(definition, left) or solve_for_column(definition, left, options.possible_targets)
        if found is None:
            return left_side_as_name(definition, left, written, bool(options.headers))
        definition, left = found
        symbol = left
    definition = replace(definition, name=symbol.name, function_of=None if symbol is left else left)
    steps = [shifted(position) for position in symbol.positions]
    if len(symbol.positions) == 1 and (number := whole_number(symbol.positions[0])) is not None:
        return replace(definition, name=f"{symbol.name}[{number}]", entry=(symbol.name, number))
    if not all(isinstance(position, Index) for position in symbol.positions[1:]) or not all(steps):
        raise FormulaError("an index on the left side must be a letter, or a step such as t + 1", at=written.span)
    order = [step[0] for step in steps if step]
    if order == [*definition.indices] * 2 and len(order) == 2 and symbol.positions[0] == symbol.positions[1]:
        return _diagonal(definition)
    if len(set(order)) < len(order) or not set(order) <= set(definition.indices):
        raise FormulaError(f"this left side sets only some entries of {symbol.name}", at=written.span, help="use cases")
    shift = steps[0][1] if steps and steps[0] else 0
    return replace(definition, indices=tuple(dict.fromkeys([*order, *definition.indices])), shift=shift)


def _column_in_phrase(left: tree.Node, columns: Set[str]) -> tree.Node | None:
    """The price of `Predicted price`. Words that stand side by side on the left are no product."""
    words = left.factors if isinstance(left, tree.Product) and set(left.operators) == {" "} else ()
    names = [word.name for word in words if isinstance(word, tree.Symbol) and is_word(word.name)]
    found = [word for word, name in zip(words, names, strict=False) if name in columns]
    return found[0] if len(names) == len(words) and len(found) == 1 else None


@rule(ROLE, "y_{t+h} = a x", "y = a x", leaves="y_t = a x_t")
def _horizon_names_result(left: tree.Subscript) -> str | None:
    """A left side whose subscript is neither a label, a step nor a number only names the result."""
    if left.label is not None or all(shifted(part) or whole_number(part) is not None for part in left.indices):
        return None
    guess(f"{syntax.to_text(left)} only names the result", "write a plain index to set entries", left.span)
    return syntax.to_text(left)


@rule(STRUCTURE, "D_{ii} = x_i; y = det(D)", "y = det(diag(x))", leaves="D_{ij} = x_i x_j; y = det(D)")
def _diagonal(definition: Definition) -> Definition:
    """A left side with one index twice is a matrix that is zero elsewhere."""
    guess(f"{definition.name} is zero off its diagonal", "use cases for other entries", definition.span)
    body: Any = definition.right
    entries = tree.Reduction("concat", (tree.Range(definition.indices[0], span=body.span),), body, span=body.span)
    return replace(definition, right=tree.Call("diag", (entries,), span=body.span), indices=())


def _refuse_twins(definitions: Sequence[Definition]) -> None:
    seen: dict[str, Definition] = {}
    for each in definitions:
        if each.name in seen:
            what = "two expressions have no left side" if each.name == UNNAMED else f"{each.name} is defined twice"
            first, help = Label(seen[each.name].span, "first here"), "give each value a name of its own"
            raise FormulaError(what, at=Label(each.span, "again here"), also=[first], help=help)
        seen[each.name] = each


def _declarations(formula: tree.Formula, resolver: Resolver) -> dict[str, tuple[tree.Node, ...]]:
    """An indexed symbol declares one entry, so its leading sizes are left open, as dots."""
    declared = {}
    entries = {name for name in resolver.known if name.rpartition("_")[0] in resolver.arrays}
    resolver.known -= {name for name in entries if name[-1] in resolver.index_letters}
    for declaration in formula.declarations:
        sizes = tuple(resolver.resolve(size, {}) for size in declaration.sizes)
        for symbol in declaration.symbols:
            reference = resolver.resolve(symbol, {})
            if not isinstance(reference, Reference):
                raise FormulaError("only a name can be declared", at=symbol.span)
            declared[reference.name] = (*[tree.Dots()] * len(reference.positions), *sizes)
    return declared
