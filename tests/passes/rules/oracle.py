"""Judge a graph in float32, values and gradients, against mpmath on the formula as it was written."""

import inspect

import mpmath
import numpy as np
import torch

from mxjit.backends.fx import emit
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes.batching import batch
from mxjit.passes.gradients import differentiate
from mxjit.passes.precision import with_precision

DIGITS = 320
# Moves a point off a removable singularity, and is the step of central differences.
NUDGE, STEP = "1e-90", "1e-45"

SCALAR = {
    "abs": abs,
    "pow": mpmath.power,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "hypot": mpmath.hypot,
}


def graph_of(formula, point):
    """The graph of a Python function of nodes, whose arguments have the shapes of the point's values."""
    names = inspect.signature(formula).parameters
    inputs = tuple(ops.declare(name, "data", Type("f64", np.shape(point[name]))) for name in names)
    return Graph(inputs, {"result": formula(*inputs)})


def _exact(graph, point):
    values = {}
    for node in graph.nodes:
        args, name = [values[arg] for arg in node.args], node.op.name
        if name == "input":
            value = point[node.attrs["name"]]
        elif name == "const":
            value = mpmath.mpf(node.attrs["value"])
        elif name == "softmax":
            powers = np.frompyfunc(mpmath.exp, 1, 1)(args[0])
            value = powers / powers.sum(node.attrs["axis"], keepdims=True)
        elif node.op.elementwise and (function := SCALAR.get(name) or getattr(mpmath, name, None)):
            value = np.frompyfunc(function, len(args), 1)(*args)
        else:
            value = node.op.reference(*args, **node.attrs)
        values[node] = np.asarray(value, {"bool": bool, "i64": int}.get(node.dtype, object))
    return values[graph.outputs["result"]]


def _floats(values):
    return np.vectorize(lambda value: float(mpmath.re(value)))(values)


def exact_results(graph, point):
    """`result`, and the gradient of its sum by central differences."""
    with mpmath.workdps(DIGITS):
        nudged = np.frompyfunc(lambda value: mpmath.mpf(float(np.float32(value))) + mpmath.mpf(NUDGE), 1, 1)
        point = {name: np.asarray(nudged(value), object) for name, value in point.items()}
        results = {"result": _floats(_exact(graph, point))}
        for name, value in point.items():
            slopes = np.empty(value.shape, object)
            for index in np.ndindex(value.shape):
                ahead, behind = value.copy(), value.copy()
                ahead[index] += mpmath.mpf(STEP)
                behind[index] -= mpmath.mpf(STEP)
                rise = _exact(graph, {**point, name: ahead}) - _exact(graph, {**point, name: behind})
                slopes[index] = np.sum(rise) / (2 * mpmath.mpf(STEP))
            results[f"grad.{name}"] = _floats(slopes)
    return results


def with_gradients(graph):
    summed = graph.returning({**graph.outputs, "sum": ops.total(graph.outputs["result"])})
    return differentiate(summed, "sum", list(graph.named_inputs()))


def by_interpreter(graph, point):
    return evaluate(with_gradients(graph), point)


def by_torch(graph, point):
    """As a module is run: torch differentiates, by its own formulas."""
    rows = batch(graph)
    tensors = {
        name: torch.tensor([point[name]], dtype=torch.float32, requires_grad=True) for name in rows.named_inputs()
    }
    (result,) = emit(rows)(*tensors.values())
    gradients = torch.autograd.grad(result.sum(), list(tensors.values()), materialize_grads=True)
    return {"result": result[0].detach(), **{f"grad.{name}": g[0] for name, g in zip(tensors, gradients, strict=True)}}


def faults(graph, point, expected, run=by_interpreter):
    """The outputs that the graph gets wrong in float32."""
    found = run(with_precision(graph, "f32"), point)
    return {
        name: (found[name], value)
        for name, value in expected.items()
        if not np.allclose(found[name], value, rtol=2e-4, atol=1e-37 if name == "result" else 2e-6)
    }
