"""The benchmarks compare like with like."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import ours, peers, table_peers
from benchmarks.workloads import WORKLOADS, recommending

SCRIPTS = Path(__file__).resolve().parents[1] / "benchmarks" / "scripts"
by_workload = pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)


@by_workload
def test_the_jax_model_is_the_torch_model(workload):
    model, x = peers.seeded_model(workload), workload.data()[0][:5]
    found = workload.jax_model({name: value.numpy() for name, value in model.state_dict().items()}, x)
    np.testing.assert_allclose(found, model(torch.from_numpy(x)).detach(), rtol=1e-4, atol=1e-5)


@by_workload
def test_our_model_is_as_large_as_the_torch_model(workload):
    ours_count = sum(int(np.prod(shape)) for shape in ours.program_of(workload).shapes("param").values())
    # torch's recurrent layers have a second bias for each gate, which only adds to the first.
    redundant = {"9": 4 * 64, "gru": 2 * 64}.get(workload.name, 0)
    assert ours_count == sum(each.numel() for each in peers.seeded_model(workload).parameters()) - redundant


def test_the_recommenders_peers_take_the_same_steps():
    """With one batch to an epoch, their shuffles do not matter."""
    workload = replace(recommending("small", 9), batches=1)
    epochs = [table_peers.textbook(workload, 1), table_peers.tuned(workload, 1), table_peers.jax_scan(workload)]
    threads = torch.get_num_threads()
    textbook, *others = ([epoch() for _ in range(20)] for epoch in epochs)
    torch.set_num_threads(threads)
    assert textbook[-1] < 0.9 * textbook[0]
    np.testing.assert_allclose(others, [textbook] * 2, rtol=1e-3)


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("*.py")), ids=lambda path: path.stem)
def test_a_hand_written_script_trains(script, tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=50), "z": rng.normal(size=50), "y": rng.integers(2, size=50)})
    table.to_csv(tmp_path / "data.csv", index=False)
    monkeypatch.setattr(sys, "argv", [script.name, str(tmp_path / "data.csv"), "y", "--epochs", "2"])
    runpy.run_path(str(script), run_name="__main__")
    assert np.isfinite(float(capsys.readouterr().out.split()[-1]))
