"""Marks the derivatives of states (`dS/dt`, `S'`, `Ṡ`) and their values at a time as calls."""

from __future__ import annotations

from collections.abc import Iterator, Set
from copy import deepcopy
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import GREEK, SYMBOL_FUNCTIONS, function_named
from mxjit.reading.rules import ROLE, SPELLING, rule
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, levels, split, within
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.symbols.passage import Passage
from mxjit.reading.syntax.symbols.quotients import Use, is_fraction, quotients_in, symbol_at, uses_in
from mxjit.reading.syntax.symbols.sides import declare_names
from mxjit.reading.syntax.symbols.states import last_letter, primes_are_derivatives, states_of_quotients

_MAX_ORDER = 9


def mark_derivatives(text: Passage) -> None:
    """Each becomes a call of `derivative`, and `h(1)` one of `at`."""
    text.find_levels()
    names = set(text.source.names)  # a dx or a dt among them is no differential
    declare_names(replace(text, source=replace(text.source, names=names)))
    quotients = [use for level in text.levels for use in quotients_in(level, names)]
    is_marked = any(piece.is_op("'") or piece.text.endswith("dot") for level in text.levels for piece in level)
    if courses := text.source.courses:
        _Marker(text, Piece("name", next(iter(courses.values())), Span(0, 0)), set(courses), quotients).run()
    elif quotients or is_marked:
        uses = [use for level in text.levels for use in uses_in(level, quotients)]
        variable, states = states_of_quotients(quotients, uses, text)
        variable, states = primes_are_derivatives(uses, variable, states, text)
        if variable is not None:
            _Marker(text, variable, states, quotients).run()
    for level in text.levels:
        _other_derivatives(level, names, text.source)


class _Marker:
    def __init__(self, text: Passage, variable: Piece, states: set[str], quotients: list[Use]) -> None:
        self.text, self.source, self.variable, self.states = text, text.source, variable, states
        self.quotients = {(id(each.level), each.start): each for each in quotients}
        lefts = [use for each in text.equations() if (use := symbol_at(each, 0)) and use.is_left_side]
        # What the formula defines, and those of them that it writes as functions of the variable.
        self.signals = {use.key for use in lefts if not use.order and self._is_variable(use.bracket)} - states
        self.defined = {use.key for use in lefts if not use.order and not use.bracket}
        self.functions = {use.key for use in lefts if use.bracket} - self.signals - states

    def run(self) -> None:
        self.source.names.update(self.states, (name.partition("_")[0] for name in self.states))
        for statement in self.text.statements:
            statement.pieces = self._marked(statement.pieces, is_equation=statement.role == "equation")
        self.text.statements[:] = [part for each in self.text.statements for part in _unchained(each)]
        for equation in self.text.equations():
            if (left := split(equation, "=")[0])[1:] and _has_call(left, "derivative"):
                equation[: len(left)] = [Piece.group("", left)]  # or the kx of `mx'' + kx = 0` would be a name
        self.text.find_levels()

    def _is_variable(self, bracket: Piece | None) -> bool:
        return bracket is not None and bracket.texts == [self.variable.text]

    def _marked(self, level: list[Piece], *, is_equation: bool = False) -> list[Piece]:
        done: list[Piece] = []
        index = 0
        while index < len(level):
            piece = level[index]
            use = self.quotients.get((id(level), index)) or self._known_at(level, index)
            if use is None:
                done.append(replace(piece, items=self._marked(piece.items)) if piece.kind != "sub" else piece)
                index += 1
                done += self._sigma_is_a_rate(piece, at(level, index)) if piece.text == "sigma" else []
                continue
            if use.variable is None and piece.kind == "word" and len(use.symbol[0].text) < len(piece.text):
                done.append(piece.cut(len(piece.text) - 1)[0])
            name = replace(use.symbol[0], kind="name", spaced=piece.spaced, written="[" if piece.text == "[" else "")
            value, index = [name, *use.symbol[1:]], use.end
            if use.order > _MAX_ORDER:
                raise FormulaError(f"the highest derivative that can be solved for is the {_MAX_ORDER}th", at=use.span)
            if use.order:
                parts = [value, [replace(self.variable, span=use.span)], [Piece.number(use.order, use.span)]]
                value = [Piece.call("derivative", parts, use.span, piece.spaced)]
            if use.bracket and self._is_variable(use.bracket) and (use.order or (is_equation and use.is_left_side)):
                index += 1
            elif use.bracket and self._bracket_is_time(use, use.bracket):
                time = self._marked(split(use.bracket.items, "=")[-1])
                value, index = [Piece.call("at", [value, time], use.span | use.bracket.span, piece.spaced)], index + 1
            done += value
        return done

    def _known_at(self, level: list[Piece], index: int) -> Use | None:
        """A state, or a definition without a prime."""
        if (use := symbol_at(level, index)) is None:
            return None
        for each in (use, replace(use, symbol=last_letter(use, self.source.names))):
            is_function = function_named(use.symbol[0].text) and each is not use
            is_plain = each.bracket is None and not each.order and each is not use
            is_known = each.key in self.states or (each.key in self.signals | self.defined and not each.order)
            if is_known and not is_function and not is_plain:
                return each
        letter, bracket = use.symbol[0].text, use.bracket
        is_free = use.key not in (*self.functions, *self.source.functions, *SYMBOL_FUNCTIONS, "H", "Theta")
        if bracket and self._is_variable(bracket) and is_free and (len(letter) == 1 or letter in GREEK):
            help = f"give it an equation, as in {use.key}(t) = a if t < 2 else 0, or write {use.key} for a constant"
            raise FormulaError(f"nothing says how {use.key} changes", at=use.span | bracket.span, help=help)
        return None

    @rule(SPELLING, "dx/dt = σ(y - x); dy/dt = -y", "dx/dt = σ·(y - x); dy/dt = -y", leaves="dx/dt = σ(a - x)")
    def _sigma_is_a_rate(self, sigma: Piece, bracket: Piece) -> list[Piece]:
        """σ before the difference of two states is a factor, as in Lorenz's equations."""
        uses = [symbol_at(part, 0) for part in split(bracket.items, "-")] if bracket.is_group("(") else []
        if len(uses) != 2 or not all(use and use.end == len(use.level) and use.key in self.states for use in uses):
            return []
        self.source.guess(sigma.span | bracket.span, "a product", "write sigmoid(…) for the function")
        return [Piece.op("·", sigma.span)]

    @rule(SPELLING, "dh/dt = -h; h(0) = x; y = h(T)", "y = x exp(-T)", leaves="dh/dt = h(1 - h); h(0) = x")
    def _bracket_is_time(self, use: Use, bracket: Piece) -> bool:
        """A bracket straight after a state is a time if it holds no state and no sum, or starts with t."""
        items, is_state = bracket.items, use.key in self.states
        if use.key in self.signals or self._is_variable(bracket) or (is_state and use.is_left_side):
            return True
        if has_op(items, "=") or (len(items) == 1 and items[0].kind == "number"):
            return True
        uses = (symbol_at(level, index) for level in levels(items) for index in range(len(level)))
        has_state = any(each and self.states & {each.key, *each.symbol[0].text} for each in uses)
        is_shifted = items[0].text == self.variable.text and at(items, 1).is_op("+", "-")
        is_term = is_state and not has_op(items[1:], "+", "-") and not has_state
        is_close = not bracket.spaced or is_symbol(items) or (is_shifted and self.source.latex)
        if is_time := (is_shifted or is_term) and is_close:
            span, advice = use.span | bracket.span, "put · before the bracket for a product"
            if is_lag := is_shifted and items[1].is_op("-"):
                advice = "it is solved backwards before its start, so put max(…, 0) around the time of a lag"
            self.source.guess(span, f"{use.key} at that time", advice, warn=is_lag)
        return is_time


def _unchained(statement: Statement) -> Iterator[Statement]:
    """`v = dx/dt = k x` and `x(0) = y(0) = 1` are two equations each."""
    pieces = statement.pieces
    while statement.role == "equation" and len(sides := split(pieces, "=")) > 2:
        left, middle = sides[:2]
        if not (_has_call(middle, "derivative", "at") or (_has_call(left, "derivative", "at") and is_symbol(middle))):
            break
        if any(piece.kind == "keyword" for piece in middle):
            break
        yield Statement("equation", [*left, pieces[len(left)], *deepcopy(middle)])
        pieces = pieces[len(left) + 1 :]
    yield replace(statement, pieces=pieces)


def _has_call(side: list[Piece], *functions: str) -> bool:
    return any(piece.kind == "function" and piece.text in functions for piece in within(side))


def _other_derivatives(level: list[Piece], names: Set[str], source: Source) -> None:
    """What looks like a derivative, but is of no state."""

    def is_differential(part: list[Piece]) -> bool:
        first = part[0]
        spelt = first.is_letters and first.text[0] == "d" and len(first.text) <= 2 and first.text not in names
        return spelt and not has_op(part, "+", "-", "*", "·") and at(part, 1).kind != "sub"

    for index in reversed(range(len(level))):
        top, bottom, start, end = level[index - 1 : index], level[index + 1 : index + 2], index - 1, index + 2
        is_top = _is_two_letters(at(top, 0)) or (at(top, 0).text == "d" and at(level, end).is_group("(", "["))
        if is_fraction(level[index]):
            top, bottom, start, end = level[index].items[0].items, level[index].items[2].items, index, index + 1
        elif not (level[index].is_op("/") and is_top and at(bottom, 0).text in ("dt", "dx")):
            continue
        if is_differential(top) and is_differential(bottom) and (len(bottom[0].text) == 2 or at(bottom, 1).is_letters):
            span = extent(level[start:end])
            level[start:end] = [_rate_as_result(top, bottom, span, level[end:], source)]


def _is_two_letters(piece: Piece) -> bool:
    return piece.kind == "word" and len(piece.text) == 2


@rule(ROLE, r"\frac{dP}{dt} = a x", "v = a x", leaves=r"y = \frac{d P}{x}")
def _rate_as_result(top: list[Piece], bottom: list[Piece], span: Span, rest: list[Piece], source: Source) -> Piece:
    """On the left of an equation, in a formula that lacks P, `dP/dt` only names the result."""
    above, below = ("".join(piece.text for piece in within(part) if piece.is_letters) for part in (top, bottom))
    if not at(rest, 0).is_op("=") or any(above[1:] in piece.text for piece in within(rest) if piece.is_letters):
        help = (
            "a differential equation has the derivative of one symbol, and that symbol itself or its start, as S(0) = 1"
        )
        raise FormulaError(f"{source.quote(span)} is a derivative, but of no state", at=span, help=help)
    source.guess(span, "the name of the result", f"nothing is integrated unless {above[1:]}(0) is given", warn=True)
    return Piece("name", f"{above}_{below}", span)
