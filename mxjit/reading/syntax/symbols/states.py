"""Decides which symbols are the states of differential equations, and what their variable is."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import GREEK, function_named, is_wordlike
from mxjit.reading.rules import ROLE, rule
from mxjit.reading.syntax.pieces import Piece, at, has_op, levels, within
from mxjit.reading.syntax.symbols.passage import Passage
from mxjit.reading.syntax.symbols.quotients import DOTS, Use


def states_of_quotients(quotients: list[Use], uses: list[Use], text: Passage) -> tuple[Piece | None, set[str]]:
    """`dS/dt` is a derivative if S stands elsewhere, or is to be predicted. So then is every other by the same t."""

    def stands_in(state: Use, use: Use) -> bool:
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


def _is_predicted(use: Use, text: Passage) -> bool:
    """A column of the derivative itself, such as `x'`, is what its equation predicts."""
    predicted, (stem, _, label) = text.source.predicted, use.key.partition("_")
    marks = ("prime", "prime_prime", *DOTS)
    own = {"_".join(filter(None, parts)) for mark in marks for parts in ((stem, mark, label), (stem, label, mark))}
    own |= {f"d{use.key}_d{use.variable.text}"} if use.variable else set()
    return use.key in predicted and own.isdisjoint(predicted)


def _is_condition(use: Use) -> bool:
    """`S(0) = …`, `S'(t_0) = …` and `S(t = 0) = …`, but not `S(t) = …`."""
    point = use.bracket.items if use.bracket and use.is_left_side else []
    return any(each.kind == "number" or each.texts == ["0"] for each in point) and not has_op(point[1:], "+", "-", ",")


@rule(ROLE, "y' = -k y; y(0) = 1", "dy/dt = -k y; y(0) = 1", leaves="x' = a x + b")
def primes_are_derivatives(
    uses: list[Use], variable: Piece | None, states: set[str], text: Passage
) -> tuple[Piece | None, set[str]]:
    """`S'` and `Ṡ` are derivatives by t where S has a starting condition, or is the column to predict.

    So is then any other on a left side, unless it stands there alone and another equation reads it, as `k' = …` may.
    """
    equations = text.equations()
    marked = [replace(use, symbol=last_letter(use, text.source.names)) for use in uses if use.order]
    stated = [use for use in marked if any(use.span.end <= _end_of_left(each, use.span) for each in equations)]
    started = {use.key for use in uses if _is_condition(use) and any(use.level is each for each in equations)}
    plain = (each for each in equations if not any(use.level is each for use in stated))
    read = {use.key for each in plain for use in marked if any(use.level is level for level in levels(each))}
    predicted = {use.key for use in stated if _is_predicted(use, text) and not (use.is_left_side and use.key in read)}
    found = {use.key for use in marked if use.key in started} | predicted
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
        warn = may_be_x or not (started or "t" in text.source.names)
        text.source.guess(variable.span, "a derivative by t", "write it as in dy/dx for another", warn=warn)
    return variable, states | found


def _end_of_left(equation: list[Piece], span: Span) -> int:
    """Where the left side ends, if the equation holds this place."""
    is_inside = has_op(equation, "=") and equation[0].span.start <= span.start
    return next(piece.span.start for piece in equation if piece.is_op("=")) if is_inside else -1


def last_letter(use: Use, names: Set[str]) -> list[Piece]:
    """The x of `mx''`. A word that stands alone on a left side, or is known, is one name."""
    word, *scripts = use.symbol
    is_whole = word.kind == "name" or word.text in (*names, *GREEK) or is_wordlike(word.text) or use.is_left_side
    return use.symbol if is_whole or at(use.level, use.start).items else [word.cut(len(word.text) - 1)[1], *scripts]
