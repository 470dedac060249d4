"""Public tables, as they were published: each trains, is saved, and predicts identically in a new process."""

import subprocess
import sys

import numpy as np
import pytest

import mxjit

NUMBER, BINARY, CLASSES = "y = Wx + b", "y = σ(W₂·ReLU(W₁x+b₁)+b₂)", "y = softmax(Wx + b)"
TABLES = {
    "adult.csv": (BINARY, "income", {}),
    "adult.data": (BINARY, "column15", {}),
    "airline-passengers.csv": (NUMBER, "Passengers", {"window": 12}),
    "auto_mpg.csv": ("log(mpg) = a e^{-k weight} + c", None, {}),
    "california_housing.csv": (NUMBER, "median_house_value", {}),
    "daily-min-temperatures.csv": ("y = LSTM(x)", "Temp", {"window": 7}),
    "italy_power_test.csv": ("y = GRU(x)", "label", {}),
    "italy_power_train.csv": ("y = Transformer(x)", "label", {}),
    "monthly-sunspots.csv": (NUMBER, "Sunspots", {"window": 24}),
    "penguins.csv": (NUMBER, "body_mass_g", {"by": "species"}),
    "penguins_raw.csv": (CLASSES, "Species", {}),
    "telco_churn.csv": (BINARY, "Churn", {}),
    "titanic.csv": ("y = σ(Wx + b)", "Survived", {}),
    "winequality-red.csv": (CLASSES, "quality", {}),
}
PREDICTING = """
import sys, numpy, mxjit
for place, table in enumerate(sys.argv[1:]):
    fit = mxjit.load(f"{place}.mxjit")
    numpy.save(f"{place}.npy", fit.predict_proba(table) if fit.classes else fit.predict(table))
"""


@pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")
def test_a_new_process_predicts_identically(shared, tmp_path):
    paths, expected = [shared / "data/tables" / name for name in TABLES], []
    for place, (path, (formula, target, options)) in enumerate(zip(paths, TABLES.values(), strict=True)):
        quick = {"epochs": 1, "hidden": 8, "batch_size": 512, "backend": "eager", "validation": 0, "progress": False}
        fit = mxjit.fit(formula, path, target, seed=0, **quick, **options)
        fit.save(tmp_path / f"{place}.mxjit")
        expected.append(fit.predict_proba(path) if fit.classes else fit.predict(path))
    subprocess.run([sys.executable, "-c", PREDICTING, *paths], cwd=tmp_path, check=True)
    for place, predictions in enumerate(expected):
        assert np.isfinite(predictions).mean() > 0.9
        np.testing.assert_array_equal(np.load(tmp_path / f"{place}.npy"), predictions, err_msg=paths[place].name)
