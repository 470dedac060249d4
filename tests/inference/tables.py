"""Seeded tables with known parameters."""

import numpy as np
import pandas as pd

DECAY = "y = a e^{-k t} + c"


def decay(rows=25, noise=0.8, seed=0):
    t = np.linspace(0, 12, rows)
    return pd.DataFrame({"t": t, "y": 20 * np.exp(-0.4 * t) + 3 + np.random.default_rng(seed).normal(0, noise, rows)})


def doses(seed=0):
    """Two drugs that differ in K."""
    table = pd.DataFrame({"dose": np.tile(np.geomspace(0.1, 100, 14), 2), "drug": np.repeat(["new", "old"], 14)})
    mean = 10 * table["dose"] / (np.where(table["drug"] == "new", 2, 3) + table["dose"])
    return table.assign(y=mean + np.random.default_rng(seed).normal(0, 0.3, 28))


def series(rows=80, seed=0):
    rng, y = np.random.default_rng(seed), np.full(rows, 10.0)
    u = rng.normal(size=rows)
    for t in range(1, rows):
        y[t] = 3 + 0.7 * y[t - 1] + 0.5 * u[t - 1] + 0.01 * t + rng.normal(0, 0.3)
    return pd.DataFrame(
        {"date": pd.date_range("2020-01-01", periods=rows, freq="MS"), "time": range(rows), "u": u, "y": y}
    )


def regression(design, y):
    """The coefficients, their covariance and the residuals, by the textbook."""
    beta = np.linalg.lstsq(design, y)[0]
    misses = y - design @ beta
    return beta, np.linalg.inv(design.T @ design) * (misses @ misses) / (len(y) - len(beta)), misses
