"""Parquet files, read a column at a time and in batches, so that they may be larger than the memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mxjit.data.arrays import Stored, UnfitCellError, cells_of
from mxjit.data.content import Allowance
from mxjit.data.store import Cells, Texts, allocate
from mxjit.ir.errors import DataError
from mxjit.ir.types import Array
from mxjit.portable.lines import Content

BATCH_BYTES = 2 << 20
# This many rows show how long a column's values are.
PROBE_ROWS = 64
VALUE_BYTES = 8


def is_parquet(content: Content) -> bool:
    return content[:4] == b"PAR1" and (content[-4:] == b"PAR1" or b"\0" in content[:64])


@dataclass(frozen=True)
class Parquet:
    # A `pyarrow.parquet.ParquetFile`.
    file: Any
    name: str
    allowance: Allowance

    @staticmethod
    def open(content: Content, name: str, most: int | None) -> Parquet:
        """`most` bounds the decoded size: 8 bytes for each value, and the text."""
        try:
            import pyarrow.parquet
        except ImportError:
            hint = "pip install 'mxjit[files]'"
            raise DataError(f"{name} is a Parquet file, which needs pyarrow", help=hint) from None
        with _reading(name):
            opened = Parquet(pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)), name, Allowance(name, most))
            opened.allowance.spend(sum(VALUE_BYTES * chunk.num_values for chunk in opened._chunks()))
        return opened

    def __len__(self) -> int:
        return int(self.file.metadata.num_rows)

    @property
    def size(self) -> int:
        """About how many bytes its columns will take."""
        return sum(max(VALUE_BYTES * chunk.num_values, chunk.total_uncompressed_size) for chunk in self._chunks())

    def columns(self, on_disk: bool) -> list[Stored]:
        """A DataFrame's index is a column if it had a name."""
        stored = [name for name in self.file.schema_arrow.names if not name.startswith("__index_level_")]
        stored += [name for name in self._ranges() if name not in stored]
        return [
            Stored(name, len(self), self.is_categorical(name), partial(self.cells, name, on_disk)) for name in stored
        ]

    def is_categorical(self, header: str) -> bool:
        from pyarrow import types

        return header in self._types and bool(types.is_dictionary(self._types[header]))

    def cells(self, header: str, on_disk: bool) -> Cells:
        values: Array | None = None
        texts, gaps, done = None, list[slice](), 0
        with _reading(self.name):
            for rows, piece in self._pieces(header):
                done = rows.stop
                if piece is None:
                    gaps.append(rows)
                    continue
                found = piece.values
                if piece.texts is not None:
                    texts = Texts(on_disk) if texts is None else texts
                    found = np.where(found < 0, -1, found + len(texts)).astype(np.int32)
                    for _, strings in piece.texts.pieces():
                        texts.extend(strings)
                if values is not None and values.shape[1:] != found.shape[1:]:
                    raise UnfitCellError(rows.start)
                values = _holding(values, found, len(self), on_disk)
                values[rows] = found
        if done != len(self):
            raise DataError(f"{self.name} holds fewer rows than it says", help="it may be damaged")
        if values is None:
            return Cells(np.broadcast_to(np.nan, (done,)))
        for rows in gaps:
            values = _holding(values, np.zeros((0, *values.shape[1:])), done, on_disk) if texts is None else values
            values[rows] = np.nan if texts is None else -1
        return Cells(values, texts)

    @cached_property
    def _types(self) -> dict[str, Any]:
        return {field.name: field.type for field in self.file.schema_arrow}

    def _pieces(self, header: str) -> Iterator[tuple[slice, Cells | None]]:
        """Some rows and their cells; None for lists that are all null, which show no shape."""
        import pyarrow
        import pyarrow.compute

        if header not in self._types:
            index = self._ranges()[header]
            yield slice(0, len(self)), Cells(index["start"] + index["step"] * np.arange(len(self)))
            return
        as_text, rows = self._needs_text(header), slice(0, 0)
        for batch in self._batches(header):
            rows = slice(rows.stop, rows.stop + len(batch))
            self.allowance.spend(max(0, batch.nbytes - VALUE_BYTES * len(batch)) * (not _is_nested(batch.type)))
            if as_text and pyarrow.types.is_boolean(batch.type):
                batch = pyarrow.compute.if_else(batch, "True", "False")
            if _is_nested(batch.type) and batch.null_count == len(batch):
                yield rows, None
                continue
            try:
                yield rows, cells_of((batch.cast(pyarrow.string()) if as_text else batch).to_pandas())
            except UnfitCellError as unfit:
                raise replace(unfit, row=rows.start + unfit.row) from None

    def _needs_text(self, header: str) -> bool:
        """Truth values beside a gap, and integers past 2⁵³, fit no array of floats."""
        from pyarrow import compute, types

        kind = self._types[header].value_type if self.is_categorical(header) else self._types[header]
        if types.is_boolean(kind):
            return any(batch.null_count for batch in self._batches(header))
        if not (types.is_int64(kind) or types.is_uint64(kind)):
            return False
        ends = (end for batch in self._batches(header) for end in compute.min_max(batch).as_py().values())
        return any(abs(end or 0) >= 2**53 for end in ends)

    def _batches(self, header: str) -> Iterator[Any]:
        def batches(rows: int) -> Iterator[Any]:
            for batch in filter(len, self.file.iter_batches(rows, columns=[header], use_threads=False)):
                yield batch[0].dictionary_decode() if self.is_categorical(header) else batch[0]

        probe = next(batches(PROBE_ROWS), None)
        row_bytes = VALUE_BYTES if probe is None else max(VALUE_BYTES, probe.nbytes // len(probe))
        return batches(max(1, BATCH_BYTES // row_bytes))

    def _chunks(self) -> Iterator[Any]:
        groups = map(self.file.metadata.row_group, range(self.file.metadata.num_row_groups))
        return (group.column(index) for group in groups for index in range(group.num_columns))

    def _ranges(self) -> dict[str, dict[str, int]]:
        """pandas stores an index that counts evenly as just its start and step."""
        indices = (self.file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        return {str(each["name"]): each for each in indices if isinstance(each, dict) and each.get("name")}


def _is_nested(kind: Any) -> bool:
    """The entries of a list have each been counted as a value already."""
    return bool(kind.num_fields)


def _holding(values: Array | None, found: Array, rows: int, on_disk: bool) -> Array:
    """`values`, or a copy that can hold `found` too: integers become floats at their first gap."""
    dtype = found.dtype if values is None else np.result_type(values, found)
    if values is not None and values.dtype == dtype:
        return values
    wider = allocate((rows, *found.shape[1:]), dtype, on_disk)
    if values is not None:
        wider[...] = values
    return wider


@contextmanager
def _reading(name: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (DataError, MemoryError):
        raise
    except (ValueError, OSError, pyarrow.ArrowException) as error:
        raise DataError(f"cannot read {name} as Parquet: {error}", help="it may be cut short") from None
