"""Whole models built by hand, one sample at a time, and data to train them on."""

import itertools
import random

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import NUMPY_DTYPES, Type, concrete
from mxjit.passes.analysis.lookups import index_limits
from tests.samples import data, graph_of, param

PRESENT = data(reserved.PRESENT)


def ids(name, *shape):
    return ops.declare(name, "data", Type("i64", shape))


def look_up(table, index):
    return ops.take(table, index, shared=0)


def recommender(users=300, items=200, factors=5):
    u, i = ids("u"), ids("i")
    dot = ops.matmul(look_up(param("q", items, factors), i), look_up(param("p", users, factors), u))
    return graph_of(param("mu") + look_up(param("a", users), u) + look_up(param("b", items), i) + dot)


def reader(words=700, width=18):
    """One table, looked up at each step of a recurrence and once beside it. The label picks from the result."""
    table, tokens = param("E", words, width), ids("x", 3)
    token, state = ops.step_of(tokens), ops.local(Type("f64", (width,)))
    following = ops.tanh(ops.matmul(param("U", width, width), state) + look_up(table, token))
    (last,), _ = ops.Loop([ops.Carry(state, look_up(table, ids("first")), following)], {token: tokens}, [], 3).closed()
    return graph_of(look_up(last, ids("label")))


def tied(words=150):
    table = param("E", words, 2, 3)
    return graph_of(ops.total(ops.tanh(table * look_up(table, ids("x")))))


def patches(x, size, stride=1, padding=0, dilation=1, fill=0.0):
    """Channel, row, its taps, column, its taps."""
    for axis in (1, 3):
        count = (x.shape[axis] + 2 * padding - dilation * (size - 1) - 1) // stride + 1
        at = {"start": -padding, "stride": stride, "dilation": dilation}
        x = ops.windows(x, axis=axis, count=count, size=size, fill=fill, **at)
    return x


def convolve(x, kernel, **options):
    return ops.contract(patches(x, kernel.shape[-1], **options), kernel, spec="ciajb,ocab->oij")


def pool(x, size=2, stride=2, padding=0):
    return ops.max_(patches(x, size, stride, padding, fill=-np.inf), axes=(2, 4))


def normalised(x):
    """Over the batch and the image; and the mean."""

    def mean(value):
        return ops.with_unit_axes(ops.over_rows(ops.mean(value, (1, 2)) * PRESENT) / ops.over_rows(PRESENT), (1, 2))

    centre = mean(x)
    return (x - centre) / ops.sqrt(mean((x - centre) * (x - centre)) + 1e-5), centre


def vision():
    """Padding, strides, dilation, overlapping pools and a transposed convolution."""
    h = ops.tanh(convolve(data("x", 2, 7, 6), param("A", 3, 2, 3, 3), padding=1))
    h = ops.tanh(convolve(pool(h, 3, 1, 1), param("B", 17, 3, 2, 2), padding=2, dilation=2))
    h = pool(convolve(h, param("C", 2, 17, 3, 3), stride=2, padding=1))
    spread = ops.contract(h, param("D", 2, 3), spec="cij,ca->iaj")
    return graph_of(ops.total(ops.sin(ops.overlap(spread, axis=0, length=4, start=-1, stride=2, dilation=1))))


def _with_statistic(result, value):
    kept = ops.declare("mean", "statistic", value.type)
    return Graph((), {}).returning({reserved.RESULT: result, "mean": 0.9 * kept + 0.1 * value})


def normalising():
    h, centre = normalised(convolve(data("x", 2, 5, 5), param("A", 3, 2, 3, 3)))
    h, _ = normalised(convolve(ops.tanh(h), param("B", 2, 3, 2, 2), padding=1))
    return _with_statistic(ops.total(ops.sin(h)), centre)


def residual(depth=2, channels=3, side=4):
    """A stack of blocks that normalise, as one scan."""
    x, kernels = data("x", channels, side, side), param("K", depth, channels, channels, 3, 3)
    state, kernel = ops.local(x.type), ops.step_of(kernels)
    h, centre = normalised(convolve(state, kernel, padding=1))
    loop = ops.Loop([ops.Carry(state, x, state + ops.tanh(h))], {kernel: kernels}, [centre], depth)
    (last,), (centres,) = loop.closed()
    return _with_statistic(ops.mean(ops.sin(last)), centres)


def inputs_of(graph, rows, seed=0):
    """Indices are drawn from a few rows at both ends of their tables, so that many are equal."""
    rng, limits, values = np.random.default_rng(seed), index_limits(graph), {}
    for name, node in graph.named_inputs().items():
        shape = concrete(node.shape, rows)
        drawn = rng.integers(-9, 9, shape) % limits[name] if name in limits else 0.4 * rng.normal(size=shape)
        values[name] = np.array(drawn, NUMPY_DTYPES[node.dtype])
    return values


def random_model(seed):
    """A chain of windows, overlaps, look-ups and products along any axes, of the data and of a parameter."""
    rng, names = random.Random(seed), (f"v{number}" for number in itertools.count())

    def size():
        return rng.choice([1, 2, 3, 5, 8, 16, 17])

    def grown(x):
        axis, kind = rng.randrange(x.rank), rng.choice("wwwootsscm")
        at = {"start": rng.randint(-3, 1), "stride": rng.choice([1, 1, 2, 3]), "dilation": rng.choice([1, 1, 2])}
        if kind == "w" and x.rank < 4:
            return ops.windows(x, axis=axis, count=size(), size=rng.randint(1, 3), fill=rng.choice([0.0, -1.0]), **at)
        if kind == "o" and axis + 1 < x.rank:
            return ops.overlap(x, axis=axis, length=size(), **at)
        if kind == "t":
            return ops.take(x, ids(next(names), *x.shape[:axis], size()), shared=axis)
        if kind == "s":
            index, rows = ids(next(names), *x.shape[: axis + 1]), size()
            found = look_up(param(next(names), rng.choice([rows, 2000]), *x.shape[axis + 1 :]), index)
            return x * found if rng.random() < 0.6 else _scattered(x + found, index, rng.randint(0, axis), rows)
        if kind == "m" and x.rank > 1:
            return rng.choice([ops.max_, ops.sum_])(ops.sin(x), axes=(axis,))
        labels = list(range(x.rank))
        summed = labels[axis : axis + 2]
        weights = param(next(names), size(), *x.shape[axis : axis + 2])
        return ops.contract_over(x, labels, weights, ["new", *summed], [*labels[:axis], "new", *labels[axis + 2 :]])

    chains = [data("x", size(), size()) * param("scale"), param("w", size(), size())]
    for _ in range(4):
        chains = [grown(x) for x in chains]
    return graph_of(ops.mean(ops.sin(chains[0])) + ops.mean(ops.sin(chains[1])))


def _scattered(x, index, shared, size):
    places = ops.minimum(ops.cast(index, dtype="f64"), size - 1.0)
    return ops.scatter(x, ops.cast(places, dtype="i64"), shared=shared, size=size)
