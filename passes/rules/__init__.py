"""The rewrite rules, gathered into passes. docs/rules.md lists them."""

from __future__ import annotations

from functools import lru_cache

from mxjit.ir.graph import Graph
from mxjit.passes.rules.cancellation import CANCELLATION
from mxjit.passes.rules.canonical import SPELLINGS
from mxjit.passes.rules.exponentials import EXPONENTIALS
from mxjit.passes.rules.fusions import FUSIONS
from mxjit.passes.rules.guards import GUARDS
from mxjit.passes.rules.identities import IDENTITIES
from mxjit.passes.rules.layout import LAYOUTS
from mxjit.passes.rules.logarithms import LOGARITHMS

SIMPLIFY = IDENTITIES + LAYOUTS
CANONICAL_FORM = SIMPLIFY + SPELLINGS
# Logarithms go first: once 1 - eˣ has become expm1, log(1 - eˣ) is no longer there to be seen.
STABILITY_ROUNDS = (SIMPLIFY + LOGARITHMS + EXPONENTIALS, SIMPLIFY + CANCELLATION + FUSIONS)


def canonicalize(graph: Graph, fired: list[str] | None = None) -> Graph:
    """The graph with each sigmoid, tanh and softmax as that op, however it was spelt."""
    canonical, names = _canonical(graph)
    if fired is not None:
        fired += names
    return canonical


@lru_cache(maxsize=8)
def _canonical(graph: Graph) -> tuple[Graph, list[str]]:
    """Every question about a formula's form starts here."""
    fired: list[str] = []
    return CANONICAL_FORM(graph, fired), fired


def stabilize(graph: Graph, fired: list[str]) -> Graph:
    """Rewrite what would overflow or cancel in a graph of canonical form."""
    for rules in STABILITY_ROUNDS:
        graph = rules(graph, fired)
    return graph


def guard(graph: Graph, fired: list[str]) -> Graph:
    """Keep gradients finite wherever the value is."""
    return GUARDS(graph, fired)


def reference() -> str:
    """The tables that end docs/rules.md, each in the order in which its rules are tried."""
    sections = {
        ("Canonical form", "Rewrites"): SPELLINGS,
        ("Logarithms and exponentials", "Rewrites"): LOGARITHMS + EXPONENTIALS,
        ("Cancellation and fusion", "Rewrites"): CANCELLATION + FUSIONS,
        ("Guards", "Keeps the gradient finite at"): GUARDS,
    }
    lines = []
    for (title, column), group in sections.items():
        lines += [f"### {title}", "", f"| Rule | {column} |", "|---|---|"]
        lines += [*(f"| `{rule.name}` | {rule.summary} |" for rule in group.rules), ""]
    return "\n".join(lines)
