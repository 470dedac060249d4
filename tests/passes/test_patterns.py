"""Library calls are found by structure, mean what the graph did, and take the arguments of torch's functions."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mxjit.ir import interpreter, ops
from mxjit.ir.cost import runs
from mxjit.ir.graph import Graph
from mxjit.ir.types import N, Type, sized
from mxjit.ir.verify import verify
from mxjit.passes.gradients import differentiate
from mxjit.passes.patterns import library, with_library_ops
from mxjit.passes.pipeline import Pipeline

LENGTHS = {N: 2, "T": 5}


def symbol(name, *shape):
    return ops.declare(name, "data" if N in shape else "param", Type("f64", shape))


def by_torch(node, x, *others):
    attrs, spatial = node.attrs, f"{node.rank - 2}d"
    if node.op is library.attention:
        return F.scaled_dot_product_attention(
            x, *others, scale=attrs["scale"], is_causal=attrs["causal"], enable_gqa=True
        )
    if node.op is library.transposed_convolution:
        return getattr(F, f"conv_transpose{spatial}")(x, *others, **{k: v for k, v in attrs.items() if k != "shape"})
    first, padding = library.own_padding(node)
    x = F.pad(x, first, value=-math.inf if node.op is library.max_pool else 0)
    if node.op is library.convolution:
        options = {key: attrs[key] for key in ("stride", "dilation", "groups")}
        return getattr(F, f"conv{spatial}")(x, *others, padding=padding, **options)
    dilation = [attrs["dilation"]] if node.op is library.max_pool else []
    return getattr(F, node.op.name.removeprefix("library.") + spatial)(
        x, attrs["size"], attrs["stride"], padding, *dilation
    )


def calls(result):
    """The library's calls in a value or a graph, once they have been checked."""
    graph = result if isinstance(result, Graph) else Graph((), {}).returning({"y": result})
    graph = Pipeline().clean(graph)
    raised, rng = with_library_ops(graph), np.random.default_rng(0)
    verify(raised)
    inputs = {name: rng.normal(size=sized(node.shape, LENGTHS)) for name, node in graph.named_inputs().items()}
    values = interpreter.trace(raised, inputs)
    for name, expected in interpreter.evaluate(graph, inputs).items():
        np.testing.assert_allclose(values[raised.outputs[name]], expected, 1e-10, 1e-12, strict=True)
    found = [node for node in raised.nodes if node.op in library.OPS]
    for node in found:
        given = by_torch(node, *(torch.tensor(values[arg].copy()) for arg in node.args))
        np.testing.assert_allclose(given, values[node], 1e-10, 1e-12, strict=True)
    assert not found or not {node.op for node in raised.nodes} & {ops.windows, ops.overlap, ops.softmax}
    return found


def slid(x, axis, count, size, start=0, stride=1, dilation=1, fill=0.0):
    return ops.windows(x, axis=axis, count=count, size=size, start=start, stride=stride, dilation=dilation, fill=fill)


GEOMETRIES = list(itertools.product([1, 3, 4], [1, 3], [-3, -1, 0, 1], [1, 2], [1, 2]))


def reaches_the_image(count, size, start, stride, dilation):
    return start + (count - 1) * stride + (size - 1) * dilation >= 0


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_and_its_gradients_in_any_geometry(groups):
    for geometry in GEOMETRIES:
        x, kernel = symbol("x", N, groups * 2, 6, 4), symbol("W", groups, 3, 2, geometry[1], 2)
        patches = slid(slid(ops.reshaped(x, (N, groups, 2, 6, 4)), 4, 3, 2), 3, *geometry)
        y = ops.reshaped(ops.contract(kernel, patches, spec="gocab,ngciajb->ngoij"), (N, groups * 3, geometry[0], 3))
        y = y + ops.reshaped(symbol("b", groups * 3), (groups * 3, 1, 1))
        found = calls(y)
        assert [len(node.args) for node in found] == [3] * reaches_the_image(*geometry)
        if groups == 1 and found:
            calls(differentiate(Graph((), {}).returning({"y": ops.total(ops.sin(y))}), "y", ["x", "W"]))


def test_a_training_step_has_three_convolutions():
    patches = slid(slid(symbol("x", N, 2, 6, 6), 2, 3, 3, -1, 2), 4, 3, 3, -1, 2)
    y = ops.contract(patches, symbol("W", 4, 2, 3, 3), spec="nciajb,ocab->noij")
    found = calls(differentiate(Graph((), {}).returning({"y": ops.total(ops.sin(y))}), "y", ["x", "W"]))
    assert sorted(node.op.name for node in found) == ["library.convolution"] * 2 + ["library.transposed_convolution"]
    assert found[0].attrs["padding"] == ((1, 1), (1, 1))


def test_a_causal_depthwise_convolution_of_any_length():
    patches = slid(symbol("x", N, "T", 3), 1, "T", 4, -3)
    (found,) = calls(ops.contract(patches, symbol("W", 3, 4), spec="ntkc,ck->ntc") + symbol("b", 3))
    assert (found.attrs["padding"], found.attrs["groups"], len(found.args)) == (((3, 0),), 3, 3)


def test_a_transposed_convolution_in_any_geometry():
    for count, size, start, stride, dilation in GEOMETRIES:
        patches = ops.contract(symbol("x", N, 2, 3, count), symbol("W", 2, 3, 2, size), spec="ngcp,gcok->ngopk")
        y = ops.overlap(patches, axis=3, length=6, start=start, stride=stride, dilation=dilation)
        found = [node.attrs["groups"] for node in calls(ops.reshaped(y, (N, 4, 6)))]
        assert found == [2] * reaches_the_image(count, size, start, stride, dilation)


@pytest.mark.parametrize(("reduce", "fill"), [(ops.max_, -math.inf), (ops.sum_, 0.0)])
def test_pooling_in_any_geometry(reduce, fill):
    for geometry in GEOMETRIES:
        patches = slid(slid(symbol("x", N, 2, 6, 4), 3, 2, 2, stride=2), 2, *geometry, fill=fill)
        if reduce is ops.max_ or geometry[4] == 1:
            assert len(calls(reduce(patches, axes=(3, 5)))) == reaches_the_image(*geometry)
            calls(reduce(patches, axes=(1, 3, 4, 5)))


def test_a_mean_of_windows_is_one_call():
    graph = Graph((), {}).returning(
        {"y": ops.mean(slid(slid(symbol("x", N, 2, 6, 6), 3, 2, 3, 0, 3), 2, 2, 3), (3, 5))}
    )
    assert with_library_ops(graph).outputs["y"].op is library.avg_pool


def test_windows_that_are_filled_otherwise_stay():
    x = symbol("x", N, 2, 6)
    assert not calls(ops.max_(slid(x, 2, 6, 3, -1, fill=0.0), axes=(3,)))
    assert not calls(ops.contract(slid(x, 2, 6, 3, -1, fill=1.0), symbol("W", 2, 3), spec="ncpk,ck->np"))


def positions(length):
    keys = ops.iota(size=length, dtype="f64")
    return ops.reshaped(keys, (length, 1)), keys


def kept(scores, where):
    return ops.select(where, scores, -math.inf)


MASKS = {
    "causal": lambda s, i, j: kept(s, ops.le(j, i)),
    "causal, from 1": lambda s, i, j: kept(s, ops.lt(j + 1.0, i + 2.0)),
    "causal, inverted": lambda s, i, j: ops.select(ops.lt(i, j), -math.inf, s),
    "causal, added before scaling": lambda s, i, j: (ops.select(ops.le(j, i), 0.0, -math.inf) + s) * 0.5,
    "one ahead": lambda s, i, j: kept(s, ops.le(j, i + 1.0)),
    "backwards": lambda s, i, j: kept(s, ops.le(i, j)),
    "a band": lambda s, i, j: kept(s, ops.and_(ops.le(j, i), ops.lt(i - 2.0, j))),
    "padded": lambda s, i, j: (
        kept(s, ops.le(j, i)) + ops.reshaped(symbol("m", N, j.shape[0]), (N, 1, 1, 1, j.shape[0]))
    ),
    "by head": lambda s, i, j: (s + symbol("slopes", 3, 1, 1) * (j - i)) / 3.0,
}


@pytest.mark.parametrize("length", [4, "T"])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_grouped_queries(mask, length):
    q, k, v = symbol("q", N, length, 2, 3, 4), symbol("k", N, length, 2, 4), symbol("v", N, length, 2, 5)
    scores = MASKS[mask](ops.contract(q, k, spec="nihgd,njhd->nhgij") / 2.0, *positions(length))
    (found,) = calls(ops.contract(v, ops.softmax(scores, axis=4), spec="njhe,nhgij->nihge"))
    assert [arg.shape[1] for arg in found.args[:3]] == [6, 2, 2]
    assert found.attrs["causal"] == mask.startswith("causal")


def test_what_only_resembles_attention_stays():
    q, k, v = (symbol(name, N, 4, 3) for name in "qkv")
    scores, (i, j) = ops.contract(q, k, spec="nid,njd->nij"), positions(4)
    for weights in (ops.softmax(scores, axis=1), ops.softmax(kept(scores, ops.lt(j, i)), axis=2)):
        assert not calls(ops.contract(weights, v, spec="nij,nje->nie"))
    weights = ops.softmax(scores, axis=2)
    assert not calls(Graph((), {}).returning({"y": ops.contract(weights, v, spec="nij,nje->nie"), "shown": weights}))


@pytest.mark.parametrize("length", [4, "T"])
@pytest.mark.parametrize("mask", ["causal", "causal, inverted", "causal, added before scaling"])
def test_attention_in_a_stack_is_causal_too(mask, length):
    x, weights = symbol("x", N, length, 3), symbol("W", 2, 3, 3)
    h, w = ops.local(x.type), ops.step_of(weights)
    scores = MASKS[mask](ops.contract(ops.matmul(h, w), h, spec="nid,njd->nij"), *positions(length))
    carry = ops.Carry(h, x, ops.matmul(ops.softmax(scores, axis=2), h))
    graph = Graph((x, weights), {"y": ops.Loop([carry], {w: weights}, [], 2).results()[0]})
    raised, inputs = with_library_ops(graph), {"x": np.linspace(-1, 1, 24).reshape(2, 4, 3), "W": np.ones((2, 3, 3))}
    assert [node.attrs["causal"] for node, _ in runs(raised) if node.op is library.attention] == [True]
    assert ops.iota not in {node.op for node, _ in runs(raised)}
    np.testing.assert_allclose(interpreter.evaluate(raised, inputs)["y"], interpreter.evaluate(graph, inputs)["y"])
