"""The first step of a fit. Each of these follows from those before it, and is not looked at again:

reading → samples → the inputs' shapes → a sketch of the graph → the layout → the kind of target → program → loss
→ solver
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mxjit import data
from mxjit.data import Preparation, Request, Samples, Table
from mxjit.data.learning import changes_in_sequences, learn_lookups
from mxjit.data.lookups import Lookup
from mxjit.fitting.exact import at_one_step, choose_solver, suits_rows
from mxjit.fitting.heads import Shapes, settled_target, sketched, specialized
from mxjit.fitting.kinds import names
from mxjit.fitting.layout import SKETCHED_ROWS, laid_out
from mxjit.fitting.losses import is_objective, named_loss, settled_loss
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.fitting.roles import curve_of_all_columns, read_formula, request_of, with_past
from mxjit.ir import reserved
from mxjit.ir.errors import FormulaError, OptionError, ShapeError, doubt
from mxjit.ir.types import Array, free_length
from mxjit.model.adapting import adapted_program
from mxjit.model.family import Loss, loss_for
from mxjit.model.initial import resolve_seed
from mxjit.model.observed import Observed, observe, with_weight
from mxjit.model.program import Program
from mxjit.model.solution import Solver
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.objective import Head
from mxjit.reading import Reading
from mxjit.reading.syntax import canonical_name

# Sizes are needed to see what kind of formula this is, and the kind decides how columns are encoded. A first guess
# at the sizes, from this many rows, breaks the circle.
GLANCED_ROWS = 256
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
class Sizes:
    """All that a program takes from the data."""

    shapes: tuple[tuple[str, tuple[int | None, ...]], ...]
    levels: tuple[tuple[str, int], ...]
    steps: int | None

    @staticmethod
    def of(shapes: Shapes, rows: Mapping[str, int], request: Request) -> Sizes:
        free = {name: (None, *shapes[name][1:]) for name in request.masked}
        steps, levels = shapes[request.masked[0]][0] if free else None, dict(rows)
        # A table of positions has a row for each step of the longest sequence.
        levels |= {free_length(number + 1): steps for number in range(len(free)) if steps}
        return Sizes(tuple({**shapes, **free}.items()), tuple(levels.items()), steps)


@dataclass(frozen=True)
class Programs:
    """The formula itself, and its forms for a table. Without sequences or labels, all three are one."""

    plain: Program
    # At the longest length, and masked if the lengths differ.
    trained: Program
    # Masked in any case, and with a row for new labels.
    served: Program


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
    # The formula at the sizes that a few rows suggest. Unless the training rows give others, it is the program.
    draft: Program
    # Programs and graphs. Copies of this task with other settings of Adam share them.
    compiled: Memo
    # About how the formula meets the table. They have been warned of.
    doubts: Sequence[str] = ()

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

    def programs(self, preparation: Preparation) -> Programs:
        """The formula at the sizes of a preparation."""
        sizes = Sizes.of(preparation.shapes, _rows_of(preparation.lookups), self.samples.request)
        return _programs(self.reading, sizes, self.samples, self.observed.head, self.options, self.compiled)

    def _held_out(self, rows: Array, share: float, seed: int) -> tuple[Array, Array]:
        if not share:
            return rows, rows[:0]
        return self.samples.hold_out(share, split=self.options.split, seed=seed, rows=rows)


def pose(formula: str, table: Table, options: FitOptions) -> Task:
    """Read the formula against the table's columns. Most mistakes are found here, before any work is done."""
    named = named_loss(options.loss)
    for target in names(options.target):
        table.column(target)  # a misspelt target is the likelier fault, so it is named first
    reading = read_formula(formula, table, options)
    if len(reading.results) > 1 and not is_objective(options.loss):
        raise FormulaError(
            "fit predicts one result, but the formula returns several",
            help="return one; or write a loss in them, and the first is predicted; or compile it as a module",
        )
    if not reading.parameters:
        raise FormulaError("the formula has no parameter to fit", help="give it a coefficient, as in y = a x")
    options = with_past(reading, replace(options, init=_by_symbol(options.init), bounds=_by_symbol(options.bounds)))
    samples = with_weight(data.select(table, request_of(reading, table, options)), options.sample_weight)
    compiled, stepped = Memo(), _stepped(samples)
    try:
        samples, head, draft = _drafted(reading, samples, stepped, named, options, compiled)
    except ShapeError:  # the formula may still work at one length, as a weight for each step does
        if not stepped:
            raise
        samples, head, draft = _drafted(reading, samples, (), named, options, compiled)
    loss = settled_loss(named, options, samples, head, draft)
    solver, network = _solver(draft, loss, samples, options)
    if solver in ("lstsq", "lbfgs"):
        samples = replace(samples, request=replace(samples.request, reference_level=True))
    observed = observe(samples, head, reading.transform, options.sample_weight, options.sigma)
    observed.check_sizes(samples.rows)
    if options.sigma is not None:
        loss.family.check_takes_sigma()
    _doubt_padding(samples, draft)
    doubts = list(curve_of_all_columns(reading, samples, draft, options))
    for text in doubts:
        doubt(text)
    seed = resolve_seed(options.seed)
    return Task(options, reading, observed, loss, solver, network, seed, draft, compiled, doubts)


def _by_symbol(given: Any) -> Any:
    """A dict of parameters under the names that the formula's reading gives them: `W₁` is `W_1`."""
    return {canonical_name(str(name)): value for name, value in given.items()} if isinstance(given, Mapping) else given


def _stepped(samples: Samples) -> tuple[str, ...]:
    """The inputs of a long table that have an axis of steps, unless a vector has its steps laid end to end."""
    request = samples.request
    if samples.sequences is None or (request.vector and not request.steps):
        return ()
    named = (symbol for symbol in request.inputs if changes_in_sequences(samples, symbol))
    return (*([request.vector] if request.vector else []), *named)


def _drafted(
    reading: Reading, samples: Samples, masked: tuple[str, ...], loss: Loss | None, options: FitOptions, compiled: Memo
) -> tuple[Samples, Head | None, Program]:
    samples = replace(samples, request=replace(samples.request, masked=masked))
    shapes, tables = _glanced_shapes(reading, samples), dict.fromkeys(samples.request.labelled, SKETCHED_ROWS)
    sizes = Sizes.of(shapes, tables, samples.request)
    sketch = sketched(reading, dict(sizes.shapes), dict(sizes.levels), options)
    samples, head = settled_target(reading, samples, laid_out(reading, samples, sketch), sketch, loss, options)
    rows = samples.sequences.rows_of(samples.rows) if samples.sequences and tables else samples.rows
    sizes = Sizes.of(shapes, _rows_of(learn_lookups(samples, rows)), samples.request)
    return samples, head, _programs(reading, sizes, samples, head, options, compiled).trained


def _rows_of(lookups: Mapping[str, Lookup]) -> dict[str, int]:
    return {name: each.rows for name, each in lookups.items()}


def _programs(
    reading: Reading, sizes: Sizes, samples: Samples, head: Head | None, options: FitOptions, compiled: Memo
) -> Programs:
    def make() -> Programs:
        plain = specialized(reading, dict(sizes.shapes), dict(sizes.levels), samples, head, options)
        if len(reading.results) > 1:
            plain = replace(plain, graph=plain.graph.giving({reserved.RESULT: plain.graph.outputs[reserved.RESULT]}))
        limits = index_limits(plain.graph)
        for symbol, rows in sizes.levels:
            if limits.get(symbol, rows) != rows:
                raise ShapeError(
                    f"{symbol} needs a table of {rows:,} rows, but is looked up in one of {limits[symbol]}"
                )
        trained = adapted_program(plain, sizes.steps, masked=samples.has_unequal_lengths)
        return Programs(plain, trained, adapted_program(plain, sizes.steps, masked=True, labelled=labelled))

    labelled = samples.request.labelled
    return compiled.once(sizes, make)


def _doubt_padding(samples: Samples, draft: Program) -> None:
    if samples.sequences is None or samples.request.masked:
        return
    lengths, shapes = samples.sequences.lengths[samples.rows], draft.shapes("data")
    padded = [name for name, shape in shapes.items() if shape]
    if padded and lengths.min() < lengths.max():
        doubt(
            f"the sequences have {lengths.min():,} to {lengths.max():,} steps, and the shorter are padded in front,"
            f" since this formula needs one length for {padded[0]}; a sum, a mean or a recurrence in it takes the"
            " padding for data"
        )


def _glanced_shapes(reading: Reading, samples: Samples) -> Shapes:
    rows = samples.rows[:: math.ceil(len(samples.rows) / GLANCED_ROWS)]
    shapes = data.learn(samples, rows, warn=False).shapes
    vector = samples.request.vector
    known = reading.known_shapes().get(vector) if vector else None
    if vector is None or known is None or None in known:
        return shapes
    # The few rows may lack a level of a category. Weights say how many features a step has, but not that there is only
    # one step.
    is_settled = reading.states_shape_of(vector) or len(shapes[vector]) <= max(1, len(known))
    return {**shapes, vector: known} if is_settled else shapes


def _solver(draft: Program, loss: Loss, samples: Samples, options: FitOptions) -> tuple[Solver, bool]:
    """And whether the formula is a network, for which no exact solver would do however few the rows."""
    program = draft if samples.known is None else at_one_step(draft)
    rows = len(samples.rows) if samples.known is None else int(samples.known[samples.rows].sum())
    shaped_like = (program, loss) if program.objective is None else (replace(program, objective=None), loss_for(None))
    best = choose_solver(*shaped_like)
    if options.backend in ("auto", "eager") and options.solver != "auto":
        return choose_solver(program, loss, options.solver), best == "adam"
    # The exact solvers run in NumPy, so a compiling back end that was asked for by name implies Adam.
    if options.solver not in ("auto", "adam"):
        raise OptionError(
            f"the solver {options.solver} runs in NumPy, not on the {options.backend} back end",
            help="leave backend out, or use solver='adam'",
        )
    is_exact = options.backend in ("auto", "eager") and program.objective is None and suits_rows(program, rows)
    return best if is_exact else "adam", best == "adam"
