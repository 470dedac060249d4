"""Read a formula beside a table, and settle the part that each column plays."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, get_args

from mxjit import data
from mxjit.data import Request, Samples, Table
from mxjit.data.lags import lags_among, panel_column
from mxjit.data.request import Numbering
from mxjit.data.table import source_of
from mxjit.fitting.factors import groups_and_measurements
from mxjit.fitting.kinds import names
from mxjit.fitting.losses import is_objective
from mxjit.fitting.options import FitOptions
from mxjit.fitting.time_courses import check_filled
from mxjit.ir.errors import DataError, OptionError, doubt
from mxjit.ir.reserved import RESULT
from mxjit.ir.types import size_of
from mxjit.model.program import Program
from mxjit.passes.analysis.linearity import is_affine, predictors
from mxjit.passes.objective import Link, before_link
from mxjit.portable.cells import listing
from mxjit.portable.splits import parse_split
from mxjit.reading import Reading, UnknownInputError, read


def read_formula(formula: str, table: Table | None, options: FitOptions) -> Reading:
    """The reading of a formula beside these columns, if there are any."""
    given = options.owned_by("reading")
    given["loss"] = options.loss if is_objective(options.loss, formula) else None
    if table is None:
        return read(formula, **given)
    target = next(map(table.find, names(options.target)), None)
    given |= {"headers": table.names, "aliases": table.aliases(formula), "target": target}
    given["targets"] = [table.find(name) or name for name in names(options.target)]
    given["labels"] = [name for name, column in table.columns.items() if column.holds == "text"]
    given["series"] = [name for name, column in table.columns.items() if not (column.shape or options.sequence)]
    mapped = {name: found for name, header in (options.columns or {}).items() if (found := table.find(str(header)))}
    symbols = {name: name for name in table.names} | given["aliases"] | mapped
    given["levels"], given["measured"] = groups_and_measurements(formula, table, symbols)
    reading = read(formula, **given) if options.sequence is None else _read_with_steps(formula, table, given)
    if lone := _lone_column(reading, table, options):
        reading = read(formula, **{**given, "columns": {**lone, **(given["columns"] or {})}})
    return reading.through_link() if _is_beyond_link(reading, table) else reading


def _lone_column(reading: Reading, table: Table, options: FitOptions) -> dict[str, str]:
    """The `x` of `E[x]` and the `t` of `dy/dt` need not name their column, if there is only one that it could be."""
    time = reading.dynamics and reading.dynamics.time
    unnamed = (each for each in reading.inputs if each.column is None)
    vector = next((each for each in unnamed if each.name == time or (each.all_features and each.numbers_rows)), None)
    if vector is None:
        return {}
    others = (*names(options.target), reading.target, *reading.targets, *names(options.sequence), *_reserved(options))
    taken = {table.find(name) for name in (*others, *(each.column for each in reading.inputs)) if name}
    left = names(options.features) or [name for name in table.names if name not in taken]
    if len(left) != 1:
        role = "a time" if vector.name == time else "looked up in a table"
        raise DataError(
            f"{vector.name} is {role}, so it must be one column of {table.name}",
            help=f"name it with columns (--column {vector.name}=HEADER): one of {listing(left or table.names)}",
        )
    return {vector.name: left[0]}


def _reserved(options: FitOptions) -> tuple[str, ...]:
    others = (options.sample_weight, options.sigma, options.by, data.split_column(options.split))
    return tuple(header for header in others if isinstance(header, str))


def _read_with_steps(formula: str, table: Table, given: Mapping[str, Any]) -> Reading:
    """In a long table a column has steps, so `v_T` and `v[-1]` are its last value and not names of their own."""

    def stepped(symbols: Iterable[str]) -> dict[str, str]:
        stems = (match[1] for name in symbols if (match := re.fullmatch(r"(.+)_(?:T|minus\d+)", name)))
        return {stem: stem for stem in stems if stem in table.names and given["inputs"] is None}

    try:
        reading = read(formula, **given)
        if not (steps := stepped(reading.parameters)):
            return reading
    except UnknownInputError as error:
        if not (steps := stepped(error.candidates)):
            raise
    return read(formula, **{**given, "columns": {**steps, **(given["columns"] or {})}})


def _is_beyond_link(reading: Reading, table: Table) -> bool:
    """Whether the target has two labels under `logit(p)`, or counts of zero under `log(μ)`."""
    if reading.link is None or reading.target is None:
        return False
    column = table.column(reading.target)
    if reading.link == "mean":
        return column.holds == "number" and bool((column.numbers == 0).any())
    labels = column.labels.names
    return len(labels) == 2 and not all(isinstance(label, float) and 0 < label < 1 for label in labels)


def with_past(reading: Reading, options: FitOptions) -> FitOptions:
    """The past in `y_t = c + φ y_{t-1}` is the target's own earlier rows, unless `features` says what it is."""
    past = next((each for each in reading.inputs if each.is_past), None)
    if past is None or options.features is not None or options.sequence is not None:
        return options
    window = past.longest_lag if options.window is None else options.window
    if window is None:
        raise OptionError(
            f"the formula does not say how far back it reads {past.name}", help="give the rows with window (--window)"
        )
    return replace(options, window=window, features=names(options.target) or names(reading.target))


def request_of(reading: Reading, table: Table, options: FitOptions) -> Request:
    targets = names(options.target) or names(reading.target)
    if not reading.needs_target:
        if options.target is not None:
            raise OptionError("a target was given, but the loss does not use it", help="write it as y in the loss")
        targets = ()
    elif not targets:
        raise DataError(
            f"{table.name} has no column called {reading.result}, and no target was given",
            help=f"name the column to predict with target (--target): one of {listing(table.names)}",
        )
    for each in reading.inputs:
        if each.column is None and not each.all_features:
            raise DataError(
                f"the input {each.name} matches no column of {table.name}",
                help=f"map it with columns (--column {each.name}=HEADER) to one of {listing(table.names)}",
            )
        if each.column and each.sequence and options.sequence is None and not table.column(each.column).shape:
            raise DataError(
                f"the formula reads {each.name} at several steps, but a row of {table.name} holds one value of it",
                help="to predict from earlier rows, write an x that names no column, as in y = Wx + b, and give window"
                " (--window); for a long table of many series, give sequence (--sequence)",
            )
    check_filled(reading, table, options.by)
    vector = next((each for each in reading.inputs if each.all_features), None)
    for option in ("features", "window"):
        if vector is None and getattr(options, option) is not None:
            raise OptionError(
                f"{option} describes the vector of features, but each input of this formula names a column",
                help="write the formula in an x that names no column",
            )
    if vector is None and not options.columns and options.inputs is None:
        _doubt_lone_column(reading, table, named={*targets, *_reserved(options)})
    sequence = names(options.sequence)
    known = reading.known_shapes()
    stated = ((name, tuple(filter(None, own))) for name, own in known.items() if None not in own)
    columns = {each.name: each.column for each in reading.all_inputs if each.column is not None}
    return Request(
        targets=targets,
        task="auto",
        inputs=columns,
        vector=None if vector is None else vector.name,
        features=None if options.features is None else names(options.features),
        reserved=_reserved(options),
        steps=vector is not None and (vector.sequence or known.get(vector.name, ())[:1] == (None,)),
        window=options.window,
        series=_series(reading, table, options),
        sequence=(sequence[0], sequence[1]) if sequence else None,
        lookups=tuple(Numbering((each.name,)) for each in reading.inputs if each.numbers_rows),
        # Until the formula's sizes show otherwise.
        stepwise=bool(sequence) or (len(targets) == 1 and _is_series(table, targets[0])),
        blanks=bool(reading.dynamics and reading.targets and not (sequence or options.window)),
        shapes={name: shape for name, shape in stated if len(shape) > 1 and reading.states_shape_of(name)},
    )


def _is_series(table: Table, header: str) -> bool:
    return math.prod(table.column(header).shape) > 1


def _series(reading: Reading, table: Table, options: FitOptions) -> str | None:
    """A window stays within a group. Across those of a split, it would train on held-out targets."""
    columns = {each.column: each.numbers_rows for each in reading.all_inputs if each.column is not None}
    has_lags = lags_among([*columns, *names(options.features)])
    if not (options.window or has_lags):
        return None
    split = parse_split(options.split or "time")
    named = options.by or (split.column if split.kind == "group" else None)
    pickers = [source_of(header) for header, picks in columns.items() if picks or source_of(header) != header]
    return named or (panel_column(table, pickers) if has_lags else None)


def _doubt_lone_column(reading: Reading, table: Table, named: set[str]) -> None:
    """The `x` of `Wx` usually means every feature, but a column that happens to be called x takes the name."""
    if len(reading.inputs) != 1 or len(table.names) <= len(named) + 1:
        return
    (only,) = reading.inputs
    is_vector = only.name in ("x", "X") and only.least_rank and not only.numbers_rows
    if is_vector and only.column and not table.column(only.column).shape:
        doubt(
            f"{only.name} is only the column {only.column}, so the other columns are unused;"
            " rename it to use them all, or confirm it with columns (--column)"
        )


def curve_of_all_columns(reading: Reading, samples: Samples, program: Program, options: FitOptions) -> Iterator[str]:
    """The doubt about a curve that is written for one number, but whose x has become a vector of several columns.

    A regression, a network and a formula that needs a vector are meant for all the columns.
    """
    vector = next((each for each in reading.inputs if each.all_features), None)
    is_chosen = options.features is not None or options.window or options.sequence or options.shapes
    if vector is None or vector.least_rank or vector.sequence or is_chosen:
        return
    node, taken = program.graph.named_inputs()[vector.name], {*samples.request.targets, *samples.request.reserved}
    columns = [name for name in samples.table.names if name not in {*taken, *samples.request.inputs.values()}]
    if len(columns) < 2 or size_of(node.shape) < 2 or any(len(shape) > 1 for shape in program.shapes("param").values()):
        return
    if (
        program.likelihood
        and len(predictors([program.graph.outputs[RESULT]], program.graph.named_inputs("param").values())) == 1
    ):
        return
    inners = (before_link(program.graph, link) for link in get_args(Link))
    if not any(graph and is_affine(list(graph.outputs.values()), [node]) for graph in (program.graph, *inners)):
        yield (
            f"{vector.name} names no column, so it stands for all the usable ones among {listing(columns)}. For a curve"
            f" in one, name it with columns (--column {vector.name}=HEADER); to keep several, list them in features."
        )
