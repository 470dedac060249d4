"""Digits and time on NIST's nonlinear problems, many curves and many rows, beside SciPy's curve_fit and lmfit.

    python -m benchmarks.curves FOLDER

FOLDER holds a CSV file for each problem, and `problems.json` with each one's `name`, `file`, `kind`, `formula`,
`start1`, `start2`, `certified` values and `rss`. Every side runs with its default settings, and with no start the
peers begin at ones, as they do by default. The peers get a NumPy function. mxjit's time includes reading and compiling
the formula, except under `again`, where it has just fitted the same formula, as in a loop over tables.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import lmfit
import numpy as np
import pandas as pd
from numpy import arctan, cos, exp, pi, sin
from scipy.optimize import curve_fit

import mxjit

STARTS = ["start1", "start2", "none"]
# The certified values have eleven digits.
MOST_DIGITS = 11
# Spaces after a formula make it one that mxjit has not seen.
PADDINGS = (" " * count for count in itertools.count())


def chwirut(x, *b):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def saturation(x, *b):
    return b[0] * (1 - exp(-b[1] * x))


def lanczos(x, *b):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def gauss(x, *b):
    return (
        b[0] * exp(-b[1] * x) + b[2] * exp(-((x - b[3]) ** 2) / b[4] ** 2) + b[5] * exp(-((x - b[6]) ** 2) / b[7] ** 2)
    )


def cubic_ratio(x, *b):
    return (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def enso(x, *b):
    waves = ((12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8]))
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in waves)


FUNCTIONS = {
    **dict.fromkeys(["Chwirut1", "Chwirut2"], chwirut),
    **dict.fromkeys(["Misra1a", "BoxBOD"], saturation),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
    **dict.fromkeys(["Hahn1", "Thurber"], cubic_ratio),
    "ENSO": enso,
    "DanWood": lambda x, *b: b[0] * x ** b[1],
    "Misra1b": lambda x, *b: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda x, *b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda x, *b: b[0] * b[1] * x / (1 + b[1] * x),
    "Kirby2": lambda x, *b: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Nelson": lambda x, *b: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "MGH09": lambda x, *b: b[0] * (x**2 + b[1] * x) / (x**2 + b[2] * x + b[3]),
    "MGH10": lambda x, *b: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda x, *b: b[0] + b[1] * exp(-b[3] * x) + b[2] * exp(-b[4] * x),
    "Roszman1": lambda x, *b: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Rat42": lambda x, *b: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda x, *b: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Eckerle4": lambda x, *b: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Bennett5": lambda x, *b: b[0] * (b[1] + x) ** (-1 / b[2]),
}


def arrays(problem, frame):
    x, y = frame.drop(columns="y").to_numpy().T.squeeze(), frame["y"].to_numpy()
    return x, np.log(y) if problem["formula"].startswith(r"\log") else y


def with_mxjit(problem, frame, start):
    fit = mxjit.fit(problem["formula"], frame, init=start, seed=0, validation=0, progress=False)
    return [fit.params[name] for name in problem["certified"]]


def with_curve_fit(problem, frame, start):
    first = [start[name] if start else 1.0 for name in problem["certified"]]
    return curve_fit(FUNCTIONS[problem["name"]], *arrays(problem, frame), first)[0]


def with_lmfit(problem, frame, start):
    (x, y), function = arrays(problem, frame), FUNCTIONS[problem["name"]]
    first = lmfit.create_params(**{name: start[name] if start else 1.0 for name in problem["certified"]})
    found = lmfit.minimize(lambda params: function(x, *params.valuesdict().values()) - y, first)
    return list(found.params.valuesdict().values())


SIDES = {"mxjit": with_mxjit, "mxjit, again": with_mxjit, "curve_fit": with_curve_fit, "lmfit": with_lmfit}


def measure(side, problem, frame, start):
    certified = np.array(list(problem["certified"].values()))
    problem = problem | {"formula": problem["formula"] + next(PADDINGS)}
    if side == "mxjit, again":
        with_mxjit(problem, frame, problem.get(start))
    began = time.process_time()
    try:
        found = np.array(SIDES[side](problem, frame, problem.get(start)))
    except (RuntimeError, ValueError, mxjit.Error):  # each side's way of giving up
        found = certified * np.nan
    seconds = time.process_time() - began
    x, y = arrays(problem, frame)
    rss = np.sum((FUNCTIONS[problem["name"]](x, *found) - y) ** 2)
    digits = np.nan_to_num(np.clip(-np.log10(np.abs(found / certified - 1).max()), 0, MOST_DIGITS))
    return {
        "start": start,
        "side": side,
        "reached": rss <= problem["rss"] * (1 + 1e-6) + 1e-20,
        "digits": digits,
        "ms": 1000 * seconds,
    }


def summary(records):
    """With no start, terms may swap and signs flip, so digits are not compared."""
    lines = ["| Start | Side | Certified RSS | 6 digits | Median digits | Median ms | Worst ms |", "|---" * 7 + "|"]
    for (start, side), own in pd.DataFrame(records).groupby(["start", "side"], sort=False):
        digits = ["", ""] if start == "none" else [(own["digits"] >= 6).sum(), f"{own['digits'].median():.1f}"]
        times = [f"{own['ms'].median():,.1f}", f"{own['ms'].max():,.0f}"]
        cells = [start, side, f"{own['reached'].sum()} of {len(own)}", *digits, *times]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def in_turns(*sides, rounds=5):
    """Each side's result, and its least time by the clock and in the processor, as text."""
    results, times = {}, {side: [] for side in sides}
    for side in sides * rounds:
        results.pop(side, None)
        began = np.array([time.perf_counter(), time.process_time()])
        results[side] = side()
        times[side].append([time.perf_counter(), time.process_time()] - began)
    return [(results[side], "{:.2f} s ({:.2f})".format(*np.min(times[side], axis=0))) for side in sides]


def million_rows():
    x = np.linspace(0, 10, 1_000_000)
    y = 3 * exp(-0.5 * x) + 1 + np.random.default_rng(0).normal(size=len(x))
    (fit, ours), (peer, theirs) = in_turns(
        lambda: mxjit.fit("y = a e^{-kx} + c", {"x": x, "y": y}, seed=0, progress=False),
        lambda: curve_fit(lambda x, a, k, c: a * exp(-k * x) + c, x, y)[0],
    )
    np.testing.assert_allclose([fit.params[name] for name in "akc"], peer, rtol=1e-4)
    return f"A million rows of `{fit.formula}` with no start: mxjit {ours}, curve_fit {theirs}."


def dose_response(x, a, d, c, b):
    return d + (a - d) / (1 + (x / c) ** b)


def many_curves(count=5000):
    """`curve_fit` starts from the lowest and highest doses' responses, the middle dose and a slope of one."""
    rng, x = np.random.default_rng(0), np.logspace(-2, 2, 16)
    a, d, log_c, b = rng.uniform([0, 80, -1, 0.7], [10, 120, 1, 2], (count, 4)).T[..., None]
    curves = dose_response(x, a, d, 10**log_c, b) + rng.normal(0, 3, (count, len(x)))
    table = {"x": np.tile(x, count), "y": curves.ravel(), "g": np.repeat(np.arange(count), len(x))}
    formula = "y = d + (a - d)/(1 + (x/c)^b)"
    (fit, ours), (peer, theirs) = in_turns(
        lambda: mxjit.fit(formula, table, by="g", seed=0, validation=0, progress=False),
        lambda: [curve_fit(dose_response, x, y, [y[0], y[-1], 1, 1])[0] for y in curves],
    )
    own, other = (
        ((dose_response(x, *np.array(found)[..., None]) - curves) ** 2).sum(1)
        for found in ([fit.params[name] for name in "adcb"], np.transpose(peer))
    )
    return (
        f"{count:,} curves of `{formula}` with `by`: mxjit {ours} with no start, a loop of curve_fit"
        f" {theirs} from a good one. mxjit's optimum is as good on {np.mean(own <= other * (1 + 1e-6)):.2%}."
    )


FIRST_FIT = """
import mxjit, numpy as np
x = np.logspace(-2, 2, 16)
mxjit.fit("y = d + (a - d)/(1 + (x/c)^b)", {"x": x, "y": 100 / (1 + 3 / x) + np.sin(np.arange(16))}, progress=False)
"""


def first_fit():
    """A whole process by the clock, since the kernel is built beside it."""

    def run(folder):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", FIRST_FIT], env=os.environ | {"MXJIT_CACHE_DIR": folder}, check=True)
        return time.perf_counter() - began

    def twice():
        with tempfile.TemporaryDirectory() as folder:
            return run(folder), run(folder)

    empty, warm = np.min([twice() for _ in range(7)], axis=0)
    return f"A process that fits one curve takes {empty:.2f} s by the clock with an empty cache, and then {warm:.2f} s."


def main(folder):
    warnings.simplefilter("ignore")
    problems = json.loads((folder / "problems.json").read_text("utf-8"))
    cases = [(each, pd.read_csv(folder / each["file"], dtype=str).astype(float)) for each in problems]
    cases = [case for case in cases if case[0]["kind"] != "linear"]
    for side in SIDES:  # so that no side is timed while it imports
        measure(side, *cases[0], "start1")
    print(summary([measure(side, *case, start) for start in STARTS for side in SIDES for case in cases]))
    print(f"\n{many_curves()}\n{million_rows()}\nThe table and the brackets have processor time.\n{first_fit()}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
