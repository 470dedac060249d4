"""A model as ONNX, written straight from the IR. Each input and output carries its own description."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from mxjit.ir import ops, reserved
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array, DType, N, Shape
from mxjit.model.fitted import FittedModel
from mxjit.outputs.export.model import ExportedModel, data_inputs
from mxjit.outputs.export.onnx.writer import Writer, value_info
from mxjit.passes.graphs import forward_graph

OPSET, IR_VERSION = 18, 8
# Protocol buffers hold no more.
MAX_BYTES = 2**31 - 2**24
# A feature whose mean is more deviations than this from zero would lose its digits in float32.
FARTHEST_IN_FLOAT32 = 100


def onnx_model(exported: FittedModel | ExportedModel) -> onnx.ModelProto:
    if isinstance(exported, ExportedModel):
        builder = _Builder(exported, dict.fromkeys(exported.inputs, "one entry for each sample"))
        shape: Shape = (N, *exported.program.result_shape)
        builder.output("result", builder.result(), shape, "the formula's result for each sample")
        return builder.finished({})
    fit = exported
    model = ExportedModel(fit.program, fit.params, fit.constants, _precision(fit), data_inputs(fit.program))
    builder = _Builder(model, {name: _describe(fit, name) for name in model.inputs})
    if fit.groups:
        builder.choose_by_group(f"the place of each sample's {fit.by} in the metadata entry `groups`")
    if (vector := fit.preparation.request.vector) in model.inputs:
        builder.values[vector] = _prepared(fit, builder, vector)
    (_numbers if fit.classes is None else _classes)(fit, builder)
    facts: dict[str, object] = {
        "features": fit.features,
        "target": fit.preparation.target.columns,
        "classes": fit.classes,
    }
    if fit.preparation.request.sequence and vector is not None:
        facts["padding"] = [each.preparation.padding.tolist() for each in fit.groups.values()]
    return builder.finished(facts | {"columns": fit.preparation.request.inputs, "groups": list(fit.groups)})


class _Builder:
    def __init__(self, model: ExportedModel, descriptions: Mapping[str, str]) -> None:
        self.model, self.dtype, self.writer = model, NUMPY_DTYPES[model.dtype], Writer()
        self.sample = _for_inference(model.program.graph)
        arrays = {**model.params, **model.constants}
        if sum(map(np.size, arrays.values())) * self.dtype.itemsize > MAX_BYTES:
            raise OptionError("an ONNX file holds at most 2 GB of weights", help="export to .py, or use save")
        self._taken = set(self.sample.named_inputs())
        shapes = model.program.shapes("data")
        self.inputs = [value_info(name, self.dtype, (N, *shapes[name]), descriptions[name]) for name in model.inputs]
        self.outputs: list[onnx.ValueInfoProto] = []
        self._group: str | None = None
        self.values = {name: name for name in model.inputs}
        for name, node in self.sample.named_inputs("param", "constant").items():
            if self.sample.users[node] or node in self.sample.outputs.values():
                self.values[name] = self.writer.constant(np.asarray(arrays[name], self.dtype), name)
        self.writer.batch = self.writer.call("Shape", model.inputs[0], end=1)

    def constant(self, value: Any) -> str:
        return self.writer.constant(np.asarray(value, self.dtype))

    def choose_by_group(self, about: str) -> None:
        """Each sample takes its own parameters, which makes them data."""
        group = self._group = self._unused("group")
        self.inputs.append(value_info(group, np.dtype(np.int64), (N,), about))
        for name in self.model.params:
            if name in self.values:
                self.values[name] = self.writer.call("Gather", self.values[name], group)
        self.sample = self.sample.rewrite(
            lambda node, args: node.rebuilt((), role="data") if node.attrs.get("role") == "param" else None
        )

    def of_group(self, values: Sequence[Any], shape: tuple[int, ...]) -> str:
        """Each sample's own among the groups' values; without groups, the only one."""
        if self._group is None:
            return self.constant(values[0])
        return self.writer.call("Gather", self.constant([np.broadcast_to(each, shape) for each in values]), self._group)

    def result(self) -> str:
        return self.applied(self.sample, self.values)

    def applied(self, sample: Graph, values: Mapping[str, str]) -> str:
        return self.writer.graph(forward_graph(sample, self.model.dtype), values)[0]

    def output(self, name: str, value: str, shape: Shape, about: str, dtype: np.dtype[Any] | None = None) -> None:
        name = self.writer.call("Identity", value, name=self._unused(name))
        self.outputs.append(value_info(name, self.dtype if dtype is None else dtype, shape, about))

    def finished(self, facts: Mapping[str, object]) -> onnx.ModelProto:
        writer = self.writer
        graph = helper.make_graph(writer.nodes, "formula", self.inputs, self.outputs, writer.initializers)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="mxjit")
        described = {each.name: each.doc_string for each in self.inputs}
        facts = {"formula": self.model.program.formula, "inputs": described, **facts}
        helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items() if value})
        return model

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name


def _for_inference(sample: Graph) -> Graph:
    """Without dropout."""

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.uniform:
            return ops.full(1.0, node.shape, node.dtype)
        return ops.number(0.0) if node.op is ops.input_ and node.attrs["name"] == reserved.TRAINING else None

    def everywhere(graph: Graph) -> Graph:
        return graph.map_bodies(everywhere).rewrite(visit)

    return everywhere(sample)


def _precision(fit: FittedModel) -> DType:
    """The weights are in the file's units, so float32 must hold those units well."""
    preparations = (each.preparation for each in fit.groups.values() or [fit])
    is_far = any(np.any(np.abs(each.shift) > FARTHEST_IN_FLOAT32 * each.scale) for each in preparations)
    return "f64" if fit.preparation.request.inputs or is_far else fit.dtype


def _describe(fit: FittedModel, name: str) -> str:
    request = fit.preparation.request
    if name != request.vector:
        header = request.inputs[name]
        return f"the column {header}" + fit.preparation.report[header].removeprefix(f"input {name}")
    about = (
        "the metadata entry `features` names the entries: numbers as in the file, NaN if missing; categories as 0 or 1"
    )
    if request.window:
        return f"{about}; from the {request.window} rows before the one predicted, oldest first"
    if request.sequence:
        padding = "its group's row of the metadata entry `padding`" if fit.groups else fit.preparation.padding.tolist()
        return f"{about}; a sequence ends at the last step, and each step before its first is {padding}"
    return about


def _prepared(fit: FittedModel, builder: _Builder, vector: str) -> str:
    """The feature vector with its gaps filled and, where the weights expect it, standardised."""
    fits, shape, call = list(fit.groups.values()) or [fit], fit.preparation.shapes[vector], builder.writer.call
    fills = builder.of_group([np.resize(each.preparation.blank_step, shape) for each in fits], shape)
    value = call("Where", call("IsNaN", vector), fills, vector)
    if not fit.standardised:
        return value
    shift = builder.of_group([each.preparation.shift if each.standardised else 0 for each in fits], shape)
    scale = builder.of_group([each.preparation.scale if each.standardised else 1 for each in fits], shape)
    return call("Div", call("Sub", value, shift), scale)


def _numbers(fit: FittedModel, builder: _Builder) -> None:
    value, shape, writer = builder.result(), fit.program.result_shape, builder.writer
    if fit.transform:
        (name,), flat = fit.transform.inverse.named_inputs(), writer.reshaped(value, (N,))
        writer.batch = writer.call("Shape", flat)
        value = builder.applied(fit.transform.inverse, {name: flat})
    batched: Shape = (N,) if shape == (1,) else (N, *shape)
    about = f"{', '.join(fit.preparation.target.columns)}, in the file's units"
    builder.output("prediction", writer.reshaped(value, batched), batched, about)


def _classes(fit: FittedModel, builder: _Builder) -> None:
    target, writer = fit.preparation.target, builder.writer
    assert target.classes is not None
    leading: Shape = (N, len(target.columns)) if len(target.columns) > 1 else (N,)
    is_binary = math.prod(fit.program.result_shape) == len(target.columns)
    chances = writer.reshaped(builder.result(), (*leading, 1 if is_binary else len(target.classes)))
    if is_binary:
        chances = writer.call("Concat", writer.call("Sub", builder.constant(1), chances), chances, axis=-1)
    about = "the probability of each class in the metadata entry `classes`"
    builder.output("probabilities", chances, (*leading, len(target.classes)), about)
    labels: Array = target.decode(np.arange(len(target.classes)))
    if labels.dtype.kind not in "bif":
        labels = np.array([str(label) for label in labels], object)
    label = writer.call("Gather", writer.constant(labels), writer.call("ArgMax", chances, axis=-1, keepdims=0))
    builder.output("label", label, leading, "the likeliest class", labels.dtype)
