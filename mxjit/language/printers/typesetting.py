"""Lays a tree out as mathematics. One walk serves LaTeX and MathML, which differ only in their boxes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from mxjit.language import tree
from mxjit.language.printers.printing import BIG_SIGNS, binding, number_text, sides_of_distribution, starts_with_number
from mxjit.language.tree import Call, Group, Node, Product, Reduction, Sum
from mxjit.language.vocabulary import ACCENTS

_FENCED = {"abs": ("|", "|"), "norm": ("‖", "‖"), "dot": ("⟨", "⟩"), "floor": ("⌊", "⌋"), "ceil": ("⌈", "⌉")}
_DISPLAY_NAMES = {"sigmoid": "sigma", "gamma": "Gamma", "normal_cdf": "Phi", "relu": "ReLU", "gelu": "GELU"}
_RELATIONS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
_MARKS = {"prime": "′", "star": "*"}


class Boxes(Protocol):
    """Each method returns the markup of one box. Arguments named `text` are raw; all others are markup."""

    def name(self, text: str) -> str: ...
    def number(self, text: str) -> str: ...
    def operator(self, text: str) -> str: ...
    def words(self, text: str) -> str: ...
    def row(self, boxes: Iterable[str]) -> str: ...
    def fenced(self, opener: str, inside: str, closer: str) -> str: ...
    def fraction(self, top: str, bottom: str) -> str: ...
    def root(self, inside: str, degree: str | None) -> str: ...
    def scripts(self, base: str, below: str | None, above: str | None, limits: bool = False) -> str: ...
    def accented(self, base: str, accent: str) -> str: ...
    def cases(self, rows: Sequence[tuple[str, str]]) -> str: ...
    def lines(self, lines: Sequence[str]) -> str: ...
    def located(self, box: str, node: Node) -> str: ...


@dataclass(frozen=True, slots=True)
class Typesetter:
    boxes: Boxes

    def set(self, node: Node) -> str:
        return self.boxes.located(self._box(node), node)

    def _box(self, node: Node) -> str:
        boxes = self.boxes
        match node:
            case tree.Formula(equations, declarations, conditions):
                return boxes.lines([self.set(each) for each in (*equations, *declarations, *conditions)])
            case tree.Equation() if sides := sides_of_distribution(node):
                return self._joined(sides, "∼")
            case tree.Equation(left, right, aliases):
                return self._joined(filter(None, (left, *aliases, right)), "=")
            case tree.Declaration(symbols, sizes):
                space = boxes.scripts(boxes.name("ℝ"), None, self._joined(sizes, "×") if sizes else None)
                return boxes.row([self._joined(symbols, ","), boxes.operator("∈"), space])
            case tree.Signature(name, arguments, parameters, outcome):
                parts = [self.set(outcome), boxes.operator("∣")][: 1 + bool(arguments)] if outcome else []
                parts += [self._joined(arguments, ",")]
                parts += [boxes.operator(";"), self._joined(parameters, ",")] if parameters else []
                return boxes.row([self._name(name), boxes.fenced("(", boxes.row(parts), ")")])
            case tree.Number(value):
                return self._number(value)
            case tree.Symbol(name):
                return self._name(name)
            case tree.Dots():
                return boxes.operator("⋯")
            case tree.Subscript(base):
                return boxes.scripts(self._base(base), self._subscript(node), None)
            case tree.Power(base, exponent):
                return self._raised(base, self.set(exponent))
            case tree.Transpose(operand):
                return self._raised(operand, boxes.operator("⊤"))
            case Sum(signs, terms):
                operands = (self._operand(term, 0 if isinstance(term, Reduction) else 1) for term in terms)
                parts = [box for pair in zip(map(boxes.operator, signs), operands, strict=True) for box in pair]
                return boxes.row(parts[signs[0] == "+" :])
            case Product():
                return self._product(node)
            case Group(bracket, inner):
                return boxes.fenced(bracket, self.set(inner), ")" if bracket == "(" else "]")
            case tree.Concat(separator, items):
                return boxes.fenced("[", self._joined(items, separator), "]")
            case tree.Keyword(name, value):
                return boxes.row([boxes.name(name), boxes.operator("="), self.set(value)])
            case Call("derivative", (state, variable, tree.Number(order)), defined=False):
                d, power = boxes.name("d"), self._number(order) if order > 1 else None
                top, bottom = (boxes.scripts(each, None, power) if power else each for each in (d, self.set(variable)))
                return boxes.fraction(boxes.row([top, self.set(state)]), boxes.row([d, bottom]))
            case Call("at", (Call(arguments=(state, _, tree.Number(order))), time), defined=False):
                primes = boxes.row([boxes.operator("′")] * int(order))
                return boxes.row([self._raised(state, primes), self._bracketed(time)])
            case Call("at", (state, time), defined=False):
                return boxes.row([self.set(state), self._bracketed(time)])
            case Call("integral", (body, variable, lower, upper), defined=False):
                sign = boxes.scripts(boxes.operator("∫"), self.set(lower), self.set(upper))
                return boxes.row([sign, self._operand(body, 1), boxes.name("d"), self.set(variable)])
            case Call():
                return self._call(node)
            case Reduction():
                return self._reduction(node)
            case tree.Comparison(relations, (first, *rest)):
                signs_ = (boxes.operator(_RELATIONS.get(relation, relation)) for relation in relations)
                steps = zip(signs_, map(self.set, rest), strict=True)
                return boxes.row([self.set(first), *(box for step in steps for box in step)])
            case tree.Logic(operator, operands_):
                parts = [
                    self._bracketed(each) if isinstance(each, tree.Logic) else self.set(each) for each in operands_
                ]
                return boxes.row([box for part in parts for box in (boxes.words(f" {operator} "), part)][1:])
            case tree.Cases(conditions, values, otherwise):
                whens = (boxes.row([boxes.words("if "), self.set(condition)]) for condition in conditions)
                rows = list(zip(map(self.set, values), whens, strict=True))
                return boxes.cases(rows + ([(self.set(otherwise), boxes.words("otherwise"))] if otherwise else []))
        raise TypeError(f"cannot typeset a {type(node).__name__}")

    def _joined(self, nodes: Iterable[Node], separator: str) -> str:
        return self.boxes.row([box for node in nodes for box in (self.boxes.operator(separator), self.set(node))][1:])

    def _bracketed(self, node: Node) -> str:
        return self.boxes.fenced("(", self.set(node), ")")

    def _operand(self, node: Node, least: int) -> str:
        return self._bracketed(node) if binding(node) < least and not _is_fraction(node) else self.set(node)

    def _base(self, node: Node) -> str:
        scientific = isinstance(node, tree.Number) and "e" in number_text(node.value)
        loose = binding(node) < 4 or scientific or isinstance(node, tree.Power | tree.Transpose)
        return self._bracketed(node) if loose else self.set(node)

    def _raised(self, base: Node, above: str) -> str:
        if isinstance(base, tree.Subscript):
            return self.boxes.scripts(self._base(base.base), self._subscript(base), above)
        return self.boxes.scripts(self._base(base), None, above)

    def _number(self, value: float) -> str:
        boxes = self.boxes
        digits, _, exponent = number_text(value).partition("e")
        if not exponent:
            return boxes.number(digits)
        power = boxes.scripts(boxes.number("10"), None, boxes.number(str(int(exponent))))
        return boxes.row([boxes.number(digits), boxes.operator("×"), power])

    def _name(self, name: str) -> str:
        boxes = self.boxes
        stem, _, suffix = name.rpartition("_")
        if stem and suffix in ACCENTS:
            return boxes.accented(self._name(stem), suffix)
        if stem and suffix in _MARKS:
            return boxes.row([boxes.scripts(self._name(stem), None, boxes.operator(_MARKS[suffix]))])
        if stem == "Delta":
            return boxes.row([boxes.name(stem), boxes.name(suffix)])
        if len(stem) == 1 and suffix:
            return boxes.scripts(boxes.name(stem), boxes.name(suffix), None)
        return boxes.name(name)

    def _subscript(self, node: tree.Subscript) -> str:
        if not node.indices:
            return self.boxes.name(node.label or "")
        if node.label and len(node.label) == len(node.indices) and not node.label.isdigit():
            return self.boxes.row(map(self.set, node.indices))
        return self._joined(node.indices, ",")

    def _product(self, node: Product) -> str:
        boxes, first = self.boxes, node.factors[0]
        parts = [self._part(first) if node.operators[0] == "/" else self._operand(first, binding(node))]
        for operator, factor in zip(node.operators, node.factors[1:], strict=True):
            if operator == "/":
                parts = [boxes.fraction(boxes.row(parts), self._part(factor))]
                continue
            if operator != " " or (starts_with_number(factor) and not _is_fraction(factor)):
                parts.append(boxes.operator("·" if operator in " *" else operator))
            ends_term = isinstance(factor, Reduction) and factor is node.factors[-1] and operator == " "
            parts.append(self.set(factor) if ends_term else self._operand(factor, binding(node) + 1))
        return boxes.row(parts)

    def _part(self, node: Node) -> str:
        """Above or below a fraction's bar, brackets are of no use."""
        return self.set(node.inner if isinstance(node, Group) and node.bracket == "(" else node)

    def _call(self, node: Call) -> str:
        boxes, function, first = self.boxes, "" if node.defined else node.function, node.arguments[:1]
        plain = not node.keywords and not node.label
        second = self.set(node.arguments[1]) if function in ("root", "norm", "log") and node.arguments[1:] else None
        if plain and function in ("sqrt", "root"):
            return boxes.root(self.set(first[0]), second)
        if plain and function in _FENCED:
            opener, closer = _FENCED[function]
            box = boxes.fenced(opener, self._joined(first if second else node.arguments, ","), closer)
            return boxes.scripts(box, second, None)
        if plain and function == "factorial":
            return boxes.row([self._base(first[0]), boxes.operator("!")])
        name = self._name(node.function) if node.defined else boxes.name(_DISPLAY_NAMES.get(function, function))
        base = second if function == "log" else None
        name = boxes.scripts(name, base or (boxes.name(node.label) if node.label else None), None)
        arguments = self._joined((*(first if base else node.arguments), *node.keywords), ",")
        return boxes.row([name, boxes.fenced("(", arguments, ")")])

    def _reduction(self, node: Reduction) -> str:
        boxes = self.boxes
        sign = BIG_SIGNS.get(node.operator)
        below = [] if node.implied else [self._range(each) for each in node.ranges]
        below += [self.set(node.condition)] if node.condition else []
        listed = [box for part in below for box in (boxes.operator(","), part)][1:]
        upper = next((self.set(each.upper) for each in node.ranges if each.upper), None)
        operator = boxes.operator(sign) if sign else boxes.name(node.operator)
        limits = boxes.scripts(operator, boxes.row(listed) if listed else None, upper, limits=True)
        return boxes.row([limits, self._operand(node.body, 0 if isinstance(node.body, Reduction) else 1)])

    def _range(self, node: tree.Range) -> str:
        start = [self.boxes.operator("="), self.set(node.lower)] if node.lower else []
        return self.boxes.row([self._name(node.index), *start])


def _is_fraction(node: Node) -> bool:
    return isinstance(node, Product) and node.operators[-1] == "/"
