"""The noise term of a model, which is left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.conventions.guards import unguarding
from mxjit.reading.meaning.references import Definition, Index, Reference, references, rewritten, stem
from mxjit.reading.names import EPSILONS, INTERCEPTS, NOISE, OTHER_NOISE
from mxjit.reading.rules import ROLE, guess, rule

_NOISE_WORDS = ("error", "err", "noise", "residual", "resid", "Error", "Noise", "Residual")
_ROW_LABELS = frozenset("cijnst")
# With these labels, ε is a strain or a permittivity.
_LEVELS = ("0", "inf", "r", "max")
# These are as often a frequency, a damping, a count or an amplitude.
_NEVER_UNSAID = ("omega", "zeta", "n")


@rule(ROLE, "y = a + b x + ε", "y = a + b x", leaves="y = a x + σ ε")
def trailing_noise(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """The `+ ε` or `+ u_i` that ends an equation or its link, and the `e^ε` that ends a product, are left out."""
    reads = [read for each in definitions for read in unguarding(each)]
    uses, places = Counter(read.name for read in reads), {read.span for read in reads}
    ends = [each.right.terms[-1] for each in definitions if isinstance(each.right, tree.Sum)]
    # Several equations may each call their own noise ε.
    allowed = Counter(end.name for end in ends if isinstance(end, Reference) and stem(end.name) in EPSILONS)
    defined = {each.name for each in definitions}
    taken = {*taken, *(name for each in definitions for name in each.locals)}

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
                rest = replace(node, operators=tuple(signs), factors=tuple(first)) if signs else first[0]
                return dropped(last, rest) if is_noise(last, ()) else node
            case tree.Group() | tree.Call("exp" | "sigmoid", (_,)):
                return tree.map_children(node, outer)
        return node

    def settled(each: Definition) -> Definition:
        right = outer(each.right)
        right = rewritten(right, lambda node: outer(node) if node == each.stated else node) if each.stated else right
        return each if right == each.right else replace(each, right=right)

    return list(map(settled, definitions))
