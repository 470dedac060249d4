"""Stage 5: decides what is a name, a product, a function or an entry."""

from __future__ import annotations

from mxjit.reading.syntax.pieces import Source
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.symbols import (
    calls,
    derivatives,
    idioms,
    integrals,
    lost_subscripts,
    lost_superscripts,
    positions,
    sides,
    whole_words,
    words,
)
from mxjit.reading.syntax.symbols.passage import Passage

_STEPS = (
    integrals.mark_integrals,
    derivatives.mark_derivatives,
    sides.step_with_unknown_function,
    positions.strides_on_the_left,
    lost_subscripts.half_as_label,
    lost_subscripts.index_on_the_line,
    lost_subscripts.labelled_matrix,
    lost_superscripts.transpose_on_the_line,
    lost_superscripts.exponent_on_the_line,
    sides.declare_names,
    whole_words.x_as_times,
    whole_words.case_of_long_word,
    whole_words.doubt_fonts,
    whole_words.species_in_brackets,
    whole_words.phrase_as_name,
    lost_subscripts.counter_on_the_line,
    words.split_words,
    idioms.rewrite_idioms,
    lost_superscripts.digit_as_power,
    sides.link_on_the_left,
    positions.cell_in_brackets,
    positions.step_in_brackets,
    sides.mark_signatures,
    positions.entry_in_brackets,
    calls.resolve_calls,
)


def settle_symbols(statements: list[Statement], source: Source) -> None:
    text = Passage(statements, source, given=frozenset(source.names), functions=set(source.functions))
    for step in _STEPS:
        step(text)
