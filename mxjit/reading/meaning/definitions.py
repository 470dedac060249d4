"""Turn equations into definitions: which symbols are arrays, and which of their scripts are indices."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from mxjit.ir.errors import FormulaError, Label
from mxjit.language import tree
from mxjit.reading.meaning.conventions.counts import number_of_terms
from mxjit.reading.meaning.inverses import ONE
from mxjit.reading.meaning.left_indices import Survey, index_or_label, survey
from mxjit.reading.meaning.left_sides import UNNAMED, define
from mxjit.reading.meaning.references import Definition, Reference, rewritten
from mxjit.reading.meaning.resolver import Resolver
from mxjit.reading.meaning.scripts import domain_of, label_names, split
from mxjit.reading.names import FEATURES, INDEX_LETTERS, LAST_LETTERS
from mxjit.reading.options import Options
from mxjit.reading.rules import STRUCTURE, guess, keep, recording, rule

_INDEXED = {f"_{letter}" for letter in INDEX_LETTERS}


@dataclass(frozen=True)
class Resolved:
    definitions: list[Definition]
    # The sizes that each declared symbol has.
    declared: dict[str, tuple[tree.Node, ...]]
    # The n of a remark `i = 1, …, n`.
    lasts: dict[str, tree.Node]
    from_zero: set[str]
    sizes: set[str]


def resolve_formula(formula: tree.Formula, options: Options) -> Resolved:
    known, data = options.known, {*(options.inputs or ()), *options.columns}
    equations = [_with_terms_counted(each, known) for each in formula.equations]
    surveys = list(map(survey, equations))
    domains = {each.index: each for each in map(domain_of, formula.conditions) if each}
    bound = index_or_label(surveys, known, domains.keys(), data)
    on_left = {letter for indices in bound for letter in indices}
    summed = {letter for each in surveys if each.reductions for letter in each.summed or each.script_letters} - on_left
    # The equations of a recurrence say themselves where it starts.
    stepped = {
        letter
        for each in surveys
        for script in (*each.left_scripts, *(pair[1] for pair in each.scripts))
        for letter, shift in script.steps
        if shift
    }
    from_zero = {
        letter for letter in on_left - stepped if letter in domains and domains[letter].lower == tree.Number(0)
    }
    ends = {
        letter: each.upper
        for letter, each in domains.items()
        if letter in from_zero or (letter in on_left and each.lower == ONE)
    }
    resolver = _resolver(
        formula, surveys, bound, options, [domains[each] for each in domains if each in {*ends, *summed}]
    )
    resolver.domains = {letter: each for letter, each in domains.items() if letter in summed}
    resolver.found = numbered_entries(formula, surveys, data)
    pairs = list(zip(equations, bound, strict=True))
    # A first run finds the arrays. Without any, it is also the last.
    with recording() as first:
        definitions = [define(equation, indices, resolver, options) for equation, indices in pairs]
        states = {each.name for each, indices in zip(definitions, bound, strict=True) if indices}
    if states or resolver.found:
        entries = {each.name: array for each in surveys if each.name and (array := _array_of(each.name, states))}
        # h_0 is an entry of h where an equation gives it, and otherwise a symbol of its own.
        resolver.arrays = resolver.found | dict.fromkeys(states, 1) | dict.fromkeys(entries.values(), 0)
        resolver.known, resolver.states = resolver.known - (entries.keys() - known), states
        resolver.sizes.update(*(letter_of_last_entry(name, surveys, resolver) for name in sorted(states)))
        definitions = [define(equation, indices, resolver, options) for equation, indices in pairs]
    else:
        keep(*first)
    definitions = _whole_beside_entries(definitions)
    _refuse_twins(definitions)
    lasts = {letter: resolver.resolve(last, {}) for letter, last in ends.items()}
    return Resolved(definitions, _declarations(formula, resolver), lasts, from_zero, resolver.sizes)


def _with_terms_counted(equation: tree.Equation, known: Set[str]) -> tree.Equation:
    has_sum = any(isinstance(node, tree.Reduction) for node in tree.walk(equation.right))
    return (
        replace(equation, right=rewritten(equation.right, partial(number_of_terms, known=known)))
        if has_sum
        else equation
    )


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
    entries_of_calls = (left for left in lefts if isinstance(left, tree.Subscript) and not split(left))
    outcomes += [part for left in entries_of_calls for part in left.indices]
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
        scalars={name for name, shape in options.shapes.items() if not shape},
        index_letters=index_letters,
        sizes={name for limit in limits for name in label_names(limit)} - index_letters,
        t_is_a_value=tree.Symbol("T") in nodes and any(_uses_as_value(each.right, "T") for each in formula.equations),
        numbered_by_position=(set(_names(zeroth)) & set(FEATURES)) | _picked_from(formula.equations),
    )


def _picked_from(equations: Sequence[tree.Equation]) -> set[str]:
    """The names that are defined whole, and then read with square brackets."""
    defined: set[str] = set()
    picked: set[str] = set()
    for each in equations:
        bases = [node.base for node in tree.walk(each.right) if isinstance(node, tree.Subscript) and node.bracketed]
        picked |= defined & set(_names(bases))
        defined |= {each.left.name} if isinstance(each.left, tree.Symbol) else set()
    return picked


@rule(STRUCTURE, "z = W x; y = z_1 z_2", "z = W x; y = (z)_1 (z)_2", leaves="z = W x; y = z_1 z")
def numbered_entries(formula: tree.Formula, surveys: Sequence[Survey], data: Set[str]) -> dict[str, int]:
    """An input or a definition that is read only as z_1, z_2… is an array, and those are its entries."""
    used = {name for each in surveys for name in each.reads}
    declared = {name for each in formula.declarations if each.sizes for name in _names(each.symbols)}
    ends = [each for each in surveys if each.name and each.name not in used]
    inner = {each.name for each in ends if each.name and each.name != "y" and ends[1:]}
    numbered = {base for name in used for base, _, label in [name.rpartition("_")] if label.isdecimal() and int(label)}
    for name in sorted(inner & numbered):
        guess(f"the numbered {name} are entries of {name}", "give them another letter to learn them")
    return dict.fromkeys(inner & numbered, 1) | dict.fromkeys((data | declared) - used, 0)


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


@rule(STRUCTURE, "y = exp(x), where y_i = e^{x_i}", "y_i = e^{x_i}", leaves="z = exp(x); y_i = e^{z_i}")
def _whole_beside_entries(definitions: list[Definition]) -> list[Definition]:
    """An array that is defined whole, and then entry by entry, is what its entries say."""
    kept = []
    for place, each in enumerate(definitions):
        later = [other for other in definitions[place + 1 :] if other.name == each.name != UNNAMED]
        reads_itself = any(read.name == each.name for other in later for read in other.references)
        if each.indices or len(later) != 1 or not later[0].indices or reads_itself:
            kept.append(each)
        else:
            chosen = f"the first equation for {each.name} says the same as that for its entries, and is left out"
            guess(chosen, "give each value a name of its own", each.span, warn=True)
    return kept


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
