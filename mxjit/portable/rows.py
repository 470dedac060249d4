"""Lines cut into cells, and what the rows of a table have in common."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mxjit.ir.errors import DataError
from mxjit.portable.cells import MISSING_NUMBERS, plain
from mxjit.portable.dates import is_date
from mxjit.portable.numbers import is_currency, numeral

# This many rows show the form of a column, and this many cells the form of a row.
TELLING = 12
MOST_TYPED_COLUMNS = 200
_COMMENT = re.compile(r"#(?![0-9]| ?of\b)|```|//|[%!]")
_BARE_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,4})?")


class Record(NamedTuple):
    """One row of cells, from the first to the last line of the text that it takes up, counted from 1."""

    line: int
    last_line: int
    cells: list[str]


def records(lines: Iterator[str], sep: str, first_line: int = 1) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield Record(line, first_line + reader.line_num - 1, cells)
            line = first_line + reader.line_num
    except csv.Error:
        hint = "look for a quotation mark that is never closed"
        raise DataError(f"line {line} has a cell of over {csv.field_size_limit():,} characters", help=hint) from None


@lru_cache(maxsize=1024)
def form_of(cell: str) -> str | None:
    """What sort of value a cell is: a date, or a number in some unit."""
    if _BARE_NUMBER.fullmatch(cell):
        return ""
    found = numeral(cell := plain(cell))
    # Only its whole column shows whether 10.05.20 is a date or a time of day.
    if (not found or found.unit == "s") and is_date(cell):
        return "date"
    return None if not found else "" if is_currency(found.unit) else found.unit


def is_value(cell: str) -> bool:
    return form_of(cell) is not None


def is_comment(cells: list[str]) -> bool:
    return _COMMENT.match(cells[0]) is not None and cells[0] not in MISSING_NUMBERS


def is_remark(cells: list[str]) -> bool:
    """Whether a row is a comment beyond doubt. A header may be `#` or `% done`."""
    return is_comment(cells) and cells[0] != "#" and not cells[0].startswith("%")


def is_detail(cells: list[str]) -> bool:
    """Whether a row reads like `Operator: Ann` or `gain = 2`."""
    if len(filled := [cell for cell in cells if cell]) == 1:
        return re.search(r":(\s|$)|=", filled[0]) is not None
    return 0 < sum(cell.endswith((":", "=")) for cell in filled) < len(filled)


def is_ruler(cells: list[str]) -> bool:
    return re.fullmatch(r"[#%!/]+|.?[-=+*_:~#]{3,}", "".join(cells)) is not None and "-" not in cells


def span_of(cells: list[str]) -> int:
    """How many cells there are up to the last that is filled."""
    return next((len(cells) - index for index, cell in enumerate(reversed(cells)) if cell), 0)


def body_of(rows: list[Record]) -> tuple[list[Record], float]:
    """The rows that stand with the weightiest family of like rows, and its weight. A row of values alone weighs 1."""
    families = defaultdict(list)
    for row in rows:
        families[len(row.cells), is_value(next(filter(None, row.cells)))].append(row)
    # On a tie the later family wins, since the earlier may be a header.
    best = max(reversed(families.values()), key=_weight, default=[])
    body = [row for row in rows if len(row.cells) == len(best[0].cells)]
    return [row for row in body if len(best) < 5 or best[0].line <= row.line <= best[-1].line], _weight(best)


def _weight(family: list[Record]) -> float:
    step, total = 1 + len(family) // TELLING, 0.0
    for _, _, cells in family[step // 2 :: step]:
        values = [is_value(cell) for cell in cells[:TELLING] if cell] or [False]
        weight = max((sum(values) / len(values)) ** 2, 0.05 if len(cells) > 1 else 0)
        total += weight / 100 if is_comment(cells) or is_detail(cells) else weight
    return total * step


class Pattern(NamedTuple):
    """What a row of the table looks like."""

    # Its cells: all, those up to the last that is ever filled, and those that are usually filled.
    width: int
    span: int
    used: int
    # The columns that mostly hold numbers or dates, in which a header stands out, with the forms seen in each.
    typed: dict[int, set[str | None]]

    @staticmethod
    def of(body: list[Record]) -> "Pattern":
        sample = [row.cells for row in body[len(body) // 2 :][:TELLING]]
        width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
        used = Counter(sum(map(bool, cells)) for cells in sample).most_common(1)[0][0]
        typed = {}
        for index in range(min(width, MOST_TYPED_COLUMNS)):
            column = (cell for cells in sample for cell in cells[index : index + 1])
            forms = [form_of(cell) for cell in column if cell not in MISSING_NUMBERS]
            if 2 * forms.count(None) < len(forms):
                typed[index] = set(forms) - {None}
        return Pattern(width, min(width, max(map(span_of, sample))), used, typed)

    def fits(self, cells: list[str]) -> bool:
        """Whether a row has the right number of cells, but for blanks at its end."""
        return self.span <= len(cells) and span_of(cells) <= self.width

    def typed_cells(self, cells: list[str]) -> dict[int, str]:
        return {i: cells[i] for i in self.typed if i < len(cells) and cells[i] not in MISSING_NUMBERS}

    def words(self, cells: list[str]) -> list[str]:
        """The cells that stand where values do, and are not like them."""
        return [cell for index, cell in self.typed_cells(cells).items() if form_of(cell) not in self.typed[index]]

    def is_data(self, cells: list[str]) -> bool:
        return 2 * len(self.words(cells)) < len(self.typed_cells(cells))

    def is_typical(self, cells: list[str]) -> bool:
        """Whether a row is data beyond doubt."""
        keyed = 0 in self.typed and cells[0] not in MISSING_NUMBERS and not is_value(cells[0])
        return self.fits(cells) and self.is_data(cells) and not (keyed or self.is_note(cells))

    def is_note(self, cells: list[str]) -> bool:
        """Whether a row is a comment, or as empty as a title or a key with its value. An index may be unnamed."""
        if is_comment(cells) and (len(cells) != self.width or (self.width == 1 and cells[0][1:2] in " `")):
            return True
        is_full = self.fits(cells) and all(cells[1:])
        return self.width > 1 and sum(map(bool, cells)) <= max(1, min(2, self.used // 2)) and not is_full

    def is_names(self, cells: list[str]) -> bool:
        """Whether a row could be nothing but a header."""
        named = len(set(cells) - MISSING_NUMBERS) + (not cells[0]) >= self.used
        words = [word for word in self.words(cells) if not word.startswith(("<", ">"))]
        return named and self.fits(cells) and 0 < len(words) == len(self.typed_cells(cells))
