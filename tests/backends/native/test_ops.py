"""Every op, against the interpreter."""

import itertools

import numpy as np
import pytest

from mxjit.backends.native import NativeBackend
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.ir.types import NUMPY_DTYPES, N, Type
from mxjit.model.family import Loss
from mxjit.passes.graphs import forward_graph, gradient_graph
from tests.backends.fx.graphs import special
from tests.backends.native.graphs import TOLERANCE, assert_close, check_function, inputs_for
from tests.samples import SAMPLES

DTYPES = ["f32", "f64"]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, 2.5, 1e-8, -1e-8, 30.0, -30.0, 800.0, -800.0, np.inf, -np.inf, np.nan]
TWO_OPERANDS = {"add", "sub", "mul", "div", "pow", "maximum", "minimum", "lt", "le", "eq", "atan2", "logaddexp"}
TWO_OPERANDS |= {"hypot", "bce_logits"}
OF_TRUTH_VALUES = {"and", "or", "not", "select"}


def graph_of(**outputs):
    return Graph((), {}).returning(outputs)


def data(name, dtype, *shape):
    return ops.declare(name, "data", Type(dtype, (N, *shape)))


def param(name, dtype, *shape):
    return ops.declare(name, "param", Type(dtype, shape))


def every_elementwise_op(x, y):
    numeric = {name: op for name, op in OPS.items() if op.elementwise and name not in OF_TRUTH_VALUES}
    outputs = {
        name: op(x, y) if name in TWO_OPERANDS else special(op, x) if op in ops.SPECIAL else op(x)
        for name, op in numeric.items()
    }
    less, positive = ops.lt(x, y), ops.lt(0.0, x)
    logic = {"and": ops.and_(less, positive), "or": ops.or_(less, positive), "not": ops.not_(less)}
    return outputs | logic | {"select": ops.select(less, x, y)}


@pytest.mark.parametrize("dtype", DTYPES)
def test_elementwise_ops_agree_on_ordinary_and_special_values(dtype):
    graph = graph_of(**every_elementwise_op(data("x", dtype), data("y", dtype)))
    pairs = np.array([*itertools.product(SPECIAL, SPECIAL), *np.random.default_rng(0).normal(0, 3, (500, 2))])
    inputs = dict(zip("xy", pairs.T.astype(NUMPY_DTYPES[dtype]), strict=True))
    found, expected = NativeBackend().function(graph)(inputs), evaluate(graph, inputs)
    resolution = np.finfo(NUMPY_DTYPES[dtype]).eps
    for name, value in expected.items():
        # Libraries disagree about the poles of gamma, and about hypot(inf, NaN).
        poles = (inputs["x"] <= 0) & (inputs["x"] == np.floor(inputs["x"]))
        defined = ~poles if "gamma" in name else ~np.isnan(pairs).any(1) if name == "hypot" else slice(None)
        assert found[name].dtype == value.dtype
        # A series sums dozens of terms, which may be hundreds of times its value.
        error = resolution * (30 if OPS[name] in ops.SPECIAL and name != "lambertw" else 1)
        np.testing.assert_allclose(found[name][defined], value[defined], 100 * error, 8 * error, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_vector_functions_are_accurate_over_their_whole_range(dtype):
    real = NUMPY_DTYPES[dtype]
    info, rng = np.finfo(real), np.random.default_rng(0)
    sizes = np.exp(rng.uniform(np.log(info.tiny) + 2, np.log(info.max) - 1, 20_000))
    moderate = [rng.uniform(-limit, limit, 20_000) for limit in (1, 10, 1000, np.log(info.max))]
    x = np.concatenate([sizes, -sizes, *moderate]).astype(real)
    names = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]
    argument = data("x", dtype)
    found = NativeBackend().function(graph_of(**{name: OPS[name](argument) for name in names}))({"x": x})
    for name in names:
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(x.astype(np.longdouble)).astype(real)
        np.testing.assert_allclose(found[name], exact, rtol=3 * info.eps, atol=2 * info.tiny, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_error_functions_are_accurate_in_the_tails(dtype):
    import scipy.special

    x = np.concatenate([np.linspace(-9, 9, 20_001), np.geomspace(1e-30, 1, 2_000)]).astype(NUMPY_DTYPES[dtype])
    argument, resolution = data("x", dtype), np.finfo(x.dtype).eps
    found = NativeBackend().function(graph_of(erf=ops.erf(argument), erfc=ops.erfc(argument)))({"x": x})
    np.testing.assert_allclose(found["erf"], scipy.special.erf(x.astype(float)), rtol=4 * resolution)
    np.testing.assert_allclose(found["erfc"], scipy.special.erfc(x.astype(float)), rtol=100 * resolution)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.__name__)
def test_values_and_gradients_of_every_kind_of_op(sample, dtype):
    graph = gradient_graph(sample(), Loss("squared"), dtype) if dtype == "f64" else forward_graph(sample(), dtype)
    check_function(NativeBackend(), graph, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ops_on_values_without_a_batch(dtype):
    a, b, c = param("a", dtype, 17, 5), param("b", dtype, 5, 65), param("c", dtype, 3, 3)
    product = ops.matmul(a, b)
    graph = graph_of(
        product=product,
        gram=ops.contract(b, b, spec="ik,jk->ij"),
        turned=ops.exp(ops.transposed(b, (1, 0))) * ops.iota(size=5, dtype=dtype),
        flat=ops.reshaped(a, (85,)) + 1.0,
        regrouped=ops.reshaped(a, (5, 17)),
        joined=ops.concat(ops.tanh(a), ops.flip(a, axis=0), ops.slice_(product, axis=1, start=3, stop=8), axis=0),
        rows=ops.sum_(product, axes=(1,)),
        columns=ops.max_(product, axes=(0,)),
        everything=ops.max_(-ops.abs_(a), axes=(0, 1)) * ops.prod(c, axes=(0, 1)),
        inverse=ops.inverse(c) * ops.det(c),
        unchanged=a,
        number=ops.number(2, dtype),
    )
    check_function(NativeBackend(), graph, dtype, rows=[None])


def test_reductions_keep_nan_and_a_singular_matrix_has_no_inverse():
    x, w = data("x", "f64", 2, 2), param("w", "f64", 9)
    graph = graph_of(peak=ops.max_(x, axes=(1, 2)), inverse=ops.inverse(x), det=ops.det(x), top=ops.max_(w, axes=(0,)))
    rows = np.array([[[1, 2], [2, 4]], [[0, 1], [1, 0]], [[np.nan, 9], [1, 2]], [[9, 1], [2, np.nan]]])
    inputs = {"x": rows, "w": np.where(np.arange(9) == 5, np.nan, 1.0)}
    found = NativeBackend().function(graph)(inputs)
    np.testing.assert_equal(found["peak"], [4, 1, np.nan, np.nan])
    np.testing.assert_equal(found["det"][:2], [0, -1])
    np.testing.assert_equal(found["inverse"][:2], [np.full((2, 2), np.nan), rows[1]])
    assert np.isnan(found["top"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_draws_are_the_interpreters(dtype):
    key, draw = data("key", "i64"), ops.declare("draw", "hyper", Type("i64"))
    graph = graph_of(
        **{f"u{len(size)}": ops.uniform(key, draw, size=size, stream=len(size), dtype=dtype) for size in [(), (3, 5)]},
        shared=ops.uniform(draw, draw, size=(17,), stream=7, dtype=dtype),
    )
    inputs = {"key": np.arange(40) * 2**29 + 5, "draw": np.array(2**40 + 3)}
    np.testing.assert_equal(NativeBackend().function(graph)(inputs), evaluate(graph, inputs))


def test_truth_values_go_in_and_out():
    mask, switch = data("mask", "bool", 3), ops.declare("switch", "hyper", Type("bool"))
    graph = graph_of(both=ops.and_(mask, switch), chosen=ops.select(mask, data("x", "f32", 3), 2.0))
    inputs = {"mask": np.eye(3, dtype=bool), "switch": np.array(True), "x": np.ones((3, 3), np.float32)}
    np.testing.assert_equal(NativeBackend().function(graph)(inputs), evaluate(graph, inputs))


def test_a_product_is_rounded_before_it_is_subtracted():
    a, b = data("a", "f64"), data("b", "f64")
    tenths = np.full(3, 0.1)
    assert not NativeBackend().function(graph_of(y=a * a - b * b))({"a": tenths, "b": tenths})["y"].any()


def test_a_root_beside_a_division_is_as_good_as_one_alone():
    x, one = data("x", "f32", 64), data("one", "f32", 64)
    sizes = np.exp(np.random.default_rng(0).uniform(-30, 40, 64 * 100)).astype(np.float32)
    squares = np.concatenate([sizes * sizes, np.resize(SPECIAL, 64)]).astype(np.float32).reshape(-1, 64)
    found = NativeBackend().function(graph_of(y=ops.sqrt(x) / one))({"x": squares, "one": np.ones_like(squares)})["y"]
    np.testing.assert_equal(found[:-1].ravel(), sizes)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found[-1], np.sqrt(squares[-1]), rtol=np.finfo(np.float32).eps)


def test_rows_may_need_totals_over_the_batch():
    x, weight = data("x", "f64", 3), data(reserved.WEIGHT, "f64")
    mean = ops.contract(weight, x, spec="n,ni->i") / ops.total(weight)
    variance = ops.contract(weight, (x - mean) * (x - mean), spec="n,ni->i") / ops.total(weight)
    graph = graph_of(scaled=(x - mean) / ops.sqrt(variance), peak=ops.max_(x, axes=(0,)), variance=variance)
    check_function(NativeBackend(), graph, "f64", rows=(2, 17, 300))


def test_a_scan_may_sum_over_the_batch():
    x, weight, level = data("x", "f64", 4), data(reserved.WEIGHT, "f64"), ops.local(Type("f64"))
    steps = ops.transposed(x, (1, 0))
    step = ops.step_of(steps)
    following = ops.tanh(level + ops.total(weight * ops.sin(step + level)))
    (last,), _ = ops.Loop([ops.Carry(level, ops.number(0), following)], {step: steps}, [], 4).closed()
    check_function(NativeBackend(), graph_of(last=last, shifted=x + last), "f64", rows=(1, 17, 65, 1_100_000))


def test_carries_may_trade_places():
    a, b = (ops.local(Type("f64", (N, 3))) for _ in range(2))
    x, y, w = data("x", "f64", 3), data("y", "f64", 3), param("w", "f64", 3, 3)
    carries = [ops.Carry(a, x, b), ops.Carry(b, y, ops.flip(a, axis=1) + ops.contract(b, w, spec="ni,ij->nj"))]
    (first, second), (history,) = ops.Loop(carries, {}, [a], 5).closed()
    check_function(NativeBackend(), graph_of(first=first, second=second, history=history), "f64")


def test_no_rows_give_empty_results_and_zero_totals():
    x, weight = data("x", "f32", 3), data(reserved.WEIGHT, "f32")
    graph = graph_of(y=ops.exp(x), total=ops.contract(weight, x, spec="n,ni->i"))
    inputs = inputs_for(graph, 0, 0)
    assert_close(NativeBackend().function(graph)(inputs), evaluate(graph, inputs), TOLERANCE["f32"])
