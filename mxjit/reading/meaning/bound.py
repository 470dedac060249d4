"""Symbols that an integral, a root, a system or a time binds, even in the definitions that these use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set

from mxjit.ir import notation
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.language import tree
from mxjit.reading.meaning.implicit import TRIAL
from mxjit.reading.meaning.references import Definition, Reference

# The place of the variable among the arguments of each call that binds one, in its first argument.
BINDERS = {"integral": 1, "zero_of": 1, "at": 2}


def variable_of(node: tree.Node) -> str | None:
    if not isinstance(node, tree.Call) or node.defined or node.function not in BINDERS:
        return None
    if not isinstance(variable := node.arguments[BINDERS[node.function]], Reference) or variable.positions:
        raise FormulaError("the variable of an integral must be a plain name", at=variable.span)
    return variable.name


def only_bound(definitions: Mapping[str, Definition], functions: Set[str], results: Iterable[str]) -> set[str]:
    """The variables that no result depends on, so that they are neither inputs nor parameters."""
    variables = {name for each in definitions.values() for node in each.nodes if (name := variable_of(node))}
    for each in (definitions[name] for name in sorted(variables & definitions.keys())):
        help = "give the integral's variable a letter of its own"
        raise FormulaError(f"an integral runs over {each.name}, so it has no one value", at=each.span, help=help)

    def is_free(variable: str) -> bool:
        pending: list[tuple[tree.Node, Definition | None]] = [(Reference(name), None) for name in results]
        seen = set()
        while pending:
            node, owner = pending.pop()
            name = node.name if isinstance(node, Reference) else getattr(node, "function", "")
            if owner and (owner.name in functions or owner.within) and name in owner.locals:
                continue
            if name == variable and isinstance(node, Reference):
                return True
            if name in definitions and name not in seen and getattr(node, "defined", True):
                seen.add(name)
                pending.append((definitions[name].right, definitions[name]))
            pending += ((child, owner) for child in _reached(node, variable))
        return False

    found = {name for name in variables if not is_free(name)}
    for name in (name for name in variables - found if name.endswith(TRIAL)):
        raise FormulaError(f"what the equation for {name.removesuffix(TRIAL)} computes from it cannot be a result too")
    return found


def _reached(node: tree.Node, variable: str) -> Sequence[tree.Node]:
    """The children in which the variable is not bound."""
    if not isinstance(node, tree.Call) or node.defined:
        return tree.children(node)
    if node.function == "system" and node.arguments[0] == Reference(variable):  # type: ignore[comparison-overlap]
        return ()
    if own := variable_of(node):
        skipped = (BINDERS[node.function], 0 if own == variable else None)
        return [each for place, each in enumerate(node.arguments) if place not in skipped]
    return tree.children(node)


def rebound(values: Sequence[Node], changes: Mapping[Node, Node], names: dict[Node, str]) -> list[Node]:
    """The values with some nodes replaced, under the same names. A system keeps its own states and variable."""
    new = dict(changes)
    new |= {node: node for node in walk(values, stop=changes) if node.op is notation.system}
    for node in walk(values, stop=new):
        new[node] = node.rebuilt([new[arg] for arg in node.args])
        if new[node] is not node and node.op is notation.recurrence:
            problem = "a recurrence cannot depend on a state, an unknown or the variable of an integral"
            raise FormulaError(problem, at=node.span)
        if node in names:
            names.setdefault(new[node], names[node])
    return [new[value] for value in values]
