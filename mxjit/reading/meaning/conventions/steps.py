"""A value whose step is left unsaid, as the z of `z = σ(W x_t); h_t = z ⊙ h_{t-1}`."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

from mxjit.reading.meaning import order
from mxjit.reading.meaning.references import Definition, Index, Reference


def settle_steps(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """Such a value is read at the reader's own step. Whatever stands between it and a state has steps too."""
    implied = {each.name: each.indices for each in definitions if each.implies_indices}
    if not implied or not definitions[1:]:
        return definitions
    named = {each.name: each for each in definitions}
    for group in order.components(order.dependencies(named, {})):
        if step := next((implied[name] for name in group if name in implied), None):
            implied |= {name: step for name in group if not named[name].indices and not named[name].arguments}

    def at_step(indices: Sequence[str], node: Any) -> Any:
        letters = implied.get(node.name) if isinstance(node, Reference) and not node.positions else None
        if not letters or not set(letters) <= set(indices):
            return node
        return replace(node, positions=tuple(Index(letter, span=node.span) for letter in letters))

    stepped = (replace(each, indices=implied.get(each.name, each.indices)) for each in definitions)
    return [each.changed(partial(at_step, each.indices)) for each in stepped]
