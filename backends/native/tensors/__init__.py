"""A graph and its vector-Jacobian product as kernels that work on a module's own tensors.

pullback  the backward graph, and which values the forward pass saves for it
coupling  sums over the batch, as in BatchNorm, without the rows that fill up a block
choice    how to cut a batch of some size into blocks, and what that will cost
schedule  either graph -> statements that read the parameters where they lie
calls     machine code -> a function of tensors
kernels   all of these in turn
"""

from mxjit.backends.native.tensors.choice import Costs
from mxjit.backends.native.tensors.kernels import Kernels, build, obstacle

__all__ = ["Costs", "Kernels", "build", "obstacle"]
