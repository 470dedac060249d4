"""Reads a number with what people attach to it: groups of digits, a decimal comma, a precision, `%` and `°`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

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


@dataclass(frozen=True, slots=True)
class Literal:
    digits: str  # as Python's float reads them
    end: int
    reading: str = ""  # if it is a guess, with the way to write the other
    alternative: str = ""


def read_number(text: str, start: int, end: int, source: Source) -> Literal:
    """`NUMBER` has matched from `start` to `end`."""
    digits = re.sub(r"_|\\,", "", text[start:end])
    if source.code and "." in digits and (precision := _PRECISION.match(text, end)) and "e" not in digits.lower():
        digits += f"e{precision[1]}" * bool(precision[1])
        could_be_factor = not source.program and precision[0][0] != "_"
        return Literal(digits, precision.end(), f"the number {digits}" * could_be_factor, "put * in it for a product")
    if digits.isdigit() and (mark := _BRACED_MARK.match(text, end)):
        if mark[1] == "," and len(mark[2]) == 3 and int(digits[:4]):
            return Literal(digits + mark[2], mark.end(), digits + mark[2], "write decimals with a point")
        digits, end = f"{digits}.{mark[2]}", mark.end()
    if text[start - 1 : start].isalpha() or text[start - 1 : start] in ("_", "^"):
        return Literal(digits, end)
    if degrees := _DEGREES.match(text, end):
        if degrees[1]:
            return Literal(digits, degrees.end(), digits, "units are not converted")
        return Literal(repr(math.radians(float(digits))), degrees.end(), "an angle in radians", "angles are in radians")
    if percent := _PERCENT.match(text, end):
        value = digits if digits == "100" else repr(float(digits) / 100)
        return Literal(value, percent.end(), value, "write the number that is meant without %")
    return Literal(digits, end)
