"""Rewrites what is Python's own: unpacking, and calls of submodules."""

from __future__ import annotations

import re
from copy import deepcopy
from dataclasses import replace
from itertools import groupby, pairwise

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import FUNCTIONS, function_named
from mxjit.reading.rules import ROLE, STRUCTURE, rule
from mxjit.reading.syntax.labels import key_at
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, joined, last, on_lines, split
from mxjit.reading.syntax.programs.arrays import without_array_calls

_LINEAR = re.compile(
    r"(\w+_)?(fc|lin|linear|dense|proj|layer|hidden|head|out|output|classifier|[wW][qkvo]?|l(?=[0-9]))(?![a-z])\w*"
)
_NORM = re.compile(r"(ln|norm)(?![a-z])\w*")
_DROPOUT = re.compile(r"(\w+_)?drop(out)?_?[0-9]*")
_NORMS = {"layer_norm": "standardize_last", "rms_norm": "rescale_last"}
_UNPACK = "write it as in a, b = h.chunk(2, dim=-1)"


def without_python(pieces: list[Piece], source: Source) -> list[Piece]:
    for keyword, name in pairwise(pieces):
        if source.program and keyword.text == "class" and name.is_letters:
            advice = "paste its forward alone, and give sizes with hidden=… or shapes=…"
            raise FormulaError("a class cannot be read", at=keyword.span | name.span, help=advice)
    defined = {name.text for keyword, name in pairwise(pieces) if keyword.text == "def"}
    return _with_layers(_unpacked(without_array_calls(pieces, source), source), defined, source)


def _unpacked(pieces: list[Piece], source: Source) -> list[Piece]:
    """`t, T = X`, `a, b = 1, 2` and `a, b = h.chunk(2, dim=-1)` become one equation for each name."""
    if not has_op(pieces, ","):
        return pieces
    done: list[Piece] = []
    for is_break, run in groupby(pieces, lambda piece: piece.kind == "break"):
        line = list(run)
        done += line if is_break else on_lines(_assignments(line, source))[:-1]
    return done


def _assignments(line: list[Piece], source: Source) -> list[list[Piece]]:
    sides = [split(side, ",") for side in split(line, "=")]
    if len(sides) != 2 or len(sides[0]) < 2 or not all(map(is_symbol, sides[0])) or has_op(line, "...", ";"):
        return [line]
    (names, values), span = sides, extent(line)
    equals = Piece.op("=", span)
    if len(values) == len(names) and all(values):
        reads = set(re.findall(r"\w+", source.text[values[0][0].span.start : span.end]))
        at_once = any(source.quote(extent(name)) in reads for name in names)  # as in a, b = b, a + b
        return [line] if at_once else [[*name, equals, *value] for name, value in zip(names, values, strict=True)]
    count, *places = (Piece.number(number, span) for number in (len(names), *range(len(names))))
    if len(values) == 1 and (whole := _axis_of_chunk(values[0], len(names), source)):
        both = Piece("name", "_".join(source.quote(extent(name)) for name in names), span)
        parts = (Piece.call("chunk", [[replace(both)], [place], [count]], span) for place in places)
        return [[both, equals, *whole], *([*name, equals, part] for name, part in zip(names, parts, strict=True))]
    if len(values) > 1 or source.latex or not is_symbol(values[0]):
        return [line]
    if _unpacked_inputs(names, span, source):
        return []
    space = [Piece.op("∈", span), Piece("name", "R", span), Piece("sup", "", span, items=[count])]
    entries = (Piece.call("entry", [deepcopy(values[0]), [place]], span) for place in places)
    return [[*values[0], *space], *([*name, equals, entry] for name, entry in zip(names, entries, strict=True))]


@rule(ROLE, "t, T = X\ny = a*t + b/T", "y = a*t + b/T", leaves="u, v = t\ny = u*v + T", inputs=["t", "T"])
def _unpacked_inputs(names: list[list[Piece]], span: Span, source: Source) -> bool:
    """`t, T = X` only lists the inputs if they are known by those names. Otherwise it takes the entries of X."""
    given = [key_at([replace(name[0], kind="name"), *name[1:]], 0) in source.names for name in names]
    if any(given):
        source.guess(span, "a list of the inputs, found by name", "rename them to go by position", warn=not all(given))
    return any(given)


@rule(STRUCTURE, "u, v = x.chunk(2)\ny = u*v", "y = x[:2]*x[2:]", leaves="u, v = 1, x\ny = u*v", data={"x": (4,)})
def _axis_of_chunk(value: list[Piece], count: int, source: Source) -> list[Piece] | None:
    """`chunk` and `np.split` cut the last axis into equal parts."""
    name, bracket = last(value, 1), last(value)
    if name.text != "chunk" and not (name.text == "split" and name.module and "torch" not in name.module):
        return None
    arguments = split(bracket.items, ",")
    whole, *options = arguments if name.module else [value[:-3], *arguments]
    stated = ["".join(piece.text for piece in option).rpartition("=")[2] for option in options]
    if not whole or stated[:1] != [str(count)] or stated[1:] not in ([], ["1"], ["-1"]):
        raise FormulaError(f"expected {count} equal parts of the last axis", at=extent(value), help=_UNPACK)
    if stated[1:] != ["-1"]:
        source.guess(name.span | bracket.span, "cutting the last axis", "slice to cut another", warn=True)
    return whole


def _with_layers(pieces: list[Piece], defined: set[str], source: Source) -> list[Piece]:
    """A module's `forward` calls layers that were made elsewhere, so only their names say what they are."""
    done: list[Piece] = []
    for piece in pieces:
        piece.items = piece.items and _with_layers(piece.items, defined, source)
        if piece.text == "chunk" and (piece.module or last(done).is_op(".")):
            raise FormulaError("each part of a chunk needs a name", at=piece.span, help=_UNPACK)
        function = last(done)
        if piece.is_group("(") and function.text in _NORMS and function.module.endswith(("F.", "functional.")):
            value, *rest = split(piece.items, ",")  # the shape is taken to be the last axis
            function.text, piece.items = _NORMS[function.text], joined([value, *rest[1:]], ",", piece.span)
        start = len(done) - 1
        while piece.is_group("(") and at(done, start).kind in ("sub", "number"):
            start -= 1
        if piece.is_group("(") and at(done, start).module == "self." and done[start].text not in defined:
            done[start:] = _layer_by_name(done[start:], piece, source)
        else:
            done.append(piece)
    return done


@rule(STRUCTURE, "y = self.ln(x)", "y = LayerNorm(x)", leaves="y = self.tanh(x)")
def _layer_by_name(attribute: list[Piece], bracket: Piece, source: Source) -> list[Piece]:
    """In a module's `forward`, `self.fc1` is a linear layer, `self.ln` is LayerNorm and `self.drop` is Dropout."""
    name, span = source.quote(extent(attribute)), attribute[0].span | bracket.span
    define = f"define it, as in {name}(z) = …, and call it without self."
    if _LINEAR.fullmatch(name) and not has_op(bracket.items, ","):
        source.guess(span, "a linear layer with a bias", define, warn=True)
        weight, bias = ([Piece("name", f"{name}_{part}", extent(attribute))] for part in ("weight", "bias"))
        return [Piece.call("affine", [bracket.items, weight, bias], span, attribute[0].spaced)]
    if _NORM.fullmatch(name):
        source.guess(span, "LayerNorm", define, warn=True)
        labels = (piece for piece in attribute if piece.kind == "sub")
        return [replace(attribute[0], kind="function", text="LayerNorm"), *labels, bracket]
    if _DROPOUT.fullmatch(name):
        source.guess(span, "Dropout at its default rate", "write Dropout(x, p) for another")
        return [replace(attribute[0], kind="function", text="Dropout"), bracket]
    if function_named(attribute[0].text) is None:
        raise FormulaError(f"it is not clear what self.{name} computes", at=extent(attribute), help=define)
    return [attribute[0], bracket] if function_named(attribute[0].text) in FUNCTIONS else [*attribute, bracket]
