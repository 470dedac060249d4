"""Linear algebra as a reader understands it: which symbols are vectors and matrices, and what each product means.

It turns a graph whose products are still open into the core's, in which every op has one meaning.
"""

from mxjit.reading.algebra.defaults import Task
from mxjit.reading.algebra.ranks import infer_ranks, is_all_scalar
from mxjit.reading.algebra.settling import infer_shapes, known_shapes
from mxjit.reading.algebra.starts import choose_inits

__all__ = ["Task", "choose_inits", "infer_ranks", "infer_shapes", "is_all_scalar", "known_shapes"]
