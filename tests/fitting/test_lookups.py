"""Columns of ids and labels that are looked up in tables."""

import pickle

import numpy as np
import pandas as pd
import pytest

import mxjit
from tests.fitting.tables import quick_fit

SHIFTS = {"control": 1.0, "high": 7.0, "low": 2.5}
RATINGS = "rating = mu + a[user] + b[movie] + p[user]·q[movie]"


def trial(rows=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.choice(list(SHIFTS), rows), "x": rng.normal(50, 9, rows)})
    return table.assign(y=table["g"].map(SHIFTS) + 0.3 * table["x"] + rng.normal(0, 0.1, rows))


def ratings(rows=3000):
    """Sparse numbers for the users, text for the movies, and a truth of rank two."""
    rng = np.random.default_rng(0)
    (user, movie), (p, q) = rng.integers(40, size=(2, rows)), rng.normal(0, 0.8, (2, 40, 3))
    rating = 3 + p[user, 0] + q[movie, 0] + (p[user, 1:] * q[movie, 1:]).sum(1) + rng.normal(0, 0.1, rows)
    return pd.DataFrame({"user": 10**9 + 977 * user, "movie": [f"m{each}" for each in movie], "rating": rating})


@pytest.mark.filterwarnings("error")
def test_a_level_for_each_label_is_least_squares_on_indicators():
    fit = quick_fit("y = A[g] + b x", table := trial())
    design = np.column_stack([pd.get_dummies(table["g"]), table["x"]]).astype(float)
    best, (rss,), *_ = np.linalg.lstsq(design, table["y"])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * rss / 56)
    assert (fit.solver, fit.levels) == ("lstsq", {"g": list(SHIFTS)}) and fit.metrics["cv_r2"] > 0.99
    assert list(fit.table.index) == ["A[control]", "A[high]", "A[low]", "b"]
    np.testing.assert_allclose(fit.table[["value", "stderr"]], np.column_stack([best, errors]))
    np.testing.assert_allclose(quick_fit(fit.explicit(), table).table, fit.table)
    np.testing.assert_allclose(fit.bands(table)["value"], design @ best)
    assert "g = high" in [text.get_text() for text in fit.plot().axes[0].get_legend().get_texts()]


def test_a_curve_may_have_a_rate_for_each_label():
    table = trial().assign(x=lambda own: own["x"] / 100)
    fit = quick_fit("y = c exp(-k[g] x)", table.assign(y=4 * np.exp(-table["g"].map(SHIFTS) * table["x"])))
    assert fit.solver == "lm"
    np.testing.assert_allclose([*fit.params["k"], fit.params["c"]], [*SHIFTS.values(), 4], 1e-6)


@pytest.mark.parametrize("solver", ["lstsq", "adam"])
def test_a_new_label_is_the_mean_row_and_a_blank_has_no_prediction(solver, tmp_path):
    fit = quick_fit("y = A[g] + b x", trial(), solver=solver, validation=0)
    np.testing.assert_allclose(fit.params["A"], list(SHIFTS.values()), atol=0.2)
    fit.save(tmp_path / "model.mxjit")
    for each in (fit, mxjit.load(tmp_path / "model.mxjit"), pickle.loads(pickle.dumps(fit))):
        with pytest.warns(UserWarning) as caught:
            found = each.predict({"g": ["low", "other", None, "other"], "x": 0.0})
        assert "never saw in 2 rows ('other')" in str(caught[0].message) and each.levels == fit.levels
        np.testing.assert_allclose(found, [fit.params["A"][2], fit.params["A"].mean(), np.nan, fit.params["A"].mean()])


def test_columns_that_share_a_table_share_its_labels():
    strength = {"ants": 0.0, "bees": 1.0, "cats": 3.0, "dogs": 4.5}
    table = pd.DataFrame({"home": ["ants", "bees", "cats", "ants"], "away": ["bees", "cats", "dogs", "dogs"]})
    table["y"] = table["home"].map(strength) - table["away"].map(strength)
    fit = quick_fit("y = s[home] - s[away]", table)
    np.testing.assert_allclose(fit.params["s"], list(strength.values()))
    assert fit.levels == {"home": list(strength), "away": list(strength)}
    np.testing.assert_allclose(fit.predict({"home": "dogs", "away": "bees"}), 3.5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [(RATINGS, {}), ("r = μ + a_u + b_i + q_iᵀ p_u", {"columns": {"u": "user", "i": "movie"}, "target": "rating"})],
)
def test_a_recommender_learns_every_id_however_rare(formula, options):
    table = pd.concat([ratings(), pd.DataFrame({"user": range(30), "movie": "m1", "rating": 3.0})], ignore_index=True)
    with pytest.warns(UserWarning, match=r"In (\d+) of the 606 validation rows, user has a value that no") as caught:
        fit = quick_fit(formula, table, hidden=4, lr=0.01, epochs=40, **options)
    lacking = 70 - len(fit.levels["user"])
    assert f"In {lacking} of" in str(caught[0].message) and fit.metrics["val_rmse"] < 0.25
    u, i = (pd.Index(fit.levels[name]).get_indexer(table[name][:50]) for name in ("user", "movie"))
    mu, a, b, p, q = (fit.params[name] for name in ("mu", "a", "b", "p", "q"))
    np.testing.assert_allclose(fit.predict(table[:50]), mu + a[u] + b[i] + (p[u] * q[i]).sum(1))


def test_a_table_of_a_given_size_takes_row_numbers_as_they_are():
    table = {"g": np.array([0, 3, 3, 0]), "y": np.array([2.0, 8, 8, 2])}
    fit = quick_fit("y = a c[g]", table, constants={"c": [1.0, 2, 3, 4]})
    np.testing.assert_allclose(fit.predict({"g": [1, 2]}), [4, 6])
    for wrong in (4, -1, 1.5):
        with pytest.raises(mxjit.Error, match="numbers no row of its table, which has the rows 0 to 3"):
            fit.predict({"g": [wrong]})
    with pytest.raises(mxjit.Error, match="'high' is") as refusal:
        quick_fit("y = A[g]", trial(2).assign(g="high"), shapes={"A": (3,)})
    assert "must number rows from 0" in refusal.value.help
    with pytest.raises(mxjit.Error, match="g has 3 labels in the training rows, but its table has 2 rows"):
        quick_fit("y = A[g]", trial(), shapes={"A": (2,)})
    learnt = quick_fit("y = A[g]", table, shapes={"A": (4,)}, solver="adam")
    with pytest.warns(UserWarning, match="its untrained row"):
        learnt.predict({"g": [2]})


def test_an_input_that_is_also_a_number_keeps_its_values():
    g = np.array([1, 4, 4, 1, 2, 2])
    fit = quick_fit("y = A[g] g", {"g": g, "y": 3.0 * g}, solver="adam", epochs=2000)
    np.testing.assert_allclose(fit.params["A"][[1, 2, 4]], 3, 1e-3)


def test_groups_must_each_have_every_label():
    table = trial().assign(site=["a", "b"] * 30)
    assert quick_fit("y = A[g] + b x", table, by="site").params["A"].shape == (2, 3)
    with pytest.raises(mxjit.Error, match="site b has no training row with the g 'low'"):
        quick_fit("y = A[g] + b x", table[(table["site"] == "a") | (table["g"] != "low")], by="site")


def test_an_array_of_tokens_is_looked_up():
    tokens, worth = np.random.default_rng(0).choice([5, 70, 900], (40, 6)), {5: 1.0, 70: -2.0, 900: 0.5}
    fit = quick_fit("y = Σ_t E[x_t]", {"tokens": tokens, "y": np.vectorize(worth.get)(tokens).sum(1)})
    assert fit.levels == {"tokens": list(worth)}
    np.testing.assert_allclose(fit.params["E"].ravel(), list(worth.values()))


def test_tied_weights_give_the_tokens_and_the_classes_one_list():
    words = np.array([3, 10, 20, 99])
    places = np.random.default_rng(0).integers(3, size=(80, 5))
    formula = "h_t = tanh(W E[x_t] + b); y_t = softmax(E h_t)"
    fit = quick_fit(formula, {"x": words[places], "y": words[places + 1]}, lr=0.05, epochs=20)
    assert fit.classes == fit.levels["x"] == list(words) and fit.metrics["val_rows"] == 80
    assert fit.predict({"x": words[places]}).tolist() == words[places + 1].tolist()


def test_the_command_line_and_a_comparison_take_labels(command, tmp_path):
    trial().to_csv(data := tmp_path / "trial.csv", index=False)
    assert "A[high]" in command("train", "y = A[g] + b x", data, "--out", tmp_path / "m.mxjit").out
    assert len(command("predict", tmp_path / "m.mxjit", data).out.splitlines()) == 61
    assert mxjit.compare(["y = a + b x", "y = A[g] + b x"], data, seed=0, progress=False).best.levels
