"""Each family against SciPy, as the compiler rewrites it, in the middle and far out in both tails."""

import numpy as np
import pytest
from scipy import special, stats

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.model.distributions import DISTRIBUTIONS
from mxjit.model.likelihood import Likelihood
from mxjit.passes.gradients import differentiate
from mxjit.passes.graphs import forward_graph

pytestmark = pytest.mark.filterwarnings("ignore:Error in function boost")

PEERS = {
    "Normal": (stats.norm, [(0, 1), (1e6, 1e-2)]),
    "LogNormal": (lambda m, s: stats.lognorm(s, scale=np.exp(m)), [(0, 1), (-8, 3)]),
    "Laplace": (stats.laplace, [(0, 1), (-40, 0.01)]),
    "StudentT": (stats.t, [(1.5, 0, 1), (7, -3, 20), (3000, 1, 0.1)]),
    "Exponential": (lambda r: stats.expon(scale=1 / r), [(1,), (1e-5,)]),
    "Gamma": (lambda k, r: stats.gamma(k, scale=1 / r), [(0.3, 2), (1, 1), (4.7, 0.1), (900, 3)]),
    "Weibull": (lambda k, s: stats.weibull_min(k, scale=s), [(0.5, 3), (1, 1), (12, 1e4)]),
    "Beta": (stats.beta, [(0.5, 3), (1, 4), (300, 40)]),
    "Bernoulli": (stats.bernoulli, [(0.3,), (1e-12,)]),
    "Binomial": (stats.binom, [(12, 0.3), (5000, 0.02)]),
    "Poisson": (stats.poisson, [(0.01,), (4,), (2500,)]),
    "NegBin": (lambda m, t: stats.nbinom(t, t / (t + m)), [(3, 0.4), (80, 12), (5, 250), (20, 1e5)]),
}
CHANCES = np.array([1e-15, 1e-9, 1e-3, 0.1, 0.3, 0.5])


def log_chance(name, side):
    """From the arguments and the target, to the log-likelihood and its slope by each argument."""
    inputs = tuple(ops.declare(each, "data", Type("f64")) for each in DISTRIBUTIONS[name].arguments)
    arguments = Graph(inputs, {reserved.result(number): each for number, each in enumerate(inputs, 1)})
    loss = forward_graph(Likelihood((name,), arguments, is_censored=side != 0).loss(), "f64")
    graph = differentiate(loss, reserved.LOSS, DISTRIBUTIONS[name].arguments)

    def run(y, values):
        given = {each.attrs["name"]: np.full(len(y), value) for each, value in zip(inputs, values, strict=True)}
        found = evaluate(graph, {**given, reserved.TARGET: y, reserved.CENSORED: np.full(len(y), side)})
        return [-each for each in found.values()]

    return run


def points(peer, family):
    y = np.concatenate([peer.ppf(CHANCES), peer.isf(CHANCES)])
    return y[family.support.holds(y)]


def test_every_family_has_a_peer():
    assert PEERS.keys() == {name for name, each in DISTRIBUTIONS.items() if not each.quasi_variance}


@pytest.mark.parametrize("name", PEERS)
def test_the_density_the_mean_and_the_scipy_form_agree_with_scipy(name):
    family, (make, cases), run = DISTRIBUTIONS[name], PEERS[name], log_chance(name, 0)
    for values in cases:
        peer = make(*values)
        y = points(peer, family)
        # Where the density itself underflows.
        y = np.append(y, [each for each in (y.max() * 40, y.min() / 1e30) if family.support.holds(each)])
        y = y[y <= peer.support()[1]]
        expected = peer.logpmf(y) if family.support.is_whole else peer.logpdf(y)
        y, expected = y[np.isfinite(expected)], expected[np.isfinite(expected)]
        np.testing.assert_allclose(run(y, values)[0], expected, rtol=1e-9, atol=1e-9)
        mean = Graph((), {"mean": family.mean(*map(ops.number, values))})
        assert evaluate(mean, {})["mean"] == pytest.approx(peer.mean(), rel=1e-12)
        np.testing.assert_allclose(family.in_scipy(stats, *values).cdf(y), peer.cdf(y), rtol=1e-9)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("name", [name for name in PEERS if DISTRIBUTIONS[name].tail])
def test_the_chance_of_a_censored_target_and_its_slopes_agree_with_scipy(name, side):
    family, (make, cases), run = DISTRIBUTIONS[name], PEERS[name], log_chance(name, side)

    def expected(y, values):
        return make(*values).logsf(y) if side > 0 else make(*values).logcdf(y - family.support.is_whole)

    for values in cases:
        y = points(make(*values), family)
        y = y[np.isfinite(expected(y, values))]
        found, *slopes = run(y, values)
        np.testing.assert_allclose(found, expected(y, values), rtol=1e-7, atol=1e-7)
        for place, domain in enumerate(family.arguments.values()):
            size = values[place] if domain.link else values[-1]
            if not domain.is_whole:
                step = np.eye(len(values))[place] * 1e-4 * size
                difference = (expected(y, values + step) - expected(y, values - step)) / 2e-4
                np.testing.assert_allclose(slopes[place] * size, difference, rtol=1e-4, atol=1e-5)


def test_tails_keep_their_logarithms_where_the_chance_underflows():
    y = np.array([1e3])
    assert log_chance("Normal", 1)(y, (0, 1))[0] == pytest.approx(special.log_ndtr(-y), rel=1e-12)
    # Γ(3, y)/Γ(3) is e⁻ʸ (1 + y + y²/2).
    assert log_chance("Gamma", 1)(y, (3, 1))[0] == pytest.approx(-y + np.log(1 + y + y**2 / 2), rel=1e-10)


def test_a_count_of_zero_may_have_no_chance_and_an_argument_may_not_leave_its_domain():
    assert log_chance("Binomial", 0)(np.zeros(1), (5, 0))[0] == pytest.approx(0, abs=1e-15)
    assert log_chance("Poisson", 0)(np.zeros(1), (0,))[0] == 0
    assert np.isnan(log_chance("Poisson", 0)(np.zeros(1), (-1,))[0])
    assert np.isnan(log_chance("Gamma", 0)(np.ones(1), (-1.5, 1))[0])
