"""Decides whether a symbol before a bracket is a function or a factor."""

from __future__ import annotations

from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import FUNCTION_LETTERS, GREEK, LAYERS, SYMBOL_FUNCTIONS, function_named
from mxjit.reading.names import COUNTERS, MATRICES
from mxjit.reading.rules import SPELLING, STRUCTURE, rule
from mxjit.reading.syntax.labels import count_labels, key_at
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import Piece, at, extent, has_op, levels, past_scripts
from mxjit.reading.syntax.symbols.entries import as_subscript
from mxjit.reading.syntax.symbols.function_letters import FOR_A_PRODUCT, Use, customary_function
from mxjit.reading.syntax.symbols.passage import Passage


def resolve_calls(text: Passage) -> None:
    calls = _Calls(text)
    for statement in text.statements:
        calls.resolve(statement.pieces)


class _Calls:
    def __init__(self, text: Passage) -> None:
        self.text, self.source, self.defined = text, text.source, text.functions
        uses = [(piece.text, at(level, index + 1)) for level, index, piece in text.places("name")]
        self.spelt = {name for name, _ in uses}
        self.called = {name for name, after in uses if after.is_group("(", "[")}
        self.bare = {name for name, after in uses if after.kind != "sub" and not after.is_group("(", "[")}
        functions = {piece.text for _, _, piece in text.places("function")} - {"LN"}
        self.has_layers = any(function_named(name) in LAYERS for name in functions)
        # The bracket of each function's arguments, and all that follows it.
        self.definitions = {piece.text: level[index + 1 :] for level, index, piece in text.places("signature")}

    def resolve(self, statement: list[Piece]) -> None:
        self.own = {piece.text for piece in statement if piece.kind == "signature"}
        self.arguments = {item.text for name in self.own for item in self.definitions[name][0].items}
        self._level(statement)

    def _level(self, pieces: list[Piece]) -> None:
        for index, piece in enumerate(pieces):
            if piece.kind in ("name", "function"):
                pieces[index] = self._callee(pieces, index)
            elif piece.items and at(pieces, index - 1).kind != "signature":
                self._level(piece.items)

    def _callee(self, pieces: list[Piece], index: int) -> Piece:
        piece, end = pieces[index], past_scripts(pieces, index + 1)
        bracket, name, stem = at(pieces, end), key_at(pieces, index), key_at([piece], 0)
        if bracket.is_group("(", "[") and name in self.defined and name not in self.own:
            bracket.items = [replace(each, text=",") if each.is_op("|", "‖") else each for each in bracket.items]
            end = index + 1 + count_labels(pieces, index)
            span, pieces[index + 1 : end] = extent(pieces[index:end]), []
            return Piece("defined", name, span, piece.spaced)
        if bracket.is_group("(", "[") and stem in self.defined - self.own and self._copy_of_function(pieces, index):
            return replace(piece, kind="defined", text=stem)
        if piece.kind == "function":
            return replace(piece, text=self._ln_in_capitals(piece))
        if not bracket.is_group("(", "[") and not (bracket.is_group(r"\{") and piece.text in SYMBOL_FUNCTIONS):
            return piece
        if self._value_at_point(piece, name, bracket):
            pieces[end] = as_subscript(bracket)
        elif function := customary_function(self._use(pieces, index, end)):
            return replace(piece, kind="function", text=function)
        elif bracket.text == "(":
            self._symbol_times_bracket(pieces, index, end)
        return piece

    @rule(STRUCTURE, "f(x) = W x; y = Σ_i f_i(x)", "f(x) = W x; y = Σ_i f(x)_i", leaves="f(x) = W x; y = sum(f(x))")
    def _copy_of_function(self, pieces: list[Piece], index: int) -> bool:
        """A subscript on a function of the formula's own makes a copy with its own weights, or picks an entry.

        It is an entry if there are no weights, if the function is a softmax, if it is a Greek letter, as bases are,
        or if another letter is called on the very symbols that it was defined with.
        """
        piece, script, bracket = (at(pieces, index + step) for step in range(3))
        stem, name = key_at([piece], 0), key_at(pieces, index)
        is_built_in = piece.kind == "function" and stem not in LAYERS
        if not script.is_script or bracket.kind != "group" or name == stem or is_built_in:
            return False
        if stem not in self.definitions:
            raise FormulaError(
                f"your own function {stem} has one set of weights, so it takes no subscript", at=script.span
            )
        arguments, *body = self.definitions[stem]
        local = arguments.texts
        reads = [each for level in levels(body) for each in level if each.kind in ("name", "function", "defined")]
        symbols = {each.text for each in reads if each.kind != "function" or function_named(each.text) in LAYERS}
        has_weights = bool(symbols - {*local, *COUNTERS, *self.text.given, "e", "pi"})
        is_letter, span = len(stem) == 1 or stem in GREEK, piece.span | bracket.span
        is_softmax = function_named(at(reads, 0).text) == "softmax"
        is_value = stem in GREEK or (is_letter and local == bracket.texts)
        if script.text in COUNTERS and (is_value or is_softmax or not has_weights):
            pieces[index + 1 : index + 3] = [bracket, script]
            otherwise = f"define {name}(…) itself for a function with its own weights"
            self.source.guess(span, f"an entry of {stem}(…)", otherwise, warn=has_weights and not is_softmax)
            return True
        # The N_0 of `N_0 (1 - x)` is a number.
        is_number = name in self.source.names or script.text == "0" or bracket.spaced or has_op(bracket.items, "+", "-")
        if is_letter and is_number and script.text not in COUNTERS:
            return False
        pieces[index + 1] = replace(script, kind="sub", text=name.removeprefix(f"{stem}_"))
        otherwise = f"write {stem}(…) to share them, or {stem}(…)_i for an entry"
        self.source.guess(span, f"{stem} with weights of its own", otherwise, warn=is_letter)
        return True

    def _use(self, pieces: list[Piece], index: int, end: int) -> Use:
        symbol, before, after = pieces[index], at(pieces, index - 1), at(pieces, end + 1)
        is_factor = before.ends_operand or after.starts_operand or has_op([before, after], "·", "*", "×")
        is_named = symbol.text in self.source.names and symbol.text not in SYMBOL_FUNCTIONS
        is_free = symbol.text not in self.bare and not is_named
        scripts, is_own = pieces[index + 1 : end], symbol.text in self.own
        return Use(symbol, scripts, pieces[end], is_factor, is_free, is_own, self.arguments, self.called, self.source)

    @rule(SPELLING, "y = N(0) exp(x)", "y = N_0 exp(x)", leaves="y = N(2) exp(x)")
    def _value_at_point(self, piece: Piece, name: str, bracket: Piece) -> bool:
        """`N(0)` and `G(∞)` are symbols of their own, and so is `N(1)` in the equation of N."""
        point = bracket.items[0].text if bracket.text == "(" and len(bracket.items) == 1 else ""
        is_own = name in self.own
        fits = point.isdigit() or point == "∞" if is_own else point in ("0", "∞") and piece.text not in SYMBOL_FUNCTIONS
        if fits:
            self.source.guess(
                piece.span | bracket.span, "a symbol of its own", FOR_A_PRODUCT, warn=piece.written == " "
            )
        return fits

    @rule(SPELLING, "y = a LN(x)", "y = a log(x)", leaves="y = a ln(x)")
    def _ln_in_capitals(self, piece: Piece) -> str:
        """`LN` is the logarithm unless it is upright or the formula has a layer. Then it is LayerNorm."""
        if piece.text == "LN" and not (self.has_layers or piece.upright):
            has_weights = "W" in self.spelt and self.source.language != "Excel"
            self.source.guess(piece.span, "the natural logarithm", "write LayerNorm for the layer", warn=has_weights)
            return "log"
        if piece.text == "LN":
            self.source.guess(piece.span, "LayerNorm", "write ln for the logarithm")
        return function_named(piece.text) or library_name(piece.text) or piece.text

    @rule(SPELLING, "y = a(x) + b", "y = a x + b", leaves="y = a(x + 1) + b")
    def _symbol_times_bracket(self, pieces: list[Piece], index: int, end: int) -> None:
        """A symbol before a bracket is a factor. What can only be meant as a call is refused."""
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
        is_call = activation or (lone and (likely or takes_argument or name in self.own))
        if is_call or has_op(bracket.items, ",", ";", "|"):
            define = f"define it, as in {name}(z) = …, or write {name}*(…) for a product"
            problem = f"{name} is defined in terms of itself" if name in self.own else f"unknown function {name}"
            raise FormulaError(problem, at=piece.span, help=define)
        # Nobody brackets a product only to multiply it, unless a coefficient or a weight stands before it.
        is_term = all(item.is_letters or item.is_script or item.kind == "number" for item in bracket.items)
        is_term = is_term or (name != piece.text and not has_op(bracket.items, "+", "-"))  # J_1(πx/R)
        needless = is_term and not (bracket.spaced or at(pieces, end + 1).is_script)
        weighs = piece.text in (*MATRICES, *GREEK) or piece.text.islower() or name in self.source.names
        may_activate = piece.text.islower() and name not in self.source.names and _holds_layer(bracket.items)
        if lone or likely or (needless and not weighs) or (may_activate and not bracket.spaced):
            before = at(pieces, index - 1)
            in_form = before.is_op("ᵀ") or (before.kind == "sup" and before.items[0].text == "T")  # (x - μ)ᵀ Λ (x - μ)
            alternative = f"if {name} is a function, define it, as in {name}(z) = …"
            self.source.guess(span, "a product", alternative, warn=(likely or not bracket.spaced) and not in_form)


def _holds_layer(items: list[Piece]) -> bool:
    """Whether the pieces are like `Wx + b`, `wᵀx` or `Σ w_i x_i`, which activations are applied to."""
    matrix = any(item.text == "W" and item.kind == "name" for item in items) and len(items) > 1
    return matrix or has_op(items, "ᵀ", "@") or any(item.kind == "reduction" for item in items)
