"""The reference tables of docs/files.md say what the code does."""

from dataclasses import fields
from pathlib import Path

from mxjit.data.options import READ_OPTIONS
from mxjit.portable.cells import MISSING_LABELS, MISSING_NUMBERS
from mxjit.portable.conventions import ReadOptions

PAGE = (Path(__file__).parents[2] / "docs/files.md").read_text("utf-8")


def listed(cells):
    return ", ".join(f"`{cell}`" for cell in sorted(cells))


def test_the_options():
    assert list(READ_OPTIONS) == [field.name for field in fields(ReadOptions)]
    rows = "\n".join(f"| `{key}` | {option.takes} | {option.says} |" for key, option in READ_OPTIONS.items())
    assert f"|---|\n{rows}\n\n" in PAGE, rows


def test_the_cells_that_mean_no_value():
    others = set(map(str.lower, MISSING_NUMBERS)) - set(map(str.lower, MISSING_LABELS))
    assert f"| anywhere | {listed(MISSING_LABELS - {''})} |" in PAGE
    assert f", also | {listed(others)} |" in PAGE
