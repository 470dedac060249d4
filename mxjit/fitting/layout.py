"""What a sketch of the formula's graph says about how its columns are to be laid out."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mxjit.data import Samples
from mxjit.data.lookups import Lookup
from mxjit.data.request import Numbering, Request
from mxjit.data.samples import named_values
from mxjit.fitting.options import FitOptions
from mxjit.ir import reserved
from mxjit.ir.errors import DataError
from mxjit.ir.graph import Graph
from mxjit.ir.types import is_fixed
from mxjit.passes.analysis.axes import Axis, result_axes, slid_axes, table_axes
from mxjit.passes.analysis.lookups import index_limits, used_as_numbers
from mxjit.passes.objective import head_of
from mxjit.portable.cells import quoted
from mxjit.reading import Reading


def sketched_rows(formula: str, options: FitOptions) -> int:
    """The rows of a sketch's tables, unless the formula sizes them: a number that neither it nor an option has."""
    constants = [
        (np.shape(value), value if np.isscalar(value) else None) for value in (options.constants or {}).values()
    ]
    given = set(re.findall("[0-9]+", f"{formula} {options.shapes} {constants}"))
    return next(rows for rows in itertools.count(53, 2) if str(rows) not in given)


def laid_out(reading: Reading, samples: Samples, sketch: Graph, open_rows: int) -> Request:
    """The samples' request, with the inputs that share tables, the axes of images, and whether the target has steps."""
    request, slid = samples.request, slid_axes(sketch)
    slid |= {(symbol, 0) for symbol in request.masked}
    return replace(
        request,
        lookups=_numberings(samples, sketch, open_rows),
        stepwise=request.stepwise and _has_steps(reading, samples, sketch),
        slid={name: tuple(sorted(axis for own, axis in slid if own == name)) for name in reading.input_names},
    )


def _has_steps(reading: Reading, samples: Samples, sketch: Graph) -> bool:
    """A target that is one value for each sequence and given at its end, or an array with no gaps, needs no steps."""
    assert samples.known is not None
    result, rows = sketch.outputs[reserved.RESULT].shape, samples.rows
    y = samples.y[rows]
    if samples.sequences:
        is_single = y.size and (y == y[:, :1]).all() and samples.known[rows, samples.sequences.lengths[rows] - 1].all()
        return not is_fixed(result[:1]) and not is_single
    inputs = sketch.named_inputs()
    lengths = [inputs[each.name].shape[:1] for each in reading.inputs if each.sequence or each.numbers_rows]
    has_classes = len(result) == y.ndim == 2 and head_of(sketch) == "softmax"
    return result[:1] == y.shape[1:2] and result[:1] in lengths and (has_classes or not samples.known.all())


def _numberings(samples: Samples, sketch: Graph, open_rows: int) -> tuple[Numbering, ...]:
    whole = [name for name, node in sketch.named_inputs("data").items() if node.dtype == "i64"]
    if samples.request.vector in whole:
        raise DataError(f"{samples.request.vector} holds whole numbers, so it must name a column", help="use columns")
    if not (whole := [name for name in whole if name in samples.request.inputs]):
        return ()
    axes, limits, as_numbers = table_axes(sketch), index_limits(sketch), used_as_numbers(sketch)
    classes = result_axes(sketch) if head_of(sketch) == "softmax" else set()
    params, numberings = sketch.named_inputs("param"), []
    for symbols in _sharing(whole, axes):
        own = {axis for axis, inputs in axes.items() if inputs.intersection(symbols)}
        sizes = {limits.get(symbol, open_rows) for symbol in symbols} - {open_rows}
        if any(isinstance(size, str) for size in sizes):
            raise DataError(f"{symbols[0]} numbers the steps of a sequence, which fit cannot check")
        rows = min(map(int, sizes), default=None)
        is_learnt, is_computed = any(name in params for name, _ in own), not as_numbers.isdisjoint(symbols)
        if rows is not None or is_computed:
            rows = _counted(
                samples, symbols, rows, may_label=not is_computed and all(name in params for name, _ in own)
            )
        numberings.append(Numbering(symbols, rows, is_learnt, has_classes=not classes.isdisjoint(own)))
    return tuple(numberings)


def _sharing(symbols: Sequence[str], axes: Mapping[Axis, set[str]]) -> list[tuple[str, ...]]:
    """In `s[home] - s[away]`, a team must have one row whichever column it stands in."""
    groups = {symbol: {symbol} for symbol in symbols}
    for inputs in axes.values():
        joined = set[str]().union(*(groups.get(each, ()) for each in inputs))
        groups |= dict.fromkeys(joined, joined)
    return list(dict.fromkeys(tuple(each for each in symbols if each in group) for group in groups.values()))


def _counted(samples: Samples, symbols: Sequence[str], rows: int | None, *, may_label: bool) -> int | None:
    """The size of a table whose rows the columns number themselves; None if their labels may fill it instead."""
    columns = [samples.table.column(samples.request.inputs[symbol]) for symbol in symbols]
    why = "computes with it" if rows is None else "sets the size of its table"
    try:
        rows = rows or 1 + max(int(np.nanmax(named_values(column), initial=0)) for column in columns)
        for column in columns:
            Lookup(rows).numbers(column)
    except DataError as error:
        if may_label and rows and Lookup.of_labels(columns, np.arange(len(samples.table))).rows >= rows:
            return None
        names = " and ".join(quoted(column.name) for column in columns)
        error.help = f"{names} must number rows from 0, since the formula {why}; otherwise any labels would do"
        raise
    return rows
