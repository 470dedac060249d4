"""From a tree back to text, LaTeX or MathML."""
