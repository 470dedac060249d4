import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import mxjit
from mxjit.sklearn import FormulaClassifier, FormulaRegressor
from tests.outputs.storage.fits import penguins

pytestmark = pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
Y = X @ [1, -2, 0.5] + 3 + RNG.normal(size=120)


@parametrize_with_checks([FormulaRegressor(), FormulaClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [FormulaRegressor(), FormulaClassifier()], ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_the_defaults_match_scikit_learns_linear_models():
    weights = RNG.uniform(0, 2, 120)
    ours, theirs = FormulaRegressor().fit(X, Y, weights), LinearRegression().fit(X, Y, weights)
    np.testing.assert_allclose(ours.params_["W"].ravel(), theirs.coef_)
    ours = FormulaClassifier("y = σ(Wx + b)").fit(X, Y > 3)
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(X, Y > 3)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_every_column_of_an_array_counts():
    """A file's column that numbers the rows is an identifier, but here it was passed as a feature."""
    counting = np.column_stack([np.arange(120.0), X[:, 0]])
    assert FormulaRegressor().fit(counting, counting.sum(1)).score(counting, counting.sum(1)) == pytest.approx(1)


def test_a_grid_of_formulas_in_a_pipeline():
    formulas = ["y = Wx + b", "y = a x_1 x_2 + b x_3 + c"]
    pipeline = make_pipeline(StandardScaler(with_mean=False), FormulaRegressor())
    search = GridSearchCV(pipeline, {"formularegressor__formula": formulas}, cv=3, error_score="raise")
    search.fit(X, 2 * X[:, 0] * X[:, 1] + X[:, 2])
    assert search.best_params_ == {"formularegressor__formula": formulas[1]}
    assert search.best_score_ == pytest.approx(1)


def test_a_network_on_a_frame_with_categories_and_gaps():
    table = penguins()
    labels = table.pop("species")
    formula = "y = softmax(W₂·ReLU(W₁x+b₁)+b₂)"
    model = FormulaClassifier(formula, hidden=8, epochs=15, lr=0.03, random_state=0, backend="eager")
    assert cross_val_score(model, table, labels, cv=2).mean() > 0.8
    model.fit(table, labels)
    assert pickle.loads(pickle.dumps(model)).predict(table).tolist() == model.predict(table).tolist()


def test_a_frames_columns_are_symbols_even_one_called_y():
    frame = pd.DataFrame({"t": np.linspace(0, 4, 30), "y": np.cos(np.arange(30))})
    fitted = FormulaRegressor("z = a e^{-kt} + b y").fit(frame, 3 * np.exp(-0.7 * frame["t"]) + 2 * frame["y"])
    assert {name: float(value) for name, value in fitted.params_.items()} == pytest.approx({"a": 3, "k": 0.7, "b": 2})


@pytest.mark.parametrize("header", ["x", "x (mm)", "X"])
def test_the_default_formula_reads_every_column_even_beside_one_called_x(header):
    frame = pd.DataFrame(X, columns=[header, "y", "z"])
    np.testing.assert_allclose(FormulaRegressor().fit(frame, Y).predict(frame), LinearRegression().fit(X, Y).predict(X))


def test_a_column_called_x_does_not_silently_hide_the_others():
    with pytest.warns(UserWarning, match="rest of X is unused"):
        FormulaRegressor("y = Wx + b").fit(pd.DataFrame(X, columns=["x", "u", "v"]), Y)


def test_a_regressor_gives_the_expectation_of_a_target_with_two_values():
    found = FormulaRegressor("y = σ(Wx + b)").fit(X, 1.0 * (Y > 3)).predict(X)
    expected = LogisticRegression(C=1e12, tol=1e-10).fit(X, Y > 3).predict_proba(X)[:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_labels_that_differ_only_in_spelling_stay_apart():
    labels = np.where(Y > 3, "a", "A")
    assert set(FormulaClassifier().fit(X, labels).predict(X)) == {"a", "A"}


def test_errors_are_both_ours_and_value_errors():
    with pytest.raises(ValueError, match="softmax") as caught:
        FormulaClassifier("y = sofmax(Wx + b)").fit(X, Y > 3)
    assert isinstance(caught.value, mxjit.Error)
    with pytest.raises(ValueError, match="σ"):
        FormulaClassifier("y = Wx + b").fit(X, Y > 3)
