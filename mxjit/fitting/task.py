"""The first step of a fit. Each of these follows from those before it, and is not looked at again:

reading → samples → the inputs' shapes → the formula's ending → the kind of target → program → loss → solver
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mxjit import data
from mxjit.data import Samples, Table
from mxjit.fitting.exact import choose_solver
from mxjit.fitting.heads import settled_target, specialized
from mxjit.fitting.kinds import names
from mxjit.fitting.losses import named_loss, settled_loss
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.fitting.roles import curve_of_all_columns, read_formula, request_of, with_past
from mxjit.ir.errors import FormulaError, OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.initial import resolve_seed
from mxjit.model.observed import Observed, observe, with_weight
from mxjit.model.program import Program
from mxjit.model.solution import Solver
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
    named = named_loss(options.loss)
    for target in names(options.target):
        table.column(target)  # a misspelt target is the likelier fault, so it is named first
    reading = read_formula(formula, table, options)
    if not reading.parameters:
        raise FormulaError("the formula has no parameter to fit", help="give it a coefficient, as in y = a x")
    options = with_past(reading, replace(options, init=_by_symbol(options.init), bounds=_by_symbol(options.bounds)))
    samples = with_weight(data.select(table, request_of(reading, table, options)), options.sample_weight)
    shapes = _glanced_shapes(reading, samples)
    samples, head = settled_target(reading, samples, shapes, named, options)
    draft, compiled = specialized(reading, shapes, samples, head, options), Memo()
    compiled.once(tuple(shapes.items()), lambda: draft)
    loss = settled_loss(named, options, samples, head, draft)
    best = choose_solver(draft, loss)
    solver = _solver(draft, loss, options, best)
    if solver in ("lstsq", "lbfgs"):
        samples = replace(samples, request=replace(samples.request, reference_level=True))
    observed = observe(samples, head, reading.transform, options.sample_weight, options.sigma)
    observed.check_sizes(samples.rows)
    if options.sigma is not None:
        loss.family.check_takes_sigma()
    if best != "adam" or any(shapes[name] for name in samples.request.inputs):
        _doubt_padding(samples, shapes)
    doubts = list(curve_of_all_columns(reading, samples, draft, options))
    for text in doubts:
        doubt(text)
    seed = resolve_seed(options.seed)
    return Task(options, reading, observed, loss, solver, best == "adam", seed, draft, compiled, doubts)


def _by_symbol(given: Any) -> Any:
    """A dict of parameters under the names that the formula's reading gives them: `W₁` is `W_1`."""
    return {canonical_name(str(name)): value for name, value in given.items()} if isinstance(given, Mapping) else given


def _doubt_padding(samples: Samples, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """A network learns from the channel `(present)` to pass over padding. A mean or a recurrence cannot."""
    lengths = samples.sequences.lengths[samples.rows] if samples.sequences else None
    if lengths is not None and any(shapes.values()) and lengths.min() < lengths.max():
        doubt(
            f"the sequences have {lengths.min():,} to {lengths.max():,} steps, and the shorter are padded in front;"
            " a sum, a mean or a recurrence in this formula takes the padding for data"
        )


def _glanced_shapes(reading: Reading, samples: Samples) -> dict[str, tuple[int, ...]]:
    rows = samples.rows[:: math.ceil(len(samples.rows) / GLANCED_ROWS)]
    shapes = data.learn(samples, rows, warn=False).shapes
    known = reading.known_shapes().items()
    # Weights say how many features a step has, but not that there is only one step.
    settled = {
        name: shape for name, shape in known if reading.states_shape_of(name) or len(shapes[name]) <= max(1, len(shape))
    }
    return {**shapes, **settled}


def _solver(program: Program, loss: Loss, options: FitOptions, best: Solver) -> Solver:
    """The exact solvers run in NumPy, so a compiling back end that was asked for by name implies Adam."""
    if options.backend in ("auto", "eager"):
        return best if options.solver == "auto" else choose_solver(program, loss, options.solver)
    if options.solver not in ("auto", "adam"):
        raise OptionError(
            f"the solver {options.solver} runs in NumPy, not on the {options.backend} back end",
            help="leave backend out, or use solver='adam'",
        )
    return "adam"
