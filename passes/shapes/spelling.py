"""Untyped graphs as fully bracketed text, for explanations and messages."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from mxjit.ir import notation, ops
from mxjit.ir.node import Node, Op

BRIEF_LENGTH = 40
BRIEF_DEPTH = 5

_INFIX = {
    ops.add: "+", ops.sub: "-", ops.mul: "*", ops.div: "/", ops.pow_: "^", notation.power: "^", notation.matmul: "@",
    ops.lt: "<", ops.le: "<=", ops.eq: "==", ops.and_: "and", ops.or_: "or",
}  # fmt: skip
_CHAINS: tuple[set[Op], ...] = ({ops.add, ops.sub}, {ops.mul})
_SPELLINGS = {ops.select: "where", notation.merge_heads: "concat"}
_SILENT = (notation.shaped, notation.tabulate, notation.steps)


def brief(node: Node, names: Mapping[Node, str], depth: int = BRIEF_DEPTH) -> str:
    """A name for a value: the user's own, or its expression, cut short."""
    if node in names:
        return names[node]
    if not depth and node.args:
        return "…"
    operands = () if node.op in (notation.history, notation.system) else node.args
    text = spell(node, [brief(arg, names, depth - 1) for arg in operands], names)
    return text if len(text) <= BRIEF_LENGTH else text[:BRIEF_LENGTH] + "…"


def spell(node: Node, texts: Sequence[str], names: Mapping[Node, str]) -> str:
    """One node, given the text of its operands."""
    continues = node.op in _INFIX and any(node.op in chain and node.args[0].op in chain for chain in _CHAINS)
    operands = [
        f"({text})" if _is_compound(arg, names) and not (continues and place == 0) else text
        for place, (arg, text) in enumerate(zip(node.args, texts, strict=False))
    ]
    attrs = node.attrs
    if node.op in _INFIX:
        return ("^" if _INFIX[node.op] == "^" else f" {_INFIX[node.op]} ").join(operands)
    if node.op in _SILENT:
        return texts[0]
    if node.op is ops.const:
        return _number(attrs["value"])
    if "name" in attrs:
        return str(attrs["name"])
    match node.op:
        case ops.neg:
            return f"-{operands[0]}"
        case notation.product:
            return (" " if attrs["sign"] == " " else f" {attrs['sign']} ").join(operands)
        case notation.transposed:
            return f"{operands[0]}ᵀ"
        case notation.joined:
            return f"[{(attrs['separator'] + ' ').join(texts)}]"
        case notation.element:
            return f"{operands[0]}[{', '.join(texts[1:])}]"
        case notation.sliced if "parts" in attrs:
            return f"chunk({texts[0]}, {texts[1]}, {attrs['parts']})"
        case notation.sliced:
            axis = attrs["axis"]
            before, after = ("…, ", ", :" * (-1 - axis)) if axis < 0 else (":, " * axis, "")
            return f"{operands[0]}[{before}{texts[1]}:{texts[2]}{after}]"
        case notation.magnitude:
            return f"|{texts[0]}|" + "^2" * bool(attrs["squared"])
        case notation.previous:
            return f"{attrs['state']}[{texts[0]} {'-+'[attrs['lag'] < 0]} {abs(attrs['lag'])}]"
        case notation.lookup:
            return f"{operands[0]}[{texts[1]}]"
        case notation.history | notation.current:
            return str(attrs["state"])
        case notation.recurrence | notation.system:
            return ""
        case notation.solution:
            return f"{attrs['state']}({texts[1]})"
        case notation.integral | notation.root:
            return f"{node.op.name.removeprefix('notation.')}[{_range(node.args[1], names)}]({texts[0]})"
        case notation.reduce:
            return f"{attrs['function']}[{', '.join(_range(index, names) for index in node.args[1:])}]({texts[0]})"
    name = attrs.get("function") or _SPELLINGS.get(node.op, node.op.name.removeprefix("notation."))
    name = "sum" if name == "norm" else name
    name = f"{name}_pool" if node.op is notation.pool else name
    usual = {"axis": -1 if node.op is notation.along else None, "dilation": 1, "groups": 1, "transposed": False}
    shown = (key for key in ("heads", "rate", "k", "stride", "padding", *usual) if attrs.get(key) is not None)
    options = [f"{key}={attrs[key]}" for key in shown if attrs[key] != usual.get(key)]
    return f"{name}({', '.join([*texts, *options])})"


def _is_compound(node: Node, names: Mapping[Node, str]) -> bool:
    while node.op in _SILENT and node not in names:
        node = node.args[0]
    compound = node.op in _INFIX or node.op in (ops.neg, notation.product) or (ops.value_of(node) or 0) < 0
    return compound and node not in names


def _range(index: Node, names: Mapping[Node, str]) -> str:
    bounds = "..".join(brief(bound, names) for bound in index.args)
    return f"{index.attrs['name']} = {bounds}" if bounds else str(index.attrs["name"])


def _number(value: float) -> str:
    return {math.pi: "π", math.e: "e"}.get(value) or f"{value:.12g}"
