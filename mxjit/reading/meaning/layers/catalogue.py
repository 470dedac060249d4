"""What each layer computes, and the options that it takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.node import Node
from mxjit.language import tree, vocabulary
from mxjit.reading.meaning import functions
from mxjit.reading.meaning.desugaring.cells import SUMMARIES, every_step, says_which_steps
from mxjit.reading.meaning.equations import Copy, Equations
from mxjit.reading.meaning.expressions import Scope
from mxjit.reading.meaning.layers import attention, vision
from mxjit.reading.meaning.layers.instance import Instance, instantiate
from mxjit.reading.meaning.references import Reference, ungrouped

_ATTENTIONS = ("Attention", "CausalAttention", "MultiHeadAttention")


def lower_layer(caller: Equations, call: tree.Call, scope: Scope) -> Node:
    layer = _instance(caller, call, scope)
    with caller.shared.within(Copy(positions=caller.positions(call, scope))):
        return _LAYERS[call.function].build(layer)


def takes_head(right: tree.Node) -> bool:
    """Whether a whole right side is a layer whose last step is linear, with a size that the target decides."""
    call = ungrouped(right)
    if not isinstance(call, tree.Call) or call.defined:
        return False
    sized = call.function == "Linear" and (call.arguments[1:] or any(each.name != "bias" for each in call.keywords))
    return call.function in (*SUMMARIES, "MLP", "Linear") and not sized


def with_head(caller: Equations, features: Node) -> Node:
    """The linear head of a formula that is just one layer."""
    call = ungrouped(caller.plan.result.right)
    if call.function not in SUMMARIES:
        return features
    name = caller.shared.instances.get(("", call.span)) or f"{call.function.lower()}_{call.label}"
    caller.shared.names[features] = name
    return _affine(Instance(call.function, name, call.span, caller.shared, [], {}), features, "_y")


def _instance(caller: Equations, call: tree.Call, scope: Scope) -> Instance:
    count = 1
    if call.function in _ATTENTIONS:
        count = sum(not isinstance(each, tree.Number) for each in call.arguments[:3])
    if count < 1:
        raise FormulaError(f"{call.function} needs an input", at=caller.place(call))
    reads_steps = call.function in (*SUMMARIES, *_ATTENTIONS, "Conv", "Conv1d")
    operands = [caller.lower(_as_sequence(each) if reads_steps else each, scope) for each in call.arguments[:count]]
    accepted = _LAYERS[call.function].options.split()
    return instantiate(caller, _sizes_by_name(caller, call, count), scope, operands, accepted)


def _sizes_by_name(caller: Equations, call: tree.Call, operands: int) -> tree.Call:
    """Refuse an option that is a free symbol, which would become a parameter. `MLP(x, 32, 16)` lists its sizes."""
    rest: Sequence[Any] = call.arguments[operands:]
    valued = {*caller.values, *caller.plan.sizes, *caller.shared.options.constants}
    for each in (each for each in rest if isinstance(each, Reference) and each.name not in valued):
        problem = f"{call.function} takes a number here, and {each.name} has no value"
        help = f"add {each.name} = …, or join several inputs as [a, b]"
        raise FormulaError(problem, at=caller.place(each), help=help)
    if call.function == "MLP" and rest[1:]:
        return replace(call, arguments=(call.arguments[0], tree.Concat(",", tuple(rest), span=call.span)))
    return call


def _as_sequence(node: Any) -> Any:
    call = ungrouped(node)
    if not isinstance(call, tree.Call) or call.defined or not call.arguments:
        return node
    if call.function in SUMMARIES and not says_which_steps(call):
        return every_step(call)
    return replace(call, arguments=(_as_sequence(call.arguments[0]), *call.arguments[1:]))


def _affine(layer: Instance, x: Node, suffix: str = "", size: Node | None = None) -> Node:
    weights = layer.parameter(f"W{suffix}")
    if not layer.flag("bias", True):
        return notation.linear(x, weights if size is None else notation.shaped(weights, size, layer.open_size()))
    bias = layer.parameter(f"b{suffix}")
    return notation.linear(x, weights) + (bias if size is None else notation.shaped(bias, size))


def _linear(layer: Instance) -> Node:
    return _affine(layer, layer.operands[0], size=layer.size() if "size" in layer.options else None)


def _mlp(layer: Instance) -> Node:
    word = layer.options.get("activation", "relu")
    activation = vocabulary.function_named(word) if isinstance(word, str) else None
    if activation not in vocabulary.ACTIVATIONS or activation == "softmax":
        raise layer.refuse("activation", "a function such as relu, gelu or tanh")
    given = layer.options.get("size")
    listed = given.args if isinstance(given, Node) and given.op is notation.joined else None
    sizes = listed or [
        layer.size() if given else replace(layer, name=f"{layer.name}_{k + 1}").size()
        for k in range(layer.count("layers", 1, most=64))
    ]
    value = layer.operands[0]
    for depth, size in enumerate(sizes, 1):
        value = _dropped(layer, functions.BUILT_IN[activation](_affine(layer, value, f"_{depth}", size)), "dropout", 0)
    return _affine(layer, value, f"_{len(sizes) + 1}", layer.size("outputs") if "outputs" in layer.options else None)


def _feed_forward(layer: Instance) -> Node:
    """An MLP that gives as many features as it takes."""
    return _mlp(replace(layer, options={"outputs": notation.length(layer.operands[0], axis=-1), **layer.options}))


def _recurrent(layer: Instance) -> Node:
    value, size, depth = notation.steps(layer.operands[0]), layer.size(), layer.count("layers", 1, most=64)
    for level in range(1, depth + 1):
        value = layer.formula(layer.layer.lower(), _part(level), x=value, d=size)
    if layer.flag("sequence"):
        return value
    return notation.element(value, notation.size(name=f"{layer.name}_T{layer.shared.layers}"))


def _part(level: int) -> str:
    return f"layer_{level}_" if level > 1 else ""


def _transformer(layer: Instance) -> Node:
    steps, size = notation.steps(layer.operands[0]), layer.size()
    value = layer.formula("embedding", x=steps, d=size)
    heads, causal = layer.count("heads", 4, most=1024), layer.flag("causal")
    given = {"m": ops.number(heads), "c": ops.number(causal), "p": ops.number(layer.number("dropout", 0, 0, 0.999))}
    inner = layer.size("feedforward") if "feedforward" in layer.options else 2.0 * size
    for level in range(1, layer.count("layers", 1, most=64) + 1):
        value = layer.formula("encoder", _part(level), x=value, f=inner, **given)
    return value if layer.flag("sequence") else functions.collapse("mean", value, functions.Axis(0))


def _per_feature(layer: Instance, name: str) -> Node:
    return notation.shaped(layer.parameter(name), notation.length(layer.operands[0], axis=-1))


def _layer_norm(layer: Instance) -> Node:
    normal = notation.along(layer.operands[0], function="normalize", axis=-1, eps=layer.number("eps", 1e-5, 0, 1))
    if not layer.flag("affine", True):
        return normal
    scaled = normal * _per_feature(layer, "gamma")
    return scaled + _per_feature(layer, "beta") if layer.flag("bias", True) else scaled


def _rms_norm(layer: Instance) -> Node:
    x = layer.operands[0]
    mean_square = functions.collapse("mean", x**2.0, functions.Axis(-1, keep=True))
    return x / ops.sqrt(mean_square + layer.number("eps", 1e-5, 0, 1)) * _per_feature(layer, "gamma")


def _embedding(layer: Instance) -> Node:
    rows = layer.size("rows") if "rows" in layer.options else layer.open_size()
    return notation.lookup(notation.shaped(layer.parameter("E"), rows, layer.size()), layer.operands[0])


def _dropped(layer: Instance, x: Node, option: str, default: float) -> Node:
    rate = layer.number(option, default, 0, 0.999)
    layer.shared.streams += rate > 0
    return notation.dropout(x, rate=rate, stream=layer.shared.streams) if rate else x


@dataclass(frozen=True)
class _Layer:
    build: Callable[[Instance], Node]
    # In the order in which they may follow the operands.
    options: str


def _by_dims(name: str, layer: _Layer) -> dict[str, _Layer]:
    return dict.fromkeys((name, f"{name}1d", f"{name}2d"), layer)


_LAYERS = {
    "Linear": _Layer(_linear, "size bias"),
    "MLP": _Layer(_mlp, "size layers activation dropout outputs bias"),
    "FFN": _Layer(_feed_forward, "size layers activation dropout bias"),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _Layer(_recurrent, "size layers sequence")),
    "Transformer": _Layer(_transformer, "size heads layers feedforward dropout causal sequence"),
    **dict.fromkeys(_ATTENTIONS, _Layer(attention.attention, "heads size causal mask lengths kv_heads scale bias")),
    "RoPE": _Layer(attention.rotary, "heads base interleaved"),
    **_by_dims("Conv", _Layer(vision.convolution, "size kernel stride padding dilation groups bias")),
    **_by_dims(
        "ConvTranspose", _Layer(vision.convolution, "size kernel stride padding output_padding groups bias dilation")
    ),
    **_by_dims("MaxPool", _Layer(vision.pooling, "kernel stride padding")),
    **_by_dims("AvgPool", _Layer(vision.pooling, "kernel stride padding")),
    **dict.fromkeys(("GlobalAvgPool", "GlobalMaxPool"), _Layer(vision.pooling, "")),
    "BatchNorm": _Layer(vision.batch_norm, "eps momentum affine"),
    "GroupNorm": _Layer(vision.group_norm, "groups eps affine"),
    "InstanceNorm": _Layer(vision.group_norm, "eps affine"),
    "Embedding": _Layer(_embedding, "rows size"),
    "LayerNorm": _Layer(_layer_norm, "eps affine bias"),
    "RMSNorm": _Layer(_rms_norm, "eps"),
    "Dropout": _Layer(lambda layer: _dropped(layer, layer.operands[0], "rate", 0.1), "rate"),
}
