"""A problem seen as groups of rows, each with entries of its own beside the shared ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.evaluator import Values
from mxjit.fitting.exact.landscape import Landscape
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import finite_slopes, model_of
from mxjit.fitting.exact.problem import Problem
from mxjit.ir.types import Array, concrete
from mxjit.passes.analysis.tables import OneGroup


@dataclass(frozen=True)
class Blocks:
    """`theta` has all the problem's entries. Arrays by group have a row for each group that is still here."""

    # The formula of one group on the rows of all, as if they were one.
    pooled: Landscape
    # Each row's group.
    groups: Array
    # Which entries of that formula are a group's own.
    is_own: Array
    # Where in `theta` each group's own entries lie, and the shared ones.
    own: Array
    shared: Array
    box: Box

    @staticmethod
    def of(problem: Problem, form: OneGroup, box: Box) -> Blocks:
        model, shapes = model_of(form.graph, problem.evaluator), problem.program.shapes("param")
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
        places = dict(zip(shapes, np.split(np.arange(ends[-1]), ends), strict=False))
        own = np.hstack([places[name].reshape(form.groups, -1) for name in shapes if name in form.tables])
        shared = np.setdiff1d(np.arange(ends[-1]), own)
        is_own = np.concatenate([np.full(shape, name in form.tables).ravel() for name, shape in model.shapes.items()])
        # The first group's box, since a reference level is held there.
        within = box.only(np.sort(np.concatenate([own[0], shared])))
        pooled = Landscape(model, model.bind(problem.inputs), len(problem), Misfit.of(problem), within)
        return Blocks(pooled, np.asarray(problem.inputs[form.index], np.int64), is_own, own, shared, box)

    def __len__(self) -> int:
        return len(self.own)

    @cached_property
    def observed(self) -> Array:
        """Each observation's group."""
        return np.tile(self.groups, self.pooled.model.width)

    @cached_property
    def searched(self) -> Array:
        """Which of a group's own entries the formula is not linear in."""
        return np.asarray(np.isin(np.flatnonzero(self.is_own), self.pooled.model.nonlinear))

    def only(self, chosen: Array) -> Blocks:
        """With just these groups, whose numbers must rise."""
        if len(chosen) == len(self):
            return self
        numbers = np.full(len(self), -1)
        numbers[chosen] = np.arange(len(chosen))
        rows = np.flatnonzero(numbers[self.groups] >= 0)
        pooled = self.pooled.on_rows(rows, np.ones(len(rows)))
        return replace(self, pooled=pooled, groups=numbers[self.groups[rows]], own=self.own[chosen])

    def places(self, group: int) -> Array:
        """Where in `theta` the entries of one group's formula lie."""
        places = np.empty(len(self.is_own), int)
        places[self.is_own], places[~self.is_own] = self.own[group], self.shared
        return places

    def alone(self, group: int) -> Landscape:
        return replace(self.only(np.array([group])).pooled, box=self.box.only(self.places(group)))

    def with_own(self, theta: Array, own: Array) -> Array:
        theta = theta.copy()
        theta[self.own] = self.box.only(self.own).clip(own)
        return theta

    def predict(self, theta: Array) -> Array:
        model = self.pooled.model
        return model.tabulate((model.result,), self._values(theta), 1, self.pooled.rows).ravel()

    def costs(self, predicted: Array) -> Array:
        """Each group's."""
        return self._misfit_by_group.cost(predicted)

    def linearise(self, theta: Array, entries: Array) -> tuple[Array, Array, Array]:
        """The predictions; and weighted, their residuals and their slopes by some entries of one group's formula."""
        (predicted,), (slopes,) = self.pooled.model.linearise(
            self._values(theta), entries.tolist(), 1, self.pooled.rows
        )
        roots, residuals = self.pooled.misfit.parabolas(predicted)
        return predicted, finite_slopes(residuals), finite_slopes(slopes * roots)

    def totals(self, values: Array) -> Array:
        """The sums of each group's observations, which lie along the last axis of a vector or a matrix."""
        return np.asarray(self._members @ values.T)

    @cached_property
    def _members(self) -> Any:
        count = len(self.observed)
        return scipy.sparse.csc_array((np.ones(count), self.observed, np.arange(count + 1)), (len(self), count))

    @cached_property
    def _misfit_by_group(self) -> Misfit:
        """Its weights are a matrix with a column for each group."""
        return replace(self.pooled.misfit, weights=(self._members * self.pooled.misfit.weights).T.tocsr())

    def _values(self, theta: Array) -> Values:
        """A group's own parameters change along the lane of the rows."""
        model, places = self.pooled.model, np.cumsum(self.is_own) - 1
        values, by_row = model.at(self.pooled.known, theta[self.places(0)]), theta[self.own].T.take(self.groups, 1)
        for node, place in model.parameters.items():
            if self.is_own[place.start]:
                values[node] = by_row[places[place]].reshape(*concrete(node.shape), 1, -1)
        return values
