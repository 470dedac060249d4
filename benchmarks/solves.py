"""One solve with its Jacobian, among 64 starts, beside diffrax under `jit` and `vmap`.

    python -m benchmarks.solves [SYSTEM ...]

The error is the worst among the states and their slopes by each parameter, each as a share of its own largest
value. The reference is SciPy's Radau on sensitivity equations that JAX derives, for the first few starts. diffrax gets
the method that suits each system, and the loosest tolerance at which it is as accurate, or else the finest tried.
Times are the processor's.
"""

import sys
import time
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp

from mxjit.backends.native.solves import Solver
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes.batching import vectorize
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.solves.building import State, solution
from mxjit.passes.tangents import jacobian

STARTS = 64
CHECKED_STARTS = 2


class System(NamedTuple):
    slopes: Any
    start: Any
    theta: tuple
    times: Any
    methods: tuple
    # diffrax's atol, as a multiple of its rtol.
    scale: float
    # The values of rtol to try. Its implicit steps are too slow to try many.
    half_digits: range


SYSTEMS = {
    "predator-prey": System(
        lambda y, p: [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]],
        lambda p: [p[4], p[5]],
        (0.55, 0.028, 0.026, 0.84, 30.0, 4.0),
        np.arange(21.0),
        (diffrax.Tsit5, diffrax.Dopri8),
        1.0,
        range(12, 25),
    ),
    "robertson": System(
        lambda y, p: [
            -p[0] * y[0] + p[2] * y[1] * y[2],
            p[0] * y[0] - p[2] * y[1] * y[2] - p[1] * y[1] * y[1],
            p[1] * y[1] * y[1],
        ],
        lambda p: [1.0, 0.0, 0.0],
        (0.04, 3e7, 1e4),
        np.logspace(-4, 4, 21),
        (diffrax.Kvaerno5,),
        1e-5,
        range(12, 17, 2),
    ),
}


def by_mxjit(system):
    number = Type("f64")
    p = [ops.declare(f"p{index}", "param", number) for index in range(len(system.theta))]
    starts = [ops.number(each) if isinstance(each, float) else each for each in system.start(p)]
    t, y = ops.declare("t", "constant", Type("f64", system.times.shape)), [ops.local(number) for _ in starts]
    states = [State("y", *each) for each in zip(y, starts, system.slopes(y, p), strict=True)]
    result = ops.stack(solution(states, ops.local(number), ops.number(0), t), 1)
    slopes = ops.stack([each.dense() for each in jacobian(result, p)], 2)
    one = Graph((t, *p), {"states": result, "slopes": slopes})
    graph, solver = Pipeline().clean(vectorize(one, one.named_inputs("param"), STARTS)), Solver(threads=1)

    def run(thetas):
        inputs = {"t": system.times, **{f"p{index}": column for index, column in enumerate(thetas.T)}}
        return tuple(evaluate(graph, inputs, solver.apply).values())

    return run


def by_diffrax(system, method):
    def one(p, rtol):
        states = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.array(system.slopes(y, p))),
            method(),
            0.0,
            system.times[-1],
            None,
            jnp.array(system.start(p)),
            p,
            saveat=diffrax.SaveAt(ts=system.times),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol * system.scale),
            adjoint=diffrax.ForwardMode(),
            max_steps=100_000,
        ).ys
        return states, states

    both = jax.jit(jax.vmap(jax.jacfwd(one, has_aux=True), (0, None)))
    return lambda thetas, rtol: jax.block_until_ready(both(thetas, rtol))[::-1]


def by_radau(system, theta):
    def start(p):
        return jnp.array(system.start(p))

    @jax.jit
    def slopes(z):
        y, sensitivities = z[:size], z[size:].reshape(size, -1)
        by_y, by_p = jax.jacfwd(lambda y, p: jnp.array(system.slopes(y, p)), (0, 1))(y, theta)
        return jnp.concatenate([jnp.array(system.slopes(y, theta)), (by_y @ sensitivities + by_p * theta).ravel()])

    size, newton = len(start(theta)), jax.jit(jax.jacfwd(slopes))
    first = np.concatenate([start(theta), (jax.jacfwd(start)(theta) * theta).ravel()])
    settings = {"rtol": 1e-10, "atol": 1e-11 * system.scale, "jac": lambda t, z: np.array(newton(z))}
    found = solve_ivp(lambda t, z: slopes(z), (0, system.times[-1]), first, "Radau", system.times, **settings).y.T
    return found[:, :size], found[:, size:].reshape(len(found), size, -1) / theta


def error_of(found, references):
    pairs = (
        (np.asarray(own[start]), exact)
        for start, both in enumerate(references)
        for own, exact in zip(found, both, strict=True)
    )
    return max((np.abs(own - exact).max(0) / np.abs(exact).max(0)).max() for own, exact in pairs)


def report(label, run, first_call, references):
    times = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 200):
        start = time.process_time()
        found = run()
        times.append(time.process_time() - start)
    each, error = 1e6 * np.median(times) / STARTS, error_of(found, references)
    print(f"  {label:<30}{each:>9.1f} µs a solve   error {error:.1e}   first call {first_call:.1f} s", flush=True)
    return each, error


def first_call_of(run, *args):
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def compare(system):
    thetas = system.theta * np.exp(np.random.default_rng(0).uniform(-0.3, 0.3, (STARTS, len(system.theta))))
    references, ours = [by_radau(system, theta) for theta in thetas[:CHECKED_STARTS]], by_mxjit(system)
    each, error = report("mxjit", lambda: ours(thetas), first_call_of(ours, thetas), references)
    others = []
    for method in system.methods:
        theirs = by_diffrax(system, method)
        first_call, tolerances = first_call_of(theirs, thetas, 1e-6), [10 ** (-half / 2) for half in system.half_digits]
        rtol = next((x for x in tolerances if error_of(theirs(thetas, x), references) <= error), tolerances[-1])
        label = f"diffrax {method.__name__}, rtol {rtol:.0e}"
        others.append(report(label, lambda run=theirs, rtol=rtol: run(thetas, rtol), first_call, references)[0])
    print(f"  mxjit is {min(others) / each:.1f} times as fast")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for name in sys.argv[1:] or SYSTEMS:
        print(name)
        compare(SYSTEMS[name])
