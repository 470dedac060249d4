"""Whatever release 0.1.0 offered is still there. More may be added, but stored/interface.json must never change."""

import json

import pytest

from mxjit.fitting.options import FitOptions
from tests.released import cases

RELEASED = json.loads((cases.STORED / "interface.json").read_text("utf-8"))

pytestmark = pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")


def lost(released, present):
    return {name: gone for name, each in released.items() if (gone := set(each) - set(present[name]))}


def test_help_lists_every_flag():
    assert lost(RELEASED["flags"], cases.flags()) == {}


def test_json_has_every_key():
    assert lost(RELEASED["json"], cases.json_keys()) == {}


def test_the_server_has_every_route():
    assert set(RELEASED["routes"]) <= set(cases.routes())


def test_every_option_keeps_its_default():
    assert {name: getattr(FitOptions(), name) for name in RELEASED["options"]} == RELEASED["options"]


def test_every_public_name_takes_the_same_arguments():
    objects = cases.public_objects()
    for path, released in RELEASED["names"].items():
        owner, name = path.split(".")
        value = getattr(objects[owner], name)
        if released is not None:
            present = cases.signature(value)
            assert present["positional"][: len(released["positional"])] == released["positional"], path
            assert released["defaults"].items() <= present["defaults"].items(), path
