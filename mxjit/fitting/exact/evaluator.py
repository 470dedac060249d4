"""What the exact solvers ask of whatever computes for them, and the evaluator that does it with NumPy."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from mxjit.ir import ops
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array

# A node's value has the node's own axes and then two *lanes*: candidates, and rows. A lane along which it does not
# change has length one. A single number may leave out leading lanes, as broadcasting allows.
Values: TypeAlias = dict[Node, Any]

# NumPy's exponential is several times slower where it underflows, as the tails of trial peaks mostly do.
LEAST_EXPONENT = -700.0


class Evaluator(Hashable, Protocol):
    def __call__(self, roots: tuple[Node, ...], values: Values) -> list[Any]:
        """The values of some nodes of one sample's graph, which has no loops, for many candidates and rows at once.

        `values` has each input that they need. They come in float64, or in extended precision, which should be kept
        where that is possible. The same `roots` are asked for again and again, so they can be the key of compiled
        code. An evaluator may add inner nodes to `values`, and use those that it finds there.
        """


def compute(roots: Sequence[Node], values: Values) -> list[Any]:
    """Runs each op's reference on whole lanes, and a solve's kernel. It leaves every node's value in `values`."""
    with np.errstate(all="ignore"):
        for node, function in _steps(tuple(roots)):
            if node not in values:
                args = [values[arg] for arg in node.args]
                try:
                    values[node] = function(*args)
                except TypeError:  # LAPACK and SciPy's special functions lack extended precision
                    values[node] = function(*(np.asarray(arg, np.float64) for arg in args))
    return [values[root] for root in roots]


def rows_of(values: Values, chosen: Array | slice) -> Values:
    """The inputs among the values, on some of the rows."""

    def taken(value: Array) -> Array:
        return value[..., chosen] if isinstance(chosen, slice) else value.take(chosen, -1)

    inputs = ((node, value) for node, value in values.items() if node.op is ops.input_)
    # A group's own parameters change from row to row too.
    return {node: taken(value) if _is_by_row(node, value) else value for node, value in inputs}


def _is_by_row(node: Node, value: Array) -> bool:
    return node.attrs["role"] == "data" or np.shape(value)[-1:] > (1,)


@lru_cache(maxsize=256)
def _steps(roots: tuple[Node, ...]) -> list[tuple[Node, Callable[..., Any]]]:
    return [(node, _function(node)) for node in walk(roots)]


def _function(node: Node) -> Callable[..., Any]:
    if node.op is ops.exp:
        return _flushed_exp
    if node.op.elementwise:
        return node.op.reference
    function = _over_lanes(node)
    return function if all(arg.rank for arg in node.args) else lambda *args: function(*map(np.atleast_2d, args))


def _over_lanes(node: Node) -> Callable[..., Any]:
    """Ops count their axes from the front, so most of them need not know of the lanes."""
    reference = partial(node.op.reference, **node.attrs)
    match node.op:
        case ops.iota:
            return lambda: reference().astype(float)[:, None, None]
        case ops.reshape:
            return lambda x: x.reshape(node.shape + x.shape[-2:])
        case ops.broadcast:
            return lambda x: np.broadcast_to(x, node.shape + x.shape[-2:])
        case ops.transpose:
            return partial(reference, order=(*node.attrs["order"], -2, -1))
        case ops.contract:
            return partial(reference, spec="{}...,{}...->{}...".format(*ops.split_spec(node.attrs["spec"])))
        case ops.inverse | ops.det:
            return lambda x: np.moveaxis(reference(np.moveaxis(x, (-2, -1), (0, 1))), (0, 1), (-2, -1))
        case ops.solve | ops.root:
            return partial(_solved, node)
    return reference if len(node.args) < 2 else lambda *args: reference(*_with_equal_lanes(args))


def _solved(node: Node, *args: Array) -> Array:
    """On the native back end, where the lanes are two more axes of problems."""
    from mxjit.backends.native.solves import Solver

    operands = [lanes_first(arg) for arg in args]
    try:
        found = Solver().apply(node, operands)
    except BackendError:
        found = node.op.reference(*operands, **node.attrs)
    return np.transpose(found, (*range(2, found.ndim), 0, 1))


def lanes_first(value: Any) -> Array:
    value = np.array(value, np.float64, copy=None, ndmin=2)
    return np.transpose(value, range(-2, value.ndim - 2))


def _with_equal_lanes(values: Sequence[Array]) -> list[Array]:
    lanes = np.broadcast_shapes(*{each.shape[-2:] for each in values})
    return [each if each.shape[-2:] == lanes else np.broadcast_to(each, each.shape[:-2] + lanes) for each in values]


def _flushed_exp(x: Any) -> Any:
    if np.ndim(x) < 2 or x.min(initial=0) > LEAST_EXPONENT:
        return np.exp(x)
    result = np.exp(np.maximum(x, LEAST_EXPONENT))
    result *= x > LEAST_EXPONENT
    return result
