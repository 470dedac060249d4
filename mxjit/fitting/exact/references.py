"""In `a + b[g]` and `A s[g] e^{-kt}`, a whole table can trade with other parameters. Its first level is then held.

Only a redundancy of the formula counts. One that comes from the data, as where x is constant within each group, is
gone once the labels are shuffled, and stays a warning.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mxjit.fitting.exact.bounds import box_of
from mxjit.fitting.exact.linalg import Basis, independent, lengths, triangle
from mxjit.fitting.exact.model import Model, model_of
from mxjit.fitting.exact.problem import Problem
from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.model.program import Program
from mxjit.model.solution import Solution, flattened, unflattened
from mxjit.passes.analysis.tables import labelled_axes
from mxjit.portable.indices import spread

# The first level, and two that stand for all others.
LEVELS = 3
ROWS_PER_ENTRY = 30
TOLERANCE = 1e-11


def reference_values(problem: Problem, solution: Solution) -> dict[int, float]:
    """The entries to hold, each at 0, or at 1 where it is a factor."""
    graph = determining(problem.program)
    axes = labelled_axes(graph)
    if not axes or "not determined" not in solution.remarks.values() or problem.loss.family.takes_classes:
        return {}
    cut = {name: value[(slice(LEVELS),) * len(axes.get(name, ()))] for name, value in solution.params.items()}
    model, inputs = _in_small(problem, graph, axes, cut)
    theta, count = flattened(cut), len(inputs[min(next(iter(axes.values()))[0])])
    # Of entries with one effect the last is dropped: a first level, and in a crossed table the corner last of all.
    firsts = flattened({name: (np.indices(cut[name].shape)[: len(axes.get(name, ()))] == 0).sum(0) for name in cut})
    owners = np.repeat(list(cut), [value.size for value in cut.values()])

    def basis_at(point: Array, entries: list[int]) -> Basis:
        predicted, slopes = model.linearise_one(model.bind(inputs), point, count)
        rows = slopes[:, np.isfinite(predicted)]
        # With its first level moved, one group may be larger than the others by many orders of magnitude.
        sizes = lengths(rows.T)
        return independent(triangle(rows[entries] / np.where(sizes > 0, sizes, 1)), TOLERANCE, entries)

    basis = basis_at(theta, np.argsort(firsts, kind="stable").tolist())
    dropped = [entry for entry, others in basis.repeats.items() if firsts[entry] and owners[entry] in owners[others]]
    values = np.full(len(theta), np.nan)
    for name in dict.fromkeys(owners[dropped]):
        own = np.isin(range(len(theta)), dropped) & (owners == name)
        # A factor of 0 would take its group's information with it. So would a term, had the fit drifted far.
        points = (np.where(own, 0, each) for each in (theta, np.clip(theta, -1, 1)))
        values[own] = all(basis_at(point, basis.kept).repeats for point in points)
    small = unflattened(values, model.shapes)
    values = flattened({name: _widened(small[name], value.shape) for name, value in solution.params.items()})
    box = box_of(problem.program, problem.bounds)
    return {entry: float(values[entry]) for entry in np.flatnonzero(box.clip(values) == values).tolist()}


def determining(program: Program) -> Graph:
    """All that the data can tell of the parameters: the prediction, or every argument of a distribution."""
    if program.likelihood is None:
        return program.graph
    arguments = [node for _, own in program.likelihood.parts for node in own]
    return program.likelihood.graph.returning({reserved.RESULT: ops.stack(arguments, 0)})


def _in_small(
    problem: Problem, graph: Graph, axes: Mapping[str, list[set[str]]], cut: Mapping[str, Array]
) -> tuple[Model, dict[str, Array]]:
    """The formula with short tables, and some of the rows with labels that are drawn at random."""
    rng = np.random.default_rng(0)
    tables = {node: cut[name].shape for name, node in graph.named_inputs().items() if name in axes}
    graph = graph.rewrite(
        lambda node, _: node.rebuilt((), type=replace(node.type, shape=tables[node])) if node in tables else None
    )
    count = ROWS_PER_ENTRY * sum(value.size for value in cut.values())
    inputs = dict(problem.rows(np.resize(spread(len(problem), count), count)).inputs)
    for name, node in graph.named_inputs("data").items():
        if node.dtype != "i64":  # a constant column would pass for an intercept
            inputs[name] = inputs[name] * np.where(
                np.ptp(inputs[name], 0), 1, rng.uniform(0.9, 1.1, inputs[name].shape)
            )
    for name, pickers in axes.items():
        for size, symbols in zip(cut[name].shape, pickers, strict=False):
            inputs |= {symbol: rng.integers(size, size=inputs[symbol].shape) for symbol in sorted(symbols)}
    return model_of(graph, problem.evaluator), inputs


def _widened(small: Array, shape: tuple[int, ...]) -> Array:
    return (
        np.pad(small, [(0, size - own) for size, own in zip(shape, small.shape, strict=True)], "edge")
        if shape
        else small
    )
