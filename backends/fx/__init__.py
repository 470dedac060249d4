"""PyTorch code for a batched graph, as a `torch.fx.GraphModule`, and the back end that runs it eagerly."""

from mxjit.backends.fx.eager import EagerBackend
from mxjit.backends.fx.emit import emit
from mxjit.backends.fx.widening import exact_inputs
from mxjit.backends.fx.writer import TORCH_DTYPES, functions_of

__all__ = ["TORCH_DTYPES", "EagerBackend", "emit", "exact_inputs", "functions_of"]
