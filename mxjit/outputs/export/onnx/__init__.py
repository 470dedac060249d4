"""A model as ONNX, written straight from the IR. Each input and output carries its own description."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.types import NUMPY_DTYPES, Array, DType, N, Shape
from mxjit.model.fitted import FittedModel
from mxjit.outputs.export.model import ExportedModel
from mxjit.outputs.export.onnx.files import serialized
from mxjit.outputs.export.onnx.writer import Writer, value_info
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.batching import vectorize
from mxjit.passes.graphs import forward_graph
from mxjit.passes.modes import in_mode
from mxjit.passes.solves.building import has_solves

OPSET, IR_VERSION = 18, 8
# A feature whose mean is more deviations than this from zero would lose its digits in float32.
FARTHEST_IN_FLOAT32 = 100


def onnx_model(exported: FittedModel | ExportedModel, path: Path | None) -> tuple[bytes, dict[Path, bytes]]:
    if has_solves(exported.program.graph):
        raise OptionError(
            "ONNX cannot solve differential or implicit equations", help="export a .py script, or use save"
        )
    return _of_module(exported, path) if isinstance(exported, ExportedModel) else _of_fit(exported, path)


def _of_module(model: ExportedModel, path: Path | None) -> tuple[bytes, dict[Path, bytes]]:
    about = dict.fromkeys(model.inputs, "one entry for each sample")
    for name, limit in index_limits(model.program.graph).items():
        about[name] = f"for each sample, whole numbers from 0 to below {limit}"
    builder = _Builder(model, about)
    for name, value, node in zip(model.results or ["result"], builder.results(), model.outputs.values(), strict=True):
        builder.output(name, value, (N, *node.shape), "the formula's result for each sample")
    return builder.finished(path, {"longest": dict(model.program.longest)})


def _of_fit(fit: FittedModel, path: Path | None) -> tuple[bytes, dict[Path, bytes]]:
    model = ExportedModel.of(fit, _precision(fit))
    builder = _Builder(model, {name: _describe(fit, name) for name in model.inputs})
    if fit.groups:
        builder.choose_by_group(len(fit.groups), f"the place of each sample's {fit.by} in the metadata entry `groups`")
    if (vector := fit.preparation.request.vector) in model.inputs:
        builder.values[vector] = _prepared(fit, builder, vector)
    (_numbers if fit.classes is None else _classes)(fit, builder)
    facts: dict[str, object] = {
        "features": fit.features,
        "target": fit.preparation.target.columns,
        "classes": fit.classes,
        "levels": {name: each.levels for name, each in fit.preparation.lookups.items() if each.levels},
        "longest": dict(model.program.longest),
    }
    if fit.preparation.request.marks_steps and vector is not None:
        facts["padding"] = [each.preparation.padding.tolist() for each in fit.groups.values()]
    return builder.finished(path, facts | {"columns": fit.preparation.request.inputs, "groups": list(fit.groups)})


class _Builder:
    def __init__(self, model: ExportedModel, descriptions: Mapping[str, str]) -> None:
        self.model, self.dtype, self.writer = model, NUMPY_DTYPES[model.dtype], Writer()
        self.sample = in_mode(model.program.graph, training=False)
        arrays, nodes = {**model.params, **model.constants, **model.statistics}, self.sample.named_inputs()
        self._taken = set(nodes)
        dtypes = {"f64": self.dtype, "i64": NUMPY_DTYPES["i64"]}
        self.inputs = [
            value_info(name, dtypes[nodes[name].dtype], (N, *nodes[name].shape), descriptions[name])
            for name in model.inputs
        ]
        self.outputs: list[onnx.ValueInfoProto] = []
        self._group: str | None = None
        self.values = {name: name for name in model.inputs}
        for name, node in self.sample.named_inputs("param", "constant", "statistic").items():
            if self.sample.users[node] or node in self.sample.outputs.values():
                self.values[name] = self.writer.constant(np.asarray(arrays[name], self.dtype), name)
        for size, (name, axis) in {N: (model.inputs[0], 0), **model.lengths}.items():
            self.writer.sizes[size] = self.writer.call("Shape", name, start=axis, end=axis + 1)
        for size, most in model.program.longest.items():
            # ONNX has no assertion, but a look-up beyond a table fails.
            allowed = self.writer.integers(range(most + 1))
            self.writer.sizes[size] = self.writer.call("Gather", allowed, self.writer.sizes[size])

    def constant(self, value: Any) -> str:
        return self.writer.constant(np.asarray(value, self.dtype))

    def choose_by_group(self, count: int, about: str) -> None:
        """Each sample takes its own parameters, which makes them data."""
        group = self._unused("group")
        self.inputs.append(value_info(group, np.dtype(np.int64), (N,), about))
        group = self._group = self.writer.checked(group, count)
        for name in self.sample.named_inputs("param", "statistic"):
            if name in self.values:
                self.values[name] = self.writer.call("Gather", self.values[name], group)
        self.sample = self.sample.rewrite(
            lambda node, args: (
                node.rebuilt((), role="data") if node.attrs.get("role") in ("param", "statistic") else None
            )
        )

    def of_group(self, values: Sequence[Any], shape: tuple[int, ...]) -> str:
        """Each sample's own among the groups' values; without groups, the only one."""
        if self._group is None:
            return self.constant(values[0])
        return self.writer.call("Gather", self.constant([np.broadcast_to(each, shape) for each in values]), self._group)

    def results(self) -> list[str]:
        return self.applied(self.sample, self.values)

    def applied(self, sample: Graph, values: Mapping[str, str]) -> list[str]:
        return self.writer.graph(forward_graph(sample, self.model.dtype), values)

    def output(self, name: str, value: str, shape: Shape, about: str, dtype: np.dtype[Any] | None = None) -> None:
        name = self.writer.call("Identity", value, name=self._unused(name))
        self.outputs.append(value_info(name, self.dtype if dtype is None else dtype, shape, about))

    def finished(self, path: Path | None, facts: Mapping[str, object]) -> tuple[bytes, dict[Path, bytes]]:
        graph = helper.make_graph(self.writer.nodes, "formula", self.inputs, self.outputs)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="mxjit")
        described = {each.name: each.doc_string for each in self.inputs}
        facts = {"formula": self.model.program.formula, "inputs": described, **facts}
        helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items() if value})
        return serialized(model, self.writer.constants, path)

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _precision(fit: FittedModel) -> DType:
    """The weights are in the file's units, so float32 must hold those units well."""
    preparations = (each.preparation for each in fit.groups.values() or [fit])
    is_far = any(np.any(np.abs(each.shift) > FARTHEST_IN_FLOAT32 * each.scale) for each in preparations)
    preparation = fit.preparation
    convolves = any(node.op is ops.windows for node, _ in runs(fit.program.graph))
    # Row numbers are integers, and an image is for a network.
    measured = [name for name in preparation.request.inputs if name not in preparation.lookups]
    has_column = any(len(preparation.shapes[name]) < 2 or not convolves for name in measured)
    return "f64" if has_column or is_far else fit.dtype


def _describe(fit: FittedModel, name: str) -> str:
    request = fit.preparation.request
    if name == reserved.LENGTH:
        return "how many steps each sequence has; it starts at the first, and any finite numbers fill it up"
    if (lookup := fit.preparation.lookups.get(name)) and lookup.levels:
        about = f"the place of the column {request.inputs[name]}'s label in the metadata entry `levels`"
        return f"{about}, or {lookup.rows} for a new label"
    if name != request.vector:
        header = request.inputs[name]
        return f"the column {header}" + fit.preparation.report[header].removeprefix(f"input {name}")
    about = (
        "the metadata entry `features` names the entries: numbers as in the file, NaN if missing; categories as 0 or 1"
    )
    if request.window:
        return f"{about}; from the {request.window} rows before the one predicted, oldest first"
    if request.marks_steps:
        padding = "its group's row of the metadata entry `padding`" if fit.groups else fit.preparation.padding.tolist()
        return f"{about}; a sequence ends at the last step, and each step before its first is {padding}"
    return about


def _prepared(fit: FittedModel, builder: _Builder, vector: str) -> str:
    """The feature vector with its gaps filled and, where the weights expect it, standardised."""
    fits, shape, call = list(fit.groups.values()) or [fit], fit.preparation.shapes[vector], builder.writer.call
    shape = (1, *shape[1:]) if vector in fit.preparation.request.masked else shape
    fills = builder.of_group([np.resize(each.preparation.blank_step, shape) for each in fits], shape)
    value = call("Where", call("IsNaN", vector), fills, vector)
    if not fit.standardised:
        return value
    shift = builder.of_group([each.preparation.shift if each.standardised else 0 for each in fits], shape)
    scale = builder.of_group([each.preparation.scale if each.standardised else 1 for each in fits], shape)
    return call("Div", call("Sub", value, shift), scale)


def _numbers(fit: FittedModel, builder: _Builder) -> None:
    (value,), writer, lead = builder.results(), builder.writer, _samples(fit, builder)
    shape = builder.model.outputs[reserved.RESULT].shape
    if fit.transform:
        inverse = fit.transform.inverse
        (name,) = inverse.named_inputs()
        for size in reversed(shape):
            inverse = vectorize(inverse, [name], size)
        (value,) = builder.applied(inverse, {name: value})
    batched = lead if fit.step_shape == (1,) else (N, *shape)
    columns = fit.preparation.target.columns
    about = f"{', '.join(columns)}, in the file's units" if columns else "the formula's result"
    builder.output("prediction", writer.reshaped(value, batched), batched, about)


def _samples(fit: FittedModel, builder: _Builder) -> Shape:
    """The axes along which there is a prediction for each entry."""
    return (N, *builder.model.outputs[reserved.RESULT].shape[: fit.preparation.request.stepwise])


def _classes(fit: FittedModel, builder: _Builder) -> None:
    target, writer = fit.preparation.target, builder.writer
    assert target.classes is not None
    leading = _samples(fit, builder) + ((len(target.columns),) if len(target.columns) > 1 else ())
    is_binary = math.prod(fit.step_shape) == len(target.columns)
    chances = writer.reshaped(builder.results()[0], (*leading, 1 if is_binary else len(target.classes)))
    if is_binary:
        chances = writer.call("Concat", writer.call("Sub", builder.constant(1), chances), chances, axis=-1)
    about = "the probability of each class in the metadata entry `classes`"
    builder.output("probabilities", chances, (*leading, len(target.classes)), about)
    labels: Array = target.decode(np.arange(len(target.classes)))
    if labels.dtype.kind not in "bif":
        labels = np.array([str(label) for label in labels], object)
    label = writer.call("Gather", writer.constant(labels), writer.call("ArgMax", chances, axis=-1, keepdims=0))
    builder.output("label", label, leading, "the likeliest class", labels.dtype)
