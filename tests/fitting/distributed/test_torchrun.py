"""Two real processes under torchrun, which talk over loopback."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mxjit
from tests.comparison.tables import LOGISTIC, NETWORK, crossed
from tests.fitting.distributed import ranks_script as script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback device is named as on Linux")


def torchrun(*arguments, agents=1, restarts=0):
    """Two ranks in all. Each agent stands for a machine."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    launch += [f"--nnodes={agents}", f"--nproc-per-node={2 // agents}", f"--max-restarts={restarts}"]

    def agent(number):
        return subprocess.run(
            [*launch, f"--node-rank={number}", "-m", *map(str, arguments)],
            cwd=Path(__file__).resolve().parents[3],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "MXJIT_RANK_WAIT": "200"},
            capture_output=True,
            text=True,
            timeout=280,
            check=False,
        )

    with ThreadPoolExecutor(agents) as pool:
        ended = list(pool.map(agent, range(agents)))
    assert not any(each.returncode for each in ended), "\n".join(each.stderr for each in ended)
    return ended[0]


def seen_in(folder):
    return [json.loads((folder / f"seen{rank}.json").read_text()) for rank in range(2)]


def assert_close(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def ranks(folder):
    torchrun(script.__name__, "together", folder)
    return seen_in(folder)


def test_the_ranks_agree_on_the_mean_of_their_running_statistics(ranks):
    alone = script.fitted(script.NORMED, **script.ONE_BATCH)["params"]
    first, second = (each["normed"]["params"] for each in ranks)
    mean, variance = list(alone)[-2:]
    assert first == second
    np.testing.assert_allclose(first[mean], alone[mean])
    np.testing.assert_allclose(first[variance], alone[variance], 0.01)


@pytest.mark.parametrize("name", script.FITS)
def test_two_ranks_give_the_weights_of_one_process(ranks, name):
    alone, (first, second) = script.fitted(**script.FITS[name]), (each[name] for each in ranks)
    tolerance = 1e-9 if script.FITS[name].get("dtype") == "float64" else 1e-4
    assert (first["params"], first["history"]) == (second["params"], second["history"])
    assert_close(first["params"], alone["params"], tolerance)
    assert_close(first["history"], alone["history"], tolerance)
    assert "among 2 ranks" in " ".join(first["summary"].split())


def test_without_a_seed_the_ranks_share_one(ranks):
    first, second = (each["unseeded"] for each in ranks)
    assert first["seed"] == second["seed"]
    assert_close(second["params"], script.fitted(**script.SMALL | {"seed": first["seed"]})["params"], 1e-4)


def test_an_exact_solver_uses_every_row_on_every_rank(ranks):
    for each in ranks:
        assert_close(each["exact"]["params"], script.fitted(LOGISTIC)["params"], 1e-9)


def test_one_rank_stops_all_and_only_the_first_warns(ranks):
    assert [len(each["stopped"]["history"]["loss"]) for each in ranks] == [2, 2]
    assert [each["warnings"] for each in ranks] == [1, 0]


def test_different_work_is_refused_unless_the_ranks_are_told_to_work_apart(ranks):
    for rank, each in enumerate(ranks):
        assert "were given different work; it differs in: lr" in each["different"]
        assert each["apart"]["params"] == script.fitted(**script.SMALL | {"lr": 0.1 + rank})["params"]


def test_a_comparison_splits_its_runs_and_only_the_first_rank_saves(ranks, folder):
    first, second = ranks
    assert first["comparison"] == second["comparison"]
    assert first["comparison"]["scores"] == pytest.approx(script.compared(seed=first["comparison"]["seed"])["scores"])
    assert (len(first["runs"]), len(second["runs"]), len({*first["runs"], *second["runs"]})) == (5, 5, 10)
    assert [path.name for path in folder.glob("runs*")] == ["runs0.json"]
    assert first["failed"] == second["failed"] == [False, True]


def test_a_process_group_of_the_scripts_own_is_used_and_left_standing(ranks):
    for each in ranks:
        assert each["in the script's group"]["params"] == each["plain"]["params"]


def test_a_module_trains_inside_distributed_data_parallel(ranks):
    for each in ranks:
        assert_close(each["module"], script.module_steps(parallel=False), 1e-5)


def test_a_killed_rank_ends_the_job_which_resumes_though_the_agents_count_restarts_differently(tmp_path):
    done = torchrun(script.__name__, "dying_once", tmp_path, agents=2, restarts=3)
    assert done.stderr.count("rank 0 stops, because another rank died") >= 2
    assert "after epoch 5." in " ".join((tmp_path / "summary0.1").read_text().split())
    for each in seen_in(tmp_path):
        assert_close(each["fit"]["params"], script.fitted(**script.LONG)["params"], 1e-9)
        assert each["comparison"]["resumed"] == 5
        assert each["comparison"]["scores"] == pytest.approx(script.compared(seed=0)["scores"])


def test_only_the_first_rank_of_a_command_prints(tmp_path):
    crossed().to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--hidden", 4, "--epochs", 2, "--json", "--out", tmp_path / "model"]
    done = torchrun("mxjit", "train", NETWORK, tmp_path / "rows.csv", *flags)
    assert done.stderr.count("Saved") == 1
    assert_close(mxjit.load(tmp_path / "model").params, json.loads(done.stdout)["params"], 0)
