"""Typed IR for integrals, roots and the solutions of differential equations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Label, ShapeError
from mxjit.ir.graph import dependents, walk
from mxjit.ir.node import Node, Op
from mxjit.ir.types import Type
from mxjit.passes.shapes.values import Value, counter, elementwise, spread
from mxjit.passes.solves.building import State, is_solved_by_zero, root_of, solution

# An integral is a tanh-sinh sum over so many points, the outermost some 1e-15 of its range from a limit.
POINTS, _REACH = 257, 3.1
# The most that its even and odd points may disagree, beside the integral of the size. The error is about its square.
_AGREEMENT = 1e-4
_KINKED = (ops.lt, ops.le, ops.abs_, ops.relu, ops.maximum, ops.minimum, ops.sign, ops.floor, ops.ceil, ops.round_)
_WHOLE = {notation.recurrence: "a recurrence", notation.batch_norm: "a batch norm"}


def open_variables(nodes: Sequence[Node]) -> dict[Node, frozenset[Node]]:
    """For each node, the variables that it depends on and does not bind itself."""
    found: dict[Node, frozenset[Node]] = {}
    for node in nodes:
        used = frozenset[Node]().union(*(found[arg] for arg in node.args if node.op is not notation.length))
        bound = (
            {node.args[0]} if node.op is notation.system else {*node.args[1:]} if node.op in notation.BINDERS else set()
        )
        found[node] = used | {node} if node.op is notation.variable else used - bound
        is_entrywise = any(each.attrs["kind"] != "time" for each in found[node])
        if found[node] and (node.op in _WHOLE or (is_entrywise and node.op is notation.tabulate)):
            what, name = _WHOLE.get(node.op, "an array with indices"), min(each.attrs["name"] for each in found[node])
            raise FormulaError(f"{what} cannot depend on the variable {name}", at=node.span)
    return found


def _apply(op: Op, *args: Value | float) -> Value:
    return elementwise(op, [each if isinstance(each, Value) else Value(ops.number(each)) for each in args])


def _between(variable: Node, limits: Sequence[Value], z: Value) -> tuple[Value, Value]:
    """A smooth map of the whole line onto the variable's range, and its slope."""
    lower, upper = limits
    signs = [math.copysign(1, each) if math.isinf(each := ops.value_of(limit) or 0) else 0 for limit in variable.args]
    if all(signs):
        slope = (signs[1] - signs[0]) / 2
        return z.holding(slope * ops.sinh(z.node)), z.holding(slope * ops.cosh(z.node))
    if any(signs):
        away = z.holding(sum(signs) * ops.exp(z.node))
        return _apply(ops.add, upper if signs[0] else lower, away), away if signs[1] else away.holding(-away.node)
    width, share = _apply(ops.sub, upper, lower), ops.sigmoid(2.0 * z.node)
    slope_of_share = z.holding(2.0 * share * ops.sigmoid(-2.0 * z.node))
    return _apply(ops.add, lower, _apply(ops.mul, width, z.holding(share))), _apply(ops.mul, width, slope_of_share)


class Calculus:
    """`operand` gives the value of a node as its user sees it."""

    def __init__(self, operand: Callable[[Node, Node], Value]) -> None:
        self.operand = operand
        # An integral's weights, or the stand-in that a root is searched in.
        self._beside: dict[Node, Value] = {}
        self._solutions: dict[tuple[Node, Hashable], Mapping[str, Node]] = {}

    def value(self, node: Node) -> Value:
        match node.op:
            case notation.variable:
                return self._variable(node)
            case notation.integral:
                return self._integral(node)
            case notation.root:
                return self._root(node)
            case notation.solution:
                return self._solution(node)
        return Value(ops.number(0))  # a system is built by each of its solutions

    def _variable(self, node: Node) -> Value:
        limits, single = [self.operand(arg, node) for arg in node.args], Value(ops.local(Type("f64")))
        if node.attrs["kind"] == "time":
            return single
        if node.attrs["kind"] == "root":
            self._beside[node] = single
            is_whole_line = [ops.value_of(limit) for limit in node.args] == [-math.inf, math.inf]
            return single if is_whole_line else _between(node, limits, single)[0]
        step = 2 * _REACH / (POINTS - 1)
        s = (counter(POINTS) - (POINTS - 1) / 2) * step
        # Towards infinity, the terms fall off only half as fast.
        scale = math.pi / 2 * (1.5 if any(math.isinf(ops.value_of(limit) or 0) for limit in node.args) else 1)
        points, slope = _between(node, limits, Value(scale * ops.sinh(s), (node,)))
        weights = _apply(ops.mul, slope, Value(scale * step * ops.cosh(s), (node,)))
        # A point that rounds to a limit, where the function may have no value, is left out.
        is_end = _apply(ops.or_, *(_apply(ops.eq, points, limit) for limit in limits))
        is_end = _apply(ops.and_, is_end, _apply(ops.not_, _apply(ops.eq, *limits)))
        self._beside[node] = _apply(ops.select, is_end, 0.0, weights)
        return _apply(ops.select, is_end, _between(node, limits, Value(ops.number(0)))[0], points)

    def _integral(self, node: Node) -> Value:
        body, variable = node.args
        inside = dependents(walk([body]), [variable])
        for kink in (each for each in walk([body]) if each in inside and each.op in _KINKED):
            help = "write one integral for each smooth piece, or a differential equation for it"
            raise FormulaError(
                f"an integral needs a smooth function of {variable.attrs['name']}", at=kink.span, help=help
            )
        terms = _apply(ops.mul, self.operand(body, node), self._beside[variable])
        others = {index: extent for index, extent in terms.extents.items() if index is not variable}
        values, axis = spread(terms, {**others, variable: POINTS}).node, len(others)
        place = ops.reshaped(counter(POINTS), (POINTS, *[1] * len(terms.shape)))
        # The outermost terms count as error too, so that an integral that diverges has no value.
        is_outermost = ops.eq(place * (POINTS - 1 - place), 0.0)
        size = ops.abs_(values)
        error = ops.abs_(ops.total(values * ops.cos(math.pi * place), [axis]))
        error += ops.total(ops.select(is_outermost, size, 0.0), [axis])
        is_settled = ops.le(error, _AGREEMENT * ops.total(size, [axis]))
        total = ops.select(is_settled, ops.total(values, [axis]), math.nan)
        lower, upper = (self.operand(limit, node) for limit in variable.args)
        is_empty = _apply(ops.and_, _apply(ops.eq, lower, upper), Value(ops.not_(is_settled), tuple(others)))
        return _apply(ops.select, is_empty, 0.0, Value(total, tuple(others)))

    def _root(self, node: Node) -> Value:
        residual, unknown = self.operand(node.args[0], node), self._beside[node.args[1]].node
        if residual.node.rank:
            help = "shapes are those of one sample, without the batch axis"
            raise ShapeError("an implicit equation must give one number", at=Label(node.span), help=help)
        found, limits = Value(root_of(unknown, residual.node, ops.number(0))), node.args[1].args
        is_whole_line = [ops.value_of(limit) for limit in limits] == [-math.inf, math.inf]
        if is_solved_by_zero(found.node):
            name = node.args[1].attrs["name"]
            start = f"{name} = 0" if is_whole_line else f"the {name} at which the search of this range starts"
            help = f"add {name} > 0, or another range" if is_whole_line else "give a range"
            problem = f"{start} solves this equation whatever the inputs"
            raise FormulaError(problem, at=node.span, help=f"{help} that leaves this root out")
        if is_whole_line:
            return found
        return _between(node.args[1], [self.operand(limit, node) for limit in limits], found)[0]

    def _solution(self, node: Node) -> Value:
        system, time = node.args[0], self.operand(node.args[1], node)
        key = (system, time.node if (number := ops.value_of(time.node)) is None else number)
        if key not in self._solutions:
            clock, origin = (self.operand(arg, system).node for arg in system.args[:2])
            states = [
                State(name, *(self.operand(each, system).node for each in (current, start, rate)))
                for name, (current, rate, start) in notation.equations_of(system).items()
            ]
            accuracy = {name: value for name, value in system.attrs.items() if value is not None}
            found = solution(states, clock, origin, time.node, **accuracy)
            self._solutions[key] = dict(zip(notation.equations_of(system), found, strict=True))
        return time.holding(self._solutions[key][node.attrs["state"]])
