"""What the exporter copies is whole, and no more than a model needs."""

import builtins
import symtable
from collections import Counter
from pathlib import Path

import pytest

from mxjit import portable
from mxjit.outputs.export import to_bytes
from mxjit.outputs.export.script import MODULES
from mxjit.outputs.export.script.copying import needed, source_of
from tests.outputs.storage.fits import KINDS, fitted

CHOICES = """def f(x):
    if ON and not OFF:
        # Kept.
        x += 1 if KIND == "a" else 2
    else:
        x = unused(x)
    if x and OFF:
        x = 0
    if ON:
        return x
    return unused(x)"""


def test_only_the_branches_that_are_taken_are_copied():
    found = needed({"f": CHOICES, "unused": "def unused(x): ..."}, ["f"], {"ON": [1], "OFF": None, "KIND": "b"})
    assert found == {
        "f": "def f(x):\n    # Kept.\n    x += 2\n    if x and OFF:\n        x = 0\n    return x",
        "OFF": "",
    }


def test_every_module_can_be_copied_into_one_namespace():
    folder = Path(portable.__file__).parent
    found = {path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("[a-z]*.py")}
    assert found == {module for module in MODULES if not module.startswith("solving/")}
    names = Counter(name for module in set(MODULES) - {"script/stand_ins"} for name in source_of(module).definitions)
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_defines_each_name_that_it_uses(kind):
    scopes = [symtable.symtable(to_bytes(fitted(kind)[0], ".py").decode(), "script", "exec")]
    defined = {each.get_name() for each in scopes[0].get_symbols() if each.is_assigned() or each.is_imported()}
    for scope in scopes:
        scopes += scope.get_children()
    used = {each.get_name() for scope in scopes for each in scope.get_symbols() if each.is_global()}
    assert used - defined - set(dir(builtins)) == set()


def test_a_curve_carries_no_code_for_what_it_lacks():
    source = to_bytes(fitted("curve")[0], ".py").decode()
    assert not [
        name for name in ("parse_dates", "one_hot", "Sequences", "AdamW", "hold_out", "GROUPS") if name in source
    ]
