"""The notation's ops that are layers of a network. Each has its rank, its sizes and its typed IR in one class."""

from mxjit.ir import notation
from mxjit.ir.node import Op
from mxjit.passes.shapes.attention import Causal, MergeHeads, Rotary, SplitHeads
from mxjit.passes.shapes.layer import Layer, spatial_dims
from mxjit.passes.shapes.norms import BatchNorm, GroupNorm
from mxjit.passes.shapes.sliding import Convolve, Pool

LAYERS: dict[Op, type[Layer]] = {
    notation.convolve: Convolve,
    notation.pool: Pool,
    notation.batch_norm: BatchNorm,
    notation.group_norm: GroupNorm,
    notation.split_heads: SplitHeads,
    notation.merge_heads: MergeHeads,
    notation.causal: Causal,
    notation.rotary: Rotary,
}

__all__ = ["LAYERS", "spatial_dims"]
