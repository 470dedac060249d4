"""One call of a layer: its name, its operands and its options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

from mxjit.ir import notation, ops
from mxjit.ir.errors import FormulaError, Span, nearest
from mxjit.ir.node import Node
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.meaning.equations import Equations, Shared
from mxjit.reading.meaning.expressions import Scope
from mxjit.reading.meaning.plan import Plan, plan_formula
from mxjit.reading.meaning.scripts import letters
from mxjit.reading.options import Options
from mxjit.reading.rules import recording

MAX_LAYERS = 500

_SYNONYMS = {
    "size": "hidden hidden_size units d d_model dim embed_dim features out out_features channels out_channels filters "
    "embedding_dim",
    "layers": "num_layers n_layers depth",
    "heads": "num_heads n_heads nhead h",
    "feedforward": "ff d_ff dim_feedforward",
    "kernel": "kernel_size k",
    "sequence": "return_sequences",
    "causal": "is_causal",
    "rate": "p",
    "eps": "epsilon",
    "kv_heads": "num_kv_heads n_kv_heads num_key_value_heads",
    "mask": "attn_mask attention_mask",
    "groups": "num_groups",
    "rows": "num_embeddings vocab vocab_size",
    "base": "theta",
    "affine": "elementwise_affine",
}
_OPTION_NAMED = {word: option for option, words in _SYNONYMS.items() for word in words.split()}


@dataclass(frozen=True)
class Instance:
    layer: str
    # Such as `lstm_1`, which the names of its parameters start with.
    name: str
    span: Span
    shared: Shared
    operands: Sequence[Node]
    # Lowered, except for words such as `relu`.
    options: Mapping[str, Node | str]

    def parameter(self, name: str) -> Node:
        return self.shared.parameter(f"{self.name}_{name}")

    def statistic(self, name: str) -> Node:
        return self.shared.parameter(f"{self.name}_{name}", "statistic")

    def data(self, option: str) -> Node | None:
        given = self.options.get(option)
        if isinstance(given, str):
            raise self.refuse(option, "an input")
        return given

    def size(self, option: str = "size") -> Node:
        """The option, or else a size that `hidden` fills in."""
        given = self.options.get(option)
        if isinstance(given, str):
            raise self.refuse(option, "a whole number")
        return given or notation.size(name=f"{self.name}_{option}", hidden=True)

    def open_size(self) -> Node:
        """One that only the other shapes decide."""
        self.shared.open_sizes += 1
        return notation.size(name=f"{self.name} axis {self.shared.open_sizes}")

    def number(self, option: str, default: float, least: float, most: float) -> float:
        given = self.options.get(option)
        if isinstance(given, Node) and given.op is notation.joined and len(set(map(ops.value_of, given.args))) == 1:
            given = given.args[0]  # (3, 3)
        value = default if given is None else ops.value_of(given) if isinstance(given, Node) else None
        if value is None or not least <= value <= most:
            raise self.refuse(option, f"a number from {least:g} to {most:g}")
        return value

    def count(self, option: str, default: int, least: int = 1, most: int = 1024) -> int:
        value = self.number(option, default, least, most)
        if value != int(value):
            raise self.refuse(option, "a whole number")
        return int(value)

    def flag(self, option: str, default: bool = False) -> bool:
        return bool(self.count(option, default, 0, 1))

    def refuse(self, option: str, wanted: str) -> FormulaError:
        return FormulaError(f"the {option} of {self.layer} must be {wanted}", at=self.span)

    def formula(self, file: str, part: str = "", **given: Node) -> Node:
        """The result of a `.formula` file, with some of its symbols given and the rest as this layer's parameters."""
        plan = _plan(file, tuple(given))
        with recording():
            return Equations(plan, self.shared, f"{self.name}_{part}", self.span, given).result()


@cache
def _plan(file: str, given: tuple[str, ...]) -> Plan:
    text = resources.files(__package__).joinpath(f"{file}.formula").read_text("utf-8")
    with recording():
        formula = syntax.parse(text)
        sizes = {name for each in formula.declarations for size in each.sizes for name in letters(size)}
        return plan_formula(formula, Options(inputs=tuple(name for name in given if name not in sizes)))


def instantiate(
    caller: Equations, call: tree.Call, scope: Scope, operands: Sequence[Node], accepted: Sequence[str]
) -> Instance:
    """Arguments after the operands fill the options in their order."""
    span, shared = caller.place(call), caller.shared
    shared.layers += 1
    if shared.layers > MAX_LAYERS:
        raise FormulaError(f"the formula has more than {MAX_LAYERS} layers", at=span)
    rest = call.arguments[len(operands) :]
    if len(rest) > len(accepted):
        raise FormulaError(f"{call.function} is given too many arguments", at=span, help=_usage(call, accepted))
    written = dict(zip(accepted, rest, strict=False))
    for keyword in call.keywords:
        option = keyword.name if keyword.name in accepted else _OPTION_NAMED.get(keyword.name, "")
        if option not in accepted or option in written:
            close = nearest(keyword.name, accepted) if option not in written else None
            problem = "is given twice" if option in written else f"is not an option of {call.function}"
            help = f"did you mean {close}?" if close else _usage(call, accepted)
            raise FormulaError(f"{keyword.name} {problem}", at=caller.place(keyword), help=help)
        written[option] = keyword.value
    options = {
        option: value.name if isinstance(value, tree.Symbol) else caller.lower(value, scope)
        for option, value in written.items()
    }
    return Instance(call.function, _name(caller, call), span, shared, operands, options)


def _usage(call: tree.Call, accepted: Sequence[str]) -> str:
    if not accepted:
        return f"write {call.function}(x)"
    return f"its options are {', '.join(accepted)}, as in {call.function}(x, {accepted[0]}=…)"


def _name(caller: Equations, call: tree.Call) -> str:
    """Calls are numbered in the order written. Those with the same subscript share their parameters."""
    kind = _kind(call)
    if call.label is not None:
        return f"{caller.prefix}{kind}_{call.label}"
    if (caller.prefix, call.span) not in caller.shared.instances:
        nodes = (node for each in caller.plan.definitions.values() for node in each.nodes)
        calls = [node for node in nodes if isinstance(node, tree.Call) and not node.defined and _kind(node) == kind]
        labels = {each.label for each in calls}
        numbers = (number for number in range(1, 2 * len(calls) + 1) if str(number) not in labels)
        for span in sorted({each.span for each in calls if each.label is None}, key=lambda span: span.end):
            caller.shared.instances[caller.prefix, span] = f"{caller.prefix}{kind}_{next(numbers)}"
    return caller.shared.instances[caller.prefix, call.span]


def _kind(call: tree.Call) -> str:
    kind = call.function.lower().removesuffix("1d").removesuffix("2d")
    return "attention" if kind.endswith("attention") else kind
