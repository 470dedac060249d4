"""The tree as text that parses back, and as an indented dump."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from mxjit.language import tree
from mxjit.language.tree import Node, Product, Reduction, Sum
from mxjit.language.vocabulary import EVENT, GREEK, KEYWORDS, STATED, SYMBOL_FUNCTIONS, function_named, is_wordlike

BIG_SIGNS = {"sum": "∑", "prod": "∏"}
_LETTER = f"(?:[A-Za-z]|{'|'.join(GREEK)})"
_SAFE_NAME = re.compile(rf"{_LETTER}(?:_hat|_tilde|_bar)?|[A-Z][a-z]{{2,}}[A-Za-z]*|[a-z]{{3,}}(_[a-z]{{3,}})\w*")
_SAFE_FUNCTION = re.compile(r"[A-Za-z]+(?:_[0-9]+|_[A-Za-z]+)?")


def to_text(node: Node, *, bracketed: bool = True) -> str:
    """Plain text that shows every grouping, or, if not `bracketed`, only those that precedence does not give."""
    return _Printer(bracketed).text(node)


def number_text(value: float) -> str:
    plain = repr(float(value)).removesuffix(".0")
    if plain.isdecimal() and len(plain) > 7 and plain.endswith("000"):  # a rounded fit has no more digits to show
        digits = plain.rstrip("0")
        return f"{digits[0]}.{digits[1:]}".removesuffix(".") + f"e{len(plain) - 1}"
    return "∞" if value == float("inf") else plain


def starts_with_number(node: Node) -> bool:
    """Whether the node's digits would run into those of a factor before it."""
    while isinstance(node, tree.Power | Product):
        node = node.base if isinstance(node, tree.Power) else node.factors[0]
    return isinstance(node, tree.Number)


def sides_of_distribution(equation: tree.Equation) -> tuple[Node, Node] | None:
    """What stands before and after the `~`, if the equation states a distribution."""
    left, call = equation.left, equation.right
    if not (isinstance(call, tree.Call) and call.function in STATED and left):
        return None
    # An event stands in a bracket, which around a comparison is an indicator.
    events = [tree.children(each.value)[0] for each in call.keywords if each.name == EVENT]
    right = replace(call, function=STATED[call.function].name, keywords=())
    return tree.Call("Surv", (left, *events)) if events else left, right  # type: ignore[arg-type]


def binding(node: Node) -> int:
    """How tightly the node holds together: 0 for a sum, up to 4 for what never needs brackets."""
    match node:
        case Product(operators):
            return 3 if operators[0] == " " else 1 if operators[0] in "⊙⊗" else 2
        case Sum() | Reduction():
            return 0
    return 4


@dataclass(frozen=True, slots=True)
class _Printer:
    bracketed: bool

    def text(self, node: Node) -> str:
        match node:
            case tree.Formula(equations, declarations, conditions):
                return self._listed((*equations, *declarations, *conditions), "; ")
            case tree.Equation() if sides := sides_of_distribution(node):
                return self._listed(sides, " ~ ")
            case tree.Equation(tree.Symbol(name), right, ()) if name.isalpha() and name not in KEYWORDS:
                return f"{name} = {self.text(right)}"
            case tree.Equation(left, right, aliases):
                return self._listed(filter(None, (left, *aliases, right)), " = ")
            case tree.Declaration(symbols, sizes):
                shape = " × ".join(self._operand(size, 2) for size in sizes)
                return f"{self._listed(symbols)} ∈ ℝ" + (f"^{{{shape}}}" if sizes else "")
            case tree.Signature(name, arguments, parameters, outcome):
                inside = " | ".join(filter(None, (self.text(outcome) if outcome else "", self._listed(arguments))))
                return f"{_function_name(name)}({'; '.join(filter(None, (inside, self._listed(parameters))))})"
            case tree.Number(value):
                return number_text(value)
            case tree.Symbol(name):
                return _name(name)
            case tree.Dots():
                return "…"
            case tree.Subscript(base):
                return f"{self._base(base)}_{self._subscript(node)}"
            case tree.Power(base, tree.Number(value)) if value in (2, 3):
                return self._base(base) + "²³"[int(value) - 2]
            case tree.Power(base, exponent):
                return f"{self._base(base)}^{{{self.text(exponent)}}}"
            case tree.Transpose(operand):
                return f"{self._base(operand)}ᵀ"
            case Sum(signs, terms):
                parts = (self._operand(term, 0 if isinstance(term, Reduction) else 1) for term in terms)
                text = " ".join(f"{sign} {part}" for sign, part in zip(signs, parts, strict=True))
                return text[2:] if signs[0] == "+" else "-" + text[2:]
            case Product():
                return self._product(node)
            case tree.Group(bracket, inner):
                return f"({self.text(inner)})" if bracket == "(" else f"[{self.text(inner)}]"
            case tree.Concat(separator, items):
                return f"[{self._listed(items, separator + ' ')}]"
            case tree.Keyword(name, value):
                return f"{name}={self.text(value)}"
            case tree.Call("derivative", (state, variable, tree.Number(order)), defined=False):
                power = f"^{{{order:.0f}}}" if order > 1 else ""
                return f"d{power}{self.text(state)}/d{self.text(variable)}{power}"
            case tree.Call("at", (tree.Call(arguments=(state, _, tree.Number(order))), time), defined=False):
                return self.text(state) + "'" * int(order) + f"({self.text(time)})"
            case tree.Call("at", (state, time), defined=False):
                return f"{self.text(state)}({self.text(time)})"
            case tree.Call(function, arguments, keywords, label, defined):
                name = _function_name(function) if defined else "Γ" if function == "gamma" else function
                return f"{name}{f'_{{{label}}}' if label else ''}({self._listed((*arguments, *keywords))})"
            case Reduction():
                return self._reduction(node)
            case tree.Comparison(relations, (first, *rest)):
                steps = (f" {relation} {self.text(each)}" for relation, each in zip(relations, rest, strict=True))
                return self.text(first) + "".join(steps)
            case tree.Logic(operator, operands):
                return f" {operator} ".join(f"({self.text(operand)})" for operand in operands)
            case tree.Cases(conditions, values, otherwise):
                rows = [
                    f"{self.text(each)} if {self.text(when)}" for when, each in zip(conditions, values, strict=True)
                ]
                return "{" + "; ".join(rows + ([f"{self.text(otherwise)} otherwise"] if otherwise else [])) + "}"
        raise TypeError(f"cannot print a {type(node).__name__}")

    def _listed(self, nodes: Iterable[Node], separator: str = ", ") -> str:
        return separator.join([self.text(node) for node in nodes])

    def _operand(self, node: Node, least: int) -> str:
        return f"({self.text(node)})" if binding(node) < (4 if self.bracketed else least) else self.text(node)

    def _base(self, node: Node) -> str:
        return f"({self.text(node)})" if isinstance(node, tree.Power | tree.Transpose) else self._operand(node, 4)

    def _product(self, node: Product) -> str:
        parts = [self._operand(node.factors[0], binding(node))]
        for operator, left, right in zip(node.operators, node.factors, node.factors[1:], strict=False):
            text = self._operand(right, 4 if operator == "/" else binding(node) + 1)
            if operator != " ":
                parts += [operator, text]
            elif _would_fuse(left, text):
                parts.append(f"{{{text[1:-1] if binding(right) < 4 or isinstance(right, tree.Group) else text}}}")
            else:
                parts.append(text)
        return " ".join(parts)

    def _subscript(self, node: tree.Subscript) -> str:
        label = node.label or ""
        if not node.indices:
            return (
                f"{{{label}}}"
                if label.isalpha() and (is_wordlike(label) or function_named(label))
                else f"{{`{label}`}}"
            )
        spelt = "".join(map(self.text, node.indices))
        is_word = spelt in GREEK or spelt in KEYWORDS or is_wordlike(spelt) or function_named(spelt)
        text = (
            spelt
            if spelt.isalpha() and len(spelt) == len(node.indices) and not is_word
            else self._listed(node.indices, ",")
        )
        if label and label != text.replace(",", "" if "_" not in label else "_") and label.isalnum():
            text = spelt  # W_{12j}
        return text if len(text) == 1 else f"{{{text}}}"

    def _reduction(self, node: Reduction) -> str:
        same_bounds = len({(each.lower is None, each.upper) for each in node.ranges}) <= 1
        below = [] if node.implied else [self._range(each, same_bounds) for each in node.ranges]
        below += [self.text(node.condition)] if node.condition else []
        upper = node.ranges[0].upper if node.ranges and same_bounds else None
        scripts = (f"_{{{', '.join(below)}}}" if below else "") + (f"^{{{self.text(upper)}}}" if upper else "")
        return f"{BIG_SIGNS.get(node.operator, node.operator)}{scripts} {self._operand(node.body, 1)}"

    def _range(self, node: tree.Range, upper_elsewhere: bool) -> str:
        if node.lower and node.upper and not upper_elsewhere:
            return f"{self.text(node.lower)} <= {node.index} <= {self.text(node.upper)}"
        return f"{node.index}={self.text(node.lower)}" if node.lower else node.index


def _would_fuse(left: Node, right: str) -> bool:
    """Whether the reader would take two neighbours for a call or a name, as in `sigma (x + 1)`."""
    name = tree.name_of(left) or ""
    return name in SYMBOL_FUNCTIONS and right[0] in "(["


def _name(name: str) -> str:
    if re.fullmatch(f"Delta_{_LETTER}", name):
        return "Δ" + GREEK.get(name[6:], name[6:])
    if re.fullmatch(f"{_LETTER}_(prime|star)", name):
        return name
    is_safe = _SAFE_NAME.fullmatch(name) and not function_named(name) and name not in KEYWORDS
    return name if is_safe or re.fullmatch('"[^"]*"', name) else f"`{name}`"


def _function_name(name: str) -> str:
    return name if _SAFE_FUNCTION.fullmatch(name) else f"`{name}`"


def dump(node: Node) -> str:
    """One node to a line, with its children indented under it."""
    return "\n".join(_lines(node, ""))


def _lines(node: Node, indent: str) -> Iterator[str]:
    details = (_detail(name, getattr(node, name)) for name in tree.field_names(node) if name != "text")
    yield " ".join([indent + type(node).__name__, *filter(None, details)])
    for child in tree.children(node):
        yield from _lines(child, indent + "  ")


def _detail(name: str, value: object) -> str:
    if isinstance(value, bool):
        return name if value else ""
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, tuple):
        return " ".join("juxtaposed" if item == " " else item for item in value if isinstance(item, str))
    return value if isinstance(value, str) else ""
