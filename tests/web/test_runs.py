"""Runs, from their start to the files that they give."""

import csv
import io
import json
import os
import queue
import shlex
import time
from pathlib import Path

import numpy as np
import pytest

import mxjit
from mxjit.cli import main
from mxjit.web.jobs import Job
from mxjit.web.orders import Order
from mxjit.web.runs import Run
from mxjit.web.uploads import Upload
from tests.web.serving import ENDLESS, NETWORK, awaited, client_of, line_csv, message, start, upload


def test_a_run_gives_numpys_line_and_files_that_hold_it(client, tmp_path):
    x, y = np.loadtxt(io.BytesIO(line_csv()), delimiter=",", skiprows=1).T
    slope, intercept = np.polyfit(x, y, 1)
    run = awaited(client, start(client, "y = mx + b", upload(client, line_csv())).json())
    files = f"/api/runs/{run['id']}"
    assert [row[:2] for row in run["report"]["parameters"]["cells"]] == [
        ["m", f"{slope:.6g}"],
        ["b", f"{intercept:.6g}"],
    ]
    assert run["state"] == "done" and "<svg" in client.get(f"{files}/plot.svg").text

    (tmp_path / "model.mxjit").write_bytes(client.get(f"{files}/model.mxjit").content)
    assert mxjit.load(tmp_path / "model.mxjit").params["m"] == pytest.approx(slope)
    assert "import torch" in client.get(f"{files}/model.py").text

    second = {"data": upload(client, b"x\n10\n20\n", "new.csv")}
    rows = list(csv.DictReader(io.StringIO(client.get(f"{files}/predictions.csv", params=second).text)))
    assert [float(row["y"]) for row in rows] == pytest.approx([10 * slope + intercept, 20 * slope + intercept])
    assert float(rows[0]["prediction_low"]) < float(rows[0]["confidence_low"]) < float(rows[0]["y"])
    assert [row["x"] for row in rows] == ["10", "20"]
    wrong = {"data": upload(client, b"u\n1\n", "wrong.csv")}
    assert "wrong.csv has no column" in message(client.get(f"{files}/predictions", params=wrong), 400)


def test_the_command_repeats_the_run(client, tmp_path, monkeypatch, capsys):
    name, content = "-it's $(x).csv", line_csv("x,the y")
    order = {
        "formula": NETWORK,
        "data": upload(client, content, name),
        "test": upload(client, line_csv("x,the y", 9), "0.5"),
    }
    options = {"target": "the y", "epochs": "3", "backend": "native", "init": ["b_2=-1", "b_1=0"]}
    run = awaited(client, client.post("/api/runs", json=order | {"options": options}).json())
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(content)
    Path("0.5").write_bytes(line_csv("x,the y", 9))
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--json", *shlex.split(run["command"])[2:]])
    tested = run["outcome"]["scores"][0]
    assert (tested["part"], tested["rows"]) == ("test", 9)
    assert tested["model"]["rmse"] == pytest.approx(json.loads(capsys.readouterr().out)["metrics"]["test_rmse"])


def test_a_formula_that_starts_like_a_flag_is_set_apart():
    assert Order("-a x", {"seed": ("1",)}, Upload("", "~", b"")).command() == "mxjit train --seed 1 -- '-a x' './~'"


def test_groups_get_a_row_each_and_labels_are_inert(client):
    rows = "".join(f"{x},{'=A1' if x % 2 else 'b'},{x * (1 + x % 2) + x % 3 / 100}\n" for x in range(40))
    data = upload(client, f"x,g,=y\n{rows}".encode())
    run = awaited(client, start(client, "y = a x", data, by="g", target="=y").json())
    assert [(row[0], round(float(row[1]))) for row in run["report"]["parameters"]["cells"]] == [("=A1", 2), ("b", 1)]
    predicted = client.get(f"/api/runs/{run['id']}/predictions.csv", params={"data": data}).text
    header, _, second, *_ = csv.reader(io.StringIO(predicted))
    assert (header, second[1:3]) == (["'=y", "x", "g", "'=y, as given"], ["1", "'=A1"])


def test_files_to_predict_never_push_out_the_one_that_was_trained_on():
    with client_of(kept_files=3) as client:
        data = upload(client, line_csv())
        run = awaited(client, start(client, "y = a x", data).json(), lambda run: run["report"])
        for value in range(5):
            second = upload(client, f"x\n{value}\n".encode(), "new.csv")
            assert client.get(f"/api/runs/{run['id']}/predictions", params={"data": second}).json()["rows"] == 1
        assert client.get(f"/api/files/{data}").status_code == 200


def test_stop_keeps_the_best_model_and_frees_a_place():
    with client_of(runs_at_once=1, kept_runs=2) as client:
        data = upload(client, line_csv())
        run = start(client, NETWORK, data, **ENDLESS).json()
        assert "runs at a time is 1" in message(start(client, "y = ax", data), 429)
        assert "has no model" in message(client.get(f"/api/runs/{run['id']}/model.mxjit"), 409)
        awaited(client, run, lambda run: run["progress"] and run["progress"]["curves"]["val_loss"])
        client.post(f"/api/runs/{run['id']}/stop")
        stopped = awaited(client, run)
        assert stopped["state"] == "stopped" and "best model so far" in stopped["report"]["warnings"][0]

        # This one is stopped before it can have a model.
        early = start(client, NETWORK, data, **ENDLESS | {"backend": "eager"}).json()
        client.post(f"/api/runs/{early['id']}/stop")
        assert (awaited(client, early)["state"], awaited(client, early)["error"]) == ("stopped", None)

        assert "kept runs is 2" in message(start(client, "y = ax", data), 429)
        assert client.delete(f"/api/runs/{run['id']}").status_code == 204
        assert "there is no run" in message(client.get(f"/api/runs/{run['id']}"), 404)
        assert awaited(client, start(client, "y = ax", data).json())["state"] == "done"


def wait_to_be_stopped(channel):
    try:
        with channel.interrupting(unless=bool):
            channel.send("ready", None)
            while True:
                time.sleep(0.01)
    except KeyboardInterrupt:
        channel.send("best", 7)


def test_stop_reaches_work_that_never_asks_as_ctrl_c_would():
    heard = queue.SimpleQueue()
    job = Job(lambda *said: heard.put(said), wait_to_be_stopped)
    assert heard.get(timeout=120) == ("ready", None)
    job.stop(120)
    assert [heard.get(timeout=120) for _ in range(2)] == [("best", 7), ("end", None)]


def test_a_stop_that_crosses_the_result_leaves_the_run_done():
    run = Run(1, {})
    run.listen("fit", ({}, mxjit.fit("y = ax", io.BytesIO(line_csv()))))
    run.asked_to_stop = True
    run.listen("end", None)
    assert run.state == "done"


def test_an_error_while_fitting_fails_only_its_run(client):
    run = awaited(client, start(client, "y = a log(x - 9)", upload(client, line_csv())).json())
    assert run["state"] == "failed" and "bug" not in run["error"]["text"]
    assert [each["state"] for each in client.get("/api/runs").json()["runs"]] == ["failed"]


class Exit:
    """Unpickling this ends the process, as a crash would."""

    def __reduce__(self):
        return os._exit, (1,)


@pytest.mark.parametrize(("argument", "expected"), [(Exit(), "without an answer"), (1, "a bug in mxjit (TypeError)")])
def test_a_worker_that_dies_is_reported(argument, expected):
    heard = queue.SimpleQueue()
    Job(lambda *said: heard.put(said), divmod, argument)
    kind, error = heard.get(timeout=120)
    assert kind == "error" and expected in error["message"] and heard.get(timeout=120) == ("end", None)
