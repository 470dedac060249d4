"""What a recurrence leaves unsaid: the step of z in `z = σ(W x_t); h_t = z ⊙ h_{t-1}`, and where its states start."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import partial

from mxjit.language import tree
from mxjit.reading.meaning import order
from mxjit.reading.meaning.references import Definition, Index, Reference
from mxjit.reading.rules import STRUCTURE, guess, rule


def settle_steps(definitions: Sequence[Definition], taken: Set[str]) -> Sequence[Definition]:
    """A value without its step is read at the reader's own step. What stands between it and a state has steps too."""
    implied = {each.name: each.indices for each in definitions if each.implies_indices}
    if not implied or not definitions[1:]:
        return definitions
    named = {each.name: each for each in definitions}
    for group in order.components(order.dependencies(named, {})):
        if step := next((implied[name] for name in group if name in implied), None):
            implied |= {name: step for name in group if not named[name].indices and not named[name].arguments}

    def at_step(indices: Sequence[str], read: Reference) -> Reference:
        step = tuple(Index(letter, span=read.span) for letter in implied[read.name])
        return replace(read, positions=step) if not read.positions and set(implied[read.name]) <= set(indices) else read

    stepped = (replace(each, indices=implied.get(each.name, each.indices)) for each in definitions)
    return [each.with_reads(implied, partial(at_step, each.indices)) for each in stepped]


@rule(STRUCTURE, "x_0 = x; x_k = a x_{k-1}; y = x_2", "y = a^2 x", leaves="x_0 = t; x_k = a x_{k-1}; y = x_2")
def state_apart_from_start(definitions: Sequence[Definition]) -> Sequence[Definition]:
    """Where a state starts at a symbol of its own name, that symbol without an index is another value."""
    for start in definitions:
        if start.entry and Reference(name := start.entry[0]) in start.references:
            guess(f"{name} without an index is not the state", "give the state another letter", start.span)
            definitions = [_with_array_renamed(each, name, f"{name}_state") for each in definitions]
    return definitions


def _with_array_renamed(definition: Definition, old: str, new: str) -> Definition:
    if definition.entry and definition.entry[0] == old:
        definition = replace(definition, name=f"{new}[{definition.entry[1]}]", entry=(new, definition.entry[1]))
    definition = definition.with_reads({old}, lambda read: replace(read, name=new) if read.positions else read)
    return replace(definition, name=new) if definition.name == old else definition


def given_starts(definitions: Mapping[str, Definition], named: Set[str]) -> dict[str, Definition]:
    """A state starts at `h_0` if anything mentions that."""
    reads = (read for each in definitions.values() for read in each.references if read.positions)
    states = {read.name for read in reads if isinstance(read.positions[0], tree.Sum)}
    return {
        f"{name}[0]": Definition(f"{name}[0]", Reference(f"{name}_0", span=each.span), each.span, entry=(name, 0))
        for name, each in definitions.items()
        if each.indices and (each.shift or name in states) and f"{name}_0" in named and f"{name}[0]" not in definitions
    }
