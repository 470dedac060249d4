"""Give every buffer an address: inside another buffer where that saves a copy, else in memory that is free again."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mxjit.backends.native.statements import Loop, Move, Nest, Statement, Sweep, elementwise, reads, writes
from mxjit.backends.native.views import Buffer, Counter, Layouts, View, round_up
from mxjit.ir.types import Array

ROW_NUMBER_BYTES = 8


@dataclass(frozen=True)
class Address:
    # Whether it lies in a thread's own scratch memory, and not in the memory that all threads share.
    private: bool
    offset: int
    advances: tuple[tuple[Counter, int], ...]
    # Which of the caller's arrays it lies in, if in neither.
    column: int | None


@dataclass
class Memory:
    """Where each buffer lies. Sizes and offsets count reals."""

    hosts: dict[Buffer, View] = field(default_factory=dict)
    offsets: dict[Buffer, int] = field(default_factory=dict)
    private: set[Buffer] = field(default_factory=set)
    # The values that memory must hold before the kernel runs, each with its offset.
    presets: list[tuple[int, Array]] = field(default_factory=list)
    shared_size: int = 0
    private_size: int = 0

    def resolved(self, view: View) -> View:
        """The same elements, in the buffer that holds them."""
        while host := self.hosts.get(view.buffer):
            view = View(host.buffer, view.shape, view.strides, host.offset + view.offset, host.advances + view.advances)
        return view

    def address(self, view: View) -> Address:
        view = self.resolved(view)
        start = self.offsets[view.buffer] if view.buffer.column is None else 0
        return Address(view.buffer in self.private, start + view.offset, view.advances, view.buffer.column)


def plan_memory(
    statements: Sequence[Statement],
    lasting: Collection[Buffer],
    layouts: Layouts,
    hosts: Mapping[Buffer, View] | None = None,
) -> tuple[list[Statement], Memory]:
    """The statements without their moves, and the addresses. The caller reads or writes the `lasting` buffers."""
    memory = Memory(dict(hosts or {}))
    statements = _settle_moves(statements, memory)
    lives = _Lives(memory)
    lives.visit(statements)
    fixed = dict.fromkeys([*lasting, *(buffer for buffer in lives.spans if buffer.preset is not None)])
    end = 0
    for buffer in fixed:
        memory.offsets[buffer] = round_up(end, layouts.line if buffer.size > 1 else 1)
        end = memory.offsets[buffer] + buffer.size
    memory.presets = [(memory.offsets[buffer], buffer.preset) for buffer in fixed if buffer.preset is not None]
    spans = {buffer: span for buffer, span in lives.spans.items() if buffer not in fixed and buffer.column is None}
    memory.private = {buffer for buffer in spans if buffer not in lives.shared}
    shared = {buffer: span for buffer, span in spans.items() if buffer in lives.shared}
    # The last vector of a slice may reach past the end of its buffer.
    memory.shared_size = _allocate(shared, round_up(end, layouts.line), layouts.line, memory) + layouts.line
    private = {buffer: span for buffer, span in spans.items() if buffer in memory.private}
    row_numbers = round_up(layouts.rows * ROW_NUMBER_BYTES // layouts.itemsize, layouts.line)
    memory.private_size = _allocate(private, row_numbers, layouts.line, memory) + layouts.line
    return statements, memory


def _settle_moves(statements: Sequence[Statement], memory: Memory) -> list[Statement]:
    """Compute a moved value at its destination if nothing still needs what is there; otherwise copy it."""
    settled: list[Statement] = []
    first_write: dict[Buffer, int] = {}
    last_read: dict[Buffer, int] = {}
    for statement in statements:
        match statement:
            case Loop():
                statement = replace(statement, body=_settle_moves(statement.body, memory))
            case Sweep():
                statement = replace(statement, body=_settle_moves(statement.body, memory))
            case Move(result, source):
                written, read = first_write[source.buffer], last_read.get(result.buffer, -1)
                if read < written or (read == written and _reads_in_step(settled[written], statement)):
                    memory.hosts[source.buffer] = result
                    first_write[result.buffer] = min(written, first_write.get(result.buffer, written))
                    continue
                copy = elementwise("copy", result, [source], result.unit_axis)
                statement = Nest(copy.result.shape, maps=[copy], stored=[copy.result])
        for view in reads(statement):
            last_read[view.buffer] = len(settled)
        for view in writes(statement):
            first_write.setdefault(view.buffer, len(settled))
        settled.append(statement)
    return settled


def _reads_in_step(statement: Statement, move: Move) -> bool:
    """Whether the statement reads each element of the destination only where it computes that element."""
    if not isinstance(statement, Nest):
        return False
    stores = [view for view in statement.stored if view.buffer is move.source.buffer]
    if len(stores) != 1:
        return False
    in_step = stores[0]._replace(
        buffer=move.result.buffer,
        offset=stores[0].offset + move.result.offset,
        advances=move.result.advances,
    )
    return all(view == in_step for view in reads(statement) if view.buffer is move.result.buffer)


@dataclass
class _Lives:
    """The first and last statement at which each buffer is needed."""

    memory: Memory
    spans: dict[Buffer, tuple[int, int]] = field(default_factory=dict)
    # The buffers that are touched outside any sweep.
    shared: set[Buffer] = field(default_factory=set)
    clock: int = 0
    # Each loop's first and last statement, and the buffers that it touches. Inner loops come first.
    _repeats: list[tuple[int, int, set[Buffer]]] = field(default_factory=list)

    def visit(self, statements: Sequence[Statement]) -> None:
        self._visit(statements, in_sweep=False)
        # A buffer that is touched on both sides of a loop's edge must last through every turn.
        for start, end, buffers in self._repeats:
            for buffer in buffers:
                first, last = self.spans[buffer]
                if first < start or last > end:
                    self.spans[buffer] = min(first, start), max(last, end)

    def _visit(self, statements: Sequence[Statement], in_sweep: bool) -> set[Buffer]:
        touched: set[Buffer] = set()
        for statement in statements:
            start = self.clock
            if isinstance(statement, Loop | Sweep):
                body = [*statement.setup, *statement.body] if isinstance(statement, Sweep) else statement.body
                buffers = self._visit(body, in_sweep or isinstance(statement, Sweep))
                self._repeats.append((start, self.clock - 1, buffers))
                touched |= buffers
                continue
            for view in [*reads(statement), *writes(statement)]:
                buffer = self.memory.resolved(view).buffer
                self.spans[buffer] = self.spans.get(buffer, (start,))[0], start
                touched.add(buffer)
                if not in_sweep:
                    self.shared.add(buffer)
            self.clock += 1
        return touched


def _allocate(spans: dict[Buffer, tuple[int, int]], base: int, line: int, memory: Memory) -> int:
    """Place each buffer in the lowest gap that holds it, which keeps the working set small. Gives the end."""
    events = [(time, dies, buffer) for buffer, span in spans.items() for dies, time in enumerate(span)]
    gaps: list[tuple[int, int]] = []  # (start, stop), in order
    top = peak = base
    for _, dies, buffer in sorted(events, key=lambda event: event[:2]):
        size = round_up(buffer.size, line)
        if dies:
            top = _release(gaps, memory.offsets[buffer], memory.offsets[buffer] + size, top)
            continue
        index = next((index for index, (start, stop) in enumerate(gaps) if stop - start >= size), None)
        if index is None:
            memory.offsets[buffer], top = top, top + size
        else:
            start, stop = gaps[index]
            memory.offsets[buffer] = start
            gaps[index : index + 1] = [(start + size, stop)] if start + size < stop else []
        peak = max(peak, top)
    return peak


def _release(gaps: list[tuple[int, int]], start: int, stop: int, top: int) -> int:
    """Add a gap, merged with its neighbours. Gives the new top of the memory in use."""
    index = bisect.bisect(gaps, (start, stop))
    if index < len(gaps) and gaps[index][0] == stop:
        stop = gaps.pop(index)[1]
    if index and gaps[index - 1][1] == start:
        index -= 1
        start = gaps.pop(index)[0]
    if stop == top:
        return start
    gaps.insert(index, (start, stop))
    return top
