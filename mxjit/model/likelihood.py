"""What `y ~ Family(…)` says beyond the mean that it predicts: the family of each target, and its arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph, substitute, walk
from mxjit.ir.node import Node, at
from mxjit.ir.types import Array, Type
from mxjit.model.distributions import DISTRIBUTIONS, Distribution
from mxjit.model.evaluation import RowEvaluator, evaluation_graph
from mxjit.passes.objective import Link
from mxjit.passes.rewrite import LAYOUT


@dataclass(frozen=True)
class Likelihood:
    """Plain data, which model files hold."""

    # The family of each target.
    names: tuple[str, ...]
    # It has the inputs of the program's graph. Its results are all the families' arguments, in order.
    graph: Graph
    # Whether some targets are only limits; and for `Surv`, the column or formula that is 0 where one is.
    is_censored: bool = False
    event: str | None = None

    @property
    def families(self) -> list[Distribution]:
        return [DISTRIBUTIONS[name] for name in self.names]

    @property
    def parts(self) -> list[tuple[Distribution, list[Node]]]:
        """Each target's family and arguments. Each has the target's shape."""
        results = (node for name, node in self.graph.outputs.items() if reserved.is_result(name))
        return [(family, [next(results) for _ in family.arguments]) for family in self.families]

    def per_target(self, name: str) -> list[Node]:
        """A new data input in the shape of the targets together, as a part for each."""
        count = len(self.names)
        whole = ops.declare(name, "data", Type("f64", (count,) if count > 1 else self.parts[0][1][0].shape))
        if count == 1:
            return [whole]
        return [ops.reshaped(ops.slice_(whole, axis=0, start=place, stop=place + 1), ()) for place in range(count)]

    def loss(self) -> Graph:
        """One sample's negative log-likelihood, with its constants. It is NaN where an argument leaves its domain."""
        sides: Sequence[Node | None] = self.per_target(reserved.CENSORED) if self.is_censored else ()
        terms = []
        for place, (y, (family, arguments)) in enumerate(
            zip(self.per_target(reserved.TARGET), self.parts, strict=True)
        ):
            with at(arguments[0].span):
                side = sides[place] if sides else None
                if self.names[1:]:  # a blank cell adds nothing, and its stand-in keeps the slopes finite
                    chance = _log_chance(family, ops.select(is_known := ops.eq(y, y), y, 0.5), arguments, side)
                    terms.append(ops.select(is_known, chance, 0.0))
                else:
                    terms.append(ops.total(_log_chance(family, y, arguments, side)))
        return self.graph.giving({reserved.LOSS: -functools.reduce(ops.add, terms)})

    def at(self, values: Mapping[str, Array], inputs: Mapping[str, Array], rows: Array) -> list[Any]:
        """For each target, the distributions of these rows as one of `scipy.stats`. `values` are all but the data."""
        from scipy import stats

        return [
            family.in_scipy(stats, *(self.evaluated(each, values, inputs, rows) for each in arguments))
            for family, arguments in self.parts
        ]

    def evaluated(self, node: Node, values: Mapping[str, Array], inputs: Mapping[str, Array], rows: Array) -> Array:
        """An argument on these rows."""
        return RowEvaluator(_for_rows(self.graph, node), len(rows))(values, inputs, rows)


def links_of(parts: Iterable[tuple[Distribution, Sequence[Node]]]) -> dict[str, Link]:
    """The parameters that would take an argument out of its domain by changing sign, each with that domain's link."""
    found: dict[str, Link] = {}
    for family, arguments in parts:
        for domain, argument in zip(family.arguments.values(), arguments, strict=True):
            through = (*LAYOUT, ops.take, *((ops.mul, ops.div, ops.sqrt) if domain.link == "exp" else ()))
            closed = {node for node in walk([argument]) if node.args and node.op not in through}
            factors = (node for node in walk([argument], stop=closed) if node.attrs.get("role") == "param")
            found |= {node.attrs["name"]: link for node in factors if (link := domain.link)}
    return found


@functools.lru_cache(maxsize=16)
def _for_rows(graph: Graph, node: Node) -> Graph:
    return evaluation_graph(graph.returning({reserved.RESULT: node}))


def _log_chance(family: Distribution, y: Node, arguments: Sequence[Node], side: Node | None) -> Node:
    value = family.log_density(y, *arguments)
    if family.support.is_whole:
        value = _without_empty_counts(value, arguments)
    if side is not None and family.tail:
        is_exact = ops.eq(side, 0.0)
        # More than k is at least k + 1. An exact row's tail is not used, but must have slopes.
        limit = ops.select(is_exact, 1.0, y + ops.relu(side)) if family.support.is_whole else y
        value = ops.select(is_exact, value, family.tail(side, limit, *arguments))
    for domain, argument in zip(family.arguments.values(), arguments, strict=True):
        value = ops.select(ops.lt(argument, domain.low), math.nan, value) if domain.low > -math.inf else value
        value = ops.select(ops.lt(domain.high, argument), math.nan, value) if domain.high < math.inf else value
    return value


def _without_empty_counts(log_density: Node, arguments: Sequence[Node]) -> Node:
    """What never happened may have had no chance: 0 log 0 is 0."""
    own = walk([log_density], stop=set(arguments))
    terms = [node for node in own if node.op is ops.mul and node.args[1].op is ops.log]
    return substitute([log_density], {term: ops.select(ops.eq(term.args[0], 0.0), 0.0, term) for term in terms})[0]
