"""Convolution, pooling and the norms that go by channels."""

from __future__ import annotations

from mxjit.ir import notation
from mxjit.ir.node import Node
from mxjit.reading.meaning.layers.instance import Instance


def _dims(layer: Instance) -> int:
    return {"1d": 1, "2d": 2}.get(layer.layer[-2:], 0)


def convolution(layer: Instance) -> Node:
    width, word = layer.count("kernel", 3, most=64), layer.options.get("padding")
    options = {
        key: layer.count(key, usual, usual, 2**16) for key, usual in notation.CONVOLUTION.items() if key != "padding"
    }
    options["transposed"], reach = "Transpose" in layer.layer, options["dilation"] * (width - 1)
    is_same = word == "same" and not reach % 2 and not options["transposed"]
    options["padding"] = 0 if word == "valid" else reach // 2 if is_same else layer.count("padding", 0, 0)
    if options["output_padding"] >= max(options["stride"], options["dilation"]):
        raise layer.refuse("output_padding", "less than the stride or the dilation")
    bias = [notation.shaped(layer.parameter("b"), layer.size())] if layer.flag("bias", True) else []
    x, kernel = layer.operands[0], layer.parameter("W")
    return notation.convolve(x, kernel, *(bias or [layer.size()]), dims=_dims(layer), size=width, **options)


def pooling(layer: Instance) -> Node:
    width = None if layer.layer.startswith("Global") else layer.count("kernel", 2)
    options = {"size": width, "stride": layer.count("stride", width or 1), "padding": layer.count("padding", 0, 0)}
    function = "max" if "Max" in layer.layer else "mean"
    return notation.pool(layer.operands[0], function=function, dims=_dims(layer), **options)


def _scale_and_shift(layer: Instance) -> list[Node]:
    is_affine = layer.flag("affine", layer.layer != "InstanceNorm")
    return [layer.parameter("gamma"), layer.parameter("beta")] if is_affine else []


def batch_norm(layer: Instance) -> Node:
    options = {"eps": layer.number("eps", 1e-5, 0, 1), "momentum": layer.number("momentum", 0.1, 0, 1)}
    running = layer.statistic("running_mean"), layer.statistic("running_var")
    return notation.batch_norm(layer.operands[0], *running, *_scale_and_shift(layer), **options)


def group_norm(layer: Instance) -> Node:
    if layer.layer == "GroupNorm" and "groups" not in layer.options:
        raise layer.refuse("groups", "given, as in GroupNorm(x, 8)")
    groups = layer.count("groups", 1) if "groups" in layer.options else None
    return notation.group_norm(
        layer.operands[0], *_scale_and_shift(layer), groups=groups, eps=layer.number("eps", 1e-5, 0, 1)
    )
