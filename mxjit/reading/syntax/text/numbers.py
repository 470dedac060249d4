"""Reads a number with what people attach to it: groups of digits, a decimal comma, a precision, `%` and `°`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from mxjit.ir.errors import Span
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.pieces import Source

NUMBER = (
    r"(?<=[A-Za-z_])[0-9]+(?![0-9]|\.[0-9])"
    r"|(?:[0-9]+(?:(?:_|\\,)[0-9]{3}(?![0-9]))*(?:\.[0-9]+|\.(?![A-Za-z.(])|\.(?=[eEd][-+]?[0-9]|f\b))?|\.[0-9]+)"
    r"(?:[eE][-+]?[0-9]+)?"
)
_BRACED_MARK = re.compile(r"\{([.,])\}([0-9]+)")
# In C and Fortran: 1.0f, 1.0d0, 1.0_dp.
_PRECISION = re.compile(r"(?:f|_[dw]p|[dD]([-+]?[0-9]+))\b")
_SPACE = r"(?: |\\[,; ])?"
_DEGREES = re.compile(rf"{_SPACE}(?:°|\^\\circ|\^\{{\\circ\}}|\\degree)(?:{_SPACE}([CF]\b|\\[a-z]+\{{ ?[CF]\}}))?")
_PERCENT = re.compile(rf"(?:{_SPACE}\\)?%(?! ?[\w(%*])")


@rule(SPELLING, "y = 5% + a x", "y = 0.05 + a x", leaves="y = 5 + a x")
def mark_on_number(number: re.Match[str], place: Callable[[int, int], Span], source: Source) -> tuple[str, int]:
    """`5%`, `30°`, `1{,}000` and `0.5f` are each one number.

    Gives its digits as Python's float reads them, and its end. `place` finds a stretch in the user's text.
    """
    text, (start, end), digits = number.string, number.span(), re.sub(r"_|\\,", "", number[0])

    def guessed(value: str, mark: re.Match[str], alternative: str, reading: str = "") -> tuple[str, int]:
        source.guess(place(start, mark.end()), reading or value, alternative, warn=True)
        return value, mark.end()

    if source.code and "." in digits and (precision := _PRECISION.match(text, end)) and "e" not in digits.lower():
        digits += f"e{precision[1]}" if precision[1] else ""
        if source.program or precision[0][0] == "_":
            return digits, precision.end()
        return guessed(digits, precision, "put * in it for a product", f"the number {digits}")
    if digits.isdigit() and (mark := _BRACED_MARK.match(text, end)):
        if mark[1] == "," and len(mark[2]) == 3 and int(digits[:4]):
            return guessed(digits + mark[2], mark, "write decimals with a point")
        digits, end = f"{digits}.{mark[2]}", mark.end()
    if text[start - 1 : start].isalpha() or text[start - 1 : start] in ("_", "^"):
        return digits, end
    if degrees := _DEGREES.match(text, end):
        if degrees[1]:
            return guessed(digits, degrees, "units are not converted")
        return guessed(repr(math.radians(float(digits))), degrees, "angles are in radians", "an angle in radians")
    if percent := _PERCENT.match(text, end):
        value = digits if digits == "100" else repr(float(digits) / 100)
        return guessed(value, percent, "write the number that is meant without %")
    return digits, end
