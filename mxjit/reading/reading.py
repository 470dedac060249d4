"""What a formula says before any size is known."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from numpy.typing import ArrayLike

from mxjit.ir import reserved
from mxjit.ir.errors import FormulaError, OptionError, ShapeError, Span, doubt, pointing_into
from mxjit.ir.graph import Graph
from mxjit.ir.types import concrete
from mxjit.language.vocabulary import function_named
from mxjit.model.program import Program
from mxjit.passes.pipeline import Pipeline
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, choose_inits, infer_shapes, known_shapes
from mxjit.reading.explanation import explain
from mxjit.reading.meaning import layers, roles
from mxjit.reading.meaning.evidence import FEATURES
from mxjit.reading.meaning.inverses import is_log_odds
from mxjit.reading.meaning.lowered import lower
from mxjit.reading.meaning.plan import by_rows, plan_formula
from mxjit.reading.meaning.references import stem
from mxjit.reading.meaning.remarks import remark_on_parameter
from mxjit.reading.meaning.rows import LAST_STEP, longest_lag, refuse_group_effects
from mxjit.reading.meaning.scripts import INDEX_LETTERS
from mxjit.reading.meaning.targets import left_side, transform_of
from mxjit.reading.options import Options, checked_options, checked_shape, checked_sizes
from mxjit.reading.rules import Guess, keep, recording


@dataclass(frozen=True)
class Input:
    """A symbol that takes one value per sample."""

    name: str
    # The header that it reads, if one was found or mapped.
    column: str | None = None
    # It names no column and stands for all feature columns, as the `x` of `Wx + b` does.
    all_features: bool = False
    # Its first per-sample axis is time.
    sequence: bool = False
    # The fewest per-sample axes that make sense: 1 for the `x` of `Wx`, 0 for that of `mx`.
    least_rank: int = 0
    # It is the past of what the formula predicts, as the `y` of `y_t = c + φ y_{t-1}` is.
    is_past: bool = False
    # The most steps that the formula looks back into that past, or None if it does not fix them.
    longest_lag: int | None = None


@dataclass(frozen=True)
class Symbol:
    """A name, what it stands for, and everywhere it is written."""

    name: str
    role: Literal["input", "parameter", "constant", "defined"]
    spans: tuple[Span, ...] = ()


class Reading:
    """Names and roles. It pickles and copies by being read again, without repeating its warnings."""

    def __init__(self, formula: str, options: Options) -> None:
        self.formula = formula
        self._options = options
        with reporting(formula), recording() as guesses:
            self.parsed = syntax.parse(formula, names=options.spellings)
            plans = [plan_formula(self.parsed, options)]
            while fewer := by_rows(plans[-1], options):
                plans.append(fewer)
            self._plan = plan = plans.pop()
            self._lowered = lower(plan, options)
            # In a table, every index of `y_{it}` numbers the rows. Elsewhere, only those that have no axis.
            self._within = [] if options.headers else [lower(each, options) for each in plans]
            self.transform = transform_of(plan, options)
            roles.check_dots(self._lowered.graph, plan.uses, options)
            remark_on_parameter(self.parsed, self._lowered.graph.named_inputs("param").keys(), plan.inputs)
        # Untyped, with the single output `result`.
        self.graph = self._lowered.graph
        symbols = {*self.graph.named_inputs(), *plan.uses, *plan.definitions}
        roles.check_names("shapes", options.shapes.keys(), symbols, set())
        self.inputs = tuple(map(self._input, plan.inputs))
        self.parameters = tuple(self.graph.named_inputs("param"))
        # The values of the graph's inputs with the role "constant". Scalar constants are folded in.
        self.constants = {name: options.constants[name] for name in self.graph.named_inputs("constant")}
        self.result = plan.result.name
        # The header that the left side names, or `target` if that was given.
        self.target = plan.target
        # As `Program.open_head`.
        self.open_head = layers.takes_head(plan.result.right)
        self.guesses = tuple(dict.fromkeys([*guesses, *self._lowered.guesses]))
        self._before_lowering = guesses
        self._warned = set(self.guesses)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reading, (self.formula, self._options)

    @property
    def link(self) -> Literal["probability", "mean"] | None:
        """What the left side is a function of, if that need not be the target itself: `logit(p)`, `log(μ)`."""
        result, transform = self._plan.result, self.transform
        if is_log_odds(result) or (transform is not None and transform.takes_probability):
            return "probability"
        is_mean = (
            stem(result.name) in ("mu", "lambda") and result.name not in self._plan.headers
        ) or "E" in result.aliases
        return "mean" if transform is not None and is_mean else None

    def through_link(self) -> Reading:
        """The reading whose result is that probability or mean, for a target on which the `link` has no value."""
        return Reading(self.formula, replace(self._options, through_link=True))

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.inputs)

    @property
    def tree(self) -> str:
        """The syntax tree as text, for dumps."""
        return syntax.dump(self.parsed)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        plan = self._plan
        lefts = {name: [each.span] for name, each in plan.definitions.items()}
        kinds: dict[str, Any] = dict.fromkeys(plan.uses, "constant") | dict.fromkeys(plan.definitions, "defined")
        kinds |= dict.fromkeys(self.parameters, "parameter") | dict.fromkeys(self.input_names, "input")
        places = {name: (*lefts.get(name, ()), *plan.uses.get(name, ())) for name in kinds}
        return tuple(Symbol(name, kind, places[name]) for name, kind in kinds.items())

    @cached_property
    def explanation(self) -> str:
        """The text of `explain()` while sizes are open."""
        return explain(self.graph, left_side(self._plan), self.guesses, self._options.all_shapes, self._notes())

    def known_shapes(self) -> dict[str, tuple[int, ...]]:
        """The per-sample shapes of those inputs that `shapes`, declarations and what follows from them settle."""
        shapes = self._options.all_shapes
        given = {name: shapes[name] for name in self.input_names if name in shapes}
        if len(given) < len(self.inputs) and (shapes or self._plan.declared):
            # A clash may come from a rank that is still a guess; a real one is raised again by `specialize`.
            with suppress(ShapeError), reporting(self.formula):
                return known_shapes(self.graph, shapes) | given
        return given

    def settled(self) -> bool:
        """Whether `specialize({})` needs no shape from data."""
        return len(self.known_shapes()) == len(self.inputs)

    def specialize(
        self,
        shapes: Mapping[str, Sequence[int]],
        *,
        hidden: int | Sequence[int] = 64,
        outputs: int | None = None,
        result_shape: Sequence[int] | None = None,
        pipeline: Pipeline | None = None,
    ) -> Program:
        """The Program for inputs of these per-sample shapes.

        `outputs` is the size of a free last axis of the result: the classes under softmax, or else 1 for one number.
        A free result of one number has the shape (). `result_shape=()` insists on one number, as a target column
        does: coefficients of vectors become vectors, and a ShapeError says so if that is not enough.
        """
        classes = None if outputs is None else checked_sizes("outputs", outputs)[0]
        task = Task(checked_sizes("hidden", hidden), classes, None if result_shape is None else tuple(result_shape))
        given = self._options.all_shapes | self._input_shapes(shapes)
        lowered = next((each for each in self._within if each.accepts(given)), self._lowered)
        (graph, adapted), pipeline = lowered.graph_for(given), pipeline or Pipeline()
        if lowered is not self._lowered:
            chosen = "the left side's index runs within each sample"
            adapted.append(Guess(chosen, "leave it out if it numbers the samples", self._plan.result.span))
        with reporting(self.formula), recording() as by_shapes:
            if not any(given[name] for name in self.input_names):
                refuse_group_effects(self._plan.definitions, self._plan.result, set(self.input_names))
            if pipeline.log is not None:
                pipeline.record("lower", graph, typed=False)
            found = infer_shapes(graph, given, task)
            typed = pipeline.record("shapes", found.typed)
        guesses = list(
            dict.fromkeys(
                [*self._before_lowering, *lowered.guesses, *adapted, *by_shapes, *self._likely_entries(given, typed)]
            )
        )
        warn_of(guess for guess in guesses if guess not in self._warned)
        self._warned.update(guesses)

        result = left_side(self._plan)
        named = {**typed.named_inputs(), result: typed.outputs[reserved.RESULT]}
        sizes = {name: f"size, {size}" for name, size in found.named_sizes.items() if name in self._plan.sizes}
        solved = {name: concrete(node.shape) for name, node in named.items()}
        explanation = explain(found.core, result, guesses, solved, self._notes() | sizes)
        return Program(self.formula, typed, choose_inits(found), explanation, self.open_head)

    def _likely_entries(self, shapes: Mapping[str, tuple[int, ...]], typed: Graph) -> Iterator[Guess]:
        """Parameters such as `x_1` beside an input vector `x`."""
        for name, node in typed.named_inputs("param").items():
            base, _, label = name.rpartition("_")
            is_position = int(label) > 0 if label.isdecimal() else len(label) == 1 and label not in INDEX_LETTERS
            if is_position and base in self._plan.inputs and node.rank < len(shapes[base]):
                chosen = f"{name} is a parameter, not an entry of {base}"
                yield Guess(chosen, f"write ({base})_{label} for the entry", self._plan.uses[name][0], warn=True)

    def _input_shapes(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
        given = {name: checked_shape(name, shape) for name, shape in shapes.items()}
        for name, stated in self._options.shapes.items():
            if given.get(name, stated) != stated:
                raise ShapeError(f"{name} has the shape {given[name]} per sample, but shapes gives it {stated}")
        if any(name not in given for name in self.input_names):
            given = self.known_shapes() | given
        if missing := [name for name in self.input_names if name not in given]:
            raise OptionError(f"the shape of {missing[0]} is not known", help=f"pass shapes={{'{missing[0]}': (…)}}")
        return given

    def _input(self, name: str) -> Input:
        options, rank = self._options, self._lowered.least_ranks[name]
        features = {symbol: header for symbol, header in self._plan.headers.items() if header != self._plan.target}
        column = options.columns.get(name) or features.get(name)
        only_reader = len(self._plan.inputs) == 1 and (len(set(features.values())) == 1 or rank > 0)
        all_features = column is None and (name in FEATURES or only_reader)
        if LAST_STEP in self._plan.sizes and name in self._plan.result.arguments:
            return Input(name, None, True, True, rank, is_past=True, longest_lag=longest_lag(self._plan.result))
        return Input(name, column, all_features, name in self._lowered.sequences, rank)

    def _notes(self) -> dict[str, str]:
        constants = self._options.constants.items()
        notes = {name: f"constant, {float(value):g}" for name, value in constants if not value.ndim}
        for each in self.inputs if self._options.headers else ():
            if each.all_features or each.column:
                notes[each.name] = "all feature columns" if each.all_features else f"the column {each.column}"
        return notes


def read(
    formula: str,
    *,
    inputs: Sequence[str] | None = None,
    shapes: Mapping[str, Any] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    columns: Mapping[str, str] | None = None,
    headers: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    target: str | None = None,
) -> Reading:
    """Read a formula. `headers` are the data's columns, the target's included; `columns` maps symbols to them.

    `aliases` are other names for headers, which count as if the columns were called so, unless they name a function.
    """
    if not isinstance(formula, str):
        raise OptionError(f"the formula must be text, not {type(formula).__name__}")
    known = {name: header for name, header in (aliases or {}).items() if function_named(name) is None}
    known |= {header: header for header in headers}
    reading = Reading(formula, checked_options(inputs, shapes, constants, columns, known, target))
    warn_of(reading.guesses)
    return reading


def warn_of(guesses: Iterable[Guess]) -> None:
    for guess in guesses:
        keep(guess)
        if guess.warn:
            doubt(f"{guess.chosen}; {guess.otherwise}")


@contextmanager
def reporting(formula: str) -> Iterator[None]:
    """Errors raised inside show the formula."""
    with pointing_into(formula):
        try:
            yield
        except RecursionError:
            raise FormulaError("the formula's functions and brackets are nested too deeply") from None
