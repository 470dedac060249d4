"""Index arithmetic against plain loops and einsum."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mxjit.ir import notation, ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes.shapes.reads import Stride, read_axis
from mxjit.passes.shapes.values import Value, sum_of_product

SIZES = {"i": 2, "j": 3, "k": 4, "l": 5}


def computed(value, arrays):
    return evaluate(Graph((), {}).returning({"y": value.node}), arrays)["y"]


def declared(name, array):
    return ops.declare(name, "data", Type("f64", array.shape))


@given(st.integers(-8, 8), st.lists(st.tuples(st.sampled_from([-2, -1, 1, 2, 3]), st.integers(1, 4)), max_size=3))
def test_a_read_gives_each_position_or_zero(start, moves):
    x = np.arange(1.0, 8)
    indices = (notation.index(name=name, kind=kind) for name, kind in zip("ijk", ("sum", "free", "sum"), strict=True))
    strides = {index: Stride(index, *move) for index, move in zip(indices, moves, strict=False)}
    value = read_axis(Value(declared("x", x)), start, list(strides.values()))
    found, order = computed(value, {"x": x}), [strides[index] for index in value.indices]
    for place in itertools.product(*(range(stride.count) for stride in order)):
        position = start + sum(k * stride.step for k, stride in zip(place, order, strict=True))
        assert found[place] == (x[position] if 0 <= position < len(x) else 0)


@given(st.lists(st.lists(st.sampled_from("ijkl"), min_size=1, unique=True), min_size=1, max_size=4), st.data())
def test_a_sum_of_products_is_an_einsum(labels, data):
    rng = np.random.default_rng(0)
    arrays = {f"a{k}": rng.normal(size=[SIZES[index] for index in each]) for k, each in enumerate(labels)}
    summed = data.draw(st.lists(st.sampled_from(sorted(set().union(*labels))), min_size=1, unique=True))
    factors = [Value(declared(*item), tuple(each)) for item, each in zip(arrays.items(), labels, strict=True)]
    value = sum_of_product(factors, summed)
    assert set(value.indices) == set().union(*labels) - set(summed)
    spec = ",".join(map("".join, labels)) + "->" + "".join(value.indices)
    np.testing.assert_allclose(computed(value, arrays), np.einsum(spec, *arrays.values()), atol=1e-10)
