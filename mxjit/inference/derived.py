"""Quantities that are computed from the parameters, with their uncertainty."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import Model, model_of
from mxjit.fitting.time_courses import solving_of
from mxjit.inference.intervals import checked_method, interval_ends
from mxjit.ir.errors import OptionError, doubt, suggestion
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import flattened, unflattened
from mxjit.reading.quantities import read_quantity
from mxjit.reading.syntax import canonical_name

# The entries with these remarks have no standard error because they are held, so they add nothing to another's.
HELD = ("on a bound", "reference")
_QUOTED = re.compile(r"`([^`\n]+)`")


@dataclass(frozen=True)
class Quantity:
    """A function of some of a fit's entries. With `by`, it serves every group."""

    model: Model
    # The numbers that the model's entries have in the fit. After the fit's own come those of the `columns`.
    entries: Array
    # The headers of the inputs that have one value on all of a group's rows, as a dose may.
    columns: Sequence[str]

    @staticmethod
    def read(text: str, fit: FittedModel) -> Quantity:
        """An entry of an array may be named as `fit.table` names it, `K[treated]`, and a coefficient by its term."""
        if not isinstance(text, str):
            raise OptionError(f"a derived quantity is a formula such as 'ln(2)/k', not {text!r:.60}")
        whole, fit = fit, next(iter(fit.groups.values()), fit)
        shapes = {name: value.shape for name, value in fit.params.items()}
        places, numbers = unflattened(np.arange(len(fit.entries)), shapes), _entries_by_name(fit)
        text, formula = _with_quoted(text, numbers), _with_quoted(fit.formula, numbers)
        _refuse_other_entries(text, whole, list(numbers))
        for name in numbers.keys() & _QUOTED.findall(f"{text}\n{formula}"):
            shapes[name], places[name] = (), np.array(numbers[name])
        ranges, inputs = [each.record.ranges for each in whole.groups.values() or [fit]], fit.preparation.request.inputs
        columns = {name: own for name, own in inputs.items() if all(len({*each.get(own, ())}) == 1 for each in ranges)}
        for number, name in enumerate(columns, len(fit.entries)):
            shapes[name], places[name] = (), np.array(number)
        constants = {**{name: np.array(value) for name, value in fit.record.fixed.items()}, **fit.constants}
        data = [*fit.program.shapes("data"), *fit.preparation.conventions.headers]
        graph = read_quantity(
            text, formula, shapes, constants, data, fit.preparation.lookups, **solving_of(fit.program)
        )
        model = model_of(graph, compute)
        if model.shapes.keys() <= columns.keys():
            raise OptionError(f"{text} has none of the fit's parameters")
        return Quantity(
            model, flattened({name: places[name] for name in model.shapes}).astype(int), [*columns.values()]
        )

    def at(self, fit: FittedModel, theta: Array) -> Array:
        """For each row of entries."""
        return self.model.predict(self.model.bind(fit.constants), self._chosen(fit, theta), 1)[:, 0]

    def estimate(self, fit: FittedModel, level: float = 0.95, method: str = "wald") -> list[float]:
        """The value, its standard error by the delta method, and the ends of its interval."""
        theta, solution = flattened(fit.params), fit.solution
        with np.errstate(all="ignore"):
            (value,), slopes = self.model.linearise_one(self.model.bind(fit.constants), self._chosen(fit, theta), 1)
        if np.isnan(value):
            doubt("A derived quantity has no value at the fitted parameters, or is an integral that does not settle.")
        if checked_method(method) == "wald" and solution is None:
            return [float(value), math.nan, math.nan, math.nan]
        gradient = np.bincount(self.entries, slopes[:, 0], len(theta))[: len(theta)]
        solution, used = fit.uncertainty("intervals"), np.flatnonzero(gradient)
        lacking = used[np.isnan(flattened(solution.stderr)[used])]
        is_open = any(solution.remarks.get(solution.entries[entry]) not in HELD for entry in lacking)
        is_held = 0 < len(used) == len(lacking)
        if is_open or not np.isfinite(value) or (is_held and not solution.are_on_bounds[used].any()):
            return [float(value), math.nan, math.nan, math.nan]
        error = math.nan if is_held else float(np.linalg.norm(gradient @ solution.root))
        if method == "wald":
            ends = solution.around(value, error, level)
        else:
            ends = self._resampled(fit, level, value) if method == "bootstrap" else self._profiled(fit, level, used)
        return [float(value), error, *map(float, ends)]

    def _chosen(self, fit: FittedModel, theta: Array) -> Array:
        values = np.tile([fit.record.ranges[header][0] for header in self.columns], (*theta.shape[:-1], 1))
        return np.concatenate([theta, values], -1)[..., self.entries]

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
        ends = np.clip(interval_ends(fit, level, "profile")[:, used[0]], -1e300, 1e300)
        if np.isnan(ends).any():
            return ends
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


def _entries_by_name(fit: FittedModel) -> dict[str, int]:
    """The names that the summary has for entries and that are no symbols: `K[treated]`, and R's terms."""
    numbers: dict[str, int] = {}
    for number, label in enumerate(fit.entries):
        own = [fit.program.terms.get(label, "")] if label in fit.params else [label, fit.record.spelt(label)]
        numbers |= {name.replace("`", ""): number for name in own if name}
    return numbers


def _with_quoted(text: str, names: Iterable[str]) -> str:
    """Each name in backticks. One pass takes the longest that starts at each place: the x of `log(x)` is no term."""
    tight = "".join(text.split())
    found = sorted((name for name in names if "".join(name.split()) in tight), key=len, reverse=True)
    spellings = [r"\s*".join(map(re.escape, re.findall(r"\w+|\S", name))) for name in found]
    own = [rf"(`{spelling}`|{spelling}(?!(?<=\w)\w|:))" for spelling in spellings]
    passed_over = [r"`[^`\n]+`", r"[^\W\d][\w:]*", r"[\d.]+(?:[eE][-+]?\d+)?"]

    def quoted(match: re.Match[str]) -> str:
        # Without brackets, a text that is all in backticks would be taken for Markdown's code.
        return f"(`{found[match.lastindex - 1]}`)" if match.lastindex else match[0]

    return re.sub("|".join([*own, *passed_over]), quoted, text)


def _refuse_other_entries(text: str, fit: FittedModel, names: Sequence[str]) -> None:
    """A label that is left in brackets would be read as a product of letters, or a number as a place."""
    for symbol, place in re.findall(r"([^\W\d]\w*)\[\s*([^]]*?)\s*]", _QUOTED.sub(" ", text)):
        if canonical_name(symbol) not in fit.params:
            continue
        if place in map(str, fit.groups):
            raise OptionError(
                f"under by, a quantity is derived within each group, so it cannot name {symbol}[{place}]",
                help=f"write the groups into the formula, as in {symbol}[{fit.by}], in place of by and shared",
            )
        if re.fullmatch(r"\d|\w\w+", place):
            entry = f"{symbol}[{place}]"
            raise OptionError(f"this fit has no {entry}", help=suggestion(entry, names or fit.params, "entries"))
