"""The first step of a fit: settle the part that each column plays, the loss and the solver."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mxjit import data
from mxjit.data import Request, Samples, Table
from mxjit.fitting.exact import choose_solver
from mxjit.fitting.heads import settled_target, specialized
from mxjit.fitting.kinds import names
from mxjit.fitting.losses import named_loss, settled_loss
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.ir.errors import DataError, FormulaError, OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.initial import resolve_seed
from mxjit.model.observed import Observed, observe
from mxjit.model.program import Program
from mxjit.model.solution import Solver
from mxjit.portable.cells import listing
from mxjit.portable.splits import parse_split
from mxjit.reading import Reading, UnknownInputError, read
from mxjit.reading.syntax import canonical_name

# Sizes are needed to see what kind of formula this is, and the kind decides how columns are encoded. A first guess
# at the sizes, from this many rows, breaks the circle.
PROBE_ROWS = 256
VALIDATION_SHARE = 0.2
# With fewer rows than this, a held-out score is noise and every row is needed for training.
FEWEST_TO_HOLD_OUT = 50


@dataclass(frozen=True)
class RowSplit:
    """Sample numbers. Nothing is learnt from `test`; `validation` picks the epoch."""

    training: Array
    validation: Array
    test: Array

    def parts(self, tests_only: bool = False) -> dict[str, Array]:
        """The kinds of rows that there are to score."""
        parts = {} if tests_only else {"training": self.training, "validation": self.validation}
        return {part: rows for part, rows in (parts | {"test": self.test}).items() if len(rows)}


@dataclass(frozen=True)
class Task:
    """A formula and a table, with all that does not depend on which rows are trained on."""

    options: FitOptions
    reading: Reading
    observed: Observed
    loss: Loss
    solver: Solver
    # The formula has too many parameters, in too tangled a form, for an exact solver.
    network: bool
    seed: int
    # The formula at the sizes that a few rows suggest.
    draft: Program
    # Programs and graphs. Copies of this task with other settings of Adam share them.
    compiled: Memo = field(default_factory=Memo)

    @property
    def samples(self) -> Samples:
        return self.observed.samples

    def split(self, rows: Array) -> RowSplit:
        rows, test = self._held_out(rows, self.options.test_share, self.seed + 1)
        return RowSplit(*self._held_out(rows, self.validation_share(len(rows)), self.seed), test)

    def validation_share(self, rows: int) -> float:
        if self.options.validation != "auto":
            return float(self.options.validation)
        return VALIDATION_SHARE if self.solver == "adam" and rows >= FEWEST_TO_HOLD_OUT else 0.0

    def program(self, shapes: Mapping[str, tuple[int, ...]]) -> Program:
        """The formula for inputs of these shapes, with a result that suits the target."""
        make = partial(specialized, self.reading, shapes, self.samples, self.observed.head, self.options)
        return self.compiled.once(tuple(shapes.items()), make)

    def _held_out(self, rows: Array, share: float, seed: int) -> tuple[Array, Array]:
        if not share:
            return rows, rows[:0]
        return self.samples.hold_out(share, split=self.options.split, seed=seed, rows=rows)


def pose(formula: str, table: Table, options: FitOptions) -> Task:
    """Read the formula against the table's columns. Most mistakes are found here, before any work is done."""
    options = replace(options, init=_by_symbol(options.init), bounds=_by_symbol(options.bounds))
    named = named_loss(options.loss)
    reading = _read(formula, table, options)
    options = _with_past(reading, options)
    samples = data.select(table, _request(reading, table, options))
    shapes = _probe_shapes(reading, samples)
    samples, head = settled_target(reading, samples, shapes, named, options)
    program = specialized(reading, shapes, samples, head, options)
    loss = settled_loss(named, options, samples, head, program)
    solver = _solver(program, loss, options)
    if solver in ("lstsq", "lbfgs"):
        samples = replace(samples, request=replace(samples.request, reference_level=True))
    observed = observe(samples, head, reading.transform, options.sample_weight, options.sigma)
    if options.sigma is not None:
        loss.family.check_takes_sigma()
    network = choose_solver(program, loss) == "adam"
    if not network or any(shapes[name] for name in samples.request.inputs):
        _doubt_padding(samples, shapes)
    return Task(options, reading, observed, loss, solver, network, resolve_seed(options.seed), program)


def _by_symbol(given: Any) -> Any:
    """A dict of parameters under the names that the formula's reading gives them: `W₁` is `W_1`."""
    return {canonical_name(str(name)): value for name, value in given.items()} if isinstance(given, Mapping) else given


def read_formula(formula: str, table: Table | None, options: FitOptions) -> Reading:
    """The reading of a formula beside these columns, if there are any."""
    targets = names(options.target)
    read_with = partial(
        read,
        formula,
        inputs=options.inputs,
        shapes=options.shapes,
        constants=options.constants,
        headers=() if table is None else table.names,
        aliases=None if table is None else table.aliases(formula),
        target=table.find(targets[0]) if table is not None and targets else None,
    )
    try:
        reading = read_with(columns=options.columns)
        steps = _columns_at_a_step(reading.parameters, table, options)
    except UnknownInputError as error:
        if not (steps := _columns_at_a_step(error.candidates, table, options)):
            raise
    if steps:
        reading = read_with(columns={**steps, **(options.columns or {})})
    return reading.through_link() if table is not None and _is_beyond_link(reading, table) else reading


def _columns_at_a_step(symbols: Iterable[str], table: Table | None, options: FitOptions) -> dict[str, str]:
    """In a long table a column has steps, so `v_T` and `v[-1]` are its last value and not names of their own."""
    if table is None or options.sequence is None or options.inputs is not None:
        return {}
    stems = (match[1] for name in symbols if (match := re.fullmatch(r"(.+)_(?:T|minus\d+)", name)))
    return {stem: stem for stem in stems if stem in table.names}


def _is_beyond_link(reading: Reading, table: Table) -> bool:
    """Whether the target has two labels under `logit(p)`, or counts of zero under `log(μ)`."""
    if reading.link is None or reading.target is None:
        return False
    column = table.column(reading.target)
    if reading.link == "mean":
        return column.holds == "number" and bool((column.numbers == 0).any())
    labels = column.labels.names
    return len(labels) == 2 and not all(isinstance(label, float) and 0 < label < 1 for label in labels)


def _read(formula: str, table: Table, options: FitOptions) -> Reading:
    for target in names(options.target):
        table.column(target)  # a misspelt target is the likelier fault, so it is named first
    reading = read_formula(formula, table, options)
    if not reading.parameters:
        raise FormulaError("the formula has no parameter to fit", help="give it a coefficient, as in y = a x")
    return reading


def _with_past(reading: Reading, options: FitOptions) -> FitOptions:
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


def _request(reading: Reading, table: Table, options: FitOptions) -> Request:
    targets = names(options.target) or names(reading.target)
    if not targets:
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
    vector = next((each for each in reading.inputs if each.all_features), None)
    for option in ("features", "window"):
        if vector is None and getattr(options, option) is not None:
            raise OptionError(
                f"{option} describes the vector of features, but each input of this formula names a column",
                help="write the formula in an x that names no column",
            )
    others = (options.sample_weight, options.sigma, options.by, data.split_column(options.split))
    if vector is None and not options.columns and options.inputs is None:
        _doubt_lone_column(reading, table, named={*targets, *(each for each in others if isinstance(each, str))})
    sequence = names(options.sequence)
    return Request(
        targets=targets,
        task="auto",
        inputs={each.name: each.column for each in reading.inputs if each.column is not None},
        vector=None if vector is None else vector.name,
        features=None if options.features is None else names(options.features),
        reserved=tuple(header for header in others if isinstance(header, str)),
        steps=vector is not None and vector.sequence,
        window=options.window,
        series=_series(options) if options.window else None,
        sequence=(sequence[0], sequence[1]) if sequence else None,
    )


def _series(options: FitOptions) -> str | None:
    """A window stays within a group. Across those of a split, it would train on held-out targets."""
    split = parse_split(options.split or "time")
    return options.by or (split.column if split.kind == "group" else None)


def _doubt_lone_column(reading: Reading, table: Table, named: set[str]) -> None:
    """The `x` of `Wx` usually means every feature, but a column that happens to be called x takes the name."""
    if len(reading.inputs) != 1 or len(table.names) <= len(named) + 1:
        return
    (only,) = reading.inputs
    if only.name in ("x", "X") and only.least_rank and only.column and not table.column(only.column).shape:
        doubt(
            f"{only.name} is only the column {only.column}, so the other columns are unused;"
            " rename it to use them all, or confirm it with columns (--column)"
        )


def _doubt_padding(samples: Samples, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """A network learns from the channel `(present)` to pass over padding. A mean or a recurrence cannot."""
    lengths = samples.sequences.lengths[samples.rows] if samples.sequences else None
    if lengths is not None and any(shapes.values()) and lengths.min() < lengths.max():
        doubt(
            f"the sequences have {lengths.min():,} to {lengths.max():,} steps, and the shorter are padded in front;"
            " a sum, a mean or a recurrence in this formula takes the padding for data"
        )


def _probe_shapes(reading: Reading, samples: Samples) -> dict[str, tuple[int, ...]]:
    rows = samples.rows[:: math.ceil(len(samples.rows) / PROBE_ROWS)]
    return {**data.learn(samples, rows, warn=False).shapes, **reading.known_shapes()}


def _solver(program: Program, loss: Loss, options: FitOptions) -> Solver:
    """The exact solvers run in NumPy, so a compiling back end that was asked for by name implies Adam."""
    if options.backend in ("auto", "eager"):
        return choose_solver(program, loss, options.solver)
    if options.solver not in ("auto", "adam"):
        raise OptionError(
            f"the solver {options.solver} runs in NumPy, not on the {options.backend} back end",
            help="leave backend out, or use solver='adam'",
        )
    return "adam"
