"""Regressions on a million rows and 20 columns, against statsmodels: python -m benchmarks.regressions [ROWS].

Each side starts from the same DataFrame and ends with estimates, standard errors and the log-likelihood.
"""

import sys
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

import mxjit

COLUMNS = 20
REPEATS = 2
# The formula, a draw of the target from the linear predictor, and statsmodels' ways to fit the same.
CASES = {
    "logistic": (
        "y ~ Bernoulli(σ(w·x + b))",
        lambda rng, eta: rng.binomial(1, special.expit(eta)),
        {
            "Logit": lambda y, x: sm.Logit(y, x).fit(disp=0),
            "GLM": lambda y, x: sm.GLM(y, x, sm.families.Binomial()).fit(),
        },
    ),
    "Poisson": (
        "y ~ Poisson(exp(w·x + b))",
        lambda rng, eta: rng.poisson(np.exp(eta)),
        {
            "Poisson": lambda y, x: sm.Poisson(y, x).fit(disp=0),
            "GLM": lambda y, x: sm.GLM(y, x, sm.families.Poisson()).fit(),
        },
    ),
    "probit": (
        "y ~ Bernoulli(Φ(w·x + b))",
        lambda rng, eta: rng.binomial(1, special.ndtr(eta)),
        {"Probit": lambda y, x: sm.Probit(y, x).fit(disp=0)},
    ),
    "negative binomial": (
        "y ~ NegBin(exp(w·x + b), θ)",
        lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(eta))),
        {"NegativeBinomial": lambda y, x: sm.NegativeBinomial(y, x).fit(disp=0, maxiter=200)},
    ),
}


def ours(formula, table):
    fit = mxjit.fit(formula, table, seed=0, progress=False)
    return fit.stderr["w"], fit.metrics["log_likelihood"]


def theirs(fitter, table):
    found = fitter(table["y"].to_numpy(), sm.add_constant(table.drop(columns="y").to_numpy(), prepend=False))
    return found.bse[:COLUMNS], found.llf


def timed(run, *arguments):
    """The least processor time of a few runs, and their answer."""
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        answer = run(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds), answer


def main(rows):
    print("| Model | mxjit, s | statsmodels, s |\n|---|--:|---|")
    for name, (formula, draw, peers) in CASES.items():
        rng = np.random.default_rng(0)
        x = rng.normal(size=(rows, COLUMNS))
        table = pd.DataFrame(x, columns=[f"c{number}" for number in range(COLUMNS)])
        table["y"] = draw(rng, x @ rng.normal(0, 0.15, COLUMNS) + 0.5).astype(float)
        seconds, (errors, log_likelihood) = timed(ours, formula, table)
        cells = []
        for peer, fitter in peers.items():
            own, expected = timed(theirs, fitter, table)
            np.testing.assert_allclose(errors, expected[0], rtol=1e-3)
            np.testing.assert_allclose(log_likelihood, expected[1], rtol=1e-7)
            cells.append(f"{own:.2f} (`{peer}`)")
        print(f"| {name} | {seconds:.2f} | {', '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 1_000_000)
