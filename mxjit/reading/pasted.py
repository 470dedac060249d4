"""The reading of a pasted formula, in which the rules may guess."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from mxjit.ir.errors import Span
from mxjit.model.program import Init
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.shapes import Inference
from mxjit.reading import syntax
from mxjit.reading.algebra import Task, choose_inits, infer_shapes, known_shapes
from mxjit.reading.likelihoods import starting_inside
from mxjit.reading.meaning import distributions, layers, roles
from mxjit.reading.meaning.constraints import constraints_of, without_equalities
from mxjit.reading.meaning.implicit import with_root
from mxjit.reading.meaning.inverses import is_log_odds
from mxjit.reading.meaning.labels import with_label_tests
from mxjit.reading.meaning.lowered import Lowered, lower
from mxjit.reading.meaning.plan import by_rows, plan_formula
from mxjit.reading.meaning.references import stem
from mxjit.reading.meaning.remarks import quote_unread
from mxjit.reading.meaning.rows import LAST_STEP, longest_lag, refuse_group_effects
from mxjit.reading.meaning.systems import SYSTEM, with_system
from mxjit.reading.meaning.targets import left_side, transform_of
from mxjit.reading.names import FEATURES, INDEX_LETTERS
from mxjit.reading.options import OpenShape
from mxjit.reading.reading import Input, Reading, Shapes
from mxjit.reading.reporting import reporting
from mxjit.reading.rules import STRUCTURE, guess, keep, recording, rule


class PastedReading(Reading):
    def _read(self) -> None:
        options = self._options
        with recording() as guesses:
            names = (*options.spellings, *options.results)
            self.parsed = syntax.parse(self.formula, names, options.functions, options.levels, options.predicted)
            formula, options = with_label_tests(self.parsed, self._note_wanted(self.parsed))
            formula, self._is_start_open = with_system(formula, options)
            formula = with_root(formula, options)
            options = distributions.with_counts_as_columns(formula, options)
            self._plan, self._columns = plan_formula(without_equalities(formula, options), options), options.columns
        # Each index of `y_{it}` may number the rows. In a table they all do; elsewhere, those that have no axis.
        self._within: list[Lowered] = []
        while True:
            with recording() as of_rows:
                fewer = by_rows(self._plan, options)
            if fewer is None:
                break
            self._within += [] if options.headers else [lower(self._plan, options, guesses)]
            self._plan, guesses = fewer, [*guesses, *of_rows]
        plan, self._lowered = self._plan, lower(self._plan, options, guesses)
        keep(*self._lowered.guesses)
        parameters = self._lowered.graph.named_inputs("param").keys()
        self.constraints = constraints_of(formula, plan, parameters, options) if options.headers else ()
        quote_unread(formula, plan, parameters, {each.span for each in self.constraints})
        self.graph, self.transform = self._lowered.graph, transform_of(plan, options)
        roles.check_dots(self.graph, plan.uses, options)
        symbols = {*self.graph.named_inputs(), *plan.uses, *plan.definitions}
        roles.check_names("shapes", options.shapes.keys(), symbols, set())
        self.inputs = tuple(map(self._input, plan.inputs))
        self.constants = {name: options.constants[name] for name in self.graph.named_inputs("constant")}
        self.result, self.left_side, self.target = plan.result.name, left_side(plan), plan.target
        self.open_head, self.results = layers.takes_head(plan.result.right), tuple(plan.results)
        self.event = distributions.event_of(self.parsed)
        self.is_stated = any(distributions.is_stated(each.right) for each in self.parsed.equations)

    @property
    def link(self) -> Literal["probability", "mean"] | None:
        result, transform = self._plan.result, self.transform
        if self.is_stated:
            return None
        if is_log_odds(result) or (transform is not None and transform.takes_probability):
            return "probability"
        return "mean" if transform is not None and self._is_mean else None

    @property
    def is_linked_mean(self) -> bool:
        return self._options.through_link and self._is_mean

    @property
    def _is_mean(self) -> bool:
        name, aliases = self._plan.result.name, self._plan.result.aliases
        return "E" in aliases or (stem(name) in ("mu", "lambda") and name not in self._plan.headers)

    @property
    def quantities(self) -> Mapping[str, Span]:
        return self._plan.quantities

    def through_link(self) -> Reading:
        return self.of(self.formula, replace(self._options, through_link=True))

    def known_shapes(self) -> dict[str, OpenShape]:
        shapes = self._options.all_shapes
        given = {name: shapes[name] for name in self.input_names if name in shapes}
        if len(given) < len(self.inputs) and (shapes or self._plan.declared):
            with reporting(self.formula):
                return known_shapes(self.graph, shapes) | given
        return given

    def states_shape_of(self, name: str) -> bool:
        return name in self._options.shapes or name in self._plan.declared

    def _infer(self, shapes: Shapes, task: Task, pipeline: Pipeline) -> tuple[Inference, Mapping[str, Init]]:
        lowered = self._index_within_samples(shapes) or self._lowered
        keep(*lowered.guesses, *(each for each in self.guesses if each not in self._lowered.guesses))
        graph = lowered.graph_for(shapes)
        if not any(shapes[name] for name in self.input_names):
            refuse_group_effects(self._plan.definitions, self._plan.result, set(self.input_names))
        if pipeline.log is not None:
            pipeline.record("lower", graph, typed=False)
        inference = infer_shapes(graph, shapes, task)
        self._numbered_like_an_entry(shapes, inference)
        return inference, starting_inside(choose_inits(inference), inference.typed)

    @rule(STRUCTURE, "y_i = a x_i", "y = a x", leaves="y = a x + b", data={"x": (3,)})
    def _index_within_samples(self, shapes: Shapes) -> Lowered | None:
        """The index of a left side runs within each sample if the inputs have an axis for it."""
        lowered = next((each for each in self._within if each.accepts(shapes)), None)
        if lowered:
            otherwise = "leave it out if it numbers the samples"
            guess("the left side's index runs within each sample", otherwise, self._plan.result.span)
        return lowered

    @rule(STRUCTURE, "y = x - x_1", "y = x - x_1", leaves="y = x - x_0", data={"x": (3,)}, then={"shapes": {"x_1": ()}})
    def _numbered_like_an_entry(self, shapes: Shapes, inference: Inference) -> None:
        """Beside an input vector that is used whole, a symbol named like one of its entries is a parameter."""
        ranks = {name: len(shapes[name]) for name in self._plan.inputs}
        ranks |= {
            name: len(inference.found.sizes.states[name]) for name in (self.dynamics.states if self.dynamics else ())
        }
        for name, node in inference.typed.named_inputs("param").items():
            base, _, label = name.rpartition("_")
            is_position = int(label) > 0 if label.isdecimal() else len(label) == 1 and label not in INDEX_LETTERS
            if is_position and node.rank < ranks.get(base, 0) and name not in shapes:
                chosen = f"{name} is a parameter, not an entry of {base}"
                guess(chosen, f"write ({base})_{label} for the entry", self._plan.uses[name][0], warn=True)

    def _places(self) -> Mapping[str, Sequence[Span]]:
        uses = self._plan.uses
        places = {**uses, **{name: (each.span, *uses.get(name, ())) for name, each in self._plan.definitions.items()}}
        return {name: spans for name, spans in places.items() if name != SYSTEM and name not in self._plan.bound}

    def _is_defined(self, name: str) -> bool:
        return name in self._plan.definitions

    def _input(self, name: str) -> Input:
        rank = self._lowered.least_ranks[name]
        features = {symbol: header for symbol, header in self._plan.headers.items() if header != self._plan.target}
        column = self._columns.get(name) or features.get(name)
        only_reader = len(self._plan.inputs) == 1 and (len(set(features.values())) == 1 or rank > 0)
        all_features = column is None and (name in FEATURES or only_reader)
        if LAST_STEP in self._plan.sizes and name in self._plan.result.arguments:
            return Input(name, None, True, True, rank, is_past=True, longest_lag=longest_lag(self._plan.result))
        return Input(name, column, all_features, name in self._lowered.sequences, rank)
