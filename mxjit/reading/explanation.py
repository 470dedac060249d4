"""The text of `explain()`: the reading fully bracketed, each symbol's role and shape, and each guess."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import printable
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import Dim
from mxjit.passes.shapes.spelling import spell
from mxjit.portable.labels import tested_label
from mxjit.reading.rules import Guess

# A longer expression that is used twice gets a line of its own.
REPEAT_LENGTH = 60
MAX_GUESSES = 40
_ROLES = {"data": "input", "param": "parameter", "constant": "constant", "statistic": "statistic"}


def explain(
    graph: Graph,
    results: Sequence[str],
    guesses: Sequence[Guess],
    shapes: Mapping[str, Sequence[Dim | None]],
    notes: Mapping[str, str],
) -> str:
    """`notes` say more about some names, or about those that the graph lacks: columns, constants and sizes."""
    roles = {name: _ROLES[node.attrs["role"]] for name, node in graph.named_inputs().items()}
    roles |= {name: "result" for name, key in zip(results, graph.outputs, strict=True) if reserved.is_result(key)}
    rows = [(name, roles.get(name, ""), _shape(shapes.get(name)), notes.get(name, "")) for name in {**roles, **notes}]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    table = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]
    doubts = list(dict.fromkeys(f"guess: {guess.chosen}; {guess.otherwise}" for guess in guesses))
    if doubts[MAX_GUESSES:]:
        doubts[MAX_GUESSES:] = [f"and {len(doubts) - MAX_GUESSES} more guesses"]
    sections = [list(_equations(graph, results)), table, doubts]
    return "\n\n".join("\n".join(map(printable, section)) for section in sections if section)


def _shape(shape: Sequence[Dim | None] | None) -> str:
    return "" if shape is None else " × ".join(str(size or "?") for size in shape) or "scalar"


def _equations(graph: Graph, results: Sequence[str]) -> Iterator[str]:
    outputs = dict(reversed(list(zip(graph.outputs.values(), results, strict=True))))
    names = dict(graph.names) | {
        node: name for node, name in outputs.items() if node.op not in (ops.input_, notation.history)
    }
    texts: dict[Node, str] = {}
    for node in graph.nodes:
        operands = [texts[arg] for arg in node.args]
        text = spell(node, operands, names)
        text = f"({text})" if node.op is ops.input_ and tested_label(text) else text
        if node not in names and len(text) > REPEAT_LENGTH and len(graph.users[node]) > 1:
            names[node] = f"_{len(names)}"
        if node in names and text != names[node]:
            indices = ", ".join(operands[1:])
            yield f"{names[node]}[{indices}] = {text}" if node.op is notation.tabulate else f"{names[node]} = {text}"
        for state, (_, rate, start) in notation.equations_of(node).items() if node.op is notation.system else ():
            yield f"d{state}/d{operands[0]} = {texts[rate]}, {state}({operands[1]}) = {texts[start]}"
        texts[node] = names.get(node, text)
        for arg in (arg for arg in node.args if len(graph.users[arg]) == 1 and arg not in outputs):
            del texts[arg]  # or a long sum would keep every one of its beginnings
    yield from (f"{name} = {texts[node]}" for node, name in reversed(outputs.items()) if texts[node] != name)
