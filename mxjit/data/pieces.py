"""A text file, cut into pieces that pandas parses side by side, and gathered into one array per column."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mxjit.data.content import collect
from mxjit.data.store import Cells, Texts, allocate, in_parallel
from mxjit.ir.types import Array
from mxjit.portable.delimited import Delimited
from mxjit.portable.layout import Layout
from mxjit.portable.lines import Content

PIECE_BYTES = 4 << 20
# How far a piece may grow to take in the end of a quoted cell.
MOST_CELL_BYTES = 1 << 17
# Columns are made this much longer than the rows so far suggest.
SPARE_ROOM = 1.1


class Piece(NamedTuple):
    rows: int
    # Whether every row certainly has the right number of cells, which pandas does not check.
    even: bool
    # By column: numbers, or each row's place among the distinct cells. A column that stopped being numbers is absent.
    values: dict[int, Array]
    distinct: dict[int, Array]


def parse_in_pieces(
    file: Delimited, numeric: set[int], decimal: str | None, absent: Collection[str], pad: bool, on_disk: bool
) -> list[Cells]:
    """Each column as numbers or as text."""
    if not on_disk:
        # Once a block this large has been freed, glibc reuses pandas' buffers from piece to piece.
        np.empty(31 << 20, np.uint8)
    parser = _Parser(file, list(range(file.layout.width)), numeric, decimal, absent, hasty=not on_disk)
    try:
        cells, even = _columns(parser, on_disk)
    except ValueError:
        cells, even = [], False
    if not even:
        rows = sum(1 for _ in file.checked_rows(pad))
        # pandas fails where every row is short, and takes some lines that only look blank for rows.
        if not cells or len(cells[0].values) != rows:
            cells, _ = _columns(replace(parser, file=file.squared(pad, collect)), on_disk)
    # A header among the rows leaves no column all numbers.
    if all(column.texts is not None or np.isnan(column.values[:1]).all() for column in cells):
        file.check_single_header()
    return cells


def _columns(parser: _Parser, on_disk: bool) -> tuple[list[Cells], bool]:
    """The columns, and whether all rows were even. A numeric one that turns out to hold text is read again."""
    cells, even = _gather(parser, on_disk)
    if late := [index for index in parser.columns if index not in cells]:
        cells |= _gather(replace(parser, columns=late, numeric=set(), hasty=False), on_disk)[0]
    return [cells[index] for index in parser.columns], even


@dataclass
class _Stream:
    """A piece as pandas reads it fastest: from one of `io`'s classes, it may decode the bytes and encode them again."""

    content: Content
    position: int
    end: int

    def read(self, size: int) -> bytes:
        start, self.position = self.position, min(self.end, self.position + size)
        return self.content[start : self.position]

    def __iter__(self) -> Iterator[bytes]:
        """pandas takes nothing without this for a file."""
        return iter(partial(self.read, PIECE_BYTES), b"")


@dataclass(frozen=True)
class _Parser:
    file: Delimited
    columns: list[int]
    numeric: set[int]
    decimal: str | None
    absent: Collection[str]
    # Whether to let pandas infer the types first.
    hasty: bool

    @property
    def layout(self) -> Layout:
        return self.file.layout

    @cached_property
    def expected(self) -> set[str]:
        """The missing cells of the first rows. pandas is slower for each word that it looks out for."""
        return {"", *(cell for row in self.layout.head for cell in row if cell in self.absent)}

    @cached_property
    def whole(self) -> set[int]:
        """The numeric columns that begin with whole numbers."""
        return {
            index
            for index in self.numeric
            if all(cell.removeprefix("-").isdecimal() or cell in self.absent for cell in self.layout.first_cells(index))
        }

    def __call__(self, span: slice) -> Piece:
        return (self.hasty and self._inferred(span)) or self._declared(span)

    def _inferred(self, span: slice) -> Piece | None:
        """pandas is fastest when it is told least. None if it then read any column otherwise than was meant."""
        spaced_quotes = all(self.layout.content.find(mark, span.start, span.stop) >= 0 for mark in (b'"', b' "'))
        try:
            piece = self._piece(span, self.expected, skipinitialspace=spaced_quotes)
        except ValueError:
            return None
        if len(piece.values) < len(self.columns):
            return None
        # Long rows have raised an error, and short ones leave the last column blank.
        last = self.columns[-1]
        blanks = np.isnan(piece.values[last]) if last in self.numeric else piece.values[last] < 0
        doubtful = blanks.any() or "" in piece.distinct.get(last, ())
        return piece._replace(even=not doubtful or _even_rows(span, self.layout) == piece.rows)

    def _declared(self, span: slice) -> Piece:
        piece = self._piece(span, self.absent, **self.file.declared(self.numeric, self.columns))
        return piece._replace(even=_even_rows(span, self.layout) == piece.rows)

    def _piece(self, span: slice, absent: Collection[str], **settings: Any) -> Piece:
        stream = _Stream(self.layout.content, span.start, span.stop)
        frame = self.file.parse(stream, self.numeric, self.decimal, absent, **settings)
        piece = Piece(len(frame), False, {}, {})
        for index, (_, column) in zip(self.columns, frame.items(), strict=True):
            if index in self.numeric:
                if column.dtype.kind in "if" and not self._is_rounded(index, values := column.to_numpy()):
                    piece.values[index] = values
            elif column.dtype.kind == "O":
                codes, distinct = column.array.factorize()
                piece.distinct[index] = np.asarray(distinct, dtype=object)
                if all(isinstance(cell, str) for cell in piece.distinct[index][:1]):
                    piece.values[index] = codes
        return piece

    def _is_rounded(self, index: int, values: Array) -> bool:
        """Whether these are integers too long for a float."""
        return index in self.whole and bool(np.any((values >= 2**53) | (values <= -(2**53))))


def _gather(parser: _Parser, on_disk: bool) -> tuple[dict[int, Cells], bool]:
    layout = parser.layout
    spans = list(_spans(layout.content, layout.start, layout.end, max(PIECE_BYTES, PIECE_BYTES // 1000 * layout.width)))
    types = {index: np.float64 if index in parser.numeric else np.int32 for index in parser.columns}
    values = {index: np.zeros(0, dtype) for index, dtype in types.items()}
    texts = {index: Texts(on_disk) for index in parser.columns if index not in parser.numeric}
    count, even = 0, True
    for span, piece in zip(spans, in_parallel(parser, spans, on_disk), strict=True):
        values = {index: column for index, column in values.items() if index in piece.values}
        for index, column in values.items():
            if count + piece.rows > len(column):
                # To count the lines beforehand would take another pass over the file.
                expected = (count + piece.rows) * (layout.end - layout.start) / (span.stop - layout.start)
                values[index] = allocate((int(SPARE_ROOM * expected),), column.dtype, on_disk)
                values[index][:count] = column[:count]
            found = piece.values[index]
            if index in texts:
                found = np.where(found < 0, -1, found + len(texts[index]))
                texts[index].extend(piece.distinct[index])
            values[index][count : count + piece.rows] = found
        count, even = count + piece.rows, even and piece.even
    return {index: Cells(column[:count], texts.get(index)) for index, column in values.items()}, even


def _spans(content: Content, start: int, end: int, size: int) -> Iterator[slice]:
    """Pieces that end with a line, outside quotation marks."""
    while start < end:
        stop = first_stop = content.find(b"\n", start + size, end) + 1 or end
        # A cell that is open at the cut was opened shortly before it.
        near = content.find(b'"', max(start, stop - MOST_CELL_BYTES), stop) >= 0
        quotes = content[start:stop].count(b'"') if near else 0
        while quotes % 2 and stop < min(end, first_stop + MOST_CELL_BYTES):
            line_end = content.find(b"\n", stop, end) + 1 or end
            quotes, stop = quotes + content[stop:line_end].count(b'"'), line_end
        stop = first_stop if quotes % 2 else stop  # a mark inside a cell, as in 5" nails, opens nothing
        yield slice(start, stop)
        start = stop


def _even_rows(span: slice, layout: Layout) -> int:
    """How many lines have the right number of separators outside quotation marks."""
    text = layout.content[span]
    if b'"' in text:
        others = bytes(set(range(256)) - set(f'{layout.sep}"\n'.encode()))
        text = re.sub(rb'"[^"]*"', b"", text.translate(None, others).replace(b'""', b""))
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    ends = ends if text.endswith(b"\n") else np.append(ends, len(data))
    # With a bit for each byte, the separators before a line's end are those of whole words plus part of one.
    bits = np.packbits(data == ord(layout.sep), bitorder="little")
    words = np.append(bits, np.zeros(16 - len(bits) % 8, np.uint8)).view("<u8")
    through_word = np.cumsum(np.bitwise_count(words), dtype=np.int64)[ends >> 6]
    before_end = through_word - np.bitwise_count(words[ends >> 6] >> (ends & 63).astype(np.uint64))
    return int(np.count_nonzero(np.diff(before_end, prepend=0) == layout.width - 1))
