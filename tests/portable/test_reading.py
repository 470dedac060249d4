"""Every fixture of the reader, through mxjit and through an exported script."""

import io
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxjit
from mxjit.data import read
from tests.data import fixtures
from tests.data.layouts import LAYOUTS
from tests.outputs.export.support import script_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# A script has no library to tell these by, and says so.
UNMARKED = {"utf-16-le", "utf-16-be"}


@cache
def reader():
    """A script with all the code for reading, whose training file has no header in common with any fixture."""
    table = {"q1": [1, 2, 4, 3], "q2": list("abab"), "q3": pd.date_range("2020", periods=4), "y": [1, 2, 3, 5]}
    return script_of(mxjit.fit("y = Wx", table, progress=False))


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "t.csv"

    return save


def with_doubts(work, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return work(*arguments), [str(each.message).partition(";")[0] for each in caught]


def assert_read_alike(path):
    script = reader()
    (expected, doubts), (found, said) = with_doubts(read, path), with_doubts(script["read_table"], path)
    assert said == doubts
    for name, column in expected.columns.items():
        if column.holds == "number":
            assert_array_equal(script["marked_numbers"](found, name), column.numbers)
        else:
            assert_array_equal(script["places"](found, name, column.labels.names), column.labels.codes)


@pytest.mark.parametrize("manner", fixtures.SAVED)
def test_manners_of_saving(manner, saved):
    if manner in UNMARKED:
        with pytest.raises(ValueError, match="is not text in a known encoding"):
            reader()["read_table"](saved(fixtures.SAVED[manner]))
    else:
        assert_read_alike(saved(fixtures.SAVED[manner]))


@pytest.mark.parametrize(
    "text",
    [
        *(text for text, _ in fixtures.WITH_EXTRA_ROWS),
        *(text for text, _, _ in LAYOUTS.values()),
        *fixtures.HEADERLESS,
        *(f"{header}\n7,3.5,2\n9,1.5,4\n" for header in fixtures.HEADERS_LIKE_VALUES),
        "x\n1\n\n3\n",
        "a;b\n1.234;0,5\n",
        "a,b\n1.234,1\n",
    ],
)
def test_the_search_for_the_table(text, saved):
    assert_read_alike(saved(text))


@pytest.mark.parametrize(("text", "said"), fixtures.FAULTY)
def test_faulty_files(text, said, saved):
    with pytest.raises((ValueError, EOFError)) as error:
        reader()["read_table"](saved(text))
    assert isinstance(text, bytes) or said.replace("line 1: ", "") in str(error.value)


@pytest.mark.parametrize(("cells", "values"), fixtures.NUMBERS)
def test_numbers(cells, values):
    assert_array_equal(reader()["marked_numbers"]({"v": cells}, "v"), values)


@pytest.mark.parametrize("cell", fixtures.JANUARY_31)
def test_dates(cell):
    assert reader()["days"]({"v": [cell]}, "v") == (np.datetime64("2024-01-31") - np.datetime64(0, "D")).astype(int)


@pytest.mark.parametrize("cells", [cells for cells, _, _ in fixtures.LABELS])
def test_labels(cells):
    labels = read({"v": cells}).column("v").labels
    assert_array_equal(reader()["places"]({"v": cells}, "v", labels.names), labels.codes)


@pytest.mark.parametrize(
    ("function", "cells", "said"),
    [
        ("numbers", ["1,234", "5,678"], "'1,234' in 'v' may have a decimal mark or a thousands separator"),
        ("numbers", ["1", "2", ">99"], "'>99', which is not a number"),
        ("days", ["01/02/2024"], "day or the month first"),
        ("days", ["2024-01-02", "soon"], "'soon', which is not a date"),
    ],
)
def test_nothing_is_guessed(function, cells, said):
    with pytest.raises(ValueError, match=said):
        reader()[function]({"v": cells}, "v")


def rows(header, row):
    drawn = np.random.default_rng(0).integers(1, 18, (30, 4))
    return "\n".join([*header, *(row.format(p=p, s=s, d=d + 10, y=y) for p, s, d, y in drawn)])


@pytest.mark.parametrize(
    ("training", "later", "options"),
    [
        (rows(["price;share;day;y"], "{p}.200,5 €;{s},5%;{d}.02.2024;{y},25"), "Price;Share;Day\n1.125;5%;1.2.24", {}),
        (rows(["v\tday\ty"], "${p},200.50\t02/{d}/2024\t{y}"), "v\tday\n1,200\t01/02/2024", {}),
        (rows(["v,day,y"], "({p}.5),{d}/03/70,{y}"), "v,day,paid\n1,01/02/70,01/13/1970", {}),
        (rows(["v,when,y"], "{p} kg,20{d}M01,{s}"), "v,when\n3,2015 Q2", {}),
        (rows([], "{p}, {s}.5, 2024-02-{d}, {y}"), "1, 2, 2024-01-01", {"names": "a,b,c,y"}),
        (rows(["v,kind,y"], "{p}.{s},00{s},{y}") + "\nn.d.,-9,1", "v,kind\n-9,1\n2,001", {"missing": "-9"}),
        (rows(["рост,y"], "{p},{y}").encode("cp1251"), "рост\n3", {"encoding": "cp1251"}),
    ],
)
def test_a_script_predicts_as_its_fit_on_the_training_file_and_a_later_one(training, later, options, saved):
    fit = mxjit.fit("y = Wx + b", saved(training), "y", read=options, progress=False)
    script = script_of(fit)
    for content in (training, later):
        path = saved(content)
        assert_allclose(script["predict"](script["load"](), script["read_table"](path)), fit.predict(path), 1e-9)


def test_a_group_is_read_as_the_whole_file_is(saved):
    """Only the rows of `a` show that the later file has the month first, and a decimal point."""
    training = rows(["g;day;v;y"], "a;{d}/03/2024;{p},5;{y}") + "\n" + rows([], "b;{d}/04/2024;{s},5;{y}")
    fit = mxjit.fit("y = Wx + b", io.StringIO(training), by="g", progress=False)
    later = {"g": ["a", "b"], "day": ["03/25/2024", "04/02/2024"], "v": ["2.5", "1.125"]}
    assert_allclose(script_of(fit)["predict_groups"](later), fit.predict(later), 1e-9)


def test_numbers_as_labels_are_compared_as_numbers():
    table = pd.DataFrame({"dose": pd.Categorical([1.5, 2, 2, 3, None] * 2), "y": np.arange(10) ** 2})
    fit = mxjit.fit("y = Wx + b", table, read={"missing": "-9"}, progress=False)
    script = script_of(fit)
    for cells in ([1.5, 3, -9], ["1,5", "3", "-9"]):
        found = script["predict"](script["load"](), {"dose": cells})
        assert_allclose(found, fit.predict({"dose": [1.5, 3, None]}), 1e-9)
