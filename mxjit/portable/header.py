"""Which of a file's first rows is its header: the one that stands out from the values below it."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from mxjit.ir.errors import doubt
from mxjit.portable.cells import MISSING_NUMBERS, plain
from mxjit.portable.conventions import Conventions, ReadOptions, how_to
from mxjit.portable.dates import is_date
from mxjit.portable.numbers import is_currency, numeral

COMMENT = ("#", "```", "//", "%")
_NEARLY_A_NUMBER = re.compile(r"[<>~≈≤≥=]*-? ?[0-9](?!/[a-z])|.*[0-9]{2}|[-+]?inf", re.IGNORECASE)

Typed: TypeAlias = dict[int, set[str | None]]


class Record(NamedTuple):
    """One row of cells, from the first to the last line of the text that it takes up, counted from 1."""

    line: int
    last_line: int
    cells: list[str]


def is_value(cell: str) -> bool:
    return _form(cell) is not None


def _used(cells: list[str]) -> int:
    return len(set(cells) - {""})


def locate_header(
    rows: list[Record], name: str, options: ReadOptions, trained: Conventions | None
) -> tuple[Record | None, int]:
    """The header, if there is one, and the line on which the data begins."""
    typed = _typed_columns(rows)
    top = _top(rows, typed) if options.skip is None else 0
    above, rows = rows[:top], rows[top:]
    if any(_looks_like(row.cells, rows[-1].cells) for row in above):
        doubt(f"{name} seems to hold several tables, and the lines above line {rows[0].line} were left out")
    if options.header is False:
        return None, rows[0].line
    chosen = 0 if options.header and options.skip is not None else _choose(rows, typed, name, options, trained)
    if chosen is None:
        # A short line right above the data is a header with too few names, which must not pass for a title.
        if above and above[-1].last_line + 1 == rows[0].line and not above[-1].cells[0].startswith(COMMENT):
            return above[-1], rows[0].line
        if not (options.names or (trained and trained.headerless)):
            hint = f"if line {rows[0].line} is the header, pass {how_to('header', 'yes')}"
            doubt(f"{name} seems to have no header, so its columns are named column1, column2…; {hint}")
        return None, rows[0].line
    header, below = rows[chosen], rows[chosen + 1 :]
    header.cells[0] = re.sub(r"^# ?(?!of )(?=[^\W\d])", "", header.cells[0])
    if len(below) > 1 and _is_units(below[0].cells, typed):
        if any(re.search(r"[^-:=+]", cell) for cell in below[0].cells):
            doubt(f"{name}, line {below[0].line} was taken for a row of units and left out")
        return header, below[0].last_line + 1
    return header, header.last_line + 1


def _choose(
    rows: list[Record], typed: Typed, name: str, options: ReadOptions, trained: Conventions | None
) -> int | None:
    data = next((index for index, row in enumerate(rows) if _is_data(row.cells, typed)), 1)
    if trained and (known := _known_header(rows[: data + 1], trained)) is not None:
        return known
    if data and (typed or options.header or not ((trained and trained.headerless) or _recurs(rows))):
        return max(range(min(data, 4 if options.skip is None else 1)), key=lambda index: _names_in(rows[index].cells))
    if options.header:
        return 0
    if (trained and trained.headerless) or not _is_numbered_header(rows, typed):
        return None
    if all(map(is_value, rows[0].cells)) and rows[0].cells[:3] != ["0", "1", "2"]:
        hint = f"if it is data, pass {how_to('header', 'no')}"
        doubt(f"{name}, line {rows[0].line} counts up, so it was taken for the header; {hint}")
    return 0


def _looks_like(cells: list[str], data: list[str]) -> bool:
    """Whether a row above the header has values where the data has, and is more than a key with its value."""
    if _used(cells) < 2 or not any(map(is_value, cells)) or cells[0].startswith(COMMENT):
        return False
    return sum(map(is_value, cells)) > 1 or (len(cells) > 2 and list(map(_form, cells)) == list(map(_form, data)))


def _names_in(cells: list[str]) -> float:
    """How many different names a row has. A detail such as `Author: me` is worth a little less."""
    return _used(cells) - 0.5 * cells[0].endswith(":")


def _top(rows: list[Record], typed: Typed) -> int:
    """The first row that is no title, comment or note about the export."""
    body = rows[len(rows) // 2 :]
    width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    used = Counter(sum(map(bool, row.cells)) for row in body).most_common(1)[0][0]
    for index in range(1, min(len(rows) - 1, 30) if typed else 0):
        cells, after_gap = rows[index].cells, rows[index].line > rows[index - 1].last_line + 1
        names = after_gap and not any(map(is_value, cells)) and not MISSING_NUMBERS.intersection(cells[1:used])
        if names and _used(cells) >= used and _typed_cells(cells, typed):
            return index
    for index, (_, _, cells) in enumerate(rows):
        comment = cells[0].startswith(COMMENT) and (len(cells) != width or (width == 1 and cells[0][1:2] in " `"))
        sparse = width > 1 and sum(map(bool, cells)) <= max(1, min(2, used // 2))
        # A table's own rows may be sparse too: a header over an unnamed index, or data with gaps.
        own = len(cells) == width and (all(cells[1:]) or _is_data(cells, typed))
        if not (comment or (sparse and not own)):
            return index
    return 0


def _form(cell: str) -> str | None:
    """What sort of value a cell is: a date, or a number in some unit."""
    cell = plain(cell)
    if found := numeral(cell):
        return "" if is_currency(found.unit) else found.unit
    return "date" if is_date(cell) else None


def _typed_columns(rows: list[Record]) -> Typed:
    """The columns that mostly hold numbers or dates, in which a header stands out, with the forms seen in each."""
    sample = rows[max(len(rows) // 2, len(rows) - 12) :]
    typed = {}
    for index in range(min(max(len(row.cells) for row in sample), 200)):
        forms = [_form(cell) for row in sample for cell in row.cells[index : index + 1] if cell not in MISSING_NUMBERS]
        if 2 * forms.count(None) < len(forms):
            typed[index] = set(forms) - {None}
    return typed


def _typed_cells(cells: list[str], typed: Typed) -> dict[int, str]:
    return {index: cells[index] for index in typed if index < len(cells) and cells[index] not in MISSING_NUMBERS}


def _is_data(cells: list[str], typed: Typed) -> bool:
    present = _typed_cells(cells, typed)
    return 2 * sum(_form(cell) in typed[index] for index, cell in present.items()) > len(present)


def _is_units(cells: list[str], typed: Typed) -> bool:
    if all(re.fullmatch(r":?[-=+]{3,}:?", cell) for cell in cells if cell):
        return True
    units = list(_typed_cells(cells, typed).values())
    if not units or any(len(unit) > 16 or _NEARLY_A_NUMBER.match(unit) for unit in units):
        return False
    # One word may be a dirty cell of a real row, unless it stands alone.
    alone = len(cells) > 1 and sum(cell not in MISSING_NUMBERS for cell in cells) == 1
    return len(units) > 1 or alone or not units[0][0].isalpha()


def _is_numbered_header(rows: list[Record], typed: Typed) -> bool:
    """Names such as 0, 1, 2 or 2019, 2020 or wavelengths, above values that do not count up likewise."""

    def counts_up(cells: list[str]) -> bool:
        numbers = [found.value(".") for cell in cells[:200] if (found := numeral(cell))]
        steps = {round(after - before, 9) for before, after in pairwise(numbers)}
        named = any(cell[0].isalpha() for cell in _typed_cells(cells, typed).values())
        enough = len(numbers) >= (2 if named or min(numbers, default=0) > 1800 else 3)
        return enough and all(step > 0 for step in steps) and (len(steps) == 1 or named or len(numbers) > 12)

    # A few small numbers count up by chance, unless they are the 0, 1, 2 that pandas writes.
    first, others = rows[0].cells, rows[1:20]
    likely = len(first) > 4 or first[0] in ("0", "") or any(len(cell) > 3 and "." not in cell for cell in first)
    return likely and bool(others) and counts_up(first) and not any(counts_up(row.cells) for row in others)


def _recurs(rows: list[Record]) -> bool:
    """Whether a first row of words is like those below it, as no header is."""
    first = rows[0].cells
    again = [any(row.cells[index : index + 1] == [cell] for row in rows[1:]) for index, cell in enumerate(first)]
    return len(first) > 1 and 2 * sum(again) > len(first)


def _known_header(rows: list[Record], trained: Conventions) -> int | None:
    wanted = {plain(header).casefold() for header in trained.headers}
    hits = [len(wanted & {plain(cell).casefold() for cell in row.cells}) for row in rows]
    best = hits.index(max(hits))
    return best if 2 * hits[best] > min(_used(rows[best].cells), len(wanted)) else None
