"""The one way in, for training and for prediction."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from mxjit.data import arrays
from mxjit.data.column import Column, Style
from mxjit.data.content import Bounded, arrays_in, as_utf8, collect, load, unpack
from mxjit.data.kinds import kind_of
from mxjit.data.options import checked_options
from mxjit.data.parquet import Parquet, is_parquet
from mxjit.data.pieces import parse_in_pieces
from mxjit.data.store import Cells, is_large
from mxjit.data.table import Table
from mxjit.ir.errors import DataError, OptionError, doubt
from mxjit.portable.cells import MISSING_NUMBERS, SAMPLE_ROWS, find_header, quoted
from mxjit.portable.conventions import Conventions, ReadOptions
from mxjit.portable.dates import fallback_order
from mxjit.portable.delimited import Delimited, renamed_headers, unique_headers, written_headers
from mxjit.portable.indices import spread
from mxjit.portable.layout import Layout, find_layout
from mxjit.portable.lines import Content

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | bytes | IO[Any] | pd.DataFrame | Mapping[str, Any] | Table | Bounded"


def read(
    source: Source,
    options: Mapping[str, object] | None = None,
    *,
    name: str | None = None,
    trained: Conventions | None = None,
) -> Table:
    """Read a path, `-` for standard input, bytes, an open file, a DataFrame or a dict of arrays."""
    settings = checked_options(options)
    if trained:
        settings = replace(settings, missing=(*settings.missing, *trained.missing))
    if isinstance(source, Table):
        return replace(source, trained=trained) if trained else source
    if isinstance(source, Bounded):
        return _from_file(source.content, source.name, settings, trained, source.most)
    if not (
        isinstance(source, str | os.PathLike | bytes) or hasattr(type(source), "read") or hasattr(source, "fileno")
    ):
        table = _from_stored(arrays.columns_of(source), name or "the data", settings, trained)
        return replace(table, index=arrays.index_of(source))
    return _from_file(*load(cast("str | bytes | IO[Any]", source), name), settings, trained)


def _from_file(
    content: Content, name: str, settings: ReadOptions, trained: Conventions | None, most: int | None = None
) -> Table:
    if held := arrays_in(content, name, most):
        return _from_stored(arrays.columns_of(held), name, settings, trained)
    content = unpack(content, name, most)
    if is_parquet(content):
        file = Parquet.open(content, name, most)
        on_disk = is_large(file.size, settings.memory)
        return _from_stored(file.columns(on_disk), name, settings, trained, on_disk)
    if content[:4] == b"\xd0\xcf\x11\xe0":
        raise DataError(f"{name} is an old or password-protected Excel file", help="save it as plain .xlsx or CSV")
    if content[:4] == b"PK\x03\x04":
        return _from_workbook(content, name, replace(settings, sep=","), trained, most)
    text = as_utf8(content, name, settings.encoding, trained.encoding if trained else None)
    return _from_text(find_layout(text, name, settings, trained, collect), name, settings, trained, {})


def _from_workbook(
    content: Content, name: str, options: ReadOptions, trained: Conventions | None, most: int | None
) -> Table:
    if find_spec("openpyxl") is None:
        raise DataError(f"{name} is an Excel workbook, which needs openpyxl", help="pip install 'mxjit[files]'")
    from mxjit.data.workbooks import read_sheet

    sheet = read_sheet(content, name, options.sheet, most)
    layout = sheet.widened(find_layout(sheet.content, name, options, trained, collect))
    sheet.check_merged(layout)
    return _from_text(layout, name, options, trained, sheet.refusals(layout))


def _from_text(
    layout: Layout, name: str, options: ReadOptions, trained: Conventions | None, refusals: Mapping[int, DataError]
) -> Table:
    file = Delimited(layout, name)
    given = written_headers(layout, name, options, trained)
    headers = unique_headers(given, f"{name}, line {layout.header.line}" if layout.header else name)
    categories = _categories(headers, name, options, trained)
    decimal, absent = options.decimal or file.decimal_mark(trained), MISSING_NUMBERS.union(options.missing)
    numeric = {index for index in file.plain_columns(decimal, absent) if headers[index] not in categories}
    on_disk = is_large(len(layout.content), options.memory)
    cells = parse_in_pieces(file, numeric, decimal, absent, options.pad, on_disk)
    renamed = layout.header.cells[: layout.width] if layout.header and options.names else []
    shown = options.decimal or file.shown_decimal
    table = Table(name, {}, file.where, layout.header is None, shown, on_disk, trained, options.encoding, renamed)
    table = _with_columns(table, dict(zip(headers, cells, strict=True)), categories, options, {})
    for place, (header, written) in enumerate(zip(headers, given, strict=True)):
        column = table.columns[header]
        if not written and len(table.columns) > 1 and _is_stray(column, trained):
            del table.columns[header]
        elif place in refusals:
            table.columns[header] = replace(column, cells=Cells.refused((len(column),), refusals[place]))
    return table


def _is_stray(column: Column, trained: Conventions | None) -> bool:
    """Whether a column with no header is empty, or holds just some notes beside the table."""
    if kind_of(column) == "empty":
        return True
    values, rows = column.cells.values, spread(len(column), SAMPLE_ROWS)
    filled = ~np.isnan(values[rows]) if column.cells.texts is None else list(map(bool, column.texts(rows)))
    if np.mean(filled) >= 0.5 or (trained and column.name in trained.headers):
        return False
    row = int(np.argmax(column.labels.codes >= 0))
    found = f"{column.where(row)} has {quoted(column.cell(row))} in a column with no header and few values"
    doubt(f"{found}, which was left out; to keep the column, give it a header")
    return True


def _from_stored(
    stored: Sequence[arrays.Stored], name: str, options: ReadOptions, trained: Conventions | None, on_disk: bool = False
) -> Table:
    if not stored or not stored[0].rows:
        raise DataError(f"{name} has no {'rows' if stored else 'columns'}")
    headers = unique_headers(renamed_headers([each.header for each in stored], name, options), name)
    categories = _categories(headers, name, options, trained)
    categories |= {header for header, each in zip(headers, stored, strict=True) if each.is_categorical}
    cells = {header: _or_refused(each, name, header) for header, each in zip(headers, stored, strict=True)}
    table = Table(name, {}, partial(_row_of, name), decimal=options.decimal, on_disk=on_disk, trained=trained)
    orders = {header: each.order for header, each in zip(headers, stored, strict=True)}
    return _with_columns(table, cells, categories, options, orders)


def _or_refused(stored: arrays.Stored, name: str, header: str) -> Cells:
    """A column that cannot be read is an error only once it is used."""
    try:
        return stored.cells()
    except arrays.UnfitCellError as unfit:
        hint = f"{unfit.hint}, or name the other columns in `features`"
        error = DataError(f"{_row_of(name, unfit.row)}, column {quoted(header)}: {unfit.problem}", help=hint)
        return Cells.refused((stored.rows, 1), error)


def _row_of(name: str, row: int) -> str:
    return f"{name}, row {row} (counting from 0)"


def _categories(headers: list[str], name: str, options: ReadOptions, trained: Conventions | None) -> set[str]:
    for wanted in options.categories:
        if find_header(wanted, headers) is None:
            raise OptionError(f"the read option categories names {quoted(wanted)}, but {name} has no such column")
    names = (*options.categories, *(trained.categories if trained else ()))
    return {header for wanted in names if (header := find_header(wanted, headers))}


def _with_columns(
    table: Table,
    cells: dict[str, Cells],
    categories: set[str],
    options: ReadOptions,
    orders: Mapping[str, tuple[object, ...]],
) -> Table:
    fixed = frozenset(key for key in ("decimal", "dates") if getattr(options, key))
    case = options.case or (table.trained.label_case if table.trained else "auto")
    shared = Style(table.decimal, options.dates, fixed, frozenset(options.missing), case, on_disk=table.on_disk)
    shared = replace(shared, trained_decimal=table.trained.decimal) if table.trained else shared
    columns = {
        header: Column(
            header, found, table.where, replace(shared, category=header in categories, order=orders.get(header, ()))
        )
        for header, found in cells.items()
    }
    if not options.dates:
        _share_date_order(columns, table.trained)
    return replace(table, columns=columns)


def _share_date_order(columns: dict[str, Column], trained: Conventions | None) -> None:
    orders = {name: column.date_orders for name, column in columns.items() if column.holds == "date"}
    for name in orders:
        earlier = trained.dates.get(find_header(name, trained.dates) or "") if trained else None
        style = replace(columns[name].style, dates=fallback_order(orders.values(), earlier))
        columns[name] = replace(columns[name], style=style)
