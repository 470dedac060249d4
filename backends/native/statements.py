"""The generator's own IR: statements that read and write views, in the order in which they run.

The views of a `Map`, `Reduce` or `Product` have one axis per loop, outermost first. The last axis of the result's
loops is the lane axis; where its length is one, the statement works on single elements.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mxjit.backends.native.views import Counter, View


@dataclass(frozen=True, eq=False)
class Map:
    """An elementwise op."""

    op: str
    result: View
    operands: tuple[View, ...]


@dataclass(frozen=True, eq=False)
class Reduce:
    """Combine elements with `add`, `mul` or `maximum`, along the axes on which the result has stride zero."""

    op: str
    result: View
    operands: tuple[View]


@dataclass(frozen=True, eq=False)
class Product:
    """A sum of products. The operands have the result's axes, and then those to sum over."""

    result: View
    operands: tuple[View, View]


@dataclass(frozen=True, eq=False)
class Routine:
    """Call a function of the support library at each position of the views, with their addresses and `numbers`."""

    name: str
    results: tuple[View, ...]
    operands: tuple[View, ...]
    numbers: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Gather:
    """Fetch the current block's rows of one of the caller's arrays. Rows that fill up a block get no weight."""

    result: View
    # Without one, the batch's own rows get the weight 1.
    column: int | None
    is_weight: bool


@dataclass(frozen=True, eq=False)
class Scatter:
    """Write the current block's rows to one of the caller's arrays."""

    source: View
    column: int


@dataclass(frozen=True, eq=False)
class Keep:
    """Does nothing, but has the value stored for another kernel to read."""

    source: View


@dataclass(frozen=True, eq=False)
class Move:
    """A copy of a whole buffer to a place with the same strides. Best done by computing the value there."""

    result: View
    source: View


@dataclass(frozen=True, eq=False)
class Loop:
    counter: Counter
    # None for a loop over the shards that a call uses, but for the first.
    length: int | None
    reverse: bool
    body: Sequence[Statement]


@dataclass(frozen=True, eq=False)
class Sweep:
    """Run `body` on each block of the batch. Blocks are dealt to shards, which begin with `setup` and run at once."""

    shard: Counter
    setup: Sequence[Statement]
    body: Sequence[Statement]


@dataclass(eq=False)
class Nest:
    """Fused statements: one set of loops, within which values pass in registers."""

    shape: tuple[int, ...]
    product: Product | None = None
    maps: list[Map] = field(default_factory=list)
    reduce: Reduce | None = None
    # The results of `product` and `maps` that something outside the nest reads.
    stored: list[View] = field(default_factory=list)
    # About how many instructions the maps take.
    length: int = 0

    @property
    def parts(self) -> list[Product | Map | Reduce]:
        return [part for part in (self.product, *self.maps, self.reduce) if part is not None]


Statement: TypeAlias = Map | Reduce | Product | Routine | Gather | Scatter | Keep | Move | Loop | Sweep | Nest


def leaves(statements: Sequence[Statement]) -> Iterator[Statement]:
    """The statements that hold no others."""
    for statement in statements:
        match statement:
            case Loop():
                yield from leaves(statement.body)
            case Sweep():
                yield from leaves([*statement.setup, *statement.body])
            case _:
                yield statement


def reads(statement: Statement) -> list[View]:
    match statement:
        case Gather():
            return []
        case Scatter() | Keep() | Move():
            return [statement.source]
        case Loop() | Sweep():
            return [view for leaf in leaves([statement]) for view in reads(leaf)]
        case Nest():
            inner = {part.result for part in statement.parts}
            return [view for part in statement.parts for view in part.operands if view not in inner]
        case _:
            return list(statement.operands)


def writes(statement: Statement) -> list[View]:
    match statement:
        case Scatter() | Keep():
            return []
        case Routine():
            return list(statement.results)
        case Loop() | Sweep():
            return [view for leaf in leaves([statement]) for view in writes(leaf)]
        case Nest():
            return [*statement.stored, statement.reduce.result] if statement.reduce else statement.stored
        case _:
            return [statement.result]


def elementwise(op: str, result: View, operands: Sequence[View], lane: int | None) -> Map:
    """A `Map` whose loops follow the result's memory."""
    order = result.loop_order(lane)
    return Map(op, result.arranged(order), tuple(view.broadcast(result.shape).arranged(order) for view in operands))
