"""The first step of a fit. Each of these follows from those before it, and is not looked at again:

reading → samples → the inputs' shapes → a sketch of the graph → the layout → the kind of target → program → loss
→ solver

Only the cells send a reading back: to be censored, to drop a level that no usable row has, or to take the family that
its link calls for.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxjit import data
from mxjit.data import Preparation, Request, Samples, Table
from mxjit.fitting.censoring import Limits, limits_in, observed_in
from mxjit.fitting.computed import is_formula, weights_in
from mxjit.fitting.constraints import check_constraints, with_written_bounds
from mxjit.fitting.exact import at_one_step, choose_solver, suits_rows
from mxjit.fitting.exact.choice import large_table
from mxjit.fitting.factors import products_that_may_be_groups, with_levels_in_use
from mxjit.fitting.kinds import names
from mxjit.fitting.likelihoods import doubts_on_counts, implied_family, under_likelihood
from mxjit.fitting.losses import is_auto, is_objective, loss_by_name, named_loss, settled_loss
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.fitting.programs import Programs, drafted, programs_for
from mxjit.fitting.roles import curve_of_all_columns, read_formula, request_of, with_past
from mxjit.fitting.time_courses import doubts_on_solves, from_earliest_row, starting_time, with_whole_rows
from mxjit.ir.errors import FormulaError, OptionError, doubt
from mxjit.ir.types import Array
from mxjit.model.family import STATED, Loss, loss_for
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
    # The formula in columns that `options.sample_weight` was computed from.
    weight_formula: str | None = None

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
        found = programs_for(preparation, self.reading, self.samples, self.observed.head, self.options, self.compiled)
        if self.draft.objective or not found.plain.objective:
            return found
        named = {id(each): replace(each, objective=None) for each in (found.plain, found.trained, found.served)}
        return Programs(named[id(found.plain)], named[id(found.trained)], named[id(found.served)])

    @cached_property
    def account(self) -> list[str]:
        """Phrases for the summary, on what was minimised."""
        likelihood, censored, rows = self.draft.likelihood, self.observed.censored, self.samples.rows
        phrases = starting_time(self.reading, self.draft)
        if likelihood and not self.reading.is_stated:
            phrases.append(f"the link calls for a {likelihood.names[0]} likelihood")
        elif self.draft.objective and not likelihood:
            phrases.append(f"the loss is {' '.join(self.options.loss.split())}")
        if censored is not None:
            below, above = (np.count_nonzero(censored[rows] == side) for side in (-1, 1))
            phrases.append(f"censored: {below:,} below their limit, {above:,} above")
        return phrases + ([f"the weights are {self.weight_formula}"] if self.weight_formula else [])

    def observed_in(self, table: Table, preparation: Preparation) -> Observed:
        """The targets and weights of a second table. Arrays belong to the first, but a column may be in both."""
        weights, sigma = (
            each if isinstance(each, str) and table.find(each) else None
            for each in (self.options.sample_weight, self.options.sigma)
        )
        weights = weights_in(table, self.weight_formula)[0] if self.weight_formula else weights
        likelihood, head = self.draft.likelihood, self.observed.head
        observed = observed_in(table, preparation, likelihood, self.reading.transform, head, weights, sigma)
        return under_likelihood(observed, self.draft, loss_is_named=not is_auto(self.options.loss))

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
    weight_formula = options.sample_weight if is_formula(options.sample_weight, table) else None
    weights, weighing = weights_in(table, options.sample_weight)
    options = replace(_options_for(reading, table, options), sample_weight=weights)
    reading, selected, limits = _selected(reading, table, options, weighing)
    reading = from_earliest_row(reading, selected)
    samples, head, draft = drafted(reading, selected, named, options, compiled := Memo())
    if is_auto(options.loss) and (family := implied_family(reading, draft, samples)):
        reading = reading.given_cells(implied=family)
        samples, head, draft = drafted(reading, selected, named, options, compiled := Memo())
    draft, loss = _plainest(draft, settled_loss(named, options, samples, head, draft), samples, options)
    solver, network = _solver(draft, loss, samples, options)
    check_constraints(draft, solver)
    if samples.request.blanks and (solver == "adam" or loss.family.is_robust):
        samples = with_whole_rows(samples, options, "Adam" if solver == "adam" else loss.family.description)
    if solver in ("lstsq", "lbfgs", "newton"):
        samples = replace(samples, request=replace(samples.request, reference_level=True))
    observed = observe(samples, head, reading.transform, options.sample_weight, options.sigma)
    observed = _checked(observed, reading, draft, loss, limits, options)
    _doubt_padding(samples, draft)
    doubts = [*curve_of_all_columns(reading, samples, draft, options), *products_that_may_be_groups(reading, samples)]
    doubts += doubts_on_counts(draft, loss, observed, weight_formula is not None) if solver != "adam" else ()
    doubts += doubts_on_solves(reading, samples, draft, options)
    for text in doubts:
        doubt(text)
    seed = resolve_seed(options.seed)
    return Task(options, reading, observed, loss, solver, network, seed, draft, compiled, doubts, weight_formula)


def _options_for(reading: Reading, table: Table, options: FitOptions) -> FitOptions:
    """With what the formula says of the targets, the window and the bounds."""
    if reading.targets and {table.find(name) for name in names(options.target)} in (set(), set(reading.targets)):
        options = replace(options, target=reading.targets)
    elif len(reading.results) > 1 and not is_objective(options.loss, reading.formula):
        raise FormulaError(
            "fit predicts one result, but the formula returns several",
            help="return one, or name each after its target column; or write a loss in them, and the first is"
            " predicted; or compile it as a module",
        )
    if not reading.parameters:
        raise FormulaError("the formula has no parameter to fit", help="give it a coefficient, as in y = a x")
    by_symbol = replace(options, init=_by_symbol(options.init), bounds=_by_symbol(options.bounds))
    return with_written_bounds(reading, with_past(reading, by_symbol))


def _selected(
    reading: Reading, table: Table, options: FitOptions, weighing: Sequence[str]
) -> tuple[Reading, Samples, Limits | None]:
    """The usable rows, the reading that their cells call for, and the limits if any target is censored.

    `weighing` are the headers that the weights were computed from.
    """
    request, limits = _with_reserved(request_of(reading, table, options), weighing, table), None
    if reading.is_stated:
        limits = limits_in(table, request.targets, reading.event)
        limits = limits if reading.event or limits.sides.any() else None
    if limits:
        reading, request = (
            reading.given_cells(censored=True),
            replace(request, reserved=(*request.reserved, *limits.headers)),
        )
    samples = with_weight(data.select(limits.table if limits else table, request), options.sample_weight)
    in_use = with_levels_in_use(reading, samples)
    if in_use is not reading:
        inputs = {each.name: each.column for each in in_use.all_inputs if each.column}
        samples = replace(samples, request=replace(samples.request, inputs=inputs))
    return in_use, samples, limits


def _with_reserved(request: Request, headers: Sequence[str], table: Table) -> Request:
    """They are no features, unless that leaves none, as in a curve in `conc` whose weights are `1/conc^2`."""
    taken = {table.find(name) for name in (*request.targets, *request.inputs.values(), *request.reserved)}
    spare = [name for name in headers if name not in taken]
    return request if {*taken, *spare} >= {*table.names} else replace(request, reserved=(*request.reserved, *spare))


def _checked(
    observed: Observed, reading: Reading, draft: Program, loss: Loss, limits: Limits | None, options: FitOptions
) -> Observed:
    """With its limits marked, once the targets, the weights and sigma are known to suit the likelihood or the loss."""
    if limits and draft.likelihood:
        observed = limits.marked(observed, draft.likelihood, reading.transform)
    observed = under_likelihood(observed, draft, loss_is_named=not is_auto(options.loss))
    observed.check_sizes(observed.samples.rows)
    if options.sigma is not None:
        loss.family.check_takes_sigma()
    return observed


def _plainest(draft: Program, loss: Loss, samples: Samples, options: FitOptions) -> tuple[Program, Loss]:
    """A Poisson or logistic regression that is stated as a distribution goes to the solver that it has by name.

    So does any such mean with a large table, which that solver takes block by block.
    """
    plain, named = replace(draft, objective=None), loss_by_name(draft)
    if named and loss.family is STATED and options.solver != "newton":
        solver = _solver(plain, named, samples, replace(options, solver="auto"))[0]
        is_regression = solver == "lbfgs" or (solver == "lm" and large_table(plain, named) is not None)
        loss = named if options.solver == "lm" or (is_regression and options.solver != "adam") else loss
    return draft if loss.family.is_written or not draft.objective else plain, loss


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
    best = choose_solver(program, loss)
    is_written = program.objective is not None and program.likelihood is None
    network = (choose_solver(replace(program, objective=None), loss_for(None)) if is_written else best) == "adam"
    if options.backend in ("auto", "eager") and options.solver != "auto":
        return choose_solver(program, loss, options.solver), network
    # `backend` says where Adam's steps run, so naming one that compiles implies Adam.
    if options.solver not in ("auto", "adam"):
        raise OptionError(
            f"the solver {options.solver} chooses its own code, and takes no {options.backend} back end",
            help="leave backend out, or use solver='adam'",
        )
    is_exact = options.backend in ("auto", "eager") and suits_rows(program, loss, rows)
    return best if is_exact else "adam", network
