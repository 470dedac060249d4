"""From the point at which a solver stopped to a `Solution`, with plain words on what is doubtful."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from mxjit.fitting.exact.bounds import Box
from mxjit.fitting.exact.linalg import lengths, root_lengths, triangle
from mxjit.fitting.exact.misfit import Misfit
from mxjit.fitting.exact.model import Model
from mxjit.fitting.exact.problem import Problem, entry_names
from mxjit.fitting.exact.statistics import metrics_of
from mxjit.ir.types import Array
from mxjit.model.solution import STOPPED, Solution, Solver, unflattened

MAX_NAMES_LISTED = 6
MAX_REPEATS_LISTED = 2
SEPARATION = (
    "The classes are perfectly separated, so no best fit exists: the parameters could grow without end."
    " The boundary is usable; the probabilities are overconfident."
)


# Told each better set of the entries' values as a solver finds it, in case Ctrl-C comes before the next.
Reached: TypeAlias = Callable[[Array], None]


@dataclass(frozen=True)
class Ending:
    """Where a solver stopped, and what it knows of the place. Entries are given by their numbers."""

    theta: Array
    predicted: Array
    misfit: Misfit
    # A root of the covariance, with a column for each direction that the data determine. Under the squared loss it
    # is for noise of deviation one.
    root: Array
    converged: bool = True
    # Each entry whose effect is a combination of other entries' effects, with those.
    repeats: Mapping[int, Sequence[int]] = field(default_factory=dict)
    # Other entries that have no standard error, with the reason.
    remarks: Mapping[int, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    # After a search: how many starts ended here, and how many there were.
    starts: tuple[int, int] | None = None


def conclude(problem: Problem, model: Model, box: Box, solver: Solver, ending: Ending) -> Solution:
    names, misfit, rank = entry_names(problem), ending.misfit, ending.root.shape[1]
    dof = (len(problem) if misfit.family.takes_classes else misfit.count) - rank
    metrics = metrics_of(problem, misfit, ending.predicted, rank, dof)
    metrics |= dict(zip(("starts_agreed", "starts"), map(float, ending.starts or ()), strict=False))
    known_noise = misfit.family.is_likelihood or (misfit.is_squared and problem.sigma is not None)
    root, noise, targets = ending.root, math.nan, 1
    if misfit.is_squared and not known_noise:
        targets = model.width
        if targets > 1 and rank and dof > 0:
            root = _root_for_several_targets(problem, model, ending, dof / targets)
        else:
            deviation = metrics.get("residual_sd", math.nan)
            root, noise = root * deviation, deviation / math.sqrt(misfit.weights.mean())

    tangled = set(ending.repeats)
    if solver == "lm":  # a regression without its collinear columns is still a model, whose errors mean something
        tangled.update(*ending.repeats.values())
    remarks = {**dict.fromkeys(tangled, "not determined"), **ending.remarks}
    notes = [*ending.notes, *repeat_notes(ending.repeats, names, solver)]
    solution = solution_at(problem, solver, box, ending.theta, root, remarks, notes, metrics, ending.converged)
    if dof <= 0 and not known_noise:
        note = f"The formula can meet all {len(problem)} rows exactly, so none is left to measure the errors."
        unknown = {name: np.full_like(errors, np.nan) for name, errors in solution.stderr.items()}
        solution = replace(solution, stderr=unknown, notes=(*solution.notes, note))
    return replace(solution, dof=math.inf if known_noise else dof / targets, noise=noise)


def solution_at(
    problem: Problem,
    solver: Solver,
    box: Box,
    theta: Array,
    root: Array,
    remarks: Mapping[int, str],
    notes: Sequence[str],
    metrics: Mapping[str, float],
    converged: bool,
) -> Solution:
    """For noise of a known level. An entry that has a remark, or that a bound holds, gets no standard error."""
    names, shapes = entry_names(problem), problem.program.shapes("param")
    stopped: list[int] = np.flatnonzero(box.touches(theta) & ~box.held).tolist()
    remarks = {**remarks, **dict.fromkeys(stopped, "on a bound")}
    remarks |= dict.fromkeys(np.flatnonzero(box.held).tolist(), "reference")
    stderr = root_lengths(root)
    stderr[list(remarks)] = np.nan
    if stopped:
        places = listed([f"{names[entry]} = {theta[entry]:g}" for entry in stopped])
        notes = [*notes, f"The fit ends on a bound: {places}. The other standard errors take that as fixed."]
    return Solution(
        solver=solver,
        loss=problem.loss.family.name,
        params=unflattened(theta + 0.0, shapes),
        stderr=unflattened(stderr, shapes),
        entries=tuple(names),
        root=root,
        dof=math.inf,
        noise=math.nan,
        metrics={**metrics, "on_bounds": float(len(stopped))} if stopped else metrics,
        converged=converged,
        notes=tuple(notes),
        remarks={names[entry]: remark for entry, remark in sorted(remarks.items())},
    )


def cut_short(problem: Problem, model: Model, solver: Solver, theta: Array) -> Solution:
    """The answer is wanted at once, so there is no further pass over the rows for errors or statistics."""
    names, unknown = entry_names(problem), np.full(len(theta), np.nan)
    return Solution(
        solver=solver,
        loss=problem.loss.family.name,
        params=unflattened(theta, model.shapes),
        stderr=unflattened(unknown, model.shapes),
        entries=tuple(names),
        root=unknown[:, None],
        dof=math.inf,
        noise=math.nan,
        metrics={},
        converged=False,
        notes=(STOPPED,),
        remarks=dict.fromkeys(names, "stopped"),
    )


def _root_for_several_targets(problem: Problem, model: Model, ending: Ending, dof: float) -> Array:
    """Each target has noise of its own, perhaps in other units, and the residuals of one row may be correlated."""
    misfit, shape = ending.misfit, (model.width, len(problem))
    residuals = (ending.predicted - misfit.target) * misfit.root_weights
    shares = np.maximum(np.count_nonzero(misfit.weights.reshape(shape), axis=1), 1) * model.width / misfit.count
    noise_root = triangle(residuals.reshape(shape) / np.sqrt(dof * shares)[:, None])
    _, slopes = model.linearise_one(model.bind(problem.inputs), ending.theta, len(problem))
    influences = (ending.root.T @ slopes * misfit.root_weights).reshape(-1, *shape)
    return np.asarray(ending.root @ triangle((noise_root @ influences).reshape(len(influences), -1)).T)


def listed(names: Sequence[str]) -> str:
    if len(names) > MAX_NAMES_LISTED:
        names = [*names[: MAX_NAMES_LISTED - 1], f"{len(names) - MAX_NAMES_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def repeat_notes(repeats: Mapping[int, Sequence[int]], names: Sequence[str], solver: Solver) -> Iterator[str]:
    idle = [names[entry] for entry, partners in repeats.items() if not partners]
    if idle:
        yield f"The data say nothing about {listed(idle)}: on these rows, the fit does not depend on that."
    tangles = {entry: partners for entry, partners in repeats.items() if partners}
    if not tangles:
        return
    pairs = [
        f"{names[entry]} apart from {listed([names[other] for other in sorted(partners)])}"
        for entry, partners in tangles.items()
    ]
    if len(pairs) > MAX_REPEATS_LISTED:
        pairs[MAX_REPEATS_LISTED:] = [f"{len(pairs) - MAX_REPEATS_LISTED} more"]
    told = f"The data cannot tell {', nor '.join(pairs)}"
    if solver == "lm":
        yield f"{told}. Only a combination is determined: remove one of them, or fix it in constants."
    else:
        dropped = names[next(iter(tangles))] if len(tangles) == 1 else "the first of each"
        yield f"{told}. Their columns are collinear, so {dropped} is set to 0 and the others take up its effect."


def barely_determined(theta: Array, root: Array, names: list[str]) -> Iterator[str]:
    errors = lengths(root)
    vague = np.flatnonzero(errors > np.abs(theta))
    units = root[vague] / errors[vague, None]
    tied = (np.abs(units @ units.T) > 0.9999).sum(1) > 1
    if tied.any():
        yield (
            f"The data can barely tell {listed([names[entry] for entry in vague[tied]])} apart: their errors exceed"
            " their values and are almost perfectly correlated."
        )
