"""Leaves out the words around equations: titles, and sentences that lead to one or say what its symbols stand for.

A word counts as prose if the formula does not know it and no operator touches it.
"""

from __future__ import annotations

from collections import Counter
from itertools import takewhile

from mxjit.ir.errors import FormulaError
from mxjit.language.vocabulary import ACTIVATIONS, FUNCTION_LETTERS, GREEK, fold, function_named, is_wordlike, word_set
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.pieces import (
    RELATIONS,
    Piece,
    Source,
    at,
    extent,
    has_op,
    is_symbol,
    past_scripts,
    split,
    within,
)
from mxjit.reading.syntax.sentences.captions import drop_caption, may_compute, words_of
from mxjit.reading.syntax.sentences.chunks import Chunk, is_equation, is_open
from mxjit.reading.syntax.sentences.units import drop_units

_VERBS = word_set("is are was were denotes denote represents represent being stands refers means equals")
# No formula has these as names.
_PROSE = _VERBS | word_set("the The Let let given we We Here here then Then over which")
_OPENERS = word_set("the which")
_PREPOSITIONS = word_set("to of in as by on at")
_PROVISOS = (["all"], ["each"], ["every"], ["any"], ["subject", "to"], ["such", "that"], ["provided"])
# What may stand between "is" and a function's name, or a value.
_FILLERS = word_set("the a an logistic standard element wise elementwise activation function nonlinearity unit")
_LINKING = word_set("given by defined as equal to for")
_LIMITING = word_set("positive negative nonnegative integer integers symmetric orthogonal diagonal triangular")
_SPELT_OUT = {"hyperbolictangent": "tanh", "rectifiedlinear": "relu", "rectifier": "relu"}
_ARITHMETIC = ("+", "*", "/", "·", "×", "=", "@")


class Prose:
    def __init__(self, chunks: list[Chunk], source: Source) -> None:
        self.source = source
        self.counts = Counter(piece.text for chunk in chunks for piece in within(chunk.pieces))
        self.chunks = self._with_whole_sentences(chunks)
        self.lefts = {chunk.pieces[0].text for chunk in chunks if at(chunk.pieces, 1).is_op("=")}
        self.kept: list[Chunk] = []
        self.in_sentence = False

    def left_out(self) -> list[Chunk]:
        for chunk, following in zip(self.chunks, [*self.chunks[1:], Chunk([], [])], strict=False):
            is_apart = not self.kept or not is_open(self.kept[-1].pieces) or is_equation(chunk.pieces)
            self._drop_proviso(chunk)
            drop_caption(chunk, bool(self.kept) and is_apart, self.source)
            drop_units(chunk.pieces, self.source)
            if is_equation(chunk.pieces):
                self._trim(chunk)
            elif chunk.pieces and is_apart and len(self.chunks) > 1:
                self._read_clause(chunk, following)
            if self._is_sentence(chunk.pieces):
                advice = "remove it, or say the same as an equation, such as: where g(z) = max(z, 0)"
                problem = "this looks like a sentence, and only equations can be read"
                raise FormulaError(problem, at=extent(chunk.pieces), help=advice)
            self.kept += [chunk] if chunk.pieces else []
        return self.kept

    def _with_whole_sentences(self, chunks: list[Chunk]) -> list[Chunk]:
        r"""Joins what only dollar signs part, as in `$g$ is the $\tanh$ function` and `$a$ - slope`."""
        done: list[Chunk] = []
        for chunk in chunks:
            earlier = done[-1].pieces if done else []
            touches = bool(earlier) and all(piece.text in ("$", " ") for piece in chunk.before)
            has_verb = self._places(chunk.pieces[:1], _VERBS) or self._places(earlier[-20:], _VERBS)
            explains = len(done) > 1 and is_symbol(earlier) and self._has_strange_word(chunk.pieces)
            if touches and (has_verb or explains) and not is_equation(chunk.pieces):
                earlier += chunk.pieces
            else:
                done.append(chunk)
        return done

    # Words.

    def _places(self, pieces: list[Piece], words: frozenset[str]) -> list[int]:
        """Where one of the words stands by itself."""
        longer = (place for place, piece in enumerate(pieces) if len(piece.text) > 1)
        found = (place for place in longer if not words.isdisjoint(words_of(pieces[place], self.source)))
        return [place for place in found if _stands_free(pieces, place)]

    def _is_sentence(self, pieces: list[Piece]) -> bool:
        """A name such as `rate of the reaction` has no verb, and does not start like a sentence."""
        starts = any(words_of(pieces[place], self.source)[0] in _PROSE for place in self._places(pieces, _PROSE))
        return starts or bool(self._places(pieces, _VERBS))

    def _is_strange(self, piece: Piece) -> bool:
        """Whether it is a word that names nothing."""
        words = [word for word in words_of(piece, self.source) if word not in GREEK and not function_named(word)]
        return any(is_wordlike(word) or not word.isascii() or word in _PROSE for word in words)

    def _has_strange_word(self, pieces: list[Piece]) -> bool:
        return any(self._is_strange(piece) and _stands_free(pieces, place) for place, piece in enumerate(pieces))

    def _leave_out(self, chunk: Chunk, start: int = 0, doubtful: bool = False) -> None:
        gone = chunk.pieces[start:]
        omissions.remark(extent(gone), "a remark", self.source, warn=doubtful or may_compute(gone))
        del chunk.pieces[start:]
        self.in_sentence = True

    def _drop_proviso(self, chunk: Chunk) -> None:
        """`for all x > 0` and `subject to x > 0` say what `x > 0` says."""
        for count in (1, 2):
            words = [word for piece in chunk.pieces[:count] for word in words_of(piece, self.source) or [""]]
            if words in _PROVISOS and chunk.before and not at(chunk.pieces, count).is_op(*_ARITHMETIC):
                del chunk.pieces[:count]
        if "".join(piece.text for piece in chunk.pieces[:4]) in ("s.t", "i.e"):
            chunk.pieces = []

    # Equations.

    def _trim(self, chunk: Chunk) -> None:
        """Takes `The model is` off before an equation and `is the rate` after it; `k = rate constant` goes whole."""
        self.in_sentence = False
        equals = next(place for place, piece in enumerate(chunk.pieces) if piece.is_op("="))
        if start := self._length_of_lead(chunk.pieces[:equals]):
            lead, chunk.pieces, equals = chunk.pieces[:start], chunk.pieces[start:], equals - start
            doubtful = not (self._is_sentence(lead) or lead[-1].is_op("→")) or may_compute(lead)
            omissions.remark(extent(lead), "words before the equation", self.source, warn=doubtful)
        right = chunk.pieces[equals + 1 :]
        has_arguments = at(chunk.pieces, equals - 1).is_group("(") and len(right) > 1
        if self.kept and is_symbol(chunk.pieces[: equals - has_arguments]) and self._is_phrase(right):
            symbol = chunk.pieces[0]
            is_new = self.counts[symbol.text] == 1 and symbol.text not in self.source.text[: symbol.span.start]
            self._leave_out(chunk, doubtful=is_new)
        elif (end := self._end_of_value(right)) < len(right):
            self._leave_out(chunk, equals + 1 + end, doubtful=end > 1)

    def _length_of_lead(self, left: list[Piece]) -> int:
        """How many pieces are words before the left side: all up to a verb, those before a lone letter, or `x ↦`."""
        argument, *mapped = split(left, "→")
        if len(mapped) == 1 and mapped[0] and is_symbol(argument) and self.counts[argument[0].text] > 1:
            return len(argument) + 1
        verbs = [place for place in self._places(left[:-1], _VERBS) if words_of(left[place], self.source)[0] in _PROSE]
        start = verbs[-1] + 1 if verbs else 0
        end = start
        while at(left, end + 1).starts_operand and self._is_plain_word(left[end]):
            end += 1
        symbol = left[end]
        is_letter = symbol.is_letters and (len(symbol.text) == 1 or symbol.text in GREEK) and symbol.spaced
        words = left[start:end]
        if any(self._is_strange(word) or (word.text.istitle() and len(word.text) > 2) for word in words) and is_letter:
            return end
        linking = [place for place, word in enumerate(words, start + 1) if word.text in _PROSE | _LINKING]
        return max(linking, default=start) if verbs or self._is_sentence(words) else 0

    def _is_plain_word(self, piece: Piece) -> bool:
        is_free = piece.is_letters and piece.text not in (*self.source.names, *GREEK)
        return is_free and len(piece.text) > 1 and not function_named(piece.text)

    def _end_of_value(self, right: list[Piece]) -> int:
        """Where a sentence takes over from the right side. In a condition, words decide the value."""
        places = self._places(right, _VERBS) or (self._places(right, _OPENERS) if self._is_sentence(right) else [])
        if not places or not places[0] or any(piece.is_keyword("if") for piece in right[: places[0]]):
            return len(right)
        return places[0] - (places[0] > 1 and right[places[0] - 1].text in _PREPOSITIONS)

    def _is_phrase(self, pieces: list[Piece]) -> bool:
        """Words and nothing else, apart from a note in brackets after them. A lone word must stand nowhere else."""
        words = pieces[:-1] if len(pieces) > 2 and pieces[-1].is_group("(") and pieces[-1].spaced else pieces
        words = [word for place, word in enumerate(words) if not _is_hyphen(words, place)]
        if not words or not all(word.is_letters and word.text not in self.source.names for word in words):
            return False
        is_linked = any(word.text in _PREPOSITIONS | _PROSE | _LINKING for word in words)
        if not is_linked and any(map(self._is_used_as_symbol, words[len(words[0].text) == 1 :])):  # y = gain z
            return False
        strange = [word for word in words if self._is_strange(word) and self.counts[word.text] == 1]
        if len(words) == 1:
            return bool(strange) and not self.source.code
        starts_as_prose = len(words[0].text) > 2 or _is_hyphen(pieces, 1)
        is_mostly_strange = bool(strange) and 2 * len(strange) >= len(words) - 1
        return starts_as_prose and is_mostly_strange and not function_named(words[0].text)

    def _is_used_as_symbol(self, word: Piece) -> bool:
        is_letter = (len(word.text) == 1 and word.text != "a") or word.text in GREEK
        return word.text in self.lefts or (is_letter and self.counts[word.text] > 1)

    # Whatever is no equation.

    def _read_clause(self, chunk: Chunk, following: Chunk) -> None:
        pieces = chunk.pieces
        verb = next(iter(self._places(pieces, _VERBS)), None)
        states = has_op(pieces[:verb], *RELATIONS, "∈", "~")
        if pieces[0].is_keyword("if", "else", "otherwise", "or") or (chunk.follows("for") and verb is not None):
            return  # words that choose a value
        if states and verb:  # W ∈ ℝ^d is the weight
            self._leave_out(chunk, verb)
        elif verb is not None or (not states and self._is_remark(chunk, following)):
            while len(self.kept) > 1 and is_symbol(self.kept[-1].pieces):  # a, b and c are …
                chunk.pieces = [*self.kept.pop().pieces, *chunk.pieces]
            self._definition_in_words(chunk)

    def _is_remark(self, chunk: Chunk, following: Chunk) -> bool:
        pieces = chunk.pieces
        if has_op(pieces, "→"):  # f: ℝ → ℝ
            return pieces[0].text == "R"
        if is_symbol(pieces) and (has_op(following.pieces, "∈") or not self.in_sentence) and len(pieces[0].text) < 3:
            return following.follows(":") and not self.kept
        if self.in_sentence and not chunk.follows("\\\\", "&") and pieces[0].kind != "op":
            return True
        if following.follows(":") and not chunk.follows("for"):
            return True
        labels_row = following.follows("&", "quad") and is_equation(following.pieces)
        if all(piece.upright for piece in pieces) and (chunk.follows("quad", "&") or labels_row):
            return len(self.source.quote(extent(pieces))) > len(r"\text{ab}")
        # In LaTeX, a line without an operator may still carry a product on.
        carries_on = self.source.latex and len(pieces) == 1 and all(piece.kind == "break" for piece in chunk.before)
        computes = has_op(pieces, *_ARITHMETIC) or pieces[0].kind == "op"
        return self._has_strange_word(pieces) and not computes and not (carries_on and not chunk.follows("$"))

    @rule(SPELLING, "y = a z, where z is k x", "y = a z; z = k x", leaves="y = a z, where z is the dose")
    def _definition_in_words(self, chunk: Chunk) -> None:
        """`g is the ReLU function` and `u is given by x^2` are equations."""
        pieces = chunk.pieces
        end = past_scripts(pieces, 1)
        symbol, said = pieces[:end], pieces[end + at(pieces, end).is_group("(") :]
        words = [word for piece in said for word in words_of(piece, self.source) or [piece.text]]
        has_subject = is_symbol(symbol) and bool(words) and words[0] in _VERBS | {"the"}
        named = fold("".join(word for word in words[1:] if word not in _FILLERS))
        named = function_named(named) or _SPELT_OUT.get(named, "sigmoid" if not named and "logistic" in words else "")
        self.in_sentence = True
        if has_subject and named in ACTIVATIONS:
            is_known = function_named(symbol[0].text) or (symbol[0].text, named) == ("sigma", "sigmoid")
            span = extent(said)
            chunk.pieces = [] if is_known else [*symbol, Piece.op("=", span), Piece("name", named, span)]
        elif has_subject and (value := self._value(said)):
            self.source.guess(extent(pieces), "an equation", "remove it if it only describes the symbol")
            chunk.pieces = [*pieces[: len(pieces) - len(said)], Piece.op("=", said[0].span), *value]
        else:
            if not _LIMITING.isdisjoint(words):
                subject = list(takewhile(lambda each: each.text not in _VERBS, pieces))
                omissions.describe(subject, extent(pieces), self.source)
            is_word = len(pieces) == 1 and len(pieces[0].text) > 2 and pieces[0].written != " "
            is_lone = is_word and bool(self.kept) and not chunk.follows(":", ",")
            self._leave_out(chunk, doubtful=is_lone or (has_subject and symbol[0].text in FUNCTION_LETTERS))

    def _value(self, said: list[Piece]) -> list[Piece]:
        """The mathematics after `is` or `is given by`, if there is nothing else."""
        start = 0
        while start < len(said) and {*(words_of(said[start], self.source) or [""])} <= _VERBS | _LINKING:
            start += 1
        value = said[start:]
        inside = within(value)
        has_words = any(self._is_plain_word(each) or each.kind == "keyword" for each in inside)
        computes = any(piece.kind in ("number", "sup", "group") or piece.is_op(*_ARITHMETIC, "-") for piece in value)
        computes = computes or sum(piece.is_letters for piece in value) > 1
        return value if start and computes and not has_words and not has_op(inside, *RELATIONS) else []


def _stands_free(pieces: list[Piece], place: int) -> bool:
    piece = pieces[place]
    touched = has_op([at(pieces, place - 1), at(pieces, place + 1)], *_ARITHMETIC)
    return piece.upright or ((piece.spaced or not place or _is_hyphen(pieces, place - 1)) and not touched)


def _is_hyphen(pieces: list[Piece], place: int) -> bool:
    """As in `y-intercept`, but not in `dose-mean`, which may be a difference."""
    before, sign, after = (at(pieces, place + offset) for offset in (-1, 0, 1))
    is_tight = not sign.spaced and not after.spaced
    return sign.is_op("-") and is_tight and before.text in ("y", "x") and len(after.text) > 7
