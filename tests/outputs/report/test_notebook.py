from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch

import mxjit
from tests.outputs.storage.fits import decay, fitted

TAGS = "div p pre table thead tbody tr th td ul li details summary"


def parsed(shown):
    return ElementTree.fromstring(shown._repr_html_())


def rows(root):
    return [[cell.text for cell in row] for row in root.iter("tr")]


@pytest.mark.parametrize("kind", ["curve", "groups", "logistic", "written_loss", "network"])
def test_a_fit_shows_its_formula_and_scores(kind):
    root = parsed(fitted(kind)[0])
    assert root.find(".//math") is not None
    assert any(row[0] == "Scores" for row in rows(root))


def test_estimates_come_with_their_errors():
    fit = fitted("curve")[0]
    _, value, error, *_ = next(row for row in rows(parsed(fit)) if row[0] == "k")
    assert (float(value), float(error)) == pytest.approx((float(fit.params["k"]), float(fit.stderr["k"])), rel=1e-2)


def test_users_text_is_never_markup():
    tag = "<img src=x onerror='1'/>"
    table = decay().rename(columns={"t": tag, "batch": tag + "b"})
    table[tag + "b"] += tag
    for fit in (
        mxjit.fit("y = a u + b", table, columns={"u": tag}, by=tag + "b"),
        mxjit.fit("y = Wx + b", table.drop(columns=["time (s)", "other"])),
    ):
        root = parsed(fit)
        assert {each.tag for each in root.iter() if not each.tag.startswith("m")} <= set(TAGS.split())
        assert tag in "".join(root.itertext())


def test_a_formula_that_no_longer_parses_is_shown_as_text():
    fit = fitted("network")[0]
    assert parsed(replace(fit, program=replace(fit.program, formula="y = (<b>"))).find(".//pre").text == "y = (<b>"


def test_a_module_shows_its_shapes_once_they_are_known():
    model = mxjit.compile("y = Wx + b", outputs=2)
    assert ["W", "parameter", "?"] in rows(parsed(model))
    model(torch.ones(1, 3))
    assert ["W", "parameter", "2 × 3"] in rows(parsed(model))
