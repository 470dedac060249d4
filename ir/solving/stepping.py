"""Adaptive Runge-Kutta steps for many jobs at once, each with its own step and its own method.

A state has the axes (job, copy, entry). The first copy is the system; any others are its sensitivities, which share
its Jacobian. A right side that switches is smooth while its *modes* are held, and they hold while no *guard* is
negative. backends/native/c/solve.h is the same method in C.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mxjit.ir.solving.arrays import chosen, library_of, on_host, placed
from mxjit.ir.solving.jobs import Jobs

# The explicit 5(4) pair of Dormand and Prince, and the implicit one of Kværnø. Each has seven stages, of which the last
# is the result. The eighth row is the result of fourth order.
DIAGONAL = 0.26
EXPLICIT = (
    (),
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    (5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40),
)
IMPLICIT = (
    (),
    (DIAGONAL, DIAGONAL),
    (0.13, 0.84033320996790809, DIAGONAL),
    (0.22371961478320505, 0.47675532319799699, -0.06470895363112615, DIAGONAL),
    (0.16648564323248321, 0.1045001884159172, 0.03631482272098715, -0.13090704451073998, DIAGONAL),
    (0.13855640231268224, 0, -0.04245337201752043, 0.02446657898003141, 0.61943039072480676, DIAGONAL),
    (0.13659751177640291, 0, -0.05496908796538376, -0.04118626728321046, 0.62993304899016403, 0.06962479448202728, DIAGONAL),  # noqa: E501
    (0.13855640231268224, 0, -0.04245337201752043, 0.02446657898003141, 0.61943039072480676, DIAGONAL),
)  # fmt: skip
METHODS = np.array([[[*row, *[0] * (7 - len(row))] for row in table] for table in (EXPLICIT, IMPLICIT)])

EPSILON = 2.0**-52
# As shares of a job's span.
FIRST_STEP = 1e-3
SHORTEST_STEP = 1e-40
# Bounds on the factor from one step to the next.
MOST_GROWTH = 5.0
MOST_SHRINKAGE = 0.2
# Without `atol`, an error does not count if it is within `rtol` of this share of the largest value so far, or is noise.
# That is the state's own largest value. One that starts at zero has none at first, and takes that of all states; if it
# then stays below this share of that, its job is solved again at the size that it reached.
NEGLIGIBLE = 1e-7
NOISE = 1e-15
# Nor does a sensitivity count as smaller than this share of its own largest value, as when it passes through zero.
SMALL_SENSITIVITY = 0.3
# A step that is right to this share tells how large the values get, even if it is rejected.
ROUGHLY = 0.05
# A step is held back by stability if it spans this many time constants. So many such steps change the method, unless
# few remain.
STIFF_RATE = 1.2
STIFF_STEPS = 10
FEW_STEPS = 30
NEWTON_ITERATIONS = 8
NEWTON_TOLERANCE = 0.1
# The relative change by which the Jacobian is estimated. Newton's method needs no exact one.
NUDGE = 1e-7
# A switch is crossed by this share of a step.
BRIEF = 1e-10
# A switch within this share of the time since the origin of the one before cuts the step, so that chatter soon fails.
ON_THE_SPOT = 1e-9
CHATTER_CUT = 0.01


class Accuracy(NamedTuple):
    rtol: float
    # Zero to follow the size of the states.
    atol: float
    # The most that a job may try, besides those that end at a stop.
    steps: int
    # The longest step, as a share of a job's span.
    longest: float
    may_be_implicit: bool


class Solution(NamedTuple):
    # The state at each stop, or NaN if its job failed before; and then one more of NaN.
    values: Any
    # For each job: how far it came, the steps that it tried, and the entry of the state that held it back last.
    elapsed: Any
    attempts: Any
    culprit: Any


def integrate(system: Mapping[str, Callable[..., Any]], jobs: Jobs, accuracy: Accuracy) -> Solution:
    """`system` has the functions of (time, state, modes) that the op `solve` describes."""
    state, last = system["start"](None, None, None), jobs.bounds[1:] - 1
    found, stops = [placed(np.full((1, *state.shape[1:]), np.nan), state)], [np.array([-1])]
    with np.errstate(all="ignore"):
        problem = system, state, jobs.origin, jobs.direction, jobs.stops[last], accuracy
        passes = [Stepper(*problem)]
        for stepper in passes:  # which grows
            cursor = jobs.bounds[:-1].copy()
            while True:
                arrived = np.flatnonzero((cursor <= last) & (stepper.elapsed >= jobs.stops[np.minimum(cursor, last)]))
                found.append(stepper.state[arrived])
                stops.append(cursor[arrived])
                cursor[arrived] += 1
                if not stepper.is_short_of(goal := jobs.stops[np.minimum(cursor, last)]).any():
                    break
                stepper.advance(goal)
            if (is_lost := stepper.lost_states()).any():
                passes.append(Stepper(*problem, np.where(is_lost, stepper.peak[:, 0], stepper.caps)))
                passes[-1].has_failed = ~is_lost.any(1)
    # A later pass replaces an earlier one as far as it gets. It cannot follow a state that is mere rounding.
    reached, rows = np.concatenate(stops), np.zeros(len(jobs.stops) + 1, np.int64)
    rows[reached] = np.arange(len(reached))
    elapsed, attempts, culprit = map(np.stack, zip(*((s.elapsed, s.attempts, s.culprit) for s in passes), strict=True))
    furthest = elapsed.argmax(0), np.arange(len(last))
    return Solution(library_of(state).concatenate(found)[rows], elapsed.max(0), attempts[furthest], culprit[furthest])


class Stepper:
    """Each job goes from its origin, in its direction, for up to its span. `caps` are the sizes of its small states."""

    def __init__(
        self,
        system: Mapping[str, Callable[..., Any]],
        state: Any,
        origin: Any,
        direction: Any,
        span: Any,
        accuracy: Accuracy,
        caps: Any = np.inf,
    ) -> None:
        self.system, self.accuracy, self.library = system, accuracy, library_of(state)
        self.origin, self.direction, self.span = origin, direction, span
        self.elapsed, self.switched_at, self.step = np.zeros(len(span)), np.zeros(len(span)), FIRST_STEP * span
        self.attempts, self.culprit, self.evidence = np.zeros((3, len(span)), np.int64)
        self.is_stiff, self.has_failed = np.zeros((2, len(span)), bool)
        self.state, self.peak = state, np.abs(on_host(state))
        self.has_own_scale, self.caps = self.peak[:, 0] > 0, caps
        self.least = self._least_tolerance()
        self.modes, self.slope, self.guards = self._resumed()
        # On the way to a switch: the length of the next step, the guards that were seen to fail, and a factor on BRIEF.
        self.aim, self.watched, self.slack = np.full(len(span), np.inf), False, np.ones(len(span))

    def is_short_of(self, goal: Any) -> Any:
        return (self.elapsed < goal) & ~self.has_failed

    def lost_states(self) -> Any:
        """Those that stayed so small that the tolerance did not hold them."""
        peak = self.peak[:, 0]
        is_small = (peak > 0) & (peak < NEGLIGIBLE * np.minimum(self.caps, peak.max(1, keepdims=True)))
        return is_small & ~self.has_own_scale & (not self.accuracy.atol)

    def advance(self, goal: Any) -> tuple[Any, list[tuple[Any, Any]]]:
        """Try a step towards each goal. Gives how far each job went, and the time and the state at each stage."""
        is_live, left = self.is_short_of(goal), goal - self.elapsed
        lands = is_live & (left <= np.minimum(1.02 * self.step, self.aim))
        length = np.where(lands, left, np.minimum(self.step, self.aim) * is_live)
        after = np.where(lands, goal, self.elapsed + length)
        stages, slope, error, wants_other_method = self._attempt(self.direction * length, self.is_stiff & is_live)
        trial, is_taken, crosses = stages[-1][1], is_live & (error <= 1), np.zeros_like(is_live)

        factor = np.fmax(0.9 * error**-0.2, MOST_SHRINKAGE)
        step = np.where(factor < MOST_GROWTH, factor * length, np.maximum(self.step, MOST_GROWTH * length))
        if "guards" in self.system:
            trial, crosses, is_taken, step = self._watch(trial, length, after, error, is_taken, step)
        tells_size = is_live & ~crosses & (is_taken | (error * self.accuracy.rtol < ROUGHLY))
        self.peak = chosen(tells_size, np.maximum(self.peak, np.abs(on_host(trial))), self.peak)
        self.least = self._least_tolerance()
        self.state, self.slope = chosen(is_taken, trial, self.state), chosen(is_taken, slope, self.slope)
        self.elapsed = np.where(is_taken, after, self.elapsed)
        self.step = np.where(is_live, np.minimum(step, self.accuracy.longest * self.span), self.step)
        if (switches := crosses & is_taken).any():
            self._switch(switches)

        self.evidence = np.maximum(0, self.evidence + is_taken * (2 * wants_other_method - 1))
        self.is_stiff ^= (self.evidence >= STIFF_STEPS) & self.accuracy.may_be_implicit
        self.evidence %= STIFF_STEPS
        self.attempts += is_live & ~(lands & is_taken)
        is_stuck = self.step < 2 * EPSILON * self.elapsed + SHORTEST_STEP * self.span
        self.has_failed |= is_live & (is_stuck | (self.attempts >= self.accuracy.steps))
        return self.direction * length * is_taken, stages

    def _time(self, elapsed: Any) -> Any:
        return placed(self.origin + self.direction * elapsed, self.state)

    def _resumed(self) -> tuple[Any, Any, Any]:
        """The modes, slope and guards here. A slope such as 0/0 counts as zero, which a short first step makes good."""
        time, modes, guards = self._time(self.elapsed), None, None
        if "guards" in self.system:
            modes = self.system["modes"](time, self.state, None)
            guards = on_host(self.system["guards"](time, self.state, modes))
        slope = self.system["slope"](time, self.state, modes)
        return modes, self.library.where(self.library.isfinite(slope), slope, 0.0), guards

    def _shares(self) -> Any:
        """Of the largest state, the share that each takes for its size."""
        return np.fmin(self.caps / self.peak[:, 0].max(1, keepdims=True), np.ones_like(self.peak[:, 0]))

    def _least_tolerance(self) -> Any:
        rtol, largest = self.accuracy.rtol, self.peak.max(2, keepdims=True)
        scale = np.maximum(largest, largest[:, :1]) * self._shares()[:, None]
        scale[:, 0] = np.where(self.has_own_scale, self.peak[:, 0], scale[:, 0])
        floor = self.accuracy.atol or max(NEGLIGIBLE * rtol, NOISE) * scale + 1e-300
        return floor + SMALL_SENSITIVITY * rtol * self.peak * (np.arange(self.peak.shape[1]) > 0)[:, None]

    def _tolerance(self, trial: Any) -> Any:
        return self.accuracy.rtol * np.maximum(np.abs(on_host(self.state)), np.abs(on_host(trial))) + self.least

    def _attempt(self, step: Any, is_stiff: Any) -> tuple[list[tuple[Any, Any]], Any, Any, Any]:
        """The stages, the last slope, the error as a multiple of the tolerance, and whether the other method suits."""
        table = METHODS[is_stiff.astype(int)].transpose(1, 2, 0) * step
        times = placed(self.origin + self.direction * self.elapsed + table.sum(1), self.state)
        weights, slopes = placed(table[..., None, None], self.state), [self.slope]
        stages, diverged, gain = [(times[0], self.state)], np.zeros_like(is_stiff), DIAGONAL * step * is_stiff
        jacobian = self._jacobian(times[0]) if is_stiff.any() else None
        inverse = None if jacobian is None else inverted(np.eye(len(jacobian[0])) - gain[:, None, None] * jacobian)
        for stage in range(1, 7):
            state = self.state + (weights[stage, :stage] * self.library.stack(slopes)).sum(0)
            if inverse is None:
                slope = self.system["slope"](times[stage], state, self.modes)
            else:
                state, slope, diverged = self._newton(times[stage], state, slopes[-1], gain, inverse, diverged)
            stages.append((times[stage], state))
            slopes.append(slope)

        known, tolerance = on_host(self.library.stack(slopes)), self._tolerance(state)
        errors = np.abs(((table[6] - table[7])[..., None, None] * known).sum(0)) / tolerance
        error = np.where(diverged | ~np.isfinite(tolerance).all((1, 2)), np.inf, errors.max((1, 2)))
        blame = np.where(np.isfinite(known[1]), np.fmax(errors, 0), np.inf).reshape(len(step), -1)
        self.culprit = np.where(step != 0, blame.argmax(1) % state.shape[2], self.culprit)
        # The last two stages are at one time, so their slopes differ by the Jacobian times their states' difference.
        rise = (((known[6] - known[5]) / tolerance) ** 2).sum((1, 2)) * step**2
        run = ((on_host(state - stages[5][1]) / tolerance) ** 2).sum((1, 2))
        wants_other = (rise > STIFF_RATE**2 * run) & (self.span - self.elapsed > FEW_STEPS * np.abs(step))
        if jacobian is not None:
            is_slow = step**2 * np.abs(jacobian * jacobian.transpose(0, 2, 1)).sum((1, 2)) < 1
            wants_other = np.where(is_stiff, is_slow, wants_other)
        return stages, slope, error, wants_other

    def _jacobian(self, time: Any) -> Any:
        """Of the first copy, with the axes (job, by, of)."""

        def slope_at(state: Any) -> Any:
            return on_host(self.system["slope"](time, placed(state, self.state), self.modes))[:, 0]

        state, rows = on_host(self.state), []
        sizes = np.abs(state[:, 0]) + NEGLIGIBLE * self.peak[:, 0].max(1, keepdims=True) * self._shares()
        here = slope_at(state)
        for entry, nudge in enumerate(NUDGE * np.where(sizes > 0, sizes, 1).T):
            nudged = state.copy()
            nudged[:, 0, entry] += nudge
            rows.append((slope_at(nudged) - here) / nudge[:, None])
        return np.nan_to_num(np.stack(rows, 1), posinf=0, neginf=0)

    def _newton(self, time: Any, base: Any, slope: Any, gain: Any, inverse: Any, diverged: Any) -> tuple[Any, Any, Any]:
        """The state that is `base` plus `gain` times its own slope, that slope, and the jobs that found none."""
        is_stiff = gain != 0
        gain, inverse = placed(np.where(is_stiff, gain, 1)[:, None, None], base), placed(inverse, base)
        state, is_moving = chosen(is_stiff, base + gain * slope, base), is_stiff & ~diverged
        for _ in range(NEWTON_ITERATIONS):
            slope = self.system["slope"](time, state, self.modes)
            change = (base + gain * slope - state) @ inverse
            state = chosen(is_moving, state + change, state)
            is_moving &= (np.abs(on_host(change)) > NEWTON_TOLERANCE * self._tolerance(state)).any((1, 2))
            if not is_moving.any():
                break
        # The right side itself would magnify what error is left in the state.
        return state, chosen(is_stiff, (state - base) / gain, slope), diverged | is_moving

    def _watch(self, trial: Any, length: Any, after: Any, error: Any, is_taken: Any, step: Any) -> tuple[Any, ...]:
        """A step over a switch is taken only if it is brief. Otherwise the next aims at just before the switch."""
        # Past a switch, the modes that were held may leave the right side without a value.
        is_broken, change = ~np.isfinite(error), placed((self.direction * length)[:, None, None], trial) * self.slope
        trial = chosen(~is_broken, trial, self.state + change)
        guards = on_host(self.system["guards"](self._time(after), trial, self.modes))
        crosses = (guards < 0).any(1) & (length > 0)
        share = np.where(guards < 0, np.fmin(np.fmax(self.guards / (self.guards - guards), 0), 1), 1).min(1)
        brief = self.slack * (16 * EPSILON * (np.abs(self.origin) + self.elapsed) + BRIEF * self.step)
        overshoots = crosses & (length > 2 * brief)
        is_taken = ~overshoots & (is_taken | (crosses & is_broken))

        is_lost_in_rounding = is_taken & (self.watched & (guards == self.guards)).any(1)
        self.slack = np.where(is_lost_in_rounding, 4 * self.slack, self.slack)
        self.watched = overshoots[:, None] & (guards < 0)
        self.aim = np.where(overshoots, np.maximum(share * length - brief / 2, brief), np.inf)
        self.guards = np.where(is_taken[:, None], guards, self.guards)
        step = np.where(overshoots, np.minimum(step, np.maximum(share, 0.5) * length), step)
        return trial, crosses, is_taken, np.where(crosses & is_taken, self.step, step)

    def _switch(self, switches: Any) -> None:
        restarted = self.system["restart"](self._time(self.elapsed), self.state, self.modes)
        self.state, self.slack = chosen(switches, restarted, self.state), np.where(switches, 1, self.slack)
        repeats = switches & (self.elapsed - self.switched_at < ON_THE_SPOT * self.elapsed)
        self.step = np.where(repeats, CHATTER_CUT * self.step, self.step)
        self.switched_at = np.where(switches, self.elapsed, self.switched_at)
        modes, slope, guards = self._resumed()
        self.modes, self.slope = chosen(switches, modes, self.modes), chosen(switches, slope, self.slope)
        self.guards = chosen(switches, guards, self.guards)


def inverted(matrices: Any) -> Any:
    """Gauss-Jordan in place. A poor pivot only fails Newton's method, and a shorter step is nearer the identity."""
    for index in range(matrices.shape[1]):
        column = matrices[:, :, index].copy()
        matrices[:, :, index] = np.arange(matrices.shape[1]) == index
        row = matrices[:, index] / column[:, index, None]
        matrices -= column[:, :, None] * row[:, None]
        matrices[:, index] = row
    return matrices
