"""From a file or a DataFrame to the model's inputs."""

import contextlib
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mxjit.portable.archives import unpacked
from mxjit.portable.cells import (
    MISSING_NUMBERS,
    SAMPLE_ROWS,
    find_header,
    find_trained,
    marked,
    odd_rows,
    plain,
    quoted,
    sample_of,
    tidy,
)
from mxjit.portable.conventions import Conventions, ReadOptions
from mxjit.portable.dates import (
    are_dates,
    calendar_entries,
    chosen_order,
    column_orders,
    date_text,
    days_of,
    fallback_order,
    parse_dates,
)
from mxjit.portable.delimited import Delimited, unique_headers, written_headers
from mxjit.portable.frames import text_of, typed_values
from mxjit.portable.indices import spread
from mxjit.portable.labels import (
    BLANK,
    MISSING,
    OTHER,
    UNKNOWN,
    Label,
    label_keys,
    number_label,
    places_among,
    row_numbers,
    tested_label,
)
from mxjit.portable.layout import find_layout
from mxjit.portable.numbers import check_unit, column_decimal, is_ambiguous, parse_numbers, usual_unit, without_codes
from mxjit.portable.script.declared import LEVELS, UNTRAINED, Array, Table
from mxjit.portable.script.settings import (
    DATE_COLUMNS,
    ID,
    LAGS,
    MOST_STEPS,
    NUMBER_COLUMNS,
    ORDER,
    SERIES,
    TRAINING_FILE,
    WINDOW,
)
from mxjit.portable.script.stand_ins import DataError, doubt
from mxjit.portable.sequences import Sequences, Series

TRAINED = Conventions(**TRAINING_FILE)


def read_table(path: str | Path) -> pd.DataFrame:
    """A delimited file. Columns of plain numbers come as numbers, and all others as text."""
    name, options = str(path), ReadOptions()
    file = Delimited(find_layout(utf8_of(path), name, options, TRAINED, b"".join), name)
    headers = unique_headers(written_headers(file.layout, name, options, TRAINED), name)
    categories = {find_header(header, headers) for header in TRAINED.categories}
    decimal, absent = file.decimal_mark(TRAINED), MISSING_NUMBERS.union(TRAINED.missing)
    numeric = {index for index in file.plain_columns(decimal, absent) if headers[index] not in categories}
    rows = io.BytesIO(file.squared(options.pad, b"".join).layout.content)
    table: pd.DataFrame = file.parse(rows, numeric, decimal, absent, **file.declared(numeric, range(len(headers))))
    if table.select_dtypes("number").empty:
        file.check_single_header()
    table.attrs["decimal"] = file.shown_decimal
    return table.set_axis(headers, axis=1)


def utf8_of(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        content = unpacked(file, str(path)).read()
    # UTF-32 and UTF-16 fail without their marks, and Windows-1252 is how Excel saves.
    for encoding in ("utf-8", "utf-32", "utf-16", TRAINED.encoding or "cp1252"):
        with contextlib.suppress(UnicodeError):
            if "\0" not in (text := io.TextIOWrapper(io.BytesIO(content), encoding).read()):
                return text.replace("\ufeff", "").encode()
    raise DataError(f"{path} is not text in a known encoding: load it with pandas, and pass the DataFrame")


def header_of(table: Table, column: str) -> Any:
    """The table's own name for a column, or None."""
    if column in table:
        return column
    headers = {tidy(str(header)): header for header in table}
    return headers.get(find_trained(column, headers, TRAINED.headers) or "")


def values_of(table: Table, column: str) -> Array:
    """Numbers, dates, or else text in an array of objects."""
    if LAGS:
        is_made = column in LAGS and column not in table  # a table may bring its own lagged column
        if is_made:
            return earlier(table, *LAGS[column])
    if column not in table and (test := tested_label(column)):
        return has_label(table, *test)
    if (header := header_of(table, column)) is None:
        raise DataError(f"the table has no column {quoted(column)}")
    values = np.asarray(table[header])
    if values.ndim > 1 or np.ndim(values[0]):
        return np.array(values.tolist(), float)
    typed = typed_values(pd.Series(values).infer_objects())
    return np.array(["" if pd.isna(cell) else text_of(cell) for cell in values], object) if typed is None else typed


def earlier(table: Table, column: str, lag: int) -> Array:
    """A column's values so many rows above, and blanks where there are too few."""
    values = values_of(table, column)
    above = pd.Series(values).groupby(label_codes(table, SERIES) if SERIES else np.zeros(len(values))).shift(lag)
    return above.fillna("").to_numpy(object) if values.dtype == object else above.to_numpy()


def distinct_cells(texts: Array) -> tuple[Array, list[str], list[str]]:
    """Each row's place among the distinct cells, those cells, and the sample that a column is judged by."""
    codes, distinct = pd.factorize(texts)
    cells, sampled = list(map(plain, distinct)), map(tidy, texts[spread(len(texts), SAMPLE_ROWS)])
    return codes, cells, sample_of(sampled, [cells] if len(texts) > SAMPLE_ROWS else [], TRAINED.missing)


def numbers(table: Table, column: str, fill: float | list[float] | None = None) -> Array:
    """A column in float64, with `fill` or NaN in its gaps."""
    return filled(marked_numbers(table, column), table, column, "a number", fill)


def marked_numbers(table: Table, column: str) -> Array:
    """NaN for a missing value, and infinite for a cell that is no finite number."""
    values, unit = values_of(table, column), ""
    if values.dtype == object:
        codes, cells, sample = distinct_cells(values)
        decimal = column_decimal(column, sample, [cells], getattr(table, "attrs", {}).get("decimal"), TRAINED.decimal)
        if decimal is None and (cell := next(filter(is_ambiguous, cells), None)):
            raise DataError(f"{quoted(cell)} in {quoted(column)} may have a decimal mark or a thousands separator")
        unit = usual_unit(sample)
        values = marked(parse_numbers(cells, decimal or ".", unit), cells, TRAINED.missing)[codes]
    elif values.dtype.kind == "M":
        raise DataError(f"{quoted(column)} holds dates, not numbers")
    else:
        values = without_codes(values.astype(float), TRAINED.missing)
    check_unit(column, "the table", unit, TRAINED.units.get(column, ""), values)
    return values


def days(table: Table, column: str, fill: float | None = None) -> Array:
    """Dates as days since 1970, with `fill` or NaN in their gaps."""
    values = values_of(table, column)
    if values.dtype == object:
        codes, cells, sample = distinct_cells(values)
        orders = column_orders(sample, [cells])
        dated = [written_dates(table, name) for name in map(str, table)] if orders and len(orders) > 1 else []
        of_columns = [column_orders(*found) for found in dated if found]
        order = chosen_order(orders, fallback_order(of_columns, TRAINED.dates.get(column)))
        if order is None and orders is not None:
            raise DataError(f"the dates in {quoted(column)} may have the day or the month first; write 2024-02-01")
        values = marked(parse_dates(cells, order), cells, TRAINED.missing)[codes]
    else:
        values = days_of(values) if values.dtype.kind == "M" else np.where(np.isnan(values), math.nan, math.inf)
    return filled(values, table, column, "a date", fill)


def written_dates(table: Table, column: str) -> tuple[list[str], list[list[str]]] | None:
    """The sample and the cells of a column, if it holds dates as text."""
    if (values := values_of(table, column)).dtype != object:
        return None
    _, cells, sample = distinct_cells(values)
    return (sample, [cells]) if are_dates(sample) else None


def filled(values: Array, table: Table, column: str, expected: str, fill: float | list[float] | None) -> Array:
    """Where there is a fill, a few cells that could not be read count as missing. Otherwise they are an error."""
    if (odd := odd_rows(values)).size:
        found = f"the column {quoted(column)} has {quoted(values_of(table, column)[odd[0]])}, which is not {expected}"
        if fill is None or 2 * odd.size > len(values):
            raise DataError(found)
        doubt(f"{found}, so it counted as missing")
    return np.where(np.isfinite(values), values, math.nan if fill is None else fill)


def calendar(table: Table, column: str, fill: float, cycles: list[str], origin: float | None = None) -> Array:
    return np.column_stack(calendar_entries(days(table, column, fill), origin, cycles))


def times_of(table: Table, column: str) -> Array:
    """A column that puts rows in order, as numbers."""
    is_dated = values_of(table, column).dtype.kind == "M" or written_dates(table, column)
    return days(table, column) if is_dated else numbers(table, column)


def distinct_labels(values: Array) -> tuple[Array, list[Label]]:
    """Each row's place among the distinct labels, or BLANK, and those labels."""
    if values.dtype.kind == "M":
        codes, distinct = pd.factorize(days_of(values))
        return codes, list(map(date_text, distinct.tolist()))
    codes, distinct = pd.factorize(values)
    return codes, [tidy(label) if isinstance(label, str) else number_label(label) for label in distinct.tolist()]


def places(table: Table, column: str, known: Sequence[Label]) -> Array:
    """Each row's place among labels learnt earlier, or BLANK or UNKNOWN."""
    values = values_of(table, column)
    has_words = any(isinstance(label, str | bool) and label not in (OTHER, MISSING) for label in known)
    is_numeric = values.dtype.kind in "fiu" or not has_words
    codes, names = distinct_labels((marked_numbers(table, column) if is_numeric else values).ravel())
    return places_among(known, names, TRAINED.missing, TRAINED.label_case).take(codes).reshape(values.shape)


def has_label(table: Table, column: str, label: str) -> Array:
    """1 or 0, and NaN for a blank."""
    known = (TRAINED.levels or {})[column]
    found = places(table, column, known)
    if new := np.sum(found == UNKNOWN):
        doubt(f"{quoted(column)} has new labels in {new} cells, which count as none of those that the formula names")
    return np.where(found == BLANK, math.nan, found == places_among(known, [label], (), TRAINED.label_case)[0])


def rows_by_label(table: Table, column: str) -> Array:
    """Each cell's row in the model's tables, or NaN. A new label has the row after the last, which is their mean."""
    rows = row_numbers(places(table, column, LEVELS[column]), len(LEVELS[column]))
    if new := np.sum(rows == len(LEVELS[column])):
        doubt(f"{quoted(column)} has new labels in {new} cells, which are looked up as the mean of the table's rows")
    return rows


def rows_by_number(table: Table, column: str, count: int) -> Array:
    """A column that numbers the rows of the model's tables, with NaN in its gaps."""
    rows = numbers(table, column)
    if (odd := rows[(rows < 0) | (rows >= count) | (rows % 1 > 0)]).size:
        raise DataError(f"{quoted(column)} has {odd[0]:g}, but must number the rows 0 to {count - 1}")
    if new := np.isin(rows, UNTRAINED[column]).sum():
        doubt(f"{quoted(column)} has numbers that the fit never saw in {new} cells, whose rows are untrained")
    return rows


def label_codes(table: Table, column: str) -> Array:
    """A number for each row, which the rows with one label share."""
    codes, names = distinct_labels(values_of(table, column))
    return pd.factorize(np.array([*label_keys(names, TRAINED.label_case), ""], object))[0].take(codes)


def one_hot(
    table: Table, column: str, levels: list[Label], new: Label, blank: Label, reference: Label | None = None
) -> Array:
    """A 0 or 1 for each level. An unknown level counts as `new`, and `reference` is all zeros."""
    known = levels if reference is None else [*levels, reference]
    found = places(table, column, known)
    if (unknown := np.flatnonzero(found == UNKNOWN)).size and new != OTHER:
        example = quoted(values_of(table, column)[unknown[0]])
        doubt(f"{quoted(column)} has new levels, such as {example}, which count as {quoted(new)}")
    found = np.select([found == UNKNOWN, found == BLANK], [known.index(new), known.index(blank)], found)
    return np.eye(len(known), len(levels)).take(found, axis=0)


def windows(features: Array, table: Table) -> Array:
    """For each row, the WINDOW rows before it; NaN where there are too few."""
    series = Series.of(label_codes(table, SERIES) if SERIES else np.zeros(len(features)))
    past = series.lay_out(features, np.empty((len(features), WINDOW, *features.shape[1:])))
    past[series.lacking_past(WINDOW)] = math.nan
    return past


def sequences_in(table: Table) -> Sequences:
    return Sequences.of(label_codes(table, ID), times_of(table, ORDER))


def padded(values: Array, sequences: Sequences, steps: int, padding: float | list[float]) -> Array:
    """A sequence for each id. All end at the last step."""
    if longer := np.sum(sequences.lengths > steps):
        doubt(f"{longer} sequences are longer than any in training; the last {steps} steps count")
    return sequences.lay_out(values, np.full((len(sequences), steps, *values.shape[1:]), padding, dtype=float))


def from_start(values: Array, sequences: Sequences, padding: float = 0.0) -> Array:
    """A sequence for each id, as long as the longest. All start at the first step."""
    steps = sequences.lengths.max()
    if MOST_STEPS:
        if longer := np.sum(sequences.lengths > MOST_STEPS):
            doubt(f"{longer} sequences are longer than the table of positions; the last {MOST_STEPS} steps count")
        steps = min(steps, MOST_STEPS)
    shape = len(sequences), steps, *values.shape[1:]
    return sequences.lay_out(values, np.full(shape, padding), from_start=True)


def parsed_columns(table: Table) -> dict[str, Array]:
    """With numbers and dates read from all the rows, since those of one group may not show how they are written."""
    columns: dict[Any, Array] = {header: np.asarray(values) for header, values in table.items()}
    for column in NUMBER_COLUMNS:
        if (header := header_of(table, column)) is not None:
            columns[header] = numbers(table, column, math.nan)
    if DATE_COLUMNS:
        for column in DATE_COLUMNS:
            columns[header_of(table, column)] = np.round(days(table, column, math.nan) * 86400e6).astype(
                "datetime64[us]"
            )
    return columns
