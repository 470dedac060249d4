import csv
import datetime
import gzip
import io
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mxjit import Error
from mxjit.data import parse_options, read
from mxjit.ir.errors import DataError, Doubt, OptionError
from mxjit.portable.cells import inert
from tests.data.fixtures import CLEAN, FAULTY, HEADERLESS, HEADERS_LIKE_VALUES, SAVED, WITH_EXTRA_ROWS
from tests.data.tables import table


def assert_clean(found):
    assert found.names == ["town", "rain", "n"]
    assert [row[0] for row in found.preview()] == ["Malmö", "Oslo", "Malmö"]
    assert_array_equal(found.numbers("rain"), [1234.5, 0.25, -7])
    assert_array_equal(found.numbers("n"), [3, 4, 5])


@pytest.mark.parametrize("manner", SAVED)
def test_every_manner_of_saving_gives_one_table(manner):
    assert_clean(table(SAVED[manner]))


@pytest.mark.parametrize(("text", "said"), WITH_EXTRA_ROWS)
def test_rows_that_are_no_data_are_left_out_aloud(text, said):
    with pytest.warns(Doubt, match=said):
        assert_clean(table(text))


def test_a_label_that_could_mark_totals_is_kept():
    assert len(table("quality,price\nGood,9\nPoor,2\nAverage,4\n")) == 3
    assert len(table("quality,price\nAverage,4\n")) == 1


def test_every_kind_of_source(tmp_path, monkeypatch):
    frame = pd.read_csv(io.StringIO(CLEAN))
    (tmp_path / "a.csv").write_text(CLEAN, "utf-8")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    in_memory = [frame, frame.convert_dtypes(), frame.astype(object), frame.to_dict("list"), frame.to_dict("records")]
    streams = ["-", io.StringIO(CLEAN), io.BytesIO(CLEAN.encode())]
    for source in [*tmp_path.iterdir(), *in_memory, *streams, frame.to_records(index=False)]:
        assert_clean(read(source))


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame({"when": [datetime.datetime(1970, 1, 2, 12)], "v": [0.1 + 0.2]}).to_excel(book, index=False)
        pd.read_csv(io.StringIO(CLEAN)).to_excel(book, sheet_name="Rain", index=False)
    with pytest.warns(Doubt, match="'Sheet1', 'Rain'"):
        assert read(tmp_path / "a.xlsx").column("when").days[0] == 1.5
    assert_clean(read(tmp_path / "a.xlsx", {"sheet": "rain"}))
    assert_clean(read(tmp_path / "a.xlsx", {"sheet": 3}))
    with pytest.raises(DataError, match="no sheet 'Snow'"):
        read(tmp_path / "a.xlsx", {"sheet": "Snow"})


@pytest.mark.parametrize("text", HEADERLESS)
def test_no_header(text):
    with pytest.warns(Doubt, match="no header"):
        found = table(text)
    assert (found.names, len(found)) == (["column1", "column2", "column3"], 3)
    assert table(text, names="p,q,r").names == ["p", "q", "r"]
    assert len(table(text, header="yes")) == 2


@pytest.mark.parametrize("header", HEADERS_LIKE_VALUES)
def test_headers_that_look_like_values(header):
    assert table(f"{header}\n7,3.5,2\n9,1.5,4\n").names == header.split(",")


def test_small_shapes():
    assert_array_equal(table("x\n5\n").numbers("x"), [5])
    assert_array_equal(table("x\n1\n\n3\n").numbers("x"), [1, np.nan, 3])
    assert_array_equal(table("x\n1,5\n2,25\n").numbers("x"), [1.5, 2.25])
    assert_array_equal(table("a,b\nNA,\n1,2\n").numbers("b"), [np.nan, 2])
    assert table("home town\nNew York\nLos Angeles\n").preview() == [["New York"], ["Los Angeles"]]
    assert table("body mass  home town\n3.5  New York\n4.5  Oslo\n").names == ["body mass", "home town"]
    assert table("t (s) d (m)\n1 2\n3 4\n").names == ["t (s)", "d (m)"]
    assert table("Author: me\nDate: today\nx y\n1 2\n3 4\n5 6\n").names == ["x", "y"]
    with pytest.warns(Doubt, match="counts up, so it was taken for the header"):
        table("1990,2000\n7,5\n8,6\n")
    assert table(",x\n0,5.5\n1,2.5\n2,1\n").kinds() == {"unnamed1": "identifier", "x": "number"}


@pytest.mark.parametrize(("text", "said"), FAULTY)
def test_faults_are_named(text, said):
    with pytest.raises(DataError) as error:
        table(text)
    assert said in str(error.value)


@pytest.mark.parametrize("blank", ['""', "\xa0"])
def test_a_line_that_looks_blank_is_no_row(blank):
    assert table(f"a,b\n1,x\n{blank}\n2,y\n").preview() == [["1", "x"], ["2", "y"]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("cell", ["ß", "½", "5°C", "€"])
def test_the_shortest_files_are_decoded_rightly(cell, encoding):
    for text in (f"y\n{cell}", f"y\n{cell}\n"):
        assert table(text.encode(encoding), header="yes").preview() == [[cell]]


def test_options_settle_what_the_file_does_not():
    assert_array_equal(table("a,b\n1,2\n3\n4,5\n", pad="yes").numbers("b"), [2, np.nan, 5])
    assert table("a,b,c\n1,2\n3,4\n", pad="yes").preview() == [["1", "2", ""], ["3", "4", ""]]
    assert_clean(table(f"1,2,3\n{CLEAN}Source: a gauge\n", skip="1", footer=1))
    assert table("город,n\nОмск,1\n".encode("cp1251"), encoding="cp1251").names == ["город", "n"]
    assert_array_equal(table("a,b\n-999,1\n2,-999.0\n", missing="-999").numbers("b"), [1, np.nan])
    assert table("a,b\n1,1\n2,2\n", categories="A").kinds() == {"a": "category", "b": "number"}
    assert parse_options(["sep==", "missing=a,b"]) == {"sep": "=", "missing": "a,b"}
    with pytest.warns(Doubt, match="line 1 is not UTF-8"):
        table("город,n\nОмск,1\n".encode("cp1251"))


@pytest.mark.parametrize(
    "options", [{"seperator": ";"}, {"sep": "ab"}, {"skip": -1}, {"encoding": "zlib"}, {"names": "a"}]
)
def test_bad_options(options):
    with pytest.raises(OptionError):
        table(CLEAN, **options)


def test_a_missing_file_or_column_gets_a_suggestion(tmp_path):
    (tmp_path / "sales.csv").write_text(CLEAN, "utf-8")
    with pytest.raises(DataError, match=r"did you mean .*sales\.csv"):
        read(tmp_path / "sale.csv")
    with pytest.raises(DataError, match="did you mean 'rain'"):
        table(CLEAN).column("rian")


def test_headers_are_found_despite_case_and_spaces():
    found = table("Body Mass (g) ,x1,t,T,Ab,aB\n1,2,3,4,5,6\n")
    wanted = ["body_mass_g", "x_1", "t", "T", "ab", "other"]
    assert list(map(found.find, wanted)) == ["Body Mass (g)", "x1", "t", "T", None, None]


def test_text_far_down_a_column_of_numbers_is_found(whole_or_in_pieces):
    rows = [f"{index}.5,{index}" for index in range(3000)]
    rows[2500], rows[2600] = ">99,1", f"1,{2**53 + 1}"
    found = table("\n".join(["a,b", *rows]))
    with pytest.raises(DataError, match=r"t.csv, line 2502, column 'a': '>99' is not a finite number"):
        found.numbers("a")
    assert found.column("b").cell(2600) == str(2**53 + 1)


def test_quoted_cells_may_span_lines_anywhere(whole_or_in_pieces):
    notes = [f'part {index},\n"two"\nthree' if index % 3 else "5 nails" for index in range(300)]
    csv.writer(text := io.StringIO()).writerows([("n", "note"), *enumerate(notes)])
    assert table(text.getvalue()).preview(300) == [[str(n), note.replace("\n", " ")] for n, note in enumerate(notes)]
    assert len(table('n,note\n1,a\n2,"b\n"\n')) == 2
    assert len(table("n,note\n" + '1,5" nails\n' * 301)) == 301
    with pytest.raises(DataError, match="line 302 has 1 cell"):
        table("n,note\n" + "1,a\n" * 300 + "2\n3,a\n")


def test_limits_are_refused():
    with pytest.raises(DataError, match="the limit is 20,000"):
        table(",".join(f"c{index}" for index in range(20_001)) + "\n" + "1," * 20_000 + "1\n")
    with pytest.raises(DataError, match="unpacks to more than"):
        table(gzip.compress(b"0" * (40 << 20), 6))


@pytest.mark.parametrize("run", ["1", "\t", "1,", "a ", "("])
def test_the_longest_cell_is_read_and_written(run):
    """In quadratic time, this would take minutes."""
    cell = "-" + run * (130_000 // len(run)) + "x"
    found = table(f'u;c\n1;2\n2;"{cell}"\n3;4\n4;5\n')
    assert np.isinf(found.column("c").numbers).tolist() == [False, True, False, False]
    assert inert(cell) == f"'{cell}"


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(finite, st.text('ab,;"\n 5', min_size=1)), min_size=3, max_size=8), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(rows, sep):
    csv.writer(text := io.StringIO(), delimiter=sep).writerows([("value", "note"), *rows])
    found = table(text.getvalue(), sep=sep, decimal=".")
    assert_array_equal(found.numbers("value"), [value for value, _ in rows])
    assert [row[1] for row in found.preview()] == [" ".join(note.split()) for _, note in rows]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'ab12,,;.\n\n\r\t "#-é\0', "NA", "1.5", "Total"]), max_size=25).map("".join))
def test_any_text_is_a_table_or_a_user_error(text):
    warnings.simplefilter("ignore", Doubt)
    try:
        found = table(text)
    except Error:
        return
    assert len(found.kinds()) == len(found.preview()[0])


def test_rows_that_grow_shorter_all_find_room(whole_or_in_pieces):
    values = [1 / 3] * 40 + list(range(900))
    assert_array_equal(table("v,w\n" + "".join(f"{value},a\n" for value in values)).numbers("v"), values)
