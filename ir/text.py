"""The text form of a graph: one typed value per line. Printing what was parsed gives the same text.

graph(data %x: f32[N,3], param %w: f32[3]) {
  %0 = contract %x, %w {spec="ni,i->n"} : f32[N]
  %y = add %0, 1.0 : f32[N]
  return result=%y
}
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_args

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR, Span
from mxjit.ir.graph import Graph, Role
from mxjit.ir.node import OPS, Node, Operand, at, literal_dtype
from mxjit.ir.types import NUMPY_DTYPES, SIZED, SYMBOLIC, UNKNOWN, DType, Type

T = TypeVar("T")

HEADER_WIDTH = 100
_WORD = r"[\w.+-]+"
_TOKEN = re.compile(rf'\s*(?:;[^\n]*|("(?:[^"\\]|\\.)*"|{_WORD}|\S))')
_KEYWORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Line:
    """A printed line, and the node that it defines."""

    text: str
    node: Node | None = None


def print_graph(graph: Graph, *, spans: bool = False) -> str:
    """The graph as text; with `spans`, each value ends in its place in the formula, as `@start:end`."""
    return "\n".join(line.text for line in print_lines(graph, spans=spans))


def parse_graph(text: str) -> Graph:
    """The graph that `print_graph` wrote. Types are derived afresh and checked against the text."""
    parser = _Parser(text)
    try:
        parser.expect("graph")
        graph = parser.graph()
        parser.expect("")
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InvalidIR(f"cannot parse the IR near {parser.context()!r}: {error!r}") from error
    return graph


def numbered(graph: Graph) -> Graph:
    """The graph with a name for every printed value, so that later passes do not shift the numbers."""
    return Graph(graph.inputs, graph.outputs, _names(graph, _literals(graph)))


def print_lines(graph: Graph, *, spans: bool = False, opening: str = "graph") -> list[Line]:
    literals = _literals(graph)
    names = _names(graph, literals)

    def place(node: Node) -> str:
        return f" @{node.span.start}:{node.span.end}" if spans and node.span else ""

    def operand(node: Node) -> str:
        return repr(node.attrs["value"]) if node in literals else f"%{_word(names[node])}"

    declared = [Line(f"{node.attrs['role']} {operand(node)}: {node.type}{place(node)}", node) for node in graph.inputs]
    lines = _listed(f"{opening}(", declared, ") {", "    ")
    for node in graph.nodes[len(graph.inputs) :]:
        if node in literals:
            continue
        attrs = ", ".join(f"{key}={_attribute(value, key)}" for key, value in node.attrs.items() if key != "body")
        parts = [f"  {operand(node)} =", node.op.name, ", ".join(map(operand, node.args)), attrs and f"{{{attrs}}}"]
        lines.append(Line(f"{' '.join(filter(None, parts))} : {node.type}{place(node)}", node))
        if "body" in node.attrs:
            body = print_lines(node.attrs["body"], spans=spans, opening="body")
            lines += [Line(f"    {line.text}", line.node) for line in body]
    returned = [Line(f"{_word(name)}={operand(node)}") for name, node in graph.outputs.items()]
    return [*lines, *_listed("  return ", returned, "", "    "), Line("}")]


def _listed(opening: str, items: list[Line], closing: str, indent: str) -> list[Line]:
    joined = opening + ", ".join(item.text for item in items) + closing
    if len(joined) <= HEADER_WIDTH:
        return [Line(joined)]
    rows = [Line(indent + item.text + (closing if item is items[-1] else ","), item.node) for item in items]
    return [Line(opening.rstrip()), *rows]


def _literals(graph: Graph) -> set[Node]:
    """The constants that are printed in place, because every user implies their dtype."""
    constants = {node for node in graph.nodes if node.op is ops.const} - set(graph.outputs.values())
    for node in graph.nodes:
        implied = literal_dtype([arg for arg in node.args if arg.op is not ops.const])
        constants.difference_update(arg for arg in node.args if arg.dtype != implied)
    return constants


def _names(graph: Graph, literals: set[Node]) -> dict[Node, str]:
    names = {node: str(node.attrs["name"]) for node in graph.nodes if node.op is ops.input_}
    taken = set(names.values())
    fresh = itertools.count(1 + max((int(name) for name in graph.names.values() if name.isdecimal()), default=-1))
    for node in graph.nodes:
        if node not in names and node not in literals:
            name = graph.names.get(node)
            while name is None or name in taken:
                name = str(next(fresh))
            names[node] = name
            taken.add(name)
    return names


def _word(name: str) -> str:
    return name if re.fullmatch(_WORD, name) else json.dumps(name)


def _attribute(value: Any, key: str) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(_attribute(item, key) for item in value)}]"
    if key in SIZED and isinstance(value, str):
        return value
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [*filter(None, _TOKEN.findall(text)), ""]
        self.position = 0

    def context(self) -> str:
        return " ".join(self.tokens[max(0, self.position - 8) : self.position + 2])

    def peek(self) -> str:
        return str(self.tokens[self.position])

    def take(self) -> str:
        self.position += 1
        return str(self.tokens[self.position - 1])

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ValueError(f"expected {token!r}")

    def separated(self, item: Callable[[], T], closing: str) -> Iterator[T]:
        """Items between commas, up to and including the closing token."""
        while not self.accept(closing):
            yield item()
            self.accept(",")

    def name(self) -> str:
        token = self.take()
        return str(json.loads(token)) if token.startswith('"') else token

    def graph(self) -> Graph:
        self.expect("(")
        inputs = tuple(self.separated(self.input, ")"))
        values = {node.attrs["name"]: node for node in inputs}
        self.expect("{")
        while self.accept("%"):
            name = self.name()
            self.expect("=")
            values[name] = self.definition(values)
        self.expect("return")
        outputs = dict(self.separated(lambda: self.assigned(lambda: cast(Node, self.operand(values))), "}"))
        return Graph(inputs, outputs, {node: name for name, node in values.items()})

    def input(self) -> Node:
        role = self.take()
        if role not in get_args(Role):
            raise ValueError(f"unknown role {role!r}")
        self.expect("%")
        name = self.name()
        self.expect(":")
        declared = self.type()
        with at(self.span()):
            return ops.declare(name, cast(Role, role), declared)

    def definition(self, values: dict[str, Node]) -> Node:
        op = OPS[self.take()]
        operands = []
        while self.peek() not in ("{", ":"):
            operands.append(self.operand(values))
            self.accept(",")
        attrs = dict(self.separated(lambda: self.assigned(self.attribute), "}")) if self.accept("{") else {}
        self.expect(":")
        declared, span = self.type(), self.span()
        if self.accept("body"):
            attrs["body"] = self.graph()
        with at(span):
            node = op(*operands, **attrs)
        if node.type != declared:
            raise ValueError(f"the type is {node.type}, not {declared}")
        return node

    def assigned(self, value: Callable[[], T]) -> tuple[str, T]:
        key = self.name()
        self.expect("=")
        return key, value()

    def operand(self, values: dict[str, Node]) -> Operand:
        return values[self.name()] if self.accept("%") else float(self.take())

    def attribute(self) -> Any:
        if self.accept("["):
            return tuple(self.separated(self.attribute, "]"))
        if self.peek().startswith('"') or SYMBOLIC.fullmatch(self.peek()):
            return self.name()
        token = self.take()
        if token in _KEYWORDS:
            return _KEYWORDS[token]
        return int(token) if token.lstrip("-").isdecimal() else float(token)

    def type(self) -> Type:
        if self.accept("?"):
            return UNKNOWN
        if self.accept("("):
            return Type("tuple", parts=tuple(self.separated(self.type, ")")))
        dtype = self.take()
        if dtype not in NUMPY_DTYPES or self.peek() != "[":
            raise ValueError(f"unknown type {dtype!r}")
        return Type(cast(DType, dtype), self.attribute())

    def span(self) -> Span | None:
        if not self.accept("@"):
            return None
        start = int(self.take())
        self.expect(":")
        return Span(start, int(self.take()))
