"""Readings that follow the rules, but that a writer may well not have meant."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from mxjit.ir.errors import Span
from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Index, Reference, plain_operands, stem
from mxjit.reading.rules import Guess

_WIDTHS = ("d", "d_k", "d_model", "n", "N", "D")


def about_parameters(
    parameters: Mapping[str, Span], definitions: Collection[Definition], inputs: Collection[str]
) -> Iterator[Guess]:
    """`parameters` are those that no option or declaration mentions."""
    nodes = [node for each in definitions for node in each.nodes]
    arrays = {node.name: node.positions[0] for node in nodes if isinstance(node, Reference) and node.positions}
    roots: list[tree.Node] = [
        node.arguments[0] for node in nodes if isinstance(node, tree.Call) and node.function == "sqrt"
    ]
    functions = {each.name.removesuffix("()") for each in definitions if each.name.endswith("()")}
    sequences = {each.name for each in definitions if each.indices[:1] == ("t",)}
    vectors = {node.name for node in nodes if isinstance(node, Reference) and len(node.positions) == 1}
    wholes = {read.name: read.span for read in plain_operands(nodes) if read.name in vectors}
    for name, span in parameters.items():
        chosen = f"{name} is a parameter"
        if name.swapcase() in sequences and arrays.get(name) == Index("t"):
            yield Guess(f"{chosen}, and not {name.swapcase()}", "mind the case", span, warn=True)
        elif name in wholes:
            whole = f"{name} without an index is the whole array"
            yield Guess(whole, "give it another name if it is one number", wholes[name], warn=True)
        elif arrays.get(name) == Index("t"):
            yield Guess(f"{chosen} with a value for each step", "name it in inputs=… if it is data", span)
        elif name in arrays:
            continue
        elif name == "e":
            yield Guess(chosen, "write exp(1) for Euler's number, or ε for noise", span, warn="d" not in parameters)
        elif name in ("epsilon", "epsilon_i", "epsilon_t"):
            yield Guess(chosen, "remove it if it is noise, or set it with constants=…", span)
        elif name in ("x_0", "X_0") and stem(name) in arrays:
            yield Guess(f"{chosen}, not an entry of {stem(name)}", "start the sum at 0 for the entry", span)
        elif name in functions:
            yield Guess(f"{chosen}, though the left side has that name", "rename one of them", span, warn=True)
        elif name.endswith("_bar") and name[:-4] in inputs:
            yield Guess(chosen, f"write mean({name[:-4]}) for a sample's mean", span)
        elif name in _WIDTHS and Reference(name) in roots:
            yield Guess(chosen, "set it with constants=… if it is a size", span)


def about_sums(definitions: Collection[Definition]) -> Iterator[Guess]:
    """An index that nothing uses was most likely read as part of a name."""
    for total in (node for each in definitions for node in each.nodes if isinstance(node, tree.Reduction)):
        inside = list(tree.walk(total))
        if not any(isinstance(node, tree.Call) and node.defined for node in inside):
            for unused in (each.index for each in total.ranges if Index(each.index) not in inside):
                chosen = f"no term of this {total.operator} depends on {unused}"
                yield Guess(chosen, f"write an index apart, as in a_{{i,{unused}}}", total.span, warn=True)
