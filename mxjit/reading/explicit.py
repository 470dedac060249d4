"""The reading of an explicit text, which only has to be matched to the caller's options and columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from mxjit.data.lags import lags_among
from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import FormulaError, OptionError, ShapeError, Span, doubt, suggestion
from mxjit.ir.graph import Graph
from mxjit.ir.types import concrete
from mxjit.language import core
from mxjit.language.core.lowering import default_init
from mxjit.language.core.statements import Definition, Loop, System
from mxjit.model.constraints import Constraint
from mxjit.model.distributions import BY_OP
from mxjit.model.program import Init, Transform
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.shapes import Hint, Inference, SizeConstraints, typed
from mxjit.portable.labels import tested_label
from mxjit.reading.algebra import Task
from mxjit.reading.options import OpenShape, kept_value
from mxjit.reading.reading import Input, Reading, Shapes
from mxjit.reading.syntax import canonical_name

T = TypeVar("T")


class ExplicitReading(Reading):
    def _read(self) -> None:
        model = core.parse(self.formula)
        self.parsed = model.as_formula(self.formula)
        self._note_wanted(self.parsed)
        defined = {node.symbol.name: node.symbol for node in model.statements if not isinstance(node, Loop | System)}
        asked = list(_by_symbol("results", dict.fromkeys(self._options.results), list(defined)))
        results = [defined[name] for name in asked] or model.results
        outputs = {reserved.result(number): each for number, each in enumerate(results, 1)}
        values = {node.symbol.name for node in model.statements if isinstance(node, Definition)}
        outputs |= {
            kept_value(name): defined[name] for name in sorted(values & self._options.wanted - {results[0].name})
        }
        self._lowered = lowered = core.lower(model, outputs)
        self.results = tuple(each.name for each in results) if asked or results[1:] else ()
        self.graph, self.event = lowered.graph, model.event
        self.is_stated = any(node.op in BY_OP for node in self.graph.nodes)
        if self.event and not self.is_stated:
            raise FormulaError("only a result with a distribution can be censored", at=results[0].span)
        self.result = self.left_side = results[0].name
        self.transform = None
        if model.target and lowered.transform and results[0] == model.results[0]:
            self.result = model.target.symbol.name
            self.left_side = self.formula[model.target.forward.span.start : model.target.forward.span.end]
            self.transform = Transform(self.left_side, *map(_of_numbers, lowered.transform))
        given, symbols = self._options, self.graph.named_inputs
        self._options = options = replace(
            given,
            shapes=_by_symbol("shapes", given.shapes, list(symbols())),
            constants=_by_symbol("constants", given.constants, [*symbols("constant", "param"), *given.wanted]),
            columns=_by_symbol("columns", given.columns, [*symbols("data"), self.result, *self.results]),
        )
        self.constants = lowered.constants | {
            name: value for name, value in options.constants.items() if name in symbols()
        }
        self._fix_constants()
        if tolerances := {name: value for name in ("rtol", "atol") if (value := getattr(options, name))}:
            self.graph = self.graph.rewrite(
                lambda node, args: node.rebuilt(args, **tolerances) if node.op is notation.system else None
            )
        order = _by_symbol("inputs", dict.fromkeys(given.inputs or ()), list(symbols("data"))) or symbols("data")
        if len(order) < len(symbols("data")):
            raise OptionError(f"the text declares the inputs {', '.join(symbols('data'))}", help="leave inputs out")
        for name in (name for name in self.functions if name not in given.functions.values()):
            raise OptionError(f"the text calls your own function {name}", help=f"pass functions={{'{name}': …}}")
        self.target = options.target or self._column(self.result)
        self.inputs = self._inputs(list(order))
        self.constraints = tuple(filter(None, map(self._constraint, lowered.constraints)))

    def _constraint(self, stated: Constraint) -> Constraint | None:
        """With the numbers of its constants, and None if that leaves no parameter."""
        assert stated.span is not None
        text, symbols = self.formula[stated.span.start : stated.span.end], stated.graph.named_inputs()
        if not self._options.headers:
            doubt(f"{text} has no effect outside a fit")
            return None
        if any(self.constants[name].ndim for name in symbols.keys() & self.constants.keys()):
            raise FormulaError("a constant in a requirement must be one number", at=stated.span)
        numbers = {symbols[name]: ops.number(float(self.constants[name])) for name in symbols if name in self.constants}
        graph = stated.graph.rewrite(lambda node, _: numbers.get(node))
        return replace(stated, text=text, graph=_of_numbers(graph)) if graph.inputs else None

    def warn_of_unused(self) -> None:
        for name in (
            name
            for name, places in self._lowered.places.items()
            if len(places) == 1 and name not in self._options.wanted
        ):
            if name in self.graph.named_inputs() or self._is_defined(name):
                doubt(f"{name} is never used; check its spelling")

    def known_shapes(self) -> dict[str, OpenShape]:
        hints, stated = self._hints(self._options.all_shapes), self._options.shapes
        sizes = {
            name: tuple(size if isinstance(size, int) else None for size in hints[name].sizes)
            for name in self.input_names
        }
        return {name: shape for name, shape in sizes.items() if None not in shape or name in stated}

    def _fix_constants(self) -> None:
        """`constants=` gives a declared constant its value, or holds a parameter at one."""
        symbols = self.graph.named_inputs()
        for name in self.graph.named_inputs("constant").keys() - self.constants.keys():
            help = f"add the clause ', equal to …', or pass constants={{'{name}': …}}"
            raise FormulaError(f"the constant {name} has no value", at=symbols[name].span, help=help)
        held = {symbols[name]: notation.symbol(name, "constant") for name in self.constants}
        self.graph = self.graph.rewrite(lambda node, _: held.get(node)) if held else self.graph

    def _column(self, name: str) -> str | None:
        headers, stated = self._options.headers, self._lowered.columns.get(name, name)
        is_made = tested_label(stated) or any(each in self._options.series for each, _ in lags_among([stated]).values())
        return self._options.columns.get(name) or headers.get(canonical_name(stated)) or (stated if is_made else None)

    def _inputs(self, names: Sequence[str]) -> tuple[Input, ...]:
        """The one input that finds no column stands for all features."""
        columns = {name: self._column(name) for name in names}
        columns |= {
            name: None for name in names if columns[name] == self.target and not name.endswith(reserved.OBSERVED)
        }
        unmatched = [name for name in names if columns[name] is None and name not in self._lowered.columns]
        ranks = {name: len(self._lowered.hints[name].sizes) for name in names}
        return tuple(Input(name, columns[name], unmatched == [name], ranks[name] > 1, ranks[name]) for name in names)

    def _hints(self, shapes: Shapes) -> dict[str, Hint]:
        hints = dict(self._lowered.hints)
        for name, shape in {**shapes, **{name: value.shape for name, value in self.constants.items()}}.items():
            declared = hints[name].sizes
            if len(shape) != len(declared) or any(
                isinstance(a, int) and b not in (None, a) for a, b in zip(shape, declared, strict=True)
            ):
                place = self._lowered.places[name][0]
                raise ShapeError(f"{name} has the shape {shape}, but is declared otherwise", at=place)
            hints[name] = Hint(tuple(b or a for a, b in zip(shape, declared, strict=True)))
        return hints

    def _infer(self, shapes: Shapes, task: Task, pipeline: Pipeline) -> tuple[Inference, Mapping[str, Init]]:
        if pipeline.log is not None:
            pipeline.record("lower", self.graph, typed=False)
        inference = typed(SizeConstraints(self.graph, self._hints(shapes)))
        task.check(inference.typed.outputs[reserved.RESULT].shape, self.graph.outputs[reserved.RESULT].span)
        learnt = self.graph.named_inputs("param", "statistic").items()
        return inference, {
            name: self._lowered.inits.get(name) or default_init(concrete(inference.found.shape(node)))
            for name, node in learnt
        }

    def _explicit(self, inference: Inference, inits: Mapping[str, Init]) -> str:
        options = self._options
        is_whole = not (options.constants or options.columns or options.results or options.rtol or options.atol)
        return self.formula if is_whole else super()._explicit(inference, inits)

    def _places(self) -> Mapping[str, Sequence[Span]]:
        return self._lowered.places

    def _is_defined(self, name: str) -> bool:
        return name in self._lowered.defined


def _by_symbol(option: str, given: Mapping[str, T], symbols: Sequence[str]) -> dict[str, T]:
    """Options spell names as pasted formulas do, and an explicit text keeps them as they are written."""
    spelt = {canonical_name(name): name for name in symbols} | {name: name for name in symbols}
    for name in given.keys() - spelt.keys():
        help = suggestion(name, symbols, "symbols that it may name")
        raise OptionError(f"{option} names {name}, which the text does not declare so", help=help)
    return {spelt[name]: value for name, value in given.items()}


def _of_numbers(function: Graph) -> Graph:
    return typed(SizeConstraints(function, dict.fromkeys(function.named_inputs(), Hint(())))).typed
