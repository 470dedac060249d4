"""Other parameters that give the very same curve, as the swapped rates of an oral dose do.

A search hands in the ends of the starts that tied with its best. They are only guesses: it may have run on a sample of
the rows, on rough solves, or on a likelihood's mean. So each is refitted, as the whole problem was posed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from mxjit.fitting.exact.ending import listed
from mxjit.fitting.exact.model import Model
from mxjit.fitting.exact.prediction import predict
from mxjit.fitting.exact.problem import Problem
from mxjit.ir.types import Array
from mxjit.model.solution import Solution, flattened, unflattened
from mxjit.passes.solves.building import has_solves
from mxjit.portable.indices import spread

Params: TypeAlias = Mapping[str, Array]

# Two curves are the same within this share of their range, and two sizes within this share of themselves.
SAME_CURVE = 1e-5
SAME_SIZE = 0.02
MOST_REFITS = 3
MANY_ROWS = 20_000

_ties: ContextVar[list[Params]] = ContextVar("ties")


@contextmanager
def collecting_ties() -> Iterator[list[Params]]:
    ties: list[Params] = []
    token = _ties.set(ties)
    try:
        yield ties
    finally:
        _ties.reset(token)


def hand_in_ties(model: Model, theta: Array) -> None:
    """One of each cluster is kept."""
    while len(theta):
        _ties.get([]).append(unflattened(theta[0], model.shapes))
        theta = theta[_differ(theta, theta[0]).any(1)]


def rival_notes(
    problem: Problem, solution: Solution, ties: Sequence[Params], refit: Callable[[Problem, Solution], Params]
) -> list[str]:
    """Where the optimum is not isolated, another note says so."""
    if not (ties and solution.converged) or "not determined" in solution.remarks.values():
        return []
    own = (tie for tie in ties if all(tie[name].shape == np.shape(solution.params.get(name, ())) for name in tie))
    starts = ({**solution.params, **tie} for tie in own)
    for start in itertools.islice((each for each in starts if _is_rival(problem, solution, each)), MOST_REFITS):
        if len(problem) > MANY_ROWS:
            # The optimum of a search's sample may differ from that of all rows by noise alone. A few rows show that.
            some = problem.rows(spread(len(problem), MANY_ROWS // 4))
            ends = (flattened(refit(some, replace(solution, params=each))) for each in (start, solution.params))
            if not _differ(*ends).any():
                continue
        if _is_rival(problem, solution, other := refit(problem, replace(solution, params=start))):
            curve, twin = (predict(problem.program, each, problem.inputs) for each in (solution.params, other))
            if (np.abs(twin - curve) <= SAME_CURVE * np.ptp(curve, axis=0)).all():
                return [_note(solution, flattened(other))]
    return []


def _is_rival(problem: Problem, solution: Solution, params: Params) -> bool:
    """Not so a change of signs, of one phase, or of the order of a curve's like terms; nor what a condition forbids."""
    sizes, own = np.abs(theta := flattened(params)), np.abs(solution.values)
    if _differ(sizes, own).sum() < 2 or not (np.abs(sizes - own) > 2 * flattened(solution.stderr)).any():
        return False
    if (theta < 0).sum() > (solution.values < 0).sum():
        return False
    if not (_differ(np.sort(sizes), np.sort(own)).any() or has_solves(problem.program.graph)):
        return False
    from mxjit.fitting.exact.constrained import keeps_conditions

    return keeps_conditions(problem, params)


def _differ(values: Array, other: Array) -> Array:
    return np.asarray(np.abs(values - other) > SAME_SIZE * np.maximum(np.abs(values), np.abs(other)))


def _note(solution: Solution, other: Array) -> str:
    own, names = solution.values, solution.entries
    moved: list[int] = np.flatnonzero(_differ(other, own)).tolist()
    plain = [entry for entry in moved if names[entry] in solution.params]
    pairs = (pair for pair in itertools.permutations(plain, 2) if not _differ(own[[*pair]], other[[*pair[::-1]]]).any())
    conditions = [f"{names[a]} > {names[b]}" for a, b in pairs if own[a] > own[b]]
    conditions += [f"{names[at]} {'<>'[int(own[at] > other[at])]} {(own[at] + other[at]) / 2:.3g}" for at in plain]
    advice = f"Choose in the formula: {conditions[0]} keeps this set" if conditions else "Choose with bounds or init"
    values = listed([f"{names[entry]} = {other[entry]:.4g}" for entry in moved])
    return f"Another set of parameters fits just as well, and the standard errors leave it out: {values}. {advice}."
