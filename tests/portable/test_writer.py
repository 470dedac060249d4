import csv
import io
import sys

import numpy as np
import pytest

from mxjit.data import print_csv, write_csv


def written(columns):
    write_csv(columns, text := io.StringIO())
    return list(csv.reader(io.StringIO(text.getvalue())))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tA1", " =1", "＝1+1", "-1+1"])
def test_text_cannot_run_as_a_formula(text):
    assert written({text: np.array([text], object)}) == [["'" + text]] * 2


def test_nor_where_a_spreadsheet_splits_at_another_separator():
    assert written({"a": ["x;=1+1"]})[1] == ["x;'=1+1"]


def test_numbers_and_harmless_text_stay_as_they_are():
    columns = {
        "p": [-0.1 - 0.2, np.nan],
        "q": np.float32([0.1, 2]),
        "label": np.array(["-1", None]),
        "t": ['a,"b"', "<=5"],
    }
    assert written(columns)[1:] == [["-0.30000000000000004", "0.1", "-1", 'a,"b"'], ["", "2.0", "", "<=5"]]


def test_redirected_output_is_utf8_whatever_the_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace"))
    print_csv({"город": ["Łódź", "東京"]})
    sys.stdout.flush()
    assert sys.stdout.buffer.getvalue().decode().split() == ["город", "Łódź", "東京"]
