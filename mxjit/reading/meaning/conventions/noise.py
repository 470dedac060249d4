"""The noise term of a model, which is left out, and the ε that keeps a divisor from zero."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Index, Reference, rewritten, stem
from mxjit.reading.rules import Guess

EPSILON = 1e-5
_EPSILONS = ("epsilon", "eps")
_NOISE_WORDS = ("error", "err", "noise", "residual", "resid", "Error", "Noise", "Residual")
# These are noise only where nothing else would make sense.
_RESIDUALS = ("e", "u")
_INDEXED_RESIDUALS = ("v", "w", "eta", "mu", "nu", "xi")
_INTERCEPTS = ("a", "b", "c", "w", "alpha", "beta", "gamma", "theta", "mu")
_ROW_LABELS = frozenset("cijnst")
# With these labels, ε is a strain or a permittivity.
_LEVELS = ("0", "inf", "r", "max")
_GUARDED = ("sqrt", "rsqrt", "log", "log2", "log10")


def without_noise(definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]) -> Sequence[Definition]:
    """Drop the `+ ε` that ends an equation or its link, as in `exp(a + b x + ε)`, and the `e^ε` that ends a product."""
    uses = Counter(read.name for each in definitions for read in each.references)
    indexed = [read for each in definitions for read in each.references if read.positions]
    defined = {each.name for each in definitions}

    def is_noise(node: tree.Node, before: Sequence[tree.Node]) -> bool:
        if not isinstance(node, Reference) or node.name in taken or uses[node.name] > 1:
            return False
        letter, _, label = node.name.partition("_")
        if letter in (*_EPSILONS, *_NOISE_WORDS):
            return label not in _LEVELS and not (letter == "epsilon" and letter in defined)  # a sum of strains
        if node.name == "e" and uses["d"]:  # the fifth of the coefficients a, b, c, d
            return False
        has_row = bool(node.positions or label) or letter in ("eta", "nu", "xi")
        if not _ROW_LABELS.issuperset(label) or letter not in _RESIDUALS + _INDEXED_RESIDUALS * has_row:
            return False
        if before[1:] and isinstance(before[0], Reference) and stem(before[0].name) in _INTERCEPTS:
            return letter in _RESIDUALS or letter != stem(before[0].name)
        # Without an intercept, it must have the index of some data, and a step if it could be a bias.
        data = (read for read in indexed if read.name not in defined and uses[read.name] and read is not node)
        alike = any(read.positions[:1] == node.positions[:1] for read in data)
        return alike and (letter in _RESIDUALS or (letter in "vw" and node.positions == (Index("t"),)))

    def dropped(noise: Any, rest: tree.Node) -> Any:
        label = noise.name.partition("_")[2]
        name = "ε" if stem(noise.name) in _EPSILONS else noise.name
        other, is_odd = f"name {noise.name} in inputs=… or shapes=…", not _ROW_LABELS.issuperset(label)
        guesses.append(Guess(f"{name} is noise, and is left out", other, warn=is_odd, span=noise.span))
        uses[noise.name] = 0
        return outer(rest)

    def outer(node: Any) -> Any:
        match node:
            case tree.Sum((*signs, "+"), (*terms, last)) if terms and is_noise(last, terms):
                return dropped(last, replace(node, signs=tuple(signs), terms=tuple(terms)))
            case tree.Product((*signs, sign), (*first, tree.Call("exp", (last,)))) if sign != "/" and is_noise(
                last, ()
            ):
                return dropped(last, replace(node, operators=tuple(signs), factors=tuple(first)) if signs else first[0])
            case tree.Group() | tree.Call("exp" | "sigmoid", (_,)):
                return tree.map_children(node, outer)
        return node

    def settled(each: Definition) -> Definition:
        right = outer(each.right)
        right = rewritten(right, lambda node: outer(node) if node == each.stated else node) if each.stated else right
        return each if right == each.right else replace(each, right=right)

    return list(map(settled, definitions))


def settle_guards(definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]) -> Sequence[Definition]:
    """An ε that only ever keeps a root, a logarithm or a divisor from zero gets its usual value."""

    def is_epsilon(node: tree.Node) -> bool:
        return isinstance(node, Reference) and stem(node.name) in _EPSILONS and node.name not in taken

    def is_guard(node: tree.Node, terms: Sequence[tree.Node]) -> bool:
        """In `x - ε` and `1 + ε`, it is a quantity."""
        signs = node.signs if isinstance(node, tree.Sum) else ["+"] * len(terms)
        is_added = any(sign != "-" and is_epsilon(term) for sign, term in zip(signs, terms, strict=True))
        return is_added and not all(is_epsilon(term) or isinstance(term, tree.Number) for term in terms)

    def guarded(node: Any, inside: bool) -> Any:
        match node:
            case tree.Sum(_, terms) | tree.Call("max", terms) if inside and is_guard(node, terms):
                found.append(
                    Guess(f"ε is {EPSILON:g}", "set it with constants=…, or name it in shapes=… to learn it", node.span)
                )
                return tree.map_children(
                    node,
                    lambda each: tree.Number(EPSILON, span=each.span) if is_epsilon(each) else guarded(each, inside),
                )
            case tree.Product(operators, factors):
                below = [inside or sign == "/" for sign in (" ", *operators)]
                return replace(node, factors=tuple(map(guarded, factors, below)))
            case tree.Call(function):
                inside = function in _GUARDED or (inside and function != "exp")
            case tree.Power(base, exponent):
                is_root = not isinstance(exponent, tree.Number | Reference)
                return replace(node, base=guarded(base, inside or is_root), exponent=guarded(exponent, False))
        return tree.map_children(node, lambda child: guarded(child, inside))

    def any_left(among: Sequence[Definition]) -> bool:
        return any(is_epsilon(node) for each in among for node in each.references)

    if not any_left(definitions):
        return definitions
    found: list[Guess] = []
    settled = [replace(each, right=guarded(each.right, False)) for each in definitions]
    if any_left(settled):
        return definitions
    guesses += found
    return settled
