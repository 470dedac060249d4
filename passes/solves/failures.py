"""Say why a solve gave NaN."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from mxjit.ir import ops
from mxjit.ir.errors import DataError, Label
from mxjit.ir.node import Node
from mxjit.ir.solving.bodies import bind_numpy
from mxjit.ir.solving.jobs import Jobs
from mxjit.ir.solving.stepping import Solution
from mxjit.ir.types import Array


def in_numpy(node: Node, args: Sequence[Array]) -> tuple[Jobs, Solution]:
    time, *operands = map(np.asarray, args)
    return ops.solved(bind_numpy, time, operands, ops.varying(time, operands), node.attrs)


def unsolved(
    node: Node, args: Sequence[Array], solver: Callable[[Node, Sequence[Array]], tuple[Jobs, Solution]] = in_numpy
) -> DataError | None:
    """The error for the first problem of a `solve` that fails on these operands. It names the state and the time."""
    jobs, solution = solver(node, args)
    failed = np.flatnonzero(solution.elapsed < jobs.stops[jobs.bounds[1:] - 1])
    if not len(failed):
        return None
    job, (names, sizes) = failed[0], zip(*node.attrs["states"], strict=True)
    index = int(np.searchsorted(list(itertools.accumulate(sizes)), solution.culprit[job], "right"))
    time, slope = jobs.origin[job] + jobs.direction[job] * solution.elapsed[job], node.attrs["body"].outputs["slope"]
    span = (slope.op is ops.concat and len(slope.args) == len(names) and slope.args[index].span) or node.span
    if solution.attempts[job] >= node.attrs["steps"]:
        return DataError(
            f"{names[index]} changes too fast to follow: {node.attrs['steps']:,} steps reach only the time {time:.6g}",
            at=Label(span),
            help="check the parameters' values and the unit of time, or loosen rtol",
        )
    return DataError(
        f"{names[index]} has no value beyond the time {time:.6g}",
        at=Label(span, "becomes infinite or undefined there, or switches back and forth"),
        help="check the parameters' values and the starting values",
    )
