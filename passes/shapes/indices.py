"""The ranges of indices, and which entries of an array they reach."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.passes.shapes.linear import Linear, Size, Solver


class _Counts:
    """As the `stop` of a walk, keeps it out of the arrays whose lengths are taken."""

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and node.op in (notation.index, notation.size, notation.length, notation.count)


def arithmetic(root: Node) -> tuple[list[Node], list[Node]]:
    """The indices and sizes that a number is computed from, and the steps that compute it."""
    steps = walk([root], stop=_Counts())
    operands = dict.fromkeys([root, *(arg for step in steps for arg in step.args)])
    return [node for node in operands if node in _Counts()], steps


def linear_form(root: Node) -> Linear[Node]:
    """A whole number as a linear form in indices, sizes and whatever else is not linear."""
    counts, steps = arithmetic(root)
    forms: dict[Node, Linear[Node]] = {node: Linear(0, {node: 1}) for node in counts}
    for node in steps:
        args, value = [forms[arg] for arg in node.args], ops.value_of(node)
        if value is not None and value.is_integer():
            forms[node] = Linear(int(value))
        elif node.op in (ops.add, ops.sub):
            forms[node] = args[0] + args[1] if node.op is ops.add else args[0] - args[1]
        elif node.op is ops.neg:
            forms[node] = args[0] * -1
        elif node.op is ops.mul and not (args[0].terms and args[1].terms):
            forms[node] = args[0] * args[1].constant if args[0].terms else args[1] * args[0].constant
        else:
            forms[node] = Linear(0, {node: 1})
    return forms[root]


@dataclass(frozen=True)
class Range:
    first: int
    last: Size

    @property
    def count(self) -> Size:
        return self.last - self.first + 1


@dataclass(frozen=True)
class Reach:
    """The positions that one read of an axis takes. The lowest is None where the read may run off the front."""

    lowest: int | None
    highest: Size
    read: Node
    # The step of an open index that skips entries.
    stride: int = 1


class Ranges:
    """The range of every index. One that is open starts at 1, and ends where the arrays that it reads do."""

    def __init__(self, nodes: Sequence[Node], solver: Solver, size_of: Callable[[Node], Size]) -> None:
        self.solver = solver
        self.size_of = size_of
        self.of: dict[Node, Range] = {}
        from_zero = _counted_from_zero(nodes)
        # An open sum takes only the terms that exist: that of x_i - x_{i-1} starts at 2.
        self.firsts: dict[Node, int] = dict.fromkeys(from_zero, 0)
        for position in (arg for node in nodes if node.op is notation.element for arg in node.args[1:]):
            form = linear_form(position)
            for index, factor in form.terms.items():
                origin = int(index not in from_zero)
                if len(form.terms) == factor == 1 and index.attrs.get("kind") == "sum":
                    self.firsts[index] = max(self.firsts.get(index, origin), origin - form.constant)

    def add(self, index: Node) -> None:
        if not index.args:
            first = index.attrs.get("first", self.firsts.get(index, 1))
            first = self.firsts.get(index, first) if index.attrs["kind"] == "free" else first
            self.of[index] = Range(first, self.solver.fresh())
            return
        lower, upper = map(linear_form, index.args)
        self.of[index] = Range(self._first(index, lower), self._extreme(upper, highest=True))

    def _first(self, index: Node, lower: Linear[Node]) -> int:
        """A bound such as `i - 2` leaves out the terms before the first, but one such as `-i` is meant to pass it."""
        if not lower.terms:
            return lower.constant
        if max(lower.terms.values()) > 0:
            return min([1, *(self.of[atom].first for atom in lower.terms if atom.op is notation.index)])
        lowest = self.solver.value(self._extreme(lower, highest=False))
        if lowest is None:
            help = "write a number in the lower bound, or give its symbol one with constants=…"
            raise FormulaError(f"it is not known where {index.attrs['name']} starts", at=index.span, help=help)
        return min(1, lowest)

    def reach(self, position: Node, read: Node) -> Reach | None:
        """None for a single fixed position, which says nothing about the length of the axis."""
        form = linear_form(position)
        if not form.terms:
            return None
        indices = [atom for atom in form.terms if atom.op is notation.index]
        lowest = self.solver.value(self._extreme(form, highest=False)) if len(indices) == len(form.terms) == 1 else None
        lowest = lowest if indices else 1  # the β_{p+1} after a sum up to p
        highest = self._extreme(form, highest=True)
        if (strided := _strided_index(form, read)) is not None:
            return Reach(self.solver.value(self._extreme(form, highest=False)), highest, read, form.terms[strided])
        # A left side's index covers the whole of any array but a parameter, and reads zero before its start.
        for index in indices if read.args[0].attrs.get("role") != "param" else ():
            if index.attrs["kind"] != "sum" and form.terms[index] == 1:
                last = self.of[index].last
                overhang = self.solver.value(highest - last)
                # A window that reaches to both sides, as `x_{i+k}` from k = -1, is centred.
                underhang = self.solver.value(self._extreme(form, highest=False) - self.of[index].first)
                centred = len(indices) > 1 and (underhang or 0) < 0 and not form.constant
                padded = index.attrs["kind"] == "time" or (overhang is not None and overhang < 0) or centred
                return Reach(None if form.constant < 0 else lowest, last if padded else highest, read)
        return Reach(lowest, highest, read)

    def _extreme(self, form: Linear[Node], *, highest: bool) -> Size:
        total: Size = Linear(form.constant)
        for atom, factor in form.terms.items():
            if atom.op is not notation.index:
                total += self.size_of(atom) * factor
            else:
                total += (self.of[atom].last if (factor > 0) == highest else Linear(self.of[atom].first)) * factor
        return total


def _is_open_offset(index: Node, form: Linear[Node]) -> bool:
    """The k of `Σ_k w_k x_{i+k}`, which starts at 0, or the first entry of x would never be read."""
    is_plain = list(form.terms.values()) == [1, 1] and not form.constant
    kinds = {each.attrs.get("kind") for each in form.terms if each is not index}
    return (
        is_plain
        and kinds == {"free"}
        and index.attrs.get("kind") == "sum"
        and not (index.args or "first" in index.attrs)
    )


def _counted_from_zero(nodes: Sequence[Node]) -> set[Node]:
    """The open indices that share an axis with a sum from 0, as the k of `z_k / Σ_{j=0}^{K-1} z_j` does."""
    found = {node for node in nodes if node.op is notation.index and node.args and ops.value_of(node.args[0]) == 0}
    found |= _strides_from_zero(nodes)
    forms = (linear_form(arg) for node in nodes if node.op is notation.element for arg in node.args[1:])
    found |= {index for form in forms for index in form.terms if _is_open_offset(index, form)}
    axes: dict[tuple[Node, int], set[Node]] = {}
    for node in nodes if found else ():
        if node.op in (notation.element, notation.tabulate):
            array = node if node.op is notation.tabulate else node.args[0]
            for axis, index in enumerate(node.args[1:]):
                is_open = index.op is notation.index and not index.args and index.attrs["kind"] != "time"
                axes.setdefault((array, axis), set()).update([index] if is_open or index in found else [])
    while more := {index for shared in axes.values() if not found.isdisjoint(shared) for index in shared} - found:
        found |= more
    return found


def _strided_index(form: Linear[Node], read: Node) -> Node | None:
    """The i of `x_{2i+a}`, if it is open and the array is no parameter."""
    found = (atom for atom, factor in form.terms.items() if atom.op is notation.index and not atom.args and factor > 1)
    return None if read.args[0].attrs.get("role") == "param" else next(found, None)


def _strides_from_zero(nodes: Sequence[Node]) -> set[Node]:
    """Beside `x_{2i+1}` or `x_{2i+a}`, the strides along that axis start at 0, or they would skip its first entries."""
    strides: dict[tuple[Node, int], dict[Node, bool]] = {}
    for node in (node for node in nodes if node.op is notation.element):
        for axis, form in enumerate(map(linear_form, node.args[1:])):
            if (index := _strided_index(form, node)) is not None:
                firsts = (ops.value_of(each.args[0]) if each.args else 1 for each in form.terms if each is not index)
                shifts = [int(first or 0) for first in firsts]
                is_ahead = form.constant + sum(shifts) >= (0 if shifts else 1)
                offsets = strides.setdefault((node.args[0], axis), {})
                offsets[index] = offsets.get(index, False) or is_ahead
    return {index for along in strides.values() if any(along.values()) for index in along}


def first_position(reaches: Sequence[Reach], *, exact: bool) -> int:
    """The number of an array's first entry. An `exact` array has just the entries that are read."""
    lowest = [reach.lowest for reach in reaches if reach.lowest is not None]
    if exact and reaches:
        return min(lowest) if len(lowest) == len(reaches) else min(0, *lowest, 0)
    return 0 if lowest and min(lowest) == 0 else 1


def last_positions(reaches: Sequence[Reach], first: int, *, exact: bool) -> list[Reach]:
    """The furthest reach for each way in which the end of the axis is written; they must all agree."""
    furthest: dict[frozenset[tuple[int, int]], Reach] = {}
    for reach in reaches:
        key = frozenset(reach.highest.terms.items())
        if key not in furthest or reach.highest.constant > furthest[key].highest.constant:
            furthest[key] = reach
    if exact:
        return list(furthest.values())
    # A sum that stops at n - 1 still reads an array of n entries.
    return [
        Reach(each.lowest, Linear(max(each.highest.constant, first - 1), each.highest.terms), each.read)
        if list(each.highest.terms.values()) == [1]
        else each
        for each in furthest.values()
    ]


def whole_number(node: Node, value: float) -> int:
    if not float(value).is_integer():
        raise FormulaError(f"a size or a position must be a whole number, but this is {value:g}", at=node.span)
    return int(value)


def is_negative(number: Node) -> bool:
    """Whether it is written with a minus."""
    while number.op in (ops.floor, ops.div):
        number = number.args[0]
    return number.op is ops.neg or (ops.value_of(number) or 0) < 0
