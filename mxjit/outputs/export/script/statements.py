"""A graph as the body of a function. A value gets a variable only if it is named, shared, or too long to read."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from mxjit.ir import ops
from mxjit.ir.graph import Graph, walk
from mxjit.ir.naming import Names, parts_of, short_name
from mxjit.ir.node import Node
from mxjit.ir.solving.bodies import over_problems
from mxjit.ir.types import N
from mxjit.outputs.export.products import matrix_product
from mxjit.outputs.export.script import idioms
from mxjit.outputs.export.script.expressions import ATOM, TRAINING, Expressions, Frame, is_number
from mxjit.outputs.export.script.names import GLOBALS, literal
from mxjit.passes.patterns import library
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.sensitivities import for_autograd

LONGEST = 80
# A bias or a gain stays on the line of what it applies to, up to this length.
LONGEST_AFFINE = 104
# What to call a value that the formula does not name.
_NOUNS = {
    **dict.fromkeys(["relu", "gelu", "silu", "tanh", "softplus", "dropout"], "hidden"),
    **dict.fromkeys(["lt", "le", "eq", "and", "or", "not"], "mask"),
    **dict.fromkeys(["add", "sum"], "total"),
    **dict.fromkeys(["mul", "contract", "prod"], "product"),
    "sigmoid": "gate",
    "softmax": "weights",
    "sub": "difference",
    "div": "ratio",
    "concat": "joined",
    "select": "chosen",
    "iota": "index",
    "truth": "mask",
    "take": "embedded",
    "library.attention": "attended",
    **dict.fromkeys(["layer_norm", "rms_norm"], "normalized"),
    **dict.fromkeys([each.name for each in library.OPS - {library.attention}], "hidden"),
    **dict.fromkeys(["batch_norm", "group_norm"], "hidden"),
}
# What to call an operand of these, if the formula does not name it.
_OPERAND_NOUNS = {library.attention: ("query", "key", "value", "mask"), idioms.rotated: ("pairs", "angles")}


def function_body(
    graph: Graph, inputs: Mapping[str, str], frame: Frame, names: Names, *, as_tuple: bool = False
) -> list[str]:
    """Statements that update the statistics and return the results. `inputs` has the Python for each input in use."""
    variables = {node: inputs[name] for name, node in graph.named_inputs().items() if name in inputs}
    block = _Block(graph, Expressions(variables, frame), names)
    block.write({})
    results = list(graph.results.values())
    if graph.updates:
        # Every value is computed before any statistic moves.
        moves = [f"{inputs[name]} = {block.variable(node)}.detach()" for name, node in graph.updates.items()]
        for node in results:
            block.variable(node)
        block.lines += moves
    returned = block.python.listed(results)
    return [*block.lines, f"return ({returned},)" if as_tuple and len(results) == 1 else f"return {returned}"]


class _Block:
    def __init__(self, graph: Graph, python: Expressions, names: Names) -> None:
        self.graph, self.python, self.names, self.variables = graph, python, names, python.variables
        self.lines: list[str] = []
        self.wholes = parts_of(graph.nodes, graph.users.__getitem__, graph.names)
        # The uses of each value that are still to be written, and for each noun the values that have had it.
        self.unwritten = Counter([*(arg for node in graph.nodes for arg in node.args), *graph.outputs.values()])
        self.holders: dict[str, dict[str, Node]] = defaultdict(dict)

    def write(self, carries: Mapping[Node, Node]) -> None:
        """In a loop, `carries` maps each carry's next value to the carry, whose variable it may take over."""
        returned = Counter(self.graph.outputs.values())
        for node in self.graph.nodes[len(self.graph.inputs) :]:
            if node.op is ops.scan:
                self._loop(node)
            elif node.op in ops.SOLVES:
                self._solve(node)
            elif node not in self.variables and not _is_filler(node):
                self._shorten(node)
                if node in carries and self._is_last_use(carries[node], node):
                    self._assign(node, self.variables[carries[node]])
                elif len(self.graph.users[node]) + returned[node] > 1 or (self._is_named(node) and not returned[node]):
                    self._assign(node)

    def _assign(self, node: Node, name: str | None = None) -> None:
        """A variable whose value is no longer needed is used again for another that has the same noun."""
        text = self.python.tensor(node).text
        written = (each for each in walk([node], stop=self.variables) if not _is_filler(each))
        self.unwritten.subtract(arg for each in written for arg in each.args)
        if name is None:
            holders = self.holders[noun := self._noun(node)]
            name = next((each for each, held in holders.items() if not self.unwritten[held]), None)
            holders[name := name or self.names.fresh(noun)] = node
        self.lines.append(f"{name} = {text}")
        self.variables[node] = name

    def _shorten(self, node: Node) -> None:
        """Give variables to the longest operands, until the expression is short enough."""
        if node.op is ops.select and self.variables.get(node.args[0]) == TRAINING:
            return  # only one of the two is to be computed
        inline = [arg for arg in dict.fromkeys(node.args) if arg not in self.variables and not is_number(arg)]
        inline.sort(key=lambda arg: len(self.python.code(arg).text))
        longest = LONGEST_AFFINE if self._coefficient(node) else LONGEST
        while inline and len(self.python.code(node).text) > longest:
            self._assign(inline.pop())

    def _is_last_use(self, carry: Node, following: Node) -> bool:
        unwritten = walk(self.graph.outputs.values(), stop={*self.variables, following})
        return carry not in self.graph.outputs.values() and not any(carry in node.args for node in unwritten)

    def _is_named(self, node: Node) -> bool:
        """By the formula, or by being the query, key or value of attention."""
        return bool(self._given_name(node)) or [user.op for user in self.graph.users[node]] == [library.attention]

    def _given_name(self, node: Node) -> str | None:
        name = self.graph.names.get(node)
        return None if name is None or name.isdecimal() else short_name(name)

    def _noun(self, node: Node) -> str:
        user = next((each for each in self.graph.users[node] if each.op in _OPERAND_NOUNS), None)
        if user and not self._given_name(node):
            return _OPERAND_NOUNS[user.op][user.args.index(node)]
        while node.op in (ops.reshape, ops.transpose, ops.broadcast, ops.slice_) and not self._given_name(node):
            node = node.args[0]
        product = matrix_product(node) if node.op is ops.contract else None
        if product and not self._given_name(node) and all(arg.op is ops.input_ for arg in node.args):
            return "_".join(
                self.variables[arg].removeprefix("self.").partition("[")[0] for arg in (product.right, product.left)
            )
        # σ(… + b_f), on the way to c, is c_gate_f.
        coefficient = self._coefficient(node.args[0] if len(node.args) == 1 else node) or ""
        label = coefficient.rpartition("_")[2] if "_" in coefficient else ""
        return self._given_name(node) or f"{self.wholes[node]}_{_NOUNS.get(node.op.name, node.op.name)}_{label}"

    def _coefficient(self, node: Node) -> str | None:
        """The parameter that this node adds or multiplies by."""
        name = self.variables.get(node.args[1], "").partition("[")[0] if node.op in (ops.add, ops.mul) else ""
        return name if name.startswith("self.") else None

    def _solve(self, node: Node) -> None:
        """A function for each output of the body, and the solver's call."""
        first, *operands = map(self.variable, node.args)
        body, varies = node.attrs["body"], ops.varying(node.args[0], node.args[1:])
        moving = ["time", "state", "modes"] if node.op is ops.solve else ["unknown"]
        given = (each.removeprefix("self.").partition(".")[0] for each in operands)
        arguments = [*moving, *(each if each.isidentifier() else "given" for each in given)]
        body = Pipeline().clean(for_autograd(body)) if node.op is ops.solve else body
        many, functions = over_problems(body, (*[True] * len(moving), *varies)), {}
        for output, value in many.outputs.items():
            names = Names(GLOBALS)
            inputs = dict(zip(many.named_inputs(), map(names.fresh, arguments), strict=True))
            frame = Frame(moving[0], {N: f"len({moving[0]})"}, {})
            lines = function_body(idioms.with_idioms(many.returning({output: value})), inputs, frame, names)
            functions[output] = self.names.fresh(output)
            self.lines += [f"def {functions[output]}({', '.join(inputs.values())}):", *(f"    {x}" for x in lines)]
        listed = f"{first}, [{', '.join(operands)}], {literal(varies)}"
        if node.op is ops.solve:
            system = ", ".join(f"{literal(output)}: {name}" for output, name in functions.items())
            call = f"solve_ode({{{system}}}, {listed}, Accuracy{literal(tuple(ops.accuracy_of(node.attrs, 8)))})"
        else:
            call = f"find_root({functions['residual']}, {listed})"
        self.variables[node] = self.names.fresh(self._given_name(node) or "solution")
        self.lines.append(f"{self.variables[node]} = {call}")

    def _loop(self, scan: Node) -> None:
        body, count = scan.attrs["body"], scan.attrs["carries"]
        split, time = count + scan.attrs["sequences"], self.names.fresh("layer" if _is_stack(scan) else "t")
        results = {user.attrs["index"]: user for user in self.graph.users[scan]}
        operands = [self._step(arg, time) for arg in scan.args[count:split]]
        operands += [self.variable(arg) for arg in scan.args[split:]]
        held = [self.names.fresh(self._result_name(scan, results, index)) for index in range(len(body.outputs))]
        self.lines += [
            f"{name} = {self.python.tensor(arg).text}" for name, arg in zip(held[:count], scan.args, strict=False)
        ]
        self.lines += [f"{name} = []" for name in held[count:]]

        inputs = dict(zip(body.inputs, [*held[:count], *operands], strict=True))
        inner = _Block(body, Expressions(inputs, self.python.frame), self.names)
        inner._turn(held[:count], held[count:])
        steps = f"range({self.python.size(scan.attrs['length'])})"
        self.lines.append(f"for {time} in {f'reversed({steps})' if scan.attrs['reverse'] else steps}:")
        self.lines += [f"    {line}" for line in inner.lines or ["pass"]]
        self.lines += [f"{name} = torch.stack({name}{'[::-1]' * scan.attrs['reverse']})" for name in held[count:]]
        self.variables |= {user: held[user.attrs["index"]] for user in self.graph.users[scan]}

    def _turn(self, carries: Sequence[str], histories: Sequence[str]) -> None:
        """The body of a loop."""
        outputs = list(self.graph.outputs.values())
        self.write(dict(zip(outputs[: len(carries)], self.graph.inputs, strict=False)))
        texts = [self.python.tensor(node).text for node in outputs]
        self.lines += [f"{name}.append({text})" for name, text in zip(histories, texts[len(carries) :], strict=True)]
        if left := {name: text for name, text in zip(carries, texts, strict=False) if name != text}:
            self.lines.append(f"{', '.join(left)} = {', '.join(left.values())}")

    def _result_name(self, scan: Node, results: Mapping[int, Node], index: int) -> str:
        given = index in results and self._given_name(results[index])
        if index >= scan.attrs["carries"]:
            return given or "history"
        start = self._given_name(scan.args[index]) or ""
        return given or (start.removesuffix("_0") if start.endswith("_0") else "state")

    def _step(self, sequence: Node, time: str) -> str:
        """The IR puts time first, where a person would leave it and write `x[:, t]`."""
        axis = 0
        if self.python.inlined(sequence, ops.transpose) and list(rest := sequence.attrs["order"][1:]) == sorted(rest):
            sequence, axis = sequence.args[0], sequence.attrs["order"][0]
        self.variable(sequence)
        return self.python.indexed(sequence, axis, time)

    def variable(self, node: Node) -> str:
        if node not in self.variables:
            self._assign(node)
        return self.python.code(node).within(ATOM)


def _is_stack(scan: Node) -> bool:
    """Whether a loop steps through weights, and not through data."""
    roles = {node.attrs.get("role") for node in walk(ops.scan_groups(scan, scan.args)[1])}
    return "param" in roles and "data" not in roles


def _is_filler(node: Node) -> bool:
    """A number, or an array of one: clearer where it is used than under a name."""
    return is_number(node) or (node.op is ops.broadcast and node.args[0].op is ops.const)
