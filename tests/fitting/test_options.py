"""One table of options stands behind every way in."""

import inspect
import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import mxjit
from mxjit.cli.flags import with_flags
from mxjit.fitting import kinds
from mxjit.fitting.options import FLAGS, OPTIONS, FitOptions, Option
from mxjit.model.family import FAMILIES
from mxjit.sklearn import FormulaRegressor
from mxjit.web.orders import PAGE_FLAGS
from tests.released.cases import flags

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "training.md"


def option_rows():
    for name, each in OPTIONS.items():
        value = "" if each.kind is kinds.SWITCH else f" {each.kind.metavar}"
        flag = f"`{each.flags[0]}{value}`".replace("|", r"\|") if each.flags else ""
        example = f"`{each.example}`" if each.example.startswith("{") else each.example
        meaning = f"{each.help} In Python: {example}." if example else each.help
        yield f"| `{name}` | {flag} | {each.shown_default} | {meaning} |"


def test_the_manual_has_every_loss_by_all_its_names():
    text = MANUAL.with_name("curves.md").read_text("utf-8")
    for each in (each for each in FAMILIES.values() if not each.is_written):
        row = f"| `{each.name}` | {', '.join(f'`{name}`' for name in each.aliases)} | {each.predicts} |"
        assert row.replace("|  |", "| |") in text


def test_the_manual_has_the_table():
    table = "\n".join(option_rows())
    assert f"---|\n{table}\n\n" in MANUAL.read_text("utf-8") + "\n", f"the table in {MANUAL.name} should be:\n{table}"


def test_the_manual_says_what_a_grid_cannot_vary():
    fixed = ", ".join(f"`{name}`" for name, each in OPTIONS.items() if each.fixed)
    assert f"\n{fixed}.\n" in MANUAL.with_name("experiments.md").read_text("utf-8")


def test_every_option_reaches_each_way_in():
    for function in (mxjit.fit, mxjit.compare):
        parameters = inspect.signature(function).parameters
        assert {name: parameters[name].default for name in OPTIONS} == vars(FitOptions())
    # Every rank of a job runs the same command, so only a script can need `distributed=False`.
    assert OPTIONS.keys() - FLAGS.keys() == {"distributed"}
    assert FLAGS.keys() - PAGE_FLAGS.keys() == {"checkpoint"}
    for command in ("train", "compare"):
        assert {flag for each in FLAGS.values() for flag in each.flags} <= set(flags()[command])
    estimator = FormulaRegressor().get_params()
    left_out = {name for name, each in OPTIONS.items() if each.owner == "table"} | {"seed", "checkpoint", "distributed"}
    assert OPTIONS.keys() - estimator.keys() == left_out


def test_an_estimator_refuses_an_unknown_parameter():
    with pytest.raises(TypeError, match="epoch"):
        FormulaRegressor(epoch=3)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"epochs": None}, "epochs must be 1 or more, not None"),
        ({"window": True}, "window must be 1 or more"),
        ({"schedule": "cosin"}, "did you mean cosine?"),
        ({"validation": 1}, "'auto' or a share below 1"),
        ({"test": 2}, "a table or a share below 1"),
        ({"sequence": "id"}, "two columns"),
        ({"device": "gpu"}, "auto, cpu, cuda or cuda:N"),
        ({"epoch": 3}, "did you mean epochs?"),
    ],
)
def test_a_wrong_value_is_named(given, said):
    with pytest.raises(mxjit.Error, match=re.escape(said)):
        FitOptions.of(**given)


@pytest.mark.parametrize(("text", "value"), [("yes", True), ("False", False)])
def test_a_switch_means_the_same_on_the_page_and_as_a_flag(text, value):
    switch, app, seen = Option("be_careful", False, kinds.SWITCH, "reading", "Take care."), typer.Typer(), []

    @app.command()
    @with_flags([switch])
    def command(options):
        seen.append(options)

    for arguments in (switch.arguments([text]), []):
        assert CliRunner().invoke(app, arguments).exit_code == 0
    assert (seen, switch.parsed([text])) == ([{"be_careful": value}, {}], value)
