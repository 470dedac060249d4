"""The script's `nn.Module`, and its other functions that come from IR."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mxjit.ir import reserved
from mxjit.ir.graph import Graph
from mxjit.ir.naming import Names
from mxjit.ir.node import Node
from mxjit.ir.types import N
from mxjit.model.program import Init
from mxjit.outputs.export.model import ExportedModel
from mxjit.outputs.export.script.expressions import TRAINING, Frame
from mxjit.outputs.export.script.idioms import with_idioms
from mxjit.outputs.export.script.names import GLOBALS, MODULE_ATTRIBUTES, WIDTH, laid_out, literal, wrapped
from mxjit.outputs.export.script.statements import function_body
from mxjit.outputs.export.script.training_mode import IS_TRAINING, with_torchs_modes
from mxjit.passes.graphs import forward_graph
from mxjit.passes.objective import head_of, without_head
from mxjit.reading.step_names import with_names_in_loops

_HEADS = {"sigmoid": "torch.sigmoid({})", "softmax": "torch.softmax({}, dim=-1)"}


def attribute_names(model: ExportedModel) -> dict[str, str]:
    """What the module calls each parameter, constant and statistic."""
    names = Names(MODULE_ATTRIBUTES)
    return {name: names.fresh(name) for name in model.program.graph.named_inputs("param", "constant", "statistic")}


def argument_names(model: ExportedModel, names: Names | None = None) -> dict[str, str]:
    """What `forward` calls each input."""
    names = names or Names(GLOBALS)
    names.fresh("target")  # training keeps the target's scaling beside those of the inputs
    return {name: names.fresh("lengths" if name == reserved.LENGTH else name) for name in model.inputs}


def model_class(model: ExportedModel, extra: Sequence[str] = (), *, xavier: bool = False) -> str:
    """`class Model`, with `extra` at the end of its constructor."""
    program, sample = model.program, with_torchs_modes(model.program.graph)
    methods = [_defined("__init__(self)", ["super().__init__()", *_made(model, xavier), *extra])]
    if head := None if model.results else head_of(sample):
        listed = ", ".join(argument_names(model).values())
        methods.append(_method("logits", model, without_head(sample)))
        methods.append(
            _defined(f"forward(self, {listed})", [f"return {_HEADS[head].format(f'self.logits({listed})')}"])
        )
    else:
        methods.append(_method("forward", model, sample))
    if program.objective is not None:
        methods.append(_method("loss", model, with_torchs_modes(program.objective), '"""For each sample."""'))
    lines = [*_about(model), *(line for each in methods for line in ["", *each])]
    return "\n".join(["class Model(nn.Module):", *_indented(lines)])


def _method(name: str, model: ExportedModel, sample: Graph, *about: str) -> list[str]:
    names = Names(GLOBALS)
    arguments = argument_names(model, names)
    frame = _frame(model, arguments, names)
    arguments |= {reserved.TARGET: "target"} if reserved.TARGET in sample.named_inputs() else {}
    inputs = {symbol: f"self.{each}" for symbol, each in attribute_names(model).items()} | arguments
    inputs |= dict.fromkeys([reserved.ROW_KEY, reserved.DRAW], "None")  # torch draws the random numbers
    inputs |= {reserved.TRAINING: f"{frame.like}.new_tensor(float({TRAINING}))", IS_TRAINING: TRAINING}
    graph = model.program.graph
    inner = {node: symbol for node, symbol in graph.names.items() if node not in graph.users}
    batched = with_names_in_loops(_batched(sample), model.program.formula, inner)
    statements = function_body(batched, inputs, frame, names, as_tuple=bool(model.results))
    body = [line for statement in statements for line in wrapped(statement, " " * 8)]
    signature = f"{name}(self, {', '.join(arguments.values())})"
    return _defined(
        signature, [*about, *_lengths(model, arguments, frame, body), *_as_floats(model, frame, body), *body]
    )


def function_of(name: str, about: str, sample: Graph, arguments: Sequence[str]) -> str:
    """A function of batches, from a graph of one sample whose inputs are all data."""
    names = Names(GLOBALS)
    inputs = dict(zip(sample.named_inputs(), map(names.fresh, arguments), strict=True))
    body = function_body(_batched(sample), inputs, Frame(arguments[0], {N: f"len({arguments[0]})"}, {}), names)
    return "\n".join(_defined(f"{name}({', '.join(arguments)})", [f'"""{about}"""', *body]))


def _batched(sample: Graph) -> Graph:
    return with_idioms(forward_graph(sample, "f64"))


def _made(model: ExportedModel, xavier: bool) -> Iterator[str]:
    program, attributes = model.program, attribute_names(model)
    for name, shape in program.shapes("param").items():
        yield f"self.{attributes[name]} = {_parameter(program.inits[name], shape, xavier)}"
    for name, shape in program.shapes("statistic").items():
        yield f"self.register_buffer({literal(attributes[name])}, {_filled(shape, program.inits[name].value)})"
    for name in program.shapes("constant"):
        opening = f"self.register_buffer({literal(attributes[name])}, torch.tensor("
        yield from laid_out(
            opening, np.asarray(model.constants[name], float), ", dtype=torch.float64), persistent=False)"
        )


def _frame(model: ExportedModel, arguments: Mapping[str, str], names: Names) -> Frame:
    graph, first = model.program.graph, arguments[model.inputs[0]]
    floats = [arguments[name] for name in model.inputs if graph.named_inputs()[name].dtype == "f64"]
    floats += [f"self.{attribute_names(model)[name]}" for name in graph.named_inputs("param")]
    like = floats[0] if floats else f"{first}.{'double' if model.dtype == 'f64' else 'float'}()"
    return Frame(
        like, {N: f"len({first})"} | {size: names.fresh(size) for size in model.lengths}, model.program.longest
    )


def _lengths(model: ExportedModel, arguments: Mapping[str, str], frame: Frame, body: Sequence[str]) -> Iterator[str]:
    """Read the free lengths that the body needs off the inputs, and check them."""
    for size, (symbol, axis) in model.lengths.items():
        name, most = frame.sizes[size], frame.longest.get(size)
        if most is not None or any(re.search(rf"(?<![.\w]){name}\b", line) for line in body):
            yield f"{name} = {arguments[symbol]}.shape[{axis}]"
        if most is not None:
            yield f"if {name} > {literal(most)}:"
            fault = f"{arguments[symbol]} may have a length of {literal(most)} at most, not {{{name}}}"
            yield f'    raise ValueError(f"{fault}")'


def _as_floats(model: ExportedModel, frame: Frame, body: Sequence[str]) -> list[str]:
    """Numbers take the dtype of the first input, so it must not stay an integer, as a step or a length may arrive."""
    like, cast = frame.like, "double" if model.dtype == "f64" else "float"
    lends_dtype = like.isidentifier() and any(f"{like}.new_" in line or f"{like}.dtype" in line for line in body)
    return [f"{like} = {like} if {like}.is_floating_point() else {like}.{cast}()"] * lends_dtype


def _about(model: ExportedModel) -> list[str]:
    def shape_of(node: Node) -> str:
        sizes = list(map(str, node.shape))
        return f"({', '.join(['batch', *sizes])}{',' * (not sizes)}){' of integers' * (node.dtype == 'i64')}"

    nodes, results = model.program.graph.named_inputs(), map(shape_of, model.outputs.values())
    given = ", ".join(f"{argument} is {shape_of(nodes[name])}" for name, argument in argument_names(model).items())
    names = map(Names(()).fresh, model.results)
    listed = ", ".join(f"{name} {shape}" for name, shape in zip(names, results, strict=False))
    returned = f"the results are {listed}" if listed else f"the result is {next(results)}"
    return textwrap.wrap(f'"""FORMULA for a batch: {given}, and {returned}."""', WIDTH - 4)


def _defined(signature: str, body: Sequence[str]) -> list[str]:
    return [f"def {signature}:", *_indented(body)]


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _filled(shape: tuple[int, ...], value: float) -> str:
    if value in (0, 1):
        return f"torch.{'ones' if value else 'zeros'}({literal(shape[0] if len(shape) == 1 else shape)})"
    return f"torch.full({literal(shape)}, {literal(float(value))})"


def _parameter(init: Init, shape: tuple[int, ...], xavier: bool) -> str:
    if init.kind == "fill":
        return f"nn.Parameter({_filled(shape, init.value)})"
    if init.kind == "normal":
        return f"nn.Parameter({literal(init.value)} * torch.randn({literal(shape)}))"
    if xavier and init.kind == "bias":
        return f"nn.Parameter({_filled(shape, 0)})"
    if xavier:
        return f"xavier({literal(shape)}, fan_in={literal(init.fan_in)}, fan_out={literal(init.fan_out)})"
    return f"kaiming({literal(shape)}, fan_in={literal(init.fan_in)})"
