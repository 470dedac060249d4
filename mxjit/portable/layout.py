"""Where the table stands in a text file: its separator, its header, and what lies above and below it."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import TypeAlias

from mxjit.ir.errors import DataError, doubt
from mxjit.portable.cells import MISSING_NUMBERS, find_header, plain, quoted, tidy
from mxjit.portable.conventions import SPACES, Conventions, ReadOptions, how_to
from mxjit.portable.header import COMMENT, Record, is_value, locate_header
from mxjit.portable.lines import Content, line_blocks, line_start
from mxjit.portable.numbers import numeral

# The head, from which everything is judged, is this many lines or bytes, but at least LEAST_HEAD_LINES.
HEAD_LINES = 200
HEAD_BYTES = 1 << 18
LEAST_HEAD_LINES = 6
MOST_LINE_BYTES = 16 << 20
MOST_COLUMNS = 20_000

_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|somme|suma|итого|合计|合計|mean|average):?", re.IGNORECASE
)
# Any spaces; any but those before a bracketed unit; or at least two, where names have spaces in them.
_GAPS = (r"[ \t]+", r"(?<![ \t])[ \t]+(?![ \t(\[])", r"[ \t]{2,}|\t")

# Puts pieces of text end to end.
Join: TypeAlias = Callable[[Iterable[bytes]], Content]


@dataclass(frozen=True)
class Layout:
    content: Content
    sep: str
    # None if the file has no header.
    header: Record | None
    width: int
    # The data is `content[start:end]`, which begins at `first_line`.
    start: int
    end: int
    first_line: int
    # The cells of the first rows.
    head: list[list[str]]

    def first_cells(self, column: int) -> list[str]:
        return [row[column] for row in self.head if column < len(row)]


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


def find_layout(content: Content, name: str, options: ReadOptions, trained: Conventions | None, join: Join) -> Layout:
    skipped = options.skip or 0
    lines = _head_lines(content, name, skipped)
    if not any(line.strip() for line in lines):
        raise DataError(f"{name} is empty" + (f" below line {skipped}" if skipped else ""))
    if re.match(r'\s*(\[\s*[{\[]|\{\s*"|<[?!a-zA-Z][^,;\t]*>\s*(<|$))', "".join(lines[:2])):
        raise DataError(f"{name} holds JSON or markup, not a table", help="load it with pandas and pass the DataFrame")
    sep = options.sep
    if told := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0]):
        sep, lines[0] = sep or told[1], "\n"
    sep = sep or _separator(lines, trained)
    content, lines, sep = _evened(content, lines, sep, join)
    rows = [_tidied(row, name) for row in records(iter(lines), sep, skipped + 1)]
    filled = [row for row in rows if any(row.cells)]
    if not filled:
        raise DataError(f"{name} has separators but no values")
    header, first_line = locate_header(filled, name, options, trained)
    head = [row.cells for row in filled if row.line >= first_line]
    width = len(header.cells) if header else len(head[0])
    while header and width > 1 and not header.cells[width - 1] and not any(any(row[width - 1 :]) for row in head):
        width -= 1
    start = line_start(content, first_line)
    end = _data_end(content, start, sep, head, name, options.footer)
    if len(content) < HEAD_BYTES:
        last_line = first_line + content[start:end].count(b"\n")
        head = [row.cells for row in filled if first_line <= row.line <= last_line]
    return Layout(content, sep, header, width, start, end, first_line, head)


def _tidied(row: Record, name: str) -> Record:
    if len(row.cells) > MOST_COLUMNS:
        found = f"{name}, line {row.line} has {len(row.cells):,} columns, and the limit is {MOST_COLUMNS:,}"
        raise DataError(found, help="pass wide data as a dict with a 2-D array")
    return row._replace(cells=list(map(tidy, row.cells)))


def _head_lines(content: Content, name: str, skipped: int) -> list[str]:
    first = start = line_start(content, skipped + 1)
    lines: list[str] = []
    while start < len(content) and len(lines) < (HEAD_LINES if start - first < HEAD_BYTES else LEAST_HEAD_LINES):
        stop = content.find(b"\n", start) + 1 or len(content)
        if stop - start > MOST_LINE_BYTES:
            raise DataError(f"{name}, line {skipped + len(lines) + 1} is over the limit of {MOST_LINE_BYTES >> 20} MB")
        lines.append(content[start:stop].decode().rstrip("\r\n") + "\n")
        start = stop
    return lines


def _evened(content: Content, lines: list[str], sep: str, join: Join) -> tuple[Content, list[str], str]:
    """The same lines, with aligned columns apart by tabs and with remarks among the rows made blank."""
    if sep == SPACES:
        gap = max(_GAPS, key=lambda gap: _evenness(_spaced(lines, gap), "\t"))
        pieces = (block.decode().split("\n") for block in line_blocks(content, 0, len(content)))
        content = join("\n".join(_spaced(piece, gap)).encode() for piece in pieces)
        sep, lines = "\t", _spaced(lines, gap)
    elif any(line.startswith("# ") and sep not in line for line in dropwhile(lambda line: sep not in line, lines)):
        remark = re.compile(rf"^# [^{re.escape(sep)}\n]*$", re.MULTILINE)
        content = join(remark.sub("", block.decode()).encode() for block in line_blocks(content, 0, len(content)))
        lines = [remark.sub("", line) for line in lines]
    return content, lines, sep


def _spaced(lines: Sequence[str], gap: str) -> list[str]:
    """Aligned columns with one tab between them."""
    pattern = re.compile(f'("[^"]*")|{gap}')
    bare = (re.sub(r"^# *", "#", line.strip()) for line in lines)
    return [pattern.sub(lambda match: match[1] or "\t", line) for line in bare]


def _evenness(lines: Sequence[str], sep: str) -> float:
    """The share of rows that this separator cuts into the commonest number of cells, if that is more than one."""
    body = (line for line in lines if line.strip() and not line.startswith(COMMENT))
    widths = [len(row.cells) for row in islice(records(body, sep), 60)]
    width, count = Counter(reversed(widths)).most_common(1)[0] if widths else (0, 0)
    return count / len(widths) if width > 1 else 0.0


def _separator(lines: list[str], trained: Conventions | None) -> str:
    first, *rest = [line.strip() for line in lines if line.strip()]
    lone_header = not re.search(r"[,;\t|]", first) and not numeral(plain(first))
    if lone_header and rest and all(is_value(line) or line in MISSING_NUMBERS for line in rest):
        if len(first.split()) == 1 or not all(len(line.split()) == len(first.split()) for line in rest):
            return ";"  # one column, in which a comma or a space is part of the value
    elif trained and find_header(tidy(first), trained.headers) and not any("," in line for line in rest):
        return ";"
    # On a tie the rarer mark wins: commas also stand in numbers and prose.
    scores = {sep: _evenness(lines, sep) for sep in "\t;|," if any(sep in line for line in lines)}
    best = max(scores, key=lambda sep: scores[sep], default=",")
    spaced = max(_evenness(_spaced(lines, gap), "\t") for gap in _GAPS) if scores.get(best, 0) < 1 else 0
    has_numbers = any(is_value(word) for line in (first, *rest[:20]) for word in line.split())
    if spaced > max(scores.get(best, 0), 0.5) and has_numbers and not (scores.get(best) and best in first):
        return SPACES
    return best if scores.get(best) else next((sep for sep in scores if sep in first), ",")


def _data_end(content: Content, start: int, sep: str, head: list[list[str]], name: str, footer: int | None) -> int:
    """Where the data stops: before empty rows, closing comments and a row of totals."""
    end, left = len(content), footer or 0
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


def _is_remark(line: str, sep: str) -> bool:
    return sep not in line and line.startswith(("# ", "```"))


def _is_total(line: str, sep: str, head: list[list[str]]) -> bool:
    """Whether a last row sums the others up. `Average` may also be an ordinary label."""
    cells = [tidy(cell) for row in records(iter([line]), sep) for cell in row.cells]
    place = next((index for index, cell in enumerate(cells) if cell), 0)
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[place]):
        return False
    others = [row for row in head if len(row) >= len(cells) and not _TOTAL.fullmatch(row[place])]
    if len(others) < 2 or any(row[place : place + 1] == [cells[place]] for row in head if row != cells):
        return False
    # Only the first rows are at hand, so in a long file the word has to do.
    if len(head) > HEAD_LINES - 20 or is_value(others[0][place]):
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
