"""Learning a preparation from the training rows."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mxjit.data.column import Column
from mxjit.data.features import Category, Date, Feature, Number, check_cells, fill_among, measured
from mxjit.data.kinds import Kind, kind_of
from mxjit.data.leaks import gives_away
from mxjit.data.lookups import Lookup
from mxjit.data.preparation import Preparation, can_take_shape
from mxjit.data.request import Request
from mxjit.data.samples import Samples
from mxjit.data.sequences import longest
from mxjit.data.store import in_parallel
from mxjit.data.suspicions import doubt_left_out, doubt_numbers, doubt_serial_numbers, doubt_spellings
from mxjit.data.table import Table, source_of
from mxjit.ir.errors import DataError, doubt
from mxjit.ir.types import Array
from mxjit.portable.cells import listing, quoted
from mxjit.portable.conventions import Conventions
from mxjit.portable.dates import date_text
from mxjit.portable.labels import Label, places_among, tested_label

MOST_ENTRIES = 200_000
ROWS_WORTH_THREADS = 200_000
_LEFT_OUT: dict[Kind, str] = {
    "identifier": "left out: an identifier",
    "text": "left out: free text",
    "constant": "left out: constant",
    "empty": "left out: empty",
}


def learn(samples: Samples, rows: Array, *, warn: bool = True) -> Preparation:
    """Settle each column's encoding from these samples alone."""
    table, request, sequences = samples.table, samples.request, samples.sequences
    table_rows = sequences.rows_of(rows) if sequences else rows
    report = dict.fromkeys(table.names, "not used")
    report |= dict.fromkeys(request.reserved, "not a feature: it weighs, groups or orders the rows")
    report |= dict(zip(request.sequence or (), ("the id of a sequence", "the order in a sequence"), strict=False))
    report |= dict.fromkeys(_compared(samples), "compared with a label")
    parts = _features(samples, table_rows, report) if request.vector else []
    leaks = _leaks(samples, parts, rows)
    report |= {name: f"{report[name]}; it gives the target away" for name in leaks}
    if warn:
        _warn(samples, parts, leaks)
    steps, lookups = _steps(samples), learn_lookups(samples, table_rows)
    shapes, origins = _named_inputs(samples, table_rows, steps, report)
    report |= {request.inputs[name]: f"input {name}, {each.describe()}" for name, each in lookups.items()}
    shift, scale = np.zeros(0), np.ones(0)
    if request.vector:
        shapes[request.vector], shift, scale = _vector(samples, parts, table_rows, steps)
    kind = f"{len(samples.target.classes)} classes" if samples.target.classes else "a number"
    past = "; its past is a feature" if request.window else ", at each step" if request.stepwise else ""
    report |= dict.fromkeys(request.targets, f"target: {kind}{past}")
    conventions = _conventions(samples, parts)
    request = replace(request, shapes=None, slid=None)
    return Preparation(request, samples.target, conventions, parts, shapes, shift, scale, origins, report, lookups)


def learn_groups(samples: Samples, shared: Preparation, groups: Sequence[Array]) -> list[Preparation]:
    """The entries of `shared`, so that a parameter means the same in each group, with its own medians and scaling."""
    if shared.request.vector is None:
        return [shared] * len(groups)
    sequences, columns = samples.sequences, [samples.table.column(part.column) for part in shared.parts]
    steps = _steps(samples)
    groups = [sequences.rows_of(rows) for rows in groups] if sequences else groups
    _doubt_crowded_levels(samples.table, shared.parts, groups)

    def own(rows: Array) -> Preparation:
        parts = zip(shared.parts, columns, shared.fills, strict=True)
        filled = shared.with_fills([fill_among(part, column, rows) or fill for part, column, fill in parts])
        _, shift, scale = _vector(samples, filled.parts, rows, steps)
        return replace(filled, shift=shift, scale=scale)

    return list(map(own, groups))


def for_groups(preparation: Preparation) -> Preparation:
    """The same, with a report that names no median of all rows."""
    report = {
        name: re.sub(r"filled with the median[^;]*", "filled with the group's median", fate)
        for name, fate in preparation.report.items()
    }
    return replace(preparation, report=report)


def _steps(samples: Samples) -> int | None:
    if samples.sequences is None:
        return samples.request.window
    return longest(samples.sequences, np.arange(len(samples)) if samples.request.masked else samples.rows)


def learn_lookups(samples: Samples, rows: Array) -> dict[str, Lookup]:
    lookups: dict[str, Lookup] = {}
    for each in samples.request.lookups:
        columns = [samples.table.column(samples.request.inputs[symbol]) for symbol in each.symbols]
        if each.rows is None and each.has_classes and (classes := samples.target.classes):
            lookups |= dict.fromkeys(each.symbols, Lookup(len(classes), list(classes)))
        elif each.rows is None:
            lookups |= dict.fromkeys(each.symbols, Lookup.of_labels(columns, rows))
        else:
            lookups |= dict.fromkeys(each.symbols, Lookup.of_numbers(columns, rows, each.rows, each.is_learnt))
    return lookups


def _doubt_crowded_levels(table: Table, parts: list[Feature], groups: Sequence[Array]) -> None:
    for part in parts:
        if isinstance(part, Category) and part.other:
            kept = {*part.levels, part.reference}
            alone = (Category.learn(table.column(part.column), rows, False) for rows in groups)
            if any(each and not kept.issuperset(each.levels) for each in alone):
                doubt(
                    f"the groups share one list of levels for {quoted(part.column)}, which pools as (other) some that"
                    " a group alone would keep; to keep them, fit each group's rows by themselves"
                )


def _features(samples: Samples, rows: Array, report: dict[str, str]) -> list[Feature]:
    table, request = samples.table, samples.request
    taken = {*request.targets, *map(source_of, request.inputs.values()), *request.reserved, *(request.sequence or ())}
    names = [name for name in table.names if name not in taken] if request.features is None else list(request.features)
    names += [name for name in request.targets if request.window and name not in names]

    def learnt(name: str) -> tuple[Feature | None, str]:
        column = table.column(name)
        kind = kind_of(column)
        if name in request.targets:
            kind = "category" if samples.target.classes else "array"
        elif request.features is not None or (len(names) == 1 and column.holds == "number"):
            kind = _wanted_kind(column, kind)
        part = _feature(samples, column, kind, rows)
        if not part and kind == "date" and request.window:
            return None, "left out: it only orders the rows"
        return part, part.describe(column) if part else _LEFT_OUT.get(kind, "left out: constant in the training rows")

    parts = []
    alone = table.on_disk or len(rows) < ROWS_WORTH_THREADS
    for name, (part, fate) in zip(names, in_parallel(learnt, names, alone), strict=True):
        report[name] = fate
        parts += [part] if part else []
        if not part:
            doubt_left_out(table.column(name))
    if not parts:
        fates = "; ".join(f"{quoted(name)} is {report[name]}" for name in names[:8])
        hint = f"{fates}; name a column in `features` to use it anyway" if names else None
        if request.steps and not (request.window or request.sequence):
            hint = "pass window=N to read the N rows before each row, past targets included"
        raise DataError(f"{table.name} has no column left to be the input {request.vector}", help=hint)
    return parts


def _wanted_kind(column: Column, kind: Kind) -> Kind:
    """A column that the user asked for is used if it can be."""
    if kind in ("identifier", "text"):
        return "number" if column.holds == "number" or all(map(str.isdecimal, column.sample)) else "category"
    return "array" if kind == "constant" and column.holds == "number" else kind


def _feature(samples: Samples, column: Column, kind: Kind, rows: Array) -> Feature | None:
    request = samples.request
    # Leaving a step out would close a gap in time, and leaving a pixel out would shift the image.
    is_step = (request.steps or request.vector in (request.shapes or ())) and not (request.window or request.sequence)
    if kind == "array" or (kind == "number" and _varies(column.numbers, rows)):
        return Number.learn(column, rows)
    if is_step and kind in ("number", "constant") and column.holds == "number":
        return Number.learn(column, rows)
    if kind == "category":
        return Category.learn(column, rows, request.reference_level)
    # Laid end to end, the cycles of consecutive dates would be collinear.
    if kind != "date" or (request.window and not request.steps):
        return None
    # A series is scored on later dates than any it learnt from, where a network cannot follow a trend.
    return Date.learn(column, rows, trend=not request.window)


def _varies(values: Array, rows: Array) -> bool:
    for some in (rows[:100], rows):
        known = values[some][np.isfinite(values[some])]
        if known.size and known.min() < known.max():
            return True
    return False


def _leaks(samples: Samples, parts: list[Feature], rows: Array) -> list[str]:
    # With one feature, following the target closely is what a good measurement does.
    request = samples.request
    if len(parts) < 2 or request.window or request.sequence or request.stepwise or not request.targets:
        return []
    labels = samples.target.classes is not None
    return [
        part.column for part in parts if gives_away(part, samples.table.column(part.column), samples.y, rows, labels)
    ]


def _warn(samples: Samples, parts: list[Feature], leaks: list[str]) -> None:
    request, table = samples.request, samples.table
    inputs = [*(part.column for part in parts), *request.inputs.values(), *_compared(samples)]
    for column in map(
        table.column, dict.fromkeys([*inputs, *request.targets, *request.reserved, *(request.sequence or ())])
    ):
        doubt_spellings(column)
    numbers = [part.column for part in parts if isinstance(part, Number)]
    # A window or a sequence also reads rows that are no samples.
    used = slice(None) if request.window or request.sequence or not samples.dropped else samples.rows
    for header in dict.fromkeys([*numbers, *_numeric_inputs(request), *request.targets]):
        doubt_numbers(table.column(header), used, is_input=header in inputs)
    for header in numbers if request.features is None and len(parts) > 1 else ():
        doubt_serial_numbers(table.column(header))
    for part in parts:
        column = samples.table.column(part.column)
        if isinstance(part, Number) and column.gaps:
            check_cells(column, column.numbers, "a number")
        elif isinstance(part, Date):
            check_cells(column, column.days, "a date")
    dates = [part.column for part in parts if isinstance(part, Date)]
    if dates and request.steps and not (request.window or request.sequence):
        doubt(
            f"the columns of each row, even {quoted(dates[0])}, are read as the steps of {request.vector};"
            " to predict a row from the rows before it, give window (--window)"
        )
    if leaks:
        verb = "give" if len(leaks) > 1 else "gives"
        found = f"{listing(leaks)} {verb} the target {listing(samples.request.targets)} away"
        doubt(f"{found}; a column that is not known when a prediction is needed should be left out of `features`")


def _numeric_inputs(request: Request) -> list[str]:
    return [header for symbol, header in request.inputs.items() if symbol not in request.labelled]


def _compared(samples: Samples) -> list[str]:
    """The columns that the formula compares with a label."""
    made = (header for header in samples.request.inputs.values() if header not in samples.table.columns)
    return list(dict.fromkeys(map(source_of, made)))


def _labels_compared(samples: Samples, column: Column) -> list[Label]:
    """Those that a usable row has or that the formula names. In new data, any other draws a warning."""
    known, style = column.flat.labels.names, column.style
    rows = samples.sequences.rows_of(samples.rows) if samples.sequences else samples.rows
    tests = filter(None, map(tested_label, samples.request.inputs.values()))
    places = places_among(known, [label for name, label in tests if name == column.name], (), style.case)
    kept = np.union1d(column.flat.labels.codes.reshape(len(column), -1)[rows], places)
    return column.in_order(known[place] for place in kept[kept >= 0])


def _as_stated(request: Request, symbol: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    stated = (request.shapes or {}).get(symbol, shape)
    return stated if can_take_shape(shape, stated) else shape


def _named_inputs(
    samples: Samples, rows: Array, steps: int | None, report: dict[str, str]
) -> tuple[dict[str, tuple[int, ...]], dict[str, float]]:
    shapes, origins = {}, {}
    for symbol, header in samples.request.inputs.items():
        column = samples.table.column(header)
        if samples.sequences and steps and changes_in_sequences(samples, symbol):
            shapes[symbol] = (steps, *column.shape)
        else:
            shapes[symbol] = column.shape if samples.sequences else _as_stated(samples.request, symbol, column.shape)
        report[header] = f"input {symbol}"
        if symbol in samples.request.labelled:
            continue
        if column.unit == "%":
            report[header] += " (5% is 0.05)"
        elif column.unit and column.holds == "number":
            report[header] += f", in {column.unit}"
        if column.holds == "date":
            origins[symbol] = float(column.days[rows].min())
            report[header] += f", in days since {date_text(origins[symbol])}"
    return shapes, origins


def changes_in_sequences(samples: Samples, symbol: str) -> bool:
    """Whether a named input of a long table differs between the steps of some sequence."""
    assert samples.sequences is not None
    column = samples.table.column(samples.request.inputs[symbol])
    if symbol in samples.request.labelled:
        values = column.flat.labels.codes.reshape(len(column), -1)
    else:
        values = column.days if column.holds == "date" else column.numbers
    return not np.array_equal(values, values[samples.sequences.last_rows()][samples.sequences.owners], equal_nan=True)


def _vector(
    samples: Samples, parts: list[Feature], rows: Array, steps: int | None
) -> tuple[tuple[int, ...], Array, Array]:
    """The vector's shape, shift and scale."""
    request = samples.request
    width = sum(math.prod(part.shape) if isinstance(part, Number) else len(part.labels) for part in parts)
    if width * (steps or 1) > MOST_ENTRIES:
        size = f"{width * (steps or 1):,} entries, and the limit is {MOST_ENTRIES:,}"
        raise DataError(f"{request.vector} would have {size}", help="choose fewer columns with `features`")
    shift, scale = _moments(samples.table, parts, measured(rows, width))
    if request.marks_steps:
        shift, scale = np.append(shift, 0.0), np.append(scale, 1.0)
    if steps and request.steps:
        return (steps, len(shift)), shift, _usable(shift, scale)
    if steps:
        return (steps * len(shift),), np.tile(shift, steps), np.tile(_usable(shift, scale), steps)
    assert request.vector is not None
    own = tuple(parts[0].shape) if len(parts) == 1 and isinstance(parts[0], Number) else ()
    shape = _as_stated(request, request.vector, own if len(own) > 1 else (width,))
    channel = request.channel_axis(request.vector, len(shape))
    if (len(shape) > 1 and (len(own) > 1 or shape != (width, 1))) or (channel is None and not request.steps):
        return shape, *_by_channel(shift.reshape(shape), scale.reshape(shape), channel)
    if not request.steps:
        return (width,), shift, _usable(shift, scale)
    common = _pooled(shift[:, None], scale[:, None])
    # Steps of one quantity share a scaling, which keeps their shape; unlike columns each need their own.
    alike = np.median(scale) > common[1][0] / 10
    return (width, 1), *(common if alike else (shift[:, None], _usable(shift, scale)[:, None]))


def _moments(table: Table, parts: list[Feature], rows: Array) -> tuple[Array, Array]:
    """Each entry's mean and deviation, or 0 and 1 for the entries of a category."""
    shifts, scales = [], []
    for part in parts:
        if isinstance(part, Category):
            shift, scale = np.zeros(len(part.labels)), np.ones(len(part.labels))
        else:
            values = np.empty((len(part.labels), len(rows)))
            part.writer(table.column(part.column), warn=False)(rows, values)
            size = np.maximum(np.abs(values).max(axis=1), 1e-300)  # squares of the raw values may overflow
            values /= size[:, None]
            shift, scale = values.mean(axis=1) * size, values.std(axis=1) * size
        shifts.append(shift)
        scales.append(scale)
    return np.concatenate(shifts), np.concatenate(scales)


def _by_channel(means: Array, deviations: Array, channel: int | None) -> tuple[Array, Array]:
    """The moments of each channel, in a shape that broadcasts, from those of each entry."""
    if channel is None:
        return _pooled(means.reshape(-1, 1), deviations.reshape(-1, 1))
    count, after = means.shape[channel], (1,) * (means.ndim - channel - 1)
    shift, scale = _pooled(*(np.moveaxis(each, channel, -1).reshape(-1, count) for each in (means, deviations)))
    return shift.reshape(count, *after), scale.reshape(count, *after)


def _pooled(means: Array, deviations: Array) -> tuple[Array, Array]:
    """The moments of all steps together, from those of each."""
    shift = means.mean(axis=0)
    return shift, _usable(shift, np.sqrt((deviations**2).mean(axis=0) + means.var(axis=0)))


def _usable(shift: Array, scale: Array) -> Array:
    return np.where(scale > 1e-14 * np.abs(shift), scale, 1.0)


def _conventions(samples: Samples, parts: list[Feature]) -> Conventions:
    table, request = samples.table, samples.request
    numeric = [*(part.column for part in parts if not isinstance(part, Category)), *_numeric_inputs(request)]
    used = [table.column(name) for name in (*numeric, *request.targets, *(request.sequence or ())[1:])]
    written = [column for column in used if column.cells.texts is not None]
    numbers = [column for column in written if column.holds == "number"]
    categories = [part.column for part in parts if isinstance(part, Category)]
    categories += request.targets if samples.target.classes else ()
    categories += (request.inputs[symbol] for symbol in request.labelled)
    levels = {name: _labels_compared(samples, table.column(name)) for name in _compared(samples)}
    categories += levels
    style = table.column(table.names[0]).style
    return Conventions(
        headers=table.names,
        headerless=table.headerless,
        targets=list(request.targets),
        encoding=table.encoding,
        renamed=table.renamed,
        missing=sorted(style.missing),
        case=style.case,
        levels=levels or None,
        categories=[name for name in categories if table.column(name).holds == "text"],
        decimal=table.decimal or next((column.decimal for column in numbers), None),
        dates={c.name: c.date_order for c in written if c.holds == "date" and c.date_order},
        units={column.name: column.unit for column in numbers if column.unit and column.name in numeric},
    )
