"""Quantities that are computed from the parameters, with their uncertainty."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import Model, model_of
from mxjit.inference.intervals import checked_method, interval_ends
from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import flattened, unflattened
from mxjit.reading.quantities import read_quantity

# The entries with these remarks have no standard error because they are held, so they add nothing to another's.
HELD = ("on a bound", "reference")


@dataclass(frozen=True)
class Quantity:
    """A function of some of a fit's entries. With `by`, it serves every group."""

    model: Model
    # The numbers that the model's entries have in the fit.
    entries: Array

    @staticmethod
    def read(text: str, fit: FittedModel) -> Quantity:
        """An entry of an array may be named as `fit.table` names it, `K[treated]`, and a coefficient by its term."""
        if not isinstance(text, str):
            raise OptionError(f"a derived quantity is a formula such as 'ln(2)/k', not {text!r:.60}")
        fit = next(iter(fit.groups.values()), fit)
        shapes = {name: value.shape for name, value in fit.params.items()}
        places, formula = unflattened(np.arange(len(fit.entries)), shapes), fit.formula
        for number, label in enumerate(fit.entries):
            own = {label, fit.record.spelt(label)} if label not in shapes else {fit.program.terms.get(label, "")}
            if spellings := [each for each in own if each and (each in text or each in formula)]:
                written, symbol = (
                    re.compile(rf"(?<![\w:])({'|'.join(map(re.escape, spellings))})(?![\w:])"),
                    f"entry_{number}",
                )
                text, formula = (written.sub(f" {symbol} ", each) for each in (text, formula))
                shapes[symbol], places[symbol] = (), np.array(number)
        constants = {**{name: np.array(value) for name, value in fit.record.fixed.items()}, **fit.constants}
        data = [*fit.program.shapes("data"), *fit.preparation.conventions.headers]
        model = model_of(read_quantity(text, formula, shapes, constants, data), compute)
        if not model.size:
            raise OptionError(f"{text} has none of the fit's parameters")
        return Quantity(model, flattened({name: places[name] for name in model.shapes}).astype(int))

    def at(self, fit: FittedModel, theta: Array) -> Array:
        """For each row of entries."""
        return self.model.predict(self.model.bind(fit.constants), theta[:, self.entries], 1)[:, 0]

    def estimate(self, fit: FittedModel, level: float = 0.95, method: str = "wald") -> list[float]:
        """The value, its standard error by the delta method, and the ends of its interval."""
        theta, solution = flattened(fit.params), fit.solution
        with np.errstate(all="ignore"):
            (value,), slopes = self.model.linearise_one(self.model.bind(fit.constants), theta[self.entries], 1)
        if checked_method(method) == "wald" and solution is None:
            return [float(value), math.nan, math.nan, math.nan]
        solution, gradient = fit.uncertainty("intervals"), np.bincount(self.entries, slopes[:, 0], len(theta))
        used = np.flatnonzero(gradient)
        lacking = used[np.isnan(flattened(solution.stderr)[used])]
        is_open = any(solution.remarks.get(solution.entries[entry]) not in HELD for entry in lacking)
        if is_open or not np.isfinite(value) or 0 < len(used) == len(lacking):
            return [float(value), math.nan, math.nan, math.nan]
        error = float(np.linalg.norm(gradient @ solution.root))
        if method == "wald":
            ends = value + solution.reach(level) * error * np.array([-1, 1])
        else:
            ends = self._resampled(fit, level, value) if method == "bootstrap" else self._profiled(fit, level, used)
        return [float(value), error, *map(float, ends)]

    def _resampled(self, fit: FittedModel, level: float, value: Array) -> Array:
        from mxjit.inference.bootstrap import percentile_ends, refits

        return percentile_ends(self.at(fit, refits(fit))[:, None], value, fit.uncertainty("intervals"), level)[:, 0]

    def _profiled(self, fit: FittedModel, level: float, used: Array) -> Array:
        """A function of one entry takes that entry's interval to its own."""
        if len(used) != 1:
            raise OptionError(
                "a profile interval needs a quantity of one parameter",
                help="use method='bootstrap', or write the model with this quantity as a parameter",
            )
        ends = np.nan_to_num(interval_ends(fit, level, "profile")[:, used[0]], posinf=1e300, neginf=-1e300)
        theta = np.tile(flattened(fit.params), (1001, 1))
        theta[:, used[0]] = np.linspace(ends[0], ends[1], len(theta))
        values = self.at(fit, theta)
        steps = np.diff(values)
        if not ((steps >= 0).all() or (steps <= 0).all()):
            raise OptionError(
                f"this quantity turns or jumps within the interval of {fit.entries[used[0]]}",
                help="use method='bootstrap'",
            )
        return np.sort(np.where(np.abs(values) < 1e290, values, values * math.inf)[[0, -1]])
