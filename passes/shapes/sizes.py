"""Solve for the length of every axis, once ranks are known."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Label, ShapeError
from mxjit.ir.graph import Graph, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Dim
from mxjit.passes.shapes.indices import (
    Ranges,
    Reach,
    arithmetic,
    first_position,
    is_negative,
    last_positions,
    linear_form,
    whole_number,
)
from mxjit.passes.shapes.layers import LAYERS
from mxjit.passes.shapes.linear import Linear, Size, Sizes, Solver
from mxjit.passes.shapes.spelling import brief

ONE: Size = Linear(1)
_FOR_A_POSITION = "positions look like i + 1, 2i or t - k; compute any other from 0, as in k_i = …; y_i = x[k_i]"


@dataclass(frozen=True)
class Hint:
    """What is known of a shape: a size, a free length or None for each axis, and why, for where sizes clash."""

    sizes: tuple[Dim | None, ...]
    reason: str = ""


class SizeConstraints:
    """Every node's shape as linear forms, with all that the formula and the given shapes say about them."""

    def __init__(self, graph: Graph, hints: Mapping[str, Hint]) -> None:
        self.graph = graph
        self.hints = hints
        self.solver = Solver()
        free = (size for hint in hints.values() for size in hint.sizes if isinstance(size, str))
        self.solver.lengths = {name: self.solver.fresh() for name in sorted(set(free))}
        self.shapes: dict[Node, Sizes] = {}
        self.named: dict[str, Size] = {}
        self.states: dict[str, Sizes] = {}
        # The sizes that products and reductions sum over.
        self.inner: list[Size] = []
        self.ranges = Ranges(self.graph.nodes, self.solver, self.number)
        # The position of the first entry along each axis that is indexed.
        self.firsts: dict[tuple[Node, int], int] = {}
        self._numbers: dict[Node, Size] = {}
        self._parts: dict[Node, Size] = {}
        for node in self.graph.nodes:
            self.shapes[node] = self._shape(node, [self.shapes[arg] for arg in node.args])
        self._tie_indices()
        self._tie_compared_indices()
        self.solver.catch_up()

    def follow_with(self, graph: Graph) -> None:
        """Take a graph that goes on from the result of the present one."""
        self.graph = graph
        for node in walk(graph.outputs.values(), stop=self.shapes):
            self.shapes[node] = self._shape(node, [self.shapes[arg] for arg in node.args])

    def known_shape(self, node: Node) -> tuple[Dim, ...] | None:
        sizes = list(map(self.dim, self.shapes[node]))
        return None if None in sizes else tuple(size for size in sizes if size is not None)

    def dim(self, size: Size) -> Dim | None:
        """A number, or the name of the free length that this size is."""
        form = self.solver.in_lengths(size)
        if form is None or not form.terms:
            return None if form is None else form.constant
        return next(iter(form.terms)) if (form.constant, *form.terms.values()) == (0, 1) else None

    def number(self, node: Node) -> Size:
        """The value of a node that counts something."""
        if node not in self._numbers:
            form = linear_form(node)
            parts = [self._atom(atom) * factor for atom, factor in form.terms.items()]
            self._numbers[node] = sum(parts, Linear(form.constant))
        return self._numbers[node]

    def bounds(self, run: Node) -> tuple[Size, Size]:
        """Where a slice starts and stops. A bound with a minus counts from the end."""
        length = self.shapes[run.args[0]][run.attrs["axis"]]
        if parts := run.attrs.get("parts"):
            part = self._parts.setdefault(run, self.solver.fresh())
            if not self.solver.equate(length, part * parts):
                raise ShapeError(f"{self._name(run.args[0])} cannot be cut into {parts} equal parts", at=run.span)
            return part * self.number(run.args[1]).constant, part * self.number(run.args[2]).constant
        start, stop = (self.number(bound) + (length if is_negative(bound) else 0) for bound in run.args[1:])
        return start, stop

    def describe(self, node: Node) -> str:
        sizes = [str(self.dim(size) or "?") for size in self.shapes[node]]
        return f"length {sizes[0]}" if len(sizes) == 1 else f"shape ({', '.join(sizes)})"

    def _name(self, node: Node) -> str:
        return brief(node, self.graph.names)

    def _atom(self, node: Node) -> Size:
        match node.op:
            case notation.size:
                return self.named.setdefault(node.attrs["name"], self.solver.fresh())
            case notation.length:
                shape = self.shapes[node.args[0]]
                return shape[node.attrs["axis"]] if shape else ONE
            case notation.count:
                return self.ranges.of[node.args[0]].count
        counts, steps = arithmetic(node)
        fixed = all(each.op is not notation.index for each in counts)
        if not fixed or not all(step.op.elementwise or step.op is ops.const for step in steps):
            message = f"{self._name(node)} is not a fixed whole number, nor linear in the indices"
            raise FormulaError(message, at=node.span, help=_FOR_A_POSITION)

        def compute(*sizes: int) -> int:
            values = dict(zip(counts, np.array(sizes, float), strict=True))
            with np.errstate(all="ignore"):
                for step in steps:
                    values[step] = step.op.reference(*(values[arg] for arg in step.args), **step.attrs)
            return whole_number(node, float(values[node]))

        return self.derive(node, [self._atom(each) for each in counts], compute)

    def derive(self, node: Node, operands: Sequence[Size], compute: Callable[..., int]) -> Size:
        def clash(value: int) -> ShapeError:
            return ShapeError(f"{self._name(node)} gives a size of {value}, which does not fit its use", at=node.span)

        return self.solver.derive(operands, compute, clash)

    def _clash(self, verb: str, a: Node, b: Node, help: str | None = None) -> ShapeError:
        first, second = (f"{self._name(node)}, of {self.describe(node)}" for node in (a, b))
        labels = [Label(node.span, f"has {self.describe(node)}{self._reason(node)}") for node in (a, b)]
        return ShapeError(f"cannot {verb} {first}, and {second}", at=labels[1], also=labels[:1], help=help)

    def same(self, left: Sequence[Size], right: Sequence[Size], verb: str, a: Node, b: Node) -> None:
        if len(left) != len(right) or not all(map(self.solver.equate, left, right)):
            raise self._clash(verb, a, b)

    def _reason(self, node: Node) -> str:
        reason = self.hints[node.attrs["name"]].reason if node.op is ops.input_ else ""
        return reason and f", {reason}"

    def _shape(self, node: Node, shapes: Sequence[Sizes]) -> Sizes:
        if node.op.elementwise or node.op in (notation.variable, *notation.BINDERS):
            return self._broadcast(node.args) if node.args else ()
        match node.op:
            case notation.call if node.attrs["function"] not in self.hints:
                return shapes[0]
            case ops.input_ | notation.call:
                return tuple(map(self._hinted, self.hints[node.attrs.get("function") or node.attrs["name"]].sizes))
            case ops.const | notation.size | notation.length | notation.count | notation.training:
                return ()
            case notation.noise:
                return tuple(map(self.number, node.args))
            case notation.filled:
                return (self.solver.fresh(),) * (2 if node.attrs["function"] == "identity" else 1)
            case notation.index:
                self.ranges.add(node)
                return ()
            case notation.previous | notation.current:
                fresh = tuple(self.solver.fresh() for _ in range(node.attrs["rank"]))
                return self.states.setdefault(node.attrs["state"], fresh)
            case notation.recurrence | notation.system:
                return self._tie_states(node)
            case notation.solution:
                return self.states[node.attrs["state"]]
            case notation.history:
                return (self.ranges.of[node.args[0].args[0]].count, *self.states[node.attrs["state"]])
            case notation.matmul:
                return self._matmul(*node.args)
            case notation.outer:
                return shapes[0] + shapes[1]
            case notation.joined:
                return self._joined(node, shapes)
            case notation.interleaved:
                for part, shape in zip(node.args, shapes, strict=True):
                    self.same(shapes[0], shape, "interleave", node.args[0], part)
                axis = node.attrs["axis"] % len(shapes[0])
                return (*shapes[0][:axis], shapes[0][axis] * len(shapes), *shapes[0][axis + 1 :])
            case notation.lookup:
                return shapes[1] + shapes[0][1:]
        return LAYERS[node.op](node).sizes(shapes, self) if node.op in LAYERS else self._unary(node, shapes[0])

    def _hinted(self, size: Dim | None) -> Size:
        if size is None:
            return self.solver.fresh()
        return self.solver.lengths[size] if isinstance(size, str) else Linear(size)

    def _unary(self, node: Node, x: Sizes) -> Sizes:
        match node.op:
            case notation.transposed:
                return (*x[:-2], *x[-2:][::-1])
            case notation.matrix:
                return self._matrix(node, x)
            case notation.collapse:
                if node.attrs["axis"] is None:
                    self.inner += x
                    return ()
                axis = node.attrs["axis"] % len(x)
                return (*x[:axis], *[ONE] * node.attrs["keep"], *x[axis + 1 :])
            case notation.along if node.attrs["function"] == "normalize":
                self.inner.append(x[-1])
            case notation.shaped:
                self._declared(node, x)
            case notation.reshaped:
                return tuple(map(self.number, node.args[1:]))
            case notation.element:
                return x[len(node.args) - 1 :]
            case notation.tabulate:
                return (*(self.ranges.of[index].count for index in node.args[1:]), *x)
            case notation.reduce:
                self.inner += [self.ranges.of[index].count for index in node.args[1:]]
            case notation.sliced:
                start, stop = self.bounds(node)
                axis = node.attrs["axis"] % len(x)
                return (*x[:axis], stop - start, *x[axis + 1 :])
            case notation.steps:
                return x if len(x) == 2 else (*x, ONE)
        return x

    def _broadcast(self, operands: Sequence[Node], trim: int = 0) -> Sizes:
        result: list[Size] = []
        widest = operands[0]
        for operand in operands:
            shape = self.shapes[operand][: len(self.shapes[operand]) - trim]
            widest = widest if result else operand
            for back, size in enumerate(reversed(shape)):
                if back == len(result):
                    result.append(size)
                elif not self._stretches(result[back], size) and not self.solver.equate(result[back], size):
                    raise self._clash("combine", widest, operand, "entry by entry, the last sizes must be equal")
                elif self.solver.value(result[back]) == 1:
                    result[back] = size
        return tuple(reversed(result))

    def _stretches(self, a: Size, b: Size) -> bool:
        values = self.solver.value(a), self.solver.value(b)
        return a == ONE or b == ONE or (1 in values and None not in values)

    def _matmul(self, a: Node, b: Node) -> Sizes:
        left, right = self.shapes[a], self.shapes[b]
        inner = right[-2] if len(right) > 1 else right[0]
        if not self.solver.equate(left[-1], inner):
            sizes = " and ".join(str(self.solver.value(size) or "?") for size in (left[-1], inner))
            raise self._clash("multiply", a, b, f"the inner sizes must be equal, but they are {sizes}")
        self.inner.append(inner)
        shorter, stack = sorted((left[:-2], right[:-2]), key=len)
        self.same(shorter, stack[len(stack) - len(shorter) :], "multiply", a, b)
        return (*stack, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))

    def _matrix(self, node: Node, x: Sizes) -> Sizes:
        function = node.attrs["function"]
        if function == "flatten":
            return x if len(x) == 1 else (self.derive(node, x, lambda *sizes: math.prod(sizes)),)
        if not self.solver.equate(x[0], x[-1]):
            operand = node.args[0]
            message = f"{function} takes a square matrix, but {self._name(operand)} has {self.describe(operand)}"
            raise ShapeError(message, at=node.span)
        return x[:1] * {"inverse": 2, "diag": 3 - len(x)}.get(function, 0)

    def _joined(self, node: Node, shapes: Sequence[Sizes]) -> Sizes:
        shapes = [shape or (ONE,) for shape in shapes]
        rank = max(map(len, shapes)) + node.attrs["stack"]
        shapes = [shape if len(shape) == rank else (ONE, *shape) for shape in shapes]
        axis = 0 if node.attrs["separator"] == ";" else len(shapes[0]) - 1
        rests = [(*shape[:axis], *shape[axis + 1 :]) for shape in shapes]
        for item, rest in zip(node.args, rests, strict=True):
            self.same(rests[0], rest, "join", node.args[0], item)
        return (*rests[0][:axis], sum((shape[axis] for shape in shapes), Linear()), *rests[0][axis:])

    def _declared(self, node: Node, x: Sizes) -> None:
        for size, written in zip(x, node.args[1:], strict=True):
            if not self.solver.equate(size, self.number(written)):
                text, value = self._name(written), self.solver.value(self.number(written))
                wanted = text if text == str(value) else f"{text} = {value}"
                message = f"{self._name(node.args[0])} has {self.describe(node.args[0])}, but is declared with {wanted}"
                raise ShapeError(message, at=written.span)

    def _tie_states(self, node: Node) -> Sizes:
        for state, sources in notation.sources_of(node).items():
            shape = self.states.setdefault(state, self.shapes[sources[0]])
            for operand in sources:
                given = self.shapes[operand]
                if len(given) > len(shape) or not all(map(self.solver.equate, shape[::-1], given[::-1])):
                    message = (
                        f"the state {state} is given {self.describe(operand)}, which is not the shape it is used in"
                    )
                    raise ShapeError(message, at=operand.span)
        return ()

    def _tie_indices(self) -> None:
        reaches: dict[tuple[Node, int], list[Reach]] = {}
        fixed: dict[tuple[Node, int], list[Reach]] = {}
        for node in self.graph.nodes:
            is_open = node.op is notation.element and "firsts" not in node.attrs
            for axis, position in enumerate(node.args[1:] if is_open else ()):
                reach = self.ranges.reach(position, node)
                if (number := ops.value_of(position)) is not None and number >= 0:
                    fixed.setdefault((node.args[0], axis), []).append(Reach(int(number), Linear(int(number)), node))
                reaches.setdefault((node.args[0], axis), []).extend([reach] if reach else [])
        # A table of which only the first rows are read waits for the other arrays to say how many.
        for (array, axis), found in sorted(reaches.items(), key=lambda item: any(map(_of_first_rows, item[1]))):
            source = array.args[0] if array.op is notation.shaped else array
            exact = array.attrs.get("role") == "param" and (array, 1) not in reaches
            singles = fixed.get((array, axis), [])
            if exact and found and not any(reach.highest.terms for reach in found):
                found += singles  # the c_4 beside a sum of c_i up to 3
            is_centred = source.attrs.get("role") == "param" and any((reach.lowest or 0) < 0 for reach in found)
            first = first_position(found or singles, exact=is_centred or (exact and bool(found)))
            table, place = (
                (source.args[0], axis + len(source.args)) if source.op is notation.element else (source, axis + 1)
            )
            if table.op is notation.tabulate and place < len(table.args):
                index = table.args[place]
                own = self.ranges.of[index].first
                first = own if index.args or not own else first
            elif source.op is notation.history and axis == 0:
                first = self.ranges.of[source.args[0].args[0]].first
            self.firsts[array, axis] = first
            for reach in last_positions(found, first, exact=exact):
                self._cover(array, axis, reach, reach.highest - first + 1)

    def _tie_compared_indices(self) -> None:
        """A left side's index that reads nothing, as t in `Σ_{s ≤ t} x_s` or `Σ_s k_{t-s} x_s`, ends with the other."""
        for node in self.graph.nodes:
            if node.op in (ops.lt, ops.le, ops.eq, ops.sub) and all(arg.op is notation.index for arg in node.args):
                lasts = [self.ranges.of[arg].last for arg in node.args]
                loose = (arg for arg, last in zip(node.args, lasts, strict=True) if self.solver.is_free(last))
                if any(not arg.args and (node.op is not ops.sub or arg.attrs["kind"] == "free") for arg in loose):
                    self.solver.equate(*lasts)

    def _cover(self, array: Node, axis: int, reach: Reach, needed: Size) -> None:
        length, open_part = self.solver.value(self.shapes[array][axis]), self.solver.simplified(needed)
        is_longer = length is not None and not self.solver.is_free(needed) and open_part.constant <= length
        if _of_first_rows(reach) and (is_longer or isinstance(self.dim(needed), str)):
            return
        if length and reach.stride > 1:  # as in pooling, what fills no window is left over
            needed += (length - open_part.constant) % reach.stride
        if not self.solver.equate(self.shapes[array][axis], needed):
            name, position = self._name(array), self._name(reach.read.args[axis + 1])
            size, wanted = (self.solver.value(each) or "?" for each in (self.shapes[array][axis], needed))
            message = f"{name} has {size} entries along {position}, but {position} runs over {wanted}"
            label = Label(reach.read.span, f"{name} has {self.describe(array)}")
            raise ShapeError(message, at=label, help="arrays that share an index must have the same length along it")


def _of_first_rows(reach: Reach) -> bool:
    return bool(reach.read.attrs.get("first_rows"))
