"""The script's `prepare`, which replays a fit's preparation with one line for each column."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from mxjit.data import Preparation
from mxjit.data.features import Category, Feature, Number
from mxjit.ir import reserved
from mxjit.outputs.export.script.names import WIDTH, filled, literal
from mxjit.portable.labels import MISSING, OTHER


def prepare_function(preparation: Preparation, arguments: Mapping[str, str], grouped: bool) -> str:
    """`arguments` has the script's name for each of the model's inputs. Groups have their own FILLS and PADDING."""
    request = preparation.request
    lines = [
        "def prepare(table, place=0):" if grouped else "def prepare(table):",
        '    """The model\'s inputs, in the file\'s units. A sample that lacks one has NaN there."""',
        *(["    # `place` is that of the table's group in GROUPS."] if grouped else []),
        "    inputs = {}",
    ]
    if request.sequence:
        lines.append("    sequences = sequences_in(table)")
    for symbol, name in arguments.items():
        if symbol == reserved.LENGTH:
            cut = ".clip(max=MOST_STEPS)" if preparation.most_steps else ""
            lines.append(f"    inputs[{literal(name)}] = sequences.lengths{cut}.astype(float)")
        elif symbol == request.vector:
            lines += ["    columns = [", *(line for part in preparation.parts for line in _entries(part, grouped))]
            lines += ["    ]", "    features = np.hstack([column.reshape(len(column), -1) for column in columns])"]
            lines += (f"    {line}" for line in _vector(preparation, preparation.shapes[symbol], name, grouped))
        else:
            lines.append(f"    inputs[{literal(name)}] = {_named(preparation, symbol)}")
    return "\n".join([*lines, "    return {name: torch.tensor(values) for name, values in inputs.items()}"])


def _entries(part: Feature, grouped: bool) -> list[str]:
    options: dict[str, object]
    if isinstance(part, Number):
        function, options = "numbers", {"fill": part.fill[0] if len(part.fill) == 1 else part.fill}
    elif isinstance(part, Category):
        function, options = "one_hot", {"levels": part.entry_levels}
        options |= {} if part.reference is None else {"reference": part.reference}
        options |= {
            "new": OTHER if part.other else part.commonest,
            "blank": MISSING if part.missing else part.commonest,
        }
    else:
        function, options = "calendar", {"fill": part.fill, "cycles": part.cycles}
        options |= {"origin": part.origin} if part.trend else {}
    texts = {name: literal(value) for name, value in options.items()}
    if grouped and "fill" in texts:
        texts["fill"] = f"FILLS[{literal(part.column)}][place]"
    given = ["table", literal(part.column), *(f"{name}={text}" for name, text in texts.items())]
    line = f"        {function}({', '.join(given)}),"
    if len(line) <= WIDTH:
        return [line]
    if isinstance(levels := options.get("levels"), list) and len(given[2]) > WIDTH - 14:
        spread = [*filled(given[:2], " " * 12), " " * 12 + "levels=[", *filled(map(literal, levels), " " * 16)]
        return [f"        {function}(", *spread, " " * 12 + "],", *filled(given[3:], " " * 12), "        ),"]
    return [f"        {function}(", *filled(given, " " * 12), "        ),"]


def _vector(preparation: Preparation, shape: tuple[int, ...], name: str, grouped: bool) -> Iterator[str]:
    request = preparation.request
    if request.vector in request.masked:
        yield f"inputs[{literal(name)}] = from_start(features, sequences)"
        return
    if request.window:
        yield "features = windows(features, table)"
    elif request.sequence:
        width = 1 + sum(len(part.labels) for part in preparation.parts)
        yield "features = np.hstack([features, np.ones((len(features), 1))])  # 1 marks a step that is not padding"
        yield "means = PADDING[place]" if grouped else f"means = {literal(preparation.padding)}"
        yield f"features = padded(features, sequences, steps={literal(math.prod(shape) // width)}, padding=means)"
    yield f"inputs[{literal(name)}] = features.reshape({', '.join(map(literal, (-1, *shape)))})"


def _named(preparation: Preparation, symbol: str) -> str:
    header, shape = literal(preparation.request.inputs[symbol]), preparation.shapes[symbol]
    values = f"numbers(table, {header})"
    if symbol in preparation.origins:
        values = f"days(table, {header}) - {literal(preparation.origins[symbol])}"
    if (lookup := preparation.lookups.get(symbol)) is not None:
        by_number = f"rows_by_number(table, {header}, {literal(lookup.rows)})"
        values = by_number if lookup.levels is None else f"rows_by_label(table, {header})"
    if symbol in preparation.request.masked:
        return f"from_start({values}, sequences)"
    if not preparation.request.sequence:
        return f"{values}.reshape({', '.join(map(literal, (-1, *shape)))})" if shape else values
    if shape:
        return f"padded({values}, sequences, steps={literal(shape[0])}, padding=0)"
    return f"({values})[sequences.last_rows()]"
