"""A formula specialised to one kind of call: its graph, its code, and what lies between that code and the caller."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, fx

from mxjit.backends.fx import emit, exact_inputs, functions_of
from mxjit.backends.torch_private import unobserved
from mxjit.ir import ops, reserved
from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.types import DType, Shape, concrete, sized
from mxjit.model.family import Loss
from mxjit.model.program import Program
from mxjit.module import indices, targets
from mxjit.module.arguments import as_rows, free_lengths
from mxjit.module.compiled import Code, can_read
from mxjit.module.functions import Bound
from mxjit.module.options import Options
from mxjit.module.sources import Sizes, Source
from mxjit.module.tiers import Tiers
from mxjit.module.traces import Output, Signature, TraceRecord
from mxjit.passes import graphs, modes
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.objective import head_of, without_head
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.rules import canonicalize

DRAWS = 2**32

# Modules with equal graphs share their code, so that a user's `torch.compile` compiles a repeated block once.
_emitted: WeakValueDictionary[Hashable, fx.GraphModule] = WeakValueDictionary()


class Trace:
    """Its code takes each input's rows, any target and random keys, then parameters, statistics, constants and
    functions. It gives the results, and then the statistics' next values.
    """

    def __init__(
        self, signature: Signature, program: Program, source: Source, options: Options, record: TraceRecord
    ) -> None:
        if signature.target and len(source.results) > 1:
            raise OptionError(
                f"the formula has the results {', '.join(source.results)}, and a loss is that of one",
                help="compute the loss from what the module or its logits() returns",
            )
        self._source, self._stabilize, self._longest = source, options.stabilize, program.longest
        self._is_tuple, self.device = bool(source.results), signature.device
        # Class numbers would not survive half precision.
        self._widened = signature.dtype if signature.target and signature.dtype.itemsize < 4 else None
        self.dtype = torch.float32 if self._widened else signature.dtype
        self.objective = signature.target and targets.choose_objective(program, options.loss, signature.target)
        sample = self.objective.sample if self.objective else program.graph
        self._sample = modes.in_mode(sample, training=signature.training)
        self._result_shape = program.graph.outputs[reserved.RESULT].shape
        self.graph = self._graph(signature.output)

        types = program.types("data")
        self._shapes = {name: types[name].shape for name in source.inputs}
        self._limits = {name: None for name in source.inputs if types[name].dtype == "i64"} | {
            name: limit for name, limit in index_limits(sample).items() if name in source.inputs
        }
        exact = [node.attrs["name"] for node in exact_inputs(self.graph)] if self.dtype.itemsize < 4 else []
        self._dtypes = {name: torch.float32 if name in exact else self.dtype for name in source.inputs}
        self._dtypes |= dict.fromkeys(self._limits, torch.int64)
        self._draws = reserved.DRAW in self.graph.named_inputs()
        held = [*source.parameters, *source.statistics]
        self._held, self._moved = len(held), [held.index(name) for name in self.graph.updates]
        self._pooled = modes.pooled_axes(self._sample)
        self._functions = [(name, source.functions.index(name)) for name in functions_of(self.graph)]
        constants = self.graph.named_inputs("constant")
        self.constants = [torch.tensor(source.constants[name]).to(self.device, self.dtype) for name in constants]
        self.module = self._shared_module(self.graph)
        self.tiers = Tiers(
            self.graph, self.module.forward, self._emit, options.backend, self.dtype, self.device, record.notes.append
        )

    @property
    def is_direct(self) -> bool:
        """Whether the code takes just a call's tensors and the module's own, and gives just the result."""
        extras = self._draws, self.constants, self._widened, self._source.functions, self._moved, self._is_tuple
        return not any(extras)

    def call(self, code: Code, batch: Sizes, tensors: Sequence[Tensor], held: Sequence[Any]) -> Any:
        """Run on inputs, followed by any target, that have these leading axes, and on what the module holds."""
        count, lengths = math.prod(batch), self._lengths(tensors)
        rows = [
            as_rows(self._fed(name, tensor, lengths), count, len(shape))
            for (name, shape), tensor in zip(self._shapes.items(), tensors, strict=False)
        ]
        if self.objective is not None:
            target = targets.as_rows(tensors[-1], count, self.objective, self._result_shape, lengths)
            rows.append(target.to(self.device, self._target_dtype))
        if self._draws:
            rows += [torch.arange(count, device=self.device), torch.randint(DRAWS, (), device=self.device)]
        values = [each.float() for each in held[: self._held]] if self._widened else list(held[: self._held])
        functions = [
            Bound(name, held[self._held + place], self._widened, self.dtype) for name, place in self._functions
        ]
        if self._moved:
            self._check_pooled(count, lengths)
            for place in self._moved:  # the code may save it for the backward pass
                values[place] = values[place].clone()
        results = code(*rows, *values, *self.constants, *functions)
        if self._moved:
            results, updates = results[: -len(self._moved)], results[-len(self._moved) :]
            for place, update in zip(self._moved if count else (), updates, strict=False):
                held[place].copy_(update.detach())
        if self.objective is not None:
            return results[0].mean()
        if len(batch) != 1:
            results = tuple([result.reshape(batch + tuple(result.shape[1:])) for result in results])
        return results if self._is_tuple else results[0]

    def shortcut(self, batch: Sizes, tensors: Sequence[Tensor]) -> Callable[..., tuple[Any, ...]]:
        """The quickest way to repeat a call: a function of its tensors and then what the module holds."""
        count, lengths = len(tensors), self._lengths(tensors)
        code = self.tiers.code_for(math.prod(batch), lengths)
        is_ready = len(batch) == 1 and self.is_direct and (self.device.type == "cpu" or not self._limits)
        is_ready &= all(
            self._fits(tensor, batch + sized(shape, lengths), self._dtypes[name])
            for (name, shape), tensor in zip(self._shapes.items(), tensors, strict=False)
        )
        if is_ready and self.objective is None:
            return self._checking(code, lengths)
        if is_ready and self.objective is not None:
            shape = batch + sized(self.objective.target_shape, lengths)
            if self._fits(tensors[-1], shape, torch.int64) and code is self.tiers.eager and self._class_loss:
                return self._checking(self._class_loss, lengths)
            if self._fits(tensors[-1], shape, tensors[-1].dtype):
                return self._checking(self._mean_loss(code, self.objective.loss, lengths), lengths)
        return lambda *args: (self.call(code, batch, args[:count], args[count:]),)

    def _lengths(self, tensors: Sequence[Tensor]) -> dict[str, int]:
        return free_lengths(self._shapes, tensors[: len(self._shapes)], self._longest)

    def _limit(self, name: str, lengths: Mapping[str, int]) -> int | None:
        limit = self._limits[name]
        return lengths[limit] if isinstance(limit, str) else limit

    def _fed(self, name: str, tensor: Tensor, lengths: Mapping[str, int]) -> Tensor:
        if name in self._limits:
            return indices.as_integers(name, tensor, self._limit(name, lengths)).to(self.device)
        return tensor.to(self.device, self._dtypes[name])

    @property
    def _target_dtype(self) -> torch.dtype:
        return torch.int64 if self.graph.inputs[len(self._shapes)].dtype == "i64" else self.dtype

    def _check_pooled(self, count: int, lengths: Mapping[str, int]) -> None:
        if count == 1 and any(all(size == 1 for size in sized(axes, lengths)) for axes in self._pooled):
            raise DataError(
                "a batch's statistics need more than one value for each channel, but this batch has one",
                help="call eval() to use the running statistics, or drop a last batch of one row",
            )

    def _fits(self, tensor: Tensor, shape: Shape, dtype: torch.dtype) -> bool:
        return (tensor.shape, tensor.dtype, tensor.device) == (shape, dtype, self.device)

    def _checking(self, code: Code, lengths: Mapping[str, int]) -> Code:
        limits = {name: self._limit(name, lengths) for name in self._limits}
        checks = [(place, name, limit) for place, name in enumerate(self._shapes) if (limit := limits.get(name))]

        def checked(*args: Tensor) -> tuple[Tensor, ...]:
            for place, name, limit in checks:
                if can_read(args[place]):
                    indices.check_rows(name, args[place], limit)
            return code(*args)

        return checked if checks else code

    def _mean_loss(self, code: Code, loss: Loss, lengths: Mapping[str, int]) -> Code:
        position, dtype = len(self._shapes), self._target_dtype
        result_shape = concrete(sized(self._result_shape, lengths))

        def mean_loss(*args: Tensor) -> tuple[Tensor]:
            targets.check_values(args[position], loss, result_shape)
            return (code(*args[:position], args[position].to(dtype), *args[position + 1 :])[0].mean(),)

        return mean_loss

    @cached_property
    def _class_loss(self) -> Code | None:
        """Eagerly, picking each row's class in the IR takes eight calls of torch, and its own cross-entropy one."""
        by_class = self.objective and self.objective.loss.family.takes_classes
        if not (by_class and self._stabilize and self.device.type == "cpu" and head_of(self._sample) == "softmax"):
            return None
        with unobserved():
            logits, position = self._shared_module(self._graph("logits")).forward, len(self._shapes)
        return lambda *args: (
            targets.cross_entropy(logits(*args[:position], *args[position + 1 :])[0], args[position]),
        )

    def _graph(self, output: Output) -> Graph:
        """The batched graph, with its inputs in the order in which the code takes them."""
        dtype, pipeline, source = ir_dtype(self.dtype), Pipeline(self._stabilize), self._source
        if output == "loss" and self.objective:
            loss = None if reserved.LOSS in self._sample.outputs else self.objective.loss
            graph = graphs.loss_graph(self._sample, loss, dtype, pipeline)
        else:
            sample = _without_heads(self._sample) if output == "logits" else self._sample
            graph = graphs.forward_graph(sample, dtype, pipeline)
        inputs = graph.named_inputs()
        added = [name for name in (reserved.TARGET, reserved.ROW_KEY, reserved.DRAW) if name in inputs]
        order = [*source.inputs, *added, *source.parameters, *source.statistics, *graph.named_inputs("constant")]
        moved = {name: ops.detach(node) for name, node in graph.updates.items()}
        return Graph(tuple(inputs[name] for name in order), graph.results | moved)

    def _shared_module(self, graph: Graph) -> fx.GraphModule:
        key = (str(graph), self.device, self.dtype)
        module = _emitted[key] = _emitted.get(key) or self._emit(graph)
        return module

    def _emit(self, graph: Graph) -> fx.GraphModule:
        with unobserved():
            return emit(graph, self.device, dtype=self.dtype)


def ir_dtype(dtype: torch.dtype) -> DType:
    return "f64" if dtype == torch.float64 else "f32"


def _without_heads(sample: Graph) -> Graph:
    """Each result before its last sigmoid or softmax."""
    canonical = canonicalize(sample)
    alone = {
        name: without_head(canonical.returning({reserved.RESULT: node})) for name, node in canonical.results.items()
    }
    return canonical.giving({name: graph.outputs[reserved.LOGITS] for name, graph in alone.items()})
