"""The first step of a fit. Each of these follows from those before it, and is not looked at again:

reading → samples → the inputs' shapes → a sketch of the graph → the layout → the kind of target → program → loss
→ solver
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mxjit import data
from mxjit.data import Preparation, Samples, Table
from mxjit.fitting.exact import at_one_step, choose_solver, suits_rows
from mxjit.fitting.kinds import names
from mxjit.fitting.limits import check_constraints, with_written_bounds
from mxjit.fitting.losses import is_objective, named_loss, settled_loss
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.fitting.programs import Programs, drafted, programs_for
from mxjit.fitting.roles import curve_of_all_columns, read_formula, request_of, with_past
from mxjit.ir.errors import FormulaError, OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.family import Loss, loss_for
from mxjit.model.initial import resolve_seed
from mxjit.model.observed import Observed, observe, with_weight
from mxjit.model.program import Program
from mxjit.model.solution import Solver
from mxjit.reading import Reading
from mxjit.reading.syntax import canonical_name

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

    def programs(self, preparation: Preparation) -> Programs:
        """The formula at the sizes of a preparation."""
        return programs_for(preparation, self.reading, self.samples, self.observed.head, self.options, self.compiled)

    def _held_out(self, rows: Array, share: float, seed: int) -> tuple[Array, Array]:
        if not share:
            return rows, rows[:0]
        return self.samples.hold_out(share, split=self.options.split, seed=seed, rows=rows)


def pose(formula: str, table: Table, options: FitOptions) -> Task:
    """Read the formula against the table's columns. Most mistakes are found here, before any work is done."""
    named = named_loss(options.loss, formula)
    for target in names(options.target):
        table.column(target)  # a misspelt target is the likelier fault, so it is named first
    reading = read_formula(formula, table, options)
    if len(reading.results) > 1 and not is_objective(options.loss, formula):
        raise FormulaError(
            "fit predicts one result, but the formula returns several",
            help="return one; or write a loss in them, and the first is predicted; or compile it as a module",
        )
    if not reading.parameters:
        raise FormulaError("the formula has no parameter to fit", help="give it a coefficient, as in y = a x")
    options = with_past(reading, replace(options, init=_by_symbol(options.init), bounds=_by_symbol(options.bounds)))
    options = with_written_bounds(reading, options)
    samples = with_weight(data.select(table, request_of(reading, table, options)), options.sample_weight)
    compiled = Memo()
    samples, head, draft = drafted(reading, samples, named, options, compiled)
    loss = settled_loss(named, options, samples, head, draft)
    solver, network = _solver(draft, loss, samples, options)
    check_constraints(draft, solver)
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
    is_exact = options.backend in ("auto", "eager") and program.objective is None and suits_rows(program, loss, rows)
    return best if is_exact else "adam", best == "adam"
