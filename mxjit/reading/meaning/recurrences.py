"""A group of definitions that read each other's earlier steps: its checks, and its node in the untyped graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import cast

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.node import Node
from mxjit.ir.types import Array
from mxjit.language import tree
from mxjit.reading.meaning import order
from mxjit.reading.meaning.plan import Plan
from mxjit.reading.meaning.references import Definition, Index, Reference, references, shifted, whole_number
from mxjit.reading.rules import STRUCTURE, guess, rule

MAX_LAG = 512


class Recurrence:
    def __init__(
        self, plan: Plan, group: Sequence[Definition], states: Mapping[str, str], constants: Mapping[str, Array]
    ) -> None:
        """`states` gives each definition a name that is unique in the graph."""
        if len({each.indices[:1] for each in group}) > 1 or not group[0].indices or states.keys() & plan.functions:
            raise order.circular(group)
        self.plan = plan
        self.states = states
        self.letter = group[0].indices[0]
        self._numbers = {name: float(value) for name, value in constants.items() if not value.ndim}
        self._numbers |= {
            name: each.right.value for name, each in plan.definitions.items() if isinstance(each.right, tree.Number)
        }
        # The innermost sum over each letter, by the place of each read in it.
        sums = [node for each in group for node in each.nodes if isinstance(node, tree.Reduction)]
        self._ranges = {
            (read.span, each.index): each for total in sums for each in total.ranges for read in references(total.body)
        }
        reads = {
            each.name: [(read.name, lag) for read in self._reads(each) for lag in self._lags(read)] for each in group
        }
        lags = [lag for found in reads.values() for _, lag in found]
        self.reverse = min(lags, default=0) < 0
        if self.reverse and max(lags) > 0:
            raise FormulaError("a recurrence cannot read both earlier and later steps", at=group[0].span)
        same_step = {name: [other for other, lag in found if not lag] for name, found in reads.items()}
        # The order in which to compute one step.
        self.order = []
        for names in order.components(same_step):
            if names[1:] or names[0] in same_step[names[0]]:
                raise order.circular([plan.definitions[name] for name in names])
            self.order.append(plan.definitions[names[0]])
        self.current: dict[str, Node] = {}
        self._earlier: dict[str, dict[int, Node]] = {name: {} for name in states}

    def last_step(self) -> tree.Node | None:
        """The number of steps, where the formula gives it. Otherwise the sequences that are read decide."""
        reads = [read for each in self.plan.definitions.values() for read in each.references if read.positions]
        ends = (shifted(read.positions[0]) for read in reads if read.name in self.states)
        if named := next((end[0] for end in ends if end and end[0] in self._numbers), None):
            return Reference(named)
        reads_data = any(read.name in self.plan.inputs for read in reads)
        return (None if reads_data else highest_entry_read(self.plan, self.states)) or self.plan.lasts.get(self.letter)

    def read(self, reference: Reference, time: Node, indices: Mapping[str, Node]) -> Node:
        """Under a sum over lags, as in `Σ_k a_k y_{t-k}`, the index chooses among the earlier steps."""
        first, *others = self._lags(reference)
        value = self._step(reference.name, first, time)
        for lag in others:
            summed = indices[cast(Index, _steps_back(reference.positions[0], self.letter)).name]
            chosen = ops.eq(summed, float(lag - self.plan.definitions[reference.name].shift))
            value = ops.select(chosen, self._step(reference.name, lag, time), value)
        return value

    def _step(self, name: str, lag: int, time: Node) -> Node:
        if lag and lag not in self._earlier[name]:
            self._earlier[name][lag] = notation.previous(time, state=self.states[name], lag=lag)
        return self._earlier[name][lag] if lag else self.current[name]

    def closed(self, time: Node, starts: Mapping[str, Mapping[int, Node]]) -> dict[str, Node]:
        """Every step of each definition that is needed afterwards. `starts` are by steps before the first."""
        if self.reverse and any(starts.values()):
            raise FormulaError("a recurrence that runs backwards starts at zero", at=self.order[0].span)
        others = (name for name in self.plan.definitions if name not in self.states)
        needed = {self.plan.result.name, *self.plan.results, *self.plan.kept}
        needed |= {*(used for name in others for used in self.plan.needs[name])}
        lags = {name: max(map(abs, found), default=0) for name, found in self._earlier.items()}
        lags = {name: lag for name, lag in lags.items() if lag or name in needed}
        begins = [self._start_at_zero(name, starts[name].get(back + 1)) for name in lags for back in range(lags[name])]
        node = notation.recurrence(
            time,
            *(self.current[name] for name in lags),
            *begins,
            states=tuple(self.states[name] for name in lags),
            lags=tuple(lags.values()),
            reverse=self.reverse,
        )
        return {name: notation.history(node, state=self.states[name]) for name in lags}

    @rule(STRUCTURE, "h_t = a h_{t-1} + x_t", "h_0 = 0; h_t = a h_{t-1} + x_t", leaves="h_t = a x_{t-1} + x_t")
    def _start_at_zero(self, name: str, given: Node | None) -> Node:
        """A state that is given no start starts at zero."""
        if given is None and not self.reverse:
            guess(f"{name} starts at zero", f"write {name}_0 = … for another start", self.plan.definitions[name].span)
        return given or ops.number(0)

    def _reads(self, definition: Definition) -> list[Reference]:
        reads = (read for read in definition.references if read.name in self.states)
        return [read for read in reads if not order.entry_name(read, self.plan.definitions)]

    def _lags(self, read: Reference) -> Sequence[int]:
        """How many steps back a read goes: one number, or under a sum one for each term."""
        shift, position = self.plan.definitions[read.name].shift, next(iter(read.positions), read)
        if (step := shifted(position)) and step[0] == self.letter and abs(step[1]) <= MAX_LAG:
            return [shift - step[1]]
        bounds: Sequence[tree.Node | None] = [back := _steps_back(position, self.letter)] * 2
        if isinstance(back, Index) and (summed := self._ranges.get((read.span, back.name))):
            bounds = [summed.lower or tree.Number(1.0), summed.upper]
        first, last = map(self._number, bounds)
        if first is not None and last is not None and 0 <= first <= last <= MAX_LAG:
            return range(shift + first, shift + last + 1)
        help = f"write {read.name}_{{{self.letter}-1}}, or another fixed number of steps back up to {MAX_LAG}"
        if isinstance(bounds[1], Reference) and last is None:
            help = f"give {bounds[1].name} a number, as in {bounds[1].name} = 2"
        message = f"within its recurrence, {read.name} must be read at a step near {self.letter}"
        raise FormulaError(message, at=read.span, help=help)

    def _number(self, node: tree.Node | None) -> int | None:
        if isinstance(node, Reference) and node.name in self._numbers:
            node = tree.Number(self._numbers[node.name])
        return whole_number(node) if node else None


@rule(STRUCTURE, "z_i = w_i x; y = z_1 z_3", "z_i = w_i x, i = 1, …, 3; y = z_1 z_3", leaves="z_i = x_i; y = z_3")
def highest_entry_read(plan: Plan, arrays: Collection[str]) -> tree.Node | None:
    """An array or a recurrence whose length nothing else gives ends at the highest entry that is read."""
    reads = (read for each in plan.definitions.values() for read in each.references if read.name in arrays)
    last = max(reads, key=_entry_number, default=None)
    if last is None or _entry_number(last) < 2:
        return None
    guess(f"{last.name} ends at its entry {_entry_number(last)}", "add a range such as i = 1, …, 8", last.span)
    return last.positions[0]


def _entry_number(read: Reference) -> int:
    return (whole_number(read.positions[0]) or 0) if read.positions else 0


def _steps_back(position: tree.Node, time: str) -> tree.Node | None:
    """The k of `t - k`."""
    match position:
        case tree.Sum(("+", "-"), (Index(letter), back)) if letter == time:
            return back
    return None
