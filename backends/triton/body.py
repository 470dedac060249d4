"""A graph's nodes as Triton statements, in order. Triton itself fuses them and deals the tiles out to threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mxjit.backends.triton import tiles
from mxjit.backends.triton.moves import MOVES, entry
from mxjit.backends.triton.products import contract
from mxjit.backends.triton.tiles import TRITON_DTYPES, Code
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import OPS, Node, Op
from mxjit.passes.analysis.rounding import before_rounding

# These take a bare number beside a tile.
_OPERATORS = {
    ops.add: "{} + {}",
    ops.sub: "{} - {}",
    ops.mul: "{} * {}",
    ops.div: "{} / {}",
    ops.lt: "{} < {}",
    ops.le: "{} <= {}",
    ops.eq: "{} == {}",
    ops.select: "tl.where({}, {}, {})",
}
# NVIDIA's libdevice has these in full precision, where `tl.exp` and its like approximate.
LIBDEVICE = {"rint": ops.round_} | {
    name: OPS[name]
    for name in (
        *("exp", "expm1", "log", "log1p", "pow", "erf", "erfc", "lgamma"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    )
}
_ELEMENTWISE = {
    **_OPERATORS,
    **{op: f"libdevice.{name}({{arguments}})" for name, op in LIBDEVICE.items()},
    # Triton's minus subtracts from zero, which loses the sign of a zero.
    ops.neg: "-1.0 * {}",
    ops.abs_: "tl.abs({})",
    ops.sqrt: "tl.sqrt({})",
    ops.floor: "tl.floor({})",
    ops.ceil: "tl.ceil({})",
    ops.maximum: "larger({}, {})",
    ops.minimum: "smaller({}, {})",
    ops.sign: "tl.where({0} > 0, 1.0, tl.where({0} < 0, -1.0, {0}))",
    ops.detach: "{}",
    # Through integers, since the interpreter turns a scalar truth value into floats when it broadcasts one.
    ops.and_: "({}.to(tl.int32) & {}.to(tl.int32)) != 0",
    ops.or_: "({}.to(tl.int32) | {}.to(tl.int32)) != 0",
    ops.not_: "{}.to(tl.int32) == 0",
}
# In float32 the quick instructions can miss a whole number. These are for values that are then rounded to one.
_CORRECTLY_ROUNDED = {ops.div: "tl.div_rn({}, {})", ops.sqrt: "tl.sqrt_rn({})"}
# The value that changes nothing.
_NEUTRALS = {ops.sum_: 0.0, ops.max_: -math.inf, ops.prod: 1.0}
# `tl.max` would hide NaN.
_COMBINERS = {ops.max_: "larger", ops.prod: "times"}


def write_graph(code: Code, graph: Graph, arguments: Sequence[str], is_rounded: bool = False) -> list[str]:
    """Write the graph's statements for these inputs. Gives the names of its outputs."""
    names = dict(zip(graph.inputs, arguments, strict=True))
    results: dict[Node, list[str]] = {}
    rounded = before_rounding(graph, is_rounded)
    for node in graph.nodes[len(graph.inputs) :]:
        if node.op is ops.const:
            names[node] = tiles.filled(node.attrs["value"], node.dtype)
        elif node.op is ops.get:
            names[node] = results[node.args[0]][node.attrs["index"]]
        elif node.op is ops.scan:
            results[node] = _scan(code, node, [names[arg] for arg in node.args], node in rounded)
        elif node in rounded and node.op in _CORRECTLY_ROUNDED and node.dtype == "f32":
            operands = (tiles.aligned(names[arg], code.sizes(arg), code.sizes(node)) for arg in node.args)
            names[node] = code.let(_CORRECTLY_ROUNDED[node.op].format(*operands), str(node.type))
        else:
            names[node] = code.let(_WRITERS[node.op](code, node, *(names[arg] for arg in node.args)), str(node.type))
    return [names[node] for node in graph.outputs.values()]


def can_write(op: Op) -> bool:
    return op in _WRITERS or op in (ops.input_, ops.const, ops.get, ops.scan)


def _elementwise(code: Code, node: Node, *names: str) -> str:
    numbers = node.args[node.op is ops.select :]
    takes_bare = node.op in _OPERATORS and any(arg.op is not ops.const for arg in numbers)
    operands = [
        tiles.literal(arg.attrs["value"], arg.dtype)
        if takes_bare and _is_plain_number(arg)
        else tiles.aligned(name, code.sizes(arg), code.sizes(node))
        for arg, name in zip(node.args, names, strict=True)
    ]
    return _ELEMENTWISE[node.op].format(*operands, arguments=", ".join(operands))


def _is_plain_number(node: Node) -> bool:
    """Whether Triton takes this constant's literal for the float32 that it is."""
    value = ops.value_of(node)
    return value is not None and node.dtype == "f32" and not 0 < abs(value) < 2 * float(np.finfo(np.float32).tiny)


def _reduction(code: Code, node: Node, x: str) -> str:
    sizes = code.sizes(node.args[0])
    rank = len(tiles.extents(sizes))
    axes = [axis for axis in node.attrs["axes"] if sizes[axis] > 1]
    x = code.masked(x, sizes, axes, _NEUTRALS[node.op], node.dtype)
    if node.op is ops.sum_ and len(axes) == rank > 1:
        return f"tl.sum({x})"
    for done, axis in enumerate(tiles.tile_axis(sizes, axis) for axis in reversed(axes)):
        x = (
            tiles.summed(x, rank - done, axis)
            if node.op is ops.sum_
            else f"tl.reduce({x}, {axis}, {_COMBINERS[node.op]})"
        )
    return x


def _iota(code: Code, node: Node) -> str:
    if node.attrs["size"] == 1:
        return tiles.filled(0, node.dtype)
    return f"{tiles.position(code.sizes(node), 0)}.to({TRITON_DTYPES[node.dtype]})"


def _uniform(code: Code, node: Node, key: str, draw: str) -> str:
    sizes, own = code.sizes(node), code.sizes(node.args[0])
    seed = code.let(f"mix(mix(mix({draw}) + {tiles.filled(node.attrs['stream'], 'i64')}) + {key})")
    seeds = tiles.aligned(seed, own + (1,) * (len(sizes) - len(own)), sizes)
    places = f"({tiles.offset(sizes, len(own))} + {tiles.filled(1, 'i64')}).to(tl.uint32)"
    bits = code.let(f"mix({seeds} ^ mix({places})) >> {32 - ops.UNIFORM_BITS}")
    return f"{bits}.to({TRITON_DTYPES[node.dtype]}) * {2.0**-ops.UNIFORM_BITS}"


def _scan(code: Code, node: Node, operands: Sequence[str], is_rounded: bool) -> list[str]:
    """A loop whose sequences and histories are whole tiles, read and written under a mask."""
    body, length, count = node.attrs["body"], node.attrs["length"], node.attrs["carries"]
    split = count + node.attrs["sequences"]
    kept = list(body.outputs.values())[count:]
    starts = [*operands[:count], *(tiles.filled(0, each.dtype, (length, *code.sizes(each))) for each in kept)]
    results, time = [code.fresh() for _ in starts], code.fresh()
    code.advance(dict(zip(results, starts, strict=True)))
    code.write(f"for {time} in range({length}):")
    code.depth += 1
    now = code.let(f"{length - 1} - {time}") if node.attrs["reverse"] else time
    steps = [
        code.let(entry(name, code.sizes(sequence), 0, now, sequence.dtype))
        for sequence, name in zip(node.args[count:split], operands[count:split], strict=True)
    ]
    following = write_graph(code, body, [*results[:count], *steps, *operands[split:]], is_rounded)
    for index, each in enumerate(kept, count) if length > 1 else ():
        sizes = (length, *code.sizes(each))
        step = tiles.aligned(following[index], sizes[1:], sizes)
        following[index] = code.let(f"tl.where({tiles.position(sizes, 0)} == {now}, {step}, {results[index]})")
    code.advance(dict(zip(results, following, strict=True)))
    code.depth -= 1
    return results


_WRITERS: dict[Op, Callable[..., str]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_NEUTRALS, _reduction),
    **MOVES,
    ops.contract: contract,
    ops.cast: lambda code, node, x: f"{x}.to(tl.int32).to({TRITON_DTYPES[node.dtype]})",
    ops.iota: _iota,
    ops.uniform: _uniform,
}
