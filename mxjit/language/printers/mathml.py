"""The tree as MathML Core, in which each node's element says where in the text it came from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from mxjit.language.printers.typesetting import Typesetter
from mxjit.language.tree import Node
from mxjit.language.vocabulary import GREEK

_LETTERS = GREEK | {"ell": "ℓ", "hbar": "ℏ"}
_ACCENTS = {"hat": "ˆ", "tilde": "˜", "bar": "¯", "dot": "˙", "ddot": "¨", "check": "ˇ"}


def to_mathml(node: Node) -> str:
    """A `<math>` element. `data-start` and `data-end` count code points, as Python's strings do."""
    return f'<math display="block">{Typesetter(_MathML()).set(node)}</math>'


def _element(tag: str, *content: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{''.join(content)}</{tag}>"


class _MathML:
    def name(self, text: str) -> str:
        shown = _LETTERS.get(text, text)
        name = _element("mi", escape(shown))
        # Browsers leave no gap between a word and the factor before it.
        return (
            name if len(shown) == 1 else _element("mrow", '<mspace width="0.17em"/>', name, '<mspace width="0.08em"/>')
        )

    def number(self, text: str) -> str:
        return _element("mn", escape(text.replace("-", "−")))

    def operator(self, text: str) -> str:
        tight = ' lspace="0" rspace="0"' if text in "⊤′*" else ""
        return _element("mo", escape(text.replace("-", "−")), attributes=tight)

    def words(self, text: str) -> str:
        return _element("mtext", escape(text.replace(" ", "\xa0")))

    def row(self, boxes: Iterable[str]) -> str:
        return _element("mrow", *boxes)

    def fenced(self, opener: str, inside: str, closer: str) -> str:
        tall = any(tag in inside for tag in ("<mfrac", "<mtable", "<munder", "<msqrt"))
        stretchy = f' stretchy="{str(tall).lower()}" lspace="0" rspace="0"'
        left, right = (_element("mo", bracket, attributes=stretchy) for bracket in (opener, closer))
        return _element("mrow", left, inside, right)

    def fraction(self, top: str, bottom: str) -> str:
        return _element("mfrac", top, bottom)

    def root(self, inside: str, degree: str | None) -> str:
        return _element("mroot", inside, degree) if degree else _element("msqrt", inside)

    def scripts(self, base: str, below: str | None, above: str | None, limits: bool = False) -> str:
        lower, upper = ("under", "over") if limits else ("sub", "sup")
        tag = "m" + lower * bool(below) + upper * bool(above)
        return _element(tag, base, below or "", above or "") if below or above else base

    def accented(self, base: str, accent: str) -> str:
        return _element("mover", base, _element("mo", _ACCENTS[accent]), attributes=' accent="true"')

    def cases(self, rows: Sequence[tuple[str, str]]) -> str:
        table = _element("mtable", *(_element("mtr", *(_element("mtd", cell) for cell in row)) for row in rows))
        return _element("mrow", _element("mo", "{"), table)

    def lines(self, lines: Sequence[str]) -> str:
        rows = (_element("mtr", _element("mtd", line)) for line in lines)
        return _element("mtable", *rows, attributes=' displaystyle="true"') if lines[1:] else lines[0]

    def located(self, box: str, node: Node) -> str:
        return _element("mrow", box, attributes=f' data-start="{node.span.start}" data-end="{node.span.end}"')
