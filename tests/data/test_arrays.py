import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from mxjit.data import parquet, read
from mxjit.ir.errors import DataError, Doubt
from tests.data.tables import prepare

TURNS = np.arange(30) % 3


def as_parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "codes",
    [
        TURNS + 2**60,
        TURNS + -(2**63),
        TURNS.astype(np.uint64) + np.uint64(2**63),
        [bytes([200 + turn] * 16) for turn in TURNS],
        [bytes([1 + turn]) for turn in TURNS],
    ],
)
def test_long_integers_and_bytes_stay_apart(codes):
    columns = {"code": codes, "y": TURNS}
    frame = pd.DataFrame(columns)
    for source in (columns, frame, frame.convert_dtypes(), as_parquet(columns), frame.to_csv(index=False).encode()):
        found = read(source)
        assert found.kinds()["code"] == "category"
        assert sorted(rows[0] for rows in found.groups("code").values()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("odd", "row"),
    [
        (pa.array([["a"] * (1 + turn) for turn in TURNS]), 0),
        (pa.array([[1.0] * (1 + turn // 2) for turn in TURNS]), 2),
        (pa.array([[("k", 1)]] * 30, pa.map_(pa.string(), pa.int8())), 0),
    ],
)
def test_a_column_that_cannot_be_read_is_an_error_only_where_it_is_used(odd, row):
    columns = {"u": np.arange(30.0), "odd": odd, "y": TURNS / 2}
    for source in (as_parquet(columns), pa.table(columns).to_pandas()):
        assert prepare(source, features=("u",))[1].report["odd"] == "not used"
        assert read(source).preview(1) == [["0", "", "0"]]
        for request in ({}, {"target": "odd"}, {"inputs": {"v": "odd"}}):
            with pytest.raises(DataError, match=rf"the data, row {row} \(counting from 0\), column 'odd'"):
                prepare(source, **request)


def test_a_null_among_arrays_is_a_missing_row(monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 40)
    rows = [None] * 7 + [[1, 2]] * 5 + [None] * 7 + [[3, 4]]
    for source in ({"v": rows}, as_parquet({"v": rows})):
        assert_array_equal(read(source).numbers("v"), [row or [np.nan] * 2 for row in rows])


def test_long_integers_keep_their_digits_beside_a_gap():
    codes = [2**60 + 1, None, 2**60 + 2]
    held = pd.Series([2**60 + 1, np.nan, 2**60 + 2], dtype=object)
    for values in (codes, held, pd.array(codes), pd.Categorical(pd.array(codes))):
        assert read({"code": values}).preview() == [[str(code or "")] for code in codes]
    assert_array_equal(read({"v": [1e300, None]}).numbers("v"), [1e300, np.nan])


def test_series_are_matched_by_their_index():
    frame = pd.DataFrame({"v": [1.0, 2, 3], "y": [2.0, 4, 6]}, index=[7, 5, 9])
    with pytest.warns(Doubt, match="'y' .* matched by its index"):
        assert_array_equal(read({"v": frame.v, "y": frame.y[::-1]}).numbers("y"), [2, 4, 6])
    samples, _ = prepare(frame)
    with pytest.warns(Doubt, match="'sample_weight' .* matched by its index"):
        assert_array_equal(samples.weights(pd.Series({5: 20, 6: 0, 7: 10, 9: 30})), [10, 20, 30])
    with pytest.warns(Doubt, match="does not match the table's rows, so it was matched by position"):
        assert_array_equal(samples.weights(pd.Series([10, 20, 30])), [10, 20, 30])
    assert_array_equal(samples.weights(frame.v), [1, 2, 3])
    with pytest.raises(DataError, match="has some of the table's rows, but lacks '9'"):
        read({"v": frame.v.drop(5), "y": frame.y.drop(9)})


def test_a_series_with_a_value_for_each_sequence_is_matched_by_id():
    frame = pd.DataFrame({"id": list("bbaa"), "t": [0, 1, 0, 1], "v": [1, 2, 4, 3], "y": [1, 1, 2, 2]})
    samples, _ = prepare(frame, sequence=("id", "t"))
    with pytest.warns(Doubt, match="matched by its index"):
        assert_array_equal(samples.weights(frame.groupby("id").v.sum()), [3, 7])


def test_a_file_of_arrays_is_read_but_never_unpickled(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=np.ones((2, 3, 4)), label=np.array(["u", "v"]))
    table = read(tmp_path / "a.npz")
    assert (table.column("x").shape, table.column("label").labels.names) == ((3, 4), ["u", "v"])
    np.savez(tmp_path / "b.npz", x=np.array([{}, {}]))
    with pytest.raises(DataError, match="cannot read the arrays"):
        read(tmp_path / "b.npz")
