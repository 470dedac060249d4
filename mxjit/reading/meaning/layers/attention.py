"""Attention, with its masks and rotary positions."""

from __future__ import annotations

import math
from functools import reduce

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.reading.meaning import functions
from mxjit.reading.meaning.layers.instance import Instance


def attention(layer: Instance) -> Node:
    """With queries, keys and values it has no parameters; with fewer operands, or by its full name, it learns them."""
    multiple = layer.layer == "MultiHeadAttention"
    heads = layer.count("heads", 4 if multiple else 1)
    if heads % (kv_heads := layer.count("kv_heads", heads)):
        raise layer.refuse("kv_heads", f"a divisor of its {heads} heads")
    q, k, v = [*layer.operands, layer.operands[-1], layer.operands[-1]][:3]
    if not multiple and len(layer.operands) == 3:
        return _mixed(layer, q, k, v, heads, kv_heads)
    size = layer.size() if "size" in layer.options else notation.length(notation.steps(q), axis=-1)
    narrow = size if kv_heads == heads else size / float(heads // kv_heads)
    q, k, v = (_projected(layer, *each) for each in ((q, "q", size), (k, "k", narrow), (v, "v", narrow)))
    mixed = _mixed(layer, q, k, v, heads, kv_heads)
    layer.shared.names[mixed] = f"{layer.name}_a"
    layer.shared.names[result := _projected(layer, mixed, "o", size)] = f"{layer.name}_o"
    return result


def _projected(layer: Instance, x: Node, name: str, size: Node) -> Node:
    weights = notation.shaped(layer.parameter(f"W_{name}"), size, layer.open_size())
    product = notation.linear(notation.steps(x), weights)
    return product + notation.shaped(layer.parameter(f"b_{name}"), size) if layer.flag("bias", True) else product


def _mixed(layer: Instance, q: Node, k: Node, v: Node, heads: int, kv_heads: int) -> Node:
    k, v = notation.steps(k), notation.steps(v)
    if heads > 1:
        q = notation.split_heads(q, heads=heads, groups=kv_heads if kv_heads < heads else None)
        k, v = (notation.split_heads(each, heads=kv_heads, groups=None) for each in (k, v))
    scores = notation.product(q, notation.transposed(k), sign="@")
    scores = (
        scores * layer.size("scale") if "scale" in layer.options else scores / ops.sqrt(notation.length(k, axis=-1))
    )
    is_causal = layer.flag("causal", layer.layer == "CausalAttention")
    if (bias := _mask(layer, q, k, is_causal)) is None:
        scores = notation.causal(scores) if is_causal else scores
    else:  # as in PyTorch, a query that may see no key gives zeros
        sees_any = ops.lt(-math.inf, functions.collapse("max", bias, functions.Axis(-1, keep=True)))
        scores += ops.select(sees_any, bias, 0.0)
    mixed = notation.product(functions.along("softmax", scores), v, sign="@")
    mixed = notation.merge_heads(mixed) if heads > 1 else mixed
    return mixed if bias is None else ops.select(sees_any, mixed, 0.0)


def _mask(layer: Instance, q: Node, k: Node, is_causal: bool) -> Node | None:
    """What is added to the scores, if it depends on the data: 0 where attention is allowed, else -∞."""
    query, key = (
        notation.index(ops.number(1), notation.length(x, axis=-2), name=name, kind="free")
        for x, name in ((q, "t"), (k, "s"))
    )
    terms = []
    if mask := layer.data("mask"):
        terms.append(
            notation.lookup(notation.joined(ops.number(-math.inf), ops.number(0), separator=","), mask, mask=True)
        )
    if lengths := layer.data("lengths"):
        terms.append(notation.tabulate(ops.select(ops.le(key, notation.shaped(lengths)), 0.0, -math.inf), key))
    if terms and is_causal:
        terms.append(notation.tabulate(ops.select(ops.le(key, query), 0.0, -math.inf), query, key))
    return reduce(ops.add, terms) if terms else None


def rotary(layer: Instance) -> Node:
    options = {"heads": layer.count("heads", 1), "base": layer.number("base", 1e4, 1, 1e15)}
    return notation.rotary(layer.operands[0], **options, halves=not layer.flag("interleaved", True))
