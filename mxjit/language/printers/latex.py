"""The tree as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from mxjit.language.printers.typesetting import Typesetter
from mxjit.language.tree import Node
from mxjit.language.vocabulary import GREEK

_SIGNS = {"·": "cdot", "×": "times", "⊙": "odot", "⊗": "otimes", "≤": "le", "≥": "ge", "≠": "ne", "∈": "in"}
_SIGNS |= {
    "⊤": "top",
    "⋯": "cdots",
    "∑": "sum",
    "∫": "int",
    "∏": "prod",
    "∣": "mid",
    "′": "prime",
    "∞": "infty",
    "‖": "|",
}
_SIGNS |= {"⟨": "langle", "⟩": "rangle", "⌊": "lfloor", "⌋": "rfloor", "⌈": "lceil", "⌉": "rceil", "ℝ": "mathbb{R}"}
_SIGNS |= {"∼": "sim"}
_COMMANDS = {*GREEK, "ell", "hbar", "max", "min", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan"}
_ESCAPES = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim "}


def to_latex(node: Node) -> str:
    return Typesetter(_Latex()).set(node)


class _Latex:
    def name(self, text: str) -> str:
        if text in _COMMANDS or text in _SIGNS:
            return "\\" + _SIGNS.get(text, text)
        escaped = re.sub(r"[\\^~#$%&_{} ]", lambda match: _ESCAPES.get(match[0], "\\" + match[0]), text)
        return escaped if len(text) == 1 or text.isdigit() else rf"\mathrm{{{escaped}}}"

    def number(self, text: str) -> str:
        return self.operator(text)

    def operator(self, text: str) -> str:
        return "\\" + _SIGNS[text] if text in _SIGNS else text

    def words(self, text: str) -> str:
        return rf"\text{{{text}}}"

    def row(self, boxes: Iterable[str]) -> str:
        return re.sub(r" (?=[,;!])|(?<=^-) ", "", " ".join(filter(None, boxes)))

    def fenced(self, opener: str, inside: str, closer: str) -> str:
        return rf"\left{self.operator(opener)} {inside} \right{self.operator(closer)}"

    def fraction(self, top: str, bottom: str) -> str:
        return rf"\frac{{{top}}}{{{bottom}}}"

    def root(self, inside: str, degree: str | None) -> str:
        return rf"\sqrt[{degree}]{{{inside}}}" if degree else rf"\sqrt{{{inside}}}"

    def scripts(self, base: str, below: str | None, above: str | None, limits: bool = False) -> str:
        if (below or above) and re.search(r"[_^]\{[^{}]*\}$", base):
            base = f"{{{base}}}"
        return base + (f"_{{{below}}}" if below else "") + (f"^{{{above}}}" if above else "")

    def accented(self, base: str, accent: str) -> str:
        return rf"\{accent}{{{base}}}"

    def cases(self, rows: Sequence[tuple[str, str]]) -> str:
        return r"\begin{cases} " + r" \\ ".join(f"{value} & {when}" for value, when in rows) + r" \end{cases}"

    def lines(self, lines: Sequence[str]) -> str:
        return lines[0] if len(lines) == 1 else r"\begin{gathered} " + r" \\ ".join(lines) + r" \end{gathered}"

    def located(self, box: str, node: Node) -> str:
        return box
