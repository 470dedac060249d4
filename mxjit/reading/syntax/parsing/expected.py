"""Says in plain words why the grammar stopped."""

from __future__ import annotations

from mxjit.ir.errors import FormulaError, Span
from mxjit.reading.syntax.parsing.tokens import Terminal
from mxjit.reading.syntax.pieces import Source

_OPERATORS = ("SIGN", "TIMES", "RELATION", "_AND", "_OR", "_IF", "_ELSE", "SEPARATOR", "KEYWORD")
_FOR_A_SET = r"write a shape as in x ∈ ℝ^3, an interval as in x ∈ [0, 1], and a sum as \sum_{i=1}^n or \sum_{j ∈ N(i)}"
_SCRIPTS = {"sub": "subscript", "sup": "superscript"}
_STRAY_ADVICE = {
    ":": "a slice follows a symbol, as in x[:3] or x_{1:3}",
    "~": "a formula cannot draw from a distribution",
    ".": "write · for a product",
    "?": "write a choice as: a if x > 0 else b",
    "⊕": "write a + b for a sum, or [a; b] to concatenate",
    "⇒": "write a choice as: y = a if x > 0 else b",
    "→": "write the result as in y = …",
    "for": "write a sum as in sum_{i=1}^{n} x_i",
    "otherwise": "write a choice as: a if x > 0 else b",
}


def unexpected(found: list[Terminal], position: int, source: Source) -> FormulaError:
    """The error for the terminal at `position`, which is past the last if the statement ended too soon."""
    terminal, piece = found[position] if position < len(found) else ("END", found[-1][1])
    before, earlier = found[position - 1] if position else ("START", piece)
    span = Span(piece.span.end, piece.span.end + 1) if terminal == "END" else piece.span
    written, previous = source.quote(piece.span), source.quote(earlier.span)
    if piece.is_op("|", "‖"):
        advice = rf"close it with another {written}; for bars inside bars, write abs(…) or \left| … \right|"
        return FormulaError(f"this {written} is never closed", at=piece.span, help=advice)
    if terminal == "STRAY":
        return FormulaError(f"did not expect {written} here", at=span, help=_STRAY_ADVICE.get(piece.text))
    if function := _waiting_function(found, position):
        name = source.quote(function)
        return FormulaError(f"{name} needs something to work on", at=function, help=f"write {name}(…)")
    if before == "_EQUALS":
        return FormulaError("expected an expression after =", at=span)
    if before == "_IN":
        return FormulaError("this set cannot be read", at=earlier.span | span, help=_FOR_A_SET)
    if terminal in ("SHORT", "SUB", "SUP"):
        return FormulaError(f"this {_SCRIPTS[piece.kind]} has no symbol to belong to", at=span)
    if before in _OPERATORS:
        what = "" if terminal in ("END", "CLOSE") else f", but found {written}"
        return FormulaError(f"expected a number, symbol or bracket after {previous}{what}", at=earlier.span)
    if before in ("START", "OPEN", "CASES", "_ROW", "_WHEN"):
        return FormulaError(f"expected a number, symbol or bracket before {written}", at=span)
    if terminal == "RELATION" or terminal == "_ELSE":
        return FormulaError(f"did not expect {written} here", at=span, help="write a choice as: a if x > 0 else b")
    return FormulaError(f"expected an operator or the end of the equation, but found {written}", at=span)


def _waiting_function(found: list[Terminal], position: int) -> Span | None:
    """The function or big operator that only scripts separate from `position`."""
    depth = 0
    for index in range(position - 1, -1, -1):
        terminal, piece = found[index]
        depth += (terminal == "CLOSE") - (terminal == "OPEN")
        if depth == 0 and terminal in ("BARE", "REDUCE"):
            return piece.span
        if depth < 0 or (depth == 0 and not piece.is_script):
            return None
    return None
