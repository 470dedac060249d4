"""Fuse statements into loop nests.

Statements are taken last to first, and each joins the nest that first needs it if that nest reads it element for
element. So a value is computed as late as can be, and a chain such as Adam's update ends up in one loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mxjit.backends.native.arithmetic import cost_of
from mxjit.backends.native.statements import Loop, Map, Nest, Product, Reduce, Routine, Statement, Sweep, reads, writes
from mxjit.backends.native.views import Buffer, View

# In instructions. The C compiler's time grows faster than a function's length.
LARGEST_NEST = 400
# An epilogue is repeated for every register of a tile.
LARGEST_EPILOGUE = 6


def fuse(statements: Sequence[Statement]) -> list[Statement]:
    fused: list[Statement] = []  # last to first
    # For each buffer, the views of it that each position of `fused` reads. None stands for a read from memory.
    readers: dict[Buffer, dict[int, set[View | None]]] = defaultdict(lambda: defaultdict(set))
    for statement in reversed(statements):
        position = len(fused)
        if isinstance(statement, Map | Product):
            position = _place(statement, readers[statement.result.buffer], fused)
        elif isinstance(statement, Reduce):
            fused.append(Nest(statement.result.shape, reduce=statement))
        else:
            fused.append(_with_fused_bodies(statement))
        # What adds to a buffer, or writes a part of it, must follow whatever sets it up.
        for view in [*reads(statement), *(writes(statement) if isinstance(statement, Loop | Sweep | Routine) else ())]:
            readers[view.buffer][position].add(view if isinstance(statement, Map | Reduce) else None)
    return fused[::-1]


def _place(statement: Map | Product, readers: Mapping[int, set[View | None]], fused: list[Statement]) -> int:
    """Put the statement at the head of its first reader, or of a new nest. Gives the nest's position."""
    position = max(readers, default=-1)
    nest = fused[position] if readers and readers[position] == {statement.result} else None
    if not (isinstance(nest, Nest) and _fits(statement, nest)):
        position, nest = len(fused), Nest(statement.result.shape)
        fused.append(nest)
    if isinstance(statement, Product):
        nest.product = statement
    else:
        nest.maps.insert(0, statement)
        nest.length += cost_of(statement.op)
    if set(readers) != {position}:
        nest.stored.append(statement.result)
    return position


def _fits(statement: Map | Product, nest: Nest) -> bool:
    if isinstance(statement, Product):
        return nest.product is None and nest.reduce is None and nest.length <= LARGEST_EPILOGUE
    return nest.length + cost_of(statement.op) <= (LARGEST_EPILOGUE if nest.product else LARGEST_NEST)


def _with_fused_bodies(statement: Statement) -> Statement:
    match statement:
        case Loop():
            return replace(statement, body=fuse(statement.body))
        case Sweep():
            return replace(statement, setup=fuse(statement.setup), body=fuse(statement.body))
        case _:
            return statement
