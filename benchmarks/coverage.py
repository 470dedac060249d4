"""How often each kind of 95% interval holds the truth, over seeded simulations; and how long the intervals take.

python -m benchmarks.coverage [RUNS]
"""

import sys
import time
import warnings
from unittest import mock

import numpy as np
import pandas as pd

import mxjit
from mxjit.inference import bootstrap

METHODS = ["wald", "profile", "bootstrap"]
T = np.linspace(0, 12, 25)


def lifetimes(rng):
    life, end = 5 * rng.weibull(1.5, 60), rng.uniform(0, 15, 60)
    return {"y": np.minimum(life, end), "seen": life < end}


# The formula, the true parameters, and what draws a table.
CASES = {
    "line": ("y = a + b t", {"a": 3, "b": 0.5}, lambda rng: {"t": T, "y": 3 + 0.5 * T + rng.normal(0, 1, 25)}),
    "decay": (
        "y = a e^{-k t} + c",
        {"a": 20, "k": 0.4, "c": 3},
        lambda rng: {"t": T, "y": 20 * np.exp(-0.4 * T) + 3 + rng.normal(0, 1, 25)},
    ),
    "saturation, 8 rows": (
        "y = V t/(K + t)",
        {"V": 10, "K": 3},
        lambda rng: {"t": T[1::3], "y": 10 * T[1::3] / (3 + T[1::3]) + rng.normal(0, 0.5, 8)},
    ),
    "Poisson": (
        "y ~ Poisson(exp(a + b t))",
        {"a": 0.5, "b": 0.15},
        lambda rng: {"t": T, "y": rng.poisson(np.exp(0.5 + 0.15 * T))},
    ),
    "gamma": ("y ~ Gamma(k, r)", {"k": 3, "r": 0.5}, lambda rng: {"y": rng.gamma(3, 2, 40)}),
    "censored Weibull": ("Surv(y, seen) ~ Weibull(k, s)", {"k": 1.5, "s": 5}, lifetimes),
}


def coverage(case, runs, refits=bootstrap.REFITS):
    """For each method, the share of all the parameters' intervals that hold their true values."""
    formula, truth, draw = case
    rng, hits = np.random.default_rng(0), []
    for seed in range(runs):
        fit = mxjit.fit(formula, draw(rng), seed=seed, init=truth, validation=0, progress=False)
        with mock.patch.object(bootstrap, "REFITS", refits):
            found = [fit.intervals(method=method) for method in METHODS]
        hits += [[each[name][0] <= value <= each[name][1] for each in found] for name, value in truth.items()]
    return pd.DataFrame(hits, columns=METHODS).mean()


def seconds(case):
    """Of the processor, for each method's first call on a new fit."""
    formula, _, draw = case
    fit, found = mxjit.fit(formula, draw(np.random.default_rng(0)), seed=0, progress=False), {}
    for method in METHODS[1:]:
        began = time.process_time()
        fit.intervals(method=method)
        found[f"seconds to {method}"] = time.process_time() - began
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    print(f"{bootstrap.REFITS:,} bootstrap refits; coverage over {runs} tables")
    for name, case in CASES.items():
        found = {**seconds(case), **coverage(case, runs)}
        print(f"{name:20}", *(f"{title} {value:.3f}" for title, value in found.items()), sep="   ", flush=True)
