"""Each family of losses, defined once for Adam, the exact solvers, the summary and the exports.

A `Family` holds the formula of a loss and every fact about it that other code needs. A `Loss` is one member of a
family, as a fit uses and stores it: `Loss("huber", delta=0.5)`. Ask `loss.family` for a fact, as in
`loss.family.takes_classes`, and never test `loss.kind`, which is only the name to show and store. If no field
answers a question, add one here. `loss.of(prediction, target)` is the formula as IR, which the passes differentiate,
stabilise and compile, so no back end, solver or exporter writes a loss out again.

A new family is one more entry of `FAMILIES`. The likelihoods that a formula can state are in `distributions`, and those
of them that are also losses by name take their formulas from there.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mxjit.ir import ops
from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, Operand
from mxjit.ir.types import Array, Shape
from mxjit.model import distributions
from mxjit.model.program import Program
from mxjit.passes.objective import Link, head_of, with_loss


@dataclass(frozen=True)
class Family:
    """A loss, with what follows from it."""

    # What model files and `--json` call it, and what a sentence does.
    name: str
    description: str
    # (prediction, target, *its own parameters) -> each entry's loss, as the textbook writes it: the stability rules
    # make it safe to compute. None where the user writes it, and `Loss.graph` holds it.
    formula: Callable[..., Node] | None
    # Other names by which the `loss` option may ask for it.
    aliases: tuple[str, ...] = ()
    # Whether it has a parameter of its own, `Loss.delta`, in the target's units.
    has_threshold: bool = False
    # For a loss of the residual alone: new units for the target multiply it by this power of their ratio. Its best
    # parameters then follow the units, so the target may be scaled for training.
    unit_power: int | None = None
    # Whether its slope may jump where the prediction meets the target.
    may_have_corner: bool = False

    # A likelihood with no free scale has a variance, as a function of the prediction; and a link, the function in
    # which a regression ends under it. The loss's slope by what the link is applied to is prediction - target.
    variance: Callable[[Node], Node] | None = None
    link: Link | None = None
    # The terms of the log-likelihood that the loss leaves out, as a function of the target.
    constant: Callable[[Node], Node] | None = None
    # What it predicts, in the plural, and the range of that.
    predicts: str = "numbers"
    support: tuple[float, float] = (-math.inf, math.inf)
    # Whether a target is the number of a class, which picks an entry along the prediction's last axis.
    takes_classes: bool = False

    # The function of `torch.nn.functional` that computes it; for a family with a link, from the logits.
    torch: str | None = None

    @property
    def is_least_squares(self) -> bool:
        return self is SQUARED

    @property
    def is_likelihood(self) -> bool:
        return self.variance is not None or self is STATED

    @property
    def is_robust(self) -> bool:
        """Whether it says nothing of the noise, and may have corners or no curvature."""
        return not (self.is_least_squares or self.is_likelihood)

    @property
    def is_written(self) -> bool:
        return self.formula is None

    @property
    def predicts_probabilities(self) -> bool:
        return self.support == (0, 1)

    @property
    def predicts_counts(self) -> bool:
        return self.support == (0, math.inf)

    @property
    def sigma_power(self) -> int:
        """A row whose standard deviation is sigma counts for 1 / sigma to this power."""
        return self.unit_power or 2

    def check_takes_sigma(self) -> None:
        if self.is_likelihood:
            raise OptionError(f"sigma cannot go with the {self.name} loss, which sets each point's variance itself")

    def check_target(self, target: Array) -> None:
        """Refuse a target outside the support. Noise may carry a proportion a little outside."""
        if self is BERNOULLI and (furthest := np.abs(target - 0.5)).max(initial=0) > 1:
            raise DataError(
                f"{self.description} needs a target from 0 to 1, but it reaches {target.flat[furthest.argmax()]:g}",
                help="for k successes in n trials, write k ~ Binomial(n, p)",
            )
        if not self.predicts_probabilities and (lowest := target.min(initial=math.inf)) < self.support[0]:
            raise DataError(f"{self.description} needs {self.predicts}, but the target goes down to {lowest:g}")


def _huber(y: Node, target: Node, delta: Operand) -> Node:
    gap = ops.abs_(y - target)
    return ops.select(ops.le(gap, delta), 0.5 * gap**2, delta * (gap - 0.5 * delta))


def _cross_entropy(y: Node, target: Node) -> Node:
    """The target is a class's number, or else has the prediction's shape and gives each class's share."""
    last = y.rank - 1
    if target.shape == y.shape:
        return -ops.total(ops.select(ops.eq(target, 0.0), 0.0, target * ops.log(y)), [last])
    chosen = ops.eq(ops.iota(size=ops.extent(y, last), dtype=y.dtype), ops.with_unit_axes(target, [last]))
    return -ops.total(ops.select(chosen, ops.log(y), 0.0), [last])


SQUARED = Family(
    "squared", "squared error", lambda y, target: (y - target) ** 2, ("mse", "l2"), unit_power=2, torch="mse_loss"
)
ABSOLUTE = Family(
    "absolute",
    "absolute error",
    lambda y, target: ops.abs_(y - target),
    ("mae", "l1"),
    unit_power=1,
    may_have_corner=True,
    torch="l1_loss",
)
HUBER = Family("huber", "Huber's loss", _huber, has_threshold=True, unit_power=2)
POISSON = Family(
    "poisson",
    "the Poisson loss",
    lambda y, target: -distributions.POISSON.kernel(target, y),
    variance=lambda y: y,
    link="exp",
    constant=distributions.POISSON.constant,
    predicts="counts",
    support=(0, math.inf),
)
BERNOULLI = Family(
    "bce",
    "binary cross-entropy",
    lambda y, target: -distributions.BERNOULLI.kernel(target, y),
    variance=lambda y: y * (1.0 - y),
    link="sigmoid",
    predicts="probabilities",
    support=(0, 1),
    torch="binary_cross_entropy_with_logits",
)
CATEGORICAL = Family(
    "cross_entropy",
    "cross-entropy",
    _cross_entropy,
    ("ce",),
    variance=lambda y: y * (1.0 - y),
    link="softmax",
    predicts="probabilities",
    support=(0, 1),
    takes_classes=True,
    torch="cross_entropy",
)
WRITTEN = Family("custom", "the given loss", None, may_have_corner=True)
# That of `y ~ Family(…)`, which the program holds as its objective.
STATED = Family("likelihood", "the negative log-likelihood", None)

FAMILIES = {each.name: each for each in (SQUARED, ABSOLUTE, HUBER, POISSON, BERNOULLI, CATEGORICAL, WRITTEN, STATED)}
# The families by each name that the `loss` option takes.
SPELLINGS = {name: each for each in FAMILIES.values() if not each.is_written for name in (each.name, *each.aliases)}


@dataclass(frozen=True)
class Loss:
    """A family with the values of its own parameters. This is plain data, which model files hold."""

    kind: str
    # The threshold, where the family has one. NaN leaves it open, for the solver to settle.
    delta: float = 1.0
    # For a written loss: a graph from (prediction, target) to one output.
    graph: Graph | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.kind]

    @property
    def has_open_threshold(self) -> bool:
        return math.isnan(self.delta)

    def of(self, prediction: Node, target: Node, delta: Node | None = None) -> Node:
        """Each entry's loss. Given `delta`, the threshold is that node and not a constant."""
        formula = self.family.formula
        if formula is None:
            assert self.graph is not None
            return self.graph.inline([prediction, target])[0]
        return formula(prediction, target, *([delta or self.delta] if self.family.has_threshold else []))

    def target_shape(self, result: Shape) -> Shape:
        """A target is floats in the result's shape, or one class's number as a float."""
        return result[:-1] if self.family.takes_classes else result

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        """The loss on a target divided by `scale`, and the factor that turns it into the loss on the target itself."""
        assert self.family.unit_power is not None
        return replace(self, delta=self.delta / scale), scale**self.family.unit_power


def loss_for(link: Link | None) -> Loss:
    """The likelihood that goes with a link, or with none the squared error."""
    return Loss(next(each.name for each in FAMILIES.values() if each.link == link))


def natural_loss(sample: Graph) -> Loss:
    """The loss that the formula's last activation calls for."""
    return loss_for(head_of(sample))


def sample_loss(program: Program, loss: Loss | None = None) -> Graph:
    """The program's own objective, or else its result under this loss or the natural one."""
    return program.objective or with_loss(program.graph, loss or natural_loss(program.graph))
