"""What a family says of itself agrees with its formula, and the formula with SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

from mxjit.ir import ops
from mxjit.ir.interpreter import evaluate
from mxjit.model.family import FAMILIES, Loss, loss_for
from mxjit.passes.objective import linked
from tests.samples import data, graph_of, numeric_gradient

LIKELIHOODS = [family for family in FAMILIES.values() if family.variance]
Z, T = data("z", 3), data("t", 3)
POINT = {"z": np.array([0.3, -1.2, 0.9]), "t": np.array([0.0, 1.0, 0.0])}
DENSITIES = {
    "poisson": (np.array([0.0, 4, 31]), lambda t, mean: stats.poisson.logpmf(t, mean).sum()),
    "bce": (POINT["t"], lambda t, mean: stats.bernoulli.logpmf(t, mean).sum()),
    "cross_entropy": (POINT["t"], lambda t, mean: stats.multinomial.logpmf(t, 1, mean)),
}


def value(node, inputs=POINT):
    return evaluate(graph_of(node), inputs)["result"]


@pytest.mark.parametrize("family", LIKELIHOODS, ids=lambda family: family.name)
def test_a_likelihood_is_scipys(family):
    mean, (target, density) = linked(Z, family.link), DENSITIES[family.name]
    loss = ops.total(Loss(family.name).of(mean, T)) - (ops.total(family.constant(T)) if family.constant else 0.0)
    assert value(loss, POINT | {"t": target}) == pytest.approx(-density(target, value(mean)))


@pytest.mark.parametrize("family", LIKELIHOODS, ids=lambda family: family.name)
def test_a_link_and_a_variance_go_with_their_loss(family):
    assert loss_for(family.link).family is family
    mean = linked(Z, family.link)
    slopes = numeric_gradient(graph_of(Loss(family.name).of(mean, T)), "result", POINT, "z")
    np.testing.assert_allclose(slopes, value(mean - T), rtol=1e-6)
    first = numeric_gradient(graph_of(ops.element(mean, 0, 0)), "result", POINT, "z")[0]
    assert first == pytest.approx(value(family.variance(mean))[0])


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.unit_power])
def test_a_loss_of_the_residual_follows_the_targets_units(name):
    loss = Loss(name, delta=0.5)
    scaled, factor = loss.in_units_of(7.0)
    np.testing.assert_allclose(factor * value(scaled.of((Z - 2.0) / 7.0, (T - 2.0) / 7.0)), value(loss.of(Z, T)))
