"""A batched graph as ONNX nodes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array, N, Shape, Type
from mxjit.outputs.export.onnx.expansions import expanded
from mxjit.outputs.export.products import matrix_product, with_plain_products

BATCH = "batch"
_SAME_NAME = "add sub mul div pow neg abs sign floor ceil round sqrt exp log sin cos tanh relu and or not"
_DIRECT = {name: name.title() for name in _SAME_NAME.split()} | {
    "maximum": "Max",
    "minimum": "Min",
    "detach": "Identity",
    "lt": "Less",
    "le": "LessOrEqual",
    "eq": "Equal",
    "select": "Where",
}
_REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "prod": "ReduceProd"}


def value_info(name: str, dtype: np.dtype[Any], shape: Shape, about: str = "") -> onnx.ValueInfoProto:
    dims = [BATCH if dim == N else dim for dim in shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims, about)


class Writer:
    """Collects the nodes of one ONNX graph. The names that it makes begin with a slash, as no symbol's does."""

    def __init__(self, numbers: Iterator[int] | None = None, batch: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        # The value that holds the batch size, as a vector of one entry.
        self.batch = batch
        self._numbers = numbers or itertools.count()

    def fresh(self, kind: str) -> str:
        return f"/{kind}_{next(self._numbers)}"

    def call(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or self.fresh(kind)
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: Array, name: str | None = None) -> str:
        name = name or self.fresh("constant")
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def integers(self, values: Sequence[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def reshaped(self, value: str, shape: Shape) -> str:
        return self.call("Reshape", value, self.integers([-1 if dim == N else int(dim) for dim in shape]))

    def graph(self, graph: Graph, inputs: Mapping[str, str]) -> list[str]:
        """Add a graph that takes the given values. Gives its outputs."""
        return self._written(with_plain_products(expanded(graph)), inputs)

    def _written(self, graph: Graph, inputs: Mapping[str, str]) -> list[str]:
        values = {node: inputs[name] for name, node in graph.named_inputs().items() if name in inputs}
        results: dict[Node, list[str]] = {}
        for node in graph.nodes[len(graph.inputs) :]:
            if node.op is ops.get:
                values[node] = results[node.args[0]][node.attrs["index"]]
            elif node.op is ops.scan:
                results[node] = self._scan(node, [values[arg] for arg in node.args])
            else:
                values[node] = self._node(node, {arg: values[arg] for arg in node.args})
        return [values[node] for node in graph.outputs.values()]

    def _node(self, node: Node, values: Mapping[Node, str]) -> str:
        name, attrs, dtype = node.op.name, node.attrs, NUMPY_DTYPES[node.dtype]
        args = [values[arg] for arg in node.args]
        if name in _DIRECT:
            return self.call(_DIRECT[name], *args)
        if name in _REDUCTIONS:
            return self.call(_REDUCTIONS[name], *args, self.integers(attrs["axes"]), keepdims=0, noop_with_empty_axes=1)
        match name:
            case "const":
                with np.errstate(over="ignore"):
                    return self.constant(np.array(attrs["value"]).astype(dtype))
            case "iota":
                return self.constant(np.arange(attrs["size"], dtype=dtype))
            case "atan":  # onnxruntime has only this precision, which `expanded` improves on
                single = self.call("Atan", self.call("Cast", *args, to=onnx.TensorProto.FLOAT))
                return self.call("Cast", single, to=helper.np_dtype_to_tensor_dtype(dtype))
            case "softmax" | "log_softmax":
                return self.call("Softmax" if name == "softmax" else "LogSoftmax", *args, axis=attrs["axis"])
            case "contract":
                return self._contract(node, values)
            case "reshape":
                return self.reshaped(args[0], node.shape)
            case "broadcast":
                return self.call("Expand", *args, self._shape(node.shape))
            case "transpose":
                return self.call("Transpose", *args, perm=attrs["order"])
            case "flip":
                return self._slice(args[0], -1, np.iinfo(np.int64).min, attrs["axis"], -1)
            case "slice":
                return self._slice(args[0], attrs["start"], attrs["stop"], attrs["axis"], 1)
            case "concat":
                return self.call("Concat", *args, axis=attrs["axis"])
        raise NotImplementedError(f"no ONNX for the op {name}")

    def _slice(self, value: str, *start_stop_axis_step: int) -> str:
        return self.call("Slice", value, *(self.integers([each]) for each in start_stop_axis_step))

    def _shape(self, shape: Shape) -> str:
        if N not in shape:
            return self.integers([int(dim) for dim in shape])
        return self.call("Concat", *(self.batch if dim == N else self.integers([int(dim)]) for dim in shape), axis=0)

    def _contract(self, node: Node, values: Mapping[Node, str]) -> str:
        product = matrix_product(node)
        if product is None:
            return self.call("Einsum", *(values[arg] for arg in node.args), equation=node.attrs["spec"])
        right, rank = values[product.right], product.right.rank
        if product.turned:
            right = self.call("Transpose", right, perm=[*range(rank - 2), rank - 1, rank - 2])
        return self.call("MatMul", values[product.left], right)

    def _scan(self, node: Node, args: Sequence[str]) -> list[str]:
        body, count, length = node.attrs["body"], node.attrs["carries"], node.attrs["length"]
        split, inner = count + node.attrs["sequences"], Writer(self._numbers, self.batch)
        stepped = [self.fresh("step") for _ in range(split)]
        results = inner._written(body, dict(zip(body.named_inputs(), [*stepped, *args[split:]], strict=True)))
        inputs = [_typed(name, each.type) for name, each in zip(stepped, body.inputs, strict=False)]
        pairs = zip(results, body.outputs.values(), strict=True)
        outputs = [_typed(inner.call("Identity", name), each.type) for name, each in pairs]
        operands = list(args[:split])
        if split == count:  # a Scan takes its length from a sequence
            operands.append(self.integers(range(length)))
            inputs.append(_typed(self.fresh("time"), Type("i64")))
        names, direction = [self.fresh("Scan") for _ in outputs], [int(node.attrs["reverse"])]
        attributes: dict[str, Any] = {
            "body": helper.make_graph(inner.nodes, self.fresh("body"), inputs, outputs, inner.initializers),
            "num_scan_inputs": len(operands) - count,
            "scan_input_directions": direction * (len(operands) - count),
            "scan_output_directions": direction * (len(outputs) - count) or None,
        }
        self.nodes.append(helper.make_node("Scan", operands, names, **attributes))
        return names


def _typed(name: str, type: Type) -> onnx.ValueInfoProto:
    return value_info(name, NUMPY_DTYPES[type.dtype], type.shape)
