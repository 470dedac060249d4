"""Each rule of reading does to its example what it says, and leaves its counter-example alone.

`python -m tests.reading.test_rules` prints the manual's tables from the rules.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from mxjit.ir.errors import collecting_doubts
from mxjit.reading import read
from mxjit.reading.rules import RULES, Stake, keep, recording
from mxjit.stages import example_shapes
from tests.reading.corpus import value_of

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "guesses.md"


def reading_of(formula, *, data=None, task=None, linked=False, **options):
    """The rules that guess and whether each warns, the symbols' shapes, and the value."""
    with collecting_doubts(), recording() as guesses:
        reading = read(formula, **options)
        if linked and reading.link:
            reading = reading.through_link()
            keep(*reading.guesses)
        shapes = {name: (data or {}).get(name, shape) for name, shape in example_shapes(reading).items()}
        program = reading.specialize(shapes, **{"hidden": 4} | (task or {}))
    symbols = program.shapes("data"), program.shapes("param")
    warned = {each.rule for each in guesses if each.warn}
    return {each.rule: each.rule in warned for each in guesses}, symbols, value_of(program, reading.constants)


@cache
def example_of(rule):
    return reading_of(rule.example, **{key: value for key, value in rule.given.items() if key != "then"})


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_rule(rule):
    given = dict(rule.given)
    then = given.pop("then", {})
    guessed, symbols, value = example_of(rule)
    still_guessed, meant_symbols, meant_value = reading_of(rule.meaning, **given | then)
    assert rule in guessed and rule not in still_guessed
    assert symbols == meant_symbols and np.isfinite(value).all()
    np.testing.assert_allclose(value, meant_value, rtol=1e-9)
    assert rule not in reading_of(rule.counter_example, **given)[0]


def test_rules_have_names_of_their_own():
    assert len({rule.name for rule in RULES}) == len(RULES)


def code(text):
    ticks = "`` " if "`" in text else "`"
    return ticks + text.replace("\n", " ⏎ ") + ticks[::-1]


def tables():
    lines = []
    for stake in Stake:
        lines += [
            "",
            f"## {stake.name.title()}",
            "",
            "| Rule | Example | Without the guess | Warns |",
            "|---|---|---|---|",
        ]
        for rule in (each for each in RULES if each.stake is stake):
            options = [f"{key}={value}" for key, value in rule.given.get("then", {}).items()]
            meaning = ", ".join(map(code, options if rule.meaning == rule.example else [rule.meaning, *options]))
            cells = rule.summary, code(rule.example), meaning, "yes" if example_of(rule)[0][rule] else ""
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join([*lines, ""])


def test_the_manual_ends_with_the_tables_that_the_rules_print():
    assert MANUAL.read_text("utf-8").endswith(tables())


if __name__ == "__main__":
    MANUAL.write_text(MANUAL.read_text("utf-8").partition("\n## Structure")[0] + tables(), "utf-8")
