"""Columns that may mean something other than they seem to."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxjit
from mxjit.ir.errors import Doubt, collecting_doubts
from tests.data.tables import prepare, replay
from tests.outputs.export.support import script_of

U = np.arange(1.0, 31)
GENOTYPES = {"g": ["AA", "Aa", "aa"] * 10, "u": U, "y": U * np.tile([1, 2, 3], 10)}


def test_labels_that_differ_in_case_are_groups_of_their_own(tmp_path):
    with pytest.warns(Doubt, match="'AA', 'Aa', 'aa', which were kept apart"):
        mxjit.fit("y = a u", GENOTYPES, by="g", progress=False).save(tmp_path / "m")
    fit, later = mxjit.load(tmp_path / "m"), {"g": ["aa", "AA", "Aa"], "u": [1, 1, 1]}
    script = script_of(fit)
    assert_allclose([fit.predict(later), script["predict_groups"](later)], [[3, 1, 2]] * 2)
    assert [script["place_of"](label) for label in fit.groups] == [0, 1, 2]


def test_classes_that_differ_in_case_have_their_own_weights():
    samples, _ = prepare(GENOTYPES, "g", task="labels", read_options={"case": "keep"})
    assert_array_equal(samples.weights(class_weight={"aa": 5, "Aa": 2})[:3], [1, 2, 5])


def test_merged_spellings_are_reported():
    data = {"g": ["Oslo", "Oslo", "OSLO", "Rome"], "y": [1, 2, 3, 4]}
    with pytest.warns(Doubt, match="reads 'OSLO' as 'Oslo'; if case tells them apart"):
        assert prepare(data)[1].features == ["g=Rome"]
    assert len(prepare(data, read_options={"case": "keep"})[1].features) == 3


@pytest.mark.parametrize(
    ("case", "later", "entries", "said"),
    [
        ("auto", ["m", "F"], [1, 0], "'m' was taken for 'M'"),
        ("auto", ["m", "M"], [0, 1], "a new category, 'm'"),
        ("keep", ["m", "F"], [0, 0], "a new category, 'm'"),
        ("ignore", ["m", "M"], [1, 1], None),
    ],
)
def test_a_later_label_in_another_case(case, later, entries, said):
    _, preparation = prepare({"g": ["F", "F", "M"], "y": [1, 2, 3]}, read_options={"case": case})
    with collecting_doubts() as doubts:
        assert replay(preparation, {"g": later}).inputs["x"].ravel().tolist() == entries
    assert [said in doubt for doubt in doubts] == ([True] if said else [])


def said_of(data, **request):
    with collecting_doubts() as doubts:
        preparation = prepare(data, **request)[1]
    return preparation, " ".join(doubts)


NOISE = np.random.default_rng(0).normal(size=(3, 60))


@pytest.mark.parametrize(
    ("code", "rows", "others"),
    [
        (-200, 9, np.round(300 + 150 * NOISE[0]).clip(2)),
        (-200, 3, 10 * NOISE[0]),
        (-999.25, 1, NOISE[0]),
        (9999, 1, NOISE[0]),
        (99, 4, np.arange(60.0) % 7),
        (-1, 5, 20 + NOISE[0]),
        (1e20, 1, NOISE[0]),
    ],
)
def test_a_code_for_missing_is_named(code, rows, others):
    values = np.r_[[code] * rows, others[rows:]]
    for data, request in [({"v": values, "y": NOISE[1]}, {}), ({"y": values, "v": NOISE[1]}, {"inputs": {"v": "v"}})]:
        said = said_of(data, **request)[1]
        assert f"in {rows} row" in said and f"missing={code:g}" in said
        assert not said_of(data, read_options={"missing": f"{code:g}"}, **request)[1]


@pytest.mark.parametrize(
    "values",
    [
        np.arange(60) % 9 - 1,
        np.arange(60) % 6 * 50 - 200,
        np.repeat([-12, -9, -8, -7, -6, -5], 10),
        np.repeat(10.0 ** np.arange(15, 21), 10),
        np.arange(940, 1000),
        np.r_[np.zeros(30), 100 + NOISE[0, :30]],
    ],
)
def test_an_ordinary_extreme_is_no_code(values):
    assert not said_of({"v": values, "y": NOISE[1]})[1]


ACCOUNTS = np.random.default_rng(0).choice(9_000_000, 60, replace=False) + 1_000_000


@pytest.mark.parametrize("header", ["account", "Account No.", "AccountNumber", "order_number", "Customer"])
def test_an_account_number_is_no_feature(header):
    preparation, said = said_of({header: ACCOUNTS, "v": NOISE[0], "y": NOISE[1]})
    assert (preparation.features, preparation.report[header], said) == (["v"], "left out: an identifier", "")


def test_numbers_like_an_account_s_under_another_header_are_kept_aloud():
    data = {"Konto": ACCOUNTS, "account balance": ACCOUNTS // 10 ** (np.arange(60) % 3), "y": NOISE[1]}
    preparation, said = said_of(data)
    assert len(preparation.features) == 2 and said.startswith("'Konto' is a feature") and "balance" not in said
    assert not said_of(data, features=("Konto", "account balance"))[1]


DAYS = np.datetime64("2024-01-01") + np.arange(90)


@pytest.mark.parametrize(
    ("header", "times", "said"),
    [
        ("date", np.delete(DAYS, np.s_[20:41]), "'date' jumps from 2024-01-20 to 2024-02-11"),
        ("date", np.delete(DAYS[np.is_busday(DAYS)], 7), "over 1 such gap;"),
        ("date", np.delete(np.arange("2020-01", "2024-01", dtype="datetime64[M]"), [3, 9]), "over 2 such gaps"),
        ("Year", np.r_[1900:1914, 1919:1940], "'Year' jumps from 1913 to 1919"),
        ("time_s", np.r_[0:14, 19:40], "'time_s' jumps from 13 to 19"),
        ("date", DAYS[np.is_busday(DAYS)], ""),
        ("date", np.arange("2020-01", "2024-01", dtype="datetime64[M]"), ""),
        ("sales", np.r_[1900:1914, 1919:1940], ""),
    ],
)
def test_a_window_that_steps_over_missing_times(header, times, said):
    data = {header: times.astype(str), "y": np.resize(NOISE, len(times))}
    preparation, in_training = said_of(data, window=2, features=("y",))
    with collecting_doubts() as later:
        replay(preparation, data)
    assert [said in each if said else not each for each in (in_training, " ".join(later))] == [True, True]


@pytest.mark.parametrize(("rows", "said"), [(np.r_[:20, 25:40], "jumps from"), (np.r_[39:-1:-1], "goes back in time")])
def test_an_index_of_dates_needs_no_name(rows, said):
    assert said in said_of(pd.DataFrame({"y": NOISE[0, rows]}, pd.DatetimeIndex(DAYS[rows])), window=2)[1]


def test_words_among_numbers_are_groups_of_their_own():
    doses = ["0.1", "0.3", "1", "3", "10", "DMSO", "untreated"]
    data = {"dose": doses * 4, "u": U[:28], "y": U[:28] * np.tile(U[:7], 4)}
    fit = mxjit.fit("y = a u", data, by="dose", progress=False)
    assert_allclose(fit.predict({"dose": doses, "u": np.ones(7)}), U[:7])
    assert_allclose(fit.predict({"dose": [0.3, 10], "u": [1, 1]}), [2, 5])


@pytest.mark.parametrize(
    ("cells", "said"),
    [(["ABC", "Abc", "abc"] * 10, "if case tells them apart"), ([f"6:{n}" for n in range(10, 40)], "all three parts")],
)
def test_a_column_that_reading_makes_useless(cells, said):
    assert said in said_of({"g": cells, "u": U, "y": NOISE[0, :30]})[1]


def test_a_prediction_from_no_number_at_all():
    fit = mxjit.fit("y = Wx + b", {"u": U, "v": NOISE[0, :30], "y": NOISE[1, :30]}, progress=False)
    with pytest.warns(Doubt, match="line 2 has none of the numbers"):
        fit.predict(b"u,v\n-,-\n1,2\n3,\n")


def test_each_series_has_its_own_times():
    data = {"g": ["a", "b"] * 20, "date": DAYS[np.arange(40) // 2 + np.arange(40) % 2 * 50], "y": NOISE[0, :40]}
    assert not said_of(data, window=2, series="g", features=("y",))[1]


@pytest.mark.parametrize(("mark", "later"), [(",", "1.250"), (".", "1,250")])
def test_thousands_that_only_the_training_file_vouches_for(mark, later, tmp_path):
    fit = mxjit.fit("y = a v", f"v;y\n1{mark}5;3\n2{mark}25;4{mark}5\n3;6\n".encode(), progress=False)
    (path := tmp_path / "new.csv").write_text(f"v\n{later}\n")
    script = script_of(fit)
    for predict in (fit.predict, lambda path: script["predict"](script["load"](), script["read_table"](path))):
        with pytest.warns(UserWarning, match=f"'{later}' in 'v' was read as thousands"):
            assert_allclose(predict(path), 2500)
    assert_allclose(fit.predict(path, read={"decimal": later[1]}), 2.5)
    assert_allclose(fit.predict(f"v;w\n{later};0{mark}5\n".encode()), 2500)
    assert_allclose(fit.predict(f"v\n1{mark}250\n".encode()), 2.5)
