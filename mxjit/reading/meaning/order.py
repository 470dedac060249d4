"""Put definitions in an order in which they can be computed, and find the recurrences and the result."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence, Set

from mxjit.ir.errors import FormulaError, Label
from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Reference, references
from mxjit.reading.rules import STRUCTURE, guess, rule

# Syntax nodes, after every call of the user's own functions has been written out.
MAX_UNROLLED = 60_000


def called_functions(definitions: Iterable[Definition]) -> set[str]:
    return {call.function for each in definitions for call in each.calls}


def dependencies(
    definitions: Mapping[str, Definition], sizes: Mapping[str, Sequence[tree.Node]]
) -> dict[str, list[str]]:
    """For each definition, the others that it uses. `sizes` are those of declared symbols and of bounded indices."""
    entries: dict[str, list[str]] = {}
    for each in definitions.values():
        if each.entry:
            entries.setdefault(each.entry[0], []).append(each.name)
    functions = called_functions(definitions.values())
    needs = {}
    for name, each in definitions.items():
        used = [entry_name(read, definitions) or read.name for read in each.reads(functions)]
        used += [call.function for call in each.calls]
        stated = [size for symbol in (name, *used, *each.indices) for size in sizes.get(symbol, ())]
        used += [read.name for size in stated for read in references(size)]
        needs[name] = [other for other in dict.fromkeys([*used, *entries.get(name, ())]) if other in definitions]
    return needs


def entry_name(reference: Reference, definitions: Mapping[str, Definition]) -> str | None:
    """The definition of the single entry that this reads, if it has one of its own."""
    first = reference.positions[0] if reference.positions else None
    name = f"{reference.name}[{first.value:.0f}]" if isinstance(first, tree.Number) else None
    return name if name in definitions else None


def components(needs: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Groups that need each other, each after those that it needs (Kosaraju's algorithm)."""
    users: dict[str, list[str]] = {name: [] for name in needs}
    for name, used in needs.items():
        for other in used:
            users[other].append(name)
    seen: set[str] = set()
    finished = [each for name in reversed(list(needs)) for each in _postorder(name, users, seen)]
    seen = set()
    written = {name: place for place, name in enumerate(needs)}
    groups = (_postorder(name, needs, seen) for name in reversed(finished))
    return [sorted(group, key=written.__getitem__) for group in groups if group]


def _postorder(root: str, edges: Mapping[str, Sequence[str]], seen: set[str]) -> list[str]:
    order, pending = [], [(root, False)]
    while pending:
        name, done = pending.pop()
        if done:
            order.append(name)
        elif name not in seen:
            seen.add(name)
            pending += [(name, True), *((other, False) for other in reversed(edges[name]))]
    return order


def needed_by(result: str, needs: Mapping[str, Sequence[str]]) -> set[str]:
    return set(_postorder(result, needs, set()))


def circular(group: Sequence[Definition]) -> FormulaError:
    names = [each.name for each in group]
    if len(group) == 1:
        message = f"{names[0]} is defined in terms of itself"
    else:
        message = f"{', '.join(names[:-1][:5])} and {names[-1]} are defined in terms of each other"
    help = "give the new value another name; a recurrence reads an earlier step, as in h_t = tanh(x_t + h_{t-1})"
    help += "" if group[0].indices else f"; to solve for {names[0]}, make it the target or pass results=['{names[0]}']"
    return FormulaError(message, at=group[0].span, also=[Label(each.span) for each in group[1:6]], help=help)


@rule(STRUCTURE, "y = a x; z = b x", "y = a x", leaves="z = b x; y = a z")
def choose_result(
    definitions: Mapping[str, Definition],
    needs: Mapping[str, Sequence[str]],
    groups: Sequence[Sequence[str]],
    likely: Set[str],
    asked: Sequence[str],
    kept: Set[str],
    columns: Container[str],
) -> Definition:
    """The result is what no other equation uses: among several, y or the target, and in a recurrence h or the last."""
    group_of = {name: place for place, group in enumerate(groups) for name in group}
    used = {group_of[other] for name, others in needs.items() for other in others if group_of[other] != group_of[name]}
    ends = [
        definitions[next((name for name in group if name in likely), None) or ("h" if "h" in group else group[-1])]
        for place, group in enumerate(groups)
        if place not in used
    ]
    ends = [each for each in ends if each.name in likely or each.name not in kept or each.name.endswith("_hat")] or ends
    computed = [each for each in ends if not isinstance(each.right, tree.Number)] or ends
    chosen = [each for each in computed if each.name in likely] if computed[1:] else computed
    if asked:  # a function may return it under a name of its own
        chosen = [next((each for each in ends if each.right == Reference(asked[0])), definitions[asked[0]])]
        ends = [each for each in ends if set(asked).isdisjoint(groups[group_of[each.name]])]
    if len(chosen) != 1:
        message = f"the formula has several results: {', '.join(each.name for each in computed[:6])}"
        help = "the result is the value that no other equation uses: check the spelling, add y = …, or return a, b"
        raise FormulaError(message, at=computed[0].span, also=[Label(each.span) for each in computed[1:6]], help=help)
    result = chosen[0]
    for unused in (each for each in ends if each is not result and (each in computed or " " not in each.name)):
        guess(f"{unused.name} is defined but never used", _use_for(unused.name, columns), unused.span, warn=True)
    if groups[group_of[result.name]][1:] and result.name not in (*likely, *asked):
        guess(f"of the recurrence's values, {result.name} is the result", "add y = … for another", result.span)
    return result


def _use_for(name: str, columns: Container[str]) -> str:
    if name in columns:
        return "name it among the targets to fit that column too"
    state, _, accent = name.rpartition("_")
    return f"write d{state}/dt if it is a derivative" if accent in ("prime", "dot") else "check its spelling"


def check_unrolled_size(
    definitions: Mapping[str, Definition], groups: Sequence[Sequence[str]], functions: Set[str]
) -> None:
    sizes: dict[str, int] = {}
    for name in (name for group in groups for name in group):
        calls = definitions[name].calls
        sizes[name] = len(definitions[name].nodes) + sum(sizes.get(call.function, 0) for call in calls)
        sizes[name] += sum(
            sizes.get(each.name, 0) for each in definitions.values() if name in functions and name in each.within
        )
    if sum(size for name, size in sizes.items() if name not in functions) > MAX_UNROLLED:
        message = f"with its functions written out, the formula has more than {MAX_UNROLLED:,} parts"
        raise FormulaError(message, help="use a sum over an index or a recurrence in place of repeated terms")
