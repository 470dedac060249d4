"""Resolves LaTeX commands with their arguments, accents, and how far each script reaches."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from mxjit.ir.errors import FormulaError, Span
from mxjit.language.vocabulary import ACCENTS, GREEK, KEYWORDS, function_named, is_wordlike
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.pieces import (
    RELATIONS,
    Piece,
    Source,
    at,
    check_nesting,
    extent,
    has_op,
    is_symbol,
    joined,
    last,
    peek,
    solid,
    split,
    within,
)
from mxjit.reading.syntax.structure.scripts import attach_digits, attach_star, read_script
from mxjit.reading.syntax.text import commands

_ENCLOSURES = {"|": "abs", "‖": "norm", "⟨": "dot", "⌊": "floor", "⌈": "ceil"}
_TABLES = commands.CASES | commands.ARRAYS | commands.LAYOUTS


class Markup:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.depth = 0

    def read(self, pieces: list[Piece]) -> list[Piece]:
        rest = deque(pieces)
        done: list[Piece] = []
        while rest:
            self.step(rest, done)
        return self._infix_fraction(done) if has_op(done, "over", "choose") else done

    def step(self, rest: deque[Piece], done: list[Piece]) -> None:
        """Moves the next piece, with whatever belongs to it, from `rest` to `done`."""
        piece = rest.popleft()
        check_nesting(self.depth, piece.span)
        self.depth += 1
        if piece.kind == "command":
            done += _spaced_like(piece, self._command(piece, rest))
        elif piece.kind == "group":
            done += _spaced_like(piece, self._group(piece, rest, done))
        elif piece.is_op("^", "**", "_"):
            read_script(piece, rest, done, self)
        elif piece.kind == "accent":
            self._combine(piece, done)
        elif piece.kind == "word" and piece.text in KEYWORDS and piece.text not in self.source.names:
            called = piece.text == "where" and peek(rest).is_group("(") and has_op(peek(rest).items, ",")
            done.append(piece if called else replace(piece, kind="keyword", text=KEYWORDS[piece.text]))
        elif piece.kind == "word" and piece.text in ACCENTS and _is_spelt_accent(piece, peek(rest)):
            done += _spaced_like(piece, self._accent(piece, self.read(rest.popleft().items), piece.span))
        elif piece.is_op("*"):
            attach_star(piece, rest, done)
        elif piece.kind == "number":
            attach_digits(piece, done, self.source)
        else:
            done.append(piece)
        self.depth -= 1

    def argument(self, command: Piece, rest: deque[Piece]) -> Piece:
        """As TeX takes it: what is in braces, or else one character or command."""
        while peek(rest).kind == "break" and peek(rest).text == "\n":
            rest.popleft()
        first = peek(rest)
        if first.is_group("{"):
            return Piece.group("", self.read(rest.popleft().items), first.span)
        if not first.starts_operand:
            raise self._missing_argument(command)
        if first.kind in ("word", "number") and len(first.text) > 1 and first.text[0] != ".":
            rest.extendleft(reversed(rest.popleft().cut(1)))
        taken: list[Piece] = []
        self.step(rest, taken)
        return Piece.group("", taken, extent(taken) if taken else first.span)

    def _filled(self, command: Piece, rest: deque[Piece]) -> Piece:
        argument = self.argument(command, rest)
        if not argument.items:
            raise self._missing_argument(command)
        return argument

    def _missing_argument(self, command: Piece) -> FormulaError:
        written = self.source.quote(command.span)
        two = command.text in commands.FRACTIONS | commands.BINOMIALS
        usage = f"write {written}{{a}}{{b}}" if two else f"write {written}{{x}}"
        return FormulaError(f"{written} needs {'two arguments' if two else 'an argument'}", at=command.span, help=usage)

    def _command(self, command: Piece, rest: deque[Piece]) -> list[Piece]:
        name = command.text
        if name in commands.IGNORED_WITH_ARGUMENT:
            if rest:
                rest.popleft()
            return []
        if name in commands.FRACTIONS or name in commands.BINOMIALS:
            top, bottom = self._filled(command, rest), self._filled(command, rest)
            return [self._fraction(top, bottom, command.span | bottom.span, name in commands.BINOMIALS)]
        if name in commands.ENCLOSING:
            return [self._reach_of_root(command, rest)]
        if name == "intertext" and rest:
            return [Piece("break", "\\\\", command.span | rest.popleft().span)]
        if name == "rm":
            words = list(rest)
            rest.clear()
            return self._upright(self.read(words), command.span)
        if name in commands.STACKS:
            return self._stack(command, rest)
        argument = self.argument(command, rest)
        span, items = command.span | argument.span, argument.items
        if name in ("hat", "widehat") and peek(rest).is_op("=") and not is_symbol(items):
            return items  # an estimate of log y
        if name in commands.ACCENT_COMMANDS:
            return self._accent(command, items, span)
        if name in commands.UPRIGHT:
            return self._upright(items, span, name == "operatorname")
        if name in commands.BRACES:
            if peek(rest).is_op("_", "^") and len(rest) > 1:  # the caption
                rest.popleft()
                if rest.popleft().kind == "command" and rest:
                    rest.popleft()
            return items
        if name == "cases":
            return [Piece.group("cases", items, span)]
        if name == "deqn" and peek(rest).is_group("{"):  # R's help pages give the same again as plain text
            rest.popleft()
        if name == "substack":
            return joined(split(items, lambda piece: piece.kind == "break"), ",", span)
        if len(items) == 1:
            blackboard = {"E": "mean", "V": "var"}.get(items[0].text) if name in commands.BLACKBOARD else None
            return [Piece("function", blackboard, span) if blackboard else _single(items[0], span)]
        return items

    def _stack(self, command: Piece, rest: deque[Piece]) -> list[Piece]:
        r"""`\underset{i}{\max}` is a subscript, and the "def" over an equals sign only a remark."""
        if len(rest) > 1 and rest[0].is_group("{") and has_op([rest[1], *rest[1].items], "="):
            rest.popleft()
            return [Piece("op", "=", rest.popleft().span)]
        script, base = self._filled(command, rest), self._filled(command, rest)
        return [*base.items, Piece("sub" if command.text == "underset" else "sup", "", script.span, items=script.items)]

    def _fraction(self, top: Piece, bottom: Piece, span: Span, binomial: bool) -> Piece:
        if binomial:
            return Piece.call("binomial", [top.items, bottom.items], span)
        return Piece.group("", [top, Piece.op("/", span), bottom], span)

    def _infix_fraction(self, pieces: list[Piece]) -> list[Piece]:
        parts = split(pieces, lambda piece: piece.is_op("over", "choose"))
        if len(parts) != 2 or not all(parts) or has_op(pieces, "="):
            raise FormulaError(r"\over needs one part on each side", at=extent(pieces), help=r"write \frac{a}{b}")
        top, bottom = (Piece.group("", part) for part in parts)
        return [self._fraction(top, bottom, extent(pieces), has_op(pieces, "choose"))]

    @rule(SPELLING, "y = √2x", "y = sqrt(2) x", leaves="y = √(2x)")
    def _reach_of_root(self, command: Piece, rest: deque[Piece]) -> Piece:
        """A root without brackets covers one number or symbol."""
        degree = None
        if command.text == "sqrt" and peek(rest).is_group("[") and len(rest) > 1 and rest[1].starts_operand:
            degree = self.read(rest.popleft().items)
        braced, whole_number = peek(rest).is_group("{"), peek(rest).kind == "number"
        if whole_number or (peek(rest).kind == "word" and peek(rest).text in self.source.names | set(GREEK)):
            items = [rest.popleft()]
        else:
            items = self._filled(command, rest).items
        while not braced and items[0].is_letters and peek(rest).is_op("_"):
            self.step(rest, items)
        span = command.span | extent(items)
        if braced:
            span = Span(span.start, max(span.end, self.source.text.find("}", span.end, span.end + 20) + 1))
        elif items[0].is_group("(") and len(items) == 1:
            items = items[0].items
        elif peek(rest).starts_operand and not peek(rest).spaced:
            reading = f"the root of {self.source.quote(extent(items))} alone, times the rest"
            self.source.guess(span | peek(rest).span, reading, "bracket all that is under the root", warn=True)
        if degree:
            return Piece.call("root", [items, degree], span)
        return Piece.call(commands.ENCLOSING[command.text], [items], span)

    def _upright(self, items: list[Piece], span: Span, is_operator: bool = False) -> list[Piece]:
        """Upright letters spell one name or function, but the text may also be keywords or a remark."""
        items = solid(items)
        if len(items) == 2 and items[0].kind == "word" and items[1].is_op("."):  # an abbreviation
            items.pop()
        if len(items) == 1 and is_remark(items[0]):
            return [Piece("break", "remark", span)]
        if words := _phrase(items):
            name = "".join(words) if function_named("".join(words)) else "_".join(words)
            return [Piece("name", name, span, items[0].spaced, upright=True, written=" ")]
        named = [replace(item, kind="name" if item.kind == "word" else item.kind, upright=True) for item in items]
        return [replace(named[0], span=span, written="operator" * is_operator)] if len(named) == 1 else named

    def _accent(self, command: Piece, items: list[Piece], span: Span) -> list[Piece]:
        if not items or not items[0].is_letters or not all(item.is_script for item in items[1:]):
            message = f"{self.source.quote(command.span)} makes a new name, so it must stand over one symbol"
            raise FormulaError(message, at=span, help="write mean(…) for an average")
        name = f"{items[0].text}_{commands.ACCENT_COMMANDS[command.text]}"
        return [Piece("name", name, span | items[0].span), *items[1:]]

    def _combine(self, accent: Piece, done: list[Piece]) -> None:
        if not done or not done[-1].is_letters:
            raise FormulaError(f"the accent ◌{ACCENTS[accent.text]} must stand over a letter", at=accent.span)
        if done[-1].kind == "word" and len(done[-1].text) > 1:
            done[-1:] = done[-1].cut(len(done[-1].text) - 1)
        letter = done.pop()
        done.append(Piece("name", f"{letter.text}_{accent.text}", letter.span | accent.span, letter.spaced))

    def _group(self, group: Piece, rest: deque[Piece], done: list[Piece]) -> list[Piece]:
        if group.text == "{" and len(group.items) == 1 and group.items[0].is_group("‖"):  # {‖x‖}_2
            group = group.items[0]
        bracket = group.text
        items = self.read(_without_cell_braces(group.items) if bracket in _TABLES else group.items)
        if bracket in _ENCLOSURES:
            return [self._enclosure(group, items, rest)]
        if bracket in commands.MATRICES:
            return [_matrix(items, group.span)]
        if bracket.isalpha():
            return [Piece.group("cases" if bracket in commands.CASES else "layout", items, group.span)]
        if bracket == "[" and len(items) > 1 and items[-1].is_op("+", "-") and is_symbol(items[:-1]):  # [H+]
            items[-1] = Piece("sub", "", items[-1].span, items=items[-1:])
        if len(inside := solid(items)) == 1 and inside[0].is_group("layout") and bracket != "{":
            rows = inside[0].items
            return [Piece.group("cases", rows, group.span) if bracket == r"\{" else _matrix(rows, group.span)]
        before = last(done)
        is_argument = before.kind == "function" or (before.is_letters and function_named(before.text))
        if bracket == "{" and len(items) < 2 and not is_argument:
            return [_single(item, group.span) for item in items]
        if bracket == "{" and not is_argument and self.source.latex and _raises(rest):
            return self._power_of_braces(replace(group, items=items))
        return [replace(group, items=items)]

    @rule(SPELLING, r"y = {2\sigma}^2 x", r"y = 2\sigma^2 x", leaves=r"y = (2\sigma)^2 x")
    def _power_of_braces(self, group: Piece) -> list[Piece]:
        r"""Braces are not drawn, so `{2\sigma}^2` is 2σ², but `{a + b}^2` is raised whole."""
        if sum(item.starts_operand for item in group.items) < 2 or group.items[0].text == "Delta":
            return [group]
        is_product = all(item.kind in ("number", "name", "word") or item.is_script for item in group.items)
        if is_product and group.items[-1].kind != "sup" and not function_named(group.items[0].text):
            reading = "it is drawn, with the power on its last factor"
            self.source.guess(group.span, reading, "put it in brackets to raise it all", warn=True)
            return group.items
        if not group.items[-1].is_group("(") or len(group.items) > 2:
            self.source.guess(group.span, "raised as a whole", "remove the braces to raise its end alone", warn=True)
        return [group]

    def _enclosure(self, group: Piece, items: list[Piece], rest: deque[Piece]) -> Piece:
        function, span = _ENCLOSURES[group.text], group.span
        if function == "abs" and len(items) == 1 and at(items[0].items, 0).written == "|":  # bars typed twice
            function, items, group = "norm", items[0].items[1].items, replace(group, text="‖")
        arguments = [items]
        if function == "dot":
            arguments = split(items, lambda piece: piece.is_op(",", "|"))
            function = "dot" if len(arguments) > 1 else "mean"
        scripts: list[Piece] = []
        while function == "norm" and peek(rest).is_op("_", "^") and len(scripts) < 2:
            self.step(rest, scripts)
        for script in scripts:
            if script.kind == "sub" and script.texts != ["F"]:
                is_named = len(script.items) == 2 and script.items[0].text in ("L", "l", "ell")  # L_2
                arguments.append(script.items[1].items if is_named and script.items[1].is_script else script.items)
        call = Piece.call(function, arguments, span)
        call.items[0].written = group.text
        powers = [script for script in scripts if script.kind != "sub"]
        return Piece.group("", [call, *powers], span | extent(scripts)) if scripts else call


def is_remark(piece: Piece) -> bool:
    """Whether the piece is words in round brackets, such as `(forget gate)`."""
    words = [item for item in piece.items if not item.is_op("-", ",", ".") and item.kind != "number"]
    is_spoken = any(is_wordlike(item.text) or not item.text.isascii() for item in words)
    return piece.is_group("(") and is_spoken and all(item.kind in ("word", "keyword") for item in words)


def _raises(rest: deque[Piece]) -> bool:
    """Whether a power follows, other than a transpose."""
    exponent = at(rest, 1)
    marks = {piece.text for piece in within([exponent])} if peek(rest).is_op("^") else {"T"}
    return marks.isdisjoint(("T", "ᵀ"))


def _phrase(items: list[Piece]) -> list[str] | None:
    """The words of a text such as `No. of rooms`. One that starts or ends with `if` or `for` is no name."""
    words = [item for item in items if not item.is_op(".") and not (item.is_op("-") and not item.spaced)]
    if len(words) < 2 or not all(word.kind in ("word", "keyword") for word in words) or items[0].kind == "op":
        return None
    texts, keywords = [word.text for word in words], [word for word in words if word.kind == "keyword"]
    is_clause = keywords and (items[0].spaced or words[0] in keywords or words[-1] in keywords or "where" in texts)
    is_difference = has_op(items, "-") and min(map(len, texts)) < 3 and not function_named("".join(texts))
    return None if is_clause or is_difference else texts


def _without_cell_braces(items: list[Piece]) -> list[Piece]:
    """MathType puts each cell of a table in braces, with its punctuation."""
    done: list[Piece] = []
    for index, item in enumerate(items):
        fills_cell = at(items, index - 1).text in ("", "&", "\\\\", "\n") and at(items, index + 1).kind == "break"
        has_marks = has_op(item.items, ",", ".", ";", "=", *RELATIONS) and at(items, index - 1).kind == "break"
        done += item.items if item.is_group("{") and fills_cell and has_marks else [item]
    return done


def _matrix(items: list[Piece], span: Span) -> Piece:
    rows = split([item for item in items if item.text != "\n"], lambda piece: piece.text == "\\\\")
    cells = [joined(split(row, lambda piece: piece.text == "&"), ",", span) for row in rows if row]
    return Piece.group("[", joined(cells, ";", span), span)


def _single(piece: Piece, span: Span) -> Piece:
    """A piece that stood alone in braces now covers them, unless it may yet be cut into letters."""
    return piece if piece.kind == "word" and len(piece.text) > 1 else replace(piece, span=span | piece.span)


def _is_spelt_accent(word: Piece, bracket: Piece) -> bool:
    """`hat(y)`, but not the product `dot(x)`."""
    holds_letter = bracket.is_group("(", "{") and len(bracket.items) == 1 and bracket.items[0].is_letters
    return holds_letter and not word.text.endswith("dot")


def _spaced_like(original: Piece, pieces: list[Piece]) -> list[Piece]:
    if pieces:
        pieces[0].spaced = original.spaced or (pieces[0].upright and pieces[0].spaced)
    return pieces
