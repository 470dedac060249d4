"""Sharing, threads, launches, stopping and resuming."""

import json
import threading
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import mxjit
from mxjit import data
from mxjit.backends import native
from mxjit.backends.choice import Choice
from mxjit.comparison import pool
from mxjit.comparison.trial import Trial
from mxjit.fitting.adam import training as adam
from mxjit.fitting.progress import Progress
from mxjit.ir.errors import BackendError
from tests.comparison.tables import NETWORK, crossed, decay


def compared(lr=(0.03, 0.01), **options):
    return mxjit.compare(
        NETWORK, crossed(), "y", **{"grid": {"lr": lr}, "hidden": 4, "folds": 3, "epochs": 8} | options
    )


def scores(result):
    return {str(row.candidate.setting): row.scores["log_loss"].tolist() for row in result.rows}


def threads(monkeypatch, count):
    monkeypatch.setattr(pool, "allowed_threads", lambda: count)


def test_more_rates_and_seeds_cost_no_more_reading_encoding_or_compiling(monkeypatch):
    threads(monkeypatch, 4)
    steps = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **more: (steps.update([name]), real(*args, **more))[1])

    def costs(grid):
        steps.clear()
        compared(grid=grid, epochs=2, validation=0, backend="native")
        return dict(steps)

    costly = {data: ["read", "learn"], data.Preparation: ["encode"], adam: ["gradient_graph"]}
    for owner, names in costly.items():
        for name in names:
            count(owner, name)
    one = costs({"lr": [0.1]})
    assert len(one) == 4
    assert costs({"lr": [0.1, 0.01], "seed": [0, 1]}) == one


def test_threads_change_no_digit(monkeypatch):
    threads(monkeypatch, 1)
    alone = scores(compared(seed=0))
    threads(monkeypatch, 5)
    assert scores(compared(seed=0)) == alone


def test_runs_on_torch_take_turns_and_agree(monkeypatch):
    threads(monkeypatch, 3)
    eager, compiled = (scores(compared(seed=0, epochs=2, backend=name)) for name in ("eager", "native"))
    for setting, expected in compiled.items():
        np.testing.assert_allclose(eager[setting], expected, rtol=1e-4)


def test_a_run_that_diverges_fails_its_row_alone():
    with pytest.warns(UserWarning, match="failed"):
        table = compared(lr=[0.01, 1e38], seed=0).table
    assert table["lr"].tolist() == [0.01, 1e38]
    assert table["error"].notna().tolist() == [False, True]


@dataclass
class Grouping:
    """The native back end with a GPU's way of being called, which records the models in each launch."""

    launches: list
    fails: bool = False
    name = "native"

    def function(self, graph):
        return native.NativeBackend().function(graph)

    def loops(self, step, data, batch_size):
        if self.fails:
            raise BackendError("no kernel")
        return Group([native.NativeBackend().loop(step, each, batch_size) for each in data], self.launches)


@dataclass
class Group:
    loops: list
    launches: list

    def run(self, values, orders):
        self.launches.append(sum(len(order) > 0 for order in orders))
        for loop, own, order in zip(self.loops, values, orders, strict=True):
            loop.run(own, order)


def as_on_a_gpu(monkeypatch, backend, models=128):
    """Gives the options that ask for a GPU, which `backend` then plays."""
    monkeypatch.setattr(adam, "choose_backend", lambda *args, **options: Choice(backend, "asked for"))
    monkeypatch.setattr(pool, "MODELS_PER_LAUNCH", models)
    return {"backend": "native", "device": "cuda"}


@pytest.mark.parametrize("models", [128, 4])
def test_runs_share_launches_though_they_end_at_different_epochs(monkeypatch, models):
    options = {"grid": {"lr": [0.3, 0.01], "seed": [0, 1]}, "epochs": 20, "patience": 2, "backend": "native"}
    alone, launches = scores(compared(**options)), []
    options |= as_on_a_gpu(monkeypatch, Grouping(launches), models)
    assert scores(compared(**options)) == alone
    assert max(launches) == min(12, models)
    assert min(launches) < max(launches)


def test_a_launch_that_fails_hangs_no_run(monkeypatch):
    options = as_on_a_gpu(monkeypatch, Grouping([], fails=True))
    with pytest.raises(mxjit.Error, match="no kernel"):
        compared(**options)


def test_runs_share_a_triton_launch_in_its_interpreter(monkeypatch):
    pytest.importorskip("triton")
    from mxjit.backends.triton import TritonBackend

    options = {"seed": 0, "epochs": 1, "folds": 2, "batch_size": 64, "validation": 0, "backend": "native"}
    expected = scores(compared(**options))
    options |= as_on_a_gpu(monkeypatch, TritonBackend("cpu"))
    for setting, found in scores(compared(**options)).items():
        np.testing.assert_allclose(found, expected[setting], rtol=1e-4)


@pytest.fixture
def leaves_no_thread(monkeypatch):
    """However slow the machine is, the pool gets the time to see its threads out."""
    monkeypatch.setattr(pool, "SECONDS_TO_STOP", 120)
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.mark.usefixtures("leaves_no_thread")
def test_ctrl_c_gives_the_finished_folds_and_the_rest_is_resumed(monkeypatch, tmp_path):
    real = Trial.result

    def endless_after_first_fold(self, run, shared, runtime):
        while run.fold:
            runtime.observer(Progress(0, 1, {}))
            time.sleep(0.01)
        return real(self, run, shared, runtime)

    def press(progress):
        if progress.epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="rests on 1 of 3 folds"):
        patch.setattr(Trial, "result", endless_after_first_fold)
        patch.setattr(pool.Pool, "under_way", 0)
        stopped = compared(checkpoint=tmp_path / "runs.json", progress=press)
    assert stopped.stopped

    resumed = compared(checkpoint=tmp_path / "runs.json")
    assert (resumed.resumed, resumed.trial.seed) == (2, stopped.trial.seed)
    assert scores(resumed) == scores(compared(seed=stopped.trial.seed))
    assert {name: found[:1] for name, found in scores(resumed).items()} == scores(stopped)


@pytest.mark.usefixtures("leaves_no_thread")
def test_a_stop_ends_runs_that_are_under_way():
    with pytest.raises(mxjit.Error, match="before any fold was finished"):
        compared(epochs=10**9, validation=0, progress=lambda progress: progress.epoch > 0)


def test_progress_counts_runs(monkeypatch):
    real, reported, seen = Trial.result, threading.Event(), []

    def after_the_first_report(*arguments):
        reported.wait()
        return real(*arguments)

    def report(progress):
        seen.append((progress.epoch, progress.epochs))
        reported.set()

    monkeypatch.setattr(Trial, "result", after_the_first_report)
    compared(progress=report)
    assert (seen[0], seen[-1]) == ((0, 6), (6, 6))


def test_a_checkpoint_lets_the_grid_grow_but_knows_a_changed_option(tmp_path):
    path = tmp_path / "runs.json"
    first, grown = compared(checkpoint=path), compared(lr=[0.1, 0.03, 0.01], checkpoint=path)
    assert grown.resumed == 6
    assert set(first.table["seconds"]) < set(grown.table["seconds"])
    assert compared(epochs=9, checkpoint=path).resumed == 0


def test_the_checkpoint_of_other_data_or_a_damaged_one_is_refused_and_kept(tmp_path):
    path, frame = tmp_path / "runs.json", decay()
    mxjit.compare("y = a + bx", frame, checkpoint=path)
    saved = path.read_text()
    with pytest.raises(mxjit.Error, match="differs in: the rows or folds"):
        mxjit.compare("y = a + bx", frame, checkpoint=path, folds=4)
    frame.loc[3, "x"] += 1
    with pytest.raises(mxjit.Error, match="differs in: the data"):
        mxjit.compare("y = a + bx", frame, checkpoint=path)
    assert path.read_text() == saved
    for damaged in (saved[:-9], json.dumps(json.loads(saved) | {"runs": []}), "[]", "x,y\n1,2\n"):
        path.write_text(damaged)
        with pytest.raises(mxjit.Error, match="damaged"):
            mxjit.compare("y = a + bx", decay(), checkpoint=path)
        assert path.read_text() == damaged
