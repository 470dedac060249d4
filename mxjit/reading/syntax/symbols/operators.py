"""Rewrites the operators that the grammar lacks: the full stop of `x.T`, `x.sum()` and `a.x`, `mod` and `//`."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import FUNCTIONS, GREEK, function_named, word_set
from mxjit.reading.rules import SPELLING, STRUCTURE, rule
from mxjit.reading.syntax.library import OF_ARRAYS, language_of_module
from mxjit.reading.syntax.pieces import PRODUCTS, Piece, Source, at, check_nesting, extent, has_op, joined, last, split

_AXIS_ONLY_BY_NAME = word_set("norm normalize_along cosine_similarity")
_ALONG_AN_AXIS = _AXIS_ONLY_BY_NAME | word_set(
    "sum prod max min mean var std softmax log_softmax softmin logsumexp cumsum concat "
    "l2_normalize reduce_sum reduce_mean reduce_max"
)
_OF_TWO = word_set("maximum minimum fmax fmin")
_DIVISIONS = ("mod", "%%", "//")


def is_method(pieces: list[Piece], index: int) -> bool:
    """Whether the dot calls a function on what precedes it. In `a.exp(x)`, exp has its argument already."""
    name, bracket = at(pieces, index + 1), at(pieces, index + 2)
    function = function_named(name.text) or ""
    is_full = function in FUNCTIONS and function not in (*_ALONG_AN_AXIS, "flatten", "transpose", "len")
    is_full = is_full and bool(bracket.items) and (function == "log" or FUNCTIONS[function].most == 1)
    return name.kind == "function" and bracket.is_group("(", "[" if name.text == "len" else "(") and not is_full


@rule(SPELLING, "y = a.x + b", "y = a·x + b", leaves="y = a*x.abs()")
def dot_as_product(pieces: list[Piece], index: int, done: list[Piece], source: Source) -> int:
    """A full stop between two factors multiplies them, unless it starts a method or `.T`.

    Returns how many further pieces the dot has taken.
    """
    dot, name, bracket = pieces[index], at(pieces, index + 1), at(pieces, index + 2)
    span, called = dot.span | name.span, bracket.is_group("(")
    last_axes = sorted(item.text for item in bracket.items if item.kind == "number") == ["1", "2"]
    if (name.text == "T" and not name.spaced) or (name.text == "t" and called and not bracket.items):
        done.append(Piece.op("ᵀ", span))
        return 1 + (name.text == "t")
    if name.text == "transpose" and called and (not bracket.items or (last_axes and has_op(bracket.items, "-"))):
        done.append(Piece.op("ᵀ", span | bracket.span))
        return 2
    if name.text == "values" and gives_pair(done):
        return 1
    if is_method(pieces, index) and done and done[-1].ends_operand:
        start = len(done) - 1
        while start > 0 and (not done[start].starts_operand or done[start - 1].kind == "function"):
            start -= 1
        _check_chain(done[start])
        axis_counts_batch(name, bracket, source)
        arguments = [done[start:], bracket.items] if bracket.items else [done[start:]]
        done[start:] = [Piece.call(name.text, arguments, done[start].span | bracket.span, done[start].spaced)]
        return 2
    before = last(done)
    is_word = name.is_letters and len(name.text) > 1 and name.text not in (*GREEK, *source.names)
    is_product = before.ends_operand and name.starts_operand and not before.kind == name.kind == "number"
    if is_product and not is_word and (name.kind == "function" or not source.code):
        otherwise = "put a name that holds a dot between backticks"
        source.guess(before.span | name.span, "a product", otherwise, warn=source.code)
        done.append(replace(dot, text="*" if source.code else "·"))
        return 0
    if name.is_letters and not name.spaced:
        advice = "write · for a product, or put a name that holds a dot between backticks"
        raise FormulaError("this dot joins nothing that can be read", at=dot.span, help=advice)
    done.append(dot)
    return 0


@rule(STRUCTURE, "y = (a*x).sum(1)", "y = sum(a*x, axis=0)", leaves="y = (a*x).sum(-1)", data={"x": (3,)})
def axis_counts_batch(function: Piece, bracket: Piece, source: Source) -> None:
    """The 1 of `x.sum(1)` and `torch.cat([a, b], dim=1)` counts the batch as axis 0, which a formula leaves out."""
    name = function_named(function.text) or function.text
    is_qualified = language_of_module(function.module) in OF_ARRAYS
    if name not in _ALONG_AN_AXIS or function.text in _OF_TWO or (function.module and not is_qualified):
        return
    parts = split(bracket.items, ",")
    unnamed = parts[is_qualified:][:1] if name not in _AXIS_ONLY_BY_NAME else []
    if unnamed and "".join(piece.text for piece in unnamed[0]).removeprefix("-").isdigit():
        if name in ("max", "min") and unnamed[0][0].text == "0":
            source.guess(function.span | bracket.span, "a comparison with 0", "write axis=… for an axis", warn=True)
            return
        span, keyword = unnamed[0][0].span, "dim" if "torch" in function.module else "axis"
        unnamed[0][:0] = [Piece("name", keyword, span), Piece.op("=", span)]
    for part in parts:
        if len(part) == 3 and part[0].text in ("axis", "dim") and part[2].text in tuple("0123456"):
            own = max(int(part[2].text) - 1, 0)
            doubtful = name != "concat" and (part[2].text == "0" or function.module.endswith(("np.", "numpy.")))
            advice = "the batch is not counted; a negative axis is read as written"
            source.guess(extent(part), f"axis {own} of each sample", advice, warn=doubtful)
            part[2] = replace(part[2], text=str(own))
    bracket.items = joined(parts, ",", bracket.span)


def gives_pair(done: list[Piece]) -> bool:
    """Whether the last operand is PyTorch's `max` along an axis, whose values come with their places."""
    call = done[-1].items if done and done[-1].is_group("") else done[-2:]
    has_axis = len(call) == 2 and any(item.text in ("dim", "axis") for item in call[1].items)
    return has_axis and call[0].text in ("max", "min")


def _check_chain(receiver: Piece) -> None:
    """Methods nest without brackets that would count towards the limit."""
    depth = 1
    while receiver.items:
        receiver, depth = receiver.items[-1] if receiver.text == "" else receiver.items[0], depth + 1
        check_nesting(depth, receiver.span)


@rule(SPELLING, r"y = a + x \bmod 2", "y = a + mod(x, 2)", leaves=r"y = (a + x) \bmod 2")
def remainder_of_one_term(pieces: list[Piece], source: Source) -> list[Piece]:
    """`mod` and `//` take the product before them and the factors side by side after them. R's `%%` takes one."""
    signs = [piece for piece in pieces if piece.kind == "op" and piece.text in _DIVISIONS]
    if not signs:
        return pieces
    done, *rest = split(pieces, lambda piece: piece.is_op(*_DIVISIONS))
    check_nesting(len(rest), extent(signs))
    for part, sign in zip(rest, signs, strict=True):
        start, end = len(done), 0
        while _is_in_term(done, start - 1) or (at(done, start - 1).is_op(*PRODUCTS) and sign.text != "%%"):
            start -= 1
        while _is_factor(at(part, end)):
            end += 1
        if start == len(done) or not end:
            raise FormulaError(f"{source.quote(sign.span)} needs a value on each side", at=sign.span)
        span = done[start].span | part[end - 1].span
        if at(done, start - 1).is_op("+", "-") and source.latex:
            source.guess(span, "one term", "bracket all that is to be divided", warn=True)
        top, bottom = done[start:], part[:end]
        quotient = [Piece.group("", top, span), Piece.op("/", sign.span), Piece.group("", bottom, span)]
        function, arguments = ("floor", [quotient]) if sign.text == "//" else ("mod", [top, bottom])
        done = [*done[:start], Piece.call(function, arguments, span, top[0].spaced), *part[end:]]
    return done


def _is_in_term(pieces: list[Piece], index: int) -> bool:
    """Whether the piece is a factor, or the sign of one."""
    return _is_factor(at(pieces, index)) or (at(pieces, index).is_op("-") and not at(pieces, index - 1).ends_operand)


def _is_factor(piece: Piece) -> bool:
    return piece.starts_operand or piece.ends_operand
