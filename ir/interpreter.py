"""Run a graph with NumPy. This is the meaning of the IR, against which every back end is tested."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array, sized, with_sizes

# What `apply` does. A back end may do it better for some ops.
Applier: TypeAlias = Callable[[Node, Sequence[Any], Mapping[str, int] | None], Any]


def evaluate(graph: Graph, inputs: Mapping[str, ArrayLike], applier: Applier | None = None) -> dict[str, Array]:
    """The graph's outputs. An input that nothing uses may be left out."""
    values = trace(graph, inputs, applier)
    return {name: values[node] for name, node in graph.outputs.items()}


def trace(graph: Graph, inputs: Mapping[str, ArrayLike], applier: Applier | None = None) -> dict[Node, Any]:
    """The value of every node."""
    given = {
        node: np.asarray(inputs[name], NUMPY_DTYPES[node.dtype])
        for name, node in graph.named_inputs().items()
        if name in inputs
    }
    pairs = (pair for node, value in given.items() for pair in zip(node.shape, value.shape, strict=False))
    sizes = {dim: size for dim, size in reversed(list(pairs)) if isinstance(dim, str)}
    for node, value in given.items():
        if value.shape != sized(node.shape, sizes):
            raise InvalidIR(f"the input {node.attrs['name']} is {node.type}, but its value has shape {value.shape}")
    with np.errstate(all="ignore"):
        return _run(graph, given, sizes, applier or apply)


def apply(node: Node, args: Sequence[Any], sizes: Mapping[str, int] | None = None) -> Any:
    """The value of one node, from those of its operands and of the symbolic sizes."""
    attrs = with_sizes(node.attrs, sizes) if sizes else node.attrs
    if node.op is ops.scan:
        return _scan(replace(node, attrs=attrs), args, sizes)
    value = node.op.reference(*args, **attrs)
    if node.type.parts:
        return tuple(
            np.asarray(each, NUMPY_DTYPES[part.dtype]) for each, part in zip(value, node.type.parts, strict=True)
        )
    return np.asarray(value, NUMPY_DTYPES[node.dtype])


def _run(
    graph: Graph, given: Mapping[Node, Array], sizes: Mapping[str, int] | None, applier: Applier = apply
) -> dict[Node, Any]:
    values = dict(given)
    for node in graph.nodes[len(graph.inputs) :]:
        try:
            args = [values[arg] for arg in node.args]
        except KeyError as missing:
            raise InvalidIR(f"the input {missing} has no value") from None
        values[node] = applier(node, args, sizes)
    return values


def _scan(node: Node, args: Sequence[Array], sizes: Mapping[str, int] | None) -> tuple[Array, ...]:
    body = node.attrs["body"]

    def step(operands: Sequence[Array]) -> list[Array]:
        values = _run(body, dict(zip(body.inputs, operands, strict=True)), sizes)
        return [values[output] for output in body.outputs.values()]

    return tuple(ops.run_steps(node, args, step, lambda sequence, time: sequence[time, ...], np.stack))
