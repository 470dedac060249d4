import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mxjit.data import Request, learn, read, select
from mxjit.ir.errors import DataError, Doubt
from tests.data.tables import prepare, replay

TRAIN = "size,colour,y\n1,red,1\n2,red,2\n,blue,3\n9,green,4\n"
RNG = np.random.default_rng(0)


def test_numbers_are_imputed_and_categories_spread_out():
    _, preparation = prepare(TRAIN)
    assert preparation.features == ["size", "colour=blue", "colour=green", "colour=red"]
    raw = np.array([[1, 0, 0, 1], [2, 0, 0, 1], [2, 1, 0, 0], [9, 0, 1, 0]])
    assert_array_equal(replay(preparation, TRAIN).inputs["x"], raw)
    assert_allclose([preparation.shift, preparation.scale], [[3.5, 0, 0, 0], [raw[:, 0].std(), 1, 1, 1]])
    scaled = replay(preparation, TRAIN, scaled=True, dtype=np.float32).inputs["x"]
    assert scaled.dtype == np.float32 and scaled.flags.c_contiguous
    assert_allclose(scaled, (raw - preparation.shift) / preparation.scale, rtol=1e-6)
    assert preparation.report["size"] == "number; 1 missing, filled with the median, 2"


def test_a_reference_level_leaves_no_collinear_entries():
    _, preparation = prepare(TRAIN, reference_level=True)
    assert preparation.features == ["size", "colour=blue", "colour=green"]
    assert_array_equal(replay(preparation, "size,colour\n1,RED\n1,\n").inputs["x"], [[1, 0, 0]] * 2)


def test_only_the_training_rows_are_learnt_from():
    _, preparation = prepare(TRAIN, rows=np.arange(3))
    assert preparation.features == ["size", "colour=red"]
    assert preparation.shift[0] == 1.5


def test_scaling_comes_before_the_cast_to_float32():
    _, preparation = prepare(data := {"t": 1.7e9 + np.arange(3.0), "big": [-1e200, 0, 1e200], "y": [1, 2, 4]})
    assert_allclose(replay(preparation, data, scaled=True, dtype="f4").inputs["x"][2], [1.5**0.5] * 2, rtol=1e-6)
    with pytest.raises(DataError, match="too large for float32"):
        replay(preparation, data, dtype="f4")


def test_prediction_goes_by_name():
    _, preparation = prepare(TRAIN)
    assert_array_equal(replay(preparation, "extra;COLOUR;Size\n?; Blue;4,5\n").inputs["x"], [[4.5, 1, 0, 0]])
    assert_array_equal(replay(preparation, {"size": None, "colour": "red"}).inputs["x"], [[2, 0, 0, 1]])
    assert len(replay(preparation, "size,colour\n1,red\n,\n3,red\nNA,NA\n").complete) == 4
    with pytest.warns(Doubt, match="line 3: 'colour' has a new category, 'pink', in 1 row"):
        assert_array_equal(replay(preparation, "size,colour\n1,red\n1,pink\n").inputs["x"][1], [1, 0, 0, 1])
    with pytest.raises(DataError, match=r"new\.csv has no column 'colour'"):
        replay(preparation, "size,y\n1,2\n")
    with pytest.raises(DataError, match="line 2, column 'size': 'large' is not a number"):
        replay(preparation, "size,colour\nlarge,red\n")


def test_one_row_is_read_as_the_training_file_was():
    rows = "1,5;25/12/1970;007;NA;1\n2,5;01/01/1970;07;CL;2\n3;02/01/1970;007;K;3\n"
    with pytest.warns(Doubt, match="no header"):
        _, preparation = prepare(rows, "column5")
    assert preparation.features == ["column1", "column2 (days)", "column3=07", "column4=CL", "column4=K", "column4=NA"]
    for row in ("1,234;01/02/1970;07;NA\n", "1,234;01/02/1970;07;NA;9\n"):
        assert_array_equal(replay(preparation, row).inputs["x"], [[1.234, 31, 1, 0, 0, 1]])


def test_units_must_stay_the_same():
    _, preparation = prepare("m,p,y\n3 kg,5%,1\n4 kg,6%,2\n")
    assert_array_equal(replay(preparation, "m,p\n7,0.5\n").inputs["x"], [[7, 0.5]])
    with pytest.raises(DataError, match=r"'m' is in lb in new\.csv, but was in kg"):
        replay(preparation, "m,p\n7 lb,5%\n")
    with pytest.warns(Doubt, match="500%"):
        replay(preparation, "m,p\n7 kg,5\n")


def test_a_dirty_cell_of_a_feature_is_missing_aloud():
    with pytest.warns(Doubt, match="line 3, column 'v': '<0.1' is not a number"):
        samples, preparation = prepare("v,y\n1.5,1\n<0.1,2\n2.5,3\n3.5,4\n")
    assert preparation.encode(samples.table, scaled=False).inputs["x"][1] == 2.5


def test_columns_left_out_are_reported_and_not_needed_again():
    count = np.arange(30)
    data = {"id": count, "note": [f"a b c {i}" for i in count], "one": 1, "v": count % 4, "w": 2, "y": count % 5}
    _, preparation = prepare(data, reserved=("w",))
    assert [preparation.report[name] for name in ("id", "note", "one")] == [
        f"left out: {why}" for why in ("an identifier", "free text", "constant")
    ]
    assert replay(preparation, {"v": [3]}).inputs["x"].tolist() == [[3]]
    assert prepare(data, features=("id",))[1].features == ["id"]
    with pytest.raises(DataError, match="no column left"):
        prepare(data, reserved=("v",))


def test_thousands_of_categories_are_capped():
    data = {"shop": [f"s{code}" for code in RNG.zipf(1.3, 30_000) % 3000], "y": RNG.random(30_000)}
    _, preparation = prepare(data)
    assert len(preparation.features) == 65 and preparation.features[-1] == "shop=(other)"
    assert_array_equal(replay(preparation, data).inputs["x"].sum(axis=1), 1)


def test_named_inputs_are_as_in_the_file():
    _, preparation = prepare(
        "dose (mg),day,y\n0.1,2024-01-02,1\n1e9,2024-01-04,2\n", inputs={"d": "dose_mg", "t": "day"}
    )
    with pytest.warns(Doubt, match="no prediction is made for 1 row"):
        encoded = replay(preparation, "dose (mg),day\n,2024-01-01\n0.1,2024-02-02\n", scaled=True)
    assert (encoded.inputs["d"][1], encoded.inputs["t"][1]) == (0.1, 31)
    assert_array_equal(encoded.per_row(np.array([5.0, 6.0])), [np.nan, 6])
    assert encoded.per_row(np.array(["a", "b"])).tolist() == [None, "b"]


def test_dates_give_a_trend_and_cycles():
    days = pd.date_range("2020-01-01", periods=800)
    _, preparation = prepare({"d": days, "y": RNG.random(800)})
    assert preparation.features == [
        "d (days)",
        "d (sin of year)",
        "d (cos of year)",
        "d (sin of week)",
        "d (cos of week)",
    ]
    x = replay(preparation, {"d": days.strftime("%d %b %Y")}).inputs["x"]
    assert_array_equal(x[:, 0], np.arange(800))
    assert_allclose(x[7:, 3:], x[:-7, 3:], atol=1e-9)


def test_arrays_keep_their_shape():
    data = {"s": RNG.normal([0, 50], [1, 9], (40, 6, 2)), "y": RNG.random(40)}
    _, preparation = prepare(data, steps=True)
    assert_allclose(preparation.scale, data["s"].std(axis=(0, 1)))
    assert_array_equal(replay(preparation, data).inputs["x"], data["s"])
    with pytest.raises(DataError, match=r"shape \(5, 2\) in each row, but had \(6, 2\)"):
        replay(preparation, {"s": data["s"][:, :5]})
    assert prepare({"X": data["s"][:, 0], "y": data["y"]})[1].features == ["X[0]", "X[1]"]


def test_a_rows_columns_are_steps_with_one_scaling():
    steps = RNG.normal(size=(50, 3)) + np.array([0, 1, 2])
    _, preparation = prepare(
        data := {"t1": steps[:, 0], "t2": steps[:, 1], "t3": steps[:, 2], "y": RNG.random(50)}, steps=True
    )
    assert_allclose(replay(preparation, data, scaled=True).inputs["x"][..., 0], (steps - steps.mean()) / steps.std())


@pytest.mark.parametrize("steps", [True, False])
def test_windows_are_views_of_the_rows_before(steps):
    data = {"u": np.arange(6.0), "y": np.arange(6.0) * 10}
    samples, preparation = prepare(data, window=2, steps=steps)
    encoded = replay(preparation, data)
    x = encoded.inputs["x"]
    assert samples.rows.tolist() == [2, 3, 4, 5] and x.shape == ((6, 2, 2) if steps else (6, 4))
    assert x[4].ravel().tolist() == [2, 20, 3, 30] and x[4].flags.c_contiguous and np.shares_memory(x[3], x[4])
    assert preparation.features == (["u", "y"] if steps else ["u[t-2]", "y[t-2]", "u[t-1]", "y[t-1]"])
    assert_array_equal(encoded.per_row(np.ones(6)), [np.nan, np.nan, 1, 1, 1, 1])
    with pytest.warns(Doubt, match="needs the 2 rows before it"):
        assert not replay(preparation, {"u": [1], "y": [1]}).complete.any()


def test_a_series_that_runs_backwards_is_doubted():
    with pytest.warns(Doubt, match="line 3: 'day' goes back in time"):
        prepare("day,y\n2024-01-03,1\n2024-01-02,2\n2024-01-01,4\n", window=1)


LONG = "who,step,v,y\nb,2,20,yes\na,1,1,no\nb,1,10,yes\nb,3,30,\na,5,2,no\n"


def test_a_long_table_is_padded_in_front_to_the_length_of_training():
    samples, preparation = prepare(LONG, task="labels", sequence=("who", "step"), steps=True)
    assert samples.y.tolist() == [1, 0] and preparation.features == ["v", "(present)"]
    encoded = replay(preparation, LONG)
    assert_allclose(encoded.inputs["x"], [[[10, 1], [20, 1], [30, 1]], [[12.6, 0], [1, 1], [2, 1]]])
    assert encoded.per_row(np.array([7, 8])).tolist() == [7, 8, 7, 7, 8]
    assert_array_equal(replay(preparation, "who,step,v\na,1,1\na,5,2\n").inputs["x"][0], encoded.inputs["x"][1])
    with pytest.warns(Doubt, match="the last 3 steps count"):
        longer = replay(preparation, {"who": "c", "step": range(4), "v": range(4)})
    assert longer.inputs["x"][0, :, 0].tolist() == [1, 2, 3]
    with pytest.raises(DataError, match="line 7, column 'step': '1' occurs twice for 'a'"):
        replay(preparation, LONG + "a,1,1,no\n")


@pytest.mark.parametrize(
    ("task", "leak"),
    [
        ("labels", lambda y: np.where(y, "left", "stayed")),
        ("labels", lambda y: y * 10 + RNG.random(200)),
        ("labels", lambda y: np.where(y, RNG.random(200), np.nan)),
        ("number", lambda y: np.exp(y)),
    ],
)
def test_a_feature_that_gives_the_target_away_is_doubted(task, leak):
    y = RNG.integers(0, 2, 200) if task == "labels" else RNG.normal(size=200)
    with pytest.warns(Doubt, match="^'after' gives the target 'y' away"):
        _, preparation = prepare({"fair": y + RNG.normal(size=200), "after": leak(y), "y": y}, task=task)
    assert preparation.report["after"].endswith("it gives the target away")


def test_a_test_file_is_scored_in_the_classes_of_training():
    _, preparation = prepare("v,y\n1,a\n2,b\n3,cat\n", task="labels")
    with pytest.warns(Doubt, match="'d' is not a class that the model learnt"):
        samples = preparation.select(preparation.read(b"v,Y\n1,CAT\n2,d\n3,b\n"))
    assert samples.y[samples.rows].tolist() == [2, 1]


def test_real_tables_prepare_as_well_as_the_baselines(shared):
    from sklearn.linear_model import LinearRegression, LogisticRegression

    warnings.filterwarnings("ignore", "'capital-gain' has 99999")
    for base in json.loads((shared / "data/tables/baselines.json").read_text("utf-8")):
        numeric = base["task"] == "regression"
        table = read(shared / "data/tables" / base["file"])
        samples = select(table, Request((base["target"],), "number" if numeric else "labels", vector="x"))
        train, test = samples.rows[samples.rows % 5 > 0], samples.rows[samples.rows % 5 == 0]
        x = learn(samples, train).encode(table).inputs["x"]
        model = (LinearRegression() if numeric else LogisticRegression(max_iter=300)).fit(x[train], samples.y[train])
        assert model.score(x[test], samples.y[test]) >= base["linear"] - (0.03 if len(test) < 400 else 0.005), base


def test_the_encoding_and_names_given_in_training_hold_later():
    _, preparation = prepare(
        "v,v,город,y\n1,5,Омск,1\n2,7,Уфа,2\n".encode("cp1251"),
        read_options={"encoding": "cp1251", "names": "a,b,town,y"},
    )
    for encoding in ("cp1251", "utf-8"):
        assert replay(preparation, "v,v,город,y\n3,4,Уфа,\n".encode(encoding)).inputs["x"].tolist() == [[3, 4, 1]]


@pytest.mark.parametrize(
    ("steps", "features"), [(True, ["d (sin of year)", "d (cos of year)", "y"]), (False, ["y[t-1]"])]
)
def test_dates_in_a_window(steps, features):
    data = {"d": pd.date_range("2000", periods=60, freq="MS"), "y": RNG.random(60)}
    assert prepare(data, window=1, steps=steps)[1].features == features


@pytest.mark.parametrize("request_", [{}, {"inputs": {"t": "SaleDate"}}])
@pytest.mark.parametrize("first", [45123, 20230716])
def test_dates_that_are_written_as_numbers_are_pointed_out(first, request_):
    with pytest.warns(Doubt, match=f"if its {first} means a date, write it as 2023-07-16"):
        prepare({"SaleDate": first + np.arange(9), "y": RNG.normal(size=9)}, **request_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("header", "first"), [("updates", 45123), ("day", 1), ("date", 2020), ("date", 20231399)])
def test_other_numbers_are_not_taken_for_dates(header, first):
    assert prepare({header: first + np.arange(9), "y": RNG.normal(size=9)})[1].report[header] == "number"
