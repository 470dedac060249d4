"""Linear algebra as a reader understands it: which symbols are vectors and matrices, and what each product means.

It turns a graph whose products are still open into the core's, in which every op has one meaning.
"""

from mxjit.reading.algebra.defaults import Task
from mxjit.reading.algebra.foreign import Probe, check_calls
from mxjit.reading.algebra.settling import infer_shapes, known_shapes, least_ranks
from mxjit.reading.algebra.starts import choose_inits

__all__ = ["Probe", "Task", "check_calls", "choose_inits", "infer_shapes", "known_shapes", "least_ranks"]
