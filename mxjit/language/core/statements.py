"""The statements of an explicit text. Their expressions are nodes of the syntax tree."""

from __future__ import annotations

from dataclasses import dataclass

from mxjit.language import tree
from mxjit.language.tree import Expr, Node, Range, Symbol


@dataclass(frozen=True, slots=True)
class Declaration(Node):
    """`parameter W ∈ ℝ^{4 × 3}, starting at 1`. Its `clauses` go by their first word."""

    role: str
    symbol: Symbol
    sizes: tuple[Expr, ...]
    clauses: tuple[tree.Keyword, ...]


@dataclass(frozen=True, slots=True)
class Definition(Node):
    """`u[i] = … for i = 1..3`."""

    symbol: Symbol
    positions: tuple[Expr, ...]
    value: Expr
    ranges: tuple[Range, ...]

    def as_equation(self) -> tree.Equation:
        left = tree.Subscript(self.symbol, None, self.positions, span=self.symbol.span)
        return tree.Equation(left if self.positions else self.symbol, self.value, span=self.span)


@dataclass(frozen=True, slots=True)
class Loop(Node):
    steps: Range
    backwards: bool
    body: tuple[Declaration | Definition | Loop, ...]

    @property
    def states(self) -> list[str]:
        """Those that its body declares, for the loops within it."""
        return [each.symbol.name for each in self.body if isinstance(each, Declaration)]


@dataclass(frozen=True, slots=True)
class System(Node):
    """`solve over t from 0`. The equations in its body are the rates, with a call of `derivative` on their left."""

    variable: Symbol
    origin: Expr
    options: tuple[tree.Keyword, ...]
    body: tuple[Definition | tree.Equation, ...]


@dataclass(frozen=True, slots=True)
class Target(Node):
    """The `which is log(y), so y = exp(u)` of a result u that is a function of what is to be predicted."""

    forward: Expr
    symbol: Symbol
    inverse: Expr


@dataclass(frozen=True, slots=True)
class Model(Node):
    statements: tuple[Declaration | Definition | Loop | System, ...]
    results: tuple[Symbol, ...]
    target: Target | None
    # The conditions on the parameters.
    requirements: tuple[tree.Comparison, ...] = ()
    # The column, or the formula in columns, that is 0 where the target is censored on the right.
    event: str | None = None

    def as_formula(self, text: str) -> tree.Formula:
        """The equations alone, to be typeset."""
        nodes = (node.as_equation() if isinstance(node, Definition) else node for node in tree.walk(self))
        return tree.Formula(tuple(each for each in nodes if isinstance(each, tree.Equation)), text=text, span=self.span)
