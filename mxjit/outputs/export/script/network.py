"""The script's `nn.Module`, and its other functions that come from IR."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.naming import Names
from mxjit.ir.node import Node
from mxjit.model.program import Init
from mxjit.outputs.export.model import ExportedModel
from mxjit.outputs.export.products import with_plain_products
from mxjit.outputs.export.script.expressions import dropout
from mxjit.outputs.export.script.names import GLOBALS, MODULE_ATTRIBUTES, laid_out, literal
from mxjit.outputs.export.script.statements import function_body
from mxjit.passes.graphs import forward_graph
from mxjit.passes.objective import head_of, without_head
from mxjit.reading.step_names import with_names_in_loops

_HEADS = {"sigmoid": "torch.sigmoid({})", "softmax": "torch.softmax({}, dim=-1)"}


def attribute_names(model: ExportedModel) -> dict[str, str]:
    """What the module calls each parameter and constant."""
    names = Names(MODULE_ATTRIBUTES)
    return {name: names.fresh(name) for name in model.program.graph.named_inputs("param", "constant")}


def argument_names(model: ExportedModel, names: Names | None = None) -> dict[str, str]:
    """What `forward` calls each input."""
    names = names or Names(GLOBALS)
    names.fresh("target")  # training keeps the target's scaling beside those of the inputs
    return {name: names.fresh(name) for name in model.inputs}


def model_class(model: ExportedModel, extra: Sequence[str] = (), *, xavier: bool = False) -> str:
    """`class Model`, with `extra` at the end of its constructor."""
    program, attributes, names = model.program, attribute_names(model), Names(GLOBALS)
    arguments = argument_names(model, names)
    listed = ", ".join(arguments.values())
    shapes = (f"{arguments[name]} is {_batch_shape(program.shapes('data')[name])}" for name in model.inputs)

    made = [
        f"self.{attributes[name]} = {_parameter(program.inits[name], shape, xavier)}"
        for name, shape in program.shapes("param").items()
    ]
    for name in program.shapes("constant"):
        opening = f"self.register_buffer({literal(attributes[name])}, torch.tensor("
        made += laid_out(opening, np.asarray(model.constants[name], float), ", dtype=torch.float64), persistent=False)")

    sample = _with_dropout(program.graph)
    head = head_of(sample)
    inputs = {name: f"self.{each}" for name, each in attributes.items()} | arguments
    inputs |= dict.fromkeys([reserved.ROW_KEY, reserved.DRAW], "None")  # torch draws the random numbers
    inputs[reserved.TRAINING] = f"{arguments[model.inputs[0]]}.new_tensor(float(self.training))"
    batched = with_names_in_loops(_batched(without_head(sample) if head else sample), program.formula)
    body = function_body(batched, inputs, arguments[model.inputs[0]], names)
    methods = [_defined("__init__(self)", ["super().__init__()", *made, *extra])]
    if head:
        methods.append(_defined(f"logits(self, {listed})", body))
        body = [f"return {_HEADS[head].format(f'self.logits({listed})')}"]
    methods.append(_defined(f"forward(self, {listed})", body))
    about = f'"""FORMULA for a batch: {", ".join(shapes)}, and the result is {_batch_shape(program.result_shape)}."""'
    return "\n".join(
        ["class Model(nn.Module):", *_indented([about, *(line for each in methods for line in ["", *each])])]
    )


def function_of(name: str, about: str, sample: Graph, arguments: Sequence[str]) -> str:
    """A function of batches, from a graph of one sample whose inputs are all data."""
    names = Names(GLOBALS)
    inputs = dict(zip(sample.named_inputs(), map(names.fresh, arguments), strict=True))
    body = function_body(_batched(sample), inputs, arguments[0], names)
    return "\n".join(_defined(f"{name}({', '.join(arguments)})", [f'"""{about}"""', *body]))


def _batched(sample: Graph) -> Graph:
    return with_plain_products(forward_graph(sample, "f64"))


def _defined(signature: str, body: Sequence[str]) -> list[str]:
    return [f"def {signature}:", *_indented(body)]


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _batch_shape(shape: Sequence[int]) -> str:
    return f"({', '.join(['batch', *map(str, shape)])}{',' * (not shape)})"


def _parameter(init: Init, shape: tuple[int, ...], xavier: bool) -> str:
    if init.kind == "fill":
        return f"nn.Parameter(torch.full({literal(shape)}, {literal(float(init.value))}))"
    if init.kind == "normal":
        return f"nn.Parameter({literal(init.value)} * torch.randn({literal(shape)}))"
    if xavier and init.kind == "bias":
        return f"nn.Parameter(torch.zeros({literal(shape)}))"
    if xavier:
        return f"xavier({literal(shape)}, fan_in={literal(init.fan_in)}, fan_out={literal(init.fan_out)})"
    return f"kaiming({literal(shape)}, fan_in={literal(init.fan_in)})"


def _with_dropout(sample: Graph) -> Graph:
    """Each `x * select(uniform < training * rate, 0, …)` as one op."""

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not ops.mul or node.args[1].op is not ops.select or node.args[0].shape != node.shape:
            return None
        dropped = node.args[1].args[0]
        if dropped.op is not ops.lt or dropped.args[0].op is not ops.uniform or dropped.args[1].op is not ops.mul:
            return None
        rate = ops.value_of(dropped.args[1].args[1])
        return None if rate is None else dropout(args[0], rate=rate)

    return sample.rewrite(visit)
