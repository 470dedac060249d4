"""Look-ups, windows and sums over the batch, in a fit's kernel and in kernels on tensors."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from mxjit.backends.native import NativeBackend, blocking, source, spreading
from mxjit.backends.native.backend import plan
from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.statements import Sweep
from mxjit.backends.native.target import AVX2, host
from mxjit.backends.native.tensors import Costs, obstacle
from mxjit.backends.native.tensors.calls import Outcome
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.types import N
from mxjit.model.family import Loss
from mxjit.passes.graphs import forward_graph, step_graph
from mxjit.passes.step import Optimizer
from tests.backends import models
from tests.backends.native.graphs import check_kernels, check_loop, kernels_of, training_inputs
from tests.samples import data, graph_of, param

ALONG_ROWS = Blocking(1, None, 1, rows_in_lanes=False)
IN_LANES = Blocking(16, None, 3)


@contextmanager
def sharing_everything():
    cheap = {"SHARD_WORK": 1, "EXCHANGE_COST": 0, "PART_WORK": 1}
    with mock.patch.multiple(blocking, **cheap, machine_cores=lambda: 3), mock.patch.object(spreading, "PART_WORK", 1):
        yield


def step_of(sample, dtype="f64", **options):
    return step_graph(sample, Loss("squared"), Optimizer(**options), dtype)


@pytest.mark.parametrize(
    ("model", "batch_size"),
    [
        *((models.recommender, size) for size in (5, 300)),
        *((model, 17) for model in (models.reader, models.tied, models.vision, models.normalising, models.residual)),
    ],
)
def test_training_follows_the_interpreter(model, batch_size):
    check_loop(NativeBackend(threads=2), step_of(model()), batch_size, 1e-7)


def test_a_table_under_weight_decay_is_summed_over_blocks():
    check_loop(NativeBackend(threads=2), step_of(models.recommender(), weight_decay=True), 300, 1e-7)


@pytest.mark.parametrize("model", [models.reader, models.residual])
def test_threads_change_no_bit(model):
    step, results = step_of(model(), "f32"), []
    with sharing_everything():
        assert plan(step, host(), 101, is_step=True).blocking.shards == 3
        check_loop(NativeBackend(threads=2), step_of(model()), 101, 1e-7)
        for threads in (1, 2, 3):
            rows, values = training_inputs(step, 0, 250)
            NativeBackend(threads).loop(step, rows, 101).run(values, np.arange(250))
            results.append(b"".join(value.tobytes() for value in values.values()))
    assert len(set(results)) == 1


def test_a_kernel_holds_no_copy_of_a_table():
    small, large = (plan(step_of(models.recommender(rows, rows)), AVX2, 32, is_step=True) for rows in (10**3, 10**7))
    assert large.memory.shared_size == small.memory.shared_size


def test_a_table_does_not_keep_a_large_batch_from_being_swept_once():
    statements = plan(step_of(models.reader(width=128)), AVX2, 1024, is_step=True).statements
    assert sum(isinstance(each, Sweep) for each in statements) == 1


def test_a_convolution_holds_no_patches():
    image = models.convolve(data("x", 16, 20, 20), param("A", 16, 16, 5, 5), padding=2)
    step = step_of(graph_of(ops.total(ops.sin(models.convolve(image, param("B", 16, 16, 5, 5), padding=2)))), "f32")
    memory = plan(step, AVX2, 8, is_step=True).memory
    assert memory.shared_size + memory.private_size < 25 * 8 * 16 * 20 * 20 / 2


def test_the_source_does_not_grow_with_the_depth_of_a_stack():
    shallow, deep = (source(step_of(models.residual(depth)), 32, AVX2).count("\n") for depth in (8, 512))
    assert deep < 1.05 * shallow


@pytest.mark.parametrize(
    ("model", "dtype", "way"),
    [
        (models.recommender, "f32", Blocking(16, None, 1)),
        (models.reader, "f32", IN_LANES),
        (models.reader, "f64", ALONG_ROWS),
        (models.tied, "f64", IN_LANES),
        (models.vision, "f64", ALONG_ROWS),
    ],
)
def test_kernels_on_tensors(model, dtype, way):
    graph = forward_graph(model(), dtype)
    check_kernels(graph, kernels_of(graph, way), 37)


@pytest.mark.parametrize("model", [models.normalising, models.residual])
def test_rows_that_fill_up_a_block_are_in_no_statistic(model):
    graph = forward_graph(model(), "f64")
    costs = Costs.of(graph, host())
    with sharing_everything():
        kernels = kernels_of(graph, way := costs.best(21))
    assert way.shards == 3
    for rows in (2, 21):
        check_kernels(graph, kernels, rows)
    args = [torch.tensor(value) for value in models.inputs_of(graph, way.rows + 1).values()]
    outputs = [
        args[0].new_empty([way.rows + 1 if d == N else d for d in each.shape]) for each in graph.outputs.values()
    ]
    assert kernels.forward.run((*args, *outputs, args[0].new_empty(2, kernels.tape_size)), 1) == Outcome.UNSUITED
    assert costs.seconds(way, way.rows + 1) == np.inf


def test_few_rows_that_depend_on_each_other_run_along_the_row():
    graph = forward_graph(models.residual(side=16), "f32")
    way = Costs.of(graph, host()).best(2)
    assert (way.rows, way.rows_in_lanes) == (2, False)
    kernels = kernels_of(graph, way)
    for rows in (1, 2):
        check_kernels(graph, kernels, rows)


def test_an_output_without_a_cotangent_adds_nothing():
    hidden = ops.matmul(param("W", 4, 3), data("x", 3))
    outputs = {"steep": ops.sqrt(hidden - hidden) * param("c"), "sum": ops.total(ops.sin(hidden)), "hidden": hidden}
    graph = forward_graph(Graph((), {}).returning(outputs), "f64")
    kernels = kernels_of(graph, IN_LANES)
    check_kernels(graph, kernels, 5, seeded=(1, 2))
    assert len(kernels.backward_from((1, 2))[1]) == len(kernels.differentiated) - 1


@pytest.mark.parametrize("bad", [-1, 300, 2**32])
def test_a_kernel_on_tensors_declines_an_index_outside_its_table(bad):
    graph = forward_graph(models.recommender(), "f32")
    kernel = kernels_of(graph, Blocking(16, None, 1)).forward
    args, result = {name: torch.tensor(value) for name, value in models.inputs_of(graph, 4).items()}, torch.zeros(4)
    args["u"] = torch.tensor([[0, bad], [299, bad], [5, bad], [bad, 0]])[:, 0]
    assert kernel.run((*args.values(), result), 1) == Outcome.UNSUITED
    args["u"][3] = 7
    assert kernel.run((*args.values(), result), 1) == Outcome.DONE


def test_what_kernels_cannot_take_is_named():
    x = data("x", 3)
    assert obstacle(forward_graph(models.residual(), "f32")) is None
    assert "length" in obstacle(forward_graph(graph_of(ops.total(data("x", "T"))), "f32"))
    assert "function" in obstacle(
        forward_graph(graph_of(ops.call(x, function="f", shape=(3,), lead=0, stream=0, dtype="f64")), "f32")
    )
    assert "floats" in obstacle(forward_graph(graph_of(ops.lt(x, 0.0)), "f32"))


@pytest.mark.parametrize("seed", range(6))
def test_random_windows_and_look_ups(seed):
    sample, target = models.random_model(seed), replace(AVX2, flags=()) if seed % 2 else host()
    with sharing_everything():
        check_loop(NativeBackend(2, target), step_of(sample), (3, 40, 17)[seed % 3], 1e-6)
    graph = forward_graph(sample, "f64")
    check_kernels(graph, kernels_of(graph, IN_LANES if seed % 3 else ALONG_ROWS), 21)


def test_a_small_batch_of_large_images_uses_more_cores_than_it_has_vectors():
    image = ops.relu(models.convolve(data("x", 64, 32, 32), param("A", 64, 64, 3, 3), padding=1))
    step = step_of(graph_of(ops.total(image)), "f32")
    with mock.patch.object(blocking, "machine_cores", return_value=16):
        few, many = (plan(step, AVX2, rows, is_step=True).blocking for rows in (16, 256))
    assert (few.is_whole, few.shards, many.is_whole, many.shards) == (True, 8, False, 8)
