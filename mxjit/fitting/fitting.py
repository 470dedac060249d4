"""The steps of a fit, in order."""

from __future__ import annotations

from dataclasses import replace

from mxjit import data as tables
from mxjit.data import Source
from mxjit.fitting.adam.checkpoint import saved_seed
from mxjit.fitting.distributed import Ranks, joined
from mxjit.fitting.groups import fit_groups
from mxjit.fitting.options import FitOptions
from mxjit.fitting.prepared import prepare
from mxjit.fitting.progress import Observer, observing
from mxjit.fitting.results import assembled, read_test, solved, tested
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import Task, pose
from mxjit.ir.errors import OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.initial import resolve_seed


def fit_source(formula: str, source: Source, options: FitOptions, progress: bool | Observer) -> FittedModel:
    """Read the table, pose the task and fit all of its usable rows; under torchrun, with the other ranks."""
    with joined(options.distributed) as ranks:
        seed = ranks.from_first(lambda: _seed(options))
        options = replace(options, seed=seed, device=ranks.own_device(options.device))
        task = pose(formula, tables.read(source, options.read), options)
        with observing(progress if callable(progress) or ranks.is_first else False) as observer:
            return fit_rows(task, task.samples.rows, _runtime(ranks, observer, options))


def fit_rows(task: Task, rows: Array, runtime: Runtime) -> FittedModel:
    """Fit on some of the task's usable samples, as if they were all that there is."""
    if task.options.shared is not None and task.options.by is None:
        raise OptionError("shared needs by, which names the groups", help="without by, every parameter is shared")
    if task.options.by is not None:
        return fit_groups(task, task.options.by, rows, runtime)
    split = task.split(rows)
    prepared = prepare(task, split.training)
    test = read_test(prepared)
    trained = solved(prepared, split, runtime)
    for text in trained.doubts:
        doubt(text)
    return tested(assembled(prepared, split, trained), task, split, test)


def _runtime(ranks: Ranks, observer: Observer | None, options: FitOptions) -> Runtime:
    if ranks.size == 1:
        return Runtime(observer)
    from mxjit.fitting.adam.sharing import sharing_batches

    return sharing_batches(ranks, observer, str(options.device or "cpu"))


def _seed(options: FitOptions) -> int:
    """The seed that was given, or else that of the run to resume, or else a new one."""
    return resolve_seed(saved_seed(options.checkpoint) if options.seed is None else options.seed)
