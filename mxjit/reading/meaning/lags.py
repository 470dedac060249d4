"""Columns that are read at earlier rows of a table: `Lynx_t = c + a Hare_{t-1} + b Lynx_{t-1}`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mxjit.data.lags import lagged_header
from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading.meaning.references import Definition, Index, Reference, shifted, sum_of, ungrouped, whole_number
from mxjit.reading.meaning.rows import without_index
from mxjit.reading.options import Options
from mxjit.reading.rules import STRUCTURE, guess, rule

MOST_LAGS_IN_A_SUM = 512


@rule(
    STRUCTURE,
    "y_t = a u_{t-1}",
    "y = a u_lag_1",
    leaves="y_t = a u_t",
    headers=["u", "y"],
    series=["u", "y"],
    then={"columns": {"u_lag_1": "u[t-1]"}},
)
def earlier_rows(definitions: Sequence[Definition], options: Options) -> tuple[Sequence[Definition], Options]:
    """A column with one value in each row, read at an earlier step, is that column so many rows above."""
    columns, own = _columns(definitions, options), {each.name: each for each in definitions}
    steps = [(each, *step) for each in definitions for step in map(_step_of, each.nodes) if step]
    lagged = (time for each, name, time, back in steps if name in columns and back != -each.shift)
    if (time := next(lagged, None)) is None:
        return definitions, options
    steps = [step for step in steps if step[2] == time]
    if any(name not in columns and name not in own for _, name, _, _ in steps):
        return definitions, options  # an array has that index, so it runs within each sample
    headers: dict[str, str] = {}

    def at_lag(node: Any, name: str, lag: int) -> Reference:
        if lag < 0:
            raise FormulaError(f"{name} is read at a later row than the one predicted", at=node.span)
        if lag and name not in columns:
            help = "only columns can be read at earlier rows; for a state, give the series as a long table (sequence)"
            raise FormulaError(f"{name} is no column, so the rows above have no value of it", at=node.span, help=help)
        if lag:
            headers[f"{name}_lag_{lag}"] = lagged_header(columns[name], lag)
        return Reference(f"{name}_lag_{lag}" if lag else name, span=node.span)

    def in_rows(definition: Definition) -> Definition:
        def change(node: Any) -> Any:
            if (step := _step_of(node)) is None or step[1] != time:
                return node
            name, _, back = step
            if isinstance(back, int):
                return at_lag(node, name, definition.shift + back)
            first, last = _limits(definition, back, node)
            items: Any = tuple(at_lag(node, name, definition.shift + lag) for lag in range(first, last + 1))
            offset = tree.Number(abs(1.0 - first), span=node.span)
            place: Any = sum_of([("+", back), ("+" if first < 1 else "-", offset)], node.span)
            past = Definition(f"{name}_lags_{len(pasts) + 1}", tree.Concat(",", items, span=node.span), node.span)
            pasts.append(past)
            return Reference(past.name, (place,), span=node.span)

        changed = replace(definition.changed(change), shift=0, stated=None, function_of=_plain_left(definition))
        return without_index(changed, time)

    pasts: list[Definition] = []
    found = [*map(in_rows, definitions), *pasts]
    read = {name for each in found for name in each.names}
    if time in read and time not in {*options.headers, *options.columns}:
        raise FormulaError(f"{time} numbers the rows, but no column holds its values", help=f"add a column {time}")
    otherwise = "give the series as a long table (sequence) for steps within each sample"
    guess(f"{time} numbers the rows, which are in the order of time", otherwise, steps[0][0].span)
    gone = columns.keys() - read - own.keys()
    return found, replace(
        options,
        headers={**options.headers, **headers},
        columns={name: header for name, header in options.columns.items() if name not in gone},
        inputs=options.inputs and (*(name for name in options.inputs if name in read - own.keys()), *headers),
    )


def _columns(definitions: Sequence[Definition], options: Options) -> Mapping[str, str]:
    """The header that each name has, if its rows are a series. The result stands for the target."""
    known = {**options.headers, **options.columns}
    names = [each.name for each in definitions]
    if options.target and options.target not in map(known.get, names):
        known |= {name: options.target for name in names if name in ("y", "Y") or len(names) == 1}
    return {name: header for name, header in known.items() if header in options.series}


def _step_of(node: tree.Node) -> tuple[str, str, int | Index] | None:
    """What is read, the letter for time, and how far back: a number, or the index of a sum."""
    match node:
        case Reference(name, (position,)) | tree.Call("lookup", (Reference(name, ()), position)):
            if step := shifted(position):
                is_label = isinstance(node, tree.Call) and not step[1] and step[0] != "t"
                return None if is_label else (name, step[0], -step[1])
            match ungrouped(position):
                case tree.Sum(("+", "-"), (Index(time) | Reference(time, ()), Index() as back)):
                    return name, time, back
    return None


def _limits(definition: Definition, index: Index, read: tree.Node) -> tuple[int, int]:
    sums = (node for node in definition.nodes if isinstance(node, tree.Reduction))
    around = (node for node in sums if any(each.span == read.span for each in tree.walk(node.body)))
    for each in (each for node in around for each in node.ranges if each.index == index.name):
        first, last = (whole_number(end) if end else None for end in (each.lower, each.upper))
        if first is not None and last is not None and 0 <= last - first < MOST_LAGS_IN_A_SUM:
            return first, last
    help = f"give the sum numbers for limits, as in Σ_{{{index.name}=1}}^3, and at most {MOST_LAGS_IN_A_SUM} terms"
    raise FormulaError("the formula does not say how far back it reads this column", at=read.span, help=help)


def _plain_left(definition: Definition) -> tree.Node | None:
    """The `log y` of `log y_{t+1}`."""
    if definition.function_of is None:
        return None
    left = replace(definition, right=definition.function_of)
    return left.with_reads([definition.name], lambda read: replace(read, positions=())).right
