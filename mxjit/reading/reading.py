"""What a formula says before any size is known, whether it was pasted or is an explicit text."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import FormulaError, OptionError, ShapeError, Span, pointing_into
from mxjit.ir.graph import Graph, walk
from mxjit.ir.types import Array, Dim, free_length
from mxjit.language import core, tree
from mxjit.language.core.words import spelt
from mxjit.language.printers.printing import dump
from mxjit.language.tree import Formula
from mxjit.model.constraints import Constraint
from mxjit.model.distributions import BY_OP
from mxjit.model.program import Deferred, Init, Program, Transform
from mxjit.passes.objective import Head
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.shapes import Inference
from mxjit.passes.shapes.lookups import lookups_by_input, symbol_behind
from mxjit.reading.algebra import Probe, Task, check_calls
from mxjit.reading.explanation import explain
from mxjit.reading.likelihoods import likelihood_of, with_means
from mxjit.reading.losses import Objective, names_in_loss
from mxjit.reading.options import OpenShape, Options, checked_sizes, kept_value, open_shape
from mxjit.reading.recent import remembered
from mxjit.reading.reporting import announce, reporting
from mxjit.reading.rules import Guess, ranked, recording

Shapes: TypeAlias = Mapping[str, tuple[Dim | None, ...]]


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
    # The learnt tables that it is looked up in, and whether it is looked up in any but a fixed one, as a mask is.
    tables: tuple[str, ...] = ()
    numbers_rows: bool = False


@dataclass(frozen=True)
class Symbol:
    """A name, what it stands for, and everywhere it is written."""

    name: str
    role: Literal["input", "parameter", "constant", "defined"]
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Dynamics:
    """A formula's differential equations."""

    # The input that is their variable, or None if the states are only read at given times.
    time: str | None
    states: tuple[str, ...]
    # The states that start at a plain parameter, with its name.
    starts: Mapping[str, str]
    # Whether no condition says when they start. That is then 0, or what `Reading.starting_at` was given.
    is_open: bool


class Reading(ABC):
    """Names and roles. It pickles and copies by being read again, without repeating its warnings."""

    parsed: Formula
    # Untyped, with an output for each result, and for each definition that the loss uses.
    graph: Graph
    inputs: tuple[Input, ...]
    # The values of the graph's inputs with the role "constant". Scalar constants are folded in.
    constants: Mapping[str, Array]
    # The name of what is predicted, and of the formula's value, which differ under a `transform`: y and log(y).
    result: str
    left_side: str
    transform: Transform | None
    # The header that the left side names, or `target` if that was given.
    target: str | None
    # As `Program.open_head`.
    open_head = False
    # The names of the results, if they are to be given as a tuple.
    results: tuple[str, ...] = ()
    # What a fit must keep. A module cannot, so a reading without a table has none.
    constraints: tuple[Constraint, ...] = ()
    # Whether the text has a `y ~ Family(…)`; and the event of a `Surv(time, event)` before it, as it is written.
    is_stated = False
    event: str | None = None
    _is_start_open = False
    # What it is remembered by, if it is.
    _key: Hashable | None = None

    def __init__(self, formula: str, options: Options) -> None:
        self.formula = formula
        self._options = options
        with reporting(formula), recording() as guesses:
            self._read()
            self._check_functions()
        if (options.rtol or options.atol) and self.dynamics is None:
            raise OptionError("rtol and atol are for differential equations, and the formula has none")
        self.inputs = tuple(map(self._with_tables, self.inputs))
        self._objective = (
            None if options.loss is None else Objective.read(options.loss, self.graph, self.result, self._options)
        )
        columns = self._objective.columns if self._objective else ()
        self._loss_inputs = tuple(Input(name, self._options.column_of(name)) for name in columns)
        self.guesses = self._allowed(guesses)
        self._announced = set(self.guesses)

    @classmethod
    def of(cls, formula: str, options: Options) -> Self:
        """As the constructor, but sharing the work with a recent call. Arrays of constants are too large to keep."""
        values = options.constants.values()
        if any(value.ndim for value in values):
            return cls(formula, options)
        key, own = (cls, formula, repr(options), *(value.tobytes() for value in values)), object.__new__(cls)
        known = remembered(key, lambda: cls(formula, options))
        vars(own).update(vars(known), _key=key, _announced=set(known.guesses))
        return own

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.formula, self._options)

    @abstractmethod
    def _read(self) -> None:
        """Set the attributes above."""

    @abstractmethod
    def _infer(self, shapes: Shapes, task: Task, pipeline: Pipeline) -> tuple[Inference, Mapping[str, Init]]: ...

    @abstractmethod
    def _places(self) -> Mapping[str, Sequence[Span]]:
        """Everywhere that each name is written."""

    @abstractmethod
    def _is_defined(self, name: str) -> bool: ...

    @abstractmethod
    def known_shapes(self) -> dict[str, OpenShape]:
        """The per-sample shapes of those inputs that `shapes`, declarations and what follows from them settle."""

    def states_shape_of(self, name: str) -> bool:
        """Whether an option or a declaration gives this input's axes, which otherwise a call or a table does."""
        return True

    @property
    def link(self) -> Literal["probability", "mean"] | None:
        """What the left side is a function of, if that need not be the target itself: `logit(p)`, `log(μ)`."""
        return None

    @property
    def quantities(self) -> Mapping[str, Span]:
        """The left sides of equations in the parameters alone, which a fit reports beside them."""
        return {}

    def through_link(self) -> Reading:
        """The reading whose result is that probability or mean, for a target on which the `link` has no value."""
        return self

    @property
    def is_linked_mean(self) -> bool:
        """Whether the result is the μ of a left side such as `log μ`, which has been solved for it."""
        return False

    @cached_property
    def dynamics(self) -> Dynamics | None:
        if (system := next((node for node in self.graph.nodes if node.op is notation.system), None)) is None:
            return None
        time, equations = system.args[0].attrs["name"], notation.equations_of(system)
        starts = {state: symbol_behind(start) for state, (_, _, start) in equations.items()}
        free = {state: each.attrs["name"] for state, each in starts.items() if each and each.attrs["role"] == "param"}
        return Dynamics(time if time in self.input_names else None, tuple(equations), free, self._is_start_open)

    def starting_at(self, time: float) -> Reading:
        """The reading whose states start at this time, unless a condition says otherwise."""
        return self.of(self.formula, replace(self._options, origin=float(time)))

    @property
    def all_inputs(self) -> tuple[Input, ...]:
        """With the columns that only the loss reads."""
        return self.inputs + self._loss_inputs

    def given_cells(self, *, censored: bool = False, implied: str | None = None) -> Reading:
        """The reading for targets of which some are only limits, or whose values show the family behind a link."""
        return self.of(self.formula, replace(self._options, censored=censored, implied=implied))

    def given_levels(self, levels_of: Callable[[str], Sequence[object]]) -> Reading:
        """The reading in which each of R's factors has the labels that `levels_of` gives for its header."""
        options = self._options
        known = options.levels or {}
        levels = {name: own and levels_of(options.column_of(name) or name) for name, own in known.items()}
        return self if levels == known else self.of(self.formula, replace(options, levels=levels))

    @property
    def is_censored(self) -> bool:
        return self._options.censored or self.event is not None

    @property
    def targets(self) -> tuple[str, ...]:
        """The headers of several results that each name a column. A program has them as the entries of one result."""
        headers = tuple(filter(None, map(self._options.column_of, self.results)))
        return headers if len(headers) == len(self.results) > 1 and self._options.loss is None else ()

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.inputs)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return (*self.graph.named_inputs("param"), *(self._objective.parameters if self._objective else ()))

    @cached_property
    def statistics(self) -> tuple[str, ...]:
        return tuple(self.graph.named_inputs("statistic"))

    @cached_property
    def functions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.attrs["function"] for node in self.graph.nodes if node.op is notation.call))

    @property
    def needs_target(self) -> bool:
        return self._objective is None or self._objective.target is not None

    @property
    def tree(self) -> str:
        """The syntax tree as text, for dumps."""
        return dump(self.parsed)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        places = self._places()
        roles: dict[str, Any] = {name: "defined" if self._is_defined(name) else "constant" for name in places}
        roles |= dict.fromkeys(self.parameters, "parameter") | dict.fromkeys(self.input_names, "input")
        return tuple(Symbol(name, role, tuple(places.get(name, ()))) for name, role in roles.items())

    @cached_property
    def explanation(self) -> str:
        """The text of `explain()` while sizes are open."""
        return explain(self.graph, self._outputs, self.guesses, self._options.all_shapes, self._notes())

    def settled(self) -> bool:
        """Whether `specialize({})` needs no shape from data."""
        return len(self.known_shapes()) == len(self.inputs)

    def sketch(
        self,
        shapes: Mapping[str, Sequence[int | None]],
        hidden: int | Sequence[int] = 64,
        levels: Mapping[str, int] | None = None,
    ) -> Graph:
        """The typed graph before anything is asked of its result's size. No guess is kept or refused."""
        widths = checked_sizes("hidden", hidden)
        task = Task(widths, outputs_if_free=max(2, widths[0]), levels=levels or {})  # a softmax of one would not show

        def sketched() -> Graph:
            with reporting(self.formula), recording():
                inference, _ = self._infer(self._all_shapes(shapes), task, Pipeline())
            return with_means(self._with_loss_symbols(inference.typed), are_targets=bool(self.targets))

        return remembered(self._key and (self._key, repr((shapes, task))), sketched)

    def specialize(
        self,
        shapes: Mapping[str, Sequence[int | None]],
        *,
        hidden: int | Sequence[int] = 64,
        outputs: int | None = None,
        result_shape: Sequence[int] | None = None,
        head: Head | None = None,
        levels: Mapping[str, int] | None = None,
        probe: Probe | None = None,
        pipeline: Pipeline | None = None,
    ) -> Program:
        """The Program for inputs of these per-sample shapes.

        `outputs` is the size of a free last axis of the result: the classes under softmax, or else 1 for one number.
        A free result of one number has the shape (). `result_shape=()` insists on one number, as a target column
        does: coefficients of vectors become vectors, and a ShapeError says so if that is not enough. With a `head`, the
        result is taken for its logits. `levels` are the rows of the tables that an input is looked up in, and `probe`
        tries the caller's own functions.
        """
        classes = None if outputs is None else checked_sizes("outputs", outputs)[0]
        wanted = None if result_shape is None else tuple(result_shape)
        classes, wanted = (1, ()) if self.targets else (classes, wanted)
        task = Task(checked_sizes("hidden", hidden), classes, wanted, head, levels=levels or {}, probe=probe)
        given = self._all_shapes(shapes)
        key = None if probe or pipeline else self._key and (self._key, repr((given, task)))
        program, guesses = remembered(key, lambda: self._specialized(given, task, pipeline or Pipeline()))
        announce(each for each in guesses if each not in self._announced)
        self._announced.update(guesses)
        return program

    def _specialized(self, shapes: Shapes, task: Task, pipeline: Pipeline) -> tuple[Program, Sequence[Guess]]:
        with reporting(self.formula), recording() as recorded:
            inference, inits = self._infer(shapes, task, pipeline)
            if task.probe:
                check_calls(inference, task.probe)
            results = {name: node for name, node in inference.typed.outputs.items() if reserved.is_result(name)}
            stated = self._with_loss_symbols(inference.typed.giving(results))
            typed = pipeline.record("shapes", with_means(stated, are_targets=bool(self.targets)))
            likelihood = likelihood_of(stated, typed, is_censored=self.is_censored, event=self.event)
        guesses = self._allowed(recorded)
        named = {**stated.named_inputs(), **dict(zip(self._outputs, results.values(), strict=False))}
        sizes = {name: f"size, {size}" for name, size in inference.named_sizes.items() if name in self._places()}
        solved = {name: node.shape for name, node in named.items()}
        explanation = explain(inference.core, self._outputs, guesses, solved, self._notes() | sizes)
        explicit = Deferred(lambda: self._explicit(inference, inits))
        stated_loss = likelihood.loss() if likelihood else None
        objective = self._objective.typed(inference, stated) if self._objective else stated_loss
        # The loss's own parameters are mostly scales.
        starts = {**dict.fromkeys(typed.named_inputs("param"), Init("fill", value=1.0)), **inits}
        program = Program(
            self.formula,
            typed,
            starts if self._objective else inits,
            explanation,
            self.open_head and not task.head,
            explicit,
            objective,
            inference.found.longest,
            self.constraints,
            dict(self.parsed.terms),
            likelihood,
        )
        return program, guesses

    def _with_loss_symbols(self, typed: Graph) -> Graph:
        if self._objective is None:
            return typed
        if any(node.op in BY_OP for node in typed.nodes):
            raise OptionError("a distribution sets the loss, so loss cannot be given too", help="write = in place of ~")
        return replace(typed, inputs=(*typed.inputs, *self._objective.own_symbols))

    @property
    def _outputs(self) -> list[str]:
        """What the formula calls each output of its graph."""
        kept = (name.removeprefix(kept_value("")) for name in self.graph.outputs if not reserved.is_result(name))
        return [self.left_side, *self.results[1:], *kept]

    def _note_wanted(self, parsed: Formula) -> Options:
        """The options, with the formula's names that the loss may be using."""
        if (options := self._options).loss is not None:
            names = {name for node in tree.walk(parsed) if (name := tree.name_of(node))}
            self._options = replace(
                options, wanted=frozenset(names_in_loss(options.loss, [*names, *options.spellings]))
            )
        return self._options

    def _check_functions(self) -> None:
        for name in (name for name in self._options.functions.values() if name not in self.functions):
            raise OptionError(f"functions names {name}, which the formula does not call")
        for name in (name for name in self.functions if name in core.FUNCTIONS or name in self.graph.named_inputs()):
            raise OptionError(f"functions names {name}, which already has a meaning", help="call it something else")

    def _with_tables(self, symbol: Input) -> Input:
        looked_up = (node.args[0] for node in lookups_by_input(self.graph).get(symbol.name, ()))
        tables = [table for table in looked_up if any(node.op is ops.input_ for node in walk([table]))]
        learnt = (each.attrs["name"] for each in map(symbol_behind, tables) if each and each.attrs["role"] == "param")
        return replace(symbol, tables=tuple(dict.fromkeys(learnt)), numbers_rows=bool(tables))

    def _explicit(self, inference: Inference, inits: Mapping[str, Init]) -> str:
        columns = {each.name: each.column for each in self.inputs if each.column}
        transform = (self.result, self.transform.forward, self.transform.inverse) if self.transform else None
        text = core.explicit_text(inference, self._outputs, inits, self.constants, columns, transform, self.constraints)
        return f"{text[:-1]}, censored unless {spelt(self.event)}\n" if self.event else text

    def _allowed(self, guesses: Iterable[Guess]) -> tuple[Guess, ...]:
        found = ranked(guesses)
        for each in found if self._options.strict else ():
            help = f"{each.otherwise}; or read the formula without strict, check explicit(), and keep that text"
            with pointing_into(self.formula):
                raise FormulaError(f"strict forbids the guess that {each.chosen}", at=each.span, help=help)
        return found

    def _all_shapes(self, shapes: Mapping[str, Sequence[int | None]]) -> Shapes:
        """The options' and the inputs', with a name for each free length."""
        given = {name: open_shape(name, shape) for name, shape in shapes.items()}
        for name in (each.name for each in self._loss_inputs if given.pop(each.name, ())):
            raise ShapeError(f"only the loss reads {name}, so it must be one number for each sample")
        for name, stated in self._options.shapes.items():
            shape = given.get(name, stated)
            if len(shape) != len(stated) or any(b not in (None, a) for a, b in zip(shape, stated, strict=True)):
                raise ShapeError(f"{name} has the shape {shape} per sample, but shapes gives it {stated}")
        if any(name not in given for name in self.input_names):
            given = self.known_shapes() | given
        if missing := [name for name in self.input_names if name not in given]:
            raise OptionError(f"the shape of {missing[0]} is not known", help=f"pass shapes={{'{missing[0]}': (…)}}")
        lengths = map(free_length, itertools.count(1))
        named = {name: tuple(size or next(lengths) for size in given[name]) for name in self.input_names}
        return {**self._options.all_shapes, **given, **named}

    def _notes(self) -> dict[str, str]:
        constants = self._options.constants.items()
        notes = {name: f"constant, {float(value):g}" for name, value in constants if not value.ndim}
        for each in self.inputs if self._options.headers else ():
            if each.all_features or each.column:
                notes[each.name] = "all feature columns" if each.all_features else f"the column {each.column}"
        return notes
