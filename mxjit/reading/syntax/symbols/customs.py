"""Letters that stand for a function by custom: `σ(x)`, `Γ(x)`, `N(x | μ, σ²)`, `B(a, b)`, `H(t - t₀)`."""

from __future__ import annotations

from dataclasses import dataclass

from mxjit.language.vocabulary import SYMBOL_FUNCTIONS
from mxjit.reading.syntax.labels import key_at
from mxjit.reading.syntax.pieces import Piece, Source, applied, at, has_op, joined, levels, past_scripts, split


@dataclass(frozen=True, slots=True)
class Use:
    """A symbol before a bracket, with what the rest of the formula says about it."""

    symbol: Piece
    scripts: list[Piece]
    bracket: Piece
    is_factor: bool  # something multiplies it
    is_free: bool  # it stands nowhere without a bracket, and is no given or defined name
    is_own: bool  # the equation defines it
    arguments: set[str]  # of the equation
    called: set[str]  # every symbol that stands before a bracket


@dataclass(frozen=True, slots=True)
class Custom:
    function: str
    guess: str = ""  # how to say what was read, if a product is possible too
    warn: bool = False


def customary(use: Use, source: Source) -> Custom | None:
    letter = use.symbol.text
    inverted = [item.text for script in use.scripts if script.kind == "sup" for item in script.items] == ["-", "1"]
    if letter == "sigma" and not use.scripts:
        return _sigma(use, source)
    if letter in SYMBOL_FUNCTIONS and len(use.scripts) == inverted:
        return _function(SYMBOL_FUNCTIONS[letter], is_certain=use.is_free)
    if letter not in _RULES or use.scripts or use.bracket.text != "(" or use.is_own:
        return None
    return _RULES[letter](use, source)


def _function(name: str, *, is_certain: bool) -> Custom:
    return Custom(name) if is_certain else Custom(name, f"the function {name}", warn=True)


def _sigma(use: Use, source: Source) -> Custom | None:
    """The sigmoid of inputs, weights and states. Before other symbols, σ is as often a constant."""
    items = use.bracket.items
    inside = {piece.text for level in levels(items) for piece in level if piece.is_letters}
    is_activation = any(name[0] in "xXwWzh" for name in inside)
    is_spaced = use.is_factor and use.bracket.spaced and not source.latex
    if (is_spaced or not is_activation) and _are_powers(items):
        source.guess(use.symbol.span | use.bracket.span, "a product", "write sigmoid(…) for the function", warn=True)
        return None
    is_raised = any(piece.kind == "sup" and piece.items[0].kind == "number" for piece in items)
    may_be_factor = use.is_factor and is_raised if is_activation else is_spaced or is_raised or "T" in inside
    return _function("sigmoid", is_certain=use.is_free and not may_be_factor)


def _are_powers(items: list[Piece]) -> bool:
    """`a^4 - b^4`: bare powers with no coefficient, which no sigmoid is applied to."""
    terms = split(items, lambda piece: piece.is_op("+", "-"))
    bare = (term for term in terms if len(term) > 1 and past_scripts(term, 1) == len(term))
    exponents = (at(term[-1].items, 0) for term in bare if term[-1].kind == "sup")
    return len(terms) > 1 and sum(exponent.kind == "number" for exponent in exponents) == len(terms)


def _unit_step(use: Use, source: Source) -> Custom | None:
    """`Θ(t - t_0)`, and the same with H or u where it switches another factor on."""
    letter, items = use.symbol.text, use.bracket.items
    left, *right = split(items, lambda piece: piece.is_op("-"))
    is_shifted = len(right) == 1 or (not right and letter != "u" and use.is_factor and len(left) == 1)
    if not use.is_free or use.bracket.spaced or not is_shifted or has_op(items, ",", "+"):
        return None
    variables = {"t"} if letter == "u" else {"t", "x", *use.arguments}
    switches = use.is_factor and any(len(part) == 1 and part[0].text in variables for part in (left, *right))
    return Custom("heaviside", "the unit step", warn=letter != "Theta") if switches or letter == "Theta" else None


def _beta(use: Use, source: Source) -> Custom | None:
    return Custom("beta_function") if len(_arguments(use)) == 2 else None


def _binomial(use: Use, source: Source) -> Custom | None:
    return Custom("binomial", "a binomial coefficient", warn=True) if len(_arguments(use)) == 2 else None


def _density(use: Use, source: Source) -> Custom | None:
    """`φ(z)` beside `Φ(z)`."""
    return Custom("normal_pdf", "the normal density") if use.is_free and "Phi" in use.called else None


def _normal(use: Use, source: Source) -> Custom | None:
    """`N(x | μ, σ²)`, and the `N(d)` of finance, whose d is defined."""
    bracket, arguments = use.bracket, _arguments(use)
    power = at(bracket.items, len(bracket.items) - 1)
    if len(arguments) == 3 and power.kind == "sup" and [item.text for item in power.items] == ["2"]:
        deviation = applied("abs", [arguments[2][:-1]], power.span)
        bracket.items = joined([*arguments[:2], [deviation]], ",", bracket.span)
        return Custom("normal_pdf")
    symbol = bracket.items[at(bracket.items, 0).is_op("-") :]
    of_defined = key_at(symbol, 0) in source.names - use.arguments and all(each.kind == "sub" for each in symbol[1:])
    fits = use.is_free and of_defined and not bracket.spaced
    return Custom("normal_cdf", "the normal distribution function", warn=True) if fits else None


def _gamma(use: Use, source: Source) -> Custom | None:
    """In code, which writes its products out, the word is the function; elsewhere it is the Greek letter."""
    if source.quote(use.symbol.span) != "gamma" or "gamma" in source.names:
        return None
    if source.code and not use.bracket.spaced:
        return Custom("gamma", "the gamma function", warn=not use.is_free)
    span = use.symbol.span | use.bracket.span
    source.guess(span, "a product", "write Gamma(…) for the gamma function", warn=not use.bracket.spaced)
    return None


def _transpose(use: Use, source: Source) -> Custom | None:
    """R's `t(X) %*% y`."""
    return Custom("transpose", "a transpose") if use.is_free and "%*%" in source.text else None


def _arguments(use: Use) -> list[list[Piece]]:
    return split(use.bracket.items, lambda item: item.is_op(",", ";", "|"))


_RULES = {"B": _beta, "C": _binomial, "beta": _beta, "phi": _density, "N": _normal, "gamma": _gamma, "t": _transpose}
_RULES |= dict.fromkeys(("H", "Theta", "u"), _unit_step)
