"""A formula with every role and size settled: what the front end hands to the rest of the compiler."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph, Role
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type, concrete
from mxjit.model.constraints import Constraint
from mxjit.model.likelihood import Likelihood


@dataclass(frozen=True)
class Init:
    """How a parameter starts.

    A weight or bias is drawn by its fans; `fill` sets every entry to `value`; `normal` has `value` as its deviation.
    """

    kind: Literal["weight", "bias", "fill", "normal"]
    fan_in: int = 1
    fan_out: int = 1
    value: float = 0.0


class Deferred:
    """Text that is written when it is first needed. It pickles as a string."""

    def __init__(self, write: Callable[[], str]) -> None:
        self._write = cache(write)

    def __str__(self) -> str:
        return self._write()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass(frozen=True)
class Program:
    """Plain data and IR only, so that a stored model does not depend on the reading rules."""

    formula: str
    # One sample, in f64, before any optimisation, with the output `result`. Further results and statistics follow it.
    graph: Graph
    # Of the parameters and the statistics.
    inits: Mapping[str, Init]
    # The text of `explain()`.
    explanation: str
    # The whole right side is a layer with a linear head, so the target decides between a number and class logits.
    open_head: bool = False
    # The same model in the core language. A model file of format 1 lacks it.
    explicit: Deferred | str | None = field(default=None, compare=False)
    # A loss that was read with the formula: its inputs and perhaps `row.target`, to one number `loss` and the updates.
    objective: Graph | None = None
    # The most that a free length may be, where the formula reads so many rows of a table.
    longest: Mapping[str, int] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    # What R calls each coefficient that its formula implies.
    terms: Mapping[str, str] = field(default_factory=dict)
    # Under `y ~ Family(…)`. The result is then the mean, and the objective the negative log-likelihood.
    likelihood: Likelihood | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"longest": {}, "terms": {}} | state)  # which release 0.1.0 did not pickle

    def rewritten(self, change: Callable[[Graph], Graph]) -> Program:
        """With the same change to each of its graphs."""
        objective, likelihood = self.objective and change(self.objective), self.likelihood
        likelihood = likelihood and replace(likelihood, graph=change(likelihood.graph))
        return replace(self, graph=change(self.graph), objective=objective, likelihood=likelihood)

    def of_target(self, place: int) -> Program:
        """The program for one of several targets."""
        graph = self.graph.giving({reserved.RESULT: ops.element(self.graph.outputs[reserved.RESULT], 0, place)})
        if likelihood := self.likelihood:
            arguments = {reserved.result(number): each for number, each in enumerate(likelihood.parts[place][1], 1)}
            likelihood = replace(likelihood, names=(likelihood.names[place],), graph=likelihood.graph.giving(arguments))
        return replace(self, graph=graph, objective=None, likelihood=likelihood)

    def explicit_text(self) -> str:
        if self.explicit is None:
            raise OptionError("this model was saved without its explicit text", help="compile its formula to get one")
        return str(self.explicit)

    @property
    def couplings(self) -> list[Constraint]:
        """The constraints that are more than bounds."""
        return [each for each in self.constraints if each.ends is None]

    def types(self, role: Role) -> dict[str, Type]:
        """The per-sample type of each of the formula's own symbols with this role."""
        inputs = self.graph.named_inputs(role).items()
        return {name: node.type for name, node in inputs if name not in (reserved.ROW_KEY, reserved.PRESENT)}

    def shapes(self, role: Role) -> dict[str, tuple[int, ...]]:
        """Their shapes, where no length is free."""
        return {name: concrete(each.shape) for name, each in self.types(role).items()}

    @property
    def result_shape(self) -> tuple[int, ...]:
        return concrete(self.graph.outputs[reserved.RESULT].shape)


@dataclass(frozen=True)
class Transform:
    """A left side such as `log y`. Each graph takes one f64 scalar and has the output `result`."""

    text: str
    forward: Graph
    inverse: Graph

    @property
    def takes_probability(self) -> bool:
        with np.errstate(all="ignore"):
            values = [evaluate(self.forward, {"value": value})[reserved.RESULT] for value in (0.0, 0.5, 1.0)]
        return list(np.isfinite(values)) == [False, True, False]
