"""The page on curves agrees with the families and the solvers' limits."""

from pathlib import Path

from mxjit.fitting.exact import choice
from mxjit.model.family import FAMILIES, STATED

PAGE = (Path(__file__).resolve().parents[3] / "docs" / "curves.md").read_text("utf-8")


def row_of(family):
    name = "a formula in `y` and `ŷ`" if family.is_written else f"`{family.name}`"
    errors = "sandwich" if family.is_robust else "Fisher information" if family.is_likelihood else "Jacobian"
    cells = [name, ", ".join(f"`{alias}`" for alias in family.aliases), family.predicts, family.link, errors]
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def test_the_table_of_losses_is_that_of_the_families():
    table = "\n".join(row_of(family) for family in FAMILIES.values() if family is not STATED)
    assert f"---|\n{table}\n\n" in PAGE, f"the table's rows should be\n{table}"


def test_the_limits_are_the_solvers_own():
    assert PAGE.count(f"| {choice.MAX_ENTRIES:,} |") == 3
    assert f"| {choice.MAX_LM_ENTRIES}, of which {choice.MAX_SEARCHED_ENTRIES} nonlinear |" in PAGE
    assert f"more than {choice.MAX_OPERATIONS:,} operations" in PAGE
    assert f"more than {choice.MAX_CURVE_ENTRIES} numbers in arrays" in " ".join(PAGE.split())
