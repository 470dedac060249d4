"""From pasted text to a syntax tree, and back to text."""

from mxjit.language.printers.latex import to_latex
from mxjit.language.printers.mathml import to_mathml
from mxjit.language.printers.printing import dump, to_text
from mxjit.language.printers.substitution import substitute
from mxjit.reading.syntax.parser import canonical_name, parse

__all__ = ["canonical_name", "dump", "parse", "substitute", "to_latex", "to_mathml", "to_text"]
