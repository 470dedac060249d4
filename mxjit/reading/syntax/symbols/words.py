"""Decides whether a run of letters is a name, a function or a product."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from mxjit.ir.errors import FormulaError, nearest
from mxjit.language.vocabulary import ABSENT, CALLABLES, GREEK, fold, function_named, is_wordlike
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.library import library_name
from mxjit.reading.syntax.pieces import NOTHING, Piece, Source, at, has_op, joined, levels, past_scripts, split
from mxjit.reading.syntax.sentences.statements import Statement
from mxjit.reading.syntax.sentences.words import words_in_cases
from mxjit.reading.syntax.structure.derivatives import check_derivative
from mxjit.reading.syntax.symbols.wholes import settle_wholes

# Functions that people write against their neighbours, as in `Aexp(-kt)` and `sinx`; longest first.
_GLUED = "softmax|sigmoid|arctan|arcsin|arccos|ReLU|relu|sqrt|sinh|cosh|tanh|exp|log|sin|cos|tan|erf|ln"
_ENDS_IN_CALL = re.compile(rf"([A-Za-z]*?)({_GLUED}|max|min|abs)")
_GLUED_ARGUMENT = re.compile(rf"((?:[A-Za-z]?(?:{_GLUED})[xtθ]?)+?)")
_GLUED_LOG = re.compile("(?:ln|log)[A-Za-z]")
_PARTS = re.compile(rf"{_GLUED}|.")
_CAPITALISED = re.compile("[A-Z][a-z]{2,}[A-Za-z]*")
_ACCENTED = re.compile("([A-Za-z])(hat|tilde|bar)")
_CUSTOMARY = frozenset(("pH", "pK", "pKa", "pKb", "True", "False", "Pi", "PI"))
# Names where two of them meet, though Re^x alone is R e^x.
_DIMENSIONLESS = frozenset(("Re", "Pr", "Nu", "Sc", "Sh", "Gr", "Ra", "Pe", "St", "We", "Fr"))
_LONG_GREEK = [name for name in GREEK if len(name) > 3]
_MAX_PRODUCT = 12  # letters in a word that may be split


class Splitter:
    """Turns every word into names and functions, in the light of the whole formula."""

    def __init__(self, statements: list[Statement], source: Source) -> None:
        self.source = source
        for statement in statements:
            self._define(statement)
        everything = [level for statement in statements for level in levels(statement.pieces)]
        settle_wholes(everything, source)
        self.spelt = {piece.text for level in everything for piece in level if piece.is_letters}
        self.uncalled = {
            piece.text
            for level in everything
            for index, piece in enumerate(level)
            if piece.is_letters and not _is_called(level, index)
        }
        self.inputs = {name for name in source.names if len(name) == 1} | {"x", "X"}
        if not self.spelt & (self.inputs - self._results(statements)):
            self.inputs |= {"t", "T"}
        self.stems = [name for name in source.names if len(name) > 1 and name.isalpha()] + _LONG_GREEK + ["pi"]
        self.stems.sort(key=lambda name: (-len(name), name))
        self.has_all_signs = self._are_products_written(everything)
        self.written_out = not source.latex and self.has_all_signs
        self.has_words = any(_CAPITALISED.fullmatch(word) and not function_named(word) for word in self.spelt)
        groups = self.spelt & _DIMENSIONLESS
        self.customary = _CUSTOMARY | (groups if len(groups) > 1 else set())
        self.calls_in_square_brackets = any(
            piece.text.istitle() and function_named(piece.text) and after.is_group("[") and not piece.upright
            for level in everything
            for piece, after in pairwise(level)
        )
        self.counters = self._counters(everything)

    def _define(self, statement: Statement) -> None:
        """A word alone on the left of an equation is a name, there and everywhere."""
        for head in _heads(statement):
            word, after = head[0], at(head, 1)
            if word.kind == "word" and _GLUED_LOG.fullmatch(word.text):
                continue
            if not (function_named(word.text) and head[-1].kind == "group"):
                label = label_of(after.items) if after.kind == "sub" else None
                self.source.names.add(f"{word.text}_{label}" if label else word.text)
                self.source.names.update([word.text] * (len(word.text) > 1 and word.text not in GREEK))
                self.source.names.update([f"{word.text}_prime"] * has_op(head, "'"))
            if head[-1].kind == "group":
                arguments = split(head[-1].items, lambda piece: piece.is_op(",", ";", "|"))
                self.source.names.update(each[0].text for each in arguments if len(each) == 1 and each[0].is_letters)

    @staticmethod
    def _results(statements: list[Statement]) -> set[str]:
        return {head[0].text for statement in statements for head in _heads(statement)}

    def _counters(self, everything: list[list[Piece]]) -> str:
        """The letters that may be subscripts although typed on the line, as in `Σ wi xi` and `a1 x + … + an x^n`."""
        pieces = [piece for level in everything for piece in level]
        if has_op(pieces, "...") and any(piece.text == "digits" for piece in pieces):
            return "nkp"
        sums = any(piece.kind == "reduction" or piece.text == "Sigma" for piece in pieces)
        lowered = any(piece.kind == "sub" and label_of(piece.items) in ("i", "j") for piece in pieces)
        return "ij" if sums and not lowered else ""

    def _are_products_written(self, everything: list[list[Piece]]) -> bool:
        for level in everything:
            for left, right in pairwise(level):
                call = left.is_letters and (right.kind == "group" or function_named(left.text))
                call = call or left.kind == right.kind == "group"
                if left.ends_operand and right.starts_operand and not call:
                    return False
        return self.source.code or any(has_op(level, "*", "×", "·", "@") for level in everything)

    def split(self, pieces: list[Piece]) -> list[Piece]:
        done: list[Piece] = []
        for index, piece in enumerate(pieces):
            if piece.is_letters:
                done += self._letters(pieces, index)
            elif piece.kind == "sub":
                done.append(self._subscript(piece))
            elif piece.items:
                inside = self._rows(piece) if piece.is_group("cases", "{", r"\{") else self._inside(piece)
                done.append(replace(piece, items=self.split(inside)))
            else:
                if piece.is_op("/") and at(pieces, index - 1).kind == at(pieces, index + 1).kind == "word":
                    self._check_quotient(pieces[index - 1], pieces[index + 1])
                done.append(piece)
        return done

    def _rows(self, cases: Piece) -> list[Piece]:
        rows = split(cases.items, lambda piece: piece.text == "\\\\")
        end = Piece("break", "\\\\", cases.span)
        return [piece for row in rows for piece in (*words_in_cases(row, self.source), end)][:-1]

    def _inside(self, bracket: Piece) -> list[Piece]:
        """Breaks mean nothing inside brackets, except that code writes & for "and"."""
        if self.source.latex:
            return _without_breaks(bracket.items)
        return _without_breaks(
            [replace(each, kind="keyword", text="and") if each.text == "&" else each for each in bracket.items]
        )

    def _check_quotient(self, top: Piece, bottom: Piece) -> None:
        if len(top.text) == 2 and bottom.text in ("dt", "dx"):
            check_derivative([top], [bottom], top.span | bottom.span, self.source)

    def _subscript(self, script: Piece) -> Piece:
        """The subscript with its label as text, and with its indices, if it can be read so, as items."""
        items = _without_breaks(script.items)
        if len(items) == 1 and items[0].is_keyword("if", "or") and not items[0].upright:  # W_{if}
            items = [replace(items[0], kind="word")]
        label, items = label_of(items), _with_primed_indices(items)
        if label is None:
            return replace(script, text="", items=self.split(items))
        indices: list[list[Piece]] = []
        for part in split(items, lambda piece: piece.is_op(",")):
            flat = [each for item in part for each in (item.items if item.text == "digits" else [item])]
            names_term = (
                len(flat[0].text) > 2 and flat[0].text not in GREEK and not all(each.is_letters for each in flat)
            )
            if (
                script.text == "raised"
                or (names_term and flat[0].is_letters and flat[-1].kind != "number")
                or not flat[-1].ends_operand
                or any(map(self._is_only_label, flat))
            ):
                return replace(script, text=label, items=[])
            if all(item.is_letters or item.kind == "number" for item in flat):
                indices += ([letter] for item in flat for letter in self._index_letters(item))
            else:
                indices.append(self.split(part))
        return replace(script, text=label, items=joined(indices, ",", script.span), written="," * has_op(items, ","))

    def _is_only_label(self, item: Piece) -> bool:
        word = item.kind == "word" and item.text not in GREEK and (is_wordlike(item.text) or function_named(item.text))
        marks = item.kind in ("function", "keyword") or item.is_op("*", "'")
        whole = (
            item.kind == "name"
            and len(item.text) > 1
            and item.text[1:] != "_prime"
            and item.text not in (*GREEK, "ell")
        )
        return bool(word) or marks or whole

    def _index_letters(self, item: Piece) -> Iterator[Piece]:
        while item.kind == "word" and len(item.text) > 1 and (item.text not in GREEK or item.text == "xi"):
            letter, item = item.cut(1)
            yield replace(letter, kind="name")
        yield replace(item, kind="name") if item.kind == "word" else item

    def _letters(self, pieces: list[Piece], index: int) -> list[Piece]:
        piece, after = pieces[index], at(pieces, index + 1)
        word, names = piece.text, self.source.names
        whole = [replace(piece, kind="name")]
        if piece.kind == "word" and not word.isascii() and word not in names:
            advice = f"remove it, or write `{word}`, with the backticks, if it is a name"
            raise FormulaError(f"cannot read the word {self.source.quote(piece.span)}", at=piece.span, help=advice)
        of_greek = at(pieces, index - 1).text in GREEK and not piece.spaced and len(word) in (1, 3)
        if piece.kind == "word" and of_greek and word[0] == word[-1] and word[0] in self.counters:  # θnxn
            counter, rest = piece.cut(1)
            self.source.guess(
                pieces[index - 1].span | counter.span, "having a subscript", "put a space before a factor"
            )
            return [
                Piece("sub", word[0], counter.span, items=[replace(counter, kind="name")]),
                *self.split([rest] * bool(rest.text)),
            ]
        if piece.kind == "word" and after.kind != "sub" and self._ends_in_counter(word):
            reading = " ".join(f"{letter}_{word[1]}" for letter in word[::2])
            self.source.guess(piece.span, reading, f"write {' '.join(word)} for a product")
            pairs = (pair.cut(1) for pair in whole[0].cut(2) if pair.text)
            return [
                each
                for letter, index_ in pairs
                for each in (letter, Piece("sub", index_.text, index_.span, items=[index_]))
            ]
        if len(word) == 1 or word in GREEK:
            if word == "xi" and piece.kind == "word" and word not in names:
                self.source.guess(piece.span, "the Greek letter ξ", "write x_i for an entry of x")
            return whole
        if after.is_op("=") and not _GLUED_LOG.fullmatch(word):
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
        if function_named(word) and not re.fullmatch("A(sin|cos|tan)h?", word):
            return self._function(pieces, index)
        if after.is_group("(") and not after.spaced and library_name(word) and (piece.upright or not self.source.latex):
            return [replace(piece, kind="function")]
        if piece.written == "operator" and after.is_letters and word not in self.source.names:
            raise FormulaError(f"unknown function {word}", at=piece.span, help=f"define it, as in {word}(z) = …")
        if piece.kind == "name" or word in self.customary:
            if called:
                self._check_unknown_call(pieces, index)
            return whole
        if accented := _ACCENTED.fullmatch(word):
            return [replace(piece, kind="name", text=f"{accented[1]}_{accented[2]}")]
        return self._unknown(pieces, index, called)

    def _ends_in_counter(self, word: str) -> bool:
        is_free = word not in ("pi", "Pi", "ln", "in") and not {word, word[-1]} & self.source.names
        return len(word) in (2, 4) and word[1] == word[-1] and word[1] in self.counters and is_free

    def _function(self, pieces: list[Piece], index: int) -> list[Piece]:
        piece = pieces[index]
        applied = at(pieces, past_scripts(pieces, index + 1)).starts_operand
        if not applied and not _PARTS.fullmatch(piece.text.lower()):
            return [replace(piece, kind="name")]  # (x - mean)/std
        if piece.text in ("asin", "acos", "atan") and piece.kind == "word" and not self.written_out:
            reading, alternative = f"arc{piece.text[1:]}", f"write a {piece.text[1:]} for a product"
            self.source.guess(piece.span, reading, alternative, warn=not at(pieces, index - 1).ends_operand)
        return [replace(piece, kind="function")]

    def _unknown(self, pieces: list[Piece], index: int, called: bool) -> list[Piece]:
        piece = pieces[index]
        word = piece.text
        if parts := self._with_function(pieces, index, called):
            return self._cut(piece, parts, warn=word == "cost")
        if called:
            self._check_unknown_call(pieces, index)
        parts = self._parts(word)
        has_stem = any(len(part) > 1 for part in parts) and sum(len(part) == 1 for part in parts) <= 1
        if has_stem and not self.written_out and parts[-1] != "s":
            return self._cut(piece, parts)
        if _CAPITALISED.fullmatch(word) or self._is_abbreviation(pieces, index):
            return [replace(piece, kind="name")]
        if not self.written_out and self._is_regressor(pieces, index):
            self.source.guess(piece.span, "one name", f"write {' '.join(word)} for a product")
            return [replace(piece, kind="name")]
        is_long = len(word) > (4 if word.islower() and "x" not in word else _MAX_PRODUCT)
        if is_wordlike(word) or is_long or self._stands_whole(pieces, index):
            if not self.written_out or len(word) < 4:
                alternative = f"write {' '.join(word[:_MAX_PRODUCT])} for a product"
                self.source.guess(piece.span, "one name", alternative, warn=not self.written_out and len(word) < 4)
            return [replace(piece, kind="name")]
        pronounceable = len(word) == 3 and word[-1] not in self.inputs and re.search("[aeiou]", word[1:]) is not None
        starred = self.written_out and has_op(pieces, "*")
        # Two letters that appear nowhere else, as in Ea, could not be fitted apart.
        lone = word.istitle() and not (self.spelt | self.inputs | self.source.names) & set(word)
        lone = lone and not at(pieces, index + 1).is_script and not at(pieces, index + 1).starts_operand
        return self._cut(piece, list(word), warn=pronounceable or starred or lone)

    def _with_function(self, pieces: list[Piece], index: int, called: bool) -> list[str] | None:
        word, after = pieces[index].text, at(pieces, past_scripts(pieces, index + 1))
        ending = _ENDS_IN_CALL.fullmatch(word) if len(word) <= 2 * _MAX_PRODUCT else None
        if ending and after.starts_operand and (ending[2] not in ("max", "min", "abs") or has_op(after.items, ",")):
            factors = self._parts(ending[1])
            if len(factors) <= (2 if called else 1) or _GLUED_ARGUMENT.fullmatch(ending[1]):
                return [*(factors if len(factors) <= 2 else _PARTS.findall(ending[1])), ending[2]]
        parts: list[str] = _PARTS.findall(word)
        if len(word) <= _MAX_PRODUCT and len(parts) > 1 and len(parts[-2]) > 1 and not self.written_out:
            letters = [part for part in parts if len(part) == 1]
            if parts[-1] in self.inputs | {"t", "y"} and len(letters) <= len(parts) - len(letters) + 1:
                return parts
        return None

    def _parts(self, word: str) -> list[str]:
        """The word as known names and single letters."""
        if len(word) > 3 * _MAX_PRODUCT:
            return list(word)
        stems = [stem for stem in self.stems if stem in word]
        return re.findall("|".join([*stems, "."]), word)

    def _is_abbreviation(self, pieces: list[Piece], index: int) -> bool:
        """`EC50`, `LD_{50}`."""
        word, after = pieces[index].text, at(pieces, index + 1)
        is_spelt = not word.istitle() or word in ("Ec", "Ic", "Ed", "Ld", "Lc")
        return is_spelt and after.kind == "sub" and label_of(after.items) in ("50", "90", "95")

    def _is_regressor(self, pieces: list[Piece], index: int) -> bool:
        """Whether a short word whose letters stand nowhere else is a term's variable: `β_2 GDP`, `b age`."""
        word, end = pieces[index].text, past_scripts(pieces, index + 1)
        start = index - 1 - at(pieces, index - 1).is_op("·", "×")
        numbered = at(pieces, start).kind == "sub"
        coefficient = at(pieces, start - numbered)
        whole_term = not at(pieces, start - numbered - 1).ends_operand and not at(pieces, end).starts_operand
        if len(word) > 3 or not coefficient.is_letters or not whole_term or not has_op(pieces, "+"):
            return False
        if set(word) & (self.inputs - {"T", "t"} | self.source.names | self.spelt - {"a", "e"}):
            return False
        if len(word) == 3:
            return word.isupper() or re.search("[aeiou]", word[1:]) is not None
        return word.isupper() and numbered and coefficient.text in ("beta", "b", "gamma")

    def _stands_whole(self, pieces: list[Piece], index: int) -> bool:
        word, after = pieces[index].text, at(pieces, index + 1)
        if after.is_op("ᵀ") or (after.kind == "sup" and after.items[0].text == "T"):
            return False
        if (
            self.has_all_signs
            and len(word) > 2
            and word.isupper()
            and not (self.spelt | self.inputs - {"T"}) & set(word)
        ):
            return True  # b \cdot ADC
        if not self.written_out:  # Km beside Vmax
            return self.has_words and word.istitle() and not (self.spelt | self.inputs) & set(word)
        multiplied = after.is_op("*") or at(pieces, index - 1).is_op("*")
        is_operand = multiplied or (self.source.program and word[0] != "W") or at(pieces, index - 1).is_op("/")
        hides_input = word[-1] in self.inputs and not (is_operand and word[-1] in self.spelt)
        return not (hides_input and (len(word) == 2 or word[-1] in "xX"))

    def _cut(self, piece: Piece, parts: list[str], warn: bool = False) -> list[Piece]:
        alternative = f"write `{piece.text}`, with the backticks, for one name"
        self.source.guess(piece.span, " ".join(parts), alternative, warn=warn)
        done = []
        for part in parts:
            head, piece = piece.cut(len(part))
            is_function = len(part) > 1 and part not in self.source.names and function_named(part)
            done.append(replace(head, kind="function" if is_function else "name"))
        return done

    def _check_unknown_call(self, pieces: list[Piece], index: int) -> None:
        """Refuses a word before a bracket, unless it is plainly a factor."""
        piece, bracket = pieces[index], pieces[past_scripts(pieces, index + 1)]
        word = piece.text
        short = len(word) < 3 and not (piece.upright and len(word) == 2) and word != "BN"
        if short or word in self.uncalled or word.partition("_")[0] in GREEK or word[1] == "_":
            return
        of_letter = bracket.is_group("[") and len(bracket.items) == 1 and len(bracket.items[0].text) == 1
        if of_letter and not (word.istitle() and self.calls_in_square_brackets):
            return  # Vmax[S]
        count = len(split(bracket.items, lambda item: item.is_op(",")))
        near = nearest(word[:40], (name for name, each in CALLABLES.items() if count <= each.most + 1), 0.75)
        opens_with_number = at(bracket.items, 0).kind == "number" and at(bracket.items, 1).is_op("+", "-")
        is_sum = has_op(bracket.items, "+", "-")
        of_symbols = piece.kind == "word" and len(word) == 3 and is_sum
        if opens_with_number or (of_symbols and not near and set(word) & (self.inputs | self.spelt)):
            return
        if bracket.spaced and not piece.upright and (piece.kind == "name" or (is_sum and not near)):
            alternative = f"if {word} is a function, define it, as in {word}(z) = …"
            self.source.guess(piece.span | bracket.span, "a product", alternative, warn=piece.kind == "word")
            return
        defined = nearest(word[:40], self.source.names - {word}, 0.75)
        define = f"define it, as in {word}(z) = …, or write {word}*(…) for a product"
        advice = ABSENT.get(fold(word)) or (f"did you mean {defined or near}?" if defined or near else define)
        raise FormulaError(f"unknown function {word}", at=piece.span, help=advice)


def _heads(statement: Statement) -> Iterator[list[Piece]]:
    """The sides of an equation that are one symbol, perhaps with arguments, or the symbols of a declaration."""
    if statement.role == "declaration":
        sides = split(statement.pieces[0].items, lambda piece: piece.is_op(","))
    else:
        sides = split(statement.pieces, lambda piece: piece.is_op("="))[:-1] if statement.role == "equation" else []
    for side in sides[: None if statement.role == "declaration" else 2]:
        side = side[:-1] if len(side) > 2 and side[-2].is_group("(") and side[-1].kind == "sub" else side  # f(x)_i
        marks = side[1:-1] if side and side[-1].is_group("(") else side[1:]
        if side and side[0].is_letters and all(mark.is_script or mark.is_op("'") for mark in marks):
            yield side


def _is_called(pieces: list[Piece], index: int) -> bool:
    after = at(pieces, past_scripts(pieces, index + 1))
    return after.is_group("(", "[") and (after.text == "(" or not (after.spaced or has_op(after.items, ":")))


def _with_primed_indices(items: list[Piece]) -> list[Piece]:
    """`k'` is an index of its own."""
    done: list[Piece] = []
    for item in items:
        if item.is_op("'") and at(done, len(done) - 1).kind == "word" and len(done[-1].text) <= 2:
            *others, letter = (part for part in done.pop().cut(1) if part.text)
            done += [*others, Piece("name", f"{letter.text}_prime", letter.span | item.span)]
        else:
            done.append(item)
    return done


def _without_breaks(pieces: list[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.kind != "break"]
