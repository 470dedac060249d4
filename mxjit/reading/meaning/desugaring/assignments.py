"""Equations that do not give one name one value: `h = Wx; h = relu(h)`, `⟨u, v⟩ = …`, `[q, k, v] = …`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from mxjit.ir.errors import Span
from mxjit.language import tree
from mxjit.reading.meaning.references import rewritten, stem
from mxjit.reading.meaning.scripts import label_names
from mxjit.reading.names import FEATURES
from mxjit.reading.rules import STRUCTURE, guess, rule


def with_expressions_defined(formula: tree.Formula) -> tree.Formula:
    """In `y = ⟨u, v⟩ where ⟨u, v⟩ = …`, the right side takes the place of the expression."""
    equations = list(formula.equations)
    for defining in (each for each in formula.equations if _is_expression(each.left)):
        others = [each for each in equations if each.span != defining.span]
        if any(node == defining.left for each in others for node in tree.walk(each.right)):
            value = next(each.right for each in equations if each.span == defining.span)
            change = partial(_replaced, defining.left, tree.Group("(", value, span=value.span))
            equations = [replace(each, right=rewritten(each.right, change)) for each in others]
    return replace(formula, equations=tuple(equations))


def _is_expression(left: tree.Node | None) -> bool:
    """Whether a left side is neither a symbol, nor a function of one that can be undone."""
    if isinstance(left, tree.Call):
        return not left.defined and (len(left.arguments) > 1 or left.function in ("norm", "abs", "mean", "var", "std"))
    parts = tree.children(left) if isinstance(left, tree.Product | tree.Sum) else ()
    return sum(bool(label_names(part)) for part in parts) > 1


def _replaced(old: tree.Node | None, new: tree.Node, node: tree.Node) -> tree.Node:
    return new if node == old else node


@rule(STRUCTURE, "[u, v] = x; y = u ⊙ v", "y = x[:2] ⊙ x[2:]", leaves="[u, v] = [x, x]; y = u v", data={"x": (4,)})
def equal_parts(formula: tree.Formula) -> tree.Formula:
    """A list on the left gives each name one of the right side's items, or else an equal part of its last axis."""
    equations = []
    for each in formula.equations:
        names = each.left.items if isinstance(each.left, tree.Concat) else ()
        read = set().union(*(label_names(other.right) for other in formula.equations)) if names else set()
        if not names or not all(tree.name_of(name) in read for name in names):
            equations.append(each)
        elif isinstance(each.right, tree.Concat) and len(each.right.items) == len(names):
            equations += [tree.Equation(*pair, span=each.span) for pair in zip(names, each.right.items, strict=True)]
        else:
            whole = _joined_name(names, each.span)
            equations.append(replace(each, left=whole))
            for place, name in enumerate(names):
                arguments = (whole, *(tree.Number(float(number), span=name.span) for number in (place, len(names))))
                equations.append(tree.Equation(name, tree.Call("chunk", arguments, span=name.span), span=each.span))
            guess("the left side's parts have one size", "write slices for others", span=each.span)
    return replace(formula, equations=tuple(equations))


def _joined_name(names: Sequence[tree.Expr], span: Span) -> tree.Expr:
    """`qkv` for `[q, k, v]`, and `ifo_t` for `[i_t; f_t; o_t]`."""
    symbol = tree.Symbol("".join(stem(tree.name_of(name) or "") for name in names), span=span)
    shared = all(isinstance(name, tree.Subscript) and name.label == "t" for name in names)
    return replace(names[0], base=symbol) if shared and isinstance(names[0], tree.Subscript) else symbol


def with_sizes_apart(formula: tree.Formula) -> tree.Formula:
    """In `h_t ∈ ℝ^h`, the size is not the vector, and is called h_size."""
    declared = (symbol for each in formula.declarations if each.sizes for symbol in each.symbols)
    arrays = {name.removesuffix("_t") for symbol in declared if (name := tree.name_of(symbol))}
    lefts = (tree.name_of(each.left) or "" for each in formula.equations if each.left) if arrays else ()
    names = {name: f"{name}_size" for name in (*arrays, *(left[:-2] for left in lefts if left.endswith("_t")))}

    def apart(size: Any) -> Any:
        if isinstance(size, tree.Symbol):
            return _renamed(size, names)
        return size if isinstance(size, tree.Subscript) else tree.map_children(size, apart)

    declarations = (replace(each, sizes=tuple(map(apart, each.sizes))) for each in formula.declarations)
    return replace(formula, declarations=tuple(declarations))


@rule(STRUCTURE, "h = a x; h = sin(h)", "g = a x; h = sin(g)", leaves="g = a x; h = g + sin(g)")
def reassignment(formula: tree.Formula, given: Collection[str]) -> tree.Formula:
    """A name that is assigned several times takes its values in the order written, as in code."""
    equations = list(formula.equations)
    assigned = Counter(each.left.name for each in equations if isinstance(each.left, tree.Symbol))
    inputs = {*FEATURES, *given, *(tree.name_of(each) for each in _arguments(equations[-1:]))}
    for name, count in assigned.items():
        from_input = name in inputs and _updates(name, equations)
        if (count > 1 or from_input) and _is_reassigned(name, equations, from_input):
            span = next(each.span for each in equations if each.left == tree.Symbol(name))
            # Alone, it might be an implicit equation.
            guess(f"{name} takes its values in the order written", "rename them", span, warn=len(equations) == 1)
            equations = _numbered(name, equations, from_input)
    return replace(formula, equations=tuple(equations))


def _updates(name: str, equations: Sequence[tree.Equation]) -> bool:
    """Whether the first value that is assigned to the name is computed from the name itself."""
    derived: set[str | None] = {name}
    for each in equations:
        reads = not derived.isdisjoint(label_names(each.right))
        if each.left == tree.Symbol(name):
            return reads
        derived.update([tree.name_of(each.left)] if reads and each.left else [])
    return False


def _arguments(equations: Sequence[tree.Equation]) -> list[tree.Expr]:
    return [each for one in equations if isinstance(one.left, tree.Signature) for each in one.left.arguments]


def _is_reassigned(name: str, equations: Sequence[tree.Equation], from_input: bool) -> bool:
    """Whether each value is read after it is assigned, and before the next replaces it."""
    places = [place for place, each in enumerate(equations) if each.left == tree.Symbol(name)]
    reads = [name in label_names(each.right) for each in equations]
    in_order = from_input or not any(reads[: places[0] + 1])
    return in_order and all(any(reads[a + 1 : b + 1]) for a, b in pairwise(places))


def _numbered(name: str, equations: Sequence[tree.Equation], from_input: bool) -> list[tree.Equation]:
    """The plain name stays with the input if there is one, and otherwise with the last value."""
    places = [place for place, each in enumerate(equations) if each.left == tree.Symbol(name)]
    versions = {place: f"{name}_v{count}" for count, place in enumerate(places, 1)}
    versions |= {} if from_input else {places[-1]: name}
    done, current = [], name
    for place, each in enumerate(equations):
        local = place + 1 < len(equations) and tree.Symbol(name) in _arguments([each])
        right = each.right if local else _renamed(each.right, {name: current})
        current = versions.get(place, current)
        left = _renamed(each.left, {name: current}) if place in versions else each.left
        done.append(replace(each, left=left, right=right))
    return done


def _renamed(node: Any, names: Mapping[str, str]) -> Any:
    if isinstance(node, tree.Symbol):
        return replace(node, name=names.get(node.name, node.name))
    if isinstance(node, tree.Subscript) and (node.label or "").isdecimal():
        return node  # h1 is a symbol of its own
    return tree.map_children(node, lambda child: _renamed(child, names))
