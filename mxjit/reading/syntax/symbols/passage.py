"""The whole formula, as each step of this stage looks at it and changes it in place."""

from __future__ import annotations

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
    levels: list[list[Piece]] = field(default_factory=list)

    def equations(self) -> list[list[Piece]]:
        return [each.pieces for each in self.statements if each.role == "equation"]

    def find_levels(self) -> None:
        """For a step to call once it has made or dropped brackets."""
        self.levels = [level for statement in self.statements for level in levels(statement.pieces)]

    def places(self, *kinds: str) -> list[Place]:
        """Of the pieces of these kinds, outside subscripts."""
        return [(level, at, piece) for level in self.levels for at, piece in enumerate(level) if piece.kind in kinds]
