import dataclasses

import numpy as np
import pytest

import mxjit
from mxjit.outputs.storage import to_bytes
from tests.outputs.storage.fits import KINDS, assert_same_values, decay, fitted

# The rows, and the explicit text, which a loaded model says that it lacks.
NOT_STORED = {"shown", "posed", "explicit"}


def assert_alike(found, expected, path="fit"):
    """Field by field, so that a field which the format lacks is noticed."""
    if type(expected).__name__ == "Graph":
        assert str(found) == str(expected), path
    elif type(expected).__name__ == "Deferred":
        assert found == str(expected), path
    elif dataclasses.is_dataclass(expected):
        for name in {each.name for each in dataclasses.fields(expected)} - NOT_STORED:
            assert_alike(getattr(found, name), getattr(expected, name), f"{path}.{name}")
    elif isinstance(expected, dict):
        assert list(found) == list(expected), path
        assert_alike(list(found.values()), list(expected.values()), path)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, path)
    else:
        np.testing.assert_equal(found, expected, path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_fit_is_the_saved_one(kind, tmp_path):
    fit, table = fitted(kind)
    fit.save(tmp_path / "model.mxjit")
    loaded = mxjit.load(str(tmp_path / "model.mxjit"))
    assert_alike(loaded, fit)
    assert_same_values(loaded.predict(table), fit.predict(table))
    assert loaded.summary() == fit.summary()
    assert loaded.table.equals(fit.table)
    assert to_bytes(loaded) == (tmp_path / "model.mxjit").read_bytes()


def test_a_loaded_curve_keeps_its_bands(tmp_path):
    fit, table = fitted("curve")
    fit.save(tmp_path / "model")
    assert mxjit.load(tmp_path / "model").bands(table).equals(fit.bands(table))


def test_one_group_is_saved_by_itself(tmp_path):
    fit, table = fitted("groups")
    fit.groups["b"].save(tmp_path / "model")
    assert_same_values(mxjit.load(tmp_path / "model").predict(table)[15:], fit.predict(table)[15:])


def test_an_infinite_label_stays_a_number(tmp_path):
    table = decay().assign(batch=np.repeat([0.5, np.inf], 15))
    fit = mxjit.fit("y = a t + b", table, by="batch")
    fit.save(tmp_path / "model")
    assert list(mxjit.load(tmp_path / "model").groups) == [0.5, np.inf]
    assert_same_values(mxjit.load(tmp_path / "model").predict(table), fit.predict(table))


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("k.on", "write k_on"),
        ("Sepal.Lenght", "did you mean the column Sepal.Length"),
        ("total.weight", "keeps the name total.weight"),
        ("row.key", "keeps the name row.key"),
    ],
)
def test_a_name_that_no_file_could_hold_is_refused_before_training(symbol, expected):
    table = decay().assign(**dict.fromkeys(["Sepal.Length", "total.weight", "row.key"], np.arange(30) ** 2))
    with pytest.raises(mxjit.Error, match=expected):
        mxjit.fit(f"y = a t + b `{symbol}`", table)
    assert to_bytes(mxjit.fit("y = a `Sepal.Length` + b u^2", table, columns={"u": "total.weight"}))
