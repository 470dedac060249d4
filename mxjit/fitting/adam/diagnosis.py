"""Find where in the formula a loss or a gradient stopped being a number."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.errors import Label, Span, TrainingError
from mxjit.ir.graph import Graph, walk
from mxjit.ir.interpreter import trace
from mxjit.ir.node import Node
from mxjit.ir.types import Array, N

_DOMAIN_HELP = "keep the argument in range with bounds or init, or drop the rows that leave it"
_OVERFLOW_HELP = "lower lr, give smaller starting values with init, or use dtype='float64'"
# Ops that fail by leaving their domain. Any other fails by overflowing.
_PARTIAL = (ops.log, ops.log1p, ops.sqrt, ops.div, ops.pow_, ops.asin, ops.acos, ops.acosh, ops.atanh, ops.inverse)
_INFIX = {ops.add: "+", ops.sub: "-", ops.mul: "·", ops.div: "/", ops.pow_: "^"}


@dataclass(frozen=True)
class _Origin:
    """The op that made a NaN or an infinity out of finite operands."""

    node: Node
    span: Span | None
    sum_done: str
    # The place in the batch, where the value belongs to one row.
    row: int | None


def blame(gradients: Graph, inputs: Mapping[str, Array], when: str, place: Callable[[int], str]) -> TrainingError:
    """The error for a batch that ruined a run. `place` says where the batch's nth row stands in the data."""
    values = trace(gradients, inputs)
    broken = [node for node in gradients.outputs.values() if not _finite(values[node])]
    if not broken:
        return TrainingError(f"the parameters overflowed {when}", help=_OVERFLOW_HELP)
    loss = gradients.outputs[reserved.BATCH_LOSS]
    origin = _origin(loss if loss in broken else broken[0], values)
    what = "loss" if loss in broken else "gradient"
    state = "NaN" if np.isnan(values[loss if loss in broken else broken[0]]).any() else "infinite"
    where = "" if origin.row is None else f" ({place(origin.row)})"
    return TrainingError(
        f"the {what} became {state} {when}{where}",
        at=Label(origin.span, f"{'here' if what == 'loss' else 'in the derivative of this'}, {origin.sum_done}"),
        help=_DOMAIN_HELP if origin.node.op in _PARTIAL else _OVERFLOW_HELP,
    )


def _origin(node: Node, values: Mapping[Node, Any]) -> _Origin:
    """Follow bad values back from `node`. One that a `select` discards is never reached, or is passed over."""
    while culprit := next((arg for arg in _chosen_args(node, values) if not _finite(values[arg])), None):
        node = culprit
    if node.op is ops.scan:
        return _origin_in_loop(node, values)
    value = values[node]
    entry = np.unravel_index(np.argmin(np.isfinite(value)), value.shape)
    span = next((each.span for each in reversed(walk([node])) if each.span), None)
    row = int(entry[node.shape.index(N)]) if N in node.shape else None
    if not node.op.elementwise:
        return _Origin(node, span, f"the result is {value[entry]}", row)
    operands = [f"{np.broadcast_to(values[arg], value.shape)[entry]:.4g}" for arg in node.args]
    sum_done = f" {_INFIX[node.op]} ".join(operands) if node.op in _INFIX else f"{node.op.name}({', '.join(operands)})"
    return _Origin(node, span, f"{sum_done} is {value[entry]}", row)


def _chosen_args(node: Node, values: Mapping[Node, Any]) -> tuple[Node, ...]:
    if node.op is not ops.select:
        return node.args
    condition, then, otherwise = node.args
    return (otherwise,) if _finite(np.where(values[condition], values[then], 0)) else (then,)


def _origin_in_loop(scan: Node, values: Mapping[Node, Any]) -> _Origin:
    body, count = scan.attrs["body"], scan.attrs["carries"]
    args, split = [values[arg] for arg in scan.args], count + scan.attrs["sequences"]
    carries = args[:count]
    for time in range(scan.attrs["length"])[:: -1 if scan.attrs["reverse"] else 1]:
        operands = [*carries, *(sequence[time] for sequence in args[count:split]), *args[split:]]
        inner = trace(body, dict(zip(body.named_inputs(), operands, strict=True)))
        results = list(body.outputs.values())
        if broken := next((node for node in results if not _finite(inner[node])), None):
            return _origin(broken, inner)
        carries = [inner[node] for node in results[:count]]
    raise AssertionError("a scan with a bad result has a bad step")


def _finite(value: Any) -> bool:
    return all(map(_finite, value)) if isinstance(value, tuple) else bool(np.isfinite(value).all())
