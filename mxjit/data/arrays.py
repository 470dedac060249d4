"""Tables that are already in memory: DataFrames and dicts of arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mxjit.data.store import Cells, Texts
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import quoted
from mxjit.portable.frames import has_long_integers, text_of, typed_values

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class UnfitCellError(Exception):
    """A value that keeps its column from being read."""

    row: int
    problem: str = "the rows are not arrays of real numbers of one shape"
    hint: str = "give sequences of unequal length as a long table, with an id and an order column"


class Stored(NamedTuple):
    """A column that has a type of its own, and is not yet read."""

    header: str
    rows: int
    is_categorical: bool
    cells: Callable[[], Cells]
    # Its categories, where their order is known.
    order: tuple[object, ...] = ()


def columns_of(source: Any) -> list[Stored]:
    return [
        Stored(name, len(each), is_categorical(each), partial(cells_of, each), _categories(each))
        for name, each in _named(source)
    ]


def _categories(values: Any) -> tuple[object, ...]:
    return tuple(values.dtype.categories) if is_categorical(values) else ()


def index_of(source: Any) -> pd.Index[Any] | None:
    """The labels of the rows: the index of a DataFrame, or of a dict's first Series."""
    if "pandas" not in sys.modules:
        return None
    import pandas as pd

    parts = source.values() if isinstance(source, Mapping) else [source] if isinstance(source, pd.DataFrame) else []
    return next((each.index for each in parts if isinstance(each, pd.Series | pd.DataFrame)), None)


def aligned(name: str, values: Any, index: pd.Index[Any] | None) -> Any:
    """A Series in the order of the rows that `index` labels. Other values have only their own order."""
    own = index_of({name: values})
    if index is None or own is None or own.equals(index):
        return values
    is_comparable = own.is_unique and own.nlevels == index.nlevels
    if is_comparable and (places := own.get_indexer(index)).min(initial=0) >= 0:
        hint = "to match it by position, pass its .to_numpy()"
        doubt(f"{quoted(name)} has other rows than the table, or another order, and was matched by its index; {hint}")
        return values.iloc[places]
    # Plain counting, on either side, says nothing about which rows are meant.
    if is_comparable and places.max(initial=-1) >= 0 and not (_counts(own) or _counts(index)):
        lacking = quoted(str(index[int(places.argmin())]))
        hint = "put the Series in one DataFrame, which aligns them, or pass .to_numpy() to match by position"
        raise DataError(f"the index of {quoted(name)} has some of the table's rows, but lacks {lacking}", help=hint)
    if len(own) == len(index):
        hint = "if that is right, pass its .to_numpy()"
        doubt(f"the index of {quoted(name)} does not match the table's rows, so it was matched by position; {hint}")
    return values


def _counts(index: pd.Index[Any]) -> bool:
    return np.array_equal(index, np.arange(len(index)))


def _named(source: Any) -> list[tuple[str, Any]]:
    """Each header with its values."""
    if isinstance(source, Mapping):
        return _mapping_columns(source)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    import pandas as pd

    if isinstance(source, pd.Series) and isinstance(source.name, str):
        return _frame_columns(source.to_frame())
    if isinstance(source, pd.Series) and source.index.inferred_type == "string":  # one row of a DataFrame
        return _frame_columns(source.to_frame().T)
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        return _frame_columns(pd.DataFrame(source))
    frame = source.to_pandas() if hasattr(type(source), "to_pandas") else source
    if isinstance(frame, pd.DataFrame):
        return _frame_columns(frame)
    hint = 'give a path, a DataFrame or a dict of arrays such as {"x": x, "y": y}'
    raise DataError(f"cannot read a table from a value of type {type(source).__name__}", help=hint)


def is_bare(source: Any) -> bool:
    """Whether it is values without a header: a number, or a list or plain array of them."""
    if isinstance(source, list | tuple):
        return not any(isinstance(each, Mapping) for each in source[:1])
    return not source.dtype.names if isinstance(source, np.ndarray) else isinstance(source, int | float | np.number)


def is_categorical(values: Any) -> bool:
    return str(getattr(values, "dtype", None)) == "category"


def cells_of(values: Any) -> Cells:
    if hasattr(type(values), "detach"):  # a torch tensor
        values = values.detach().cpu()
        is_narrow = values.is_floating_point() and values.element_size() < 4  # NumPy has no bfloat16
        values = (values.float() if is_narrow else values).numpy(force=True)
    if isinstance(values, np.ndarray) and hasattr(values, "filled") and values.dtype.kind in "fiub":
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if hasattr(values, "__array__") and not type(values).__module__.startswith("pandas"):
        values = np.asarray(values)
    if getattr(values, "ndim", 1) > 1:
        return Cells(_real(values, 0))
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and not has_long_integers(values):
        return Cells(np.asarray(values))
    import pandas as pd

    series = pd.Series(values, copy=False)
    if is_categorical(series):
        is_long = has_long_integers(series.cat.categories)
        series = series.cat.rename_categories(str) if is_long else pd.Series(np.asarray(series))
    elif isinstance(values, list | tuple) and series.dtype.kind == "f" and (series.abs() >= 2**53).any():
        series = pd.Series(values, dtype=object)  # beside a gap, integers have been rounded
    if series.dtype == object:
        present = np.flatnonzero(series.notna())
        if present.size and isinstance(series.iloc[int(present[0])], list | tuple | np.ndarray):
            return _array_cells(series.tolist(), present.tolist())
        held, series = series, series.infer_objects()
        if series.dtype.kind == "f" and has_long_integers(held.dropna().infer_objects()):
            return _text_cells(held)
    if series.dtype.kind == "c":
        raise UnfitCellError(0, "the numbers are complex", "give the real and imaginary parts as columns")
    typed = typed_values(series)
    return _text_cells(series) if typed is None else Cells(typed)


def _frame_columns(frame: pd.DataFrame) -> list[tuple[str, Any]]:
    """A frame's columns, then the named levels of its index."""
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns: list[tuple[str, Any]] = [(name, cells) for name, (_, cells) in zip(names, frame.items(), strict=True)]
    levels = [(str(name), index) for index, name in enumerate(frame.index.names) if name is not None]
    return columns + [(name, frame.index.get_level_values(index)) for name, index in levels if name not in names]


def _mapping_columns(arrays: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    """A dict's columns. Single values make one row, or repeat beside longer columns."""
    lengths = {str(name): len(values) for name, values in arrays.items() if not _is_single(values)}
    if len(set(lengths.values())) > 1:
        shortest, longest = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
        sizes = f"{quoted(longest)} has {lengths[longest]:,} rows, but {quoted(shortest)} has {lengths[shortest]:,}"
        raise DataError(f"the columns differ in length: {sizes}")
    rows = max(lengths.values(), default=1)
    index = index_of(arrays)
    return [
        (str(name), np.repeat(values, rows) if _is_single(values) else aligned(str(name), values, index))
        for name, values in arrays.items()
    ]


def _is_single(values: Any) -> bool:
    return isinstance(values, str | bytes) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0


def _array_cells(rows: list[Any], present: list[int]) -> Cells:
    """An array in each of the present rows. The others are missing in every entry."""
    found = [_real(rows[present[0]], present[0])]
    for row in present[1:]:
        found.append(_real(rows[row], row))
        if found[-1].shape != found[0].shape:
            raise UnfitCellError(row)
    if len(present) == len(rows):
        return Cells(np.array(found))
    values = np.full((len(rows), *found[0].shape), np.nan)
    values[present] = found
    return Cells(values)


def _real(entries: Any, row: int) -> Array:
    try:
        values = np.asarray(entries)
        if values.dtype.kind == "c":
            raise ValueError
        return values if values.dtype.kind in "fiub" else values.astype(np.float64)
    except (ValueError, TypeError):
        raise UnfitCellError(row) from None


def _text_cells(series: pd.Series[Any]) -> Cells:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(series)
    except TypeError:
        codes, distinct = pd.factorize(series.map(str))
    return Cells(codes, Texts.of(list(map(text_of, distinct.tolist()))))
