"""Where a module gets its Program: from a formula whose sizes may be open, or ready-made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from mxjit import stages
from mxjit.ir.errors import ShapeError
from mxjit.ir.types import Array
from mxjit.model.program import Program
from mxjit.reading import Reading

Sizes: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class TextSource:
    reading: Reading
    hidden: int | Sequence[int]
    outputs: int | None

    @property
    def formula(self) -> str:
        return self.reading.formula

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.reading.input_names

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.reading.parameters

    @property
    def constants(self) -> Mapping[str, Array]:
        return self.reading.constants

    @property
    def explanation(self) -> str:
        return self.reading.explanation

    @cached_property
    def known_shapes(self) -> Mapping[str, Sizes]:
        return self.reading.known_shapes()

    def sample_ranks(self, ranks: Sizes) -> Sizes:
        """How many of each input's axes belong to one sample: all but the first, unless its shape is known."""
        found = []
        for each, rank in zip(self.reading.inputs, ranks, strict=True):
            found.append(len(self.known_shapes[each.name]) if each.name in self.known_shapes else max(rank - 1, 0))
            if each.name not in self.known_shapes and found[-1] < each.least_rank:
                needed, given = _of_rank(each.least_rank), _of_rank(found[-1])
                raise ShapeError(
                    f"each sample of {each.name} must be {needed}, but this call makes it {given}",
                    at=next((s.spans[0] for s in self.reading.symbols if s.name == each.name and s.spans), None),
                    help=f"the first axis is the batch: pass {each.name}[None] for one sample, "
                    f"or {each.name}[..., None] for samples with one feature",
                )
        return tuple(found)

    def program(self, shapes: Mapping[str, Sizes]) -> Program:
        return self.reading.specialize(shapes, hidden=self.hidden, outputs=self.outputs)

    def first_stages(self, shapes: Mapping[str, Sizes] | None) -> list[stages.Stage]:
        if shapes is None:
            return stages.reading_stages(self.reading)
        return stages.shape_stages(self.reading, shapes, self.hidden, self.outputs)[0]


@dataclass(frozen=True)
class ProgramSource:
    fixed: Program
    constants: Mapping[str, Array]

    @property
    def formula(self) -> str:
        return self.fixed.formula

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.known_shapes)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.fixed.shapes("param"))

    @property
    def explanation(self) -> str:
        return self.fixed.explanation

    @cached_property
    def known_shapes(self) -> Mapping[str, Sizes]:
        return self.fixed.shapes("data")

    def sample_ranks(self, ranks: Sizes) -> Sizes:
        return tuple(map(len, self.known_shapes.values()))

    def program(self, shapes: Mapping[str, Sizes]) -> Program:
        return self.fixed

    def first_stages(self, shapes: Mapping[str, Sizes] | None) -> list[stages.Stage]:
        return []


def _of_rank(rank: int) -> str:
    return {0: "a single number", 1: "a vector", 2: "a matrix"}.get(rank, f"an array with {rank} axes")


Source: TypeAlias = TextSource | ProgramSource
