"""Run named passes in order, verifying after each and keeping what the dumps show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mxjit.ir.graph import Graph
from mxjit.ir.text import numbered
from mxjit.ir.verify import verify
from mxjit.passes import cleanup, rules

# A pass may append the name of each rule that it fires to its second argument.
Pass: TypeAlias = Callable[[Graph, list[str]], Graph]

CLEAN_UP: dict[str, Pass] = {"cse": cleanup.merge_common, "simplify": rules.SIMPLIFY, "prune": cleanup.prune}


@dataclass(frozen=True)
class LogEntry:
    """The graph after one pass."""

    name: str
    graph: Graph
    fired: Sequence[str] = ()


@dataclass
class Pipeline:
    """Applies passes. Given a `log`, it appends an entry to it for each."""

    stabilize: bool = True
    log: list[LogEntry] | None = None

    def record(self, name: str, graph: Graph, fired: Sequence[str] = (), *, typed: bool = True) -> Graph:
        """Verify the result of a pass, and log it."""
        verify(graph, name, typed=typed)
        return self._logged(name, graph, fired)

    def run(self, name: str, transform: Pass, graph: Graph) -> Graph:
        """Apply a pass and log it. A graph that comes back unchanged is not verified again."""
        fired: list[str] = []
        result = transform(graph, fired)
        return self._logged(name, graph, fired) if result is graph else self.record(name, result, fired)

    def optimize(self, graph: Graph) -> Graph:
        """Canonical form, stability rules, gradient guards and clean-up, on a typed graph of one sample."""
        graph = self.run("canonicalize", rules.canonicalize, graph)
        if self.stabilize:
            graph = self.run("guard", rules.guard, self.run("stabilize", rules.stabilize, graph))
        return self.clean(graph)

    def clean(self, graph: Graph) -> Graph:
        """CSE, constant folding, exact identities and dead code, on any typed graph. Idle passes are not logged."""
        for name, transform in CLEAN_UP.items():
            fired: list[str] = []
            result = transform(graph, fired)
            if result is not graph:
                graph = self.record(name, result, fired)
        return graph

    def _logged(self, name: str, graph: Graph, fired: Sequence[str]) -> Graph:
        if self.log is not None:
            graph = numbered(graph)
            self.log.append(LogEntry(name, graph, tuple(fired)))
        return graph
