"""The whole formula, as each step of this stage looks at it and changes it in place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from mxjit.reading.syntax.pieces import Piece, Source, levels
from mxjit.reading.syntax.sentences.statements import Statement

# A piece, with the list that holds it and its index there.
Place = tuple[list[Piece], int, Piece]


@dataclass(slots=True)
class Passage:
    statements: list[Statement]
    source: Source
    given: frozenset[str]  # the caller's names
    functions: set[str] = field(default_factory=set)  # those that it defines, once they are marked

    def equations(self) -> list[list[Piece]]:
        return [each.pieces for each in self.statements if each.role == "equation"]

    def levels(self) -> list[list[Piece]]:
        return [level for statement in self.statements for level in levels(statement.pieces)]

    def places(self, *kinds: str) -> Iterator[Place]:
        """Of the pieces of these kinds, outside subscripts."""
        for level in self.levels():
            yield from ((level, index, piece) for index, piece in enumerate(level) if piece.kind in kinds)
