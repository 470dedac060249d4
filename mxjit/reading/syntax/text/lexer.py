"""Cuts text into pieces whose operators and commands are still as spelt, leaving out comments and spacing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mxjit.ir.errors import Span
from mxjit.language.vocabulary import function_named
from mxjit.reading.rules import SPELLING, rule
from mxjit.reading.syntax.library import language_of
from mxjit.reading.syntax.pieces import Kind, Piece, Source
from mxjit.reading.syntax.text.characters import normalise
from mxjit.reading.syntax.text.identifiers import MODULE, read_word
from mxjit.reading.syntax.text.numbers import NUMBER, mark_on_number
from mxjit.reading.syntax.text.wrappers import LABEL_MASK


def _any(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


_LENGTH = r"(?:(?:[-+]\s*)?[0-9.]+\s*(?:pt|em|ex|mu|mm|cm|in)|-?\\nulldelimiterspace)"
_COLUMNS = r"\s*\{(?:[lcrLCR|\s]|[@!>*p]\{[^{}]*\}|\{[lcr]+\}|[0-9])*\}"
_FOREIGN = _any(
    r"[ßæøœłðþ\u0400-\u04ff\u05d0-\u06ff\u0900-\u0e7f\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff]",  # other alphabets
    r"(?<=[^\W_])[\u0300\u0301\u0306\u030a\u0327\u0328]",  # accents that no symbol has
    r"(?<=[A-Za-z][aeioun])[\u0302\u0303\u0308](?=[a-z])",  # and the others inside a word
)
_COMMENT = _any(r"#(?![1-9])[^\n]*", r'r?""".*?"""', r"(?<!\S)r?'{3}.*?'{3}", r"/\*(?:(?!/\*).)*?\*/")
# The first that matches wins. Each kind of lexeme is in `_FIXED`, or is read by the method of its name.
_PATTERNS = {
    "newline": r"\r\n?|\n",
    "quad": r"(?:\\[,;: ] ?){4,40}(?=\\text|\\mathrm|\()",
    "space": _any(
        r"[ \t]+|\\\r?\n",
        rf"\\(?:m?kern|[hm]skip|raise|lower)\s*{_LENGTH}",
        r"(?<=[-+*/] )\.\.\. *\r?\n(?!\s*[-+\\])",  # MATLAB carries a line on after an operator,
        r"(?<![-+,] )\.\.\. *\r?\n(?=\s*[-+*/])",  # or before one
        r"[(\[]\\?%[)\]]",  # Yield (%)
        r"\\qty(?=[(\[|])",
        _COMMENT,
    ),
    "module": MODULE,
    "label": f"{LABEL_MASK}+",
    "quoted": _any(
        r"`[^`\n]+`",
        r"""(?:(?<==)|(?<== ))(?:"\w+"|'\w+')""",
        r"""(?<=einsum\()["'][\w ,.>-]+["']""",
        r"""[A-Za-z]\w{0,40}\[(?:"[^"\n]+"|'[^'\n]+')\](?:\.values?\b)?""",
    ),
    "private": _any(r"(?<![^-+*/(,=:.\n])", r"(?<=[-+*/(,=: ] )", "(?<=lambda )", "(?<=return )", "(?<=def )")
    + r"_+[A-Za-z]\w*",
    "foreign": rf"(?:[A-Za-z]{{0,30}}{_FOREIGN})+[A-Za-z]*",
    "dots": r"\.\.+|\.(?: \.){2,}|etc\b\.?",
    "word": "[A-Za-z]+",
    "number": NUMBER,
    "row": rf"\\\\\*?(?:\[\s*{_LENGTH}\s*\])?",
    "environment": rf"\\(?:begin|end)\s*\{{[A-Za-z]+\*?\}}(?:\[[tbc]\])?"
    rf"(?:(?:(?<=array\}})|(?<=at\}})|(?<=at\*\}})){_COLUMNS})?",
    "command": r"\\(?:operatorname|tag|hspace|DeclareMathOperator|newcommand|abs|norm)\*|\\not=|\\[A-Za-z]+|\\.",
    "operator": r"#[1-9]|%\*%|%%|\*\*|\.[*/^]|(?<= )\.[-+<>](?= )|[<>=!~:+*/]=|-=|<-(?=\s)|<>|->|=>|//|&&|\$\$|.",
}
_FIXED: dict[str | None, tuple[Kind | None, str]] = {
    "newline": ("break", "\n"),
    "row": ("break", "\\\\"),
    "quad": ("command", "quad"),
    "space": (None, ""),
    "dots": ("op", "..."),
}
_LEXEME = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()), re.DOTALL)

_SIGNS_OF_LATEX = re.compile(r"\\[A-Za-z,;(\[]|\$")
_SIGNS_OF_PROGRAM = re.compile(
    r"\b(?:np|jnp|torch|math|Math|self)\.\w|\breturn\b|\blambda \w+[,:]|\bfunction\b[\w =]{0,80}\(|<- |@\("
)
_SIGNS_OF_CODE = re.compile(r"(?<![\^_{\\])\*|~(?! ?(?:N|iid)\b)|\?.{1,200}:")
# In R, a dot is part of a name.
_DOTTED = re.compile(r"\b(?!(?:df|data|dat)\.)[A-Za-z]\w{0,40}(?:\.\w{1,40}){1,5}\b(?![(.])")
_LONG_IDENTIFIER = re.compile(r"(?<!\w)[A-Za-z]\w{0,40}?[0-9]_?([A-Za-z]\w{0,40})")
_WORDY = re.compile(r"% {1,5}[A-Za-z]\w\w|(?<= )// ?[A-Za-z]{4}")
_LONE_OPERAND = re.compile(r"(?:%|//) *([\w.]+|\(.*) *(?:[-+*/)$]|$)", re.MULTILINE)
_RIGHT_SIDE = re.compile(r"(?:=|<-)[^\n;,{]*\Z")
_QUOTED = re.compile(r"""[`'"‘’“”](.*)[`'"‘’“”]""", re.DOTALL)


class _Found(NamedTuple):
    kind: Kind | None  # None for what is left out
    text: str
    end: int


class Lexer:
    def __init__(self, text: str, source: Source, whole_names: Iterable[str]) -> None:
        """Notes in `source` what kind of text it is. `whole_names` would otherwise be cut up, like `Sepal.Length`."""
        self.text, self.offsets = normalise(text)
        self.source = source
        spoken = re.sub(_COMMENT, "", self.text, flags=re.DOTALL)
        source.latex = _SIGNS_OF_LATEX.search(spoken) is not None
        source.program = not source.latex and _SIGNS_OF_PROGRAM.search(spoken) is not None
        source.code = source.program or (not source.latex and _SIGNS_OF_CODE.search(spoken) is not None)
        source.language = "" if source.latex else language_of(spoken)
        self.factors = {*re.findall(r"\b[A-Za-z]+\b", spoken), *source.names, *"xXte"}
        dotted = _DOTTED.findall(spoken) if source.code and re.search("~|<- ", spoken) else []
        self.whole_names = {name: name.replace(".", "_") for name in dotted}
        self.whole_names |= {folded: name for name in whole_names if (folded := normalise(name)[0]) in self.text}
        self.module = ""  # what stands before the next piece, such as `np.`

    def pieces(self) -> Iterator[Piece]:
        whole = re.compile(_any(*map(re.escape, sorted(self.whole_names, key=len, reverse=True))) + r"(?![^\W_])")
        position, spaced = 0, False
        while match := _LEXEME.match(self.text, position):
            if self.whole_names and (name := whole.match(self.text, position)):
                found = _Found("name", self.whole_names[name[0]], name.end())
            elif match.lastgroup in _FIXED:
                found = _Found(*_FIXED[match.lastgroup], match.end())
            else:
                found = getattr(self, f"_{match.lastgroup}")(match)
            if found.kind:
                yield Piece(found.kind, found.text, self._span(position, found.end), spaced, module=self.module)
            self.module = "" if found.kind else found.text
            position, spaced = found.end, spaced if self.module else found.kind in (None, "break")

    def _span(self, start: int, end: int) -> Span:
        return Span(self.offsets[start], self.offsets[end - 1] + 1)

    def _as_written(self, match: re.Match[str]) -> str:
        span = self._span(*match.span())
        return self.source.text[span.start : span.end]

    def _module(self, match: re.Match[str]) -> _Found:
        return _Found(None, match[0], match.end())

    def _quoted(self, match: re.Match[str]) -> _Found:
        """`` `dose (mg)` ``, the value in `activation='relu'`, and the key of `df["dose"]`."""
        inside = _QUOTED.search(self._as_written(match)) or _QUOTED.search(match[0])
        return _Found("name", inside[1] if inside else match[0], match.end())

    def _label(self, match: re.Match[str]) -> _Found:
        """Its double quotes stay, and tell it from a symbol."""
        return _Found("name", f'"{self._as_written(match)[1:-1]}"', match.end())

    def _private(self, match: re.Match[str]) -> _Found:
        return _Found("name", match[0], match.end()) if self.source.code else _Found("op", "_", match.start() + 1)

    def _foreign(self, match: re.Match[str]) -> _Found:
        return _Found("word", self._as_written(match), match.end())

    def _word(self, match: re.Match[str]) -> _Found:
        source, start = self.source, match.start()
        found = _Found(*read_word(self.text, start, match.end(), source.latex, self.module))
        is_free = source.code and found.kind != "function" and self.module != "self."
        long = _LONG_IDENTIFIER.match(self.text, start) if is_free else None
        return _Found("name", long[0], long.end()) if long and (source.program or self._digit_in_name(long)) else found

    @rule(SPELLING, "y = B0p*x", "y = `B0p`*x", leaves="y = 2*b1x")
    def _digit_in_name(self, name: re.Match[str]) -> bool:
        """Where products are written with `*`, `B0p` is one name, unless it ends in another symbol, as `b1x` does."""
        if is_whole := not (name[1] in self.factors or name[1][-1].isdigit() or function_named(name[1])):
            self.source.guess(self._span(*name.span()), "one name", "put * in it for a product")
        return is_whole

    def _number(self, match: re.Match[str]) -> _Found:
        return _Found("number", *mark_on_number(match, self._span, self.source))

    def _environment(self, match: re.Match[str]) -> _Found:
        """Without the layout of its columns."""
        return _Found("command", match[0][1 : match[0].index("}") + 1].replace("*", ""), match.end())

    def _command(self, match: re.Match[str]) -> _Found:
        return _Found("command", match[0][1] + match[0][2:].removesuffix("*"), match.end())

    def _operator(self, match: re.Match[str]) -> _Found:
        sign, start = match[0], match.start()
        if sign[0] == "~" and self.source.latex:
            return _Found(None, "", start + 1)
        if sign == "<-" and _RIGHT_SIDE.search(self.text, max(0, start - 200), start):
            return _Found("op", "<", start + 1)  # only a statement's first arrow assigns
        return (sign in ("%", "//") and self._comment_or_division(sign, start)) or _Found("op", sign, match.end())

    @rule(SPELLING, "y = a*x % period", "y = a*x", leaves="y = a*x % 2")
    def _comment_or_division(self, sign: str, start: int) -> _Found | None:
        """`%` and `//` before a word start a comment, unless the word is a known name."""
        text, latex = self.text, self.source.latex
        before = text[max(0, start - 80) : start].rpartition("\n")[2]
        begins = before.strip()[-1:] in ";{"
        if before[-1:].isdigit() or not (begins or _WORDY.match(text, start) or (latex and sign == "%")):
            return None
        end = (text.find("\n", start) + 1 or len(text) + 1) - 1
        operand = None if begins else _LONE_OPERAND.match(text, start)
        if operand and not latex and operand[1] in self.source.names:
            return None
        if operand and (not latex or operand[1][0].isdigit()):
            advice = "write mod(a, b) for a remainder" if sign == "%" else "write floor(a/b) to divide"
            self.source.guess(self._span(start, end), "a comment and left out", advice, warn=True)
        return _Found(None, "", end)
