"""Where a table's data stops: before empty rows, closing notes and a row of totals."""

import math
import re

from mxjit.ir.errors import doubt
from mxjit.portable.cells import plain, quoted, tidy
from mxjit.portable.conventions import ReadOptions, how_to
from mxjit.portable.lines import Content, line_blocks
from mxjit.portable.numbers import numeral
from mxjit.portable.rows import Pattern, is_comment, is_value, records

# How far from the end of a file its closing notes may begin.
MOST_NOTE_BYTES = 1 << 15
# With more rows than this at hand, they may be only the first of the table.
MOST_SUMMED = 180
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|somme|suma|итого|合计|合計|mean|average):?", re.IGNORECASE
)


def before_notes(content: Content, start: int, sep: str, pattern: Pattern, name: str, options: ReadOptions) -> int:
    """Where the lines begin that follow the last row of data and are unlike it."""
    first = start if len(content) - start < MOST_NOTE_BYTES else content.find(b"\n", len(content) - MOST_NOTE_BYTES) + 1
    if not pattern.typed or options.footer is not None or first < start:
        return len(content)
    lines, rows = content[first:].split(b"\n"), list[list[str]]()
    while lines and not (rows and pattern.is_typical(rows[0])):
        if lines[-1].count(b'"') % 2:
            return len(content)  # what looks like notes may be the lines of one cell
        rows.insert(0, _cells_of(lines.pop().decode(), sep))
    position = first + sum(len(line) + 1 for line in lines)
    for index, (line, cells) in enumerate(zip(content[position:].split(b"\n"), rows, strict=True)):
        if index and any(cells) and _opens_notes(cells, not any(rows[index - 1]), pattern, options.pad):
            if not pattern.is_typical(rows[0]) or pattern.is_data(cells):
                break
            if not all(is_comment(each) for each in rows[index:] if any(each)):
                hint = f"if they are rows, pass {how_to('footer', '0')}"
                doubt(f"the last lines of {name}, from {quoted(' '.join(cells).strip())} on, were left out; {hint}")
            return position
        position += len(line) + 1
    return len(content)


def _opens_notes(cells: list[str], after_gap: bool, pattern: Pattern, pad: bool) -> bool:
    if not (pattern.fits(cells) or pad):
        return True
    is_prose = len(cells[0].split()) > 2 or ":" in cells[0] or (pattern.width > 1 and 0 in pattern.typed)
    return after_gap and is_prose and bool(cells[0]) and not any(map(is_value, cells))


def data_end(
    content: Content, start: int, end: int, sep: str, head: list[list[str]], name: str, footer: int | None
) -> int:
    """The same without empty rows, comments, totals and the `footer` lines that the user counts."""
    left = footer or 0
    several = any(len(cells) > 1 for cells in head[:5])
    while end > start:
        begin = max(start, content.rfind(b"\n", start, end) + 1)
        line = content[begin:end].decode().strip()
        if line == '"' and sum(block.count(b'"') for block in line_blocks(content, start, begin)) % 2:
            break  # it closes a cell that ends in a line break
        if line.strip(f"{sep} \x1a" + '"' * several) and not _is_remark(line, sep):
            if left:
                left -= 1
            elif footer is None and _is_total(line, sep, head):
                hint = f"to keep it, pass {how_to('footer', '0')}"
                doubt(f"the last row of {name}, {quoted(line)}, was taken for totals and left out; {hint}")
            else:
                break
        end = max(start, begin - 1)
    return end


def _cells_of(line: str, sep: str) -> list[str]:
    return [tidy(cell) for row in records(iter([line]), sep) for cell in row.cells] or [""]


def _is_remark(line: str, sep: str) -> bool:
    return sep not in line and line.startswith(("# ", "```"))


def _is_total(line: str, sep: str, head: list[list[str]]) -> bool:
    """Whether a last row sums the others up. `Average` may also be an ordinary label."""
    cells = _cells_of(line, sep)
    place = next((index for index, cell in enumerate(cells) if cell), 0)
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[place]):
        return False
    others = [row for row in head if len(row) >= len(cells) and not _TOTAL.fullmatch(row[place])]
    if len(others) < 2 or any(row[place : place + 1] == [cells[place]] for row in head if row != cells):
        return False
    # Only the first rows are at hand, so in a long file the word has to do.
    if len(head) > MOST_SUMMED or is_value(others[0][place]):
        return True
    if any(not cell and all(row[index] for row in others) for index, cell in enumerate(cells)):
        return True
    return any(_sums_up(cell, [row[index] for row in others]) for index, cell in enumerate(cells))


def _sums_up(total: str, cells: list[str]) -> bool:
    written, parts = numeral(plain(total)), [found for cell in cells if (found := numeral(plain(cell)))]
    if not (written and parts):
        return False
    for mark in ".,":
        exact = sum(part.value(mark) for part in parts)
        if any(math.isclose(written.value(mark), exact / count, rel_tol=1e-3) for count in (1, len(parts))):
            return True
    return False
