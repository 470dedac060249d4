import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mxjit.data import Request, read, select
from mxjit.ir.errors import DataError, Doubt, OptionError
from tests.data.tables import prepare, table

COUNT = np.arange(100)
TABLE = read({"v": COUNT * 0.5, "y": np.where(COUNT < 10, "a", "b"), "site": COUNT % 7, "t": COUNT[::-1] // 3})


def labelled(**request):
    return select(TABLE, Request(("y",), "labels", vector="x", **request))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Yes", " no", "yes.", "no", "Yes"], ("no", "Yes")),
        (["ja", "nein"], ("nein", "ja")),
        (["10", "9", "10.0", "2"], (2, 9, 10)),
        (["TRUE", "FALSE"], ("FALSE", "TRUE")),
    ],
)
def test_labels_come_back_as_written(cells, classes):
    samples = select(table("y,v\n" + "".join(f"{cell},1\n" for cell in cells)), Request(("y",), "labels"))
    assert samples.target.classes == classes
    assert samples.target.decode(samples.y)[0] == classes[-1 if classes[0] != 2 else 2]


def test_auto_takes_text_or_two_numbers_as_labels():
    def classes(values):
        return select(read({"y": values}), Request(("y",), "auto")).target.classes

    assert [classes(y) for y in ([1, 2, 1], [1, 2, 3], ["a", "b", "c"], [True, False])] == [
        *((1, 2), None, ("a", "b", "c"), (False, True))
    ]


@pytest.mark.parametrize(
    ("cells", "task", "said"),
    [
        (["1.5", ">99", "3", "4"], "number", "t.csv, line 3, column 'y': '>99' is not a finite number"),
        (["1.5", ">99", "3", "4"], "auto", "line 3, column 'y': '>99'"),
        (["1", "2"] * 9 + ["3", ">99"], "auto", "line 21, column 'y': '>99'"),
        (["1", "-inf"], "number", "line 3, column 'y': '-inf'"),
        (["cat", "dog"], "number", "'cat' is a label, but the formula gives a number"),
        (["a", "b", "c"], "binary", "has 3 different values"),
        (["yes", "no"] * 50 + ["yse"], "binary", "line 102, column 'y': 'yse' is a third label"),
        (["a", "a"], "labels", "only the value 'a'"),
        ([f"{index}.5" for index in range(30)], "labels", "too many to be classes"),
        (["NA", ""], "number", "no row that can be used: 2 with no value of 'y'"),
    ],
)
def test_unsuitable_targets(cells, task, said):
    with pytest.raises(DataError) as error:
        select(table("v,y\n" + "".join(f"1,{cell}\n" for cell in cells)), Request(("y",), task))
    assert said in str(error.value)


def test_rows_without_a_target_or_named_input_are_dropped_and_counted():
    samples, _ = prepare("t,y,z\n1,2,3\n,3,4\n3,,5\n4,5,NA\n5,6,7\n", ("Y", "z"), inputs={"t": "T"})
    assert samples.rows.tolist() == [0, 4]
    assert samples.dropped == {"no value of 'y', 'z'": 2, "no value of 't'": 1}
    assert_array_equal(samples.y[samples.rows], [[2, 3], [6, 7]])
    assert samples.where(4) == "t.csv, line 6"


def test_the_target_is_no_input():
    with pytest.raises(OptionError, match="'y' is the target"):
        labelled(features=("v", "y"))


def test_weights():
    samples = labelled()
    assert_allclose(samples.weights(class_weight="balanced")[[0, 99]], [100 / 20, 100 / 180])
    assert_allclose(samples.weights("v", {"A": 3})[[2, 20]], [3, 10])
    assert_array_equal(samples.values(list(COUNT), "sigma"), COUNT)
    assert samples.weights() is None
    with pytest.raises(DataError, match=r"row 0 .*'-1' is missing or negative"):
        samples.weights(COUNT - 1)
    with pytest.raises(OptionError, match="each of the 100 rows"):
        samples.weights([1, 2])
    with pytest.raises(OptionError, match="the classes are 'a', 'b'"):
        samples.weights(class_weight={"c": 1})


def test_a_hold_out_is_stratified_and_seeded():
    train, held = labelled().hold_out(0.2, seed=1)
    assert (len(held), np.count_nonzero(held < 10)) == (20, 2)
    assert sorted([*train, *held]) == list(COUNT)
    assert_array_equal(held, labelled().hold_out(0.2, seed=1)[1])
    assert set(held) != set(labelled().hold_out(0.2, seed=2)[1])


def test_a_class_always_keeps_a_row_to_train_on():
    samples = select(read({"y": ["a", "b", "b", "b"]}), Request(("y",), "labels"))
    assert all(0 in samples.hold_out(0.7, seed=seed)[0] for seed in range(10))


@pytest.mark.parametrize("split", [None, "random", "group:site"])
def test_folds_hold_every_row_out_once(split):
    folds = labelled().folds(5, split=split)
    assert sorted(np.concatenate([held for _, held in folds])) == list(COUNT)
    assert all(sorted([*train, *held]) == list(COUNT) for train, held in folds)
    assert split or all(np.count_nonzero(held < 10) == 2 for _, held in folds)


def test_groups_and_times_are_never_cut():
    samples, times = labelled(), TABLE.numbers("t")
    for train, held in [samples.hold_out(0.3, split="group:site"), *samples.folds(3, split="group:site")]:
        assert len(held) and not set(train % 7) & set(held % 7)
    for train, held in [samples.hold_out(0.2, split="time:t"), *samples.folds(3, split="time:t")]:
        assert times[train].max() < times[held].min()
    assert_array_equal(samples.groups("site")[3], COUNT[3::7])


def test_a_series_holds_its_latest_rows_out():
    with pytest.warns(Doubt, match="'t' (goes back in time|repeats an earlier time)"):
        samples = labelled(window=10)
    assert_array_equal(samples.hold_out(0.2)[1], COUNT[82:])
    with pytest.warns(Doubt, match="windows overlap"):
        samples.hold_out(0.2, split="random")


@pytest.mark.parametrize("options", [{"share": 1}, {"share": 0.2, "split": "group"}, {"share": 0.2, "split": "site"}])
def test_bad_splits(options):
    with pytest.raises(OptionError):
        labelled().hold_out(**options)
