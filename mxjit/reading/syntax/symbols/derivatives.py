"""Finds the states of differential equations, their derivatives (`dS/dt`, `S'`, `Ṡ`) and their values at a time."""

from __future__ import annotations

from collections.abc import Iterator, Set
from copy import deepcopy
from dataclasses import dataclass, replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import GREEK, SYMBOL_FUNCTIONS, function_named, is_wordlike
from mxjit.reading.rules import ROLE, SPELLING, rule
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.pieces import Piece, Source, at, extent, has_op, is_symbol, levels, split, within
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.symbols.passage import Passage
from mxjit.reading.syntax.symbols.sides import declare_names

_DOTS = {"dot": 1, "ddot": 2}
_MAX_ORDER = 9


@dataclass
class _Use:
    """A symbol with all that belongs to it, which fills `level[start:end]`."""

    level: list[Piece]
    start: int
    end: int
    symbol: list[Piece]
    order: int = 0
    # Only Leibniz's notation has one.
    variable: Piece | None = None

    @property
    def key(self) -> str:
        """The name, but without a subscript that may be an index."""
        label = label_of(at(self.symbol, 1).items)
        return self.symbol[0].text + ("" if label in (None, *"ijk") else f"_{label}")

    @property
    def span(self) -> Span:
        return extent(self.level[self.start : self.end])

    @property
    def bracket(self) -> Piece | None:
        after = at(self.level, self.end)
        return after if after.is_group("(") and after.items else None

    @property
    def is_left_side(self) -> bool:
        return not self.start and at(self.level, self.end + bool(self.bracket)).is_op("=")


def mark_derivatives(text: Passage) -> None:
    """Each becomes a call of `derivative`, and `h(1)` one of `at`."""
    text.find_levels()
    names = set(text.source.names)  # a dx or a dt among them is no differential
    declare_names(replace(text, source=replace(text.source, names=names)))
    quotients = [use for level in text.levels for use in _quotients(level, names)]
    is_marked = any(piece.is_op("'") or piece.text.endswith("dot") for level in text.levels for piece in level)
    if quotients or is_marked:
        uses = [use for level in text.levels for use in _uses(level, quotients)]
        variable, states = _of_quotients(quotients, uses, text)
        variable, states = _primes_are_derivatives(uses, variable, states, text)
        if variable is not None:
            _Marker(text, variable, states, quotients).run()
    for level in text.levels:
        _other_derivatives(level, names, text.source)


def _symbol_at(level: list[Piece], index: int) -> _Use | None:
    """`y_1`, `[S]`, `y_1'` or `ẋ`."""
    piece, end = at(level, index), index + 1
    symbol = list(piece.items) if piece.is_group("[") and is_symbol(piece.items) else [piece]
    if not symbol[0].is_letters or any(each.kind == "sup" for each in symbol):
        return None
    stem, _, accent = symbol[0].text.rpartition("_")
    order = _DOTS.get(accent, 0) if stem else 0
    symbol[0] = replace(symbol[0], text=stem) if order else symbol[0]
    while at(level, end).kind == "sub" or at(level, end).is_op("'"):
        symbol += [level[end]] if level[end].kind == "sub" else []
        order += level[end].kind == "op"
        end += 1
    return _Use(level, index, end, symbol, order)


def _uses(level: list[Piece], quotients: list[_Use]) -> Iterator[_Use]:
    """The symbols of a level, apart from those in Leibniz's quotients."""
    spans = [each.span for each in quotients]
    for index, piece in enumerate(level):
        if not any(span.start <= piece.span.start < span.end for span in spans) and (use := _symbol_at(level, index)):
            yield use


def _order_at(level: list[Piece], index: int) -> int | None:
    script = at(level, index)
    digits = "".join(script.texts) if script.kind == "sup" or script.text == "digits" else ""
    return int(digits) if len(digits) == 1 and digits.isdecimal() and int(digits) > 1 else None


def _differential(level: list[Piece], index: int, names: Set[str]) -> _Use | None:
    """`dS`, `d²x`, `d[S]` or `dS(t)`, or a lone `d`, whose symbol is empty."""
    first = at(level, index)
    if not first.is_letters or first.text[0] != "d":
        return None
    if first.text != "d":
        if first.text in (*names, *GREEK) or (first.kind == "name" and not first.upright):
            return None
        letters = first.cut(1)[1]
        use = _symbol_at([letters, *level[index + 1 :]], 0)
        return use and _Use(level, index, index + use.end, use.symbol, 1) if use and not use.order else None
    order = _order_at(level, index + 1)
    place = index + 1 + bool(order)
    if (bracket := at(level, place)).is_group("(") and is_symbol(bracket.items):
        return _Use(level, index, place + 1, bracket.items, order or 1)
    use = _symbol_at(level, place)
    symbol, end = (use.symbol, use.end) if use and not use.order else ([], place)
    return _Use(level, index, end, symbol, order or 1)


def _quotient(top: _Use | None, bottom: _Use | None) -> _Use | None:
    """The top, if the two are differentials of one order. It then ends where the bottom does."""
    if not (top and bottom and bottom.symbol) or bottom.order > 1:
        return None
    variable, *scripts = bottom.symbol
    order = _order_at(bottom.level, bottom.end - len(scripts))
    if (order or 1) != top.order or scripts[bool(order) :] or (len(variable.text) > 4 and variable.text not in GREEK):
        return None
    return replace(top, end=bottom.end - len(scripts) + bool(order), variable=replace(variable, kind="name"))


def _ends_at(top: _Use | None, end: int) -> bool:
    """It may have the `(t)` of `dS(t)` before that."""
    return top is not None and top.end + (top.bracket is not None and is_symbol(top.bracket.items)) == end


def _quotients(level: list[Piece], names: Set[str]) -> Iterator[_Use]:
    for index, piece in enumerate(level):
        found = None
        if _is_fraction(piece):
            above, below = piece.items[0].items, piece.items[2].items
            top = _differential(above, 0, names)
            found = _quotient(top, _differential(below, 0, names)) if _ends_at(top, len(above)) else None
            found = (
                replace(found, level=level, start=index, end=index + 1) if found and found.end == len(below) else None
            )
        elif piece.is_op("/"):
            tops = (_differential(level, start, names) for start in range(max(0, index - 6), index))
            found = _quotient(
                next((top for top in tops if _ends_at(top, index)), None), _differential(level, index + 1, names)
            )
        if found and not found.symbol:  # d/dt S
            after = at(level, found.end)
            operand = _symbol_at(after.items, 0) if after.is_group("(") and is_symbol(after.items) else None
            operand = replace(operand, end=found.end + 1) if operand else _symbol_at(level, found.end)
            found = replace(found, end=operand.end, symbol=operand.symbol) if operand and not operand.order else None
        if found:
            yield found


def _is_fraction(piece: Piece) -> bool:
    return piece.is_group("") and piece.texts == ["", "/", ""]


def _of_quotients(quotients: list[_Use], uses: list[_Use], text: Passage) -> tuple[Piece | None, set[str]]:
    """`dS/dt` is a derivative if S stands elsewhere, or is to be predicted. So then is every other by the same t."""

    def stands_in(state: _Use, use: _Use) -> bool:
        word, letter = use.symbol[0], state.symbol[0].text
        is_product = word.kind == "word" and not (is_wordlike(word.text) or function_named(word.text))
        return word.text == letter or (is_product and letter in word.text and word.text not in text.source.names)

    real = [each for each in quotients if _is_predicted(each, text) or any(stands_in(each, use) for use in uses)]
    variables = {each.variable.text: each.variable for each in real if each.variable}
    if len(variables) > 1:
        problem = f"there are derivatives by {' and by '.join(variables)}, but only ordinary equations can be solved"
        raise FormulaError(problem, at=real[-1].span, help="write them all in one variable")
    quotients[:] = [each for each in quotients if each.variable and each.variable.text in variables]
    return next(iter(variables.values()), None), {each.key for each in quotients}


def _is_predicted(use: _Use, text: Passage) -> bool:
    """A column of the derivative itself, such as `x'`, is what its equation predicts."""
    predicted, (stem, _, label) = text.source.predicted, use.key.partition("_")
    marks = ("prime", "prime_prime", *_DOTS)
    own = {"_".join(filter(None, parts)) for mark in marks for parts in ((stem, mark, label), (stem, label, mark))}
    own |= {f"d{use.key}_d{use.variable.text}"} if use.variable else set()
    return use.key in predicted and own.isdisjoint(predicted)


def _is_condition(use: _Use) -> bool:
    """`S(0) = …`, `S'(t_0) = …` and `S(t = 0) = …`, but not `S(t) = …`."""
    point = use.bracket.items if use.bracket and use.is_left_side else []
    return any(each.kind == "number" or each.texts == ["0"] for each in point) and not has_op(point[1:], "+", "-", ",")


@rule(ROLE, "y' = -k y; y(0) = 1", "dy/dt = -k y; y(0) = 1", leaves="x' = a x + b")
def _primes_are_derivatives(
    uses: list[_Use], variable: Piece | None, states: set[str], text: Passage
) -> tuple[Piece | None, set[str]]:
    """`S'` and `Ṡ` are derivatives by t where S has a starting condition, or is the column to predict.

    So is then any other on a left side, unless it stands there alone and another equation reads it, as `k' = …` may.
    """
    equations = text.equations()
    marked = [replace(use, symbol=_last_letter(use, text.source.names)) for use in uses if use.order]
    stated = [use for use in marked if any(use.span.end <= _end_of_left(each, use.span) for each in equations)]
    started = {use.key for use in uses if _is_condition(use) and any(use.level is each for each in equations)}
    found = {use.key for use in marked if use.key in started} | {use.key for use in stated if _is_predicted(use, text)}
    if not found and not states:
        return None, states
    for use in (use for use in stated if use.key not in found | states):
        if not (use.is_left_side and any(other.key == use.key and other not in stated for other in marked)):
            found.add(use.key)
        elif any(other.key == use.key and not other.order for other in uses):
            advice = f"give {use.key}(0) if it is a derivative"
            text.source.guess(use.span, "a name of its own, since another equation reads it", advice, warn=True)
    derivatives = [use for use in marked if use.key in found | states]
    written = (use.bracket.items[0] for use in derivatives if use.bracket and len(use.bracket.items) == 1)
    variable = variable or next((replace(each, kind="name") for each in written if each.is_letters), None)
    if variable is None:
        variable = Piece("name", "t", derivatives[0].span)
        letters = {piece.text for use in derivatives if not _is_condition(use) for piece in within(use.level)}
        may_be_x = "x" in letters - found and "t" not in letters
        text.source.guess(variable.span, "a derivative by t", "write it as in dy/dx for another", warn=may_be_x)
    return variable, states | found


def _end_of_left(equation: list[Piece], span: Span) -> int:
    """Where the left side ends, if the equation holds this place."""
    is_inside = has_op(equation, "=") and equation[0].span.start <= span.start
    return next(piece.span.start for piece in equation if piece.is_op("=")) if is_inside else -1


def _last_letter(use: _Use, names: Set[str]) -> list[Piece]:
    """The x of `mx''`. A word that stands alone on a left side, or is known, is one name."""
    word, *scripts = use.symbol
    is_whole = word.kind == "name" or word.text in (*names, *GREEK) or is_wordlike(word.text) or use.is_left_side
    return use.symbol if is_whole or at(use.level, use.start).items else [word.cut(len(word.text) - 1)[1], *scripts]


class _Marker:
    def __init__(self, text: Passage, variable: Piece, states: set[str], quotients: list[_Use]) -> None:
        self.text, self.source, self.variable, self.states = text, text.source, variable, states
        self.quotients = {(id(each.level), each.start): each for each in quotients}
        lefts = [use for each in text.equations() if (use := _symbol_at(each, 0)) and use.is_left_side]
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

    def _known_at(self, level: list[Piece], index: int) -> _Use | None:
        """A state, or a definition without a prime."""
        if (use := _symbol_at(level, index)) is None:
            return None
        for each in (use, replace(use, symbol=_last_letter(use, self.source.names))):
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
        uses = [_symbol_at(part, 0) for part in split(bracket.items, "-")] if bracket.is_group("(") else []
        if len(uses) != 2 or not all(use and use.end == len(use.level) and use.key in self.states for use in uses):
            return []
        self.source.guess(sigma.span | bracket.span, "a product", "write sigmoid(…) for the function")
        return [Piece.op("·", sigma.span)]

    @rule(SPELLING, "dh/dt = -h; h(0) = x; y = h(T)", "y = x exp(-T)", leaves="dh/dt = h(1 - h); h(0) = x")
    def _bracket_is_time(self, use: _Use, bracket: Piece) -> bool:
        """A bracket straight after a state is a time if it holds no state and no sum, or starts with t."""
        items, is_state = bracket.items, use.key in self.states
        if use.key in self.signals or self._is_variable(bracket) or (is_state and use.is_left_side):
            return True
        if has_op(items, "=") or (len(items) == 1 and items[0].kind == "number"):
            return True
        uses = (_symbol_at(level, index) for level in levels(items) for index in range(len(level)))
        has_state = any(each and self.states & {each.key, *each.symbol[0].text} for each in uses)
        is_shifted = items[0].text == self.variable.text and at(items, 1).is_op("+", "-")
        is_term = is_state and not has_op(items[1:], "+", "-") and not has_state
        is_close = not bracket.spaced or is_symbol(items) or (is_shifted and self.source.latex)
        if is_time := (is_shifted or is_term) and is_close:
            self.source.guess(
                use.span | bracket.span, f"{use.key} at that time", "put · before the bracket for a product"
            )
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
        if _is_fraction(level[index]):
            top, bottom, start, end = level[index].items[0].items, level[index].items[2].items, index, index + 1
        elif not (level[index].is_op("/") and _is_two_letters(at(top, 0)) and at(bottom, 0).text in ("dt", "dx")):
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
