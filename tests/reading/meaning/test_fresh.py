import pytest

from tests.reading.meaning.fresh import FRESH
from tests.reading.meaning.support import assert_matches, specialized


@pytest.mark.parametrize("case", FRESH, ids=lambda case: case[0][:60])
def test_read_from_the_inputs_shapes_alone(case):
    formula, shapes, code, *table = case
    program = specialized(formula, shapes, headers=list(shapes) if table else ())
    assert program.shapes("data") == shapes
    assert_matches(program, code, positive="all")
