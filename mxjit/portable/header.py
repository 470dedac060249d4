"""Where a table begins among a file's first rows: its data is like the body, and its header stands out above that."""

import re
from itertools import pairwise, takewhile

from mxjit.ir.errors import doubt
from mxjit.portable.cells import MISSING_NUMBERS, plain
from mxjit.portable.conventions import Conventions, ReadOptions, how_to
from mxjit.portable.numbers import numeral
from mxjit.portable.rows import Pattern, Record, form_of, is_comment, is_detail, is_remark, is_ruler, is_value

MOST_ROWS_OF_UNITS = 8
_NEARLY_A_NUMBER = re.compile(r"[<>~≈≤≥=]*-? ?[0-9](?!/[a-z]|[0-9]*[a-z]$)|[^a-z(\[]*[0-9]{2}(?![a-z]$)|[-+]?inf", re.I)


def locate_header(
    rows: list[Record], pattern: Pattern, name: str, options: ReadOptions, trained: Conventions | None
) -> tuple[Record | None, int]:
    """The header, if there is one, and the line on which the data begins."""
    data = _first_data(rows, pattern)
    chosen = _known_header(rows[: data + 1], trained) if trained and options.header is not False else None
    if chosen is None and options.skip is not None:
        chosen = 0 if data or options.header else None
    elif chosen is None:
        chosen = _likeliest_header(rows[:data], rows[data:], pattern, options.pad)
    top = data if chosen is None else chosen
    if options.header is False:
        return None, rows[top].line
    is_data = chosen is None or (not pattern.typed and _is_like_the_rest(rows[top:], trained))
    if is_data and not (options.header or _is_numbered_header(rows[top:], pattern, name, trained)):
        _doubt_no_header(rows[top], top > 0, name, options, trained)
        return None, rows[top].line
    if _holds_a_table(rows[:top], rows[-1].cells):
        doubt(f"{name} seems to hold several tables, and the lines above line {rows[top].line} were left out")
    return _named(rows[top], pattern), _below_units(rows[top:], data - top, pattern, name).last_line + 1


def table_among(rows: list[Record], anchor: Record, pattern: Pattern) -> slice:
    """The rows that go with `anchor`, where other tables stand above or below its own, each under a header."""
    is_double_spaced = all(following.line > row.last_line + 1 for row, following in pairwise(rows[len(rows) // 2 :]))
    if pattern.width == 1 or is_double_spaced or not any(map(_is_apart, rows, rows[1:])):
        return slice(0, None)
    start, last_data, seen = 0, None, set[tuple[str, ...]]()
    for index, row in enumerate(rows):
        if pattern.is_data(row.cells):
            last_data = index if pattern.fits(row.cells) else last_data
        elif pattern.is_names(row.cells) and tuple(row.cells) not in seen:
            seen.add(tuple(row.cells))
            apart = any(map(_is_apart, rows[last_data:index], rows[(last_data or 0) + 1 :]))
            if last_data is not None and apart and any(pattern.is_data(each.cells) for each in rows[index:]):
                if row.line > anchor.line:
                    return slice(start, last_data + 1)
                start, last_data = last_data + 1, None
    return slice(start, None)


def _is_apart(row: Record, following: Record) -> bool:
    return following.line > row.last_line + 1 or len(following.cells) != len(row.cells)


def _first_data(rows: list[Record], pattern: Pattern) -> int:
    """Among words alone nothing stands out, so there the data is taken to begin under the first full row."""
    if not pattern.typed:
        full = (index for index, row in enumerate(rows) if not pattern.is_note(row.cells))
        return next(full, 0) + 1
    first = next((index for index, row in enumerate(rows) if pattern.is_typical(row.cells)), len(rows))
    # A row that is cut short or has gaps is data too, and must not pass for a note.
    while first and pattern.is_data(cells := rows[first - 1].cells) and not (is_comment(cells) or is_detail(cells)):
        first -= 1
    return first


def _likeliest_header(above: list[Record], data: list[Record], pattern: Pattern, pad: bool) -> int | None:
    if not pattern.typed:
        return len(above) - 1
    block = [row for row in _block(above, pattern) if not pattern.is_note(_named(row, pattern).cells)]
    if not block:
        # Names that are too few or too many are still the header, which is then refused or given row names.
        return len(above) - 1 if above and _is_uneven_header(above[-1], data, pattern, pad) else None
    names = [row for row in block if pattern.is_names(row.cells) and not row.cells[-1].startswith(("(", "["))]
    keys = [row for row in block if not is_comment(row.cells)]
    if pattern.span == len(pattern.typed) == 2 and len(keys) > 2 and names[-1:] not in ([], keys[:1]):
        # Keys and their values are as wide as this table, so only their last row can be its header.
        return above.index(names[-1]) if not any(map(is_value, block[-1].cells)) else None
    return above.index(max(block, key=lambda row: _merit(row.cells, pattern)))


def _block(above: list[Record], pattern: Pattern) -> list[Record]:
    """The rows right above the data that are as wide as it is. One that is not may stand between it and a header."""
    block: list[Record] = []
    strays: list[Record] = []
    for row, following in reversed(list(zip(above, [*above[1:], None], strict=False))):
        cells = _named(row, pattern).cells
        if following and following.line > row.last_line + 1 and any(pattern.is_names(each.cells) for each in block):
            break
        if is_ruler(cells):
            continue
        if not pattern.fits(cells) or (is_detail(cells) and row is not above[0]):
            if any(pattern.words(each.cells) for each in block):
                break
            strays.append(row)
        elif block or not strays or _reaches_over(row, strays, row is above[0]):
            block.insert(0, row)
        else:
            break
    return block


def _reaches_over(header: Record, strays: list[Record], is_first: bool) -> bool:
    """Whether comments, or one short row such as the units of some columns, are all that part a row from the data."""
    others = [row.cells for row in strays if not is_comment(row.cells)]
    if is_comment(header.cells) or any(map(is_value, header.cells)) or len(others) > 1:
        return False
    return all((is_first or len(cells) > 1) and not is_detail(cells) for cells in others)


def _merit(cells: list[str], pattern: Pattern) -> tuple[int, int, bool]:
    """Names over the values count most. Then come other names, and last not being a comment or a sentence."""
    cells = cells[max(0, len(cells) - pattern.width) :] if cells[-1] else cells
    names = {cell for cell in cells[1:] if cell not in MISSING_NUMBERS}
    is_prose = is_remark(cells) or re.search(r"[a-z]{4}\.$", cells[-1])
    return len(set(pattern.words(cells))), len(names), not is_prose


def _is_uneven_header(row: Record, data: list[Record], pattern: Pattern, pad: bool) -> bool:
    cells = row.cells
    if not data or data[0].line > row.last_line + 1 or is_comment(cells) or is_detail(cells):
        return False
    is_near = len(cells) == pattern.width - 1 or pad or any(len(each.cells) == len(cells) for each in data)
    return is_near and (len(cells) > 1 or row.line == 1) and not any(map(is_value, cells))


def _named(row: Record, pattern: Pattern) -> Record:
    """The row without what marks it as a header, as in `# x y`, `% x y` or `Columns: x y`."""
    first, *rest = row.cells
    if len(rest) == pattern.width and all(rest) and re.fullmatch(r"\W\w?|\W+|.*:", first):
        return row._replace(cells=rest)
    return row._replace(cells=[re.sub(r"^# ?(?!of\b)(?=[^\W\d])", "", first), *rest]) if row.cells[1:] else row


def _below_units(rows: list[Record], data: int, pattern: Pattern, name: str) -> Record:
    """The last row of a header: its names, and then any rulers, comments and rows of units."""

    def is_more(row: Record) -> bool:
        is_remark = is_comment(row.cells) and not pattern.fits(row.cells)
        return is_remark or is_ruler(row.cells) or _is_units(row.cells, pattern)

    extra = list(takewhile(is_more, rows[1 : max(data, 2)][:-1] if data >= len(rows) else rows[1 : max(data, 2)]))
    units = [row for row in extra if not is_ruler(row.cells) and pattern.words(row.cells)]
    if len(units) > MOST_ROWS_OF_UNITS or len({tuple(pattern.words(row.cells)) for row in units}) < len(units):
        return rows[0]  # words that recur are cells of the data
    for row in units:
        if not is_comment(row.cells) or pattern.fits(row.cells):
            hint = f"if it is the header, pass {how_to('skip', str(row.line - 1))}"
            doubt(f"{name}, line {row.line} was taken for a row of units and left out; {hint}")
    return extra[-1] if extra else rows[0]


def _is_units(cells: list[str], pattern: Pattern) -> bool:
    units = list(pattern.typed_cells(cells).values())
    if not units or units != pattern.words(cells) or any(map(_NEARLY_A_NUMBER.match, units)):
        return False
    # One word may be a dirty cell of a real row, unless it stands alone.
    alone = len(cells) > 1 and sum(cell not in MISSING_NUMBERS for cell in cells) == 1
    return len(units) > 1 or alone or not units[0][0].isalnum() or units[0].startswith("1/")


def _doubt_no_header(
    first: Record, has_notes: bool, name: str, options: ReadOptions, trained: Conventions | None
) -> None:
    if not (options.names or (trained and trained.headerless)):
        notes = f" above its data on line {first.line}" if has_notes else ""
        hint = f"if line {first.line} is the header, pass {how_to('header', 'yes')}"
        hint += "; for an earlier line, say with skip how many stand above it" if has_notes else ""
        doubt(f"{name} seems to have no header{notes}, so its columns are named column1, column2…; {hint}")


def _holds_a_table(notes: list[Record], data: list[str]) -> bool:
    """Whether they have a row of values alone, a row like the data, or two rows of several values in one form."""
    rows = [list(map(form_of, row.cells)) for row in notes if not (is_comment(row.cells) or is_detail(row.cells))]
    valued = [forms for forms in rows if len(forms) - forms.count(None) > 1]
    is_like = len(data) > 2 and any(map(is_value, data)) and list(map(form_of, data)) in rows
    return is_like or any(None not in forms or valued.count(forms) > 1 for forms in valued)


def _is_numbered_header(rows: list[Record], pattern: Pattern, name: str, trained: Conventions | None) -> bool:
    """Names such as 0, 1, 2 or 2019, 2020 or wavelengths, above values that do not count up likewise."""

    def counts_up(cells: list[str]) -> bool:
        numbers = [found.value(".") for cell in cells[:200] if (found := numeral(cell))]
        steps = {round(after - before, 9) for before, after in pairwise(numbers)}
        named = any(cell[0].isalpha() for cell in pattern.typed_cells(cells).values())
        enough = len(numbers) >= (2 if named or min(numbers, default=0) > 1800 else 3)
        return enough and all(step > 0 for step in steps) and (len(steps) == 1 or named or len(numbers) > 12)

    # A few small numbers count up by chance, unless they are the 0, 1, 2 that pandas writes.
    first, others = rows[0].cells, rows[1:20]
    likely = len(first) > 4 or first[0] in ("0", "") or any(len(cell) > 3 and "." not in cell for cell in first)
    if (trained and trained.headerless) or not (likely and others and counts_up(first)):
        return False
    if any(counts_up(row.cells) for row in others):
        return False
    if all(map(is_value, first)) and first[:3] != ["0", "1", "2"]:
        hint = f"if it is data, pass {how_to('header', 'no')}"
        doubt(f"{name}, line {rows[0].line} counts up, so it was taken for the header; {hint}")
    return True


def _is_like_the_rest(rows: list[Record], trained: Conventions | None) -> bool:
    """Whether a first row of words is data: it recurs below, as no header does, or the training file had none."""
    if trained and _known_header(rows[:1], trained) is not None:
        return False
    first = rows[0].cells
    again = [any(row.cells[index : index + 1] == [cell] for row in rows[1:]) for index, cell in enumerate(first)]
    return bool(trained and trained.headerless) or (len(first) > 1 and 2 * sum(again) > len(first))


def _known_header(rows: list[Record], trained: Conventions) -> int | None:
    wanted = {plain(header).casefold() for header in trained.headers}
    hits = [len(wanted & {plain(cell).casefold() for cell in row.cells}) for row in rows]
    best = max(range(len(rows)), key=hits.__getitem__)
    return best if 2 * hits[best] > min(len(set(rows[best].cells) - {""}), len(wanted)) else None
