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
from mxjit.ir.types import NUMPY_DTYPES, Array, Dim, N, Shape, Type, is_fixed
from mxjit.outputs.export.onnx.expansions import expanded
from mxjit.outputs.export.products import matrix_product, with_plain_products
from mxjit.passes.patterns import library, with_library_ops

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
_SLIDING = {
    library.convolution: "Conv",
    library.transposed_convolution: "ConvTranspose",
    library.max_pool: "MaxPool",
    library.avg_pool: "AveragePool",
}
_REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "prod": "ReduceProd"}


def value_info(name: str, dtype: np.dtype[Any], shape: Shape, about: str = "") -> onnx.ValueInfoProto:
    dims = [BATCH if dim == N else dim for dim in shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims, about)


class Writer:
    """Collects the nodes of one ONNX graph. The names that it makes begin with a slash, as no symbol's does."""

    def __init__(self, numbers: Iterator[int] | None = None, sizes: Mapping[str, str] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        # The values that hold the batch size and the free lengths, each as a vector of one entry.
        self.sizes = dict(sizes or {})
        self._numbers = numbers or itertools.count()

    def fresh(self, kind: str) -> str:
        return f"/{kind}_{next(self._numbers)}"

    def call(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or self.fresh(kind)
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: Array, name: str | None = None) -> str:
        name = name or self.fresh("constant")
        self.constants[name] = np.asarray(value)
        return name

    def integers(self, values: Sequence[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def reshaped(self, value: str, shape: Shape) -> str:
        if sum(isinstance(dim, str) for dim in shape) > 1:
            return self.call("Reshape", value, self._shape(shape), allowzero=1)
        return self.call("Reshape", value, self.integers([dim if isinstance(dim, int) else -1 for dim in shape]))

    def checked(self, index: str, rows: Dim) -> str:
        """The index, with one that is too large in place of one that ONNX would count from the end."""
        return self.call("Where", self.call("Less", index, self.constant(np.array(0))), self._size(rows), index)

    def graph(self, graph: Graph, inputs: Mapping[str, str]) -> list[str]:
        """Add a graph that takes the given values. Gives its outputs."""
        is_single = all(node.dtype != "f64" for node in graph.nodes)  # onnxruntime convolves in no other precision
        raised = with_library_ops(graph, _SLIDING if is_single else ())
        return self._written(with_plain_products(expanded(raised)), inputs)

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
        if node.op in _SLIDING:
            return self._sliding(node, *args)
        match name:
            case "const":
                with np.errstate(over="ignore"):
                    return self.constant(np.array(attrs["value"]).astype(dtype))
            case "iota":
                return self.call("Cast", self._counted(attrs["size"]), to=helper.np_dtype_to_tensor_dtype(dtype))
            case "cast":
                return self.call("Cast", *args, to=helper.np_dtype_to_tensor_dtype(dtype))
            case "take":
                return self._take(node, *args)
            case "scatter":
                return self._scatter(node, *args)
            case "top":
                return self._top(node, *args)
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
        if is_fixed(shape):
            return self.integers(list(map(int, shape)))
        parts = (self.sizes[dim] if isinstance(dim, str) else self.integers([dim]) for dim in shape)
        return self.call("Concat", *parts, axis=0)

    def _size(self, size: Dim) -> str:
        return self.call("Squeeze", self.sizes[size]) if isinstance(size, str) else self.constant(np.array(size))

    def _counted(self, size: Dim) -> str:
        return self.call("Range", self._size(0), self._size(size), self._size(1))

    def _filled(self, value: float, node: Node) -> str:
        number = self.constant(np.array(value, NUMPY_DTYPES[node.dtype]))
        return self.call("Expand", number, self._shape(node.shape))

    def _take(self, node: Node, table: str, index: str) -> str:
        shared = node.attrs["shared"]
        index = self.checked(index, node.args[0].shape[shared])
        if not shared:
            return self.call("Gather", table, index)
        return self.call("GatherND", table, self.call("Unsqueeze", index, self.integers([-1])), batch_dims=shared)

    def _scatter(self, node: Node, rows: str, index: str) -> str:
        """ScatterND would fit better, but its threads race where an index is repeated."""
        shared, given = node.attrs["shared"], node.args[0].shape
        row = node.shape[shared + 1 :]
        index = self.reshaped(self.checked(index, node.attrs["size"]), (*node.args[1].shape, *[1] * len(row)))
        listed = self._shape((*node.shape[:shared], -1, *row))
        index, rows = (
            self.call("Reshape", each, listed) for each in (self.call("Expand", index, self._shape(given)), rows)
        )
        return self.call("ScatterElements", self._filled(0, node), index, rows, axis=shared, reduction="add")

    def _top(self, node: Node, x: str) -> str:
        axis, infinity = node.attrs["axis"], self.constant(np.array(np.inf, NUMPY_DTYPES[node.args[0].dtype]))
        keys = self.call("Where", self.call("IsNaN", x), infinity, x)
        count = self.call("Min", self.integers([node.attrs["k"]]), self._shape(node.shape[axis : axis + 1]))
        self.nodes.append(helper.make_node("TopK", [keys, count], [self.fresh("top"), self.fresh("at")], axis=axis))
        places = self.nodes[-1].output[1]
        return self.call(
            "ScatterElements", self._filled(0, node), places, self.call("Equal", places, places), axis=axis
        )

    def _sliding(self, node: Node, x: str, *weights: str) -> str:
        attrs = node.attrs
        options = {"strides": attrs["stride"], "group": attrs.get("groups"), "kernel_shape": attrs.get("size")}
        if node.op is library.transposed_convolution:
            options |= {"pads": attrs["padding"] * 2, "output_padding": attrs["output_padding"]}
        else:
            options["pads"] = [pair[side] for side in (0, 1) for pair in attrs["padding"]]
        if not weights and library.own_padding(node)[0]:  # a pool's own padding must be less than its window
            fill = self.constant(np.array(-np.inf if node.op is library.max_pool else 0, NUMPY_DTYPES[node.dtype]))
            x = self.call("Pad", x, self.integers(options.pop("pads")), fill, self.integers(range(2, node.rank)))
        options |= {"count_include_pad": 1} if node.op is library.avg_pool else {"dilations": attrs["dilation"]}
        return self.call(_SLIDING[node.op], x, *weights, **options)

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
        split, inner = count + node.attrs["sequences"], Writer(self._numbers, self.sizes)
        stepped = [self.fresh("step") for _ in range(split)]
        results = inner._written(body, dict(zip(body.named_inputs(), [*stepped, *args[split:]], strict=True)))
        inputs = [_typed(name, each.type) for name, each in zip(stepped, body.inputs, strict=False)]
        pairs = zip(results, body.outputs.values(), strict=True)
        outputs = [_typed(inner.call("Identity", name), each.type) for name, each in pairs]
        operands = list(args[:split])
        if split == count:  # a Scan takes its length from a sequence
            operands.append(self._counted(length))
            inputs.append(_typed(self.fresh("time"), Type("i64")))
        names, direction = [self.fresh("Scan") for _ in outputs], [int(node.attrs["reverse"])]
        constants = [numpy_helper.from_array(value, name) for name, value in inner.constants.items()]
        attributes: dict[str, Any] = {
            "body": helper.make_graph(inner.nodes, self.fresh("body"), inputs, outputs, constants),
            "num_scan_inputs": len(operands) - count,
            "scan_input_directions": direction * (len(operands) - count),
            "scan_output_directions": direction * (len(outputs) - count) or None,
        }
        self.nodes.append(helper.make_node("Scan", operands, names, **attributes))
        return names


def _typed(name: str, type: Type) -> onnx.ValueInfoProto:
    return value_info(name, NUMPY_DTYPES[type.dtype], type.shape)
