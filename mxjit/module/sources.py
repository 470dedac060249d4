"""Where a module gets its Program: from a formula whose sizes may be open, or ready-made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from mxjit import stages
from mxjit.ir.errors import ShapeError, doubt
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

    @cached_property
    def stated_shapes(self) -> Mapping[str, Sizes]:
        """The known shapes that were given for the inputs themselves. The others have only their fewest axes."""
        return {name: shape for name, shape in self.known_shapes.items() if self.reading.states_shape_of(name)}

    def sample_ranks(self, tails: Sequence[Sizes]) -> Sizes:
        """How many of each input's axes belong to one sample: all but the first, unless its shape is stated."""
        shapes = {}
        for each, tail in zip(self.reading.inputs, tails, strict=True):
            known = self.known_shapes.get(each.name)
            is_open = known is None or (each.name not in self.stated_shapes and len(tail) > len(known))
            shapes[each.name] = tail if known is None or is_open else known
            if known is None and len(tail) < each.least_rank:
                needed, given = _of_rank(each.least_rank), _of_rank(len(tail))
                raise ShapeError(
                    f"each sample of {each.name} must be {needed}, but this call makes it {given}",
                    at=next((s.spans[0] for s in self.reading.symbols if s.name == each.name and s.spans), None),
                    help=f"the first axis is the batch: pass {each.name}[None] for one sample, "
                    f"or {each.name}[..., None] for samples with one feature",
                )
        fewest = shapes | dict(self.known_shapes)
        return tuple(map(len, (shapes if shapes == fewest or self._takes(shapes, fewest) else fewest).values()))

    def _takes(self, shapes: Mapping[str, Sizes], fewest: Mapping[str, Sizes]) -> bool:
        """Whether the formula suits samples with more axes than its weights call for. If not, those are batch axes."""
        try:
            whole, mapped = self.program(shapes), self.program(fewest)
        except ShapeError:
            return False
        name = next(name for name in shapes if shapes[name] != fewest[name])
        extra = shapes[name][: len(shapes[name]) - len(fewest[name])]
        if whole.result_shape != (*extra, *mapped.result_shape) or whole.shapes("param") != mapped.shapes("param"):
            otherwise = f"pass shapes={{'{name}': {fewest[name]}}} to apply the formula to each row"
            doubt(f"each sample of {name} has the shape {shapes[name]}; {otherwise}")
        return True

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

    @property
    def stated_shapes(self) -> Mapping[str, Sizes]:
        return self.known_shapes

    def sample_ranks(self, tails: Sequence[Sizes]) -> Sizes:
        return tuple(map(len, self.known_shapes.values()))

    def program(self, shapes: Mapping[str, Sizes]) -> Program:
        return self.fixed

    def first_stages(self, shapes: Mapping[str, Sizes] | None) -> list[stages.Stage]:
        return []


def _of_rank(rank: int) -> str:
    return {0: "a single number", 1: "a vector", 2: "a matrix"}.get(rank, f"an array with {rank} axes")


Source: TypeAlias = TextSource | ProgramSource
