"""What tells one kind of call from another, and the bounded cache of a module's traces."""

from __future__ import annotations

import re
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import torch

from mxjit.ir.errors import doubt
from mxjit.model.program import Program
from mxjit.module import targets
from mxjit.module.compiled import Code
from mxjit.module.sources import Sample, Sizes

if TYPE_CHECKING:
    from mxjit.module.trace import Trace

Output: TypeAlias = Literal["forward", "logits", "loss"]

MAX_TRACES = 32
MAX_SHORTCUTS = 256
MAX_RECORDS = 256


@dataclass(frozen=True)
class Signature:
    """All that a trace assumes. The batch size and the free lengths are no part of it."""

    output: Output
    shapes: tuple[Sample, ...]
    dtype: torch.dtype
    device: torch.device
    # Only where training differs from evaluation.
    training: bool
    target: targets.TargetType | None

    @property
    def identifier(self) -> str:
        return re.sub(r"\W", "_", str(self))

    def facts(self, inputs: Sequence[str]) -> dict[str, str]:
        facts = {"the method": self.output, "the dtype": str(self.dtype), "the device": str(self.device)}
        facts |= {f"the shape of {name}": str(shape) for name, shape in zip(inputs, self.shapes, strict=True)}
        facts["the mode"] = "training" if self.training else "evaluation"
        return facts | ({"the target": "{1} of shape {0}".format(*self.target)} if self.target else {})


@dataclass
class TraceRecord:
    """Why the formula was traced, and what became of that trace."""

    number: int
    method: str
    reason: str
    # Each decision about compiling. Without any, the trace runs eagerly.
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return "; ".join([f"trace {self.number} ({self.method}): {self.reason}", *self.notes])


class TraceCache:
    """Everything of a module that cannot be pickled or shared with a copy."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.traces: dict[Signature, Trace] = {}
        self.programs: dict[tuple[Sample, ...], Program] = {}
        # How many axes belong to one sample, by the inputs' shapes after their first axis.
        self.ranks: dict[tuple[Sample, ...], Sizes] = {}
        # By the exact shapes of a call, batch included.
        self.shortcuts: dict[Hashable, Callable[..., tuple[Any, ...]]] = {}
        # The `kernels` of the latest trace of `forward` that takes its tensors as they are, in training mode and not.
        self.kernels: dict[bool, dict[object, Code]] = {}
        self.records: deque[TraceRecord] = deque(maxlen=MAX_RECORDS)

    def add(self, signature: Signature, inputs: Sequence[str], build: Callable[[TraceRecord], Trace]) -> Trace:
        number = self.records[-1].number + 1 if self.records else 1
        record = TraceRecord(number, signature.output, self._why(signature, inputs))
        trace = self.traces[signature] = build(record)
        setattr(self, signature.identifier, trace)
        self.records.append(record)
        if len(self.traces) > MAX_TRACES:
            oldest = next(iter(self.traces))
            del self.traces[oldest]
            self.programs.pop(oldest.shapes, None)
            delattr(self, oldest.identifier)
            self.shortcuts.clear()
            self.ranks.clear()
        if number == MAX_TRACES + 1:
            doubt(f"the formula has been traced {number} times, this time because {record.reason}; see model.traces")
        return trace

    def remember(self, key: Hashable, shortcut: Callable[..., tuple[Any, ...]]) -> None:
        if len(self.shortcuts) >= MAX_SHORTCUTS:
            self.shortcuts.clear()
        self.shortcuts[key] = shortcut

    def _why(self, signature: Signature, inputs: Sequence[str]) -> str:
        """How the signature differs from the nearest that is cached."""
        new = signature.facts(inputs)
        olds = [old.facts(inputs) for old in reversed(self.traces) if old.output == signature.output]
        changes = ([f"{key} went from {old[key]} to {new[key]}" for key in new if old[key] != new[key]] for old in olds)
        fewest: list[str] = min(changes, key=len, default=["the first call"])
        return " and ".join(fewest)
