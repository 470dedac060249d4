"""How each parameter starts, from where it stands in the formula."""

from __future__ import annotations

from collections.abc import Iterator

from mxjit.ir import notation, ops
from mxjit.ir.node import Node
from mxjit.ir.types import rough_size
from mxjit.model.program import Init
from mxjit.passes.shapes import Inference
from mxjit.reading.algebra.forms import parameter_stem

_SAME_VALUE = (notation.element, notation.shaped, notation.transposed, notation.reshaped, ops.neg)
# The starts of a norm's mean, variance, scale and shift.
_NORMS = {notation.batch_norm: (0.0, 1.0, 1.0, 0.0), notation.group_norm: (1.0, 0.0)}
# Products of rows start near zero, as recommenders and tied embeddings need.
TABLE_DEVIATION = 0.1
_POSITIVE = (ops.log, ops.sqrt, ops.gamma, ops.lgamma, ops.pow_)


def choose_inits(inference: Inference) -> dict[str, Init]:
    chooser = _Chooser(inference)
    return {name: chooser.init(node) for name, node in inference.core.named_inputs("param", "statistic").items()}


class _Chooser:
    def __init__(self, inference: Inference) -> None:
        self.found = inference.found
        self.users = inference.core.users
        nodes, names = inference.core.nodes, inference.core.names
        # The widest fan-in among the terms of the sum that each node belongs to.
        self.fans: dict[Node, int] = {}
        for node in nodes:
            terms = node.args if node.op in (ops.add, ops.sub) else ()
            self.fans[node] = max([self._fan_in(node), *(self.fans[term] for term in terms)])
        # The nodes that are only safe when positive: divisors, and what stands under a root, a log or a power.
        self.positive: set[Node] = set()
        for node in reversed(nodes):
            if node.op in (ops.add, ops.sub):
                inner = [term for term in node.args if term.op in (ops.add, ops.sub) and term not in names]
                self.fans |= dict.fromkeys(inner, self.fans[node])
            if node.op is ops.div:
                self.positive.add(node.args[1])
            elif node.op in _POSITIVE and ops.value_of(node.args[-1]) not in (2, 3, 4):
                self.positive.update(node.args)
            if node in self.positive and node.op in (ops.add, ops.mul, ops.div, ops.pow_, *_SAME_VALUE[:2]):
                self.positive.update(node.args[: 1 if node.op in _SAME_VALUE else 2])

    def init(self, parameter: Node) -> Init:
        uses = list(self._uses(parameter))
        size = rough_size(self.found.shape(parameter))
        for value, user in uses:
            if user.op in _NORMS and value is not user.args[0]:
                return Init("fill", value=_NORMS[user.op][user.args.index(value) - 1])
            if (
                notation.lookup in (user.op, *(arg.op for arg in user.args if user.op is ops.add))
                and len(self.found.shape(parameter)) > 1
            ):
                return Init("normal", value=TABLE_DEVIATION)
        for value, user in uses:
            if fan_in := self._fan_in_of(value, user):
                return Init("weight", fan_in, max(1, size // fan_in))
        for _, user in uses:
            if user.op in (ops.add, ops.sub, notation.convolve) and self.fans[user]:
                return Init("bias", self.fans[user])
        if any(self._is_decay(value, user) for value, user in uses):
            return Init("fill", value=0.5)
        if parameter in self.positive or (
            parameter_stem(parameter) in ("gamma", "g") and any(user.op is ops.mul for _, user in uses)
        ):
            return Init("fill", value=1.0)
        if parameter_stem(parameter) == "beta" and any(
            user.op is ops.add and self._is_scaled(user) for _, user in uses
        ):
            return Init("fill", value=0.0)
        is_offset = all(
            user.op is notation.lookup and {each.op for each in self.users[user]} <= {ops.add, ops.sub}
            for _, user in uses
        )
        return Init("fill", value=0.0) if uses and is_offset else Init("weight")

    def _uses(self, parameter: Node) -> Iterator[tuple[Node, Node]]:
        pending = [parameter]
        while pending:
            value = pending.pop()
            for user in self.users[value]:
                if user.op in _SAME_VALUE and user.args[0] is value:
                    pending.append(user)
                else:
                    yield value, user

    def _fan_in(self, node: Node) -> int:
        """How many products a node adds up."""
        if node.op is notation.matmul:
            return rough_size(self.found.shape(node.args[0])[-1:])
        if node.op is notation.convolve:
            return rough_size(self.found.shape(node.args[1])[1:])
        if node.op is notation.reduce and node.attrs["function"] == "sum":
            return rough_size([self.found.count(index) for index in node.args[1:]])
        return 0

    def _fan_in_of(self, value: Node, user: Node) -> int:
        if user.op is notation.convolve and value is not user.args[1]:
            return 0
        if value.op is notation.element:
            while user.op is ops.mul and len(self.users[user]) == 1:
                user = self.users[user][0]
        return self._fan_in(user)

    def _is_decay(self, value: Node, user: Node) -> bool:
        """Whether it weighs a state, directly or as 1 - α, which is stable only between 0 and 1."""
        users = self.users[user] if user.op is ops.sub else [user]
        return any(each.op is ops.mul and any(arg.op in notation.STATES for arg in each.args) for each in users)

    def _is_scaled(self, total: Node) -> bool:
        return any(term.op is ops.mul and "gamma" in map(parameter_stem, term.args) for term in total.args)
