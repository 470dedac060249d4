"""Rewrites notation whose meaning hangs on its neighbours: `ΔG`, `x'β`, `Σ` as a sum, `E[x]`, `x[i]`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import GREEK
from mxjit.reading.names import COUNTERS
from mxjit.reading.rules import SPELLING, STRUCTURE, rule
from mxjit.reading.syntax.labels import key_at
from mxjit.reading.syntax.pieces import (
    RELATIONS,
    Piece,
    Source,
    at,
    base_of,
    has_op,
    is_symbol,
    joined,
    last,
    past_scripts,
    split,
    within,
)
from mxjit.reading.syntax.symbols import entries, operators
from mxjit.reading.syntax.symbols.passage import Passage
from mxjit.reading.syntax.symbols.sides import left_bracket

_SIGNS = {"Sigma": "sum", "Pi": "prod"}
_REDUCTIONS = ("sum", "prod", "max", "min", "mean")
_LOOK_AHEAD = 30


def rewrite_idioms(text: Passage) -> None:
    text.find_levels()
    # `E(…)` is an expectation if a left side has it around a symbol that stands nowhere else.
    brackets = (left_bracket(each) for each in text.equations() if key_at(each, 0) == "E")
    lone = next((key_at(each.items, 0) for each in brackets if each and is_symbol(each.items)), None)
    expects = bool(lone) and sum(key_at(level, index) == lone for level, index, _ in text.places("name")) == 1
    averaged = {
        id(after.items)
        for level, index, piece in text.places("name")
        if piece.text == "E"
        for after in level[index + 1 : index + 2]
    }
    places = ((level, index) for level, index, _ in text.places("name") if id(level) not in averaged)
    values = {level[index].text for level, index in places if not at(level, index + 1).is_group("[", "(")}
    for statement in text.statements:
        statement.pieces = _Idioms(statement.pieces, text.source, expects, values).rewritten()
    text.find_levels()


@dataclass(slots=True)
class _Idioms:
    """Walks along one level. Each method says whether it has dealt with the piece at `index`."""

    pieces: list[Piece]
    source: Source
    expects: bool
    values: set[str]  # the names that stand anywhere but in `E[…]` or before a bracket
    is_inside: bool = False
    index: int = 0
    done: list[Piece] = field(default_factory=list)

    def rewritten(self) -> list[Piece]:
        while self.index < len(self.pieces):
            piece, after = self.pieces[self.index], at(self.pieces, self.index + 1)
            if piece.module and piece.kind == "function":
                operators.axis_counts_batch(piece, after, self.source)
            piece.items = piece.items and self._inside(piece)
            if not self._rewrite(last(self.done), piece, after):
                self.done.append(piece)
            self.index += 1
        return operators.remainder_of_one_term(self.done, self.source)

    def _inside(self, piece: Piece) -> list[Piece]:
        return _Idioms(piece.items, self.source, self.expects, self.values, piece.text != "").rewritten()

    def _put(self, *pieces: Piece, back: int = 0, ahead: int = 0) -> bool:
        """Replaces the piece, along with so many of those before and after it."""
        self.done[len(self.done) - back :] = pieces
        self.index += ahead
        return True

    def _apply(self, function: str, argument: list[Piece], end: Piece, ahead: int = 0) -> bool:
        """A call takes the place of everything from the piece before up to `end`."""
        first = self.done[-1]
        return self._put(Piece.call(function, [argument], first.span | end.span, first.spaced), back=1, ahead=ahead)

    def _rewrite(self, before: Piece, piece: Piece, after: Piece) -> bool:
        is_free = piece.text not in self.source.names
        match piece.kind, piece.text.lower() if piece.kind == "function" else piece.text:
            case "name", "p" if piece.upright and after.text == "K" and (self.source.latex or not after.spaced):
                return self._put(Piece("name", "pK", piece.span | after.span, piece.spaced), ahead=1)
            case "name", "Delta" if is_free:
                return self._delta_joins_symbol(piece, after)
            case "name", "Sigma" | "Pi" if is_free and self._greek_sum_sign(piece):
                return True
            case "name", "PI" | "Pi" if is_free and self.source.quote(piece.span) == piece.text:
                return self._put(replace(piece, text="pi"), ahead=after.is_group("(") and not after.items)
            case "name", "E":
                return self._expectation(piece, after)
            case "name", "True" | "False":
                return self._put(replace(piece, kind="number", text=str(int(piece.text == "True"))))
            case "op", ".":
                if operators.is_method(self.pieces, self.index):
                    options = self.pieces[self.index + 2]
                    options.items = self._inside(options)
                return self._put(ahead=operators.dot_as_product(self.pieces, self.index, self.done, self.source))
            case "op", "'":
                return self._prime_as_transpose(piece)
            case "group", _:
                return self._bracket(before, piece)
            case "sub", _:
                return self._subscript(before, piece, after)
            case "function", "exp" | "log":
                return self._base_of_exp_or_log(piece, after)
            case "function", name if name in _REDUCTIONS and _is_reduction(self.pieces, self.index):
                return self._put(replace(piece, kind="reduction", text=name))
        return False

    @rule(SPELLING, "y = ΔG x", "y = `Delta_G` x", leaves="y = Δ·G x")
    def _delta_joins_symbol(self, delta: Piece, after: Piece) -> bool:
        """Δ and the symbol after it are one name. Before a function or a bracket, Δ is a factor."""
        span = delta.span | after.span
        if after.kind == "name":
            self.source.guess(span, "one name", f"write Δ·{after.text} for a product")
            return self._put(Piece("name", f"Delta_{after.text}", span, delta.spaced), ahead=1)
        if after.kind == "function" or (after.is_group("(") and not after.spaced):
            advice = "for a difference, give it a name or write it out"
            self.source.guess(span, "a product with a symbol Δ", advice, warn=True)
        return False

    @rule(SPELLING, "y = Σ w_i x_i", r"y = \sum_i w_i x_i", leaves="y = x^T Σ x")
    def _greek_sum_sign(self, letter: Piece) -> bool:
        """The letters Σ and Π are a sum and a product where an index follows for them to run over."""
        if not _is_sign(self.pieces, self.index):
            return False
        self.source.guess(letter.span, f"the sign of a {_SIGNS[letter.text]}", "put · after it if it is a symbol")
        return self._put(replace(letter, kind="reduction", text=_SIGNS[letter.text]))

    @rule(SPELLING, "y = x - E[x]", "y = x - mean(x)", leaves="y = x - E(1 - x)", data={"x": (3,)})
    def _expectation(self, letter: Piece, bracket: Piece) -> bool:
        """`E[…]` is a mean unless E is a table. So is `E(…)` if E is upright, or if the left side has such a term."""
        fits = bracket.is_group("[", "(") if letter.upright else bracket.is_group("[") and not bracket.spaced
        is_alone = is_symbol(bracket.items) and bracket.items[0].text not in self.values and not letter.upright
        is_row = is_alone and (
            self.is_inside or len(bracket.items) > 1 or bracket.items[0].text in self.source.names - {"x"}
        )
        is_table = "E" in self.source.names or (self._picks_row(bracket) and (is_row or "E" in self.values))
        fits = fits and not is_table and at(bracket.items, 0).kind != "number"
        if not fits and not (self.expects and bracket.is_group("(") and not bracket.spaced):
            return False
        advice = "give E a shape to look up its rows, or put · before the bracket for a product"
        self.source.guess(letter.span | bracket.span, "a mean", advice, warn=is_alone and not self.expects)
        return self._put(replace(letter, kind="function", text="mean"))

    @rule(SPELLING, "y = exp^{-k x}", "y = exp(-k x)", leaves="y = exp^2(k x)")
    def _base_of_exp_or_log(self, function: Piece, after: Piece) -> bool:
        """`exp^{-x}` is e^{-x}, and `log 10 (x)` is log10(x)."""
        name, span = function.text.lower(), function.span | after.span
        if name == "exp" and after.kind == "sup" and after.texts != ["2"]:
            self.source.guess(span, "e to that power", "write exp(…)^n for a power of its value")
            return self._put(Piece.call("exp", [self._inside(after)], span, function.spaced), ahead=1)
        is_base = after.kind == "number" and after.text in ("2", "10") and at(self.pieces, self.index + 2).is_group("(")
        if name == "log" and is_base:
            self.source.guess(span, f"log{after.text}", f"write log({after.text}) for a factor", warn=after.spaced)
            return self._put(replace(function, text=f"log{after.text}", span=span), ahead=1)
        return False

    @rule(SPELLING, "y = x'β", "y = x^T β", leaves="y = β x' + x")
    def _prime_as_transpose(self, prime: Piece) -> bool:
        """A prime makes a new name, except after a bracket and in the statistician's `x'β`."""
        after = at(self.pieces, past_scripts(self.pieces, self.index + 1))
        base = at(self.done, position := base_of(self.done, len(self.done)))
        name, span = f"{base.text}_prime", base.span | prime.span
        if base.kind == "function":
            raise FormulaError(f"{base.text}' is a derivative, which a formula cannot hold", at=span)
        if base.kind == "name":
            is_vector = base.text in (*"xXwzZ", "beta", "theta") or (base.text in GREEK and after.text in (*"xXzZw",))
            if not is_vector or name in self.source.names or not (after.kind == "name" or after.is_op("*", "·")):
                self.done[position] = replace(base, text=name, span=span)
                return True
            self.source.guess(span, "a transpose", f"write {name} for a symbol of its own")
        return self._put(replace(prime, text="ᵀ"))

    def _bracket(self, before: Piece, group: Piece) -> bool:
        is_square, is_call = group.text == "[", before.is_group("") and before.items[0].kind == "function"
        is_array = before.kind in ("name", "sub") or before.is_group("(") or is_call
        if group.text != "" and _names_indicator(before) and has_op(group.items, *RELATIONS, "=", "∈"):
            return self._apply("indicator", group.items, group)
        if group.is_group("(", "[") and has_op(group.items, "⊕") and self._circled_plus_joins(group):
            return True
        if is_square and group.texts == ["0"] and operators.gives_pair(self.done):
            pass
        elif before.ends_operand and not group.spaced and entries.skips_batch(group):
            entries.first_axis_is_batch(group, self.done, self.source)
        elif is_square and has_op(group.items, ":") and before.kind in ("name", "sub"):
            entries.take_slice(group, self.done)
        elif (
            is_square and not group.spaced and is_array and (entries.are_indices(group.items) or self._picks_row(group))
        ):
            entries.take_index(group, self.done)
        else:
            return is_square and self._square_brackets(before, group)
        return True

    def _picks_row(self, group: Piece) -> bool:
        """Whether square brackets hold data or other values by name, as in `E[x]` and `p[t, y_t]`."""
        if at(self.pieces, self.index + 1).is_op("="):
            return False
        parts = [part for part in split(group.items, ",") if not entries.are_indices(part)]
        named = {"x", "y", *self.source.names}

        after = at(self.pieces, self.index + 1)
        is_rate_law = after.is_group("[") or after.kind == "sup"  # k[NO]^2[O_2]

        def is_position(part: list[Piece]) -> bool:
            stem = part[0].text
            is_species = stem[0].isupper() and (len(stem) == 1 or is_rate_law) and stem not in self.source.levels
            is_entry = bool(part[1:]) and (stem not in self.values or key_at(part, 0) in named)
            return (stem in named or is_entry) and not is_species

        return bool(parts) and all(is_symbol(part) and is_position(part) for part in parts)

    @rule(STRUCTURE, "y = W (x ⊕ z)", "y = W ([x, z])", leaves="y = W (x + z)", inputs=["x", "z"])
    def _circled_plus_joins(self, group: Piece) -> bool:
        """`(a ⊕ b)`, with nothing else in the brackets, is a concatenation."""
        if not all(map(is_symbol, parts := split(group.items, "⊕"))):
            return False
        self.source.guess(group.span, "a concatenation", "write + for a sum", warn=True)
        whole = replace(group, text="[", items=joined(parts, ",", group.span))
        return self._put(replace(group, items=[whole]) if group.text == "(" else whole)

    @rule(SPELLING, "y = a*x[p]", "y = a*x p", leaves="y = a*x[1]", inputs=["x"])
    def _square_brackets(self, before: Piece, group: Piece) -> bool:
        """Square brackets that hold no index are a factor, a concentration `[S]`, or in code ROOT's parameter `[0]`."""
        first, scripts = at(group.items, 0), group.items[1:]
        opens_term = before.kind == "break" or before.is_op("=", "+", "-", "*", "/", ",")
        if self.source.code and first.text.isdigit() and not scripts and opens_term:
            self.source.guess(group.span, f"ROOT's parameter p_{first.text}", "write a number without brackets")
            return self._put(Piece("name", "p", group.span, group.spaced), entries.as_subscript(group))
        is_species = first.kind == "name" and first.text[0].isupper() and all(each.kind == "sub" for each in scripts)
        if is_species and before.kind != "function":
            return self._put(replace(first, span=group.span, spaced=group.spaced, written="["), *scripts)
        is_factor = not group.spaced and before.kind == "name" and not at(self.pieces, self.index + 1).is_op("=")
        may_be_table = before.text in self.source.names and before.text[:1].isupper() and not self.source.latex
        if is_factor and (may_be_table or all(item.kind == "name" for item in group.items)):
            letters = " ".join(sorted(COUNTERS))
            advice = f"to pick an entry, index with one of {letters}, or with one symbol named in inputs or in shapes"
            self.source.guess(before.span | group.span, "a product", advice, warn=not (self.source.latex and scripts))
        return False

    def _subscript(self, before: Piece, script: Piece, after: Piece) -> bool:
        inner = script.items[0] if len(script.items) == 1 and script.items[0].kind == "group" else script
        items = inner.items
        if _names_indicator(before) and inner.is_group("(", "[") and has_op(items, ",") and after.is_group("("):
            return self._apply("indicator", [*self._inside(after), Piece.op("∈", script.span), inner], after, 1)
        if _names_indicator(before) and has_op(items, *RELATIONS, "=", "∈"):
            return self._apply("indicator", items, script)
        # In `x ∈ 𝒳`, the set that has the index's own letter holds all its values.
        is_whole = len(items) == 3 and items[1].is_op("∈") and items[0].text.upper() == items[2].text != items[0].text
        if before.kind == "reduction" and is_whole:
            if items[2].text in self.source.names:
                _members_as_entries(self.pieces, self.index + 1, items[0], items[2])
            return self._put(replace(script, text=items[0].text, items=items[:1]))
        if before.kind == "reduction" and _names_entries(items):
            arrays = [each for each in within(self.pieces[self.index :]) if each.text == items[0].text]
            for piece in arrays if items[3].text in self.source.names else ():
                piece.text = items[3].text
            return self._put(replace(script, text=items[1].text, items=items[1].items))
        if has_op(script.items, ":") and before.kind == "name":
            entries.take_slice(script, self.done)
        elif has_op(script.items, "|") and before.kind == "name":
            entries.take_estimate(script, self.done, self.source)
        else:
            return script.text == "plus" and self._positive_part(before, script)
        return True

    @rule(SPELLING, "y = a x_+", "y = a relu(x)", leaves="y = a_+ x")
    def _positive_part(self, before: Piece, plus: Piece) -> bool:
        """A plus below or above x or a bracket takes its positive part. On another letter it is a label."""
        if before.kind == "name" and before.text == "x" and "x_plus" not in self.source.names:
            otherwise = "write x_p for a symbol of its own"
            self.source.guess(before.span | plus.span, "the positive part of x", otherwise, warn=True)
            return self._apply("relu", [before], plus)
        return before.is_group("(", "[") and self._apply("relu", before.items, plus)


def _names_entries(below: list[Piece]) -> bool:
    """As `x_i ∈ X` does, under a sum over i."""
    is_member = len(below) == 4 and below[1].kind == "sub" and below[1].text in COUNTERS and below[2].is_op("∈")
    return is_member and below[0].text.upper() == below[3].text


def _members_as_entries(pieces: list[Piece], start: int, member: Piece, array: Piece) -> None:
    """After `Σ_{x ∈ X}` with a given X, each x is an entry of it."""
    for place, piece in enumerate(pieces[start:], start):
        if piece.kind == "name" and piece.text == member.text and at(pieces, place + 1).kind != "sub":
            script = Piece("sub", member.text, piece.span, items=[replace(piece)])
            pieces[place] = Piece.group("", [replace(piece, text=array.text), script], piece.span, piece.spaced)
        elif piece.kind != "sub":
            _members_as_entries(piece.items, 0, member, array)


def _is_sign(pieces: list[Piece], index: int) -> bool:
    """Whether a Greek Σ or Π is followed by something that it could run over, unlike a covariance matrix."""
    body = past_scripts(pieces, index + 1)
    scripts = pieces[index + 1 : body]
    below = [item for script in scripts if script.kind == "sub" for item in script.items]
    if not at(pieces, body).starts_operand or any(at(script.items, 0).is_op("-") for script in scripts):
        return False
    if has_op(below, "=", "∈", *RELATIONS):
        return True
    indices = {item.text for item in below if item.kind == "name"} if scripts else set("ijkn")
    ahead = (piece for piece in within(pieces[body : body + _LOOK_AHEAD]) if piece.kind == "sub")
    return any(item.text in indices for script in ahead for item in script.items)


def _is_reduction(pieces: list[Piece], index: int) -> bool:
    """`max_i x_i` and `sum x_i`, unlike `max(a, b)` and `sum(x)`."""
    body = past_scripts(pieces, index + 1)
    if any(script.kind == "sub" for script in pieces[index + 1 : body]):
        return True
    return pieces[index].text in ("sum", "prod") and at(pieces, body).starts_operand and pieces[body].kind != "group"


def _names_indicator(piece: Piece) -> bool:
    return (piece.kind, piece.text) in (("number", "1"), ("name", "I"), ("name", "chi"))
