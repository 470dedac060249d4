"""What `mxjit.compare` gives."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mxjit.comparison import text
from mxjit.comparison.nesting import Tests
from mxjit.comparison.ranking import Row, mean_and_spread
from mxjit.comparison.trial import Trial
from mxjit.facade import Fit
from mxjit.fitting.distributed import is_first_process
from mxjit.fitting.progress import observing
from mxjit.fitting.runtime import Runtime
from mxjit.inference.concluding import concluded

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Formulas and settings, ranked by their scores on the same held-out rows."""

    trial: Trial
    # The best first, and failures last.
    rows: Sequence[Row]
    metric: str
    # The folds that the scores come from: all, unless the comparison was stopped.
    folds: Sequence[int]
    # Doubts about the table and the readings.
    notes: Sequence[str]
    # How many runs were read from the checkpoint.
    resumed: int
    stopped: bool
    nested: Tests

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each formula and setting, best first. `score` and `spread` are the metric's mean and SD."""
        import pandas as pd

        return pd.DataFrame(self.columns()).astype({"parameters": "Int64"})

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The F or likelihood-ratio test of each formula against one that it contains, by their rows of `table`."""
        import pandas as pd

        return pd.DataFrame(self.test_records(), columns=["larger", "simpler", "test", "statistic", "dof", "p"])

    @cached_property
    def best(self) -> Fit:
        """The first row that leads, fitted on the rows of all folds when it is first asked for."""
        return self.refitted(progress=False)

    def summary(self) -> str:
        """The table as text, with what the folds can and cannot tell."""
        return text.summary(self)

    def plot(self) -> Figure:
        """Each row's score on each fold, with its mean and spread."""
        from mxjit.comparison.plot import figure

        return figure(self)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the table so that a spreadsheet takes no formula or error message for code of its own."""
        import io

        from mxjit.data import write_csv
        from mxjit.files import write_atomically

        content = io.StringIO()
        write_csv({name: np.fromiter(cells, object) for name, cells in self.columns().items()}, content)
        write_atomically(Path(path), content.getvalue().encode())

    def __repr__(self) -> str:
        return self.summary()

    # What follows is internal.

    @property
    def varied(self) -> list[str]:
        """The options of the grid."""
        return list(dict.fromkeys(name for each in self.trial.candidates for name in each.setting))

    @cached_property
    def baseline(self) -> dict[str, tuple[float, float]]:
        """The mean and spread of each metric for the best constant."""
        scores = [self.trial.judge.baseline(*self.trial.folds[fold]) for fold in self.folds]
        return {name: mean_and_spread([each[name] for each in scores]) for name in scores[0]}

    def refitted(self, progress: bool) -> Fit:
        with observing(progress and is_first_process()) as observer:
            key = next((row for row in self.rows if row.leads), self.rows[0]).candidate.key
            return Fit.of(concluded(self.trial.refitted(key, Runtime(observer)), self.trial.tasks[key].options))

    def test_records(self) -> list[dict[str, Any]]:
        keys = [row.candidate.key for row in self.rows]
        return [
            {
                "larger": keys.index(larger),
                "simpler": keys.index(simpler),
                "test": kind,
                "statistic": value,
                "dof": dof,
                "p": p,
            }
            for (larger, simpler), (kind, value, dof, p) in self.nested.items()
        ]

    def columns(self) -> dict[str, list[Any]]:
        rows = self.rows
        return {
            "formula": [row.candidate.formula for row in rows],
            **{name: [row.candidate.setting.get(name) for row in rows] for name in self.varied},
            "score": [row.mean(self.metric) for row in rows],
            "spread": [row.spread(self.metric) for row in rows],
            "leads": [row.leads for row in rows],
            **{name: [row.mean(name) for row in rows] for name in self.trial.judge.metrics},
            "parameters": [row.parameters for row in rows],
            "seconds": [row.seconds for row in rows],
            "aic": [row.aic for row in rows],
            "error": [row.error and row.error.message for row in rows],
        }

    def doubts(self) -> list[str]:
        """What happened during the runs that the user should be warned of."""
        return list(text.doubts(self))
