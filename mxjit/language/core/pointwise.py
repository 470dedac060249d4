"""The text of an op that works entry by entry, with the fewest brackets that keep its order of evaluation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from mxjit.ir import notation, ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.language.core.words import spelt

OR, AND, COMPARISON, SUM, PRODUCT, SIGNED, POWER, ATOM = range(8)

INFIX = {
    ops.or_: (" or ", OR),
    ops.and_: (" and ", AND),
    ops.lt: (" < ", COMPARISON),
    ops.le: (" <= ", COMPARISON),
    ops.eq: (" == ", COMPARISON),
    ops.not_: (" != ", COMPARISON),  # on the operands of the equality that it denies
    ops.add: (" + ", SUM),
    ops.sub: (" - ", SUM),
    ops.mul: (" * ", PRODUCT),
    ops.div: (" / ", PRODUCT),
    notation.matmul: (" @ ", PRODUCT),
    ops.pow_: ("^", POWER),
}


class Text(NamedTuple):
    text: str
    # How tightly it holds together, and how many operations are inside each other.
    binding: int = ATOM
    depth: int = 0

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def around(text: str, operands: Sequence[Text], binding: int = ATOM) -> Text:
    return Text(text, binding, 1 + max((each.depth for each in operands), default=0))


def called(function: str, operands: Sequence[Text], *others: str) -> Text:
    return around(f"{function}({', '.join([*(each.text for each in operands), *others])})", operands)


def number(value: float) -> Text:
    digits = "NaN" if math.isnan(value) else repr(float(value)).removesuffix(".0").replace("inf", "∞")
    return Text(digits, SIGNED if digits[0] == "-" else ATOM)


def pointwise(node: Node, operands: Sequence[Text]) -> Text:
    """Of a constant, an elementwise op or a matrix product."""
    if node.op is ops.const:
        return number(node.attrs["value"])
    first = operands[0]
    if node.op is ops.neg:
        is_number = node.args[0].op is ops.const  # without brackets, the sign would be the number's own
        return around(f"-({first.text})" if is_number else f"-{first.within(POWER)}", operands, SIGNED)
    if node.op not in INFIX:
        return called("where" if node.op is ops.select else node.op.name.removeprefix("notation."), operands)
    sign, binding = INFIX[node.op]
    left, right = (ATOM, ATOM) if binding == POWER else (binding, binding + 1)
    text = first.within(left) + sign + operands[1].within(right)
    return Text(text, binding, max(first.depth + (first.binding != binding), operands[1].depth + 1))


def function_text(graph: Graph, *arguments: str) -> str:
    """A function of single numbers, as an expression."""
    return _texts(graph, arguments)[graph.outputs[reserved.RESULT]].text


def condition_text(margin: Graph, relation: str) -> str:
    """That a function of single numbers lies above zero, or at it."""
    texts, result = _texts(margin, list(margin.named_inputs())), margin.outputs[reserved.RESULT]
    high, low = (texts[arg].text for arg in result.args) if result.op is ops.sub else (texts[result].text, "0")
    return f"{high} {relation} {low}"


def _texts(graph: Graph, arguments: Sequence[str]) -> dict[Node, Text]:
    texts = {node: Text(spelt(name)) for node, name in zip(graph.inputs, arguments, strict=True)}
    for node in graph.nodes[len(texts) :]:
        texts[node] = pointwise(node, [texts[arg] for arg in node.args])
    return texts
