"""Choose the sizes that nothing fixes: the result's from the task, the others from `hidden`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mxjit.ir import notation, ops
from mxjit.ir.errors import OptionError, ShapeError, Span
from mxjit.ir.graph import dependents, walk
from mxjit.ir.node import Node
from mxjit.ir.types import Shape
from mxjit.passes.objective import Head
from mxjit.passes.shapes.linear import Linear, Size
from mxjit.passes.shapes.lookups import lookups_by_input, symbol_behind
from mxjit.passes.shapes.sizes import SizeConstraints
from mxjit.passes.shapes.spelling import brief
from mxjit.reading.algebra.cues import ACTIVATIONS
from mxjit.reading.algebra.foreign import Probe
from mxjit.reading.algebra.forms import parameter_stem
from mxjit.reading.rules import STRUCTURE, guess, rule

DEFAULT_CLASSES = 2


@dataclass(frozen=True)
class Task:
    """What the caller asks of the sizes that the formula leaves open."""

    hidden: Sequence[int] = (64,)
    outputs: int | None = None
    result_shape: tuple[int, ...] | None = None
    # What turns the formula's value into probabilities.
    head: Head | None = None
    # Like `outputs`, but a result whose size the formula fixes may have any other.
    outputs_if_free: int | None = None
    # The rows of the tables that each input is looked up in, or that have a row for each step of a free length.
    levels: Mapping[str, int] = field(default_factory=dict)
    probe: Probe | None = None

    def check(self, shape: Shape, place: Span | None) -> None:
        gives, wanted = f"the formula gives {_amount(shape)}", self.result_shape
        if wanted is not None and shape != wanted:
            help = "reduce it with a sum, a mean or a product such as wᵀx" if not wanted else None
            raise ShapeError(f"{gives}, but {_amount(wanted)} is needed", at=place, help=help)
        if wanted is None and self.outputs not in (None, (shape or (1,))[-1]):
            raise ShapeError(f"{gives}, but {self.outputs} outputs are needed", at=place)


def _amount(shape: Shape) -> str:
    return f"a result of {' × '.join(map(str, shape))} numbers per sample" if shape else "one number per sample"


def choose_tables(sizes: SizeConstraints, task: Task) -> Task:
    """The tables of one input have as many rows as each other, unless stated. Gives what is left of the task."""
    rest = task
    for name, lookups in lookups_by_input(sizes.graph).items():
        stated = (sizes.solver.value(sizes.shapes[node.args[0]][0]) for node in lookups)
        known = task.levels.get(name) or next(filter(None, stated), None)
        for node in lookups:
            is_learnt = (table := symbol_behind(node.args[0])) is not None and table.attrs["role"] == "param"
            if not (known or is_learnt):  # `outputs` counts the classes that a label picks from
                rest = replace(task, outputs=None)
            _count_rows(sizes, node, known or (None if is_learnt else task.outputs or task.outputs_if_free), is_learnt)
    for node in (node for node in sizes.graph.nodes if "first_rows" in node.attrs):
        if isinstance(length := sizes.dim(sizes.ranges.of[node.args[1]].count), str):
            _count_rows(sizes, node, task.levels.get(length), True)
    return rest


def _count_rows(sizes: SizeConstraints, read: Node, count: int | None, is_learnt: bool) -> None:
    rows, table = sizes.shapes[read.args[0]][0], brief(read.args[0], sizes.graph.names)
    if not sizes.solver.is_free(rows):
        return
    if not count:
        help = f"give it a shape, as in shapes={{'{table}': (1000, 32)}}" if is_learnt else "pass outputs=…"
        raise ShapeError(f"nothing says how many rows of {table} there are to pick from", at=read.span, help=help)
    sizes.solver.equate(rows, Linear(count))
    sizes.solver.catch_up()


def choose_result(sizes: SizeConstraints, result: Node, task: Task) -> bool:
    """Fix a free last axis of the result. Tells whether that axis is just a holder for one number."""
    shape, solver = sizes.shapes[result], sizes.solver
    if not shape or not solver.is_free(shape[-1]):
        return False
    wanted = task.outputs if task.result_shape is None else (task.result_shape or (task.outputs or 1,))[-1]
    wanted = wanted or task.outputs_if_free
    unknowns = solver.simplified(shape[-1]).terms.keys()
    widths = (sizes.number(node) for node in sizes.graph.nodes if node.attrs.get("hidden"))
    if any(unknowns & solver.simplified(width).terms.keys() for width in widths):
        return False
    if wanted is None and _ends_in_softmax(result):
        wanted = _two_classes(result)
    elif wanted is None and (
        _is_sum(solver.simplified(shape[-1])) or any(unknowns & solver.simplified(s).terms.keys() for s in sizes.inner)
    ):
        return False
    elif wanted is None:
        wanted = _result_is_one_number(result)
    if len(unknowns) == 1:
        solver.equate(shape[-1], Linear(wanted))
        solver.catch_up()
    return solver.value(shape[-1]) == 1


def choose_hidden(sizes: SizeConstraints, widths: Sequence[int]) -> None:
    chosen: list[str] = []
    for node, size in _candidates(sizes):
        if not sizes.solver.is_free(size):
            continue
        if node.attrs.get("kind") == "time":
            raise ShapeError(
                f"nothing says how many steps {node.attrs['name']} takes",
                at=node.span,
                help="read an input at each step, as in x_t, or give the last step a number, as in T = 10",
            )
        width = widths[min(len(chosen), len(widths) - 1)]
        unknowns = list(sizes.solver.simplified(size).terms)
        is_sum = len(unknowns) > 1 if node.op is notation.index else _is_sum(sizes.solver.simplified(size))
        if is_sum or not sizes.solver.equate(size, Linear(width)):
            for unknown in unknowns:
                sizes.solver.equate(Linear(0, {unknown: 1}), Linear(width))
        sizes.solver.catch_up()
        chosen.append(brief(node, sizes.graph.names))
        if node.op is notation.index:
            _open_range_is_hidden(node, width)
    if len(widths) not in (1, len(chosen)):
        found = f"{len(chosen)} free sizes" + (f", those of {'; '.join(chosen)}" if chosen else "")
        raise OptionError(f"hidden lists {len(widths)} sizes, but the formula has {found}")


@rule(STRUCTURE, "y = softmax(W x)", "y = softmax(W x); W ∈ ℝ^{2 × d}", leaves="y = σ(W x)")
def _two_classes(result: Node) -> int:
    """A softmax whose size nothing gives has two classes."""
    guess(f"softmax has {DEFAULT_CLASSES} classes", "pass outputs=… for more", result.span, warn=True)
    return DEFAULT_CLASSES


@rule(STRUCTURE, "y = W x", "y = W x; W ∈ ℝ^{1 × d}", leaves="y = W x + x")
def _result_is_one_number(result: Node) -> int:
    """Any other result whose size nothing gives is one number."""
    # In `a tanh(W x)`, the writer may well mean many units, and a weight for each.
    scaled = (node for node in walk([result]) if node.op is ops.mul and any(map(parameter_stem, node.args)))
    one_unit = any(arg.op in ACTIVATIONS and arg.op is not ops.sigmoid for node in scaled for arg in node.args)
    hidden = one_unit and sum(node.op is notation.matmul for node in walk([result])) == 1
    otherwise = "write its coefficient as aᵀ for a hidden layer, or " if hidden else ""
    guess("the result is one number", f"{otherwise}pass outputs=… for more", result.span, warn=hidden)
    return 1


@rule(STRUCTURE, "y = Σ_k a_k x^k", "y = Σ_{k=1}^4 a_k x^k", leaves="y = Σ_k a_k x_k")
def _open_range_is_hidden(index: Node, width: int) -> None:
    """An index whose end nothing gives takes `hidden` values."""
    otherwise = "give the upper bound a number, or pass hidden=…"
    guess(f"{index.attrs['name']} takes {width} values", otherwise, index.span)


def _is_sum(size: Size) -> bool:
    """Whether a free size is that of several joined parts."""
    return sum(size.terms.values()) > 1 or len(size.terms) > 1 or size.constant > 0


def _candidates(sizes: SizeConstraints) -> Iterator[tuple[Node, Size]]:
    """The widths that a reader calls hidden, from the input on; then every size."""
    nodes = sizes.graph.nodes
    data = dependents(nodes, (node for node in nodes if node.op in notation.STATES or node.attrs.get("role") == "data"))
    for node in nodes:
        if node.op in (notation.matmul, notation.convolve, notation.lookup) and node in data:
            yield from ((node, size) for size in sizes.shapes[node])
        elif node.op is notation.reduce:
            yield from ((index, sizes.ranges.of[index].count) for index in node.args[1:])
    for node in nodes:
        if node.op is notation.index:
            yield node, sizes.ranges.of[node].count
        elif node.op is notation.size:
            yield node, sizes.number(node)
        yield from ((node, size) for size in sizes.shapes[node])


def _ends_in_softmax(result: Node) -> bool:
    while result.op in (notation.shaped, notation.tabulate, ops.log):
        result = result.args[0]
    if result.op is ops.div:
        total = result.args[1]
        return total.op in (notation.reduce, notation.collapse) and total.args[0].op is ops.exp
    return result.attrs.get("function") in ("softmax", "log_softmax")
