"""The native back end for CUDA: a whole training loop as one Triton kernel, with one model in each program.

plan         whether a step fits in registers, and in how many warps
lookups      `take` and `scatter` -> comparisons and sums
tiles        how a value lies in registers, padded to powers of two
body         nodes -> statements, with `products` and `moves` for the harder ops
frame        where a program finds its model, rows and data
emit         -> the kernel's source
launch       source -> something to call, on a GPU or in Triton's interpreter
runtime      NumPy arrays in and out

A recurrence is an inner loop with its whole history in registers, and a convolution is a product of shifted copies.
Neither torch nor triton is imported before a loop is built.
"""

from mxjit.backends.triton.backend import TritonBackend, declined, source

__all__ = ["TritonBackend", "declined", "source"]
