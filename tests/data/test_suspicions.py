"""Columns that may mean something other than they seem to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxjit
from mxjit.ir.errors import Doubt, collecting_doubts
from tests.data.tables import prepare, replay
from tests.outputs.export.support import script_of

U = np.arange(1.0, 31)
GENOTYPES = {"g": ["AA", "Aa", "aa"] * 10, "u": U, "y": U * np.tile([1, 2, 3], 10)}


def test_labels_that_differ_in_case_are_groups_of_their_own(tmp_path):
    with pytest.warns(Doubt, match="'AA', 'Aa', 'aa', which were kept apart"):
        mxjit.fit("y = a u", GENOTYPES, by="g", progress=False).save(tmp_path / "m")
    fit, later = mxjit.load(tmp_path / "m"), {"g": ["aa", "AA", "Aa"], "u": [1, 1, 1]}
    script = script_of(fit)
    assert_allclose([fit.predict(later), script["predict_groups"](later)], [[3, 1, 2]] * 2)
    assert [script["place_of"](label) for label in fit.groups] == [0, 1, 2]


def test_classes_that_differ_in_case_have_their_own_weights():
    samples, _ = prepare(GENOTYPES, "g", task="labels", read_options={"case": "keep"})
    assert_array_equal(samples.weights(class_weight={"aa": 5, "Aa": 2})[:3], [1, 2, 5])


def test_merged_spellings_are_reported():
    data = {"g": ["Oslo", "Oslo", "OSLO", "Rome"], "y": [1, 2, 3, 4]}
    with pytest.warns(Doubt, match="reads 'OSLO' as 'Oslo'; if case tells them apart"):
        assert prepare(data)[1].features == ["g=Rome"]
    assert len(prepare(data, read_options={"case": "keep"})[1].features) == 3


@pytest.mark.parametrize(
    ("case", "later", "entries", "said"),
    [
        ("auto", ["m", "F"], [1, 0], "'m' was taken for 'M'"),
        ("auto", ["m", "M"], [0, 1], "a new category, 'm'"),
        ("keep", ["m", "F"], [0, 0], "a new category, 'm'"),
        ("ignore", ["m", "M"], [1, 1], None),
    ],
)
def test_a_later_label_in_another_case(case, later, entries, said):
    _, preparation = prepare({"g": ["F", "F", "M"], "y": [1, 2, 3]}, read_options={"case": case})
    with collecting_doubts() as doubts:
        assert replay(preparation, {"g": later}).inputs["x"].ravel().tolist() == entries
    assert [said in doubt for doubt in doubts] == ([True] if said else [])
