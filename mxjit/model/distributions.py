"""The families that `y ~ Family(…)` may name, each defined once.

A definition is the textbook's formulas as IR. The passes differentiate, stabilise and compile them, so Adam, the exact
solvers, the standard errors and the exports all work from it. A new family is one more entry of `DISTRIBUTIONS`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.node import Node, Op
from mxjit.ir.ops import abs_, exp, lgamma, log, log1p
from mxjit.ir.types import Array, Type, broadcast_shapes
from mxjit.model import special
from mxjit.model.special import log_rising
from mxjit.passes.objective import Link

LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass(frozen=True)
class Domain:
    """The values that a target or an argument may have."""

    # What completes "… must be".
    description: str
    low: float = -math.inf
    high: float = math.inf
    has_ends: bool = False
    is_whole: bool = False

    def holds(self, values: Array) -> Array:
        below = np.less_equal if self.has_ends else np.less
        is_inside = below(self.low, values) & below(values, self.high)
        return np.asarray(is_inside & (values == np.round(values)) if self.is_whole else is_inside)

    @property
    def link(self) -> Link | None:
        """The function that takes any number into it."""
        return None if self.low < 0 else "exp" if self.high > 1 else "sigmoid"


REAL = Domain("a number")
POSITIVE = Domain("above 0", 0)
NOT_NEGATIVE = Domain("0 or more", 0, has_ends=True)
SHARE = Domain("above 0 and below 1", 0, 1)
CHANCE = Domain("from 0 to 1", 0, 1, has_ends=True)
COUNT = Domain("a whole number from 0 up", 0, has_ends=True, is_whole=True)
BINARY = Domain("0 or 1", 0, 1, has_ends=True, is_whole=True)


@dataclass(frozen=True, eq=False)
class Distribution:
    """Its functions take the target `y` where they need it, and then the arguments in order."""

    name: str
    # Other names for it, apart from case and underscores.
    spellings: str
    arguments: Mapping[str, Domain]
    support: Domain
    # The log density, but for `constant`, which has the terms in the target alone.
    kernel: Callable[..., Node]
    mean: Callable[..., Node]
    # For censored targets: log P(Y < y) where a first operand is -1, and log P(Y ≥ y) where it is 1.
    tail: Callable[..., Node] | None
    # (scipy.stats, *arguments) -> the same distribution there, for quantiles and random draws.
    in_scipy: Callable[..., Any]
    constant: Callable[[Node], Node] | None = None
    # A function of the arguments, and one of the target that scatters about it: by default the mean and the target.
    # A rough fit of the one to the other under this loss is where the search for the maximum starts.
    rough: Callable[..., tuple[Node, Node]] | None = None
    rough_loss: str = "squared"
    # The loss that is this likelihood, for a family whose one argument is its mean.
    loss: str | None = None
    # Where its last argument is a scale, and is written as a square: the scale for each unit of what is squared.
    scale_of_square: float | None = None
    # Whether the density has a corner at the target, and so no curvature that could give standard errors.
    has_corner: bool = False
    # For a quasi family, which has no likelihood: the variance but for a factor, from the arguments as arrays.
    quasi_variance: Callable[..., Array] | None = None

    def log_density(self, y: Node, *arguments: Node) -> Node:
        kernel = self.kernel(y, *arguments)
        return kernel + self.constant(y) if self.constant else kernel

    @property
    def usage(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"

    @cached_property
    def op(self) -> Op:
        """What stands for a value with this distribution until sizes are known, so that its arguments' sizes agree."""

        def reference(*arguments: Array) -> NoReturn:
            raise InvalidIR(f"{self.name} is a distribution, and has no value")

        def infer(*types: Type) -> Type:
            return Type(types[0].dtype, broadcast_shapes(*(each.shape for each in types)))

        return Op(f"notation.{self.name}", reference, infer, elementwise=True)


def _quotient(above: Node, below: Node) -> Node:
    """The mean of `Gamma(k, k/μ)` is μ itself, in which a link and a linear model then show."""
    return below.args[1] if below.op is ops.div and below.args[0] is above else above / below


NORMAL = Distribution(
    "Normal",
    "N gaussian dnorm",
    {"mu": REAL, "sigma": POSITIVE},
    REAL,
    kernel=lambda y, mu, sigma: -0.5 * ((y - mu) / sigma) ** 2.0 - log(sigma) - LOG_ROOT_TAU,
    mean=lambda mu, sigma: mu,
    tail=lambda side, y, mu, sigma: special.normal_tail(side, (y - mu) / sigma),
    in_scipy=lambda stats, mu, sigma: stats.norm(mu, sigma),
    scale_of_square=1,
)
LOG_NORMAL = Distribution(
    "LogNormal",
    "logn lnorm dlnorm",
    {"mu": REAL, "sigma": POSITIVE},
    POSITIVE,
    kernel=lambda y, mu, sigma: NORMAL.kernel(log(y), mu, sigma),
    constant=lambda y: -log(y),
    mean=lambda mu, sigma: exp(mu + 0.5 * sigma**2.0),
    tail=lambda side, y, mu, sigma: special.normal_tail(side, (log(y) - mu) / sigma),
    in_scipy=lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    rough=lambda y, mu, sigma: (mu, log(y)),
    scale_of_square=1,
)
LAPLACE = Distribution(
    "Laplace",
    "doubleexponential",
    {"mu": REAL, "scale": POSITIVE},
    REAL,
    kernel=lambda y, mu, scale: -abs_((y - mu) / scale) - log(2.0 * scale),
    mean=lambda mu, scale: mu,
    tail=lambda side, y, mu, scale: special.laplace_tail(side, (y - mu) / scale),
    in_scipy=lambda stats, mu, scale: stats.laplace(mu, scale),
    scale_of_square=math.sqrt(0.5),
    has_corner=True,
)
STUDENT = Distribution(
    "StudentT",
    "student",
    {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE},
    REAL,
    kernel=lambda y, nu, mu, sigma: (
        log_rising(0.5 * nu, 0.5) - 0.5 * (nu + 1.0) * log1p(((y - mu) / sigma) ** 2.0 / nu) - log(sigma) - LOG_ROOT_TAU
    ),
    mean=lambda nu, mu, sigma: mu,
    tail=lambda side, y, nu, mu, sigma: special.beta_tail(
        side, 2.0 * ops.asinh((y - mu) / sigma / ops.sqrt(nu)), 0.5 * nu, 0.5 * nu
    ),
    in_scipy=lambda stats, nu, mu, sigma: stats.t(nu, mu, sigma),
    scale_of_square=1,
)
EXPONENTIAL = Distribution(
    "Exponential",
    "Exp expon dexp",
    {"rate": POSITIVE},
    NOT_NEGATIVE,
    kernel=lambda y, rate: log(rate) - rate * y,
    mean=lambda rate: 1.0 / rate,
    tail=lambda side, y, rate: special.hazard_tail(side, rate * y),
    in_scipy=lambda stats, rate: stats.expon(scale=1 / rate),
    rough_loss="poisson",
)
GAMMA = Distribution(
    "Gamma",
    "dgamma",
    {"shape": POSITIVE, "rate": POSITIVE},
    POSITIVE,
    kernel=lambda y, shape, rate: shape * log(rate) + (shape - 1.0) * log(y) - rate * y - lgamma(shape),
    mean=_quotient,
    tail=lambda side, y, shape, rate: special.gamma_tail(side, log(rate) + log(y), shape),
    in_scipy=lambda stats, shape, rate: stats.gamma(shape, scale=1 / rate),
    rough=lambda y, shape, rate: (log(_quotient(shape, rate)), log(y)),
)
WEIBULL = Distribution(
    "Weibull",
    "dweibull",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE,
    kernel=lambda y, shape, scale: log(shape) + (power := shape * (log(y) - log(scale))) - exp(power),
    constant=lambda y: -log(y),
    mean=lambda shape, scale: scale * ops.gamma(1.0 + 1.0 / shape),
    tail=lambda side, y, shape, scale: special.hazard_tail(side, exp(shape * (log(y) - log(scale)))),
    in_scipy=lambda stats, shape, scale: stats.weibull_min(shape, scale=scale),
    rough=lambda y, shape, scale: (log(scale), log(y)),
)
BETA = Distribution(
    "Beta",
    "dbeta",
    {"a": POSITIVE, "b": POSITIVE},
    SHARE,
    kernel=lambda y, a, b: (a - 1.0) * log(y) + (b - 1.0) * log1p(-y) - special.log_beta(a, b),
    mean=lambda a, b: a / (a + b),
    tail=lambda side, y, a, b: special.beta_tail(side, log(y) - log1p(-y), a, b),
    in_scipy=lambda stats, a, b: stats.beta(a, b),
    rough=lambda y, a, b: (log(a) - log(b), log(y) - log1p(-y)),
)
BERNOULLI = Distribution(
    "Bernoulli",
    "bern dbern",
    {"p": CHANCE},
    BINARY,
    kernel=lambda y, p: y * log(p) + (1.0 - y) * log(1.0 - p),
    mean=lambda p: p,
    tail=None,
    in_scipy=lambda stats, p: stats.bernoulli(p),
    rough_loss="bce",
    loss="bce",
)
BINOMIAL = Distribution(
    "Binomial",
    "Bin binom dbinom",
    {"n": COUNT, "p": CHANCE},
    COUNT,
    kernel=lambda y, n, p: (
        y * log(p) + (n - y) * log(1.0 - p) + (lgamma(n + 1.0) - lgamma(n - y + 1.0) - lgamma(y + 1.0))
    ),
    mean=lambda n, p: n * p,
    tail=lambda side, y, n, p: special.beta_tail(-side, log(p) - log(1.0 - p), y, n - y + 1.0),
    in_scipy=lambda stats, n, p: stats.binom(np.rint(n).astype(np.int64), p),
    rough=lambda y, n, p: (p, y / ops.maximum(n, 1.0)),
    rough_loss="bce",
)
POISSON = Distribution(
    "Poisson",
    "pois dpois",
    {"lambda": NOT_NEGATIVE},
    COUNT,
    kernel=lambda y, rate: -(rate - y * log(rate)),
    constant=lambda y: -lgamma(y + 1.0),
    mean=lambda rate: rate,
    tail=lambda side, y, rate: special.gamma_tail(-side, log(rate), y),
    in_scipy=lambda stats, rate: stats.poisson(rate),
    rough_loss="poisson",
    loss="poisson",
)
NEGATIVE_BINOMIAL = Distribution(
    "NegBin",
    "NB negbinom negbinomial negativebinomial negbinomial2",
    {"mu": NOT_NEGATIVE, "theta": POSITIVE},
    COUNT,
    kernel=lambda y, mu, theta: log_rising(theta, y) + y * log(mu) - (theta + y) * log1p(mu / theta),
    constant=lambda y: -lgamma(y + 1.0),
    mean=lambda mu, theta: mu,
    tail=lambda side, y, mu, theta: special.beta_tail(-side, log(mu) - log(theta), y, theta),
    in_scipy=lambda stats, mu, theta: stats.nbinom(theta, theta / (theta + mu)),
    rough_loss="poisson",
)


def _quasi(family: Distribution, support: Domain, variance: Callable[..., Array]) -> Distribution:
    """The same estimates, and errors that follow the scatter. With no distribution, its quantiles are NaN."""
    return replace(
        family,
        name=f"Quasi{family.name}",
        spellings="",
        support=support,
        tail=None,
        in_scipy=lambda stats, first, *others: stats.norm(np.nan * first),
        quasi_variance=variance,
    )


_QUASI = (
    _quasi(BERNOULLI, CHANCE, lambda p: p * (1 - p)),
    _quasi(BINOMIAL, NOT_NEGATIVE, lambda n, p: n * p * (1 - p)),
    _quasi(POISSON, NOT_NEGATIVE, lambda rate: rate),
)
_CONTINUOUS = (NORMAL, LOG_NORMAL, LAPLACE, STUDENT, EXPONENTIAL, GAMMA, WEIBULL, BETA)
DISTRIBUTIONS = {each.name: each for each in (*_CONTINUOUS, BERNOULLI, BINOMIAL, POISSON, NEGATIVE_BINOMIAL, *_QUASI)}
BY_OP = {each.op: each for each in DISTRIBUTIONS.values()}
