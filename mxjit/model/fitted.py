"""A fitted model. It is plain data, and predicts without reading the formula again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxjit.data import Encoded, Preparation, Source, Table
from mxjit.data.sequences import code_of_each, sequences_of
from mxjit.data.table import source_of
from mxjit.ir.errors import OptionError, doubt
from mxjit.ir.graph import Graph, walk
from mxjit.ir.types import Array, DType, concrete
from mxjit.model.adapting import adapted_program
from mxjit.model.evaluation import RowEvaluator, evaluation_graph
from mxjit.model.family import Loss
from mxjit.model.observed import Observed, mapped, probabilities
from mxjit.model.program import Program, Transform
from mxjit.model.recipe import Recipe
from mxjit.model.scores import Score
from mxjit.model.solution import Solution, Solver, criteria
from mxjit.passes.analysis.axes import Axis, table_axes
from mxjit.passes.solves.building import has_solves
from mxjit.portable.cells import counted, quoted

# The prefix in `metrics` of each kind of rows, in the order of the summary.
PARTS = {"test": "test_", "validation": "val_", "cross-validation": "cv_", "training": ""}


@dataclass(frozen=True)
class Record:
    """How a fit came about, for its summary. JSON values only."""

    source: str
    rows: int
    # Why rows were left out, and how many.
    dropped: Mapping[str, int]
    seed: int
    # Phrases on how the solver ran.
    account: Sequence[str]
    # Whole sentences: each doubt about the reading or the result, and whatever else is worth knowing.
    notes: Sequence[str]
    # By Ctrl-C or by the observer.
    stopped: bool
    # For each reason in `dropped`, the place of the first such row.
    first_dropped: Mapping[str, str] = field(default_factory=dict)
    # How the formula writes a symbol, where that is not its name.
    spellings: Mapping[str, str] = field(default_factory=dict)
    # The single numbers among `constants`, which the program has folded in.
    fixed: Mapping[str, float] = field(default_factory=dict)
    # From the exact solvers: the least and greatest of each numeric input, and sums that tell other rows from these.
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    checksum: Sequence[float] = ()
    # Each derived quantity's value, standard error and interval.
    derived: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def spelt(self, name: str) -> str:
        """A symbol, or an entry of one, as the formula writes it."""
        symbol, bracket, place = name.partition("[")
        return self.spellings.get(symbol, symbol) + bracket + place

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be older than a field."""
        vars(self).update({name: {} for name in ("first_dropped", "spellings", "fixed", "ranges", "derived")} | state)


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """Numbers are in the data's own units, under the formula's own names."""

    program: Program
    # In float64. With `by`, each has a first axis over the groups.
    params: Mapping[str, Array]
    constants: Mapping[str, Array]
    preparation: Preparation
    # The parameters apply to the standardised feature vector, since the formula cannot absorb its scaling.
    standardised: bool
    transform: Transform | None
    loss: Loss
    solver: Solver
    backend: str
    dtype: DType
    # By the rows that they come from: the keys of PARTS.
    scores: Mapping[str, Score]
    history: Mapping[str, list[float]]
    record: Record
    # The uncertainty, from every solver but Adam.
    solution: Solution | None = None
    by: str | None = None
    groups: Mapping[Any, FittedModel] = field(default_factory=dict)
    # For an exported script. A model file may lack it.
    recipe: Recipe | None = None
    # What a plot draws: the samples, and the rows of each part. A stored model does without.
    shown: tuple[Observed, Mapping[str, Array]] | None = None
    # What layers such as BatchNorm have measured. They are laid out as `params` are.
    statistics: Mapping[str, Array] = field(default_factory=dict)
    # The formula's own program, where `program` has a fixed length, a mask, or rows for new labels.
    plain: Program | None = None

    @property
    def formula(self) -> str:
        return self.program.formula

    @property
    def features(self) -> list[str]:
        """What each entry of the feature vector is; for a formula without one, the columns that it names."""
        return self.preparation.features or [
            label
            for symbol, header in self.preparation.request.inputs.items()
            for label in entry_labels(header, self.preparation.shapes[symbol])
        ]

    @property
    def classes(self) -> list[Any] | None:
        """The label of each column of `predict_proba`, or None where the target is a number."""
        classes = self.preparation.target.classes
        return None if classes is None else list(classes)

    @property
    def levels(self) -> dict[str, list[Any]]:
        """For each column that is looked up or compared, its labels in the order of a table's rows."""
        inputs, lookups = self.preparation.request.inputs, self.preparation.lookups.items()
        compared = {header: list(labels) for header, labels in (self.preparation.conventions.levels or {}).items()}
        return compared | {inputs[symbol]: list(each.levels or range(each.rows)) for symbol, each in lookups}

    @property
    def stderr(self) -> dict[str, Array]:
        """Each parameter's standard error: NaN where there is none, as after Adam."""
        if self.groups:
            return {name: np.stack([each.stderr[name] for each in self.groups.values()]) for name in self.params}
        if self.solution is None:
            return {name: np.full(value.shape, math.nan) for name, value in self.params.items()}
        return dict(self.solution.stderr)

    @property
    def metrics(self) -> dict[str, float]:
        """`r2` is of the training rows, `val_r2`, `cv_r2` and `test_r2` of others; `baseline_r2` is a constant's."""
        metrics: dict[str, float] = {}
        for part, score in self.scores.items():
            metrics |= {PARTS[part] + name: value for name, value in score.model.items()}
            baseline = {name: value for name, value in score.baseline.items() if name not in ("loss", "log_likelihood")}
            metrics |= {f"{PARTS[part]}baseline_{name}": value for name, value in baseline.items()}
            metrics[PARTS[part] + "rows"] = score.rows
        return metrics | dict(self.solution.metrics if self.solution else self._pooled_metrics)

    def predict(self, data: Source, *, read: Mapping[str, Any] | None = None) -> Array:
        """One value per row, in the target's own units or labels. A row that lacks an input gets NaN or None."""
        encoded, results = self._predictor.results(self._predictor.preparation.read(data, read))
        if self.classes is not None:
            return encoded.per_row(self.preparation.target.decode(self._probabilities(results).argmax(-1)))
        results = results[..., 0] if results.shape[1 + self.preparation.request.stepwise :] == (1,) else results
        return encoded.per_row(mapped(self.transform.inverse, results) if self.transform else results)

    def predict_proba(self, data: Source, *, read: Mapping[str, Any] | None = None) -> Array:
        """Each row's probability of each of `classes`."""
        if self.classes is None:
            raise OptionError("this model predicts a number, so it has no class probabilities", help="use predict")
        encoded, results = self._predictor.results(self._predictor.preparation.read(data, read))
        return encoded.per_row(self._probabilities(results))

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds the model, but not the table that it was fitted to."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"shown": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be older than a field."""
        vars(self).update({"statistics": {}, "plain": None} | state)

    # What follows is internal.

    @property
    def parameter_count(self) -> int:
        """How many numbers were fitted; with `by`, for each group."""
        return sum(map(math.prod, self.program.shapes("param").values()))

    @property
    def entries(self) -> list[str]:
        """What each of those is called."""
        if self.solution is not None:
            return list(self.solution.entries)
        levels = self.levels_by_axis
        return [label for name, value in self.params.items() for label in entry_labels(name, value.shape, levels)]

    @property
    def estimates_noise(self) -> bool:
        """Whether it is least squares with errors from the scatter, whose level AIC does not count."""
        solution = self.solution or next(iter(self.solutions.values()), None)
        return self.loss.family.is_least_squares and solution is not None and math.isfinite(solution.dof)

    @property
    def is_weighted(self) -> bool:
        return self.recipe is not None and bool(self.recipe.sample_weight or self.recipe.weight_formula)

    @property
    def is_discrete(self) -> bool:
        return is_discrete(self.program, self.loss)

    @cached_property
    def _pooled_metrics(self) -> dict[str, float]:
        """Of the groups as one model. Under least squares that has one level of noise, as `y = a[g] + b[g] x` has."""
        parts = [each.metrics for each in self.solutions.values()]
        if not parts or any("log_likelihood" not in each for each in parts):
            return {}
        dofs, ranks = np.array([[each.metrics["dof"], each.rank] for each in self.solutions.values()]).T
        counts, total = dofs + ranks, sum(each["log_likelihood"] for each in parts)
        if self.estimates_noise:
            squares = np.array([each["rss"] for each in parts])
            total += counts @ np.log(squares / counts / (squares.sum() / counts.sum())) / 2
        return criteria(float(total), int(ranks.sum()), counts.sum()) | {"dof": float(dofs.sum())}

    @property
    def step_shape(self) -> tuple[int, ...]:
        """Of one prediction: the result's, without its steps where the target has them."""
        return self.program.result_shape[self.preparation.request.stepwise :]

    @property
    def measured_states(self) -> tuple[str, ...]:
        """The targets, if they are several and follow from differential equations."""
        targets = self.preparation.target.columns
        has_states = self.program.result_shape == (len(targets),) and has_solves(self.program.graph)
        return targets if targets[1:] and has_states else ()

    @property
    def levels_by_axis(self) -> dict[Axis, Sequence[object]]:
        return axis_levels(self.plain or self.program, self.preparation)

    @property
    def solutions(self) -> dict[Any, Solution]:
        """By the label of each group that has one."""
        return {label: each.solution for label, each in self.groups.items() if each.solution}

    def encode(self, table: Table) -> Encoded:
        """The formula's inputs for each sample of a table."""
        vector = self.preparation.request.vector
        if not self.groups or vector is None:
            return self.preparation.encode(table, dtype=np.float64, scaled=self.standardised)
        encoded = self.preparation.encode_unfilled(table)
        for fit, rows in self.members(table, np.flatnonzero(encoded.complete), warn=False):
            own = fit.preparation
            values = own.filled(encoded.inputs[vector][rows])
            encoded.inputs[vector][rows] = (values - own.shift) / own.scale if fit.standardised else values
        return encoded

    def results(self, table: Table) -> tuple[Encoded, Array]:
        """The right side of the formula for each sample, in float64."""
        encoded = self.encode(table)
        graph = self._forward if self.has_trained_length(encoded) else evaluation_graph(self.program_for(encoded).graph)
        complete, results = self.evaluated(graph, table, encoded)
        return replace(encoded, complete=complete), results

    def evaluated(self, graph: Graph, table: Table, encoded: Encoded, *, warn: bool = True) -> tuple[Array, Array]:
        """Which samples a batched graph has a value for, and its values."""
        (output,), count = graph.outputs.values(), len(encoded.complete)
        results, complete = np.full(concrete(output.shape, count), math.nan), np.zeros(count, bool)
        forward = RowEvaluator(graph, count)
        for fit, rows in self.members(table, np.flatnonzero(encoded.complete), warn=warn):
            results[rows] = forward({**fit.params, **fit.statistics, **self.constants}, encoded.inputs, rows)
            complete[rows] = True
        return complete, results

    def has_trained_length(self, encoded: Encoded) -> bool:
        return encoded.steps == self.preparation.steps

    def program_for(self, encoded: Encoded) -> Program:
        """The program at the length of these sequences."""
        if self.plain is None or self.has_trained_length(encoded):
            return self.program
        return adapted_program(self.plain, encoded.steps, masked=True, labelled=self.preparation.request.labelled)

    def members(self, table: Table, rows: Array, *, warn: bool = True) -> list[tuple[FittedModel, Array]]:
        """Which of `rows` each group's fit answers for. Without groups, this fit answers for all."""
        if self.by is None:
            return [(self, rows)]
        column, pair = table.column(self.by), self.preparation.request.sequence
        places, table_rows = column.match(list(self.groups)), rows
        if pair:
            sequences = sequences_of(table, *pair)
            places, table_rows = code_of_each(sequences, column, places), sequences.last_rows()[rows]
        places = places[rows]
        if warn and (strangers := int(np.sum(places < 0))):
            first, count = (
                column.cell(int(table_rows[places.argmin()])),
                counted(strangers, "sequence" if pair else "row"),
            )
            doubt(f"there is no fit for the {self.by} {quoted(first)}, so no prediction is made for {count}")
        order = np.argsort(places, kind="stable")
        parts = np.split(rows[order], np.searchsorted(places[order], np.arange(len(self.groups))))
        return list(zip(self.groups.values(), parts[1:], strict=True))

    @cached_property
    def _predictor(self) -> FittedModel:
        """The model without the columns that only a spread or the loss reads, unless it has no others."""
        graph, request, conventions = self.program.graph, self.preparation.request, self.preparation.conventions
        used, symbols = set(walk(graph.outputs.values())), graph.named_inputs("data")
        idle = {name for name in request.inputs if symbols.get(name) not in used}
        if not idle or request.sequence or used.isdisjoint(symbols.values()):
            return self
        request = replace(request, inputs={name: own for name, own in request.inputs.items() if name not in idle})
        kept = {*(part.column for part in self.preparation.parts), *map(source_of, request.inputs.values())}
        units = {header: unit for header, unit in conventions.units.items() if header in kept}
        graph = replace(graph, inputs=tuple(node for node in graph.inputs if node.attrs["name"] not in idle))
        preparation = replace(self.preparation, request=request, conventions=replace(conventions, units=units))
        return replace(self, program=replace(self.program, graph=graph), preparation=preparation)

    @cached_property
    def _forward(self) -> Graph:
        return evaluation_graph(self.program.graph)

    def _probabilities(self, results: Array) -> Array:
        lead = results.shape[: 1 + self.preparation.request.stepwise]
        found = probabilities(results.reshape(math.prod(lead), *results.shape[len(lead) :]), self.preparation.target)
        return found.reshape(*lead, *found.shape[1:])

    def uncertainty(self, wanted: str) -> Solution:
        self._refuse_groups(wanted)
        if self.solution is None:
            raise OptionError(f"a fit by Adam has no standard errors, and so no {wanted}")
        return self.solution

    def own_rows(self, wanted: str, help: str) -> tuple[Observed, Mapping[str, Array]]:
        if self.shown is None:
            raise OptionError(f"a stored model does not hold its rows, so it cannot give {wanted}", help=help)
        return self.shown

    def _refuse_groups(self, wanted: str) -> None:
        if self.groups:
            label = next(iter(self.groups))
            raise OptionError(f"there is one fit per {self.by}", help=f"ask one for {wanted}: fit.groups[{label!r}]")


def is_discrete(program: Program, loss: Loss) -> bool:
    """Whether its likelihood is a probability, which cannot be set against a density."""
    families = program.likelihood.families if program.likelihood else ()
    return loss.family.variance is not None or any(each.support.is_whole for each in families)


def axis_levels(plain: Program, preparation: Preparation) -> dict[Axis, Sequence[object]]:
    """What each row of a table is called, by the parameter and its axis."""
    found = table_axes((plain.likelihood or plain).graph) if preparation.lookups else {}
    lookups = {axis: preparation.lookups.get(min(symbols)) for axis, symbols in found.items()}
    shapes = {name: node.shape for name, node in plain.graph.named_inputs().items()}
    return {
        (name, axis): each.levels or range(each.rows)
        for (name, axis), each in lookups.items()
        if each and each.rows == shapes[name][axis]
    }


def entry_labels(name: str, shape: tuple[int, ...], levels: Mapping[Axis, Sequence[object]] | None = None) -> list[str]:
    """`W[1, 1]`, `W[1, 2]` and so on, with labels for the rows of a table; for a scalar, its name."""
    axes = [(levels or {}).get((name, axis), range(1, size + 1)) for axis, size in enumerate(shape)]
    return [f"{name}[{', '.join(map(str, places))}]" if places else name for places in itertools.product(*axes)]
