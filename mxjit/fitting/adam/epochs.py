"""The epochs of an Adam run: shuffling, validation, early stopping, checkpoints and Ctrl-C."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from mxjit.backends.interface import StepLoop
from mxjit.backends.shuffling import shuffled
from mxjit.fitting.adam.checkpoint import Checkpoint, State, copied
from mxjit.fitting.adam.diagnosis import blame
from mxjit.fitting.adam.validation import Validator
from mxjit.fitting.progress import Observer, Progress, StopRequestedError
from mxjit.fitting.stepping import Workload
from mxjit.ir import reserved
from mxjit.ir.errors import TrainingError
from mxjit.ir.types import Array
from mxjit.model.evaluation import gathered
from mxjit.model.recipe import Schedule

# An epoch is cut into stretches of this many updates. Each has one rate, and is checked for NaN. The cuts are fixed,
# so the results do not depend on the clock, which only decides how a stretch is split into calls.
UPDATES_PER_STRETCH = 1024
# The state is copied before each, so a stretch is as much longer again for each so many entries of tables.
TABLE_ENTRIES_PER_STRETCH = 100_000
CALL_SECONDS = 0.1
CHECKPOINT_SECONDS = 5.0

Ending: TypeAlias = Literal["finished", "early", "stopped"]


@dataclass
class Epochs:
    """Drives a `StepLoop`, changing `state` in place."""

    work: Workload
    loop: StepLoop
    state: State
    rows: Array
    seed: int
    epochs: int
    schedule: Schedule
    # Turns the loss that is minimised into the one that is reported.
    loss_unit: float
    # Where a row stands in the user's data.
    place: Callable[[int], str]
    # The mean loss of the held-out rows under the given values, if there are any.
    validate: Validator | None = None
    patience: int | None = None
    checkpoint: Checkpoint | None = None
    observer: Observer | None = None
    _updates_per_call: int = field(default=1, init=False)
    _has_stepped: bool = field(default=False, init=False)

    def run(self) -> Ending:
        # Ctrl-C may arrive in the middle of an update, so only a copy from between two epochs is ever saved.
        whole = self.state.snapshot() if self.checkpoint else None
        due = 0.0
        try:
            while self.state.epoch < self.epochs and not self._out_of_patience():
                if self.checkpoint and time.monotonic() > due:
                    self.checkpoint.save(self.state)
                    due = time.monotonic() + CHECKPOINT_SECONDS
                self._record(self._epoch())
                whole = whole and self.state.snapshot()
                self._report(self.state.epoch)
        except (KeyboardInterrupt, StopRequestedError):
            if not self._has_stepped:
                raise
            return "stopped"
        finally:
            if self.checkpoint and whole and self._has_stepped:
                self.checkpoint.save(whole())
        return "finished" if self.state.epoch >= self.epochs else "early"

    @property
    def params(self) -> dict[str, Array]:
        """The best parameters so far: with nothing to judge by, the latest."""
        return self.state.best or self._latest_params()

    @property
    def _rows_per_update(self) -> int:
        return self.work.batch_size * self.work.accumulate

    def _latest_params(self) -> dict[str, Array]:
        return {name: self.state.values[name].copy() for name in self.work.param_names}

    def _out_of_patience(self) -> bool:
        return self.patience is not None and self.state.epoch - self.state.best_epoch >= self.patience

    def _epoch(self) -> float:
        """Take every row once. Gives the mean of the losses that the rows had when they were taken."""
        values, epoch = self.state.values, self.state.epoch
        order = shuffled(self.rows, self.seed, epoch, self.loop)
        values[reserved.DRAW][...] = epoch
        loss = weight = 0.0
        size = UPDATES_PER_STRETCH * self._rows_per_update * (1 + self.work.table_entries // TABLE_ENTRIES_PER_STRETCH)
        for start in range(0, len(order), size):
            stretch = order[start : start + size]
            first, last = (epoch + place / len(order) for place in (start, start + len(stretch)))
            values[reserved.RATE][...] = self.schedule.rate(first / self.epochs, last / self.epochs)
            values[reserved.TOTAL_LOSS][...] = values[reserved.TOTAL_WEIGHT][...] = 0
            # As bytes, since NumPy would hand the GIL to other runs at each array and then have to wait for it.
            before = [array.tobytes() for array in values.values()]
            self._stretch(stretch, first)
            if not self.work.is_sound(values):
                raise self._replayed(_restored(before, values), stretch)
            loss += float(values[reserved.TOTAL_LOSS])
            weight += float(values[reserved.TOTAL_WEIGHT])
        return loss / weight

    def _stretch(self, order: Array, epochs_done: float) -> None:
        """Run the rows in calls that grow or shrink to last about CALL_SECONDS."""
        done = 0
        while True:
            rows, began = order[done : done + self._updates_per_call * self._rows_per_update], time.monotonic()
            self.loop.run(self.state.values, rows)
            self._has_stepped, done = True, done + len(rows)
            seconds_per_update = (time.monotonic() - began) / math.ceil(len(rows) / self._rows_per_update)
            self._updates_per_call = max(1, int(CALL_SECONDS / max(seconds_per_update, 1e-9)))
            if done == len(order):
                return
            self._report(epochs_done + done / len(self.rows))

    def _replayed(self, values: dict[str, Array], order: Array) -> TrainingError:
        """Run a stretch again, one update at a time, to find the one that failed."""
        for start in range(0, len(order), self._rows_per_update):
            rows, before = order[start : start + self._rows_per_update], copied(values)
            self.loop.run(values, rows)
            if not self.work.is_sound(values):
                break
        inputs = before | gathered(self.work.gradients, self.work.data, rows)
        return blame(self.work.gradients, inputs, f"in epoch {self.state.epoch + 1}", lambda nth: self.place(rows[nth]))

    def _record(self, loss: float) -> None:
        state = self.state
        if self.validate is not None:
            held_out = self.loss_unit * self.validate(state.values)
            # A tie above 0 goes to the later epoch: one huge outlier can hide every gain.
            is_best = held_out < state.best_loss or 0 < held_out == state.best_loss < math.inf
            state.history["val_loss"].append(held_out)
            if is_best and not self.schedule.settles:
                state.best, state.best_epoch = self._latest_params(), state.epoch + 1
        state.history["loss"].append(self.loss_unit * loss)

    def _report(self, epochs_done: float) -> None:
        if self.observer is not None and self.observer(Progress(epochs_done, self.epochs, self.state.history)):
            raise StopRequestedError


def _restored(contents: Sequence[bytes], like: Mapping[str, Array]) -> dict[str, Array]:
    pairs = zip(contents, like.items(), strict=True)
    return {name: np.frombuffer(content, array.dtype).reshape(array.shape).copy() for content, (name, array) in pairs}
