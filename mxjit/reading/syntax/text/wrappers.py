"""Takes off what documents put around a formula: Markdown, reST, HTML, a prompt, Python's annotations.

Every character keeps its place, so that errors still point into the text as it was given.
"""

from __future__ import annotations

import re
from html import unescape

from mxjit.ir.errors import Span
from mxjit.reading.rules import ROLE, SPELLING, rule
from mxjit.reading.syntax import omissions
from mxjit.reading.syntax.pieces import Source
from mxjit.reading.syntax.text import commands

# Fills the room that a shorter spelling leaves; `characters.normalise` drops it.
_FILLER = "\u200b"
# Stands over a label and its quotes, so that nothing in it is taken for notation.
LABEL_MASK = "\ue000"
_LABEL = re.compile(r"""(?<![\w)\]}'])(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|“[^”\n]{0,200}”|‘[^’\n]{0,200}’)""")
_LABELS = re.compile(
    rf"(?:==|!=|≠|\\neq?|\bref ?=) *{_LABEL.pattern}|{_LABEL.pattern} *[=!]="
    rf"|(?:∈|\bin) *\\?\{{ *{_LABEL.pattern}(?: *, *{_LABEL.pattern})*"
)
# The left side of an equation, up to its equals sign. The = of an option or a comparison is none.
_LEFT_SIDE = r"((?:[^\n=&<>!()]|\([^()\n]{0,60}\)){1,60})=[^=]"
_FRAMES = re.compile(
    r"""
      ```\ ?(?:[A-Za-z+]*|\{\w+\})\ *\r?\n | ```
    | </?(?:math|p|span|code|pre|div)(?:\ [\w:-]{1,30}=["'][^"'<>]{0,80}["']){0,9}>
    | \{\#[\w:-]{1,60}\} | \.\.\ +math\ ?:: | :math: | ^[ \t]*:(?:label|name|nowrap|no-wrap):.*$
    | ^[ \t]*(?:import|from)\ [\w ,.*]+$ | ^[ \t]*@[\w.]+(?:\(.*\))?(?=\s+def\ ) | @\.(?=\s)
    | (?<=[A-Za-z0-9])_(?=(?:,\ ?\w{1,40}_){0,20}\]\ ?:?=)
    | ^[ \t]*(?:>>>?|julia>|In\ ?\[[0-9]+\]:=?)(?=\s)
    | ^[ \t]*[-*](?=\ +(?:[$`]|\\\(|\*\*|[A-Za-z][\w ]{2,60}:))
    """
    rf"| ^[ \t]*[>*•◦▪●·\uf0b7](?=[ \t]+{_LEFT_SIDE})",
    re.VERBOSE | re.MULTILINE,
)
_NUMBER = r"[0-9]{1,3}(?:\.[0-9]{1,3})?[a-z]?"
_NUMBER_BEFORE = re.compile(
    rf"^[ \t]*((?:Step )?[0-9]{{1,2}}[.)]|\({_NUMBER}\)|Eqn?\. ?{_NUMBER}:) +(?=[^\W\d][^\n=+]{{0,20}}=[^=]|[$`])",
    re.MULTILINE,
)
_EQUATION = r"(?:[Ee]q(?:n|uation)?\.? ?)"
_NUMBER_AFTER = re.compile(
    r"(?<=[^\s.…+-]) {0,80}"
    rf"((?:(?:[.…-] ?){{3,80}}|…+ ?| {_EQUATION})\({_NUMBER}\)| [(\[]{_EQUATION}{_NUMBER}[)\]]) *$",
    re.MULTILINE,
)
_BULLET = re.compile(rf"^[ \t]*(-)(?= +{_LEFT_SIDE})", re.MULTILINE)
_COMMENT_MARK = re.compile(r"^[ \t]*(?:#+'?(?![1-9])|//[/!]?|%+|\*(?= )|/\*+|\*/)", re.MULTILINE)
_SECOND_PROMPT = re.compile(r"^[ \t]*\.\.\.(?= |$)", re.MULTILINE)
_TAG = re.compile(r"<(/?)(sup|sub|i|b|em|var)>")
_ENTITY = re.compile(r"&(?:[A-Za-z]{2,8}|#[0-9]{2,6}|#x[0-9A-Fa-f]{2,5});")
_EMPHASIS = re.compile(r"\s*(\*\*?|''|_)\w{1,20}\1(?!\w)")
_BOLD_LABEL = re.compile(r"(?<!\S)\*\*([A-Za-z](?:[\w :]|\b-\b){3,60})\*\*(?![\w(]| [0-9(])")
# Programs that recognise a formula in a picture put a space after every character.
_SPACED_OUT = re.compile(r"[_^] \{ |\\frac \{ ")
_SPACED_DIGITS = re.compile(r"(?<![\w.])[0-9](?: [0-9](?![0-9])| \.(?= [0-9]))+")
_QUANTITY = re.compile(r"\\(?:(?:SI|qty)(\{[^{}]*\})|si|unit)\{[^{}]*\}")
_STRING = re.compile(
    r"""\s*(?:\w+ ?(?:=|<-|:) ?)?[rR]?(?P<mark>"{3}|'{3}|"|')(?P<body>.+)(?P=mark)[,;.]?\s*""", re.DOTALL
)
# A call that makes a model of a string: fittype('a*x', 'independent', 'x'), TF1("name", "[0]*x", 0, 1).
_MODEL_IN_CALL = re.compile(
    r"""\s*(?:[\w*. ]{1,40}= ?)?(?:new )?(?:\w+\.)*"""
    r"""(?:(?:fittype|inline|str2func|ExpressionModel|sympify|parse_expr)\(|TF1\("\w+",)"""
    r"""\s*(?P<mark>["'])(?P<body>[^"']+)(?P=mark)\s*(?:,[^\n]*)?\);?\s*"""
)
# Wikipedia puts braces around each bracket that has a size.
_LONE_BRACKET = re.compile(r"\{(\\[bB]igg?[lrm]? ?(?:[()\[\]|/]|\\[{}|]|\\[A-Za-z]{4,6} ?))\}")
_DOXYGEN = re.compile(r"[\\@]f([$\[\]()])")
_GITHUB = re.compile(r"\$`([^`]+)`\$")
_DOUBLED = re.compile(r"\\\\([A-Za-z]{3,})")
_FIXED_CELL = re.compile(r"\$?\b([A-Z]{1,2})\$([0-9]+)\b|\$([A-Z]{1,2})([0-9]+)\b")
_MEMBER = re.compile(r"(?<=\w\w)\$(?=[A-Za-z])")
_HEAD = re.compile(r"\bdef \w+ ?\(([^()]{0,2000})\)(?: *->[^:\n]{1,80})?(?=:)")
_ANNOTATION = re.compile(r":[\w. ]+(?:\[[^\]]*\])?|->.*|(?<=[(, ])\*|(?<=\()self,")
_DEFAULT = re.compile(r"=[^,)]*")
_UNPACKING = re.compile(r"^[ \t]+\w+(?:, ?\w+)+ ?= ?(\w+)$", re.MULTILINE)


def unwrap(source: Source) -> str:
    text = _LABELS.sub(lambda found: _LABEL.sub(lambda own: LABEL_MASK * len(own[0]), found[0]), _drawn_copy(source))
    text = _uncommented(_out_of_program(text, source))
    if text.lstrip().startswith(">>>"):
        text = _SECOND_PROMPT.sub(_blank, text)
    text = _without_html(_FRAMES.sub(_blank, _with_single_backslashes(text)))
    text = _DOXYGEN.sub(lambda match: _over(match, "$" if match[1] == "$" else "\\" + match[1]), text)
    text = _GITHUB.sub(r"$ \1 $", text)
    text = _LONE_BRACKET.sub(lambda match: f"{_FILLER}{match[1]}{_FILLER}", _without_units(text, source))
    if _SPACED_OUT.search(text):
        text = _SPACED_DIGITS.sub(lambda number: _over(number, number[0].replace(" ", "")), text)
    text = _without_emphasis(_without_numbering(_list_bullet(text, source), source))
    return _without_annotations(_without_references(text), source)


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _over(match: re.Match[str], text: str) -> str:
    return text.ljust(len(match[0]), _FILLER)


@rule(SPELLING, r"y = a x 2 {\displaystyle y=ax^{2}}", "y = a x^2", leaves=r"{\displaystyle y=ax^{2}}")
def _drawn_copy(source: Source) -> str:
    """Of a formula from Wikipedia, which comes as it was drawn and then as LaTeX, the LaTeX is read."""
    drawn, marker, latex = source.text.partition("{\\displaystyle")
    left = drawn.partition("=")[0]
    same_left = set(filter(str.isalpha, left.encode("ascii", "ignore").decode())) <= set(latex.partition("=")[0])
    is_equation = "=" in re.sub(r"_\{[^{}]{0,80}\}", "", latex)  # not by the limit of a sum
    if "=" not in drawn or not is_equation or "\\" in drawn or not same_left or drawn.rstrip()[-1] in "=+-;,$":
        return source.text
    source.guess(Span(0, len(drawn)), "a copy of the LaTeX after it, and left out", "put ; between two equations")
    return " " * len(drawn) + marker + latex


def _out_of_program(text: str, source: Source) -> str:
    """A formula copied out of a program comes with its quotes, and perhaps a variable or a call that held it."""
    if found := _MODEL_IN_CALL.fullmatch(text):
        omissions.model_in_call(Span(0, len(text)), source)
    elif not (found := _STRING.fullmatch(text)) or found["mark"] in found["body"].replace("\\'", ""):
        return text
    return (" " * found.start("body") + found["body"]).ljust(len(text))


def _uncommented(text: str) -> str:
    """A formula that is a comment from its first line to its last was copied out of one."""
    lines = [line for line in text.splitlines() if line.strip()]
    return _COMMENT_MARK.sub(_blank, text) if "=" in text and all(map(_COMMENT_MARK.match, lines)) else text


def _with_single_backslashes(text: str) -> str:
    """In a string that is not raw, as in JSON, every backslash is doubled."""
    if any(map(commands.is_command, _DOUBLED.findall(text))) and "\\" not in text.replace("\\\\", ""):
        return text.replace("\\\\", _FILLER + "\\")
    return text


def _without_html(text: str) -> str:
    def meant(tag: re.Match[str]) -> str:
        opener = {"sup": "^{", "sub": "_{"}.get(tag[2], "")
        if f"</{tag[2]}>" not in closed:  # a<b>c
            return tag[0]
        return _over(tag, "}" if opener and tag[1] else opener)

    closed = {tag[0] for tag in _TAG.finditer(text)}
    return _ENTITY.sub(lambda entity: _over(entity, unescape(entity[0])), _TAG.sub(meant, text))


@rule(SPELLING, "- y = a x", "y = a x", leaves="- ln(1 - y) = a x")
def _list_bullet(text: str, source: Source) -> str:
    """A dash and a space before an equation are a bullet, unless it stands alone and is like `- ln(1 - p) = …`."""
    bullets = list(_BULLET.finditer(text))
    if len(bullets) == 1 and re.search(r"[-+/]|ln|log|frac", re.sub(r"\{[^{}]*\}", "", bullets[0][2])):
        return text
    if bullets:
        advice = "leave no space after a minus sign"
        source.guess(Span(*bullets[0].span(1)), "a list's bullet", advice, warn=len(bullets) == 1)
    return _BULLET.sub(_blank, text)


def _without_numbering(text: str, source: Source) -> str:
    def left_out(match: re.Match[str]) -> str:
        omissions.caption(Span(*match.span(1)), "numbering", source)
        return _blank(match)

    return _NUMBER_AFTER.sub(left_out, _NUMBER_BEFORE.sub(left_out, text))


def _without_units(text: str, source: Source) -> str:
    r"""The siunitx package's `\SI{3}{\metre}`."""
    for quantity in _QUANTITY.finditer(text):
        omissions.unit(Span(*quantity.span()), source, warn=False)
    return _QUANTITY.sub(lambda quantity: _over(quantity, " " + (quantity[1] or "")), text)


def _without_emphasis(text: str) -> str:
    if emphasis := _EMPHASIS.match(text):  # *y* = *a* *x*
        mark = re.escape(emphasis[1])
        text = re.sub(rf"{mark}(\w{{1,20}}?){mark}", lambda match: _over(match, match[1]), text)
    text = _BOLD_LABEL.sub(lambda label: f"  {label[1]}  ", text)
    body = text.strip().rstrip(".")
    for mark in ("**", "*"):
        if body.startswith(mark) and body.endswith(mark) and len(body) > 2 * len(mark):
            text = (" " * len(mark)).join(text.replace(mark, " " * len(mark), 1).rsplit(mark, 1))
            break
    return re.sub("(`+)([^`]+)\\1", lambda code: _as_lines(code, body), text)


def _as_lines(code: re.Match[str], everything: str) -> str:
    """Backticks hold a name, unless they hold an equation or everything."""
    edge = "\n".ljust(len(code[1]))
    return edge + code[2] + edge if "=" in code[2] or code[0] == everything else code[0]


def _without_references(text: str) -> str:
    """The dollars of a spreadsheet's `$B$1` and of R's `df$x` open no maths."""
    plain = _MEMBER.sub(".", _FIXED_CELL.sub(lambda cell: _over(cell, "".join(filter(None, cell.groups()))), text))
    return text if "$" in plain or "\\" in text else plain


def _without_annotations(text: str, source: Source) -> str:
    """The types and defaults of a Python `def` go, and so does the unpacking of its parameters."""
    head = _HEAD.search(text)
    if head is None:
        return text
    _default_of_argument(head, source)
    parameters = re.findall(r"\w+", _ANNOTATION.sub("", f"({head[1]})"))[1:]
    text = _UNPACKING.sub(lambda line: _blank(line) if line[1] in parameters else line[0], text)
    return _HEAD.sub(lambda each: _DEFAULT.sub(_blank, _ANNOTATION.sub(_blank, each[0])), text)


@rule(ROLE, "def f(x, a=2): return a*x", "def f(x, a): return a*x", leaves="f(x) = a*x; a = 2")
def _default_of_argument(head: re.Match[str], source: Source) -> None:
    """The default of a function's argument neither fixes it nor starts it."""
    for default in _DEFAULT.finditer(head.string, *head.span()):
        source.guess(Span(*default.span()), "a default, and left out", "pass it in init=… or constants=…")
