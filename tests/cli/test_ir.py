import pytest


@pytest.fixture
def run(command):
    def run(*arguments, status=0):
        ended = command("ir", *arguments)
        assert ended.status == status
        return ended

    return run


def test_assumed_shapes_are_said_aloud(run):
    _, out, err = run("y = σ(Wx + b)")
    assert "assuming --shape x=13" in err
    assert "%x: f32[N,13]" in out
    assert "; fx" not in out
    assert "assuming" not in run("y = σ(Wx + b)", "--shape", "x=4").err


def test_options_reach_the_graph(run):
    flags = ["--shape", "u=4", "--inputs", "u", "--hidden", "7", "--outputs", "3", "--constant", "c=2.5"]
    out = run("y = c·W_2 tanh(W_1 u)", *flags, "--dtype", "float64", "--stage", "batch").out
    assert all(text in out for text in ("%W_1: f64[7,4]", "%W_2: f64[3,7]", "2.5"))


def test_the_training_graph_shows_the_fusion_unless_stability_is_off(run):
    flags = ["y = σ(Wx + b)", "--training", "--diff"]
    assert any(line.startswith("+") and "bce_logits" in line for line in run(*flags).out.splitlines())
    assert "bce_logits" not in run(*flags, "--no-stabilize").out


def test_all_stages_include_the_code(run):
    out = run("y = Wx + b", "--stage", "all").out
    assert "F.linear(" in out
    assert "; native" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stage", "stabilise"], "did you mean stabilize"),
        (["--shape", "x"], "SYMBOL=3x4"),
        (["--dtype", "f"], "float64"),
    ],
)
def test_bad_flags(run, flags, message):
    assert message in run("y = Wx", *flags, status=1).err
