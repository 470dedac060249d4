"""Small seeded tables whose true models are known."""

import numpy as np

import mxjit

NETWORK = "y = W_2 tanh(W_1 x + b_1) + b_2"
CLASSIFIER = "y = σ(W_2 tanh(W_1 x + b_1) + b_2)"


def quick_fit(formula, data, target=None, **options):
    """Seeded, and small enough that the tests share a few kernels."""
    return mxjit.fit(formula, data, target, **{"seed": 0, "hidden": 8, "progress": False, **options})


def measurements(rows=200, seed=0, noise=0.5):
    """Three features on very different scales, and a target that is linear in them."""
    rng = np.random.default_rng(seed)
    table = {"mass": rng.normal(5000, 800, rows), "length": rng.normal(0.2, 0.01, rows), "age": rng.normal(40, 9, rows)}
    table["y"] = 0.01 * table["mass"] - 600 * table["length"] + 0.5 * table["age"] + 900 + rng.normal(0, noise, rows)
    return table


def labelled(rows=200, seed=0, share=0.5):
    """The same features, with `high` for about this share of the rows."""
    table = measurements(rows, seed, noise=4)
    return table | {"y": np.where(table["y"] > np.quantile(table["y"], 1 - share), "high", "down")}


def features(table):
    return np.column_stack([table[name] for name in ("mass", "length", "age")])
