"""The columns that `mxjit predict` writes."""

import numpy as np

from mxjit import data
from mxjit.outputs.predictions import prediction_columns
from tests.fitting.tables import labelled, measurements, quick_fit


def test_labels_come_with_each_class_probability():
    table = data.read(labelled())
    columns = prediction_columns(quick_fit("y = σ(Wx + b)", table), table, proba=True)
    assert list(columns) == ["y", "P(down)", "P(high)"]
    assert list(columns["y"]) == list(np.where(columns["P(high)"] > 0.5, "high", "down"))


def test_each_of_several_targets_has_its_column():
    table = measurements()
    table["z"] = table["mass"] + 100 * table["age"]
    columns = prediction_columns(quick_fit("y = Wx + b", table, ["y", "z"]), data.read(table))
    assert list(columns) == ["y", "z"]
    np.testing.assert_allclose(columns["z"], table["z"])


def test_a_prediction_band_holds_about_its_share_of_new_rows():
    new = measurements(1000, seed=1)
    columns = prediction_columns(quick_fit("y = Wx + b", measurements(1000)), data.read(new), bands=0.9)
    assert 0.85 < np.mean((columns["prediction_low"] < new["y"]) & (new["y"] < columns["prediction_high"])) < 0.95
