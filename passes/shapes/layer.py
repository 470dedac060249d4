"""What shape inference asks of a layer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from mxjit.ir.errors import ShapeError
from mxjit.ir.node import Node
from mxjit.ir.types import Shape
from mxjit.passes.shapes.linear import Size, Sizes
from mxjit.passes.shapes.training import Training
from mxjit.passes.shapes.values import Value

if TYPE_CHECKING:
    from mxjit.passes.shapes.sizes import SizeConstraints


class Require(Protocol):
    def __call__(self, holds: bool, problem: str, place: int = 0) -> None:
        """Refuse the operand at this place, as in "x is a scalar, <problem>"."""


class Layer(ABC):
    def __init__(self, node: Node) -> None:
        self.node, self.attrs = node, node.attrs

    @abstractmethod
    def rank(self, ranks: Sequence[int], require: Require) -> int: ...

    def sizes(self, shapes: Sequence[Sizes], known: SizeConstraints) -> Sizes:
        return shapes[0]

    @abstractmethod
    def build(self, args: Sequence[Value], shape: Shape, training: Training) -> Value: ...

    def share(self, size: Size, parts: int, words: tuple[str, str], known: SizeConstraints) -> Size:
        """One of so many equal parts. The `words` are for what is shared, and for the option that says among what."""

        def divided(whole: int) -> int:
            if whole % parts:
                message = f"{whole} {words[0]} cannot be shared among {parts} {words[1]}"
                raise ShapeError(message, at=self.node.span, help=f"choose {words[1]}=… so that it divides the size")
            return whole // parts

        return size if parts == 1 else known.derive(self.node, [size], divided)


def spatial_dims(node: Node, rank: int) -> int:
    """1 for (steps, channels), and 2 for (channels, height, width)."""
    return int(node.attrs["dims"] or (2 if rank > 2 else 1))
