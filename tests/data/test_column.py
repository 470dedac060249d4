import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mxjit.data import read
from mxjit.ir.errors import DataError
from mxjit.portable import dates
from tests.data.fixtures import JANUARY_31, LABELS, NUMBERS
from tests.data.tables import table


def column(*cells, **options):
    return read({"v": list(cells)}, options).column("v")


@pytest.mark.parametrize(("cells", "values"), NUMBERS)
def test_numbers(cells, values):
    assert_array_equal(column(*cells).numbers, values)


def test_an_ambiguous_mark_is_refused_until_something_settles_it():
    with pytest.raises(DataError, match=r"line 2, column 'a': '1,234' may have(.|\n)*decimal=point"):
        table("a;b\n1,234;1\n5,678;2\n").numbers("a")
    with pytest.raises(DataError, match=r"'1.234' may have"):
        table("a;b\n1.234;1\n5.678;2\n").numbers("a")
    assert table("a;b\n1,234;1\n", decimal="comma").numbers("a")[0] == 1.234
    assert table("a;b\n1,234;1\n", decimal="point").numbers("a")[0] == 1234
    assert table("a;b\n1.234;0,5\n").numbers("a")[0] == 1234
    assert table("a;b\n1.234;0.5\n").numbers("a")[0] == 1.234
    assert table("a,b\n1.234,1\n").numbers("a")[0] == 1.234


def test_digits_are_kept():
    found = table(
        "a,b,c\n0.00000000000000000123,9007199254740993,007\n0.1234567890123456789,,07\n1,9007199254740992,7\n"
    )
    assert_array_equal(found.numbers("a"), [1.23e-18, 0.1234567890123456789, 1])
    assert list(map(str, found.groups("b"))) == ["9007199254740992", "9007199254740993"]
    assert list(found.groups("c")) == ["007", "07", "7"]


@pytest.mark.parametrize("cell", JANUARY_31)
def test_dates(cell):
    found = column(cell)
    assert (found.holds, found.days[0]) == ("date", (np.datetime64("2024-01-31") - np.datetime64(0, "D")).astype(int))


def test_both_date_parsers_agree():
    cells = ["2024-02-29 13:14:15.5", "2024-02-30", "1749-01", "2024-01-31T23:00Z", "2020", "now", "2024Q2"]
    slow = dates.parse_dates([""] * 10 + cells, None)[10:]  # the first cells decide whether pandas is asked
    assert_allclose(dates.parse_dates(cells, None), slow, rtol=1e-15)
    assert np.isnan(slow).tolist() == [False, True, False, False, True, True, False]


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(DataError, match=r"'01/02/1970' may have the day or the month first(.|\n)*dates=dmy"):
        _ = column("01/02/1970").days
    with pytest.raises(DataError, match="fit no one order"):
        _ = column("13/02/1970", "02/13/1970").days
    assert column("01/02/1970", dates="dmy").days[0] == 31
    assert column("01/02/1970", "01/13/1970").days[0] == 1
    assert table("a,b\n01/02/1970,25/12/1970\n").column("a").days[0] == 31


@pytest.mark.parametrize(("cells", "names", "blanks"), LABELS)
def test_labels(cells, names, blanks):
    labels = column(*cells).labels
    assert (set(labels.names), np.count_nonzero(labels.codes < 0)) == (names, blanks)


def test_kinds():
    count = np.arange(100)
    columns = {
        "year": (count + 1900, "number"),
        "PassengerId": (count, "identifier"),
        "paid": (count, "number"),
        "code": ([f"A-{index}" for index in count], "identifier"),
        "remark": ([f"seen on day {index}" for index in count], "text"),
        "children": (["0", "1", "2", "3+"] * 25, "category"),
        "month": (["01", "12"] * 50, "number"),
        "lead": ([f"{index}.5" if index % 2 else "n.d." for index in count], "number"),
        "zip": (["01234", "98765"] * 50, "category"),
        "ticked": (["x", ""] * 50, "category"),
        "coded": (pd.Categorical(count % 3), "category"),
        "same": (["a"] * 100, "constant"),
        "same number": (["5 kg"] * 100, "constant"),
        "nothing": ([None] * 100, "empty"),
        "day": (pd.date_range("2020", periods=100, tz="Asia/Tokyo"), "date"),
        "image": (np.zeros((100, 2, 2)), "array"),
    }
    found = read({name: values for name, (values, _) in columns.items()})
    assert found.kinds() == {name: kind for name, (_, kind) in columns.items()}


def test_groups_follow_known_labels():
    groups = table("g,v\nfly,1\nANT,2\nc,3\n,4\nFly,5\n").groups("g", known=["ant", "Fly", "z"])
    assert {label: rows.tolist() for label, rows in groups.items()} == {"ant": [1], "Fly": [0, 4], "c": [2]}


@pytest.mark.parametrize(
    "source", [{}, {"a": []}, {"a": [1], "b": [1, 2]}, {"a": [1j]}, {"a": [[1], [1, 2]]}, [1, 2], None]
)
def test_unusable_objects(source):
    with pytest.raises(DataError):
        [column.numbers for column in read(source).columns.values()]


def test_a_thousands_point_is_noticed_below_any_number_of_bare_numbers():
    text = "n;town;a\n" + "".join(f'{n};"x;y";{n:,}\n'.replace(",", ".") for n in range(1500))
    assert_array_equal(table(text).numbers("a"), np.arange(1500))
    with pytest.raises(DataError, match=r"'1.234' may have"):
        table("a;b\n" + "7;1\n" * 500 + "1.234;1\n").numbers("a")


def test_times_of_day_with_full_stops():
    times = [f"{hour}.{minute:02}.00" for hour in range(24) for minute in range(0, 60, 10)]
    for cells, seconds in ((times, 600), (times[::6], 3600)):
        found = table("time;v\n" + "".join(f"{cell};1,5\n" for cell in cells))
        assert_array_equal(found.numbers("time"), np.arange(0, 86400, seconds))
    assert column("01.02.03", "04.02.03").holds == column("31.02.03", "04.02.03", "00.00.00").holds == "date"
    assert column("02.01.1970 18.00.00").days[0] == 1.75
