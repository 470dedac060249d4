"""What is exported of a compiled module, and is the heart of an exported fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mxjit.ir import ops, reserved
from mxjit.ir.cost import runs
from mxjit.ir.errors import OptionError
from mxjit.ir.node import Node
from mxjit.ir.types import Array, DType
from mxjit.model.adapting import served_at_any_length
from mxjit.model.fitted import FittedModel
from mxjit.model.program import Program


@dataclass(frozen=True)
class ExportedModel:
    program: Program
    params: Mapping[str, Array]
    constants: Mapping[str, Array]
    dtype: DType
    # The inputs in the order of a call.
    inputs: tuple[str, ...]
    statistics: Mapping[str, Array] = field(default_factory=dict)
    # The names in the tuple that a call returns, or none if it returns one tensor.
    results: tuple[str, ...] = ()

    @staticmethod
    def of(fit: FittedModel, dtype: DType) -> ExportedModel:
        """Where a fit masks its sequences, their length is free."""
        program, request = fit.program, fit.preparation.request
        if reserved.BLANK in program.graph.named_inputs():
            raise OptionError("a distribution of one column has no input to export a model of", help="use save")
        if fit.plain is not None and request.masked:
            program = served_at_any_length(fit.plain, request.labelled)
        if program.objective and (length := program.objective.named_inputs().get(reserved.LENGTH)):
            graph = program.graph  # which takes the same inputs as its loss, even if only that is masked
            inputs = graph.named_inputs()
            inputs.setdefault(reserved.LENGTH, length)
            program = replace(program, graph=replace(graph, inputs=tuple(inputs.values())))
        return ExportedModel(program, fit.params, fit.constants, dtype, data_inputs(program), fit.statistics)

    def __post_init__(self) -> None:
        for node, _ in runs(self.program.graph):
            if node.op is ops.call:
                raise OptionError(
                    f"cannot export a formula that calls {node.attrs['function']}, a function of your own",
                    help="define it in the formula, or hand the module to torch.export.export",
                )

    @property
    def outputs(self) -> dict[str, Node]:
        """The results, without the next values of the statistics."""
        return self.program.graph.results

    @property
    def lengths(self) -> dict[str, tuple[str, int]]:
        """For each free length, the first input that has it and the axis in a batch."""
        nodes = self.program.graph.named_inputs()
        found: dict[str, tuple[str, int]] = {}
        for name in self.inputs:
            for axis, dim in enumerate(nodes[name].shape, 1):
                if isinstance(dim, str):
                    found.setdefault(dim, (name, axis))
        return found


def data_inputs(program: Program) -> tuple[str, ...]:
    return tuple(
        name for name in program.graph.named_inputs("data") if name not in (reserved.ROW_KEY, reserved.PRESENT)
    )
