"""What stands between cells, judged by the largest family of lines that are alike."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mxjit.ir.errors import DataError
from mxjit.portable.cells import MISSING_NUMBERS, find_header, plain, tidy
from mxjit.portable.conventions import SPACES, Conventions
from mxjit.portable.numbers import numeral
from mxjit.portable.rows import TELLING, Pattern, Record, body_of, is_comment, is_detail, is_remark, is_value, records

# On a tie the rarer mark wins: commas also stand in numbers and prose.
_SEPARATORS = "\t;|,"
# Any spaces; any but those before a bracketed unit; or at least two, where names have spaces in them.
_GAPS = (r"[ \t]+", r"(?<![ \t])[ \t]+(?![ \t(\[])", r"[ \t]{2,}|\t")


class Cut(NamedTuple):
    """A file's first lines under one separator."""

    sep: str
    # For aligned columns, the pattern that is replaced by `sep`.
    gap: str | None
    # Those that hold something, and those among them that are most like a table.
    rows: list[Record]
    body: list[Record]
    weight: float


def cut(lines: Sequence[str], first_line: int, sep: str, gap: str | None = None) -> Cut:
    found = records(iter(tabbed(lines, gap) if gap else lines), sep, first_line)
    rows = [row._replace(cells=cells) for row in found if any(cells := list(map(tidy, row.cells)))]
    body, weight = body_of(rows)
    # A few lines that happen to be alike are no reason to leave out the rest.
    if body and weight < 2 and _is_outnumbered(len(body[0].cells), rows[1:]):
        return Cut(sep, gap, rows, rows, 0)
    if gap and body:  # in a column of labels, some have a space and a number in them
        among = [row for row in rows if body[0].line < row.line <= body[-1].line]
        weight = weight if _has_values(body) and not _is_outnumbered(len(body[0].cells), among) else 0
    return Cut(sep, gap, rows, body, weight)


def _is_outnumbered(width: int, rows: list[Record]) -> bool:
    """Whether at most half of the rows, not counting notes, have this many cells."""
    others = sum(not (is_comment(row.cells) or is_detail(row.cells)) for row in rows)
    return others > 0 and 2 * sum(len(row.cells) == width for row in rows) <= others


def best_cut(lines: Sequence[str], first_line: int, given: str | None, trained: Conventions | None) -> Cut:
    if (given := given or _one_column(lines, trained)) and given != SPACES:
        return cut(lines, first_line, given)
    present = [] if given else [sep for sep in _SEPARATORS if any(sep in line for line in lines)]
    cuts = _cuts(lines, first_line, [(sep, None) for sep in present])
    squares = [each for each in cuts if len(widths := {len(row.cells) for row in each.rows}) == 1 and widths != {1}]
    if len(squares) == len(cuts) == 1:
        return squares[0]
    if not squares:
        cuts += _cuts(lines, first_line, [("\t", gap) for gap in _GAPS])
    weightiest = max(cuts, key=lambda each: each.weight, default=None)
    table = {row.line for row in weightiest.body} if weightiest and weightiest.weight else set()
    if weightiest and (even := [each for each in cuts if table and _cuts_evenly(each, table)]):
        headers = _lines_above(weightiest)
        return max(even, key=lambda each: (-_header_distance(each, table, headers), _is_all_values(each.body)))
    if given:
        return cut(lines, first_line, "\t", _GAPS[0])
    # One column or ragged rows, in which the likeliest header has the last word.
    above = [line for line in lines[: min(table, default=0) - first_line] if line.strip()] if table else []
    header = above[-1] if above else next(line for line in lines if line.strip())
    return cut(lines, first_line, next((sep for sep in present if sep in header), ","))


def tabbed(lines: Sequence[str], gap: str) -> list[str]:
    """Aligned columns with one tab between them."""
    pattern = re.compile(f'("[^"]*")|{gap}')
    bare = (re.sub(r"^# *", "#", line.strip()) for line in lines)
    return [pattern.sub(lambda match: match[1] or "\t", line) for line in bare]


def _one_column(lines: Sequence[str], trained: Conventions | None) -> str | None:
    """A separator that cuts nothing, where a lone header stands above values that may hold commas or spaces."""
    first, *rest = [line.strip() for line in lines if line.strip()]
    lone_header = not re.search(f"[{_SEPARATORS}]", first) and not numeral(plain(first))
    if lone_header and rest and all(is_value(line) or line.strip('"') in MISSING_NUMBERS for line in rest):
        words = len(first.split())
        return ";" if words == 1 or any(len(line.split()) != words for line in rest) else None
    is_known = trained and find_header(tidy(first), trained.headers)
    return ";" if is_known and not any("," in line for line in rest) else None


def _cuts(lines: Sequence[str], first_line: int, ways: Sequence[tuple[str, str | None]]) -> list[Cut]:
    found = []
    for sep, gap in ways:
        with contextlib.suppress(DataError):  # under the wrong separator, a quotation mark may seem never to close
            found.append(cut(lines, first_line, sep, gap))
    return found


def _middle(found: Cut, table: set[int]) -> list[Record]:
    """The table's rows without those at its ends, which may be a title or a note that is like them by chance."""
    ends = min(len(table) // 4, 2) + (len(table) == 3)
    inner = set(sorted(table)[ends : len(table) - ends // 2])
    rows = {row.line: row for row in found.rows if row.line in inner}
    return [rows.get(line) or Record(line, line, [""]) for line in sorted(inner)]


def _cuts_evenly(found: Cut, table: set[int]) -> bool:
    rows = _middle(found, table)
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.values(), default=0) >= 0.9 * len(rows) and (not found.gap or _has_values(rows))


def _lines_above(found: Cut) -> list[int]:
    """The lines on which the header may stand, from the data upwards."""
    pattern, top = Pattern.of(found.body), found.body[0].line
    data = next((row.line for row in found.body if pattern.is_data(row.cells)), top + 1)
    return [row.line for row in found.rows if row.line < data and not is_remark(row.cells)][:-4:-1]


def _header_distance(found: Cut, table: set[int], headers: list[int]) -> int:
    """How many of those lines come before one that has a cell for each column."""
    pattern = Pattern.of(rows := _middle(found, table))
    words = (cell for row in rows[:TELLING] for cell in row.cells if not is_value(cell))
    if found.gap and any(re.search(f"[{_SEPARATORS}]", word) for word in words):
        return len(headers)  # a title may have as many words as the rows have by chance
    fitting = {row.line for row in found.rows if pattern.fits(row.cells) and not is_detail(row.cells)}
    return next((index for index, line in enumerate(headers) if line in fitting), len(headers))


def _has_values(body: list[Record]) -> bool:
    """Whether most of its last rows have a value."""
    return 2 * sum(any(map(is_value, row.cells[:TELLING])) for row in body[-TELLING:]) >= len(body[-TELLING:])


def _is_all_values(body: list[Record]) -> bool:
    return all(is_value(cell) for row in body[-TELLING:] for cell in row.cells[:TELLING] if cell)
