"""The search for the table in a file. It may refuse a file, but never loses a row without a word."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mxjit.ir.errors import DataError, collecting_doubts
from tests.data.layouts import COMMAS, LAYOUTS, PROSE, SIGNAL, WAVE
from tests.data.tables import table


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("manner", LAYOUTS)
def test_the_table_is_found(manner, line_end):
    text, headers, said = LAYOUTS[manner]
    with collecting_doubts() as doubts:
        found = table(text.replace("\n", line_end))
    assert found.names == headers
    repeats = text.count(COMMAS) or 1
    assert_array_equal([found.numbers(header) for header in headers[-2:]], [WAVE * repeats, SIGNAL * repeats])
    assert len(doubts) == len(said) and all(any(word in doubt for doubt in doubts) for word in said), doubts


def test_one_column_below_details():
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(table("Lamp scan\nGain: 3\n$DATA:\n5\n6\n7\n").numbers("column1"), [5, 6, 7])
    assert_array_equal(table("Gain: 3\nSlit: 2\ncounts\n5\n6\n7\n").numbers("counts"), [5, 6, 7])


@pytest.mark.parametrize(
    "first", ["n.d.,1\n", "A1,5\nB2,6\nC3,7\nD4,8\n", "<1,<2\n", "n.d.,n.d.\n" * 3, "1,\n" * 20, "NA,NA\n", "#3,4\n"]
)
def test_odd_first_rows_are_rows(first):
    found = table("w,s\n" + first + COMMAS)
    assert (found.names, len(found)) == (["w", "s"], first.count("\n") + 12)


def test_a_header_may_be_blank_over_the_only_numbers():
    assert table(",a,b\n,p,q\n2,r,s\n3,p,s\n4,r,q\n").names == ["unnamed1", "a", "b"]


@pytest.mark.parametrize("last", ["Oslo,\n", "\nOslo,\n", "Oslo,n.d.\n", '"A town\nby the sea",3\n', "#1 Road,3\n"])
def test_odd_last_rows_are_rows(last):
    assert len(table("town,n\n" + "Rome,1\nBern,2\n" * 4 + last)) == 9


def test_a_few_lines_that_are_alike_are_no_table():
    assert len(table("place\nHall\nRoom 12\nRoom 14\nYard\nCellar\nRoof\n")) == 6
    assert len(table("place\n" + "Room 12\nHall\nYard\n" * 30)) == 90
    assert_array_equal(table('m (kg)\n1 kg\n""\n2 kg\n3 kg\n').numbers("m"), [1, np.nan, 2, 3])
    assert np.isinf(table("code\nA\n1\n2\n3\n4\nB\n").column("code").numbers).sum() == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1,2\n" + PROSE + COMMAS, "skip=N"),
        ("Lamp scan\n12\n" + COMMAS, "skip=N"),
        ("w,s\n" + COMMAS + "412.5\n", "line 14 has 1 cell"),
        ("w,s\n" + COMMAS + "Second run\n" + COMMAS, "footer=13"),
        ("w,s\n" + COMMAS + "\nw,s\n" + COMMAS, "repeats the header"),
    ],
)
def test_where_the_search_fails_the_advice_names_an_option(text, said):
    with warnings.catch_warnings(action="ignore"), pytest.raises(DataError, match=said):
        table(text)
