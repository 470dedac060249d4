"""The model-written cases: formulas with NumPy references, and wrong formulas with what their errors must say."""

import json
from pathlib import Path

import pytest

import mxjit
from mxjit.reading import read
from tests.reading.meaning.support import assert_matches, specialized


def cases(file):
    lines = (Path(__file__).parent / file).read_text("utf-8").split("\n")
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, filter(None, lines))]


@pytest.mark.parametrize("case", cases("formulas.jsonl"))
def test_with_every_shape_given(case):
    program = specialized(case["formula"], {}, inputs=list(case["inputs"]), shapes=case["inputs"] | case["params"])
    assert program.shapes("param") == {name: tuple(shape) for name, shape in case["params"].items()}
    assert_matches(program, case["numpy"], case["positive"])


@pytest.mark.parametrize("case", cases("formulas.jsonl"))
def test_with_only_the_inputs_shapes(case):
    epsilon = {name: shape for name, shape in case["params"].items() if name == "epsilon"}
    program = specialized(case["formula"], case["inputs"], inputs=list(case["inputs"]), shapes=epsilon)
    assert program.shapes("param").keys() == case["params"].keys()
    # A reference that starts a state at zeros(3) means any hidden size.
    assert_matches(program, case["numpy"].replace("g = np.zeros(3)", "g = np.zeros(4)"), case["positive"])


@pytest.mark.parametrize("case", cases("errors.jsonl"))
def test_errors_name_their_cause(case):
    with pytest.raises(mxjit.Error) as caught:
        read(case["formula"], shapes=case.get("shapes")).specialize({})
    assert case["mentions"].lower() in str(caught.value).replace(case["formula"].strip() or "\0", "").lower()
