"""Time of a fit with a table of parameters as the groups grow: python -m benchmarks.groups [GROUPS...].

Each group has 12 rows. mxjit gets no starting values. SciPy's sparse `least_squares` is started at the truth, is told
the Jacobian's pattern, and computes no standard errors.
"""

import argparse
import time
import warnings

import numpy as np
import scipy.optimize
import scipy.sparse

import mxjit

ROWS = 12
HILL = "y = c[g] + (d[g] - c[g])/(1 + (x/k[g])^h)"
CASES = {
    "curves, k[g]": (HILL, {}),
    "curves, shared": (HILL.replace("[g]", ""), {"by": "g", "shared": ["h"]}),
    "lines, a[g]": ("y = a[g] + b log(x)", {}),
}


def simulated(groups):
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), ROWS), np.tile(np.geomspace(0.003, 300, ROWS), groups)
    truth = np.r_[rng.uniform(0, 10, groups), rng.uniform(50, 120, groups), 10 ** rng.uniform(-1, 1, groups), 1.3]

    def curve(theta):
        c, d, k = theta[:-1].reshape(3, -1)[:, g]
        return c + (d - c) / (1 + (x / k) ** theta[-1])

    return {"g": g, "x": x, "y": curve(truth) + rng.normal(0, 2, len(g))}, curve, truth


def by_scipy(table, curve, truth):
    own = scipy.sparse.eye_array(len(truth) // 3, format="csr")[table["g"]]
    pattern = scipy.sparse.hstack([own, own, own, np.ones((len(table["g"]), 1))])
    found = scipy.optimize.least_squares(
        lambda theta: curve(theta) - table["y"], truth, jac_sparsity=pattern, x_scale="jac"
    )
    return 2 * found.cost


def by_mxjit(formula, table, options):
    return mxjit.fit(formula, table, seed=0, progress=False, **options).metrics["rss"]


def report(name, groups, function, *args):
    start = time.process_time()
    rss = function(*args)
    print(f"{name:16}{groups:8,}{time.process_time() - start:10.2f}{rss:16.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", type=int, default=[100, 1000, 10_000])
    warnings.simplefilter("ignore")
    by_mxjit(HILL, simulated(3)[0], {})  # imports
    print(f"{'':16}{'groups':>8}{'CPU s':>10}{'RSS':>16}")
    for groups in parser.parse_args().groups:
        table, curve, truth = simulated(groups)
        for name, (formula, options) in CASES.items():
            report(name, groups, by_mxjit, formula, table, options)
        report("curves, SciPy", groups, by_scipy, table, curve, truth)
