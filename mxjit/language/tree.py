"""The syntax tree: what was written, with spelling settled and meaning left to lowering.

Every node has a span into the text as the user gave it. Spans take no part in `==` or `hash`, so two
spellings of one formula give equal trees. Depth is bounded by the parser, so walks may recurse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from mxjit.ir.errors import Span

Sign = Literal["+", "-"]
# " " is juxtaposition. "·" is also \cdot and R's %*% is "@"; "⊙" is also ∘ and .*
# Only lowering tells "∗" from "*".
Operator = Literal[" ", "·", "*", "∗", "×", "@", "⊙", "⊗", "/"]
Relation = Literal["<", "<=", ">", ">=", "==", "!="]


@dataclass(frozen=True, slots=True)
class Node:
    span: Span = field(compare=False, repr=False, kw_only=True, default=Span(0, 0))


@dataclass(frozen=True, slots=True)
class Number(Node):
    """Never negative, never NaN; `∞` is `Number(inf)`."""

    value: float


@dataclass(frozen=True, slots=True)
class Symbol(Node):
    """A letter or a word with its accents: `x`, `alpha`, `Top`, `h_hat`, `x_prime`, `Delta_W`; also `e` and `pi`."""

    name: str
    bracketed: bool = field(default=False, compare=False)  # written `[S]`


@dataclass(frozen=True, slots=True)
class Subscript(Node):
    """`base_sub`, with both of its readings; lowering picks one.

    | Text | label | indices |
    |---|---|---|
    | `W_1`, `W1`, `W₁` | "1" | (1,) |
    | `W_{ij}`, `W_{i,j}`, `W[i, j]` | "ij" | (i, j) |
    | `w_{1j}`, `W_{12}` | "1j", "12" | (1, j), (12,) |
    | `V_{\\max}`, `T_\\text{env}` | "max", "env" | () |
    | `W_\\mu`, `x_{t-1}` | "mu", None | (mu,), (t - 1,) |

    The base is usually a Symbol, but `(Wx)_i` and `softmax(z)_i` occur too.
    """

    base: Expr
    label: str | None
    indices: tuple[Expr, ...]
    commas: bool = field(default=False, compare=False)  # written `W_{i,j}`
    bracketed: bool = field(default=False, compare=False)  # written `x[0]`


@dataclass(frozen=True, slots=True)
class Power(Node):
    """Any superscript: a power, but also `W^T`, `W^Q`, and `W^{(1)}` or `h^{[t-1]}`, whose exponent is a Group.

    A subscript is always inside the base, whichever was written first. Brackets that only delimit a
    plain-text exponent (`x^(2)`, `x**(a+b)`) are dropped, so a Group here was really set as a superscript.
    """

    base: Expr
    exponent: Expr


@dataclass(frozen=True, slots=True)
class Transpose(Node):
    """`^\\top`, `ᵀ`, `^\\mathsf{T}`, `.T`, and a prime after a bracket. A bare `^T` is a Power."""

    operand: Expr


@dataclass(frozen=True, slots=True)
class Sum(Node):
    """`signs[k]` stands before `terms[k]`. A negation is a Sum of one term."""

    signs: tuple[Sign, ...]
    terms: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Product(Node):
    """Factors combined from left to right; `operators[k]` stands between factors k and k + 1.

    Precedence is already in the nesting: a run of juxtaposed factors is a Product of its own, so `a·bc/de` is
    `Product(("·", "/"), (a, Product((" ",), (b, c)), Product((" ",), (d, e))))`. `\\frac{a}{b}` is `("/",)`.
    """

    operators: tuple[Operator, ...]
    factors: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Group(Node):
    """Round or square brackets around one expression. Braces leave no trace."""

    bracket: Literal["(", "["]
    inner: Expr


@dataclass(frozen=True, slots=True)
class Concat(Node):
    """`[a; b]`, `[a, b]` or `[a ‖ b]`. A matrix written out is a ";" Concat of "," Concats."""

    separator: Literal[",", ";"]
    items: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Keyword(Node):
    """`name=value` in a call. `True` and `False` are the numbers 1 and 0, and a quoted word is a Symbol."""

    name: str
    value: Expr


@dataclass(frozen=True, slots=True)
class Call(Node):
    """A function of `vocabulary.FUNCTIONS` or `LAYERS` by its canonical name, or, if `defined`, a Signature's name.

    Notations arrive as calls: `|x|` abs, `‖x‖` norm(x), `‖x‖_p` norm(x, p), `⟨a, b⟩` dot, `n!` factorial, `√x` sqrt,
    `∛x` cbrt, `log_b x` log(x, b), `⌊x⌋` floor, `(x)_+` relu, `E[x]` mean, `tan⁻¹ x` arctan, `1[x > 0]` indicator.
    The number of arguments is already checked. `label` is the subscript of `LSTM_1(x)` or `softmax_j(e_{ij})`.
    """

    function: str
    arguments: tuple[Expr, ...]
    keywords: tuple[Keyword, ...] = ()
    label: str | None = None
    defined: bool = False
    bars: bool = field(default=False, compare=False)  # written `|x|`


@dataclass(frozen=True, slots=True)
class Range(Node):
    """An index with its inclusive bounds, if it has any."""

    index: str
    lower: Expr | None = None
    upper: Expr | None = None


@dataclass(frozen=True, slots=True)
class Reduction(Node):
    """`\\sum_{i=1}^n body`. `\\sum_{i<j}` and `\\sum_{j \\ne i}` have two ranges and a condition, and a
    bare `\\sum x_i` no range. Ranges that only a condition gave are `implied`: each binds its index only if
    nothing outside does."""

    operator: Literal["sum", "prod", "max", "min", "mean", "concat", "array"]  # only lowering makes the last two
    ranges: tuple[Range, ...]
    body: Expr
    condition: Expr | None = None
    implied: bool = False


@dataclass(frozen=True, slots=True)
class Dots(Node):
    """An ellipsis, as a term of a Sum, a factor of a Product, or an item of a Concat or of arguments."""


@dataclass(frozen=True, slots=True)
class Comparison(Node):
    """A chain such as `0 < x <= 1`."""

    relations: tuple[Relation, ...]
    operands: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Logic(Node):
    operator: Literal["and", "or"]
    operands: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Cases(Node):
    """The value of the first condition that holds; also `a if c else b`. `otherwise` is None if none was given."""

    conditions: tuple[Expr, ...]
    values: tuple[Expr, ...]
    otherwise: Expr | None


@dataclass(frozen=True, slots=True)
class Signature(Node):
    """A left side with arguments: `f(x; a, b)`, `h_\\theta(x)` (named "h_theta"), `P(y=1 | x)` (arguments: x).

    A built-in applied to symbols that the right side uses (`tanh x = …`) is a Signature as well;
    otherwise (`log y = …`) it stays a Call.
    """

    name: str
    arguments: tuple[Expr, ...]
    parameters: tuple[Expr, ...] = ()
    outcome: Expr | None = None  # the `y == 1` or `y` before the bar
    semicolon: bool = field(default=False, compare=False)  # written `f(x; a)`


@dataclass(frozen=True, slots=True)
class Equation(Node):
    """`left` is None for a bare expression. In `y = f(x) = …`, `f(x)` is an alias."""

    left: Expr | Signature | None
    right: Expr
    aliases: tuple[Expr | Signature, ...] = ()


@dataclass(frozen=True, slots=True)
class Declaration(Node):
    """`W, U \\in \\mathbb{R}^{h \\times d}`. A scalar has no sizes."""

    symbols: tuple[Expr, ...]
    sizes: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Formula(Node):
    """Everything in one text, in the order written; `where` clauses are ordinary equations."""

    equations: tuple[Equation, ...]
    declarations: tuple[Declaration, ...] = ()
    # Remarks such as `x > 0` or `i = 1, …, n`, which state a domain and compute nothing.
    conditions: tuple[Expr, ...] = ()
    text: str = field(default="", compare=False, repr=False)
    # Symbols that are given a distribution or a set such as ℝ₊, each with the span of that remark.
    described: tuple[Symbol, ...] = field(default=(), compare=False, repr=False)
    # The names after a closing `return π, v`.
    results: tuple[str, ...] = field(default=(), repr=False)
    # Each coefficient that one of R's formulas implies, with the name of its term.
    terms: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)


Expr = (
    Number | Symbol | Subscript | Power | Transpose | Sum | Product | Group | Concat | Call | Reduction | Dots
    | Comparison | Logic | Cases
)  # fmt: skip

AnyNode = TypeVar("AnyNode", bound=Node)


def field_names(node: Node) -> tuple[str, ...]:
    """Every field but the span."""
    return node.__match_args__


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in field_names(node):
        value = getattr(node, name)
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple and value and isinstance(value[0], Node):
            found += value
    return found


def walk(node: Node) -> Iterator[Node]:
    """The node and everything under it, parents first, from left to right."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        if type(node) is not Symbol and type(node) is not Number:
            stack += reversed(children(node))


def deeper_than(limit: int, roots: Iterable[Node]) -> Node | None:
    """A node that lies more than so many levels down."""
    nodes = list(roots)
    for _ in range(limit):
        if not (nodes := [child for node in nodes for child in children(node)]):
            return None
    return nodes[0]


def map_children(node: AnyNode, change: Callable[[Any], Node]) -> AnyNode:
    """The node with `change` applied to each of its children."""
    if type(node) is Symbol or type(node) is Number:
        return node
    values = [getattr(node, name) for name in field_names(node)]
    for place, value in enumerate(values):
        if isinstance(value, Node):
            values[place] = change(value)
        elif type(value) is tuple and value and isinstance(value[0], Node):
            values[place] = tuple(map(change, value))
    return type(node)(*values, span=node.span)


def name_of(node: Node) -> str | None:
    """The name that a symbol has if all its scripts are labels: `W_1` for `W₁` and for `W^{(1)}`."""
    match node:
        case Symbol(name):
            return name
        case Subscript(base, str(label)) if stem := name_of(base):
            return f"{stem}_{label}"
        case Power(base, Group(_, Number(value))) if value.is_integer() and (stem := name_of(base)):
            return f"{stem}_{value:.0f}"
    return None
