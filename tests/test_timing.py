import re
import sys

import pytest

from mxjit.cli import main


def bench(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["bench", *arguments])
    return ended.value.code, capsys.readouterr()


def test_each_back_end_gets_a_row_for_its_training_step(capsys):
    code, printed = bench(
        capsys, "y = softmax(W Dropout(x))", "--training", "--backend", "eager", "--backend", "native"
    )
    assert not code
    assert "assuming --shape x=" in printed.err
    _, eager, native = printed.out.splitlines()
    assert re.fullmatch(r"eager +[\d.]+ s +[\d.,]+ µs", eager)
    assert re.fullmatch(r"native +[\d.]+ s +[\d.,]+ µs +[\d.]+× +([\d,]+ steps|never)", native)


def test_an_unknown_back_end_is_named(capsys):
    code, printed = bench(capsys, "y = mx + b", "--backend", "jax")
    assert code
    assert "'jax'" in printed.err


PEERS = """
import torch

class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.m, self.b = torch.nn.Parameter(torch.ones(())), torch.nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.m * x + self.b + 0.25

Sized = torch.nn.Linear
wide = torch.nn.Linear(3, 1)
"""


@pytest.fixture
def peers(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "peers.py").write_text(PEERS)
    return tmp_path / "peers.py"


def test_a_peer_with_the_same_names_gets_the_same_weights(capsys, peers):
    code, printed = bench(capsys, "y = mx + b", "--against", f"{peers}:Line", "--backend", "native", "--dtype=float64")
    assert not code
    titles, *rows = (re.split(r"  +", line) for line in printed.out.splitlines())
    assert titles == ["side", "pass", "a call", "spread", "speed", "build", "repaid after", "difference"]
    assert [row[0] for row in rows] == ["yours, eager", "mxjit, native"] * 2
    assert rows[1][-1] == rows[3][-1] == "0.25"


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("{}", "like file.py:Model"),
        ("{}.py:Line", "there is no file"),
        ("{}:Lien", "did you mean Line"),
        ("{}:Sized", "Sized() failed: TypeError"),
        ("{}:wide", "the peer failed on these inputs"),
    ],
)
def test_a_peer_that_cannot_be_used_is_explained(capsys, peers, place, message):
    code, printed = bench(capsys, "y = mx + b", "--against", place.format(peers))
    assert code
    assert message in printed.err
