"""Every rule fires and keeps values and gradients; one with a witness gets it right where the original fails."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from mxjit.backends.fx import emit
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes import rules
from mxjit.passes.batching import batch
from mxjit.passes.modes import with_lengths
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.precision import with_precision
from tests.passes.rules.oracle import by_torch, exact_results, faults, graph_of, with_gradients
from tests.random_graphs import assert_same_outputs

RULES = {
    rule.name: rule for group in (rules.CANONICAL_FORM, *rules.STABILITY_ROUNDS, rules.GUARDS) for rule in group.rules
}
SHAPES = {"x": (), "y": (), "v": (4,), "w": (4,), "m": (3, 4), "row": (1, 4)}


def _part(x, start, stop):
    return ops.slice_(x, axis=0, start=start, stop=stop)


def _swapped(m):
    return ops.transpose(m, order=(1, 0))


def _wide(v):
    return ops.broadcast(v, shape=(3, 4))


def _places(w):
    return ops.cast(ops.floor(ops.abs_(w)), dtype="i64")


def _as_floats(places):
    return ops.cast(places, dtype="f64")


def _layer_norm(v):
    centred = v - ops.mean(v)
    return centred / ops.sqrt(ops.mean(centred**2.0) + 1e-5)


# A formula for each rule that has no witness, over the symbols of SHAPES.
EXAMPLES = {
    "fold_constants": lambda x: x + ops.sqrt(16.0) * ops.cos(0.0),
    "add_zero": lambda x: 0.0 + x,
    "subtract_zero": lambda x: x - 0.0,
    "add_negated": lambda x, y: -x + y,
    "subtract_negated": lambda x, y: x - -y,
    "negate_twice": lambda x: ops.neg(-x),
    "multiply_by_one": lambda x: 1.0 * x,
    "multiply_by_minus_one": lambda x: -1.0 * x,
    "cancel_signs": lambda x, y: -x / -y + -x * 3.0,
    "divide_by_power_of_two": lambda x: x / 8.0,
    "merge_exact_scales": lambda x: 0.5 * (x * 3.0),
    "simple_power": lambda x: sum(x**power for power in (0.0, 1.0, 2.0, -1.0, 0.5, -0.5, 3.0)),
    "even_function": lambda x: ops.cos(-x) + ops.abs_(-x),
    "apply_twice": lambda x: ops.relu(ops.relu(x)),
    "known_truth": lambda x, y: ops.select(ops.or_(ops.lt(1.0, 0.0), ops.and_(ops.lt(x, y), ops.lt(0.0, 1.0))), x, y),
    "known_condition": lambda x, v: ops.select(ops.lt(1.0, 2.0), x, v),
    "equal_branches": lambda x, v: ops.select(ops.lt(v, 0.5), x, x),
    "negated_condition": lambda x, v: ops.select(ops.not_(ops.lt(v, 0.5)), x, v),
    "repeated_condition": lambda x, v, w: ops.select(ops.lt(v, 0.5), ops.select(ops.lt(v, 0.5), x, w), v),
    "unchanged_layout": lambda v: _part(v, 0, 4),
    "rearrange_filled": lambda x: ops.reshape(_wide(x), shape=(6, 2)),
    "merge_reshapes": lambda m: ops.reshape(ops.reshape(m, shape=(12,)), shape=(2, 6)),
    "merge_transposes": lambda m: _swapped(_swapped(m)),
    "merge_slices": lambda v: _part(_part(v, 1, 4), 1, 2),
    "flip_twice": lambda v: ops.flip(ops.flip(v, axis=0), axis=0),
    "only_unit_axes_move": lambda row: _swapped(row),
    "broadcast_last": lambda v: _part(_swapped(_wide(v)), 1, 3),
    "broadcast_implicitly": lambda v, w: _wide(v) * _wide(w),
    "drop_leading_unit_axes": lambda v, m: ops.reshape(v, shape=(1, 4)) + m,
    "slice_of_concat": lambda v, w: _part(ops.concat(v, w, axis=0), 5, 7),
    "merge_concat_parts": lambda v, w: ops.concat(_part(v, 0, 1), ops.concat(_part(v, 1, 3), w, axis=0), axis=0),
    "sum_of_padded": lambda x, v, w: ops.padded(v, 0, 0, 6) + x + ops.padded(w, 0, 5, 1) + ops.padded(w, 0, 0, 6),
    "reduce_unit_axes": lambda row: ops.logsumexp(row, axes=(0,)),
    "reduce_before_layout": lambda m: ops.max_(_swapped(m), axes=(0,)),
    "merge_reductions": lambda m: ops.total(ops.total(m, [1])) + ops.max_(ops.max_(m, axes=(1,)), axes=(0,)),
    "cast_back": lambda v, w: ops.take(v, ops.cast(ops.flip(_as_floats(_places(w)), axis=0), dtype="i64"), shared=0),
    "sum_of_broadcast": lambda v: ops.total(_wide(v), [0]),
    "contract_transposed": lambda m, v: ops.matmul(v, _swapped(m)),
    "transpose_contraction": lambda v, w: _swapped(ops.contract(v, w, spec="i,j->ij")),
    "contract_broadcast": lambda m, v: ops.matmul(_swapped(m), _wide(v)),
    "power_of_e": lambda x: math.e**x,
    "relu_from_maximum": lambda m, v, x: ops.maximum(0.0, ops.matmul(m, v) - 2.0 * x),
    "softmax_from_logarithm": lambda v: ops.exp(ops.log_softmax(v, axis=0)),
    "cancel_scales": lambda x, y: 0.5 * x * (1.0 + ops.tanh(y)),
    "fuse_layer_norm": lambda v, w: w * _layer_norm(v),
    "fuse_silu": lambda x: x / (1.0 + ops.exp(-x)),
}
WITNESSED = [name for name, rule in RULES.items() if rule.witness]


def optimized(graph):
    pipeline = Pipeline(log=[])
    return pipeline.optimize(graph), {name for stage in pipeline.log for name in stage.fired}


@pytest.mark.parametrize("name", RULES)
def test_rule_fires_and_keeps_values_and_gradients(name):
    witness = RULES[name].witness
    point = witness.at if witness else {symbol: np.zeros(shape) for symbol, shape in SHAPES.items()}
    graph = graph_of(witness.formula if witness else EXAMPLES[name], point)
    rewritten, fired = optimized(graph)
    assert name in fired
    rng = np.random.default_rng(0)
    for low in (0.1, 0.1, -2.0, -2.0, -2.0, -2.0):
        inputs = {symbol: rng.uniform(low, 2, np.shape(value)) for symbol, value in point.items()}
        # Outside the formula's domain, the NaN must stay; gradients there mean nothing.
        defined = np.isfinite(evaluate(graph, inputs)["result"]).all()
        assert_same_outputs(*map(with_gradients if defined else lambda same: same, (graph, rewritten)), inputs)


@pytest.mark.parametrize("name", WITNESSED)
def test_witness_fails_as_written_and_is_right_after_the_rule(name):
    witness = RULES[name].witness
    graph = graph_of(witness.formula, witness.at)
    expected = exact_results(graph, witness.at)
    assert faults(graph, witness.at, expected)
    rewritten, _ = optimized(graph)
    assert not faults(rewritten, witness.at, expected)
    assert not faults(rewritten, witness.at, expected, by_torch)


@pytest.mark.parametrize("name", WITNESSED)
def test_stabilizing_keeps_small_gradients(name):
    """Judged by relative error, wherever the canonical form has the digits. A float64 run gives the truth."""
    witness, rng = RULES[name].witness, np.random.default_rng(0)
    graph = graph_of(witness.formula, witness.at)
    sizes = np.float32([1e-3, 0.3, 2, 6, 12, 20, 40])
    points = {symbol: rng.choice([*sizes, *-sizes], (40, *np.shape(at))) for symbol, at in witness.at.items()}
    exact, before, after = (
        evaluate(with_gradients(with_precision(batch(each), dtype)), points)
        for each, dtype in ((graph, "f64"), (rules.canonicalize(graph), "f32"), (optimized(graph)[0], "f32"))
    )
    tensors = [torch.tensor(value, requires_grad=True) for value in points.values()]
    (result,) = emit(with_precision(batch(optimized(graph)[0]), "f32"))(*tensors)
    for symbol, by_module in zip(points, torch.autograd.grad(result.sum(), tensors), strict=True):
        slope = exact[f"grad.{symbol}"]
        had = np.isclose(before[f"grad.{symbol}"], slope, rtol=1e-4, atol=0) & (abs(slope) > 1e-30) & np.isfinite(slope)
        had[~np.isfinite(exact["result"]).reshape(len(slope), -1).all(1)] = False
        for found in (after[f"grad.{symbol}"], by_module.numpy()):
            np.testing.assert_allclose(found[had], slope[had], rtol=0.03)


@pytest.mark.parametrize(
    "name", [name for name in WITNESSED if any(np.ndim(at) == 1 for at in RULES[name].witness.at.values())]
)
def test_a_free_length_changes_no_rule(name):
    witness = RULES[name].witness
    (length,) = {len(at) for at in witness.at.values() if np.ndim(at)}
    inputs = [ops.declare(symbol, "data", Type("f64", ("T",) * np.ndim(at))) for symbol, at in witness.at.items()]
    free = Graph(tuple(inputs), {"result": witness.formula(**dict(zip(witness.at, inputs, strict=True)))})
    rewritten, fired = optimized(free)
    assert name in fired
    expected = exact_results(with_lengths(free, {"T": length}), witness.at)
    assert not faults(rewritten, witness.at, expected, by_torch)


def test_the_manual_ends_with_the_tables_that_the_rules_print():
    assert all(rule.summary for rule in RULES.values())
    assert (Path(__file__).resolve().parents[3] / "docs" / "rules.md").read_text("utf-8").endswith(rules.reference())
