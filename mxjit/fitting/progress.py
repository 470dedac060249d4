"""Watching a fit as it runs, stopping it, and hearing of its doubts."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from mxjit.ir.errors import doubt

if TYPE_CHECKING:
    import rich.progress

# A fit that is over sooner than this draws no bar, and so never imports rich.
QUIET_SECONDS = 0.3
REDRAW_SECONDS = 0.1
DOUBTS_WARNED = 3


@dataclass(frozen=True, slots=True)
class Progress:
    """Where Adam stands. `history` is the live record: copy what you keep."""

    # Epochs done, counting the finished part of the current one.
    epoch: float
    epochs: int
    history: Mapping[str, Sequence[float]]


# Called after each epoch, and several times a second within a long one. Returning True stops the fit, which then
# keeps its best model so far.
Observer: TypeAlias = Callable[[Progress], bool | None]


class StopRequestedError(Exception):
    """An observer asked to stop."""


@contextmanager
def observing(progress: bool | Observer, unit: str = "epoch") -> Iterator[Observer | None]:
    """The observer that `fit`'s `progress` stands for: itself, a bar where there is a terminal, or none."""
    if callable(progress):
        yield progress
    elif progress and sys.stderr is not None and sys.stderr.isatty():
        bar = _TerminalBar(unit)
        try:
            yield bar.update
        finally:
            bar.close()
    else:
        yield None


def doubt_some(doubts: Sequence[str], of_the_rest: str) -> None:
    """Warn of the first few. `of_the_rest` says where the others are listed, with `{}` for their number."""
    for text in doubts[:DOUBTS_WARNED]:
        doubt(text)
    if len(doubts) > DOUBTS_WARNED:
        doubt(of_the_rest.format(f"{len(doubts) - DOUBTS_WARNED:,}"))


class _TerminalBar:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._due = time.monotonic() + QUIET_SECONDS
        self._bar: rich.progress.Progress | None = None

    def update(self, progress: Progress) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + REDRAW_SECONDS
        self._bar = self._bar or _started_bar(self._unit)
        losses = "  ".join(f"{name} {values[-1]:.4g}" for name, values in progress.history.items() if values)
        self._bar.update(
            self._bar.task_ids[0], completed=progress.epoch, total=progress.epochs, description=losses, refresh=True
        )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def _started_bar(unit: str) -> rich.progress.Progress:
    from rich import console, progress

    bar = progress.Progress(
        unit,
        progress.MofNCompleteColumn(),
        progress.BarColumn(bar_width=24),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    bar.start()
    return bar
