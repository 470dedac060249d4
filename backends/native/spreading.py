"""Share a large nest among threads, where no sweep does: an update, or all of a batch that cannot be split.

The cuts depend on the machine but not on the number of threads, and no sum is cut.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypeVar

from mxjit.backends.native.statements import Map, Nest, Product, Reduce, writes
from mxjit.backends.native.views import Counter, View

# Vector instructions that a part must have to do before it is worth passing its operands to another core.
PART_WORK = 100_000

PART = Counter("part")
S = TypeVar("S", Map, Product, Reduce)


def spread(nest: Nest, most: int, lanes: int) -> tuple[Nest, int] | None:
    """One of so many equal parts, whose views advance with `PART`, unless the nest is best left whole."""
    loops = nest.product.operands[0].shape if nest.product else nest.shape
    work = math.prod(loops) * (1 if nest.product else 1 + nest.length + len(nest.stored)) // lanes
    last = len(nest.shape) - 1
    ways = [
        (count, axis)
        for axis, size in enumerate(nest.shape)
        for count in range(2, min(most, work // PART_WORK) + 1)
        if size % (count * (lanes if axis == last else 1)) == 0 and all(view.strides[axis] for view in writes(nest))
    ]
    if not ways:
        return None
    count, axis = max(ways, key=lambda way: (way[0], -way[1]))
    size = nest.shape[axis] // count

    def cut(view: View) -> View:
        step = size * view.strides[axis]
        return view.sliced(axis, 0, size)._replace(advances=(*view.advances, (PART, step)) if step else view.advances)

    def part(statement: S) -> S:
        return replace(statement, result=cut(statement.result), operands=tuple(map(cut, statement.operands)))  # type: ignore[arg-type]

    shape = (*nest.shape[:axis], size, *nest.shape[axis + 1 :])
    product, reduce = nest.product and part(nest.product), nest.reduce and part(nest.reduce)
    return Nest(shape, product, list(map(part, nest.maps)), reduce, list(map(cut, nest.stored)), nest.length), count
