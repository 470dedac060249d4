"""Numbers as people write them: 1.234,5 or $1,234.50 or 12% or (300) or 70 kg."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import quoted
from mxjit.portable.conventions import how_to

_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪฿₫₴₦₱]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|Rs\.?)(?= )"
_NUMBER = re.compile(
    rf"(?P<sign>[-+–]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner>[-+]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9]|[.,'’ ](?=[0-9]))*\.?)"
    r"(?:(?:[eEdD]| ?[×x·*] ?10\^)(?P<power>[-+]?[0-9]{1,4}))?(?P<after>-?)"
    rf"(?: ?(?P<unit>{_CURRENCY}|[%‰]|°?[^\W\d_]{{1,8}}(?:/[^\W\d_]{{1,4}})?\.?|°)| (?P<powered>[a-z/]{{1,6}}[23]))?"
)
_DIGITS = {
    decimal: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:([{group}'’ ])[0-9]{{3}})(?:\1[0-9]{{3}})*"
        rf"|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}(?=\.|$))(?:[{decimal}][0-9]*)?"
    )
    for decimal, group in (".,", ",.")
}
_GROUPING = {".": str.maketrans("", "", ",'’ "), ",": str.maketrans(",", ".", ".'’ ")}
# Python and pandas write whole days in front, and a sign there applies to the days alone.
_CLOCK = re.compile(
    r"(?:(?P<days>-?[0-9]{1,9}) days?,? \+?|(?P<minus>-))?"
    r"(?P<hours>[0-9]{1,6}):(?P<minutes>[0-5][0-9]):(?P<seconds>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,30}))?"
)
_DOTTED_CLOCK = re.compile(r"(?:[01]?[0-9]|2[0-4])\.[0-5][0-9]\.[0-5][0-9]")
_HALF_DAY_CLOCK = re.compile(r"(0?[1-9]|1[0-2])(:[0-9]{2})(:[0-9.,]{2,33})? ?([ap])\.?m\.?", re.IGNORECASE)
SHORT_CLOCK = "may be hours and minutes, or minutes and seconds"
WHOLE_CLOCK = "write all three parts, as in 18:30:00 or 0:18:30"
_SHIFTS = {"%": 2, "‰": 3}
_TRUTH = {"true": 1.0, "false": 0.0}


class Numeral(NamedTuple):
    """A number whose decimal mark is not yet settled."""

    negative: bool
    digits: str
    power: int
    unit: str

    def marks(self) -> list[str]:
        """The decimal marks under which the digits make sense."""
        return [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(self.digits)]

    def value(self, decimal: str) -> float:
        if not _DIGITS[decimal].fullmatch(self.digits):
            return math.nan
        # Shifting the exponent keeps 7% exactly the float that 0.07 is.
        power = self.power - _SHIFTS.get(self.unit, 0)
        return float(f"{'-' * self.negative}{self.digits.translate(_GROUPING[decimal])}e{power}")


def numeral(cell: str) -> Numeral | None:
    """The parts of a number in a cell that `cells.plain` has cleaned."""
    if clock := _CLOCK.fullmatch(_as_duration(cell)):
        hours, fraction = 24 * int(clock["days"] or 0) + int(clock["hours"]), clock["fraction"] or ""
        seconds = 3600 * hours + 60 * int(clock["minutes"]) + int(clock["seconds"])
        ticks = seconds * 10 ** len(fraction) + int(fraction or 0)
        return Numeral(ticks < 0 or bool(clock["minus"]), str(abs(ticks)), -len(fraction), "s")
    bracketed = cell.startswith("(") and cell.endswith(")")
    match = _NUMBER.fullmatch(cell[1:-1] if bracketed else cell)
    if not match:
        return None
    signs = match["sign"] + match["inner"] + match["after"] + "-" * bracketed
    units = [unit for unit in (match["currency"], match["unit"], match["powered"]) if unit]
    singular = re.sub(r"(?<=[a-z]{3})s$", "", "".join(units))
    found = Numeral(signs not in ("", "+"), match["digits"], int(match["power"] or 0), singular)
    return found if len(signs) <= 1 and len(units) <= 1 and found.marks() else None


def _as_duration(cell: str) -> str:
    """18:30:00 for the times of day 18.30.00 and 6:30 PM. Any other cell stays as it is."""
    if clock := _HALF_DAY_CLOCK.fullmatch(cell):
        hour, minutes, seconds, half = clock.groups(":00")
        return f"{int(hour) % 12 + (12 if half in 'pP' else 0)}{minutes}{seconds}"
    return cell.replace(".", ":") if _DOTTED_CLOCK.fullmatch(cell) else cell


def is_short_clock(cell: str) -> bool:
    return _CLOCK.fullmatch(f"{cell}:00") is not None


def is_ambiguous(cell: str) -> bool:
    """Whether the cell is a number like 1,200, whose mark may be either kind."""
    found = numeral(cell)
    return found is not None and len(found.marks()) == 2 and ("," in found.digits or "." in found.digits)


def column_decimal(
    header: str, sample: Collection[str], pieces: Iterable[Collection[str]], of_file: str | None, trained: str | None
) -> str | None:
    """The decimal mark that a column's sample shows, or else all its pieces, its file, training or its manner."""
    marks, grouped = decimal_marks(sample), None
    for piece in () if marks else pieces:
        marks |= decimal_marks(piece)
        if trained and not (marks or of_file or grouped):
            other = "." if trained == "," else ","
            grouped = next((cell for cell in piece if other in cell and is_ambiguous(cell)), None)
    if len(marks) == 2:  # the cells of the rarer kind are then reported as no numbers
        return max(".,", key=lambda mark: sum(decimal_marks([cell]) == {mark} for cell in sample))
    if grouped and not marks and _implied_decimal(sample) != trained:
        theirs, ours = ("comma", "point") if trained == "," else ("point", "comma")
        found = f"{quoted(grouped)} in {quoted(header)} was read as thousands, since training had decimal {theirs}s"
        doubt(f"{found}; if that is a decimal {ours}, pass {how_to('decimal', ours)}")
    return marks.pop() if marks else of_file or trained or _implied_decimal(sample)


def decimal_marks(cells: Collection[str]) -> set[str]:
    """The marks that some cell can only be using as a decimal mark."""
    return {
        mark
        for mark, other in (".,", ",.")
        if any(
            (mark in cell or cell.count(other) > 1) and (n := numeral(cell)) and n.marks() == [mark] for cell in cells
        )
    }


def _implied_decimal(cells: Collection[str]) -> str | None:
    """The decimal mark of a column whose every 1,200 could be read either way, if its manner settles it."""
    numerals = [found for cell in cells if (found := numeral(cell))]
    grouped = [found for cell in cells if is_ambiguous(cell) and (found := numeral(cell))]
    if grouped and all(found.unit in ("$", "£", "¥") for found in grouped):
        return "."
    # Fixed decimals would give 950,000 beside 1,200, and free ones 950 beside 1,2.
    bare = [found.digits for found in numerals if found.digits.isdecimal() and found.digits != "0"]
    if bare and max(map(len, bare)) <= 3 and (zeros := [found for found in grouped if found.digits.endswith("0")]):
        return "." if "," in zeros[0].digits else ","
    return None


def is_currency(unit: str) -> bool:
    return re.fullmatch(f"(?:{_CURRENCY}) ", unit + " ") is not None


def usual_unit(sample: Iterable[str]) -> str:
    """The unit, currency or percent sign that most cells carry."""
    units = Counter(found.unit for cell in sample if (found := numeral(cell)))
    return units.most_common(1)[0][0] if units else ""


def fits_unit(unit: str, usual: str) -> bool:
    """Spreadsheets drop a currency sign here and there, but 950 beside 1.2k is no mere matter of form."""
    return unit == usual or (not (unit and usual) and is_currency(unit or usual))


def check_unit(header: str, name: str, unit: str, trained: str, values: Array) -> None:
    """Compare the unit of a column in the table `name` with the one that it had in training."""
    if unit and trained and unit != trained and not {unit, trained} & _SHIFTS.keys():
        raise DataError(f"{quoted(header)} is in {unit} in {name}, but was in {trained} in training")
    if trained == "%" and not unit and np.any(np.abs(values) > 1):
        doubt(f"{quoted(header)} had percent signs in training, so a bare 5 in {name} means 500%")


def parse_numbers(cells: Iterable[str], decimal: str, unit: str) -> Array:
    """NaN where a cell is no number in the column's unit."""
    bare = re.compile(r"-?[0-9]+(\.[0-9]+)?" if decimal == "." else r"-?[0-9]+").fullmatch
    quick = fits_unit("", unit)
    return np.array([float(cell) if quick and bare(cell) else _parse_number(cell, decimal, unit) for cell in cells])


def _parse_number(cell: str, decimal: str, unit: str) -> float:
    found = numeral(cell)
    if found is None:
        return _TRUTH.get(cell.lower(), math.nan)
    value = found.value(decimal)
    return value if value == 0 or fits_unit(found.unit, unit) else math.nan


def without_codes(values: Array, missing: Iterable[str]) -> Array:
    """With NaN for the numbers that stand for no value, such as -999."""
    codes = [found.value(".") for cell in missing if (found := numeral(cell))]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values
