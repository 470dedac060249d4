"""Entries that differ only in their time share a solve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Jobs(NamedTuple):
    """A job follows one problem from its origin, in one direction, through its stops."""

    # The leading axes of the result, and of all operands but the time.
    shape: tuple[int, ...]
    problem_shape: tuple[int, ...]
    # For each job.
    problem: Any
    origin: Any
    direction: Any
    # Job j has the rising distances from its origin `stops[bounds[j]:bounds[j + 1]]`.
    bounds: Any
    stops: Any
    # Each entry's stop. One whose time is not finite has the place after the last.
    places: Any


def plan_jobs(time: Any, operands: Sequence[Any]) -> Jobs:
    """The first operand is the origin. Each starts with as many axes as the time has, and those broadcast."""
    problem_shape = np.broadcast_shapes(*{each.shape[: time.ndim] for each in operands})
    shape, problems = np.broadcast_shapes(problem_shape, time.shape), np.arange(math.prod(problem_shape))
    if problems.size and any(own > 1 and other > 1 for own, other in zip(problem_shape, time.shape, strict=True)):
        problems = first_equal(operands, problem_shape)
    origins = operands[0] + np.zeros(problem_shape)
    elapsed = (time - origins).ravel()
    is_finite = np.isfinite(elapsed)
    keys = (2 * problems.reshape(problem_shape) + (elapsed < 0).reshape(shape)).ravel()
    elapsed = np.where(is_finite, np.abs(elapsed), 0.0)

    is_sorted = ((keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (elapsed[1:] >= elapsed[:-1]))).all()
    order = slice(None) if is_sorted else np.lexsort((elapsed, keys))
    keys, elapsed = keys[order], elapsed[order]
    is_new_job = differs_from_last(keys)
    is_new_stop = is_new_job | differs_from_last(elapsed)
    stops, places = elapsed[is_new_stop], np.empty(len(keys), np.int64)
    places[order] = np.cumsum(is_new_stop) - 1
    places[~is_finite] = len(stops)
    problem, is_backward = np.divmod(keys[is_new_job], 2)
    bounds = np.append(np.flatnonzero(is_new_job[is_new_stop]), len(stops))
    return Jobs(shape, problem_shape, problem, origins.ravel()[problem], 1.0 - 2 * is_backward, bounds, stops, places)


def first_equal(operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """For each problem, the first that has the same operands."""
    lead, count = len(shape), math.prod(shape)
    varying = (each for each in operands if math.prod(each.shape[:lead]) > 1)
    table = np.hstack([np.broadcast_to(each, shape + each.shape[lead:]).reshape(count, -1) for each in varying])
    rows = np.ascontiguousarray(table).view(f"V{table[0].nbytes}").ravel()
    # Equal rows mostly stand together, which leaves few to sort.
    is_head = differs_from_last(rows)
    _, first, kind = np.unique(rows[is_head], return_index=True, return_inverse=True)
    return np.flatnonzero(is_head)[first][kind][np.cumsum(is_head) - 1]


def differs_from_last(values: Any) -> Any:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs
