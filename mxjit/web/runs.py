"""The fits that the page has started. They belong to the server, so a reload finds them again."""

from __future__ import annotations

import itertools
import threading
import time
from dataclasses import dataclass
from typing import Any, Literal

import mxjit
from mxjit.facade import Fit
from mxjit.fitting.progress import Progress
from mxjit.ir.errors import collecting_doubts
from mxjit.web import results
from mxjit.web.jobs import Channel, Job
from mxjit.web.limits import Limits, Refusal
from mxjit.web.orders import Order
from mxjit.web.replies import Json

PROGRESS_SECONDS = 0.1
# After Stop, the time that a run has to score and draw its best model so far.
WIND_UP_SECONDS = 20


@dataclass(eq=False)
class Run:
    id: int
    # The order without its files, so that a kept run does not keep them.
    facts: Json
    job: Job | None = None
    progress: Json | None = None
    fit: Fit | None = None
    report: Json | None = None
    plot: bytes | None = None
    error: Json | None = None
    # Set when the worker has gone. A run is done, with its scores, a little before its plot is.
    ended: bool = False
    asked_to_stop: bool = False

    @property
    def state(self) -> Literal["running", "stopping", "done", "stopped", "failed"]:
        """Derived, since a request and the worker's messages arrive on different threads, in any order."""
        ended = self.ended  # first, so that a fit which came before the end is seen
        if self.fit is not None:
            return "stopped" if self.fit.record.stopped else "done"
        if ended:
            return "failed" if self.error else "stopped"
        return "stopping" if self.asked_to_stop else "running"

    def listen(self, kind: str, value: Any) -> None:
        match kind:
            case "progress":
                self.progress = value
            case "fit":
                self.report, self.fit = value
            case "plot":
                self.plot = value
            case "error":
                self.error = value
            case "end":
                self.ended = True

    def stop(self) -> None:
        if self.state == "running" and self.job:
            self.asked_to_stop = True
            self.job.stop(WIND_UP_SECONDS)

    def fitted(self) -> Fit:
        if self.fit is None:
            raise Refusal(409, f"run {self.id} has no model")
        return self.fit

    def outline(self) -> Json:
        """A line of the table of runs."""
        status = {"id": self.id, "ended": self.ended, "state": self.state}
        return self.facts | status | {"outcome": self.report and self.report["outcome"]}

    def details(self) -> Json:
        outline = self.outline()  # first, so that what follows is no older than the state
        more = {"progress": self.progress, "report": self.report, "plot": self.plot is not None, "error": self.error}
        return outline | more


class Runs:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._kept: dict[int, Run] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()

    def start(self, order: Order) -> Run:
        table = order.table()
        facts: Json = {"formula": order.formula, "options": dict(order.texts), "command": order.command()}
        facts |= {"data": order.data and order.data.id, "name": table.name, "began": time.time()}
        facts |= {"test": order.test and {"id": order.test.id, "name": order.test.name}}
        with self._lock:
            self._check_room()
            run = Run(next(self._ids), facts)
            run.job = Job(run.listen, _fit_in_worker, order)
            self._kept[run.id] = run
        return run

    def all(self) -> list[Run]:
        return list(self._kept.values())

    def __getitem__(self, key: int) -> Run:
        if (run := self._kept.get(key)) is None:
            raise Refusal(404, f"there is no run {key}", help="runs last as long as the server does")
        return run

    def remove(self, run: Run) -> None:
        self._kept.pop(run.id, None)
        if run.job:
            run.job.kill()

    def _check_room(self) -> None:
        most_at_once, most_kept = self._limits.runs_at_once, self._limits.kept_runs
        if sum(run.state in ("running", "stopping") for run in self.all()) >= most_at_once:
            raise Refusal(429, f"the limit of runs at a time is {most_at_once}", help="wait for one, or stop it")
        if len(self._kept) >= most_kept:
            raise Refusal(429, f"the limit of kept runs is {most_kept}", help="remove one from the table of runs")


def _fit_in_worker(channel: Channel, order: Order) -> None:
    due = 0.0

    def observe(progress: Progress) -> bool:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_SECONDS
            curves = results.curves(progress.history)
            channel.send("progress", {"epoch": progress.epoch, "epochs": progress.epochs, "curves": curves})
        return channel.should_stop()

    options = order.options()
    if order.test:
        # As a file, since it is to be read by the conventions of the training data.
        options["test"] = order.test.file()
    began = time.monotonic()
    # Once Adam reports its progress, it asks whether to stop at moments that suit it.
    with collecting_doubts() as warned, channel.interrupting(unless=lambda: due > 0):
        fit = mxjit.fit(order.formula, order.table(), progress=observe, **options)
    channel.send("fit", (results.report(fit, warned, time.monotonic() - began), fit))
    channel.send("plot", results.plot(fit))
