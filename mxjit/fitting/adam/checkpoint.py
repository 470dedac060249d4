"""The state of a run between two epochs, and the file from which it resumes. It is safetensors, with no pickle."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mxjit.files import differences, digest, write_atomically
from mxjit.ir.errors import OptionError, doubt
from mxjit.ir.types import Array

FORMAT = "mxjit-checkpoint-1"
# The part of a run's identity that is the compiled step, and so changes when the compiler does.
STEP = "the formula, its sizes or its loss"


@dataclass
class State:
    """All that a run needs to go on. Each epoch's shuffle follows from the seed and the epoch's number."""

    # The step's inputs: parameters, constants, Adam's moments and settings.
    values: dict[str, Array]
    history: dict[str, list[float]]
    # The parameters after the epoch with the least validation loss, and that epoch, counted from one.
    best: dict[str, Array] = field(default_factory=dict)
    best_epoch: int = 0

    @property
    def epoch(self) -> int:
        """How many epochs are done."""
        return len(self.history["loss"])

    @property
    def best_loss(self) -> float:
        return self.history["val_loss"][self.best_epoch - 1] if self.best_epoch else math.inf

    def snapshot(self) -> Callable[[], State]:
        """What gives this state back later. The history only grows, so it need not be copied after each epoch."""
        values, epoch, best, best_epoch = copied(self.values), self.epoch, self.best, self.best_epoch
        return lambda: State(values, {name: losses[:epoch] for name, losses in self.history.items()}, best, best_epoch)


def copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in arrays.items()}


@dataclass(frozen=True)
class Checkpoint:
    """A file that belongs to one run."""

    path: Path
    # What makes this run the one it is, by the names under which a difference is reported. JSON values only.
    identity: Mapping[str, Any]
    # A digest of the formula, loss and constants as they were given. Release 0.1 saved none.
    source: str
    # In a distributed run, only one process does.
    writes: bool = True

    def load(self) -> State | None:
        """The saved state, or None where there is no file yet."""
        if not self.path.exists():
            return None
        facts, arrays = _read(self.path)
        changed = differences(self.identity, facts["identity"])
        if changed == STEP and facts.get("source") in (None, self.source):
            doubt(
                f"{self.path} was saved from other compiled code, as by another version of mxjit, and is resumed;"
                " if its formula or loss was not this one, delete it and start again"
            )
        elif changed:
            raise OptionError(
                f"{self.path} is the checkpoint of another run, which differs in: {changed}",
                help="repeat that run's command, or delete the file, or name another",
            )

        def part(prefix: str) -> dict[str, Array]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        history = {name: part("history/")[name].tolist() for name in facts["history"]}
        return State(copied(part("values/")), history, part("best/"), facts["best_epoch"])

    def save(self, state: State) -> None:
        from safetensors.numpy import save

        if not self.writes:
            return
        parts: dict[str, Mapping[str, Any]] = {"values": state.values, "best": state.best, "history": state.history}
        arrays = {f"{part}/{name}": np.asarray(value) for part, each in parts.items() for name, value in each.items()}
        run = {"identity": self.identity, "source": self.source}
        facts = json.dumps({**run, "best_epoch": state.best_epoch, "history": list(state.history)})
        write_atomically(self.path, save(arrays, {"format": FORMAT, "facts": facts, "sum": _checksum(facts, arrays)}))


def saved_seed(path: str | os.PathLike[str] | None) -> int | None:
    """The seed of the run that a checkpoint belongs to, so that a run without one can resume."""
    if path is None or not Path(path).exists():
        return None
    return int(_read(Path(path))[0]["identity"]["seed"])


def _checksum(facts: str, arrays: Mapping[str, Array]) -> str:
    names = sorted(arrays)
    return digest(
        [facts, *(f"{name}{arrays[name].shape}{arrays[name].dtype}" for name in names)], map(arrays.__getitem__, names)
    )


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    from safetensors import SafetensorError, safe_open

    unusable = OptionError(f"{path} is not a checkpoint, or is damaged", help="delete the file, or name another")
    try:
        with safe_open(path, "np") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if metadata.get("format") != FORMAT:
                raise unusable
            arrays = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError, TypeError):
        raise unusable from None
    if metadata.get("sum") != _checksum(metadata.get("facts", ""), arrays):
        raise unusable
    return json.loads(metadata["facts"]), arrays
