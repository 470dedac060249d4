"""A resumed run ends where an unbroken one does."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import mxjit
from mxjit.fitting.adam.checkpoint import State
from tests.fitting.tables import NETWORK, measurements, quick_fit

KILLED_IN_EPOCH_4 = """
import os, signal, sys
from mxjit.fitting.adam import epochs
from tests.fitting.tables import NETWORK, measurements, quick_fit
epochs.CHECKPOINT_SECONDS = 0
kill = lambda progress: progress.epoch >= 4 and os.kill(os.getpid(), signal.SIGKILL)
quick_fit(NETWORK, measurements(), epochs=8, schedule="cosine", backend="native", checkpoint=sys.argv[1], progress=kill)
"""


def run(path, table=None, formula=NETWORK, **options):
    return quick_fit(
        formula, table or measurements(), **{"epochs": 3, "backend": "native", "checkpoint": path, **options}
    )


def assert_same(one, other):
    assert one.history == other.history
    assert all(np.array_equal(one.params[name], value) for name, value in other.params.items())


def test_a_killed_run_resumes_to_the_same_model(tmp_path, pytestconfig):
    path = tmp_path / "run.ckpt"
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_EPOCH_4, path], cwd=pytestconfig.rootpath, check=False)
    assert killed.returncode == -9
    resumed = run(path, epochs=8, schedule="cosine")
    assert "after epoch 3" in " ".join(resumed.summary().split())
    assert_same(resumed, run(None, epochs=8, schedule="cosine"))
    assert [each.name for each in tmp_path.iterdir()] == ["run.ckpt"]


def test_a_run_without_a_seed_is_extended_with_the_seed_that_it_drew(tmp_path):
    first = run(tmp_path / "run", seed=None)
    assert_same(run(tmp_path / "run", seed=None), first)
    assert_same(run(tmp_path / "run", seed=None, epochs=6), run(None, seed=first.record.seed, epochs=6))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"lr": 0.1}, "lr"),
        ({"seed": 1}, "seed"),
        ({"hidden": 4}, "sizes"),
        ({"table": measurements(seed=1)}, "data"),
        ({"formula": NETWORK.replace("tanh", "sin")}, "formula"),
        ({"loss": "absolute"}, "loss"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_kept(tmp_path, change, named):
    path = tmp_path / "run"
    run(path)
    before = path.read_bytes()
    with pytest.raises(mxjit.Error, match=f"another run.*{named}"):
        run(path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b"notes", lambda b: b""]
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, damage):
    path = tmp_path / "run"
    run(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(mxjit.Error, match="not a checkpoint, or is damaged"):
        run(path)


def test_a_path_that_cannot_be_written_is_found_before_training(tmp_path):
    with pytest.raises(mxjit.Error, match="no folder"):
        run(tmp_path / "absent" / "run", progress=lambda progress: pytest.fail("it trained"))


def test_a_snapshot_is_of_its_moment_without_a_copy_of_the_history():
    state = State({"w": np.zeros(2)}, {"loss": [0.5] * 1_000_000})
    tracemalloc.start()
    restore, (_, most_bytes) = state.snapshot(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    state.values["w"] += 1
    state.history["loss"].append(0.25)
    assert most_bytes < 100_000 and restore().epoch == 1_000_000 and not restore().values["w"].any()
