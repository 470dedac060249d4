"""The parts of a stored model must agree with each other, so that a fault shows on loading and not in a prediction."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from mxjit.data import Preparation
from mxjit.data.features import Category, Feature, Number
from mxjit.data.options import checked_options
from mxjit.ir import reserved
from mxjit.ir.errors import Error, InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, Shape, Type
from mxjit.model.adapting import adapted_program
from mxjit.model.fitted import FittedModel
from mxjit.model.recipe import Recipe
from mxjit.outputs.storage.fields import Invalid
from mxjit.passes.analysis.lookups import index_limits

# The format's own limits, which may rise but never fall with those of training.
MAX_FEATURES = 1 << 20
MAX_LEVELS = 120


def check_fit(fit: FittedModel) -> None:
    """Raise Invalid unless the weights, the preparation and the results all belong to the fit's program."""
    program = fit.program
    shapes = program.shapes("param")
    _require(all(name and "." not in name for name in [*shapes, *fit.constants]), "a parameter has an impossible name")
    _require(program.inits.keys() >= shapes.keys(), "a parameter has no rule for its start")
    _require(program.shapes("constant").items() <= _shapes(fit.constants).items(), "the constants do not fit the IR")
    _require(program.inits.keys() >= program.shapes("statistic").keys(), "a statistic has no rule for its start")
    _require((fit.by is None) == (not fit.groups), "the groups and their column do not go together")
    _check_preparation(fit.preparation)
    _check_inputs(fit)
    _check_result(fit)
    if fit.recipe is not None:
        _check_recipe(fit, fit.recipe)
    leading = (len(fit.groups),) if fit.groups else ()
    _check_run(fit, {name: leading + shape for name, shape in shapes.items()})
    statistics = {name: leading + shape for name, shape in program.shapes("statistic").items()}
    _require(_shapes(fit.statistics) == statistics, "the statistics do not fit the IR")
    for each in fit.groups.values():
        _check_run(each, shapes)
        if (vector := each.preparation.request.vector) is not None:
            _check_vector(each.preparation, each.preparation.shapes[vector])
        if each.recipe is not None:
            _check_recipe(each, each.recipe)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise Invalid(fault)


def _shapes(arrays: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(array) for name, array in arrays.items()}


def _check_inputs(fit: FittedModel) -> None:
    """Whatever a graph of the fit takes must be there, and no index may leave its table."""
    preparation, request, own = fit.preparation, fit.preparation.request, fit.program.graph.named_inputs()
    given = {
        name: Type("i64" if name in preparation.lookups else "f64", shape) for name, shape in preparation.shapes.items()
    }
    given |= {reserved.LENGTH: Type("f64")} if request.masked else {}
    given = given or {reserved.BLANK: Type("f64")}
    _require(fit.program.types("data").items() <= given.items(), "the preparation does not fit the IR")
    for name, limit in index_limits(fit.program.graph).items():
        lookup = preparation.lookups.get(name)
        _require(lookup and limit == lookup.rows + (lookup.levels is not None), "the labels do not fit their table")
    others = [fit.program.objective] if fit.program.objective else []
    if likelihood := fit.program.likelihood:
        others.append(likelihood.graph)
        shapes = [node.shape for name, node in likelihood.graph.outputs.items() if reserved.is_result(name)]
        own_shape = () if likelihood.names[1:] else fit.program.result_shape
        is_sized = shapes == [own_shape] * sum(len(each.arguments) for each in likelihood.families)
        _require(is_sized, "the distributions do not fit their arguments")
    if fit.plain is not None:
        try:
            again = adapted_program(fit.plain, preparation.steps, masked=True, labelled=request.labelled)
        except (InvalidIR, Error):
            raise Invalid("the formula's own program does not fit the preparation") from None
        others += [again.graph, *([again.objective] if again.objective else [])]
    for name, node in (each for graph in others for each in graph.named_inputs().items()):
        is_own = name in own and (own[name].type, own[name].attrs["role"]) == (node.type, node.attrs["role"])
        _require(is_own or reserved.is_taken(name), "the programs do not take the same inputs")
    _require(fit.plain or not request.masked, "the program for other lengths is missing")


def _check_run(fit: FittedModel, shapes: Mapping[str, tuple[int, ...]]) -> None:
    _require(_shapes(fit.params) == shapes, "the weights do not fit the IR")
    _require(fit.record.account and fit.scores, "the account of the training is missing")
    measures = [each.keys() for score in fit.scores.values() for each in (score.model, score.baseline)]
    _require(all(each == measures[0] for each in measures), "the scores do not all have the same measures")
    written = [graph for graph in (fit.loss.graph, fit.program.objective) if graph is not None]
    _require(len(written) == fit.loss.family.is_written, "only a custom loss has IR, and it must")
    if fit.loss.graph is not None:
        _require(_takes(fit.loss.graph, [fit.step_shape] * 2), "the loss does not fit the result")
    if (solution := fit.solution) is not None:
        count = sum(map(math.prod, shapes.values()))
        is_sized = solution.root.ndim == 2 and solution.root.shape[0] == len(solution.entries) == count
        _require(is_sized and _shapes(solution.stderr) == shapes, "the standard errors do not fit the weights")
        _require(solution.ends is None or solution.ends.shape == (2, count), "the intervals do not fit the weights")
    sizes = [
        len(each) == size for size, own in ((2, fit.record.ranges), (4, fit.record.derived)) for each in own.values()
    ]
    _require(all(sizes) and len(fit.record.checksum) in (0, 3), "the record has a list of the wrong length")


def _check_recipe(fit: FittedModel, recipe: Recipe) -> None:
    shapes = fit.program.shapes("param")
    _require((recipe.adam is not None) == (fit.solver == "adam"), "the recipe is for another solver")
    for name, ends in recipe.bounds.items():
        _require([end.shape for end in ends] == [shapes.get(name)] * 2, "the bounds do not fit the weights")
    start = recipe.adam.init if recipe.adam else {}
    _require(_shapes(start).items() <= shapes.items(), "the starting values do not fit the weights")
    by_class = recipe.class_weights
    _require(by_class is None or len(by_class) == len(fit.classes or ()), "the class weights do not fit the classes")


def _takes(graph: Graph, shapes: list[Shape]) -> bool:
    inputs = [(node.attrs["role"], node.type) for node in graph.inputs]
    return len(graph.outputs) == 1 and inputs == [("data", Type("f64", shape)) for shape in shapes]


def _check_result(fit: FittedModel) -> None:
    target, size = fit.preparation.target, math.prod(fit.step_shape)
    _require(target.columns or fit.program.objective, "there is no target")
    _require(fit.program.result_shape or not fit.preparation.request.stepwise, "the result has no steps")
    if len(target.columns) > 1:
        _require(size % len(target.columns) == 0, "the targets do not fit the result")
    if target.classes is not None:
        expected = 2 if size == len(target.columns) else size
        _require(len(target.classes) == expected, "the classes do not fit the result")
    for graph in (fit.transform.forward, fit.transform.inverse) if fit.transform else ():
        is_scalar = _takes(graph, [()]) and not any(node.shape for node in graph.outputs.values())
        _require(is_scalar, "the left side is not a function of one number")


def _check_preparation(preparation: Preparation) -> None:
    request, conventions = preparation.request, preparation.conventions
    symbols = [*request.inputs, *([] if request.vector is None else [request.vector])]
    _require(set(symbols) == preparation.shapes.keys(), "the inputs and their shapes do not go together")
    _require(preparation.report.keys() >= set(request.inputs.values()), "an input is missing from the report")
    numbered = {symbol: each.rows for each in request.lookups for symbol in each.symbols}
    _require(numbered.keys() == preparation.lookups.keys() <= request.inputs.keys(), "a look-up has no column")
    for symbol, lookup in preparation.lookups.items():
        sizes = {numbered[symbol], None if lookup.levels is None else len(lookup.levels)}
        _require(sizes == {None, lookup.rows}, "the labels do not fit their table")
    has_steps = request.sequence and all(preparation.shapes.get(symbol) for symbol in request.masked)
    _require(has_steps or not request.masked, "a masked input has no steps")
    _require(request.masked or not (request.stepwise and request.sequence), "the steps of the target are not known")
    _require(not (request.window and request.sequence), "a long table has no window")
    _require(request.sequence is None or len(request.sequence) == 2, "a long table needs an id and an order column")
    _require(set(conventions.dates.values()) <= {"dmy", "mdy", "ymd"}, "an order of dates is unknown")
    try:
        checked_options({"encoding": conventions.encoding} if conventions.encoding else None)
    except Error as error:
        raise Invalid(error.message) from None
    if request.vector is not None:
        _check_vector(preparation, preparation.shapes[request.vector])


def _check_vector(preparation: Preparation, shape: tuple[int, ...]) -> None:
    request = preparation.request
    _require(math.prod(shape) <= MAX_FEATURES, f"the feature vector has more than {MAX_FEATURES:,} entries")
    width = sum(map(_width, preparation.parts))
    _require(width, "the feature vector has no columns")
    steps, left_over = divmod(math.prod(shape), width + request.marks_steps)
    _require(not left_over and (request.sequence or steps == (request.window or 1)), "the features do not fit the IR")
    for scaling in (preparation.shift, preparation.scale):
        sizes = zip(scaling.shape[::-1], shape[::-1], strict=False)
        broadcasts = scaling.ndim <= len(shape) and all(own in (1, size) for own, size in sizes)
        _require(broadcasts and np.isfinite(scaling).all(), "the scaling does not fit the features")
    _require(preparation.scale.all(), "a feature's scale is zero")


def _width(part: Feature) -> int:
    """Counted without making the labels of an array, whose size is not yet known to be sane."""
    if isinstance(part, Number):
        _require(part.fill, "a number has no value for its gaps")
        return math.prod(part.shape)
    _require(not isinstance(part, Category) or len(part.levels) <= MAX_LEVELS, "a category has too many levels")
    return len(part.labels)
