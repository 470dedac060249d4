"""A likelihood beside its table: the family that a link or a written loss implies, and the rows that it cannot have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mxjit.data import Samples
from mxjit.ir import ops, reserved
from mxjit.ir.errors import DataError, FormulaError
from mxjit.ir.graph import Graph, dependents, substitute
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array
from mxjit.model.distributions import BERNOULLI, CHANCE, COUNT, NOT_NEGATIVE, POISSON, Distribution
from mxjit.model.family import Loss
from mxjit.model.likelihood import Likelihood
from mxjit.model.observed import Observed
from mxjit.model.program import Program
from mxjit.passes.objective import head_of
from mxjit.passes.rules import canonicalize
from mxjit.portable.cells import quoted
from mxjit.reading import Reading

_WITH_FRACTIONS = {BERNOULLI: CHANCE, POISSON: NOT_NEGATIVE}


def implied_family(reading: Reading, program: Program, samples: Samples) -> str | None:
    """That of `P(y = 1) = Φ(…)` on two labels, and of `log μ = …` on counts. A sigmoid has a loss of its own."""
    target = samples.y[samples.rows]
    if reading.is_stated or reading.transform or program.objective or target.ndim > 1 or head_of(program.graph):
        return None
    if is_distribution_function(program.graph) and BERNOULLI.support.holds(target).all():
        return BERNOULLI.name
    return POISSON.name if reading.is_linked_mean and POISSON.support.holds(target).all() else None


def is_distribution_function(sample: Graph) -> bool:
    """Whether the result goes from 0 to 1 as one of its parts goes over all the numbers, as `Φ(z)` does."""
    result = inner = canonicalize(sample).outputs[reserved.RESULT]
    while (inner.op.elementwise or inner.op is ops.reshape) and inner.op is not ops.select:
        inner, *others = (arg for arg in inner.args if arg.op is not ops.const)
        if others:
            break
        stand_in = ops.declare("z", "data", inner.type)
        function = Graph((stand_in,), {reserved.RESULT: substitute([result], {inner: stand_in})[0]})
        shape = [size if isinstance(size, int) else 1 for size in inner.shape]
        ends = [evaluate(function, {"z": np.full(shape, end)})[reserved.RESULT].flat[0] for end in (-np.inf, np.inf)]
        if ends in ([0, 1], [1, 0]):
            return True
    return False


def named_likelihood(written: Loss, target: Array) -> Loss | None:
    """The likelihood that a loss in y and ŷ spells out, but for terms in y alone, on a target that can have it."""
    assert written.graph is not None
    if any(node.shape for node in written.graph.inputs):
        return None
    prediction, observed = written.graph.inputs
    for family in (each for each in (BERNOULLI, POISSON) if each.support.holds(target).all()):
        gap = written.of(prediction, observed) + family.kernel(observed, prediction)
        graph = Graph(written.graph.inputs, {reserved.RESULT: gap})
        trials = [(0.1, 0.45, 0.8, min(7.0, family.support.high - 0.01)), sorted({0, 1, min(3, family.support.high)})]
        gaps = [
            [evaluate(graph, {"prediction": p, "target": y})[reserved.RESULT] for p in trials[0]] for y in trials[1]
        ]
        if (np.ptp(gaps, axis=1) < 1e-12).all():
            return Loss(family.loss or "")
    return None


def under_likelihood(observed: Observed, program: Program, loss_is_named: bool) -> Observed:
    """R's `glm` takes rates and proportions in place of counts, and so does a loss by name."""
    if (likelihood := program.likelihood) is None:
        return observed
    is_quasi = any(each.quasi_variance for each in likelihood.families)
    if is_quasi and likelihood.names[1:]:
        raise FormulaError("a quasi family cannot go with a second target", help="fit each by itself")
    _check_support(likelihood, observed, takes_fractions=loss_is_named or bool(program.terms))
    return replace(observed, has_likelihood=not is_quasi)


def doubts_on_counts(program: Program, loss: Loss, observed: Observed, has_weight_formula: bool) -> Iterator[str]:
    """Standard errors take a weight for so many rows, and a target for a count. A quasi family's scale themselves."""
    likelihood, rows = program.likelihood, observed.samples.rows
    if not (likelihood or program.terms) or not loss.family.is_likelihood or not observed.target.size:
        return
    if likelihood and likelihood.families[0].quasi_variance:
        return
    weights = np.ones(len(rows)) if observed.sample_weight is None else observed.sample_weight[rows]
    if likelihood is None or likelihood.families[0] in _WITH_FRACTIONS:
        if program.terms and not _are_whole(observed.target[rows].T * weights):
            yield (
                "The target is no count, though the standard errors take it for one. Give the trials or the exposure"
                " as sample_weight, or use the family quasibinomial or quasipoisson."
            )
            return
        if program.terms and not _are_whole(observed.target[rows]):  # the weights are those trials
            return
    if has_weight_formula or not _are_whole(weights):
        yield (
            "Under a distribution a weight counts as that many rows, so the standard errors depend on the scale of the"
            " weights. For rows of unequal precision, write that into the spread, as in y ~ N(μ, σ²/w)."
        )


def _are_whole(values: Array) -> bool:
    """But for the digits that a proportion was rounded to."""
    return bool(np.allclose(values, np.round(values), rtol=1e-3, atol=1e-3))


def _check_support(likelihood: Likelihood, observed: Observed, takes_fractions: bool) -> None:
    samples = observed.samples
    for place, stated in enumerate(likelihood.families):
        is_wider = takes_fractions and stated in _WITH_FRACTIONS
        family = replace(stated, support=_WITH_FRACTIONS[stated]) if is_wider else stated
        values = _target(likelihood, observed, place, samples.rows)
        is_odd = ~family.support.holds(values) & ~np.isnan(values)
        if (row := _first(is_odd, samples.rows)) is not None:
            header = samples.request.targets[place if likelihood.names[1:] else 0]
            value = values[is_odd][0]
            raise DataError(
                f"{quoted(header)} is {value:g} ({samples.where(row)}), but a target of {family.name} must be"
                f" {family.support.description}",
                help=_advice(family),
            )


def check_arguments(
    likelihood: Likelihood, observed: Observed, constants: Mapping[str, Array], inputs: Mapping[str, Array], rows: Array
) -> None:
    """An argument that holds no parameter must be in its domain on every row, and trials must reach the target."""
    graph = likelihood.graph
    learnt = dependents(graph.nodes, graph.named_inputs("param", "statistic").values())
    for place, (family, arguments) in enumerate(likelihood.parts):
        for (name, domain), node in zip(family.arguments.items(), arguments, strict=True):
            if node in learnt:
                continue
            used = Graph(tuple(each for each in graph.inputs if each not in learnt), graph.outputs)
            values = Likelihood(likelihood.names, used).evaluated(node, constants, inputs, rows)
            is_odd, wanted = ~domain.holds(values), domain.description
            if domain is COUNT and not is_odd.any():
                is_odd, wanted = values < _target(likelihood, observed, place, rows).reshape(values.shape), "at least y"
            if (row := _first(is_odd, rows)) is not None:
                where = observed.samples.where(row)
                raise DataError(
                    f"the {name} of y ~ {family.usage} is {values[is_odd][0]:g} ({where}), but must be {wanted}"
                )


def _target(likelihood: Likelihood, observed: Observed, place: int, rows: Array) -> Array:
    return np.asarray(observed.target[rows, place] if likelihood.names[1:] else observed.target[rows])


def _first(marks: Array, rows: Array) -> int | None:
    return int(rows[np.argwhere(marks)[0, 0]]) if marks.any() else None


def _advice(family: Distribution) -> str:
    if family.loss == BERNOULLI.loss:
        return "for k successes in n trials, write k ~ Binomial(n, p), or in R's way cbind(k, n - k)"
    censored = "" if family.support.is_whole else "write a value below a limit of detection as in <0.1, "
    return f"correct the cell, {censored}or choose another family"
