"""A formula of single numbers and its slopes, as instructions over slots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.backends.native.arithmetic import SPELLINGS
from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array

# A few dozen blocks of this many rows fit in the first cache.
BLOCK_ROWS = 128
MOST_SQUARINGS = 4
_ON_INTEGERS = ("copy", "to_integer", "to_real", "salt", "salt_key", "uniform")
OPCODES = {name: code for code, name in enumerate(name for name in SPELLINGS if name not in _ON_INTEGERS)}
_TRUE = np.array(-1).view(np.float64)


@dataclass(frozen=True)
class Tape:
    """A slot holds one vector if its value is the same on every row, and otherwise a block. Slots count vectors."""

    # A row for each instruction: its opcode, its result's slot and three operands' slots.
    code: Array
    # How many of them give the first outputs.
    first_part: int
    outputs: Array
    # The slot of each row's loss, or -1 if that is the square of its residual.
    loss: int
    # The single slots' values, of which the caller sets those of the entries and then the constants.
    singles: Array
    # The first blocks hold the columns, the target and the weights.
    blocks: int
    columns: Sequence[Node]
    constants: Sequence[Node]


def tape_of(
    outputs: Sequence[Node], first: Sequence[Node], entries: Sequence[Node], lanes: int, loss: Node | None = None
) -> Tape | None:
    """`first` can be had without the rest, and must include the `loss`. None if some op has no instruction."""
    values = _Numbering()
    early = values.add(first) and len(values.steps)
    if early is False or not values.add(outputs):
        return None
    results = [values.of[node] for node in outputs]
    loss = loss and values.of[loss]
    leaves = [node for node in dict.fromkeys(values.of.values()) if not node.args and node not in entries]
    inputs = [node for node in leaves if node.op is ops.input_]
    columns = [node for node in inputs if node.attrs["role"] == "data"]
    constants = [node for node in inputs if node not in columns]
    varying = set(columns)
    for node, args in values.steps.items():
        if not varying.isdisjoint(args):
            varying.add(node)
    singles = list(
        dict.fromkeys(node for node in [*entries, *constants, *leaves, *values.steps] if node not in varying)
    )

    slots = {node: slot for slot, node in enumerate(singles)}
    places = iter(range(len(singles), 1 << 62, BLOCK_ROWS // lanes))
    *own, _, _ = (next(places) for _ in range(len(columns) + 2))
    slots |= zip(columns, own, strict=True)
    last_users = {arg: node for node, args in values.steps.items() for arg in args}
    reusable, free, code = varying.difference(columns, results, [loss]), list[int](), []
    for node, args in values.steps.items():
        free += [slots[arg] for arg in dict.fromkeys(args) if arg in reusable and last_users[arg] is node]
        if node in varying:
            slots[node] = free.pop() if free else next(places)
        code.append([OPCODES[node.op.name], slots[node], *(slots[arg] for arg in (args * 3)[:3])])
    return Tape(
        np.array(code, np.int64),
        early,
        np.array([slots[node] for node in results], np.int64),
        slots[loss] if loss else -1,
        np.array([_start(node) for node in singles]),
        (next(places) - len(singles)) // (BLOCK_ROWS // lanes),
        columns,
        constants,
    )


def _start(node: Node) -> Array:
    value = ops.value_of(node) or 0.0
    return _TRUE if value and node.dtype == "bool" else np.array(value)


class _Numbering:
    """Equal values become one, and ops without an instruction are expanded."""

    def __init__(self) -> None:
        self.of: dict[Node, Node] = {}
        # Each value that is computed, in order, with its operands.
        self.steps: dict[Node, tuple[Node, ...]] = {}
        self._known: dict[object, Node] = {}

    def add(self, roots: Sequence[Node]) -> bool:
        for node in walk(roots, stop=self.of):
            if node.op is ops.const:
                self.of[node] = self._known.setdefault((repr(ops.value_of(node)), node.dtype == "bool"), node)
            elif node.op is ops.input_ and node.dtype != "bool":
                self.of[node] = node
            elif simpler := _simpler(node):
                if not self.add([simpler]):
                    return False
                self.of[node] = self.of[simpler]
            elif node.op.name in OPCODES:
                args = tuple(self.of[arg] for arg in node.args)
                self.of[node] = self._known.setdefault((node.op, args), node)
                self.steps[self.of[node]] = args
            else:
                return False
        return True


def _simpler(node: Node) -> Node | None:
    if node.op is ops.detach:
        return node.args[0]
    if node.op is ops.pow_ and (power := ops.value_of(node.args[1])) and abs(power) <= 2**MOST_SQUARINGS:
        return _whole_power(node.args[0], int(power)) if power.is_integer() else None
    if node.op.name not in OPCODES and node.op.expansion:
        return node.op.expansion(*node.args, **node.attrs)
    return None


def _whole_power(base: Node, power: int) -> Node:
    if power < 0:
        return 1.0 / _whole_power(base, -power)
    if power == 1:
        return base
    half = _whole_power(base, power // 2)
    return half * half * base if power % 2 else half * half
