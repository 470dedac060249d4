"""This process's runs, on threads. A native kernel runs without the GIL, so they fill the cores."""

from __future__ import annotations

import importlib
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self, TypeAlias

from mxjit.backends.native.target import allowed_threads
from mxjit.comparison.launches import Launches
from mxjit.comparison.trial import Result, Run, Trial
from mxjit.fitting.memo import Memo
from mxjit.fitting.progress import Progress
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import Task
from mxjit.ir.errors import Error, TrainingError, collecting_doubts

Finished: TypeAlias = dict[Run, Result | Error]

# About as many programs as a large GPU runs at once.
MODELS_PER_LAUNCH = 128
# Adam notices a stop sooner than this. An exact solver cannot, and finishes its run unseen.
SECONDS_TO_STOP = 0.4


class _AbandonedError(Exception):
    """Unlike a request to stop, this does not have the run scored."""


class Pool:
    """The threads work from entry to exit. They are daemons, so that they never keep the user waiting."""

    def __init__(self, trial: Trial, runs: Sequence[Run]) -> None:
        self._trial, self._pending, self._unreported = trial, deque(runs), len(runs)
        cores = allowed_threads()
        count = min(len(runs), MODELS_PER_LAUNCH if any(map(_joins_launches, trial.tasks.values())) else cores)
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        self._cores_per_run = max(1, cores // max(1, count))
        self._launches, self._stopping, self._lock = Launches(count), False, threading.Lock()
        self._finished: queue.SimpleQueue[tuple[Run, Result | Error | None]] = queue.SimpleQueue()
        self._failed: set[str] = set()
        self._shares_done: dict[Run, float] = {}
        # What the runs of a fold have in common, kept until the last of them has begun.
        self._unbegun = Counter(run.fold for run in runs)
        self._shared = {fold: Memo() for fold in self._unbegun}

    def __enter__(self) -> Self:
        from threadpoolctl import threadpool_limits

        # SciPy's packages import one another, which can fail if two threads begin at once. It also has its own BLAS.
        for solver in {task.solver for task in self._trial.tasks.values()} - {"adam"}:
            importlib.import_module(f"mxjit.fitting.exact.{solver}")
            importlib.import_module("scipy.special")
        # The idle threads of a BLAS spin, on cores that other runs need.
        self._limits = threadpool_limits(self._cores_per_run, "blas")
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        deadline = time.monotonic() + SECONDS_TO_STOP
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._limits.restore_original_limits()

    @property
    def is_done(self) -> bool:
        return not self._unreported

    @property
    def under_way(self) -> float:
        """How many runs' worth of work the unfinished ones have done."""
        return sum(self._shares_done.copy().values())

    def collect(self, into: Finished, seconds: float) -> None:
        """Take what ends within this time. Returns early when all have."""
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while self._unreported:
                run, result = self._finished.get(timeout=max(0, deadline - time.monotonic()))
                self._unreported -= 1
                if result is not None:
                    into[run] = result

    def _work(self) -> None:
        with suppress(_AbandonedError):
            while taken := self._take():
                run, shared = taken
                result = None if run.key in self._failed else self._attempt(run, shared)
                if isinstance(result, Error):
                    self._failed.add(run.key)
                self._shares_done.pop(run, None)
                self._finished.put((run, result))
        self._launches.leave()

    def _take(self) -> tuple[Run, Memo] | None:
        with self._lock:
            if self._stopping or not self._pending:
                return None
            run = self._pending.popleft()
            self._unbegun[run.fold] -= 1
            return run, self._shared[run.fold] if self._unbegun[run.fold] else self._shared.pop(run.fold)

    def _attempt(self, run: Run, shared: Memo) -> Result | Error:
        try:
            with collecting_doubts() as doubts, self._launches.stepper() as stepper:
                runtime = Runtime(partial(self._observe, run), self._cores_per_run, stepper)
                return replace(self._trial.result(run, shared, runtime), doubts=doubts)
        except _AbandonedError:
            raise
        except Error as error:
            return error.with_traceback(None)  # which would keep the run's arrays alive
        except MemoryError:
            return TrainingError("out of memory", help="use a smaller model, or fewer threads")
        except Exception as error:  # even a bug must not cost the other rows
            return TrainingError(f"the run failed with {type(error).__name__}: {error}")

    def _observe(self, run: Run, progress: Progress) -> None:
        if self._stopping:
            raise _AbandonedError
        self._shares_done[run] = progress.epoch / progress.epochs


def _joins_launches(task: Task) -> bool:
    return task.options.backend == "native" and str(task.options.device).startswith("cuda")
