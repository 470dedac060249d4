"""Letters that stand for a function by custom: `σ(x)`, `Γ(x)`, `N(x | μ, σ²)`, `B(a, b)`, `H(t - t₀)`."""

from __future__ import annotations

from dataclasses import dataclass

from mxjit.language.vocabulary import SYMBOL_FUNCTIONS
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.labels import key_at
from mxjit.reading.syntax.pieces import Piece, Source, at, has_op, joined, last, past_scripts, split, within

FOR_A_PRODUCT = "put · before the bracket for a product"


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
    source: Source

    def means(self, function: str, reading: str, *, warn: bool) -> str:
        self.source.guess(self.symbol.span | self.bracket.span, reading, FOR_A_PRODUCT, warn=warn)
        return function


def customary_function(use: Use) -> str | None:
    letter = use.symbol.text
    inverted = [item.text for script in use.scripts if script.kind == "sup" for item in script.items] == ["-", "1"]
    if letter in SYMBOL_FUNCTIONS and len(use.scripts) == inverted:
        return _greek_function(use)
    if letter == "J" and (bessel := _bessel_function(use)):
        return bessel
    if use.scripts or use.bracket.text != "(" or use.is_own:
        return None
    if letter in ("H", "Theta", "u"):
        return _unit_step(use)
    return _function_of_code(use) if letter in ("gamma", "t") else _function_of_statistics(use)


@rule(SPELLING, "y = σ + σ(x)", "y = σ + sigmoid(x)", leaves="y = σ(x)")
def _greek_function(use: Use) -> str | None:
    """σ, Γ and Φ before a bracket are functions even if they are symbols too. σ before `(a⁴ - b⁴)` is a factor."""
    name, items, may_be_factor = SYMBOL_FUNCTIONS[use.symbol.text], use.bracket.items, False
    if name == "sigmoid" and not use.scripts:
        # It is applied to inputs, weights and states. Before other symbols, σ is as often a constant.
        inside = {piece.text for piece in within(items) if piece.is_letters}
        is_activation = any(name[0] in "xXwWzh" for name in inside)
        is_spaced = use.is_factor and use.bracket.spaced and not use.source.latex
        if (is_spaced or not is_activation) and _are_powers(items):
            otherwise = "write sigmoid(…) for the function"
            use.source.guess(use.symbol.span | use.bracket.span, "a product", otherwise, warn=is_activation)
            return None
        is_raised = any(piece.kind == "sup" and piece.items[0].kind == "number" for piece in items)
        is_temperature = any(piece.text == "T" for piece in within([each for each in items if each.kind != "sup"]))
        may_be_factor = use.is_factor and is_raised if is_activation else is_spaced or is_raised or is_temperature
    return name if use.is_free and not may_be_factor else use.means(name, f"the function {name}", warn=True)


def _are_powers(items: list[Piece]) -> bool:
    """`a^4 - b^4`: bare powers with no coefficient, which no sigmoid is applied to."""
    terms = split(items, lambda piece: piece.is_op("+", "-"))
    bare = (term for term in terms if len(term) > 1 and past_scripts(term, 1) == len(term))
    exponents = (at(term[-1].items, 0) for term in bare if term[-1].kind == "sup")
    return len(terms) > 1 and sum(exponent.kind == "number" for exponent in exponents) == len(terms)


@rule(SPELLING, "y = a J_0(k x)", "y = a besselj(0, k x)", leaves="y = J_0 (exp(k x) - 1)")
def _bessel_function(use: Use) -> str | None:
    """`J_1(…)` is Bessel's function, unless the bracket holds a sum, or J is a quantity of the formula."""
    order, bracket = next((each.text for each in use.scripts if each.kind == "sub"), ""), use.bracket
    is_quantity = not use.is_free or f"J_{order}" in use.source.names
    if not order.isdecimal() or is_quantity or bracket.text != "(" or has_op(bracket.items[1:], "+", "-", ","):
        return None
    return use.means("besselj", "a Bessel function", warn=bracket.spaced and not use.source.latex)


@rule(SPELLING, "y = a H(x - c)", "y = a heaviside(x - c)", leaves="y = a H(x + c)")
def _unit_step(use: Use) -> str | None:
    """`Θ(t - t_0)` is the unit step, and so is the same with H or u where it switches another factor on."""
    letter, items = use.symbol.text, use.bracket.items
    left, *right = split(items, "-")
    is_shifted = len(right) == 1 or (not right and letter != "u" and use.is_factor and len(left) == 1)
    if not use.is_free or use.bracket.spaced or not is_shifted or has_op(items, ",", "+"):
        return None
    variables = {"t"} if letter == "u" else {"t", "x", *use.arguments}
    switches = use.is_factor and any(len(part) == 1 and part[0].text in variables for part in (left, *right))
    is_sure = letter == "Theta" or (letter == "H" and bool(right) and key_at(left, 0) == "t")
    return use.means("heaviside", "the unit step", warn=not is_sure) if switches or letter == "Theta" else None


@rule(SPELLING, "y = a C(x, 2)", "y = a binomial(x, 2)", leaves="y = a C(x + 2)")
def _function_of_statistics(use: Use) -> str | None:
    """`C(n, k)` is the binomial coefficient; `φ(z)` beside Φ, and `N(d)` of a defined d, are the standard normal's."""
    letter, bracket = use.symbol.text, use.bracket
    arguments = split(bracket.items, lambda item: item.is_op(",", ";", "|"))
    power = last(bracket.items)
    if letter in ("B", "beta") and len(arguments) == 2:
        return "beta_function"
    if letter == "C" and len(arguments) == 2:
        return use.means("binomial", "a binomial coefficient", warn=True)
    if letter == "phi" and use.is_free and "Phi" in use.called:
        return use.means("normal_pdf", "the normal density", warn=False)
    if letter == "N" and len(arguments) == 3 and power.kind == "sup" and power.texts == ["2"]:
        deviation = Piece.call("abs", [arguments[2][:-1]], power.span)  # N(x | μ, σ²)
        bracket.items = joined([*arguments[:2], [deviation]], ",", bracket.span)
        return "normal_pdf"
    symbol = bracket.items[at(bracket.items, 0).is_op("-") :]
    of_defined = key_at(symbol, 0) in use.source.names - use.arguments and past_scripts(symbol, 1) == len(symbol)
    if letter == "N" and use.is_free and of_defined and not bracket.spaced:
        return use.means("normal_cdf", "the normal distribution function", warn=symbol[0].text != "d")
    return None


@rule(SPELLING, "y = a*gamma(x)", "y = a*Γ(x)", leaves="y = a*γ(1 - x)")
def _function_of_code(use: Use) -> str | None:
    """In code, which writes its products out, `gamma(…)` is the function, and R's `t(…)` a transpose."""
    source, span = use.source, use.symbol.span | use.bracket.span
    if use.symbol.text == "t":
        return use.means("transpose", "a transpose", warn=False) if use.is_free and "%*%" in source.text else None
    if source.quote(use.symbol.span) == "gamma" and "gamma" not in source.names:
        if source.code and not use.bracket.spaced:
            return use.means("gamma", "the gamma function", warn=not use.is_free)
        source.guess(span, "a product", "write Gamma(…) for the gamma function", warn=not use.bracket.spaced)
    return None
