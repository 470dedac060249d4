"""Kernels on tensors: random graphs in every way of cutting a batch, against torch's own differentiation."""

import pytest
import torch

from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.target import AVX2, BASELINE, NEON, host
from mxjit.backends.native.tensors import Costs
from mxjit.backends.native.tensors.calls import Outcome
from mxjit.backends.native.tensors.pullback import split_passes
from mxjit.ir import ops
from mxjit.passes.graphs import forward_graph
from tests.backends.native.graphs import check_on_tensors, data_first, on_tensors, random_forward
from tests.samples import data, gated_cell, graph_of, layout, matrices, param


@pytest.mark.parametrize("seed", range(9))
def test_random_graphs(seed):
    check_on_tensors(random_forward(seed, ("f64", "f32")[seed % 2]), vectors=seed % 3, saves=seed % 4 < 2)


@pytest.mark.parametrize("vectors", [0, 1])
@pytest.mark.parametrize("sample", [gated_cell, layout, matrices])
def test_scans_layouts_and_inverses(sample, vectors):
    check_on_tensors(forward_graph(sample(), "f64"), vectors=vectors, saves=True)


@pytest.mark.parametrize("vectors", [0, 1])
@pytest.mark.parametrize("target", [AVX2, BASELINE], ids=lambda target: target.name)
def test_other_vector_widths(target, vectors):
    if host() is NEON or target.vector_bytes > host().vector_bytes:
        pytest.skip(f"this processor lacks {target.name}")
    check_on_tensors(forward_graph(layers(13, 5, 7), "f32"), vectors=vectors, target=target)


def layers(*widths):
    x = data("x", widths[0])
    for layer, width in enumerate(widths[1:]):
        x = ops.tanh(ops.matmul(param(f"W{layer}", width, x.shape[0]), x))
    return graph_of(x)


def test_only_long_products_are_saved():
    passes = split_passes(forward_graph(layers(3, 256, 7, 5), "f32"), ["result"], ["W0", "W1", "W2"])
    assert [node.shape[1] for name, node in passes.forward.outputs.items() if name != "result"] == [7]
    assert sum(node.op is ops.contract for node in passes.backward.nodes) == 2 + 5


def test_few_rows_run_along_the_row_and_many_lie_in_the_lanes():
    costs = Costs.of(forward_graph(layers(64, 64, 64), "f32"), host())
    assert [costs.best(rows).rows_in_lanes for rows in (1, 4096)] == [False, True]


def test_a_kernel_checks_every_tensor_before_it_reads_any():
    graph = data_first(forward_graph(layers(3, 2), "f32"))
    kernel = on_tensors(graph, [], Blocking(1, None, 1, False), host()).kernels.forward
    x, weight, result = torch.ones(4, 3), torch.ones(2, 3), torch.zeros(4, 2)
    wrong = [weight.double(), weight[:1], weight[None], weight.to("meta"), weight.to_sparse(), weight.int(), None]
    calls = [(x, each, result) for each in wrong] + [(x[:3], weight, result), (x[:0], weight, result[:0]), (x, weight)]
    assert {kernel.run(tensors, 1) for tensors in calls} == {Outcome.UNSUITED}
    assert kernel.run((x, torch.ones(3, 2).T, result), 1) == Outcome.NOT_CONTIGUOUS
    assert not result.any()
    assert kernel.run((x, weight, result), 1) == Outcome.DONE
    assert result.all()
