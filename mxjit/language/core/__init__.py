"""Explicit texts: `parser` reads one, `lowering` gives its graph, and `printer` writes the text of a graph.

Users keep these texts, so whatever is accepted here keeps its meaning in every later release.
"""

from mxjit.language.core.lowering import Lowered, lower
from mxjit.language.core.parser import is_explicit, parse
from mxjit.language.core.printer import explicit_text
from mxjit.language.core.words import FUNCTIONS

__all__ = ["FUNCTIONS", "Lowered", "explicit_text", "is_explicit", "lower", "parse"]
