"""The scripts of a symbol, before it is known which are labels and which are indices."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mxjit.language import tree, vocabulary
from mxjit.reading.meaning.references import Index, Reference, has_weights, shifted, whole_number, word_of

_NAMED = (tree.Symbol, Index, Reference)


@dataclass(frozen=True)
class Script:
    """A subscript, or a bracketed superscript."""

    label: str | None
    parts: tuple[tree.Expr, ...]
    # Its parts are written apart, as in `h_{f,t}`, so they cannot be the letters of a word.
    separate: bool = True
    subscript: bool = True

    @property
    def letters(self) -> set[str]:
        return set().union(*map(letters, self.parts))

    @property
    def steps(self) -> list[tuple[str, int]]:
        return [step for part in self.parts if (step := shifted(part))]


def split(node: tree.Node) -> tuple[str, list[Script]] | None:
    """The stem and the scripts of a symbol, or None if this is no symbol."""
    match node:
        case tree.Symbol(name):
            return name, []
        case tree.Subscript(base, label, indices) if inner := split(base):
            indices = indices or ((tree.Number(0.0, span=node.span),) if label == "0" else ())  # as written h^0
            return inner[0], [*inner[1], Script(label, indices, node.commas or len(indices) < 2 or label is None)]
        case tree.Power(base, tree.Group(_, position)) if (inner := split(base)) and inner[0] != "e":
            if whole_number(position) is not None or shifted(position):
                return inner[0], [*inner[1], Script(word_of(position), (position,), subscript=False)]
    return None


def letters(node: tree.Node) -> set[str]:
    return {each.name for each in tree.walk(node) if isinstance(each, _NAMED)}


def script_of(node: tree.Node) -> Script | None:
    """The last script of a symbol, or the subscript of an expression, a layer or a function."""
    if isinstance(node, tree.Subscript | tree.Power) and (found := split(node)):
        return found[1][-1]
    if has_weights(node) and node.label:
        return of_label(node.label)
    return Script(node.label, node.indices) if isinstance(node, tree.Subscript) else None


def scripts_in(node: tree.Node) -> Iterator[Script]:
    return filter(None, map(script_of, tree.walk(node)))


def of_label(label: str) -> Script:
    """A call has its subscript only as text."""
    separate = "," in label or label in vocabulary.GREEK or label == "ell"
    words = label.split(",") if separate else re.findall(r"\d+|.", label)
    parts = tuple(tree.Number(float(word)) if word.isdecimal() else tree.Symbol(word) for word in words)
    return Script(label.replace(",", ""), parts, separate or not parts[1:])


def label_names(node: tree.Node) -> set[str]:
    """The names that an expression has if every script is a label."""
    name = tree.name_of(node)
    return {name} if name else set().union(*map(label_names, tree.children(node)))


def domain_of(remark: tree.Node) -> tree.Range | None:
    """What `k = 0, …, n` says of its letter."""
    match remark:
        case tree.Comparison(("<=", "<="), (tree.Number() as first, tree.Symbol(letter), last)):
            return tree.Range(letter, first, last, span=remark.span)
    return None
