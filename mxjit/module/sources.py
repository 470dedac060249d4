"""Where a module gets its Program: from a formula whose sizes may be open, or ready-made."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

from mxjit import stages
from mxjit.ir import reserved
from mxjit.ir.errors import Error, ShapeError, collecting_doubts, doubt
from mxjit.ir.types import Array, Shape, Type
from mxjit.model.program import Program
from mxjit.reading import Reading

Sizes: TypeAlias = tuple[int, ...]
# The shape of one sample of an input, with None for a length that is free.
Sample: TypeAlias = tuple[int | None, ...]
# The shape that one of the user's functions gives, for operands of these types.
Probe: TypeAlias = Callable[[str, Sequence[Type]], Shape]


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
    def statistics(self) -> tuple[str, ...]:
        return self.reading.statistics

    @property
    def functions(self) -> tuple[str, ...]:
        return self.reading.functions

    @property
    def results(self) -> tuple[str, ...]:
        """The names of a tuple's parts, or none where the result is one tensor."""
        return self.reading.results

    @property
    def constants(self) -> Mapping[str, Array]:
        return self.reading.constants

    @property
    def explanation(self) -> str:
        return self.reading.explanation

    @cached_property
    def known_shapes(self) -> Mapping[str, Sample]:
        """Those that follow from the weights are left out where a call with more axes would need other parameters."""
        known = self.reading.known_shapes()
        stated = {name: shape for name, shape in known.items() if self.reading.states_shape_of(name)}
        if len(stated) < len(known) == len(self.inputs):
            with suppress(Error), collecting_doubts():
                longer = {name: (stages.STEPS, *shape) for name, shape in known.items()} | stated
                fewest, more = (
                    self.reading.sketch(each, self.hidden).named_inputs("param") for each in (known, longer)
                )
                if any(node.shape != more[name].shape for name, node in fewest.items()):
                    return stated
        return known

    @cached_property
    def stated_shapes(self) -> Mapping[str, Sample]:
        """The known shapes that were given for the inputs themselves. The others have only their fewest axes."""
        return {name: shape for name, shape in self.known_shapes.items() if self.reading.states_shape_of(name)}

    def sample_ranks(self, tails: Sequence[Sample], probe: Probe) -> Sizes:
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
        return tuple(map(len, (shapes if shapes == fewest or self._takes(shapes, fewest, probe) else fewest).values()))

    def _takes(self, shapes: Mapping[str, Sample], fewest: Mapping[str, Sample], probe: Probe) -> bool:
        """Whether the formula suits samples with more axes than its weights call for. If not, those are batch axes."""
        try:
            whole, mapped = self.program(shapes, probe), self.program(fewest, probe)
        except ShapeError:
            return False
        name = next(name for name in shapes if shapes[name] != fewest[name])
        extra = shapes[name][: len(shapes[name]) - len(fewest[name])]
        ours, theirs = (each.graph.outputs[reserved.RESULT].shape for each in (whole, mapped))
        if ours != (*extra, *theirs) or whole.shapes("param") != mapped.shapes("param"):
            otherwise = f"pass shapes={{'{name}': {fewest[name]}}} to apply the formula to each row"
            doubt(f"each sample of {name} has the shape {shapes[name]}; {otherwise}")
        return True

    def program(self, shapes: Mapping[str, Sample], probe: Probe) -> Program:
        return self.reading.specialize(shapes, hidden=self.hidden, outputs=self.outputs, probe=probe)

    def first_stages(self, shapes: Mapping[str, Sample] | None, probe: Probe) -> list[stages.Stage]:
        if shapes is None:
            return stages.reading_stages(self.reading)
        return stages.shape_stages(self.reading, shapes, self.hidden, self.outputs, probe)[0]


@dataclass(frozen=True)
class ProgramSource:
    fixed: Program
    constants: Mapping[str, Array]
    functions: ClassVar[tuple[str, ...]] = ()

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
    def statistics(self) -> tuple[str, ...]:
        return tuple(self.fixed.shapes("statistic"))

    @property
    def results(self) -> tuple[str, ...]:
        names = tuple(self.fixed.graph.results)
        return names if len(names) > 1 else ()

    @property
    def explanation(self) -> str:
        return self.fixed.explanation

    @cached_property
    def known_shapes(self) -> Mapping[str, Sample]:
        return samples_of(self.fixed)

    @property
    def stated_shapes(self) -> Mapping[str, Sample]:
        return self.known_shapes

    def sample_ranks(self, tails: Sequence[Sample], probe: Probe) -> Sizes:
        return tuple(map(len, self.known_shapes.values()))

    def program(self, shapes: Mapping[str, Sample], probe: Probe) -> Program:
        return self.fixed

    def first_stages(self, shapes: Mapping[str, Sample] | None, probe: Probe) -> list[stages.Stage]:
        return []


def samples_of(program: Program) -> dict[str, Sample]:
    shapes = {name: each.shape for name, each in program.types("data").items()}
    return {name: tuple(dim if isinstance(dim, int) else None for dim in shape) for name, shape in shapes.items()}


def _of_rank(rank: int) -> str:
    return {0: "a single number", 1: "a vector", 2: "a matrix"}.get(rank, f"an array with {rank} axes")


Source: TypeAlias = TextSource | ProgramSource
