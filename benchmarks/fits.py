"""Whole fits of differential equations, beside SciPy's `least_squares` over `odeint` and over diffrax.

    python -m benchmarks.fits [SYSTEM ...]

mxjit gets the formula and no start, and its time includes the reading and the standard errors. The peers work in the
logarithms of the parameters, at the loosest tolerance that reaches the optimum from a good start, which is within 20%
of the truth. A multi-start takes the best of 16 from a box that spans a factor of 100. `odeint` is SciPy's fastest
integrator here, and gets forward differences; diffrax runs under `jit`, with its exact Jacobian.

A fit has reached the optimum if its RSS, by a fine solve, is within 0.1% of the least that a descent from the truth
finds. Times are the processor's, on one thread. A first fit includes compiling, with an empty cache.
"""

import os
import sys
import tempfile
import time
import warnings
from functools import lru_cache, partial
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import mxjit

STARTS = 16
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
# A peer gives a start up after this many trials, or steps of one solve.
MOST_TRIALS = 60
MOST_STEPS = 2000
FAILED = 1e6


class System(NamedTuple):
    formula: str
    truth: dict
    slopes: Any
    start: Any
    # For each column: the state that it measures, and a factor.
    columns: dict
    times: Any
    noise: float
    method: Any = diffrax.Tsit5
    # The peers' atol, as a multiple of their rtol.
    scale: float = 1.0


SYSTEMS = {
    "epidemic": System(
        "dS/dt = -b S I; dI/dt = b S I - g I; S(0) = 762; I(0) = 1",
        {"b": 0.0022, "g": 0.45},
        lambda y, t, b, g: [-b * y[0] * y[1], b * y[0] * y[1] - g * y[1]],
        lambda *p: [762.0, 1.0],
        {"I": (1, 1)},
        np.arange(1.0, 15),
        10.0,
    ),
    "compartments": System(
        "dC/dt = -v C/(K + C) - a C + b P; dP/dt = a C - b P; C(0) = 10; P(0) = 0",
        {"v": 1.5, "K": 2.0, "a": 0.9, "b": 0.3},
        lambda y, t, v, k, a, b: [-v * y[0] / (k + y[0]) - a * y[0] + b * y[1], a * y[0] - b * y[1]],
        lambda *p: [10.0, 0.0],
        {"C": (0, 1)},
        np.geomspace(0.1, 36, 30),
        0.03,
        scale=0.1,
    ),
    "predator-prey": System(
        "dH/dt = a H - b H L; dL/dt = f H L - c L",
        {"a": 0.55, "b": 0.028, "f": 0.026, "c": 0.84, "H_0": 30.0, "L_0": 4.0},
        lambda y, t, a, b, f, c, *_: [a * y[0] - b * y[0] * y[1], f * y[0] * y[1] - c * y[1]],
        lambda *p: list(p[4:]),
        {"H": (0, 1), "L": (1, 1)},
        np.arange(41.0),
        3.0,
    ),
    "robertson": System(
        "A' = -k_1 A + k_3 B C; B' = k_1 A - k_3 B C - k_2 B^2; C' = k_2 B^2; A(0) = 1; B(0) = 0; C(0) = 0; b = 10^4 B",
        {"k_1": 0.04, "k_2": 3e7, "k_3": 1e4},
        lambda y, t, a, b, c: [-a * y[0] + c * y[1] * y[2], a * y[0] - c * y[1] * y[2] - b * y[1] ** 2, b * y[1] ** 2],
        lambda *p: [1.0, 0.0, 0.0],
        {"A": (0, 1), "b": (1, 1e4), "C": (2, 1)},
        np.logspace(-4, 4, 21),
        0.005,
        diffrax.Kvaerno5,
        1e-5,
    ),
}


def measured(system, states):
    places, factors = map(np.array, zip(*system.columns.values(), strict=True))
    return states[:, places] * factors


def by_odeint(system, theta, rtol, steps=MOST_STEPS):
    def slopes(y, t):
        return system.slopes(y.tolist(), t, *theta)  # Python's floats are quicker than NumPy's

    theta, accuracy = theta.tolist(), {"rtol": rtol, "atol": rtol * system.scale, "mxstep": steps}
    try:
        return measured(system, odeint(slopes, system.start(*theta), np.r_[0, system.times], **accuracy)[1:])
    except (ArithmeticError, Warning):
        return np.full((len(system.times), len(system.columns)), FAILED)


def scipy_peer(system, observed):
    """The residuals and their Jacobian, as functions of the parameters' logarithms and of the tolerance."""

    @lru_cache(maxsize=1)
    def misses(logs, rtol):
        return (by_odeint(system, np.exp(logs), rtol) - observed).ravel()

    def jacobian(logs, rtol):
        here, step = misses(tuple(logs), rtol), rtol**0.5
        return np.transpose([misses(tuple(logs + each), rtol) - here for each in step * np.eye(len(logs))]) / step

    return lambda logs, rtol: misses(tuple(logs), rtol), jacobian


def diffrax_peer(system, observed):
    def misses(logs, rtol):
        theta = jnp.exp(logs)
        states = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.array(system.slopes(y, t, *p))),
            system.method(),
            0.0,
            system.times[-1],
            None,
            jnp.array(system.start(*theta)),
            theta,
            saveat=diffrax.SaveAt(ts=system.times),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol * system.scale),
            adjoint=diffrax.ForwardMode(),
            max_steps=MOST_STEPS,
            throw=False,
        ).ys
        return (measured(system, states) - observed).ravel()

    return jax.jit(misses), jax.jit(jax.jacfwd(misses))


def descended(peer, starts, rtol):
    """Where each start ends, with the best first."""

    def finite(function, otherwise):
        return lambda logs: np.nan_to_num(function(logs, rtol), nan=otherwise, posinf=otherwise, neginf=otherwise)

    settings = {"method": "lm", "x_scale": 1.0, "ftol": max(rtol / 10, 1e-12), "max_nfev": MOST_TRIALS}
    ends = [least_squares(finite(peer[0], FAILED), np.log(each), finite(peer[1], 0), **settings) for each in starts]
    return [np.exp(end.x) for end in sorted(ends, key=lambda end: end.cost)]


def by_mxjit(system, observed):
    table = {"t": system.times, **dict(zip(system.columns, observed.T, strict=True))}
    fit = mxjit.fit(system.formula, table, seed=0, validation=0, progress=False)
    return [np.array([fit.params[name] for name in system.truth])]


def timed(run):
    def clock():
        return time.process_time() + sum(os.times()[2:4])  # with the C compiler's

    start = clock()
    return run(), clock() - start


def compare(system):
    rng, truth = np.random.default_rng(0), np.array(list(system.truth.values()))
    exact = partial(by_odeint, system, rtol=1e-11, steps=10**5)
    observed = exact(truth) + system.noise * rng.normal(size=(len(system.times), len(system.columns)))
    least = 2 * least_squares(lambda x: (exact(truth * x) - observed).ravel(), truth / truth, diff_step=1e-6).cost
    good = truth * rng.uniform(0.8, 1.2, (1, len(truth)))
    box = truth * 10 ** (rng.uniform(-0.5, 0.5, len(truth)) + rng.uniform(-1, 1, (STARTS, len(truth))))

    def is_optimum(theta):
        return ((exact(theta) - observed) ** 2).sum() <= 1.001 * least

    def report(label, run, compiling):
        runs = [timed(run)]
        while len(runs) < 9 and sum(seconds for _, seconds in runs) < 1:
            runs.append(timed(run))
        ends, seconds = runs[0][0], np.median([seconds for _, seconds in runs])
        verdict = "reached" if is_optimum(ends[0]) else "MISSED"
        verdict += f", by {sum(map(is_optimum, ends))} of {len(ends)}" if ends[1:] else ""
        print(f"  {label:<38}{1e3 * seconds:>8.1f} ms   first {compiling(seconds):6.2f} s   {verdict}", flush=True)

    _, first = timed(ours := partial(by_mxjit, system, observed))
    report("mxjit, no start", ours, lambda seconds: first)
    for name, peer in {"odeint": scipy_peer(system, observed), "diffrax": diffrax_peer(system, observed)}.items():
        first, again = (timed(lambda peer=peer: [np.array(f(np.log(truth), 1e-3)) for f in peer])[1] for _ in range(2))
        rtol = next((each for each in TOLERANCES if is_optimum(descended(peer, good, each)[0])), TOLERANCES[-1])
        for kind, starts in (("good start", good), ("multi-start", box)):
            run = partial(descended, peer, starts, rtol)
            report(f"{name} at {rtol:.0e}, {kind}", run, partial(np.add, max(first - again, 0)))


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    np.seterr(all="ignore")
    warnings.filterwarnings("error", module=__name__)  # odeint only warns that it has failed
    with tempfile.TemporaryDirectory() as os.environ["MXJIT_CACHE_DIR"]:
        # No side is charged for its imports.
        mxjit.fit("dx/dt = -k x", {"t": [0, 1, 2, 3], "x": [8, 4.1, 2, 1]}, progress=False)
        jax.jit(jnp.sin)(1.0)
        for name in sys.argv[1:] or SYSTEMS:
            print(name)
            compare(SYSTEMS[name])
