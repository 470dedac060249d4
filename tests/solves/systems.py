"""Systems that are written once, and given both to mxjit and to SciPy."""

import itertools
import math
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import Type
from mxjit.passes.batching import batch
from mxjit.passes.solves.building import State, root_of, solution
from mxjit.passes.tangents import jacobian

NUMBER = Type("f64")
IN_NODES = SimpleNamespace(
    sin=ops.sin, sqrt=ops.sqrt, floor=ops.floor, max=ops.maximum, less=lambda a, b: ops.indicator(ops.lt(a, b), "f64")
)
IN_FLOATS = SimpleNamespace(sin=math.sin, sqrt=math.sqrt, floor=math.floor, max=max, less=lambda a, b: float(a < b))


class System(NamedTuple):
    slopes: Any  # (functions, t, states, parameters)
    start: Any  # parameters -> (origin, *states)
    theta: tuple
    times: tuple
    # The times at which SciPy has to be restarted.
    breaks: Any = lambda p: []


def _window(p):
    half = math.acos(p[1]) / 2
    return [math.pi * (k + 0.25) + side * half for k in range(40) for side in (-1, 1)]


SYSTEMS = {
    "predator and prey": System(
        lambda f, t, y, p: [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]],
        lambda p: (0.0, p[4], p[5]),
        (0.55, 0.028, 0.026, 0.84, 30.0, 4.0),
        (2.0, 0.0, 3.5, -1.0, 2.0),
    ),
    "Robertson": System(
        lambda f, t, y, p: [
            -p[0] * y[0] + p[2] * y[1] * y[2],
            p[0] * y[0] - p[2] * y[1] * y[2] - p[1] * y[1] ** 2,
            p[1] * y[1] ** 2,
        ],
        lambda p: (0.0, 1.0, 0.0, 0.0),
        (0.04, 3e7, 1e4),
        (1e-3, 40.0),
    ),
    "forced, from a learnt origin": System(
        lambda f, t, y, p: [y[1], -p[0] * f.sin(y[0]) + f.sin(p[1] * t)],
        lambda p: (p[2], 0.3, 0.0),
        (2.0, 1.3, 0.4),
        (-1.0, 1.0, 3.0),
    ),
    "a short infusion after a lag": System(
        lambda f, t, y, p: [100.0 * f.less(p[1], t) * f.less(t, p[1] + p[2]) - p[0] * y[0]],
        lambda p: (0.0, 0.0),
        (0.1, 7.3, 0.01),
        (5.0, 9.0, 30.0),
        lambda p: [p[1], p[1] + p[2]],
    ),
    "repeated doses": System(
        lambda f, t, y, p: [f.less(t - p[1] * f.floor(t / p[1]), 0.05) - p[0] * y[0]],
        lambda p: (0.0, 0.0),
        (0.02, 6.1),
        (10.0, 50.0),
        lambda p: [k * p[1] + end for k in range(9) for end in (0, 0.05)],
    ),
    "the crests of a wave": System(
        lambda f, t, y, p: [p[0] * f.less(p[1], f.sin(2.0 * t))], lambda p: (0.0, 0.0), (1.5, 0.99), (16.0,), _window
    ),
    "a threshold of the state": System(
        lambda f, t, y, p: [p[0] - 0.9 * f.less(p[1], y[0]), f.max(y[0] - p[2], 0.0)],
        lambda p: (0.0, 0.0, 0.0),
        (1.2, 2.0, 2.5),
        (1.0, 6.0),
        lambda p: [p[1] / p[0], p[1] / p[0] + (p[2] - p[1]) / (p[0] - 0.9)],
    ),
}


def sample_of(system, time=None):
    """The graph of the states, one after another, from the time `t` and the parameters `p0`, `p1`, …"""
    p = [ops.declare(f"p{index}", "param", NUMBER) for index in range(len(system.theta))]
    origin, *starts = (each if isinstance(each, Node) else ops.number(each) for each in system.start(p))
    t, clock, y = ops.declare("t", "data", NUMBER), ops.local(NUMBER), [ops.local(NUMBER) for _ in starts]
    equations = zip("ABCDEFGH", y, starts, system.slopes(IN_NODES, clock, y, p), strict=False)
    states = solution([State(*each) for each in equations], clock, origin, t if time is None else time(t, p))
    return Graph((t, *p), {"result": ops.stack(states, 0)})


def inputs_of(system):
    return {"t": np.array(system.times), **{f"p{index}": np.array(each) for index, each in enumerate(system.theta)}}


def by_scipy(system, p, method, rtol=1e-9):
    def state_at(time):
        origin, *y = system.start(p)
        for a, b in itertools.pairwise([origin, *sorted(each for each in system.breaks(p) if 0 < each < time), time]):
            # Within a piece the switches stay as they are, even at its ends.
            a, b = (a + 1e-12, b - 1e-12) if system.breaks(p) else (a, b)
            slopes = lambda t, y: system.slopes(IN_FLOATS, t, y, p)  # noqa: E731
            y = solve_ivp(slopes, (a, b), y, method, rtol=rtol, atol=1e-14).y[:, -1] if a != b else y
        return y

    return np.array([state_at(time) for time in system.times])


@cache
def expected(name):
    """The states by Radau as (row, state), and their slopes by central differences as (row, parameter, state)."""
    system, theta = SYSTEMS[name], np.array(SYSTEMS[name].theta)
    quick = ("Radau",) if name == "Robertson" else ("DOP853", 1e-12)
    nudges = np.diag(1e-5 * theta)
    slopes = [
        (by_scipy(system, theta + each, *quick) - by_scipy(system, theta - each, *quick)) / (2 * each.sum())
        for each in nudges
    ]
    return by_scipy(system, theta, "Radau"), np.stack(slopes, 1)


def with_jacobian(sample):
    """The batched graph of the result, and of its slopes as (row, parameter, state)."""
    result = sample.outputs["result"]
    slopes = ops.stack([each.dense() for each in jacobian(result, list(sample.named_inputs("param").values()))], 0)
    return batch(sample.returning({"result": result, "slopes": slopes}))


def assert_same_slopes(found, wanted, tolerance=1e-6):
    """Each parameter's on their own scale."""
    scale = np.abs(wanted).max((0, 2), keepdims=True)
    np.testing.assert_allclose(found / scale, wanted / scale, rtol=0, atol=tolerance)


def scalar_problem(slope, start=1.0):
    """y' = slope(t, y, k) from y(0) = start, with the time `t` and `k` as data."""
    t, k, clock, y = ops.declare("t", "data", NUMBER), ops.declare("k", "data", NUMBER), *map(ops.local, [NUMBER] * 2)
    (result,) = solution([State("y", y, ops.number(start), slope(clock, y, k))], clock, ops.number(0), t)
    return Graph((t, k), {"result": result})


def neural(width=4, hidden=48, activation=ops.tanh):
    """h' = V activation(W h + b + t) from h(0) = x, at the time `t`; and values for three rows."""
    shapes = {"W": (hidden, width), "b": (hidden,), "V": (width, hidden)}
    w, b, v = (ops.declare(name, "param", Type("f64", shape)) for name, shape in shapes.items())
    x, t = ops.declare("x", "data", Type("f64", (width,))), ops.declare("t", "data", NUMBER)
    clock, h = ops.local(NUMBER), ops.local(x.type)
    slope = ops.matmul(v, activation(ops.matmul(w, h) + b + clock))
    (result,) = solution([State("h", h, x, slope)], clock, ops.number(0), t)
    random = np.random.default_rng(0)
    values = {"x": random.normal(size=(3, width)), "t": np.array([1.0, -0.5, 0.0])}
    values |= {name: random.normal(size=shape) / math.sqrt(shape[-1]) for name, shape in shapes.items()}
    return Graph((x, t, w, b, v), {"result": result}), values


def kepler(shape=()):
    mean, e = ops.declare("M", "data", Type("f64", shape)), ops.declare("e", "param", NUMBER)
    anomaly = ops.local(mean.type)
    return Graph((mean, e), {"result": root_of(anomaly, anomaly - e * ops.sin(anomaly) - mean, ops.number(0))})


def with_accuracy(graph, **accuracy):
    """The graph with any of `rtol`, `atol` and `steps` for every solve."""
    inside = graph.map_bodies(lambda body: with_accuracy(body, **accuracy))
    return inside.rewrite(lambda node, args: node.rebuilt(args, **accuracy) if "rtol" in node.attrs else None)
