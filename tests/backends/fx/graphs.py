"""Small batched graphs that between them use every op, and the comparison of torch code with the interpreter."""

import math

import numpy as np
import torch

from mxjit.backends.fx import emit
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.ir.types import NUMPY_DTYPES, N, Type, concrete


def symbol(name, *shape, dtype="f64"):
    return ops.declare(name, "data" if N in shape else "param", Type(dtype, shape))


def graph_of(*outputs):
    return Graph((), {}).returning({f"out{index}": node for index, node in enumerate(outputs)})


def random_inputs(graph, batch=5, seed=0):
    """Floats in (0.1, 0.9), where nearly every function is defined."""
    rng = np.random.default_rng(seed)
    values = {}
    for name, node in graph.named_inputs().items():
        shape = concrete(node.shape, batch)
        draw = rng.integers(2**40, size=shape) if node.dtype == "i64" else rng.uniform(0.1, 0.9, shape)
        values[name] = np.asarray(draw, NUMPY_DTYPES[node.dtype])
    return values


def as_tensors(values):
    return [torch.tensor(value, requires_grad=value.dtype.kind == "f") for value in values.values()]


def assert_agrees(graph, function=None, batch=5):
    """Values against the interpreter's; gradients against its central differences along a random direction."""
    values = random_inputs(graph, batch)
    tensors = as_tensors(values)
    results = (function or emit(graph))(*tensors)
    rng = np.random.default_rng(1)
    floats = {name: tensor for name, tensor in zip(values, tensors, strict=True) if tensor.requires_grad}
    direction = {name: rng.normal(size=values[name].shape) for name in floats}
    want, ahead, behind = (
        evaluate(graph, values | {name: values[name] + step * direction[name] for name in floats})
        for step in (0, 1e-6, -1e-6)
    )
    total, slope = 0, 0
    for name, result in zip(graph.outputs, results, strict=True):
        np.testing.assert_allclose(result.detach().numpy(), want[name], 1e-10, 1e-12, err_msg=name, strict=True)
        if result.requires_grad:
            weight = rng.normal(size=result.shape)
            total = total + (result * torch.tensor(weight)).sum()
            slope += ((ahead[name] - behind[name]) * weight).sum() / 2e-6
    if isinstance(total, torch.Tensor):
        gradients = torch.autograd.grad(total, list(floats.values()), materialize_grads=True)
        found = sum(
            (gradient.numpy() * direction[name]).sum() for name, gradient in zip(floats, gradients, strict=True)
        )
        np.testing.assert_allclose(found, slope, 1e-5, 1e-6)


def calls(module):
    """The names of the functions and methods that an emitted module calls, in order."""
    nodes = (node for node in module.graph.nodes if node.op.startswith("call"))
    return [getattr(node.target, "__name__", node.target) for node in nodes]


def _smoothing(x, reverse):
    sequence = ops.move_axis(x, 1, 0)
    step = ops.step_of(sequence)
    state = ops.local(step.type)
    following = ops.tanh(symbol(f"rate{reverse}", 3) * state + step)
    carry = ops.Carry(state, ops.full(0, step.shape, "f64"), following)
    last, kept = ops.Loop([carry], {step: sequence}, [following * step], 4, reverse).closed()
    return [*last, *kept]


_WINDOWS = [
    ({"count": 3, "size": 2}, {"start": 0, "stride": 1, "dilation": 1}, 0.0),
    ({"count": 3, "size": 3}, {"start": -2, "stride": 2, "dilation": 1}, -1.5),
    ({"count": 2, "size": 3}, {"start": 1, "stride": 1, "dilation": 2}, 0.0),
]


def special(op, x):
    """A special function of one value, at some order or widths."""
    if op is ops.weideman:  # which serves the unit circle
        return op(1, ops.tanh(x) / 2, 0.3)
    return op(1, x) if op in ops.BESSEL else op(x, 2.0, 0.5) if op is ops.voigt else op(x)


def examples():
    """For each op's name, nodes that apply it."""
    x, w, cube = symbol("x", N, 3), symbol("w", 3), symbol("cube", N, 4, 3)
    square = ops.slice_(cube, axis=1, start=0, stop=3)
    below, above = ops.lt(x, w), ops.le(0.5, x)
    index = ops.cast(ops.floor(3 * x), dtype="i64")
    found = {
        "acosh": [ops.acosh(x + 1)],
        "and": [ops.and_(below, above)],
        "or": [ops.or_(below, above)],
        "not": [ops.not_(below)],
        **{op.name: [special(op, 12 * x)] for op in ops.BESSEL},
        "voigt": [ops.voigt(x, w, 0.3)],
        "weideman": [ops.weideman(part, x - 0.5, w - 0.5) for part in (0, 3)],
        "detach": [ops.detach(x)],
        "gamma": [ops.gamma(x), ops.gamma(x - 1), ops.gamma(x - 2)],
        "select": [ops.select(below, x, w), ops.select(below, 0.1, w), ops.select(below, x, 0.1)],
        "const": [ops.indicator(below, "f64") * 0.1, ops.number(0.1), ops.minimum(x, math.inf)],
        "iota": [x * ops.exp(ops.iota(size=3, dtype="f64"))],
        "input": [x],
        "uniform": [
            ops.uniform(symbol("key", N, dtype="i64"), symbol("draw", dtype="i64"), size=(2, 3), stream=7, dtype="f64")
        ],
        "reshape": [ops.reshape(cube, shape=(N, 12)), ops.reshape(x, shape=(N, 1, 3)), ops.element(cube, 1, 2)],
        "broadcast": [x, ops.broadcast_to(w, (2, N, 3)), ops.full(2, (N,), "f64")],
        "transpose": [ops.transpose(cube, order=(2, 0, 1)), ops.transpose(ops.move_axis(cube, 0, 2), order=(1, 0, 2))],
        "flip": [ops.flip(cube, axis=1)],
        "slice": [square],
        "concat": [ops.padded(x, 1, 1, 2), ops.stack([x, x * w], 1)],
        "contract": [ops.matmul(cube, w), ops.matmul(cube, square), ops.matmul(x, symbol("W", 3, 2))],
        "inverse": [ops.inverse(square)],
        "det": [ops.det(square)],
        "normalize": [ops.normalize(cube, axis=axis, eps=1e-3) for axis in range(3)],
        "cast": [ops.cast(index, dtype="f64")],
        "take": [
            ops.take(w, index, shared=0),
            ops.take(cube, index, shared=1),
            ops.take(symbol("table", 3, 2), index, shared=0),
        ],
        "scatter": [ops.scatter(x, index, shared=0, size=5), ops.scatter(square, index, shared=1, size=4)],
        "top": [ops.top(cube, axis=1, k=2), ops.top(ops.floor(2 * cube), axis=2, k=1)],
        "over_rows": [ops.over_rows(w)],
        "windows": [ops.windows(cube, axis=1, **sizes, **at, fill=fill) for sizes, at, fill in _WINDOWS],
        "overlap": [ops.overlap(cube, axis=1, length=7, **at) for _, at, _ in _WINDOWS]
        + [ops.overlap(ops.move_axis(cube, 2, 1), axis=1, length=5, start=-1, stride=2, dilation=1)],
        "scan": _smoothing(cube, False),
        "get": _smoothing(cube, True),
    }
    for op in (ops.sum_, ops.max_, ops.prod, ops.logsumexp):
        kept = ops.with_unit_axes(op(cube, axes=(1,)), [1])
        found[op.name] = [op(cube, axes=(0, 2)), op(cube, axes=()), kept, op(cube, axes=(1, 2)) / 12]
    for op in (ops.softmax, ops.log_softmax):
        found[op.name] = [op(cube, axis=1), op(cube, axis=2)]
    for name, op in OPS.items():
        if op.elementwise and name not in found:
            found[name] = _elementwise(op, x, w)
    return found


def _elementwise(op, x, w):
    if op.name in ("abs", "relu", "sign", "floor", "ceil", "round", "softplus", "gelu", "silu"):
        return [op(x * 8 - 4)]
    try:
        return [op(x)]
    except Exception:  # it takes two operands
        return [op(x, w), op(w, x), op(0.3, x), op(x, 0.7)]
