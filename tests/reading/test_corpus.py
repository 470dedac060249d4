"""A formula that is read right keeps its reading and its names."""

import pytest

from tests.reading.corpus import cases, describe, differences

PARTS = 8


@pytest.mark.parametrize("part", range(PARTS))
def test_each_formula_keeps_its_reading(part):
    changed = {case["formula"]: differences(case["reading"], describe(case)) for case in cases()[part::PARTS]}
    assert not {formula: changes for formula, changes in changed.items() if changes}
