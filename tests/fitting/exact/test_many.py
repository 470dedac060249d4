"""Groups that are fitted together, against the same groups alone."""

import numpy as np
import pytest

import mxjit
from mxjit.backends.native import available
from mxjit.fitting.exact import many

pytestmark = [
    pytest.mark.skipif(not available(), reason="there is no C compiler"),
    pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt"),
]
DOSES = "y = d + (a - d)/(1 + (x/c)^b)"


def dose_table(count):
    """With controls at zero, rising and falling curves, unequal sizes, some that stop short, and one that is flat."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(count), rng.integers(12, 24, count))
    x = 10 ** rng.uniform(-2, 2, len(groups)) * (rng.random(len(groups)) > 0.1)
    a, d = rng.permuted(rng.uniform([0, 80], [10, 120], (count, 2)), axis=1).T[:, groups]
    c, b = (10 ** rng.uniform(-1, 1.8, count))[groups], rng.uniform(0.7, 2, count)[groups]
    y = np.where(groups == 7, 50, d + (a - d) / (1 + (x / c) ** b)) + rng.normal(0, 3, len(x))
    order = rng.permutation(len(x))
    return {"x": x[order], "y": y[order], "g": groups[order], "w": rng.uniform(1, 3, len(x))}


@pytest.mark.parametrize(
    "options",
    [{}, {"sigma": "w", "init": {"c": 1, "b": -1}}, {"sample_weight": "w", "bounds": {"b": (0, 1.8)}, "test": 0.2}],
    ids=str,
)
def test_groups_get_together_what_they_get_alone(monkeypatch, options):
    table = dose_table(24)
    together = mxjit.fit(DOSES, table, by="g", seed=0, **options)
    monkeypatch.setattr(many, "FEWEST_GROUPS", 1000)
    alone = mxjit.fit(DOSES, table, by="g", seed=0, **options)
    assert list(together.groups) == list(alone.groups)
    shared = [label for label, each in together.groups.items() if each.metrics.get("starts") in dict(many.ROUNDS)]
    assert 8 < len(shared) < 24
    for label in shared:
        own, other = together.groups[label], alone.groups[label]
        assert own.params["b"] * options.get("init", {"b": 1})["b"] > 0
        # Alone, a group may get the twin in which b changes its sign, and a and d their places.
        twin = {"a": "d", "d": "a"} if own.params["b"] * other.params["b"] < 0 else {}
        for name in "abcd":
            assert abs(own.params[name]) == pytest.approx(abs(other.params[twin.get(name, name)]), rel=1e-6)
            assert own.stderr[name] == pytest.approx(other.stderr[twin.get(name, name)], rel=1e-5)
        np.testing.assert_allclose(own.bands({"x": [1]}), other.bands({"x": [1]}), rtol=1e-5)
        counts = {"starts": 0, "starts_agreed": 0}
        assert own.solution.metrics | counts == pytest.approx(other.solution.metrics | counts)
        assert [note[:40] for note in own.solution.notes] == [note[:40] for note in other.solution.notes]
        assert own.scores.keys() == other.scores.keys()
        for part, score in own.scores.items():
            assert score.model == pytest.approx(other.scores[part].model, rel=1e-4, nan_ok=True)


def test_groups_unlike_the_pilots_still_reach_their_optima():
    rng, count, rows = np.random.default_rng(0), 60, 40
    x = np.linspace(0, 10, rows) * np.where(np.arange(count) % 19, 1, 1000)[:, None]
    middle, width = x[:, -1:] * rng.uniform(0.1, 0.9, (count, 1)), x[:, -1:] * rng.uniform(0.02, 0.2, (count, 1))
    errors = rng.normal(0, 0.1, x.shape)
    y = 3 * np.exp(-(((x - middle) / width) ** 2)) + errors
    table = {"x": x.ravel(), "y": y.ravel(), "g": np.repeat(np.arange(count), rows)}
    fit = mxjit.fit("y = a exp(-(x - m)^2/s^2)", table, by="g", seed=0, validation=0)
    assert ([each.metrics["rss"] for each in fit.groups.values()] <= (errors**2).sum(1)).all()
    assert (fit.params["s"] > 0).all()


def test_a_block_in_which_no_group_is_usual(monkeypatch):
    monkeypatch.setattr(many, "ROWS_AT_ONCE", 1)
    fit = mxjit.fit(DOSES, dose_table(16), by="g", seed=0, validation=0)
    counts = [each.metrics["starts"] for each in fit.groups.values()]
    assert min(counts) == many.ROUNDS[0][0] and fit.groups[7].metrics["starts"] > many.ROUNDS[-1][0]


def test_a_second_set_of_parameters_is_named_among_groups_that_descend_together():
    rng, t = np.random.default_rng(0), np.array([0.25, 0.5, 1, 2, 3, 5, 8, 12, 18, 24])
    fast, slow = rng.uniform([1, 0.08], [2, 0.15], (40, 2)).T[..., None]
    levels = 10 * fast / (fast - slow) * (np.exp(-slow * t) - np.exp(-fast * t)) + rng.normal(0, 0.2, (40, 10))
    table = {"t": np.tile(t, 40), "C": levels.ravel(), "g": np.repeat(range(40), 10)}
    with pytest.warns(UserWarning) as caught:
        fit = mxjit.fit("C = (exp(-k_e t) - exp(-k_a t)) A k_a/(k_a - k_e)", table, by="g", seed=0, progress=False)
    assert any("Another set of parameters" in str(each.message) for each in caught)
    assert len(set(fit.params["k_a"] > fit.params["k_e"])) == 1
