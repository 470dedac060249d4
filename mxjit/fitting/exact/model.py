"""A formula as a function of its parameters' entries, with its exact Jacobian."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from mxjit.fitting.exact.evaluator import Evaluator, Values, compute, lanes_first, rows_of
from mxjit.ir import ops, reserved
from mxjit.ir.errors import BackendError, DataError, Label
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array, concrete, size_of
from mxjit.passes.analysis.linearity import is_affine, linear_parameters
from mxjit.passes.analysis.scalars import Scalars, unroll
from mxjit.passes.analysis.structure import Structure, analyse, data_inputs
from mxjit.passes.lookups import without_lookups
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.rules import canonicalize, stabilize
from mxjit.passes.sensitivities import solved_once
from mxjit.passes.solves.failures import unsolved
from mxjit.passes.tangents import jacobian
from mxjit.passes.unrolling import unroll_loops

# Rows are taken in blocks, so that the values of all the nodes stay in the processor's cache.
BLOCK_ROWS = 8192
# The relative error that rounding leaves in a result.
ROUNDING = 4e-15


@dataclass(frozen=True, eq=False)
class Model:
    """One result of a graph. A result of several numbers counts as that many observations of each row.

    An *entry* is one number of a parameter, and `theta` has a row of entries for each candidate. Observations run
    along the last axis: all rows of the result's first number, then all rows of the next.
    """

    inputs: tuple[Node, ...]
    # What is computed; and the same value as it was written, which shows best what each parameter does.
    result: Node
    written: Node
    evaluator: Evaluator
    # The entries to solve for, if not those that `linear` would choose.
    solved_for: list[int] | None = None
    _slopes: dict[tuple[int, ...], tuple[tuple[Node, ...], list[int] | slice]] = field(default_factory=dict, init=False)

    @cached_property
    def parameters(self) -> dict[Node, slice]:
        """Each parameter, with its place among the entries."""
        nodes = [node for node in self.inputs if node.attrs["role"] == "param"]
        return {node: place for node, (place, _) in zip(nodes, _layout(tuple(nodes)), strict=True)}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {node.attrs["name"]: concrete(node.shape) for node in self.parameters}

    @cached_property
    def size(self) -> int:
        """The number of entries."""
        return sum(size_of(node.shape) for node in self.parameters)

    @cached_property
    def width(self) -> int:
        """The number of observations in a row."""
        return size_of(self.result.shape)

    @cached_property
    def solves(self) -> list[Node]:
        """Its differential and implicit equations."""
        return [node for node in walk([self.result]) if node.op in ops.SOLVES]

    @cached_property
    def precision(self) -> float:
        return max([ROUNDING, *(float(node.attrs.get("rtol", 0)) for node in self.solves)])

    @cached_property
    def linear(self) -> list[int]:
        """The entries in which the result is jointly linear."""
        if self.solved_for is not None:
            return self.solved_for
        if is_affine([self.result], self.parameters):
            return list(range(self.size))
        return self.linear_among(range(self.size))

    def linear_among(self, entries: Sequence[int]) -> list[int]:
        nodes = {self.scalars.parameters[entry]: entry for entry in entries}
        return [nodes[node] for node in linear_parameters(self.scalars.outputs["result"], list(nodes))]

    @cached_property
    def nonlinear(self) -> list[int]:
        return sorted(set(range(self.size)) - set(self.linear))

    @cached_property
    def scalars(self) -> Scalars:
        """The formula in single numbers, which only the search for a nonlinear curve looks at.

        Of a solve, it shows what that depends on, but not its value.
        """
        graph = Graph(self.inputs, {"result": self.result, "written": self.written})
        return unroll(graph.rewrite(_stand_in_for_solve) if self.solves else graph)

    @cached_property
    def structure(self) -> Structure:
        return analyse(self.scalars.outputs["written"])

    @cached_property
    def parts(self) -> list[list[int]]:
        """Each set of nonlinear entries that makes up a part of the formula by itself. Sums of terms do not count."""
        index = {self.scalars.parameters[entry]: entry for entry in self.nonlinear}
        found = {
            tuple(sorted(index[entry] for entry in entries if entry in index))
            for node, entries in self.structure.parameters.items()
            if node.op not in (ops.add, ops.sub)
        }
        return [list(part) for part in sorted(found) if part]

    @cached_property
    def swaps(self) -> list[list[int]]:
        """Orders of the entries in which two parts of the same form have changed places."""
        entries = self.scalars.parameters
        return [[entries.index(swap.get(entry, entry)) for entry in entries] for swap in self.structure.exchanges()]

    @cached_property
    def thresholds(self) -> list[int]:
        return [self.scalars.parameters.index(entry) for entry in self.structure.thresholds]

    @cached_property
    def fixed_parts(self) -> tuple[Node, ...]:
        """The largest parts in which there is no parameter."""
        nodes = walk([self.result])
        learnt = dependents(nodes, self.parameters)
        return tuple({arg: None for node in nodes if node in learnt for arg in node.args if arg not in learnt})

    def bind(self, inputs: Mapping[str, Array], dtype: type = np.float64) -> Values:
        """The values of the data, which are given with rows first, and of the constants."""
        given, values = {reserved.TRAINING: np.zeros(()), **inputs}, {}
        for node in self.inputs:
            name, role = node.attrs["name"], node.attrs["role"]
            if name in given and role != "param":
                lanes: Array = np.ascontiguousarray(np.reshape(given[name], (-1, size_of(node.shape))).T, dtype)
                single = (-1,) if role == "data" else ()
                values[node] = lanes.reshape((*concrete(node.shape), 1, -1) if node.rank else single)
        return values

    def as_scalars(self, data: Values) -> Values:
        """The data as the inputs of the scalar form: a column for each number, or a constant."""
        entries = self.scalars.inputs
        return {
            entry: column if node.attrs["role"] == "data" else column[0]
            for node, value in data.items()
            for entry, column in zip(entries[node], value.reshape(len(entries[node]), -1), strict=True)
        }

    def at(self, data: Values, theta: Array) -> Values:
        """The data together with the entries' values."""
        columns = np.atleast_2d(theta).T[..., None]
        shapes, lanes = zip(self.parameters.items(), self.shapes.values(), strict=True), columns.shape[1:]
        return data | {node: columns[place].reshape(shape + lanes) for (node, place), shape in shapes}

    def predict(self, data: Values, theta: Array, rows: int) -> Array:
        """An array of (candidate, observation)."""
        return self._by_observation(self.tabulate((self.result,), self.at(data, theta), len(theta), rows))[:, 0]

    def linearise(
        self, values: Values, entries: Sequence[int], count: int, rows: int, dtype: type = np.float64
    ) -> tuple[Array, Array]:
        """The predictions of `count` candidates, and their slopes as an array of (candidate, entry, observation)."""
        nodes, chosen = self.slopes(entries)
        roots = solved_once((self.result, *nodes)) if self.solves else (self.result, *nodes)
        table = self._by_observation(self.tabulate(roots, values, count, rows, dtype))
        return table[:, 0], table[:, 1:][:, chosen]

    def jacobian(self, values: Values, entries: Sequence[int], count: int, rows: int) -> Array:
        """The slopes alone."""
        nodes, chosen = self.slopes(entries)
        return self._by_observation(self.tabulate(nodes, values, count, rows))[:, chosen]

    def _by_observation(self, table: Array) -> Array:
        return table.reshape(len(table), table.shape[1] // self.width, self.width * table.shape[2])

    def linearise_one(self, data: Values, theta: Array, rows: int) -> tuple[Array, Array]:
        """For one candidate, the predictions and their slopes with a row for every entry."""
        predicted, slopes = self.linearise(self.at(data, theta), range(self.size), 1, rows)
        return predicted[0], finite_slopes(slopes[0])

    def slopes(self, entries: Sequence[int]) -> tuple[tuple[Node, ...], list[int] | slice]:
        """The Jacobians by the parameters that hold some entries, and where those entries lie among theirs."""
        if (key := tuple(entries)) not in self._slopes:
            wanted, every = set(key), range(self.size)
            holders = [node for node, place in self.parameters.items() if not wanted.isdisjoint(every[place])]
            held = [entry for node in holders for entry in every[self.parameters[node]]]
            chosen = slice(None) if held == list(key) else [held.index(entry) for entry in key]
            self._slopes[key] = tuple(tangent.dense() for tangent in jacobian(self.result, holders)), chosen
        return self._slopes[key]

    def with_linear_entries(self, values: Values, theta: Array) -> Values:
        """The values for candidates that differ from those before only in their linear entries."""
        return self.at({node: value for node, value in values.items() if node not in self._follows_linear}, theta)

    @cached_property
    def _follows_linear(self) -> set[Node]:
        is_linear = np.isin(range(self.size), self.linear)
        holders = [node for node, place in self.parameters.items() if is_linear[place].any()]
        return dependents(walk([self.result, *self.slopes(self.linear)[0]]), holders)

    def tabulate(
        self, nodes: tuple[Node, ...], values: Values, count: int, rows: int, dtype: type = np.float64
    ) -> Array:
        """An array of (candidate, number, row), with the numbers of all the nodes end to end."""
        layout = _layout(nodes)
        table: Array = np.empty((count, layout[-1][0].stop if nodes else 0, rows), dtype)
        for start in range(0, rows, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            found = self.evaluator(nodes, values if rows <= BLOCK_ROWS else rows_of(values, block))
            numbers = table[..., block].swapaxes(0, 1)
            for (place, shape), value in zip(layout, found, strict=True):
                numbers[place].reshape(shape + numbers.shape[1:])[...] = value
        return table


@lru_cache(maxsize=8)
def model_of(graph: Graph, evaluator: Evaluator) -> Model:
    """Gradient guards are left out: they would hide which parameters are linear. `finite_slopes` does their job."""
    pipeline = Pipeline()
    canonical = pipeline.clean(canonicalize(graph))
    stable = pipeline.clean(stabilize(canonical, []))
    (result,), (written,) = (unroll_loops(each).outputs.values() for each in (stable, canonical))
    both = without_lookups(Graph(graph.inputs, {"result": result, "written": written}))
    return Model(both.inputs, both.outputs["result"], both.outputs["written"], evaluator)


def _stand_in_for_solve(node: Node, args: Sequence[Node]) -> Node | None:
    if node.op not in ops.SOLVES:
        return None
    return ops.broadcast_to(ops.tanh(ops.total(ops.stack([ops.total(arg) for arg in args], 0))), node.shape)


@lru_cache(maxsize=64)
def _layout(nodes: tuple[Node, ...]) -> list[tuple[slice, tuple[int, ...]]]:
    """Where each node's numbers lie when all are put end to end, and their shape."""
    edges = itertools.pairwise(itertools.accumulate((size_of(node.shape) for node in nodes), initial=0))
    return [(slice(*ends), concrete(node.shape)) for node, ends in zip(nodes, edges, strict=True)]


def finite_slopes(slopes: Array) -> Array:
    """Zero for derivatives that came out as 0·inf, as that of `(x/c)^b` does at x = 0, where the value is flat."""
    finite = np.isfinite(slopes)
    return slopes if finite.all() else np.where(finite, slopes, 0.0)


def failure_of(node: Node, values: Values) -> DataError | None:
    """The error that names the state and the time, if this is a solve that fails on finite operands."""
    from mxjit.backends.native.solves import Solver

    if node.op is not ops.solve or not all(np.isfinite(arg).all() for arg in compute(node.args, values)):
        return None
    operands = [lanes_first(values[arg]) for arg in node.args]
    try:
        return unsolved(node, operands, Solver().solved)
    except BackendError:
        return unsolved(node, operands)


def not_finite(roots: Sequence[Node], values: Values, advice: str) -> DataError:
    """The error for roots that one candidate leaves without a value on some row, pointing at the innermost cause."""
    broken = np.zeros(1, bool)
    for value in map(np.atleast_1d, compute(roots, values := dict(values))):
        broken = broken | ~np.isfinite(value).reshape(-1, value.shape[-1]).all(0)
    row = int(broken.argmax())

    def seen(node: Node) -> Array:
        return np.broadcast_to(values[node], (*concrete(node.shape), 1, len(broken)))[..., 0, row]

    culprit = next((node for node in walk(roots) if not np.isfinite(seen(node)).all()), roots[0])
    if error := failure_of(culprit, values):
        return error
    place = np.isfinite(seen(culprit)).argmin()
    inputs = [node for node in data_inputs([culprit]) if node.shape in ((), culprit.shape)]
    where = ", ".join(f"{node.attrs['name']} = {seen(node).flat[place if node.rank else 0]:g}" for node in inputs[:3])
    return DataError(
        f"the formula has no finite value on {broken.sum():,} of the rows" + (f", as where {where}" if where else ""),
        at=Label(culprit.span, f"is {seen(culprit).flat[place]:g}"),
        help=advice,
    )
