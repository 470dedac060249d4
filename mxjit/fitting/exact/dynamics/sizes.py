"""Random starts by dimensional analysis.

The terms of a sum should be alike in size, the argument of a function about one, a result as large as its target, and
each term of a slope about its state over a time that the rows span. In logarithms all of that is linear, so least
squares gives the sizes of the parameters and of the unmeasured states. Each start upsets each demand at random.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mxjit.fitting.exact.dynamics.equations import State, equations_of
from mxjit.fitting.exact.landscape import Landscape
from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array
from mxjit.passes.analysis.structure import COMPARING, data_inputs, terms

# By how much a start upsets the demands, in natural logarithms: from the least to the most.
UPSETS = (0.4, 3.5)
# How firm a demand is. A firm one counts for more, and is upset less.
MEASURED, EXPONENT, STARTING, UNKNOWN = 4.0, 4.0, 0.5, 0.01

_SUMS = (ops.add, ops.sub, ops.neg)
_ALIKE = (*_SUMS, *COMPARING, ops.hypot, ops.select, ops.abs_, ops.relu, ops.detach)
_POWERS = {ops.mul: (1, 1), ops.div: (1, -1), ops.sqrt: (0.5,)}


def drawn_sizes(landscape: Landscape, given: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` starts that agree with `given` where it is not NaN. They are positive unless data or bounds object."""
    analysis, box = _Analysis(landscape, given, count, rng), landscape.box
    theta = analysis.placed(np.exp(np.clip(analysis.solved(), -200, 200)))
    theta = np.where(box.high <= 0, -np.abs(theta), theta)
    # Beyond a bound, a start is folded back in.
    inside = np.where(box.low > 0, box.low * (box.high / box.low) ** rng.random(theta.shape), np.nan)
    inside = np.where(np.isfinite(inside), inside, box.low + (box.high - box.low) * rng.random(theta.shape))
    inside = np.where(np.isfinite(inside), inside, 2 * box.clip(theta) - theta)
    return np.where(np.isnan(given), box.clip(np.where(box.clip(theta) == theta, theta, inside)), given)


def elapsed_times(landscape: Landscape) -> Array | None:
    """How far each row is from the start, if the states are read at a time that a column gives."""
    for state in equations_of(landscape.model).states:
        if (elapsed := _elapsed(state, _columns(landscape))) is not None:
            return elapsed
    return None


def _columns(landscape: Landscape) -> dict[Node, Array]:
    inputs = equations_of(landscape.model).inputs
    return {
        entry: column
        for node, value in landscape.data.items()
        for entry, column in zip(inputs[node], value.reshape(len(inputs[node]), -1), strict=True)
    }


def _elapsed(state: State, columns: dict[Node, Array]) -> Array | None:
    if not (inputs := data_inputs([state.time])):
        return None
    times, origin = columns[inputs[0]], ops.value_of(state.origin)
    return np.asarray(np.abs(times - columns.get(state.origin, times.min() if origin is None else origin)))


class _Analysis:
    """A *size* is a logarithm: its coefficients for those of the unknowns, and then its known part for each start.

    What is zero has None.
    """

    def __init__(self, landscape: Landscape, given: Array, count: int, rng: np.random.Generator) -> None:
        self.equations, self.count, self.rng = equations_of(landscape.model), count, rng
        self.columns, self.elapsed = _columns(landscape), elapsed_times(landscape)
        self.unknowns = [*self.equations.parameters, *self.equations.unknowns]
        misfit, shape = landscape.misfit, (-1, landscape.rows)
        self.targets = np.where(misfit.weights > 0, misfit.target, np.nan).reshape(shape)
        self.sizes: dict[Node, Array | None] = dict(
            zip(self.unknowns, np.eye(len(self.unknowns), len(self.unknowns) + count), strict=True)
        )
        self.sizes |= {node: self._typical(column) for node, column in self.columns.items()}
        known = zip(self.equations.parameters, given[:, None], strict=True)
        self.sizes |= {node: self._typical(value) for node, value in known if not np.isnan(value)}
        self.demands: list[tuple[Array, float]] = []
        # The sets of values that are set against each other.
        self.compared: list[Sequence[Node]] = []

    def solved(self) -> Array:
        """The logarithms of the entries, with a row for each start."""
        self._read_equations()
        rows, firmness = map(np.array, zip(*self.demands, strict=True))
        width, upsets = len(self.unknowns), self.rng.uniform(*UPSETS, self.count)
        wanted = self.rng.normal(size=(len(rows), self.count)) * upsets / np.maximum(firmness, 1)[:, None]
        # Demands that conflict are settled otherwise each time.
        weights = (firmness * self.rng.lognormal(0, 0.5, len(rows)))[:, None]
        found = np.linalg.pinv(rows[:, :width] * weights) @ ((wanted - rows[:, width:]) * weights)
        return np.asarray(found[: len(self.equations.parameters)].T)

    def placed(self, theta: Array) -> Array:
        """A measured state mostly starts at its first value, and what is set against data often lies among them."""
        measured = dict(zip(self.equations.results, self.targets, strict=True))
        values, entries = {**self.columns, **measured}, {node: at for at, node in enumerate(self.equations.parameters)}

        def put(node: Node, column: Array, chance: float, most: int | None = None) -> None:
            if node in entries and len(column := column[np.isfinite(column)][:most]):
                chosen = self.rng.random(self.count) < chance
                jitter = self.rng.normal(0, 0.02, self.count) * (np.ptp(column) or np.abs(column).max())
                theta[chosen, entries[node]] = (self.rng.choice(column, self.count) + jitter)[chosen]

        for nodes in self.compared:
            for column in (values[node] for node in nodes if node in values):
                for node in nodes:
                    put(node, column, 0.5)
        for state in self.equations.states if self.elapsed is not None else ():
            if state.symbol in measured and self.elapsed is not None:
                put(state.start, measured[state.symbol][np.argsort(self.elapsed)], 0.85, most=2)
        return theta

    def _read_equations(self) -> None:
        equations = self.equations
        nodes = walk([*equations.results, *equations.residuals, *(each for own in equations.states for each in own)])
        inner = {arg for node in nodes if node.op in _SUMS for arg in node.args}
        for node in (node for node in nodes if node not in self.sizes):
            self.sizes[node] = self._size(node, is_whole=node not in inner)
        for result, target in zip(equations.results, self.targets, strict=True):
            self._demand(self.sizes[result], self._typical(target), MEASURED)
        for state in equations.states:
            own = self.sizes[state.symbol]
            assert own is not None
            self._demand(self.sizes[state.start], own, STARTING)
            for term, _ in terms(state.slope):
                self._demand(self.sizes[term], own - self._duration(state))
        for node in self.unknowns:
            self._demand(self.sizes[node], self._known(0), UNKNOWN)
        self.demands.append((self._known(0), UNKNOWN))  # in case all are given

    def _size(self, node: Node, is_whole: bool) -> Array | None:
        """Also makes the node's demands on its operands. `is_whole` is false for part of a longer sum."""
        if not node.args:
            return self._typical(np.array([ops.value_of(node) or 0.0]))
        if node.op in _ALIKE:
            parts = [term for term, _ in terms(node)] if node.op in _SUMS else node.args
            sizes = [size for part in parts if (size := self.sizes[part]) is not None]
            mean = np.mean(sizes, axis=0) if sizes else None
            if len(sizes) > 1 and (is_whole or node.op not in _SUMS):
                self.compared.append(parts)
                # The terms of a slope answer to their state.
                for size in () if any(node is state.slope for state in self.equations.states) else sizes:
                    self._demand(size, mean)
            return None if node.dtype == "bool" else mean
        operands = [self.sizes[arg] for arg in node.args]
        if node.op is ops.pow_:
            self._demand(operands[1], self._known(math.log(1.5)), EXPONENT)
            return None if operands[0] is None else operands[0] * (ops.value_of(node.args[1]) or 1)
        if node.op in _POWERS:
            factors = [power * size for power, size in zip(_POWERS[node.op], operands, strict=True) if size is not None]
            return np.sum(factors, axis=0) if len(factors) == len(operands) else None
        for size in operands:
            self._demand(size, self._known(0))
        return None if node.dtype == "bool" else self._known(0)

    def _demand(self, size: Array | None, wanted: Array | None, firmness: float = 1.0) -> None:
        if size is not None and wanted is not None and (size - wanted)[: len(self.unknowns)].any():
            self.demands.append((size - wanted, firmness))

    def _known(self, logarithms: Array | float) -> Array:
        return np.concatenate([np.zeros(len(self.unknowns)), np.broadcast_to(logarithms, self.count)])

    def _typical(self, values: Array) -> Array | None:
        """For each start, the size of one of the values, and mostly of a large one."""
        if not len(sizes := np.sort(np.abs(values[np.isfinite(values) & (values != 0)]))):
            return None
        return self._known(np.log(sizes[(len(sizes) * np.sqrt(self.rng.random(self.count))).astype(int)]))

    def _duration(self, state: State) -> Array:
        """For each start, a time from a gap between rows up to their whole span."""
        elapsed = _elapsed(state, self.columns)
        if elapsed is None or not elapsed.any():
            return self._known(0) if (own := self.sizes[state.time]) is None else own
        shortest = np.quantile(np.diff(np.union1d(elapsed, 0)), 0.1)
        return self._known(self.rng.uniform(math.log(shortest), math.log(elapsed.max()), self.count))
