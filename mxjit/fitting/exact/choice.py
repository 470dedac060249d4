"""Which solver suits a formula and a loss."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import get_args

from mxjit.fitting.exact.model import model_of
from mxjit.fitting.exact.solution import Solver
from mxjit.ir import ops, reserved
from mxjit.ir.errors import OptionError, suggestion
from mxjit.ir.graph import Graph
from mxjit.model.family import Loss
from mxjit.model.program import Program
from mxjit.passes.analysis.linearity import is_affine
from mxjit.passes.analysis.scalars import CannotUnroll
from mxjit.passes.objective import head_of, without_head
from mxjit.passes.rules import canonicalize

SOLVERS: tuple[Solver, ...] = get_args(Solver)
# Every solver but Adam factorises a matrix with a column for each entry of the parameters.
MAX_ENTRIES = 3000
# `lm` takes many more steps than the others, and far more again for each entry that it has to search for.
MAX_LM_ENTRIES = 300
MAX_SEARCHED_ENTRIES = 100
# A nonlinear formula whose arrays have more entries than this is taken for a network.
MAX_CURVE_ENTRIES = 50


def choose_solver(program: Program, loss: Loss, asked: str = "auto") -> Solver:
    """The best solver, or the one asked for if it can do the job."""
    if asked == "auto":
        exact: tuple[Solver, ...] = ("lbfgs",) if _is_network(program) else ("lstsq", "lbfgs", "lm")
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


@lru_cache(maxsize=8)
def linear_predictor(sample: Graph, kind: str) -> Graph | None:
    """The graph of the logits or log rates, if the formula ends in the link that goes with this likelihood."""
    if kind == "poisson":
        canonical = canonicalize(sample)
        result = canonical.outputs[reserved.RESULT]
        while result.op is ops.reshape:
            result = result.args[0]
        return canonical.returning({reserved.LOGITS: result.args[0]}) if result.op is ops.exp else None
    linked = (kind, head_of(sample)) in (("bce", "sigmoid"), ("cross_entropy", "softmax"))
    return without_head(sample) if linked else None


def _obstacle(program: Program, loss: Loss, solver: Solver) -> str | None:
    entries = sum(map(math.prod, program.shapes("param").values()))
    limit = MAX_LM_ENTRIES if solver == "lm" else MAX_ENTRIES
    if entries > limit:
        return f"it has {entries:,} numbers to learn, and the limit is {limit:,}"
    graph = linear_predictor(program.graph, loss.kind) if solver == "lbfgs" else program.graph
    if graph is None or (solver == "lbfgs" and not _is_linear(graph)):
        return "it is not a logistic, softmax or Poisson regression"
    if solver == "lstsq" and not _is_linear(graph):
        return "it is not linear in its parameters"
    if solver == "lstsq" and loss.kind != "squared":
        return f"the loss is {loss.kind}, not squared"
    try:
        searched = len(model_of(graph).nonlinear)
    except CannotUnroll as reason:
        return str(reason)
    if searched > MAX_SEARCHED_ENTRIES:
        return f"it is nonlinear in {searched} numbers, and the limit is {MAX_SEARCHED_ENTRIES}"
    return None


def _is_linear(graph: Graph) -> bool:
    return is_affine(list(graph.outputs.values()), graph.named_inputs("param").values())


def _is_network(program: Program) -> bool:
    arrays = [shape for shape in program.shapes("param").values() if shape]
    has_layer = program.open_head or any(len(shape) > 1 and shape[0] > 1 for shape in arrays)
    return (has_layer or sum(map(math.prod, arrays)) > MAX_CURVE_ENTRIES) and not _is_linear(program.graph)
