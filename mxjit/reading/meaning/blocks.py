"""A function of several equations: which definitions are computed anew in each of its calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.reading.meaning.functions import NOISE
from mxjit.reading.meaning.order import needed_by
from mxjit.reading.meaning.references import Definition, IndexedCall, Reference, ungrouped

Needs = Mapping[str, Sequence[str]]


def with_steps_inside(
    definitions: Mapping[str, Definition], needs: Needs, functions: Set[str]
) -> dict[str, Definition]:
    """In `g(z) = u²; u = z + 1`, u follows the z of each call, and so takes g's arguments as its own."""
    rebound: dict[str, set[str]] = {}
    for call in (call for each in definitions.values() for call in each.calls if call.function in definitions):
        is_copy = call.label is not None or isinstance(call, IndexedCall)
        given = zip(definitions[call.function].arguments, call.arguments, strict=False)
        others = (name for name, value in given if is_copy or ungrouped(value) != Reference(name))
        rebound.setdefault(call.function, set()).update(others)
    done = dict(definitions)
    for function, names in rebound.items():
        shadowed = [name for name in names if name in needs.get(name, ()) and not definitions[name].indices]
        for value in map(definitions.__getitem__, shadowed):
            message = f"{value.name} is computed outside {function}, so it cannot use the argument {value.name}"
            raise FormulaError(message, at=value.span, help="give the argument another name")
        reached = _reached([function], needs, functions, definitions[function].locals)
        for name in reached:
            sources = _reached([name], needs, functions, definitions[function].locals) | {name}
            if any(not names.isdisjoint(definitions[each].names) for each in sources):
                done[name] = replace(
                    done[name], arguments=definitions[function].arguments, within=(*done[name].within, function)
                )
    _check_arguments_stay_inside(done, needs, functions)
    return done


def with_weights_inside(
    definitions: Mapping[str, Definition], needs: Needs, functions: Set[str], weights: Set[str]
) -> dict[str, Definition]:
    """What one function alone draws, or computes from weights as in `A = -exp(a)`, belongs to each of its calls."""
    done = dict(definitions)
    for name, each in reversed(list(definitions.items())):
        sources = [definitions[source] for source in needed_by(name, needs)]
        read = {symbol for source in sources for symbol in source.names} - definitions.keys()
        users = [done[user] for user in definitions if name in needs[user] and user != name]
        owners = {user.within or ((user.name,) if user.name in functions else ()) for user in users}
        is_drawn = any(getattr(node, "function", None) in NOISE for source in sources for node in source.nodes)
        is_own = read <= weights and bool(read or is_drawn)
        if name not in functions and not each.within and len(owners) == 1 and is_own:
            done[name] = replace(each, within=owners.pop())
    return done


def _reached(roots: Iterable[str], needs: Needs, functions: Set[str], arguments: Set[str]) -> set[str]:
    """The definitions that these use, other than by way of a function or of an argument's name."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        new = set(needs[pending.pop()]) - found - functions - arguments
        found |= new
        pending += new
    return found


def _check_arguments_stay_inside(definitions: Mapping[str, Definition], needs: Needs, functions: Set[str]) -> None:
    for user, used in needs.items():
        owners = {user} if user in functions else set(definitions[user].within)
        for value in (definitions[name] for name in used if definitions[name].within):
            if not owners or not owners <= set(value.within):
                function = value.within[0]
                message = f"{value.name} is computed within each call of {function}, so {user} cannot use it"
                help = f"write it into the equation of {function}, or as a function"
                raise FormulaError(message, at=value.span, help=help)
