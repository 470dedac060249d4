"""What readers take as understood. Each convention ends once an option or an equation mentions its symbol."""

from __future__ import annotations

from collections.abc import Sequence, Set

from mxjit.reading.meaning.conventions import constants, counts, lost_subscripts, namesakes, noise, statistics, steps
from mxjit.reading.meaning.conventions.counts import with_counts
from mxjit.reading.meaning.conventions.statistics import without_means_of_numbers
from mxjit.reading.meaning.references import Definition
from mxjit.reading.rules import Guess

__all__ = ["settle", "with_counts", "without_means_of_numbers"]

_OF_ALL_EQUATIONS = (
    steps.settle_steps,
    noise.without_noise,
    noise.settle_guards,
    constants.settle_e,
    constants.settle_capital_e,
    namesakes.split_initial_values,
    lost_subscripts.join_lost_subscripts,
    namesakes.split_own_name,
    namesakes.split_centres,
    namesakes.split_by_index_count,
    counts.settle_key_width,
)
_OF_EACH_EQUATION = (
    statistics.settle_means,
    statistics.settle_moments,
    counts.settle_widths,
    constants.settle_constant_arrays,
)


def settle(definitions: Sequence[Definition], taken: Set[str], guesses: list[Guess]) -> Sequence[Definition]:
    """`taken` are the names that already have a meaning."""
    for settle_all in _OF_ALL_EQUATIONS:
        definitions = settle_all(definitions, taken, guesses)
    for settle_one in _OF_EACH_EQUATION:
        definitions = [settle_one(each, taken, guesses) for each in definitions]
    return definitions
