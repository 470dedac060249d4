"""The `nn.Module` that `compile` returns."""

from __future__ import annotations

import functools
import math
import operator
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any, Self
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from mxjit import stages
from mxjit.backends.fx import TORCH_DTYPES
from mxjit.backends.torch_private import at_compile_time, unobserved
from mxjit.ir import reserved
from mxjit.ir.errors import FixedLengthError, OptionError, ShapeError, collecting_doubts, pointing_into, printable
from mxjit.ir.types import Array, Shape, Type
from mxjit.model.initial import InitOption, initial_statistics, initial_values
from mxjit.model.program import Program
from mxjit.module import arguments, targets
from mxjit.module.compiled import is_plain
from mxjit.module.functions import probe
from mxjit.module.options import Options
from mxjit.module.parameters import LazyParameters, is_blank
from mxjit.module.pickling import as_plain, from_plain
from mxjit.module.sources import Sample, Sizes, Source
from mxjit.module.tiers import kernel_key
from mxjit.module.trace import Trace, ir_dtype
from mxjit.module.traces import Output, Signature, TraceCache, TraceRecord
from mxjit.passes.modes import has_modes

REPR_WIDTH = 100

_guarded = operator.attrgetter("shape", "dtype", "device")
_placed = operator.attrgetter("dtype", "device")
_classes: WeakValueDictionary[str, type[Any]] = WeakValueDictionary()


class FormulaModule(LazyParameters):
    """A compiled formula. Its parameters have the formula's own names; its inputs go by position or by name."""

    # The inputs' shapes follow from those of the weights, so a call may bring more axes.
    _axes_assumed = False

    def __new__(cls, source: Source | None = None, *args: Any, **kwargs: Any) -> Self:
        return super().__new__(cls if source is None else _class_for(source.formula))

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self._source.formula,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        del state["_cache"]
        with collecting_doubts():
            program = None if self._shapes is None else self._program(self._shapes)
        return {"_plain": as_plain(state.pop("_source"), state.pop("_options"), program), **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = state.pop("_plain", None)
        released = {"_callables": {}, "_free": ((),) * len(state["_inputs"]), "_keys": state["_names"]}
        super().__setstate__(released | state | {"_cache": TraceCache()})  # type: ignore[no-untyped-call]
        if plain:  # release 0.1.0 pickled the objects themselves
            with unobserved():
                self._source, self._options = from_plain(plain, self._probe)

    def __init__(
        self,
        source: Source,
        options: Options,
        dtype: torch.dtype,
        device: torch.device | None,
        seed: int = 0,
        init: InitOption = None,
        values: Mapping[str, Array] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        super().__init__(source.parameters, source.statistics, dtype, device)
        self._source, self._options, self._inputs = source, options, source.inputs
        self._seed, self._init = seed, init
        self._cache = TraceCache()
        functions = functions or {}
        self._modules.update({name: each for name, each in functions.items() if isinstance(each, torch.nn.Module)})
        self._callables = {name: each for name, each in functions.items() if name not in self._modules}
        # Of all that the code takes from the module.
        self._keys = (*self._names, *source.functions)
        # For each input, the axes whose length is free in a trace, counted from the end.
        self._free = tuple(arguments.free_axes(source.known_shapes.get(name, ())) for name in source.inputs)
        # The inputs' per-sample shapes, as first settled. Later calls may change sizes, but not the number of axes.
        self._shapes: tuple[Sample, ...] | None = None
        if values is not None:
            self._materialize(values)
        if len(source.known_shapes) == len(source.inputs):
            with unobserved():
                is_sized = self._stays_free(tuple(source.known_shapes[name] for name in source.inputs))
            self._axes_assumed = is_sized and source.stated_shapes != source.known_shapes

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """The formula's result for each sample of a batch, or a tuple of its results."""
        # These are `_call`'s first steps over again, because one more Python call shows on the smallest formulas.
        if not (kwargs or is_dynamo_compiling()):
            cache = self._cache
            try:
                tensors: tuple[Any, ...] = (*args, *map(self._parameters.__getitem__, self._keys))
            except KeyError:  # pruned or parametrised, or a statistic or function
                return self._call("forward", arguments.in_order(self._inputs, args, kwargs))
            kernels = cache.kernels.get(self.training)
            if kernels and args and (code := kernels.get(kernel_key(tensors))) and (results := code(*tensors)):
                return results[0]
            try:
                placed = _placed(tensors[len(args)]) if self._names else None
                code = cache.shortcuts["forward", self.training, placed, *map(_guarded, args)]
            except (KeyError, AttributeError, TypeError):
                pass
            else:
                return code(*tensors)[0]
        return self._call("forward", arguments.in_order(self._inputs, args, kwargs))

    def logits(self, /, *args: Any, **kwargs: Any) -> Any:
        """Each result before its last sigmoid or softmax, or the result itself if it ends in neither."""
        return self._call("logits", arguments.in_order(self._inputs, args, kwargs))

    def loss(self, /, *args: Any, target: Any, **kwargs: Any) -> Tensor:
        """The batch's mean loss: that of a `~`, or cross-entropy for a sigmoid or softmax, or else squared error."""
        tensors = arguments.in_order(self._inputs, args, kwargs)
        loss: Tensor = self._call("loss", [*tensors, arguments.as_tensor("the target", target)])
        return loss

    def explain(self) -> str:
        """How the formula was read: fully bracketed, with each symbol's role and shape, and each guess."""
        return self._source.explanation if self._shapes is None else self._program(self._shapes).explanation

    def explicit(self) -> str:
        """The model in the core language, which leaves nothing to guess and is read alike by every later release."""
        return self._sized_program().explicit_text()

    def dump(self, stage: str | None = None, *, diff: bool = False, training: bool = False) -> str:
        """The text of one stage, of "all", or by default of all but the kernels. With `training`, of a whole step."""
        if self._shapes is None:
            found = self._source.first_stages(None, self._probe)
            note = "the other stages need the inputs' shapes: call the module once, or give shapes={...}"
            if training or stage not in (None, "all", *(each.name for each in found)):
                raise OptionError(f"only {' and '.join(each.name for each in found)} can be shown yet", help=note)
        else:
            found, note = self._stages(self._shapes, training), ""
        text = stages.render(found, stages.chosen(found, [] if stage is None else [stage], with_fx=True), diff=diff)
        return f"{text}\n\n; {note}" if note and stage in (None, "all") else text

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the module with its present weights as standalone PyTorch source (`.py`) or as ONNX (`.onnx`)."""
        from mxjit.outputs.export import ExportedModel, export

        program = self._sized_program()
        source, dtype = self._source, ir_dtype(self._placement()[0])
        values = [value.detach().to("cpu", TORCH_DTYPES[dtype]).numpy() for value in self._values()]
        params = dict(zip(self._names, values, strict=True))
        statistics = {name: params.pop(name) for name in source.statistics}
        export(ExportedModel(program, params, source.constants, dtype, self._inputs, statistics, source.results), path)

    def on_backend(self, backend: str) -> Self:
        """A module with these very parameters that runs on another tier."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _options=replace(self._options, backend=backend), _cache=TraceCache())
        vars(twin).pop("_compiled_call_impl", None)  # which `Module.compile` bound to the original
        return twin

    @property
    def traces(self) -> list[TraceRecord]:
        """Each time that the formula was traced, and why. A copy or an unpickled module starts with none."""
        return list(self._cache.records)

    def extra_repr(self) -> str:
        def described(name: str, shape: Sequence[int | None] | None) -> str:
            return f"{name}[{'?' if shape is None else ','.join(map(str, shape))}]".removesuffix("[]")

        params = dict(zip(self._source.parameters, self._values(), strict=False))
        shapes = {name: None if is_blank(value) else value.shape for name, value in params.items()}
        sizes = [math.prod(shape) for shape in shapes.values() if shape is not None]
        count = f"{sum(sizes):,} in all" if len(sizes) == len(shapes) else "sized by the first call"
        lines = [
            printable(self._source.formula),
            "inputs: " + ", ".join(map(described, self._inputs, self._shapes or [None] * len(self._inputs))),
            f"parameters ({count}): " + ", ".join(map(described, shapes, shapes.values())) if shapes else "",
            f"backend: {self._options.backend}",
        ]
        return "\n".join(textwrap.shorten(line, REPR_WIDTH, placeholder=" …") for line in lines if line)

    def _repr_html_(self) -> str:
        from mxjit.outputs.report.notebook import module_html

        inputs = dict(zip(self._inputs, self._shapes or [None] * len(self._inputs), strict=True))
        shapes = (None if is_blank(value) else tuple(value.shape) for value in self._values())
        return module_html(
            self._source.formula, inputs, dict(zip(self._source.parameters, shapes, strict=False)), self.explain()
        )

    def _get_name(self) -> str:
        return "Formula"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._cache.shortcuts.clear()
        return super()._apply(fn, recurse)

    def _held(self) -> list[Any]:
        """The parameters, statistics and functions."""
        functions = [self._function(name) for name in self._keys[len(self._names) :]]
        return [*self._values(), *functions]

    def _function(self, name: str) -> Any:
        return self._modules[name] if name in self._modules else self._callables[name]

    def _probe(self, name: str, types: Sequence[Type]) -> Shape:
        dtype, device = self._placement()
        return probe(name, self._function(name), types, torch.empty(0, dtype=dtype, device=device))

    def _call(self, output: Output, tensors: Sequence[Tensor]) -> Any:
        """Run on the inputs, followed for a loss by the target."""
        if is_dynamo_compiling() or not is_plain(tensors):
            trace, batch = self._guard(output, tensors)  # another tracer is at work, and sizes may be symbols
            return trace.call(trace.module.forward, batch, tensors, self._held())
        held = self._values() if len(self._keys) == len(self._names) else self._held()
        placed = _placed(held[0]) if self._names and held[0] is not None else None
        key = (output, self.training, placed, *map(_guarded, tensors))
        code = self._cache.shortcuts.get(key)
        if code is None:
            with pointing_into(self._source.formula):
                trace, batch = self._guard(output, tensors)
            code = trace.shortcut(batch, tensors)
            self._cache.remember(key, code)
            if output == "forward" and trace.is_direct:
                self._cache.kernels[self.training] = trace.tiers.kernels
            held = self._held()  # the first call may have replaced them
        return code(*tensors, *held)[0]

    def _guard(self, output: Output, tensors: Sequence[Tensor]) -> tuple[Trace, Sizes]:
        """The trace that fits a call, and the call's leading axes."""
        inputs, free = tensors[: len(self._inputs)], self._free
        if self._shapes is None or self._axes_assumed:
            tails = [arguments.last_axes(x, max(x.ndim - 1, 0), axes) for x, axes in zip(inputs, free, strict=True)]
            ranks = self._sample_ranks(tuple(tails))
        else:
            ranks = tuple([len(shape) for shape in self._shapes])
        shapes = arguments.sample_shapes(self._inputs, inputs, ranks, free)
        free_in_result = self._free_in_result(shapes, inputs[0].device) if any(free) else ()
        if free_in_result is None:
            shapes = arguments.sample_shapes(self._inputs, inputs, ranks, [()] * len(inputs))
        batch = arguments.batch_axes(self._inputs, inputs, ranks)
        target = targets.target_type(tensors[-1], batch, free_in_result or ()) if output == "loss" else None
        if is_dynamo_compiling():
            return getattr(
                self._cache, self._trace_name(output, shapes, target, self.training, inputs[0].device)
            ), batch
        return self._trace(output, shapes, target, self.training, inputs[0].device)[1], batch

    @at_compile_time
    def _sample_ranks(self, tails: tuple[Sample, ...]) -> Sizes:
        with self._cache.lock, unobserved():
            if tails not in self._cache.ranks:
                self._cache.ranks[tails] = self._source.sample_ranks(tails, self._probe)
            return self._cache.ranks[tails]

    @at_compile_time
    def _free_in_result(self, shapes: tuple[Sample, ...], device: torch.device) -> Sizes | None:
        """The result's axes of free length, or None if the formula needs a trace for each length."""
        with self._cache.lock, unobserved(), pointing_into(self._source.formula):
            self._follow(device)
            if not self._stays_free(shapes):
                return None
            result = self._program(shapes).graph.outputs[reserved.RESULT]
            return tuple(axis for axis, dim in enumerate(result.shape) if isinstance(dim, str))

    def _stays_free(self, shapes: tuple[Sample, ...]) -> bool:
        """Whether there is a program for these shapes. Once there is none, every length gets its own."""
        with suppress(FixedLengthError):
            self._program(shapes)
            return True
        self._free = ((),) * len(self._inputs)
        return False

    @at_compile_time
    def _trace_name(self, *call: Any) -> str:
        """The name of an attribute of the cache that holds the trace, which is a place that dynamo can guard."""
        return self._trace(*call)[0].identifier

    def _trace(
        self,
        output: Output,
        shapes: tuple[Sample, ...],
        target: targets.TargetType | None,
        training: bool,
        device: torch.device,
    ) -> tuple[Signature, Trace]:
        with self._cache.lock, unobserved(), pointing_into(self._source.formula):
            self._follow(device)
            program = self._program(shapes)
            if self._axes_assumed and not self._cache.traces:
                self._shapes = shapes
            signature = Signature(output, shapes, *self._placement(), training and has_modes(program.graph), target)
            return signature, self._cache.traces.get(signature) or self._cache.add(
                signature, self._inputs, lambda record: Trace(signature, program, self._source, self._options, record)
            )

    def _program(self, shapes: tuple[Sample, ...]) -> Program:
        """The program for these per-sample shapes. The first one gives the parameters their shapes and values."""
        if shapes not in self._cache.programs:
            named = dict(zip(self._inputs, shapes, strict=True))
            for name, known in self._source.known_shapes.items():
                sizes = zip(known, named[name], strict=False)
                if len(named[name]) == len(known) and any(size not in (None, given) for size, given in sizes):
                    raise ShapeError(f"each sample of {name} must have shape {known}, but has shape {named[name]}")
            program = self._source.program(named, self._probe)
            self._check_parameters(program, named)
            if any(map(is_blank, self._values())):
                self._materialize(initial_values(program, self._seed, self._init) | initial_statistics(program))
            self._cache.programs[shapes] = program
            self._shapes = self._shapes or shapes
        return self._cache.programs[shapes]

    def _sized_program(self) -> Program:
        if self._shapes is None:
            raise OptionError("the sizes are not known yet", help="call the module once, or give shapes={...}")
        return self._program(self._shapes)

    def _check_parameters(self, program: Program, shapes: Mapping[str, Sample]) -> None:
        needed = program.shapes("param") | program.shapes("statistic")
        for name, value in zip(self._names, self._values(), strict=True):
            if not is_blank(value) and value.shape != needed[name]:
                given = ", ".join(f"{each} {shape}" for each, shape in shapes.items())
                first = ", ".join(f"{each} {shape}" for each, shape in zip(shapes, self._shapes or (), strict=False))
                raise ShapeError(
                    f"samples of {given} need {name} to have shape {needed[name]}, but it has {tuple(value.shape)}",
                    help=f"the parameters were made for samples of {first}"
                    if first
                    else "give compile the same shapes, hidden and outputs as for the module that was saved",
                )

    def _stages(self, shapes: tuple[Sample, ...], training: bool) -> list[stages.Stage]:
        return stages.program_stages(
            self._program(shapes),
            self._source.first_stages(dict(zip(self._inputs, shapes, strict=True)), self._probe),
            training=training,
            loss=self._options.loss,
            dtype=ir_dtype(self._placement()[0]),
            stabilize=self._options.stabilize,
        )


def _class_for(formula: str) -> type[Any]:
    """torch.compile gives up on a function after eight variants, so each formula gets copies of the methods."""
    methods = {}
    for name in ("forward", "logits", "loss"):
        method = getattr(FormulaModule, name)
        methods[name] = functools.wraps(method)(FunctionType(method.__code__.replace(), method.__globals__))
    return _classes.setdefault(formula, type(FormulaModule.__name__, (FormulaModule,), methods))


def _blank(formula: str) -> object:
    """The one name of mxjit's that a pickled module holds."""
    return object.__new__(_class_for(formula))
