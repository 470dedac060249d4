"""How many axes each op of the notation gives, and the operands that it refuses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mxjit.ir import notation, ops
from mxjit.ir.errors import Label, ShapeError
from mxjit.ir.node import Node
from mxjit.passes.shapes.layers import LAYERS
from mxjit.passes.shapes.spelling import brief

_NUMBERS = (ops.const, notation.size, notation.index, notation.count, notation.recurrence, notation.training)


def refusal(operand: Node, rank: int, names: Mapping[Node, str], problem: str, help: str | None = None) -> ShapeError:
    """An error about an operand, as in "x is a scalar, so it has no …"."""
    return ShapeError(f"{brief(operand, names)} is {kind_of(rank)}, {problem}", at=Label(operand.span), help=help)


def kind_of(rank: int) -> str:
    return ("a scalar", "a vector", "a matrix", "a stack of matrices")[min(3, rank)]


def counted_axes(count: int) -> str:
    return f"{count} {'axis' if count == 1 else 'axes'}"


def rank_of(node: Node, ranks: Sequence[int], names: Mapping[Node, str]) -> int:
    """The rank of a node whose operands have these ranks."""
    if node.op.elementwise or node.op in (notation.variable, *notation.BINDERS):
        return max(ranks, default=0)
    if node.op in _NUMBERS:
        return 0
    if node.op is notation.filled:
        return 2 if node.attrs["function"] == "identity" else 1
    if node.op is notation.noise:
        return len(ranks)
    if node.op is notation.call:
        return int(node.attrs.get("rank", ranks[0]))
    rank, extra, attrs = ranks[0], len(ranks) - 1, node.attrs

    def require(holds: bool, problem: str, place: int = 0) -> None:
        if not holds:
            help = "shapes are those of one sample, without the batch axis"
            raise refusal(node.args[place], ranks[place], names, problem, help)

    def require_axis(axes: int) -> None:
        require(-axes <= attrs["axis"] < axes, f"so it has no axis {attrs['axis']}")

    if node.op in LAYERS:
        return LAYERS[node.op](node).rank(ranks, require)
    match node.op:
        case notation.matmul:
            require(min(ranks) > 0, "but @ takes vectors and matrices", ranks.index(min(ranks)))
            return max(ranks) - (1 in ranks)
        case notation.outer:
            require(set(ranks) == {1}, "but outer takes vectors", int(rank == 1))
            return 2
        case notation.tabulate:
            return rank + extra
        case notation.element:
            require(rank >= extra, f"so it cannot take {'an index' if extra == 1 else 'these indices'}")
            return rank - extra
        case notation.shaped:
            require(rank == extra, f"but is declared with {counted_axes(extra)}")
        case notation.reshaped:
            return extra
        case notation.length:
            require_axis(max(rank, 1))
            return 0
        case notation.sliced:
            require(rank > 0, "so it cannot be sliced")
            require_axis(rank)
        case notation.collapse if attrs["axis"] is None:
            return 0
        case notation.collapse:
            require_axis(rank)
            return rank - (not attrs["keep"])
        case notation.joined:
            widest, lower = max(1, *ranks), attrs["separator"] == ";"
            for place, each in enumerate(ranks):
                require(
                    max(1, each) == widest or (lower and each == widest - 1),
                    "so it cannot be joined with a matrix",
                    place,
                )
            return widest + int(attrs["stack"])
        case notation.matrix if attrs["function"] == "flatten":
            return 1
        case notation.matrix if attrs["function"] == "diag":
            require(rank in (1, 2), "but diag takes a vector or a matrix")
            return 3 - rank
        case notation.matrix:
            require(rank == 2, f"but {attrs['function']} takes a square matrix")
            return 2 if attrs["function"] == "inverse" else 0
        case notation.along if not extra:
            require(rank > 0, f"but {attrs['function']} works along a vector")
            require_axis(rank)
        case notation.steps:
            require(rank in (1, 2), "but a sequence has the shape (steps) or (steps, features)")
            return 2
        case notation.interleaved:
            for place, each in enumerate(ranks):
                require(each == rank, "so it does not match the other parts", place)
            require_axis(rank)
        case notation.system | notation.solution:
            require(not ranks[1], "but a time is one number", 1)
            return int(attrs.get("rank", 0))
        case notation.lookup:
            require(rank > 0, "so it has no rows to look up")
            return rank - 1 + ranks[1]
    return rank
