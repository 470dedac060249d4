"""The gradient of a solve by its adjoint, whose cost does not grow with the number of parameters.

The adjoint goes back under error control, beside the state. Going back magnifies the state's errors, so it is set right
at each step of the way there: one explicit step is too short to magnify them much.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mxjit.ir.solving.arrays import chosen, library_of, placed
from mxjit.ir.solving.stepping import EXPLICIT, Accuracy, Stepper


def pulled_back(
    system: Mapping[str, Callable[..., Any]],
    shares: Callable[..., Sequence[Any]],
    cotangent: Any,
    origin: Any,
    time: Any,
    accuracy: Accuracy,
) -> list[Any]:
    """The cotangent of each job's start, and the integrals of the `shares`. See the op `solve_back`."""
    library, accuracy = library_of(cotangent), accuracy._replace(may_be_implicit=False)
    direction, span = np.where(time < origin, -1.0, 1.0), np.abs(time - origin)
    problem = system, system["start"](None, None, None), origin, direction, span, accuracy
    there = Stepper(*problem)
    trail = _trail(there)
    while (is_lost := there.lost_states()).any():
        again = Stepper(*problem, np.where(is_lost, there.peak[:, 0], there.caps))
        finer = _trail(again)
        if (again.elapsed < there.elapsed).any():  # it cannot follow a state that is mere rounding
            break
        there, trail = again, finer
    goals, states = np.stack([goal for goal, _ in trail]), library.stack([state for _, state in trail])

    def slopes(time: Any, pair: Any, modes: None) -> Any:
        return system["back"](time, pair[:, :1], pair[:, 1:])

    pair, jobs = library.concatenate([there.state, cotangent], 1), np.arange(len(span))
    back = Stepper({"slope": slopes}, pair, time, -direction, span, accuracy)
    back.step, back.has_failed = there.step, there.elapsed != span
    totals = list(shares(placed(time, cotangent), there.state, 0 * cotangent))
    while back.is_short_of(span).any():
        nearest = np.maximum((goals > back.elapsed).sum(0) - 1, 0)
        length, stages = back.advance(goal := goals[nearest, jobs])
        for weight, (moment, pair) in zip(EXPLICIT[6], stages, strict=False):
            if weight and length.any():
                # A rejected stage may hold NaN, which a weight of zero would not keep out of a sum over the jobs.
                pair = chosen(length != 0, pair, back.state)
                parts = shares(moment, pair[:, :1], placed(-weight * length[:, None, None], pair) * pair[:, 1:])
                totals = [total + part for total, part in zip(totals, parts, strict=True)]
        set_right = library.concatenate([states[nearest, jobs], back.state[:, 1:]], 1)
        back.state = chosen(back.elapsed == goal, set_right, back.state)
    found = [back.state[:, 1:], *totals]
    return found if (back.elapsed == span).all() else [each * np.nan for each in found]


def _trail(stepper: Stepper) -> list[tuple[Any, Any]]:
    """Go to the end, and give the time that is left and the state after each step."""
    trail = [(stepper.span, stepper.state)]
    while stepper.is_short_of(stepper.span).any():
        stepper.advance(stepper.span)
        trail.append((stepper.span - stepper.elapsed, stepper.state))
    return trail
