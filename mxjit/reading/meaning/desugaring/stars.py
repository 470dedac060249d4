"""Keeps apart the `∗` that may convolve from the `*` that only multiplies."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from mxjit.language import tree

STAR = re.compile(r"[∗⋆✱⁎]|\\(?:ast|star)(?![A-Za-z])")


def with_stars(node: Any, text: str) -> Any:
    if not isinstance(node, tree.Product) or "*" not in node.operators:
        return node
    gaps = (text[a.span.end : b.span.start] for a, b in pairwise(node.factors))
    signs: Any = (
        "∗" if sign == "*" and STAR.search(gap) else sign for sign, gap in zip(node.operators, gaps, strict=True)
    )
    return replace(node, operators=tuple(signs))
