"""From a formula and a table to a `Fit`. NumPy only: torch is imported by a back end that needs it, if at all.

`fit` is a few steps, each of which makes immutable data that may be shared among threads and reused:

    task = pose(formula, table, Options(...))    # roles, usable rows, loss and solver
    split = task.split(rows)                     # training, validation and test rows
    prepared = prepare(task, split.training)     # encodings and scaling learnt on those rows; the Program
    fitted = train(prepared, split, Runtime())   # Adam or an exact solver, and the scores

`fit_rows(task, rows, runtime)` is the last three together, and `score(fitted, task, rows)` judges other rows.
"""

from mxjit.fitting.fitting import fit, fit_rows, score, train
from mxjit.fitting.options import Options
from mxjit.fitting.prepared import Prepared, prepare
from mxjit.fitting.progress import Observer, Progress
from mxjit.fitting.result import Fit
from mxjit.fitting.runtime import Runtime
from mxjit.fitting.task import Split, Task, pose

__all__ = [
    "Fit",
    "Observer",
    "Options",
    "Prepared",
    "Progress",
    "Runtime",
    "Split",
    "Task",
    "fit",
    "fit_rows",
    "pose",
    "prepare",
    "score",
    "train",
]
