"""The way up from eager code to generated C: what it would save, what it costs to build, and building it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from mxjit.backends.native.blocking import Blocking
from mxjit.backends.native.cache import note_of
from mxjit.backends.native.cost import build_seconds
from mxjit.backends.native.target import host as host_target
from mxjit.backends.native.tensors import Costs, build, obstacle
from mxjit.ir.graph import Graph
from mxjit.ir.types import TYPICAL_LENGTH
from mxjit.module.compiled import Code
from mxjit.module.mode import Mode
from mxjit.module.native import Native, host
from mxjit.passes.modes import lengths_of, with_lengths

# However long a kernel is expected to take to build, nobody waits longer than this for it to be tried.
LONGEST_WAIT = 1.5
# A kernel's expected time may be too long by this factor.
DOUBT = 4
# A backward pass has about three times the code of its forward pass.
BUILD_WITH_BACKWARD = 4
# Where nothing has been counted: the share of a call that a kernel saves, and the seconds that it takes to build.
LIKELY_SAVING = 0.5
LIKELY_BUILD = 0.5


class NativeRung:
    verdict, adverb = "went native", "natively"

    def __init__(self, graph: Graph, eager: Code, dtype: torch.dtype, device: torch.device) -> None:
        self._general, self._eager, self._dtype, self._device = graph, eager, dtype, device
        self._built: dict[tuple[tuple[bool, ...], Blocking], Native] = {}
        # The seconds that calls have lost by running in blocks that were chosen for another size.
        self._lost: Counter[tuple[tuple[bool, ...], Blocking]] = Counter()
        self._blockings: dict[int, Blocking] = {}
        self._notes: dict[Hashable, Path | None] = {}

    @cached_property
    def obstacle(self) -> str | None:
        if self._device.type != "cpu":
            return f"native kernels for modules run on the CPU, not on {self._device.type}"
        if self._dtype not in (torch.float32, torch.float64):
            return f"native kernels compute in float32 or float64, not in {str(self._dtype).removeprefix('torch.')}"
        return obstacle(self._graph)

    def may_pay(self, rows: int) -> bool:
        return not self.obstacle

    def size_class(self, rows: int) -> Hashable:
        return self._blocking(rows), rows.bit_length() // 2

    def serves(self, mode: Mode) -> bool:
        return mode.autocast is None

    def saving(self, rows: int, seconds: float) -> float:
        return max(0.0, seconds - self._costs.seconds(self._blocking(rows), rows) / DOUBT)

    def build_seconds(self, mode: Mode) -> float:
        if (mode.wanted, self._blocking(mode.rows)) not in self._notes and (note := self._note(mode)) and note.exists():
            return 0
        return 0 if (mode.wanted, self._blocking(mode.rows)) in self._built else self._build_seconds(mode)

    def build(self, mode: Mode, args: Sequence[Tensor]) -> Code:
        key = mode.wanted, self._blocking(mode.rows)
        if key not in self._built:
            wanted = list(itertools.compress(self._graph.named_inputs(), mode.wanted))
            kernels = build(self._graph, wanted, key[1], host_target(), host())
            self._built[key] = Native(self._graph, kernels, self._eager)
            with suppress(OSError):
                if note := self._note(mode):
                    note.touch()
        return self._built[key].call

    def as_asked(self, mode: Mode, args: Sequence[Tensor], note: Callable[[str], None]) -> tuple[Code, bool]:
        """The code, and whether it is the last word.

        Any kernel serves any size, so another is built only once counts say that it would have repaid that.
        """
        best = self._blocking(mode.rows)
        others = {blocking: native for (wanted, blocking), native in self._built.items() if wanted == mode.wanted}
        if others and best not in others:
            seconds = {each: self._costs.seconds(each, mode.rows) for each in [*others, best]}
            nearest = min(others, key=seconds.__getitem__)
            self._lost[mode.wanted, best] += seconds[nearest] - seconds[best]  # type: ignore[assignment]
            if self._lost[mode.wanted, best] < self._build_seconds(mode):
                return others[nearest].call, False
        code = self.build(mode, args)
        if best not in others:
            note(f"went native {mode}, as asked")
        return code, True

    def forget(self, mode: Mode) -> None:
        """A kernel that lost is not worth its memory, nor trying at once in later processes."""
        del self._built[mode.wanted, self._blocking(mode.rows)]
        with suppress(OSError):
            if note := self._note(mode):
                note.unlink()

    @cached_property
    def _graph(self) -> Graph:
        """With some number for each free length, since those change nothing of what kernels can take."""
        return with_lengths(self._general, dict.fromkeys(lengths_of(self._general), TYPICAL_LENGTH))

    @cached_property
    def _costs(self) -> Costs:
        return Costs.of(self._graph, host_target())

    @cached_property
    def _forward_build_seconds(self) -> float:
        return build_seconds(self._graph)

    def _build_seconds(self, mode: Mode) -> float:
        return min(LONGEST_WAIT, self._forward_build_seconds * (BUILD_WITH_BACKWARD if mode.wanted else 1))

    def _blocking(self, rows: int) -> Blocking:
        return self._blockings.get(rows) or self._blockings.setdefault(rows, self._costs.best(rows))

    def _note(self, mode: Mode) -> Path | None:
        key = mode.wanted, self._blocking(mode.rows)
        if key not in self._notes:
            self._notes[key] = note_of(repr((str(self._graph), *key, host_target())))
        return self._notes[key]


class LengthRung(NativeRung):
    """Kernels for one choice of the free lengths. Most may come only once, so nothing is worked out before a build."""

    def __init__(
        self,
        graph: Graph,
        eager: Code,
        dtype: torch.dtype,
        device: torch.device,
        lengths: Mapping[str, int],
        is_first: bool,
    ) -> None:
        super().__init__(graph, eager, dtype, device)
        self._lengths, self.is_first = lengths, is_first

    def size_class(self, rows: int) -> Hashable:
        return *self._lengths.items(), rows.bit_length() // 2

    def saving(self, rows: int, seconds: float) -> float:
        return seconds * LIKELY_SAVING

    def build_seconds(self, mode: Mode) -> float:
        return 0 if any(wanted == mode.wanted for wanted, _ in self._built) else LIKELY_BUILD

    @cached_property
    def _graph(self) -> Graph:
        return with_lengths(self._general, self._lengths)
