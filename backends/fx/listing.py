"""An emitted module's code for people to read, in the formula's names. It is never run."""

from __future__ import annotations

import builtins
import copy
import re
from collections.abc import Sequence

from torch import fx

from mxjit.backends.fx.loops import Scan
from mxjit.ir import ops
from mxjit.ir.naming import Names, parts_of, stem_of
from mxjit.ir.text import Line

_PLAINER = {
    "torch._C._nn.": "F.",
    "torch.nn.functional.": "F.",
    "torch._C._linalg.linalg_": "torch.linalg.",
    **{f"mxjit_backends_fx_{module}_": "runtime." for module in ("runtime", "indexing", "loops", "stacks")},
}
# What the code refers to, and what fx would rename.
_RESERVED = (*dir(builtins), "self", "torch", "F", "runtime", "inf", "nan", "device", "NoneType", "pytree", "fx_pytree")


def listing(module: fx.GraphModule, name: str = "forward", arguments: Sequence[str] = ()) -> list[Line]:
    """Each line with the IR node that it was written for. The bodies of loops follow the function that runs them."""
    graph = copy.deepcopy(module.graph)
    inputs = [node for node in graph.nodes if node.op == "placeholder"]
    steps = [node for node in graph.nodes if node.op != "placeholder"]
    declared = [node.meta["ir"] for node in inputs if "ir" in node.meta]
    _rename(inputs, arguments or [*(each.attrs["name"] for each in declared), *module.meta["functions"]], steps)
    lines = [Line(f"def {name}(")]
    lines += [Line(f"    {node.name},  # {each.type}", each) for node, each in zip(inputs, declared, strict=False)]
    lines += [Line(f"    {node.name},  # your function") for node in inputs[len(declared) :]]
    lines.append(Line("):"))
    statements = graph.python_code("self").src.partition("def forward")[2].rstrip().split("\n")[1:]
    for node, text in zip(steps, statements, strict=True):
        statement = text.partition(";  ")[0]  # what follows only frees memory
        statement = re.sub("|".join(map(re.escape, _PLAINER)), lambda found: _PLAINER[found[0]], statement)
        lines.append(Line(statement.replace(" = self.", " = "), node.meta.get("ir")))
    for node in steps:
        if node.op == "call_module" and isinstance(loop := module.get_submodule(str(node.target)), Scan):
            lines += [Line(""), Line(f"# {node.target} runs this {node.meta['ir'].attrs['length']} times")]
            lines += listing(loop.body, f"{node.target}_body", _arguments(loop, node))
    return lines


def _rename(inputs: Sequence[fx.Node], arguments: Sequence[str], steps: Sequence[fx.Node]) -> None:
    """The formula's own symbols choose first. Any other value is called after one of them, and after its op."""
    names = Names([*_RESERVED, *(str(node.target) for node in steps if node.op in ("get_attr", "call_module"))])
    given = dict(zip(inputs, arguments, strict=True))
    for node in steps:
        if name := node.meta.get("name"):
            given[node] = f"new_{name}" if name in arguments else name
    goes_into = parts_of(steps, lambda node: node.users, given)
    for node, name in given.items():
        node.name = names.fresh(name)
    for node in inputs:
        node.target = node.name
    for node in steps[:-1]:
        if node not in given:
            sources, op = node.all_input_nodes, re.sub(r"_?\d+$", "", node.name)
            if node.op == "call_method" and len(sources) == 1:  # a view
                wanted = f"{sources[0].name if sources[0] in given else goes_into[node]}_{op}"
            elif getattr(node.meta["ir"], "op", None) is ops.contract and set(sources) <= set(inputs):
                wanted = "_".join(source.name for source in reversed(sources))
            else:
                wanted = f"{goes_into[node]}_{op}"
            node.name = names.fresh(wanted)


def _arguments(loop: Scan, call: fx.Node) -> list[str]:
    """A carry is called after its next value, and all else after what the loop is given."""
    (results,) = loop.body.graph.output_node().args
    carries = [stem_of(each.meta.get("name", "")) or "state" for each in results[: loop.carries]]  # type: ignore[index,union-attr]
    given = [_behind_views(each).name for each in call.args[loop.carries :]]  # type: ignore[arg-type]
    return [*carries, *(f"{name}_t" for name in given[: loop.sequences]), *given[loop.sequences :]]


def _behind_views(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0] if "order" in node.meta else node
