"""The native back end: a whole training loop, or any other graph, as one generated C function.

blocking  how the batch is cut into blocks and shards
sweeps    which nodes a block computes alone, and which the batch shares
lower     nodes -> statements over strided views, with `lookups`, `sliding` and `collecting` for their ops
fuse      statements -> loop nests
memory    buffers -> addresses
spreading large nests outside a sweep -> parts for threads
tiling    nests -> loops and register tiles
emit      -> C, with `nests` for the loops and c/ as its support library
cache     C -> a loaded library, through `toolchain`
runtime   NumPy arrays in and out, through the tables of `calls`
descents  the exact solvers' descents, which need little of the above
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mxjit.backends.native.backend import NativeBackend, available, estimate, source

__all__ = ["NativeBackend", "available", "estimate", "source"]


def __getattr__(name: str) -> Any:
    """On first use, so that a curve's fit does not wait for the generator to load."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.backend"), name)
