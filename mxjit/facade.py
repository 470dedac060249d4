"""`fit`, `load` and the `Fit` that they give: a fitted model, with a method for each thing that is made from one.

A method imports what it needs when it is called, so that a fit pays for neither torch nor matplotlib.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mxjit.data import Source
from mxjit.fitting.fitting import fit_source
from mxjit.fitting.options import OPTIONS, FitOptions, taking
from mxjit.fitting.posed import Refittable
from mxjit.fitting.progress import Observer
from mxjit.inference.concluding import concluded
from mxjit.inference.intervals import interval_ends
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import unflattened
from mxjit.reading.syntax import canonical_name

if TYPE_CHECKING:
    import pandas as pd
    import torch
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

T = TypeVar("T")


@taking(OPTIONS)
def fit(
    formula: str,
    data: Source,
    target: str | Sequence[str] | None = None,
    *,
    progress: bool | Observer = True,
    **options: Any,
) -> Fit:
    """Fit a formula to a file, a DataFrame or a dict of arrays. The loss and the solver follow from the formula.

    `progress` is whether to show a bar on a terminal, or a function that watches the run and returns True to stop it.
    """
    checked = FitOptions.of(target=target, **options)
    return Fit.of(concluded(fit_source(formula, data, checked, progress), checked, progress is True))


def load(path: str | os.PathLike[str]) -> Fit:
    """The model that `Fit.save` or `mxjit train --out` stored. Nothing in the file is run as code."""
    from mxjit.outputs import storage

    return Fit.of(storage.load(path))


class BySymbol(dict[str, T]):
    """A dict that also answers to the formula's spelling of a key: `EC50` for `EC_50`, and `φ` for `phi`."""

    def __missing__(self, key: str) -> T:
        if isinstance(key, str) and canonical_name(key) in self:
            return self[canonical_name(key)]
        raise KeyError(key)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Refittable):
    """What `mxjit.fit` gives. Numbers are in the data's own units, under the formula's own names."""

    @staticmethod
    def of(model: FittedModel) -> Fit:
        own = {name: getattr(model, name) for name in model.__dataclass_fields__}
        own["groups"] = {label: Fit.of(each) for label, each in model.groups.items()}
        own["params"] = BySymbol(model.params)
        return Fit(**own)

    @property
    def stderr(self) -> dict[str, Array]:
        """Each parameter's standard error: NaN where there is none, as after Adam."""
        return BySymbol(super().stderr)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each number that was fitted, with its uncertainty; with `by`, a row for each group."""
        from mxjit.outputs.report.frames import group_frame, parameter_frame

        return group_frame(self) if self.groups else parameter_frame(self)

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlations among the parameters' estimates."""
        import pandas as pd

        solution = self.uncertainty("correlations")
        return pd.DataFrame(solution.correlations, list(solution.entries), list(solution.entries))

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the parameters' estimates."""
        from mxjit.inference.questions import covariance_frame

        return covariance_frame(self)

    @property
    def residuals(self) -> pd.Series[float] | pd.DataFrame:
        """The target less the prediction, on each row that was fitted; under a left side such as `log y`, of that."""
        from mxjit.inference.rows import own_residuals

        return own_residuals(self)

    @property
    def dropped(self) -> pd.DataFrame:
        """The rows that were left out, each with its place and the reason."""
        from mxjit.inference.rows import dropped

        return dropped(self)

    def intervals(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Array, Array]]:
        """Each parameter's confidence interval, as (low, high). `method` may also be "profile" or "bootstrap"."""
        shapes = {name: value.shape for name, value in self.params.items()}
        ends = [interval_ends(each, level, method) for each in self.groups.values() or [self]]
        low, high = ([unflattened(each[side], self.program.shapes("param")) for each in ends] for side in (0, 1))
        return BySymbol(
            (
                name,
                (
                    np.reshape([each[name] for each in low], shape)[()],
                    np.reshape([each[name] for each in high], shape)[()],
                ),
            )
            for name, shape in shapes.items()
        )

    def derive(self, formula: str, level: float = 0.95, *, method: str = "wald") -> pd.Series[float] | pd.DataFrame:
        """A quantity of the parameters, such as "ln(2)/k": value, stderr, low and high; with `by`, for each group."""
        from mxjit.inference.questions import derived_frame

        frame = derived_frame(self, formula, level, method)
        return frame if self.groups else frame.iloc[0]

    def invert(
        self, values: ArrayLike, level: float = 0.95, *, given: Mapping[str, Any] | None = None, measured: bool = False
    ) -> pd.DataFrame:
        """The input that gives each value, with stderr, low and high. `given` fixes the other inputs.

        With `measured`, each value is a new reading, and the interval allows for its noise too.
        """
        from mxjit.inference.inverse import inverted

        return inverted(self, values, level, given or {}, measured)

    def against(self, simpler: FittedModel) -> pd.Series[float]:
        """The F or likelihood-ratio test against a fit of the same rows that this one contains: statistic, dof, p."""
        import pandas as pd

        from mxjit.inference.nested import against

        kind, *numbers = against(self, simpler)
        return pd.Series(numbers, ["statistic", "dof", "p"], float, name=kind)

    def forecast(
        self, data: Source, steps: int, level: float = 0.95, *, read: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """The steps after the last row that has a target, with bands where the fit has a level of noise."""
        from mxjit.inference.forecast import forecast

        return forecast(self, self.preparation.read(data, read), steps, level)

    @cached_property
    def module(self) -> torch.nn.Module:
        """The model as a torch module. It takes the encoded features, in the order of `features`, and row numbers."""
        from mxjit.backends.fx import TORCH_DTYPES
        from mxjit.module import from_program

        self._refuse_groups("a module")
        dtype = TORCH_DTYPES[self.dtype]
        program, values = self.plain or self.program, {**self.params, **self.statistics}
        loss = None if program.objective or self.preparation.request.stepwise else self.loss
        return from_program(program, values, constants=self.constants, dtype=dtype, loss=loss).eval()

    def bands(self, data: Source, level: float = 0.95, *, read: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """For each row, the prediction, where the true curve lies, and where a new observation would."""
        from mxjit.outputs.report.frames import band_frame

        return band_frame(self, self.preparation.read(data, read), level)

    def summary(self) -> str:
        """The data, the run, the scores and the parameters, as text."""
        from mxjit.outputs.report.summary import summary

        return summary(self)

    def explain(self) -> str:
        """How the formula was read: fully bracketed, with each symbol's role and shape, and each guess."""
        return self.program.explanation

    def explicit(self) -> str:
        """The model in the core language, which leaves nothing to guess and is read alike by every later release."""
        return self.program.explicit_text()

    def plot(self, data: Source | None = None) -> Figure:
        """A curve with its band and residuals, or learning curves and predictions; of the fit's own rows by default."""
        from mxjit.outputs.report.plotting import figure

        return figure(self, data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the model in one file, for `mxjit.load`."""
        from mxjit.outputs.storage import save

        save(self, path)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a standalone PyTorch script (`.py`) or an ONNX model (`.onnx`)."""
        from mxjit.outputs.export import export

        export(self, path)

    def __repr__(self) -> str:
        return f"<Fit {self.formula!r} by {self.solver}>"

    def _repr_html_(self) -> str:
        from mxjit.outputs.report.notebook import fit_html

        return fit_html(self)

    def __str__(self) -> str:
        return self.summary()
