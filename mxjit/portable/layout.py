"""Where the table stands in a text file: its separator, its header, and what lies above and below it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from mxjit.ir.errors import DataError, doubt
from mxjit.portable.conventions import Conventions, ReadOptions
from mxjit.portable.footer import before_notes, data_end
from mxjit.portable.header import locate_header, table_among
from mxjit.portable.lines import Content, line_at, line_blocks, line_start
from mxjit.portable.rows import Pattern, Record, is_value, span_of
from mxjit.portable.separators import Cut, best_cut, cut, tabbed

# The head, from which everything is judged, is this many lines or bytes, but at least LEAST_HEAD_LINES.
HEAD_LINES = 200
HEAD_BYTES = 1 << 18
LEAST_HEAD_LINES = 6
# It grows this many times where it is unlike the rest of the file.
HEAD_GROWTH = 16
MOST_LINE_BYTES = 16 << 20
MOST_COLUMNS = 20_000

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


def find_layout(content: Content, name: str, options: ReadOptions, trained: Conventions | None, join: Join) -> Layout:
    found = _cut_head(content, name, options, trained, 1)
    if not _is_like_the_file(found, content):
        found = _cut_head(content, name, options, trained, HEAD_GROWTH)
    sep, pattern = found.sep, Pattern.of(found.body)
    if gap := found.gap:
        pieces = (block.decode().split("\n") for block in line_blocks(content, 0, len(content)))
        content = join("\n".join(tabbed(piece, gap)).encode() for piece in pieces)
    own = table_among(found.rows, found.body[len(found.body) // 2 if options.skip is None else 0], pattern)
    rows = found.rows[own.start if options.skip is None else 0 : own.stop if options.footer is None else None]
    header, first_line = locate_header(rows, pattern, name, options, trained)
    if len(rows) < len(found.rows):
        part = f"above line {(header or rows[0]).line}" if rows[-1] is found.rows[-1] else f"below line {rows[-1].line}"
        hint = "choose another with the read options skip and footer"
        doubt(f"{name} seems to hold several tables, and the lines {part} were left out; {hint}")
    content, rows = _without_remarks(content, [row for row in rows if row.line >= first_line], sep, pattern, join)
    start = line_start(content, first_line)
    if own.stop is None or options.footer is not None:
        end = before_notes(content, start, sep, pattern, name, options)
    else:
        end = line_start(content, found.rows[own.stop - 1].last_line + 1)
    end = data_end(content, start, end, sep, _head(content, rows, end), name, options.footer)
    head = _head(content, rows, end)
    if header and _has_row_names(header, head, sep, content[start : start + 1] == b'"'):
        doubt(f"{name}, line {header.line} has one name too few, so the first column was taken for row names")
        header = header._replace(cells=["", *header.cells])
    width = len(header.cells) if header else len(rows[0].cells)
    while header and width > 1 and not header.cells[width - 1] and not any(any(row[width - 1 :]) for row in head):
        width -= 1
    return Layout(content, sep, header, width, start, end, first_line, head)


def _cut_head(content: Content, name: str, options: ReadOptions, trained: Conventions | None, growth: int) -> Cut:
    skipped, sep = options.skip or 0, options.sep
    lines = _head_lines(content, name, skipped, growth)
    if re.match(r'\s*(\[\s*[{\[]|\{\s*"|<[?!a-zA-Z][^,;\t]*>\s*(<|$))', "".join(lines[:2])):
        raise DataError(f"{name} holds JSON or markup, not a table", help="load it with pandas and pass the DataFrame")
    if lines and (told := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0])):
        sep, lines[0] = sep or told[1], "\n"
    if not any(line.strip() for line in lines):
        raise DataError(f"{name} is empty" + (f" below line {skipped}" if skipped else ""))
    found = best_cut(lines, skipped + 1, sep, trained)
    if not found.rows:
        raise DataError(f"{name} has separators but no values")
    if wide := next((row for row in found.rows if len(row.cells) > MOST_COLUMNS), None):
        limit = f"{name}, line {wide.line} has {len(wide.cells):,} columns, and the limit is {MOST_COLUMNS:,}"
        raise DataError(limit, help="pass wide data as a dict with a 2-D array")
    return found


def _head_lines(content: Content, name: str, skipped: int, growth: int) -> list[str]:
    first = start = line_start(content, skipped + 1)
    lines: list[str] = []
    while start < len(content) and len(lines) < (
        HEAD_LINES * growth if start - first < HEAD_BYTES * growth else LEAST_HEAD_LINES
    ):
        stop = content.find(b"\n", start) + 1 or len(content)
        if stop - start > MOST_LINE_BYTES:
            raise DataError(f"{name}, line {skipped + len(lines) + 1} is over the limit of {MOST_LINE_BYTES >> 20} MB")
        lines.append(content[start:stop].decode().rstrip("\r\n") + "\n")
        start = stop
    return lines


def _is_like_the_file(found: Cut, content: Content) -> bool:
    """Whether the head holds enough of the table, and lines from far below it are like those."""
    pattern, below = Pattern.of(found.body), line_start(content, found.rows[-1].last_line + 1)
    if below == len(content):
        return True
    starts = (content.rfind(b"\n", 0, below + (len(content) - below) * part // 4) + 1 for part in (1, 2, 3))
    lines = (content[start : content.find(b"\n", start) + 1 or None][:HEAD_BYTES] for start in starts)
    rows = (row for line in lines for row in cut([line.decode(errors="ignore")], 1, found.sep, found.gap).rows)

    def is_like(row: Record) -> bool:
        return (
            pattern.is_typical(row.cells) if pattern.typed else pattern.fits(row.cells) and not is_value(row.cells[0])
        )

    return sum(map(is_like, rows)) > 1 and 2 * sum(pattern.fits(row.cells) for row in found.rows) > len(found.rows)


def _without_remarks(
    content: Content, rows: list[Record], sep: str, pattern: Pattern, join: Join
) -> tuple[Content, list[Record]]:
    """Comments among the rows are made blank, if the first rows have any. A label may begin with # too."""
    words = "(?: |[A-Z]?[a-z]).*" if 0 in pattern.typed else f" [^{re.escape(sep)}\n]*"
    remark = re.compile(f"^#+(?:{words}|\r?)$", re.MULTILINE)
    kept = [row for row in rows if not (pattern.width > 1 and remark.match(sep.join(row.cells)))]
    if len(kept) == len(rows) or not kept:
        return content, rows
    return join(remark.sub("", block.decode()).encode() for block in line_blocks(content, 0, len(content))), kept


def _head(content: Content, rows: list[Record], end: int) -> list[list[str]]:
    """The cells of the first rows that stand before `end`."""
    last_line = line_at(content, end - 1) if len(content) < HEAD_BYTES else len(content)
    return [row.cells for row in rows[:HEAD_LINES] if row.line <= last_line]


def _has_row_names(header: Record, head: list[list[str]], sep: str, is_quoted: bool) -> bool:
    """R's write.table has no header for them. Between commas they need their quotes, for a slip is likelier there."""
    names = [cells[0] for cells in head]
    if not (is_quoted or (sep == "\t" and len(header.cells) > 1)) or not all(names) or len(set(names)) < len(names):
        return False
    is_longer = set(map(len, head)) == {len(header.cells) + 1} == {max(map(span_of, head), default=0)}
    return is_longer and all(name.isdecimal() or not is_value(name) for name in names)
