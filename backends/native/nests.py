"""Write one nest or routine as the body of a C function.

The function knows its buffers only as pointer arguments, so nests that differ only in their buffers, such as the
four gates of a cell, come out as the same text and are compiled once.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from mxjit.backends.native.arithmetic import BESIDE_DIVISION, NEUTRAL, ON_ONE_LANE, cost_of, literal, spell
from mxjit.backends.native.code import Code, affine, counting
from mxjit.backends.native.statements import Map, Nest, Product, Reduce, Routine
from mxjit.backends.native.tiling import LATENCY, SHORT_BODY, Axis, Tiling, pieces
from mxjit.backends.native.views import View

# One register of a tile: how many elements it lies beyond the loops' position along each axis.
Shift: TypeAlias = Mapping[Axis, int]


@dataclass(frozen=True)
class Function:
    body: str
    # The view whose start each pointer argument receives.
    arguments: Sequence[View]
    has_loops: bool


@dataclass(frozen=True)
class _Copy:
    """One repetition of a nest's body, with the C names of what it has computed."""

    shift: Shift
    values: dict[View, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Stretch:
    """Part of an axis, covered by tiles of `count` registers."""

    axis: Axis
    start: int
    tiles: int
    count: int


def write_routine(routine: Routine) -> Function:
    code, views = Code(), [*routine.results, *routine.operands]
    with ExitStack() as loops:
        for axis, extent in enumerate(views[0].shape):
            loops.enter_context(code.block(counting(f"i{axis}", 0, extent)))
        pointers = [
            affine(f"p{index}", ((f"i{axis}", stride) for axis, stride in enumerate(view.strides)))
            for index, view in enumerate(views)
        ]
        code.line(f"{routine.name}({', '.join([*pointers, *map(str, routine.numbers)])});")
    return Function(code.text, views, True)


def write_nest(nest: Nest, tiling: Tiling) -> Function:
    return _NestWriter(nest, tiling).write()


class _NestWriter:
    def __init__(self, nest: Nest, tiling: Tiling) -> None:
        self.nest, self.tiling, self.lane = nest, tiling, tiling.axes[-1]
        self.code, self.preamble = Code(), Code()
        self.pointers: dict[View, str] = {}
        # The open loops' variables, and the positions along axes that need no loop.
        self.variables: dict[Axis, str] = {}
        self.fixed: dict[Axis, int] = {}
        self.invariants: dict[str, str] = {}
        self.loaded: dict[str, str] = {}
        self.names: Counter[str] = Counter()

    def write(self) -> Function:
        cuts = list(itertools.product(*map(self._stretches, self.tiling.axes)))
        for stretches in cuts:
            self.loaded = {}
            shifts = [[(each.axis, index * each.axis.unit) for index in range(each.count)] for each in stretches]
            copies = [_Copy(dict(shift)) for shift in itertools.product(*shifts)]
            if self.nest.reduce:
                self._reduction(self.nest.reduce, stretches, copies)
                continue
            with self._loops(stretches):
                if self.nest.product:
                    self._product(self.nest.product, copies)
                for together in self._interleaved(copies):
                    self._compute(self.nest.maps, together)
                    self._store_results(together)
        has_loops = bool(self.names["i"])
        return Function("\n".join(self.preamble.lines + self.code.lines), list(self.pointers), has_loops)

    def _stretches(self, axis: Axis) -> list[_Stretch]:
        count = self.tiling.counts.get(axis, 1)
        starts = (0, axis.steps // count * count * axis.unit)
        return [_Stretch(axis, start, *piece) for start, piece in zip(starts, pieces(axis.steps, count), strict=False)]

    def _name(self, kind: str) -> str:
        self.names[kind] += 1
        return f"{kind}{self.names[kind] - 1}"

    def _define(self, expression: str, kind: str = "v", code: Code | None = None) -> str:
        name = self._name(kind)
        (code or self.code).line(f"vec {name} = {expression};")
        return name

    @contextmanager
    def _loops(self, stretches: Sequence[_Stretch]) -> Iterator[None]:
        outer = dict(self.variables), dict(self.fixed), dict(self.loaded)
        with ExitStack() as loops:
            for stretch in stretches:
                if stretch.tiles == 1:
                    self.fixed[stretch.axis] = stretch.start
                    continue
                step, name = stretch.count * stretch.axis.unit, self._name("i")
                self.variables[stretch.axis] = name
                stop = stretch.start + stretch.tiles * step
                loops.enter_context(self.code.block(counting(name, stretch.start, stop, step)))
            yield
        self.variables, self.fixed, self.loaded = outer

    def _address(self, view: View, shift: Shift) -> str:
        pointer = self.pointers.setdefault(
            View(view.buffer, (), (), view.offset, view.advances), f"p{len(self.pointers)}"
        )
        terms = [(name, view.strides[axis.source]) for axis, name in self.variables.items()]
        constant = sum(view.strides[axis.source] * at for place in (self.fixed, shift) for axis, at in place.items())
        return affine(pointer, terms, constant)

    def _live_lanes(self, shift: Shift) -> str | None:
        """A number that is below LANES where the vector reaches into padding; None if it cannot."""
        lane = self.lane
        left = lane.extent - self.fixed.get(lane, 0) - shift[lane]
        if lane.unit == 1:
            return "1"
        if lane in self.variables:
            return f"{left} - {self.variables[lane]}" if lane.extent % lane.unit else None
        return str(left) if left < lane.unit else None

    def _fetch(self, view: View, shift: Shift) -> str:
        if view.buffer.literal is not None:
            return literal(view.buffer.literal)
        address, stride = self._address(view, shift), view.strides[self.lane.source]
        if stride == 1 and view.buffer.column is not None and (live := self._live_lanes(shift)):
            return f"load_some({address}, {live})"
        if stride in (0, 1):
            return f"load({address})" if stride else f"repeat({address})"
        return f"load_strided({address}, {stride}, {self._live_lanes(shift) or 'LANES'})"

    def _load(self, view: View, shift: Shift) -> str:
        """The name of the loaded value. What no loop changes is loaded before them all."""
        fetch = self._fetch(view, shift)
        if view.buffer.literal is not None:
            return fetch
        moves = any(view.strides[axis.source] for axis in self.variables)
        known, code = (self.loaded, self.code) if moves or not self.variables else (self.invariants, self.preamble)
        if fetch not in known:
            known[fetch] = self._define(fetch, "x", code)
        return known[fetch]

    def _store(self, view: View, shift: Shift, value: str) -> None:
        address, whole = self._address(view, shift), view.strides[self.lane.source] == 1
        if whole and view.buffer.is_tight and (live := self._live_lanes(shift)):
            self.code.line(f"store_some({address}, {value}, {live});")
        else:
            self.code.line(f"{'store' if whole else 'store_first'}({address}, {value});")

    def _operands(self, statement: Map | Reduce, copy: _Copy) -> list[str]:
        return [copy.values.get(view) or self._load(view, copy.shift) for view in statement.operands]

    def _interleaved(self, copies: Sequence[_Copy]) -> list[Sequence[_Copy]]:
        """Long chains advance side by side, which the processor cannot look far enough ahead to arrange."""
        is_long = any(cost_of(statement.op) > SHORT_BODY for statement in self.nest.maps)
        return [copies] if is_long else [[copy] for copy in copies]

    def _compute(self, maps: Sequence[Map], copies: Sequence[_Copy]) -> None:
        forms = self._forms()
        for statement, copy in itertools.product(maps, copies):
            operands = self._operands(statement, copy)
            expression = spell(statement.op, *operands, lanes=self._live_lanes(copy.shift) or "LANES", forms=forms)
            copy.values[statement.result] = expression if statement.op == "copy" else self._define(expression)

    def _forms(self) -> Mapping[str, str] | None:
        if self.lane.unit == 1:
            return ON_ONE_LANE
        return BESIDE_DIVISION if self.variables and any(each.op == "div" for each in self.nest.maps) else None

    def _store_results(self, copies: Sequence[_Copy]) -> None:
        """Stores come after all loads, since a result may take the place of an operand."""
        for view, copy in itertools.product(self.nest.stored, copies):
            self._store(view, copy.shift, copy.values[view])

    def _product(self, product: Product, copies: Sequence[_Copy]) -> None:
        sums = [copy.values.setdefault(product.result, self._define("splat(0)", "sum")) for copy in copies]
        with self._loops([_Stretch(axis, 0, axis.steps, 1) for axis in self.tiling.summed]):
            fetches = [[self._fetch(view, copy.shift) for copy in copies] for view in product.operands]
            # The operand with fewer registers stays in them, and the other passes through one.
            staying, passing = sorted(fetches, key=lambda each: len(set(each)))
            names = {fetch: self._factor(fetch, "a", uses) for fetch, uses in Counter(staying).items()}
            for fetch, uses in Counter(passing).items():
                name = self._factor(fetch, "b", uses)
                for total, first, second in zip(sums, staying, passing, strict=True):
                    if second == fetch:
                        self.code.line(f"{total} = mul_add({names[first]}, {name}, {total});")

    def _factor(self, fetch: str, kind: str, uses: int) -> str:
        return self._define(f"held({fetch})" if uses > 1 else fetch, kind)

    def _reduction(self, reduce: Reduce, stretches: Sequence[_Stretch], copies: Sequence[_Copy]) -> None:
        inner = [stretch for stretch in stretches if reduce.result.strides[stretch.axis.source] == 0]
        kept = [stretch for stretch in stretches if stretch not in inner]
        across_lanes = stretches[-1] in inner
        # A lone long sum needs partial sums to hide the latency of each addition. Short ones overlap each other.
        is_long = math.prod(stretch.axis.steps for stretch in inner) > 2 * LATENCY
        partial = across_lanes and is_long and len(copies) == stretches[-1].count
        with self._loops(kept):
            owners = copies[:: stretches[-1].count if across_lanes and not partial else 1]
            totals = [self._define(literal(NEUTRAL[reduce.op]), "sum") for _ in owners]
            with self._loops(inner):
                each_total = (total for total in totals for _ in range(len(copies) // len(totals)))
                for together in self._interleaved(copies):
                    self._accumulate(reduce, together, each_total, across_lanes)
            while partial and len(totals) > 1:
                totals = [*totals[2:], self._define(spell(reduce.op, *totals[:2]))]
            if across_lanes and len(totals) == self.tiling.group:
                self.code.line(f"store_sums({self._address(reduce.result, {})}, {', '.join(totals)});")
                return
            for owner, total in zip(owners, totals, strict=False):
                folded = across_lanes and self.lane.unit > 1
                self._store(reduce.result, owner.shift, f"across_{reduce.op}({total})" if folded else total)

    def _accumulate(self, reduce: Reduce, copies: Sequence[_Copy], totals: Iterator[str], across_lanes: bool) -> None:
        maps = self.nest.maps
        masked = across_lanes and self.lane.extent % self.lane.unit != 0
        ends_in_product = bool(maps) and maps[-1].op == "mul" and maps[-1].result not in self.nest.stored
        fused = reduce.op == "add" and ends_in_product and not masked
        self._compute(maps[:-1] if fused else maps, copies)
        for copy, total in zip(copies, totals, strict=False):
            if fused:
                self.code.line(f"{total} = mul_add({', '.join(self._operands(maps[-1], copy))}, {total});")
                continue
            (value,) = self._operands(reduce, copy)
            if masked and (live := self._live_lanes(copy.shift)):
                value = self._define(f"choose(first_lanes({live}), {value}, {literal(NEUTRAL[reduce.op])})")
            self.code.line(f"{total} = {spell(reduce.op, total, value)};")
        self._store_results(copies)
