"""An ε is the noise of a model, which is left out, or it keeps a root, a logarithm or a divisor from zero."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning import order
from mxjit.reading.meaning.references import Definition, Index, Reference, product_of, references, rewritten, stem
from mxjit.reading.meaning.systems import SYSTEM
from mxjit.reading.names import EPSILONS, INTERCEPTS, NOISE, OTHER_NOISE
from mxjit.reading.rules import ROLE, guess, rule

EPSILON = 1e-5
_ROOTS = ("sqrt", "rsqrt")
_GUARDED = (*_ROOTS, "log", "log2", "log10")
_NOISE_WORDS = ("error", "err", "noise", "residual", "resid", "Error", "Noise", "Residual")
_ROW_LABELS = frozenset("cijnst")
# With these labels, ε is a strain or a permittivity.
_LEVELS = ("0", "inf", "r", "max")
# These are as often a frequency, a damping, a count or an amplitude.
_NEVER_UNSAID = ("omega", "zeta", "n")


@rule(ROLE, "y = a + b x + ε", "y = a + b x", leaves="y = a x + σ ε")
def trailing_noise(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """The `+ ε` or `+ u_i` that ends an equation or its link, and the `e^ε` that ends a product, are left out."""
    reads = [read for each in definitions for read in _unguarding(each)]
    uses, places = Counter(read.name for read in reads), {read.span for read in reads}
    ends = [each.right.terms[-1] for each in definitions if isinstance(each.right, tree.Sum)]
    # Several equations may each call their own noise ε.
    allowed = Counter(end.name for end in ends if isinstance(end, Reference) and stem(end.name) in EPSILONS)
    defined = {each.name for each in definitions}
    taken = {*taken, *(name for each in definitions for name in each.locals)}
    if SYSTEM in defined:  # a term of a rate drives the state
        named = {each.name: each for each in definitions}
        taken.update(*(named[name].names for name in order.needed_by(SYSTEM, order.dependencies(named, {}))))

    def is_noise(node: tree.Node, before: Sequence[tree.Node]) -> bool:
        if not isinstance(node, Reference) or node.name in taken or node.span not in places:
            return False
        if uses[node.name] > max(allowed[node.name], 1):
            return False
        letter, _, label = node.name.partition("_")
        if letter in (*EPSILONS, *_NOISE_WORDS):
            return label not in _LEVELS and not (letter == "epsilon" and letter in defined)  # a sum of strains
        if node.name == "e" and any(read.name == "d" for term in before for read in references(term)):
            return False  # the fifth of the coefficients a, b, c, d
        has_row = bool(node.positions or label) or letter in ("eta", "nu", "xi")
        is_usual = letter in NOISE or (has_row and letter in OTHER_NOISE and letter not in _NEVER_UNSAID)
        if not _ROW_LABELS.issuperset(label) or not is_usual:
            return False
        if before[1:] and isinstance(before[0], Reference) and stem(before[0].name) in INTERCEPTS - {"A"}:
            return letter in NOISE or letter != stem(before[0].name)
        # Without an intercept, it must have the index of some data, and a step if it could be a bias.
        data = (read for read in reads if read.positions and read.name not in defined and read is not node)
        alike = any(uses[read.name] and read.positions[:1] == node.positions[:1] for read in data)
        return alike and (letter in NOISE or (letter in "vw" and node.positions == (Index("t"),)))

    def dropped(noise: Any, rest: tree.Node) -> Any:
        label = noise.name.partition("_")[2]
        name = "ε" if stem(noise.name) in EPSILONS else noise.name
        otherwise, is_odd = f"name {noise.name} in inputs=… or shapes=…", not _ROW_LABELS.issuperset(label)
        guess(f"{name} is noise, and is left out", otherwise, noise.span, warn=is_odd)
        uses[noise.name] = 0
        return outer(rest)

    def outer(node: Any) -> Any:
        match node:
            case tree.Sum((*signs, "+"), (*terms, last)) if terms and is_noise(last, terms):
                return dropped(last, replace(node, signs=tuple(signs), terms=tuple(terms)))
            case tree.Product((*signs, sign), (*first, tree.Call("exp", (last,)))) if sign != "/":
                return dropped(last, product_of(signs, first, node.span)) if is_noise(last, ()) else node
            case tree.Group() | tree.Call("exp" | "sigmoid", (_,)):
                return tree.map_children(node, outer)
        return node

    def settled(each: Definition) -> Definition:
        right = outer(each.right)
        right = rewritten(right, lambda node: outer(node) if node == each.stated else node) if each.stated else right
        return each if right == each.right else replace(each, right=right)

    return list(map(settled, definitions))


@rule(ROLE, "y = a/(x + ε)", "y = a/(x + 1e-5)", leaves="y = a x/(1 + ε)")
def epsilon_guard(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """An ε that in its equation only keeps a root, a logarithm or a divisor from zero is 1e-5."""
    others = [{read.name for read in _unguarding(each)} for each in definitions]
    shared = set().union(*others)

    def guard(read: Reference) -> tree.Node:
        otherwise = "set it with constants=…, or name it in shapes=… to learn it"
        guess(f"ε is {EPSILON:g}", otherwise, read.span, warn=read.name in shared)
        return tree.Number(EPSILON, span=read.span)

    def settled(definition: Definition, own: Set[str]) -> Definition:
        names = {read.name for read in definition.references if _is_epsilon(read)} - own - taken - definition.locals
        # What is a quantity in another equation is one here too, unless it guards a norm.
        if not names or not any(isinstance(node, tree.Call) and node.function in _ROOTS for node in definition.nodes):
            names -= shared
        return definition.with_reads(names, guard)

    return list(map(settled, definitions, others))


def _unguarding(definition: Definition) -> list[Reference]:
    """The symbols that a definition reads, apart from its guards."""
    has_epsilon = any(map(_is_epsilon, definition.references))
    guards = set(map(id, _guards(definition.right, False))) if has_epsilon else ()
    return [read for read in definition.references if id(read) not in guards]


def _guards(node: tree.Node, inside: bool) -> Iterator[tree.Node]:
    """`inside` says that the node must not be zero. In `x - ε` and `1 + ε`, ε is a quantity."""
    places = [inside] * len(parts := tree.children(node))
    match node:
        case tree.Sum(_, terms) | tree.Call("max", terms) if inside or any(map(_is_spread, terms)):
            signs = node.signs if isinstance(node, tree.Sum) else ["+"] * len(terms)
            if not all(_is_epsilon(term) or isinstance(term, tree.Number) for term in terms):
                yield from (term for sign, term in zip(signs, terms, strict=True) if sign == "+" and _is_epsilon(term))
        case tree.Product(operators):
            places = [inside or sign == "/" for sign in (" ", *operators)]
        case tree.Call(function):
            places = [function in _GUARDED or (inside and function != "exp")] * len(parts)
        case tree.Power(_, exponent):
            places = [inside or not isinstance(exponent, tree.Number | Reference), False]
    for part, place in zip(parts, places, strict=True):
        yield from _guards(part, place)


def _is_epsilon(node: tree.Node) -> bool:
    return isinstance(node, Reference) and stem(node.name) in EPSILONS


def _is_spread(node: tree.Node) -> bool:
    """As in `v = var(x) + ε`, whose root another equation takes."""
    return isinstance(node, tree.Call) and node.function in ("var", "std", "norm")
