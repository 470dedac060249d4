"""The fx graph under construction, and what each IR node became in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

import numpy as np
import torch
from torch import fx

from mxjit.backends.fx.widening import exact_nodes, wide_nodes
from mxjit.ir import interpreter, ops
from mxjit.ir.cost import runs
from mxjit.ir.errors import BackendError, InvalidIR, Label
from mxjit.ir.graph import Graph, walk
from mxjit.ir.naming import stem_of
from mxjit.ir.node import Node
from mxjit.ir.types import Array, Dim, Shape, is_fixed
from mxjit.passes.analysis.rounding import before_rounding

TORCH_DTYPES: Final[dict[str, torch.dtype]] = {
    "f32": torch.float32,
    "f64": torch.float64,
    "i64": torch.int64,
    "bool": torch.bool,
}

# Writes the code for a node, or declines with None. Code that ends up unused is dropped.
Emitter: TypeAlias = Callable[["Writer", Node], fx.Node | None]


@dataclass(frozen=True)
class Setting:
    """What the code of a graph and that of its loops have in common."""

    device: torch.device
    may_be_half: bool
    # The dtype of half precision in which a float32 graph's inputs are known to come.
    narrow: torch.dtype | None


class Writer:
    """Each fx node keeps the IR node that it was written for as `meta["ir"]`, and any name as `meta["name"]`.

    The body of a scan `is_rounded` if its results lead to a floor or the like, and some of its inputs may be `exact`.
    """

    def __init__(self, graph: Graph, setting: Setting, is_rounded: bool = False, exact: Collection[Node] = ()) -> None:
        self.graph, self.setting = graph, setting
        self.before_rounding = before_rounding(graph, is_rounded)
        self.code = fx.Graph()
        self.attributes: dict[str, Any] = {}
        self.current: Node | None = None
        self.values = {node: self.code.placeholder(f"v{index}") for index, node in enumerate(graph.inputs)}
        for node, placeholder in self.values.items():
            placeholder.meta["ir"] = node
        self.functions = {name: self.code.placeholder(f"f{index}") for index, name in enumerate(functions_of(graph))}
        self.exact = exact_nodes(graph, exact)
        self._outputs = set(graph.outputs.values())
        self._fixed = _fixed_nodes(graph)
        self._wide = wide_nodes(graph, self.exact) if setting.may_be_half else {}
        self._left: set[Node] = set()
        self._narrow: dict[Node, fx.Node] = {}
        self._arrays: dict[Node, Array] = {}
        self._written: dict[tuple[Any, str], fx.Node] = {}

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        return self._node("call_function", function, args, kwargs)

    def method(self, name: str, *args: Any, **kwargs: Any) -> fx.Node:
        return self._node("call_method", name, args, kwargs)

    def submodule(self, module: torch.nn.Module, *args: Any, name: str = "loop") -> fx.Node:
        return self._node("call_module", self._attribute(name, module), args, {})

    def tensor(self, node: Node) -> fx.Node:
        """The node's value, in the precision of the node that is being written."""
        current = self.current
        if node in self.exact:
            keeps = current is not None and (current in self.exact or current in self._wide or current.dtype == "bool")
            return self.as_computed(node) if keeps else self._narrowed(node)
        value = self.as_computed(node)
        if node.dtype != "f32" or (node in self._wide) == (current in self._wide):
            return value
        if node in self._wide:
            return self.method("type_as", value, self._narrowed(self._wide[node]))
        return self.method("float", value)

    def as_computed(self, node: Node) -> fx.Node:
        """The node's value in its own precision. One that is the same in every call is kept as a buffer."""
        if node not in self.values:
            self.values[node] = self.buffer(self._evaluated(node))
        return self.values[node]

    def buffer(self, array: Array, dtype: torch.dtype | None = None) -> fx.Node:
        with torch.inference_mode(False):  # or autograd could never use it
            name = self._attribute("constant", torch.tensor(np.array(array), dtype=dtype, device=self.setting.device))
        return self._node("get_attr", name, (), {})

    def operand(self, node: Node) -> fx.Node | float:
        """The node's value, as a Python number if it is a constant."""
        number = ops.value_of(node)
        if number is None or node.dtype not in ("f32", "f64"):
            return self.tensor(node)
        # torch refuses a number that overflows the dtype, where the IR rounds it to infinity.
        return number * math.inf if abs(number) > torch.finfo(TORCH_DTYPES[node.dtype]).max else number

    def has(self, node: Node) -> bool:
        """Whether `tensor` can give the node's value."""
        return node in self.values or node in self._fixed

    def is_fixed(self, node: Node) -> bool:
        return node in self._fixed

    def is_private(self, node: Node) -> bool:
        """Whether the node has just one use, so that fusing it into that use repeats no work."""
        return len(self.graph.users[node]) == 1 and node not in self._outputs and node not in self._fixed

    def leave_to_kernel(self, squares: Node) -> None:
        """A kernel takes this sum of squares in its own precision, so nothing need be widened for it."""
        self._left.add(squares)
        self._wide = wide_nodes(self.graph, self.exact | self._left) if self._wide else {}

    def witness(self, dim: Dim) -> Node:
        """An input that has an axis of this symbolic size."""
        found = next((node for node in self.graph.inputs if dim in node.shape), None)
        if found is None:
            raise InvalidIR(f"no input tells the size {dim}")
        return found

    def size(self, dim: Dim) -> fx.Node | int:
        if isinstance(dim, int):
            return dim
        source = self.witness(dim)
        return self.method("size", self.values[source], source.shape.index(dim))

    def sizes(self, shape: Shape) -> tuple[fx.Node | int, ...]:
        return tuple(map(self.size, shape))

    def regrouping(self, shape: Shape) -> tuple[fx.Node | int, ...]:
        """The sizes for a reshape, which works out one of them itself. That must be the batch's, as it may be 0."""
        unsaid = min((dim for dim in shape if isinstance(dim, str)), default=None)
        return tuple(-1 if dim == unsaid and shape.count(dim) == 1 else self.size(dim) for dim in shape)

    def permuted(self, value: fx.Node, order: Sequence[int]) -> fx.Node:
        """The value with its axes in this order, by one view however often it was permuted before."""
        if "order" in value.meta:
            order, value = [value.meta["order"][axis] for axis in order], value.all_input_nodes[0]
        moved = [axis for axis, source in enumerate(order) if axis != source]
        if not moved:
            return value
        view = self.method("transpose", value, *moved) if len(moved) == 2 else self.method("permute", value, *order)
        view.meta["order"] = tuple(order)
        return view

    def finished(self) -> fx.GraphModule:
        self.current = None
        results = {name: self.tensor(node) for name, node in self.graph.outputs.items()}
        self.code.output(tuple(results.values()))
        # Only the listing reads these. A loop's results have made-up names, such as next0.
        named = [(self.values[node], name) for node, name in self.graph.names.items() if node in self.values]
        outputs = [] if self.graph.named_inputs("local") else [(value, name) for name, value in results.items()]
        for value, name in (*named, *outputs):
            if stem_of(name):
                value.meta.setdefault("name", name)
        for node in reversed(self.code.nodes):
            if not node.users and node.op not in ("placeholder", "output"):
                self.code.erase_node(node)
        module = fx.GraphModule(self.attributes, self.code)
        module.meta["functions"] = list(self.functions)
        return module

    def _narrowed(self, node: Node) -> fx.Node:
        narrow = self.setting.narrow
        if narrow is None or node.dtype != "f32" or node not in self.exact:
            return self.as_computed(node)
        if node not in self._narrow:
            self._narrow[node] = (
                self.buffer(self._evaluated(node), narrow)
                if node in self._fixed
                else self.method("to", self.values[node], narrow)
            )
        return self._narrow[node]

    def _node(self, kind: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> fx.Node:
        """The same call is written only once. All are pure but those of users' functions, which their streams part."""
        key = (target, repr((args, kwargs)))
        if key not in self._written:
            self._written[key] = self.code.create_node(kind, target, args, kwargs)
            self._written[key].meta["ir"] = self.current
        return self._written[key]

    def _attribute(self, kind: str, value: Any) -> str:
        name = f"{kind}{len(self.attributes)}"
        self.attributes[name] = value
        return name

    def _evaluated(self, root: Node) -> Array:
        with np.errstate(all="ignore"):
            for node in walk([root], stop=self._arrays):
                try:
                    self._arrays[node] = interpreter.apply(node, [self._arrays[arg] for arg in node.args])
                except MemoryError:
                    found = f"there is no memory for a constant of the shape {node.shape}"
                    raise BackendError(found, at=Label(node.span), help="use a shorter range") from None
        return self._arrays[root]


def functions_of(graph: Graph) -> list[str]:
    """The names of the user's functions that the graph calls, in the order in which its code takes them."""
    return sorted({node.attrs["function"] for node, _ in runs(graph) if node.op is ops.call})


def _fixed_nodes(graph: Graph) -> set[Node]:
    """The nodes whose values are the same in every call."""
    fixed: set[Node] = set()
    for node in graph.nodes:
        if node.op not in (ops.input_, ops.scan, ops.call) and is_fixed(node.shape) and fixed.issuperset(node.args):
            fixed.add(node)
    return fixed
