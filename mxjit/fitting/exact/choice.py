"""Which solver suits a formula and a loss."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import get_args

from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.misfit import is_entrywise
from mxjit.fitting.exact.model import model_of
from mxjit.ir import ops, reserved
from mxjit.ir.cost import Work, runs
from mxjit.ir.errors import OptionError, suggestion
from mxjit.ir.graph import Graph, dependents
from mxjit.ir.node import Node
from mxjit.ir.types import Type, size_of
from mxjit.model.family import Loss
from mxjit.model.program import Program
from mxjit.model.solution import Solver
from mxjit.passes.analysis.linearity import is_affine, predictors
from mxjit.passes.analysis.scalars import obstacle_to_unrolling
from mxjit.passes.analysis.tables import OneGroup, one_group
from mxjit.passes.objective import Link, before_link

SOLVERS: tuple[Solver, ...] = get_args(Solver)
# Every solver but Adam factorises a matrix with a column for each entry of the parameters.
MAX_ENTRIES = 3000
# `lm` takes many more steps than the others, and far more again for each entry that it has to search for.
MAX_LM_ENTRIES = 300
MAX_SEARCHED_ENTRIES = 100
# Each solver keeps the values of all the formula's parts, for a block of rows.
MAX_OPERATIONS = 200_000
# A nonlinear formula whose arrays have more entries than this is taken for a network.
MAX_CURVE_ENTRIES = 50
# A look-up becomes a column for each row of its table, and a step of a sequence a whole run of the formula. Beyond this
# many such numbers over all rows, Adam has the answer sooner.
MAX_WRITTEN_OUT = 30_000_000
STEP = reserved.STEP
# Where the slope may jump.
KINKS = (ops.abs_, ops.relu, ops.maximum, ops.minimum, ops.sign, ops.floor, ops.ceil, ops.round_, ops.lt, ops.le)


def choose_solver(program: Program, loss: Loss, asked: str = "auto") -> Solver:
    """The best solver, or the one asked for if it can do the job."""
    if asked in ("auto", "lstsq", "lm") and (form := large_table(program, loss)):
        for_one = choose_solver(replace(program, graph=form.graph), loss, asked)
        return "lm" if for_one == "lbfgs" else for_one
    if asked == "auto":
        exact: tuple[Solver, ...] = ("lbfgs",) if _is_network(program) else ("lstsq", "lbfgs", "lm")
        if program.objective is not None:
            exact = () if _is_network(program) and not _is_regression(program) else ("newton",)
        return next((solver for solver in exact if not _obstacle(program, loss, solver)), "adam")
    solver = next((solver for solver in SOLVERS if solver == asked), None)
    if solver is None:
        hint = suggestion(asked, ("auto", *SOLVERS), "solvers")
        raise OptionError(f"there is no solver called {asked!r}", help=hint)
    if solver != "adam" and (obstacle := _obstacle(program, loss, solver)):
        raise OptionError(
            f"{solver} cannot fit this formula: {obstacle}", help=f"use {choose_solver(program, loss)}, as auto would"
        )
    return solver


def large_table(program: Program, loss: Loss) -> OneGroup | None:
    """The formula of one group, if the groups are many and `lstsq` or `lm` can take them block by block."""
    form, family = one_group(program.graph), loss.family
    if form is None or form.table_entries <= MAX_CURVE_ENTRIES or program.objective is not None:
        return None
    if size_of(program.result_shape) > 1 or not (family.is_least_squares or family.variance):
        return None
    # Rows of several numbers are an embedding, unless the formula is a regression in them.
    has_vectors = any(form.graph.named_inputs()[name].shape for name in form.tables)
    return None if has_vectors and not _is_linear(linear_predictor(form.graph, family.link) or form.graph) else form


def suits_rows(program: Program, loss: Loss, rows: int) -> bool:
    """Whether an exact solver can afford the formula's look-ups on this many rows."""
    nodes = list(runs(program.objective or (large_table(program, loss) or program).graph))
    tables = sum(times * size_of(node.args[0].shape) for node, times in nodes if node.op is ops.take)
    steps = sum(times for _, times in nodes) if STEP in program.graph.named_inputs() else 0
    return rows * (tables + steps) <= MAX_WRITTEN_OUT


@lru_cache(maxsize=8)
def _at_one_step(sample: Graph) -> Graph:
    step = ops.declare(STEP, "data", Type("i64"))
    return sample.giving({reserved.RESULT: ops.take(sample.outputs[reserved.RESULT], step, shared=0)})


def at_one_step(program: Program) -> Program:
    """The exact solvers take each step that has a target for a row of its own, which `row.step` picks."""
    return replace(program, graph=_at_one_step(program.graph))


@lru_cache(maxsize=8)
def linear_predictor(sample: Graph, link: Link | None) -> Graph | None:
    """The graph of the logits or log rates, if the formula ends in a likelihood's link."""
    return before_link(sample, link) if link else None


def _obstacle(program: Program, loss: Loss, solver: Solver) -> str | None:
    if program.objective is not None and solver != "newton":
        return "it states a distribution" if program.likelihood else "its loss uses the formula's own symbols"
    if solver == "newton" and (obstacle := _obstacle_to_newton(program)):
        return obstacle
    entries = sum(map(math.prod, program.shapes("param").values()))
    limit = MAX_LM_ENTRIES if solver == "lm" else MAX_ENTRIES
    if entries > limit:
        return f"it has {entries:,} numbers to learn, and the limit is {limit:,}"
    graph = (
        linear_predictor(program.graph, loss.family.link) if solver == "lbfgs" else program.objective or program.graph
    )
    if graph is None or (solver == "lbfgs" and not _is_linear(graph)):
        return "it is not a logistic, softmax or Poisson regression"
    if solver == "lstsq" and not _is_linear(graph):
        return "it is not linear in its parameters"
    if solver == "lstsq" and not loss.family.is_least_squares:
        return f"the loss is {loss.family.name}, not squared"
    if not is_entrywise(loss):
        return "the loss does not treat the targets one by one"
    if any(node.op is ops.uniform for node, _ in runs(graph)):
        return "it draws random numbers"
    if any(node.op is ops.over_rows for node, _ in runs(graph)):
        return "it uses the statistics of a batch"
    work = Work.of(runs(graph), 1)
    if work.elements + 2 * work.multiply_adds > MAX_OPERATIONS:
        return f"one row takes more than {MAX_OPERATIONS:,} operations"
    return _obstacle_to_searching(graph) if solver == "lm" else None


def _obstacle_to_newton(program: Program) -> str | None:
    if (objective := program.objective) is None:
        return "it has neither a distribution nor a loss in its own symbols"
    target = objective.named_inputs().get(reserved.TARGET)
    if STEP in program.graph.named_inputs():
        return "its loss takes in a whole sequence"
    if target is None or target.type != program.graph.outputs[reserved.RESULT].type:
        return "its loss has no target of numbers"
    if program.likelihood is None and has_kinks(objective):
        return "its loss has a corner"
    count = sum(size_of(node.shape) for node in _predictors(objective))
    if count > MAX_LM_ENTRIES:
        return f"it is nonlinear in {count:,} numbers, and the limit is {MAX_LM_ENTRIES}"
    return obstacle_to_unrolling(objective) if any(node.op is ops.scan for node in objective.nodes) else None


def has_kinks(graph: Graph) -> bool:
    """Whether its slope by some parameter may jump."""
    learnt = dependents(graph.nodes, graph.named_inputs("param").values())
    inside = (each for node in learnt if node.op is ops.scan for each, _ in runs(node.attrs["body"]))
    return any(node.op in (*KINKS, ops.max_) for node in (*learnt, *inside))


def _predictors(graph: Graph) -> list[Node]:
    return predictors(list(graph.outputs.values()), graph.named_inputs("param").values())


def _is_regression(program: Program) -> bool:
    """Whether every argument of a likelihood comes from linear models alone, with no hidden layer."""
    inner = _predictors(program.likelihood.graph if program.likelihood else program.graph)
    return all(size_of(node.shape) <= size_of(program.result_shape) for node in inner)


def _obstacle_to_searching(graph: Graph) -> str | None:
    if obstacle := obstacle_to_unrolling(graph):
        return obstacle
    searched = len(model_of(graph, compute).nonlinear)
    if searched > MAX_SEARCHED_ENTRIES:
        return f"it is nonlinear in {searched} numbers, and the limit is {MAX_SEARCHED_ENTRIES}"
    return None


def _is_linear(graph: Graph) -> bool:
    return is_affine(list(graph.outputs.values()), graph.named_inputs("param").values())


def _is_network(program: Program) -> bool:
    arrays = [shape for shape in program.shapes("param").values() if shape]
    has_layer = program.open_head or any(len(shape) > 1 and shape[0] > 1 for shape in arrays)
    graph = program.likelihood.graph if program.likelihood else program.graph
    # The matrix of `dx/dt = A x` holds rates.
    has_layer = has_layer and not any(node.op is ops.solve for node in graph.nodes)
    return (has_layer or sum(map(math.prod, arrays)) > MAX_CURVE_ENTRIES) and not _is_linear(graph)
