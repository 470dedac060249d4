"""`mxjit train`, as a user at a shell sees it."""

import json
import os
import pty
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import mxjit

NETWORK = "y = softmax(W₂·ReLU(W₁x+b₁)+b₂)"


@pytest.fixture
def decay(tmp_path):
    x = np.arange(100, 601, 25)
    path = tmp_path / "decay.csv"
    np.savetxt(path, np.c_[x, 80 * np.exp(-0.01 * x) + 5], delimiter=",", header="time (s),y", comments="")
    return path


def test_json_holds_what_fit_gives(command, penguins_csv):
    flags = "--target species --seed 0 --epochs 3 --hidden 8 --class-weight Adelie=2 --test 0.1 --json"
    code, out, _ = command("train", NETWORK, penguins_csv, *flags.split())
    fit = mxjit.fit(NETWORK, penguins_csv, "species", seed=0, epochs=3, hidden=8, class_weight={"Adelie": 2}, test=0.1)
    assert code == 0
    assert json.loads(out)["metrics"] == fit.metrics
    assert json.loads(out)["params"]["b_2"] == fit.params["b_2"].tolist()


def test_the_summary_names_rows_baseline_and_classes(command, penguins_csv):
    out = command("train", NETWORK, penguins_csv, "-t", "species", "--epochs", "3", "--hidden", "8")[1]
    assert all(words in out for words in ("344 rows", "Adelie, Chinstrap, Gentoo", "validation", "baseline", "island"))


def test_a_curve_with_flags_and_a_picture(command, decay, tmp_path):
    flags = ["--column", "x=time (s)", "--bounds", "k=0:", "--init", "k=0.02", "--constant", "c=5", "--json"]
    code, out, _ = command("train", "y = a e^{-kx} + c", decay, *flags, "--plot", tmp_path / "fit.png")
    assert (code, json.loads(out)["params"]) == (0, pytest.approx({"a": 80, "k": 0.01}))
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["y = sofmax(Wx)"], "^"),
        (["y = a x", "--target", "z"], "data error"),
        (["y = a x", "--epochs", "many"], "write --epochs N"),
        (["y = a x", "--bounds", "a"], "NAME=LOW:HIGH"),
        (["y = a x", "--plot", "absent/fit.png"], "no folder"),
        (["y = a x", "--plot", "fit.doc"], ".png"),
    ],
)
def test_a_mistake_gets_a_short_message_and_no_output(command, decay, arguments, said):
    code, out, err = command("train", arguments[0], decay, *arguments[1:])
    assert (code, out) == (1, "")
    assert said in err
    assert len(err.splitlines()) <= 5


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_plain_line(command, decay):
    err = command("train", "y = a x", decay, "--column", "x=time (s)", "--weight-decay", "0.1")[2]
    assert err.splitlines() == ["warning: The solver lstsq ignores weight_decay; solver='adam' would not."]


def test_a_terminal_gets_a_bar_and_ctrl_c_gets_the_model_so_far(penguins_csv):
    screen, terminal = pty.openpty()
    flags = "--target species --hidden 8 --epochs 100000000 --validation 0 --backend native --json"
    with subprocess.Popen(
        [sys.executable, "-m", "mxjit", "train", NETWORK, penguins_csv, *flags.split()],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(terminal)
        drawn = b""
        while not re.search(rb"\d{3}/100000000.*loss", drawn):  # a hundred epochs, which beat the baseline
            drawn += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    os.close(screen)
    assert (process.returncode, result["stopped"]) == (130, True)
    assert result["metrics"]["accuracy"] > result["metrics"]["baseline_accuracy"]
