"""What readers take as understood. Each convention ends once an option or an equation gives its symbol a meaning."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set

from mxjit.reading.meaning import order
from mxjit.reading.meaning.conventions import constants, counts, epsilons, namesakes, statistics, steps
from mxjit.reading.meaning.references import Definition

Convention = Callable[[Sequence[Definition], Set[str]], Sequence[Definition]]


def _in_each(convention: Callable[[Definition, Set[str]], Definition]) -> Convention:
    return lambda definitions, taken: [convention(each, taken | each.locals) for each in definitions]


_CONVENTIONS: tuple[Convention, ...] = (
    steps.settle_steps,
    epsilons.trailing_noise,
    epsilons.epsilon_guard,
    constants.bare_e,
    constants.capital_e,
    namesakes.value_at_zero,
    namesakes.split_own_name,
    namesakes.centres,
    namesakes.arrays_of_one_letter,
    counts.key_width,
    _in_each(statistics.bars_beside_sum),
    statistics.moments_of_layer_norm,
    _in_each(counts.number_of_entries),
    constants.identity_matrix,
)


def settle(definitions: Sequence[Definition], given: Set[str]) -> Sequence[Definition]:
    """`given` are the names that options, declarations and sizes take. A function's arguments are its own affair."""
    definitions = steps.state_apart_from_start(definitions)
    functions = order.called_functions(definitions)
    taken = {*given, *(each.name for each in definitions)}
    taken.update(*(each.locals for each in definitions if each.name not in functions))
    for convention in _CONVENTIONS:
        definitions = convention(definitions, taken)
    return definitions
