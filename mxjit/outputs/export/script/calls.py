"""The ops that are one call of torch's, or of a helper that the script carries."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Final

from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node, Op
from mxjit.ir.types import rough_size
from mxjit.outputs.export.script import idioms, training_mode
from mxjit.outputs.export.script.names import literal
from mxjit.passes.patterns import library

if TYPE_CHECKING:
    from mxjit.outputs.export.script.expressions import Expressions

# What torch's functions and the helpers take where nothing is said.
_DEFAULTS: Final = {
    **dict.fromkeys(("stride", "dilation", "groups"), 1),
    **dict.fromkeys(("padding", "output_padding", "start", "fill", "value"), 0),
    **dict.fromkeys(("is_causal", "enable_gqa"), False),
    "scale": None,
}
_NORM_DEFAULTS: Final = {"eps": 1e-5, "momentum": 0.1}


def _keywords(defaults: Mapping[str, object] = _DEFAULTS, /, **options: object) -> str:
    """Those that must be said, each after a comma. One number stands for the same along every axis."""
    brief = {key: _one_for_all(value) for key, value in options.items()}
    return "".join(f", {key}={literal(value)}" for key, value in brief.items() if value != defaults.get(key, ...))


def _one_for_all(value: object) -> object:
    return value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value


def _attention(python: Expressions, node: Node) -> str:
    (query, key, *_), scale = node.args, node.attrs["scale"]
    is_usual = math.isclose(scale, rough_size(query.shape[-1:]) ** -0.5, rel_tol=1e-15)
    options = _keywords(
        is_causal=node.attrs["causal"],
        scale=None if is_usual and isinstance(query.shape[-1], int) else scale,
        enable_gqa=query.shape[1] != key.shape[1],
    )
    mask = "".join(f", attn_mask={python.listed([each])}" for each in node.args[3:])
    return f"F.scaled_dot_product_attention({python.listed(node.args[:3])}{mask}{options})"


def _padded(python: Expressions, node: Node) -> tuple[str, tuple[int, ...]]:
    """The image, and the padding that is left to the call."""
    (first, padding), x = library.own_padding(node), python.listed(node.args[:1])
    fill = _keywords(value=-math.inf if node.op is library.max_pool else 0)
    return f"F.pad({x}, {literal(first)}{fill})" if first else x, padding


def _convolution(python: Expressions, node: Node) -> str:
    x, padding = _padded(python, node)
    attrs = node.attrs
    options = _keywords(stride=attrs["stride"], padding=padding, dilation=attrs["dilation"], groups=attrs["groups"])
    return f"F.conv{node.rank - 2}d({x}, {python.listed(node.args[1:])}{options})"


def _transposed_convolution(python: Expressions, node: Node) -> str:
    options = {key: node.attrs[key] for key in ("stride", "padding", "output_padding", "groups", "dilation")}
    return f"F.conv_transpose{node.rank - 2}d({python.listed(node.args)}{_keywords(**options)})"


def _pool(python: Expressions, node: Node) -> str:
    (x, padding), size = _padded(python, node), _one_for_all(node.attrs["size"])
    options = _keywords(
        _DEFAULTS | {"stride": size}, stride=node.attrs["stride"], padding=padding, dilation=node.attrs["dilation"]
    )
    return f"F.{'max' if node.op is library.max_pool else 'avg'}_pool{node.rank - 2}d({x}, {literal(size)}{options})"


def _norm(python: Expressions, node: Node) -> str:
    x, *affine = (python.listed([arg]) for arg in node.args)
    over = literal(node.attrs["groups"]) if node.op is idioms.group_norm else f"({python.sizes(node.shape[-1:])})"
    eps = _keywords({} if node.op is idioms.rms_norm else _NORM_DEFAULTS, eps=node.attrs["eps"])
    return f"F.{node.op.name}({', '.join([x, over, *affine])}{eps})"


def _batch_norm(python: Expressions, node: Node) -> str:
    """In training, torch moves the statistics in place."""
    options = _keywords(_NORM_DEFAULTS, momentum=node.attrs["momentum"], eps=node.attrs["eps"])
    return f"F.batch_norm({python.listed(node.args)}, training=self.training{options})"


def _along(node: Node) -> str:
    return _keywords({"dim": node.rank - 1}, dim=node.attrs["axis"])


def _take(python: Expressions, node: Node) -> str:
    """Plain indexing would count a negative number from the end, so it is only for positions that were checked."""
    (table, index), shared = node.args, node.attrs["shared"]
    rows, places = python.atom(table), python.listed([index])
    if shared:
        if table.rank == shared + 1 == index.rank + 1:
            return f"{rows}.gather(-1, {python.atom(index)}.unsqueeze(-1)).squeeze(-1)"
        return f"look_up({python.listed(node.args)}, dim={shared})"
    if table.rank == 2:
        return f"F.embedding({places}, {python.listed([table])})"
    if not any(each.op is ops.input_ and each.dtype == "i64" for each in walk([index])):
        return f"{rows}[{places}]"
    return f"{rows}.index_select(0, {places})" if index.rank == 1 else f"look_up({python.listed(node.args)})"


def _scatter(python: Expressions, node: Node) -> str:
    dim = _keywords({"dim": 0}, dim=node.attrs["shared"])
    return f"add_up({python.listed(node.args)}, {python.size(node.attrs['size'])}{dim})"


def _windows(python: Expressions, node: Node) -> str:
    attrs = node.attrs
    sizes = f"count={python.size(attrs['count'])}, size={python.size(attrs.get('size', 1))}"
    options = _keywords(**{key: attrs[key] for key in ("start", "stride", "dilation", "fill") if key in attrs})
    return f"unfold({python.listed(node.args)}, dim={attrs['axis']}, {sizes}{options})"


def _run(python: Expressions, node: Node) -> str:
    (x,), (axis, count, start, stride) = node.args, (node.attrs[key] for key in ("axis", "count", "start", "stride"))
    length, most = x.shape[axis], python.frame.longest.get(count, count)
    if start >= 0 and isinstance(length, int) and isinstance(most, int) and start + (most - 1) * stride < length:
        if stride == 1 and not start:
            return python.indexed(x, axis, f":{python.size(count)}")
        if isinstance(count, int):
            return python.indexed(x, axis, f"{start or ''}:{start + (count - 1) * stride + 1}:{stride}")
    if stride == 1 and count == length:
        pads = literal((0, 0) * (x.rank - 1 - axis) + (max(-start, 0), max(start, 0)))
        padded = f"F.pad({python.listed([x])}, {pads}{_keywords(value=node.attrs['fill'])})"
        return f"{padded}[{':, ' * axis}{f'{start}:' if start > 0 else f':{python.size(count)}'}]"
    return f"{_windows(python, node)}.squeeze({axis + 1})"


def _overlap(python: Expressions, node: Node) -> str:
    attrs = node.attrs
    options = _keywords(start=attrs["start"], stride=attrs["stride"], dilation=attrs["dilation"])
    return f"fold({python.listed(node.args)}, dim={attrs['axis']}, length={python.size(attrs['length'])}{options})"


def _draw(python: Expressions, node: Node) -> str:
    function = "torch.rand" if node.op is ops.uniform else "torch.randn"
    if (like := python.shaped_like(node)) is not None:
        return f"{function}_like({like})"
    return f"{function}(({python.sizes(node.shape)}), {python.frame.placement})"


CALLS: Final[dict[Op, Callable[[Expressions, Node], str]]] = {
    library.attention: _attention,
    library.convolution: _convolution,
    library.transposed_convolution: _transposed_convolution,
    library.gelu_tanh: lambda python, node: f'F.gelu({python.listed(node.args)}, approximate="tanh")',
    library.max_pool: _pool,
    library.avg_pool: _pool,
    **dict.fromkeys((idioms.layer_norm, idioms.rms_norm, idioms.group_norm), _norm),
    training_mode.batch_norm: _batch_norm,
    training_mode.normal: _draw,
    training_mode.dropout: lambda python, node: (
        f"F.dropout({python.listed(node.args)}, {literal(node.attrs['rate'])}, self.training)"
    ),
    ops.uniform: _draw,
    ops.take: _take,
    ops.scatter: _scatter,
    ops.cast: lambda python, node: (
        python.atom(node.args[0]) + (".long()" if node.dtype == "i64" else f".to({python.frame.like}.dtype)")
    ),
    idioms.truth: lambda python, node: f"{python.atom(node.args[0])}.bool()",
    ops.windows: _windows,
    idioms.run: _run,
    ops.overlap: _overlap,
    ops.top: lambda python, node: f"among_top({python.listed(node.args)}, {literal(node.attrs['k'])}{_along(node)})",
    idioms.rotated: lambda python, node: f"rotated({python.listed(node.args)}{_along(node)})",
}
