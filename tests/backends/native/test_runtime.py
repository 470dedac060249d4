"""The edge between NumPy and C: checks, strides, threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mxjit.backends.native import NativeBackend, blocking, calls, emit, estimate, lower, runtime, source
from mxjit.backends.native.backend import plan
from mxjit.backends.native.calls import Call
from mxjit.backends.native.target import allowed_threads, host
from mxjit.backends.shuffling import shuffled
from mxjit.ir import ops, reserved
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.types import N, Type
from mxjit.model.family import Loss
from mxjit.passes.graphs import forward_graph, step_graph
from mxjit.passes.step import Optimizer
from tests.backends.native.graphs import assert_close, check_function, check_loop, interpreted_steps, training_inputs
from tests.samples import data, gated_cell, graph_of, network, param

ROWS = 50


def step_of(sample, dtype="f64"):
    return step_graph(sample, Loss("squared"), Optimizer(), dtype)


def deep(width):
    hidden = ops.tanh(ops.matmul(param("W", width, 7), data("x", 7)))
    return graph_of(ops.mean(ops.tanh(ops.matmul(param("U", width, width), hidden) / width)))


@pytest.fixture(scope="module")
def step():
    return step_of(network())


def trained(step, data, values, batch_size=8, threads=1, repeats=1):
    values = {name: value.copy() for name, value in values.items()}
    rows = len(data[reserved.TARGET])
    NativeBackend(threads).loop(step, data, batch_size).run(values, np.tile(np.arange(rows), repeats))
    return values


@pytest.mark.parametrize(
    "order",
    [
        np.array([0, ROWS]),
        np.array([-1]),
        np.arange(-1, 40),
        np.arange(20, ROWS + 2),
        np.array([0], np.int32),
        np.zeros((2, 2), np.int64),
        [0],
    ],
)
def test_bad_row_numbers_are_refused(step, order):
    data, values = training_inputs(step, 0, ROWS)
    with pytest.raises(InvalidIR, match="row"):
        NativeBackend().loop(step, data, 8).run(values, order)


@pytest.mark.parametrize("spoil", [lambda x: x[:, :2], lambda x: x.astype(np.float32), lambda x: x[1:], np.ravel])
def test_bad_data_is_refused(step, spoil):
    data, _ = training_inputs(step, 0, ROWS)
    with pytest.raises(InvalidIR, match="its value is"):
        NativeBackend().loop(step, data | {"x": spoil(data["x"])}, 8)


@pytest.mark.parametrize("spoil", [np.transpose, lambda w: w.astype(np.float32), lambda w: w[0]])
def test_bad_values_are_refused(step, spoil):
    data, values = training_inputs(step, 0, ROWS)
    with pytest.raises(InvalidIR, match="the input W is"):
        NativeBackend().loop(step, data, 8).run(values | {"W": spoil(values["W"])}, np.arange(ROWS))


def test_rows_may_overlap_run_backwards_or_be_mapped_from_a_file(step, tmp_path):
    data, values = training_inputs(step, 0, ROWS)
    series = np.random.default_rng(0).normal(size=ROWS + 2)
    windows = np.lib.stride_tricks.sliding_window_view(series, 3)
    np.save(tmp_path / "x.npy", windows)
    expected = interpreted_steps(step, data | {"x": windows}, values, np.arange(ROWS), 8)
    mapped, backwards = np.load(tmp_path / "x.npy", mmap_mode="r"), windows[::-1].copy()[::-1]
    for x in (windows, mapped, backwards, np.asfortranarray(windows)):
        assert_close(trained(step, data | {"x": x}, values), expected, 1e-9)


def test_rows_without_weights_weigh_one(step):
    data, values = training_inputs(step, 0, ROWS)
    del data[reserved.WEIGHT]
    found = trained(step, data, values)
    np.testing.assert_equal(found, trained(step, data | {reserved.WEIGHT: np.ones(ROWS)}, values))
    assert found[reserved.TOTAL_WEIGHT] == ROWS


def test_a_run_starts_from_the_callers_values(step):
    data, values = training_inputs(step, 0, ROWS)
    loop, expected = NativeBackend().loop(step, data, 8), trained(step, data, values)
    for _ in range(2):
        fresh = {name: value.copy() for name, value in values.items()}
        for order in np.split(np.arange(ROWS), [0, 16]):
            loop.run(fresh, order)
        np.testing.assert_equal(fresh, expected)


def test_a_value_is_checked_again_when_it_is_replaced(step):
    data, values = training_inputs(step, 0, ROWS)
    loop, expected = NativeBackend().loop(step, data, 8), trained(step, data, values)
    loop.run(values, np.arange(16))
    for spoilt in (values["W"][:2], np.broadcast_to(values["W"], values["W"].shape)):
        with pytest.raises(InvalidIR, match="the input W"):
            loop.run(values | {"W": spoilt}, np.arange(8))
    values["W"] = np.asfortranarray(values["W"][::-1])[::-1]
    loop.run(values, np.arange(16, ROWS))
    np.testing.assert_equal(values, expected)


def test_loops_of_one_kernel_run_side_by_side(step):
    jobs = [training_inputs(step, seed, ROWS) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: trained(step, *job, repeats=2000), jobs))
    np.testing.assert_equal(together, [trained(step, *job, repeats=2000) for job in jobs])


@pytest.mark.parametrize(("width", "batch_size"), [(200, 32), (65, 1000)])
def test_the_number_of_threads_never_changes_a_result(monkeypatch, width, batch_size):
    monkeypatch.setattr(blocking, "machine_cores", lambda: 3)
    step = step_of(deep(width))
    assert plan(step, host(), batch_size, is_step=True).blocking.shards > 1
    check_loop(NativeBackend(3), step, batch_size, 1e-7)
    data, values = training_inputs(step, 0, 5 * batch_size + 3)
    alone, *helped = (trained(step, data, values, batch_size, threads) for threads in (1, 2, 3, 16))
    np.testing.assert_equal(helped, [alone] * 3)


def test_a_long_prediction_returns_to_python_between_rows(monkeypatch):
    monkeypatch.setattr(runtime, "WORK_BETWEEN_INTERRUPTS", 1)
    counts, run = [], Call.run
    monkeypatch.setattr(Call, "run", lambda self, order, count: counts.append(count) or run(self, order, count))
    check_function(NativeBackend(), forward_graph(network(), "f64"), "f64", rows=[2001])
    assert sum(counts) == 2001
    assert len(counts) > 1


def test_a_sum_of_many_terms_is_cut_into_parts(monkeypatch):
    monkeypatch.setattr(emit, "MOST_CALLS", 10)
    monkeypatch.setattr(lower, "MOST_LITERALS", 4)
    x = data("x")
    series = graph_of(sum(param(f"a{k}") * ops.sin(x * (k + 2.0)) for k in range(12)))
    step = step_of(series)
    assert "part_" in source(step, 8)
    assert "calls[]" in source(step, 8)
    check_loop(NativeBackend(), step, 8, 1e-7)


def test_a_table_of_calls_follows_the_loops_around_it(monkeypatch):
    monkeypatch.setattr(emit, "MOST_CALLS", 2)
    step = step_of(gated_cell())
    assert " + t1 * " in source(step, 999).partition("switch")[2]
    check_loop(NativeBackend(), step, 999, 1e-6)


def test_rows_of_a_large_table_are_asked_for_ahead(monkeypatch, step):
    monkeypatch.setattr(calls, "LARGE_COLUMN", 0)
    check_loop(NativeBackend(), step, 8, 1e-7)


def test_threads_follow_openmp_or_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(4)), raising=False)
    for setting, threads in [("3,2", 3), ("9", 4), ("many", 4), ("0", 4)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert allowed_threads() == threads
    monkeypatch.setitem(sys.modules, "torch", type("torch", (), {"get_num_threads": staticmethod(lambda: 2)}))
    assert allowed_threads() == 2


def test_denormal_numbers_survive_outside_the_kernel(step):
    trained(step, *training_inputs(step, 0, ROWS))
    assert sys.float_info.min / 4 > 0


def test_the_source_holds_none_of_the_users_text():
    name = '*/ system("oops"); /*'
    x = ops.declare(name, "data", Type("f32", (N,)))
    graph = Graph((), {}).returning({"oops": x * ops.declare("oops too", "param", Type("f32"))})
    assert "oops" not in source(graph)


def test_estimates_grow_with_the_work():
    small, wide = (estimate(step_of(deep(width)), 32, threads=1) for width in (8, 512))
    assert 0 < 100 * small.step_seconds < wide.step_seconds
    assert estimate(step_of(deep(512)), 512, threads=1).step_seconds > 4 * wide.step_seconds


def test_torch_is_not_imported():
    script = "import sys, mxjit.backends.native; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("count", [0, 1, 50, 1024, 1025, 70_000])
def test_a_loop_shuffles_as_numpy_does(step, count):
    loop, rows = NativeBackend().loop(step, training_inputs(step, 0, ROWS)[0], 8), np.arange(2 * count)[::2]
    np.testing.assert_equal(shuffled(rows, 3, 4, loop), shuffled(rows, 3, 4))
