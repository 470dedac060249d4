"""Decides whether a symbol before a bracket is a function or a factor."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import FUNCTION_LETTERS, GREEK, LAYERS, SYMBOL_FUNCTIONS, TRANSFORMS, function_named
from mxjit.reading.syntax.labels import count_labels, key_at
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, levels, past_scripts, split
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.symbols.customs import Use, customary
from mxjit.reading.syntax.symbols.idioms import INDEX_LETTERS, as_subscript
from mxjit.reading.syntax.symbols.left_sides import left_bracket, signature_of, without_link
from mxjit.reading.syntax.symbols.lost_superscripts import restore_powers
from mxjit.reading.syntax.symbols.positions import read_cells, read_entries, read_steps

_FOR_A_PRODUCT = "put · before the bracket for a product"


class Calls:
    def __init__(self, statements: list[Statement], source: Source) -> None:
        self.source = source
        everything = [level for statement in statements for level in levels(statement.pieces)]
        self.has_layers = any(
            piece.kind == "function" and piece.text != "LN" and function_named(piece.text) in LAYERS
            for level in everything
            for piece in level
        )
        uses = [pair for level in everything for pair in pairwise([*level, at(level, -1)]) if pair[0].kind == "name"]
        self.called = {piece.text for piece, after in uses if after.is_group("(", "[")}
        self.bare = {piece.text for piece, after in uses if after.kind != "sub" and not after.is_group("(", "[")}
        restore_powers(everything, source)
        equations = [statement for statement in statements if statement.role == "equation"]
        self._read_expectations(equations, everything)
        for equation in equations:
            equation.pieces = without_link(equation.pieces, source)
        read_cells(everything, source)
        read_steps(equations, everything, source)
        self.defined = {name for equation in equations for name in self._mark_signatures(equation)}
        read_entries(everything, self.defined, source)
        # Of the equation being resolved: the function that it defines, and that function's arguments.
        self.own: set[str] = set()
        self.arguments: set[str] = set()

    def _read_expectations(self, equations: list[Statement], everything: list[list[Piece]]) -> None:
        """`E(…)` is an expectation if a left side has it around a symbol that stands nowhere else."""
        brackets = (left_bracket(each.pieces) for each in equations if key_at(each.pieces, 0) == "E")
        lone = [key_at(each.items, 0) for each in brackets if each and past_scripts(each.items, 1) == len(each.items)]
        if not lone or sum(key_at(level, index) == lone[0] for level in everything for index in range(len(level))) > 1:
            return
        for level in everything:
            for index, (piece, bracket) in enumerate(pairwise(level)):
                if (piece.kind, piece.text) == ("name", "E") and bracket.is_group("(") and not bracket.spaced:
                    self.source.guess(piece.span | bracket.span, "a mean", "write E·(…) for a product")
                    level[index] = replace(piece, kind="function", text="mean")

    def _mark_signatures(self, equation: Statement) -> list[str]:
        sides = split(equation.pieces, lambda piece: piece.is_op("="))
        if not any(piece.kind == "group" for side in sides[:-1] for piece in side):
            return []
        used = {key_at(level, index) for level in levels(sides[-1]) for index in range(len(level))}
        if function_named(at(sides[0], 0).text) not in TRANSFORMS:
            used |= {piece.text for level in levels(sides[-1]) for piece in level if piece.kind == "name"}
        names: list[str] = []
        position = 0
        for number, side in enumerate(sides[:-1][:2]):
            if signature := signature_of(side, used, is_first=number == 0):
                equation.pieces[position : position + len(side)] = side = signature
                names += (piece.text for piece in signature if piece.kind == "signature")
            position += len(side) + 1
        return names

    def resolve(self, statement: Statement) -> list[Piece]:
        self.own = {piece.text for piece in statement.pieces if piece.kind == "signature"}
        brackets = (after for piece, after in pairwise(statement.pieces) if piece.kind == "signature")
        self.arguments = {item.text for bracket in brackets for item in bracket.items}
        return self._level(statement.pieces)

    def _level(self, pieces: list[Piece]) -> list[Piece]:
        done: list[Piece] = []
        skip = 0
        for index, piece in enumerate(pieces):
            if skip:
                skip -= 1
            elif piece.kind in ("name", "function"):
                meant = self._callee(pieces, index)
                skip = (
                    count_labels(pieces, index)
                    if meant.kind == "defined" and key_at(pieces, index) == meant.text
                    else 0
                )
                done.append(meant)
            else:
                if piece.items and at(done, len(done) - 1).kind != "signature":
                    piece.items = self._level(piece.items)
                done.append(piece)
        return done

    def _callee(self, pieces: list[Piece], index: int) -> Piece:
        piece, end = pieces[index], past_scripts(pieces, index + 1)
        bracket, name = at(pieces, end), key_at(pieces, index)
        if bracket.is_group("(", "[") and name in self.defined and name not in self.own:
            return Piece("defined", name, extent(pieces[index : index + 1 + count_labels(pieces, index)]), piece.spaced)
        if piece.kind == "function":
            return replace(piece, text=self._builtin(piece))
        if not bracket.is_group("(", "[") and not (bracket.is_group(r"\{") and piece.text in SYMBOL_FUNCTIONS):
            return piece
        span, scripts = piece.span | bracket.span, pieces[index + 1 : end]
        if piece.text in self.defined - self.own and [script.text in INDEX_LETTERS for script in scripts] == [True]:
            pieces[index + 1 : end + 1] = [bracket, *scripts]  # g_i(x) is an entry of g(x)
            self.source.guess(span, f"an entry of {piece.text}(…)", f"define {name} if it is another function")
            return replace(piece, kind="defined")
        if self._is_value_at_point(piece, name, bracket):
            self.source.guess(span, "a symbol of its own", _FOR_A_PRODUCT)
            pieces[end] = as_subscript(bracket)
            return piece
        if custom := customary(self._use(pieces, index, end), self.source):
            if custom.guess:
                self.source.guess(span, custom.guess, _FOR_A_PRODUCT, warn=custom.warn)
            return replace(piece, kind="function", text=custom.function)
        if bracket.text == "(":
            self._check_factor(pieces, index, end)
        return piece

    def _use(self, pieces: list[Piece], index: int, end: int) -> Use:
        symbol, before, after = pieces[index], at(pieces, index - 1), at(pieces, end + 1)
        is_factor = before.ends_operand or after.starts_operand or has_op([before, after], "·", "*", "×")
        is_free = symbol.text not in self.bare and (
            symbol.text in SYMBOL_FUNCTIONS or symbol.text not in self.source.names
        )
        scripts, is_own = pieces[index + 1 : end], symbol.text in self.own
        return Use(symbol, scripts, pieces[end], is_factor, is_free, is_own, self.arguments, self.called)

    def _is_value_at_point(self, piece: Piece, name: str, bracket: Piece) -> bool:
        """`N(0)` and `G(∞)`, which nobody would write for a product, and `N(1)` in the equation of N."""
        point = bracket.items[0].text if bracket.text == "(" and len(bracket.items) == 1 else ""
        if name in self.own:
            return point.isdigit() or point == "∞"
        return point in ("0", "∞") and piece.text not in SYMBOL_FUNCTIONS

    def _builtin(self, piece: Piece) -> str:
        if piece.text == "LN" and not (self.has_layers or piece.upright):
            self.source.guess(piece.span, "the natural logarithm", "write LayerNorm for the layer")
            return "log"
        return function_named(piece.text) or library_name(piece.text) or piece.text

    def _check_factor(self, pieces: list[Piece], index: int, end: int) -> None:
        """Refuses a product that can only be meant as a call, and marks one that may be."""
        piece, name, bracket = pieces[index], key_at(pieces, index), pieces[end]
        span = piece.span | bracket.span
        raised = [item.text for script in pieces[index + 1 : end] if script.kind == "sup" for item in script.items]
        if raised == ["-", "1"] and piece.text in FUNCTION_LETTERS:
            advice = "if it is an inverse function, write that function out"
            self.source.guess(span, "a reciprocal times the bracket", advice, warn=True)
        if raised:
            return
        if name.removesuffix("_prime") in self.defined - self.own:
            raise FormulaError(f"{piece.text[:-6]}' is a derivative, which a formula cannot hold", at=piece.span)
        lone = at(bracket.items, 0).kind == "name" and all(item.kind == "sub" for item in bracket.items[1:])
        likely = piece.text in FUNCTION_LETTERS and name not in self.source.names
        takes_argument = not bracket.spaced and at(bracket.items, 0).text in self.arguments
        activation = likely and _holds_layer(bracket.items)
        if (
            has_op(bracket.items, ",", ";", "|")
            or activation
            or (lone and (likely or takes_argument or name in self.own))
        ):
            define = f"define it, as in {name}(z) = …, or write {name}*(…) for a product"
            problem = f"{name} is defined in terms of itself" if name in self.own else f"unknown function {name}"
            raise FormulaError(problem, at=piece.span, help=define)
        # Nobody brackets a product only to multiply it, unless a coefficient or a weight stands before it.
        needless = not (bracket.spaced or at(pieces, end + 1).is_script) and all(
            item.is_letters or item.is_script or item.kind == "number" for item in bracket.items
        )
        weighs = piece.text in ("W", "U", "V", *GREEK) or piece.text.islower() or name in self.source.names
        may_activate = piece.text.islower() and name not in self.source.names and _holds_layer(bracket.items)
        if lone or likely or (needless and not weighs) or (may_activate and not bracket.spaced):
            alternative = f"if {name} is a function, define it, as in {name}(z) = …"
            self.source.guess(span, "a product", alternative, warn=likely or not bracket.spaced)


def _holds_layer(items: list[Piece]) -> bool:
    """Whether the pieces are like `Wx + b`, `wᵀx` or `Σ w_i x_i`, which activations are applied to."""
    matrix = any(item.text == "W" and item.kind == "name" for item in items) and len(items) > 1
    return matrix or has_op(items, "ᵀ", "@") or any(item.kind == "reduction" for item in items)
