"""Logistic, softmax and Poisson regression: L-BFGS in whitened coordinates, finished by Newton's method."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy.linalg
import scipy.optimize

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.ending import SEPARATION, Ending, Reached, listed
from mxjit.fitting.exact.evaluator import compute
from mxjit.fitting.exact.linalg import Basis, bounded_solve, independent, lengths, triangle
from mxjit.fitting.exact.lstsq import LINEAR_ADVICE, TOLERANCE
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import BLOCK_ROWS, Model, not_finite
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.ir import ops
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, Type, size_of
from mxjit.model.family import Family, Loss
from mxjit.passes.analysis.structure import data_inputs
from mxjit.passes.decompose import decompose
from mxjit.passes.objective import linked
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.rules import canonicalize, stabilize
from mxjit.passes.tangents import Tangent, jacobian
from mxjit.portable.indices import blocks

MAX_ITERATIONS = 500
MAX_NEWTON_STEPS = 25
# Newton's method stops after about this many multiplications, since L-BFGS has done all but the last digits.
NEWTON_WORK = 2e10
# A Newton step that moves no logit by more than this leaves an error of about its square.
SETTLED = 1e-5
# With every row classified rightly there is no optimum, so the descent stops at this mean loss.
SEPARATED_LOSS = 1e-3
# Where the loss only levels off, each Newton step moves some logit by about one, however many came before.
RUNAWAY_STEP = 0.3
# A trial step may overshoot far, and the line search needs a finite loss there.
LARGEST_LOG_RATE = 600


@dataclass(frozen=True)
class _Likelihood:
    """The mean loss as a function of coordinates in which the features are orthonormal."""

    family: Family
    # One row for each feature, and one for each logit of a sample; the columns are the data's rows.
    features: Array
    offsets: Array
    target: Array
    # They sum to one.
    weights: Array
    # From coordinates to each logit's coefficients on the features, end to end.
    directions: Array

    def change(self, point: Array) -> Array:
        return np.asarray((self.directions @ point).reshape(len(self.offsets), -1) @ self.features)

    def logits(self, point: Array) -> Array:
        return np.asarray(self.offsets + self.change(point))

    def blocks(self, point: Array, *wanted: str) -> Iterator[tuple[slice, list[Array]]]:
        """For each block of rows, some outputs of `_from_logits`."""
        graph = _from_logits(self.family, len(self.offsets))
        coefficients = (self.directions @ point).reshape(len(self.offsets), -1)
        for start in range(0, len(self.weights), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            logits = self.offsets[:, rows] + coefficients @ self.features[:, rows]
            logits = np.minimum(logits, LARGEST_LOG_RATE) if self.family.predicts_counts else logits
            given = dict(zip(graph.inputs, (logits[:, None], self.target[:, None, rows]), strict=True))
            yield rows, [each[..., 0, :] for each in compute([graph.outputs[name] for name in wanted], given)]

    def means(self, point: Array) -> Array:
        return np.hstack([means for _, (means,) in self.blocks(point, "mean")])

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        loss, gradient = 0.0, np.zeros((len(self.offsets), len(self.features)))
        for rows, (losses, means) in self.blocks(point, "loss", "mean"):
            loss += losses @ self.weights[rows]
            gradient += ((means - self.target[:, rows]) * self.weights[rows]) @ self.features[:, rows].T
        return float(loss), self.directions.T @ gradient.ravel()

    def hessian(self, point: Array) -> Array:
        size = len(self.features)
        total = np.zeros((len(self.offsets) * size,) * 2)
        for rows, (means, variances) in self.blocks(point, "mean", "variance"):
            features = self.features[:, rows] * np.sqrt(self.weights[rows])
            if self.family.takes_classes:
                spread = (means[:, None] * features).reshape(len(total), -1)
                between = spread @ spread.T
            for logit, variance in enumerate(variances):
                own = slice(logit * size, (logit + 1) * size)
                scaled = features * np.sqrt(variance)
                total[own, own] += scaled @ scaled.T
                if self.family.takes_classes:
                    between[own, own] = 0
                    total[own] -= between[own]
        return np.asarray(self.directions.T @ total @ self.directions)

    def separates(self, point: Array) -> bool:
        """Whether growing without end along `point` classifies every row rightly. The offsets cannot grow."""
        logits = self.change(point)
        if self.family.takes_classes:
            return bool((logits.argmax(0) == self.target.argmax(0)).all())
        return self.family.predicts_probabilities and bool((self.target == (logits > 0)).all())


@lru_cache(maxsize=8)
def _from_logits(family: Family, count: int) -> Graph:
    """From a row's logits and target, its `loss` and each logit's `mean` and `variance`."""
    assert family.link and family.variance
    logits, target = inputs = tuple(ops.declare(name, "data", Type("f64", (count,))) for name in ("logits", "target"))
    mean = linked(logits, family.link)
    outputs = {"loss": ops.total(Loss(family.name).of(mean, target)), "mean": mean, "variance": family.variance(mean)}
    stable = stabilize(canonicalize(Graph(inputs, outputs)), [])
    return Pipeline().clean(decompose(stable, keep=(ops.bce_logits, ops.sigmoid)))


def lbfgs(problem: Problem, model: Model, box: Box, reached: Reached, *, errors: bool = True) -> Ending:
    """`model` gives the logits. Without `errors`, only the entries' values are of use."""
    misfit = Misfit.of(problem)
    slopes = jacobian(model.result, list(model.parameters))
    raw, effects = _whitened(problem, model, misfit, slopes)
    theta = _within_bounds(raw, effects, box, reached) if box.bounded.any() else np.zeros(model.size)
    held = box.touches(theta)
    basis, repeats, references = _determined(raw, effects, np.flatnonzero(~held), slopes)
    theta = np.where(np.isin(range(len(theta)), basis.kept), 0, theta)
    offsets = replace(raw, directions=effects).logits(theta)
    directions = basis.solve(_contrasts(raw, effects)[:, basis.kept].T, transposed=True).T
    likelihood = replace(raw, offsets=offsets, directions=directions)

    def reached_point(point: Array) -> None:
        theta[basis.kept] = basis.solve(point)
        if not box.bounded.any():  # else the optimum is known, and the descent to it may leave the bounds
            reached(theta.copy())

    point, converged = _descend(likelihood, reached_point)
    separated = bool(basis.kept) and likelihood.separates(point)
    root, last_step = np.zeros((len(theta), len(point))), np.zeros(len(point))
    if errors and basis.kept and not separated:
        point, last_step, inverse_root = _newton(likelihood, point, reached_point)
        root[basis.kept] = basis.solve(inverse_root) / np.sqrt(misfit.weights[: len(problem)].sum())
    reached_point(point)
    predicted = likelihood.means(point).ravel()
    remarks = dict.fromkeys(references, "reference")
    ending = Ending(box.clip(theta), predicted, misfit, root, True, repeats, remarks)

    moved = np.abs(likelihood.change(last_step)).max()
    if separated:
        return _diverging(ending, basis.kept, SEPARATION)
    if moved > RUNAWAY_STEP:
        return _running_away(problem, ending, basis, last_step)
    if not converged and moved > SETTLED:
        return replace(ending, converged=False, notes=[f"The fit did not converge in {MAX_ITERATIONS} steps."])
    return ending


def _running_away(problem: Problem, ending: Ending, basis: Basis, step: Array) -> Ending:
    """Name the entries that Newton's last step was still pushing outwards."""
    moves = np.abs(basis.solve(step)) * lengths(basis.factor.T)
    runaways = sorted(basis.kept[index] for index in np.flatnonzero(moves > 0.01 * moves.max()))
    cause = "have only zero counts" if problem.loss.family.predicts_counts else "are perfectly separated"
    names = entry_names(problem)
    note = f"Some rows {cause}, so {listed([names[entry] for entry in runaways])} could grow without end."
    return _diverging(ending, runaways, note)


def _diverging(ending: Ending, entries: list[int], note: str) -> Ending:
    remarks = {**ending.remarks, **dict.fromkeys(entries, "diverges")}
    return replace(ending, converged=False, remarks=remarks, notes=[note])


def _whitened(problem: Problem, model: Model, misfit: Misfit, slopes: list[Tangent]) -> tuple[_Likelihood, Array]:
    """The likelihood over orthonormal features, and each entry's effect on the logits' coefficients."""
    rows, zero = len(problem), np.zeros(model.size)
    weights = misfit.weights[:rows] / misfit.weights[:rows].sum()
    # The classes of a softmax share their features, which the slopes hold only once.
    nodes = (model.result, *(slope.values for slope in slopes))
    # On many rows, fresh memory costs more than the arithmetic. So there is one table, which is filled block by block.
    table, factors = np.empty((sum(size_of(node.shape) for node in nodes), rows)), []
    offsets, features = table[: model.width], table[model.width :]
    for block in blocks(rows, BLOCK_ROWS):
        values = model.at(model.bind(problem.rows(block).inputs), zero)
        (table[:, block],) = model.tabulate(nodes, values, 1, block.stop - block.start)
        if not np.isfinite(table[:, block]).all():
            raise not_finite(nodes, model.at(model.bind(problem.inputs), zero + 1), LINEAR_ADVICE)
        factors.append(triangle(features[:, block] * np.sqrt(weights[block])).T)
    factor = triangle(np.hstack(factors))
    basis = independent(factor, TOLERANCE)
    rotation = scipy.linalg.qr(factor[:, basis.kept], mode="economic")[0]
    coordinates = rotation.T @ factor
    whitening = replace(basis, factor=np.triu(coordinates[:, basis.kept])).inverse().T
    for block in blocks(rows, BLOCK_ROWS):
        features[: len(basis.kept), block] = whitening @ features[basis.kept, block]
    features = features[: len(basis.kept)]

    # The place -1 picks the column of zeros.
    effects = np.pad(coordinates, [(0, 0), (0, 1)])[:, _features_of(slopes)].transpose(2, 0, 1).reshape(-1, model.size)
    target = misfit.target.reshape(offsets.shape)
    return _Likelihood(misfit.family, features, offsets, target, weights, np.eye(len(effects))), effects


def _features_of(slopes: list[Tangent]) -> Array:
    """For each entry and logit, the place of its slope among the values of all the slopes, or -1 where it has none."""
    places, start = [], 0
    for slope in slopes:
        own = slope.places().reshape(size_of(slope.source.shape), -1)
        places.append(np.where(own < 0, -1, own + start))
        start += size_of(slope.values.shape)
    return np.concatenate(places)


def _contrasts(likelihood: _Likelihood, effects: Array) -> Array:
    """The effects, less what softmax ignores: a shift of all the logits together."""
    if not likelihood.family.takes_classes:
        return effects
    by_logit = effects.reshape(len(likelihood.offsets), -1, effects.shape[1])
    return np.asarray((by_logit - by_logit.mean(0)).reshape(effects.shape))


def _determined(
    likelihood: _Likelihood, effects: Array, free: Array, slopes: list[Tangent]
) -> tuple[Basis, dict[int, list[int]], list[int]]:
    """The entries to solve for, those that are collinear, and those of the reference class, which stay at zero."""
    is_softmax = likelihood.family.takes_classes
    in_first_class_only = np.asarray(is_softmax & ~effects[len(likelihood.features) :].any(0))
    varies = [bool(data_inputs([slope.values])) for slope in slopes for _ in range(size_of(slope.source.shape))]
    # Of entries with one effect the last is dropped, and that should not be the intercept.
    order = sorted(free.tolist(), key=lambda entry: (in_first_class_only[entry], varies[entry]))
    basis = independent(triangle(effects.T[order]), TOLERANCE, order)
    if not is_softmax:
        return basis, basis.repeats, []
    contrasts = independent(triangle(_contrasts(likelihood, effects).T[basis.kept]), TOLERANCE, basis.kept)
    return contrasts, basis.repeats, list(contrasts.repeats)


def _descend(likelihood: _Likelihood, reached: Reached) -> tuple[Array, bool]:
    point = np.zeros(likelihood.directions.shape[1])
    if not len(point):
        return point, True
    scale = 1.0
    if likelihood.family.predicts_counts:  # start at the counts' own size, which may be far from one
        logits = np.log(likelihood.target + 0.5) - likelihood.offsets
        point = likelihood.directions.T @ ((logits * likelihood.weights) @ likelihood.features.T).ravel()
        scale = float(likelihood.target.mean()) + 1

    def after_step(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        reached(intermediate_result.x)
        if intermediate_result.fun < SEPARATED_LOSS and likelihood.separates(intermediate_result.x):
            raise StopIteration

    found = scipy.optimize.minimize(
        likelihood.loss_and_gradient,
        point,
        jac=True,
        method="L-BFGS-B",
        callback=after_step,
        options={"maxiter": MAX_ITERATIONS, "maxcor": 30, "gtol": 1e-6 * scale, "ftol": 1e-12},
    )
    return found.x, bool(found.success)


def _newton(likelihood: _Likelihood, point: Array, reached: Reached) -> tuple[Array, Array, Array]:
    """The point after Newton's steps, the last of them, and a root of the inverse Hessian."""
    work = likelihood.target.size * len(likelihood.features) * len(point)
    loss, gradient = likelihood.loss_and_gradient(point)
    for _ in range(int(np.clip(NEWTON_WORK / work, 1, MAX_NEWTON_STEPS))):
        curvatures, axes = np.linalg.eigh(likelihood.hessian(point))
        root = axes / np.sqrt(np.maximum(curvatures, 1e-15 * curvatures[-1]))
        step = -root @ (root.T @ gradient)
        gain = -gradient @ step
        point, loss, gradient = _backtrack(likelihood, point, step, loss)
        reached(point)
        moved = np.abs(likelihood.change(step)).max()
        if moved < SETTLED**2 or (moved < SETTLED and work > 1e7) or (moved > RUNAWAY_STEP and gain < 1e-7):
            break
    return point, step, root


def _backtrack(likelihood: _Likelihood, point: Array, step: Array, loss: float) -> tuple[Array, float, Array]:
    for fraction in (*0.5 ** np.arange(30), 0):
        lower, gradient = likelihood.loss_and_gradient(point + fraction * step)
        if lower <= loss + 1e-14 * abs(loss):
            break
    return point + fraction * step, lower, gradient


def _within_bounds(raw: _Likelihood, effects: Array, box: Box, reached: Reached) -> Array:
    """The optimum within bounds, by Newton steps that are each a bounded least-squares problem."""
    if raw.family.takes_classes:
        raise OptionError("bounds mean nothing in a softmax regression, where all classes' weights can shift together")
    theta = box.clip(np.zeros(effects.shape[1]))
    for _ in range(4 * MAX_NEWTON_STEPS):
        point = effects @ theta
        loss, gradient = raw.loss_and_gradient(point)
        curvatures, axes = np.linalg.eigh(raw.hessian(point))
        roots = np.sqrt(np.maximum(curvatures, 1e-12 * curvatures[-1] + 1e-30))
        factor = roots[:, None] * axes.T
        goal = bounded_solve(factor @ effects, factor @ point - axes.T @ gradient / roots, box.low, box.high)
        for fraction in 0.5 ** np.arange(60):
            trial = goal if fraction == 1 else theta + fraction * (goal - theta)
            lower = raw.loss_and_gradient(effects @ trial)[0]
            if lower <= loss:
                theta = trial
                reached(theta)
                break
        if not loss - lower > 1e-12 * abs(loss):
            break
    return theta
