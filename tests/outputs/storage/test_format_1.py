"""The files in format_1/ were written by the first release. They, and what they predict, must never change."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mxjit
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.outputs.storage.fields import Place
from mxjit.outputs.storage.graphs import GRAPH
from tests.outputs.export.support import script_of
from tests.outputs.storage.fits import assert_same_values

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = {each["name"]: each for each in map(json.loads, (FOLDER / "expected.jsonl").read_text("utf-8").splitlines())}
# Each format lists the ops that it added.
OP_CASES = [
    json.loads(line)
    for path in sorted(FOLDER.parent.glob("format_*/ops.jsonl"))
    for line in path.read_text("utf-8").splitlines()
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.mxjit")))
def test_a_first_release_file_still_works(name):
    fit, expected = mxjit.load(FOLDER / f"{name}.mxjit"), EXPECTED[name]
    table = pd.DataFrame(expected["table"])
    assert_same_values(fit.predict(table), expected["predictions"], 1e-9)
    if fit.classes:
        assert_same_values(fit.predict_proba(table), expected["probabilities"], 1e-9)
    for parameter, error in expected["stderr"].items():
        assert_same_values(fit.stderr[parameter], error)
    assert fit.features == expected["features"]
    assert fit.formula in fit.summary()
    if not fit.groups:
        script = script_of(fit)
        assert_same_values(script["predict"](script["load"](), table), expected["predictions"], 1e-8)


@pytest.mark.parametrize("case", OP_CASES, ids=lambda case: case["op"])
def test_every_op_keeps_its_spelling_and_its_meaning(case):
    inputs = {name: np.array(value) for name, value in case["inputs"].items()}
    found = evaluate(GRAPH.read(case["graph"], Place({})), inputs)["result"]
    np.testing.assert_allclose(found, case["result"], 1e-10, 1e-12)


def test_a_new_op_needs_a_new_format():
    """Or else an earlier release would call a file with that op damaged, when it is merely newer."""
    stored = {name for name in OPS if "." not in name} - {"solve_back", "weideman"}  # only derivatives make them
    assert stored <= {case["op"] for case in OP_CASES}
