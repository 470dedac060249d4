"""A formula specialised to one kind of call, and the bounded cache of these."""

from __future__ import annotations

import math
import re
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias
from weakref import WeakValueDictionary

import torch
from torch import Tensor, fx

from mxjit.backends.fx import emit
from mxjit.backends.torch_private import unobserved
from mxjit.ir import ops, reserved
from mxjit.ir.errors import doubt
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import DType
from mxjit.model.family import Loss
from mxjit.model.program import Program
from mxjit.module import targets
from mxjit.module.arguments import as_rows
from mxjit.module.compiled import Code
from mxjit.module.options import Options
from mxjit.module.sources import Sizes, Source
from mxjit.module.tiers import Tiers
from mxjit.passes import graphs
from mxjit.passes.objective import head_of
from mxjit.passes.pipeline import Pipeline

Output: TypeAlias = Literal["forward", "logits", "loss"]

MAX_TRACES = 32
MAX_SHORTCUTS = 256
MAX_RECORDS = 256
DRAWS = 2**32

# Modules with equal graphs share their code, so that a user's `torch.compile` compiles a repeated block once.
_emitted: WeakValueDictionary[Hashable, fx.GraphModule] = WeakValueDictionary()


@dataclass(frozen=True)
class Signature:
    """All that a trace assumes. The batch size is no part of it."""

    output: Output
    shapes: tuple[Sizes, ...]
    dtype: torch.dtype
    device: torch.device
    dropout: bool
    target: targets.TargetType | None

    @property
    def identifier(self) -> str:
        return re.sub(r"\W", "_", str(self))

    def facts(self, inputs: Sequence[str]) -> dict[str, str]:
        facts = {"the method": self.output, "the dtype": str(self.dtype), "the device": str(self.device)}
        facts |= {f"the shape of {name}": str(shape) for name, shape in zip(inputs, self.shapes, strict=True)}
        facts["dropout"] = "on" if self.dropout else "off"
        return facts | ({"the target": "{1} of shape {0}".format(*self.target)} if self.target else {})


@dataclass
class TraceRecord:
    """Why the formula was traced, and what became of that trace."""

    number: int
    method: str
    reason: str
    # Each decision about compiling. Without any, the trace runs eagerly.
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return "; ".join([f"trace {self.number} ({self.method}): {self.reason}", *self.notes])


class Trace:
    """Code that takes each input's rows, any target and random keys, then the parameters and constants."""

    def __init__(
        self, signature: Signature, program: Program, source: Source, options: Options, record: TraceRecord
    ) -> None:
        self.shapes, self.result_shape, self.device = signature.shapes, program.result_shape, signature.device
        self.dropout = signature.dropout
        # Class numbers would not survive half precision.
        self.widens = signature.target is not None and signature.dtype.itemsize < 4
        self.dtype = torch.float32 if self.widens else signature.dtype
        self.objective = signature.target and targets.choose_objective(program, options.loss, signature.target)
        self._sample = _with_dropout(self.objective.sample if self.objective else program.graph, self.dropout)
        self._source, self._stabilize = source, options.stabilize
        self.graph = self._graph(signature.output)
        constants = self.graph.named_inputs("constant")
        self.constants = [torch.tensor(source.constants[name]).to(self.device, self.dtype) for name in constants]
        self.module = self._shared_module(self.graph)
        self.tiers = Tiers(
            self.graph, self.module.forward, self._emit, options.backend, self.dtype, self.device, record.notes.append
        )

    @property
    def is_direct(self) -> bool:
        """Whether the code takes nothing but a call's own tensors and the parameters."""
        return not (self.dropout or self.constants or self.widens)

    def call(self, code: Code, batch: Sizes, tensors: Sequence[Tensor], params: Sequence[Tensor]) -> Tensor:
        """Run on inputs, followed by any target, that have these leading axes."""
        count = math.prod(batch)
        cast = [tensor.to(self.device, self.dtype) for tensor in tensors]
        rows = [as_rows(tensor, count, shape) for tensor, shape in zip(cast, self.shapes, strict=False)]
        if self.objective is not None:
            targets.check_values(tensors[-1], self.objective.loss, self.result_shape)
            rows.append(cast[-1].reshape(count, *self.objective.target_shape))
        if self.dropout:
            rows += [torch.arange(count, device=self.device), torch.randint(DRAWS, (), device=self.device)]
        result = code(*rows, *([each.float() for each in params] if self.widens else params), *self.constants)[0]
        if self.objective is not None:
            return result.mean()
        return result if len(batch) == 1 else result.reshape(batch + self.result_shape)

    def shortcut(self, batch: Sizes, tensors: Sequence[Tensor]) -> Code:
        """The quickest way to repeat a call: a function of its tensors and then the parameters."""
        code, count = self.tiers.code_for(math.prod(batch)), len(tensors)
        is_ready = len(batch) == 1 and self.is_direct
        is_ready &= all(self._fits(each, batch + shape) for each, shape in zip(tensors, self.shapes, strict=False))
        if is_ready and self.objective is None:
            return code
        if is_ready and self.objective is not None:
            shape = batch + self.objective.target_shape
            if self._fits(tensors[-1], shape, torch.int64) and code is self.tiers.eager and self._class_loss:
                return self._class_loss
            if self._fits(tensors[-1], shape, tensors[-1].dtype):
                return self._mean_loss(code, self.objective.loss)
        return lambda *args: (self.call(code, batch, args[:count], args[count:]),)

    def _fits(self, tensor: Tensor, shape: Sizes, dtype: torch.dtype | None = None) -> bool:
        return (tensor.shape, tensor.dtype, tensor.device) == (shape, dtype or self.dtype, self.device)

    def _mean_loss(self, code: Code, loss: Loss) -> Code:
        position, result_shape, dtype = len(self.shapes), self.result_shape, self.dtype

        def mean_loss(*args: Tensor) -> tuple[Tensor]:
            targets.check_values(args[position], loss, result_shape)
            return (code(*args[:position], args[position].to(dtype), *args[position + 1 :])[0].mean(),)

        return mean_loss

    @cached_property
    def _class_loss(self) -> Code | None:
        """Eagerly, picking each row's class in the IR takes eight calls of torch, and its own cross-entropy one."""
        by_class = self.objective and self.objective.loss.family.takes_classes and len(self.result_shape) == 1
        if not (by_class and self._stabilize and self.device.type == "cpu" and head_of(self._sample) == "softmax"):
            return None
        with unobserved():
            logits, position = self._shared_module(self._graph("logits")).forward, len(self.shapes)
        return lambda *args: (
            targets.cross_entropy(logits(*args[:position], *args[position + 1 :])[0], args[position]),
        )

    def _graph(self, output: Output) -> Graph:
        """The batched graph, with its inputs in the order in which the code takes them."""
        dtype, pipeline = ir_dtype(self.dtype), Pipeline(self._stabilize)
        if output == "loss" and self.objective:
            graph = graphs.loss_graph(self._sample, self.objective.loss, dtype, pipeline)
        else:
            graph = (graphs.logits_graph if output == "logits" else graphs.forward_graph)(self._sample, dtype, pipeline)
        inputs = graph.named_inputs()
        added = [name for name in (reserved.TARGET, reserved.ROW_KEY, reserved.DRAW) if name in inputs]
        order = [*self._source.inputs, *added, *self._source.parameters, *graph.named_inputs("constant")]
        return Graph(tuple(inputs[name] for name in order), graph.outputs)

    def _shared_module(self, graph: Graph) -> fx.GraphModule:
        key = (str(graph), self.device, self.dtype)
        module = _emitted[key] = _emitted.get(key) or self._emit(graph)
        return module

    def _emit(self, graph: Graph) -> fx.GraphModule:
        with unobserved():
            return emit(graph, self.device, dtype=self.dtype)


class TraceCache:
    """Everything of a module that cannot be pickled or shared with a copy."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.traces: dict[Signature, Trace] = {}
        self.programs: dict[tuple[Sizes, ...], Program] = {}
        # How many axes belong to one sample, by the inputs' shapes after their first axis.
        self.ranks: dict[tuple[Sizes, ...], Sizes] = {}
        # By the exact shapes of a call, batch included.
        self.shortcuts: dict[Hashable, Code] = {}
        # The `kernels` of the latest trace of `forward` that takes its tensors as they are, in training mode and not.
        self.kernels: dict[bool, dict[object, Code]] = {}
        self.records: deque[TraceRecord] = deque(maxlen=MAX_RECORDS)

    def add(self, signature: Signature, inputs: Sequence[str], build: Callable[[TraceRecord], Trace]) -> Trace:
        number = self.records[-1].number + 1 if self.records else 1
        record = TraceRecord(number, signature.output, self._why(signature, inputs))
        trace = self.traces[signature] = build(record)
        setattr(self, signature.identifier, trace)
        self.records.append(record)
        if len(self.traces) > MAX_TRACES:
            oldest = next(iter(self.traces))
            del self.traces[oldest]
            self.programs.pop(oldest.shapes, None)
            delattr(self, oldest.identifier)
            self.shortcuts.clear()
            self.ranks.clear()
        if number == MAX_TRACES + 1:
            doubt(f"the formula has been traced {number} times, this time because {record.reason}; see model.traces")
        return trace

    def remember(self, key: Hashable, shortcut: Code) -> None:
        if len(self.shortcuts) >= MAX_SHORTCUTS:
            self.shortcuts.clear()
        self.shortcuts[key] = shortcut

    def _why(self, signature: Signature, inputs: Sequence[str]) -> str:
        """How the signature differs from the nearest that is cached."""
        new = signature.facts(inputs)
        olds = [old.facts(inputs) for old in reversed(self.traces) if old.output == signature.output]
        changes = ([f"{key} went from {old[key]} to {new[key]}" for key in new if old[key] != new[key]] for old in olds)
        fewest: list[str] = min(changes, key=len, default=["the first call"])
        return " and ".join(fewest)


def ir_dtype(dtype: torch.dtype) -> DType:
    return "f64" if dtype == torch.float64 else "f32"


def has_dropout(program: Program) -> bool:
    return reserved.DRAW in program.graph.named_inputs()


def _with_dropout(graph: Graph, enabled: bool) -> Graph:
    """The graph for one mode. With dropout off any draw gives the same result, so none is made."""
    fixed = [reserved.TRAINING] if enabled else [reserved.TRAINING, reserved.ROW_KEY, reserved.DRAW]

    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is ops.input_ and node.attrs["name"] in fixed:
            return ops.number(enabled, node.dtype)
        return ops.full(0.5, node.shape, node.dtype) if node.op is ops.uniform and not enabled else None

    return graph.map_bodies(lambda body: _with_dropout(body, enabled)).rewrite(visit)
