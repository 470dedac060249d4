"""What a left side defines: a name, entries, a function, or a quantity such as `log y`, `C/C_0` or `y_t - μ`."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.meaning.evidence import is_word
from mxjit.reading.meaning.inverses import solved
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
from mxjit.reading.names import FEATURES
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, STRUCTURE, guess, rule

UNNAMED = "result"


def define(equation: tree.Equation, indices: Sequence[str], resolver: Resolver, options: Options) -> Definition:
    resolver.free = {}
    bound = dict.fromkeys(indices, 1)
    name = equation.left.name if isinstance(equation.left, tree.Signature) else ""
    if name[-2:-1] == "_" and (name[-1] in resolver.index_letters or f"{name}()" in resolver.arrays):
        bound[name[-1]] = 1  # the k of f_k(x)
    right = resolver.resolve(equation.right, bound)
    while resolver.free.keys() - bound.keys():  # binding one index can show another beside it
        bound |= _free_index(resolver.free, equation, beside_others=bool(indices))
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
def _free_index(letters: Collection[str], equation: tree.Equation, *, beside_others: bool) -> dict[str, int]:
    """On an array, an i, j, k, t or other index that nothing binds gives the equation a value for each entry."""
    chosen = f"there is a value for each {' and '.join(letters)}"
    guess(chosen, "write it on the left, or sum over it", equation.span, warn=beside_others)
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
        return replace(definition, name=name, aliases=tuple(filter(None, [tree.name_of(written.base)])))
    written = _column_in_phrase(written, options.possible_targets) or written
    left = ungrouped(resolver.resolve(written, dict.fromkeys(indices, 1)))
    symbols = list(dict.fromkeys(references(left)))
    symbol = left if isinstance(left, Reference) else symbols[0] if len(symbols) == 1 else None
    if symbol is None or solved(left, left) is None:
        found = _solve_for_step(definition, left) or _solve_for_column(definition, left, options.possible_targets)
        if found is None:
            return _left_side_as_name(definition, left, written, bool(options.headers))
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


def _own_symbols(definition: Definition, left: tree.Node) -> list[Reference]:
    """Those that the right side does not read, and that the equation might therefore be about."""
    read = {each.name for each in definition.references}
    return [each for each in dict.fromkeys(references(left)) if each.name not in read]


def _solve_for_step(definition: Definition, left: tree.Node) -> tuple[Definition, Reference] | None:
    """`y_t - μ = φ (y_{t-1} - μ)` and `y_t - y_{t-1} = …` solved for their latest step."""
    if (first := next(references(left), None)) is None:
        return None
    reads = [each for each in (*references(left), *definition.references) if each.name == first.name]
    steps = [shifted(each.positions[0]) if each.positions else None for each in reads]
    is_latest = steps[1:] and all(step and steps[0] and step[1] < steps[0][1] for step in steps[1:])
    right = solved(left, definition.right, first) if is_latest else None
    return right and (replace(definition, right=right, stated=definition.right), first)


@rule(ROLE, "u/u_0 = x", "u = u_0 x", leaves="log u = x", headers=["u", "x"], target="u")
def _solve_for_column(
    definition: Definition, left: tree.Node, targets: Set[str]
) -> tuple[Definition, Reference] | None:
    """An equation is solved for the column to predict, if that stands among other symbols on its left."""
    own = _own_symbols(definition, left)
    column = next((each for each in own if each.name in targets), None)
    if column is None:
        return None
    right, span = solved(left, definition.right, column), left.span
    if right is not None:
        otherwise = "put the left side in a column of its own to fit that"
        guess(f"the equation is solved for {column.name}", otherwise, span, warn=column != own[0])
    elif left == tree.Call("abs", (column,)):  # type: ignore[arg-type]
        otherwise = "put its size in a column of its own if it has a sign"
        guess(f"the column {column.name} holds |{column.name}|", otherwise, span, warn=True)
    else:
        raise _unsolved(left)
    return replace(definition, right=right or definition.right, stated=definition.right), column


@rule(ROLE, "C/C_0 = a x", "y = a x", leaves="log C = a x")
def _left_side_as_name(definition: Definition, left: tree.Node, written: tree.Node, has_table: bool) -> Definition:
    """A left side of several symbols only names the result, unless the equation is an implicit one."""
    own = {each.name for each in _own_symbols(definition, left)}
    count_of_y = sum(each.name == "y" for each in references(left))
    if not own or own & set(FEATURES) or count_of_y > ("y" in own):
        raise _unsolved(left)
    name = syntax.to_text(written)
    otherwise = "the target must hold that value" if has_table else "solve the equation to get one of its symbols"
    guess(f"the result is all of {name}", otherwise, left.span, warn=has_table or "y" in own)
    return replace(definition, name=name)


def _unsolved(left: tree.Node) -> FormulaError:
    help = "solve the equation for it, as in y = …; log y, 1/y and y/y_0 are allowed too"
    return FormulaError("the left side cannot be solved for the quantity to predict", at=left.span, help=help)
