"""Readings that follow the rules, but that a writer may well not have meant."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set

from mxjit.ir.errors import Span
from mxjit.language import tree
from mxjit.reading.meaning.conventions.epsilons import EPSILON
from mxjit.reading.meaning.references import Definition, Index, Reference, plain_operands, stem
from mxjit.reading.names import INDEX_LETTERS, WIDTHS
from mxjit.reading.rules import ROLE, STRUCTURE, guess, rule


def note_doubts(parameters: Mapping[str, Span], definitions: Collection[Definition], inputs: Collection[str]) -> None:
    """`parameters` are those that no option or declaration mentions."""
    nodes = [node for each in definitions for node in each.nodes]
    _suggestive_name(parameters, nodes, {each.name for each in definitions if each.indices[:1] == ("t",)}, inputs)
    _whole_array(parameters, nodes)
    _unused_index(nodes)
    _parameter_as_switch(parameters, nodes)


@rule(ROLE, "y = a x/√d", "y = a x/√d", leaves="y = a x/√c", then={"shapes": {"d": ()}})
def _suggestive_name(
    parameters: Mapping[str, Span], nodes: list[tree.Node], sequences: set[str], inputs: Collection[str]
) -> None:
    """A free symbol is learnt even if it is named like a constant, a size, a mean or data: e, i, ε, d, x̄, u_t."""
    arrays = {node.name: node.positions[0] for node in nodes if isinstance(node, Reference) and node.positions}
    calls = [node for node in nodes if isinstance(node, tree.Call)]
    roots: list[tree.Node] = [call.arguments[0] for call in calls if call.function == "sqrt"]
    exponents = [call for call in calls if call.function == "exp"]
    for name, span in parameters.items():
        chosen = f"{name} is a parameter"
        if name.swapcase() in sequences and arrays.get(name) == Index("t"):
            guess(f"{chosen}, and not {name.swapcase()}", "mind the case", span, warn=True)
        elif arrays.get(name) == Index("t"):
            guess(f"{chosen} with a value for each step", "name it in inputs=… if it is data", span)
        elif name in arrays:
            continue
        elif name == "e":
            guess(chosen, "write exp(1) for Euler's number, or ε for noise", span, warn="d" not in parameters)
        elif name in ("i", "j") and any(Reference(name) in tree.walk(each) for each in exponents):
            guess(f"{chosen}, not the imaginary unit", "write a complex power with cos and sin", span, warn=True)
        elif name in ("epsilon", "epsilon_i", "epsilon_t"):
            guess(chosen, "remove it if it is noise, or set it with constants=…", span)
        elif name in ("x_0", "X_0") and stem(name) in arrays:
            guess(f"{chosen}, not an entry of {stem(name)}", "start the sum at 0 for the entry", span)
        elif name.endswith("_bar") and name[:-4] in inputs:
            has_spread = any(call.function in ("var", "std") for call in calls) or tree.Number(EPSILON) in nodes
            guess(chosen, f"write mean({name[:-4]}) for a sample's mean", span, warn=has_spread)
        elif name in WIDTHS and Reference(name) in roots:
            guess(chosen, "set it with constants=… if it is a size", span)


@rule(
    ROLE, "y = x if m == 1 else 0", "y = x if m == 1 else 0", leaves="y = x if m > 1 else 0", then={"shapes": {"m": ()}}
)
def _parameter_as_switch(parameters: Mapping[str, Span], nodes: list[tree.Node]) -> None:
    """A free symbol is a parameter even in a test of equality, which training cannot follow."""
    tests = (node for node in nodes if isinstance(node, tree.Comparison) and {*node.relations} <= {"==", "!="})
    for test in tests:
        if name := next(
            (each.name for each in test.operands if isinstance(each, Reference) and each.name in parameters), ""
        ):
            chosen = f"{name} is a parameter, so it will hardly ever be equal to anything"
            guess(chosen, "set it with constants=…, or name it in inputs=…", test.span, warn=True)


@rule(STRUCTURE, "y = k Σ_i k_i x_i", "y = k ⊙ (Σ_i k_i x_i)", leaves="y = c Σ_i k_i x_i")
def _whole_array(parameters: Mapping[str, Span], nodes: list[tree.Node]) -> None:
    """A parameter that has an index in one place is the whole array where it has none."""
    vectors = {node.name for node in nodes if isinstance(node, Reference) and len(node.positions) == 1}
    for read in (read for read in plain_operands(nodes) if read.name in vectors and read.name in parameters):
        chosen = f"{read.name} without an index is the whole array"
        guess(chosen, "give it another name if it is one number", read.span, warn=True)


@rule(STRUCTURE, "y = Σ_{k=1}^3 a_{peak} x", "y = 3 a_{peak} x", leaves="y = Σ_{k=1}^3 a_k x")
def _unused_index(nodes: list[tree.Node]) -> None:
    """A sum whose terms do not use its index adds equal terms."""
    for total in (node for node in nodes if isinstance(node, tree.Reduction)):
        inside = list(tree.walk(total))
        # A function's weights may have the index, and so may a layer's.
        calls = [node for node in inside if isinstance(node, tree.Call)]
        for index in (each.index for each in total.ranges if Index(each.index) not in inside):
            if not any(call.defined or call.label == index for call in calls):
                chosen = f"no term of this {total.operator} depends on {index}"
                guess(chosen, f"write an index apart, as in a_{{i,{index}}}", total.span, warn=True)


@rule(STRUCTURE, "a_c = w_c x; y = a_c Σ_j a_j", "b = w_c x; y = b Σ_j a_j", leaves="a_0 = w x; y = a_0 Σ_j a_j")
def symbol_beside_definition(free: Set[str], definitions: Sequence[Definition]) -> None:
    """A definition whose subscript is a label or a number sets no entry of an array that is otherwise free."""
    arrays = {read.name for each in definitions for read in each.references if read.positions}
    for each in (each for each in definitions if not each.indices):
        array, _, label = each.name.rpartition("_")
        recurs = len(label) == 1 and any(read.name.rpartition("_")[2] == label for read in each.references)
        is_entry = array in arrays and (int(label) > 0 if label.isdecimal() else recurs and label.islower())
        if array in free and (is_entry or set(label) <= INDEX_LETTERS):
            otherwise = f"define every entry of {array} in one equation, or rename one of them"
            guess(f"{each.name} is no entry of {array}, which nothing defines", otherwise, each.span, warn=True)
