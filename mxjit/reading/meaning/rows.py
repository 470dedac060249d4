"""Indices that run over the rows of the data, and not within one sample: `y_i = a + b x_i`, `y_t = c + φ y_{t-1}`."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Index, Reference, rewritten, shifted, sum_of
from mxjit.reading.names import FEATURES
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, STRUCTURE, guess, rule

# The length of the past that a forecast is given.
LAST_STEP = "steps"
PER_GROUP = "for an entry for each label of a column g, write a[g]; or fit each group apart with by=…"


@rule(STRUCTURE, "y_i = a + b x_i", "y = a + b x", leaves="y_i = a + b_i x_i")
def sample_index(
    definitions: Mapping[str, Definition], functions: Set[str], result: Definition, inputs: Set[str], columns: Set[str]
) -> str | None:
    """The result's first index numbers the samples if it only picks the same row of each input, or is a column."""
    if not result.indices or any(each.shift for each in definitions.values()):
        return None
    index = Index(result.indices[0])
    nodes = [node for each in definitions.values() for node in each.nodes]
    found = [read for each in definitions.values() for read in each.reads(functions)]
    rows = {each.name for each in found if index in each.positions}
    rows |= {name for name, each in definitions.items() if index.name in each.indices}
    uses = [each for each in found if each.name in rows]
    in_positions = sum(node == index for each in found for position in each.positions for node in tree.walk(position))
    places = {(each.name, each.positions.index(index) if index in each.positions else None) for each in uses}
    alike = len(uses) == in_positions and len(places) == len(dict(places)) and None not in dict(places).values()
    has_no_value = nodes.count(index) == in_positions or index.name in columns
    leads = all(definitions[name].indices[:1] == (index.name,) for name in rows if name in definitions)
    leads = leads and not any(place for name, place in places if name in definitions or not columns)
    summed = any(isinstance(node, tree.Range) and node.index == index.name for node in nodes)
    # In `R_{it} = α_i + β_i R_{mt}` every parameter has the index, so the model is that of one i.
    learnt = {each.name for each in found} - {*inputs, *definitions}
    only_data = learnt.isdisjoint(rows) or (bool(columns) and learnt <= rows)
    if not (alike and has_no_value and leads and only_data) or summed:
        return None
    guess(f"{index.name} numbers the samples", "give the inputs an axis for it to run within each", result.span)
    return index.name


def refuse_group_effects(definitions: Mapping[str, Definition], result: Definition, inputs: Set[str]) -> None:
    """Beside inputs that are plain numbers, the `α_i` of `y_{ij} = α_i + β x_{ij}` would be one for each group."""
    indices = set(map(Index, result.indices))
    reads = [read for read in result.references if read.positions and indices.issuperset(read.positions)]
    effects = [read for read in reads if read.name not in inputs and read.name not in definitions]
    if effects and any(read.name in inputs for read in reads):
        message = f"{effects[0].name} would have a value for each group of rows"
        raise FormulaError(message, at=effects[0].span, help=PER_GROUP)


def without_index(definition: Definition, letter: str) -> Definition:
    def change(node: Any) -> Any:
        if isinstance(node, Reference) and Reference(letter) in node.positions:
            return replace(node, positions=tuple(each for each in node.positions if each != Reference(letter)))
        return Reference(letter, span=node.span) if node == Index(letter) else node

    left = definition.function_of and rewritten(definition.function_of, change)
    indices = tuple(each for each in definition.indices if each != letter)
    return replace(definition, right=rewritten(definition.right, change), indices=indices, function_of=left)


@rule(ROLE, "u_t = c + φ u_{t-1}", "y(u) = c + φ*(u)_T", leaves="u_t = x_t + φ u_{t-1}", data={"u": (3,)})
def forecast_from_past(definition: Definition, options: Options) -> Definition | None:
    """A series that depends only on its own past is the input, and the result is its next value."""
    name, reads = definition.name, definition.references
    left = definition.function_of
    if len(definition.indices) != 1 or isinstance(left, tree.Power) or not any(read.name == name for read in reads):
        return None
    time = Index(definition.indices[0])
    timed = [read for read in reads if any(time in tree.walk(position) for position in read.positions)]
    data = {*FEATURES, *(options.inputs or ()), *options.columns, *options.headers} - {name}
    if any(read.name != name for read in timed) or any(read.name in data for read in reads):
        return None
    steps = [shifted(read.positions[0]) for read in timed]
    if definition.nodes.count(time) != len(timed) or any(step and step[1] >= definition.shift for step in steps):
        return None

    def change(node: Any) -> Any:
        if node != time:
            return node
        ahead = "+" if definition.shift < 1 else "-", tree.Number(abs(1.0 - definition.shift), span=node.span)
        return sum_of([("+", Reference(LAST_STEP, span=node.span)), ahead], node.span)

    otherwise = "add an input such as x_t for a recurrence that starts at zero"
    guess(f"the input is the past of {name}, and the result its next value", otherwise, definition.span)
    right, span = rewritten(definition.right, change), definition.span
    predicted = Reference(f"{name}_hat", span=span)
    left = left and rewritten(left, lambda node: predicted if isinstance(node, Reference) else node)
    return Definition(predicted.name, right, span, arguments=(name,), function_of=left, aliases=definition.aliases)


def longest_lag(forecast: Definition) -> int | None:
    """How many steps back a result of `forecast_from_past` reads, unless an index or a symbol decides that."""
    past = (read for read in forecast.references if read.name in forecast.arguments)
    steps = [shifted(read.positions[0]) if read.positions else None for read in past]
    lags = [1 - step[1] for step in steps if step and step[0] == LAST_STEP]
    return max(lags) if len(lags) == len(steps) else None
