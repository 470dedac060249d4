"""Where Newton's method starts. The other solvers fit the mean by itself, and a grid then places what is left."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.choice import choose_solver
from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.model import model_of
from mxjit.fitting.exact.problem import Problem
from mxjit.fitting.exact.surface import Surface
from mxjit.ir import ops, reserved
from mxjit.ir.errors import Error
from mxjit.ir.graph import Graph, dependents, walk
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Array
from mxjit.model.evaluation import evaluation_graph
from mxjit.model.family import SQUARED, Loss
from mxjit.model.likelihood import Likelihood
from mxjit.model.solution import Solution, flattened
from mxjit.passes.analysis.linearity import predictors
from mxjit.portable.indices import spread

SEARCHED_ROWS = 20_000
GRID_ROWS = 200
# Every order of magnitude that a parameter is likely to have. Of equally good values the first is taken.
_SIZES = 10.0 ** np.array(sorted(np.arange(-12, 12.1, 0.5), key=abs))
GRID = np.array([0, *_SIZES, *-_SIZES])
MAX_SWEEPS = 3
_MONOTONE = (
    ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.exp, ops.expm1, ops.log, ops.log1p, ops.sqrt, ops.sigmoid,
    ops.softplus, ops.tanh, ops.erf, ops.erfc, ops.atan, ops.reshape, ops.broadcast,
)  # fmt: skip


def rough_start(problem: Problem, surface: Surface, box: Box, given: Array, solve: Callable[..., Solution]) -> Array:
    """It agrees with `given` where that is not NaN, unless a search has found that the mean fits better elsewhere."""
    shapes, inits = surface.model.shapes, problem.program.inits
    plain = {name: np.full(shapes[name], inits[name].value * (inits[name].kind == "fill")) for name in shapes}
    chosen = {
        name
        for name, place in zip(shapes, surface.model.parameters.values(), strict=True)
        if np.isfinite(given[place]).all()
    }
    sample, fitted = _rough_problem(problem.rows(spread(len(problem), SEARCHED_ROWS))), dict[str, Array]()
    solver, settled = choose_solver(sample.program, sample.loss), set(sample.program.shapes("param"))
    if settled - chosen and solver != "adam" and not (solver == "lm" and _is_regression(sample.program.graph)):
        with suppress(Error):
            solution = solve(sample, solver)
            fitted = dict(solution.params)
            settled = {name for name, errors in solution.stderr.items() if np.isfinite(errors).all()}
    # What the mean leaves open, such as the scale that k and r share in k/r, may have gone outside its domain.
    known = {name: value for name, value in fitted.items() if name in settled}
    default = np.where(np.isnan(given), flattened(plain), given)
    starts = [box.clip(_with(surface, default, each)) for each in (fitted, known)[: 1 + (len(known) < len(fitted))]]
    probe = surface.on_rows(spread(len(problem), GRID_ROWS))
    theta = min((levelled(probe, box, each, shapes.keys() - settled - chosen) for each in starts), key=probe.cost)
    if len(broken := np.flatnonzero(~np.isfinite(surface.losses(theta[None])[0]))):
        rows = np.union1d(spread(len(problem), GRID_ROWS), broken[spread(len(broken), GRID_ROWS)])
        theta = levelled(surface.on_rows(rows), box, theta, shapes.keys() - chosen or shapes.keys())
    return theta


def levelled(surface: Surface, box: Box, theta: Array, names: Collection[str]) -> Array:
    """Each of these parameters in turn takes the value from a wide grid, for all its entries, that fits best."""
    places = [place for node, place in surface.model.parameters.items() if node.attrs["name"] in names]
    for _ in range(MAX_SWEEPS if places[1:] else len(places)):
        before = theta
        for place in places:
            candidates = np.tile(theta, (1 + len(GRID), 1))
            candidates[1:, place] = GRID[:, None]
            losses = surface.losses(candidates := box.clip(candidates))
            finite = np.isfinite(losses)
            theta = candidates[np.lexsort((np.where(finite, losses, 0).sum(1), -finite.sum(1)))[0]]
        if (theta == before).all():
            break
    return theta


def _with(surface: Surface, theta: Array, params: Mapping[str, Array]) -> Array:
    theta = theta.copy()
    for node, place in surface.model.parameters.items():
        theta[place] = np.ravel(params.get(node.attrs["name"], theta[place]))
    return theta


def _rough_problem(problem: Problem) -> Problem:
    """The problem of the mean alone, or of what a family fits in its place, in the parameters that it has."""
    program, target, loss, sigma = problem.program, problem.target, SQUARED.name, None
    if likelihood := program.likelihood:
        graph, aims = _rough_graphs(likelihood.graph, likelihood.names)
        target = evaluate(aims, {**problem.inputs, reserved.TARGET: target})[reserved.RESULT]
        if len(losses := {each.rough_loss for each in likelihood.families}) == 1:
            (loss,) = losses
        if loss == SQUARED.name and likelihood.names[1:]:
            spreads = np.ma.masked_invalid(target).std(0).filled(0)
            sigma = np.broadcast_to(np.where(spreads > 1e-12 * np.fmax.reduce(abs(target)), spreads, 1), target.shape)
    else:
        graph = _without_idle_parameters(program.graph)
    own = graph.named_inputs("param")

    def of_own(option: object) -> dict[str, object]:
        return {name: each for name, each in option.items() if name in own} if isinstance(option, Mapping) else {}

    return replace(
        problem,
        program=replace(program, graph=graph, objective=None, likelihood=None),
        target=target,
        loss=Loss(loss),
        sigma=sigma,
        init=of_own(problem.init),
        bounds=of_own(problem.bounds),
    )


@lru_cache(maxsize=8)
def _rough_graphs(graph: Graph, names: tuple[str, ...]) -> tuple[Graph, Graph]:
    """What is fitted, for one sample; and what it is fitted to, for all the rows."""
    likelihood = Likelihood(names, graph)
    pairs = [
        family.rough(y, *arguments) if family.rough else (family.mean(*arguments), y)
        for y, (family, arguments) in zip(likelihood.per_target(reserved.TARGET), likelihood.parts, strict=True)
    ]
    value, aim = (ops.stack(side, 0) if pairs[1:] else side[0] for side in zip(*pairs, strict=True))
    fitted = _without_idle_parameters(graph.returning({reserved.RESULT: value}))
    return fitted, evaluation_graph(graph.returning({reserved.RESULT: aim}))


@lru_cache(maxsize=8)
def _without_idle_parameters(graph: Graph) -> Graph:
    used = set(walk(graph.outputs.values()))
    return replace(graph, inputs=tuple(node for node in graph.inputs if node in used or node.attrs["role"] != "param"))


def _is_regression(graph: Graph) -> bool:
    """Whether the result rises or falls with one predictor, as under any link. There is then nothing to search for."""
    model = model_of(graph, compute)
    inner = predictors([model.written], model.parameters)
    nodes = walk([model.written], stop=set(inner))
    outer = dependents(nodes, inner)
    is_chain = all(node.op in _MONOTONE and sum(arg in outer for arg in node.args) == 1 for node in outer - {*inner})
    return len(inner) == 1 and is_chain and inner[0].op is not ops.input_ and inner[0] is not model.written
