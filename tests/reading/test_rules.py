"""Each rule of reading does to its example what it says, and leaves its counter-example alone."""

import numpy as np
import pytest

from mxjit.ir.errors import collecting_doubts
from mxjit.reading import read
from mxjit.reading.rules import RULES, keep, recording
from mxjit.stages import example_shapes
from tests.reading.corpus import value_of


def reading_of(formula, *, data=None, task=None, linked=False, **options):
    """The rules that guess, the symbols' shapes, and the value."""
    with collecting_doubts(), recording() as guesses:
        reading = read(formula, **options)
        if linked and reading.link:
            reading = reading.through_link()
            keep(*reading.guesses)
        shapes = {name: (data or {}).get(name, shape) for name, shape in example_shapes(reading).items()}
        program = reading.specialize(shapes, **{"hidden": 4} | (task or {}))
    symbols = program.shapes("data"), program.shapes("param")
    return {each.rule for each in guesses}, symbols, value_of(program, reading.constants)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_rule(rule):
    given = dict(rule.given)
    then = given.pop("then", {})
    guessed, symbols, value = reading_of(rule.example, **given)
    still_guessed, meant_symbols, meant_value = reading_of(rule.meaning, **given | then)
    assert rule in guessed and rule not in still_guessed
    assert symbols == meant_symbols and np.isfinite(value).all()
    np.testing.assert_allclose(value, meant_value, rtol=1e-9)
    assert rule not in reading_of(rule.counter_example, **given)[0]


def test_rules_have_names_of_their_own():
    assert len({rule.name for rule in RULES}) == len(RULES)
