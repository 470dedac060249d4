"""How runs that are under way at once share the hardware.

Native kernels on the CPU run side by side, one to a thread. On a GPU the calls of all runs go into one launch. Runs
on torch take turns, since each fills the machine by itself and `torch.compile` is not safe in threads.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np

from mxjit.backends.interface import GroupBackend, StepGroup, StepLoop
from mxjit.fitting.stepping import Stepper, Workload, local_loop
from mxjit.ir.types import Array

_torch_turn = threading.Lock()
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(eq=False)
class _Member:
    """One run's loop. A call of it waits for the launch that includes it."""

    work: Workload
    submit: Callable[[_Member], None]
    group: _Group | None = None
    values: dict[str, Array] = field(default_factory=dict)
    order: Array = field(default_factory=_NO_ROWS.copy)
    failure: Exception | None = None
    launched: threading.Event = field(default_factory=threading.Event)

    def run(self, values: dict[str, Array], order: Array) -> None:
        self.values, self.order = values, order
        self.launched.clear()
        self.submit(self)
        self.launched.wait()
        if self.failure is not None:
            raise self.failure


class _Group:
    """Runs of one step graph. One that has ended keeps its place, and is given no rows."""

    def __init__(self, members: Sequence[_Member]) -> None:
        self._members = members
        self._loops: StepGroup | None = None

    def launch(self, calling: set[_Member]) -> None:
        members, first, failure = self._members, self._members[0].work, None
        assert isinstance(first.backend, GroupBackend)
        try:
            if self._loops is None:
                self._loops = first.backend.loops(first.step, [each.work.data for each in members], first.batch_size)
            orders = [each.order if each in calling else _NO_ROWS for each in members]
            self._loops.run([each.values for each in members], orders)
        except Exception as error:  # each run raises it in its own thread
            failure = error
        for member in calling.intersection(members):
            member.failure = failure
            member.launched.set()


class Launches:
    """Holds each call back until every thread that might join it has made its own."""

    def __init__(self, threads: int) -> None:
        self._lock = threading.Lock()
        self._expected = threads
        self._waiting: list[_Member] = []

    @contextmanager
    def stepper(self) -> Iterator[Stepper]:
        """For one run. Where its loop runs alone, its thread is not waited for until the run ends."""
        with ExitStack() as alone:

            def loop_for(work: Workload) -> StepLoop:
                if isinstance(work.backend, GroupBackend) and work.accumulate == 1:
                    return _Member(work, self._submit)
                alone.close()  # with `by`, one run makes several loops
                self._expect(-1)
                alone.callback(self._expect, 1)
                if work.backend.name != "native":
                    alone.enter_context(_torch_turn)
                return local_loop(work)

            yield loop_for

    def leave(self) -> None:
        """A thread has no more runs."""
        self._expect(-1)

    def _submit(self, member: _Member) -> None:
        with self._lock:
            self._waiting.append(member)
            self._launch_if_complete()

    def _expect(self, more: int) -> None:
        with self._lock:
            self._expected += more
            self._launch_if_complete()

    def _launch_if_complete(self) -> None:
        if len(self._waiting) < self._expected:
            return
        # Newcomers wait until the groups before them have ended, or else each would get a launch of its own.
        if not any(member.group for member in self._waiting):
            _form_groups(self._waiting)
        calling = {member for member in self._waiting if member.group}
        self._waiting = [member for member in self._waiting if not member.group]
        for group in {member.group for member in calling if member.group}:
            group.launch(calling)


def _form_groups(members: Sequence[_Member]) -> None:
    alike: dict[Hashable, list[_Member]] = {}
    for member in members:
        alike.setdefault((member.work.step, member.work.batch_size), []).append(member)
    for some in alike.values():
        group = _Group(some)
        for member in some:
            member.group = group
