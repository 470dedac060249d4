"""Constraints between parameters, kept by a change of variables: `k_a > k_e` makes `k_a - k_e` a bounded parameter.

The solvers know only bounds, so each attempt leaves some conditions out. An optimum that meets those too is the answer.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import scipy.sparse

from mxjit.fitting.exact.bounds import Ends, box_of, checked_bounds
from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.linalg import root_lengths
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.ir import ops
from mxjit.ir.errors import FormulaError, OptionError, pointing_into
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Type
from mxjit.language.core.pointwise import function_text
from mxjit.model.constraints import Constraint
from mxjit.model.solution import STOPPED, Solution, flattened, unflattened
from mxjit.passes.analysis.linearity import is_affine
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.tangents import jacobian

MAX_ATTEMPTS = 24


@dataclass(frozen=True)
class Change:
    """Each constraint's margin takes the place, and the shape, of one parameter: its *pivot*."""

    pivots: Mapping[str, Constraint]
    # Each pivot's value as one number, from the margins and the other parameters.
    values: Mapping[str, Node]

    @property
    def is_linear(self) -> bool:
        values = list(self.values.values())
        return is_affine(values, _inputs(values))

    def name(self, parameter: str) -> str:
        return _margin_name(self.pivots[parameter]) if parameter in self.pivots else parameter

    def inner(self, problem: Problem) -> Problem:
        """The problem in the new variables, without the pivots' own bounds."""
        program, given = problem.program, problem.init if isinstance(problem.init, Mapping) else {}
        inits = {self.name(name): init for name, init in program.inits.items()}
        bounds = {name: ends for name, ends in (problem.bounds or {}).items() if name not in self.pivots}
        init = {name: value for name, value in given.items() if name not in self.pivots}
        for name, each in self.pivots.items():
            zeros = np.zeros(program.shapes("param")[name])
            bounds[self.name(name)] = Ends(zeros, zeros if each.relation == "==" else zeros + np.inf)
            init |= {self.name(name): _margin(each, given)} if given.keys() >= set(each.parameters) else {}
        levels = {(self.name(name), axis): labels for (name, axis), labels in problem.levels.items()}
        program = replace(program.rewritten(self._rewritten) if self.pivots else program, inits=inits, constraints=())
        return replace(problem, program=program, bounds=bounds, init=init or None, levels=levels)

    def inward(self, params: Mapping[str, Array]) -> dict[str, Array]:
        margins = {name: np.maximum(_margin(each, params), 0) for name, each in self.pivots.items()}
        return {self.name(name): margins.get(name, value) for name, value in params.items()}

    def outward(self, params: Mapping[str, Array]) -> dict[str, Array]:
        names = {self.name(name): name for name in self.pivots}
        values = {name: _computed(node, params) for name, node in self.values.items()}
        return {
            names.get(name, name): values[names[name]] if name in names else value for name, value in params.items()
        }

    def lifted(self, solution: Solution, problem: Problem) -> Solution:
        """A solution of the inner problem in the formula's own parameters, with errors by the delta method."""
        if not self.pivots:
            return solution
        slopes, names, shapes = self._slopes(solution.params), entry_names(problem), problem.program.shapes("param")
        reasons = np.array([solution.remarks.get(entry, "") for entry in solution.entries], object)
        is_pivot = flattened({name: np.full(shape, name in self.pivots) for name, shape in shapes.items()}) > 0
        reasons[is_pivot & (reasons == "reference")] = "on a bound"  # the margin of an equality
        lacks_error, root = np.isnan(flattened(solution.stderr)), slopes @ solution.root
        # An entry that is held adds no error, but one whose error is unknown passes that on.
        is_vague = lacks_error & (reasons != "on a bound") & (reasons != "reference")
        inherits = abs(slopes) @ is_vague > 0
        stderr = root_lengths(root)
        stderr[inherits | (lacks_error & (stderr == 0))] = np.nan
        reasons[inherits & ~is_vague] = next(iter(reasons[is_vague]), "")
        return replace(
            solution,
            params=self.outward(solution.params),
            stderr=unflattened(stderr, shapes),
            entries=tuple(names),
            root=root,
            remarks={names[entry]: reasons[entry] for entry in np.flatnonzero(np.isnan(stderr)) if reasons[entry]},
        )

    def _slopes(self, params: Mapping[str, Array]) -> scipy.sparse.csr_array:
        """Of the formula's entries by the inner problem's."""
        size = sum(value.size for value in params.values())
        places = unflattened(np.arange(size), {name: value.shape for name, value in params.items()})
        margins = {self.name(name): node for name, node in self.values.items()}
        parts = []
        for name, own in places.items():
            node = margins.get(name) or _number(name)
            for slope in jacobian(node, _inputs([node])):
                column = places[slope.source.attrs["name"]]
                parts.append(
                    [each.ravel() for each in np.broadcast_arrays(_computed(slope.values, params), own, column)]
                )
        values, rows, columns = np.hstack(parts)
        return scipy.sparse.csr_array((values, (rows.astype(int), columns.astype(int))), (size, size))

    def _rewritten(self, graph: Graph) -> Graph:
        old = graph.named_inputs()
        margins = {name: old[name].rebuilt((), name=self.name(name)) for name in self.pivots}
        new = {self.name(name): node for name, node in (old | margins).items()}
        arrays = {node: new[node.attrs["name"]] for node in _inputs(list(self.values.values()))}
        values = dict(zip(map(old.__getitem__, self.values), substitute(self.values.values(), arrays), strict=True))
        return Graph(
            tuple(new.values()), dict(zip(graph.outputs, substitute(graph.outputs.values(), values), strict=True))
        )


def solved_within(problem: Problem, solve: Callable[[Change], Solution | None]) -> Solution:
    """The first solution that meets every condition. `solve` gives None where no solver suits a change."""
    _check(problem)
    broken = problem.program.couplings
    for change in _changes(problem):
        if (inner := solve(change)) is not None:
            solution = change.lifted(inner, problem)
            if _meets_all(problem, change, solution.params):
                return solution
            if STOPPED in solution.notes:
                raise KeyboardInterrupt
            broken = _broken(problem, change, solution.params) or broken
    with pointing_into(problem.program.formula):
        raise FormulaError(
            f"no fit was found that keeps {broken[0].text}",
            at=broken[0].span,
            help="a condition that the best fit breaks must be linear in one of its parameters, and agree with the"
            " others; or build it into the formula, as exp(a) keeps a factor positive",
        )


def refitted_within(problem: Problem, refit: Callable[[Change], Mapping[str, Array] | None]) -> Mapping[str, Array]:
    """NaN if no attempt meets every condition."""
    for change in _changes(problem):
        if (inner := refit(change)) is not None and _meets_all(problem, change, params := change.outward(inner)):
            return params
    return {name: np.full(shape, np.nan) for name, shape in problem.program.shapes("param").items()}


def keeps_conditions(problem: Problem, params: Mapping[str, Array]) -> bool:
    return all(_holds(each, params) for each in problem.program.couplings)


def _meets_all(problem: Problem, change: Change, params: Mapping[str, Array]) -> bool:
    theta = flattened(params)
    is_inside = not change.pivots or (box_of(problem.program, problem.bounds).clip(theta) == theta).all()
    return bool(is_inside) and not _broken(problem, change, params)


def _broken(problem: Problem, change: Change, params: Mapping[str, Array]) -> list[Constraint]:
    left_out = (each for each in problem.program.couplings if each not in change.pivots.values())
    return [each for each in left_out if not _holds(each, params)]


def _holds(constraint: Constraint, params: Mapping[str, Array]) -> bool:
    margin = _margin(constraint, params)
    return bool(np.all(np.abs(margin) < 1e-12 if constraint.relation == "==" else margin >= 0))


def _check(problem: Problem) -> None:
    shapes, given = problem.program.shapes("param"), problem.init if isinstance(problem.init, Mapping) else {}
    for each in problem.program.couplings:
        arrays = [(shapes[name], problem.levels.get((name, 0))) for name in each.parameters if shapes[name]]
        if any(array != arrays[0] for array in arrays):
            with pointing_into(problem.program.formula):
                raise FormulaError("this compares arrays whose entries do not go together", at=each.span)
        if given.keys() >= set(each.parameters) and not _holds(each, given):
            raise OptionError(f"the starting values break {each.text}")


def _changes(problem: Problem) -> Iterator[Change]:
    """No change, which suffices where the constraints do not bind; and then those that keep the most."""
    constraints, shapes = problem.program.couplings, problem.program.shapes("param")
    bounded = checked_bounds(problem.program, problem.bounds)

    def extended(change: Change, rest: Sequence[Constraint]) -> Iterator[Change]:
        if not rest:
            yield change
            return
        margin = rest[0].graph.inline([change.values.get(name) or _number(name) for name in rest[0].parameters])[0]
        nodes = {node.attrs["name"]: node for node in _inputs([margin])}
        shape = max((shapes[name] for name in rest[0].parameters), key=len)
        free = [name for name in nodes if shapes.get(name) == shape and is_affine([margin], [nodes[name]])]
        for pivot in sorted(free, key=bounded.__contains__):
            if (value := _solved_for(nodes[pivot], margin, _number(_margin_name(rest[0])))) is not None:
                values = dict(
                    zip(change.values, substitute(change.values.values(), {nodes[pivot]: value}), strict=True)
                )
                yield from extended(Change({**change.pivots, pivot: rest[0]}, {**values, pivot: value}), rest[1:])

    none = Change({}, {})
    subsets = (each for size in range(len(constraints), 0, -1) for each in itertools.combinations(constraints, size))
    kept = itertools.chain.from_iterable(map(partial(extended, none), itertools.islice(subsets, 1000)))
    first = [] if any(each.relation == "==" for each in constraints) else [none]
    return itertools.islice(itertools.chain(first, kept), MAX_ATTEMPTS)


def _solved_for(pivot: Node, margin: Node, new: Node) -> Node | None:
    """None if the margin does not depend on the pivot after all."""
    (rest,), (slope,) = substitute([margin], {pivot: ops.number(0)}), jacobian(margin, [pivot])
    outputs = {"slope": slope.values, "value": (new - rest) / slope.values}
    clean = Pipeline().clean(Graph(tuple(_inputs(list(outputs.values()))), outputs)).outputs
    return None if ops.value_of(clean["slope"]) == 0 else clean["value"]


def _margin_name(constraint: Constraint) -> str:
    return f"({function_text(constraint.graph, *constraint.parameters)})"


def _margin(constraint: Constraint, params: Mapping[str, Array]) -> Array:
    return _computed(constraint.margin, params)


def _computed(node: Node, params: Mapping[str, Array]) -> Array:
    """A function of single numbers, entry by entry."""
    return np.asarray(
        compute([node], {each: np.asarray(params[each.attrs["name"]], float) for each in _inputs([node])})[0]
    )


def _inputs(roots: Sequence[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.op is ops.input_]


@cache
def _number(name: str) -> Node:
    """The one node for a parameter as a single number."""
    return ops.declare(name, "param", Type("f64"))
