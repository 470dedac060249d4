"""Decides whether a run of letters is a name, a function or a product."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import pairwise

from mxjit.ir.errors import FormulaError, nearest
from mxjit.language.vocabulary import (
    ABSENT,
    GREEK,
    ONLY_BEFORE_BRACKET,
    fold,
    function_named,
    is_wordlike,
    misspelt,
    nearest_function,
)
from mxjit.reading.names import FEATURES, MATRICES
from mxjit.reading.rules import SPELLING, keep, recording, rule
from mxjit.reading.syntax.labels import label_of, name_of
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import (
    NOTHING,
    Piece,
    at,
    extent,
    has_op,
    is_symbol,
    joined,
    last,
    levels,
    past_scripts,
    solid,
    split,
)
from mxjit.reading.syntax.sentences.captions import words_in_cases
from mxjit.reading.syntax.symbols.lost_subscripts import label_instead_of_factor
from mxjit.reading.syntax.symbols.passage import Passage
from mxjit.reading.syntax.symbols.sides import GLUED_LOG, heads

# Functions that people write against their neighbours, as in `Aexp(-kt)` and `sinx`; longest first.
_GLUED = "softmax|sigmoid|arctan|arcsin|arccos|ReLU|relu|sqrt|sinh|cosh|tanh|exp|log|sin|cos|tan|erf|ln"
_ENDS_IN_CALL = re.compile(rf"([A-Za-z]*?)({_GLUED}|max|min|abs)")
_GLUED_ARGUMENT = re.compile(rf"((?:[A-Za-z]?(?:{_GLUED})[xtθ]?)+?)")
_PARTS = re.compile(rf"{_GLUED}|.")
_CAPITALISED = re.compile("[A-Z][a-z]{2,}[A-Za-z]*")
# Like `Kd` and `Ea`. The other small letters are as often data, as in `Wh` and `Bu`.
_LABELLED = re.compile("[A-Z][abcdfgimop]")
_ACCENTED = re.compile("([A-Za-z])(hat|tilde|bar)")
_CONSTANTS = ("True", "False", "Pi", "PI")
_CUSTOMARY = frozenset(("pH", "pK", "pKa", "pKb"))
# Names where two of them meet, though Re^x alone is R e^x.
_DIMENSIONLESS = frozenset(("Re", "Pr", "Nu", "Sc", "Sh", "Gr", "Ra", "Pe", "St", "We", "Fr"))
_DOSES = ("Ec", "Ic", "Ed", "Ld", "Lc")
_LONG_GREEK = [name for name in GREEK if len(name) > 3]
_SIGNS = ("*", "×", "·", "@")
_MAX_PRODUCT = 12  # letters in a word that may be split


def split_words(text: Passage) -> None:
    splitter = _Splitter(text)
    with recording() as guesses:
        for statement in text.statements:
            statement.pieces = splitter.statement(statement.pieces)
    rejoined = label_instead_of_factor(text)
    keep(*(each for each in guesses if each.span not in rejoined))


class _Splitter:
    """Turns every word into names and functions, in the light of the whole formula."""

    def __init__(self, text: Passage) -> None:
        self.source = source = text.source
        words = text.places("word", "name")
        self.spelt = {word.text for _, _, word in words}
        self.uncalled = {word.text for level, index, word in words if not _is_called(level, index)}
        results = {head[0].text for statement in text.statements for head in heads(statement)}
        self.inputs = {name for name in source.names if len(name) == 1} | set(FEATURES)
        if not self.spelt & (self.inputs - results):
            self.inputs |= {"t", "T"}
        self.has_input = any(word in text.given or word[-1] in self.inputs for word in self.spelt - results)
        self.stems = [name for name in source.names if len(name) > 1 and name.isalpha()] + _LONG_GREEK + ["pi"]
        self.stems.sort(key=lambda name: (-len(name), name))
        # Of the whole text, and of the statement in hand.
        self.signs_throughout = self.has_all_signs = self._are_products_written(text.levels)
        self.has_words = any(_CAPITALISED.fullmatch(word) and not function_named(word) for word in self.spelt)
        groups = self.spelt & _DIMENSIONLESS
        self.customary = _CUSTOMARY | (groups if len(groups) > 1 else set())
        squared = (word for level, index, word in words if at(level, index + 1).is_group("[") and not word.upright)
        self.calls_in_square_brackets = any(word.text.istitle() and function_named(word.text) for word in squared)

    def _are_products_written(self, everything: list[list[Piece]]) -> bool:
        for level in everything:
            for left, right in pairwise(level):
                call = left.is_letters and (right.kind == "group" or function_named(left.text))
                call = call or left.kind == right.kind == "group"
                if left.ends_operand and right.starts_operand and not call:
                    return False
        return self.source.code or any(has_op(level, *_SIGNS) for level in everything)

    @property
    def written_out(self) -> bool:
        return self.has_all_signs and not self.source.latex

    def statement(self, pieces: list[Piece]) -> list[Piece]:
        """An equation that shows its own style is read in it, whatever the others do."""
        own = list(levels(pieces))
        if any(has_op(level, *_SIGNS) for level in own):
            self.has_all_signs = self._are_products_written(own)
        else:
            is_terse = any(map(self._hides_feature, pieces))
            self.has_all_signs = self.signs_throughout and (self.source.program or not is_terse)
        return self.split(pieces)

    def split(self, pieces: list[Piece]) -> list[Piece]:
        done: list[Piece] = []
        for index, piece in enumerate(pieces):
            if piece.is_letters:
                done += self._letters(pieces, index)
            elif piece.kind == "sub":
                done.append(self._subscript(piece))
            elif piece.kind == "sup" and is_symbol(piece.items) and at(pieces, index - 1).text == "W":
                with recording():  # the letters of `W^{out}` will be one label
                    done.append(replace(piece, items=self.split(piece.items)))
            elif piece.items:
                inside = self._rows(piece) if piece.is_group("cases", "{", r"\{") else self._inside(piece)
                done.append(replace(piece, items=self.split(inside)))
            else:
                done.append(piece)
        return done

    def _rows(self, cases: Piece) -> list[Piece]:
        rows = split(cases.items, lambda piece: piece.text == "\\\\")
        end = Piece("break", "\\\\", cases.span)
        return [piece for row in rows for piece in (*words_in_cases(row, self.source), end)][:-1]

    def _inside(self, bracket: Piece) -> list[Piece]:
        """Breaks mean nothing inside brackets, except that code writes & for "and"."""
        for each in () if self.source.latex else bracket.items:
            if each.text == "&":
                each.kind, each.text = "keyword", "and"
        return solid(bracket.items)

    def _subscript(self, script: Piece) -> Piece:
        """The subscript with its label as text, and with its indices, if it can be read so, as items."""
        items = solid(script.items)
        if len(items) == 1 and items[0].is_keyword("if", "or") and not items[0].upright:  # W_{if}
            items = [replace(items[0], kind="word")]
        label, items = label_of(items), _with_primed_indices(items)
        if label is None or script.text == "positions":
            return replace(script, text="", items=self.split(items))
        indices: list[list[Piece]] = []
        for part in split(items, ","):
            flat = [each for item in part for each in (item.items if item.text == "digits" else [item])]
            is_word = flat[0].is_letters and len(flat[0].text) > 2 and flat[0].text not in GREEK
            names_term = is_word and not all(each.is_letters for each in flat) and flat[-1].kind != "number"
            if script.text == "raised" or names_term or not flat[-1].ends_operand or any(map(_is_only_label, flat)):
                return replace(script, text=label, items=[])
            if all(item.is_letters or item.kind == "number" for item in flat):
                indices += ([letter] for item in flat for letter in _index_letters(item))
            else:
                indices.append(self.split(part))
        commas = "," if has_op(items, ",") else ""
        return replace(script, text=label, items=joined(indices, ",", script.span), written=commas)

    def _letters(self, pieces: list[Piece], index: int) -> list[Piece]:
        piece, after = pieces[index], at(pieces, index + 1)
        word, names = piece.text, self.source.names
        whole = [replace(piece, kind="name")]
        if piece.kind == "word" and not word.isascii() and word not in names:
            advice = f"remove it, or write `{word}`, with the backticks, if it is a name"
            raise FormulaError(f"cannot read the word {self.source.quote(piece.span)}", at=piece.span, help=advice)
        if word == "xi" and piece.kind == "word" and word not in names:
            self._xi_is_greek(piece)
        if len(word) == 1 or word in GREEK:
            return whole
        self._check_numbered_call(pieces, index)
        has_two_words = after.kind == "sub" and at(pieces, index + 2).is_op("=") and at(pieces, index - 1).is_op(",")
        if (after.is_op("=") or has_two_words) and not GLUED_LOG.fullmatch(word):
            return whole  # a left side, or the name of an option
        if at(pieces, index - 1).is_op("=") and function_named(word) and (after.is_op(",") or after is NOTHING):
            return whole  # the value of an option
        called = _is_called(pieces, index)
        if word in ("size", "shape") and called and at(pieces, index - 1).is_op("."):
            return [replace(piece, kind="function", text="len")]
        if word == "in" and piece.spaced and after.kind == "group":
            return [replace(piece, kind="op", text="∈")]
        if word in names and not (called and function_named(word)):
            return whole
        if after.kind == "sub" and f"{word}_{label_of(after.items)}" in names:
            return whole
        is_function = function_named(word) and (called or function_named(word) not in ONLY_BEFORE_BRACKET)
        if is_function and not re.fullmatch("A(sin|cos|tan)h?", word):
            return self._inverse_by_its_a(pieces, index)
        if after.is_group("(") and not after.spaced and library_name(word) and (piece.upright or not self.source.latex):
            return [replace(piece, kind="function")]
        if piece.written == "operator" and after.is_letters and word not in self.source.names:
            raise FormulaError(f"unknown function {word}", at=piece.span, help=f"define it, as in {word}(z) = …")
        if piece.kind == "name" or word in _CONSTANTS or self._customary_name(piece):
            if called:
                self._word_before_bracket(pieces, index)
            return whole
        if accented := _ACCENTED.fullmatch(word):
            return [replace(piece, kind="name", text=f"{accented[1]}_{accented[2]}")]
        if parts := self._function_within_word(pieces, index, called):
            return parts
        if called:
            self._word_before_bracket(pieces, index)
        return self._letters_multiply(pieces, index)

    @rule(SPELLING, "y = xi x", "y = ξ x", leaves="y = a x_i")
    def _xi_is_greek(self, word: Piece) -> None:
        """The letters `xi` are the Greek ξ."""
        self.source.guess(word.span, "the Greek letter ξ", "write x_i for an entry of x")

    @rule(SPELLING, "y = x pH", "y = x `pH`", leaves="y = Re^x")
    def _customary_name(self, word: Piece) -> bool:
        """`pH` and `pKa` are names, and so are dimensionless numbers such as `Re` and `Pr` where two of them meet."""
        if word.text in self.customary:
            self.source.guess(word.span, "one name", f"write {' '.join(word.text)} for a product")
        return word.text in self.customary

    @rule(SPELLING, "y = b asin(x)", "y = b arcsin(x)", leaves="y = b*asin(x)")
    def _inverse_by_its_a(self, pieces: list[Piece], index: int) -> list[Piece]:
        """`asin`, `acos` and `atan` are inverse functions, and no product with a."""
        piece = pieces[index]
        applied = at(pieces, past_scripts(pieces, index + 1)).starts_operand
        if not applied and not _PARTS.fullmatch(piece.text.lower()):
            return [replace(piece, kind="name")]  # (x - mean)/std
        if piece.text in ("asin", "acos", "atan") and piece.kind == "word" and not self.written_out:
            reading, alternative = f"arc{piece.text[1:]}", f"write a {piece.text[1:]} for a product"
            self.source.guess(piece.span, reading, alternative, warn=not at(pieces, index - 1).ends_operand)
        return [replace(piece, kind="function")]

    @rule(SPELLING, "y = mx + b", "y = m x + b", leaves="y = slope x + b")
    def _letters_multiply(self, pieces: list[Piece], index: int) -> list[Piece]:
        """A few letters that are no word are a product, of single letters and of the names that they hold."""
        piece, word, after = pieces[index], pieces[index].text, at(pieces, index + 1)
        parts = self._parts(word)
        has_stem = any(len(part) > 1 for part in parts) and sum(len(part) == 1 for part in parts) <= 1
        if has_stem and not self.written_out and parts[-1] != "s":
            return self._cut(piece, parts)
        # Two letters that appear nowhere else could not be fitted apart.
        lone = word.istitle() and not (self.spelt | self.inputs | self.source.names) & set(word) and not after.is_script
        is_constant = lone and self.has_input and (word[0] in (*MATRICES, "K") or not after.starts_operand)
        is_table = word.islower() and self.inputs.isdisjoint(word) and _holds_names(after, self.source.levels)
        if self._word_is_name(pieces, index, is_table or (is_constant and _LABELLED.fullmatch(word) is not None)):
            return [replace(piece, kind="name")]
        pronounceable = len(word) == 3 and word[-1] not in self.inputs and re.search("[aeiou]", word[1:]) is not None
        starred = self.written_out and has_op(pieces, "*")
        lone = lone and not (after.starts_operand and word[0] in MATRICES)
        # A coefficient comes before its variable, so a new letter after a known one may be part of a name: CL beside C.
        elsewhere = {*"".join(other for other in self.spelt if other != word and len(other) < 3), *self.inputs}
        is_variable = word[0].isupper() and word[0] in self.spelt and word[0] not in (*FEATURES, *MATRICES)
        trails = is_variable and elsewhere.isdisjoint(word[1:]) and not after.is_script
        doubtful = pronounceable or starred or lone or trails or _is_offset(pieces, index)
        return self._cut(piece, list(word), warn=doubtful)

    @rule(SPELLING, "y = x/(Kd + x)", "y = x/(`Kd` + x)", leaves="y = x/(Kd + d)")
    def _word_is_name(self, pieces: list[Piece], index: int, is_evident: bool) -> bool:
        """Letters are one name if they can be spoken, if they could not be fitted apart, or if code has them."""
        piece, word, after = pieces[index], pieces[index].text, at(pieces, index + 1)
        has_level = after.kind == "sub" and label_of(after.items) in ("50", "90", "95")  # EC50, LD_{50}
        if _CAPITALISED.fullmatch(word) or (has_level and (not word.istitle() or word in _DOSES)):
            return True
        is_long = len(word) > (4 if word.islower() and "x" not in word else _MAX_PRODUCT)
        is_evident = is_evident or (not self.written_out and self._is_regressor(pieces, index))
        if not (is_evident or is_wordlike(word) or is_long or self._stands_whole(pieces, index)):
            return False
        if after.is_letters and (function := misspelt(word)):
            self.source.guess(piece.span, "one name", f"write {function} if the function is meant", warn=True)
        elif len(word) < 4 or not self.written_out:
            warn = len(word) < 4 and not self.written_out and not is_evident
            self.source.guess(piece.span, "one name", f"write {' '.join(word[:_MAX_PRODUCT])} for a product", warn=warn)
        return True

    @rule(SPELLING, "y = Aexp(-x)", "y = A exp(-x)", leaves="y = Amax x")
    def _function_within_word(self, pieces: list[Piece], index: int, called: bool) -> list[Piece] | None:
        """A common function may touch its factor or its argument, as in `Aexp(-kt)` and `sinx`."""
        piece, word, after = pieces[index], pieces[index].text, at(pieces, past_scripts(pieces, index + 1))
        ending = _ENDS_IN_CALL.fullmatch(word) if len(word) <= 2 * _MAX_PRODUCT else None
        if ending and after.starts_operand and (ending[2] not in ("max", "min", "abs") or has_op(after.items, ",")):
            factors = self._parts(ending[1])
            if len(factors) <= (2 if called else 1) or _GLUED_ARGUMENT.fullmatch(ending[1]):
                return self._cut(piece, [*(factors if len(factors) <= 2 else _PARTS.findall(ending[1])), ending[2]])
        parts: list[str] = _PARTS.findall(word)
        if len(word) <= _MAX_PRODUCT and len(parts) > 1 and len(parts[-2]) > 1 and not self.written_out:
            letters = [part for part in parts if len(part) == 1]
            if parts[-1] in self.inputs | {"t", "y"} and len(letters) <= len(parts) - len(letters) + 1:
                return self._cut(piece, parts, warn=word == "cost")
        return None

    def _parts(self, word: str) -> list[str]:
        """The word as known names and single letters."""
        if len(word) > 3 * _MAX_PRODUCT:
            return list(word)
        stems = [stem for stem in self.stems if stem in word]
        return re.findall("|".join([*stems, "."]), word)

    def _is_regressor(self, pieces: list[Piece], index: int) -> bool:
        """Whether a short word whose letters stand nowhere else is a term's variable: `β_2 GDP`, `b age`."""
        word, end = pieces[index].text, past_scripts(pieces, index + 1)
        start = index - 1 - at(pieces, index - 1).is_op("·", "×")
        numbered = at(pieces, start).kind == "sub"
        coefficient = at(pieces, start - numbered)
        whole_term = not at(pieces, start - numbered - 1).ends_operand and not at(pieces, end).starts_operand
        if len(word) > 3 or not coefficient.is_letters or not whole_term or not has_op(pieces, "+"):
            return False
        # A vowel that is a symbol elsewhere in the text says nothing about a word.
        if set(word) & (self.inputs - self.spelt - {"T", "t"} | (self.source.names | self.spelt) - {"a", "e"}):
            return False
        if len(word) == 3:
            return word.isupper() or re.search("[aeiou]", word[1:]) is not None
        return word.isupper() and numbered and coefficient.text in ("beta", "b", "gamma")

    def _stands_whole(self, pieces: list[Piece], index: int) -> bool:
        word, after = pieces[index].text, at(pieces, index + 1)
        if after.is_op("ᵀ") or (after.kind == "sup" and after.items[0].text == "T"):
            return False
        is_unseen = not (self.spelt | self.inputs - {"T"}) & set(word)
        if self.has_all_signs and len(word) > 2 and word.isupper() and is_unseen:
            return True  # b \cdot ADC
        if not self.written_out or (not self.signs_throughout and set(word) <= self.spelt):  # Km beside Vmax
            return self.has_words and word.istitle() and not (self.spelt | self.inputs) & set(word)
        multiplied = after.is_op("*") or at(pieces, index - 1).is_op("*")
        is_operand = multiplied or (self.source.program and word[0] != "W") or at(pieces, index - 1).is_op("/")
        is_operand = is_operand or _is_offset(pieces, index)
        hides_input = word[-1] in self.inputs and not (is_operand and word[-1] in self.spelt)
        return not (hides_input and (len(word) == 2 or word[-1] in "xX"))

    def _hides_feature(self, piece: Piece) -> bool:
        """Whether it is like the `bx` of `a + bx`."""
        return piece.kind == "word" and piece.text[1:] in FEATURES and piece.text not in self.source.names

    def _cut(self, piece: Piece, parts: list[str], warn: bool = False) -> list[Piece]:
        alternative = f"write `{piece.text}`, with the backticks, for one name"
        self.source.guess(piece.span, " ".join(parts), alternative, warn=warn)
        functions = {part for part in parts if len(part) > 1 and part not in self.source.names and function_named(part)}
        cut = piece.apart(map(len, parts))
        return [replace(each, kind="function" if each.text in functions else "name") for each in cut]

    def _check_numbered_call(self, pieces: list[Piece], index: int) -> None:
        """Refuses `BatchNorm2d(x)`, whose digit would be a subscript and whose last letter a factor."""
        word, digits, tail, bracket = (at(pieces, index + step) for step in range(4))
        is_glued = digits.text == "digits" and tail.is_letters and not tail.spaced and not bracket.spaced
        if is_glued and bracket.is_group("(") and _CAPITALISED.fullmatch(word.text) and tail.text in ("d", "D"):
            span = extent([word, tail])
            advice = ABSENT.get(fold(word.text), "define it with an equation of its own")
            raise FormulaError(f"unknown function {word.text}{label_of(digits.items)}{tail.text}", at=span, help=advice)

    @rule(SPELLING, "y = rate (x - c)", "y = rate·(x - c)", leaves="y = rate (1 - x)")
    def _word_before_bracket(self, pieces: list[Piece], index: int) -> None:
        """An unknown word is a factor if a space parts it from a bracketed sum. As a function, it is refused."""
        piece, bracket = pieces[index], pieces[past_scripts(pieces, index + 1)]
        word = piece.text
        short = len(word) < 3 and not (piece.upright and len(word) == 2) and word != "BN"
        if short or word in self.uncalled or word.partition("_")[0] in GREEK or word[1] == "_":
            return
        of_letter = bracket.is_group("[") and len(bracket.items) == 1 and len(bracket.items[0].text) == 1
        if of_letter and not (word.istitle() and self.calls_in_square_brackets):
            return  # Vmax[S]
        if _holds_names(bracket, self.source.names):
            return  # Top[compound]
        count = len(split(bracket.items, ","))
        near = nearest_function(word[:40], count)
        opens_with_number = at(bracket.items, 0).kind == "number" and at(bracket.items, 1).is_op("+", "-")
        is_sum = has_op(bracket.items, "+", "-")
        of_symbols = piece.kind == "word" and len(word) == 3 and is_sum
        alternative = f"if {word} is a function, define it, as in {word}(z) = …"
        if opens_with_number and not misspelt(word) and fold(word) not in ABSENT:
            if word.islower() and len(word) > 4 and not bracket.spaced:
                self.source.guess(piece.span | bracket.span, "a product", alternative, warn=True)
            return
        if of_symbols and not near and set(word) & (self.inputs | self.spelt):
            return
        if bracket.spaced and not piece.upright and (piece.kind == "name" or (is_sum and not near)):
            self.source.guess(piece.span | bracket.span, "a product", alternative, warn=piece.kind == "word")
            return
        defined = nearest(word[:40], self.source.names - {word}, 0.75)
        define = f"define it, as in {word}(z) = …, or write {word}*(…) for a product"
        advice = ABSENT.get(fold(word)) or (f"did you mean {defined or near}?" if defined or near else define)
        raise FormulaError(f"unknown function {word}", at=piece.span, help=advice)


def _holds_names(bracket: Piece, names: Container[str]) -> bool:
    return bracket.is_group("[") and all(name_of(part) in names for part in split(bracket.items, ","))


def _is_offset(pieces: list[Piece], index: int) -> bool:
    """Whether the word is like the `cx` of `(x - cx)`. Few would write (1 - c) x so."""
    word = pieces[index].text
    return word.islower() and len(pieces) == 3 and sorted(each.text for each in pieces) == sorted((word, word[1:], "-"))


def _is_only_label(item: Piece) -> bool:
    word = item.kind == "word" and item.text not in GREEK and (is_wordlike(item.text) or function_named(item.text))
    whole = item.kind == "name" and item.text[1:] not in ("", "_prime") and item.text not in (*GREEK, "ell")
    return bool(word) or whole or item.kind in ("function", "keyword") or item.is_op("*", "'")


def _index_letters(item: Piece) -> Iterator[Piece]:
    while item.kind == "word" and len(item.text) > 1 and (item.text not in GREEK or item.text == "xi"):
        letter, item = item.cut(1)
        yield replace(letter, kind="name")
    yield replace(item, kind="name") if item.kind == "word" else item


def _is_called(pieces: list[Piece], index: int) -> bool:
    after = at(pieces, past_scripts(pieces, index + 1))
    return after.is_group("(", "[") and (after.text == "(" or not (after.spaced or has_op(after.items, ":")))


def _with_primed_indices(items: list[Piece]) -> list[Piece]:
    """`k'` is an index of its own."""
    done: list[Piece] = []
    for item in items:
        if item.is_op("'") and last(done).kind == "word" and len(done[-1].text) <= 2:
            *others, letter = done.pop().apart([1])
            done += [*others, Piece("name", f"{letter.text}_prime", letter.span | item.span)]
        else:
            done.append(item)
    return done
