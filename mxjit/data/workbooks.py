"""Excel workbooks, read row by row into delimited text. Only this module needs openpyxl."""

from __future__ import annotations

import csv
import io
import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeAlias

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter

# The public reader either holds a whole sheet in memory, or hides its merged cells and pads its rows.
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from mxjit.data.content import Allowance, collect, opened
from mxjit.ir.errors import DataError, doubt
from mxjit.portable.cells import listing, quoted
from mxjit.portable.conventions import how_to
from mxjit.portable.layout import Layout
from mxjit.portable.lines import Content, line_at

# A longer run of empty columns is cut to this many.
MOST_EMPTY_COLUMNS = 16

# A row's number and its filled cells by column, both counted from 1.
Row: TypeAlias = tuple[int, dict[int, str]]


@dataclass(frozen=True)
class Sheet:
    """A sheet as CSV with a line for each row, so that titles, units and totals are found as in any other file."""

    name: str
    content: Content
    # By filled column of the sheet: its place in a line, its last filled row, and the rows of formulas with no value.
    places: dict[int, int]
    last_rows: dict[int, int]
    uncalculated: dict[int, list[int]]
    merged: list[CellRange]

    def widened(self, layout: Layout) -> Layout:
        """The layout with room for the cells that stand beside the table far below its first rows."""
        used = [self.places[column] + 1 for column, row in self.last_rows.items() if row >= layout.first_line]
        return replace(layout, width=max([layout.width, *used]))

    def check_merged(self, layout: Layout) -> None:
        """One value across several of the table's columns may stand for each of them, their sum, or neither."""
        rows, columns = (
            _data_rows(layout),
            {column for column, row in self.last_rows.items() if row >= layout.first_line},
        )
        for area in self.merged:
            if area.min_row in rows and len(columns.intersection(range(area.min_col, area.max_col + 1))) > 1:
                found = f"{self.name} has cells merged across columns, as in {area.coord}"
                doubt(f"{found}; the first column got the value, and the others were read as blank")
                return

    def refusals(self, layout: Layout) -> dict[int, DataError]:
        """Why a column cannot be used, by its place."""
        rows, hint = _data_rows(layout), "open the workbook in a spreadsheet program and save it, which calculates it"
        cells = {
            self.places[column]: f"{get_column_letter(column)}{row}"
            for column, own in self.uncalculated.items()
            for row in islice(filter(rows.__contains__, own), 1)
        }
        return {
            place: DataError(f"{self.name}, cell {cell} is a formula that was saved without its value", help=hint)
            for place, cell in cells.items()
        }


def read_sheet(content: Content, name: str, sheet: str | None, most: int | None) -> Sheet:
    allowance = Allowance.of(content, name, most)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            book = load_workbook(opened(content), read_only=True, data_only=True)
            parser = _Parser(_chosen({page.title: page for page in book.worksheets}, name, sheet))
            # The merged areas are listed after the rows, which wait on disk if they are many.
            lines = (json.dumps([row, *cells.items()], ensure_ascii=False) + "\n" for row, cells in parser.rows())
            held = collect(replace(allowance).counting(map(str.encode, lines)))
    except DataError:
        raise
    except (ValueError, LookupError, OSError, SyntaxError, TypeError) as error:
        raise DataError(f"cannot read {name} as a workbook: {error}", help="save it again, or as CSV") from None
    rows = ((row, dict(cells)) for row, *cells in map(json.loads, opened(held)))
    places, merged = _places(sorted(parser.last_rows)), parser.merged()
    text = collect(allowance.counting(_lines(_filled_down(rows, merged), places)))
    return Sheet(name, text, places, parser.last_rows, parser.uncalculated, merged)


class _Parser(WorkSheetParser):
    """Gives only the cells that hold something, so that a format on a distant cell costs nothing."""

    def __init__(self, page: Any) -> None:
        book = page.parent
        source, strings = page._get_source(), page._shared_strings
        super().__init__(source, strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        self.last_rows: dict[int, int] = {}
        self.uncalculated: dict[int, list[int]] = {}

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        # A formula whose result is the empty text has no value either, but it has a type.
        if cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
            self.uncalculated.setdefault(cell["column"], []).append(cell["row"])
            cell["value"] = "N/A"
        return cell

    def rows(self) -> Iterator[Row]:
        for row, found in self.parse():
            cells = {
                cell["column"]: " ".join(str(cell["value"]).splitlines())
                for cell in found
                if cell["value"] not in (None, "")
            }
            if cells:
                self.last_rows |= dict.fromkeys(cells, row)
                yield row, cells

    def merged(self) -> list[CellRange]:
        """Known once the rows have been read."""
        found: Any = self.merged_cells
        return list(found.mergeCell) if found else []


def _chosen(pages: Mapping[str, Any], name: str, sheet: str | None) -> Any:
    if sheet is None:
        sizes = {title: _size(page) for title, page in pages.items() if page.sheet_state == "visible"}
        filled = [title for title, size in sizes.items() if size and size == max(sizes.values())]
        if not filled:
            raise DataError(f"{name} is empty")
        if len(filled) > 1:
            hint = f"choose another with {how_to('sheet', '2')}"
            doubt(f"{name} has the sheets {listing(filled)}, and the first was read; {hint}")
        return pages[filled[0]]
    numbered = {str(number): page for number, page in enumerate(pages.values(), 1)}
    page = (numbered | {title.casefold(): page for title, page in pages.items()}).get(sheet.casefold())
    if page is None:
        raise DataError(f"{name} has no sheet {quoted(sheet)}", help=f"its sheets are {listing(pages)}")
    return page


def _size(page: Any) -> int:
    """0 for an empty sheet, 1 for notes or a single column, and 2 for a table."""
    widths = sorted(len(cells) for _, cells in islice(_Parser(page).rows(), 200))
    return 2 if len(widths) > 1 and widths[-2] > 1 else int(any(widths))


def _places(columns: list[int]) -> dict[int, int]:
    places, place, previous = {}, -1, 0
    for column in columns:
        place += min(column - previous, MOST_EMPTY_COLUMNS + 1)
        places[column], previous = place, column
    return places


def _filled_down(rows: Iterator[Row], merged: list[CellRange]) -> Iterator[Row]:
    """A merged cell's value belongs to every row that it spans and that has a cell of its own."""
    ends = {(area.min_row, area.min_col): area.max_row for area in merged}
    above: dict[int, tuple[int, str]] = {}
    for row, cells in rows:
        above = {column: (end, cell) for column, (end, cell) in above.items() if end >= row}
        above |= {column: (ends[row, column], cell) for column, cell in cells.items() if (row, column) in ends}
        yield row, {column: cell for column, (_, cell) in above.items()} | cells


def _lines(rows: Iterator[Row], places: dict[int, int]) -> Iterator[bytes]:
    width, previous = max(places.values(), default=0) + 1, 0
    for row, cells in rows:
        yield from (b"," * (width - 1) + b"\n" for _ in range(previous + 1, row))
        padded, line, previous = [""] * width, io.StringIO(), row
        for column, cell in cells.items():
            padded[places[column]] = cell
        csv.writer(line, lineterminator="\n").writerow(padded)
        yield line.getvalue().encode()


def _data_rows(layout: Layout) -> range:
    return range(layout.first_line, line_at(layout.content, layout.end) + 1)
