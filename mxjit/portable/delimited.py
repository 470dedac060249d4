"""The rows of a table in a text file, and how pandas is to parse them. No row is repaired without being asked for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

from mxjit.ir.errors import DataError, OptionError
from mxjit.portable.cells import counted, plain, quoted, tidy
from mxjit.portable.conventions import Conventions, ReadOptions, how_to
from mxjit.portable.layout import Join, Layout
from mxjit.portable.lines import line_at, line_blocks, line_start
from mxjit.portable.numbers import decimal_marks
from mxjit.portable.rows import Record, records

# No cell holds this, so it ends up inside one only if a quotation mark is left open.
_END = "\0"
_MAYBE_THOUSANDS = re.compile(rb'\.[0-9]{3}[ "\r]*(?:;|$)', re.MULTILINE)
# Leading zeros and very long integers mark codes, whose every digit counts.
_PLAIN = {
    mark: re.compile(rf"(?!0[0-9]+$|-?[0-9]{{16,}}$)[-+]?([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?")
    for mark in ".,"
}


@dataclass(frozen=True)
class Delimited:
    layout: Layout
    name: str

    def __post_init__(self) -> None:
        if self.layout.start >= self.layout.end or not self.layout.head:
            raise DataError(f"{self.name} has a header but no rows")

    def rows(self) -> Iterator[Record]:
        """The data rows, slowly but with their line numbers."""
        layout = self.layout
        pieces = line_blocks(layout.content, layout.start, layout.end)
        lines = (line for piece in pieces for line in io.StringIO(piece.decode(), newline=None))
        for row in records(chain(lines, [_END]), layout.sep, layout.first_line):
            if row.cells and row.cells[-1].endswith(_END):
                if row.last_line == row.line:
                    return
                raise DataError(f"{self.name}, line {row.line} opens a quotation mark that is never closed")
            # In a file of one column, an empty line is a missing value.
            if layout.width == 1 or len(row.cells) > 1 or (row.cells and row.cells[0].strip()):
                yield row

    def where(self, row: int) -> str:
        found = next(islice(self.rows(), row, None), None)
        return f"{self.name}, line {found.line}" if found else f"{self.name}, row {row + 1}"

    @cached_property
    def shown_decimal(self) -> str | None:
        """The decimal mark that the first rows settle on, if they agree."""
        head = self.layout.head[:: 1 + self.layout.width // 200]
        marks = decimal_marks(list(map(plain, set(chain.from_iterable(head)))))
        return marks.pop() if len(marks) == 1 else None

    def decimal_mark(self, trained: Conventions | None) -> str | None:
        """That mark, or else the one of the training file."""
        if self.shown_decimal:
            return self.shown_decimal
        # A bare 1.234 between commas is no thousand, whatever the training file did.
        return trained.decimal if trained and (self.layout.sep != "," or trained.decimal == ".") else None

    def plain_columns(self, decimal: str | None, absent: Collection[str]) -> set[int]:
        """The columns that begin with numbers which pandas reads rightly. All others are parsed as text."""
        if decimal == self.layout.sep:
            return set()
        doubtful = set(self._doubtful_points() if decimal is None and self.layout.sep == ";" else ())
        return {index for index in set(range(self.layout.width)) - doubtful if self._is_plain(index, decimal, absent)}

    def parse(self, stream: Any, numeric: set[int], decimal: str | None, absent: Collection[str], **more: Any) -> Any:
        """Some of the rows as a DataFrame. pandas pads or cuts a row that `checked_rows` refuses."""
        import pandas as pd

        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
            more["float_precision"] = "round_trip"  # the default loses the last digits
        more["na_values"] = dict.fromkeys(numeric, absent)
        return pd.read_csv(
            stream,
            sep=self.layout.sep,
            decimal=decimal if decimal and numeric else ".",
            header=None,
            keep_default_na=False,
            skip_blank_lines=self.layout.width > 1,
            low_memory=False,
            **more,
        )

    def declared(self, numeric: set[int], columns: Sequence[int]) -> dict[str, Any]:
        """The settings of `parse` that leave pandas nothing to infer."""
        shape = {"names": range(self.layout.width), "usecols": columns, "index_col": False}
        return {"dtype": dict.fromkeys(set(columns) - numeric, object), "skipinitialspace": True, **shape}

    def _is_plain(self, index: int, decimal: str | None, absent: Collection[str]) -> bool:
        cells = set(self.layout.first_cells(index)).difference(absent)
        return all(map(_PLAIN[decimal or "."].fullmatch, cells))

    def _doubtful_points(self) -> Iterator[int]:
        """The column of each cell like 1.234, which between semicolons may be a thousand and more.

        All rows are searched: in a sorted file the first such cell comes after a long run of bare numbers.
        """
        content, start = self.layout.content, self.layout.start
        for match in _MAYBE_THOUSANDS.finditer(content, start, self.layout.end):
            before = content[max(start, content.rfind(b"\n", start, match.start())) : match.start()]
            yield re.sub(rb'"[^"]*"', b"", before).count(b";")

    def check_single_header(self) -> None:
        content, header = self.layout.content, self.layout.header
        written = (
            content[line_start(content, header.line) : line_start(content, header.last_line + 1)] if header else b""
        )
        again = content.find(b"\n" + written, self.layout.start - 1, self.layout.end) if written else -1
        if again >= 0:
            place = f"{self.name}, line {line_at(content, again + 1)}"
            raise DataError(f"{place} repeats the header", help="where files were joined, keep only the first header")

    def squared(self, pad: bool, join: Join) -> "Delimited":
        """Just the rows, each with one cell for each column."""

        def line(cells: list[str]) -> bytes:
            csv.writer(text := io.StringIO(), delimiter=self.layout.sep).writerow(cells)
            return text.getvalue().encode()

        content = join(map(line, self.checked_rows(pad)))
        return Delimited(replace(self.layout, content=content, start=0, end=len(content)), self.name)

    def checked_rows(self, pad: bool) -> Iterator[list[str]]:
        """Each row's cells. Only blanks are cut off, and a short row is filled up only with `pad`."""
        width = self.layout.width
        for row in self.rows():
            if any(cell.strip() for cell in row.cells[width:]):
                hint = f"put quotation marks around a cell that holds {self.layout.sep!r}, or add the missing header"
            elif len(row.cells) < width and any(row.cells) and not pad:
                hint = f"to read its last cells as blank, pass {how_to('pad', 'yes')}"
            else:
                yield row.cells[:width] + [""] * (width - len(row.cells))
                continue
            hint += f"; for a table that begins lower down, skip=N, or that has ended, footer={self._lines_from(row)}"
            if row.last_line > row.line:
                hint = "look for a quotation mark that is never closed"
            expected = f"the header has {width}" if self.layout.header else f"the first row has {width}"
            found = f"{counted(len(row.cells), 'cell')}, but {expected}: {quoted(self.layout.sep.join(row.cells))}"
            raise DataError(f"{self.name}, line {row.line} has {found}", help=hint)

    def _lines_from(self, row: Record) -> int:
        """How many lines `footer` would count from this row on."""
        content, blank = self.layout.content, f"{self.layout.sep} \r".encode()
        pieces = line_blocks(content, line_start(content, row.line), len(content))
        return sum(
            bool(line.strip(blank)) and not line.startswith(b"# ") for each in pieces for line in each.split(b"\n")
        )


def written_headers(layout: Layout, name: str, options: ReadOptions, trained: Conventions | None) -> list[str]:
    if layout.header:
        written = layout.header.cells[: layout.width]
        if trained and trained.renamed and not options.names and set(written) <= set(trained.renamed):
            later = dict(zip(trained.renamed, trained.headers, strict=False))
            return trained.headers if written == trained.renamed else [later[header] for header in written]
        return renamed_headers(written, name, options)
    if trained and trained.headerless and not options.names:
        for headers in (trained.headers, [header for header in trained.headers if header not in trained.targets]):
            if len(headers) == layout.width:
                return headers
        found = f"{counted(layout.width, 'column')} and no header, but the training file had {len(trained.headers)}"
        raise DataError(f"{name} has {found}", help=f"say which they are with {how_to('names', 'a,b,c')}")
    return renamed_headers([f"column{index + 1}" for index in range(layout.width)], name, options)


def renamed_headers(headers: list[str], name: str, options: ReadOptions) -> list[str]:
    if options.names and len(options.names) != len(headers):
        raise OptionError(f"{counted(len(options.names), 'name')} given, but {name} has {len(headers)} columns")
    return list(options.names) or headers


def unique_headers(given: Sequence[str], place: str) -> list[str]:
    headers = [tidy(header) or f"unnamed{index + 1}" for index, header in enumerate(given)]
    for header, count in Counter(headers).items():
        if count > 1:
            first, second = [index + 1 for index, other in enumerate(headers) if other == header][:2]
            hint = f"rename one, or name all the columns with {how_to('names', 'a,b,c')}"
            raise DataError(f"{place}: columns {first} and {second} are both called {quoted(header)}", help=hint)
    return headers
