"""Single ops against the IR's interpreter, at sizes that need padding."""

import math

import numpy as np
import pytest

from mxjit.ir import ops, reserved
from mxjit.ir.interpreter import evaluate
from mxjit.ir.node import OPS
from mxjit.ir.types import N, Type
from mxjit.passes.step import initial_state
from tests.backends.fx.graphs import special
from tests.backends.triton.steps import storing_step
from tests.random_graphs import random_inputs

EDGES = [-math.inf, -30.5, -2.5, -0.7, 0.0, 1e-6, 0.5, 1.0, 1.5, 11.0, math.inf, math.nan]
BINARY = "add sub mul div pow maximum minimum atan2 logaddexp hypot bce_logits"
LOGICAL = "lt le eq and or not select"


def given(name, *shape, dtype="f32"):
    return ops.declare(name, "constant", Type(dtype, shape))


def check(backend, results, tolerance=1e-5, **inputs):
    step = storing_step({f"out{index}": node for index, node in enumerate(results)})
    values = random_inputs(step, batch=1) | initial_state(step)
    values |= {name: np.array(value, values[name].dtype) for name, value in inputs.items()}
    expected = evaluate(step, values)
    backend.loop(step, {}, 1).run(values, np.zeros(1, np.int64))
    for (name, value), node in zip(expected.items(), results, strict=True):
        np.testing.assert_allclose(values[name], value, rtol=tolerance, atol=tolerance, err_msg=repr(node))


def unary_functions(x):
    unary = (op for op in OPS.values() if op.elementwise and op.name not in f"{BINARY} {LOGICAL}".split())
    return [special(op, x) if op in ops.SPECIAL else op(x) for op in unary]


def binary_functions(a, b):
    less, same = ops.lt(a, b), ops.eq(a, b)
    conditions = [ops.le(a, b), ops.or_(less, same), ops.and_(less, ops.not_(same)), ops.lt(a, 0.1)]
    conditions.append(ops.and_(less, ops.lt(given("scalar", dtype=a.dtype), 9.0)))
    return [*(OPS[name](a, b) for name in BINARY.split()), *(ops.indicator(each, a.dtype) for each in conditions)]


def moves(x):
    """Of a value of shape (3, 4, 5)."""
    shapes = [(60,), (12, 5), (3, 20), (5, 4, 3), (2, 30), (3, 2, 2, 5), (3, 1, 4, 5)]
    results = [ops.reshape(x, shape=shape) for shape in shapes]
    for axis in range(3):
        results += [ops.flip(x, axis=axis), ops.element(x, axis, 2), ops.padded(x, axis, 1, 3)]
        results += [ops.slice_(x, axis=axis, start=start, stop=stop) for start, stop in ((0, 2), (1, 3), (0, 3))]
        results += [ops.concat(x, -x, x * x, axis=axis), ops.stack([x, -x, x * x], axis)]
    signs = ops.reshape(ops.flip(ops.lt(x, 0.0), axis=2), shape=(6, 10))
    return [*results, ops.transpose(x, order=(2, 0, 1)), ops.indicator(ops.element(signs, 1, 7), x.dtype)]


def product(spec, sizes):
    """The log and the quotient leave infinities and NaN in the operands' padding."""
    left, right = ([sizes[label] for label in labels] for labels in ops.split_spec(spec)[:2])
    return ops.contract(ops.log(ops.abs_(given("a", *left))), ops.sin(1.0 / given("b", *right)), spec=spec)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 2e-5), ("f64", 1e-12)])
def test_every_function_of_one_value(backend, dtype, tolerance):
    results = unary_functions(given("x", len(EDGES), dtype=dtype))
    check(backend, [node for node in results if node.op is not ops.gamma], tolerance, x=EDGES)
    check(backend, [ops.gamma(given("x", 3, dtype=dtype))], tolerance, x=[-2.5, 0.5, 6])


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 2e-5), ("f64", 1e-12)])
def test_every_function_of_two(backend, dtype, tolerance):
    numbers = [-2.5, -1.0, 0.0, 0.1, 3.0, math.nan]
    results = binary_functions(given("a", 6, 1, dtype=dtype), given("b", 6, dtype=dtype))
    check(backend, results, tolerance, a=np.reshape(numbers, (6, 1)), b=numbers)


@pytest.mark.parametrize("op", [ops.sum_, ops.max_, ops.prod, ops.logsumexp], ids=repr)
def test_reductions_ignore_padding_but_not_nan(backend, op):
    x = given("x", 3, 1, 5)
    values = np.random.default_rng(0).uniform(0.2, 0.9, (3, 1, 5))
    results = [op(ops.log(x) / x, axes=axes) for axes in ((0,), (1,), (2,), (0, 1, 2))]
    check(backend, results, x=values)
    values[1, 0, 2] = math.nan
    check(backend, results, x=values)


def test_softmax_gives_padding_no_share(backend):
    x = given("x", 3, 5) - 50.0
    check(backend, [ops.softmax(x, axis=1), ops.log_softmax(x, axis=0), ops.normalize(x, axis=1, eps=0.1)], 1e-4)


def test_moves(backend):
    check(backend, moves(ops.log(ops.abs_(given("x", 3, 4, 5)))))


@pytest.mark.parametrize(
    "spec", ["ik,kj->ij", "ki,jk->ji", "sik,skj->isj", "ilk,kjl->ij", "isk,jk->jsi", "ik,k->i", "k,ski->is", "i,j->ji"]
)
@pytest.mark.parametrize("inner", [1, 3, 17])
def test_products(backend, spec, inner):
    check(backend, [product(spec, {"i": 5, "j": 9, "s": 3, "l": 2, "k": inner})], 1e-4)


@pytest.mark.parametrize("size", [(), (3, 5)])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_random_bits_are_exact(backend, size, batch_size):
    key, draw = ops.declare(reserved.ROW_KEY, "data", Type("i64", (N,))), ops.declare("draw", "hyper", Type("i64"))
    step = storing_step({"peak": ops.max_(ops.uniform(key, draw, size=size, stream=5, dtype="f32"), axes=(0,))})
    data = {reserved.ROW_KEY: np.array([2**33 + 5, 0, 2**31 + 1])[:batch_size]}
    values = initial_state(step) | {"draw": np.array(2**32 - 2)}
    expected = evaluate(step, values | data)
    backend.loop(step, data, batch_size).run(values, np.arange(batch_size))
    np.testing.assert_array_equal(values["peak"], expected["peak"])


def test_outputs_replace_inputs_all_at_once(backend):
    a, b = (ops.declare(name, "state", Type("f32", (3,))) for name in "ab")
    step = storing_step({}).returning({"a": b, "b": a})
    values = {"a": np.zeros(3, np.float32), "b": np.ones(3, np.float32)}
    backend.loop(step, {}, 1).run(values, np.zeros(3, np.int64))
    assert (values["a"].tolist(), values["b"].tolist()) == ([1] * 3, [0] * 3)


def test_whole_quotients_and_roots_survive_rounding(backend):
    x = given("x", 3)
    check(backend, [ops.floor(x / 41.0), ops.ceil(1681.0 / x), ops.floor(ops.sqrt(x))], 0, x=[41, 82, 1681])
