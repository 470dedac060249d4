"""What differs between training and evaluation: random draws, and the statistics that a model keeps."""

from __future__ import annotations

import math

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import FormulaError
from mxjit.ir.node import Node
from mxjit.ir.types import Shape, Type, concrete
from mxjit.passes.shapes.values import Value, spread

# Half of the smallest draw above zero, so that a logarithm stays finite.
_LEAST_DRAW = 2.0 ** -(ops.UNIFORM_BITS + 1)


class Training:
    """Holds the inputs that the compiler adds, so that every use shares them."""

    def __init__(self) -> None:
        self._key = ops.declare(reserved.ROW_KEY, "data", Type("i64"))
        self._draw = ops.declare(reserved.DRAW, "hyper", Type("i64"))
        self.flag = ops.declare(reserved.TRAINING, "hyper", Type("f64"))
        self.is_on = ops.lt(0.0, self.flag)
        self.present = ops.declare(reserved.PRESENT, "data", Type("f64"))
        # What a layer has just seen of each statistic that it reads.
        self.observed: list[tuple[Node, Value]] = []
        self.updates: dict[str, Node] = {}

    def uniform(self, shape: Shape, stream: int) -> Node:
        return ops.uniform(self._key, self._draw, size=shape, stream=stream, dtype="f64")

    def dropout(self, x: Node, draws: Node, rate: float) -> Node:
        dropped = self.flag * rate
        return x * ops.select(ops.lt(draws, dropped), 0.0, 1.0 / (1.0 - dropped))

    def noise(self, function: str, shape: Shape, stream: int) -> Node:
        """A standard normal or uniform draw, and outside training its mean."""
        if function == "uniform":
            return ops.select(self.is_on, ops.maximum(self.uniform(shape, stream), _LEAST_DRAW), 0.5)
        radius, turn = (ops.element(self.uniform((2, *shape), stream), 0, part) for part in (0, 1))
        return ops.select(self.is_on, ops.sqrt(-2.0 * ops.log(1.0 - radius)) * ops.cos(math.tau * turn), 0.0)

    def update(self, read: Node, statistic: Node, seen: Value, momentum: float) -> None:
        """Move a statistic toward what was seen at the entries that `read` picks."""
        positions, name = positions_of(read), statistic.attrs["name"]
        if len(set(positions)) == len(positions) and set(seen.indices) == set(positions):
            whole = spread(seen, {index: seen.extents[index] for index in positions}).node
            if concrete(whole.shape) == statistic.shape:
                old = self.updates.get(name, statistic)
                self.updates[name] = old + self.flag * momentum * (whole - old)
                return
        help = "give each step of a loop a layer of its own, as in BatchNorm_l(h)"
        raise FormulaError(f"the statistic {name} would not be updated once in each entry", at=read.span, help=help)


def positions_of(read: Node) -> list[Node]:
    """Those at which a symbol is read."""
    if read.op not in (notation.element, notation.shaped):
        return []
    return [*positions_of(read.args[0]), *(read.args[1:] if read.op is notation.element else ())]
