"""A formula as a function of its parameters' entries, with its exact Jacobian, run by NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.errors import DataError, Label
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array, concrete
from mxjit.passes.analysis.jacobian import jacobian
from mxjit.passes.analysis.linearity import constant_parts, linear_parameters
from mxjit.passes.analysis.scalars import unroll
from mxjit.passes.analysis.standing import Structure, analyse, data_inputs
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.rules import canonicalize, stabilize

Values: TypeAlias = dict[Node, Any]

# Rows are taken in blocks, so that the values of all the nodes stay in the processor's cache.
BLOCK_ROWS = 8192
ZERO = ops.number(0)
# NumPy's exponential is several times slower where it underflows, as the tails of trial peaks mostly do.
LEAST_EXPONENT = -700.0


def compute(roots: Sequence[Node], values: Values) -> list[Any]:
    """The roots' values, adding to `values` whatever is missing. Operands broadcast and keep their precision."""
    with np.errstate(all="ignore"):
        for node in _schedule(tuple(roots)):
            if node in values:
                continue
            args = [values[arg] for arg in node.args]
            reference = _flushed_exp if node.op is ops.exp and np.ndim(args[0]) == 2 else node.op.reference
            try:
                values[node] = reference(*args, **node.attrs)
            except TypeError:  # SciPy's special functions lack extended precision
                values[node] = node.op.reference(*(np.asarray(arg, np.float64) for arg in args))
    return [values[root] for root in roots]


@lru_cache(maxsize=128)
def _schedule(roots: tuple[Node, ...]) -> Sequence[Node]:
    return walk(roots)


def _flushed_exp(x: Array) -> Array:
    if x.min(initial=0) > LEAST_EXPONENT:
        return np.exp(x)
    result: Array = np.exp(np.maximum(x, LEAST_EXPONENT))
    result *= x > LEAST_EXPONENT
    return result


def finite_slopes(slopes: Array) -> Array:
    """Zero for derivatives that came out as 0·inf, as that of `(x/c)^b` does at x = 0, where the value is flat."""
    finite = np.isfinite(slopes)
    return slopes if finite.all() else np.where(finite, slopes, 0.0)


class Model:
    """One output of a graph, unrolled. A result of several numbers counts as that many observations of each row.

    Observations run along the last axis: all rows of the result's first number, then all rows of the next.
    """

    def __init__(self, graph: Graph) -> None:
        self.shapes = {name: concrete(node.shape) for name, node in graph.named_inputs("param").items()}
        pipeline = Pipeline()
        canonical = pipeline.clean(canonicalize(graph))
        # Gradient guards are left out: they would hide which parameters are linear. `finite_slopes` does their job.
        (written,), (stable,) = canonical.outputs.values(), pipeline.clean(stabilize(canonical, [])).outputs.values()
        self.scalars = unroll(Graph(graph.inputs, {"stable": stable, "written": written}))
        self.entries = self.scalars.entries("param")
        size = len(self.scalars.results) // 2
        # The results are what is computed. The same values as they were written show best where a parameter stands.
        self.results, self.written = self.scalars.results[:size], self.scalars.results[size:]

    def of_part(self, part: Node) -> Model:
        """The model of one written part, with the same entries."""
        model = Model.__new__(Model)
        model.shapes, model.scalars, model.entries = self.shapes, self.scalars, self.entries
        model.results = model.written = [part]
        return model

    @cached_property
    def slopes(self) -> list[list[Node]]:
        """For each entry, the derivative of each result."""
        by_result = jacobian(self.results, self.entries)
        return [[slopes.get(entry, ZERO) for slopes in by_result] for entry in self.entries]

    @cached_property
    def offsets(self) -> list[Node]:
        """The results when the linear entries are zero."""
        return constant_parts(self.results, [self.entries[entry] for entry in self.linear])

    @cached_property
    def linear(self) -> list[int]:
        """The entries in which the results are jointly linear."""
        chosen = set(linear_parameters(self.results, self.entries))
        return [index for index, entry in enumerate(self.entries) if entry in chosen]

    @cached_property
    def nonlinear(self) -> list[int]:
        return sorted(set(range(len(self.entries))) - set(self.linear))

    @cached_property
    def structure(self) -> Structure:
        return analyse(self.written)

    @cached_property
    def parts(self) -> list[list[int]]:
        """Each set of nonlinear entries that makes up a part of the formula by itself. Sums of terms do not count."""
        index = {self.entries[entry]: entry for entry in self.nonlinear}
        found = {
            tuple(sorted(index[entry] for entry in entries if entry in index))
            for node, entries in self.structure.parameters.items()
            if node.op not in (ops.add, ops.sub)
        }
        return [list(part) for part in sorted(found) if part]

    def bind(self, inputs: Mapping[str, Array], dtype: type = np.float64) -> Values:
        """A column for each entry of the data, and a number for each entry of a constant."""
        values: Values = {}
        for name, nodes in self.scalars.inputs.items():
            if name == reserved.TRAINING:
                values[nodes[0]] = np.zeros(())
            elif name in inputs and nodes[0].attrs["role"] != "param":
                array = np.asarray(inputs[name])
                columns = array.reshape(-1, len(nodes)).T if nodes[0].attrs["role"] == "data" else array.ravel()
                values.update(zip(nodes, np.ascontiguousarray(columns, dtype), strict=True))
        return values

    def at(self, data: Values, theta: Array) -> Values:
        """The data together with the entries' values: one set, or a batch with a row for each set."""
        return data | dict(zip(self.entries, theta if theta.ndim == 1 else theta.T[..., None], strict=True))

    def predict(self, data: Values, theta: Array, rows: int) -> Array:
        return np.asarray(tabulate([self.results], self.at(data, theta), rows)[0])

    def linearise(self, data: Values, theta: Array, rows: int) -> tuple[Array, Array]:
        """The observations' predictions, and their derivatives with a row for each entry."""
        table = tabulate([self.results, *self.slopes], self.at(data, theta), rows)
        return table[0], finite_slopes(table[1:])


@lru_cache(maxsize=8)
def model_of(graph: Graph) -> Model:
    return Model(graph)


def tabulate(groups: Sequence[Sequence[Node]], values: Values, rows: int, dtype: type = np.float64) -> Array:
    """A row for each group, holding the values of its nodes end to end."""
    nodes = [node for group in groups for node in group]
    table: Array = np.empty((len(nodes), rows), dtype)
    for start in range(0, rows, BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        for column, value in zip(table, compute(nodes, rows_of(values, block)), strict=True):
            column[block] = value
    return table.reshape(len(groups), len(nodes) // max(len(groups), 1) * rows)


def rows_of(values: Values, chosen: Array | slice) -> Values:
    return {node: value[chosen] if np.ndim(value) == 1 else value for node, value in values.items()}


def not_finite(roots: Sequence[Node], values: Values, advice: str) -> DataError:
    """The error for roots that are not finite on some row, pointing at the innermost part that is to blame."""
    values = dict(values)
    broken = np.atleast_1d(~np.isfinite(sum(0 * np.asarray(value) for value in compute(roots, values))))
    row = int(broken.argmax())
    seen = {node: value[row] if np.ndim(value) else value for node, value in values.items()}
    culprit = next((node for node in walk(roots) if not np.isfinite(seen[node])), roots[0])
    inputs = data_inputs([culprit])
    where = ", ".join(f"{node.attrs['name'].removesuffix('.0')} = {seen[node]:g}" for node in inputs[:3])
    return DataError(
        f"the formula has no finite value on {broken.sum():,} of the rows" + (f", as where {where}" if where else ""),
        at=Label(culprit.span, f"is {seen[culprit]:g}"),
        help=advice,
    )
