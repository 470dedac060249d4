"""The generator's decisions. Wrong ones would still give right numbers, only slowly."""

import itertools

import numpy as np
import pytest

from mxjit.backends.native.backend import plan
from mxjit.backends.native.statements import Loop, Nest, Sweep, leaves
from mxjit.backends.native.target import AVX2, AVX512, NEON
from mxjit.backends.native.tiling import tile
from mxjit.backends.native.views import Buffer, Layouts, View
from mxjit.ir import ops
from mxjit.ir.types import N
from mxjit.model.family import Loss
from mxjit.passes.graphs import forward_graph, step_graph
from mxjit.passes.step import Optimizer
from tests.samples import data, gated_cell, graph_of, param


def layers(count, width=64):
    x = data("x", 13)
    for layer in range(count):
        x = ops.relu(ops.matmul(param(f"W{layer}", width, x.shape[0]), x) + param(f"b{layer}", width))
    return graph_of(x)


def planned_step(sample, batch_size=32, target=AVX2):
    return plan(step_graph(sample, Loss("squared"), Optimizer(), "f32"), target, batch_size, is_step=True)


def nests(schedule):
    return [leaf for leaf in leaves(schedule.statements) if isinstance(leaf, Nest)]


def offsets(view):
    return [view.offset + np.dot(index, view.strides) for index in np.ndindex(view.shape)]


def test_a_view_is_reshaped_exactly_when_numpy_needs_no_copy():
    whole, numbers = View(Buffer(48), (4, 6, 2), (12, 2, 1)), np.arange(48).reshape(4, 6, 2)
    for order, shape in itertools.product(itertools.permutations(range(3)), [(48,), (24, 2), (2, 2, 12), (2, 1, 24)]):
        expected, found = numbers.transpose(order).reshape(shape), whole.arranged(order).reshaped(shape)
        assert (found is not None) == np.shares_memory(expected, numbers)
        assert found is None or offsets(found) == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("shape", "lane"), [((N, 64), 0), ((5, N, 64), 1), ((64, 13), 0), ((64, 64), 1), ((1, 1), None)]
)
def test_lanes_follow_the_batch_or_else_waste_least(shape, lane):
    assert Layouts(8, 4, 32).new(shape).unit_axis == lane


def test_a_layer_is_one_nest():
    schedule = plan(forward_graph(layers(3), "f32"), AVX2, None, is_step=False)
    assert [[each.op for each in nest.maps] for nest in nests(schedule) if nest.product] == [["add", "relu"]] * 3
    assert len(nests(schedule)) == 3


def test_adam_updates_a_matrix_and_its_moments_in_place_in_one_nest():
    schedule = planned_step(layers(2))
    (update,) = (nest for nest in nests(schedule) if nest.shape == (64, 64) and nest.stored and not nest.product)
    stored = {schedule.memory.resolved(view).buffer for view in update.stored}
    assert stored == {schedule.ports.inputs[name].view.buffer for name in ("W1", "adam.m.W1", "adam.v.W1")}


def test_memory_is_reused_from_layer_to_layer():
    schedule = plan(forward_graph(layers(20), "f32"), AVX2, None, is_step=False)
    assert schedule.memory.private_size < 3 * 64 * schedule.blocking.rows


def test_a_large_batch_needs_no_more_memory_than_a_block():
    large, huge = (planned_step(layers(2), rows) for rows in (2**12, 2**20))
    assert (huge.memory.shared_size, huge.memory.private_size) == (large.memory.shared_size, large.memory.private_size)


def test_a_recurrence_is_swept_once_forwards_and_backwards():
    (sweep,) = (each for each in planned_step(gated_cell(), 4096).statements if isinstance(each, Sweep))
    assert [each.reverse for each in sweep.body if isinstance(each, Loop)] == [False, True]


@pytest.mark.parametrize("target", [AVX2, AVX512, NEON], ids=lambda target: target.name)
def test_tiles_fill_the_registers_without_spilling(target):
    schedule = planned_step(layers(2), target=target)
    for nest in nests(schedule):
        if nest.product:
            counts = tile(nest, schedule.layouts.lanes, target).counts.values()
            assert 8 <= np.prod(list(counts)) <= target.registers - 2
